"""``step_size="auto"`` for supervised learning: normalised steps on standardised inputs.

The equations are in ``docs/auto-supervised.md``. An output's *curvature* is the change in its
prediction per unit of step. A weight's *trace* is the derivative of all its steps so far by the
logarithm of the fraction that `Pace` adapts, and an output's *drift* is that of its prediction.
"""

from typing import Any, NamedTuple

import numpy as np

from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import kernel, method, reduction
from egd._features.rows import Row
from egd._steps.example import Example, take_staged
from egd._supervised import auto_columns, auto_magnitude, auto_pace
from egd._supervised.auto_columns import Columns
from egd._supervised.auto_pace import Pace, blend
from egd._updaters.rule import LIMIT, Rule, Stage

SQUARED, LOGISTIC, SOFTMAX, NETWORK = range(4)


class Layout(NamedTuple):
    width: int
    intercept: bool
    loss: int


_LONGEST = 0.5  # log-step
_TRACE_DECAY = 0.995

_SEEN, _NEXT_SURVEY, _LEVEL, _USUAL_CURVATURE = range(4)


class AutoStep(NamedTuple):
    columns: Columns
    pace: Pace
    profile: np.ndarray
    traces: np.ndarray
    state: np.ndarray
    curvatures: np.ndarray  # scratch, with an entry for each output
    drifts: np.ndarray  # likewise
    loss: int

    @classmethod
    def of(cls, rule: Any, layout: Any, outputs: int, loss: Any, network: bool) -> "AutoStep":
        layout = Layout(*layout, NETWORK if network else int(loss.has_link))
        n = layout.width - layout.intercept
        columns = Columns.of(
            # A magnitude's unit is its column's inverse scale, so one array serves as both.
            rule.unit[:n] if rule.chooses_magnitude() else np.ones(n),
            centring=layout.intercept and rule.can_overwrite(),
            stationary=layout.loss != NETWORK,
        )
        traces, state = np.zeros(outputs * layout.width), np.array([0.0, 0.0, 1.0, 0.0])
        scratch = np.zeros(outputs), np.zeros(outputs)
        return cls(
            columns,
            Pace.start(0.85 if _gain(layout) == 1.0 else 0.45),
            auto_magnitude.new_profile(),
            traces,
            state,
            *scratch,
            layout.loss,
        )

    def room(self, outputs: int, widest: int) -> int:
        """Return the size of stage that rows of ``widest`` entries need."""
        length = min(widest + len(self.columns.centred), len(self.columns.centre))
        return (len(self.drifts) + 1) * (length + 1)

    @method
    def take(self, rule: Rule, shape: Any, stage: Stage, example: Example) -> bool:
        layout = Layout(shape.width, shape.intercept, self.loss)
        columns, errors, state = self.columns, example.errors, self.state
        spare = len(stage.undo) // (len(errors) + 1) * len(errors)
        row = auto_columns.completed(
            columns, example.row, stage.indices[spare:], stage.undo[spare:]
        )
        example = Example(
            row, example.scores, errors, example.curvatures, example.target, example.weight
        )
        state[_SEEN] += 1.0
        newest = 1.0 / state[_SEEN]
        _watch(self, rule, layout, row, newest)
        weight = auto_pace.relative_weight(self.pace, example.weight, newest)
        sign = _offset_sign(layout, row)
        if state[_SEEN] == 1.0 and rule.can_overwrite() and sign != 0.0:
            return _shift(rule, layout.width - 1, sign * errors[0])  # it tells only where y lies

        _look_ahead(example.row, 0)
        size = 0.0
        for r in range(len(errors)):
            size = max(size, abs(errors[r]))
        belief = auto_pace.believed(self.pace, size * min(weight, 1.0), min(2.0 * newest, 1.0))
        if not _aim_all(self, rule, layout, stage, row, newest):
            return _refuse(self, layout, row)
        _look_ahead(example.row, 1)
        hindsight = auto_pace.adapt(
            self.pace,
            errors,
            self.drifts,
            belief * weight,
            auto_columns.recurrence(columns),
            newest,
        )
        _stretch_all(self, rule, layout, stage, example, weight, belief, hindsight, newest)
        _look_ahead(example.row, 2)
        if not take_staged(rule, layout, stage, example):
            return _refuse(self, layout, row)
        if _sets_intercept(rule, layout):
            for r in range(len(errors)):
                change = self.drifts[r]
                if auto_columns.any_centred(columns):
                    before = stage.undo[r * (len(row.values) + 1) :]
                    change -= _change_at_centre(rule, columns, r * layout.width, row, before)
                _shift(rule, (r + 1) * layout.width - 1, change)
        return True

    @method
    def prefetch(self, i: int, column: int) -> None:
        auto_columns.warm(self.columns, column)
        prefetch(self.traces, i)


@kernel
def _look_ahead(row: Row, third: int) -> None:
    """Fetch a third of what follows a dense row in memory, which in a batch is the next row."""
    if row.is_dense():
        length = len(row.values)
        for k in range(third * length // 3, (third + 1) * length // 3, 8):
            prefetch(row.values, length + k)


@kernel
def _gain(layout: Layout) -> float:
    """Return the change in a score per unit of error, when the fraction is 1.

    A logistic loss needs 4 where it is most curved, and more once the classes are apart.
    """
    return 8.0 if layout.loss in (LOGISTIC, SOFTMAX) else 1.0


@kernel
def _sets_intercept(rule: Rule, layout: Layout) -> bool:
    """Say whether the intercept is added to, as centring needs, and not stepped by the rule."""
    return rule.can_overwrite() and layout.intercept


@kernel
def _offset_sign(layout: Layout, row: Row) -> float:
    """Return the sign of the last weight's gradient if it is an offset of y, or else 0."""
    if layout.loss == NETWORK:
        return row.values[-1] if abs(row.values[-1]) == 1.0 else 0.0
    return 1.0 if layout.intercept and layout.loss == SQUARED else 0.0


@kernel
def _shift(rule: Rule, i: int, change: float) -> bool:
    value = rule.value(i) + change
    if abs(value) < LIMIT:
        rule.overwrite(i, value)
    return abs(value) < LIMIT


@kernel
def _refuse(auto: AutoStep, layout: Layout, row: Row) -> bool:
    """Forget the traces of a step that overflowed, so that the next step need not."""
    for start in range(0, len(auto.traces), layout.width):
        auto.traces[start + layout.width - 1] = 0.0
        for k in range(len(row.values)):
            auto.traces[start + row.column(k)] = 0.0
    return False


@kernel
def _watch(auto: AutoStep, rule: Rule, layout: Layout, row: Row, newest: float) -> None:
    """Bring the estimates of the columns and of the weights up to date, as they fall due."""
    columns, state, seen = auto.columns, auto.state, int(auto.state[_SEEN])
    starts = range(0, len(auto.traces), layout.width)
    changed = seen >= state[_NEXT_SURVEY]
    if changed:
        auto_columns.survey(columns, row)
        # The gaps are irregular, so that periodic data is not always met in the same phase.
        gap = min(seen // 12, 400)
        state[_NEXT_SURVEY] = seen + 1 + int(gap * (seen * 0.6180339887498949 % 1.0))
    changed |= auto_columns.widen(columns, row)
    if not rule.chooses_magnitude():
        return
    if changed:
        for start in range(layout.width, len(auto.traces), layout.width):
            for k in range(len(row.values)):
                rule.set_unit(start + row.column(k), columns.inverse[at(row.column(k))])
    if seen < 128 or seen % 7 == 0:
        auto_magnitude.measure(auto.profile, rule, columns, starts, row, newest)


@kernel
def _aim_all(
    auto: AutoStep, rule: Rule, layout: Layout, stage: Stage, row: Row, newest: float
) -> bool:
    """Set the magnitude, and find each output's direction, curvature and drift."""
    state, length, per_bulk = auto.state, len(row.values), 0.0
    if rule.chooses_magnitude():
        error = _gain(layout) * auto_pace.recent_error(auto.pace)
        state[_LEVEL], bulk = auto_magnitude.level_and_bulk(auto.profile, error)
        # A network whose first useful unit is favoured is slow to put the others to use.
        per_bulk = 0.0 if layout.loss == NETWORK else 1.0 / bulk
        rule.set_magnitude(state[_LEVEL])
    total = 0.0
    for r in range(len(auto.drifts)):
        start, direction = r * layout.width, stage.theta[r * (length + layout.intercept) :]
        curvature, drift = _aim(auto, rule, start, row, per_bulk, direction)
        if layout.intercept:
            last = start + layout.width - 1
            slope = 1.0 if rule.can_overwrite() else rule.slope(last)
            curvature += 0.0 if rule.can_overwrite() else slope
            drift += slope * auto.traces[last]
        if rule.fixed_total() and layout.loss != NETWORK:
            curvature, drift = _normalised(auto, rule, layout, start, row, curvature, drift)
        auto.curvatures[r], auto.drifts[r] = curvature, drift
        if not curvature + abs(drift) < LIMIT:
            return False
        total += curvature
    # As a multiple of the magnitude, which can change far faster than this average.
    usual = min(total / (state[_LEVEL] * len(auto.drifts)), LIMIT)
    if state[_USUAL_CURVATURE] > 1e-290:  # one wild row does not make the rest seem small
        usual = min(usual, 20.0 * state[_USUAL_CURVATURE])
    blend(state, _USUAL_CURVATURE, usual, max(min(2.0 * newest, 1.0), 0.05))
    return True


@reduction
def _aim(
    auto: AutoStep, rule: Rule, start: int, row: Row, per_bulk: float, direction: np.ndarray
) -> tuple[float, float]:
    """Fill the direction of one output's step, and return its curvature and drift."""
    columns, curvature, drift = auto.columns, 0.0, 0.0
    for k in range(len(row.values)):
        j, i = at(row.column(k)), start + row.column(k)
        centred = row.values[k] - columns.centre[j]
        if rule.fixed_total():  # scaling the columns apart would move the constrained optimum
            aim = centred
        elif rule.multiplies():
            prominence = abs(rule.value(i)) * columns.scale[j] * per_bulk
            aim = centred * columns.inverse[j] * auto_magnitude.emphasis(prominence)
        else:
            aim = centred * columns.inverse[j] * columns.inverse[j]
        response = rule.rough_slope(i) * centred
        direction[k] = aim
        curvature += response * aim
        drift += response * auto.traces[at(i)]
    return curvature, drift


@kernel
def _normalised(
    auto: AutoStep, rule: Rule, layout: Layout, start: int, row: Row, curvature: float, drift: float
) -> tuple[float, float]:
    """Return what is left of a curvature and a drift, once a fixed total has been restored."""
    last = start + layout.width - 1
    score = rule.value(last) if layout.intercept else 0.0
    growth = score * auto.traces[last]
    for k in range(len(row.values)):
        if row.values[k] != 0.0:
            i = start + row.column(k)
            score += rule.value(i) * row.values[k]
            growth += rule.value(i) * auto.traces[i]
    mean = score / rule.fixed_total()
    return max(curvature - mean * score, 1e-6 * curvature), drift - mean * growth


@kernel
def _reach(layout: Layout, row: Row, shifts_freely: bool) -> float:
    """Return the largest log-step, per unit of step, that restoring a fixed total does not undo."""
    low, high, count = (1.0, 1.0, 1) if layout.intercept else (np.inf, -np.inf, 0)
    for x in row.values:
        low, high, count = min(low, x), max(high, x), count + 1
    if count < layout.width:
        low, high = min(low, 0.0), max(high, 0.0)
    return (high - low) / 2.0 if shifts_freely else max(high, -low)


@kernel
def _stretch_all(
    auto: AutoStep,
    rule: Rule,
    layout: Layout,
    stage: Stage,
    example: Example,
    weight: float,
    belief: float,
    hindsight: float,
    newest: float,
) -> None:
    """Turn the directions into steps. A step for `_shift` to take replaces its output's drift."""
    row: Row = example.row
    length, gain = len(row.values), _gain(layout)
    usual = auto.state[_USUAL_CURVATURE] * auto.state[_LEVEL]
    pull = 0.0  # the curvature of an intercept that is added to
    if _sets_intercept(rule, layout):
        pull = max(2.5 * newest, 0.06) * usual if usual > 1e-290 else 1.0
    longest = _LONGEST if rule.multiplies() and not rule.fixed_total() else np.inf
    reach = _reach(layout, row, rule.is_simplex()) if rule.fixed_total() else 0.0
    for r in range(len(example.errors)):
        error = example.errors[r] * belief
        size = gain * auto_pace.step_size(
            auto.pace, weight, auto.curvatures[r] + pull, usual + pull
        )
        if rule.fixed_total() and size * abs(error) * reach > _LONGEST:
            size = _LONGEST / (abs(error) * reach)
        bend = 1.0 if gain == 1.0 else abs(error) * (1.0 - abs(error))  # of the loss
        move = _Move(size * error, size * (error - bend * auto.drifts[r]), hindsight, longest)
        start, theta = r * layout.width, stage.theta[r * (length + layout.intercept) :]
        for k in range(length):
            i = at(start + row.column(k))
            step, trace = _stretched(move, theta[k], auto.traces[i])
            active = auto_columns.is_active(auto.columns, row.column(k), row.values[k])
            theta[k], auto.traces[i] = (step, trace) if active else (0.0, auto.traces[i])
        last = start + layout.width - 1
        if _sets_intercept(rule, layout):
            unbounded = _Move(move.step, move.trace_step, hindsight, np.inf)
            auto.drifts[r], auto.traces[last] = _stretched(unbounded, pull, auto.traces[last])
            theta[length] = 0.0
        elif layout.intercept:
            theta[length], auto.traces[last] = _stretched(move, 1.0, auto.traces[last])


class _Move(NamedTuple):
    step: float
    trace_step: float
    hindsight: float
    longest: float


@kernel
def _stretched(move: _Move, aim: float, trace: float) -> tuple[float, float]:
    """Return the step of one weight, and its new trace."""
    step = min(max(move.step * aim + move.hindsight * trace, -move.longest), move.longest)
    added = min(max(move.trace_step * aim, -move.longest), move.longest)
    return step, trace * (_TRACE_DECAY + move.hindsight) + added


@reduction
def _change_at_centre(
    rule: Rule, columns: Columns, start: int, row: Row, before: np.ndarray
) -> float:
    """Return how far a step moved the prediction for the columns' centres."""
    change = 0.0
    for k in range(len(row.values)):
        j = row.column(k)
        change += (rule.value(start + j) - before[k]) * columns.centre[at(j)]
    return change
