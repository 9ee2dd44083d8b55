"""The kernels of a textbook linear model. A dense row is one without ``indices``."""

import numpy as np

from egd._intrinsics import at, flush_denormals, restore_denormals
from egd._jit import Status, inlined, kernel, reduction
from egd._types import Floats, Integers
from egd.features.rows import Rows, row
from egd.supervised import losses, normalized
from egd.supervised.model import ADAPTIVE, NUMBER
from egd.supervised.textbook.penalty import charge, paid, pay
from egd.supervised.textbook.state import (
    EAGER_MEAN,
    LAZY_MEAN,
    NO_MEAN,
    Layout,
    Scratch,
    State,
    position,
)
from egd.updaters import kernels
from egd.updaters.rule import ADDITIVE, SIGNED, SIMPLEX, Rule
from egd.updaters.step_size import relative_step


def predict(state: State, latest: Floats, rows: Rows, scores: Floats, done: Integers) -> int:
    for t in range(len(rows.bounds) - 1):
        _fetch(state, rows, t + 1)
        indices, x = row(rows, t)
        if not _score(state, indices, x, latest, scores[t]):
            return Status.PREDICTION_OVERFLOWS.value
        done[0] += 1
    return Status.OK.value


def learn(
    state: State,
    scratch: Scratch,
    rows: Rows,
    targets: Floats,
    weights: Floats,
    scores: Floats,
    done: Integers,
) -> tuple[int, int]:
    """Return the status, and the row that it is about."""
    mode, status, t = flush_denormals(), Status.OK, 0
    for t in range(len(rows.bounds) - 1):
        _fetch(state, rows, t + 1)
        indices, x = row(rows, t)
        if not _score(state, indices, x, scratch.lines[0], scores[t]):
            status = Status.PREDICTION_OVERFLOWS
        elif weights[t] != 0.0:
            status = _step(state, scratch, indices, x, targets[t], weights[t])
        if status != Status.OK:
            break
        done[0] += 1
    restore_denormals(mode)
    return status.value, t


@inlined
def _fetch(state: State, rows: Rows, t: int) -> None:
    """Start to load the weights of a sparse row, while the one before it is computed."""
    if t < len(rows.bounds) - 1 and not state.layout.n_slots:
        indices = row(rows, t)[0]
        for r in range(len(state.loss.levels)):
            for j in indices:
                kernels.fetch(state.rule, r * state.layout.width + j)


@kernel
def _score(state: State, indices: Integers, x: Floats, latest: Floats, scores: Floats) -> bool:
    """Write the scores of the ``latest`` weights, and the published ones. Say if all are finite."""
    layout, rule, latest = state.layout, state.rule, latest[: len(scores)]
    if len(state.penalty.weights):
        for r in range(len(scores)):
            latest[r] = 0.0
            for k in range(len(x) + layout.intercept):
                i = position(layout, r, _column(layout, indices, len(x), k))
                latest[r] += paid(state.penalty, rule, i) * (x[k] if k < len(x) else 1.0)
    else:
        _multiply(layout, rule, indices, x, latest)
    if state.mean != NO_MEAN:
        rest = rule.magnitudes, rule.halves, rule.sums, rule.row_of, 0.0, rule.own
        _multiply(layout, Rule(ADDITIVE, state.means, *rest), indices, x, scores)
    finite = 0
    for r in range(len(scores)):
        if state.mean == NO_MEAN:
            scores[r] = latest[r]
        elif state.mean == LAZY_MEAN:
            scores[r] = latest[r] - scores[r] / max(state.rows[0], 1.0)
        finite += abs(scores[r]) < np.inf and abs(latest[r]) < np.inf
    return finite == len(scores)


@inlined
def _column(layout: Layout, indices: Integers, length: int, k: int) -> int:
    """Return the column of a row's entry. The intercept comes after the row's own."""
    if k == length:
        return layout.width - 1
    return int(np.int64(indices[at(k)])) if len(indices) else k


@reduction
def _multiply(layout: Layout, rule: Rule, indices: Integers, x: Floats, scores: Floats) -> None:
    for r in range(len(scores)):
        last = position(layout, r, layout.width - 1)
        scores[r] = kernels.value(rule, last) if layout.intercept else 0.0
        if not layout.n_slots and len(indices):
            scores[r] += kernels.dot_at(rule, r * layout.width, indices, x)
        elif not layout.n_slots:
            scores[r] += kernels.dot(rule, r * layout.width, x)
    for k in range(len(x) if layout.n_slots else 0):
        start = position(layout, 0, _column(layout, indices, len(x), k))
        if rule.kind <= SIGNED:
            for r in range(len(scores)):
                scores[r] += rule.cells[at(start + r)] * x[k]
        else:
            for r in range(len(scores)):
                scores[r] += kernels.value(rule, start + r) * x[k]


@kernel
def _step(
    state: State, scratch: Scratch, indices: Integers, x: Floats, targets: Floats, weight: float
) -> Status:
    """Learn from the row that was just scored."""
    layout, rule, loss, n_scores = state.layout, state.rule, state.loss, len(state.loss.levels)
    if n_scores * (len(x) + 1) > len(scratch.positions) or not _admit(layout, indices, x):
        return Status.NEEDS_ROOM
    latest, scales = scratch.lines[0][:n_scores], scratch.lines[2][:n_scores]
    outputs = scratch.lines[1][: n_scores + (loss.kind == losses.LOGISTIC and n_scores == 1)]
    if not losses.link(loss, latest, outputs):
        return Status.PREDICTION_OVERFLOWS
    # A dense row under one plain step size needs no list of its weights.
    listed = len(x) < layout.width - layout.intercept or len(indices) > 0 or layout.n_slots > 0
    listed |= state.step != NUMBER or state.mean == LAZY_MEAN or len(state.penalty.weights) > 0
    theta, count = scratch.steps[0], 0
    for r in range(n_scores):
        error, curvature = losses.derivatives(loss, outputs, targets[min(r, len(targets) - 1)], r)
        scales[r] = error * (state.rate * weight)
        if listed:
            start, count = count, _list(layout, r, indices, x, scratch.positions, theta, count)
            own, cells = scratch.positions[start:count], theta[start:count]
            if state.step != NUMBER:
                scales[r] = _adapt(state, r, own, cells, latest[r], error, curvature, weight)
            for k in range(len(cells)):
                cells[k] *= scales[r]
    if listed:
        stepped = _step_listed(state, scratch, count, weight)
    else:
        stepped = kernels.step_outer(rule, scales, x, layout.intercept, scratch.steps[1])
    if not stepped:
        return Status.STEP_OVERFLOWS
    for r in range(n_scores):
        losses.observe(loss, latest[r], targets[min(r, len(targets) - 1)], r)
    state.rows[0] += 1.0
    for i in range(len(state.means) if state.mean == EAGER_MEAN else 0):
        penalized = len(state.penalty.weights) > 0
        value = paid(state.penalty, rule, i) if penalized else kernels.value(rule, i)
        if value != state.means[i]:  # memory that is never written to costs nothing
            state.means[i] += (value - state.means[i]) / state.rows[0]
    return Status.OK


@inlined
def _admit(layout: Layout, indices: Integers, x: Floats) -> bool:
    """Give each column of a row a slot, or return false if there is no room."""
    for k in range(len(x) if layout.n_slots else 0):
        j = _column(layout, indices, len(x), k)
        if layout.slots[at(j)] == 0 and x[k] != 0.0:
            if layout.used[0] == layout.n_slots:
                return False
            layout.slots[at(j)] = layout.used[0]
            layout.used[0] += 1
    return True


@inlined
def _list(
    layout: Layout, r: int, indices: Integers, x: Floats, found: Integers, cells: Floats, end: int
) -> int:
    """Append one score's weights whose inputs are not 0, and those inputs. Return the new end."""
    for k in range(len(x)):
        found[at(end)] = position(layout, r, _column(layout, indices, len(x), k))
        cells[at(end)] = x[k]
        end += x[k] != 0.0
    found[at(end)], cells[at(end)] = position(layout, r, layout.width - 1), 1.0
    return end + layout.intercept


@kernel
def _adapt(
    state: State,
    r: int,
    positions: Integers,
    x: Floats,
    score: float,
    error: float,
    curvature: float,
    weight: float,
) -> float:
    """Return the error times a step size that depends on the row."""
    rule = state.rule
    if state.step == ADAPTIVE:
        reach, response = normalized.cut(rule, positions, x, score, len(x) == state.layout.width)
        return normalized.step_size(
            state.paces[r], weight * error, reach, weight * curvature * response
        )
    response = largest = 0.0
    for k in range(len(x)):
        response += kernels.slope(rule, positions[k]) * x[k] * x[k]
        largest = max(largest, abs(x[k]))
    fraction = min(state.rate * weight, max(state.rate, 1.0))  # no overshoot, however heavy
    return error * relative_step(fraction, error, response, largest, SIGNED <= rule.kind <= SIMPLEX)


@inlined
def _step_listed(state: State, scratch: Scratch, count: int, weight: float) -> bool:
    """Take the steps in ``scratch``, and keep the penalty's and the lazy mean's accounts."""
    rule, positions, before = state.rule, scratch.positions[:count], scratch.steps[2]
    penalized = len(state.penalty.weights) > 0
    if penalized:
        pay(state.penalty, rule, positions)
    for k in range(count if penalized or state.mean == LAZY_MEAN else 0):
        before[k] = kernels.value(rule, positions[k])
    if not kernels.step_at(rule, positions, scratch.steps[0][:count], scratch.steps[1]):
        return False
    if penalized:
        charge(state.penalty, rule, positions, before, state.rate, weight)
    for k in range(count if state.mean == LAZY_MEAN else 0):
        state.means[positions[k]] += state.rows[0] * (kernels.value(rule, positions[k]) - before[k])
    return True
