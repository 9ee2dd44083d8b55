"""Finished runs on disk: a folder for each version of a function, and a file for each run.

The folder's name covers the values that are known before a run. The code that a run used is known
only after it, so each file lists the versions of what had been loaded by then.
"""

import functools
import importlib
import json
import os
import uuid
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from egd._fingerprint import Fingerprint
from egd._types import Settings
from egd.rl.history import History
from egd.storage.files import replacing
from egd.sweeps import environments, sources
from egd.sweeps.grids import Grid, Outcome
from egd.sweeps.sources import Versions

# A function's own runs may fill a memo or a log that it can reach. That is no change to the
# function, so the digest after a sweep stands for the digest before it.
_earlier_digest: dict[str, str] = {}


@dataclass(frozen=True)
class Caller:
    """The user's code and values, as the calling process sees them."""

    names: tuple[tuple[str, str], ...]  # what the function reaches in the user's modules
    digest: str  # of their values
    main: Versions = field(compare=False)
    modules: Versions = field(compare=False)
    sweep: uuid.UUID = field(default_factory=uuid.uuid4)

    def has(self, versions: Versions) -> bool:
        """Tell whether a run that is made now would load these versions of the code."""
        for name in versions.keys() - self.main.keys() - self.modules.keys():
            self.modules[name] = "" if name.startswith("__main__") else sources.on_disk(name)
        return all(
            (self.main.get(name) or self.modules[name]).startswith(version)
            for name, version in versions.items()
        )

    @functools.lru_cache(maxsize=1)  # noqa: B019
    def agrees(self) -> bool:
        """Tell whether this worker sees the same, once for each sweep.

        A worker imports the user's modules itself: it misses a reload or an assignment by the
        caller, and may read a file that was edited after the caller imported it.
        """
        try:
            fingerprint = _fingerprint_of(self.names)
        except ImportError:
            return False
        fingerprint.recompile()
        # A worker that outlives a sweep, as Dask's do, may hold a module from before an edit.
        outdated = any(
            not version.startswith(sources.on_disk(name))
            for name, version in sources.modules().items()
        )
        return not outdated and (fingerprint.digest == self.digest or bool(fingerprint.opaque))


class Entry(NamedTuple):
    """The place of one run."""

    path: Path
    caller: Caller

    def load(self) -> Outcome:
        """Return the stored outcome, or raise KeyError if it is missing, damaged or outdated."""
        try:
            with self.path.open("rb") as file:
                stored, notes = np.load(file), json.loads(file.read())
        except (OSError, EOFError, ValueError) as error:
            raise KeyError(self.path) from error
        if not self.caller.has(notes["versions"]):
            raise KeyError(self.path)
        if "history" in notes:
            return _rebuilt(notes["history"])
        return None if stored.dtype == bool else stored

    def store(self, outcome: Outcome, versions: Versions) -> None:
        """Write the outcome whole or not at all. NumPy ignores what follows its array."""
        notes: dict[str, object] = {"versions": versions}
        if isinstance(outcome, History):
            notes["history"], outcome = _listed(outcome), None
        with replacing(self.path, durable=False) as file:
            np.save(file, False if outcome is None else outcome)
            file.write(json.dumps(notes).encode())


class Cache:
    """The runs of one function over one grid."""

    def __init__(
        self, folder: str | os.PathLike[str], function: Callable[..., object], grid: Grid
    ) -> None:
        self._function = function
        self._libraries = sources.libraries()
        fingerprint = self._fingerprint()
        self._digest = _earlier_digest.get(fingerprint.digest, fingerprint.digest)
        self._grid = {name: list(map(Fingerprint, values)) for name, values in grid.items()}
        self._parts = [fingerprint, *(value for values in self._grid.values() for value in values)]
        if opaque := [value for part in self._parts for value in part.opaque]:
            warnings.warn(
                f"cache cannot tell whether {opaque[0]!r} has changed, since it cannot be pickled, "
                "so these runs will not be reused: create it inside the function that uses it",
                RuntimeWarning,
                stacklevel=3,
            )
        names = tuple(sorted(set().union(*(part.imported for part in self._parts))))
        digest = _fingerprint_of(names).digest
        self._caller = Caller(names, digest, sources.main(), sources.modules())
        self._folder = Path(folder).expanduser().absolute() / self._digest[:32]
        self._folder.mkdir(parents=True, exist_ok=True)

    def entries(self, point: tuple[int, ...], seeds: tuple[int, ...]) -> list[Entry]:
        """Return the places of a point's runs, which depend on its values and not its position."""
        axes = zip(self._grid.items(), point, strict=True)
        key = Fingerprint(sorted((name, values[at].digest) for (name, values), at in axes)).digest
        return [Entry(self._folder / f"{key[:32]}-{seed}.npy", self._caller) for seed in seeds]

    def recompile(self) -> None:
        """See that no run uses machine code with other globals than its key says."""
        for part in self._parts:
            part.recompile()

    def close(self) -> None:
        """Let a later sweep in this process recognise the function as its runs have left it."""
        _earlier_digest.setdefault(self._fingerprint().digest, self._digest)

    def _fingerprint(self) -> Fingerprint:
        return Fingerprint((self._function, environments.registered(), self._libraries))


def _listed(history: History) -> Settings:
    ended = None if history._ended is None else _listed(history._ended)
    entries = history.steps.tolist(), history.returns.tolist()
    return {"entries": entries, "window": history.window and int(history.window), "ended": ended}


def _rebuilt(listed: Settings) -> History:
    history = History(*listed["entries"], window=listed["window"])
    history._ended = listed["ended"] and _rebuilt(listed["ended"])
    return history


def _fingerprint_of(names: tuple[tuple[str, str], ...]) -> Fingerprint:
    return Fingerprint([getattr(importlib.import_module(m), name, None) for m, name in names])
