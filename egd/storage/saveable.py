"""What makes a learner last: checkpoints, pickles and copies, all from one saved form."""

import inspect
import json
from contextlib import AbstractContextManager
from typing import ClassVar

import numpy as np

from egd import _state
from egd._types import Arrays, Settings
from egd.storage import archive, migrations, old_pickles, registry, settings
from egd.storage.archive import VERSION, Header
from egd.storage.pickles import Packed, State


class Saveable:
    """Base of all that has ``save``. A subclass in the library is known to `egd.load` by its name.

    It is its constructor's arguments, from `_settings`, and the arrays in `_parts`. Every other
    attribute is annotated on its class or is a cached property, which is how copies tell it from
    one that a user added.
    """

    _lock: AbstractContextManager[object]  # re-entrant
    _positional: ClassVar[int] = 2  # how many of the settings `repr` shows without their names
    _quiet: ClassVar[frozenset[str]] = frozenset()  # left out of `repr` while at their defaults
    _may_hold_nan: ClassVar[tuple[str, ...]] = ()  # the starts of those arrays' names

    def __init_subclass__(cls) -> None:
        if cls is cls._built_in():
            registry.register(cls)

    def save(self, path: archive.File) -> None:
        """Write a checkpoint, from which `egd.load` resumes exactly, even in mid-episode.

        A write to a path is atomic: whatever goes wrong, it holds the old file or all of the new.
        Nothing is written that `egd.load` would refuse.

        Parameters
        ----------
        path : str, Path or binary file
            Where to write, in NumPy's ``.npz`` format. No suffix is added, and a file stays open.
        """
        file, name = archive.checked(path, "write")
        with self._lock:
            arguments = self._settings()
            header = self._header(settings.encode_arguments(arguments), self._method())
            given = {key: arguments[key] for key in settings.own_parts(header["settings"])}
            # The copy that lets learning go on during the write is made as `load` would make it.
            with archive.blaming(name, "not written, since the learner would not load from it"):
                twin = rebuilt(json.loads(json.dumps(header)), _state.export(self._parts()), given)
        if type(self) is not type(twin):
            header["subclass"] = type(self).__qualname__
        archive.write(file, header, _state.export(twin._parts()))

    def _settings(self) -> Settings:
        """Return the arguments that would build this learner afresh."""
        raise NotImplementedError

    def _parts(self) -> _state.Parts:
        """Return the state, as `egd._state` describes it."""
        raise NotImplementedError

    def _method(self) -> str | None:
        """Name the step-size method that the state belongs to, if there is a choice of them."""
        return None

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        """Return a size that the largest saved array must reach, for these unchecked arguments.

        This keeps a small, damaged file from making the constructor allocate a huge table.
        """
        raise NotImplementedError

    def _restore(self, arguments: Settings, arrays: Arrays) -> None:
        """Turn a blank instance into the learner that was saved. The arrays are only lent."""
        self._built_in().__init__(self, **arguments)
        _state.restore(self._parts(), arrays)

    def _check_state(self) -> None:
        """Raise a ValueError for a state that no learning could have led to."""
        for name, array in _state.export(self._parts()).items():
            if not name.startswith(self._may_hold_nan) and np.isnan(array).any():
                raise ValueError(f"the array {name!r} holds NaN")

    @classmethod
    def _built_in(cls) -> type["Saveable"]:
        return registry.built_in(cls)

    def _header(self, plain: Settings, method: str | None) -> Header:
        return {"learner": self._built_in().__name__, "settings": plain, "method": method}

    def __getstate__(self) -> State:
        bases = self._built_in().__mro__
        internal = set().union(*map(inspect.get_annotations, bases), *map(vars, bases))
        with self._lock:
            return {
                "format": VERSION,
                "method": self._method(),
                "settings": self._settings(),
                "arrays": Packed(_state.snapshot(self._parts())),
                "own": {name: item for name, item in vars(self).items() if name not in internal},
            }

    def __setstate__(self, state: State) -> None:
        state = old_pickles.learner(state)
        arguments, arrays = state["settings"], state["arrays"]
        if state["format"] != VERSION:
            arguments, arrays = self._upgraded(state)
        self._restore(arguments, arrays)
        vars(self).update(state["own"])

    def _upgraded(self, state: State) -> tuple[Settings, Arrays]:
        """Pass an older pickle through the migrations, as the checkpoint that it would be."""
        arguments = state["settings"]
        old = {name: settings.described(item) for name, item in arguments.items()}
        header = self._header(old, state["method"])
        header, arrays = migrations.upgrade(state["format"], header, state["arrays"])
        new = header["settings"]
        # An updater and a coder have brought themselves up to date.
        kept = {name for name in old if name in settings.PARTS or old[name] == new.get(name)}
        return {k: arguments[k] if k in kept else settings.decode(new[k]) for k in new}, arrays

    def __setattr__(self, name: str, value: object) -> None:
        is_new = name[0] != "_" and not hasattr(type(self), name) and "_lock" in vars(self)
        if is_new and name in self._settings():  # it would be kept, and have no effect
            raise AttributeError(f"{name} cannot be changed: build a learner with {name}=...")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        declared = inspect.signature(self._built_in()).parameters
        arguments = [
            (name, value)
            for name, value in self._settings().items()
            if name in declared and (name not in self._quiet or value != declared[name].default)
        ]
        shown = [repr(value) for _, value in arguments[: self._positional]]
        shown += [f"{name}={value!r}" for name, value in arguments[self._positional :]]
        return f"{type(self).__name__}({', '.join(shown)})"


def rebuilt(header: Header, arrays: Arrays, given: Settings) -> Saveable:
    """Build a learner from today's format and the user's own objects, trusting none of the file."""
    kind = registry.CLASSES[header["learner"]]
    arguments = settings.decode_arguments(header["settings"], given)
    declared, held = kind._least_weights(arguments), max(array.size for array in arrays.values())
    if declared > held:
        raise ValueError(f"its settings declare {declared:,} weights, but it holds {held:,}")
    learner: Saveable = kind.__new__(kind)
    learner.__setstate__({"format": VERSION, "settings": arguments, "arrays": arrays, "own": {}})
    if header["method"] != learner._method():
        raise ValueError(f"its step-size method, {header['method']!r}, does not fit its updater")
    learner._check_state()
    return learner
