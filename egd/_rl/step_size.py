"""What a step-size policy sees of a TD step, and the policy for a number or a `Relative`."""

from typing import NamedTuple

import numpy as np

from egd._compile.jit import method
from egd._features.rows import SparseRow
from egd._rl.traces import Traces
from egd._updaters.rule import Rule
from egd._updaters.step_size import relative_step


class Visit(NamedTuple):
    """A step whose active weights are up to date, and whose traces are about to be marked."""

    row: SparseRow
    start: int  # the flat index of the action's first weight
    before: np.ndarray  # the decayed traces of the active weights
    accumulating: bool
    dutch: bool
    decay: float  # 0 on an episode's first step
    reward: float
    initial_value: float
    value: float
    td_error: float

    @method
    def marked(self, k: int) -> float:
        """Return an active weight's new trace. For a dutch trace, it is a stand-in."""
        return self.row.values[k] + (self.before[k] if self.accumulating else 0.0)


class FixedRate(NamedTuple):
    rate: float
    relative: bool

    @method
    def choose(self, rule: Rule, traces: Traces, visit: Visit) -> float:
        """Return the step size: each weight then steps by it, times the TD error and its trace."""
        if not self.relative:
            return self.rate
        curvature = largest = 0.0
        for k in range(len(visit.row.values)):
            x = visit.row.values[k]
            curvature += rule.slope(visit.start + visit.row.indices[k]) * x * x
            largest = max(largest, abs(x))
        return relative_step(self.rate, visit.td_error, curvature, largest, rule.multiplies())
