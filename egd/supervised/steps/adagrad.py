"""``step_size="adagrad"``: AdaGrad on standardised inputs, in EG's geometry.

It is the committee's tracker too. The equations are in ``docs/supervised-method.md``.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from egd._intrinsics import at, prefetch
from egd._jit import kernel, method, reduction
from egd.features.rows import Row
from egd._state import aligned_zeros, records
from egd.supervised.steps.average import Average, NoAverage
from egd.supervised.steps.base import Example, Outcome, Shard, StepMethod, Task
from egd.supervised.steps.errors import Errors
from egd.supervised.steps.layouts import Layout
from egd.supervised.steps.odd_cells import OddCells
from egd.supervised.steps.slopes import STEEPEST, Slopes
from egd.supervised.steps.standardizer import RARE, Standardizer
from egd.updaters.base import Updater
from egd.updaters.rule import LIMIT, Rule, Stage

MEMORY = 10_000.0  # rows, after which steps get no smaller
NETWORK_MEMORY = 300_000.0  # the same, in a network, which has no average to settle in
FRESHNESS = 64.0  # after a restart, a weight counts as at most this many times as old as the errors
RARE_ERROR = 1.25  # through a link, a new weight counts as having seen an error of this size
LONGEST = 2.4  # step, as a multiple of the slope
LINK_REACH = 4.0  # the most that a step moves a log-odds, beyond how wrong it was
AGREEMENT_CLIP = 8.0  # usual scores, that one score counts for in the gain
GIVEN_ROWS = 300.0  # that weights given by the user are worth
NOISE = 8.0  # a weight within this many times its rate, in the errors' unit, may be noise ...
MOST_NOISE = 0.4  # ... if it is within this share of that unit too
LEAST_ERROR = 0.02  # among many classes, the smallest error that is stepped on, in usual sizes
MANY_CLASSES = 8  # more than this
DAMPING_MEMORY = 128.0  # rows that the usual damping, which a penalty needs, is taken over

_STRETCH = 128  # entries of a row, between which some of the next row is fetched
_WIDE = 2**14  # beyond this many columns, rows are sparse and the table is too large for the cache


def hot_arrays(layout: Layout) -> list[np.ndarray]:
    """Return zeros for what every step reads: centres, inverse scales, rates and an average's lags.

    In a wide table they are interleaved, so that a column costs one cache line.
    """
    width, size = layout.width, layout.n_weights()
    if width <= _WIDE:
        return [aligned_zeros(n) for n in (width, width, size, size)]
    fields = list(aligned_zeros(4 * width).reshape(width, 4).T)
    together = layout.by_output() and layout.height == 1
    return fields if together else [*fields[:2], aligned_zeros(size), aligned_zeros(size)]


class _Fields(NamedTuple):
    rates: np.ndarray  # for each weight: AdaGrad's 1 / sqrt(G), or 0 before its first step
    groups: np.ndarray  # a record for each
    errors: Errors
    columns: Standardizer
    slopes: Slopes
    odd_cells: OddCells
    aims: np.ndarray  # scratch: one output's step for each entry of a row, before it is damped
    coupled: bool  # the outputs are classes
    free: bool  # a weight may take any value
    is_network: bool
    memory: float


class Adagrad(_Fields, StepMethod):
    __slots__ = ()
    name, needs = "adagrad", ("overwrite",)
    saved = _Fields._fields[:6]
    by_weight, by_group = ("rates",), ("groups",)

    @classmethod
    def of(cls, updater: Updater, rule: Rule, task: Task) -> Self:
        return cls.on(hot_arrays(task.layout), rule, task)

    @classmethod
    def on(cls, arrays: list[np.ndarray], rule: Rule, task: Task) -> Self:
        """Return a fresh one, on what `hot_arrays` returned."""
        kind, layout = rule.geometry(), task.layout
        groups = records(
            layout.height,
            prior=0,  # how many rows older than their age the given weights still make the steps
            damping=1,  # the usual share of a step that is kept
            carried=0,  # the sum of the small errors that no step has stood for yet
        )
        return cls(
            arrays[2],
            groups,
            Errors.of(layout.height, task.loss),
            Standardizer.of(arrays[0], arrays[1], kind.free and layout.intercept),
            Slopes.of(kind, task),
            OddCells.of(layout.width),
            aligned_zeros(layout.width),
            task.coupled,
            kind.free,
            task.is_network,
            NETWORK_MEMORY if task.is_network else MEMORY,
        )

    def room(self, outputs: int, widest: int) -> int:
        return 0

    @method
    def span(self, outputs: int) -> int:
        """Return the number of outputs in a group."""
        return outputs if self.coupled else 1

    @method
    def score(self, rule: Rule, layout: Layout, row: Row, scores: np.ndarray) -> None:
        row = self.odd_cells.read(self, self.columns, rule, layout, row, len(scores))
        layout.multiply(rule, row, scores)

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        outputs = len(example.outcome.errors)
        if self.odd_cells.refuses(self, self.columns, rule, layout, example.row, outputs):
            return True
        return self.step(rule, NoAverage(False), layout, example)

    @method
    def step(
        self, rule: Rule, average: Average | NoAverage, layout: Layout, example: Example
    ) -> bool:
        """Learn from the row that was just scored, and tell an average of each change."""
        outcome, columns = example.outcome, self.columns
        outputs = len(outcome.errors)
        span = self.span(outputs)
        bias_input = example.row.values[-1] if self.is_network else 1.0
        if not self.observe(rule, layout, outcome, bias_input):
            return False
        row = columns.completed(example.row)
        inspected = not self.is_network and len(row.values) == len(example.row.values)
        if self.odd_cells.found[0].surprises if inspected else columns.surprises(row):
            columns.widen(row)
        for k in range(columns.survey(row)):
            for r in range(outputs):
                self.rates[at(layout.position(r, columns.changed[k]))] = 0.0
        for g in range(0, outputs, span):
            target = outcome.target(g)
            if target == target:
                self.step_group(rule, average, layout, row, example, g)
        return True

    @method
    def observe(self, rule: Rule, layout: Layout, outcome: Outcome, bias_input: float) -> bool:
        """Take note of the errors. The first only tells where the targets lie."""
        outputs = len(outcome.errors)
        span = self.span(outputs)
        has_bias = abs(bias_input) == 1.0 if self.is_network else layout.intercept
        for g in range(0, outputs, span):
            residual = outcome.target(g) - outcome.scores[g]
            if residual != residual:
                continue
            first = self.errors.groups[g].age == 0.0 and self.groups[g].prior == 0.0
            if first and has_bias and self.free and not self.errors.has_link:
                last = layout.position(g, layout.width - 1)
                value = rule.value(last) + bias_input * residual
                if not abs(value) < LIMIT:
                    return False
                rule.overwrite(last, value)
                outcome.errors[g] = 0.0
            self.errors.observe(g, span, outcome)
            if self.errors.groups[g].age == 1.0:
                self.slopes.restart(g)
                self.columns.restart()
        return True

    @method
    def step_group(
        self,
        rule: Rule,
        average: Average | NoAverage,
        layout: Layout,
        row: Row,
        example: Example,
        g: int,
    ) -> None:
        outcome, state, noted = example.outcome, self.groups[g], self.errors.groups[g]
        span = self.span(len(outcome.errors))
        if self.slopes.is_due(g, noted.age):
            self.slopes.measure(rule, layout, self.columns, row, g, span)
        state.prior = max(state.prior - 1.0, 0.0)
        if noted.gradient == 0.0:
            return
        youth = 1.0 / math.sqrt(min(noted.age + state.prior, self.memory))
        unit, norm = self.errors.unit(g), self.slopes.groups[g].norm
        self.slopes.set_floors(g, unit, self.columns)
        pull = youth * self.slopes.of_intercept(g, unit) * layout.intercept
        scale, agreement = outcome.weight / noted.gradient, 0.0
        least = LEAST_ERROR * noted.usual if span > MANY_CLASSES else 0.0
        for r in range(g, g + span):
            error, curvature = outcome.errors[at(r)], outcome.curvatures[at(r)]
            if -least < error < 0.0:  # one step stands for many small ones
                state.carried -= error
                if state.carried < least:
                    continue
                state.carried -= least
                error, curvature = -least, least
            gradient = noted.believed * scale * error
            if not abs(gradient) > 1e-50:
                continue
            if self.errors.has_link:
                curvature = _on_the_way(outcome.scores[r], error, curvature, span > 1)
            elif not self.errors.is_smooth:
                residual = abs(outcome.target(r) - outcome.scores[r])
                curvature = _at_a_kink(residual, self.errors.recent(g), error, curvature)
            response, centred, shift = self.aim(rule, layout, row, example, r, g, gradient)
            reach = min((response + pull) * scale * curvature, 1e150)
            damping = 1.0 / math.sqrt(1.0 + reach * reach)
            state.damping += (damping - state.damping) / min(noted.age, DAMPING_MEMORY)
            size = min(damping, noted.believed) * scale * error
            if abs(size * (pull - shift)) < STEEPEST:
                self.move(rule, average, layout, row, example, r, g, size)
                if layout.intercept:
                    last = layout.position(r, layout.width - 1)
                    _add(rule, average, last, average.total(g), size * (pull - shift))
            if norm > 0.0 and abs(centred) < LIMIT:
                agreement += gradient * min(max(centred / norm, -AGREEMENT_CLIP), AGREEMENT_CLIP)
        self.slopes.adapt(g, agreement * youth)

    @reduction
    def aim(
        self, rule: Rule, layout: Layout, row: Row, example: Example, r: int, g: int, error: float
    ) -> tuple[float, float, float]:
        """Fill ``aims`` and lower the rates, for an error in units of the usual one.

        Return what the aims would add to the centred score, that score, and what they would add
        to the score at the centres.
        """
        columns, prior, floors = self.columns, self.groups[g].prior, self.slopes.floors(g)
        seen = RARE_ERROR / min(max(self.errors.groups[g].usual, 1e-150), RARE_ERROR)
        seen = seen if self.errors.has_link else 1.0  # in usual errors
        first, top = 1.0 / math.sqrt(seen * seen + error * error + prior), LONGEST / abs(error)
        least = 1.0 / math.sqrt(min(FRESHNESS * (self.errors.groups[g].age + prior), self.memory))
        half_square, response, centred, shift = 0.5 * error * error, 0.0, 0.0, 0.0
        any_frequent = row.is_dense() or columns.clock[0].n_frequent > 0.0  # or no need to look
        for start in range(0, len(row.values), _STRETCH):
            stop = min(start + _STRETCH, len(row.values))
            example.following.fetch(start, stop if r == g else 0)
            for k in range(start, stop):
                j, i = at(row.column(k)), layout.position(r, row.column(k))
                if not row.is_dense():
                    prefetch(columns.centre, 4 * example.following.near(k))
                weight, old = rule.value(i), self.rates[at(i)]
                centre, inverse = columns.centre[j], columns.inverse[j]
                kind = columns.frequent[j if any_frequent else at(0)]
                z = row.values[at(k)] - centre
                u = z * inverse
                rate = old if old > 0.0 else first
                step = min(max(rate * u, -top), top)
                self.aims[at(k)] = aim = self.slopes.of_weight(weight, floors, inverse, kind) * step
                rate *= max(1.0 - half_square * step * step, 0.5)  # G gains a square
                self.rates[at(i)] = max(rate, least) if abs(u) > 1e-9 else old  # 0 but for rounding
                response += aim * z
                centred += weight * z
                shift += aim * centre
        return response, centred, shift

    @reduction
    def move(
        self,
        rule: Rule,
        average: Average | NoAverage,
        layout: Layout,
        row: Row,
        example: Example,
        r: int,
        g: int,
        size: float,
    ) -> None:
        total = average.total(g)
        for k in range(len(row.values)):
            if not row.is_dense() and layout.by_output():
                rule.prefetch(layout.position(r, example.following.near(k)))
            _add(rule, average, layout.position(r, row.column(k)), total, size * self.aims[k])

    @method
    def could_be_noise(self, weight: float, i: int, g: int, j: int) -> bool:
        bound = min(NOISE * self.rates[at(i)], MOST_NOISE) * self.errors.unit(g)
        return abs(weight) <= bound * self.columns.inverse[at(j)]

    @method
    def is_noise(self, rule: Rule, layout: Layout, outputs: int, j: int) -> bool:
        for r in range(outputs):
            i = layout.position(r, j)
            if not self.could_be_noise(rule.value(i), i, 0 if self.coupled else r, j):
                return False
        return self.free

    @method
    def forget(self, rule: Rule, layout: Layout, outputs: int, j: int) -> None:
        for r in range(outputs):
            i = layout.position(r, j)
            self.shift(rule, layout, r, j, -rule.value(i))
            self.rates[at(i)] = 0.0
        self.columns.forget(j)

    @method
    def rate(self, rule: Rule, i: int, r: int, j: int) -> float:
        g, inverse = 0 if self.coupled else r, self.columns.inverse[at(j)]
        floors, kind = self.slopes.floors(g), self.columns.frequent[at(j)]
        speed = self.slopes.of_weight(rule.value(i), floors, inverse, kind) * inverse
        gradient = self.errors.groups[g].gradient + 1e-300
        return speed * self.rates[at(i)] * self.groups[g].damping / gradient

    @method
    def shift(self, rule: Rule, layout: Layout, r: int, j: int, change: float) -> None:
        i = layout.position(r, j)
        rule.overwrite(i, rule.value(i) + change)
        if self.columns.centring:
            last = layout.position(r, layout.width - 1)
            rule.overwrite(last, rule.value(last) - change * self.columns.centre[at(j)])

    def group_of(self, outputs: int) -> np.ndarray:
        """Return each output's group."""
        return np.arange(outputs) * (not self.coupled)

    def magnitudes(self, outputs: int) -> np.ndarray | None:
        return self.slopes.magnitudes(self.group_of(outputs), self.columns.inverse)

    def adopt(self, values: np.ndarray, positions: np.ndarray) -> None:
        if self.is_network or not (self.free and values.any()):
            return
        ages = self.errors.groups["age"]
        np.maximum(self.groups["prior"], GIVEN_ROWS * (ages == 0), out=self.groups["prior"])
        given = positions[(values != 0) & (self.rates[positions] == 0)]
        self.rates[given] = GIVEN_ROWS**-0.5

    def evidence(self, shard: Shard, columns: np.ndarray) -> np.ndarray:
        """Frequent columns count as the intercept does, so that an average keeps its centring."""
        rates, own = self.rates[shard.positions], shard.order[columns]
        counts = np.divide(1, rates * rates, out=np.zeros(rates.shape), where=rates > 0)
        rows = (self.errors.groups["age"] + self.groups["prior"])[self.group_of(len(rates)), None]
        is_intercept = self.columns.centring & (own == len(self.aims) - 1)
        counts *= np.where(counts > 0.99 * self.memory, np.maximum(rows / self.memory, 1), 1)
        return np.where(is_intercept | (self.columns.frequent[own] != RARE), rows, counts)

    def absorb(self, shards: Sequence[Shard], positions: np.ndarray, evidence: np.ndarray) -> None:
        trackers: list[tuple[Any, np.ndarray]] = [
            (getattr(shard.method, "tracker", shard.method), shard.order) for shard in shards
        ]
        trackers.sort(key=lambda pair: -pair[0].errors.groups["age"].sum())
        eldest = trackers[0][0]
        n = min(len(self.groups), len(eldest.groups))
        for own, other in (
            (self, eldest),
            (self.errors, eldest.errors),
            (self.slopes, eldest.slopes),
        ):
            own.groups[:n] = other.groups[:n]
        self.errors.groups["age"][:n] = sum(each.errors.groups["age"][:n] for each, _ in trackers)
        for tracker, order in trackers:
            self.columns.absorb(tracker.columns, order, whole=tracker is eldest)
        known = evidence > 0
        self.rates[positions[known]] = np.minimum(evidence[known], self.memory) ** -0.5


@kernel
def _add(rule: Rule, average: Average | NoAverage, i: int, total: float, change: float) -> None:
    old = rule.value(i)
    rule.overwrite(i, old + change)
    average.add(i, total * (rule.value(i) - old))


@kernel
def _on_the_way(score: float, error: float, curvature: float, softmax: bool) -> float:
    """Return a link's curvature for a step: the loss is flat far off, but not on the way back."""
    wrong = max(-score if error > 0.0 else score, 0.0)  # the log-odds against the truth
    if softmax:
        wrong = math.log(error * error / (curvature + 1e-17)) if abs(error) > 0.5 else 0.0
    return max(curvature, abs(error) / (LINK_REACH + wrong))


@kernel
def _at_a_kink(residual: float, recent: float, error: float, curvature: float) -> float:
    """Return a curvature at which no step is longer than both its own and the recent residuals.

    The rare errors of an extreme quantile would leap far past their targets. To cut those alone
    would bias it, so the errors of both sides are damped as the larger one needs.
    """
    return max(curvature, max(abs(error), curvature * residual) / max(recent, residual))
