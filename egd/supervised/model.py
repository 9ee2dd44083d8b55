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
_NO_WEIGHTS, _IGNORED = np.zeros(0), np.zeros(1, np.int64)


class Stepped:
    """A model that hands gradients to an updater's rule. The other kind is the default `Method`.

    Both turn rows into scores, which come before any link. ``scores`` has a line for each row, and
    ``done[0]`` grows by 1 with each. Unless the status is OK, the next row has changed nothing.
    That is also how a row that is not finite is met.
    """

    def __init__(self, kernel: Callable[..., tuple[int, int]], state: Any, scratch: Any) -> None:  # noqa: ANN401
        self.state = state  # a named tuple, which starts with what `step_of` returns
        self.scratch = scratch  # another, of which scoring a row writes only to `lines`
        self._kernel = kernel
        # For several rows or not. A single row keeps the GIL, which can take 5 ms to get back.
        self._bound: dict[bool, Callable[..., tuple[int, int]]] = {}

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Learn a block in order, and write the scores that each row had before it was learned."""
        while True:
            status, t = self._run(self.state, self.scratch, rows, targets, weights, scores, done)
            if status != _NEEDS_ROOM:
                return _STATUSES[status]
            rows = rows.part(t, rows.length)
            targets, weights, scores = targets[t:], weights[t:], scores[t:]
            self._make_room(int(rows.bounds[1]))

    def peek(self, rows: Rows, scores: Floats) -> Status:
        """Write the scores of one row, as `learn` would."""
        status, _ = self._run(self.state, self.scratch, rows, scores, _NO_WEIGHTS, scores, _IGNORED)
        return _STATUSES[status]

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        """Write the scores of a block. Two threads may do so at once."""
        scratch = self.scratch._replace(lines=self.scratch.lines.copy())
        return _STATUSES[self._run(self.state, scratch, rows, scores, _NO_WEIGHTS, scores, done)[0]]

    def retune(self, updater: Updater) -> None:
        """Go on with another number or `Relative`."""
        if self.state.rule.own:
            self.state.rule.own.updater = updater
        self.state = type(self.state)(*step_of(updater), *self.state[2:])

    def export(self) -> Arrays:
        return _state.export(_state.fields(self.state))

    def restore(self, arrays: Arrays) -> None:
        _state.restore(_state.fields(self.state), arrays)

    def _run(self, *arguments: Any) -> tuple[int, int]:  # noqa: ANN401
        """Return the status, and the row that it is about. Without weights nothing is learned."""
        if (several := len(arguments[3]) > 1) not in self._bound:
            self._bound[several] = bind(self._kernel, *arguments, release_gil=several)
        return self._bound[several](*arguments)

    def _make_room(self, length: int) -> None:
        """Grow whatever a row of this length lacked."""
        raise NotImplementedError


Model: TypeAlias = Method | Stepped
