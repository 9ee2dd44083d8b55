"""What a supervised learner asks of the model behind it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from egd import _state
from egd._jit import Status, bind
from egd._types import Arrays, Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method import Method
from egd.supervised.step_sizes import step_of
from egd.updaters.base import Updater

# By value, since a kernel returns a plain number more quickly, and Python compares one so too.
_STATUSES, _NEEDS_ROOM = tuple(Status), Status.NEEDS_ROOM.value


class Stepped:
    """A model that hands gradients to an updater's rule. The other kind is the default `Method`.

    Both turn rows into scores, which come before any link. ``scores`` has a line for each row, and
    ``done[0]`` grows by 1 with each. Unless the status is OK, the next row has changed nothing.
    That is also how a row that is not finite is met.
    """

    state: Any  # a named tuple, which starts with what `step_of` returns and has a `rule`
    scratch: object  # for learning
    spare: int  # the length of the scratch space that predicting needs

    def __init__(self, learn: Callable[..., tuple[int, int]], predict: Callable[..., int]) -> None:
        self._learn, self._predict, self._ignored = learn, predict, np.zeros(1, np.int64)
        # For several rows or not. A single row keeps the GIL, which can take 5 ms to get back.
        self._learners: dict[bool, Callable[..., tuple[int, int]]] = {}
        self._predictors: dict[bool, Callable[..., int]] = {}

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Learn a block in order, and write the scores that each row had before it was learned."""
        while True:
            arguments = self.state, self.scratch, rows, targets, weights, scores, done
            if (several := len(scores) > 1) not in self._learners:
                self._learners[several] = bind(self._learn, *arguments, release_gil=several)
            status, t = self._learners[several](*arguments)
            if status != _NEEDS_ROOM:
                return _STATUSES[status]
            rows = rows.part(t, rows.length)
            targets, weights, scores = targets[t:], weights[t:], scores[t:]
            self._make_room(int(rows.bounds[1]))

    def peek(self, rows: Rows, scores: Floats) -> Status:
        """Write the scores of one row, as `learn` would."""
        return self.predict(rows, scores, self._ignored)

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        """Write the scores of a block. Two threads may do so at once."""
        arguments = self.state, np.empty(self.spare), rows, scores, done
        if (several := len(scores) > 1) not in self._predictors:
            self._predictors[several] = bind(self._predict, *arguments, release_gil=several)
        return _STATUSES[self._predictors[several](*arguments)]

    def retune(self, updater: Updater) -> None:
        """Go on with another number or `Relative`."""
        if self.state.rule.own:
            self.state.rule.own.updater = updater
        self.state = type(self.state)(*step_of(updater), *self.state[2:])

    def export(self) -> Arrays:
        return _state.export(_state.fields(self.state))

    def restore(self, arrays: Arrays) -> None:
        _state.restore(_state.fields(self.state), arrays)

    def _make_room(self, length: int) -> None:
        """Grow whatever a row of this length lacked."""
        raise NotImplementedError


Model: TypeAlias = Method | Stepped
