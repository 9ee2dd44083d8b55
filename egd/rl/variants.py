"""The steps that are more than the TD error times the trace, and those that cannot be put off."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._state import Saved
from egd._types import Floats, Integers, Record, Records
from egd.rl.steps import auto
from egd.rl.traces import single
from egd.rl.traces.single import Row, Traces
from egd.updaters import kernels as rules
from egd.updaters.rule import Rule

# True online TD, under GD. Its traces carry the step size, so that they stay exact when it varies.


@inlined
def drift(now: Record) -> float:
    """Return how far the last step moved the value of the current state."""
    return now.value - now.last_next_value if now.continues else 0.0


@inlined
def dutch_trace(now: Record, trace: float, overlap: float, mark: float) -> float:
    """Return a marked trace, or NaN if it or `undo_drift` would overflow."""
    trace += (1.0 - overlap) * mark
    return trace if abs(drift(now) * mark) < LIMIT and abs(trace) < LIMIT else np.nan


@kernel
def mark_dutch(
    now: Record, gains: Records, traces: Traces, clock: Record, row: Row, start: int
) -> bool:
    (indices, x), overlap = row, 0.0
    for k in range(len(x)):
        overlap += single.trace(traces, clock, start + indices[k]) * x[k]
    for k in range(len(x)):
        i = start + indices[k]
        mark = now.step_size * now.scale * auto.gain(gains, i) * x[k]
        trace = dutch_trace(now, single.trace(traces, clock, i), overlap, mark)
        if trace != trace:
            return False
        single.set_trace(traces, clock, i, trace)
    now.step = now.td_error + drift(now)
    return True


@inlined
def undo_drift(now: Record, gains: Records, rule: Rule, row: Row, start: int, stride: int) -> None:
    for k in range(len(row[0])):
        i = start + row[0][k] * stride
        mark = now.step_size * now.scale * auto.gain(gains, i) * row[1][k]
        rule.cells[at(i)] -= drift(now) * mark


class Eager(NamedTuple):
    """What it takes to step all the traced weights at once: under TDRC, or a rule with a total."""

    second: Annotated[Floats, Saved("weight")]  # TDRC's second weights, or none
    indices: Integers
    theta: Floats
    undo: Floats

    @classmethod
    def of(cls, size: int, tdrc: bool) -> Self:
        indices = np.arange(size, dtype=np.int32) if tdrc else _state.zeros(size, np.int32)
        return cls(_state.zeros(size * tdrc), indices, _state.zeros(size), _state.zeros(size))


@kernel
def step(
    eager: Eager,
    predictions: Records,
    gains: Records,
    traces: Traces,
    rule: Rule,
    row: Row,
    next_row: Row,
) -> bool:
    """Step the weights of every prediction, all of them or none."""
    tdrc, count = len(eager.second) > 0, len(eager.second)
    for p in range(len(predictions)):
        now, clock = predictions[p], traces.clocks[p]
        if tdrc:
            if not _tdrc_direction(eager, now, gains, traces, clock, row, next_row):
                now.step = np.inf
                return False
            continue
        term = now.step * clock.decay
        if not abs(term) < np.inf:
            return False
        for place in range(int(clock.first), int(clock.stop)):
            eager.indices[at(count)] = traces.owners[at(place)]
            eager.theta[at(count)] = term * traces.entries[at(place)].scaled
            count += 1
    if not rules.step_at(rule, eager.indices[:count], eager.theta[:count], eager.undo):
        return False
    for p in range(len(predictions) if tdrc else 0):
        _step_second(eager, predictions[p], gains, traces, traces.clocks[p], rule, row)
    return True


# TDRC (Ghiassian and others, 2020). With second weights h, the weights' direction is
# error*e - gamma*(1 - lam)*(h@e)*next_x, and that of h is error*e - (h@x)*x - h.


@kernel
def _tdrc_direction(
    eager: Eager,
    now: Record,
    gains: Records,
    traces: Traces,
    clock: Record,
    row: Row,
    next_row: Row,
) -> bool:
    """Write a prediction's step to ``theta``, and say whether its second weights stay in range."""
    first, second, theta = int(clock.first), eager.second, eager.theta
    peak = traced = 0.0
    for i in range(first, first + len(second) // len(traces.clocks)):
        peak, theta[at(i)] = max(peak, abs(second[at(i)])), 0.0
    for place in range(first, int(clock.stop)):
        i, trace = (
            np.int64(traces.owners[at(place)]),
            traces.entries[at(place)].scaled * clock.decay,
        )
        traced += second[at(i)] * trace
        theta[at(i)] = now.step_size * auto.gain(gains, i) * now.td_error * trace
    correction = now.discount * (1.0 - now.lam) * traced
    for k in range(len(next_row[0]) if now.discount != 0.0 else 0):
        i = first + next_row[0][k]
        theta[at(i)] -= now.step_size * auto.gain(gains, i) * correction * next_row[1][k]
    rate, value, widest = _second_terms(second, now, row, first)
    longest = abs(now.td_error) * clock.largest * clock.decay + abs(value) * widest + peak
    return peak + max(rate, 1.0) * longest < LIMIT


@kernel
def _second_terms(second: Floats, now: Record, row: Row, first: int) -> tuple[float, float, float]:
    """Return what the second weights' step sizes have in common, ``h@x`` and ``max|x|``."""
    (indices, x), value, widest, curvature = row, 0.0, 0.0, 1.0
    for k in range(len(x)):
        value += second[at(first + indices[k])] * x[k]
        widest, curvature = max(widest, abs(x[k])), curvature + x[k] * x[k]
    rate = now.second_rate / (curvature if now.second_relative else 1.0)
    return now.step_size if now.auto else rate, value, widest


@kernel
def _step_second(
    eager: Eager, now: Record, gains: Records, traces: Traces, clock: Record, rule: Rule, row: Row
) -> None:
    first, second, sizes = int(clock.first), eager.second, eager.theta
    rate, value, _ = _second_terms(second, now, row, first)
    for i in range(first, first + len(second) // len(traces.clocks)):
        size = rate
        if now.auto:  # as fast as the first weight, yet it never decays past zero
            speed = rate * auto.gain(gains, i) * rules.slope(rule, i)
            size = speed / (1.0 + speed)
        sizes[at(i)] = size
        second[at(i)] -= size * second[at(i)]
    for place in range(first, int(clock.stop)):
        owner, trace = at(traces.owners[at(place)]), traces.entries[at(place)].scaled * clock.decay
        second[owner] += sizes[owner] * now.td_error * trace
    for k in range(len(row[0])):
        second[at(first + row[0][k])] -= sizes[at(first + row[0][k])] * value * row[1][k]
