"""``step_size="auto"`` and ``magnitude="auto"`` for TD learning."""

from typing import NamedTuple

import numpy as np

from egd._jit import method
from egd._rl.step_size import Visit
from egd._rl.traces import Traces
from egd._updaters.rule import Rule

_REWARD, _MASS, _MAGNITUDE, _TRACE_NORM = range(4)


class AutoRate(NamedTuple):
    statistics: np.ndarray

    @classmethod
    def of(cls, n_actions: int, n_features: int) -> "AutoRate":
        return cls(np.zeros(4))

    @method
    def choose(self, rule: Rule, traces: Traces, visit: Visit) -> float:
        row, statistics = visit.row, self.statistics
        mass = size = 0.0
        for k in range(len(row.values)):
            mass += abs(rule.value(visit.start + row.indices[k]) * row.values[k])
            size += abs(row.values[k])
        if size == 0.0:
            return 0.0
        statistics[_REWARD] = max(
            statistics[_REWARD], abs(visit.reward), 0.01 * abs(visit.td_error)
        )
        statistics[_MASS] += 0.001 * (mass - statistics[_MASS])
        magnitude = (statistics[_REWARD] + 1.5 * statistics[_MASS]) / size
        if 1e-290 < magnitude < 1e290 and not 0.5 < statistics[_MAGNITUDE] / magnitude < 2.0:
            statistics[_MAGNITUDE] = magnitude
            traces.settle_all(rule)
            rule.rescale(magnitude)

        own = shared = 0.0
        norm = visit.decay**2 * statistics[_TRACE_NORM]
        largest = traces.largest()
        for k in range(len(row.values)):
            h, x, z = rule.slope(visit.start + row.indices[k]), row.values[k], visit.marked(k)
            own += h * x * x
            shared += h * x * z
            norm += h * (z * z - visit.before[k] ** 2)
            largest = max(largest, abs(z))
        statistics[_TRACE_NORM] = norm if 0.0 < norm < np.inf else 0.0
        curvature = max(own, shared, 0.1 * norm)
        if curvature < 1e-300:
            return 0.0
        if rule.multiplies():
            return min(0.75 / curvature, 0.5 / max(abs(visit.td_error) * largest, 1e-300))
        return 0.75 / curvature
