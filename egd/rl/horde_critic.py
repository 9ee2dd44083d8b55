"""A horde's step: that of `egd.rl.critic`, in loops over the predictions, which vectorise."""

from typing import NamedTuple, Self

import numpy as np

from egd._intrinsics import at, flush_denormals, restore_denormals
from egd._jit import Status, inlined, kernel
from egd._types import Floats
from egd.features.rows import Rows
from egd.features.rows import row as row_of
from egd.rl import critic as critics
from egd.rl import variants
from egd.rl.critic import TERMINATED, Critic
from egd.rl.steps import auto, fixed
from egd.rl.traces import shared
from egd.rl.traces.single import Row


class Lanes(NamedTuple):
    """Scratch space, with an entry for each prediction."""

    values: Floats
    next_values: Floats
    factors: Floats  # the decays, then the scales of the marks, and then the steps

    @classmethod
    def of(cls, count: int) -> Self:
        return cls(*np.empty((3, count)))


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


@inlined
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
        now.value, now.next_value, lanes.factors[p] = (
            lanes.values[p],
            lanes.next_values[p],
            now.scale,
        )
        good &= critics.find_error(now)
    good = good and _learn(critic, lanes, row)
    for p in range(len(predictions)):
        critics.finish(predictions[p], good)
    return Status.OK if good else Status.STEP_OVERFLOWS


@inlined
def _learn(critic: Critic, lanes: Lanes, row: Row) -> bool:
    rule, predictions, traces = critic.rule, critic.predictions, critic.traces
    first, count = predictions[0], len(predictions)
    for p in range(count):
        predictions[p].step_size = fixed.choose(predictions[p], rule, row, p, count)
    for k in range(0 if first.dutch else len(row[0])):
        marked, x, accumulating = traces.traces[at(row[0][k])], row[1][k], first.accumulating != 0.0
        for p in range(count):
            trace = marked[p]
            marked[p] = trace = lanes.factors[p] * x + (trace if accumulating else 0.0)
            traces.largest[p] = max(traces.largest[p], abs(trace))
    for p in range(count):
        now = predictions[p]
        now.step = now.step_size * now.td_error
        if now.dutch and not _mark_dutch(critic, row, p):
            return False
        lanes.factors[p] = now.step
    if not shared.push(traces, rule, lanes.factors):
        return False
    for p in range(count if first.dutch else 0):
        variants.undo_drift(predictions[p], critic.gains, rule, row, p, count)
    return True


@kernel
def _mark_dutch(critic: Critic, row: Row, p: int) -> bool:
    now, traces, (indices, x), overlap = critic.predictions[p], critic.traces, row, 0.0
    for k in range(len(x)):
        overlap += traces.traces[indices[k], p] * x[k]
    for k in range(len(x)):
        gain = auto.gain(critic.gains, indices[k] * len(critic.predictions) + p)
        mark = now.step_size * now.scale * gain * x[k]
        trace = variants.dutch_trace(now, traces.traces[indices[k], p], overlap, mark)
        if trace != trace:
            now.step = np.inf
            return False
        traces.traces[indices[k], p], traces.largest[p] = trace, max(traces.largest[p], abs(trace))
    now.step = now.td_error + variants.drift(now)
    return True
