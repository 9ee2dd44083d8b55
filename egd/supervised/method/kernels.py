"""The loop over rows. One compilation serves every input, loss and number of outputs."""

import math

import numpy as np

from egd._intrinsics import at, flush_denormals, one_by_one, restore_denormals
from egd._jit import Status, inlined, kernel
from egd._lanes import LANES, greater, lesser, load, sqrt, store
from egd._types import Floats, Integers, Record
from egd.features.rows import Rows
from egd.supervised.losses import POISSON, QUANTILE
from egd.supervised.method import blends, filters, inputs, targets
from egd.supervised.method import equations as eq
from egd.supervised.method.state import (
    ANCHOR,
    AVERAGED,
    BASE,
    CELL,
    CELLS,
    CENTRE,
    COUNT,
    CURVATURE,
    ECHO,
    ERROR,
    FILTER,
    FOLLOWING,
    INPUT,
    LEVEL,
    PACE,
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

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and keep step with no cycle in the rows


@kernel
def run(
    plan: Plan,
    layout: Layout,
    members: Members,
    given: Given,
    work: Work,
    rows: Rows,
    answers: Floats,
    weights: Floats,
    results: Floats,
    done: Integers,
    start: int,
    wide: bool | None,
) -> int:
    """Score the rows from ``start`` on, and learn those that have a weight. Return a `Status`.

    It also stops, with NEEDS_ROOM, when Python has work to do. ``wide`` is None unless the plan is
    wide, so that only one form of the filters is compiled.
    """
    clock, status, mode = layout.clock[0], Status.OK.value, flush_denormals()
    slots, named, doubles, singles, offsets, ways, scores, signals = work
    first, links = (clock.columns + LANES) & -LANES, plan.kind >= POISSON
    for t in range(start, len(results)):
        weight = weights[at(t)] if len(weights) else 0.0
        status = _check(layout, rows, answers, t, weight, len(slots) - first)
        if len(given.places) and status != Status.BAD_INPUT.value:
            finite = inputs.score_given(given, rows, t, offsets)
            status = status if finite else Status.PREDICTION_OVERFLOWS.value
        if status != Status.OK.value:
            break
        length, learns = inputs.locate(plan, layout, work, rows, t, weight > 0.0), weight > 0.0
        numbers, coming = length if len(rows.numbers) else first, rows.values[rows.bounds[t + 1] :]
        for m in range(len(members.totals) if learns else plan.outputs):
            totals, output = members.totals[at(m)], m - plan.outputs * (m >= plan.outputs)
            if not totals.active:
                continue
            stages, classes, table = (
                members.stages[at(m)],
                members.classes[at(m)],
                members.table[at(m)],
            )
            columns, panel, centres = (
                members.columns[at(m)],
                members.panel[at(m)],
                members.centres[at(m)],
            )

            # Read the row. A token that is a named number has a centre, as a column does.
            if not rows.is_dense:
                inputs.look_ahead(layout.slots, table, rows, t)
            inputs.fetch(table, panel, slots, first, length)
            for i in range(at(first), at(numbers)):
                if named[i]:
                    columns[CENTRE, i] = centres[at(slots[i]), 0]
                    columns[PACE, i] = 1.0 / (1.0 + centres[at(slots[i]), 1])
            norm, fitted = inputs.standardize(
                columns, panel, doubles, singles, length, clock.fitted, totals.age, learns, coming
            )
            for i in range(at(first), at(numbers)):
                if named[i]:
                    if learns:
                        centres[at(slots[i]), 0] = columns[CENTRE, i]
                        centres[at(slots[i]), 1] += 1.0
                    columns[CENTRE, i] = columns[PACE, i] = 0.0

            # Score it.
            rest, lifted = 0.0, links and totals.given != 0.0
            if wide is not None:
                filters.score_wide(table, slots, doubles, singles, ways, length)
            for position in range(plan.classes):
                k = one_by_one(position)
                scores[BASE, at(k)] = offsets[at(output + k)] if lifted else classes[LEVEL, at(k)]
                if wide is None:
                    if plan.shrinks:
                        _anchor(plan, layout, given, totals, slots, doubles, output + k, length)
                        noise = stages[FILTER].noise
                        own, mean = filters.score_shrunk(
                            panel, doubles, singles, k, plan, length, totals, noise
                        )
                    else:
                        own, mean, rest, ways[TRACKER, at(k)] = filters.score(
                            panel, doubles, singles, k, plan.classes, length, clock.fitted
                        )
                    ways[FILTER, at(k)], ways[AVERAGED, at(k)] = own, mean
            origin = offsets[at(output)] if totals.given and not links else totals.origin
            known = rest + (scores[BASE, 0] if lifted else 0.0)  # before least squares
            blends.blend(plan, stages, classes, ways, scores, known + fitted + totals.rest * rest)
            if m < plan.outputs:
                _report(plan, totals, stages[FOLLOWING].noise, scores, origin, results[at(t)], m)
            if not learns:
                continue

            # Learn from the error of each stage.
            y = answers[at(t), at(min(output, answers.shape[1] - 1))]
            totals.varied, totals.target = totals.varied or y != totals.target, y
            own, factor = targets.take_weight(plan.kind, totals, weight, y, classes[COUNT, 0])
            y = y if links else targets.in_units(plan, totals, y, origin, scores[BASE, 0])
            rate = eq.MEMORY / (totals.age + eq.MEMORY)
            totals.norm += (norm - totals.norm) * rate
            for stage in range(STAGES if plan.centred and not (links or totals.given) else BASE):
                if plan.alone and stage != FILTER and stage != SETTLED and stage != BASE:
                    continue
                record, score = stages[at(stage)], scores[at(stage), 0]
                reviewed = stage == SETTLED or stage == (FILTER if plan.alone else FOLLOWING)
                error = curvature = 0.0
                if plan.classes == 1:
                    error, curvature, record.noise = eq.weigh(
                        plan.kind, totals.level, score, y, record.noise, rate
                    )
                    signals[ERROR, 0], signals[CURVATURE, 0] = error, curvature
                    way = ways[at(stage), 0]
                    along, bend = error * way, curvature * way * way
                    if reviewed:
                        record.loss += factor * eq.loss_of(plan.kind, score, y, error, record.noise)
                else:
                    chance, along, bend = blends.weigh_classes(scores, ways, signals, stage, int(y))
                    if reviewed:
                        record.loss -= factor * math.log(chance)

                if stage <= TRACKER:
                    prior = filters.prior_of(plan, totals, stage, record.noise, norm)
                    if wide is not None:
                        filters.step_wide(
                            table, slots, singles, signals, stage, length, prior, factor
                        )
                    else:
                        for k in range(plan.classes):
                            error, curvature = signals[ERROR, at(k)], signals[CURVATURE, at(k)]
                            damping = filters.step(
                                panel,
                                singles,
                                plan,
                                stage,
                                k,
                                length,
                                prior,
                                factor,
                                error,
                                curvature,
                            )
                            if plan.shrinks:
                                totals.paid += factor * damping * _dues(plan, totals, record.noise)
                elif stage == BASE:
                    record.evidence += own * curvature
                    classes[LEVEL, 0] += own * error / record.evidence
                elif not plan.alone and (stage != SETTLED or clock.fitted):
                    blends.adjust(record, stage, plan.kind, factor * along, factor * bend, rate)
                    if stage == TRACKED and plan.intercept:
                        for k in range(plan.classes):
                            echo = signals[ERROR, at(one_by_one(k))]
                            classes[ECHO, at(k)] = factor * echo if links else echo
                    if stage == SETTLED:
                        if links:
                            curvature = greater(eq.resistance(plan.kind, error, curvature), 1e-12)
                        goal, held = score + error / curvature - known, members.held[at(m)]
                        _hold(totals, held, doubles, clock.fitted, goal, rest, factor * curvature)
                        clock.due *= totals.held + 1.0 <= len(held)
            if plan.alone:
                stages[FOLLOWING].noise = stages[FILTER].noise
            clock.due *= stages[FILTER].noise <= eq.MOST_NOISE
            blends.watch_lead(totals, classes, scores, plan.classes, rate)
            if links:
                targets.count(plan, totals, classes, y, own)
            inputs.put_back(table, panel, slots, first, length)
            totals.age += 1.0
        clock.rows += learns
        done[0] += 1
        if learns and clock.rows >= clock.due:
            status = Status.NEEDS_ROOM.value
            break
    restore_denormals(mode)
    return status


@inlined
def _check(layout: Layout, rows: Rows, answers: Floats, t: int, weight: float, room: int) -> int:
    """Return whatever would stop a row, before anything has changed."""
    clock, start, stop, finite = layout.clock[0], rows.bounds[at(t)], rows.bounds[at(t + 1)], 0
    for e in range(at(start), at(stop)):
        finite += abs(rows.values[e]) < np.inf  # a count vectorises better than a flag
    if finite < stop - start:
        return Status.BAD_INPUT.value
    for k in range(answers.shape[1] if weight else 0):
        if not abs(answers[at(t), at(one_by_one(k))]) <= eq.HUGE:
            return Status.STEP_OVERFLOWS.value
    most = 0 if rows.is_dense and clock.whole else (stop - start) * (1 + (len(rows.numbers) > 0))
    full = clock.rows >= clock.due or clock.used + most >= len(layout.keys)
    return Status.NEEDS_ROOM.value if most > room or (weight and full) else Status.OK.value


@inlined
def _anchor(
    plan: Plan,
    layout: Layout,
    given: Given,
    totals: Record,
    slots: Integers,
    doubles: Floats,
    column: int,
    length: int,
) -> None:
    """Write the given part of each weight, since a penalty or a bound is on the whole."""
    for position in range(length if len(given.places) else 0):
        i, anchor = at(one_by_one(position)), 0.0
        if totals.given and doubles[INPUT, i]:
            key = layout.keys[at(slots[i])]
            place = given.places[at(key % plan.n_features)] if i else len(given.weights) - 1
            if i == 0 or key >= plan.n_features or not layout.slots[at(key + plan.n_features)]:
                anchor = given.weights[at(place), 0, at(column)] / (totals.unit or 1.0)
        doubles[ANCHOR, i] = anchor


@inlined
def _report(
    plan: Plan, totals: Record, noise: float, scores: Floats, origin: float, results: Floats, m: int
) -> None:
    trust = plan.trust
    if trust < 0.0:
        trust = eq.trust(totals.lingering, totals.lead, totals.margin, noise)
    for k in range(plan.classes):
        settled = scores[SETTLED, at(one_by_one(k))]
        score = settled + trust * (scores[FOLLOWING, at(k)] - settled)
        results[at(m + k)] = lesser(origin + (totals.unit or 1.0) * score, totals.ceiling)


@inlined
def _dues(plan: Plan, totals: Record, noise: float) -> float:
    """Return how much of the penalties a class's step owes: a quantile's error is rescaled."""
    if plan.kind == QUANTILE:
        return sqrt(noise / (totals.level * (1.0 - totals.level))) * totals.unit
    return 1.0 / plan.classes


@inlined
def _hold(
    totals: Record,
    held: Floats,
    doubles: Floats,
    fitted: int,
    goal: float,
    rest: float,
    weight: float,
) -> None:
    """Write a row of weighted least squares. Late in a stream, one stands for several."""
    stride = greater(lesser(totals.age / (eq.WIDEST * fitted), fitted / eq.THINNING), 1.0)
    turns = totals.age * _GOLDEN
    if (turns - np.floor(turns)) * stride < 1.0:
        row, root = int(totals.held), sqrt(weight * stride)
        held[at(row), TARGET], held[at(row), REST] = root * goal, root * rest
        for i in range(0, fitted, LANES):
            store(held, row, CELLS + i, root * load(doubles, CELL, i))
        totals.held += 1.0
