"""Steps that cannot be put off: under TDRC, a rule with a total, or an updater of the user's.

TDRC (Ghiassian and others, 2020) has second weights ``h``. The direction of the weights is
``error*e - gamma*(1 - lam)*(h@e)*next_x``, and that of ``h`` is ``error*e - (h@x)*x - h``.
"""

from typing import NamedTuple, Self

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._types import Floats, Integers, Record, Records
from egd.rl.steps import auto
from egd.rl.traces.single import Row, Traces
from egd.updaters import kernels as rules
from egd.updaters.rule import Rule


class Eager(NamedTuple):
    second: Floats  # TDRC's second weights, or none
    second_theta: Floats  # their direction
    indices: Integers
    theta: Floats
    undo: Floats

    @classmethod
    def of(cls, size: int, tdrc: bool) -> Self:
        indices = np.arange(size, dtype=np.int32) if tdrc else _state.zeros(size, np.int32)
        second, direction = (_state.zeros(size * tdrc) for _ in range(2))
        return cls(second, direction, indices, _state.zeros(size), _state.zeros(size))


@kernel
def step(
    eager: Eager,
    predictions: Records,
    gains: Floats,
    traces: Traces,
    rule: Rule,
    row: Row,
    next_row: Row,
) -> bool:
    """Step the weights of every prediction, all of them or none."""
    tdrc, count = len(eager.second) > 0, len(eager.second)
    for p in range(len(predictions)):
        now, clock = predictions[p], traces.clocks[p]
        if tdrc and not _aim_tdrc(eager, now, gains, traces, clock, row, next_row):
            now.step = np.inf
        if not abs(now.step * clock.decay) < np.inf:
            return False
        for place in range(int(clock.first), 0 if tdrc else int(clock.stop)):
            eager.indices[at(count)] = traces.owners[at(place)]
            eager.theta[at(count)] = now.step * clock.decay * traces.entries[at(place)].scaled
            count += 1
    if not rules.step_at(rule, eager.indices[:count], eager.theta[:count], eager.undo):
        return False
    width = len(eager.second) // len(predictions)
    for p in range(len(predictions)):
        now = predictions[p]
        size = _second_step_size(now, row)
        for i in range(p * width, (p + 1) * width):
            if now.auto:  # as fast as the first weight, yet it never decays past zero
                speed = now.step_size * _gain(gains, i) * rules.slope(rule, i)
                size = speed / (1.0 + speed)
            eager.second[at(i)] += size * eager.second_theta[at(i)]
    return True


@kernel
def _aim_tdrc(
    eager: Eager, now: Record, gains: Floats, traces: Traces, clock: Record, row: Row, next_row: Row
) -> bool:
    """Write a prediction's step and its second weights' direction. Say if those stay in range."""
    second, direction, theta = eager.second, eager.second_theta, eager.theta
    first, traced, value, inside = int(clock.first), 0.0, 0.0, 0
    own = range(first, first + len(second) // len(traces.clocks))
    for i in own:
        theta[at(i)], direction[at(i)] = 0.0, -second[at(i)]
    for place in range(first, int(clock.stop)):
        i = np.int64(traces.owners[at(place)])  # type: ignore[assignment]
        trace = traces.entries[at(place)].scaled * clock.decay
        traced += second[at(i)] * trace
        theta[at(i)] = now.step * _gain(gains, i) * trace
        direction[at(i)] += now.td_error * trace
    correction = now.step_size * now.discount * (1.0 - now.lam) * traced
    for k in range(len(next_row[0]) if now.discount != 0.0 else 0):
        i = first + next_row[0][k]
        theta[at(i)] -= correction * _gain(gains, i) * next_row[1][k]
    for k in range(len(row[0])):
        value += second[at(first + row[0][k])] * row[1][k]
    for k in range(len(row[0])):
        direction[at(first + row[0][k])] -= value * row[1][k]
    size = _second_step_size(now, row)
    for i in own:
        inside += abs(second[at(i)]) + size * abs(direction[at(i)]) < LIMIT
    return inside == len(own)


@inlined
def _second_step_size(now: Record, row: Row) -> float:
    """Return the step size of the second weights, or under "auto" a bound on it."""
    curvature = 1.0
    for k in range(len(row[1]) if now.second_relative else 0):
        curvature += row[1][k] * row[1][k]
    return 1.0 if now.auto else now.second_rate / curvature


@inlined
def _gain(gains: Floats, i: int) -> float:
    """Return the gain of any weight, visited or not."""
    return auto.gain(gains, i) or 1.0
