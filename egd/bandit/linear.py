"""A linear model for each action, on raw values: that of a numeric step size, or an older one."""

import math

import numpy as np

from egd import _checks, _state
from egd._errors import DivergenceError
from egd._jit import bind
from egd._types import Arrays, Floats, Integers
from egd.bandit.entries import Actions, Entries
from egd.updaters import kernels
from egd.updaters.base import Updater
from egd.updaters.rule import SIGNED, SIMPLEX, UNSIGNED, Rule
from egd.updaters.step_size import rate_and_kind, relative_step


class Linear:
    """A table with a row for each label, and for each feature of actions, that has been learned.

    It has a column for each feature of contexts that has been learned, and for the intercept. The
    others read a spare row or column. A rule with a total, or a user's, needs all the columns.
    """

    def __init__(self, updater: Updater, n_features: int) -> None:
        self.updater, self.is_full = updater, updater._rule(((1,),)).kind > UNSIGNED
        self.rows: dict[int, int] = {}  # a feature of actions has a negative key
        self.n_used = (n_features + 1) * self.is_full
        self.slots = np.full(n_features + 1, -1, np.int64)  # the column of each feature
        self.slots[: self.n_used], self.shape = np.arange(self.n_used), (1, self.n_used or 1)
        self.rule = self._blank(self.shape)

    def predict(self, context: Entries, actions: Actions) -> Floats:
        (columns, x), (keys, z, owners) = self._columns(context), _terms(actions)
        with np.errstate(all="ignore"):
            weights = self.rule.values(self._places(keys, columns))
            rewards = np.bincount(owners, weights @ x * z).astype(float)
        if not np.isfinite(rewards).all():
            raise DivergenceError(f"the prediction for x overflows: {self.updater._advice()}")
        return rewards

    def learn(self, context: Entries, action: Actions, y: float) -> bool:
        """Learn from one row, unless the step would overflow."""
        (columns, x), (keys, z, _) = self._columns(context), _terms(action)
        self._admit([key for key in keys if key not in self.rows], columns)
        with np.errstate(all="ignore"):
            row = self._places(keys, columns).ravel(), np.outer(z, x).ravel()
        arguments = self.rule, *row, y, *rate_and_kind(self.updater._step_size()), row[1].copy()
        return bind(_step, *arguments)(*arguments)

    def _columns(self, context: Entries) -> tuple[Integers, Floats]:
        own = slice(*context.bounds[:2])
        return np.append(context.indices[own], -1), np.append(context.values[own], 1.0)

    def _places(self, keys: list[int], columns: Integers) -> Integers:
        rows = np.array([self.rows.get(key, len(self.rows)) for key in keys], np.int64)
        slots = self.slots[columns]
        return rows[:, None] * self.shape[1] + np.where(slots < 0, self.n_used, slots)

    def _admit(self, keys: list[int], columns: Integers) -> None:
        new = columns[self.slots[columns] < 0]
        needed = len(self.rows) + len(keys) + 1, min(self.n_used + len(new) + 1, len(self.slots))
        height, width = (n if n >= m else 2 * m for n, m in zip(self.shape, needed, strict=True))
        if (height, width) != self.shape:
            old, rule, rows = self.rule, self._blank((height, width)), np.arange(self.shape[0])
            places = (rows[:, None] * width + np.arange(self.shape[1])).ravel()
            _state.carry(old._replace(own=None), rule, weight=places, output=rows)
            if old.own and rule.own:
                rule.own.take_over(old.own, places)
            self.shape, self.rule = (height, width), rule
        self.rows |= {key: row for row, key in enumerate(keys, len(self.rows))}
        self.slots[new], self.n_used = self.n_used + np.arange(len(new)), self.n_used + len(new)

    def _blank(self, shape: tuple[int, int]) -> Rule:
        _checks.fits_in_memory(math.prod(shape), 32, "the table of weights")
        if self.is_full:
            return self.updater._rule((shape,))
        rule = self.updater._rule((self.slots.shape,))  # where a weight starts depends on the width
        return rule._replace(cells=np.full(math.prod(shape), rule.cells[0]))

    def export(self) -> Arrays:
        keys, shape = np.array([*self.rows], np.int64), np.array(self.shape, np.int64)
        return _state.export({"rule": self.rule, "slots": self.slots, "keys": keys, "shape": shape})

    def restore(self, arrays: Arrays) -> None:
        _state.restore({"slots": self.slots, "shape": (shape := np.zeros(2, np.int64))}, arrays)
        self.rows = {key: row for row, key in enumerate(arrays["keys"].tolist())}
        self.shape, self.n_used = (shape.item(0), shape.item(1)), int(self.slots.max()) + 1
        fits = len(arrays["keys"]) <= shape[0] and self.n_used <= shape[1] > 0
        if not (fits and math.prod(self.shape) == len(arrays["rule.cells"])):
            raise ValueError("its weights do not fill the table that it declares")
        self.rule = self._blank(self.shape)
        _state.restore({"rule": self.rule}, arrays)
        with np.errstate(all="ignore"):
            _checks.floats(self.rule.values(), "its weights")
        self._admit([], np.zeros(0, np.int64))  # an older table has nothing to spare


def _terms(actions: Actions) -> tuple[list[int], Floats, Integers]:
    """Return the keys of the actions' rows, their values, and which action each belongs to."""
    labels, (bounds, indices, _, values) = actions
    own, each = slice(*bounds[[0, -1]]) if len(bounds) else slice(0), np.arange(len(labels))
    owners = np.append(each, np.repeat(each[: len(bounds[1:])], np.diff(bounds)))
    z = np.append(np.ones(len(labels)), values[own])
    return [*labels.tolist(), *(-1 - indices[own]).tolist()], z, owners


def _step(
    rule: Rule, places: Integers, x: Floats, y: float, rate: float, relative: bool, undo: Floats
) -> bool:
    error, curvature, largest = y - kernels.dot_at(rule, 0, places, x), 0.0, 0.0
    if relative:
        for k in range(len(x)):
            curvature += kernels.slope(rule, places[k]) * x[k] * x[k]
            largest = max(largest, abs(x[k]))
        rate = relative_step(rate, error, curvature, largest, SIGNED <= rule.kind <= SIMPLEX)
    for k in range(len(x)):
        x[k] *= rate * error
    return math.isfinite(error) and kernels.step_at(rule, places, x, undo)
