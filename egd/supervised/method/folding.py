"""The members' weights folded into one linear model, to show and to predict with."""

from typing import NamedTuple

import numpy as np

from egd._intrinsics import at, one_by_one, prefetch
from egd._jit import Status, reduction
from egd._types import Floats, Integers
from egd.features.rows import Rows
from egd.supervised.method import equations as eq
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.inputs import score_given
from egd.supervised.method.state import (
    AVERAGED,
    BORN,
    CENTRE,
    DRIFT,
    ECHO,
    EVIDENCE,
    FILTER,
    FOLLOWING,
    LAG,
    LEVEL,
    PACE,
    SCALE,
    SETTLED,
    SLOPE,
    TRACKED,
    TRACKER_WEIGHT,
    WEIGHT,
    Given,
    Plan,
    State,
)


class Fold(NamedTuple):
    """A member's score is ``level`` plus, for each slot, ``slopes`` times its cut deviation."""

    level: Floats  # (class,)
    slopes: Floats  # (slot, class)
    centres: Floats
    scales: Floats
    evidence: Floats  # (slot, class)


def fold(state: State, member: int, slots: Integers, trust: float) -> Fold:
    """Fold some slots, which start with the intercept's and all the columns'."""
    plan, members, first = state.plan, state.members, state.count("columns") + 1
    totals, stages = members.totals[member], members.stages[member]
    columns, unit = members.columns[member, :, :first], totals["unit"] or 1.0
    state.store_columns()
    records = members.table[member].take(slots, axis=0)
    fields, centres = plan.fields(records), np.zeros(len(slots))
    named = np.flatnonzero(state.layout.keys[slots] >= plan.n_features)
    centres[named] = members.centres[member, slots[named], 0]
    centres[:first] = columns[CENTRE]
    # These lines round as the kernels do, in single precision.
    scales = records[:, SCALE]
    inverses = (1 / np.where(scales > 0, scales, np.inf)).astype(float)[:, None]
    now = np.float32(eq.tally(totals["age"] + 1))
    spans = np.maximum(now - records[:, BORN, None], eq.tally(1.0))
    averaged = (fields[:, WEIGHT] - fields[:, LAG] / spans).astype(float)
    tracked = fields[:, WEIGHT if plan.alone else TRACKER_WEIGHT].astype(float)
    if plan.shrinks:
        averaged, tracked = _shrunk(state, member, slots, inverses, fields, averaged, tracked)

    if trust < 0:
        trust = eq.trust(
            totals["lingering"], totals["lead"], totals["margin"], stages[FOLLOWING]["noise"]
        )
    shares = stages["share"]
    following = trust * shares[TRACKED]
    solved = (1 - following) * shares[SETTLED]
    filtered = (1 - following - solved) * shares[AVERAGED]
    parts = filtered + solved * (1 + totals["rest"]) * (slots[:, None] >= first)
    slopes = (parts * averaged + following * tracked) * inverses
    slopes[:first] += solved * columns[SLOPE, :, None]
    classes, drift = members.classes[member, :, : plan.classes], columns[SLOPE] * columns[DRIFT]
    level = (1 - solved) * classes[LEVEL] + trust * shares[FOLLOWING] * classes[ECHO]
    level = totals["origin"] + unit * (level + solved * drift.sum() + slopes[0])
    slopes[0] = 0.0
    return Fold(level, unit * slopes, centres, scales.astype(float), fields[:, EVIDENCE])


def _shrunk(
    state: State, member: int, slots: Integers, inverses: Floats, fields: Floats, *weights: Floats
) -> list[Floats]:
    """Apply the penalties or the bound, as `egd.supervised.method.filters.score_shrunk` does."""
    plan, totals, given = state.plan, state.members.totals[member], state.given
    unit, keys, anchors = totals["unit"] or 1.0, state.layout.keys[slots], 0.0
    if totals["given"]:
        places = given.places[keys % plan.n_features]
        flags = state.layout.slots[keys % plan.n_features + plan.n_features] > 0
        places[flags & (keys < plan.n_features)], places[0] = 0, -1
        own = given.weights[places, 0, member % plan.outputs :][:, : plan.classes]
        anchors = own / unit / np.where(inverses > 0, inverses, np.inf)
    slope = eq.prior_slope(state.members.stages[member, FILTER]["noise"])
    priors = eq.prior_floor(plan.kind, totals["norm"]) + slope * np.abs(
        fields[:, WEIGHT], dtype=float
    )
    debts = eq.gain(totals["paid"] * inverses, priors, fields[:, EVIDENCE].astype(float))
    debts[0] = 0.0
    l1, l2 = debts * plan.l1 / unit, debts * plan.l2 * inverses
    return [eq.shrunk(own + anchors, l1, l2, plan.least) - anchors for own in weights]


def slots_of(state: State, features: Integers) -> Integers:
    """Return the slots to fold for these features."""
    layout, columns = state.layout, np.arange(state.count("columns") + 1)
    values = features.astype(np.int64) + state.plan.n_features
    return np.unique(np.concatenate([columns, layout.slots[features], layout.slots[values]]))


def coefficients(state: State, slots: Integers, known: Coefficients | None) -> Coefficients:
    """Return what the slots' features add up to, with the weights that were given."""
    plan, members, first = state.plan, state.members, state.count("columns") + 1
    keys = state.layout.keys[slots[1:]]
    features = np.unique(keys % plan.n_features)
    features = features if known is None else np.union1d(features, known.features)
    shape = plan.outputs * plan.classes, len(features)
    found = Coefficients.of(features, np.zeros(shape), np.zeros(shape[0]))
    places, named = np.searchsorted(features, keys % plan.n_features), keys >= plan.n_features
    found.numbers[places[named]] = True
    flags = found.numbers[places] & ~named
    own, rest = places[~flags], 1 + np.flatnonzero(~flags)
    for m in range(plan.outputs):
        rows, totals = slice(m * plan.classes, (m + 1) * plan.classes), members.totals[m]
        level, slopes, centres, scales, evidence = fold(state, m, slots, plan.trust)
        found.weights[rows, own], found.evidence[rows, own] = slopes[rest].T, evidence[rest].T
        found.usual[rows, own], found.spread[rows, own] = centres[rest], scales[rest]
        found.reach[rows, own] = np.where(scales > 0, eq.CUT * scales, np.inf)[rest]
        slopes, centres, reach = slopes[1:].T, centres[1:], eq.CUT * scales[1:]
        absent, present = (slopes * np.clip(x - centres, -reach, reach) for x in (0, 1))
        found.presence[rows, places[flags]] = (present - absent)[:, flags]
        found.presence[rows, places[named]] -= (slopes * centres)[:, named]
        found.intercept[rows] = level + np.where(flags, absent, -slopes * centres)[:, ~named].sum(1)
        counts = members.centres[m, slots, 1]
        counts[:first] = 1 / np.maximum(members.columns[m, PACE, :first], eq.TINY) - 1
        found.share[rows, places[named]] = counts[1:][named] / max(totals["age"], 1)
        # The prior's floor is where signed EG has twice its magnitude.
        floor = eq.prior_floor(plan.kind, totals["norm"]) * (totals["unit"] or 1.0) / 2
        floor /= eq.prior_slope(members.stages[m, FILTER]["noise"] or 1.0)
        found.magnitudes[rows] = floor
        found.magnitudes[rows, own] /= np.where(scales > 0, scales, 1.0)[rest]
    if known is not None:
        _add_given(
            found,
            known.on(features),
            np.repeat(members.totals["given"][: plan.outputs], plan.classes),
        )
    return found


def _add_given(found: Coefficients, known: Coefficients, rows: Floats) -> None:
    """Add the given weights to the ``rows`` of scores that still rest on them."""
    for own, given in (found.weights, known.weights), (found.presence, known.presence):
        own += given * rows[:, None]
        own[np.abs(own) < 1e-12 * np.abs(given)] = 0.0  # a penalty's zero, but for rounding
    found.intercept[:] += known.intercept * rows
    found.evidence[:] += known.evidence * rows[:, None]
    found.reach[rows > 0] = np.inf
    unseen = (found.spread == 0) & (found.usual == 0)
    for name in "usual", "spread", "share":
        np.copyto(getattr(found, name), getattr(known, name), where=unseen & ~found.numbers)
    found.numbers[:] |= known.numbers


class Frozen(NamedTuple):
    """What `predict` reads. Each entry is a centre, a reach, and then a slope for each class."""

    levels: Floats  # (output, dense or sparse row, class); a sparse row's absent columns are in it
    ceilings: Floats
    rests: Floats  # whether each output rests on the given weights
    entries: Floats  # (slot, output, entry)
    columns: Floats  # (output, entry, column), if the columns are all the features

    @classmethod
    def of(cls, state: State, slots: Integers) -> "Frozen":
        """Fold some slots. The entries of the others must not be read."""
        plan, totals = state.plan, state.members.totals[: state.plan.outputs]
        levels, first = np.empty((plan.outputs, 2, plan.classes)), state.count("columns") + 1
        entries = np.empty((state.count("used"), plan.outputs, 2 + plan.classes))
        plain = state.layout.keys[:first] < plan.n_features
        for m in range(plan.outputs):
            level, slopes, centres, scales, _ = fold(state, m, slots, plan.trust)
            reach = eq.CUT * scales
            entries[slots, m] = np.column_stack([centres, reach, slopes])
            absent = plain * np.clip(-centres[:first], -reach[:first], reach[:first])
            levels[m] = level, level + (absent[:, None] * slopes[:first]).sum(axis=0)
        columns = entries[1 : first * state.count("whole")].transpose(1, 2, 0).copy()
        return cls(levels, totals["ceiling"].copy(), totals["given"].copy(), entries, columns)


@reduction
def predict(
    plan: Plan,
    slots: Integers,
    frozen: Frozen,
    given: Given,
    rows: Rows,
    scores: Floats,
    offsets: Floats,
    done: Integers,
) -> int:
    """Write the scores of a block, and return a `Status`. It changes nothing else."""
    dense = rows.is_dense and frozen.columns.shape[2] > 0
    names, entries = plan.centred and len(rows.numbers) > 0, frozen.entries
    for t in range(len(scores)):
        start, stop, check = rows.bounds[at(t)], rows.bounds[at(t + 1)], 0.0
        finite = not len(given.places) or score_given(given, rows, t, offsets)
        for m in range(plan.outputs):
            out = scores[at(t), m * plan.classes :]
            for k in range(plan.classes):
                total = frozen.levels[at(m), at(1 - dense), at(k)]
                for i in range(at(stop - start if dense else 0)):
                    x, reach = rows.values[at(start) + i], frozen.columns[at(m), 1, i]
                    deviation = eq.cut(x - frozen.columns[at(m), 0, i], reach)
                    total += frozen.columns[at(m), at(2 + k), i] * deviation
                    check += x * 0.0
                out[at(k)] = total
            for e in range(start, start if dense else stop):
                key = e - start if rows.is_dense else rows.indices[at(e)]
                x, named = rows.values[at(e)], names and rows.numbers[at(e)]
                if e + _AHEAD < len(rows.indices):
                    prefetch(slots, rows.indices[at(e + _AHEAD)])
                    near = slots[at(rows.indices[at(e + _AHEAD // 2)])]
                    prefetch(entries, near * entries.shape[1] * entries.shape[2])
                check += x * 0.0
                for part in range(1 + named):  # a named number's presence, and then its value
                    entry = entries[at(slots[at(key + part * plan.n_features)]), at(m)]
                    deviation = eq.cut((1.0 if named and not part else x) - entry[0], entry[1])
                    deviation += 0.0 if part else eq.cut(entry[0], entry[1])
                    if plan.classes == 1:
                        out[0] += entry[2] * deviation
                    else:
                        for k in range(at(plan.classes)):
                            out[k] += entry[at(2) + k] * deviation
            for k in range(plan.classes):
                offset = offsets[at(m * plan.classes + k)] if frozen.rests[at(m)] else 0.0
                out[at(k)] = min(out[at(one_by_one(k))] + offset, frozen.ceilings[at(m)])
        if check != 0.0:
            return Status.BAD_INPUT.value
        if not finite:
            return Status.PREDICTION_OVERFLOWS.value
        done[0] += 1
    return Status.OK.value


_AHEAD = 64  # entries, by which loading runs ahead of reading
