"""What a supervised learner asks of the model behind it."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from egd._jit import Status, bind
from egd._types import Arrays, Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method import Coefficients

# By value, since a kernel returns a plain number more quickly, and Python compares one so too.
_STATUSES, _NEEDS_ROOM = tuple(Status), Status.NEEDS_ROOM.value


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


class Compiled:
    """Runs a `Model` whose state is a named tuple, through its two kernels.

    A call for a single row keeps the GIL, since it could wait 5 ms to get it back.
    """

    state: tuple[object, ...]
    _scratch: object
    _spare: int  # the length of the scratch space that predicting needs

    def __init__(self, learn: Callable[..., tuple[int, int]], predict: Callable[..., int]) -> None:
        self._learn, self._predict = learn, predict
        # Each for a single row, and then for several.
        self._learners: list[Callable[..., tuple[int, int]] | None] = [None, None]
        self._predictors: list[Callable[..., int] | None] = [None, None]
        self._ignored = np.zeros(1, np.int64)

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        while True:
            arguments = self.state, self._scratch, rows, targets, weights, scores, done
            if not (learn := self._learners[several := len(scores) > 1]):
                learn = self._learners[several] = bind(self._learn, *arguments, release_gil=several)
            status, t = learn(*arguments)
            if status != _NEEDS_ROOM:
                return _STATUSES[status]
            self._make_room(int(rows.bounds[t + 1] - rows.bounds[t]))
            if t:
                rows = rows.part(t, rows.length)
                targets, weights, scores = targets[t:], weights[t:], scores[t:]

    def peek(self, rows: Rows, scores: Floats) -> Status:
        return self.predict(rows, scores, self._ignored)

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        # Its scratch space is new, so that no two threads share any.
        arguments = self.state, np.empty(self._spare), rows, scores, done
        if not (predict := self._predictors[several := len(scores) > 1]):
            predict = bind(self._predict, *arguments, release_gil=several)
            self._predictors[several] = predict
        return _STATUSES[predict(*arguments)]

    def _make_room(self, length: int) -> None:
        """Grow whatever a row of this length lacked."""
        raise NotImplementedError
