"""The loop over rows. One compilation serves every input, loss and number of outputs."""

import math

import numpy as np

from egd._intrinsics import at, flush_denormals, one_by_one, restore_denormals
from egd._jit import Status, inlined, kernel
from egd._types import Floats, Integers, Record
from egd.features.rows import Rows
from egd.supervised.losses import LOGISTIC, POISSON, QUANTILE
from egd.supervised.method import blends, filters, inputs
from egd.supervised.method import equations as eq
from egd.supervised.method.state import (
    AVERAGED,
    BASE,
    CONSTANT,
    COUNT,
    DRIFT,
    ECHO,
    FILTER,
    FOLLOWING,
    LANES,
    LEVEL,
    REST,
    SETTLED,
    STAGES,
    TARGET,
    TRACKED,
    TRACKER,
    Given,
    Layout,
    Members,
    Plan,
    Work,
)


@kernel
def run(
    plan: Plan,
    layout: Layout,
    members: Members,
    given: Given,
    work: Work,
    rows: Rows,
    targets: Floats,
    weights: Floats,
    scores: Floats,
    done: Integers,
    first: int,
    wide: bool | None,
) -> int:
    """Score the rows from ``first`` on, and learn those that have a weight. Return a `Status`.

    It also stops, with NEEDS_ROOM, when Python has work to do. ``wide`` is None unless the plan is
    wide, so that only one form of the filters is compiled.
    """
    clock, status, mode = layout.clock[0], Status.OK.value, flush_denormals()
    for t in range(first, len(scores)):
        weight = weights[at(t)] if len(weights) else 0.0
        status = _check(plan, layout, given, work, rows, targets, t, weight)
        if status != Status.OK.value:
            break
        length = inputs.locate(plan, layout, work, rows, t, weight > 0.0)
        if not rows.is_dense:
            inputs.look_ahead(layout, members.table, rows, t)
        tokens, whole = clock.columns + 1, (length + LANES - 1) & -LANES
        for m in range(len(members.totals) if weight else plan.outputs):
            totals, output = members.totals[at(m)], m - plan.outputs * (m >= plan.outputs)
            if not totals.active:
                continue
            stages, classes = members.stages[at(m)], members.classes[at(m)]
            columns, table, panel = members.columns[at(m)], members.table[at(m)], members.panel[m]
            norm, fitted, wild = inputs.read_columns(columns, work, tokens, totals.age)
            centres = members.centres[at(m)]
            norm += inputs.read_tokens(table, centres, totals, work, tokens, length, weight > 0.0)

            rest = 0.0
            if wide is None:
                inputs.exchange(table, panel, work, tokens, length, False)
                for k in range(plan.classes):
                    if plan.shrinks:
                        noise, column = stages[FILTER].noise, output + k
                        current, averaged = filters.score_shrunk(
                            panel, work, plan, layout, given, totals, noise, k, column, length
                        )
                        tracked = current
                    else:
                        sums = filters.score(panel, work, k, plan.classes, whole, clock.fitted)
                        current, averaged, rest, tracked = sums
                    work.scores[FILTER, at(k)], work.scores[TRACKER, at(k)] = current, tracked
                    work.scores[AVERAGED, at(k)] = averaged
            else:
                filters.score_wide(table, work, length)
            origin, lift = _place_base(plan, totals, classes, work, output)
            fitted += lift + totals.constant + rest * (1.0 + totals.rest)
            blends.blend(plan, stages, classes, work, fitted)
            if m < plan.outputs:
                _report(plan, totals, stages[FOLLOWING].noise, work, origin, scores[at(t), m:])
            if not weight:
                continue

            target = targets[at(t), at(min(output, targets.shape[1] - 1))]
            rate = eq.running_rate(totals.age)
            totals.norm += (norm - totals.norm) * rate
            y, own, scaled = _take_target(plan, totals, classes, work, target, origin, weight)
            for i in range(length if plan.magnitude else 0):
                size = 2.0 * plan.magnitude * work.scales[at(one_by_one(i))] / (totals.unit or 1.0)
                work.sizes[at(i)] = min(size, eq.MOST_NOISE)
            for stage in range(STAGES):
                if plan.alone and stage not in (FILTER, SETTLED, BASE):
                    continue
                record, score = stages[at(stage)], work.scores[at(stage), 0]
                if stage == BASE and (plan.kind >= POISSON or not plan.centred or totals.given):
                    continue
                reviewed = stage in (SETTLED, FILTER if plan.alone else FOLLOWING)
                if plan.classes == 1:
                    error, curvature, record.noise = eq.weigh(
                        plan.kind, totals.level, score, y, record.noise, rate
                    )
                    work.signals[0, 0], work.signals[1, 0] = error, curvature
                    if reviewed:
                        record.loss += scaled * eq.loss_of(plan.kind, score, y, error, record.noise)
                else:
                    chance = blends.weigh_classes(work, stage, plan.classes, int(y))
                    error = curvature = 0.0
                    if reviewed:
                        record.loss -= scaled * math.log(max(chance, 1e-15))

                if stage <= TRACKER:
                    floor = 0.0 if plan.magnitude else eq.prior_floor(plan.kind, totals.norm)
                    floor *= eq.TRACKER_PRIOR if stage == TRACKER else 1.0
                    prior = floor, eq.prior_slope(record.noise), norm
                    if wide is None:
                        for k in range(plan.classes):
                            damping = filters.step(
                                panel, work, plan, stage, k, whole, prior, scaled
                            )
                            if plan.shrinks:
                                totals.paid += scaled * damping * _dues(plan, totals, record.noise)
                    else:
                        filters.step_wide(table, work, plan, stage, length, prior, scaled)
                elif stage == BASE:
                    record.evidence += own * curvature
                    classes[LEVEL, 0] += own * error / record.evidence
                elif not plan.alone and (stage != SETTLED or plan.classes == 1):
                    way = work.ways[at(stage), 0]
                    along, bend = error * way, curvature * way * way
                    if plan.classes > 1:
                        along, bend = blends.slopes_of_classes(work, stage, plan.classes, int(y))
                    blends.adjust(record, stage, plan.kind, scaled * along, scaled * bend, rate)
                    if stage == TRACKED and plan.intercept:
                        size = scaled if plan.kind >= POISSON else 1.0
                        for k in range(plan.classes):
                            classes[ECHO, at(one_by_one(k))] = size * work.signals[0, at(k)]
                    if stage == SETTLED and not wild:
                        if plan.kind >= POISSON:
                            curvature = max(eq.resistance(plan.kind, error, curvature), 1e-12)
                        row = members.held[at(m), at(int(totals.held))]
                        goal = score + error / curvature - rest - lift
                        _hold(plan, row, columns, work, goal, rest, math.sqrt(scaled * curvature))
                        totals.held += 1.0
                        if totals.held + 1.0 > members.held.shape[1]:
                            clock.due = 0
            if plan.alone:
                stages[FOLLOWING].noise = stages[FILTER].noise
            if stages[FILTER].noise > eq.MOST_NOISE:
                clock.due = 0
            blends.watch_lead(totals, classes, work, plan.classes, rate)
            if plan.kind >= POISSON:
                _count(plan, totals, classes, y, own)
            inputs.learn_columns(columns, work, tokens)
            if wide is None:
                inputs.exchange(table, panel, work, tokens, length, True)
            totals.age += 1.0
        clock.rows += weight > 0.0
        done[0] += 1
        if weight and clock.rows >= clock.due:
            status = Status.NEEDS_ROOM.value
            break
    restore_denormals(mode)
    return status


@inlined
def _check(
    plan: Plan,
    layout: Layout,
    given: Given,
    work: Work,
    rows: Rows,
    targets: Floats,
    t: int,
    weight: float,
) -> int:
    """Return whatever would stop a row, before anything has changed."""
    clock, start, stop = layout.clock[0], rows.bounds[at(t)], rows.bounds[at(t + 1)]
    if not inputs.is_finite(rows.values, start, stop):
        return Status.BAD_INPUT.value
    if len(given.places) and not inputs.score_given(given, rows, t, work.offsets):
        return Status.PREDICTION_OVERFLOWS.value
    for k in range(targets.shape[1] if weight else 0):
        if not abs(targets[at(t), at(one_by_one(k))]) <= eq.HUGE:
            return Status.STEP_OVERFLOWS.value
    most = 0 if rows.is_dense and clock.whole else (stop - start) * (1 + (len(rows.numbers) > 0))
    if clock.columns + most >= len(work.values):
        return Status.NEEDS_ROOM.value
    if weight and (clock.rows >= clock.due or clock.used + most >= len(layout.keys)):
        return Status.NEEDS_ROOM.value
    return Status.OK.value


@inlined
def _place_base(
    plan: Plan, totals: Record, classes: Floats, work: Work, output: int
) -> tuple[float, float]:
    """Write the base. Return the target's origin, and what is given of a score through a link."""
    lifted = totals.given and plan.kind >= POISSON
    for k in range(plan.classes):
        base = work.offsets[at(output + k)] if lifted else classes[LEVEL, at(one_by_one(k))]
        work.scores[BASE, at(k)] = base
    if lifted:
        return 0.0, work.offsets[at(output)]
    return work.offsets[at(output)] if totals.given else totals.origin, 0.0


@inlined
def _report(
    plan: Plan, totals: Record, noise: float, work: Work, origin: float, scores: Floats
) -> None:
    trust = plan.trust
    if trust < 0.0:
        trust = eq.trust(totals.lingering, totals.lead, totals.margin, noise)
    for k in range(plan.classes):
        settled = work.scores[SETTLED, at(one_by_one(k))]
        score = settled + trust * (work.scores[FOLLOWING, at(k)] - settled)
        scores[at(k)] = min(origin + (totals.unit or 1.0) * score, totals.ceiling)


@inlined
def _take_target(
    plan: Plan,
    totals: Record,
    classes: Floats,
    work: Work,
    target: float,
    origin: float,
    weight: float,
) -> tuple[float, float, float]:
    """Return a target in the member's units, and its weight over the first one and over the usual."""
    totals.varied = totals.varied or target != totals.target
    totals.target, totals.first_weight = target, totals.first_weight or weight
    own = min(max(weight / totals.first_weight, eq.TINY), eq.HUGE)
    totals.weights += own
    totals.squared_weights += own * own
    scaled = own * totals.weights / totals.squared_weights
    if plan.kind == POISSON:
        scaled /= max(1.0, (classes[COUNT, 0] + own * target) / totals.weights)
    if plan.kind >= POISSON:
        return target, own, scaled
    if totals.age == 0.0 and plan.centred and not totals.given:
        origin = totals.origin = target
    totals.unit = totals.unit or min(abs(target - origin), eq.HUGE)
    base = work.scores[BASE, 0]
    limit = eq.WILD * totals.squares / totals.deviations if totals.squares else 1.0
    deviation = eq.cut((target - origin) / (totals.unit or 1.0) - base, min(limit, eq.HUGE))
    totals.deviations += abs(deviation)
    totals.squares += deviation * deviation
    return base + deviation, own, scaled


@inlined
def _dues(plan: Plan, totals: Record, noise: float) -> float:
    """Return how much of the penalties a class's step owes: a quantile's error is rescaled."""
    if plan.kind == QUANTILE:
        return math.sqrt(noise / (totals.level * (1.0 - totals.level))) * totals.unit
    return 1.0 / plan.classes


@inlined
def _hold(
    plan: Plan, row: Floats, columns: Floats, work: Work, goal: float, rest: float, root: float
) -> None:
    """Write a row of weighted least squares. Its cells are measured from their first values."""
    row[TARGET], row[REST], row[CONSTANT] = root * goal, root * rest, root * plan.intercept
    for i in range(1, len(row) - CONSTANT):
        row[at(CONSTANT + i)] = root * (work.deviations[at(i)] + columns[DRIFT, at(i)])


@inlined
def _count(plan: Plan, totals: Record, classes: Floats, y: float, weight: float) -> None:
    """Count a target through a link, and set the base from the counts, with one more of each."""
    k = at(int(y) if plan.classes > 1 else 0)
    count = classes[COUNT, k] = classes[COUNT, k] + weight * (1.0 if plan.classes > 1 else y)
    one = totals.squared_weights / totals.weights
    others = 0.0 if plan.classes > 1 else totals.weights - count * (plan.kind == LOGISTIC)
    if plan.centred and not totals.given:
        classes[LEVEL, k] = math.log((count + one) / (max(others, 0.0) + one))
    if plan.kind == POISSON:
        totals.largest = max(totals.largest, y, 1.0)
        if totals.age + 1.0 >= eq.FIRST_COUNTS or totals.ceiling < np.inf:
            totals.ceiling = math.log(eq.HEADROOM * totals.largest)
