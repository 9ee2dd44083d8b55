"""The labels of classes, actions or experts, and their positions."""

from collections.abc import Iterable, Mapping, Sized
from typing import TypeAlias

import numpy as np

from egd import _checks
from egd._types import Label, Settings

Declared: TypeAlias = int | Iterable[Label] | None
_BYTES_A_LABEL = 256


class Vocabulary:
    """Distinct labels in order. A count stands for ``range(count)``, and None lets any join."""

    def __init__(self, declared: Declared, what: str) -> None:
        self.what, self.is_open = what, True
        self.labels: list[Label] = []
        self.index: dict[Label, int] = {}
        self.declared: int | tuple[Label, ...] | None = None
        if isinstance(declared, int | np.integer):
            self.declared = _checks.integer(declared, what, 1)
            self._declare(range(self.declared))
        elif declared is not None:
            unordered = isinstance(declared, str | bytes | set | frozenset | Mapping)
            if unordered or not isinstance(declared, Iterable):
                raise TypeError(f"{what} must be a count, a sequence or None, got {declared!r}")
            self._declare(declared)
            self.declared = tuple(self.labels)
        self.is_open = declared is None

    def _declare(self, labels: Iterable[Label]) -> None:
        what, labels = self.what, labels if isinstance(labels, Sized) else list(labels)
        _checks.fits_in_memory(len(labels), _BYTES_A_LABEL, what, f"use fewer {what}")
        for label in labels:
            if not (new := self.unknown([label], what)):
                raise ValueError(f"{what} must be distinct, but {label!r} comes twice")
            self.join(new)
        if not self.labels:
            raise ValueError(f"{what} must be at least one, got none")

    def __len__(self) -> int:
        return len(self.labels)

    def unknown(self, labels: Iterable[Label], name: str, batch: bool = False) -> dict[Label, int]:
        """Return the positions that the new ones among ``labels`` would get, or refuse them."""
        new: dict[Label, int] = {}
        for row, label in enumerate(labels):
            try:
                if label in self.index or label in new:
                    continue
                hashable = True
            except TypeError:
                hashable = False
            if isinstance(label, np.number | np.bool_ | np.character):
                label = label.item()
            if hashable and self.is_open and not is_gap(label) and label == label:
                new[label] = len(self) + len(new)
                continue
            found = f"{name} has {label!r}" + f" in row {row}" * batch
            if not hashable:
                raise TypeError(f"{found}, which is not hashable")
            if self.is_open:
                raise ValueError(f"{found}, which cannot name one of the {self.what}")
            known = ", ".join(map(repr, self.labels[:10])) + ", ..." * (len(self) > 10)
            raise ValueError(f"{found}, but the {self.what} are {known}")
        return new

    def join(self, labels: Iterable[Label]) -> None:
        for label in labels:
            self.index[label] = len(self.labels)
            self.labels.append(label)

    def settings(self) -> Settings:
        return {self.what: self.declared} | ({"_found": tuple(self.labels)} if self.is_open else {})


def count_in(arguments: Settings, what: str) -> int:
    """Count the labels in what `Vocabulary.settings` returned, without trusting it."""
    labels = arguments[what] or arguments.get("_found", ())
    return len(labels) if isinstance(labels, tuple) else _checks.integer(labels, what, 1)


def is_gap(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType"  # pandas' NA, without importing it
