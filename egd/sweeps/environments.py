"""Gymnasium's registry, through which a function reaches an environment by its name alone."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import pickle
import sys

from egd._fingerprint import is_installed


def registered() -> list[object]:
    """List the registered environments, with the user's own classes that they name as strings."""
    if importlib.util.find_spec("gymnasium") is None:
        return []
    # Imported now, so that the list does not depend on whether a run has imported it yet.
    specs = importlib.import_module("gymnasium").registry.values()
    return [(spec, _own_class(spec.entry_point)) for spec in list(specs)]


def _own_class(entry_point: object) -> object:
    module, _, name = str(entry_point).partition(":")
    # One that cannot be imported is an error only for the run that makes it.
    with contextlib.suppress(Exception):
        package = None if module == "__main__" else importlib.util.find_spec(module.split(".")[0])
        if package is None or not is_installed(package.origin or ""):
            return getattr(importlib.import_module(module), name)
    return None


def packed() -> tuple[bytes, ...]:
    """Pickle each registered environment that can be, for `register` in another process."""
    from joblib import wrap_non_picklable_objects

    pickles = []
    for spec in list(getattr(sys.modules.get("gymnasium"), "registry", {}).values()):
        with contextlib.suppress(Exception):
            if str(spec.entry_point).startswith("__main__:"):  # a worker has another main module
                spec = dataclasses.replace(spec, entry_point=_own_class(spec.entry_point))
            pickles.append(pickle.dumps(wrap_non_picklable_objects(spec, keep_wrapper=False)))
    return tuple(pickles)


@functools.lru_cache(maxsize=1)  # once for a sweep, not for each run
def register(pickles: tuple[bytes, ...]) -> None:
    """Register the caller's environments, except those that need what this machine lacks."""
    specs = []
    for data in pickles:
        with contextlib.suppress(ImportError):
            specs.append(pickle.loads(data))
            _own_class(specs[-1].entry_point)  # first, since its module may register it otherwise
    for spec in specs:
        sys.modules["gymnasium"].registry[spec.id] = spec
