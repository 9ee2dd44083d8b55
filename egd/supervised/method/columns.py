"""Which keys are columns. They cost time in every row, so only frequent numbers are."""

import numpy as np

from egd._types import Integers
from egd.features.rows import Rows
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.state import State, padded


def with_first_columns(state: State, rows: Rows, t: int) -> State:
    """Make columns of the first row's named numbers, or of all that a dense or narrow one has."""
    n_features, entries = state.plan.n_features, slice(*rows.bounds[t : t + 2])
    whole = rows.is_dense or (n_features <= eq.WIDEST and not len(rows.numbers))
    keys = np.arange(n_features * whole)
    if len(rows.numbers):
        keys = np.sort(rows.indices[entries][rows.numbers[entries]]).astype(np.int64)
        keys = np.concatenate([keys + n_features, keys]) if state.plan.centred else keys
    state, slots = state.resized(capacity=len(keys) + 2), 1 + np.arange(len(keys))
    state.layout.keys[slots], clock = keys, state.layout.clock
    clock["used"], clock["whole"], clock["due"] = len(keys) + 1, whole, 1
    return _joined(state, slots, afresh=True)


def with_frequent_columns(state: State) -> State:
    """Make columns of the tokens that are numbers and are in most rows, while there is room.

    Those that are in both of the first two rows all join, and start again with a centre.
    """
    plan, layout, early = state.plan, state.layout, state.count("rows") == 2
    first, used = state.count("columns") + 1, state.count("used")
    if first == used:
        return state
    room = used if early else max(eq.WIDEST - _numbers(state), 0)
    scale, mass = state.members.table[0, first:used, : f.BORN].T  # their ratio is about a count
    least = 1.001 if early else 2 + state.members.totals["age"][0] / 2
    found = np.flatnonzero(mass > least * scale)
    found = found[(scale[found] != 1) | (layout.keys[first + found] >= plan.n_features)]
    keys = layout.keys[first + found]
    keys = keys[np.lexsort((keys, scale[found] / mass[found]))[:room]]
    slots = layout.slots[np.unique(np.concatenate([keys, keys % plan.n_features]))]
    return _joined(state.resized(), slots[slots >= first], early) if len(keys) else state


def _numbers(state: State) -> int:
    """Count the columns, without those that only say whether a number is present."""
    return len(np.unique(state.layout.keys[1 : state.count("columns") + 1] % state.plan.n_features))


def _joined(state: State, slots: Integers, afresh: bool) -> State:
    """Make tokens of a copied state into columns, ``afresh`` or with what has been learned."""
    layout, members, first = state.layout, state.members, state.count("columns") + 1
    places = first + np.arange(len(slots))
    sources = np.concatenate([slots, np.setdiff1d(places, slots)])
    targets = np.concatenate([places, np.setdiff1d(slots, places)])
    layout.keys[targets] = layout.keys[sources]
    for array in members.table, members.centres:
        array[:, targets] = array[:, sources]
        array[:, places] *= not afresh
    if not afresh:  # one that had no centre has been 0 in the other rows
        plain = places[layout.keys[places] < state.plan.n_features]
        members.centres[:, plain, 1] = members.totals["age"][:, None]
    layout.clock["columns"] += len(slots)
    fits = state.count("fitted") and _numbers(state) <= eq.WIDEST
    layout.clock["fitted"] = padded(first + len(slots)) * fits
    members.moments[:] = members.totals["held"] = 0  # their rows lacked the new columns
    members.stages[:, f.MOST_SHARE, f.SETTLED] = bool(fits)
    members.stages[:, f.SHARE, f.SETTLED] *= afresh and bool(fits)
    state = state.resized()
    layout.slots[layout.keys[targets]] = targets  # last, since the old state shares these
    return state
