"""Huber's loss, with a threshold that follows the errors."""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd._state import records
from egd.supervised.losses.base import Loss

_THRESHOLD = 2.0  # median errors: Huber's 1.345 standard deviations, if the errors are normal
_LEAST_RATE = 0.02


class _Fields(NamedTuple):
    errors: np.ndarray = records(0, seen=0, median=0)  # a record for each output


class Huber(_Fields, Loss, name="huber"):
    """The median moves by a bounded factor, so no error can do more than count as large."""

    __slots__ = ()
    saved = by_output = ("errors",)

    def fresh(self, height: int, adapts: bool) -> Self:
        return type(self)(records(height, seen=0, median=0))

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        residual, errors = target - outputs[r], self.errors[r]
        if errors.seen == 0.0 or not 1e-300 < abs(residual) < np.inf:
            return residual, 1.0
        curvature = min(_THRESHOLD * errors.median / abs(residual), 1.0)
        return curvature * residual, curvature

    @method
    def observe(self, score: float, target: float, r: int) -> None:
        size, errors = abs(target - score), self.errors[r]
        if size > 1e-300:
            if errors.seen == 0.0:
                errors.median = size
            errors.seen += 1.0
            factor = 1.0 + max(1.0 / np.sqrt(errors.seen), _LEAST_RATE)
            errors.median *= factor if size > errors.median else 1.0 / factor

    def summary(self, predictions: np.ndarray, targets: np.ndarray) -> tuple[str, np.ndarray]:
        return "absolute error", np.abs(predictions - targets)
