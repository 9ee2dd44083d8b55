"""What every learner has: an updater, a step size to schedule, and state that can be copied."""

import functools
import inspect
import os
from typing import Any

import numpy as np

from egd import _state
from egd._errors import DivergenceError
from egd._features.reader import Reader
from egd._pacing import uninterrupted
from egd._steps import choose
from egd._storage import archive, registry
from egd._storage.settings import encode_arguments
from egd._updaters.base import Updater
from egd._updaters.step_size import StepSize
from egd._updaters.table import Shapes, Table

# The settings that `repr` leaves out while they have their defaults.
_QUIET = {"loss", "quantile", "l1", "l2", "correction", "average_reward"}


class Learner:
    """Base of all learners.

    A learner is its constructor's arguments, from `_settings`, and the arrays in `_parts`.
    Its compiled entry points are cached properties, forgotten when its types change. Every other
    attribute is annotated on its class, which is how copies tell it from one that a user added.
    """

    _reader: Reader
    _table: Table
    _lock: Any
    _step: Any  # the step-size policy: a named tuple that kernels call
    _positional = 2  # how many of the settings `repr` shows without their names

    def __init_subclass__(cls) -> None:
        if cls is cls._built_in():
            registry.register(cls)

    def __init__(self, reader: Reader, updater: Updater, shapes: Shapes) -> None:
        if not isinstance(updater, Updater):
            raise TypeError(f"updater must be an Updater, such as egd.EG(), got {updater!r}")
        self._reader = reader
        self._table = Table(updater, shapes, self._per_weight(updater))
        self._lock = self._table.lock

    @property
    def updater(self) -> Updater:
        """The updater, with the current step size."""
        return self._table.updater

    @property
    def step_size(self) -> StepSize:
        """The updater's step size. Assigning to it affects this learner alone."""
        return self._table.updater.step_size

    @step_size.setter
    def step_size(self, step_size: StepSize) -> None:
        with self._lock:
            table = self._table
            updater = table.updater._with_step_size(step_size)
            self._admit(updater)
            if choose.adapts(table.updater) or choose.adapts(updater):
                if table.updater._step_size() == updater._step_size():
                    return
                with uninterrupted():  # a kernel must never meet parts of the wrong types
                    table.switch(updater, self._per_weight(updater))
                    self._forget_kernels()
                    self._renew_step()
            else:
                table.retune(updater)
                self._renew_step()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, from which `egd.load` resumes exactly, even in mid-episode.

        The write is atomic: whatever goes wrong, ``path`` holds the old file or all of the new.

        Parameters
        ----------
        path : str or Path
            The file to write, in NumPy's ``.npz`` format. No suffix is added.
        """
        path = archive.checked_path(path)
        with self._lock:
            header = {
                "learner": self._built_in().__name__,
                "settings": encode_arguments(self._settings()),
                "method": self._step.name,
            }
            arrays = _state.snapshot(self._parts())
        if type(self) is not self._built_in():
            header["subclass"] = type(self).__qualname__
        archive.write(path, header, arrays)

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and not hasattr(type(self), name) and "_lock" in vars(self):
            setting = self._settings().get(name, value)
            if value is not setting and not np.array_equal(value, setting):
                raise AttributeError(f"{name} cannot be changed: build a learner with {name}=...")
        super().__setattr__(name, value)

    def _renew_step(self) -> None:
        self._step = self._new_step()
        self._assemble()

    def _admit(self, updater: Updater) -> None:
        """Raise if the learner's other settings rule out an updater."""

    def _per_weight(self, updater: Updater) -> bool:
        """Say whether each weight needs a magnitude of its own."""
        return False

    def _new_step(self) -> Any:
        """Return a fresh step-size policy for the current updater."""
        raise NotImplementedError

    def _assemble(self) -> None:
        """Put the parts together, as the named tuple that kernels take."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        """Return the arguments that would build this learner afresh."""
        raise NotImplementedError

    def _parts(self) -> dict[str, Any]:
        table = self._table
        return {
            "rule": table.rule,
            "gradient_norm": table.gradient_norm,
            "step": self._step,
            "reader": self._reader,
        }

    def _forget_kernels(self) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), functools.cached_property):
                delattr(self, name)

    def _overflowed(self, name: str) -> DivergenceError:
        return DivergenceError(f"the prediction for {name} overflows: {self.updater._advice()}")

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            internal = self._internal()
            own = {name: value for name, value in vars(self).items() if name not in internal}
            return {
                "settings": self._settings(),
                "arrays": _state.snapshot(self._parts()),
                "own": own,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._built_in().__init__(self, **state["settings"])
        _state.restore(self._parts(), state["arrays"])
        vars(self).update(state["own"])

    @classmethod
    def _built_in(cls) -> Any:
        """Return the library's own class, which a user's subclass derives from."""
        return next(base for base in cls.__mro__ if base.__module__.partition(".")[0] == "egd")

    def _internal(self) -> set[str]:
        """Name the library's attributes, as opposed to those that a user or a subclass added."""
        bases = self._built_in().__mro__
        return set().union(*map(inspect.get_annotations, bases), *map(vars, bases))

    def __repr__(self) -> str:
        declared = inspect.signature(self._built_in()).parameters
        settings = [
            (name, value)
            for name, value in self._settings().items()
            if name in declared and (name not in _QUIET or value != declared[name].default)
        ]
        shown = [repr(value) for _, value in settings[: self._positional]]
        shown += [f"{name}={value!r}" for name, value in settings[self._positional :]]
        return f"{type(self).__name__}({', '.join(shown)})"
