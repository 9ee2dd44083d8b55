"""Lazy ``l1`` and ``l2`` penalties under a numeric step size.

Between gradient steps a weight follows the exact flow of ``l1*|w| + l2/2*w*w``. Flows add up, so
a weight that is left alone can owe all of them, and pay at once when it is next in a row.

Noise would knock a weight off 0 at every step. So a step never carries one across 0, and one at 0
stays there until its gradients, less ``l1`` for each row, have added up to a limit.
"""

import math
from typing import Annotated, NamedTuple

from egd import _state
from egd._jit import inlined, kernel
from egd._state import Saved
from egd._types import Floats, Integers, Records
from egd.updaters import gd, kernels
from egd.updaters.rule import Rule

_LIMIT_SHARE = 0.25  # the limit, as a share of `l1` summed over the recent rows
_MEMORY = 20_000.0  # rows that count as recent


class Penalty(NamedTuple):
    """The clock counts sample weights, as ``rows``; and those times the step size, as ``time``."""

    l1: float
    l2: float
    clock: Annotated[Records, Saved()]
    # The clock when each last paid, which is infinite for an intercept, and the gradient that it
    # has held back.
    weights: Annotated[Records, Saved("weight")]

    @classmethod
    def of(cls, l1: float, l2: float, size: int, intercepts: Integers) -> "Penalty":
        weights = _state.records(size, time=0, rows=0, held=0)
        weights["time"][intercepts] = math.inf
        return cls(l1, l2, _state.records(1, time=0, rows=0, recent=0), weights)


@inlined
def paid(penalty: Penalty, rule: Rule, i: int) -> float:
    """Return weight ``i`` as it would be if it owed nothing."""
    owed = penalty.clock[0].time - penalty.weights[i].time
    if owed <= 0.0 or rule.cells[i] == 0.0:
        return rule.cells[i]
    return kernels.shrunk(rule, i, penalty.l1 * owed, penalty.l2 * owed)


def read_paid(penalty: Penalty, rule: Rule, positions: Integers, values: Floats) -> None:
    for k in range(len(positions)):
        values[k] = paid(penalty, rule, positions[k])


@kernel
def pay(penalty: Penalty, rule: Rule, positions: Integers) -> None:
    for i in positions:
        rule.cells[i] = paid(penalty, rule, i)
        penalty.weights[i].time = max(penalty.weights[i].time, penalty.clock[0].time)


@kernel
def charge(
    penalty: Penalty,
    rule: Rule,
    positions: Integers,
    before: Floats,
    step_size: float,
    sample_weight: float,
) -> None:
    """Apply a row's penalty to the weights that it has just stepped from ``before``."""
    clock = penalty.clock[0]
    clock.time += sample_weight * step_size
    clock.rows += sample_weight
    clock.recent += sample_weight - clock.recent / _MEMORY
    limit = _LIMIT_SHARE * penalty.l1 * clock.recent
    for k in range(len(positions)):
        i = positions[k]
        record, stepped, weight = penalty.weights[i], rule.cells[i], paid(penalty, rule, i)
        if record.time == math.inf:
            continue
        if penalty.l1 > 0.0:
            held = math.copysign(limit, before[k]) if before[k] != 0.0 else record.held
            rate = step_size * kernels.slope(rule, i)
            held += (stepped - before[k]) / rate if rate > 0.0 else 0.0
            held = gd.shrunk(held, penalty.l1 * (clock.rows - record.rows), 0.0)
            side = before[k] if before[k] != 0.0 or abs(held) <= limit else held
            if side == 0.0 or (side > 0.0) != (stepped > 0.0):
                weight = 0.0
            record.held = min(max(held, -limit), limit)
        rule.cells[i], record.time, record.rows = weight, clock.time, clock.rows
