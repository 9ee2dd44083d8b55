"""``magnitude="auto"``: the size that each weight would need, if all inputs shared the value."""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import kernel, method
from egd._state import records
from egd.rl.steps.base import Record, TraceView, Visit
from egd.rl.steps.sizes import TINY
from egd.updaters.rule import LIMIT, Rule

RETURN_FADING = 0.0002  # of the largest return, in a step
TARGET_WEIGHT = 2.0  # of the usual target, beside the largest return
SLACK = 2.0  # a change settles every trace, so it waits until the magnitude is off by this factor


class _Fields(NamedTuple):
    state: np.ndarray  # a record for each prediction
    adapts: bool  # whether the magnitude is the library's to choose


class Magnitude(_Fields):
    __slots__ = ()
    saved = ("state",)

    @classmethod
    def of(cls, n_predictions: int, adapts: bool) -> Self:
        state = records(
            n_predictions,
            recent_return=0,  # the sum of the rewards, each decayed as a trace is
            largest_return=0,  # the largest size of that, fading slowly
            magnitude=0,  # the one in use, or 0 while the rule still has its first
        )
        return cls(state, adapts)

    @method
    def fit(self, rule: Rule, traces: TraceView, visit: Visit, sizes: Record) -> float:
        """Change the magnitude if it is far off. Return the factor by which the slopes grew."""
        state = self.state[visit.prediction]
        returned = visit.decay * state.recent_return + visit.reward
        state.recent_return = returned if abs(returned) < LIMIT else 0.0
        if state.recent_return != 0.0:  # a long silence says nothing of how large rewards are
            faded = (1.0 - RETURN_FADING) * state.largest_return
            state.largest_return = max(faded, abs(state.recent_return))
        wanted = (state.largest_return + TARGET_WEIGHT * sizes.target) / max(sizes.inputs, TINY)
        if wanted / SLACK <= state.magnitude <= SLACK * wanted or not 1e-290 < wanted < 1e290:
            return 1.0
        before = _active_slopes(rule, visit)
        traces.set_magnitude(rule, visit.prediction, wanted)
        state.magnitude = wanted
        return min(_active_slopes(rule, visit) / before, LIMIT)


@kernel
def _active_slopes(rule: Rule, visit: Visit) -> float:
    total = 0.0
    for feature in visit.row.indices:
        total += rule.slope(visit.start + feature * visit.stride)
    return total
