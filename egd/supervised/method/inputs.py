"""From a row to standardised inputs."""

import numpy as np

from egd._intrinsics import at, one_by_one, prefetch
from egd._jit import inlined, reduction
from egd._types import Floats, Record
from egd.features.rows import Rows
from egd.supervised.method.equations import (
    CUT,
    HUGE,
    LEAST_TOKEN,
    MOST_TOKEN,
    TINY,
    WILD,
    cut,
    rescaled,
    span,
)
from egd.supervised.method.state import (
    BORN,
    CENTRE,
    DRIFT,
    HEADER,
    LANES,
    MASS,
    PACE,
    SCALE,
    SLOPE,
    Given,
    Layout,
    Plan,
    Singles,
    Work,
)


@inlined
def is_finite(values: Floats, start: int, stop: int) -> bool:
    finite = 0  # a count vectorises better than a flag
    for e in range(at(start), at(stop)):
        finite += abs(values[e]) < np.inf
    return finite == stop - start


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
    """Put a row's values in their positions, and return how many positions there are.

    A new key gets a slot if it ``admits`` them, and otherwise reads one that is still blank.
    """
    clock, start, stop = layout.clock[0], rows.bounds[at(t)], rows.bounds[at(t + 1)]
    length, values = clock.columns + 1, work.values
    values[0] = plan.intercept
    if rows.is_dense and clock.whole:
        for i in range(clock.columns):
            values[at(i + 1)] = rows.values[at(start + i)]
        return length
    for i in range(1, length):
        values[at(i)] = np.nan if work.named[at(i)] else 0.0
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
            if slot > clock.columns:
                position, length = length, length + 1
                work.slots[at(position)], work.named[at(position)] = slot, named
            values[at(position)] = value
            key, value, named = key - plan.n_features, 1.0 * named, False
    return length


@inlined
def look_ahead(layout: Layout, table: Singles, rows: Rows, t: int) -> None:
    """Start to load the records of the next row, and the slots of the one after it."""
    last = len(rows.bounds) - 1
    start, stop = rows.bounds[at(t + 1)], rows.bounds[at(min(t + 2, last))]
    for e in range(at(start), at(stop)):
        prefetch(table, layout.slots[at(rows.indices[e])] * table.shape[2])
    for e in range(at(stop), at(rows.bounds[at(min(t + 3, last))])):
        prefetch(layout.slots, rows.indices[e])


@reduction
def read_columns(columns: Floats, work: Work, count: int, age: float) -> tuple[float, float, int]:
    """Standardise the columns. Return their norm, least squares' sum, and how many are wild."""
    norm, fitted, wild, whole = 0.0, 0.0, 0, np.float32(span(age, 0.0))
    for i in range(at(count)):
        deviation = work.values[i] - columns[CENTRE, i]
        known = (deviation == deviation) & (columns[PACE, i] < 1.0)
        deviation = cut(deviation, HUGE) if known else 0.0
        scale = columns[SCALE, i]
        scale = scale if scale > 0.0 else abs(deviation) + TINY
        z = cut(deviation / scale, CUT)
        wild += abs(deviation) > WILD * scale
        work.deviations[i], work.scales[i] = cut(deviation, WILD * scale), scale
        work.inputs[i], work.singles[i], work.spans[i] = z, z, whole
        norm += z * z
        fitted += columns[SLOPE, i] * (z * scale + columns[DRIFT, i])
    return norm, fitted, wild


@reduction
def learn_columns(columns: Floats, work: Work, count: int) -> None:
    """Move the columns' centres and scales. A column's first value is its first centre."""
    for i in range(at(count)):
        size = abs(work.inputs[i]) * work.scales[i]
        mass = columns[MASS, i] + size
        columns[MASS, i], columns[SCALE, i] = mass, rescaled(columns[SCALE, i], mass, size)
    for i in range(at(count)):
        value, pace, centre = work.values[i], columns[PACE, i], columns[CENTRE, i]
        present, step = value == value, work.deviations[i] * pace
        columns[CENTRE, i] = cut(value, HUGE) if present & (pace == 1.0) else centre + step
        columns[PACE, i] = pace / (1.0 + pace * present)
        columns[DRIFT, i] += step


@inlined
def read_tokens(
    table: Singles,
    centres: Floats,
    totals: Record,
    work: Work,
    first: int,
    length: int,
    learns: bool,
) -> float:
    """Standardise the tokens, and move their statistics if it ``learns``. Return their norm."""
    norm, age = 0.0, totals.age
    for position in range(first, length):
        i = at(one_by_one(position))
        slot, deviation = at(work.slots[i]), work.values[i]
        if work.named[i]:
            deviation = (deviation - centres[slot, 0]) if centres[slot, 1] else 0.0
        deviation = cut(deviation, MOST_TOKEN) if abs(deviation) > LEAST_TOKEN else 0.0
        old, mass = np.float64(table[slot, SCALE]), np.float64(table[slot, MASS])
        scale, born = (old, table[slot, BORN]) if mass else (abs(deviation) + TINY, np.float32(age))
        z = 1.0 if deviation == scale else cut(deviation / scale, CUT)
        work.inputs[i], work.singles[i], work.scales[i] = z, z, scale
        work.spans[i] = span(age, np.float64(born))
        norm += z * z
        if learns:
            size = abs(z) * scale
            table[slot, MASS], table[slot, BORN] = mass + size, born
            if size != old:
                table[slot, SCALE] = rescaled(old, mass + size, size)
            if work.named[i]:
                count = centres[slot, 1] = centres[slot, 1] + 1.0
                step = cut(deviation, WILD * scale) / count
                centres[slot, 0] += step if count > 1.0 else cut(work.values[i], HUGE)
    for i in range(length, (length + LANES - 1) & -LANES):
        work.inputs[at(one_by_one(i))], work.singles[at(i)], work.spans[at(i)] = 0.0, 0.0, 1.0
    return norm


@inlined
def exchange(table: Singles, panel: Singles, work: Work, first: int, stop: int, back: bool) -> None:
    """Copy the tokens' weights to the panel, beside the columns', or ``back`` again."""
    for field in range(len(panel)):
        for position in range(first, stop):
            i = at(one_by_one(position))
            if back:
                table[at(work.slots[i]), at(HEADER + field)] = panel[at(field), i]
            else:
                panel[at(field), i] = table[at(work.slots[i]), at(HEADER + field)]
