"""A member's weights folded into one linear model, to show and to predict with."""

from typing import NamedTuple

import numpy as np

from egd._intrinsics import at, prefetch
from egd._jit import inlined, reduction
from egd._types import Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.state import Plan, State

_AHEAD = 64  # entries, by which loading runs ahead of reading


class Fold(NamedTuple):
    """A score is ``level`` plus, for each slot, ``slopes`` times its cut deviation."""

    level: Floats  # (class,)
    slopes: Floats  # (slot, class)
    centres: Floats
    scales: Floats
    reaches: Floats


def slots_of(state: State, features: Integers | None = None) -> Integers:
    """Return the slots to fold for some features, or for all."""
    if features is None:
        return np.arange(state.count("used"))
    slots = state.layout.slots.reshape(2, -1)[:, features].ravel()
    return np.union1d(np.arange(state.count("columns") + 1), slots)


def fold(state: State, member: int, slots: Integers, trust: float) -> Fold:
    """Fold some slots, which start with the intercept's and all the columns'."""
    plan, members, first = state.plan, state.members, state.count("columns") + 1
    totals, stages = members.totals[member], members.stages[member]
    records, unit = members.table[member].take(slots, axis=0), totals["unit"] or 1.0
    fields, scales = state.fields(records), records[:, f.SCALE]
    # These lines round as the kernels do, in single precision.
    inverses = (1 / np.where(scales > 0, scales, np.inf)).astype(float)[:, None]
    now = np.float32(eq.tally(totals["age"] + 1))
    spans = np.maximum(now - records[:, f.BORN, None], eq.tally(1.0))
    averaged = (fields[:, f.WEIGHT] - fields[:, f.LAG] / spans).astype(float)
    tracked = fields[:, f.TRACKER_WEIGHT if plan.tracks else f.WEIGHT].astype(float)
    if penalty := state.penalty:
        floor, growth = eq.prior(plan.kind, totals["norm"], stages[f.NOISE, f.FILTER])
        debts = totals["paid"] * (slots[:, None] > 0) * inverses
        debts = debts / (1 / (floor + growth * np.abs(tracked)) + fields[:, f.EVIDENCE])
        anchors = fields[:, f.ANCHOR] / np.where(inverses > 0, inverses, np.inf) / unit
        terms = anchors, debts * penalty.l1 / unit, debts * penalty.l2 * inverses, penalty.least
        averaged, tracked = eq.shrunk(averaged, *terms), eq.shrunk(tracked, *terms)

    if trust < 0:
        trust = eq.trust(totals, stages[f.NOISE, f.FOLLOWING])
    shares, classes = stages[f.SHARE], members.classes[member]
    following = trust * shares[f.TRACKED]
    solved = (1 - following) * shares[f.SETTLED]
    filtered = (1 - following - solved) * shares[f.AVERAGED]
    parts = filtered + solved * (1 + totals["rest"]) * (slots[:, None] >= first)
    slopes = (parts * averaged + following * tracked) * inverses
    drifts, solution = members.solution[member, :, :first]
    slopes[: len(solution)] += solved * solution[:, None]
    level = (1 - solved) * classes[f.LEVEL] + trust * shares[f.FOLLOWING] * classes[f.ECHO]
    level = totals["origin"] + unit * (level + solved * (solution * drifts).sum() + slopes[0])
    slopes[0] = 0.0
    centres, reaches = members.centres[member, slots, 0], eq.reach(scales, records[:, f.MASS])
    return Fold(level, unit * slopes, centres, scales.astype(float), reaches.astype(float))


def coefficients(state: State, slots: Integers) -> Coefficients:
    """Return what the slots' features add up to."""
    plan, members, keys = state.plan, state.members, state.layout.keys[slots[1:]]
    features, places = np.unique(keys % plan.n_features, return_inverse=True)
    shape, named = (plan.outputs * plan.classes, len(features)), keys >= plan.n_features
    found = Coefficients.of(features, np.zeros(shape), np.zeros(shape[0]))
    found.numbers[places[named]] = True
    flags = found.numbers[places] & ~named
    own = places[~flags]
    for m in range(plan.outputs):
        level, *parts = fold(state, m, slots, plan.trust)
        rows, (slopes, centres, scales, reaches) = (
            slice(m, m + plan.classes),
            (a[1:].T for a in parts),
        )
        evidence = state.fields(members.table[m, slots[1:][~flags]])[:, f.EVIDENCE].T
        found.weights[rows, own], found.evidence[rows, own] = slopes[:, ~flags], evidence
        found.usual[rows, own], found.spread[rows, own] = centres[~flags], scales[~flags]
        found.reach[rows, own] = np.where(scales > 0, reaches, np.inf)[~flags]
        absent, present = (slopes * eq.cut(x - centres, reaches) for x in (0, 1))
        found.presence[rows, places[flags]] = (present - absent)[:, flags]
        found.presence[rows, places[named]] -= (slopes * centres)[:, named]
        found.intercept[rows] = level + np.where(flags, absent, -slopes * centres)[:, ~named].sum(1)
        counts = members.centres[m, slots[1:][named], 1]
        found.share[rows, places[named]] = counts / max(members.totals["age"][m], 1)
    return found


class Frozen(NamedTuple):
    """What `predict` reads of a member. An entry is a centre, a reach, and each class's slope."""

    levels: Floats  # for dense rows, and for sparse ones, whose absent columns are in it
    entries: Floats  # (slot, entry); those of slots that were not folded must not be read
    columns: Floats  # (entry, column), if the columns are all the features

    @classmethod
    def of(cls, state: State, member: int, slots: Integers) -> "Frozen":
        level, slopes, centres, _, reaches = fold(state, member, slots, state.plan.trust)
        entries = np.empty((state.count("used"), 2 + len(level)))
        entries[slots] = np.column_stack([centres, reaches, slopes])
        columns = entries[1 : state.count("columns") + 1].T.copy()
        plain = state.layout.keys[1 : columns.shape[1] + 1] < state.plan.n_features
        absent = (plain * eq.cut(-columns[0], columns[1]) * columns[2:]).sum(axis=1)
        levels = np.array([level, level + absent])
        return cls(levels, entries, columns if state.count("whole") else np.zeros((0, 0)))


@reduction
def predict(plan: Plan, slots: Integers, frozen: Frozen, rows: Rows, scores: Floats, m: int) -> int:
    """Write a member's scores, and count the rows before the first that is not finite."""
    levels, entries, columns = frozen
    dense, names = rows.is_dense and len(columns) > 0, plan.centred and len(rows.numbers) > 0
    end = min(rows.bounds[len(scores)], len(rows.indices))  # a buffer holds anything beyond it
    for t in range(len(scores)):
        start, stop, out, check = rows.bounds[at(t)], rows.bounds[at(t + 1)], scores[at(t)], 0.0
        for k in range(plan.classes):
            total = levels[at(1 - dense), at(k)]
            for i in range(at(stop - start if dense else 0)):
                x = rows.values[at(start) + i]
                total += columns[at(2 + k), i] * eq.cut(x - columns[0, i], columns[1, i])
                check += x * 0.0
            out[at(m + k)] = total
        total = 0.0  # for the first class, which is quicker to sum here
        for e in range(start, start if dense else stop):
            if e + _AHEAD < end:
                prefetch(slots, rows.indices[at(e + _AHEAD)])
                prefetch(entries, slots[at(rows.indices[at(e + _AHEAD // 2)])] * entries.shape[1])
            key, x = e - start if rows.is_dense else rows.indices[at(e)], rows.values[at(e)]
            check += x * 0.0
            if names and rows.numbers[at(e)]:  # its value, and then its presence
                entry = entries[at(slots[at(key + plan.n_features)])]
                total += _add(entry, eq.cut(x - entry[0], entry[1]), out)
                x = 1.0
            entry = entries[at(slots[at(key)])]
            total += _add(entry, eq.cut(x - entry[0], entry[1]) + eq.cut(entry[0], entry[1]), out)
        out[at(m)] += total
        if check != 0.0:
            return t
    return len(scores)


@inlined
def _add(entry: Floats, deviation: float, out: Floats) -> float:
    for k in range(at(1), at(len(entry) - 2)):
        out[k] += entry[at(2) + k] * deviation
    return entry[2] * deviation
