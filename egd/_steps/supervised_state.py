"""What the supervised ``"auto"`` remembers, and how that is saved and merged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from egd import _state

NUMBERS_A_RECORD = 8  # which fill one cache line
_MOST_FREQUENT = 2**16
_WIDE = 2**14  # beyond this many columns, rows are sparse and the table is too large for the cache


class Columns(NamedTuple):
    """An array for each field, so that dense loops vectorise. A wide table has records instead."""

    centre: np.ndarray
    inverse: np.ndarray  # 1 / the scale, or 0 until there is one
    trusted: np.ndarray  # the same, but it only follows a sudden fall of the scale on evidence
    rate: np.ndarray  # AdaGrad's 1 / sqrt(G), or 0 before the first step
    low: np.ndarray  # this and the next are over the current window of surveys
    high: np.ndarray
    due: np.ndarray  # the survey at which the column stops being frequent, unless it comes again
    sightings: np.ndarray
    frequent: np.ndarray


class Rates(NamedTuple):
    rate: np.ndarray


_RECORD = np.dtype(
    [(name, np.int32 if name in Columns._fields[-2:] else np.float64) for name in Columns._fields]
)
_PACE = (
    "age prior error gradient loud quiet target clips gain damping unit floor most "
    "surveys wait n_frequent typical active total norm"
)


class State(NamedTuple):
    columns: Any
    weights: Any  # has a rate for each weight. With one output it is `columns`, to share its cache
    listed: np.ndarray  # the frequent columns, which a step visits even where a row has a 0
    pace: np.ndarray  # one record
    sizes: np.ndarray  # scratch, with an entry for each output
    shifts: np.ndarray  # likewise
    has_link: bool
    free: bool  # a weight may take any value
    given: bool  # a weight that is not 0 before its first step was given by the user
    centring: bool
    growth: float  # a weight's slope, as a multiple of its size
    magnitude: float  # if the user fixed it, or else 0
    adapts_magnitude: bool
    total: float  # of a linear model's weights, if it is fixed
    simplex: bool

    @staticmethod
    def fresh(width: int, outputs: int) -> tuple[Any, Any, Any, Any, Any, Any]:
        """Return the arrays. They are all zeros, which take no memory until they are used."""
        columns: Any
        if width > _WIDE:
            columns = _state.aligned_zeros(width * NUMBERS_A_RECORD).view(_RECORD).view(np.recarray)
        else:
            arrays = (_state.aligned_zeros(width).view(_RECORD[k])[:width] for k in range(9))
            columns = Columns(*arrays)
        weights = columns if outputs == 1 else Rates(_state.aligned_zeros(outputs * width))
        listed = np.zeros(min(width, _MOST_FREQUENT), np.int64)
        pace = _state.records(1, **dict.fromkeys(_PACE.split(), 0))
        return columns, weights, listed, pace, np.zeros(outputs), np.zeros(outputs)

    def room(self, outputs: int, widest: int) -> int:
        return (outputs + 1) * (min(widest + len(self.listed), len(self.columns.rate)) + 1)

    def export(self) -> _state.Arrays:
        fields = (name for name in Columns._fields if name != "rate")
        parts = {f"columns.{name}": getattr(self.columns, name) for name in fields}
        parts |= {"rates": self.weights.rate, "listed": self.listed, "pace": self.pace}
        return _state.export(parts)

    def restore(self, arrays: _state.Arrays) -> None:
        for name, target in self.export().items():
            _state.fill(target, arrays, name, "step.")
        count = self.pace[0].n_frequent
        listed = self.listed[: int(count)] if 0 <= count <= len(self.listed) else [-1]
        if not np.array_equal(np.sort(listed), np.flatnonzero(self.columns.frequent == 1)):
            raise ValueError("the list of frequent columns does not match the columns")

    def evidence(self) -> np.ndarray:
        """Return about how many rows each weight has learned from, with a row for each output.

        Frequent columns count as the intercept does, so that averages keep their centring right.
        """
        rates = self.weights.rate.reshape(len(self.sizes), -1)
        counts = np.divide(1, rates * rates, out=np.zeros(rates.shape), where=rates > 0)
        rows = self.pace[0].age + self.pace[0].prior
        counts[:, self.columns.frequent == 1] = rows
        if self.centring:
            counts[:, -1] = rows
        return counts

    def absorb(self, others: Sequence["State"]) -> None:
        """Make a fresh state that of a learner which has seen what all of ``others`` saw."""
        eldest = max(others, key=lambda state: state.pace[0].age)
        self.restore(eldest.export())
        for other in others:
            unseen = (self.columns.inverse == 0) & (other.columns.centre == 0)
            for name in "inverse", "trusted":
                np.copyto(getattr(self.columns, name), getattr(other.columns, name), where=unseen)
        counts = sum(other.evidence() for other in others).ravel()  # type: ignore[union-attr]
        self.weights.rate[counts > 0] = counts[counts > 0] ** -0.5
        self.pace[0].age = sum(other.pace[0].age for other in others)
