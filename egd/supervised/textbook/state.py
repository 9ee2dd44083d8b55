"""The state of a textbook linear model, and where each weight lies in it.

``r`` is a score, ``j`` a column, ``k`` an entry of a row, and ``i`` the position of a weight in the
flat rule. Any intercept is the last column.
"""

from typing import Annotated, NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined
from egd._state import Saved
from egd._types import Floats, Integers, Records
from egd.supervised.losses import Loss
from egd.supervised.textbook.penalty import Penalty
from egd.updaters.rule import Rule

# The ways to keep the mean of the weights. It can be lazy if a step moves only its row's weights.
NO_MEAN, LAZY_MEAN, EAGER_MEAN = range(3)


class Layout(NamedTuple):
    """Without ``slots``, each score's weights are contiguous, so that a dense row vectorises.

    With them, a column's weights lie side by side, in a slot that it takes when it is first learned
    from. So memory follows the columns seen, and a sparse row is a few contiguous runs.
    """

    width: int
    intercept: bool
    height: int  # the scores that there is room for
    n_slots: int
    slots: Annotated[Integers, Saved()]  # slot 0 never changes, and serves all that have not come
    used: Annotated[Integers, Saved()]  # one number: how many slots are taken

    def columns(self) -> Integers:
        """Return the columns that have weights of their own."""
        return np.flatnonzero(self.slots) if self.n_slots else np.arange(self.width)

    def positions(self, scores: Integers, columns: Integers) -> Integers:
        """Return a matrix of `position`."""
        if self.n_slots:
            return scores[:, None] + self.slots[columns].astype(np.int64) * self.height
        return scores[:, None] * self.width + columns

    def check(self) -> None:
        taken = np.sort(self.slots[self.slots != 0])
        fits = len(taken) + 1 == self.used[0] <= max(self.n_slots, 1)
        if not (fits and np.array_equal(taken, np.arange(1, len(taken) + 1))):
            raise ValueError("the slots of the weights do not match their columns")


@inlined
def position(layout: Layout, r: int, j: int) -> int:
    return layout.slots[at(j)] * layout.height + r if layout.n_slots else r * layout.width + j


class State(NamedTuple):
    step: int
    rate: float  # the number in the step size
    mean: int
    layout: Annotated[Layout, Saved()]
    rule: Annotated[Rule, Saved()]
    loss: Annotated[Loss, Saved()]
    penalty: Annotated[Penalty | None, Saved()]
    paces: Annotated[Records | None, Saved("output")]  # under ADAPTIVE
    # The mean of each weight; or, if that is lazy, the sum of its changes, each times the rows
    # that came before it. The mean is then `weight - lag / rows`.
    means: Annotated[Floats, Saved("weight")]
    rows: Annotated[Floats, Saved()]  # one number: the rows in the mean


class Scratch(NamedTuple):
    """Room for one step."""

    lines: Floats  # three, with an entry for each output: the latest scores, outputs and errors
    steps: Floats  # three, with an entry for each weight of a step: the step, undo and the old one
    positions: Integers

    @classmethod
    def of(cls, n_scores: int, n_weights: int) -> "Scratch":
        steps, positions = np.empty((3, n_weights)), np.empty(n_weights, np.int64)
        return cls(np.zeros((3, n_scores + 1)), steps, positions)
