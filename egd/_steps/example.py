"""What a supervised step-size method sees, and what it offers.

A method is a named tuple with a ``name``, a class method ``of``, and these methods:

``take(rule, layout, stage, example)``
    Step the weights for one example. On overflow, change none and return false.
``rate(rule, i, column)``, ``shift(rule, i, column, change)``
    For penalties: a weight's change for each unit of its gradient, and a move of that weight.
``room(outputs, widest)``
    In Python: the size of stage that rows of ``widest`` entries need.
"""

from typing import Any, NamedTuple

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import kernel
from egd._features.rows import Row
from egd._updaters.rule import Rule, Stage


class Layout(NamedTuple):
    """A table with one row of ``width`` weights for each output, any intercept last."""

    width: int
    intercept: bool


class Example(NamedTuple):
    """The gradient for output ``r`` is ``-weight * errors[r] * row``. A step may use up errors."""

    row: Any
    following: Any  # the next row, whose weights a step prefetches while it computes
    scores: np.ndarray  # before the step
    errors: np.ndarray  # minus the loss's derivative by each score
    curvatures: np.ndarray  # its second derivative, or a stand-in that keeps a step short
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
