"""From a row to standardised inputs."""

import numpy as np

from egd._intrinsics import at, one_by_one, prefetch
from egd._jit import inlined
from egd._lanes import (
    LANES,
    double,
    gather,
    greater,
    lesser,
    load,
    scatter,
    single,
    store,
    total,
    where,
)
from egd._types import Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method.equations import CUT, LEAST_SCALE, MOST_SCALE, cut, tally
from egd.supervised.method.state import (
    BORN,
    CELL,
    CENTRE,
    DRIFT,
    INPUT,
    MASS,
    PACE,
    SCALE,
    SLOPE,
    SPAN,
    UNIT,
    VALUE,
    Given,
    Layout,
    Plan,
    Singles,
    Work,
)


@inlined
def score_given(given: Given, rows: Rows, t: int, scores: Floats) -> bool:
    """Write the scores that the given weights give to a row, and say whether they are finite."""
    start, total = rows.bounds[at(t)], 0.0
    for k in range(len(scores)):
        score = given.weights[at(len(given.weights) - 1), 0, at(k)]
        for e in range(at(start), at(rows.bounds[at(t + 1)])):
            place = at(given.places[e - at(start) if rows.is_dense else at(rows.indices[e])])
            score += given.weights[place, 0, at(k)] * rows.values[e]
            if len(rows.numbers) and rows.numbers[e]:
                score += given.weights[place, 1, at(k)]
        scores[at(k)] = score
        total += abs(score)
    return total < np.inf


@inlined
def locate(plan: Plan, layout: Layout, work: Work, rows: Rows, t: int, admits: bool) -> int:
    """Put a row's values in their positions, and return how many there are, in whole lanes.

    A new key gets a slot if it ``admits`` them, and otherwise reads one that is still blank.
    """
    clock, start, stop = layout.clock[0], rows.bounds[at(t)], rows.bounds[at(t + 1)]
    columns, values = clock.columns, work.doubles[VALUE]
    values[0], length = plan.intercept, (columns + LANES) & -LANES
    if rows.is_dense and clock.whole:
        for i in range(at(columns)):
            values[i + at(1)] = rows.values[at(start) + i]
        return length
    for i in range(1, columns + 1):
        values[at(one_by_one(i))] = np.nan if work.named[at(i)] else 0.0
    names = plan.centred and len(rows.numbers) > 0
    for e in range(start, stop):
        key, value = e - start if rows.is_dense else rows.indices[at(e)], rows.values[at(e)]
        named = names and rows.numbers[at(e)]
        key += named * plan.n_features
        while named or value != 0.0:  # a named number's value, and then its presence
            position = slot = layout.slots[at(key)]
            if slot == 0:
                slot = clock.used
                if admits:
                    layout.slots[at(key)], layout.keys[at(slot)] = slot, key
                    clock.used += 1
            if slot > columns:
                position, length = length, length + 1
                work.slots[at(position)], work.named[at(position)] = slot, named
            values[at(position)] = value
            key, value, named = key - plan.n_features, 1.0 * named, False
    while length % LANES:
        work.slots[at(length)], work.named[at(length)], values[at(length)] = clock.used, False, 0.0
        length += 1
    return length


@inlined
def look_ahead(slots: Integers, table: Singles, rows: Rows, t: int) -> None:
    """Start to load the records of the next row, and the slots of the one after it."""
    last = len(rows.bounds) - 1
    start, stop = rows.bounds[at(t + 1)], rows.bounds[at(min(t + 2, last))]
    for e in range(at(start), at(stop)):
        prefetch(table, slots[at(rows.indices[one_by_one(e)])] * table.shape[1])
    for e in range(at(stop), at(rows.bounds[at(min(t + 3, last))])):
        prefetch(slots, rows.indices[one_by_one(e)])


@inlined
def fetch(table: Singles, panel: Singles, slots: Integers, first: int, length: int) -> None:
    """Copy the records of a row's tokens into the panel."""
    for i in range(first, length, LANES):
        for field in range(0, len(panel), LANES):
            gather(table, slots, panel, field, i)


@inlined
def put_back(table: Singles, panel: Singles, slots: Integers, first: int, length: int) -> None:
    for i in range(first, length, LANES):
        for field in range(0, len(panel), LANES):
            scatter(table, slots, panel, field, i)


@inlined
def standardize(
    columns: Floats,
    panel: Singles,
    doubles: Floats,
    singles: Singles,
    length: int,
    fitted: int,
    age: float,
    learns: bool,
    coming: Floats,
) -> tuple[float, float]:
    """Write the inputs, and return their squared norm and least squares' sum.

    If it ``learns``, centres and scales move. A scale is the mean size, weighted by size. The
    values of the ``coming`` row load meanwhile.
    """
    norm, solved, now, then = single(0.0), double(0.0), single(tally(age + 1.0)), tally(age)
    for i in range(0, length, LANES):
        value, centre = load(doubles, VALUE, i), load(columns, CENTRE, i)
        prefetch(coming, i)
        pace, scale, present = load(columns, PACE, i), load(panel, SCALE, i), value == value
        centre = where(
            present & (pace == 1.0), value, centre
        )  # the first value is the first centre
        reach = where(scale > 0.0, CUT * scale, MOST_SCALE)
        deviation = cut(where(present, value - centre, 0.0), double(reach))
        store(doubles, INPUT, i, deviation * double(where(scale > 0.0, 1.0 / scale, 0.0)))
        store(singles, INPUT, i, single(deviation))
        if i < fitted:
            drift = load(columns, DRIFT, i)
            store(doubles, CELL, i, deviation + drift)
            solved += load(columns, SLOPE, i) * (deviation + drift)
            if learns:
                store(columns, DRIFT, i, drift + deviation * pace)
        if learns:
            store(columns, CENTRE, i, centre + deviation * pace)
            store(columns, PACE, i, where(present, pace / (1.0 + pace), pace))
    for i in range(0, length, LANES):
        scale, mass, size = (
            load(panel, SCALE, i),
            load(panel, MASS, i),
            abs(load(singles, INPUT, i)),
        )
        unit = where(scale > 0.0, scale, greater(size, LEAST_SCALE))
        z = load(singles, INPUT, i) / unit
        born = where(
            mass > 0.0, load(panel, BORN, i), then
        )  # it is averaged from its own first row
        store(singles, INPUT, i, z)
        store(singles, UNIT, i, unit)
        store(singles, SPAN, i, greater(now - born, tally(1.0)))
        norm += z * z
        if learns:
            size = where(size > LEAST_SCALE, lesser(size, MOST_SCALE), 0.0)
            share = size / greater(mass + size, LEAST_SCALE)
            store(panel, SCALE, i, scale + (size - scale) * share)
            store(panel, MASS, i, mass + size)
            store(panel, BORN, i, born)
    return total(norm), total(solved)
