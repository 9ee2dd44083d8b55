"""Bayesian least squares on a stream that has shown few distinct columns.

Its prior is EG's: each weight has a variance of its own, which is learned, so that a large weight
is free and a small one is held near 0. The equations are in ``docs/supervised-method.md``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method, reduction
from egd.features.rows import Row
from egd._state import aligned_zeros, records
from egd.supervised.steps.base import Task
from egd.supervised.steps.errors import LINK_UNIT
from egd.supervised.steps.layouts import Layout
from egd.supervised.steps.standardizer import Standardizer

MOST_COLUMNS = 128  # beyond which it leaves the committee for good

LEAST_CURVATURE = 0.5  # through a link, as a share of the error over 1 plus the score's size
POOLING = 0.5  # weights' worth of the common variance, in each weight's own
NOISE_ROWS = 0.1  # rows' worth of belief that the response is all noise
LEVERAGE = 32.0  # a row with a cell this many scales out is left out
EVERY_ROW = 48.0  # rows for each column, that are all used. Later ones are sampled ...
SAMPLE_COST = 300.0  # ... with gaps of up to the square of the columns over this
SOLVE_GROWTH = 0.02  # of the rows, after which it solves again. That share grows ...
SETTLING = 8.0  # ... by as much again in so many rows for each column ...
MOST_SOLVE_GROWTH = 0.1  # ... up to this
SOLVE_GAP = 0.1  # rows for each pair of columns, between solutions after a late restart

_LEAST_RIDGE = 1e-10  # for each row, so that collinear columns stay solvable


class _Fields(NamedTuple):
    solution: np.ndarray  # for each weight of the table
    outputs: np.ndarray  # a record for each
    means: np.ndarray  # for each output and place. Place 0 is the response's
    moments: np.ndarray  # for each output: the centred sums of products, as `_cell` lays them out
    priors: np.ndarray  # for each output and place: the weight's variance, or 0 until it is solved
    places: np.ndarray  # for each column of the table, or 0 if it has not come
    columns: np.ndarray  # the column in each place
    taken: np.ndarray  # one number: how many places are taken, or 0 once there were too few
    cells: np.ndarray  # this and the next three are scratch
    vector: np.ndarray
    factors: np.ndarray
    matrix: np.ndarray
    has_link: bool
    l2: float


class LeastSquares(_Fields):
    __slots__ = ()
    saved = _Fields._fields[:8]
    by_weight, by_output = ("solution",), _Fields._fields[1:5]
    by_column = ("places",)

    @classmethod
    def of(cls, task: Task, serves: bool) -> "LeastSquares":
        layout = task.layout
        n = min(layout.width - layout.intercept, MOST_COLUMNS) * serves + 1
        outputs = records(
            layout.height,
            seen=0,  # rows in all
            life=0,  # rows since the last restart
            wait=0,  # rows until the next is sampled
            gap=0,  # the mean of that wait
            due=0,  # the life at which it next solves
            rows=0,  # that were sampled
            sampled=0,  # the sum of their sample weights
            weight=0,  # the sum of those times their curvatures
            noise=0,  # the variance of a residual, in standard units, or 0 until it is solved
        )
        return cls(
            aligned_zeros(layout.n_weights() * serves),
            outputs,
            np.zeros(layout.height * n),
            np.zeros(layout.height * _cell(n, 0)),
            np.zeros(layout.height * n),
            np.zeros(layout.width * serves, np.uint8),
            np.zeros(n, np.int64),
            np.array([serves], np.int64),
            np.zeros(n),
            np.zeros(n),
            np.zeros(n),
            np.zeros(_cell(n, 0)),
            task.loss.has_link,
            task.l2,
        )

    @property
    def is_empty(self) -> bool:
        return not len(self.solution)

    @method
    def serves(self) -> bool:
        return self.taken[0] > 0

    @method
    def is_due(self, g: int) -> bool:
        """Count one of a group's rows, and say whether to sample it."""
        state = self.outputs[g]
        state.seen += 1.0
        state.life += 1.0
        state.wait -= 1.0
        if state.wait >= 0.0:
            return False
        n = self.taken[0]
        state.gap = min(max(state.seen / (EVERY_ROW * n) - 1.0, 0.0), int(n * n / SAMPLE_COST))
        state.wait = int((2.0 * state.gap + 1.0) * (state.seen * 0.6180339887498949 % 1.0))
        return True

    @method
    def read(self, row: Row, scales: Standardizer) -> bool:
        """Put a row's cells in their places, and say whether it can be used."""
        for place in range(len(self.cells)):
            self.cells[place] = 0.0
        for k in range(len(row.values)):
            j, x = at(row.column(k)), row.values[k]
            if x != 0.0 and self.places[j] == 0:
                if self.taken[0] == len(self.columns):
                    self.taken[0] = 0
                    return False
                self.places[j], self.columns[self.taken[0]] = self.taken[0], j
                self.taken[0] += 1
            self.cells[self.places[j]] = x
        usable = True
        for place in range(1, self.taken[0]):
            j = at(self.columns[place])
            usable &= abs(self.cells[place] - scales.centre[j]) * scales.inverse[j] <= LEVERAGE
        return usable

    @method
    def add(
        self, layout: Layout, r: int, g: int, response: float, curvature: float, weight: float
    ) -> None:
        """Add the row that was just `read` to an output's moments."""
        state, n, size = self.outputs[r], self.taken[0], len(self.cells)
        weight *= self.outputs[g].gap + 1.0
        if self.has_link:  # whose early rows were linearised at poor scores
            weight *= math.sqrt(self.outputs[g].life)
        state.sampled += weight
        weight *= curvature
        if not 1e-150 < weight < 1e150:
            return
        state.rows += 1.0
        state.weight += weight
        share, self.cells[0] = weight / state.weight * layout.intercept, response
        for place in range(n):
            self.vector[place] = self.cells[place] - self.means[r * size + place]
            self.means[r * size + place] += share * self.vector[place]
        _add_outer(self.moments[r * _cell(size, 0) :], self.vector[:n], weight * (1.0 - share))

    @method
    def solve_if_due(self, layout: Layout, g: int, span: int) -> None:
        state, n = self.outputs[g], self.taken[0]
        if state.life < state.due:
            return
        growth = min(SOLVE_GROWTH * (1.0 + state.life / (SETTLING * n)), MOST_SOLVE_GROWTH)
        state.due = state.life + max(growth * state.life, self.least_gap(g))
        for r in range(g, g + span):
            if self.outputs[r].rows and not self.solve(layout, r):
                self.restart(layout, r)

    @method
    def least_gap(self, r: int) -> float:
        """Return the rows between solutions late in a stream, even after a restart."""
        return min(SOLVE_GROWTH * self.outputs[r].seen, SOLVE_GAP * self.taken[0] * self.taken[0])

    @method
    def solve(self, layout: Layout, r: int) -> bool:
        """Solve in standard units, and take one step of the prior. Say if all is finite."""
        state, n, size = self.outputs[r], self.taken[0], len(self.cells)
        moments, means, priors = (
            self.moments[r * _cell(size, 0) :],
            self.means[r * size :],
            self.priors[r * size :],
        )
        matrix, factors, ridges, rows = self.matrix, self.factors, self.cells, state.rows
        for a in range(n):
            variance = moments[_cell(a, a)] / state.weight
            varies = variance > max(1e-18 * means[a] * means[a], 1e-290)
            factors[a] = 1.0 / math.sqrt(variance) if varies else 0.0
        if self.has_link:
            factors[0] = 1.0 / LINK_UNIT
        for a in range(n):
            start, factor = _cell(a, 0), factors[a] * (rows / state.weight)
            for b in range(a + 1):
                matrix[at(start + b)] = moments[at(start + b)] * factor * factors[b]
        noise = state.noise if state.noise else 1.0
        if self.has_link:  # whose responses agree with its own scores, and so hide the noise
            noise = max(state.noise, state.sampled / state.weight / (LINK_UNIT * LINK_UNIT))
        for a in range(1, n):
            priors[a] = priors[a] if priors[a] else 1.0 / (n - 1)
            ridges[a] = max(noise / priors[a], _LEAST_RIDGE * rows)
            ridges[a] += self.l2 * state.sampled * factors[a] * factors[a] * (rows / state.weight)
            matrix[_cell(a, a)] += ridges[a]
        _sweep(matrix, self.vector[:n])
        residuals, used, squares = matrix[0], 0.0, 0.0
        for a in range(1, n):
            w = matrix[_cell(a, 0)]
            residuals -= ridges[a] * w * w
            ridges[a] = max(1.0 + matrix[_cell(a, a)] * ridges[a], 0.0)  # its degree of freedom
            used, squares = used + ridges[a], squares + w * w
        freedom = max(rows - used - layout.intercept, 0.0) + NOISE_ROWS
        state.noise = (max(residuals, 0.0) + NOISE_ROWS) / freedom
        pool, intercept = (squares + 1.0 / max(n - 1, 1)) / (used + 1.0), means[0]
        for a in range(1, n):
            w = matrix[_cell(a, 0)]
            priors[a] = (w * w + POOLING * pool) / (ridges[a] + POOLING)
            w = w * factors[a] / factors[0] if factors[0] else 0.0
            self.solution[layout.position(r, self.columns[a])] = w
            intercept -= w * means[a]
        if layout.intercept:
            self.solution[layout.position(r, layout.width - 1)] = intercept
        return abs(intercept) + residuals < 1e300

    @method
    def restart(self, layout: Layout, r: int) -> None:
        state, size = self.outputs[r], len(self.cells)
        state.life = state.rows = state.sampled = state.weight = state.noise = 0.0
        state.due = self.least_gap(r)
        for a in range(self.taken[0]):
            self.clear(layout, r, a)
        for a in range(size):
            self.means[r * size + a] = 0.0

    @method
    def clear(self, layout: Layout, r: int, a: int) -> None:
        """Clear one place of an output. For place 0, that includes the intercept."""
        size = len(self.cells)
        for b in range(size):
            self.moments[r * _cell(size, 0) + _cell(a, b)] = 0.0
        self.priors[r * size + a] = 0.0
        if a or layout.intercept:
            self.solution[layout.position(r, self.columns[a] if a else layout.width - 1)] = 0.0

    @method
    def forget(self, layout: Layout, r: int, j: int) -> None:
        """Go on as if a column had always been at its mean."""
        a: Any = np.int64(self.places[j])
        if a:
            if layout.intercept:
                change = self.solution[layout.position(r, j)] * self.means[r * len(self.cells) + a]
                self.solution[layout.position(r, layout.width - 1)] += change
            self.clear(layout, r, a)

    def reset(self) -> None:
        """Restart every output."""
        for array in self.solution, self.means, self.moments, self.priors:
            np.copyto(array, 0.0, where=array != 0)
        for name in "life", "due", "rows", "sampled", "weight", "noise":
            self.outputs[name] = 0.0

    def absorb(self, other: "LeastSquares", order: np.ndarray, outputs: int) -> None:
        """Pool another's moments with these. ``order`` has its column for each column here."""
        own = np.argsort(order)[other.columns[1 : other.taken[0]]] if other.serves() else None
        if own is None or not self.serves():
            self.taken[0] = 0
            return
        new, taken, size = own[self.places[own] == 0], int(self.taken[0]), len(self.cells)
        if taken + len(new) > size:
            self.taken[0] = 0
            return
        self.places[new], self.columns[taken : taken + len(new)] = taken + np.arange(len(new)), new
        self.taken[0] += len(new)
        places, n = np.r_[0, self.places[own]].astype(np.int64), len(own) + 1
        for r in np.flatnonzero(other.outputs["weight"][:outputs]):
            means, moments = np.zeros(size), np.zeros((size, size))
            a, b = np.tril_indices(n)
            triangle = other.moments.reshape(len(other.outputs), -1)[r, : len(a)]
            means[places] = other.means.reshape(-1, size)[r, :n]
            moments[places[a], places[b]] = moments[places[b], places[a]] = triangle
            mine, theirs = self.outputs["weight"][r], other.outputs["weight"][r]
            apart, share = means - self.means.reshape(-1, size)[r], theirs / (mine + theirs)
            moments += np.outer(apart, apart) * mine * share
            self.moments.reshape(len(self.outputs), -1)[r] += moments[np.tril_indices(size)]
            self.means.reshape(-1, size)[r] += share * apart
        for name in "seen", "life", "rows", "sampled", "weight":
            self.outputs[name][:outputs] += other.outputs[name][:outputs]

    def check(self) -> None:
        taken, columns = int(self.taken[0]), self.columns[1 : max(self.taken[0], 1)]
        fits = 0 <= taken <= len(self.columns) * bool(len(self.places))
        fits = fits and bool(np.all((columns >= 0) & (columns < len(self.places))))
        if not fits or (taken and self.places.max() >= taken):
            raise ValueError("the columns of least squares do not match their places")


@kernel
def _cell(a: int, b: int) -> int:
    """Return where an entry of a symmetric matrix lies, among the rows of its lower triangle."""
    return (max(a, b) * (max(a, b) + 1) >> 1) + min(a, b)


@reduction
def _add_outer(matrix: np.ndarray, vector: np.ndarray, scale: float) -> None:
    """Add ``scale * outer(vector, vector)`` to a symmetric matrix."""
    for a in range(len(vector)):
        start, factor = _cell(a, 0), scale * vector[a]
        for b in range(a + 1):
            matrix[at(start + b)] += factor * vector[b]


@kernel
def _sweep(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Sweep a symmetric matrix on every place but 0.

    Column 0 then holds the solution, its first entry the least objective, and the rest of the
    matrix minus the inverse.
    """
    for a in range(1, len(vector)):
        for b in range(len(vector)):
            vector[b] = matrix[_cell(a, b)]
        inverse = 1.0 / vector[a]
        _add_outer(matrix, vector, -inverse)
        for b in range(len(vector)):
            matrix[_cell(a, b)] = vector[b] * inverse
        matrix[_cell(a, a)] = -inverse
