"""Lazy ``l1`` and ``l2`` penalties.

Between gradient steps a weight follows the exact flow of ``l1*|w| + l2/2*w*w``. Flows add up, so
a weight that is left alone can owe all of them, and pay at once when it is next in a row.

Noise would knock a weight off 0 at every step. So a step never carries one across 0, and one at 0
stays there until its gradients, less ``l1`` for each row, have added up to a limit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import at, prefetch
from egd._jit import bind, method
from egd.features.rows import Row
from egd._state import records
from egd.supervised.steps.base import Example, StepMethod
from egd.supervised.steps.layouts import Layout
from egd.updaters.rule import Rule, Stage, shrunk_linearly

_LIMIT_SHARE = 0.25  # the limit, as a share of `l1` summed over the recent rows
_MEMORY = 20_000.0  # rows that count as recent, with a numeric step size
ADAPTIVE_MEMORY = 200_000.0  # the same with an adaptive one, whose steps stay large
DORMANT = 0.5  # a weight at 0 whose gradients add up to less than this share of the limit


class _Fields(NamedTuple):
    """The clock counts sample weights, as ``rows``; and those times a numeric step size."""

    clock: np.ndarray
    weights: np.ndarray  # the clock when each last paid, and the gradient that it has held back


class PenaltyState(_Fields):
    __slots__ = ()
    saved, by_weight = ("clock", "weights"), ("weights",)

    @classmethod
    def of(cls, layout: Layout) -> "PenaltyState":
        weights = records(layout.n_weights(), time=0, rows=0, held=0)
        if layout.intercept:  # which never owes anything
            weights["time"][layout.positions(layout.height, np.array([layout.width - 1]))] = np.inf
        return cls(records(1, time=0, rows=0, recent=0), weights)


class Penalized(NamedTuple):
    """Stands in for a rule in a model, and shows each weight with what it owes."""

    rule: Rule
    step: StepMethod
    state: PenaltyState
    layout: Layout
    l1: float
    l2: float
    step_size: float  # -1 for an adaptive method, whose steps are linear in a weight

    @method
    def value(self, i: int) -> float:
        owed = self.state.clock[0].time - self.state.weights[at(i)].time
        weight = self.rule.value(i)
        if owed <= 0.0 or weight == 0.0:
            return weight
        if self.step_size >= 0.0:
            return self.rule.shrunk(i, self.l1 * owed, self.l2 * owed)
        r, j = self.layout.owner(i)
        owed *= self.step.rate(self.rule, i, r, j)
        return shrunk_linearly(weight, self.l1 * owed, self.l2 * owed)

    @method
    def prefetch(self, i: int) -> None:
        self.rule.prefetch(i)
        prefetch(self.state.weights, i)

    @method
    def settle(self, i: int) -> None:
        record = self.state.weights[at(i)]
        if record.time < self.state.clock[0].time:
            self.rule.overwrite(i, self.value(i))
            record.time = self.state.clock[0].time

    @method
    def penalize(self, r: int, j: int, before: float) -> None:
        """Apply this row's penalty to a weight that it has just stepped from ``before``."""
        i = self.layout.position(r, j)
        record, clock = self.state.weights[at(i)], self.state.clock[0]
        stepped, weight = self.rule.value(i), self.value(i)
        if self.l1 > 0.0:
            limit = _LIMIT_SHARE * self.l1 * clock.recent
            held = math.copysign(limit, before) if before != 0.0 else record.held
            rate = self.step.rate(self.rule, i, r, j)
            held += (stepped - before) / rate if rate > 0.0 else 0.0
            held = shrunk_linearly(held, self.l1 * (clock.rows - record.rows), 0.0)
            side = before if before != 0.0 or abs(held) <= limit else held
            if side == 0.0 or (side > 0.0) != (stepped > 0.0):
                weight = 0.0
            record.held = min(max(held, -limit), limit)
        record.time, record.rows = clock.time, clock.rows
        self.step.shift(self.rule, self.layout, r, j, weight - stepped)

    @method
    def is_dormant(self, i: int) -> bool:
        """Say whether ``l1`` holds a weight at 0, and not by a narrow margin."""
        record, clock = self.state.weights[at(i)], self.state.clock[0]
        held = abs(record.held) - self.l1 * (clock.rows - record.rows)
        near = held > DORMANT * _LIMIT_SHARE * self.l1 * clock.recent
        return not near and record.time < np.inf and self.value(i) == 0.0

    def paid_copy(self, rule: Any) -> Rule:
        copy = rule._replace(cells=rule.cells.copy())
        bind(_pay_into, self, copy)(self, copy)
        return copy

    def pay(self, rule: Any) -> None:
        bind(_pay_into, self, rule)(self, rule)
        times = self.state.weights["time"]
        np.maximum(times, self.state.clock["time"], out=times)


class PenalizedStep(NamedTuple):
    """Stands in for a step-size method in a model whose rule is `Penalized`."""

    step: StepMethod
    before: np.ndarray  # scratch, for each output and entry of a row

    @method
    def score(self, weights: Penalized, layout: Layout, row: Row, scores: np.ndarray) -> None:
        self.step.score(weights, layout, row, scores)  # type: ignore[arg-type]

    @method
    def take(self, weights: Penalized, layout: Layout, stage: Stage, example: Example) -> bool:
        row, length, outputs = example.row, len(example.row.values), len(example.outcome.errors)
        for r in range(outputs):
            for k in range(length):
                if row.values[k] != 0.0:
                    i = layout.position(r, row.column(k))
                    prefetch(weights.state.weights, layout.position(r, example.following.near(k)))
                    weights.settle(i)
                    self.before[r * length + k] = weights.rule.value(i)
        if not self.step.take(weights.rule, layout, stage, example):
            return False
        clock, weight = weights.state.clock[0], example.outcome.weight
        clock.time += weight * abs(weights.step_size)
        clock.rows += weight
        memory = _MEMORY if weights.step_size >= 0.0 else ADAPTIVE_MEMORY
        clock.recent += weight - clock.recent / memory
        for r in range(outputs):
            for k in range(length):
                if row.values[k] != 0.0:
                    weights.penalize(r, row.column(k), self.before[r * length + k])
        return True

    @method
    def learning_score(self, scores: np.ndarray, r: int) -> float:
        return self.step.learning_score(scores, r)

    @method
    def conclude(self, weights: Penalized) -> None:
        if self.step.conclude(weights) and weights.l1 > 0.0:  # type: ignore[arg-type]
            for i in range(len(weights.state.weights)):
                if weights.is_dormant(i):
                    self.step.clear(weights.layout, i)


def _pay_into(weights: Penalized, rule: Rule) -> None:
    for i in range(len(weights.state.weights)):
        if weights.rule.value(i) != 0.0:
            rule.overwrite(i, weights.value(i))
