"""The supervised method for a number or a `Relative`."""

from typing import NamedTuple

from egd._compile.intrinsics import at
from egd._compile.jit import method, reduction
from egd._features.rows import Row
from egd._steps.example import Example, Layout, take_staged
from egd._updaters.rule import Rule, Stage
from egd._updaters.step_size import relative_step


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


class _Fields(NamedTuple):
    step_size: float
    relative: bool
    multiplies: bool


class FixedStep(_Fields):
    __slots__ = ()
    name, saved = "fixed", ()

    def room(self, outputs: int, widest: int) -> int:
        return outputs * (widest + 1)

    @method
    def rate(self, rule: Rule, i: int, column: int) -> float:
        return self.step_size * rule.slope(i)

    @method
    def shift(self, rule: Rule, i: int, column: int, change: float) -> None:
        rule.overwrite(i, rule.value(i) + change)

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        row: Row = example.row
        scales, length = example.errors, len(row.values)
        for r in range(len(scales)):
            error = scales[r]
            step_size = self.step_size * example.weight
            if self.relative:
                curvature, largest = _curvature(rule, layout, r * layout.width, row)
                fraction = min(
                    step_size, max(self.step_size, 1.0)
                )  # a heavy sample must not overshoot
                step_size = relative_step(fraction, error, curvature, largest, self.multiplies)
            scales[r] = step_size * error
        if row.is_dense():
            return rule.apply_outer(scales, row.values, layout.intercept, stage)
        stride = length + layout.intercept
        for r in range(len(scales)):
            for k in range(len(example.following.values)):
                rule.prefetch(r * layout.width + example.following.column(k))
            for k in range(length):
                stage.theta[at(r * stride + k)] = scales[r] * row.values[k]
            if layout.intercept:
                stage.theta[at(r * stride + length)] = scales[r]
        return take_staged(rule, layout, stage, example)
