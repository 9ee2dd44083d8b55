"""``step_size="auto"`` for the linear learners: three standard methods, mixed by EG.

A tracker follows changes, its average settles under noise, and least squares handles correlated
inputs. Each learns from its own error. The published weights are their mix.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from egd._intrinsics import at
from egd._jit import method
from egd.features.rows import Row
from egd.supervised.steps.adagrad import Adagrad, hot_arrays
from egd.supervised.steps.average import Average, LazyAverage, SnapshotAverage
from egd.supervised.steps.base import Example, Shard, StepMethod, Task
from egd.supervised.steps.layouts import Layout, Plain
from egd.supervised.steps.least_squares import LEAST_CURVATURE, LeastSquares
from egd.supervised.steps.shares import AVERAGE, LEAST_SQUARES, N_MEMBERS, TRACKER, Shares
from egd.updaters.base import Updater
from egd.updaters.rule import Rule, Stage

AVERAGE_ORDER = 3.0  # the average weighs row t by t to the power of one less than this
PATIENCE = 1000.0  # rows out, after which a member starts afresh
CALIBRATION = 20.0  # for a quantile: the step of the average's intercept, times a great age


class _Fields(NamedTuple):
    tracker: Adagrad
    average: Average
    least_squares: LeastSquares
    shares: Shares
    members: tuple[np.ndarray, ...]  # scratch: each member's scores
    follows: bool  # false for ``average=True``


class Committee(_Fields, StepMethod):
    __slots__ = ()
    name, needs, averages = "committee", Adagrad.needs, True
    saved = _Fields._fields[:4]

    @classmethod
    def of(cls, updater: Updater, rule: Rule, task: Task) -> Self:
        layout, arrays = task.layout, hot_arrays(task.layout)
        average: Average = LazyAverage.of(arrays[3], layout.height, AVERAGE_ORDER)
        if task.l1 or task.l2:
            average = SnapshotAverage.of(layout.n_weights(), AVERAGE_ORDER, every_row=False)
        solves = cls.solves(rule, task)
        return cls(
            Adagrad.on(arrays, rule, task),
            average,
            LeastSquares.of(task, solves),
            Shares.of(layout.height, [not task.average, True, solves]),
            tuple(np.zeros((N_MEMBERS, layout.height))),
            not task.average,
        )

    @staticmethod
    def solves(rule: Rule, task: Task) -> bool:
        """Say whether least squares serves a rule, a loss and a penalty."""
        softmax = task.coupled and task.layout.height > 1  # where it was measured to add nothing
        return bool(rule.geometry().free and task.loss.is_smooth and not (task.l1 or softmax))

    def room(self, outputs: int, widest: int) -> int:
        return 0

    @method
    def score(self, rule: Rule, layout: Layout, row: Row, scores: np.ndarray) -> None:
        tracker, shares, outputs = self.tracker, self.shares, len(scores)
        row = tracker.odd_cells.read(self, tracker.columns, rule, layout, row, outputs)
        latest, settled = self.members[TRACKER][:outputs], self.members[AVERAGE][:outputs]
        solved, span = self.members[LEAST_SQUARES][:outputs], tracker.span(outputs)
        layout.multiply(rule, row, latest)
        self.average.score(layout, row, span, latest, settled)
        if self.least_squares.serves():
            layout.multiply(Plain(self.least_squares.solution), row, solved)
        for g in range(0, outputs, span):
            a, b, c = shares.mix(g, self.least_squares.serves())
            for r in range(g, g + span):
                scores[at(r)] = (
                    a * latest[at(r)] + b * settled[at(r)] + (c * solved[at(r)] if c else 0.0)
                )

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        tracker, outcome = self.tracker, example.outcome
        outputs = len(outcome.errors)
        span = tracker.span(outputs)
        if tracker.odd_cells.refuses(self, tracker.columns, rule, layout, example.row, outputs):
            return True
        self.shares.seats[LEAST_SQUARES] = self.least_squares.serves()
        for g in range(0, outputs, span):
            scale, unit = tracker.errors.groups[g].gradient, tracker.errors.unit(g)
            if scale > 0.0 and unit > 0.0 and outcome.target(g) == outcome.target(g):
                self.shares.learn(g, span, self.members, outcome, tracker.errors)
                if tracker.free and layout.intercept and not tracker.errors.is_smooth:
                    self.calibrate(
                        rule, layout, g, unit * outcome.weight * outcome.errors[g] / scale
                    )
        if not tracker.step(
            rule, self.average, layout, example.judged(self.members[TRACKER][:outputs])
        ):
            return False
        judged = False
        for g in range(0, outputs, span):
            if outcome.target(g) != outcome.target(g):
                continue
            if tracker.errors.groups[g].calmed or self.has_been_out(g, AVERAGE):
                self.average.restart(g)
            self.average.advance(layout, g, span)
            if self.least_squares.serves() and self.least_squares.is_due(g):
                if not judged:
                    judged, _ = True, example.judged(self.members[LEAST_SQUARES][:outputs])
                self.regress(layout, example, g, span)
        return True

    @method
    def calibrate(self, rule: Rule, layout: Layout, g: int, error: float) -> None:
        """Step the average's intercept on the error of the mix.

        The tracker finds a quantile of residuals that its own noise has widened, so its average
        lies too far out.
        """
        age, last = self.tracker.errors.groups[g].age, layout.position(g, layout.width - 1)
        step = self.shares.mix(g, False)[AVERAGE] * CALIBRATION / (age + CALIBRATION * CALIBRATION)
        weight = rule.value(last)
        self.average.put(weight, last, g, self.average.value(weight, last, g) + step * error)

    @method
    def has_been_out(self, g: int, member: int) -> bool:
        """Say whether a member should start afresh, and if so give it as long again."""
        if not (self.follows and self.shares.out[N_MEMBERS * g + member] > PATIENCE):
            return False
        self.shares.out[N_MEMBERS * g + member] = 0.0
        return True

    @method
    def regress(self, layout: Layout, example: Example, g: int, span: int) -> None:
        """Give least squares a row. The example's errors are now those of its own scores."""
        member, outcome = self.least_squares, example.outcome
        if self.has_been_out(g, LEAST_SQUARES):
            for r in range(g, g + span):
                member.restart(layout, r)
            self.shares.out[N_MEMBERS * g + LEAST_SQUARES] = -member.least_gap(g)  # till it solves
        elif member.read(example.row, self.tracker.columns):
            believed = self.tracker.errors.groups[g].believed
            for r in range(g, g + span):
                error, curvature = outcome.errors[r], outcome.curvatures[r]
                if member.has_link:
                    score = self.members[LEAST_SQUARES][r]
                    curvature = max(
                        curvature, LEAST_CURVATURE * believed * abs(error) / (1.0 + abs(score))
                    )
                    response = score + believed * error / curvature
                else:
                    response = outcome.target(r)
                    if believed < 1.0:
                        score = self.members[LEAST_SQUARES][r]
                        most = believed * abs(response - self.members[TRACKER][r])
                        response = min(max(response, score - most), score + most)
                member.add(layout, r, g, response, curvature, outcome.weight)
            member.solve_if_due(layout, g, span)

    @method
    def is_noise(self, rule: Rule, layout: Layout, outputs: int, j: int) -> bool:
        for r in range(outputs):
            i, g = layout.position(r, j), 0 if self.tracker.coupled else r
            a, b, c = self.shares.mix(g, self.least_squares.serves())
            weight = a * rule.value(i) + b * self.average.value(rule.value(i), i, g)
            weight += c * self.least_squares.solution[i] if c else 0.0
            if not self.tracker.could_be_noise(weight, i, g, j):
                return False
        return self.tracker.free

    @method
    def forget(self, rule: Rule, layout: Layout, outputs: int, j: int) -> None:
        for r in range(outputs):
            i, last = layout.position(r, j), layout.position(r, layout.width - 1)
            g, centre = 0 if self.tracker.coupled else r, self.tracker.columns.centre[at(j)]
            intercept = self.average.value(rule.value(last), last, g)
            intercept += centre * self.average.value(rule.value(i), i, g)
            self.tracker.shift(rule, layout, r, j, -rule.value(i))
            if layout.intercept:
                self.average.put(rule.value(last), last, g, intercept)
            self.average.put(rule.value(i), i, g, 0.0)
            if self.least_squares.serves():
                self.least_squares.forget(layout, r, j)
        self.tracker.forget(rule, layout, outputs, j)

    @method
    def rate(self, rule: Rule, i: int, r: int, j: int) -> float:
        return self.tracker.rate(rule, i, r, j)

    @method
    def shift(self, rule: Rule, layout: Layout, r: int, j: int, change: float) -> None:
        self.tracker.shift(rule, layout, r, j, change)

    @method
    def conclude(self, rule: Rule) -> bool:
        return self.average.conclude(rule)

    @method
    def clear(self, layout: Layout, i: int) -> None:
        r, j = layout.owner(i)
        mean = self.average.value(0.0, i, 0)
        if mean != 0.0:
            self.average.put(0.0, i, 0, 0.0)
            last, centre = layout.position(r, layout.width - 1), self.tracker.columns.centre[at(j)]
            self.average.put(0.0, last, 0, self.average.value(0.0, last, 0) + mean * centre)

    def published(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        groups = self.tracker.group_of(len(values))
        _, b, c = np.array([self.shares.mix(g, self.least_squares.serves()) for g in groups]).T[
            ..., None
        ]
        mixed = values + b * (self.average.values(values, positions, groups) - values)
        if c.any():
            mixed += c * (self.least_squares.solution[positions] - values)
        return mixed if self.tracker.free else np.maximum(mixed, 0.0)

    def magnitudes(self, outputs: int) -> np.ndarray | None:
        return self.tracker.magnitudes(outputs)

    def adopt(self, values: np.ndarray, positions: np.ndarray) -> None:
        self.tracker.adopt(values, positions)
        self.average.adopt(values, positions)
        self.average.settle(self.tracker.groups["prior"])
        self.least_squares.reset()
        self.shares.restart()

    def evidence(self, shard: Shard, columns: np.ndarray) -> np.ndarray:
        return self.tracker.evidence(shard, columns)

    def absorb(self, shards: Sequence[Shard], positions: np.ndarray, evidence: np.ndarray) -> None:
        self.tracker.absorb(shards, positions, evidence)
        self.average.settle(self.tracker.errors.groups["age"])
        self.least_squares.outputs["seen"] = 0.0
        for shard in shards:
            assert isinstance(shard.method, Committee)
            self.least_squares.absorb(shard.method.least_squares, shard.order, len(positions))


class AveragedTracker(Committee):
    """``"adagrad"`` with ``average=True``: the tracker's average alone."""

    __slots__ = ()
    name = "averaged adagrad"

    @staticmethod
    def solves(rule: Rule, task: Task) -> bool:
        return False
