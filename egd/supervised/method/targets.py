"""Targets, sample weights and the base."""

import math

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined
from egd._lanes import greater, lesser
from egd._types import Floats, Record
from egd.supervised.losses import LOGISTIC, POISSON
from egd.supervised.method import equations as eq
from egd.supervised.method.state import COUNT, LEVEL, Plan


@inlined
def take_weight(
    kind: int, totals: Record, weight: float, target: float, count: float
) -> tuple[float, float]:
    """Return a sample weight over the first one, and the factor that it gives a row's error."""
    totals.first_weight = totals.first_weight or weight
    own = lesser(greater(weight / totals.first_weight, eq.TINY), eq.HUGE)
    totals.weights += own
    totals.squared_weights += own * own
    factor = own * totals.weights / totals.squared_weights
    if kind == POISSON:
        factor /= greater(1.0, (count + own * target) / totals.weights)
    return own, factor


@inlined
def in_units(plan: Plan, totals: Record, target: float, origin: float, base: float) -> float:
    """Return a target in the member's units, cut if it is wild. The first deviation is the unit."""
    if totals.age == 0.0 and plan.centred and not totals.given:
        origin = totals.origin = target
    totals.unit = totals.unit or lesser(abs(target - origin), eq.HUGE)
    limit = eq.TARGET_CUT * totals.squares / totals.deviations if totals.squares else 1.0
    deviation = eq.cut((target - origin) / (totals.unit or 1.0) - base, lesser(limit, eq.HUGE))
    totals.deviations += abs(deviation)
    totals.squares += deviation * deviation
    return base + deviation


@inlined
def count(plan: Plan, totals: Record, classes: Floats, target: float, weight: float) -> None:
    """Count a target through a link, and set the base from the counts, with one more of each."""
    k = at(int(target) if plan.classes > 1 else 0)
    own = classes[COUNT, k] = classes[COUNT, k] + weight * (1.0 if plan.classes > 1 else target)
    one = totals.squared_weights / totals.weights
    others = 0.0 if plan.classes > 1 else totals.weights - own * (plan.kind == LOGISTIC)
    if plan.centred and not totals.given:
        classes[LEVEL, k] = math.log((own + one) / (greater(others, 0.0) + one))
    if plan.kind == POISSON:
        totals.largest = greater(greater(totals.largest, target), 1.0)
        if totals.age + 1.0 >= eq.FIRST_COUNTS or totals.ceiling < np.inf:
            totals.ceiling = math.log(eq.HEADROOM * totals.largest)
