"""The pinball loss, whose minimum is a quantile."""

from typing import NamedTuple

import numpy as np

from egd._compile.jit import method
from egd._supervised.losses.base import Loss


class _Fields(NamedTuple):
    level: float


class Quantile(_Fields, Loss, name="quantile"):
    __slots__ = ()
    allows_relative = False

    @classmethod
    def of(cls, quantile: float) -> Loss:
        return cls(quantile)

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        residual = target - outputs[0]
        if abs(residual) < 1e-300:
            return 0.0, 0.0
        error = self.level if residual > 0.0 else self.level - 1.0
        # Steps are cut short near the target. This cuts as much from each side, and so is unbiased.
        return error, (1.0 - abs(error)) / abs(residual)
