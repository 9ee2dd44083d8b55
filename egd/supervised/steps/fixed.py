"""The supervised method for a number or a `Relative`."""

from typing import NamedTuple, Self

from egd._intrinsics import at
from egd._jit import method, reduction
from egd.features.rows import Row
from egd.supervised.steps.base import Example, StepMethod, Task, take_staged
from egd.supervised.steps.layouts import Layout
from egd.updaters.base import Updater
from egd.updaters.rule import Rule, Stage
from egd.updaters.step_size import rate_and_kind, relative_step


@reduction
def _curvature(rule: Rule, layout: Layout, r: int, row: Row) -> tuple[float, float]:
    """Return ``sum(slope * x*x)`` and ``max|x|`` for one output."""
    total = rule.slope(layout.position(r, layout.width - 1)) if layout.intercept else 0.0
    largest = 1.0 if layout.intercept else 0.0
    for k in range(len(row.values)):
        x = row.values[k]
        total += rule.slope(layout.position(r, row.column(k))) * x * x
        largest = max(largest, abs(x))
    return total, largest


class _Fields(NamedTuple):
    step_size: float
    relative: bool
    multiplies: bool


class FixedStep(_Fields, StepMethod):
    __slots__ = ()
    name = "fixed"

    @classmethod
    def of(cls, updater: Updater, rule: Rule, task: Task) -> Self:
        return cls(*rate_and_kind(updater._step_size()), rule.geometry().multiplies)

    @method
    def rate(self, rule: Rule, i: int, r: int, j: int) -> float:
        return self.step_size * rule.slope(i)

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        row, scales, length = example.row, example.outcome.errors, len(example.row.values)
        for r in range(len(scales)):
            step_size = self.step_size * example.outcome.weight
            if self.relative:
                curvature, largest = _curvature(rule, layout, r, row)
                fraction = min(step_size, max(self.step_size, 1.0))  # no overshoot, however heavy
                step_size = relative_step(fraction, scales[r], curvature, largest, self.multiplies)
            scales[r] *= step_size
        if row.is_dense() and layout.by_output():
            return rule.apply_outer(scales, row.values, layout.intercept, stage)
        stride = length + layout.intercept
        for r in range(len(scales)):
            if layout.by_output():
                for k in range(len(example.following.values)):
                    rule.prefetch(layout.position(r, example.following.column(k)))
            for k in range(length):
                stage.theta[at(r * stride + k)] = scales[r] * row.values[k]
            if layout.intercept:
                stage.theta[at(r * stride + length)] = scales[r]
        return take_staged(rule, layout, stage, row, len(scales))
