"""Huber's loss, with a threshold that follows the errors."""

from typing import NamedTuple

import numpy as np

from egd._compile.jit import method
from egd._state import records
from egd._supervised.losses.base import Loss

_THRESHOLD = 2.0  # median errors: Huber's 1.345 standard deviations, if the errors are normal
_LEAST_RATE = 0.02


class _Fields(NamedTuple):
    errors: np.ndarray


class Huber(_Fields, Loss, name="huber"):
    """The median moves by a bounded factor, so no error can do more than count as large."""

    __slots__ = ()
    saved = ("errors",)

    @classmethod
    def of(cls, quantile: float) -> Loss:
        return cls(records(1, seen=0, median=0))

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        residual, errors = target - outputs[0], self.errors[0]
        size = abs(residual)
        if not 1e-300 < size < np.inf:
            return residual, 1.0
        if errors.seen == 0.0:
            errors.median = size
        curvature = min(_THRESHOLD * errors.median / size, 1.0)
        errors.seen += 1.0
        factor = 1.0 + max(1.0 / np.sqrt(errors.seen), _LEAST_RATE)
        errors.median *= factor if size > errors.median else 1.0 / factor
        return curvature * residual, curvature
