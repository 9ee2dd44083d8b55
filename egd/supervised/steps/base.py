"""What a supervised step-size method sees, and what it offers.

Outputs learn in *groups*. The classes of a classifier are one group, with one scale of errors.
Each output of a regressor is a group of its own. A group's state is kept under its first output.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.rows import Row
from egd.supervised.steps.layouts import Layout
from egd.updaters.base import Updater
from egd.updaters.rule import Rule, Stage


class LossView(Protocol):
    """The part of a loss that a method may use."""

    has_link: ClassVar[bool]  # the score is a logarithm, or a log-odds, with no units
    is_smooth: ClassVar[bool]  # a quadratic fits it well near a score

    def link(self, scores: np.ndarray, outputs: np.ndarray) -> bool: ...

    def differentiate(
        self, outputs: np.ndarray, targets: np.ndarray, errors: np.ndarray, curvatures: np.ndarray
    ) -> None: ...


class Task(NamedTuple):
    """The settings of the learner that a method is built for."""

    layout: Layout
    loss: LossView
    coupled: bool = False  # the outputs are classes
    is_network: bool = False  # a row is the gradient of the output, not the input
    average: bool = False
    l1: float = 0.0
    l2: float = 0.0


class Outcome(NamedTuple):
    """How a prediction fared. A target of NaN leaves its output out of the step."""

    scores: np.ndarray
    errors: np.ndarray  # minus the loss's derivative by each score
    curvatures: np.ndarray  # its second derivative, or a stand-in that keeps a step short
    targets: np.ndarray  # one for each output, or one for all: y, or the index of the class
    weight: float

    @method
    def target(self, r: int) -> float:
        return self.targets[min(r, len(self.targets) - 1)]


class Example(NamedTuple):
    """The gradient for output ``r`` is ``-weight * errors[r] * row``. A step may use up errors."""

    row: Row
    following: Row  # the next row, whose weights a step prefetches while it computes
    outcome: Outcome
    loss: LossView
    spare: np.ndarray  # scratch, with an entry for each of the model's outputs

    @method
    def judged(self, scores: np.ndarray) -> "Example":
        """Return the example as other scores fare on it. Its errors are overwritten."""
        _, errors, curvatures, targets, weight = self.outcome
        self.loss.link(scores, self.spare)
        self.loss.differentiate(self.spare, targets, errors, curvatures)
        outcome = Outcome(scores, errors, curvatures, targets, weight)
        return Example(self.row, self.following, outcome, self.loss, self.spare)


class Shard(NamedTuple):
    """One of the learners in a merge."""

    method: "StepMethod"
    order: np.ndarray  # its column for each of the merged learner's
    positions: np.ndarray  # of its weights, for the outputs and columns that are merged


class StepMethod:
    """Base of the methods, each of which is also a named tuple of its state.

    ``saved`` names the fields that are state. A part that has an entry for each weight, output or
    group names it in ``by_weight``, ``by_output`` or ``by_group`` too, so that the table can grow.
    """

    __slots__ = ()
    name: ClassVar[str]
    saved: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[tuple[str, ...]] = ()  # the optional methods of `Rule` that it calls
    averages: ClassVar[bool] = False  # whether it serves ``average=True`` by itself

    @classmethod
    def of(cls, updater: Updater, rule: Rule, task: Task) -> Self:
        """Return a fresh method."""
        raise NotImplementedError

    def room(self, outputs: int, widest: int) -> int:
        """Return the size of stage that rows of ``widest`` entries need."""
        return outputs * (widest + 1)

    @method
    def score(self, rule: Rule, layout: Layout, row: Row, scores: np.ndarray) -> None:
        """Write each output's score. A step on the same row may rely on what this has found."""
        layout.multiply(rule, row, scores)

    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        """Step the weights for one example. On overflow, change none and return false."""
        raise NotImplementedError

    def rate(self, rule: Rule, i: int, r: int, j: int) -> float:
        """For penalties: return a weight's change for each unit of its gradient."""
        raise NotImplementedError

    @method
    def shift(self, rule: Rule, layout: Layout, r: int, j: int, change: float) -> None:
        """For penalties: move a weight."""
        i = layout.position(r, j)
        rule.overwrite(i, rule.value(i) + change)

    # A method that publishes other weights than the rule's own overrides the rest too.

    @method
    def learning_score(self, scores: np.ndarray, r: int) -> float:
        """Return the score that the loss should keep track of, given the published ones."""
        return scores[r]

    @method
    def conclude(self, rule: Rule) -> bool:
        """End a row, once any penalty is paid. Say if every weight was read just now."""
        return False

    @method
    def clear(self, layout: Layout, i: int) -> None:
        """Publish 0 for a weight that ``l1`` has long held there."""

    def published(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the weights that `score` uses, given the rule's, with a row for each output."""
        return values

    def magnitudes(self, outputs: int) -> np.ndarray | None:
        """Return EG's magnitude for each output and column, if the method has chosen one."""
        return None

    def adopt(self, values: np.ndarray, positions: np.ndarray) -> None:
        """Take note that the rule's weights were set from outside, and publish just those."""

    def evidence(self, shard: Shard, columns: np.ndarray) -> np.ndarray | None:
        """Return about how many rows each weight of a merge has learned from, if that is known."""
        return None

    def absorb(self, shards: Sequence[Shard], positions: np.ndarray, evidence: np.ndarray) -> None:
        """Become the method of a learner that has seen what all of the shards saw."""


@kernel
def take_staged(rule: Rule, layout: Layout, stage: Stage, row: Row, outputs: int) -> bool:
    """Apply ``stage.theta``, which holds each output's steps for the row, then the intercept."""
    length = len(row.values)
    stride = length + layout.intercept
    count = outputs * stride
    if row.is_dense() and layout.by_output():
        return rule.apply(stage.theta[:count], stage.undo)
    for r in range(outputs):
        for k in range(length):
            stage.indices[at(r * stride + k)] = layout.position(r, row.column(k))
        if layout.intercept:
            stage.indices[at(r * stride + length)] = layout.position(r, layout.width - 1)
    return rule.apply_at(stage.indices[:count], stage.theta[:count], stage.undo)
