"""``step_size="auto"`` and ``magnitude="auto"`` for supervised learning."""

from typing import NamedTuple

import numpy as np

from egd._features.rows import Row
from egd._jit import method
from egd._supervised.step_size import LOGISTIC, SOFTMAX, Example, Layout, take_staged
from egd._updaters.rule import Rule, Stage

_COUNT, _TARGET, _MASS = range(3)


class AutoStep(NamedTuple):
    statistics: np.ndarray

    @classmethod
    def of(cls, layout: Layout, outputs: int) -> "AutoStep":
        return cls(np.zeros(3))

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        row: Row = example.row
        statistics, length = self.statistics, len(row.values)
        stride = length + layout.intercept
        classifying = layout.loss in (LOGISTIC, SOFTMAX)
        statistics[_COUNT] += 1.0
        size = 1.0 if classifying else abs(example.target)
        statistics[_TARGET] += (size - statistics[_TARGET]) / statistics[_COUNT]
        if statistics[_TARGET] > 1e-290:
            rule.rescale(0.5 * statistics[_TARGET])
        for r in range(len(example.errors)):
            start = r * layout.width
            curvature = rule.slope(start + layout.width - 1) if layout.intercept else 0.0
            largest = 1.0 if layout.intercept else 1e-300
            for k in range(length):
                curvature += rule.slope(start + row.column(k)) * row.values[k] ** 2
                largest = max(largest, abs(row.values[k]))
            error = example.errors[r] * (4.0 if classifying else 1.0)
            step = min(0.5 * example.weight, 1.0) * error / curvature if curvature > 1e-300 else 0.0
            if rule.multiplies():
                step = min(max(step, -1.0 / largest), 1.0 / largest)
            for k in range(length):
                stage.theta[r * stride + k] = step * row.values[k]
            if layout.intercept:
                stage.theta[r * stride + length] = step
        return take_staged(rule, layout, stage, example)
