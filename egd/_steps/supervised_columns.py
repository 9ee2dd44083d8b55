"""The centre and scale of each column, from surveys of a few rows."""

import math
from typing import Any

from egd._compile.intrinsics import at
from egd._compile.jit import kernel
from egd._features.rows import Row
from egd._steps.supervised_state import State
from egd._updaters.rule import Rule

OUTLYING = 8.0  # how many times a scale is far beyond it
WINDOW = 32  # observations that make a fair sample. Four windows make a long one
MEMORY = 300_000.0  # rows, after which steps get no smaller
LEAST_SPREAD = 3e-3  # of a column that is trusted without evidence, as a share of its centre
GIVEN_ROWS = 300.0  # that weights given by the user are worth


@kernel
def rms(old: float, new: float, count: float) -> float:
    """Return a running root mean square, without a square that could overflow."""
    larger = max(old, abs(new), 1e-300)
    old, new = old / larger, new / larger
    return larger * math.sqrt(old * old + (new * new - old * old) / count)


@kernel
def _invert(scale: float) -> float:
    return 1.0 / min(max(scale, 1e-150), 1e150)


@kernel
def completed(state: State, row: Row, indices: Any, values: Any) -> Row:
    """Return a row that lists its zeros in the frequent columns too, built in the given arrays."""
    frequent, length = state.columns.frequent, len(row.values)
    if row.is_dense() or state.pace[0].n_frequent == 0.0:
        return row
    for k in range(length):
        indices[k], values[k] = row.column(k), row.values[k]
        frequent[row.column(k)] *= -1  # marks the row's columns for a moment
    for k in range(int(state.pace[0].n_frequent)):
        j = state.listed[k]
        if frequent[j] == 1:
            indices[length], values[length] = j, 0.0
            length += 1
    for k in range(len(row.values)):
        frequent[row.column(k)] *= -1
    return row.replaced(indices[:length], values[:length])


@kernel
def survey(state: State, rule: Rule, row: Row) -> None:
    """Add a `completed` row to the estimates, and measure the weights that it activates."""
    columns, pace, rates = state.columns, state.pace[0], state.weights.rate
    width, outputs = len(columns.rate), len(state.sizes)
    gap = min(pace.age / WINDOW, 4 * WINDOW)
    # The gaps are irregular, so that periodic data is not always met in the same phase.
    pace.wait = int(gap * (pace.surveys * 0.6180339887498949 % 1.0))
    now = pace.surveys = pace.surveys + 1.0
    least_rate = 1.0 / math.sqrt(min(OUTLYING * OUTLYING * (pace.age + pace.prior), MEMORY))
    per_unit = 1.0 / pace.unit if pace.unit > 1e-300 else 0.0
    n_frequent, firsts, logs, active, total, squares = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(len(row.values)):
        j, x = row.column(k), row.values[k]
        was = columns.frequent[j] == 1
        if x == 0.0 and not was:
            continue
        due = columns.due[j]  # gains on the clock if the column is in over half of the rows
        if x != 0.0:
            due = columns.due[j] = min(max(due, now - 1.0) + 2.0, now + 4 * WINDOW)
        frequent = due > now if was else 2.0 * (due - now) >= min(now, WINDOW)
        frequent &= n_frequent < len(state.listed)
        centred = frequent & state.centring
        if frequent != was:
            columns.frequent[j], columns.centre[j] = frequent, x * centred
            columns.sightings[j], columns.inverse[j] = 0, 0.0
            for r in range(outputs):
                rates[r * width + j] = 0.0
        if frequent:
            state.listed[n_frequent] = j
            n_frequent += 1
        elif x == 0.0:
            continue
        elif columns.sightings[j] == 0:
            firsts, logs = firsts + 1.0, logs + math.log(abs(x))
        inverse, trusted = _measure(state, j, min(max(x, -1e300), 1e300), centred)
        if inverse == 0.0:
            continue
        active += 1.0
        for r in range(outputs):
            i = r * width + j
            size = abs(rule.value(i))
            trusted = min(max(trusted, size * per_unit), inverse)  # a large weight is evidence
            rates[i] = max(rates[i], least_rate) if rates[i] > 0.0 else 0.0
            size = min(size / inverse, 1e150)
            total, squares = total + size, squares + size * size
            if state.adapts_magnitude:
                rule.set_unit(i, trusted)
        columns.inverse[j], columns.trusted[j] = inverse, trusted
    pace.n_frequent = n_frequent
    if firsts:
        old = math.log(pace.typical) if pace.typical else logs / firsts
        pace.typical = math.exp(old + (logs / firsts - old) / min(now, WINDOW))
    count = min(now, max(WINDOW / max(pace.active, 1.0), 1.0))
    pace.active += (active - pace.active) / count
    pace.total += (total / outputs - pace.total) / count
    pace.norm = rms(pace.norm, math.sqrt(squares / outputs), count)


@kernel
def _measure(state: State, j: int, x: float, centred: bool) -> tuple[float, float]:
    """Move a column's centre, and return its new inverse scale, as measured and as trusted."""
    columns, pace = state.columns, state.pace[0]
    seen, centre = columns.sightings[j] + 1, columns.centre[j]
    inverse, trusted = columns.inverse[j], columns.trusted[j]
    low, high = (x, x) if seen % WINDOW == 1 else (min(columns.low[j], x), max(columns.high[j], x))
    columns.sightings[j], columns.low[j], columns.high[j] = seen, low, high
    z, count = x - centre, min(seen, pace.age + WINDOW)
    if inverse == 0.0:
        if z != 0.0:  # a rare column's first value may be small by chance
            inverse = trusted = _invert(max(abs(z), 0.0 if columns.frequent[j] else pace.typical))
    else:
        if seen > 2 and abs(z) * inverse > WINDOW:
            z = math.copysign(WINDOW / inverse, z)
        u = min(abs(z) * inverse, 1e150)
        factor = 1.0 / math.sqrt(1.0 + (u * u - 1.0) / max(count - centred, 2.0))
        inverse, trusted = min(max(inverse * factor, 1e-150), 1e150), trusted * factor
    centre += z / count if centred else 0.0
    if seen % WINDOW == 0:  # a whole window in a narrow range: the column has changed
        middle = (low + high) / 2.0 * centred
        reach = max(high - middle, middle - low)
        if 1e-9 * abs(middle) < reach < max(1.0 / inverse, abs(middle - centre)) * 2.0 / OUTLYING:
            centre, inverse = middle, _invert(reach)
            trusted = inverse if seen <= 4 * WINDOW else trusted
    columns.centre[j] = centre
    if trusted * LEAST_SPREAD * abs(centre) > 1.0:
        trusted = _invert(LEAST_SPREAD * abs(centre))
    return inverse, trusted


@kernel
def meet(state: State, rule: Rule, start: int, row: Row, gradient: float) -> None:
    """Give new columns a scale and one output's new weights a rate, and widen scales as needed."""
    columns, pace, rates = state.columns, state.pace[0], state.weights.rate
    first_rate = 1.0 / math.sqrt(1.0 + gradient * gradient)
    for k in range(len(row.values)):
        j, i = at(row.column(k)), at(start + row.column(k))
        z, inverse = abs(row.values[k] - columns.centre[j]), columns.inverse[j]
        if (rates[i] > 0.0) & (z * inverse <= OUTLYING):
            continue
        if z == 0.0 or 0.0 < z * inverse < 1e-9:  # rounding must not decide when a weight starts
            continue
        if inverse == 0.0:
            scale = max(z, 0.0 if columns.frequent[j] else pace.typical)
            columns.inverse[j] = _invert(scale)
            columns.trusted[j] = _invert(max(scale, LEAST_SPREAD * abs(columns.centre[j])))
        elif start == 0 and z * inverse > OUTLYING:  # by a bounded factor, as it may be a fluke
            inverse = max(min(inverse / 2.0, columns.trusted[j]), OUTLYING / z, 1e-150)
            columns.inverse[j], columns.trusted[j] = inverse, min(columns.trusted[j], inverse)
        if rates[i] > 0.0:
            continue
        # Among many columns, some seem to have a tiny scale until each has been seen a few times.
        if not columns.frequent[j] or columns.sightings[j] >= math.log1p(pace.active):
            rates[i] = first_rate
            if state.given and (rule.value(i) != 0.0 or pace.prior * columns.frequent[j] > 0.0):
                rates[i] = 1.0 / math.sqrt(1.0 + gradient * gradient + GIVEN_ROWS)
