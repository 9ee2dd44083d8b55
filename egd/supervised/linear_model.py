"""The kernels of a linear model."""

from typing import NamedTuple

import numpy as np

from egd._jit import method
from egd.features.rows import Row
from egd.supervised.steps.base import Example, Outcome, StepMethod
from egd.supervised.steps.layouts import Layout
from egd.supervised.losses import Loss
from egd.updaters.rule import Rule, Stage


class LinearModel(NamedTuple):
    rule: Rule
    step: StepMethod
    stage: Stage
    layout: Layout
    loss: Loss
    seen: np.ndarray  # one number: the rows learned from
    targets: np.ndarray  # one for each output, or one for all: y, or the index of the class
    outputs: np.ndarray  # the prediction, or the probability of each class
    spare: np.ndarray  # as long as that
    scores: np.ndarray  # this and the rest have one entry for each row of weights
    errors: np.ndarray
    curvatures: np.ndarray

    @method
    def score(self, row: Row) -> bool:
        self.step.score(self.rule, self.layout, row, self.scores)
        finite = 0
        for r in range(len(self.scores)):
            finite += abs(self.scores[r]) < np.inf
        return finite == len(self.scores) and self.loss.link(self.scores, self.outputs)

    @method
    def forward(self, row: Row) -> bool:
        finite = self.score(row)
        self.loss.finish(self.outputs)
        return finite

    @method
    def fit(self, row: Row, weight: float, following: Row) -> bool:
        """Also return false, having learned nothing, if the table needs room for a new column."""
        if not self.score(row):
            return False
        if weight != 0.0:
            self.loss.differentiate(self.outputs, self.targets, self.errors, self.curvatures)
            if not (abs(self.errors[0]) < np.inf and self.layout.admit(row)):
                return False
            outcome = Outcome(self.scores, self.errors, self.curvatures, self.targets, weight)
            example = Example(row, following, outcome, self.loss, self.spare)
            if not self.step.take(self.rule, self.layout, self.stage, example):
                return False
            self.step.conclude(self.rule)
            for r in range(len(self.scores)):
                if outcome.target(r) == outcome.target(r):
                    self.loss.observe(
                        self.step.learning_score(self.scores, r), outcome.target(r), r
                    )
            self.seen[0] += 1
        self.loss.finish(self.outputs)
        return True

    @method
    def answer(self) -> float:
        return self.loss.answer(self.outputs)

    @method
    def prefetch(self, row: Row) -> None:
        if not row.is_dense() and self.layout.by_output():
            for r in range(len(self.errors)):
                for k in range(len(row.values)):
                    self.rule.prefetch(self.layout.position(r, row.column(k)))
