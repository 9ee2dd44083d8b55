"""The loop over rows. One compilation serves every input, loss and number of outputs."""

import numpy as np
from numba import types

from egd._intrinsics import at, flush_denormals, one_by_one, restore_denormals
from egd._jit import Status, compiled_as, inlined, kernel
from egd._lanes import LANES, greater, lesser
from egd._types import Floats, Integers, Record
from egd.features.rows import Rows
from egd.supervised.losses import POISSON
from egd.supervised.method import blends, filters, inputs, least_squares
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.coefficients import Given
from egd.supervised.method.state import Layout, Members, Penalty, Plan, Work

_OK, _BAD_INPUT, _STEP_OVERFLOWS, _PREDICTION_OVERFLOWS, NEEDS_ROOM = map(int, Status)


@kernel
def run(
    plan: Plan,
    layout: Layout,
    members: Members,
    work: Work,
    penalty: Penalty | None,
    wide: bool | None,
    rows: Rows,
    targets: Floats,
    weights: Floats,
    offsets: Floats,
    results: Floats,
    done: Integers,
    start: int,
) -> int:
    """Score the rows from ``start`` on, and learn those that have a weight. Return a `Status`.

    The first member stops at any trouble, or with NEEDS_ROOM when Python has work to do, and the
    others then go as far. ``offsets`` are the scores of the given weights, if there are any.
    """
    clock, stop, status, links = layout.clock[0], len(results), _OK, plan.kind >= POISSON
    thread, mode = _release_gil() if stop > 1 else 0, flush_denormals()
    slots, doubles, singles, panel, _, sums, judged = work
    first, doubles[f.VALUE, 0] = clock.fitted or clock.columns + 1, plan.intercept
    indices = rows.indices[: rows.bounds[at(stop)]]  # a buffer holds anything beyond those
    kept = first & -LANES  # positions that stay in the panel from row to row
    for m in range(len(members.totals) if len(weights) else plan.outputs):
        totals, output = members.totals[at(m)], m - plan.outputs * (m >= plan.outputs)
        if not totals.active:
            continue
        stages, classes, table = members.stages[at(m)], members.classes[at(m)], members.table[at(m)]
        centres, solution = members.centres[at(m)], members.solution[at(m)]
        cells = panel if wide is None else table
        for slot in range(1, 1 + clock.columns * plan.centred):
            i = at(one_by_one(slot))
            doubles[f.CENTRE, i], singles[f.COUNT, i] = centres[i, 0], centres[i, 1]
        inputs.fetch(table, slots, panel, 0, kept)
        t = start
        while t < stop:
            weight = weights[at(t)] if len(weights) else 0.0
            if m == 0:
                status = _check(layout, rows, targets, offsets, t, weight, len(slots) - first)
                if status != _OK:
                    stop = t
                    break
                clock.rows += weight > 0.0
                if weight > 0.0 and clock.rows >= clock.due:
                    stop, status = t + 1, NEEDS_ROOM

            begin, end = rows.bounds[at(t)], rows.bounds[at(t + 1)]
            if not rows.is_dense:
                inputs.look_ahead(layout.slots, table, indices, begin, end)
            length = inputs.locate(plan, layout, work, centres, rows, t, weight > 0.0)
            inputs.fetch(table, slots, panel, kept, length)
            solved, is_wild = inputs.standardize(
                work, solution, length, totals.age, rows.values[end:]
            )
            norm = inputs.update(work, solution, length, totals.age) if weight > 0.0 else 0.0
            if len(rows.numbers):
                inputs.put_back_centres(centres, slots, doubles, singles, first, length)
            if penalty is not None:  # noqa: SIM102 - a test on its own is settled in compiling
                if totals.given and weight > 0.0:
                    _anchor(plan, layout, work, penalty.given, output, length)
            noise = stages[f.NOISE, f.FILTER]
            rest = filters.score(plan, layout, work, cells, totals, noise, length, penalty, wide)
            given = offsets[at(t)][output:] if totals.given and links else weights[:0]
            blends.blend(
                plan, sums, judged, stages, classes, given, solved + rest * (1.0 + totals.rest)
            )
            origin = offsets[at(t), at(output)] if totals.given and not links else totals.origin
            if m < plan.outputs:
                _report(plan, judged, totals, stages, origin, results[at(t)], m)

            if weight > 0.0:
                y = targets[at(t), at(output if targets.shape[1] > 1 else 0)]
                totals.varied, totals.target = totals.varied or y != totals.target, y
                own, factor = _take_weight(plan, totals, weight, y, classes[f.TALLY, 0])
                y, uncut = (
                    (y, y) if links else _in_units(plan, totals, y, origin, judged[0, f.BASE])
                )
                rate = eq.MEMORY / (totals.age + eq.MEMORY)
                totals.norm += (norm * (1.0 + totals.caution) - totals.norm) * rate
                blends.judge(plan, judged, totals, stages, y, factor, rate)
                blends.add_losses(plan, judged, totals, stages, uncut, factor)
                blends.remember(plan, sums, judged, totals, classes, factor, rate)
                blends.move_base(plan, judged[0], totals, classes, y, own)
                for stage in range(1 + plan.tracks):
                    row = stage, stages[f.NOISE, at(stage)], norm, factor, length
                    filters.step(plan, layout, work, cells, totals, row, penalty, wide)
                if clock.fitted and not is_wild:
                    offset, held = given[0] if len(given) else 0.0, members.held[at(m)]
                    least_squares.hold(
                        links, judged[0], doubles, totals, held, offset, rest, factor
                    )
                inputs.put_back(table, slots, panel, kept, length)
                totals.age += 1.0
            t += 1
        inputs.put_back(table, slots, panel, 0, kept if len(weights) else 0)
        inputs.put_back_centres(centres, slots, doubles, singles, 0, first)
    done[0] += stop - start
    restore_denormals(mode)
    if thread:
        _take_gil(thread)
    return status


@inlined
def _check(
    layout: Layout, rows: Rows, targets: Floats, offsets: Floats, t: int, weight: float, room: int
) -> int:
    """Return whatever would stop a row, before anything has changed."""
    clock, start, stop, finite = layout.clock[0], rows.bounds[at(t)], rows.bounds[at(t + 1)], 0
    for e in range(at(start), at(stop)):
        finite += abs(rows.values[e]) < np.inf  # a count vectorises better than a flag
    if finite < stop - start:
        return _BAD_INPUT
    for k in range(offsets.shape[1]):
        if not abs(offsets[at(t), at(k)]) < np.inf:
            return _PREDICTION_OVERFLOWS
    for k in range(targets.shape[1] if weight else 0):
        if not abs(targets[at(t), at(k)]) <= eq.HUGE:
            return _STEP_OVERFLOWS
    most = 0 if rows.is_dense and clock.whole else (stop - start) * (1 + (len(rows.numbers) > 0))
    full = clock.rows >= clock.due or clock.used + most >= len(layout.keys)
    return NEEDS_ROOM if most > room or (weight and full) else _OK


@inlined
def _anchor(plan: Plan, layout: Layout, work: Work, given: Given, output: int, length: int) -> None:
    """Note the given part of each weight, since a penalty or a bound is on the whole."""
    for i in range(length):
        key = layout.keys[at(work.slots[i])]
        place = given.places[at(key % plan.n_features)] if i else len(given.weights) - 1
        is_flag = i and key < plan.n_features and layout.slots[at(key + plan.n_features)]
        for k in range(0 if is_flag or work.slots[i] >= layout.clock[0].used else plan.classes):
            anchor = eq.cut(given.weights[at(place), 0, output + k], eq.MOST_SCALE)
            work.panel[layout.start + f.ANCHOR * layout.stride + k, i] = anchor


@inlined
def _report(
    plan: Plan, judged: Floats, totals: Record, stages: Floats, origin: float, out: Floats, m: int
) -> None:
    trust = eq.trust(totals, stages[f.NOISE, f.FOLLOWING]) if plan.trust < 0.0 else plan.trust
    for k in range(plan.classes):
        settled = judged[at(one_by_one(k)), f.SETTLED]
        score = settled + trust * (judged[at(k), f.FOLLOWING] - settled)
        out[at(m + k)] = lesser(origin + (totals.unit or 1.0) * score, totals.ceiling)


@inlined
def _take_weight(
    plan: Plan, totals: Record, weight: float, y: float, tally: float
) -> tuple[float, float]:
    """Return a sample weight over the first one, and the factor that it gives a row's error."""
    totals.first_weight = totals.first_weight or weight
    own = lesser(greater(weight / totals.first_weight, eq.TINY), eq.HUGE)
    totals.weights += own
    totals.squared_weights += own * own
    factor = own * totals.weights / totals.squared_weights
    if plan.kind == POISSON:
        factor /= greater(1.0, (tally + own * y) / totals.weights)
    return own, factor


@inlined
def _in_units(
    plan: Plan, totals: Record, y: float, origin: float, base: float
) -> tuple[float, float]:
    """Return a target in the member's units, cut and uncut. The first deviation is the unit."""
    if totals.age == 0.0 and plan.centred and not totals.given:
        origin = totals.origin = y
    totals.unit = totals.unit or lesser(abs(y - origin), eq.HUGE)
    limit = eq.CUT * totals.squares / totals.deviations if totals.squares else 1.0
    uncut = eq.cut((y - origin) / (totals.unit or 1.0), eq.HUGE)
    deviation = eq.cut(uncut - base, lesser(limit, eq.MOST_UNITS))
    totals.deviations += abs(deviation)
    totals.squares += deviation * deviation
    return base + deviation, uncut


# A single row keeps the GIL, since it could wait 5 ms to get it back. Numba's own option would
# need a second compilation for that.


@compiled_as(types.ExternalFunction("PyEval_SaveThread", types.intp()))
def _release_gil() -> int:
    return 0


@compiled_as(types.ExternalFunction("PyEval_RestoreThread", types.none(types.intp)))
def _take_gil(thread: int) -> None:
    pass
