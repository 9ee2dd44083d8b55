"""The kernels of a linear model."""

from typing import Any, NamedTuple

import numpy as np

from egd._compile.jit import method, reduction
from egd._features.rows import Row
from egd._steps.example import Example, Layout
from egd._supervised.losses import Loss
from egd._updaters.rule import Rule, Stage


@reduction
def dot(rule: Rule, start: int, row: Row) -> float:
    """Return the product of a row with the weights that begin at ``start``."""
    total = 0.0
    for k in range(len(row.values)):
        total += rule.value(start + row.column(k)) * row.values[k]
    return total


class LinearModel(NamedTuple):
    rule: Rule
    step: Any
    stage: Stage
    layout: Layout
    loss: Loss
    targets: np.ndarray  # one number: y, or the index of the class
    outputs: np.ndarray  # the prediction, or the probability of each class
    scores: np.ndarray  # this and the rest have one entry for each row of weights
    errors: np.ndarray
    curvatures: np.ndarray

    @method
    def forward(self, row: Row) -> bool:
        layout = self.layout
        for r in range(len(self.scores)):
            score = dot(self.rule, r * layout.width, row)
            if layout.intercept:
                score += self.rule.value((r + 1) * layout.width - 1)
            if not abs(score) < np.inf:
                return False
            self.scores[r] = score
        return self.loss.predict(self.scores, self.outputs)

    @method
    def fit(self, row: Row, weight: float, following: Row) -> bool:
        if not self.forward(row):
            return False
        if weight == 0.0:
            return True
        target, errors = self.targets[0], self.errors
        for r in range(len(errors)):
            errors[r], self.curvatures[r] = self.loss.derivatives(self.outputs, target, r)
        example = Example(row, following, self.scores, errors, self.curvatures, target, weight)
        return abs(errors[0]) < np.inf and self.step.take(
            self.rule, self.layout, self.stage, example
        )

    @method
    def answer(self) -> float:
        return self.loss.answer(self.outputs)

    @method
    def prefetch(self, row: Row) -> None:
        if not row.is_dense():
            for r in range(len(self.errors)):
                for k in range(len(row.values)):
                    self.rule.prefetch(r * self.layout.width + row.column(k))
