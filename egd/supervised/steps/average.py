"""Running averages of the weights.

After row ``t`` an average moves by ``order / (t + order - 1)`` of the way to the weights. An order
of 1 gives the plain mean, and a higher one forgets the first rows, whose weights were poor.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.rows import Row
from egd._state import aligned_zeros, records
from egd.supervised.steps.layouts import Layout, Plain
from egd.updaters.rule import Rule

SNAPSHOT_SHARE = 0.06  # the gap between snapshots, as a share of the rows so far ...
LONGEST_SNAPSHOT_GAP = 32.0  # ... up to this many rows, ...
SNAPSHOT_COST = 64.0  # ... or enough that a row pays for reading only this many weights

_LEAST_TOTAL, _MOST_TOTAL = 1e-60, 1e40  # within which no product with a weight overflows


@kernel
def _kept(rows: float, order: float) -> float:
    """Return the share of the old average that stays. It is never 0, so that it can divide."""
    return max((rows - 1.0) / (rows + order - 1.0), 1e-15)


class NoAverage(NamedTuple):
    """Stands in for an average where there is none."""

    unused: bool = False

    @method
    def total(self, g: int) -> float:
        return 0.0

    @method
    def add(self, i: int, change: float) -> None:
        """Do nothing."""


class _LazyFields(NamedTuple):
    lags: np.ndarray  # for each weight: the sum of its changes, each times the total back then
    groups: np.ndarray  # a record for each
    order: float


class LazyAverage(_LazyFields):
    """The average is ``weight - lag / total``, so a row touches only its own weights."""

    __slots__ = ()
    saved, by_weight, by_group = ("lags", "groups"), ("lags",), ("groups",)

    @classmethod
    def of(cls, lags: np.ndarray, height: int, order: float) -> "LazyAverage":
        # `total` is the sum of what each row so far counts for in the average.
        return cls(lags, records(height, rows=0, total=_LEAST_TOTAL), order)

    @method
    def total(self, g: int) -> float:
        return self.groups[g].total

    @method
    def add(self, i: int, change: float) -> None:
        """Take note of a weight's change, times its group's `total`."""
        self.lags[at(i)] += change

    @method
    def advance(self, layout: Layout, g: int, span: int) -> None:
        """Let a group's present weights into the average."""
        state = self.groups[g]
        state.rows += 1.0
        state.total /= _kept(state.rows, self.order)
        if state.total > _MOST_TOTAL:  # which takes several restarts
            for i in range(len(self.lags)):
                if self.lags[i] != 0.0 and g <= layout.owner(i)[0] < g + span:
                    lag = self.lags[i] * (_LEAST_TOTAL / state.total)
                    self.lags[i] = lag if abs(lag) > 1e-290 else 0.0
            state.total = _LEAST_TOTAL

    @method
    def conclude(self, rule: Rule) -> bool:
        return False

    @method
    def restart(self, g: int) -> None:
        self.groups[g].rows = 0.0

    @method
    def score(
        self, layout: Layout, row: Row, span: int, latest: np.ndarray, scores: np.ndarray
    ) -> None:
        """Write the average's scores, given those of the weights themselves."""
        layout.multiply(Plain(self.lags), row, scores)
        for g in range(0, len(scores), span):
            share = 1.0 / self.groups[g].total
            for r in range(g, g + span):
                scores[at(r)] = latest[at(r)] - scores[at(r)] * share

    @method
    def value(self, weight: float, i: int, g: int) -> float:
        return weight - self.lags[i] / self.groups[g].total

    @method
    def put(self, weight: float, i: int, g: int, value: float) -> None:
        """Set one weight's average."""
        self.lags[i] = (weight - value) * self.groups[g].total

    def values(self, weights: np.ndarray, positions: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return weights - self.lags[positions] / self.groups["total"][groups, None]

    def adopt(self, values: np.ndarray, positions: np.ndarray) -> None:
        """Make the average equal to the weights."""
        np.copyto(self.lags, 0.0, where=self.lags != 0)

    def settle(self, rows: np.ndarray) -> None:
        """Make each group's average worth at least so many rows."""
        np.maximum(self.groups["rows"], rows, out=self.groups["rows"])


class _SnapshotFields(NamedTuple):
    means: np.ndarray  # for each weight
    clock: np.ndarray  # one record
    order: float
    every_row: bool


class SnapshotAverage(_SnapshotFields):
    """Reads all the weights, for where some change outside their rows, as under a penalty."""

    __slots__ = ()
    saved, by_weight = ("means", "clock"), ("means",)

    @classmethod
    def of(cls, n_weights: int, order: float, every_row: bool) -> "SnapshotAverage":
        clock = records(
            1,
            rows=0,  # since the last restart
            seen=0,  # rows in all
            wait=0,  # rows until the next snapshot
            kept=1,  # the share of the old average that will stay then
        )
        return cls(aligned_zeros(n_weights), clock, order, every_row)

    @method
    def total(self, g: int) -> float:
        return 0.0

    @method
    def add(self, i: int, change: float) -> None:
        """Do nothing: the next snapshot will find the change."""

    @method
    def advance(self, layout: Layout, g: int, span: int) -> None:
        """Do nothing until any penalty is paid."""

    @method
    def conclude(self, rule: Rule) -> bool:
        clock = self.clock[0]
        clock.rows += 1.0
        clock.seen += 1.0
        clock.wait -= 1.0
        kept = clock.kept = clock.kept * (clock.rows - 1.0) / (clock.rows + self.order - 1.0)
        if clock.wait > 0.0 and not self.every_row:
            return False
        for i in range(len(self.means)):
            weight = rule.value(i)
            if weight != self.means[i]:  # memory that is never written to costs nothing
                self.means[i] = weight + kept * (self.means[i] - weight)
        longest = max(LONGEST_SNAPSHOT_GAP, len(self.means) / SNAPSHOT_COST)
        clock.wait, clock.kept = min(SNAPSHOT_SHARE * clock.seen, longest), 1.0
        return True

    @method
    def restart(self, g: int) -> None:
        self.clock[0].rows = 0.0

    @method
    def score(
        self, layout: Layout, row: Row, span: int, latest: np.ndarray, scores: np.ndarray
    ) -> None:
        layout.multiply(Plain(self.means), row, scores)

    @method
    def value(self, weight: float, i: int, g: int) -> float:
        return self.means[i]

    @method
    def put(self, weight: float, i: int, g: int, value: float) -> None:
        self.means[i] = value

    def values(self, weights: np.ndarray, positions: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self.means[positions]

    def adopt(self, values: np.ndarray, positions: np.ndarray) -> None:
        self.means[positions] = values

    def settle(self, rows: np.ndarray) -> None:
        self.clock[0].rows = max(self.clock[0].rows, rows.max())


Average: TypeAlias = LazyAverage | SnapshotAverage
