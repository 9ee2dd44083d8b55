"""The Poisson deviance, with a log link."""

from typing import NamedTuple

import numpy as np

from egd._compile.jit import method
from egd._supervised.losses.base import Loss


class _Fields(NamedTuple):
    largest_score: float = 690.0  # whose rate is just below the limit on a weight


class Poisson(_Fields, Loss, name="poisson"):
    __slots__ = ()
    least_target, has_link, allows_relative = 0.0, True, False

    @method
    def predict(self, scores: np.ndarray, outputs: np.ndarray) -> bool:
        outputs[0] = np.exp(scores[0])
        return scores[0] < self.largest_score

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        return target - outputs[0], outputs[0]
