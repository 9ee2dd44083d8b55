"""A classifier's labels, and their positions."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from egd import _checks
from egd._types import Floats, Integers, Label
from egd._vocabulary import Vocabulary
from egd.features.frames import Series
from egd.supervised.table import Order

_MOST_FRACTIONS = 50  # labels that are fractions, before they are taken for a continuous target


class Classes(Vocabulary):
    """The labels in the order that is shown. It never changes: `joined` returns a new one.

    A model only ever adds a class at the end, so ``own`` has each one's position in the model.
    """

    def __init__(self, labels: Iterable[Label], is_open: bool, own: Iterable[int] = ()) -> None:
        super().__init__(None, "classes")
        self.join(labels)
        self.is_open, self.own = is_open, list(own) or list(range(len(self)))
        self.declared = None if is_open else tuple(self.labels)
        if len(self.index) < max(len(self), 2 * (not is_open)) or any(c != c for c in self.labels):
            raise ValueError(f"classes must be two or more distinct labels, got {self.labels[:10]}")

    @classmethod
    def given(cls, classes: Iterable[Label] | None) -> "Classes":
        if classes is None:
            return cls((), is_open=True)
        if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
            raise TypeError(f"classes must be a sequence of labels, or None, got {classes!r}")
        if isinstance(classes, Sized):
            _checks.fits_in_memory(len(classes), 1000, "classes", "use fewer classes")
        try:
            return cls(map(plain_label, classes), is_open=False)
        except TypeError as error:
            raise TypeError(f"classes must be hashable labels, got an {error}") from None

    def joined(self, arrivals: Iterable[Label]) -> "Classes":
        """Add each label in its sorted place, or last once the labels are not in sorted order."""
        labels: list[Any] = list(self.labels)
        own, is_sorted = list(self.own), _is_sorted(labels)
        for label in arrivals:
            try:
                place = bisect.bisect(labels, label) if is_sorted else len(labels)  # type: ignore[call-overload]
            except TypeError:
                place, is_sorted = len(labels), False
            labels.insert(place, label)
            own.insert(place, len(own))
        return Classes(labels, True, own)

    def order(self) -> Order | None:
        """Return how the scores that are shown come from the model's, if they differ."""
        if self.own == sorted(self.own):
            return None
        if len(self) == 2:  # one score stands for the second class against the first
            return Order(np.zeros(1, np.int64), -np.ones(1))
        return Order(np.array(self.own), np.ones(len(self)))

    def arrivals(self, labels: list[Label], seen: int, batch: bool) -> list[Label]:
        """Return the new ones among some labels, or raise unless each may become a class."""
        new = list(self.unknown(labels, "y", batch))
        fractions = [label for label in new if isinstance(label, float) and not label.is_integer()]
        if infinite := list(filter(math.isinf, fractions)):
            row = f" in row {labels.index(infinite[0])}" * batch
            raise ValueError(f"y has {infinite[0]}{row}, which cannot name one of the classes")
        count = fractions and len(fractions) + sum(isinstance(c, float) for c in self.labels)
        if count and count > max(_MOST_FRACTIONS, (rows := seen + len(labels)) / 2):
            raise ValueError(
                f"y looks continuous: {count:,} of its {rows:,} labels are distinct numbers, such "
                f"as {fractions[0]}. Use a LinearRegressor, or declare the classes"
            )
        return new

    def read(self, y: Series, seen: int) -> tuple["Classes", Floats]:
        """Return the classes after a batch, and the position of each of its labels among them."""
        labels = _listed(y)
        try:
            return self, self._positions(labels)
        except (KeyError, TypeError):
            labels = [c if type(c) in (str, int, bool, float) else plain_label(c) for c in labels]
        arrivals = self.arrivals(labels, seen, batch=True)
        final = self.joined(arrivals) if arrivals else self
        return final, final._positions(labels)

    def _positions(self, labels: list[Label]) -> Floats:
        return np.fromiter(map(self.index.__getitem__, labels), float, len(labels))

    def places_in(self, other: "Classes") -> Integers:
        return np.array([other.index[label] for label in self.labels], np.int64)

    def at(self, indices: Floats) -> np.ndarray:
        """Return the labels with these indices, in a plain dtype if it holds them. -1 is None."""
        classes, positions = self.labels, indices.ravel().astype(np.intp)
        kinds = set(map(type, classes))
        if len(kinds) == 1 and kinds <= {bool, int, float, str} and positions.min(initial=0) >= 0:
            plain = np.array(classes)
            if list(map(repr, plain.tolist())) == list(map(repr, classes)):
                return plain[positions]
        return np.fromiter((*classes, None), object)[positions]


def plain_label(label: Series) -> Label:
    """Return the value in a scalar of NumPy or Arrow, or in a list, array or tensor of one."""
    if np.ma.is_masked(label):
        raise ValueError("y is masked; fill or drop it")
    if isinstance(label, list) and len(label) == 1:
        return plain_label(label[0])
    if hasattr(label, "as_py"):
        return label.as_py()
    return label.item() if hasattr(label, "item") and math.prod(np.shape(label)) == 1 else label


def _is_sorted(labels: list[Any]) -> bool:
    try:
        return all(first < second for first, second in itertools.pairwise(labels))
    except TypeError:
        return False


def _listed(y: Series) -> list[Label]:
    """Return a batch's labels. NumPy would give a gap in Arrow's categories the first of them."""
    if np.ma.is_masked(y):
        raise ValueError(f"y has masked values in row {y.mask.argmax()}; fill or drop them")
    if getattr(y, "num_columns", 0) == 1:
        y = y.column(0)
    for name in () if hasattr(y, "columns") else ("to_pylist", "to_list"):
        if hasattr(y, name):
            return getattr(y, name)()
    array = np.fromiter(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"y must have one label for each row, got shape {array.shape}")
    return array.ravel().tolist()
