"""Tying a control learner's reward rate to the level of its values.

Left alone, the rate soon equals what the first poor policy earns. TD errors then average 0, no
value sinks below an untried one, and the agent stops exploring. The rate also lags behind each
improvement, which lifts the values of tried actions without bound.
"""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd._state import records
from egd.updaters.rule import LIMIT

HORIZON = 100.0  # the rate falls by 1 only as the values fall by this, as under a discount of 0.99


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
            start_rate=0,  # the rate at that start
            start_value=0,  # the value of the action that was taken then
        )
        return cls(state)

    @method
    def corrected(self, before: float, after: float, value: float) -> float:
        """Return the reward rate, given what it was before a step and after its plain update."""
        state = self.state[0]
        if before != state.last_rate:
            state.start_rate, state.start_value = before, value
        state.last_rate = max(after, state.start_rate + (value - state.start_value) / HORIZON)
        return state.last_rate
