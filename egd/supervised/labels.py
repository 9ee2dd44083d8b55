"""A classifier's labels, and their indices."""

import math
from collections.abc import Hashable, Iterable, Sized
from typing import Any

import numpy as np

from egd import _checks

_BYTES_A_CLASS = 1000  # at the least, for its label and its state
_MOST_FRACTIONS = 50  # labels that are fractions, before they are taken for a continuous target


class Labels:
    """Distinct labels in a fixed order. If ``is_open``, any other may come."""

    def __init__(self, classes: tuple[Any, ...], is_open: bool) -> None:
        self.classes, self.is_open = classes, is_open
        self.index_of = {label: float(index) for index, label in enumerate(classes)}
        if len(self.index_of) < len(classes) or any(label != label for label in classes):
            raise ValueError(f"classes must be two or more distinct labels, got {classes!r}")

    @classmethod
    def declared(cls, classes: Iterable[Any]) -> "Labels":
        if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
            raise TypeError(f"classes must be a sequence of labels, or None, got {classes!r}")
        if isinstance(classes, Sized):
            _checks.fits_in_memory(len(classes), _BYTES_A_CLASS, "classes", "use fewer classes")
        labels = tuple(c.item() if _is_boxed(c) else c for c in classes)
        if not all(isinstance(label, Hashable) for label in labels):
            raise TypeError(f"classes must be hashable labels, got {labels!r}")
        if len(labels) < 2:
            raise ValueError(f"classes must be two or more distinct labels, got {labels!r}")
        return cls(labels, is_open=False)

    def checked(self, label: Any, place: str = "") -> Any:
        """Return a label as a plain object, or raise unless it is a class or may become one."""
        if np.ma.is_masked(label):
            raise ValueError(f"y is masked{place}; fill or drop it")
        if isinstance(label, list) and len(label) == 1:  # from a column of labels
            return self.checked(label[0], place)
        label = label.item() if _is_boxed(label) else label
        try:
            if label in self.index_of:
                return label
            if self.is_open and label == label and label not in (None, math.inf, -math.inf):
                return label
        except TypeError:  # it has no hash, or is pandas's NA
            pass
        wanted = "a hashable label that is not missing or infinite"
        wanted = wanted if self.is_open else f"one of the classes {self.classes!r}"
        raise ValueError(f"y must be {wanted}, got {label!r}{place}")

    def check_arrivals(self, arrivals: Iterable[Any], rows: int) -> None:
        """Raise if, in so many rows, most labels are fractions that have not come before."""
        fractions = [label for label in arrivals if isinstance(label, float) and label % 1]
        count = fractions and len(fractions) + sum(isinstance(c, float) for c in self.classes)
        if count and count > max(_MOST_FRACTIONS, rows / 2):
            raise ValueError(
                f"y looks continuous: {count:,} of its {rows:,} labels are distinct numbers, such "
                f"as {fractions[0]}. Use a LinearRegressor, or declare the classes"
            )

    def indices(self, y: Any) -> tuple[np.ndarray, dict[int, Any]]:
        """Return the index of each label, and each new class under the row where it first comes."""
        if np.ma.is_masked(y):
            raise ValueError(f"y has masked values in row {y.mask.argmax()}; fill or drop them")
        array = np.fromiter(y, object) if isinstance(y, list | tuple) else np.asarray(y)
        if array.ndim == 0 or array.size != len(array):
            raise ValueError(f"y must have one label for each row, got shape {array.shape}")
        labels = array.ravel().tolist()
        try:
            return np.fromiter(map(self.index_of.__getitem__, labels), float, len(labels)), {}
        except (KeyError, TypeError):
            index_of, arrivals = dict(self.index_of), {}
        for row, label in enumerate(labels):
            if type(label) not in (str, int, bool) or label not in index_of:
                label = self.checked(label, f" in row {row}")
                if label not in index_of:
                    index_of[label], arrivals[row] = len(index_of), label
            labels[row] = index_of[label]
        return np.array(labels, float), arrivals

    def at(self, indices: np.ndarray) -> np.ndarray:
        """Return the labels with these indices, in a plain dtype if it holds them. -1 is None."""
        classes, positions = self.classes, indices.ravel().astype(np.intp)
        kinds = set(map(type, classes))
        if len(kinds) == 1 and kinds <= {bool, int, float, str} and positions.min(initial=0) >= 0:
            plain = np.array(classes)
            if list(map(repr, plain.tolist())) == list(map(repr, classes)):
                return plain[positions]
        return np.fromiter((*classes, None), object)[positions]


def _is_boxed(label: Any) -> bool:
    """Say whether a label is a NumPy scalar, or an array or a tensor of one entry."""
    return hasattr(label, "item") and math.prod(np.shape(label)) == 1
