"""The log loss of a classifier."""

from typing import NamedTuple

import numpy as np

from egd._compile.jit import method
from egd._supervised.losses.base import Loss

_LEAST, _MOST = 1e-300, 1.0 - 2.0**-53  # a probability is never exactly 0 or 1


class _Fields(NamedTuple):
    first: int  # the class of the first score. With two, it is 1, and class 0 scores 0


class LogLoss(_Fields, Loss):
    __slots__ = ()
    has_link = True

    @method
    def predict(self, scores: np.ndarray, outputs: np.ndarray) -> bool:
        outputs[0] = 0.0
        for r in range(len(scores)):
            outputs[self.first + r] = scores[r]
        largest, total = outputs[int(self.answer(outputs))], 0.0
        for k in range(len(outputs)):
            outputs[k] = np.exp(outputs[k] - largest)
            total += outputs[k]
        for k in range(len(outputs)):
            outputs[k] = min(max(outputs[k] / total, _LEAST), _MOST)
        return True

    @method
    def answer(self, outputs: np.ndarray) -> float:
        best = 0
        for k in range(len(outputs)):
            best = k if outputs[k] > outputs[best] else best
        return float(best)

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        chance = outputs[self.first + r]
        rest = outputs[0] if self.first else 1.0 - chance  # the first keeps its digits
        return rest if target == self.first + r else -chance, chance * rest
