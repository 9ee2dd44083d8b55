"""Finished runs on disk: a folder for each version of a function, and a file for each run."""

import importlib
import os
import sys
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from egd._sweep.fingerprint import Fingerprint

Outcome = NDArray[np.float64] | None
"""What a run returned, or None if it diverged."""

# A function's own runs may fill a memo or a log that it can reach. That is no change to the
# function, so the digest after a sweep stands for the digest before it.
_earlier_digest: dict[str, str] = {}
# The digests of the user's modules that this process is known to agree with.
_agreed: set[str] = set()


class Imports(NamedTuple):
    """What a function uses from the user's modules, as the calling process sees it."""

    names: list[tuple[str, str]]
    digest: str

    def match(self) -> bool:
        """Tell whether this process sees the same.

        A worker imports those modules itself: it misses a reload or an assignment by the caller,
        and may read a file that was edited after the caller imported it.
        """
        if self.digest not in _agreed and _digest_of_names(self.names) == self.digest:
            _agreed.add(self.digest)
        return self.digest in _agreed


class Entry(NamedTuple):
    """The place of one run."""

    path: Path
    imports: Imports

    def load(self) -> Outcome:
        """Return the stored outcome, or raise KeyError if it is missing or damaged."""
        try:
            stored = np.load(self.path, allow_pickle=False)
        except (FileNotFoundError, EOFError, ValueError) as error:
            raise KeyError(self.path) from error
        return None if stored.dtype == bool else stored

    def store(self, outcome: Outcome) -> None:
        """Write the outcome whole or not at all."""
        draft = self.path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                np.save(file, False if outcome is None else outcome)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)


class Cache:
    """The runs of one function over one grid."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        function: Callable[..., Any],
        grid: Mapping[str, list[Any]],
    ) -> None:
        self._function = function
        fingerprint = self._fingerprint()
        self._digest = _earlier_digest.get(fingerprint.digest, fingerprint.digest)
        self._grid = {name: list(map(Fingerprint, values)) for name, values in grid.items()}
        of_values = (value.imported for values in self._grid.values() for value in values)
        names = sorted(fingerprint.imported.union(*of_values))
        self._imports = Imports(names, _digest_of_names(names))
        _agreed.add(self._imports.digest)
        self._folder = Path(folder).expanduser().absolute() / self._digest[:32]
        self._folder.mkdir(parents=True, exist_ok=True)

    def entries(self, point: tuple[int, ...], seeds: tuple[int, ...]) -> list[Entry]:
        """Return the places of a point's runs, which depend on its values and not its position."""
        axes = zip(self._grid.items(), point, strict=True)
        key = Fingerprint(sorted((name, values[at].digest) for (name, values), at in axes)).digest
        return [Entry(self._folder / f"{key[:32]}-{seed}.npy", self._imports) for seed in seeds]

    def close(self) -> None:
        """Let a later sweep in this process recognise the function as its runs have left it."""
        _earlier_digest.setdefault(self._fingerprint().digest, self._digest)

    def _fingerprint(self) -> Fingerprint:
        return Fingerprint((self._function, sys.modules["egd"], np))


def _digest_of_names(names: list[tuple[str, str]]) -> str:
    values = [getattr(importlib.import_module(module), name, None) for module, name in names]
    return Fingerprint(values).digest
