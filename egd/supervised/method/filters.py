"""The two Kalman filters: their scores and their steps.

With few classes the lanes run along the row, in the panel. With many, when ``wide`` is not None,
they run along the classes, in the table. The functions at the end hide the difference.
"""

from egd._intrinsics import at
from egd._jit import inlined
from egd._lanes import LANES, Lanes, double, lesser, load, single, sqrt, store, total, where
from egd._types import Integers, Record
from egd.supervised.losses import QUANTILE
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.state import Layout, Penalty, Plan, Singles, Work


@inlined
def score(
    plan: Plan,
    layout: Layout,
    work: Work,
    cells: Singles,
    totals: Record,
    noise: float,
    length: int,
    penalty: Penalty | None,
    wide: bool | None,
) -> float:
    """Write the sums of the filter, its average and the tracker, and return the tokens' average.

    They have double precision, so that the folded weights give the same.
    """
    slots, singles, stride, rest = work.slots, work.singles, layout.stride, 0.0
    for k in range(0, plan.classes, 1 if wide is None else LANES):
        own, current, averaged, tracked = layout.start + k, double(0.0), double(0.0), double(0.0)
        for i in range(0, length, LANES if wide is None else 1):
            stored = _get(cells, slots, i, own, wide)
            lag = _get(cells, slots, i, own + f.LAG * stride, wide) / _row(singles, f.SPAN, i, wide)
            other = double(_get(cells, slots, i, own + f.TRACKER_WEIGHT * stride, wide))
            weight, mean = double(stored), double(stored - lag)
            z = load(work.doubles, f.INPUT, i) if wide is None else double(work.doubles[f.INPUT, i])
            if penalty is not None:  # the stored weight holds none of it
                floor, growth = eq.prior(plan.kind, totals.norm, noise)
                inverse, unit = double(load(singles, f.INVERSE, i)), totals.unit or 1.0
                evidence = double(load(cells, own + f.EVIDENCE * stride, i))
                debt = totals.paid * double(load(singles, f.OWES, i)) * inverse
                debt = debt / (1.0 / (floor + growth * abs(weight)) + evidence)
                l1, l2 = debt * penalty.l1 / unit, debt * penalty.l2 * inverse
                anchor = where(inverse > 0.0, other / inverse / unit, 0.0)
                weight = eq.shrunk(weight, anchor, l1, l2, penalty.least)
                mean = eq.shrunk(mean, anchor, l1, l2, penalty.least)
                store(singles, f.GAP + k, i, single(weight) - stored)
            current += weight * z
            averaged += mean * z
            tracked += other * z
            if i + LANES == layout.clock[0].fitted:
                rest = -total(averaged)
        rest += total(averaged)
        if wide is None:
            work.sums[f.FILTER, at(k)], work.sums[f.TRACKER, at(k)] = total(current), total(tracked)
            work.sums[f.AVERAGED, at(k)] = total(averaged)
        else:
            store(work.sums, f.FILTER, k, current)
            store(work.sums, f.TRACKER, k, tracked)
            store(work.sums, f.AVERAGED, k, averaged)
    return rest


@inlined
def step(
    plan: Plan,
    layout: Layout,
    work: Work,
    cells: Singles,
    totals: Record,
    row: tuple[int, float, float, float, int],
    penalty: Penalty | None,
    wide: bool | None,
) -> None:
    """Step the filter or the tracker. ``factor`` is the weight of the row."""
    stage, noise, norm, factor, length = row
    slots, singles, stride = work.slots, work.singles, layout.stride
    along, across = (LANES, 1) if wide is None else (1, LANES)
    least, growth = eq.prior(plan.kind, totals.norm, noise)
    least *= eq.TRACKER_PRIOR if stage == f.TRACKER else 1.0
    fixed = lesser(2.0 * growth * plan.magnitude / (totals.unit or 1.0), eq.MOST_SCALE)
    for k in range(0, plan.classes, across):
        own, lag = layout.start + 2 * stage * stride + k, layout.start + f.LAG * stride + k
        seen, floor, spread = own + f.EVIDENCE * stride, single(0.0), single(0.0)
        if not plan.multiplies:  # GD takes the row's mean size in place of each weight's own
            for i in range(0, length, along):
                z = _row(singles, f.INPUT, i, wide)
                floor += abs(_get(cells, slots, i, own, wide)) * z * z
            floor = single(growth / (norm + eq.LEAST_NOISE) * _summed(floor, wide))
        floor += least
        for i in range(0, length, along):
            if plan.magnitude:
                floor = fixed * _row(work.panel, f.SCALE, i, wide)
            prior = floor + growth * plan.multiplies * abs(_get(cells, slots, i, own, wide))
            prior, z = lesser(prior, eq.MOST_NOISE), _row(singles, f.INPUT, i, wide)
            gain = z * prior / (1.0 + prior * _get(cells, slots, i, seen, wide))
            store(work.gains, 0, i * across, gain)
            spread += gain * z
        error = double(work.sums[at(f.ERRORS + stage), at(k)])
        curvature = double(work.sums[at(f.CURVATURES + stage), at(k)])
        if wide is not None:
            error = load(work.sums, f.ERRORS + stage, k)
            curvature = load(work.sums, f.CURVATURES + stage, k)
        reach = factor * eq.resistance(plan.kind, error, curvature)
        reach *= _summed(spread, wide) + eq.LEAST_NOISE
        taken = factor / sqrt(1.0 + reach * reach)
        size, added = single(taken * error), single(taken * curvature)
        forgotten = single(lesser(stage * eq.FORGETTING * factor * curvature, 1.0))
        for i in range(0, length, along):
            z, gain = _row(singles, f.INPUT, i, wide), load(work.gains, 0, i * across)
            change, evidence = size * gain, _get(cells, slots, i, seen, wide)
            if penalty is not None:  # it takes back the error that its own penalty made
                change += added * gain * z * load(singles, f.GAP + k, i)
            evidence += added * (z * z) - forgotten * lesser(z * z, 1.0) * evidence
            _put(cells, slots, i, seen, evidence, wide)
            _put(cells, slots, i, own, _get(cells, slots, i, own, wide) + change, wide)
            if stage == f.FILTER:
                change *= _row(singles, f.SPAN, i, wide)
                _put(cells, slots, i, lag, _get(cells, slots, i, lag, wide) + change, wide)
        if penalty is not None:
            dues = 1.0 / plan.classes
            if plan.kind == QUANTILE:  # whose error has been rescaled
                dues = totals.unit * sqrt(noise / (totals.level * (1.0 - totals.level)))
            totals.paid += dues * total(taken) / LANES


@inlined
def _get(cells: Singles, slots: Integers, i: int, field: int, wide: bool | None) -> Lanes:
    return load(cells, field, i) if wide is None else load(cells, slots[at(i)], field)


@inlined
def _put(cells: Singles, slots: Integers, i: int, field: int, x: Lanes, wide: bool | None) -> None:
    return store(cells, field, i, x) if wide is None else store(cells, slots[at(i)], field, x)


@inlined
def _row(singles: Singles, row: int, i: int, wide: bool | None) -> Lanes:
    return load(singles, row, i) if wide is None else single(singles[at(row), at(i)])


@inlined
def _summed(terms: Lanes, wide: bool | None) -> Lanes:
    return double(total(terms)) if wide is None else double(terms)
