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
from pathlib import Path

import numpy as np

from egd._fingerprint import Fingerprint
from egd._types import Settings
from egd.rl.history import History
from egd.storage.files import replacing
from egd.sweeps import environments, sources
from egd.sweeps.grids import Outcome

# A function's own runs may fill a memo or a log that it can reach. That is no change to the
# function, so the digest after a sweep stands for the digest before it.
_earlier_digest: dict[str, str] = {}


class Cache:
    """The runs of one function, at the points of one grid."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        function: Callable[..., object],
        points: list[Settings],
    ) -> None:
        self._function, self._libraries = function, sources.libraries()
        parts = [self._fingerprint(), *(Fingerprint(sorted(point.items())) for point in points)]
        if opaque := [value for part in parts for value in part.opaque]:
            warnings.warn(
                f"cache cannot tell whether {opaque[0]!r} has changed, since it cannot be pickled, "
                "so these runs will not be reused: create it inside the function that uses it",
                RuntimeWarning,
                stacklevel=3,
            )
        for part in parts:
            part.recompile()
        self._digest = _earlier_digest.get(parts[0].digest, parts[0].digest)
        folder = Path(folder).expanduser().absolute() / self._digest[:32]
        folder.mkdir(parents=True, exist_ok=True)
        self.stems = [folder / part.digest[:32] for part in parts[1:]]  # of each point's files
        names = tuple(sorted(set().union(*(part.imported for part in parts))))
        self.view = names, _fingerprint_of(names).digest, uuid.uuid4()  # for `is_shared`
        self.main = sources.main()
        loaded = sources.modules() | self.main
        self._version = functools.cache(lambda name: loaded.get(name) or sources.on_disk(name))

    def load(self, path: Path) -> Outcome:
        """Return a stored outcome, or raise KeyError if it is missing, damaged or outdated."""
        try:
            with path.open("rb") as file:
                array, (versions, history) = np.load(file), json.loads(file.read())
        except (OSError, EOFError, ValueError) as error:
            raise KeyError(path) from error
        if not all(self._version(name).startswith(each) for name, each in versions.items()):
            raise KeyError(path)
        return _rebuilt(history) if array.dtype == bool else array

    def close(self) -> None:
        """Let a later sweep in this process recognise the function as its runs have left it."""
        _earlier_digest.setdefault(self._fingerprint().digest, self._digest)

    def _fingerprint(self) -> Fingerprint:
        return Fingerprint((self._function, environments.registered(), self._libraries))


def store(path: Path, outcome: Outcome, versions: sources.Versions) -> None:
    """Write an outcome whole or not at all. NumPy ignores what follows its array."""
    with replacing(path, durable=False) as file:
        np.save(file, outcome if isinstance(outcome, np.ndarray) else False)
        file.write(json.dumps([versions, _listed(outcome)]).encode())


@functools.lru_cache(maxsize=1)  # once for each sweep
def is_shared(names: tuple[tuple[str, str], ...], digest: str, sweep: uuid.UUID) -> bool:
    """Tell whether this worker sees what the caller does, under these names in the user's modules.

    It imports them for itself, so it misses the caller's assignments, and may hold another edition.
    """
    try:
        fingerprint = _fingerprint_of(names)
    except ImportError:
        return False
    fingerprint.recompile()
    fresh = all(each.startswith(sources.on_disk(name)) for name, each in sources.modules().items())
    return fresh and (fingerprint.digest == digest or bool(fingerprint.opaque))


def _fingerprint_of(names: tuple[tuple[str, str], ...]) -> Fingerprint:
    return Fingerprint([getattr(importlib.import_module(m), name, None) for m, name in names])


def _listed(run: Outcome) -> list[object] | None:
    if not isinstance(run, History):
        return None
    window = run.window and int(run.window)
    return [run.steps.tolist(), run.returns.tolist(), window, _listed(run._ended)]


def _rebuilt(listed: list | None) -> History | None:
    if listed is None:
        return None
    history = History(*listed[:2], window=listed[2])
    history._ended = _rebuilt(listed[3])
    return history
