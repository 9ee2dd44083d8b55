"""The step size for a number or a `Relative`."""

import numbers

from egd._jit import inlined
from egd._types import Record
from egd.rl.traces.single import Row
from egd.updaters import kernels as rules
from egd.updaters.base import Updater
from egd.updaters.built_in import BuiltIn
from egd.updaters.rule import SIGNED, SIMPLEX, Rule
from egd.updaters.step_size import rate_and_kind, relative_step

_SECOND_FRACTION = 0.1  # for TDRC's second weights, beside an updater that has no step size

FIELDS = {
    "rate": 0,  # the step size, or the fraction of a relative one
    "relative": 0,
    "second_rate": 0,  # the same two, for TDRC's second weights
    "second_relative": 0,
}


def settings_for(updater: Updater) -> dict[str, float]:
    """Return the `FIELDS` for an updater whose step size names no method."""
    first = second = rate_and_kind(updater._step_size())
    if not isinstance(updater, BuiltIn):  # it applies its own step size, if it has one
        own = getattr(updater, "step_size", None)
        second = (float(own), False) if isinstance(own, numbers.Real) else (_SECOND_FRACTION, True)
    return dict(zip(FIELDS, first + second, strict=True))


@inlined
def step_size(now: Record, rule: Rule, row: Row, start: int, stride: int) -> float:
    """Return the step size. Feature ``f`` has the weight ``start + f * stride``."""
    if not now.relative:
        return now.rate
    (indices, x), curvature, largest = row, 0.0, 0.0
    for k in range(len(x)):
        curvature += rules.slope(rule, start + indices[k] * stride) * x[k] * x[k]
        largest = max(largest, abs(x[k]))
    multiplies = SIGNED <= rule.kind <= SIMPLEX
    return relative_step(now.rate, now.td_error, curvature, largest, multiplies)
