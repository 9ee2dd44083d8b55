"""How large a prediction's inputs and targets usually are, and how fast its features change."""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import kernel, method
from egd._state import records
from egd.rl.steps.base import Visit
from egd.updaters.rule import LIMIT

MEAN_RATE = 0.004  # of `follow`
LARGEST_SAMPLE = 400.0  # as a multiple of the mean; a larger one counts as this
STALE_RATIO = 160_000.0  # a mean this far above a sample is left over from a burst
STALE_RATE = 0.02  # at which such a mean falls
LEAST_TURNOVER = 0.1
TINY = 1 / LIMIT


@kernel
def follow(mean: float, sample: float, steps: float) -> float:
    """Return a running mean of sizes, which a wild sample raises little, and not for long."""
    if not sample < LIMIT:
        return mean
    rate = max(1.0 / steps, MEAN_RATE)  # it starts as a plain mean
    if 0.0 < sample < mean / STALE_RATIO:
        rate = max(rate, STALE_RATE)
    return mean + rate * (min(sample, LARGEST_SAMPLE * mean) - mean) if mean > 0.0 else sample


class _Fields(NamedTuple):
    state: np.ndarray  # a record for each prediction


class Sizes(_Fields):
    __slots__ = ()
    saved = ("state",)

    @classmethod
    def of(cls, n_predictions: int) -> Self:
        state = records(
            n_predictions,
            steps=0,  # that have been observed
            turnover=1,  # the part of the last step's active traces that was new
            inputs=0,  # the mean of |x|, summed over the features, times the turnover
            target=0,  # the mean size of the TD target
        )
        return cls(state)

    @method
    def observe(self, visit: Visit) -> bool:
        """Count a step, and say whether its inputs are large enough to learn from."""
        state, inputs = self.state[visit.prediction], 0.0
        for x in visit.row.values:
            inputs += abs(x)
        inputs = inputs if inputs * inputs > TINY else 0.0
        state.steps += 1.0
        state.inputs = follow(state.inputs, state.turnover * inputs, state.steps)
        state.target = follow(state.target, abs(visit.value + visit.td_error), state.steps)
        return inputs > 0.0

    @method
    def measure_turnover(self, visit: Visit, overlap: float) -> None:
        """Find the turnover, from the product of the inputs with their traces at a gain of 1."""
        added, new = 0.0, 1.0
        for x in visit.row.values:
            added += visit.scale * x * x
        if visit.dutch:  # its traces hold their step sizes, so the product has no units
            new = 1.0 - overlap if overlap > 0.0 else 1.0
        elif added > 0.0 and overlap > 0.0:
            new = added / (added + overlap) if visit.accumulating else 1.0 - overlap / added
        self.state[visit.prediction].turnover = new if new > LEAST_TURNOVER else LEAST_TURNOVER
