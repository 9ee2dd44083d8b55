"""What every learner has: an updater, a step size to schedule, and state that can be copied."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from egd import _checks
from egd._errors import DivergenceError
from egd._features.reader import Reader
from egd._pacing import uninterrupted
from egd._steps import choose
from egd._steps.td.base import TDMethod
from egd._storage.saveable import Saveable
from egd._updaters.base import Updater
from egd._updaters.step_size import StepSize
from egd._updaters.table import Shapes, Table


class Learner(Saveable):
    """Base of the learners that have an updater and a table of weights.

    Its compiled entry points are cached properties, forgotten when its types change.
    """

    _reader: Reader
    _table: Table
    _lock: "threading.RLock"
    _step: TDMethod  # a supervised learner keeps its method in its table
    _waiting: list[StepSize] | None = None  # step sizes that came while one was being assigned
    _quiet = frozenset(
        {"loss", "quantile", "average", "outputs", "l1", "l2", "correction", "average_reward"}
    )
    # A user's updater may keep what it likes, and "auto" the scraps of a step that it refused.
    _may_hold_nan = "rule.state.", "step."

    def __init__(self, reader: Reader, updater: Updater, shapes: Shapes) -> None:
        advice = _checks.size_advice(reader.features)
        self._start(
            reader, updater, lambda: Table(updater, shapes, self._per_weight(updater), advice)
        )

    def _start(self, reader: Reader, updater: Updater, table: Callable[[], Table]) -> None:
        if not isinstance(updater, Updater):
            raise TypeError(f"updater must be an Updater, such as egd.EG(), got {updater!r}")
        self._reader = reader
        reader.fills_gaps = choose.adapts(updater)
        self._table = table()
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
            if self._waiting is not None:  # a signal handler has interrupted another assignment
                self.updater._with_step_size(step_size)  # so that a bad one is refused here
                self._waiting.append(step_size)
                return
            waiting = [step_size]
            while waiting:  # of those that came in the meantime, the last one counts
                step_size, waiting = waiting[-1], []
                try:
                    self._waiting = waiting
                    self._assign_step_size(step_size)
                finally:
                    self._waiting = None

    def _assign_step_size(self, step_size: StepSize) -> None:
        table = self._table
        updater = table.updater._with_step_size(step_size)
        self._admit(updater)
        switches = choose.adapts(table.updater) or choose.adapts(updater)
        if not switches:
            self._change_updater(updater, switches)
        elif table.updater._step_size() != updater._step_size():
            with uninterrupted():  # a kernel must never be given parts of the wrong types
                self._change_updater(updater, switches)
                self._reader.fills_gaps = choose.adapts(updater)

    def _change_updater(self, updater: Updater, switches: bool) -> None:
        """Take on another step size. It ``switches`` if the method is another too."""
        if switches:
            self._table.switch(updater, self._per_weight(updater))
            self._forget_kernels()
        else:
            self._table.retune(updater)
        self._renew_step()

    def _renew_step(self) -> None:
        self._step = self._new_step()
        self._assemble()

    def _admit(self, updater: Updater) -> None:
        """Raise if the learner's other settings rule out an updater."""

    def _per_weight(self, updater: Updater) -> bool:
        """Say whether each weight needs a magnitude of its own."""
        return False

    def _new_step(self) -> TDMethod:
        """Return a fresh step-size method for the current updater."""
        raise NotImplementedError

    def _assemble(self) -> None:
        """Put the parts together, as the named tuple that kernels take."""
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

    def _method(self) -> str:
        return self._step.name

    @classmethod
    def _least_weights(cls, arguments: dict[str, Any]) -> int:
        features = arguments["features"]
        size = _checks.integer(getattr(features, "n_features", features), "features", 1)
        for name in "n_actions", "n_predictions":
            size *= _checks.integer(arguments.get(name, 1), name, 1)
        return size

    def _check_state(self) -> None:
        super()._check_state()
        with np.errstate(all="ignore"):
            if not np.isfinite(self._stored_weights()).all():
                raise ValueError("its weights are not finite")

    def _stored_weights(self) -> np.ndarray:
        return self._table.current().values(slice(None))
