"""The two Kalman filters: their scores and their steps.

Each comes in two forms. With few classes the lanes run along the row, in the panel. With many they
run along the classes, in each slot's record. Scores are summed in double precision, so that the
folded weights give the same.
"""

from typing import NamedTuple

from egd._intrinsics import at
from egd._jit import inlined
from egd._lanes import LANES, Lanes, double, greater, lesser, load, single, store, total
from egd._types import Floats, Integers, Record
from egd.supervised.method import equations as eq
from egd.supervised.method.state import (
    ANCHOR,
    AVERAGED,
    CELL,
    CURVATURE,
    ERROR,
    EVIDENCE,
    FILTER,
    GAIN,
    GAP,
    HEADER,
    INPUT,
    LAG,
    SPAN,
    TRACKER,
    TRACKER_WEIGHT,
    UNIT,
    WEIGHT,
    Plan,
    Singles,
)


class Prior(NamedTuple):
    """A weight's prior variance is ``floor + growth*(|w| + fixed*scale)``.

    Under GD there is no growth, and the floor rises by ``shared`` times the sum of ``|w|*z*z``.
    """

    floor: float
    growth: float
    fixed: float
    shared: float


@inlined
def prior_of(plan: Plan, totals: Record, stage: int, noise: float, norm: float) -> Prior:
    slope, floor = eq.prior_slope(noise), eq.prior_floor(plan.kind, totals.norm)
    floor *= eq.TRACKER_PRIOR if stage == TRACKER else 1.0
    if not plan.multiplies:
        return Prior(floor, 0.0, 0.0, slope / (norm + eq.LEAST_NOISE))
    if plan.magnitude:
        return Prior(0.0, slope, lesser(2.0 * plan.magnitude / (totals.unit or 1.0), 1e30), 0.0)
    return Prior(floor, slope, 0.0, 0.0)


@inlined
def variance(prior: Prior, floor: Lanes, weight: Lanes, scale: Lanes) -> Lanes:
    return lesser(floor + prior.growth * (abs(weight) + prior.fixed * scale), eq.MOST_NOISE)


@inlined
def score(
    panel: Singles,
    doubles: Floats,
    singles: Singles,
    k: int,
    classes: int,
    length: int,
    fitted: int,
) -> tuple[float, float, float, float]:
    """Return the sums of the filter, its average, the tokens' part of that, and the tracker."""
    own, current, averaged, tracked = HEADER + k, double(0.0), double(0.0), double(0.0)
    beyond = 0.0
    for i in range(0, length, LANES):
        z, weight = load(doubles, INPUT, i), load(panel, own + WEIGHT * classes, i)
        lag = load(panel, own + LAG * classes, i) / load(singles, SPAN, i)
        current += double(weight) * z
        averaged += double(weight - lag) * z
        tracked += double(load(panel, own + TRACKER_WEIGHT * classes, i)) * z
        if i + LANES == fitted:
            beyond = -total(averaged)
    return total(current), total(averaged), total(averaged) + beyond, total(tracked)


@inlined
def score_shrunk(
    panel: Singles,
    doubles: Floats,
    singles: Singles,
    k: int,
    plan: Plan,
    length: int,
    totals: Record,
    noise: float,
) -> tuple[float, float]:
    """Return the sums of the filter and of its average, under the penalties or the bound."""
    floor, slope = eq.prior_floor(plan.kind, totals.norm), eq.prior_slope(noise)
    own, current, averaged = HEADER + k, double(0.0), double(0.0)
    l1, paid = plan.l1 / (totals.unit or 1.0), double(totals.paid)
    for i in range(0, length, LANES):
        weight, inverse = load(panel, own, i), double(1.0 / load(singles, UNIT, i))
        mean = double(weight - load(panel, own + LAG * plan.classes, i) / load(singles, SPAN, i))
        evidence = double(load(panel, own + EVIDENCE * plan.classes, i))
        store(
            doubles, CELL, i, eq.gain(paid * inverse, floor + slope * double(abs(weight)), evidence)
        )
        doubles[CELL, 0] = 0.0  # the intercept owes nothing
        debt, anchor = load(doubles, CELL, i), load(doubles, ANCHOR, i) / inverse
        l2, z = debt * plan.l2 * inverse, load(doubles, INPUT, i)
        shrunk = eq.shrunk(double(weight) + anchor, debt * l1, l2, plan.least) - anchor
        store(singles, GAP + k, i, single(shrunk) - weight)
        current += shrunk * z
        averaged += (eq.shrunk(mean + anchor, debt * l1, l2, plan.least) - anchor) * z
    return total(current), total(averaged)


@inlined
def step(
    panel: Singles,
    singles: Singles,
    plan: Plan,
    stage: int,
    k: int,
    length: int,
    prior: Prior,
    weight: float,
    error: float,
    curvature: float,
) -> float:
    """Step one class of the filter or the tracker, and return the damping."""
    own, lag = HEADER + 2 * stage * plan.classes + k, HEADER + LAG * plan.classes + k
    seen, usual, spread = own + EVIDENCE * plan.classes, single(0.0), single(0.0)
    for i in range(0, length if prior.shared else 0, LANES):
        usual += abs(load(panel, own, i)) * load(singles, INPUT, i) * load(singles, INPUT, i)
    floor = single(prior.floor + prior.shared * total(usual) if prior.shared else prior.floor)
    for i in range(0, length, LANES):
        z, scale = load(singles, INPUT, i), load(singles, UNIT, i)
        gain = eq.gain(z, variance(prior, floor, load(panel, own, i), scale), load(panel, seen, i))
        store(singles, GAIN, i, gain)
        spread += gain * z
    damping = eq.damping(weight * eq.resistance(plan.kind, error, curvature), total(spread))
    size, added = single(weight * damping * error), single(weight * damping * curvature)
    forgotten = single(lesser(stage * eq.FORGETTING * weight * curvature, 1.0))
    for i in range(0, length, LANES):
        z, gain = load(singles, INPUT, i), load(singles, GAIN, i)
        change = size * gain
        if plan.shrinks:  # a weight holds no penalty, so it takes back the error that its own made
            change += added * gain * z * load(singles, GAP + k, i)
        store(panel, own, i, load(panel, own, i) + change)
        store(panel, seen, i, eq.counted(load(panel, seen, i), z, added, forgotten))
        if stage == FILTER:
            store(panel, lag, i, load(panel, lag, i) + change * load(singles, SPAN, i))
    return damping


@inlined
def score_wide(
    table: Singles, slots: Integers, doubles: Floats, singles: Singles, ways: Floats, length: int
) -> None:
    """Like `score`, for all the classes."""
    stride = ways.shape[1]
    for k in range(0, stride, LANES):
        own, current, averaged, tracked = LANES + k, double(0.0), double(0.0), double(0.0)
        for i in range(length):
            z, slot = doubles[INPUT, at(i)], slots[at(i)]
            if z:
                weight = load(table, slot, own)
                lag = load(table, slot, own + LAG * stride) / singles[SPAN, at(i)]
                current += double(weight) * z
                averaged += double(weight - lag) * z
                tracked += double(load(table, slot, own + TRACKER_WEIGHT * stride)) * z
        store(ways, FILTER, k, current)
        store(ways, AVERAGED, k, averaged)
        store(ways, TRACKER, k, tracked)


@inlined
def step_wide(
    table: Singles,
    slots: Integers,
    singles: Singles,
    signals: Floats,
    stage: int,
    length: int,
    prior: Prior,
    weight: float,
) -> None:
    """Like `step`, for all the classes."""
    stride = signals.shape[1]
    for k in range(0, stride, LANES):
        own, lag = LANES + 2 * stage * stride + k, LANES + LAG * stride + k
        seen, floor, spread = own + EVIDENCE * stride, single(prior.floor), single(0.0)
        for i in range(length if prior.shared else 0):
            z = singles[INPUT, at(i)]
            if z:
                floor += abs(load(table, slots[at(i)], own)) * (z * z * prior.shared)
        for i in range(length):
            z, slot = singles[INPUT, at(i)], slots[at(i)]
            if z:
                own_prior = variance(
                    prior, floor, load(table, slot, own), single(singles[UNIT, at(i)])
                )
                spread += eq.gain(single(z), own_prior, load(table, slot, seen)) * z
        error = single(weight * load(signals, ERROR, k))
        curvature = single(weight * load(signals, CURVATURE, k))
        damping = eq.damping(greater(curvature, eq.LEAST_CURVATURE * abs(error)), spread)
        forgotten = lesser(stage * eq.FORGETTING * curvature, 1.0)
        for i in range(length):
            z, slot = singles[INPUT, at(i)], slots[at(i)]
            if z:
                old, evidence = load(table, slot, own), load(table, slot, seen)
                own_prior = variance(prior, floor, old, single(singles[UNIT, at(i)]))
                change = damping * error * eq.gain(single(z), own_prior, evidence)
                store(table, slot, own, old + change)
                store(
                    table,
                    slot,
                    seen,
                    eq.counted(evidence, single(z), damping * curvature, forgotten),
                )
                if stage == FILTER:
                    store(table, slot, lag, load(table, slot, lag) + change * singles[SPAN, at(i)])
