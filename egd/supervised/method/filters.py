"""The two Kalman filters: their scores and their steps.

Each comes in two forms. With few classes a loop runs along the row, in the panel. With many it
runs along the classes, in each slot's record.
"""

import numpy as np

from egd._intrinsics import at, one_by_one
from egd._jit import inlined, reduction
from egd._types import Record
from egd.supervised.method import equations as eq
from egd.supervised.method.state import (
    AVERAGED,
    EVIDENCE,
    FILTER,
    HEADER,
    LAG,
    TRACKER,
    TRACKER_WEIGHT,
    WEIGHT,
    Given,
    Layout,
    Plan,
    Singles,
    Work,
)

ZERO = np.float32(0.0)


@reduction
def score(
    panel: Singles, work: Work, k: int, classes: int, length: int, fitted: int
) -> tuple[float, float, float, float]:
    """Return the sums of the filter, of its average, of that beyond ``fitted``, and of the tracker.

    Sums are in double precision, so that the folded weights give the same.
    """
    own, lag = at(WEIGHT * classes + k), at(LAG * classes + k)
    tracker = at(TRACKER_WEIGHT * classes + k)
    current = averaged = rest = tracked = 0.0
    for i in range(at(length)):
        z = work.inputs[i]
        mean = (panel[own, i] - panel[lag, i] / work.spans[i]) * z
        current += panel[own, i] * z
        averaged += mean
        rest += mean if i > at(fitted) else 0.0
        tracked += panel[tracker, i] * z
    return current, averaged, rest, tracked


@reduction
def step(
    panel: Singles,
    work: Work,
    plan: Plan,
    stage: int,
    k: int,
    length: int,
    prior: tuple[float, float, float],
    weight: float,
) -> float:
    """Step one class of the filter or the tracker, and return the damping.

    ``prior`` holds the prior's floor and its slope, and the row's norm.
    """
    own, lag = at(2 * stage * plan.classes + k), at(LAG * plan.classes + k)
    seen, singles = own + at(EVIDENCE * plan.classes), work.singles
    floor, slope, spread = np.float32(prior[0]), np.float32(prior[1]), ZERO
    growth = slope if plan.multiplies else ZERO
    for i in range(0 if plan.multiplies else length):  # GD gives each weight the row's mean size
        z = singles[at(one_by_one(i))]
        floor += np.float32(abs(panel[own, at(i)]) * z * z * slope / (prior[2] + eq.TINY))
    for i in range(at(length)):
        variance = floor + growth * (abs(panel[own, i]) + work.sizes[i])
        gain = work.gains[i] = eq.gain(singles[i], variance, panel[seen, i])
        spread += gain * singles[i]
    error, curvature = work.signals[0, at(k)], work.signals[1, at(k)]
    damping = eq.damping(weight * eq.resistance(plan.kind, error, curvature), spread)
    size, added = np.float32(weight * damping * error), np.float32(weight * damping * curvature)
    forgotten = np.float32(min(stage * eq.FORGETTING * weight * curvature, 1.0))
    lagged = size if stage == FILTER else ZERO
    for i in range(at(length)):
        panel[own, i] += size * work.gains[i]
        panel[lag, i] += lagged * work.gains[i] * work.spans[i]
        panel[seen, i] = eq.counted(panel[seen, i], singles[i], added, forgotten)
    # The weights hold no penalty, so each takes back the part of the error that its own caused.
    for position in range(length if plan.shrinks else 0):
        i = at(one_by_one(position))
        change = added * work.gains[i] * singles[i] * work.gaps[at(k), i]
        panel[own, i] += change
        panel[lag, i] += change * work.spans[i]
    return damping


@inlined
def score_shrunk(
    panel: Singles,
    work: Work,
    plan: Plan,
    layout: Layout,
    given: Given,
    totals: Record,
    noise: float,
    k: int,
    column: int,
    length: int,
) -> tuple[float, float]:
    """Return the sums of the filter and of its average, under the penalties or the bound."""
    floor, slope = eq.prior_floor(plan.kind, totals.norm), eq.prior_slope(noise)
    current, averaged, unit = 0.0, 0.0, totals.unit or 1.0
    for position in range(length):
        i = at(one_by_one(position))
        own, scale, anchor = panel[at(k), i], work.scales[i], 0.0
        if totals.given:  # a penalty is on the whole weight, with the part that was given
            key = layout.keys[at(work.slots[i])]
            place = given.places[at(key % plan.n_features)] if i else len(given.weights) - 1
            if i == 0 or key >= plan.n_features or not layout.slots[at(key + plan.n_features)]:
                anchor = given.weights[at(place), 0, at(column)] * scale / unit
        evidence = np.float64(panel[at(EVIDENCE * plan.classes + k), i])
        debt = eq.gain(totals.paid / scale, floor + slope * abs(own), evidence) if i else 0.0
        l1, l2 = debt * plan.l1 / unit, debt * plan.l2 / scale
        mean = own - panel[at(LAG * plan.classes + k), i] / work.spans[i]
        shrunk = eq.shrunk(own + anchor, l1, l2, plan.least) - anchor
        work.gaps[at(k), i] = shrunk - own
        current += shrunk * work.inputs[i]
        averaged += (eq.shrunk(mean + anchor, l1, l2, plan.least) - anchor) * work.inputs[i]
    return current, averaged


@reduction
def score_wide(table: Singles, work: Work, length: int) -> None:
    """Like `score`, for all the classes at once."""
    scores, stride = work.scores, at(work.scores.shape[1])
    for k in range(stride):
        scores[FILTER, k] = scores[TRACKER, k] = scores[AVERAGED, k] = 0.0
    for i in range(at(length)):
        record, z, span = table[at(work.slots[i]), HEADER:], work.inputs[i], work.spans[i]
        for k in range(stride if z else at(0)):
            scores[FILTER, k] += record[k] * z
            scores[AVERAGED, k] += (record[k] - record[at(LAG) * stride + k] / span) * z
            scores[TRACKER, k] += record[at(TRACKER_WEIGHT) * stride + k] * z


@reduction
def step_wide(
    table: Singles,
    work: Work,
    plan: Plan,
    stage: int,
    length: int,
    prior: tuple[float, float, float],
    weight: float,
) -> None:
    """Like `step`, for all the classes at once."""
    stride, (floors, spreads, sizes, added, forgotten) = at(work.steps.shape[1]), _five(work.steps)
    own = at(HEADER + 2 * stage * work.steps.shape[1])
    seen, lag = own + stride, at(HEADER) + at(LAG) * stride
    growth = np.float32(prior[1] if plan.multiplies else 0.0)
    for k in range(stride):
        floors[k], spreads[k] = prior[0], 0.0
    for i in range(at(0 if plan.multiplies else length)):
        record = table[at(work.slots[i])]
        share = np.float32(work.inputs[i] ** 2 * prior[1] / (prior[2] + eq.TINY))
        for k in range(stride):
            floors[k] += abs(record[own + k]) * share
    for i in range(at(length)):
        record, z, fixed = table[at(work.slots[i])], work.singles[i], work.sizes[i]
        for k in range(stride if z else at(0)):
            variance = floors[k] + growth * (abs(record[own + k]) + fixed)
            spreads[k] += eq.gain(z, variance, record[seen + k]) * z
    for k in range(stride):
        error, curvature = weight * work.signals[0, k], weight * work.signals[1, k]
        damping = eq.damping(max(curvature, eq.LEAST_CURVATURE * abs(error)), spreads[k])
        sizes[k], added[k] = damping * error, damping * curvature
        forgotten[k] = min(stage * eq.FORGETTING * curvature, 1.0)
    for i in range(at(length)):
        record, z, fixed = table[at(work.slots[i])], work.singles[i], work.sizes[i]
        span = work.spans[i]
        for k in range(stride if z else at(0)):
            old, evidence = record[own + k], record[seen + k]
            change = sizes[k] * eq.gain(z, floors[k] + growth * (abs(old) + fixed), evidence)
            record[own + k] = old + change
            record[seen + k] = eq.counted(evidence, z, added[k], forgotten[k])
            if stage == FILTER:
                record[lag + k] += change * span


@inlined
def _five(rows: Singles) -> tuple[Singles, Singles, Singles, Singles, Singles]:
    return rows[0], rows[1], rows[2], rows[3], rows[4]
