"""What a step-size policy sees of an example, and the policy for a number or a `Relative`."""

from typing import Any, NamedTuple

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import kernel, method, reduction
from egd._features.rows import Row
from egd._updaters.rule import Rule, Stage
from egd._updaters.step_size import relative_step

SQUARED, LOGISTIC, SOFTMAX, NETWORK = range(4)


class Layout(NamedTuple):
    """A table with one row of ``width`` weights for each output, any intercept last."""

    width: int
    intercept: bool
    loss: int


class Example(NamedTuple):
    """The gradient for output ``r`` is ``-weight * errors[r] * row``. A step may use up errors."""

    row: Any
    errors: np.ndarray
    target: float  # y, or the index of the class
    weight: float


@kernel
def take_staged(rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
    """Apply ``stage.theta``, which holds each output's steps for the row, then the intercept."""
    row: Row = example.row
    length = len(row.values)
    stride = length + layout.intercept
    count = len(example.errors) * stride
    if row.is_dense():
        return rule.apply(stage.theta[:count], stage.undo)
    for r in range(len(example.errors)):
        row.list_columns(r * layout.width, stage.indices[r * stride :])
        if layout.intercept:
            stage.indices[at(r * stride + length)] = (r + 1) * layout.width - 1
    return rule.apply_at(stage.indices[:count], stage.theta[:count], stage.undo)


@reduction
def _curvature(rule: Rule, layout: Layout, start: int, row: Row) -> tuple[float, float]:
    """Return ``sum(slope * x*x)`` and ``max|x|`` for the weights that begin at ``start``."""
    total = rule.slope(start + layout.width - 1) if layout.intercept else 0.0
    largest = 1.0 if layout.intercept else 0.0
    for k in range(len(row.values)):
        x = row.values[k]
        total += rule.slope(start + row.column(k)) * x * x
        largest = max(largest, abs(x))
    return total, largest


class FixedStep(NamedTuple):
    rate: float
    relative: bool

    @method
    def prefetch(self, i: int, column: int) -> None:
        """Hint that weight ``i``, which belongs to ``column``, is stepped soon."""

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        """Step the weights for one example. On overflow, change none and return false."""
        row: Row = example.row
        scales, length = example.errors, len(row.values)
        for r in range(len(scales)):
            error = scales[r]
            step_size = self.rate * example.weight
            if self.relative:
                curvature, largest = _curvature(rule, layout, r * layout.width, row)
                fraction = min(step_size, max(self.rate, 1.0))  # a heavy sample must not overshoot
                step_size = relative_step(fraction, error, curvature, largest, rule.multiplies())
            scales[r] = step_size * error
        if row.is_dense():
            return rule.apply_outer(scales, row.values, layout.intercept, stage)
        stride = length + layout.intercept
        for r in range(len(scales)):
            for k in range(length):
                stage.theta[at(r * stride + k)] = scales[r] * row.values[k]
            if layout.intercept:
                stage.theta[at(r * stride + length)] = scales[r]
        return take_staged(rule, layout, stage, example)
