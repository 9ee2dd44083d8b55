"""Tying a control learner's reward rate to the level of its values.

Left alone, the rate soon equals what the first poor policy earns. TD errors then average 0, no
value sinks below an untried one, and the agent stops exploring. The rate also lags behind each
improvement, which lifts the values of tried actions without bound.
"""

from typing import NamedTuple, Self

import numpy as np

from egd._compile.jit import method
from egd._state import records
from egd._updaters.rule import LIMIT

HORIZON = 100.0  # the rate falls by 1 only as the values fall by this, as under a discount of 0.99
LEVEL_RATE = 0.01  # of the running mean of the values


class _Fields(NamedTuple):
    state: np.ndarray  # one record


class RateAnchor(_Fields):
    __slots__ = ()
    saved = ("state",)

    @classmethod
    def of(cls) -> Self:
        state = records(
            1,
            last_rate=LIMIT,  # as it was left; any other is a new start, which the user assigned
            start_rate=0,
            start_value=0,
            rise=0,  # the mean of the values, less the one at the start
        )
        return cls(state)

    @method
    def corrected(self, before: float, after: float, value: float) -> float:
        """Return the reward rate, given what it was before a step and after its plain update."""
        state = self.state[0]
        if before != state.last_rate:
            state.start_rate, state.start_value, state.rise = before, value, 0.0
        state.rise += LEVEL_RATE * (value - state.start_value - state.rise)
        state.last_rate = max(after, state.start_rate + state.rise / HORIZON)
        return state.last_rate
