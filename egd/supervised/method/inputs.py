"""From a row to standardised inputs."""

import numpy as np

from egd import _lanes as lanes
from egd._intrinsics import at, one_by_one, prefetch
from egd._jit import inlined
from egd._lanes import LANES, double, greater, lesser, load, single, store, total, where
from egd._types import Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.state import Layout, Plan, Singles, Work


@inlined
def locate(
    plan: Plan, layout: Layout, work: Work, centres: Floats, rows: Rows, t: int, learns: bool
) -> int:
    """Put a row's values in their positions, and return how many there are.

    A new key gets a slot if the row is learned, and otherwise reads the blank one.
    """
    clock, doubles, counts = layout.clock[0], work.doubles, work.singles[f.COUNT]
    start, stop, columns = rows.bounds[at(t)], rows.bounds[at(t + 1)], clock.columns
    length, names = clock.fitted or columns + 1, plan.centred and len(rows.numbers) > 0
    if rows.is_dense and clock.whole and counts[1]:
        for i in range(at(columns)):
            doubles[f.VALUE, i + at(1)] = rows.values[at(start) + i]
        return length
    for i in range(0, length, LANES):
        store(doubles, f.VALUE, i, load(doubles, f.ABSENT, i))
    for e in range(start, stop):
        key, value = e - start if rows.is_dense else rows.indices[at(e)], rows.values[at(e)]
        named = names and rows.numbers[at(e)]
        key += named * plan.n_features
        while named or value != 0.0:  # a named number's value, and then its presence
            i = slot = layout.slots[at(key)]
            if slot == 0:
                slot = clock.used if learns else len(layout.keys) - 1
                if learns:
                    layout.slots[at(key)], layout.keys[at(slot)] = slot, key
                    clock.used += 1
            if slot > columns:
                i, work.slots[at(length)], length = length, slot, length + 1
                if named:
                    doubles[f.CENTRE, at(i)] = centres[at(slot), 0]
                    counts[at(i)] = centres[at(slot), 1]
            if counts[at(i)] == 0.0 and learns:
                doubles[f.CENTRE, at(i)] = value
            doubles[f.VALUE, at(i)] = value
            key, value, named = key - plan.n_features, 1.0 * named, False
    for i in range(length, (length + LANES - 1) & -LANES):
        work.slots[at(one_by_one(i))], doubles[f.VALUE, at(i)] = len(layout.keys) - 1, 0.0
    return length


@inlined
def look_ahead(slots: Integers, table: Singles, indices: Integers, start: int, stop: int) -> None:
    """Start to load the records of the next row, and the slots of the one after it."""
    for e in range(stop, 2 * stop - start):
        if e + stop - start < len(indices):
            prefetch(slots, indices[at(one_by_one(e) + stop - start)])
        if e < len(indices):
            record = slots[at(indices[at(e)])] * table.shape[1]
            prefetch(table, record)
            for line in range(2 * LANES, table.shape[1], 2 * LANES):
                prefetch(table, record + line)


@inlined
def fetch(table: Singles, slots: Integers, panel: Singles, start: int, stop: int) -> None:
    """Copy the records of some positions into the panel."""
    for i in range(start, stop, LANES):
        for field in range(0, len(panel), LANES):
            lanes.gather(table, slots, panel, field, i)


@inlined
def put_back(table: Singles, slots: Integers, panel: Singles, start: int, stop: int) -> None:
    for i in range(start, stop, LANES):
        for field in range(0, len(panel), LANES):
            lanes.scatter(table, slots, panel, field, i)


@inlined
def put_back_centres(
    centres: Floats, slots: Integers, doubles: Floats, singles: Singles, start: int, stop: int
) -> None:
    for position in range(start, stop):
        i = at(one_by_one(position))
        if singles[f.COUNT, i] < np.inf:
            centres[at(slots[i]), 0], doubles[f.CENTRE, i] = doubles[f.CENTRE, i], 0.0
            centres[at(slots[i]), 1], singles[f.COUNT, i] = singles[f.COUNT, i], np.inf


@inlined
def standardize(
    work: Work, solution: Floats, length: int, age: float, coming: Floats
) -> tuple[float, bool]:
    """Write the inputs, and return least squares' sum and whether any of its cells is wild.

    The values of the ``coming`` row load meanwhile.
    """
    farthest = single(0.0)
    doubles, singles, solved, now = work.doubles, work.singles, double(0.0), eq.tally(age + 1.0)
    for i in range(0, length, LANES):
        prefetch(coming, i)
        value = load(doubles, f.VALUE, i) - load(doubles, f.CENTRE, i)
        scale = load(work.panel, f.SCALE, i)
        born = where(scale > 0.0, load(work.panel, f.BORN, i), eq.tally(age))
        reach = where(scale > 0.0, eq.reach(scale, load(work.panel, f.MASS, i)), eq.MOST_SCALE)
        inverse = 1.0 / where(scale > 0.0, scale, np.inf)
        deviation = eq.cut(where(value == value, value, 0.0), double(reach))
        store(doubles, f.INPUT, i, deviation * double(inverse))
        store(singles, f.INPUT, i, single(deviation))
        store(singles, f.INVERSE, i, inverse)
        store(singles, f.SPAN, i, greater(now - born, eq.tally(1.0)))
        if i < solution.shape[1]:
            cell = deviation + load(solution, f.DRIFT, i)
            solved += load(solution, f.SLOPE, i) * cell
            store(doubles, f.CELL, i, cell)
            farthest = greater(abs(single(value)) * inverse, farthest)
    return total(solved), total(where(farthest > eq.CUT, farthest, 0.0)) > 0.0


@inlined
def update(work: Work, solution: Floats, length: int, age: float) -> float:
    """Move the centres and scales, write the inputs to learn from, and return their squared norm.

    A scale is the mean size, weighted by size. A first deviation is its own scale.
    """
    doubles, singles, panel, norm = work.doubles, work.singles, work.panel, single(0.0)
    for i in range(0, length, LANES):
        deviation, value = load(singles, f.INPUT, i), single(load(doubles, f.VALUE, i))
        count = load(singles, f.COUNT, i) + 1.0
        move = double(deviation / count)
        store(singles, f.COUNT, i, count - where(value == value, single(0.0), 1.0))
        store(doubles, f.CENTRE, i, load(doubles, f.CENTRE, i) + move)
        if i < solution.shape[1]:
            store(solution, f.DRIFT, i, load(solution, f.DRIFT, i) + move)
        scale, size = load(panel, f.SCALE, i), abs(deviation)
        size = where(size > eq.LEAST_SCALE, size, 0.0)
        mass, first = load(panel, f.MASS, i) + size, eq.cut(deviation * eq.MOST_SCALE, 1.0)
        z = where(scale > 0.0, deviation * load(singles, f.INVERSE, i), first)
        store(singles, f.INPUT, i, z)
        born = where(scale > 0.0, single(0.0), eq.tally(age))  # it is averaged from its first row
        store(panel, f.BORN, i, greater(load(panel, f.BORN, i), born))
        scale += (size - scale) * (size / greater(mass, eq.LEAST_SCALE))
        store(panel, f.SCALE, i, lesser(scale, eq.MOST_SCALE))
        store(panel, f.MASS, i, mass)
        norm += z * z
    return total(norm)
