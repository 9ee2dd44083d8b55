"""What every learner with an updater has: weights, and a step size that can be scheduled."""

import threading
from typing import ClassVar

import numpy as np

from egd import _checks
from egd._errors import DivergenceError
from egd._pacing import uninterrupted
from egd._types import Floats, Settings
from egd.storage.saveable import Saveable
from egd.updaters.base import Updater
from egd.updaters.step_size import StepSize
from egd.updaters.weight_table import WeightTable


def checked_updater(updater: object) -> Updater:
    if not isinstance(updater, Updater):
        raise TypeError(f"updater must be an Updater, such as egd.EG(), got {updater!r}")
    return updater


class Learner(Saveable):
    """Base of the learners that have an updater. A subclass sets ``_table``, and then ``_lock``."""

    _table: WeightTable
    _lock: "threading.RLock"  # the table's
    _waiting: list[StepSize] | None = None  # step sizes that came while one was being assigned
    # A user's updater may keep what it likes.
    _may_hold_nan: ClassVar[tuple[str, ...]] = "rule.own.", "model.rule.own."

    @property
    def updater(self) -> Updater:
        """The updater, with the current step size."""
        return self._table.updater

    @property
    def step_size(self) -> StepSize:
        """The updater's step size. Assigning to it affects this learner alone."""
        return self.updater.step_size  # type: ignore[attr-defined]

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
                    self._assign(self.updater._with_step_size(step_size))
                finally:
                    self._waiting = None

    def _assign(self, updater: Updater) -> None:
        if not (self.updater._adapts or updater._adapts):
            self._retune(updater)
        elif self.updater._step_size() != updater._step_size():
            with uninterrupted():
                self._switch(updater)

    def _retune(self, updater: Updater) -> None:
        """Go on with another number or `Relative`. A schedule may call this at every step."""
        raise NotImplementedError

    def _switch(self, updater: Updater) -> None:
        """Carry the weights over to another step-size method, or raise and change nothing."""
        raise NotImplementedError

    def _overflowed(self, name: str) -> DivergenceError:
        return DivergenceError(f"the prediction for {name} overflows: {self.updater._advice()}")

    def _method(self) -> str:
        return self.updater._method_name

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        size = _checks.feature_count(arguments["features"])
        for name in "n_actions", "n_predictions":
            size *= _checks.integer(arguments.get(name, 1), name, 1)
        return size

    def _check_state(self) -> None:
        super()._check_state()
        with np.errstate(all="ignore"):
            if not np.isfinite(self._stored_weights()).all():
                raise ValueError("its weights are not finite")

    def _stored_weights(self) -> Floats:
        return self._table.current().values()
