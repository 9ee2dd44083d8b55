"""The kernels of a linear model, under squared, logistic or softmax loss."""

from typing import Any, NamedTuple

import numpy as np

from egd._compile.jit import kernel, method, reduction
from egd._features.rows import Row
from egd._supervised.step_size import LOGISTIC, SQUARED, Example, Layout
from egd._updaters.rule import Rule, Stage


@reduction
def dot(rule: Rule, start: int, row: Row) -> float:
    """Return the product of a row with the weights that begin at ``start``."""
    total = 0.0
    for k in range(len(row.values)):
        total += rule.value(start + row.column(k)) * row.values[k]
    return total


@kernel
def _softmax(scores: np.ndarray) -> None:
    largest, total = -np.inf, 0.0
    for k in range(len(scores)):
        largest = max(largest, scores[k])
    for k in range(len(scores)):
        scores[k] = np.exp(scores[k] - largest)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


class LinearModel(NamedTuple):
    rule: Rule
    step: Any
    layout: Layout
    targets: np.ndarray  # one number: y, or the index of the class
    outputs: np.ndarray  # the prediction, or the probability of each class
    errors: np.ndarray  # one for each row of weights

    @method
    def forward(self, row: Row) -> bool:
        layout, outputs = self.layout, self.outputs
        first = int(layout.loss == LOGISTIC)  # a softmax whose first score is held at 0
        outputs[0] = 0.0
        for r in range(len(self.errors)):
            score = dot(self.rule, r * layout.width, row)
            if layout.intercept:
                score += self.rule.value((r + 1) * layout.width - 1)
            if not abs(score) < np.inf:
                return False
            outputs[first + r] = score
        if layout.loss != SQUARED:
            _softmax(outputs)
        return True

    @method
    def fit(self, stage: Stage, row: Row, weight: float) -> bool:
        if not self.forward(row):
            return False
        target, errors = self.targets[0], self.errors
        if self.layout.loss == SQUARED:
            errors[0] = target - self.outputs[0]
        elif self.layout.loss == LOGISTIC:
            errors[0] = self.outputs[0] if target == 1.0 else -self.outputs[1]
        else:
            for r in range(len(errors)):
                errors[r] = (1.0 if r == target else 0.0) - self.outputs[r]
        if weight == 0.0:
            return True
        example = Example(row, errors, target, weight)
        return abs(errors[0]) < np.inf and self.step.take(self.rule, self.layout, stage, example)

    @method
    def answer(self, k: int) -> float:
        if self.layout.loss == SQUARED:
            return self.outputs[0]
        best = 0
        for r in range(len(self.outputs)):
            best = r if self.outputs[r] > self.outputs[best] else best
        return float(best)

    @method
    def prefetch(self, row: Row) -> None:
        if not row.is_dense():
            for r in range(len(self.errors)):
                for k in range(len(row.values)):
                    i = r * self.layout.width + row.column(k)
                    self.rule.prefetch(i)
                    self.step.prefetch(i, row.column(k))
