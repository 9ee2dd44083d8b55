"""The model under a numeric step size: a linear model for each action, stepped by the updater."""

import math

import numpy as np

from egd import _checks, _state
from egd._jit import bind, kernel
from egd._pacing import uninterrupted
from egd._types import Arrays, Floats, Integers
from egd.bandit.entries import Actions, Entries
from egd.bandit.filter import spread
from egd.features.rows import Rows, merge, seen_table
from egd.updaters import kernels
from egd.updaters.base import Updater
from egd.updaters.rule import SIGNED, SIMPLEX, Rule
from egd.updaters.step_size import rate_and_kind, relative_step
from egd.updaters.weight_table import WeightTable

_SHARED = 2**16  # the least number of weights for the products with features of actions


class Linear:
    """A table with a row for each action, whose last weight is the intercept.

    Once an action has had features, rows for the hashed products with those come before them.
    """

    def __init__(self, updater: Updater, n_features: int, n_actions: int, shared: int = 0) -> None:
        self.width, self.height, self.shared = n_features + 1, max(n_actions, 1), shared
        self.table = WeightTable(updater, ((shared + self.height, self.width),))

    def predict(self, context: Entries, actions: Actions, out: Floats) -> None:
        arguments = *self._arguments(context, actions), out
        bind(_predict, *arguments)(*arguments)
        if not np.isfinite(out).all():
            raise self.table.diverged(" or prediction for x")

    def learn(self, contexts: Entries, actions: Actions, y: Floats) -> int:
        """Learn from a block, and return how many rows were done before a step would overflow."""
        self._grow(int(actions.labels.max()) + 1, actions.features.bounds[1:].any())
        arguments = self._arguments(contexts, actions)
        undo, step_size = np.empty_like(arguments[3].values), self.table.updater._step_size()
        more = y, *rate_and_kind(step_size), undo
        return bind(_learn, *arguments, *more)(*arguments, *more)

    def _arguments(
        self, contexts: Entries, actions: Actions
    ) -> tuple[Rule, Entries, Actions, Rows, Integers, int, int]:
        room = math.prod(
            1 + int((rows.bounds[1:] - rows.bounds[:-1]).max(initial=0))
            for rows in (contexts, actions.features)
        )
        scratch = Rows.empty(1, room), seen_table(room)
        return self.table.rule, contexts, actions, *scratch, self.width, self.shared * self.width

    def _grow(self, n_actions: int, with_features: bool) -> None:
        height = self.height
        while height < n_actions:
            height *= 2
        shared = math.ceil(_SHARED / self.width) if with_features else self.shared
        if (height, shared) != (self.height, self.shared):
            old, new = self.table.rule, Linear(self.table.updater, self.width - 1, height, shared)
            rows = np.arange(self.shared + self.height) + (shared - self.shared)
            places = np.arange(len(old.cells)) + (shared - self.shared) * self.width
            rule = new.table.rule
            _state.carry(old._replace(own=None), rule, weight=places, output=rows)
            if old.own and rule.own:
                rule.own.take_over(old.own, places)
            with uninterrupted():
                vars(self).update(vars(new))

    def export(self) -> Arrays:
        sizes = np.array([self.height, self.shared])
        return _state.export({"rule": self.table.rule, "sizes": sizes})

    def restore(self, arrays: Arrays) -> None:
        _state.fill(sizes := np.zeros(2, np.int64), arrays, "sizes")
        height, shared = sizes.tolist()
        fits = (height + shared) * self.width == len(arrays["rule.cells"])
        if not (fits and height > 0 and shared in (0, math.ceil(_SHARED / self.width))):
            raise ValueError(f"its weights do not make {height} rows and {shared} shared ones")
        Linear.__init__(self, self.table.updater, self.width - 1, height, shared)
        _state.restore({"rule": self.table.rule}, arrays)
        with np.errstate(all="ignore"):
            _checks.floats(self.table.rule.values(), "its weights")


@kernel
def _products(
    contexts: Entries,
    t: int,
    actions: Actions,
    a: int,
    row: Rows,
    seen: Integers,
    width: int,
    shared: int,
) -> int:
    """List the weights and values for context ``t`` and action ``a``, and count them."""
    features, length = actions.features, 0
    start, stop = (features.bounds[a], features.bounds[a + 1]) if len(features.bounds) else (0, 0)
    for k in range(contexts.bounds[t], contexts.bounds[t + 1] + 1):
        is_intercept = k == contexts.bounds[t + 1]
        column, x = (width - 1, 1.0) if is_intercept else (contexts.indices[k], contexts.values[k])
        row.indices[length], row.values[length] = shared + actions.labels[a] * width + column, x
        length += 1
        for i in range(start, stop if shared else start):
            row.indices[length] = (spread(np.int64(features.indices[i]), shared) + column) % shared
            row.values[length] = features.values[i] * x
            length += 1
    return merge(row.indices[:length], row.values[:length], seen) if stop > start else length


def _predict(
    rule: Rule,
    context: Entries,
    actions: Actions,
    row: Rows,
    seen: Integers,
    width: int,
    shared: int,
    out: Floats,
) -> None:
    for a in range(len(actions.labels)):
        out[a] = 0.0
        for k in range(_products(context, np.int64(0), actions, a, row, seen, width, shared)):
            if 0 <= row.indices[k] < len(rule.cells):  # a new action may have no row yet
                out[a] += kernels.value(rule, row.indices[k]) * row.values[k]


def _learn(
    rule: Rule,
    contexts: Entries,
    actions: Actions,
    row: Rows,
    seen: Integers,
    width: int,
    shared: int,
    y: Floats,
    step_size: float,
    relative: bool,
    undo: Floats,
) -> int:
    for t in range(len(y)):
        length = _products(contexts, t, actions, t, row, seen, width, shared)
        indices, x = row.indices[:length], row.values[:length]
        error, rate = y[t] - kernels.dot_at(rule, np.int64(0), indices, x), step_size
        if relative:
            curvature = largest = 0.0
            for k in range(length):
                curvature += kernels.slope(rule, indices[k]) * x[k] * x[k]
                largest = max(largest, abs(x[k]))
            multiplies = SIGNED <= rule.kind <= SIMPLEX
            rate = relative_step(step_size, error, curvature, largest, multiplies)
        for k in range(length):
            x[k] *= rate * error
        if not (math.isfinite(error) and kernels.step_at(rule, indices, x, undo)):
            return t
    return len(y)
