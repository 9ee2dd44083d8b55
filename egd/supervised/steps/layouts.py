"""Where each output's weight for each column lies in a flat table.

Here and in the methods, ``r`` is an output, ``j`` a column, ``k`` a position in a row, and ``i``
the flat position of a weight. Any intercept is the last column. A table has room for ``height``
outputs, of which a model may use only the first few.
"""

from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from egd._intrinsics import at
from egd._jit import method, reduction
from egd.features.rows import Row


class Values(Protocol):
    """Anything that has a number for each weight, such as a rule."""

    def value(self, i: int) -> float: ...


class Plain(NamedTuple):
    """An array, as `Values`."""

    array: np.ndarray

    @method
    def value(self, i: int) -> float:
        return self.array[at(i)]


@reduction
def dot(weights: Values, start: int, row: Row) -> float:
    """Return the product of a row with the weights that begin at ``start``."""
    total = 0.0
    for k in range(len(row.values)):
        total += weights.value(start + row.column(k)) * row.values[k]
    return total


class _ByOutputFields(NamedTuple):
    width: int
    intercept: bool
    height: int


class ByOutput(_ByOutputFields):
    """Each output's weights are contiguous, so that loops over a dense row vectorise."""

    __slots__ = ()
    saved = ()
    n_slots = 0

    @method
    def position(self, r: int, j: int) -> int:
        return r * self.width + j

    @method
    def owner(self, i: int) -> tuple[int, int]:
        """Return the output and the column of a weight."""
        return (0, i) if self.height == 1 else divmod(i, self.width)

    @method
    def by_output(self) -> bool:
        return True

    @method
    def admit(self, row: Row) -> bool:
        """Give each column of a row weights of its own, or return false if there is no room."""
        return True

    @method
    def multiply(self, weights: Values, row: Row, scores: np.ndarray) -> None:
        """Write each output's product with a row, its intercept included."""
        for r in range(len(scores)):
            scores[r] = dot(weights, r * self.width, row)
            if self.intercept:
                scores[r] += weights.value((r + 1) * self.width - 1)

    def n_weights(self) -> int:
        return self.height * self.width

    def columns(self) -> np.ndarray:
        """Return the columns that have weights of their own."""
        return np.arange(self.width)

    def positions(self, outputs: int, columns: np.ndarray) -> np.ndarray:
        """Return `position` for each of the first outputs, and each of these columns."""
        return np.arange(outputs)[:, None] * self.width + columns

    def grid(self, array: np.ndarray) -> np.ndarray:
        """View a flat table with a row for each output."""
        return array.reshape(self.height, self.width)


class _ByFeatureFields(NamedTuple):
    width: int
    intercept: bool
    height: int
    slots: np.ndarray  # for each column. Slot 0 never changes, and serves all that have not come
    features: np.ndarray  # the column in each slot
    used: np.ndarray  # one number: how many slots are taken


class ByFeature(_ByFeatureFields):
    """A column's outputs are side by side, in a slot that it takes when it is first learned from.

    So memory follows the columns seen, and a sparse row is a few contiguous runs.
    """

    __slots__ = ()
    saved = ("slots", "features", "used")

    @classmethod
    def of(cls, width: int, intercept: bool, height: int, n_slots: int) -> "ByFeature":
        slots, features = np.zeros(width, np.int32), np.zeros(n_slots, np.int32)
        layout = cls(width, intercept, height, slots, features, np.ones(1, np.int64))
        layout.reserve(np.arange(width - intercept, width))
        return layout

    @property
    def n_slots(self) -> int:
        return len(self.features)

    @method
    def position(self, r: int, j: int) -> int:
        return self.slots[at(j)] * self.height + r

    @method
    def owner(self, i: int) -> tuple[int, int]:
        slot, r = divmod(i, self.height)
        return r, np.int64(self.features[slot])  # type: ignore[return-value]

    @method
    def by_output(self) -> bool:
        return False

    @method
    def admit(self, row: Row) -> bool:
        for k in range(len(row.values)):
            j = row.column(k)
            if self.slots[j] == 0 and row.values[k] != 0.0:
                if self.used[0] == len(self.features):
                    return False
                self.slots[j], self.features[self.used[0]] = self.used[0], j
                self.used[0] += 1
        return True

    @reduction
    def multiply(self, weights: Values, row: Row, scores: np.ndarray) -> None:
        start = self.position(0, self.width - 1) if self.intercept else 0
        for r in range(len(scores)):
            scores[r] = weights.value(start + r) if self.intercept else 0.0
        for k in range(len(row.values)):
            start, x = self.position(0, row.column(k)), row.values[k]
            for r in range(len(scores)):
                scores[r] += weights.value(start + r) * x

    def n_weights(self) -> int:
        return self.height * self.n_slots

    def columns(self) -> np.ndarray:
        return self.features[1 : self.used[0]].astype(np.int64)

    def positions(self, outputs: int, columns: np.ndarray) -> np.ndarray:
        return np.arange(outputs)[:, None] + self.slots[columns].astype(np.int64) * self.height

    def grid(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.n_slots, self.height).T

    def reserve(self, columns: np.ndarray) -> None:
        """Give slots to those of these distinct columns that have none. There must be room."""
        new = columns[self.slots[columns] == 0]
        taken = self.used[0] + np.arange(len(new))
        self.features[taken], self.slots[new] = new, taken
        self.used[0] += len(new)

    def check(self) -> None:
        used = int(self.used[0])
        inside = 0 < used <= self.n_slots and np.all(
            (self.features >= 0) & (self.features < self.width)
        )
        if not (
            inside
            and np.count_nonzero(self.slots) == used - 1
            and np.array_equal(self.slots[self.columns()], np.arange(1, used))
        ):
            raise ValueError("the slots of the weights do not match their columns")


Layout: TypeAlias = ByOutput | ByFeature
