"""The centre and scale of each column, from surveys of a few rows.

A column in over half of the rows is *frequent*, and is centred. Any other is scaled by its values
that are not 0, and costs a sparse row nothing while it is absent.
"""

import math
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method, reduction
from egd.features.rows import Row
from egd._state import records

SURVEY_THINNING = 32.0  # the longest gap between surveys is the age over this ...
LONGEST_GAP = 128.0  # ... but at most this many rows
FREQUENT_LEAD = 16.0  # surveys with a column, beyond those without it, that make it frequent
FREQUENT_MEMORY = 128.0  # the most that this lead grows to
YOUNG_SIGHTINGS = 4.0  # up to which a frequent column's scale may be tiny by chance
TYPICAL_MEMORY = 32.0  # surveys that the typical first value of a rare column is taken over
ACTIVE_SAMPLE = 32.0  # entries that the width of a usual row, or its weights, are measured on
RESTART_WORTH = 32.0  # surveys, that a centre and a scale count for after a restart
SURVEY_CLIP = 32.0  # scales, that one value counts for in a survey
OUTLYING = 8.0  # a value this many scales out doubles the scale at once
WINDOW = 32.0  # surveys in a row, whose range can show that a column has changed
NARROW = 0.25  # a window within this share of the scale is narrow. It becomes the scale ...
NARROW_SHARE = 0.5  # ... once this share of the column's windows have been narrow in a row ...
MOST_NARROW_WINDOWS = 16.0  # ... or this many

RARE, FREQUENT, YOUNG = range(3)  # the kinds of column. A young one is frequent too

_RESOLUTION = 1e-9  # a spread below this share of the centre may be rounding
_MOST_FREQUENT = 2**16


@kernel
def survey_gap(age: float, surveys: float) -> float:
    """Return the rows to skip. Gaps are irregular, so that no period is always met in one phase."""
    return int(min(age / SURVEY_THINNING, LONGEST_GAP) * (surveys * 0.6180339887498949 % 1.0))


@kernel
def _invert(scale: float, centre: float) -> float:
    return 1.0 / min(max(scale, _RESOLUTION * abs(centre), 1e-150), 1e150)


class _Fields(NamedTuple):
    centre: np.ndarray  # this and the next seven have an entry for each column
    inverse: np.ndarray  # 1 / the scale, or 0 until there is one
    low: np.ndarray  # this and the next are over the current window of surveys
    high: np.ndarray
    due: np.ndarray  # the survey at which the column stops being frequent, unless it comes again
    sightings: np.ndarray  # in surveys
    frequent: np.ndarray  # the kind
    narrow: np.ndarray  # how many windows in a row were far narrower than the scale
    listed: np.ndarray  # the frequent columns, which a step visits even where a row has a 0
    clock: np.ndarray  # one record
    indices: np.ndarray  # this and the next are scratch for a completed row
    values: np.ndarray
    changed: np.ndarray  # scratch: the columns that `survey` reports
    centring: bool


class Standardizer(_Fields):
    __slots__ = ()
    saved, by_column = _Fields._fields[:10], ("centre",)

    @classmethod
    def of(cls, centre: np.ndarray, inverse: np.ndarray, centring: bool) -> "Standardizer":
        """Return a fresh one. Its arrays are all zeros, which take no memory until used."""
        width = len(centre)
        clock = records(
            1,
            age=0,  # rows since the last restart
            wait=0,  # rows until the next survey
            surveys=0,
            n_frequent=0,
            typical=0,  # the geometric mean of the rare columns' first values
            active=0,  # the number of columns with a scale in a usual row
        )
        low, high, due, values = (np.zeros(width) for _ in range(4))
        counts = np.zeros(width, np.int32), np.zeros(width, np.int8), np.zeros(width, np.int8)
        listed = np.zeros(min(width, _MOST_FREQUENT), np.int64)
        scratch = np.zeros(width, np.int64), values, np.zeros(width, np.int64)
        return cls(centre, inverse, low, high, due, *counts, listed, clock, *scratch, centring)

    @reduction
    def surprises(self, row: Row) -> int:
        """Count the cells that are outlying, or that are the first to show a column's scale."""
        count = 0
        for k in range(len(row.values)):
            j = at(row.column(k))
            z, inverse = row.values[k] - self.centre[j], self.inverse[j]
            count += (abs(z * inverse) > OUTLYING) | ((inverse == 0.0) & (z != 0.0))
        return count

    @method
    def completed(self, row: Row) -> Row:
        """Return a row that lists its zeros in the frequent columns too."""
        frequent, length = self.frequent, len(row.values)
        if row.is_dense() or self.clock[0].n_frequent == 0.0:
            return row
        for k in range(length):
            self.indices[k], self.values[k] = row.column(k), row.values[k]
            frequent[row.column(k)] *= -1  # marks the row's columns for a moment
        for k in range(int(self.clock[0].n_frequent)):
            j = self.listed[k]
            if frequent[j] > 0:
                self.indices[length], self.values[length] = j, 0.0
                length += 1
        for k in range(len(row.values)):
            frequent[row.column(k)] *= -1
        return row.replaced(self.indices[:length], self.values[:length])

    @method
    def widen(self, row: Row) -> None:
        """Give new columns a scale, and double that of an outlying value, which may be a fluke."""
        for k in range(len(row.values)):
            j = at(row.column(k))
            z, inverse = abs(row.values[k] - self.centre[j]), self.inverse[j]
            if inverse == 0.0 and z != 0.0:
                self.inverse[j] = self.first_inverse(j, z)
            elif z * inverse > OUTLYING:
                self.inverse[j] = max(inverse / 2.0, OUTLYING / z, 1e-150)

    @method
    def first_inverse(self, j: int, z: float) -> float:
        """Return a first inverse scale. A rare column's first value may be small by chance."""
        if self.centre[j] != 0.0:
            return _invert(z, self.centre[j])
        return _invert(max(z, self.clock[0].typical), 0.0)

    @method
    def restart(self) -> None:
        """Survey every row again for a while, and let the estimates move as young ones do."""
        self.clock[0].age = self.clock[0].wait = 0.0

    @method
    def forget(self, j: int) -> None:
        """Start a column's scale afresh, and survey the next row."""
        self.inverse[j], self.sightings[j], self.clock[0].wait = 0.0, 1, 0.0

    @method
    def survey(self, row: Row) -> int:
        """Count a `completed` row, and add it to the estimates if a survey is due.

        Return how many columns have become frequent or ceased to be, as listed in ``changed``.
        """
        clock = self.clock[0]
        clock.age += 1.0
        clock.wait -= 1.0
        if clock.wait >= 0.0:
            return 0
        clock.wait = survey_gap(clock.age, clock.surveys)
        now = clock.surveys = clock.surveys + 1.0
        n_frequent, n_changed, firsts, logs, active = 0, 0, 0.0, 0.0, 0.0
        for k in range(len(row.values)):
            j, x = at(row.column(k)), row.values[k]
            was = self.frequent[j] != RARE
            if x == 0.0 and not was:
                continue
            due = self.due[j]  # gains on the clock if the column is in over half of the rows
            if x != 0.0:
                due = self.due[j] = min(max(due, now - 1.0) + 2.0, now + FREQUENT_MEMORY)
            frequent = due > now if was else due - now >= min(now / 2.0, FREQUENT_LEAD)
            frequent &= n_frequent < len(self.listed)
            centred = frequent & self.centring
            if frequent != was:
                self.frequent[j], self.centre[j] = RARE, x * centred
                self.inverse[j] *= self.sightings[j] > 0  # a scale from surveys is a fair start
                self.sightings[j] = 0
                self.changed[n_changed] = j
                n_changed += 1
            if frequent:
                self.frequent[j] = YOUNG if self.sightings[j] < YOUNG_SIGHTINGS else FREQUENT
                self.listed[n_frequent] = j
                n_frequent += 1
            elif x == 0.0:
                continue
            elif self.sightings[j] == 0:
                firsts, logs = firsts + 1.0, logs + math.log(abs(x))
            active += self.measure(j, min(max(x, -1e300), 1e300), centred)
        clock.n_frequent = n_frequent
        if firsts:
            old = math.log(clock.typical) if clock.typical else logs / firsts
            clock.typical = math.exp(old + (logs / firsts - old) / min(now, TYPICAL_MEMORY))
        clock.active += (active - clock.active) / min(now, self.sample())
        return n_changed

    @method
    def sample(self) -> float:
        """Return how many rows make a fair sample of entries."""
        return max(ACTIVE_SAMPLE / max(self.clock[0].active, 1.0), 1.0)

    @method
    def measure(self, j: int, x: float, centred: bool) -> bool:
        """Add one value to a column's centre and scale, and say whether it has a scale now."""
        seen = int(min(self.sightings[j] + 1.0, self.clock[0].age + RESTART_WORTH, 2.0**30))
        centre, inverse = self.centre[j], self.inverse[j]
        phase = seen % int(WINDOW)
        low, high = (x, x) if phase == 1 else (min(self.low[j], x), max(self.high[j], x))
        self.sightings[j], self.low[j], self.high[j] = seen, low, high
        z = x - centre
        if inverse == 0.0:
            inverse = self.first_inverse(j, abs(z)) if z != 0.0 else 0.0
        else:
            if seen > 2 and abs(z) * inverse > SURVEY_CLIP:
                z = math.copysign(SURVEY_CLIP / inverse, z)
            u = min(abs(z) * inverse, 1e150)
            count = max(seen - centred, 2.0)
            inverse *= math.sqrt(count / (count - 1.0 + u * u))
            inverse = min(max(inverse, 1e-150), 1e150)
        centre += z / seen if centred else 0.0
        if phase == 0 and inverse:
            middle = (low + high) / 2.0 * centred
            reach = max(high - middle, middle - low)
            narrow = _RESOLUTION * abs(middle) < reach < NARROW / inverse
            self.narrow[j] = self.narrow[j] + 1 if narrow else 0
            if self.narrow[j] >= min(NARROW_SHARE * seen / WINDOW, MOST_NARROW_WINDOWS):
                centre, inverse, self.narrow[j] = middle, _invert(reach, middle), 0
        self.centre[j], self.inverse[j] = centre, inverse
        return inverse != 0.0

    def absorb(self, other: "Standardizer", order: np.ndarray, whole: bool) -> None:
        """Take another's estimates: all of them, or the scales of rare columns new here."""
        if whole:
            for name in self.saved[:8]:
                getattr(self, name)[:] = getattr(other, name)[order]
            self.clock[:] = other.clock
            self.listed[: int(self.clock[0].n_frequent)] = np.flatnonzero(self.frequent)
        else:
            unseen = (self.inverse == 0) & (self.frequent == RARE) & (other.frequent[order] == RARE)
            np.copyto(self.inverse, other.inverse[order], where=unseen)

    def check(self) -> None:
        count = self.clock[0].n_frequent
        listed = self.listed[: int(count)] if 0 <= count <= len(self.listed) else [-1]
        matches = np.array_equal(np.sort(listed), np.flatnonzero(self.frequent))
        if not matches or self.frequent.max() > YOUNG or self.frequent.min() < RARE:
            raise ValueError("the list of frequent columns does not match the columns")
