"""``"auto"`` and ``"adagrad"`` under a fixed total: the textbook rule, with one adaptive step size.

A step size for each weight would move the optimum, since the weights must share their total.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd.features.rows import Row
from egd._state import records
from egd.supervised.steps.base import Example, Shard, StepMethod, Task, take_staged
from egd.supervised.steps.errors import Errors, rms
from egd.supervised.steps.layouts import Layout
from egd.updaters.base import Updater
from egd.updaters.rule import LIMIT, Rule, Stage

NORMALIZED_STEP = 3.0  # over the usual gradient, the usual reach and the root of the age
REACH_CLIP = 8.0  # usual reaches, that one row counts for
REACH_ORDER = 6.0  # the usual reach weighs row t by t to the power of one less than this
FAR_COLUMN = 30.0  # a cell counts as at most this many times as far out as the weighted mean cell


class _Fields(NamedTuple):
    groups: np.ndarray  # a record for each
    errors: Errors
    coupled: bool  # the outputs are classes
    total: float  # of a linear model's weights, or 0 in a network
    simplex: bool


class NormalizedStep(_Fields, StepMethod):
    __slots__ = ()
    name, needs = "normalized", ("slope",)
    saved, by_group = ("groups", "errors"), ("groups",)

    @classmethod
    def of(cls, updater: Updater, rule: Rule, task: Task) -> Self:
        kind, height, linear = rule.geometry(), task.layout.height, not task.is_network
        groups = records(height, reach=0)  # the usual effect of a unit step on the score
        errors = Errors.of(height, task.loss)
        return cls(groups, errors, task.coupled, kind.total * linear, kind.simplex and linear)

    @method
    def bounds(
        self, rule: Rule, layout: Layout, row: Row, r: int, score: float
    ) -> tuple[float, float]:
        """Return the range that cells are cut to, lest one far column stall all the others."""
        if not self.total:
            return -LIMIT, LIMIT
        middle, listed, spread = score / self.total * self.simplex, 0.0, 0.0
        for k in range(len(row.values) + layout.intercept):
            own = k < len(row.values)
            share = (
                rule.slope(layout.position(r, row.column(k) if own else layout.width - 1))
                / self.total
            )
            listed, spread = (
                listed + share,
                spread + share * abs((row.values[k] if own else 1.0) - middle),
            )
        spread = FAR_COLUMN * (spread + max(1.0 - listed, 0.0) * abs(middle))
        return min(middle - spread, 0.0), max(middle + spread, 0.0)

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        row, outcome, length = example.row, example.outcome, len(example.row.values)
        outputs, stride = len(outcome.errors), length + layout.intercept
        span = outputs if self.coupled else 1
        for r in range(outputs):
            g, theta, target = r - r % span, stage.theta[r * stride :], outcome.target(r)
            if r == g and target == target:
                self.errors.observe(g, span, outcome)
            state, noted = self.groups[g], self.errors.groups[g]
            least, most = self.bounds(rule, layout, row, r, outcome.scores[r])
            low, high = (0.0, 0.0) if stride < layout.width else (LIMIT, -LIMIT)
            response = 0.0
            for k in range(stride):
                j, x = (row.column(k), row.values[k]) if k < length else (layout.width - 1, 1.0)
                theta[k] = cut = min(max(x, least), most)
                low, high = min(low, cut), max(high, cut)
                response += rule.slope(layout.position(r, j)) * x * cut
            reach, size = (high - low) / 2.0 if self.simplex else max(high, -low), 0.0
            if r == g and target == target:
                believed = min(reach, REACH_CLIP * state.reach) if state.reach else reach
                state.reach = rms(
                    state.reach, believed, REACH_ORDER / (noted.age + REACH_ORDER - 1.0)
                )
            if min(reach, state.reach * noted.gradient) > 1e-300:
                rate = (
                    NORMALIZED_STEP
                    * outcome.weight
                    / noted.gradient
                    / (state.reach * math.sqrt(noted.age))
                )
                if self.total:
                    response = max(
                        response - outcome.scores[r] * outcome.scores[r] / self.total, 0.0
                    )
                effect = min(rate * outcome.curvatures[r] * response, 1e150)
                size = (
                    min(1.0 / math.sqrt(1.0 + effect * effect), noted.believed) * outcome.errors[r]
                )
                size = min(max(size * rate, -1.0 / reach), 1.0 / reach)
            for k in range(stride):
                theta[k] *= size
        return take_staged(rule, layout, stage, row, outputs)

    def absorb(self, shards: Sequence[Shard], positions: np.ndarray, evidence: np.ndarray) -> None:
        others = [shard.method for shard in shards if isinstance(shard.method, NormalizedStep)]
        eldest = max(others, key=lambda other: other.errors.groups["age"].sum())
        self.groups[:], self.errors.groups[:] = eldest.groups, eldest.errors.groups
        self.errors.groups["age"] = sum(other.errors.groups["age"] for other in others)
