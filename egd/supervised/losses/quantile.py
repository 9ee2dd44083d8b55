"""The pinball loss, whose minimum is a quantile."""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd.supervised.losses.base import Loss


class _Fields(NamedTuple):
    levels: np.ndarray  # one for each output, or one for all
    order: np.ndarray  # the outputs, from the lowest level to the highest


class Quantile(_Fields, Loss, name="quantile"):
    __slots__ = ()
    is_smooth = allows_relative = False

    @classmethod
    def of(cls, quantiles: tuple[float, ...]) -> Self:
        return cls(np.array(quantiles), np.argsort(quantiles, kind="stable").astype(np.int64))

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        residual, level = target - outputs[r], self.levels[min(r, len(self.levels) - 1)]
        if not abs(residual) >= 1e-300:
            return 0.0, 0.0
        error = level if residual > 0.0 else level - 1.0
        # Steps are cut short near the target. This cuts as much from each side, and so is unbiased.
        return error, (1.0 - abs(error)) / abs(residual)

    @method
    def finish(self, outputs: np.ndarray) -> None:
        """Sort quantiles that cross, which can only lower their summed loss."""
        order = self.order
        for k in range(1, len(order)):
            value, place = outputs[order[k]], k
            while place > 0 and outputs[order[place - 1]] > value:
                outputs[order[place]] = outputs[order[place - 1]]
                place -= 1
            outputs[order[place]] = value

    def summary(self, predictions: np.ndarray, targets: np.ndarray) -> tuple[str, np.ndarray]:
        return "pinball loss", (targets - predictions) * (self.levels - (targets < predictions))
