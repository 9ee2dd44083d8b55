"""What a step-size method sees of a TD step, and the method for a number or a `Relative`."""

import numbers
from typing import Any, NamedTuple

from egd._compile.jit import method
from egd._features.rows import SparseRow
from egd._updaters.base import BuiltIn, Updater
from egd._updaters.rule import Geometry, Rule
from egd._updaters.step_size import rate_and_kind, relative_step

_SECOND_FRACTION = 0.1  # for TDRC's second weights, beside an updater that has no step size


class Marks(NamedTuple):
    accumulating: bool
    gained: bool  # whether they hold the gains; TDRC applies those to its whole direction


class Visit(NamedTuple):
    """One prediction's step, whose active weights are up to date and about to be marked.

    Feature ``f`` has the weight ``i = start + f * stride``. Its mark is ``scale * gain(i) * x``.
    """

    row: SparseRow
    start: int
    stride: int
    lane: int  # which of a horde's predictions this is
    accumulating: bool
    dutch: bool
    decay: float  # rho * gamma * lam, or 0 on an episode's first step
    rho: float
    scale: float  # rho times the emphasis
    reward: float  # less the reward rate
    initial_value: float
    value: float
    td_error: float


class _Fields(NamedTuple):
    rate: float
    relative: bool
    multiplies: bool
    second: float
    second_relative: bool


class FixedRate(_Fields):
    __slots__ = ()
    name = "fixed"
    saved = ()

    @classmethod
    def of(cls, geometry: Geometry, updater: Updater) -> "FixedRate":
        first = second = rate_and_kind(updater._step_size())
        if not isinstance(updater, BuiltIn):  # it applies its own step size, if it has one
            own = getattr(updater, "step_size", None)
            numeric = isinstance(own, numbers.Real)
            second = (float(own), False) if numeric else (_SECOND_FRACTION, True)  # type: ignore[arg-type]
        return cls(*first, geometry.multiplies, *second)

    @method
    def observe(self, rule: Rule, traces: Any, visit: Visit) -> None:
        """Begin one prediction's step. All are observed, then `adapt` runs, then each chooses."""

    @method
    def adapt(self, rule: Rule, traces: Any, row: SparseRow, start: int, marks: Marks) -> None:
        """Update the state of the active weights, in every prediction."""

    @method
    def choose(self, rule: Rule, traces: Any, visit: Visit) -> float:
        """Return the step size: each weight then steps by it, times the TD error and its trace."""
        if not self.relative:
            return self.rate
        curvature = largest = 0.0
        for k in range(len(visit.row.values)):
            x = visit.row.values[k]
            curvature += rule.slope(visit.start + visit.row.indices[k] * visit.stride) * x * x
            largest = max(largest, abs(x))
        return relative_step(self.rate, visit.td_error, curvature, largest, self.multiplies)

    @method
    def gain(self, i: int) -> float:
        """Return what one weight's step size is, as a multiple of the chosen one."""
        return 1.0

    @method
    def prefetch(self, i: int) -> None:
        """Hint that the state of weight ``i`` is needed soon."""

    @method
    def second_rate(self, row: SparseRow, step_size: float) -> float:
        """Return what the step sizes of TDRC's second weights have in common."""
        curvature = 1.0
        if self.second_relative:
            for x in row.values:
                curvature += x * x
        return self.second / curvature

    @method
    def second_step_size(self, rule: Rule, i: int, rate: float) -> float:
        """Return the step size of one second weight."""
        return rate

    def gains(self) -> float:
        """Return `gain` for every weight, as a flat array or as one number."""
        return 1.0
