"""The names of a mixture's experts, or of a bandit's actions, and their positions."""

from collections.abc import Hashable, Iterable, Mapping, Sized
from typing import Any

import numpy as np

from egd import _checks

Declared = int | Iterable[Hashable] | None
_BYTES_A_KEY = 256


class Keys:
    """Distinct keys in order. A count stands for ``range(count)``, and None lets any key join."""

    def __init__(self, declared: Declared, what: str) -> None:
        self.what, self.is_open = what, True
        self.keys: tuple[Any, ...] = ()
        self.index: dict[Any, int] = {}
        self.declared: int | tuple[Any, ...] | None = None
        if isinstance(declared, int | np.integer):
            self.declared = _checks.integer(declared, what, 1)
            _checks.fits_in_memory(self.declared, _BYTES_A_KEY, what, f"use fewer {what}")
            self.join(range(self.declared))
        elif declared is not None:
            unordered = isinstance(declared, str | bytes | set | frozenset | Mapping)
            if unordered or not isinstance(declared, Iterable):
                raise TypeError(f"{what} must be a count, a sequence or None, got {declared!r}")
            if isinstance(declared, Sized):
                _checks.fits_in_memory(len(declared), _BYTES_A_KEY, what, f"use fewer {what}")
            given = list(declared)
            self.join(self.unknown(given, what))
            if not 0 < len(self.keys) == len(given):
                raise ValueError(f"{what} must be distinct, and at least one, got {given!r}")
            self.declared = self.keys
        self.is_open = declared is None

    def unknown(self, keys: Iterable[Any], name: str, batch: bool = False) -> dict[Any, int]:
        """Return the positions that the new ones among ``keys`` would get, or refuse them."""
        new: dict[Any, int] = {}
        for row, key in enumerate(keys):
            try:
                if key in self.index or key in new:
                    continue
                hashable = True
            except TypeError:
                hashable = False
            key = key.item() if isinstance(key, np.number | np.bool_ | np.character) else key
            found = f"{name} has {key!r}" + f" in row {row}" * batch
            if not hashable:
                raise TypeError(f"{found}, which is not hashable")
            if not self.is_open:
                known = ", ".join(map(repr, self.keys[:10])) + ", ..." * (len(self.keys) > 10)
                raise ValueError(f"{found}, but the {self.what} are {known}")
            if is_gap(key) or key != key:
                raise ValueError(f"{found}, which cannot name one of the {self.what}")
            new[key] = len(self.keys) + len(new)
        return new

    def join(self, keys: Iterable[Any]) -> None:
        for key in (keys := tuple(keys)):
            self.index[key] = len(self.index)
        self.keys += keys

    def settings(self) -> dict[str, Any]:
        return {self.what: self.declared} | ({"_found": self.keys} if self.is_open else {})


def count_in(arguments: dict[str, Any], what: str) -> int:
    """Count the keys in what `Keys.settings` returned, without trusting it."""
    keys = arguments[what] or arguments.get("_found", ())
    return len(keys) if isinstance(keys, tuple) else _checks.integer(keys, what, 1)


def is_gap(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType"  # pandas' NA, without importing it
