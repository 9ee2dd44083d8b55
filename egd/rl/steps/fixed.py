"""The TD method for a number or a `Relative`."""

import numbers
from typing import NamedTuple, Self

from egd._jit import method
from egd.features.rows import SparseRow
from egd.rl.steps.base import TDMethod, TraceView, Visit
from egd.updaters.base import BuiltIn, Updater
from egd.updaters.rule import Rule
from egd.updaters.step_size import rate_and_kind, relative_step

_SECOND_FRACTION = 0.1  # for TDRC's second weights, beside an updater that has no step size


class _Fields(NamedTuple):
    rate: float  # the step size, or the fraction of a relative one
    relative: bool
    multiplies: bool  # whether the rule steps in log space
    second: float  # like `rate`, for TDRC's second weights
    second_relative: bool


class FixedRate(_Fields, TDMethod):
    __slots__ = ()
    name = "fixed"

    @classmethod
    def of(cls, updater: Updater, rule: Rule, n_predictions: int, n_weights: int) -> Self:
        first = second = rate_and_kind(updater._step_size())
        if not isinstance(updater, BuiltIn):  # it applies its own step size, if it has one
            own = getattr(updater, "step_size", None)
            numeric = isinstance(own, numbers.Real)
            second = (float(own), False) if numeric else (_SECOND_FRACTION, True)  # type: ignore[arg-type]
        return cls(*first, rule.geometry().multiplies, *second)

    @method
    def choose(self, rule: Rule, traces: TraceView, visit: Visit) -> float:
        if not self.relative:
            return self.rate
        curvature = largest = 0.0
        for k in range(len(visit.row.values)):
            x = visit.row.values[k]
            curvature += rule.slope(visit.start + visit.row.indices[k] * visit.stride) * x * x
            largest = max(largest, abs(x))
        return relative_step(self.rate, visit.td_error, curvature, largest, self.multiplies)

    @method
    def second_rate(self, row: SparseRow, step_size: float) -> float:
        curvature = 1.0
        if self.second_relative:
            for x in row.values:
                curvature += x * x
        return self.second / curvature

    @method
    def second_step_size(self, rule: Rule, i: int, rate: float) -> float:
        return rate
