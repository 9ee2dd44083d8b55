"""The step sizes that a textbook model and a network share. Each is one number for a whole row.

Under a fixed total, ``"auto"`` and ``"adagrad"`` are such a number too: a step size for each weight
would move the optimum, since the weights must share their total.
"""

import math

from egd import _state
from egd._checks import LIMIT
from egd._jit import kernel, reduction
from egd._types import Floats, Integers, Record, Records
from egd.updaters import kernels
from egd.updaters.base import Updater
from egd.updaters.rule import SIGNED, SIMPLEX, Rule
from egd.updaters.step_size import rate_and_kind, relative_step

NUMBER, RELATIVE, ADAPTIVE = range(3)  # the kinds of step size

STEP = 3.0  # over the usual error, the usual reach and the root of the age
CLIP = 8.0  # usual sizes, that one error or one row's reach counts for
MEMORY = 8.0  # the usual sizes are those of about the last eighth of the age
SURGE, RECENT = 1.6, 64.0  # errors of so many usual sizes, over so many rows, restart the age
FAR = 30.0  # a cell counts as at most this many times as far out as the weighted mean cell


def step_of(updater: Updater) -> tuple[int, float]:
    """Return the kind of an updater's step size, and the number in it."""
    if updater._adapts:
        return ADAPTIVE, 1.0
    rate, is_relative = rate_and_kind(updater._step_size())
    return RELATIVE if is_relative else NUMBER, rate


@reduction
def response(rule: Rule, positions: Integers, x: Floats) -> tuple[float, float]:
    """Return a row's largest entry, and its score's change for a unit step."""
    largest = change = 0.0
    for k in range(len(x)):
        change += kernels.slope(rule, positions[k]) * x[k] * x[k]
        largest = max(largest, abs(x[k]))
    return largest, change


@kernel
def relative(
    rule: Rule, positions: Integers, x: Floats, fraction: float, error: float, weight: float
) -> float:
    """Return the step size that a `Relative` stands for, times the sample weight."""
    largest, change = response(rule, positions, x)
    fraction = min(fraction * weight, max(fraction, 1.0))  # no overshoot, however heavy
    return relative_step(fraction, error, change, largest, SIGNED <= rule.kind <= SIMPLEX)


def paces(outputs: int) -> Records:
    """Return fresh state, with a record for each output."""
    return _state.records(
        outputs,
        age=0,  # rows since the last restart
        error=0,  # the root mean square of the errors, times their sample weights
        surge=0,  # the mean of the recent ones, in usual sizes
        reach=0,  # the usual effect of a unit step on a log-weight
    )


@kernel
def _blend(usual: float, size: float, share: float) -> float:
    """Return a running root mean square, kept where its square is an ordinary number."""
    size = min(size, CLIP * usual if usual > 0.0 else 1e150)
    square = usual * usual + (size * size - usual * usual) * share
    return math.sqrt(min(square, 1e300)) if square > 1e-300 else 0.0


@kernel
def paced(pace: Record, error: float, reach: float, stiffness: float) -> float:
    """Take note of a row, and return the step size times its error.

    ``reach`` is the largest input, and ``stiffness`` the error's change for a unit step.
    """
    if pace.error > 0.0:
        pace.surge += (min(abs(error) / pace.error, CLIP) - pace.surge) / RECENT
    if pace.surge > SURGE:
        pace.age = pace.surge = 0.0
    pace.age += 1.0
    share = MEMORY / (pace.age + MEMORY - 1.0)
    pace.error, pace.reach = _blend(pace.error, abs(error), share), _blend(pace.reach, reach, share)
    if min(reach, pace.reach * pace.error) < 1e-300:
        return 0.0
    rate = STEP / (pace.error * pace.reach * math.sqrt(pace.age))
    size = min(abs(error) / math.hypot(1.0, rate * stiffness), CLIP * pace.error)
    return math.copysign(min(size * rate, 1.0 / reach), error)


@kernel
def cut(
    rule: Rule, positions: Integers, x: Floats, score: float, is_whole: bool
) -> tuple[float, float]:
    """Cut a linear model's row in place, lest one far column stall all the others.

    Return its reach, and the score's change for a unit step. Unless the row ``is_whole``, the
    weights that it does not list have inputs of 0.
    """
    middle = score / rule.total if rule.kind == SIMPLEX else 0.0
    listed = spread = 0.0
    for k in range(len(x)):
        share = kernels.slope(rule, positions[k]) / rule.total
        listed += share
        spread += share * abs(x[k] - middle)
    spread = FAR * (spread + max(1.0 - listed, 0.0) * abs(middle))
    least, most = min(middle - spread, 0.0), max(middle + spread, 0.0)
    low, high = (LIMIT, -LIMIT) if is_whole else (0.0, 0.0)
    change = -score * score / rule.total
    for k in range(len(x)):
        cell = min(max(x[k], least), most)
        change += kernels.slope(rule, positions[k]) * x[k] * cell
        x[k], low, high = cell, min(low, cell), max(high, cell)
    return (high - low) / 2.0 if rule.kind == SIMPLEX else max(high, -low), max(change, 0.0)
