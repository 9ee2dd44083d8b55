"""The Poisson deviance, with a log link."""

import math
from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd._state import records
from egd.supervised.losses.base import Loss

_LARGEST_SCORE = 690.0  # whose rate is just below the limit on a weight
_HEADROOM = 4.0  # times the largest count so far, that an adaptive learner's rate may be ...
_FIRST_ROWS = 16.0  # ... once it has seen this many


class _Fields(NamedTuple):
    counts: np.ndarray = records(0, seen=0, largest=0)  # a record for each output
    capped: bool = False


class Poisson(_Fields, Loss, name="poisson"):
    __slots__ = ()
    saved = by_output = ("counts",)
    least_target, has_link, allows_relative = 0.0, True, False

    def fresh(self, height: int, adapts: bool) -> Self:
        return type(self)(records(height, seen=0, largest=0), adapts)

    @method
    def link(self, scores: np.ndarray, outputs: np.ndarray) -> bool:
        finite = True
        for r in range(len(scores)):
            outputs[r] = math.exp(min(scores[r], _LARGEST_SCORE))
            if self.capped and self.counts[r].seen >= _FIRST_ROWS:
                outputs[r] = min(outputs[r], _HEADROOM * max(self.counts[r].largest, 1.0))
            else:
                finite &= scores[r] < _LARGEST_SCORE
        return finite

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        return target - outputs[r], outputs[r]

    @method
    def observe(self, score: float, target: float, r: int) -> None:
        self.counts[r].seen += 1.0
        self.counts[r].largest = max(self.counts[r].largest, target)

    def summary(self, predictions: np.ndarray, targets: np.ndarray) -> tuple[str, np.ndarray]:
        ratios = np.maximum(targets, 1e-300) / np.maximum(predictions, 1e-300)
        return "deviance", 2 * (targets * np.log(ratios) - targets + predictions)
