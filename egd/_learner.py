"""What every learner has: an updater, a step size to schedule, and state that can be copied."""

import functools
import itertools
from typing import Any

import numpy as np

from egd import _checks
from egd._errors import DivergenceError
from egd._features.reader import Reader
from egd._pacing import uninterrupted
from egd._steps import choose
from egd._storage.saveable import Saveable
from egd._updaters.base import Updater
from egd._updaters.step_size import StepSize
from egd._updaters.table import BYTES_A_WEIGHT, Shapes, Table, size_of


class Learner(Saveable):
    """Base of the learners that have an updater and a table of weights.

    Its compiled entry points are cached properties, forgotten when its types change.
    """

    _reader: Reader
    _table: Table
    _lock: Any
    _step: Any  # the step-size policy: a named tuple that kernels call
    _quiet = frozenset({"loss", "quantile", "l1", "l2", "correction", "average_reward"})
    # A user's updater may keep what it likes, and "auto" the scraps of a step that it refused.
    _may_hold_nan = "rule.state.", "step."

    def __init__(self, reader: Reader, updater: Updater, shapes: Shapes) -> None:
        if not isinstance(updater, Updater):
            raise TypeError(f"updater must be an Updater, such as egd.EG(), got {updater!r}")
        advice = _checks.size_advice(reader.features)
        _checks.fits_in_memory(size_of(shapes), BYTES_A_WEIGHT, "the table of weights", advice)
        self._reader = reader
        reader.fills_gaps = choose.adapts(updater)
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
                    self._reader.fills_gaps = choose.adapts(updater)
                    self._forget_kernels()
                    self._renew_step()
            else:
                table.retune(updater)
                self._renew_step()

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
        if "layers" in arguments:
            sizes = [_checks.integer(size, "layers", 1) for size in arguments["layers"]]
            return sum(below * above for below, above in itertools.pairwise(sizes))
        features = arguments["features"]
        size = _checks.integer(getattr(features, "n_features", features), "features", 1)
        for name in "n_actions", "n_predictions":
            size *= _checks.integer(arguments.get(name, 1), name, 1)
        classes = len(arguments.get("classes") or arguments.get("_found", ()))
        return size * (classes if classes > 2 else 1)

    def _check_state(self) -> None:
        super()._check_state()
        with np.errstate(all="ignore"):
            positive, negative = self._table.current().halves(slice(None))
            if not np.isfinite(positive - negative).all():
                raise ValueError("its weights are not finite")
