"""``average=True`` for a method that has no average of its own."""

from typing import NamedTuple

import numpy as np

from egd._jit import kernel, method
from egd.features.rows import Row
from egd._state import aligned_zeros
from egd.supervised.steps.average import Average, LazyAverage, SnapshotAverage
from egd.supervised.steps.base import Example, StepMethod, Task
from egd.supervised.steps.layouts import Layout
from egd.updaters.elementwise import Elementwise
from egd.updaters.rule import Rule, Stage


def plain_mean(rule: Rule, task: Task) -> Average:
    """Return a fresh mean. It can be lazy if a step changes only the weights of its row."""
    size = task.layout.n_weights()
    if isinstance(rule, Elementwise) and not (task.l1 or task.l2):
        return LazyAverage.of(aligned_zeros(size), task.layout.height, 1.0)
    average = SnapshotAverage.of(size, 1.0, every_row=True)
    np.copyto(average.means, start := rule.values(slice(None)), where=start != 0)
    return average


class _Fields(NamedTuple):
    step: StepMethod
    average: Average
    latest: np.ndarray  # scratch, with an entry for each output
    lazy: bool


class Averaged(_Fields, StepMethod):
    """Wraps a method, and publishes the plain mean of its weights after each row."""

    __slots__ = ()

    @classmethod
    def around(cls, step: StepMethod, average: Average, height: int) -> "Averaged":
        return cls(step, average, np.zeros(height), isinstance(average, LazyAverage))

    def room(self, outputs: int, widest: int) -> int:
        return self.step.room(outputs, widest) + self.lazy * outputs * (widest + 1)

    @method
    def score(self, rule: Rule, layout: Layout, row: Row, scores: np.ndarray) -> None:
        self.step.score(rule, layout, row, self.latest[: len(scores)])
        self.average.score(layout, row, 1, self.latest, scores)

    @method
    def learning_score(self, scores: np.ndarray, r: int) -> float:
        return self.latest[r]

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        row, outputs = example.row, len(example.outcome.errors)
        stride = (len(row.values) + layout.intercept) * self.lazy
        before = stage.undo[len(stage.undo) - outputs * stride :]
        for r in range(outputs):
            for k in range(stride):
                before[r * stride + k] = rule.value(_position(layout, r, row, k))
        if not self.step.take(rule, layout, stage, example.judged(self.latest[:outputs])):
            return False
        for r in range(outputs):
            total = self.average.total(r)
            for k in range(stride):
                i = _position(layout, r, row, k)
                self.average.add(i, total * (rule.value(i) - before[r * stride + k]))
            self.average.advance(layout, r, 1)
        return True

    @method
    def rate(self, rule: Rule, i: int, r: int, j: int) -> float:
        return self.step.rate(rule, i, r, j)

    @method
    def shift(self, rule: Rule, layout: Layout, r: int, j: int, change: float) -> None:
        self.step.shift(rule, layout, r, j, change)

    @method
    def conclude(self, rule: Rule) -> bool:
        self.average.conclude(rule)
        return False  # a plain mean is not cleared

    def published(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self.average.values(values, positions, np.arange(len(values)))

    def adopt(self, values: np.ndarray, positions: np.ndarray) -> None:
        self.step.adopt(values, positions)
        self.average.adopt(values, positions)


@kernel
def _position(layout: Layout, r: int, row: Row, k: int) -> int:
    """Return the position of a row's weight. The intercept comes after the row's own."""
    return layout.position(r, row.column(k) if k < len(row.values) else layout.width - 1)
