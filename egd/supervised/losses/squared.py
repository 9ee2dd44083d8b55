"""Half the squared error."""

from typing import NamedTuple

import numpy as np

from egd._jit import method
from egd.supervised.losses.base import Loss


class _Fields(NamedTuple):
    curvature: float = 1.0


class Squared(_Fields, Loss, name="squared"):
    __slots__ = ()

    @method
    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        return target - outputs[r], self.curvature
