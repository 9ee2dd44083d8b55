"""``step_size="auto"`` and ``magnitude="auto"`` for TD learning, as in ``docs/methods/td.md``.

A weight's step size is a shared one times its own gain, which goes into the mark on its trace. A
gain changes only when its feature is active, so traces stay lazy. A weight's *move* is its change
since then, divided by its gain. Its *slope* is its change for each unit of a step. A *curvature* is
how far a step of size 1 moves a value, for a TD error of 1.

Every statistic is a ratio or scales with the data, and none squares a reward.
"""

import math

from egd._checks import LIMIT
from egd._intrinsics import at, one_by_one
from egd._jit import inlined, kernel
from egd._types import Floats, Record
from egd.rl.traces.single import Row
from egd.updaters import eg
from egd.updaters import kernels as rules
from egd.updaters.rule import SIGNED, SIMPLEX, Rule

MEAN_RATE = 0.004  # of most running means, once they are past being plain means
SLOW_RATE = 0.0002  # of the two that must outlast a change of the task
TREND_RATE = 0.04  # of the running mean of a weight's moves, and of any stale mean
LARGEST_MOVE = 20.0  # in spreads; a larger one counts as this, and a size as its square
SLIGHT_MOVE = 0.01  # in spreads; a smaller one shows that the spread is left over from a burst
META_RATE = 0.25  # how strongly a move that agrees with the trend raises a gain
PATIENCE = 16.0  # a gain is at least this over its visits, and under pure noise about that
RARE = 12.0  # the steps between visits at which a feature's rarity is 1
LEAST_RARITY = 0.25  # the share of `META_RATE` for a feature that is always active
LARGEST_FACTOR = 2.0  # by which one visit may raise or lower a gain
MOST_GAIN = 4.0  # for a rare feature; a common one has at most 1
CHANGE = 0.55  # no gain is below the agreement of all the weights' moves, less this
HIGHEST_FLOOR = 0.3  # but neither that nor `PATIENCE` holds a gain above this
LEAST_GAIN = 0.006  # times the share of the steps in which a feature is active
FRACTION = 0.5  # of the TD error, that a visit to new features corrects at a gain of 1
LEAST_TURNOVER = 0.1  # so features that stay active raise the step size at most tenfold
TARGET_WEIGHT = 2.0  # of the usual target, beside the largest return

# These only guard the arithmetic and the speed.
_NEGLIGIBLE = 1e-7  # a move this small beside a typical weight may be rounding
_SLACK = 2.0  # a new magnitude settles every trace, so it waits until it is off by this factor
_TINY = 1 / LIMIT

FIELDS = {
    "steps": 0,
    "turnover": 1,  # the part of the last step's active traces that was new
    "inputs": 0,  # the mean of that times the sum of |x|
    "target": 0,  # the mean size of the TD target
    "recent_return": 0,  # the sum of the rewards, each decayed as a trace is
    "largest_return": 0,  # the largest size of that, fading slowly
    "magnitude": 0,  # the one in use, or 0 while the rule still has its first
    "agreement": 0,  # of moves with trends: a mean, in units of its root mean square
    "agreement_square": 0,  # the mean of its square
    "energy": 0,  # the mean of slope * x**2, summed over the features
    "peak": 0,  # the largest curvature, decayed as a trace is
    "curvature": 0,  # the mean, at a gain of 1
    "largest_trace": 0,  # a bound on the traces
    "recent_error": 0,  # the sum of the TD errors, each decayed as a trace is
}
# What ``gains`` holds for each weight, in this order. All are 0 until its first visit.
WEIGHT_FIELDS = (
    "gain",  # where 0 stands for 1
    "last_value",  # the weight at its last visit
    "spread",  # the usual size of a move
    "trend",  # the mean move, in spreads
    "visits",  # that found it moved
)
WIDTH = len(WEIGHT_FIELDS)


@inlined
def gain(gains: Floats, i: int) -> float:
    """Return the step size of a weight that has been visited, as a multiple of the shared one."""
    return gains[at(WIDTH * i)] if len(gains) else 1.0


@inlined
def _follow(mean: float, sample: float, steps: float) -> float:
    """Return a running mean of sizes, which a wild sample raises little, and not for long."""
    if not sample < LIMIT:
        return mean
    ratio = LARGEST_MOVE * LARGEST_MOVE
    stale = 0.0 < sample * ratio * ratio < mean  # which is left over from a burst
    rate = max(1.0 / steps, TREND_RATE if stale else MEAN_RATE)
    return mean + rate * (min(sample, ratio * mean) - mean) if mean > 0.0 else sample


@inlined
def observe(now: Record, inputs: float) -> bool:
    """Count a step, and say whether ``magnitude`` has changed, for `set_magnitude` to apply.

    That is the size that each weight would need, if all the inputs shared the value.
    """
    inputs = inputs if inputs * inputs > _TINY else 0.0
    now.steps += 1.0
    now.inputs = _follow(now.inputs, now.turnover * inputs, now.steps)
    now.target = _follow(now.target, abs(now.value - now.initial_value + now.td_error), now.steps)
    if not (inputs > 0.0 and now.adapts_magnitude):
        return False
    reward = now.reward - now.reward_rate - (1.0 - now.discount) * now.initial_value
    returned = now.decay * now.recent_return + reward
    now.recent_return = returned if abs(returned) < LIMIT else 0.0
    if now.recent_return != 0.0:  # a long silence says nothing of how large rewards are
        now.largest_return = max((1.0 - SLOW_RATE) * now.largest_return, abs(now.recent_return))
    wanted = (now.largest_return + TARGET_WEIGHT * now.target) / max(now.inputs, _TINY)
    if wanted / _SLACK <= now.magnitude <= _SLACK * wanted or not 1e-290 < wanted < 1e290:
        return False
    now.magnitude = wanted
    return True


@kernel
def set_magnitude(now: Record, rule: Rule, row: Row, start: int, stride: int, count: int) -> None:
    """Give a prediction's weights, which owe nothing, their new magnitude.

    Feature ``f`` has the weight ``start + f*stride``, and there are ``count`` predictions.
    """
    before = after = 0.0
    for k in range(len(row[0])):
        i = one_by_one(start + row[0][k] * stride)
        before += eg.slope(rule.cells[at(i)], rules.magnitude(rule, i))
        after += eg.slope(rule.cells[at(i)], now.magnitude)
    for f in range(len(rule.magnitudes) // count):
        rule.magnitudes[at(one_by_one(start + f * stride if count > 1 else 0))] = now.magnitude
    growth = min(after / before, LIMIT)  # of the slopes, and so of every curvature
    now.energy = min(growth * now.energy, LIMIT)
    now.peak = min(growth * now.peak, LIMIT)
    now.curvature = min(growth * now.curvature, LIMIT)


@inlined
def limits_of(now: Record) -> tuple[float, float, float]:
    """Return what `adapt` needs to know of a prediction."""
    typical = now.target / now.inputs if now.inputs > 0.0 else 0.0
    # A state that lingers is one piece of evidence, however many steps it lasts.
    annealing = now.turnover / (PATIENCE * now.energy) if now.energy > _TINY else 0.0
    return min(max(_NEGLIGIBLE * typical, _TINY), LIMIT), annealing, now.agreement - CHANGE


@inlined
def adapt(
    gains: Floats,
    first: int,
    stride: int,
    value: float,
    energy: float,
    steps: float,
    limits: tuple[float, float, float],
) -> float:
    """Update one gain, which rises while its weight's moves agree, and falls under noise.

    Return how far the move agrees with the trend. The weight's fields lie ``stride`` apart, and
    ``energy`` is its slope times the square of its feature. Nothing branches, so it vectorises.
    """
    negligible, annealing, least = limits
    old, last_value = gains[at(first)], gains[at(first + stride)]
    spread, trend = gains[at(first + 2 * stride)], gains[at(first + 3 * stride)]
    visits = gains[at(first + 4 * stride)]

    old = old if old > 0.0 else 1.0
    both = 1.0 / (old * (visits + 1.0))  # one division, for two reciprocals
    newest, change = both * old, (value - last_value) * (both * (visits + 1.0))
    change = change if spread > 0.0 else 0.0
    moved = 1.0 if abs(change) > negligible else 0.0
    spread = max(max(spread, negligible), abs(change) if visits == 0.0 else 0.0)
    move = min(max(change / spread, -LARGEST_MOVE), LARGEST_MOVE)

    # Moves far below the spread follow a burst. They are no noise, and the spread is stale.
    stale = moved if abs(move) < SLIGHT_MOVE else 0.0
    rate = max(max(newest, MEAN_RATE), stale * TREND_RATE)

    rarity = steps / RARE * newest
    factor = 1.0 + META_RATE * min(max(rarity, LEAST_RARITY), 1.0) * trend * move
    factor -= annealing * old * energy * (moved - stale)
    factor = min(factor, LARGEST_FACTOR) if factor > 1 / LARGEST_FACTOR else 1 / LARGEST_FACTOR
    floor = min(max(PATIENCE * newest, least), HIGHEST_FLOOR)
    floor = max(floor, LEAST_GAIN / steps * visits)

    gains[at(first)] = min(max(old * factor, floor), max(min(rarity, MOST_GAIN), 1.0))
    gains[at(first + stride)] = value
    gains[at(first + 2 * stride)] = spread * (1.0 + 0.5 * rate * (move * move - 1.0))
    gains[at(first + 3 * stride)] = trend + TREND_RATE * (move - trend)
    gains[at(first + 4 * stride)] = visits + moved
    return trend * move


@inlined
def step_size(
    now: Record,
    kind: int,
    agreement: float,
    energy: float,
    marked: float,
    earlier: float,
    largest: float,
) -> float:
    """End a step, and return a shared step size that corrects part of an error, and no more.

    Over the active weights, the arguments sum what `adapt` returned; the curvature of the marks,
    without the gains and with them; and that of the earlier traces. The last bounds the new ones.
    """
    square = now.agreement_square
    square += max(1.0 / now.steps, SLOW_RATE) * (agreement * agreement - square)
    now.agreement += MEAN_RATE * (agreement / math.sqrt(square + _TINY) - now.agreement)
    now.agreement_square = square

    added, earlier = now.scale * marked, max(earlier, 0.0)
    traced = added + earlier if now.accumulating else added
    peak = max(max(traced, marked), now.decay * now.peak)
    now.peak = peak if peak < LIMIT and traced < LIMIT else LIMIT
    if marked > 0.0:
        kept = earlier  # of dutch traces, which hold their step sizes, so that it has no units
        if not now.dutch:
            kept = earlier / traced if added > 0.0 else 0.0
        now.turnover = 1.0 - kept if 1.0 - kept > LEAST_TURNOVER else LEAST_TURNOVER
        # A replacing trace gives less credit to a feature that stays active. Weighting by rho makes
        # room for the steps with large ratios, which carry the signal.
        credit = now.rho * (1.0 if now.accumulating else now.turnover)
        now.curvature = _follow(now.curvature, credit * traced * (energy / marked), now.steps)
        now.energy = _follow(now.energy, energy, now.steps)

    bound = max(now.peak, now.curvature / FRACTION)
    now.largest_trace = min(max(largest, now.decay * now.largest_trace), LIMIT)
    if SIGNED <= kind <= SIMPLEX:
        # Slopes hold for short steps only, and a traced weight takes many before it is seen.
        errors = now.decay * now.recent_error + now.td_error
        now.recent_error = errors if abs(errors) < LIMIT else 0.0
        bound = max(bound, now.largest_trace * max(abs(now.td_error), abs(now.recent_error)))
    return 1.0 / bound if bound > _TINY and now.peak < LIMIT else 0.0
