"""The column names that a learner has learned from, by which it aligns labelled input."""

import inspect
import json
import warnings
from collections.abc import Hashable
from typing import TypeAlias

import numpy as np

from egd._types import Arrays
from egd.features import frames
from egd.features.frames import Frame, Series, is_frame, is_pandas

Labels: TypeAlias = tuple[Hashable, ...]


class Names:
    """Puts the columns of frames and the entries of Series in the order first learned from.

    Reading offers an input's labels, and `remember` accepts them once it has been learned from,
    so that neither a prediction nor a refused input fixes them. Until then, an input that
    ``follows``, as a next state does, is aligned with the one on offer.
    """

    def __init__(self, key: str) -> None:
        self._key = key  # in a checkpoint
        self.known: Labels = ()
        self._warned_of: Labels = ()
        self._offered: tuple[int, Labels] = (0, ())

    @property
    def expected(self) -> Labels:
        """The labels that were learned from, or else those on offer."""
        return self.known or self._offered[1]

    def align(self, x: Series, name: str, follows: bool = False) -> Series:
        """Return one input, reordered if it is a Series."""
        if is_pandas(x) and x.ndim == 1:
            if not follows:
                self._offered = id(x), tuple(x.index.tolist())
            order = self._order(tuple(x.index.tolist()), name)
            return x if order is None else x.iloc[order]
        if not follows:
            self._offered = (0, ())
        return x

    def align_batch(self, X: Frame, name: str, follows: bool = False) -> Frame:
        """Return a batch, reordered if it is a frame or a list of Series."""
        labels: Labels = ()
        source = id(X)
        if is_frame(X):
            X = frames.without_index(X, self.known)
            labels = tuple(frames.labels_of(X))
        elif isinstance(X, list | tuple):
            labels = next((tuple(x.index) for x in X if is_pandas(x) and x.ndim == 1), ())
        if not follows:
            self._offered = source, labels
        if not labels:
            return X
        if not is_frame(X):
            return [self.align(x, name, follows=True) for x in X]
        order = self._order(labels, name)
        return X if order is None else frames.reordered(X, order)

    def remember(self, x: object) -> None:
        source, labels = self._offered
        if source != id(x) or labels == self.known or _has_text(self.known):
            return
        # Numbers for labels are often mere positions, so they give way to real names.
        if (not self.known or _has_text(labels)) and _is_name(labels):
            self.known = labels

    def _order(self, labels: Labels, name: str) -> list[int] | None:
        """Return where each expected label is, or None to read by position."""
        expected = self.expected
        if labels == expected or len(labels) != len(expected):
            return None
        places = {label: place for place, label in enumerate(labels)}
        if len(places) == len(labels) and places.keys() == set(expected):
            return [places[label] for label in expected]
        if _has_text(self.known) and labels != self._warned_of:
            self._warned_of = labels
            missing = [label for label in expected if label not in places]
            new = [label for label in labels if label not in set(expected)]
            found = f"it lacks {missing[:5]} and has {new[:5]}" if missing else "some repeat"
            warn(
                f"the names in {name} differ from those learned from: {found}. It is read by "
                "position; rename it, or pass an array, to say that this is meant"
            )
        return None

    def export(self) -> Arrays:
        if not self.known:
            return {}
        text = json.dumps(self.known, default=lambda number: number.item())
        return {self._key: np.frombuffer(text.encode(), np.uint8)}

    def restore(self, arrays: Arrays) -> None:
        known = _tuples(json.loads(arrays[self._key].tobytes())) if self._key in arrays else ()
        if not (isinstance(known, tuple) and _is_name(known)):
            raise ValueError("the column names are not a list of strings or numbers")
        self.known = known


def check_index(X: Frame, **partners: Series) -> None:
    """Refuse a target, or the like, whose pandas index holds the labels of ``X`` in another order.

    Rows are paired by position, where pandas would have paired them by label.
    """
    for name, partner in partners.items() if is_pandas(X) else ():
        own, index = partner.index if is_pandas(partner) else X.index, X.index
        if len(own) != len(index) or own.nlevels != index.nlevels or own.equals(index):
            continue
        moved = own.to_numpy() != index.to_numpy()  # indices may differ in their type alone
        if moved.any() and own.isin(index).all() and index.isin(own).all():
            row = int(np.argmax(moved))
            raise ValueError(
                f"the index of {name} holds the labels of the inputs' index in another order: in "
                f"row {row} it has {own[row]}, and they have {index[row]}. Put it in their order, "
                f"as with {name}.loc[X.index], or pass {name}.to_numpy() to pair rows by position"
            )


def _is_name(label: object) -> bool:
    if isinstance(label, tuple):
        return all(map(_is_name, label))
    return isinstance(label, str | int | float | np.integer)


def _has_text(label: object) -> bool:
    return any(map(_has_text, label)) if isinstance(label, tuple) else isinstance(label, str)


def _tuples(item: object) -> object:
    return tuple(map(_tuples, item)) if isinstance(item, list) else item


def warn(message: str) -> None:
    """Warn at the line of the user's program that called the library."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "egd":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
