"""What a supervised learner asks of the model behind it."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from egd._jit import Status, bind
from egd._types import Arrays, Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method import Coefficients
from egd.updaters.base import Updater
from egd.updaters.step_size import rate_and_kind

NUMBER, RELATIVE, ADAPTIVE = range(3)  # the kinds of step size
_STATUSES = tuple(Status)  # by value: a kernel returns a plain number more quickly


class Model(Protocol):
    """Turns rows into scores, which come before any link. The caller holds the learner's lock.

    ``scores`` has a line for each row, and ``done[0]`` grows by 1 with each row. Unless the status
    is OK, the next row has changed nothing. That is also how a row that is not finite is met.
    """

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Learn a block in order, and write the scores that each row had before it was learned."""

    def peek(self, rows: Rows, scores: Floats) -> Status:
        """Write the scores of one row, as `learn` would."""

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        """Write the scores of a block. Two threads may do so at once."""

    def export(self) -> Arrays: ...

    def restore(self, arrays: Arrays) -> None: ...


class LinearModel(Model, Protocol):
    """The default `Method`, or a `Textbook`."""

    def coefficients(self, features: Integers | None = None) -> Coefficients:
        """Return the weights of these sorted features, or of all that have any."""

    def start(self, given: Coefficients) -> None:
        """Go on from given weights."""

    def reclass(self, sources: Sequence[int | None]) -> None:
        """Add a class for the None that ends ``sources``. The others keep their odds."""


def step_of(updater: Updater) -> tuple[int, float]:
    """Return the kind of an updater's step size, and the number in it."""
    if updater._adapts:
        return ADAPTIVE, 1.0
    rate, relative = rate_and_kind(updater._step_size())
    return RELATIVE if relative else NUMBER, rate


class Compiled:
    """Runs a `Model` whose state is a named tuple, through its two kernels.

    A call for a single row keeps the GIL, since it could wait 5 ms to get it back.
    """

    state: tuple[object, ...]
    _scratch: object

    def __init__(self, learn: Callable[..., tuple[int, int]], predict: Callable[..., int]) -> None:
        self._learn, self._predict = learn, predict
        self._learners: dict[bool, Callable[..., tuple[int, int]]] = {}
        self._peek: Callable[..., int] | None = None
        self._ignored = np.zeros(1, np.int64)

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        while True:
            arguments = self.state, self._scratch, rows, targets, weights, scores, done
            several = len(scores) > 1
            if several not in self._learners:
                self._learners[several] = bind(self._learn, *arguments, release_gil=several)
            status, t = self._learners[several](*arguments)
            if status != Status.NEEDS_ROOM:
                return _STATUSES[status]
            self._make_room(int(rows.bounds[t + 1] - rows.bounds[t]))
            if t:
                rows = rows.part(t, rows.length)
                targets, weights, scores = targets[t:], weights[t:], scores[t:]

    def peek(self, rows: Rows, scores: Floats) -> Status:
        arguments = self.state, self._spare(), rows, scores, self._ignored
        if self._peek is None:
            self._peek = bind(self._predict, *arguments)
        return _STATUSES[self._peek(*arguments)]

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        arguments = self.state, self._spare(), rows, scores, done
        return _STATUSES[bind(self._predict, *arguments, release_gil=True)(*arguments)]

    def _spare(self) -> Floats:
        """Return new scratch space for predicting, so that no two threads share any."""
        raise NotImplementedError

    def _make_room(self, length: int) -> None:
        """Grow whatever a row of this length lacked."""
        raise NotImplementedError
