"""Cells far beyond their column's scale, in a column whose weights are no more than noise.

A column that has been quiet looks like one in tiny units, so noise gives it a huge weight. When it
first moves, that weight would make a wild prediction. Such a cell is read as its column's centre.
"""

from typing import NamedTuple, Protocol

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.rows import Row
from egd._state import records
from egd.supervised.steps.layouts import Layout
from egd.supervised.steps.standardizer import Standardizer
from egd.updaters.rule import Rule

ODD = 100.0  # scales from its centre, beyond which a cell may be odd
KNOWN = 16.0  # surveys, before which a scale may be tiny by chance
STRIKES = 3.0  # odd cells, after which a column has changed, and its weights start afresh


class Judge(Protocol):
    """The method that publishes the weights."""

    def is_noise(self, rule: Rule, layout: Layout, outputs: int, j: int) -> bool:
        """Say whether none of a column's weights can be told from 0."""

    def forget(self, rule: Rule, layout: Layout, outputs: int, j: int) -> None:
        """Set a column's weights to 0, without changing the score at its centre."""


class _Fields(NamedTuple):
    strikes: np.ndarray  # for each column
    found: np.ndarray  # scratch: one record, about the row that was just scored
    indices: np.ndarray  # this and the next are scratch for the row as it is read
    values: np.ndarray


class OddCells(_Fields):
    __slots__ = ()
    saved = ("strikes",)

    @classmethod
    def of(cls, width: int) -> "OddCells":
        found = records(1, surprises=0, odd=0)
        return cls(np.zeros(width, np.int8), found, np.zeros(width, np.int64), np.zeros(width))

    @method
    def read(
        self,
        judge: Judge,
        columns: Standardizer,
        rule: Rule,
        layout: Layout,
        row: Row,
        outputs: int,
    ) -> Row:
        """Return the row to score. One with a far cell whose weight matters is left as it is."""
        found, length = self.found[0], len(row.values)
        found.surprises, found.odd = columns.surprises(row), 0.0
        if not found.surprises:
            return row
        odd = False
        for k in range(length):
            if _is_far(columns, row.column(k), row.values[k]):
                if not judge.is_noise(rule, layout, outputs, row.column(k)):
                    return row
                odd = True
        if not odd:
            return row
        found.odd = 1.0
        for k in range(length):
            j, x = row.column(k), row.values[k]
            self.indices[k], self.values[k] = (
                j,
                columns.centre[at(j)] if _is_far(columns, j, x) else x,
            )
        return row.replaced(self.indices[:length], self.values[:length])

    @method
    def refuses(
        self,
        judge: Judge,
        columns: Standardizer,
        rule: Rule,
        layout: Layout,
        row: Row,
        outputs: int,
    ) -> bool:
        """Say whether the row that was just scored has odd cells, and count them if so."""
        if not self.found[0].odd:
            return False
        for k in range(len(row.values)):
            j = row.column(k)
            if _is_far(columns, j, row.values[k]):
                self.strikes[j] += 1
                if self.strikes[j] >= STRIKES:
                    self.strikes[j] = 0
                    judge.forget(rule, layout, outputs, j)
        return True


@kernel
def _is_far(columns: Standardizer, j: int, x: float) -> bool:
    """A 0 is never far, since a sparse row does not list it."""
    if x == 0.0 or abs(x - columns.centre[at(j)]) * columns.inverse[at(j)] <= ODD:
        return False
    return (columns.sightings[j] if columns.frequent[j] else columns.clock[0].surveys) >= KNOWN
