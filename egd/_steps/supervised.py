"""``step_size="auto"`` for supervised learning: AdaGrad in EG's geometry, on standardised inputs.

The equations are in ``docs/auto-supervised.md``, and ``benchmarks/ablations.py`` shows what each
constant buys.
"""

import math
from typing import Any

from egd._compile.intrinsics import at, fma, prefetch
from egd._compile.jit import kernel, method, reduction
from egd._features.rows import Row
from egd._steps.example import Example, Layout, take_staged
from egd._steps.supervised_columns import (
    GIVEN_ROWS,
    MEMORY,
    OUTLYING,
    WINDOW,
    completed,
    meet,
    rms,
    survey,
)
from egd._steps.supervised_state import NUMBERS_A_RECORD, State
from egd._updaters.rule import LIMIT, Rule, Stage

GROWTH = 1.56  # a weight's slope, as a multiple of its size. Half with a link; 1/4 in a network
LINK_UNIT = 3.0  # stands for the size of the errors, for a score that has no units
ERROR_SHARE = 0.1  # of that size, in the slope of a weight at 0
WEIGHT_SHARE = 0.58  # of the usual weight, likewise
INTERCEPT_SHARE = 0.3  # of the errors and the weights together, as the intercept's slope
GAIN_RATE = 0.2  # how fast the gain on that slope follows the errors
LEAST_GAIN, MOST_GAIN = 0.2, 1.8
ANNEALING = 100.0  # no weight corrects much more of an error than this, over the rows seen
LONGEST = 3.0  # step, as a multiple of the slope


class AutoStep(State):
    __slots__ = ()
    name = "adagrad"

    @staticmethod
    def of(rule: Any, layout: Layout, outputs: int, loss: Any, is_network: bool) -> "AutoStep":
        kind = rule.geometry()
        fixed = kind.free and kind.multiplies and not kind.adapts_magnitude
        return (NormalizedStep if kind.total else AutoStep)(
            *State.fresh(layout.width, outputs),
            has_link=loss.has_link,
            free=kind.free,
            given=kind.free and not is_network,
            centring=kind.free and layout.intercept,
            growth=kind.multiplies * GROWTH / (4 if is_network else 1 + loss.has_link),
            magnitude=float(rule.magnitude(0)) if fixed else 0.0,
            adapts_magnitude=kind.adapts_magnitude,
            total=0.0 if is_network else kind.total,
            simplex=kind.simplex and not is_network,
        )

    @method
    def rate(self, rule: Rule, i: int, column: int) -> float:
        pace, inverse = self.pace[0], self.columns.inverse[column]
        slope = _slope(self, rule.value(i), column, pace.floor, pace.most)
        return slope * self.weights.rate[i] * inverse * pace.damping / (pace.gradient + 1e-300)

    @method
    def shift(self, rule: Rule, i: int, column: int, change: float) -> None:
        rule.overwrite(i, rule.value(i) + change)
        if self.centring:
            last = i - column + len(self.columns.rate) - 1
            rule.overwrite(last, rule.value(last) - change * self.columns.centre[column])

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        pace, errors, width = self.pace[0], example.errors, layout.width
        spare = len(stage.theta) // (len(errors) + 1) * len(errors)
        row: Row = completed(self, example.row, stage.indices[spare:], stage.theta[spare:])
        if pace.surveys == 0.0 and self.free and not _start(self, rule, layout, example):
            return False
        share, following = _observe(self, _outcome(example)), example.following
        pace.wait -= 1.0
        if pace.wait < 0.0:
            survey(self, rule, row)
        if not pace.gradient > 1e-300:
            return True
        root, active = math.sqrt(pace.age), max(pace.active, 1.0)
        usual = pace.total / active if self.growth else pace.norm / math.sqrt(active)  # weight
        floor = ERROR_SHARE * pace.unit / math.sqrt(active) + WEIGHT_SHARE * usual
        pace.floor = 0.0 if self.magnitude else pace.gain * floor
        pace.most = ANNEALING * pace.unit / root
        if self.adapts_magnitude:
            rule.set_magnitude(min(max(pace.floor / (2.0 * self.growth), 1e-150), 1e150))
        pull = min(INTERCEPT_SHARE * (pace.unit + pace.norm), pace.most) * layout.intercept
        pull /= math.sqrt(pace.age + pace.prior)
        scale, agreement = example.weight / pace.gradient, 0.0
        for r in range(len(errors)):
            error, first = errors[r], r * len(row.values)
            gradient = share * scale * error
            response = score = shift = slopes = 0.0
            for careful in range(0 if row.is_dense() else 1, 2):  # a dense row seldom needs `meet`
                if careful:
                    meet(self, rule, r * width, row, gradient)
                sums = _aim(self, rule, r * width, row, following, gradient, stage, first)
                response, score, shift, slopes, surprises = sums
                if not surprises:
                    break
            curvature = example.curvatures[r]
            if self.has_link:  # the loss is flat where the score is far off, but not on the way
                wrong = max(-example.scores[r] if error > 0.0 else example.scores[r], 0.0)
                curvature = max(curvature, abs(error) / (LINK_UNIT + wrong))
            damping = _damping((response + pull) * scale * curvature)
            pace.damping += (damping - pace.damping) / min(pace.age, 4 * WINDOW)
            self.sizes[r] = min(damping, share) * scale * error
            self.shifts[r] = self.sizes[r] * (pull - shift)
            intercept = rule.value((r + 1) * width - 1) + self.shifts[r]
            if not abs(intercept) + LONGEST * slopes < LIMIT:
                return False
            if pace.norm > 1e-300 and abs(score) < LIMIT:
                agreement += gradient * min(max(score / pace.norm, -OUTLYING), OUTLYING)
        # Errors that agree with the score show weights that lag; those that oppose it, noise.
        gain = pace.gain * (1.0 + GAIN_RATE * agreement / root)
        least = LEAST_GAIN if self.growth else 1.0 / MOST_GAIN  # GD has no other slope
        pace.gain = min(max(gain, least), MOST_GAIN)
        for r in range(len(errors)):
            sizes = self.sizes[r], share * scale * errors[r]
            _move(self, rule, r * width, row, following, sizes, stage, r * len(row.values))
            if layout.intercept:
                last = (r + 1) * width - 1
                rule.overwrite(last, rule.value(last) + self.shifts[r])
        return True


@kernel
def _start(auto: State, rule: Rule, layout: Layout, example: Example) -> bool:
    """Let the intercept take all of the first error, which only tells where the targets lie."""
    last, sign = layout.width - 1, 1.0 * layout.intercept
    if not auto.given and abs(example.row.values[-1]) == 1.0:
        sign = example.row.values[-1]  # the bias of a network's one linear output
    for r in range(len(example.errors) * auto.given):
        if example.scores[r] != 0.0:  # unless the user has given weights
            auto.pace[0].prior = GIVEN_ROWS
    if sign and not auto.has_link and not auto.pace[0].prior and example.errors[0]:
        value = rule.value(last) + sign * (example.target - example.scores[0])
        if not abs(value) < LIMIT:
            return False
        rule.overwrite(last, value)
        example.errors[0] = 0.0
    return True


@kernel
def _outcome(example: Example) -> Any:
    """Return an example without its row, so that one build of `_observe` serves every kind."""
    return example.scores, example.errors, example.curvatures, example.target, example.weight


@kernel
def _observe(auto: State, outcome: Any) -> float:
    """Take note of the size of an example's errors, and return the share of them to believe."""
    scores, errors, curvatures, target, weight = outcome
    pace, error, least = auto.pace[0], 0.0, 1.0 * auto.has_link
    for r in range(len(errors)):
        error = max(error, abs(errors[r]))
    size = error
    if error and not auto.has_link and curvatures[0] != 1.0:  # a robust loss
        size = abs(target - scores[0])
        size = min(size, LONGEST * pace.error if pace.error else LIMIT)
    # Errors that stay far above their usual size, or far below, make the past irrelevant.
    loud = min(size / pace.error, OUTLYING) if pace.error else 0.0
    pace.loud += (loud - pace.loud) / (4 * WINDOW)
    if OUTLYING * max(size, least) >= pace.error:
        pace.quiet = 0.0
    elif auto.has_link or target != pace.target:  # not the lull between rare events
        pace.quiet += 1.0
    pace.target = target
    if pace.loud > 2.0 or pace.quiet > min(max(pace.age / 2.0, WINDOW), 4 * WINDOW * WINDOW):
        pace.age = pace.prior = pace.loud = pace.quiet = pace.clips = 0.0
    pace.age = min(pace.age + 1.0, MEMORY)
    if pace.age == 1.0:
        pace.gain, pace.wait = 1.0, 0.0
    share = 1.0
    if size > OUTLYING * pace.error:  # each cut doubles the limit, so rare events count in full
        limit, most = OUTLYING * (1.0 + pace.clips), max(OUTLYING, math.sqrt(pace.age) / LONGEST)
        allowed = max(min(limit, most) * pace.error, least)
        if size > allowed > 0.0:
            share = allowed / size
            pace.clips = 2.0 * pace.clips + 1.0 if limit < most else pace.clips
    pace.error = rms(pace.error, share * size, pace.age)
    error = max(share * error, least / 2.0 if pace.age == 1.0 else 0.0)
    pace.gradient = rms(pace.gradient, min(weight * error, LIMIT), pace.age)
    pace.unit = LINK_UNIT if auto.has_link else min(pace.error, 1e150)
    return share


@kernel
def _damping(reach: float) -> float:
    """Return what to keep of a step that would correct ``reach`` times its error."""
    return 1.0 / math.sqrt(1.0 + reach * reach) if reach < 1e150 else 0.0


@kernel
def _slope(auto: State, weight: float, j: int, floor: float, most: float) -> float:
    """Return how far a weight moves for each unit of its step. For EG, it stands for w+ + w-."""
    least = fma(floor, auto.columns.trusted[j], auto.growth * 2.0 * auto.magnitude)
    return min(fma(auto.growth, abs(weight), least), most * auto.columns.inverse[j])


@reduction
def _aim(
    auto: State,
    rule: Rule,
    start: int,
    row: Row,
    following: Row,
    gradient: float,
    stage: Stage,
    first: int,
) -> Any:
    """Stage one output's step, from ``first`` on, and return sums that describe it."""
    columns, floor, most = auto.columns, auto.pace[0].floor, auto.pace[0].most
    top = LONGEST / max(abs(gradient), 1e-300)
    response, score, shift, slopes, surprises = 0.0, 0.0, 0.0, 0.0, 0
    for k in range(len(row.values)):
        j, i = at(row.column(k)), at(start + row.column(k))
        if not row.is_dense():
            prefetch(columns.centre, NUMBERS_A_RECORD * following.near(k))
        weight, rate, centre = rule.value(i), auto.weights.rate[i], columns.centre[j]
        z = row.values[k] - centre
        u, slope = z * columns.inverse[j], _slope(auto, weight, j, floor, most)
        surprises += (abs(u) > OUTLYING) | ((rate == 0.0) & (z != 0.0))
        stage.undo[at(first + k)] = paced = rate * u
        stage.theta[at(first + k)] = aim = slope * min(max(paced, -top), top)
        response, score = response + aim * z, score + weight * z
        shift, slopes = shift + aim * centre, slopes + slope
    return response, score, shift, slopes, surprises


@reduction
def _move(
    auto: State,
    rule: Rule,
    start: int,
    row: Row,
    following: Row,
    sizes: Any,
    stage: Stage,
    first: int,
) -> None:
    rates, (size, gradient) = auto.weights.rate, sizes
    for k in range(len(row.values)):
        i, step = at(start + row.column(k)), gradient * stage.undo[at(first + k)]
        if not row.is_dense():
            rule.prefetch(start + following.near(k))
            if len(auto.sizes) > 1:
                prefetch(rates, start + following.near(k))
        rates[i] *= max(1.0 - 0.5 * step * step, 0.5)  # G gains a square, without a root
        rule.overwrite(i, rule.value(i) + size * stage.theta[at(first + k)])


class NormalizedStep(AutoStep):
    """One step size for all weights, since any other would move the optimum under a fixed total."""

    __slots__ = ()

    @method
    def take(self, rule: Rule, layout: Layout, stage: Stage, example: Example) -> bool:
        pace, row, length = self.pace[0], example.row, len(example.row.values)
        share = _observe(self, _outcome(example))
        low, high = (1.0, 1.0) if layout.intercept else (LIMIT, -LIMIT)
        for k in range(length):
            low, high = min(low, row.values[k]), max(high, row.values[k])
        if length + layout.intercept < layout.width:
            low, high = min(low, 0.0), max(high, 0.0)
        reach = (high - low) / 2.0 if self.simplex else max(high, -low)  # of a unit step's effect
        believed = min(reach, OUTLYING * pace.norm) if pace.norm else reach
        pace.norm = rms(pace.norm, believed, pace.age)
        if not min(reach, pace.norm * pace.gradient) > 1e-300:
            return True
        rate = LONGEST * example.weight / pace.gradient / (pace.norm * math.sqrt(pace.age))
        for r in range(len(example.errors)):
            start, theta = r * layout.width, stage.theta[r * (length + layout.intercept) :]
            response = rule.slope(start + layout.width - 1) * layout.intercept
            for k in range(length):
                response += rule.slope(start + row.column(k)) * row.values[k] * row.values[k]
            if self.total:
                response = max(response - example.scores[r] * example.scores[r] / self.total, 0.0)
            size = min(_damping(rate * example.curvatures[r] * response), share) * example.errors[r]
            size = min(max(size * rate, -1.0 / reach), 1.0 / reach)
            for k in range(length + layout.intercept):
                theta[k] = size * row.values[k] if k < length else size
        return take_staged(rule, layout, stage, example)
