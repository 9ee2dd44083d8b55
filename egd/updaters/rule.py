"""The state of a flat table of weights, in the one form that serves every rule.

`egd.updaters.kernels` reads and steps it. Those kernels branch on ``kind``, so one compilation of
a learner serves all the rules.
"""

from typing import Annotated, NamedTuple

import numpy as np

from egd import _state
from egd._state import Saved
from egd._types import Floats, Integers, Records
from egd.updaters.custom import CustomState
from egd.updaters.shapes import Shapes, size_of

LEAST_SLOPE = 1e-200  # of a weight that has underflowed, so that a chosen step size can revive it

# The kinds of rule. Under the first two a cell is the weight, and under the next three its log.
ADDITIVE, SIGNED, UNSIGNED, NORMALIZED, SIMPLEX, CUSTOM = range(6)


class Rule(NamedTuple):
    """An array that a kind of rule has no use for is empty."""

    kind: int
    cells: Annotated[Floats, Saved("weight")]
    magnitudes: Annotated[Floats, Saved()]  # under SIGNED: one for all, or one for each weight
    halves: Annotated[Records, Saved("weight")]  # with a total: each one's unscaled w+ and w-
    sums: Annotated[Records, Saved("output")]  # with a total: each row's sum of those
    row_of: Integers
    total: float  # that each row of weights is rescaled to, or 0
    own: Annotated[CustomState | None, Saved()]

    @classmethod
    def of(cls, kind: int, shapes: Shapes, total: float = 0.0) -> "Rule":
        """Return cells of 0, for the updater to finish."""
        size = size_of(shapes)
        lengths = np.concatenate([np.full(s[:-1] if total else 0, s[-1]).ravel() for s in shapes])
        halves = _state.records(size if total else 0, upper=1, lower=kind == NORMALIZED)
        sums = _state.records(len(lengths), mass=0, mass_error=0, peak=0, shift=0, share=0)
        sums["mass"] = sums["peak"] = lengths * (1 + (kind == NORMALIZED))
        sums["share"] = 1 / sums["mass"]
        row_of = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return cls(kind, _state.zeros(size), np.zeros(0), halves, sums, row_of, total, None)

    @property
    def multiplies(self) -> bool:
        """Whether steps are taken in log space."""
        return SIGNED <= self.kind <= SIMPLEX

    @property
    def free(self) -> bool:
        """Whether one weight can be given any value, whatever the others are."""
        return self.kind <= SIGNED

    def split(self, span: slice | Integers) -> tuple[Floats, Floats]:
        """Return new arrays of ``w+`` and ``w-``."""
        w = self.cells[span]
        if self.total:
            share, halves = self.sums["share"][self.row_of[span]], self.halves[span]
            return halves["upper"] * share * self.total, halves["lower"] * share * self.total
        if self.kind == UNSIGNED:
            return np.exp(w), np.zeros_like(w)
        smaller = 0.0
        if self.kind == SIGNED:
            m = np.broadcast_to(self.magnitudes, self.cells.shape)[span]
            smaller = m * (m / ((np.hypot(w, 2 * m) + np.abs(w)) / 2))
        return smaller + np.maximum(w, 0), smaller + np.maximum(-w, 0)

    def values(self, span: slice | Integers = slice(None)) -> Floats:
        """Return a new array of weights."""
        return self.cells[span].copy() if self.free else np.subtract(*self.split(span))
