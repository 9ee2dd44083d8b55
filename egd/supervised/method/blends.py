"""The four blends that lead from the base to the settled score, and on to the following one."""

import math

import numpy as np

from egd._intrinsics import at, one_by_one
from egd._jit import inlined
from egd._lanes import double, greater, lesser, load, single, sqrt, store
from egd._types import Floats, Record
from egd.supervised.losses import LOGISTIC, POISSON, SQUARED
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.state import Plan


@inlined
def blend(
    plan: Plan,
    sums: Floats,
    judged: Floats,
    stages: Floats,
    classes: Floats,
    given: Floats,
    solved: float,
) -> None:
    """Write each stage's score, and the way that its blend takes a share of."""
    for position in range(plan.classes):
        k = at(one_by_one(position))
        row, offset = judged[k], given[k] if len(given) else 0.0
        score = base = row[f.BASE] = classes[f.LEVEL, k] + offset
        row[f.FILTER] = base + sums[f.FILTER, k]
        tracker = row[f.TRACKER] = base + sums[at(f.TRACKER * plan.tracks), k]
        way = row[f.WAY + f.AVERAGED] = sums[f.AVERAGED, k]
        score = row[f.AVERAGED] = score + stages[f.SHARE, f.AVERAGED] * way
        way = row[f.WAY + f.SETTLED] = offset + solved - score
        score = row[f.SETTLED] = score + stages[f.SHARE, f.SETTLED] * way
        way = row[f.WAY + f.TRACKED] = tracker - score
        score = row[f.TRACKED] = score + stages[f.SHARE, f.TRACKED] * way
        way = row[f.WAY + f.FOLLOWING] = classes[f.ECHO, k]
        row[f.FOLLOWING] = score + stages[f.SHARE, f.FOLLOWING] * way


@inlined
def judge(
    plan: Plan, judged: Floats, totals: Record, stages: Floats, y: float, factor: float, rate: float
) -> None:
    """Write each stage's errors and curvatures, and take a Newton step on each blend's share."""
    noise, label = load(stages, f.NOISE, 0), int(y) if plan.classes > 1 else 0
    score, way = load(judged, label, f.SCORE), load(judged, label, f.WAY)
    if plan.classes == 1:
        score = lesser(score, totals.ceiling)  # or one wild cell would outweigh all other rows
        error, curvature, noise = eq.weigh(plan.kind, totals.level, score, y, noise, rate)
        along, bend = error * way, curvature * way * way
        store(judged, 0, f.CURVATURE, curvature)
    else:  # the softmax
        top, mass, mean, square = score, double(0.0), double(0.0), double(0.0)
        for k in range(plan.classes):
            top = greater(top, load(judged, k, f.SCORE))
        for k in range(plan.classes):
            rise = double(eq.exp(single(load(judged, k, f.SCORE) - top)))
            own = load(judged, k, f.WAY)
            store(judged, k, f.ERROR, rise)
            mass, mean, square = mass + rise, mean + rise * own, square + rise * own * own
        share = 1.0 / mass
        for k in range(plan.classes):
            chance = load(judged, k, f.ERROR) * share
            store(judged, k, f.ERROR, 0.0 - chance)
            store(judged, k, f.CURVATURE, chance * (1.0 - chance))
        error, mean = 1.0 + load(judged, label, f.ERROR), mean * share
        along, bend = way - mean, square * share - mean * mean
    store(judged, label, f.ERROR, error)
    store(stages, f.NOISE, 0, noise)

    bend = greater(bend, (plan.kind >= POISSON) * eq.LEAST_CURVATURE * abs(along))
    fading = greater(load(stages, f.LEAST_FADING, 0), rate)
    bend = factor * bend + (1.0 - fading) * load(stages, f.BEND, 0)
    share = load(stages, f.SHARE, 0) + factor * along / (bend + eq.DOUBT * noise + eq.TINY)
    share = lesser(greater(share, load(stages, f.LEAST_SHARE, 0)), load(stages, f.MOST_SHARE, 0))
    store(stages, f.BEND, 0, bend)
    store(stages, f.SHARE, 0, share)


@inlined
def add_losses(
    plan: Plan, judged: Floats, totals: Record, stages: Floats, y: float, factor: float
) -> None:
    """Add to the losses by which members are reviewed. Each cuts its own way, so ``y`` is uncut."""
    row = judged[at(int(y) if plan.classes > 1 else 0)]
    for stage in range(f.SETTLED, f.BASE, f.FOLLOWING - f.SETTLED):
        score, error = row[at(stage)], row[at(f.ERROR + stage)]
        if plan.kind == LOGISTIC:
            loss = -math.log(greater(1.0 - abs(error), 1e-15))
        elif plan.kind == POISSON:
            loss = y * (math.log(y + eq.TINY) - score) - error
        elif plan.kind == SQUARED:
            loss = (y - score) * (y - score)
        else:
            loss = (y - score) * error / sqrt(stages[f.NOISE, at(stage)] + eq.TINY)
        stages[f.LOSS, at(stage)] += factor * loss


@inlined
def remember(
    plan: Plan,
    sums: Floats,
    judged: Floats,
    totals: Record,
    classes: Floats,
    factor: float,
    rate: float,
) -> None:
    """Pass the errors on to the filters and the next row, and update what `trust` takes."""
    lingering = square = margin = 0.0
    for position in range(plan.classes):
        k = at(one_by_one(position))
        row = judged[k]
        for stage in range(2):
            sums[at(f.ERRORS + stage), k] = row[at(f.ERROR + stage)]
            sums[at(f.CURVATURES + stage), k] = row[at(f.CURVATURE + stage)]
        lead, gain = row[f.FOLLOWING] - row[f.SETTLED], row[f.SETTLED] - row[f.BASE]
        lingering += lead * classes[f.LAST_LEAD, k]
        square += lead * lead
        margin += gain * gain
        classes[f.LAST_LEAD, k] = lead
        echo = row[f.ERROR + f.TRACKED]
        classes[f.ECHO, k] = eq.cut(factor * echo, 1.0) if plan.kind >= POISSON else echo
    fading = greater(rate, 1.0 / eq.WINDOW)
    totals.lingering += (lingering - totals.lingering) * fading
    totals.lead += (square - totals.lead) * fading
    totals.margin += (margin - totals.margin) * rate


@inlined
def move_base(
    plan: Plan, row: Floats, totals: Record, classes: Floats, y: float, own: float
) -> None:
    """Move the best constant. Through a link it comes from the counts, with one more of each."""
    label, moves = int(y) if plan.classes > 1 else 0, plan.centred and not totals.given
    classes[f.TALLY, at(label)] += own * (1.0 if plan.classes > 1 else y)
    if moves and plan.kind < POISSON:
        totals.curvatures += own * row[f.CURVATURE + f.BASE]
        classes[f.LEVEL, 0] += own * row[f.ERROR + f.BASE] / totals.curvatures
    elif moves:
        one = totals.squared_weights / totals.weights  # unless it is 1, every class is changed
        for k in range(label * (one == 1.0), label + 1 if one == 1.0 else plan.classes):
            tally = classes[f.TALLY, at(k)]
            others = 0.0 if plan.classes > 1 else totals.weights - tally * (plan.kind == LOGISTIC)
            classes[f.LEVEL, at(k)] = math.log((tally + one) / (greater(others, 0.0) + one))
    if plan.kind == POISSON:
        totals.largest = greater(greater(totals.largest, y), 1.0)
        if totals.age + 1.0 >= eq.FIRST_COUNTS or totals.ceiling < np.inf:
            totals.ceiling = math.log(eq.HEADROOM * totals.largest)
