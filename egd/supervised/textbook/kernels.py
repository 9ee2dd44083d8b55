"""The kernels of a textbook linear model. A dense row is one without ``indices``.

The penalty and the paces are also passed apart from the state, since a branch on an argument that
is None costs nothing to compile.
"""

import numpy as np

from egd._intrinsics import at, flush_denormals, one_by_one, prefetch, restore_denormals
from egd._jit import Status, inlined, reduction
from egd._types import Floats, Integers, Records
from egd.features.rows import Rows, row
from egd.supervised import losses, step_sizes
from egd.supervised.step_sizes import NUMBER, RELATIVE
from egd.supervised.textbook.penalty import Penalty, charge, paid, pay
from egd.supervised.textbook.state import EAGER_MEAN, LAZY_MEAN, Layout, Scratch, State, position
from egd.updaters import kernels
from egd.updaters.rule import SIGNED, Rule

_AHEAD = 256  # entries of a dense row, after which the processor follows it unaided


def run(
    state: State,
    scratch: Scratch,
    rows: Rows,
    targets: Floats,
    weights: Floats,
    scores: Floats,
    done: Integers,
) -> tuple[int, int]:
    mode, status, t = flush_denormals(), Status.OK, 0
    for t in range(len(scores)):
        if not _score(state, state.penalty, rows, t, scratch.lines[0], scores[t]):
            status = Status.PREDICTION_OVERFLOWS
        elif len(weights) and weights[t] != 0.0:
            example = rows, t, targets[t], weights[t]
            status = _step(state, state.penalty, state.paces, scratch, *example)
        if status != Status.OK:
            break
        done[0] += 1
    restore_denormals(mode)
    return status.value, t


@inlined
def _score(
    state: State, penalty: Penalty | None, rows: Rows, t: int, latest: Floats, scores: Floats
) -> bool:
    """Write the scores of the ``latest`` weights, and the published ones. Say if all are finite."""
    layout, rule, (indices, x) = state.layout, state.rule, row(rows, t)
    if penalty is None and rule.kind <= SIGNED:
        _multiply(layout, rule.cells, indices, x, latest[: len(scores)])
    else:
        for r in range(len(scores)):
            latest[r] = 0.0
            for k in range(len(x) + layout.intercept):
                i = position(layout, r, _column(layout, indices, len(x), k))
                latest[r] += _weight(rule, penalty, i) * (x[k] if k < len(x) else 1.0)
    for k in range(0, min(len(x), _AHEAD) if rows.is_dense else 0, 8):
        prefetch(x, len(x) + k)  # the next row, or its weights, load while this one is learned
    if len(indices) and t < len(rows.bounds) - 2 and not layout.n_slots:
        for r in range(len(scores)):
            for j in row(rows, t + 1)[0]:
                kernels.fetch(rule, r * layout.width + j)
    if state.mean:
        _multiply(layout, state.means, indices, x, scores)
    finite = True
    for r in range(len(scores)):
        if state.mean != EAGER_MEAN:
            scores[r] = latest[r] - (scores[r] / max(state.rows[0], 1.0) if state.mean else 0.0)
        finite &= abs(scores[r]) < np.inf and abs(latest[r]) < np.inf
    return finite


@inlined
def _column(layout: Layout, indices: Integers, length: int, k: int) -> int:
    """Return the column of a row's entry. The intercept comes after the row's own."""
    if k == length:
        return layout.width - 1
    return np.int64(indices[at(k)]) if len(indices) else k  # type: ignore[return-value]


@inlined
def _weight(rule: Rule, penalty: Penalty | None, i: int) -> float:
    if penalty is None:
        return kernels.value(rule, i)
    return paid(penalty, rule, i)


@inlined
@reduction
def _multiply(layout: Layout, cells: Floats, indices: Integers, x: Floats, scores: Floats) -> None:
    for r in range(len(scores)):
        total, start = 0.0, r * layout.width
        for k in range(0 if layout.n_slots else len(indices)):
            total += cells[at(one_by_one(start + indices[k]))] * x[k]
        for k in range(0 if layout.n_slots or len(indices) else len(x)):
            total += cells[at(start + k)] * x[k]
        last = position(layout, r, layout.width - 1)
        scores[r] = total + cells[at(last)] if layout.intercept else total
    for k in range(len(x) if layout.n_slots else 0):
        start = position(layout, 0, _column(layout, indices, len(x), k))
        for r in range(len(scores)):
            scores[r] += cells[at(start + r)] * x[k]


@inlined
def _step(
    state: State,
    penalty: Penalty | None,
    paces: Records | None,
    scratch: Scratch,
    rows: Rows,
    t: int,
    targets: Floats,
    weight: float,
) -> Status:
    """Learn from the row that was just scored."""
    layout, rule, loss, (indices, x) = state.layout, state.rule, state.loss, row(rows, t)
    n_scores = len(loss.levels)
    if n_scores * (len(x) + 1) > len(scratch.positions) or not _admit(layout, indices, x):
        return Status.NEEDS_ROOM
    outputs = latest = scratch.lines[0][:n_scores]
    if loss.kind >= losses.POISSON:
        outputs = scratch.lines[1][: n_scores + (loss.kind == losses.LOGISTIC and n_scores == 1)]
        if not losses.link(loss, latest, outputs):
            return Status.PREDICTION_OVERFLOWS
    # A dense row under one plain step size needs no list of its weights.
    listed = not rows.is_dense or layout.n_slots > 0 or state.step != NUMBER
    listed |= state.mean == LAZY_MEAN or penalty is not None
    scales, theta, count = scratch.lines[2][:n_scores], scratch.steps[0], 0
    for r in range(n_scores):
        error, curvature = losses.derivatives(loss, outputs, targets[min(r, len(targets) - 1)], r)
        scales[r] = scale = error * (state.rate * weight)
        if listed:
            start, count = count, _list(layout, r, indices, x, scratch.positions, theta, count)
            own, cells = scratch.positions[start:count], theta[start:count]
            if state.step == RELATIVE:
                scale = error * step_sizes.relative(rule, own, cells, state.rate, error, weight)
            if paces is not None:
                whole = len(cells) == layout.width
                reach, response = step_sizes.cut(rule, own, cells, latest[r], whole)
                stiffness = weight * curvature * response
                scale = step_sizes.paced(paces[r], weight * error, reach, stiffness)
            for k in range(len(cells)):
                cells[k] *= scale
    if listed:
        stepped = _step_listed(state, penalty, scratch, count, weight)
    else:
        stepped = kernels.step_outer(rule, scales, x, layout.intercept, scratch.steps[1])
    if not stepped:
        return Status.STEP_OVERFLOWS
    for r in range(n_scores):
        losses.observe(loss, latest[r], targets[min(r, len(targets) - 1)], r)
    state.rows[0] += 1.0
    for i in range(len(state.means) if state.mean == EAGER_MEAN else 0):
        change = _weight(rule, penalty, i) - state.means[i]
        if change != 0.0:  # memory that is never written to costs nothing
            state.means[i] += change / state.rows[0]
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


@inlined
def _step_listed(
    state: State, penalty: Penalty | None, scratch: Scratch, count: int, weight: float
) -> bool:
    """Take the steps in ``scratch``, and keep the penalty's and the lazy mean's accounts."""
    rule, positions, before = state.rule, scratch.positions[:count], scratch.steps[2]
    if penalty is not None:
        pay(penalty, rule, positions)
    for k in range(count if penalty is not None or state.mean == LAZY_MEAN else 0):
        before[k] = kernels.value(rule, positions[k])
    if not kernels.step_at(rule, positions, scratch.steps[0][:count], scratch.steps[1]):
        return False
    if penalty is not None:
        charge(penalty, rule, positions, before, state.rate, weight)
    for k in range(count if state.mean == LAZY_MEAN else 0):
        state.means[positions[k]] += state.rows[0] * (kernels.value(rule, positions[k]) - before[k])
    return True
