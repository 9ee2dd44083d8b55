"""The four blends that lead from the base to the settled score, and on to the following one."""

from egd._intrinsics import at, one_by_one
from egd._jit import inlined
from egd._lanes import LANES, double, greater, lesser, load, single, store, total
from egd._types import Floats, Record, Records
from egd.supervised.losses import POISSON
from egd.supervised.method import equations as eq
from egd.supervised.method.state import (
    AVERAGED,
    BASE,
    CURVATURE,
    ECHO,
    ERROR,
    FILTER,
    FOLLOWING,
    LAST_LEAD,
    SETTLED,
    TRACKED,
    TRACKER,
    Plan,
)


@inlined
def blend(
    plan: Plan, stages: Records, classes: Floats, ways: Floats, scores: Floats, fitted: float
) -> None:
    """Turn the base, the filters' sums and least squares' score into every stage's scores."""
    for position in range(plan.classes):
        k = at(one_by_one(position))
        base = scores[BASE, k]
        scores[FILTER, k] = base + ways[FILTER, k]
        tracker = scores[TRACKER, k] = base + ways[FILTER if plan.alone else TRACKER, k]
        score = scores[AVERAGED, k] = base + stages[AVERAGED].share * ways[AVERAGED, k]
        way = ways[SETTLED, k] = fitted - score
        score = scores[SETTLED, k] = score + stages[SETTLED].share * way
        way = ways[TRACKED, k] = tracker - score
        score = scores[TRACKED, k] = score + stages[TRACKED].share * way
        way = ways[FOLLOWING, k] = classes[ECHO, k]
        scores[FOLLOWING, k] = score + stages[FOLLOWING].share * way


@inlined
def weigh_classes(
    scores: Floats, ways: Floats, signals: Floats, stage: int, label: int
) -> tuple[float, float, float]:
    """Write each class's error and curvature under the softmax.

    Return the label's probability, and the error and the curvature along the stage's way.
    """
    tops, largest = load(scores, stage, 0), scores[at(stage), 0]
    for k in range(LANES, scores.shape[1], LANES):
        tops = greater(tops, load(scores, stage, k))
    store(signals, ERROR, 0, tops)
    for lane in range(LANES):
        largest = greater(largest, signals[ERROR, at(lane)])
    mass = mean = square = double(0.0)
    for k in range(0, scores.shape[1], LANES):
        t = greater(single(load(scores, stage, k) - largest), -32.0) * (1 / 32)
        rise = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
        for _ in range(5):  # exp, to five digits wherever a class has any chance
            rise *= rise
        way = load(ways, stage, k)
        store(signals, ERROR, k, double(rise))
        mass += double(rise)
        mean += double(rise) * way
        square += double(rise) * way * way
    share = 1.0 / total(mass)
    own, usual = signals[ERROR, at(label)] * share, total(mean) * share
    for k in range(0, scores.shape[1], LANES):
        chance = load(signals, ERROR, k) * share
        store(signals, ERROR, k, 0.0 - chance)
        store(signals, CURVATURE, k, chance * (1.0 - chance))
    signals[ERROR, at(label)] = 1.0 - own
    return own, ways[at(stage), at(label)] - usual, total(square) * share - usual * usual


@inlined
def adjust(
    record: Record, stage: int, kind: int, error: float, curvature: float, rate: float
) -> None:
    """Take a Newton step on a blend's share. Those that follow change have a short memory."""
    links = kind >= POISSON
    fading = greater(rate, 1.0 / eq.WINDOW) if stage > SETTLED else rate
    added = greater(curvature, links * eq.LEAST_CURVATURE * abs(error))
    record.evidence += added - fading * record.evidence
    share = record.share + error / (record.evidence + eq.DOUBT * record.noise + eq.TINY)
    # A filter is too timid through a link, and an error there is smaller than its remedy.
    free = links and not SETTLED <= stage <= TRACKED
    record.share = lesser(greater(share, 0.0), eq.MOST_NOISE if free else 1.0)


@inlined
def watch_lead(totals: Record, classes: Floats, scores: Floats, count: int, rate: float) -> None:
    """Update the running means from which `trust` is worked out."""
    lingering = square = margin = 0.0
    for position in range(count):
        k = at(one_by_one(position))
        lead, gain = scores[FOLLOWING, k] - scores[SETTLED, k], scores[SETTLED, k] - scores[BASE, k]
        lingering += lead * classes[LAST_LEAD, k]
        square += lead * lead
        margin += gain * gain
        classes[LAST_LEAD, k] = lead
    fading = greater(rate, 1.0 / eq.WINDOW)
    totals.lingering += (lingering - totals.lingering) * fading
    totals.lead += (square - totals.lead) * fading
    totals.margin += (margin - totals.margin) * rate
