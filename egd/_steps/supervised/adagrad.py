"""``step_size="adagrad"``: AdaGrad on standardised inputs, in EG's geometry.

It is the committee's tracker too. The equations are in ``docs/auto-supervised.md``.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from egd._compile.intrinsics import at, fma, prefetch
from egd._compile.jit import method, reduction
from egd._features.rows import Row
from egd._state import aligned_zeros, records
from egd._steps.supervised.average import Average, NoAverage
from egd._steps.supervised.base import Example, Outcome, Shard, StepMethod, Task
from egd._steps.supervised.errors import Errors, rms
from egd._steps.supervised.layouts import Layout
from egd._steps.supervised.odd_cells import OddCells
from egd._steps.supervised.standardizer import Standardizer, survey_gap
from egd._updaters.base import Updater
from egd._updaters.rule import LIMIT, Rule, Stage

GROWTH = 2.3  # a weight's slope, as a multiple of its size
LINK_GROWTH = 1.3  # the same, where the score is a log-odds or a logarithm
CLASS_GROWTH = 1.0
NETWORK_GROWTH = 0.39  # the same, in a network
ERROR_SHARE = 0.13  # of the errors' unit, in the slope of a weight at 0
LINK_SHARE = 0.11  # the same, through a link
CLASS_SHARE = 0.1  # the same, for three classes or more
WEIGHT_SHARE = 0.9  # of the usual weight, likewise
INTERCEPT_SHARE = 0.4  # of the unit and the weights together, as the intercept's slope
GAIN_RATE = 0.25  # how fast the gain on that slope follows the errors
AGREEMENT_CLIP = 8.0  # usual scores, that one score counts for there
LEAST_GAIN, MOST_GAIN = 0.06, 2.2
LEAST_GD_GAIN = 0.55  # GD has no other slope
MEMORY = 8000.0  # rows, after which steps get no smaller
NETWORK_MEMORY = 300_000.0  # the same, in a network, which has no average to settle in
FRESHNESS = 64.0  # after a restart, a weight counts as at most this many times as old as the errors
LONGEST = 2.4  # step, as a multiple of the slope
LINK_REACH = 4.0  # the most that a step moves a log-odds, beyond how wrong it was
RARE = 2.0
CLASS_RARE = 10.0
LINK_WEIGHT = 0.6
CLASS_WEIGHT = 0.5
CLASS_INTERCEPT = 1.0
GIVEN_ROWS = 300.0  # that weights given by the user are worth
NOISE = 8.0  # a weight within this many times its rate, in the errors' unit, may be noise ...
MOST_NOISE = 0.4  # ... if it is within this share of that unit too
LEAST_ERROR = 0.02  # among many classes, the smallest error that is stepped on, in usual sizes
DAMPING_MEMORY = 128.0  # rows that the usual damping, which a penalty needs, is taken over

_MANY_CLASSES = 8
_WIDE = 2**14  # beyond this many columns, rows are sparse and the table is too large for the cache
_STEEPEST = 1e250  # slope, so that no step can overflow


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
    odd_cells: OddCells
    aims: np.ndarray  # scratch: one output's step for each entry of a row, before it is damped
    coupled: bool  # the outputs are classes
    free: bool  # a weight may take any value
    is_network: bool
    growth: float  # a weight's slope, as a multiple of its size
    error_share: float
    fixed_slope: float  # of a weight at 0, if the user fixed the magnitude, or else 0
    memory: float
    rare: float
    weight_share: float
    intercept_share: float


class Adagrad(_Fields, StepMethod):
    __slots__ = ()
    name, needs = "adagrad", ("overwrite",)
    saved = _Fields._fields[:5]
    by_weight, by_group = ("rates",), ("groups",)

    @classmethod
    def of(cls, updater: Updater, rule: Rule, task: Task) -> Self:
        return cls.on(hot_arrays(task.layout), rule, task)

    @classmethod
    def on(cls, arrays: list[np.ndarray], rule: Rule, task: Task) -> Self:
        """Return a fresh one, on what `hot_arrays` returned."""
        kind, layout, has_link = rule.geometry(), task.layout, task.loss.has_link
        growth = NETWORK_GROWTH if task.is_network else LINK_GROWTH if has_link else GROWTH
        growth = CLASS_GROWTH if task.coupled and layout.height > 1 else growth
        share = LINK_SHARE if has_link else ERROR_SHARE
        groups = records(
            layout.height,
            gain=1,  # on the slope of a weight at 0
            floor=0,  # that slope, for a column whose scale is 1
            total=0,  # the sum of a usual row's weights, each as a size times its column's scale
            norm=0,  # their norm
            wait=0,  # rows until those two are measured again
            measurements=0,
            prior=0,  # how many rows older than their age the given weights still make the steps
            damping=1,  # the usual share of a step that is kept
            carried=0,  # the sum of the small errors that no step has stood for yet
        )
        return cls(
            arrays[2],
            groups,
            Errors.of(layout.height, has_link),
            Standardizer.of(arrays[0], arrays[1], kind.free and layout.intercept),
            OddCells.of(layout.width),
            aligned_zeros(layout.width),
            task.coupled,
            kind.free,
            task.is_network,
            kind.multiplies * growth,
            CLASS_SHARE if task.coupled and layout.height > 1 else share,
            2.0 * growth * kind.magnitude,
            NETWORK_MEMORY if task.is_network else MEMORY,
            CLASS_RARE if task.coupled and layout.height > 1 else RARE,
            CLASS_WEIGHT
            if task.coupled and layout.height > 1
            else LINK_WEIGHT
            if has_link
            else WEIGHT_SHARE,
            CLASS_INTERCEPT if task.coupled and layout.height > 1 else INTERCEPT_SHARE,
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
        if not self.observe(
            rule, layout, outcome, example.row.values[-1] if self.is_network else 1.0
        ):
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
                self.groups[g].gain, self.groups[g].wait = 1.0, 0.0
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
        state.wait -= 1.0
        if state.wait < 0.0:
            self.measure(rule, layout, row, g, span)
        state.prior = max(state.prior - 1.0, 0.0)
        if noted.gradient == 0.0:
            return
        age, unit = noted.age + state.prior, self.errors.unit(g)
        youth, active = (
            1.0 / math.sqrt(min(age, self.memory)),
            max(self.columns.clock[0].active, 1.0),
        )
        usual = state.total / active if self.growth else state.norm / math.sqrt(active)
        floor = (
            self.error_share
            * unit
            / active ** (0.5 if self.errors.has_link or not self.growth else 1.0)
            + self.weight_share * usual
        )
        state.floor = 0.0 if self.fixed_slope else state.gain * floor
        pull = self.intercept_share * youth * (unit + state.norm) * layout.intercept
        scale, agreement = outcome.weight / noted.gradient, 0.0
        least = LEAST_ERROR * noted.usual if span > _MANY_CLASSES else 0.0
        for r in range(g, g + span):
            error, curvature = outcome.errors[r], outcome.curvatures[r]
            if abs(error) < least and error < 0.0:  # one step stands for many small ones
                state.carried -= error
                if state.carried < least:
                    continue
                state.carried -= least
                error, curvature = -least, least
            gradient = noted.believed * scale * error
            if not abs(gradient) > 1e-50:
                continue
            response, centred, shift = self.aim(
                rule, layout, row, example.following, r, g, gradient
            )
            if (
                self.errors.has_link
            ):  # the loss is flat where the score is far off, but not on the way
                wrong = max(-outcome.scores[r] if error > 0.0 else outcome.scores[r], 0.0)
                if span > 1:  # the log-odds against the truth
                    wrong = (
                        math.log(error * error / (curvature + 1e-17)) if abs(error) > 0.5 else 0.0
                    )
                curvature = max(curvature, abs(error) / (LINK_REACH + wrong))
            reach = min((response + pull) * scale * curvature, 1e150)
            damping = 1.0 / math.sqrt(1.0 + reach * reach)
            state.damping += (damping - state.damping) / min(noted.age, DAMPING_MEMORY)
            size = min(damping, noted.believed) * scale * error
            if abs(size * (pull - shift)) < _STEEPEST:
                self.move(rule, average, layout, row, example.following, r, g, size)
                if layout.intercept:
                    self.add(
                        rule,
                        average,
                        layout.position(r, layout.width - 1),
                        average.total(g),
                        size * (pull - shift),
                    )
            if state.norm > 0.0 and abs(centred) < LIMIT:
                agreement += gradient * min(
                    max(centred / state.norm, -AGREEMENT_CLIP), AGREEMENT_CLIP
                )
        # Errors that agree with the score show weights that lag; those that oppose it, noise.
        gain = state.gain * (1.0 + GAIN_RATE * agreement * youth)
        state.gain = min(max(gain, LEAST_GAIN if self.growth else LEAST_GD_GAIN), MOST_GAIN)

    @reduction
    def measure(self, rule: Rule, layout: Layout, row: Row, g: int, span: int) -> None:
        """Measure the weights that a row activates."""
        state, total, squares = self.groups[g], 0.0, 0.0
        state.wait = survey_gap(self.errors.groups[g].age, state.measurements)
        state.measurements += 1.0
        for r in range(g, g + span):
            for k in range(len(row.values)):
                j = at(row.column(k))
                inverse = self.columns.inverse[j]
                active = (inverse > 0.0) & (row.values[k] != self.columns.centre[j])
                size = (
                    abs(rule.value(layout.position(r, row.column(k)))) / inverse if active else 0.0
                )
                total, squares = total + min(size, 1e150), squares + min(size * size, 1e300)
        share = 1.0 / min(state.measurements, self.columns.sample())
        state.total += (total / span - state.total) * share
        state.norm = rms(state.norm, math.sqrt(squares / span), share)

    @method
    def slope(self, weight: float, inverse: float, floor: float) -> float:
        """Return how far a weight moves for each unit of its step. It stands for EG's w+ + w-."""
        return min(fma(self.growth, abs(weight), fma(floor, inverse, self.fixed_slope)), _STEEPEST)

    @reduction
    def aim(
        self, rule: Rule, layout: Layout, row: Row, following: Row, r: int, g: int, gradient: float
    ) -> tuple[float, float, float]:
        """Fill ``aims`` and lower the rates.

        Return what the aims would add to the centred score, that score, and what they would add
        to the score at the centres.
        """
        state, centres, inverses = self.groups[g], self.columns.centre, self.columns.inverse
        floor, top = state.floor, LONGEST / abs(gradient)
        first = 1.0 / math.sqrt(1.0 + gradient * gradient + state.prior)
        least = 1.0 / math.sqrt(
            min(FRESHNESS * (self.errors.groups[g].age + state.prior), self.memory)
        )
        response = centred = shift = 0.0
        for k in range(len(row.values)):
            j, i = at(row.column(k)), layout.position(r, row.column(k))
            if not row.is_dense():
                prefetch(centres, 4 * following.near(k))
            weight, old, centre, inverse = (
                rule.value(i),
                self.rates[at(i)],
                centres[j],
                inverses[j],
            )
            z = row.values[k] - centre
            u = z * inverse
            rate = old if old > 0.0 else first
            step = min(max(rate * u, -top), top)
            self.aims[k] = aim = (
                self.slope(weight, inverse, floor if centre else floor * self.rare) * step
            )
            rate *= max(1.0 - 0.5 * (gradient * step) * (gradient * step), 0.5)  # G gains a square
            self.rates[at(i)] = max(rate, least) if abs(u) > 1e-9 else old  # 0 but for rounding
            response, centred, shift = (
                response + aim * z,
                centred + weight * z,
                shift + aim * centre,
            )
        return response, centred, shift

    @reduction
    def move(
        self,
        rule: Rule,
        average: Average | NoAverage,
        layout: Layout,
        row: Row,
        following: Row,
        r: int,
        g: int,
        size: float,
    ) -> None:
        total = average.total(g)
        for k in range(len(row.values)):
            if not row.is_dense() and layout.by_output():
                rule.prefetch(layout.position(r, following.near(k)))
            self.add(rule, average, layout.position(r, row.column(k)), total, size * self.aims[k])

    @method
    def add(
        self, rule: Rule, average: Average | NoAverage, i: int, total: float, change: float
    ) -> None:
        old = rule.value(i)
        rule.overwrite(i, old + change)
        average.add(i, total * (rule.value(i) - old))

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
        state = self.groups[g]
        speed = self.slope(rule.value(i), inverse, state.floor) * self.rates[at(i)] * inverse
        return speed * state.damping / (self.errors.groups[g].gradient + 1e-300)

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
        floors = self.groups["floor"][self.group_of(outputs), None]
        if not floors.all():
            return None
        inverse = self.columns.inverse
        units = np.where(inverse > 0, inverse, 1 / len(inverse))
        return np.clip(floors * units / (2 * self.growth), 1e-300, 1e290)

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
        return np.where(is_intercept | (self.columns.frequent[own] == 1), rows, counts)

    def absorb(self, shards: Sequence[Shard], positions: np.ndarray, evidence: np.ndarray) -> None:
        trackers = [
            (getattr(shard.method, "tracker", shard.method), shard.order) for shard in shards
        ]
        trackers.sort(key=lambda pair: -pair[0].errors.groups["age"].sum())
        eldest = trackers[0][0]
        groups = min(len(self.groups), len(eldest.groups))
        self.groups[:groups] = eldest.groups[:groups]
        self.errors.groups[:groups] = eldest.errors.groups[:groups]
        ages = sum(tracker.errors.groups["age"][:groups] for tracker, _ in trackers)
        self.errors.groups["age"][:groups] = ages
        for tracker, order in trackers:
            self.columns.absorb(tracker.columns, order, whole=tracker is eldest)
        self.rates[positions[evidence > 0]] = (
            np.minimum(evidence[evidence > 0], self.memory) ** -0.5
        )
