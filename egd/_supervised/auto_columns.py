"""The centre and scale of each input column, which ``"auto"`` estimates as it goes.

Estimates come from a survey of one row in many, so most steps only read them. A zero in a column
that is not centred is never looked at, and so a dense row and its sparse form give the same result.
"""

import math
from typing import NamedTuple

import numpy as np

from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import kernel, reduction
from egd._features.rows import Row

TINY, HUGE = 1e-150, 1e150  # the range of a scale, within which squares and products are safe

_MOST_CENTRED = 2**16
_FREQUENT = 0.7  # a column that is non-zero less often gains little from centring
_YOUNG = 6  # surveys of a column, before its own scale is believed over that of its fellows
_MEMORY = 256  # surveys
_ROUNDING = 1e-8  # a column that varies by less than this share of its centre is constant
_OUTLYING = 2 * math.pi  # scales from the centre; no round number, for discrete data to tie with

_COUNT, _MEAN, _VARIANCE = range(3)
_SURVEYS, _N_CENTRED, _POOLED, _RECURRENCE = range(4)


class Columns(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray  # TINY until the column is first met
    inverse: np.ndarray  # 1 / scale, since division is slow
    moments: np.ndarray  # of each column's non-zero values
    centred: np.ndarray  # a list of the columns whose centre is not 0
    totals: np.ndarray
    stationary: bool  # if false, no column's own scale is ever believed to be small

    @classmethod
    def of(cls, inverse: np.ndarray, *, centring: bool, stationary: bool) -> "Columns":
        """Start to estimate columns, whose inverse scales are to be kept in the given array."""
        n = len(inverse)
        centred = np.zeros(min(n, _MOST_CENTRED) if centring else 0, np.int64)
        scale, totals = np.full(n, TINY), np.array([0.0, 0.0, 0.0, 1.0])
        return cls(np.zeros(n), scale, inverse, np.zeros((n, 3)), centred, totals, stationary)

    def check(self) -> None:
        """Raise if restored arrays could lead `completed` outside its own."""
        count = self.totals[_N_CENTRED]
        if not 0 <= count <= len(self.centred) or not (self.scale > 0).all():
            raise ValueError("the count of centred columns or a column's scale is impossible")
        listed = self.centred[: int(count)]
        if len(np.unique(listed[(listed >= 0) & (listed < len(self.centre))])) != len(listed):
            raise ValueError("the centred columns include one that does not exist, or one twice")


@kernel
def is_active(columns: Columns, j: int, x: float) -> bool:
    """Say whether a value of column ``j`` takes part in a step."""
    return (x != 0.0) | (columns.centre[at(j)] != 0.0)


@kernel
def any_centred(columns: Columns) -> bool:
    return columns.totals[_N_CENTRED] > 0.0


@kernel
def recurrence(columns: Columns) -> float:
    """Return the chance that a column which is non-zero in one row is so in another."""
    return columns.totals[_RECURRENCE]


@kernel
def completed(columns: Columns, row: Row, indices: np.ndarray, values: np.ndarray) -> Row:
    """Return a row that lists its zeros in the centred columns too, built in the given arrays."""
    n_centred, length = int(columns.totals[_N_CENTRED]), len(row.values)
    if row.is_dense() or n_centred == 0:
        return row
    present = 0
    for k in range(length):
        present += columns.centre[at(row.column(k))] != 0.0
    if present == n_centred:
        return row
    scale = columns.scale  # whose sign marks the row's columns for a moment
    for k in range(length):
        indices[k], values[k] = row.column(k), row.values[k]
        scale[indices[k]] *= -1.0
    for j in columns.centred[:n_centred]:
        if scale[j] > 0.0:
            indices[length], values[length] = j, 0.0
            length += 1
    for k in range(len(row.values)):
        scale[indices[k]] *= -1.0
    return row.replaced(indices[:length], values[:length])


@kernel
def _set_scale(columns: Columns, j: int, scale: float) -> None:
    scale = min(max(scale, TINY), HUGE)
    columns.scale[at(j)], columns.inverse[at(j)] = scale, 1.0 / scale


@kernel
def _observe(columns: Columns, j: int, x: float) -> None:
    moments = columns.moments
    moments[j, _COUNT] += 1.0
    rate = 1.0 / min(moments[j, _COUNT], _MEMORY)
    change = min(max(x, -HUGE), HUGE) - moments[j, _MEAN]
    moments[j, _MEAN] += rate * change
    moments[j, _VARIANCE] += rate * ((1.0 - rate) * change * change - moments[j, _VARIANCE])


@kernel
def _estimate(columns: Columns, j: int, may_centre: bool) -> tuple[float, float]:
    """Return a column's centre and its root mean square distance from it."""
    mean, variance = columns.moments[j, _MEAN], columns.moments[j, _VARIANCE]
    surveys = columns.totals[_SURVEYS]
    frequency = columns.moments[j, _COUNT] / surveys
    if not may_centre or frequency <= _FREQUENT:
        return 0.0, math.sqrt(variance + mean * mean)
    mean, variance = frequency * mean, frequency * (variance + (1.0 - frequency) * mean * mean)
    # James and Stein's shrinkage: a mean that may be chance would only add noise.
    doubt, square = 3.0 * variance / min(surveys, _MEMORY), mean * mean
    centre = mean * (1.0 - doubt / square) if doubt < square else 0.0
    variance *= surveys / max(surveys - 1.0, 1.0)
    return centre, math.sqrt(variance + (mean - centre) ** 2)


@kernel
def survey(columns: Columns, row: Row) -> None:
    """Add a `completed` row to the estimates."""
    totals = columns.totals
    totals[_SURVEYS] += 1.0
    n_centred, n_young, log_sum = 0, 0, 0.0
    n_present, sightings = 0, 0.0
    for k in range(len(row.values)):
        j, x = row.column(k), row.values[k]
        if x != 0.0:
            n_present, sightings = n_present + 1, sightings + columns.moments[j, _COUNT]
            _observe(columns, j, x)
        if is_active(columns, j, x):
            centre, scale = _estimate(columns, j, n_centred < len(columns.centred))
            if centre != columns.centre[j]:  # memory that is never written to costs nothing
                columns.centre[j] = centre
            least = _ROUNDING * abs(centre)
            _set_scale(columns, j, max(scale, least))
            if centre != 0.0:
                columns.centred[n_centred] = j
                n_centred += 1
            if scale > max(least, TINY) and _is_young(columns, j):
                n_young, log_sum = n_young + 1, log_sum + math.log(scale)
    totals[_N_CENTRED] = n_centred
    if n_present and totals[_SURVEYS] > 1.0:
        chance = sightings / (n_present * (totals[_SURVEYS] - 1.0))
        totals[_RECURRENCE] += (chance - totals[_RECURRENCE]) / min(totals[_SURVEYS], _MEMORY)
    if n_young:
        totals[_POOLED] = math.exp(log_sum / n_young)
    # A scale that is small by chance would give its column a huge weight.
    for k in range(len(row.values)):
        j = row.column(k)
        if is_active(columns, j, row.values[k]) and _is_young(columns, j):
            _set_scale(columns, j, max(columns.scale[j], totals[_POOLED]))


@kernel
def _is_young(columns: Columns, j: int) -> bool:
    return not columns.stationary or columns.moments[j, _COUNT] <= _YOUNG


@kernel
def _is_outlying(columns: Columns, j: int, x: float) -> bool:
    return abs(x - columns.centre[at(j)]) > _OUTLYING * columns.scale[at(j)]


@reduction
def widen(columns: Columns, row: Row) -> bool:
    """Raise the scales that a row's values are far beyond, and say whether there were any."""
    found = 0
    for k in range(len(row.values)):
        found += _is_outlying(columns, row.column(k), row.values[k])
    if found:
        for k in range(len(row.values)):
            j, x = row.column(k), row.values[k]
            if _is_outlying(columns, j, x):
                _widen_one(columns, j, min(abs(x - columns.centre[at(j)]), HUGE))
    return found > 0


@kernel
def _widen_one(columns: Columns, j: int, distance: float) -> None:
    old = columns.scale[at(j)]
    if old == TINY:  # the column's first value
        _set_scale(columns, j, max(distance, columns.totals[_POOLED]))
        return
    # A wild value must still stand out, so that its column takes the blame for the error it causes.
    constant = old <= 2.0 * _ROUNDING * abs(columns.centre[j])
    scale = distance / 2.0 if constant else max(2.0 * old, 1e-6 * distance)
    _set_scale(columns, j, scale)
    # Surveys may miss a rare value, and must not then take the column for a constant.
    columns.moments[j, _VARIANCE] = max(columns.moments[j, _VARIANCE], (scale / 4.0) ** 2)


@kernel
def warm(columns: Columns, j: int) -> None:
    if any_centred(columns):
        prefetch(columns.centre, j)
    prefetch(columns.scale, j)
    prefetch(columns.inverse, j)
