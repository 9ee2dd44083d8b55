"""``step_size="auto"`` and ``magnitude="auto"`` for TD learning, as in ``docs/methods/td.md``."""

import math

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._types import Record, Records
from egd.rl.traces import single
from egd.rl.traces.single import Row, Traces
from egd.updaters import kernels as rules
from egd.updaters.rule import SIGNED, SIMPLEX, Rule

META_RATE = 0.25
TREND_RATE = 0.04
PATIENCE = 16.0
RARE = 12.0
LEAST_RARITY = 0.25
LARGEST_FACTOR = 2.0
MOST_GAIN = 4.0
LEAST_COMMON_GAIN = 0.006
YOUNG_VISITS = 16.0
YOUNG_GAIN = 0.3
AGREEMENT_RATE = 0.004
AGREEMENT_SCALE_RATE = 0.0002
CHANGE = 0.55
RESTART_GAIN = 0.3
SPREAD_RATE = 0.004
FIRST_MOVES = 4.0
LARGEST_MOVE = 20.0
SLIGHT_MOVE = 0.01
SHRINKING = 0.02
NEGLIGIBLE = 1e-7
FRACTION = 0.5
LEAST_NOVELTY = 0.1
MEAN_RATE = 0.004
LARGEST_SAMPLE = 400.0
STALE_RATIO = 160_000.0
STALE_RATE = 0.02
LEAST_TURNOVER = 0.1
RETURN_FADING = 0.0002
TARGET_WEIGHT = 2.0
SLACK = 2.0
TINY = 1 / LIMIT

FIELDS = dict.fromkeys(
    (
        "steps",
        "inputs",
        "target",
        "recent_return",
        "largest_return",
        "magnitude",
        "agreement",
        "agreement_square",
        "energy",
        "peak",
        "curvature",
        "largest_trace",
        "recent_error",
    ),
    0,
) | {"turnover": 1}
WORK = {}


def new_gains(size: int) -> Records:
    return _state.records(size, gain=0, last_value=0, spread=0, trend=0, visits=0)


@inlined
def gain(gains: Records, i: int) -> float:
    own = gains[at(i)].gain if len(gains) else 0.0
    return own if own > 0.0 else 1.0


@kernel
def follow(mean: float, sample: float, steps: float) -> float:
    if not sample < LIMIT:
        return mean
    rate = max(1.0 / steps, MEAN_RATE)  # it starts as a plain mean
    if 0.0 < sample < mean / STALE_RATIO:
        rate = max(rate, STALE_RATE)
    return mean + rate * (min(sample, LARGEST_SAMPLE * mean) - mean) if mean > 0.0 else sample


@inlined
def observe(now: Record, inputs: float) -> bool:
    inputs = inputs if inputs * inputs > TINY else 0.0
    now.steps += 1.0
    now.inputs = follow(now.inputs, now.turnover * inputs, now.steps)
    now.target = follow(now.target, abs(now.value - now.initial_value + now.td_error), now.steps)
    if not (inputs > 0.0 and now.adapts_magnitude):
        return False
    reward = now.reward - now.reward_rate - (1.0 - now.discount) * now.initial_value
    returned = now.decay * now.recent_return + reward
    now.recent_return = returned if abs(returned) < LIMIT else 0.0
    if now.recent_return != 0.0:  # a long silence says nothing of how large rewards are
        faded = (1.0 - RETURN_FADING) * now.largest_return
        now.largest_return = max(faded, abs(now.recent_return))
    wanted = (now.largest_return + TARGET_WEIGHT * now.target) / max(now.inputs, TINY)
    if wanted / SLACK <= now.magnitude <= SLACK * wanted or not 1e-290 < wanted < 1e290:
        return False
    now.magnitude = wanted
    return True


@kernel
def set_magnitude(
    now: Record, rule: Rule, row: Row, start: int, stride: int, places: range
) -> None:
    before = after = 0.0
    for feature in row[0]:
        before += rules.slope(rule, start + feature * stride)
    for i in places:
        rule.magnitudes[i] = now.magnitude
    for feature in row[0]:
        after += rules.slope(rule, start + feature * stride)
    growth = min(after / before, LIMIT)
    now.energy = min(growth * now.energy, LIMIT)
    now.peak = min(growth * now.peak, LIMIT)
    now.curvature = min(growth * now.curvature, LIMIT)


@inlined
def adapt(own, value, x, reach, steps, negligible, annealing, least, most):
    gain, visits, trend = own.gain if own.gain > 0.0 else 1.0, own.visits, own.trend
    both = 1.0 / (gain * (visits + 1.0))  # one division, for two reciprocals
    newest, per_gain = both * gain, both * (visits + 1.0)
    change = (value - own.last_value) * (own.spread > 0.0)
    moved = min(abs(change) / negligible * per_gain, 1.0)
    unit = gain * max(own.spread, negligible)
    unit = max(unit, abs(change) * (1.0 - visits / FIRST_MOVES))
    move = min(max(change / unit, -LARGEST_MOVE), LARGEST_MOVE)
    usual = min(abs(move) * (1.0 / SLIGHT_MOVE), 1.0)
    spread = unit * per_gain * (1.0 - SHRINKING * moved * (1.0 - usual))
    rarity = steps / RARE * newest
    factor = 1.0 + META_RATE * min(max(rarity, LEAST_RARITY), 1.0) * trend * move
    factor -= annealing * gain * x * reach * moved * usual
    least_factor = 1.0 / LARGEST_FACTOR
    factor = min(factor, LARGEST_FACTOR) if factor > least_factor else least_factor
    floor = max(min(YOUNG_VISITS * newest, YOUNG_GAIN), least)
    floor = max(floor, LEAST_COMMON_GAIN / steps * visits)
    gain = min(max(gain * factor, floor), max(min(rarity, most), 1.0))
    own.gain, own.last_value, own.visits = gain, value, visits + moved
    own.spread = spread * (1.0 + 0.5 * max(newest, SPREAD_RATE) * (move * move - 1.0))
    own.trend = trend + TREND_RATE * (move - trend)
    return gain, per_gain, move * trend


@inlined
def choose(now, gains, traces, clock, rule, row, start):
    indices, x = row
    inputs = squares = 0.0
    for k in range(len(x)):
        inputs, squares = inputs + abs(x[k]), squares + x[k] * x[k]
    if observe(now, inputs):
        single.settle_all(traces, clock, rule)
        share = len(rule.magnitudes) // len(traces.clocks)
        first = int(clock.first)
        set_magnitude(now, rule, row, start, 1, range(first, first + share))
    negligible = NEGLIGIBLE * now.target / now.inputs if now.inputs > 0.0 else 0.0
    negligible = min(max(negligible, TINY), LIMIT)
    annealing = now.turnover / (PATIENCE * (now.energy if now.energy > TINY else np.inf))
    most, least = MOST_GAIN * now.turnover, min(now.agreement - CHANGE, RESTART_GAIN)
    energy = agreement = marked = earlier = overlap = 0.0
    largest, steps = now.decay * now.largest_trace, now.steps
    for k in range(len(x)):
        i = start + indices[k]
        trace, reach = single.trace(traces, clock, i), rules.slope(rule, i) * x[k]
        g, per_gain, agrees = adapt(
            gains[at(i)],
            rules.value(rule, i),
            x[k],
            reach,
            steps,
            negligible,
            annealing,
            least,
            most,
        )
        before = trace * (g if now.tdrc else 1.0)
        energy, agreement = energy + reach * x[k], agreement + agrees
        marked, earlier = marked + reach * x[k] * g, earlier + reach * before
        largest = max(largest, abs(now.scale * g * x[k] + (before if now.accumulating else 0.0)))
        overlap += x[k] * trace * (1.0 if now.tdrc else per_gain)
    if marked > 0.0:
        overlap, added, new = earlier if now.dutch else overlap, now.scale * squares, 1.0
        if now.dutch:
            new = 1.0 - overlap if overlap > 0.0 else 1.0
        elif added > 0.0 and overlap > 0.0:
            new = added / (added + overlap) if now.accumulating else 1.0 - overlap / added
        now.turnover = new if new > LEAST_TURNOVER else LEAST_TURNOVER
        now.energy = follow(now.energy, energy, steps)
    square = now.agreement_square
    square += max(1.0 / steps, AGREEMENT_SCALE_RATE) * (agreement * agreement - square)
    now.agreement_square = square
    now.agreement += AGREEMENT_RATE * (agreement / math.sqrt(square + TINY) - now.agreement)
    now.largest_trace = min(largest, LIMIT)
    added = now.scale * marked
    traced = added + max(earlier, 0.0) if now.accumulating else added
    peak = max(traced, marked, now.decay * now.peak)
    now.peak = peak if peak < LIMIT and traced < LIMIT else LIMIT
    if marked > 0.0:
        novelty = 1.0
        if now.dutch:
            novelty -= earlier
        elif added > 0.0 and not now.accumulating:
            novelty -= earlier / added
        novelty = max(novelty, LEAST_NOVELTY) if novelty < 1.0 else 1.0
        now.curvature = follow(now.curvature, now.rho * novelty * traced * (energy / marked), steps)
    bound = max(now.peak, now.curvature / FRACTION)
    if SIGNED <= rule.kind <= SIMPLEX:
        errors = now.decay * now.recent_error + now.td_error
        now.recent_error = errors if abs(errors) < LIMIT else 0.0
        bound = max(bound, now.largest_trace * max(abs(now.td_error), abs(now.recent_error)))
    return 1.0 / bound if bound > TINY and now.peak < LIMIT else 0.0


def all_gains(gains: Records, size: int):
    return np.where(gains["gain"] > 0.0, gains["gain"], 1.0) if len(gains) else np.ones(size)
