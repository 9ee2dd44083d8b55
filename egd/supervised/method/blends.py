"""The four blends that lead from the base to the settled score, and on to the following one."""

from egd._intrinsics import at, one_by_one
from egd._jit import inlined, reduction
from egd._types import Floats, Record, Records
from egd.supervised.losses import POISSON, exp_below_zero
from egd.supervised.method import equations as eq
from egd.supervised.method.state import (
    AVERAGED,
    BASE,
    ECHO,
    FILTER,
    FOLLOWING,
    LAST_LEAD,
    SETTLED,
    TRACKED,
    TRACKER,
    Plan,
    Work,
)


@inlined
def blend(plan: Plan, stages: Records, classes: Floats, work: Work, fitted: float) -> None:
    """Turn the filters' sums and the base into every stage's scores."""
    scores, ways = work.scores, work.ways
    for position in range(plan.classes):
        k = at(one_by_one(position))
        base, way = scores[BASE, k], scores[AVERAGED, k]
        scores[FILTER, k] += base
        tracker = scores[TRACKER, k] = (
            scores[FILTER, k] if plan.alone else scores[TRACKER, k] + base
        )
        ways[AVERAGED, k] = way
        score = scores[AVERAGED, k] = base + stages[AVERAGED].share * way
        way = ways[SETTLED, k] = fitted - score
        score = scores[SETTLED, k] = score + stages[SETTLED].share * way
        way = ways[TRACKED, k] = tracker - score
        score = scores[TRACKED, k] = score + stages[TRACKED].share * way
        way = ways[FOLLOWING, k] = classes[ECHO, k]
        scores[FOLLOWING, k] = score + stages[FOLLOWING].share * way


@reduction
def weigh_classes(work: Work, stage: int, classes: int, label: int) -> float:
    """Write each class's error and curvature under the softmax, and return the label's chance."""
    scores, signals, total = work.scores[at(stage)], work.signals, 0.0
    largest = scores[0]
    for k in range(at(classes)):
        largest = max(largest, scores[k])
    for k in range(at(classes)):
        rise = signals[0, k] = exp_below_zero(scores[k] - largest)
        total += rise
    share = 1.0 / total
    for k in range(at(classes)):
        chance = signals[0, k] * share
        signals[0, k], signals[1, k] = -chance, chance * (1.0 - chance)
    chance = -signals[0, at(label)]
    signals[0, at(label)] += 1.0
    return chance


@reduction
def slopes_of_classes(work: Work, stage: int, classes: int, label: int) -> tuple[float, float]:
    """Return the error and the curvature along a blend's way, under the softmax."""
    way, mean, square = work.ways[at(stage)], 0.0, 0.0
    for k in range(at(classes)):
        chance = (k == at(label)) - work.signals[0, k]
        mean += chance * way[k]
        square += chance * way[k] * way[k]
    return way[at(label)] - mean, square - mean * mean


@inlined
def adjust(
    record: Record, stage: int, kind: int, error: float, curvature: float, rate: float
) -> None:
    """Take a Newton step on a blend's share. Those that follow change have a short memory."""
    links = kind >= POISSON
    fading = max(rate, 1.0 / eq.WINDOW) if stage > SETTLED else rate
    added = max(curvature, links * eq.LEAST_CURVATURE * abs(error))
    record.evidence += added - fading * record.evidence
    share = max(record.share + error / (record.evidence + eq.DOUBT * record.noise + eq.TINY), 0.0)
    # A filter is too timid through a link, and an error there is smaller than its remedy.
    record.share = share if links and stage in (AVERAGED, FOLLOWING) else min(share, 1.0)


@inlined
def watch_lead(totals: Record, classes: Floats, work: Work, count: int, rate: float) -> None:
    """Update the running means from which `trust` is worked out."""
    lingering = square = margin = 0.0
    for position in range(count):
        k = at(one_by_one(position))
        lead = work.scores[FOLLOWING, k] - work.scores[SETTLED, k]
        lingering += lead * classes[LAST_LEAD, k]
        square += lead * lead
        margin += (work.scores[SETTLED, k] - work.scores[BASE, k]) ** 2
        classes[LAST_LEAD, k] = lead
    fading = max(rate, 1.0 / eq.WINDOW)
    totals.lingering += (lingering - totals.lingering) * fading
    totals.lead += (square - totals.lead) * fading
    totals.margin += (margin - totals.margin) * rate
