"""A horde's step: that of `egd.rl.critic`, in loops over the predictions, which vectorise.

A feature's weights for all the predictions lie side by side, and so does each field of their gains.
"""

from typing import NamedTuple, Self

import numpy as np

from egd._intrinsics import at, flush_denormals, restore_denormals
from egd._jit import Status, kernel, spliced
from egd._types import Floats
from egd.features.rows import Rows
from egd.features.rows import row as row_of
from egd.rl import critic as critics
from egd.rl.critic import TERMINATED, Critic
from egd.rl.steps import auto, fixed
from egd.rl.traces import shared
from egd.rl.traces.single import Row
from egd.updaters import eg
from egd.updaters import kernels as rules
from egd.updaters.rule import SIGNED


class Lanes(NamedTuple):
    """Scratch space, with an entry for each prediction."""

    gains: Floats  # all 1, for a step size that has none
    values: Floats
    next_values: Floats
    factors: Floats  # the decays, then the scales, and then the sizes of the marks
    steps: Floats
    overlaps: Floats
    weights: Floats  # of one feature
    reaches: Floats  # their slopes times that feature
    limits: Floats  # rows of what `auto.limits_of` returns
    sums: Floats  # rows of what `auto.step_size` takes

    @classmethod
    def of(cls, count: int) -> Self:
        rows = np.zeros((15, count))
        return cls._make([np.ones(count), *rows[:7], rows[7:10], rows[10:]])


def read_values(critic: Critic, rows: Rows, values: Floats, scratch: shared.Scratch) -> bool:
    """Write every prediction for each row, one row after another. Say whether all are finite."""
    count, finite, mode = len(critic.predictions), 0, flush_denormals()
    shared.load_magnitudes(critic.rule, scratch)
    for t in range(len(rows.bounds) - 1):
        own = values[t * count : (t + 1) * count]
        for p in range(count):
            own[p] = critic.predictions[p].initial_value
        shared.read(critic.traces, critic.rule, row_of(rows, t), own, scratch)
        for p in range(count):
            finite += abs(own[p]) < np.inf
    restore_denormals(mode)
    return finite == len(values)


@spliced
def transition(critic: Critic, lanes: Lanes, row: Row, next_row: Row) -> Status:
    """Do what `egd.rl.transition.transition` does, for a critic with `SharedTraces`."""
    rule, predictions, traces = critic.rule, critic.predictions, critic.traces
    good = ended = True
    for p in range(len(predictions)):
        now = predictions[p]
        critics.begin(now)
        lanes.values[p] = lanes.next_values[p] = now.initial_value
        lanes.factors[p] = now.decay
        ended &= now.ending == TERMINATED
    shared.load_magnitudes(rule, traces.scratch)
    shared.decay(traces, rule, lanes.factors)
    shared.touch(traces, rule, row, lanes.values)
    if not ended:
        shared.read(traces, rule, next_row, lanes.next_values, traces.scratch)
    for p in range(len(predictions)):
        now = predictions[p]
        now.value, now.next_value = lanes.values[p], lanes.next_values[p]
        good &= critics.find_error(now)
    good = good and _learn(critic, lanes, row)
    for p in range(len(predictions)):
        critics.finish(predictions[p], good)
    return Status.OK if good else Status.STEP_OVERFLOWS


@spliced
def _learn(critic: Critic, lanes: Lanes, row: Row) -> bool:
    rule, predictions, traces = critic.rule, critic.predictions, critic.traces
    (indices, x), first, count, inputs = row, predictions[0], len(predictions), 0.0
    for k in range(len(x)):
        inputs += abs(x[k])
        for p in range(count if first.dutch else 0):
            lanes.overlaps[p] += traces.traces[at(indices[k]), p] * x[k]
    if first.auto:
        _adapt(critic, lanes, row, inputs)
    for p in range(count):
        now = predictions[p]
        if not now.auto:
            now.step_size = fixed.step_size(now, rule, row, p, count)
        lanes.factors[p] = critics.plan(now, inputs, lanes.overlaps[p])
        lanes.steps[p], lanes.overlaps[p] = now.step, 0.0
    adds = first.accumulating + first.dutch != 0.0
    for k in range(len(x)):
        gains = critic.gains[auto.WIDTH * count * indices[k] :] if first.auto else lanes.gains
        marked, value = traces.traces[at(indices[k])], x[k]
        for p in range(count):
            trace = marked[p]
            marked[p] = trace = lanes.factors[p] * value * gains[p] + (trace if adds else 0.0)
            traces.largest[p] = max(traces.largest[p], abs(trace))
    if not shared.push(traces, rule, lanes.steps):
        return False
    for k in range(len(x) if first.dutch else 0):
        gains = critic.gains[auto.WIDTH * count * indices[k] :] if first.auto else lanes.gains
        for p in range(count):
            rule.cells[at(indices[k] * count + p)] -= predictions[p].undone * gains[p] * x[k]
    return True


@kernel
def _adapt(critic: Critic, lanes: Lanes, row: Row, inputs: float) -> None:
    """Adapt the gains of the active weights, and find each prediction's step size."""
    rule, predictions, traces = critic.rule, critic.predictions, critic.traces
    count, magnitudes = len(predictions), traces.scratch.magnitudes
    weights, reaches, scales = lanes.weights, lanes.reaches, lanes.factors
    limits, sums = lanes.limits, lanes.sums
    for p in range(count):
        now = predictions[p]
        if auto.observe(now, inputs):
            shared.settle_prediction(traces, rule, p)
            auto.set_magnitude(now, rule, row, p, count, count)
            magnitudes[p] = now.magnitude
        limits[0, p], limits[1, p], limits[2, p] = auto.limits_of(now)
        scales[p] = now.scale
        sums[0, p] = sums[1, p] = sums[2, p] = sums[3, p] = sums[4, p] = 0.0
    steps, accumulating = predictions[0].steps, predictions[0].accumulating
    for k in range(len(row[0])):
        start, x, earlier = row[0][k] * count, row[1][k], traces.traces[at(row[0][k])]
        cells, gains = rule.cells[start:], critic.gains[auto.WIDTH * start :]
        shared.fetch(critic.gains, row, k, auto.WIDTH * count)
        for p in range(count if rule.kind == SIGNED else 0):
            weights[p], reaches[p] = cells[p], eg.slope(cells[p], magnitudes[p]) * x
        for p in range(0 if rule.kind == SIGNED else count):
            weights[p], reaches[p] = rules.value(rule, start + p), rules.slope(rule, start + p) * x
        for p in range(count):
            own = limits[0, p], limits[1, p], limits[2, p]
            sums[0, p] += auto.adapt(gains, p, count, weights[p], reaches[p] * x, steps, own)
        for p in range(count):
            reach, gain, trace = reaches[p], gains[p], earlier[p]
            sums[1, p] += reach * x
            sums[2, p] += reach * x * gain
            sums[3, p] += reach * trace
            sums[4, p] = max(sums[4, p], abs(scales[p] * gain * x + trace * accumulating))
    for p in range(count):
        predictions[p].step_size = auto.step_size(
            predictions[p], rule.kind, sums[0, p], sums[1, p], sums[2, p], sums[3, p], sums[4, p]
        )
