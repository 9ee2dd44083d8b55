"""Which keys are columns. They cost time in every row, so only frequent numbers are."""

import numpy as np

from egd._types import Integers
from egd.features.rows import Rows
from egd.supervised.method.equations import FREQUENT, WIDEST
from egd.supervised.method.state import BORN, CENTRE, PACE, SETTLED, State, padded


def with_first_columns(state: State, rows: Rows, t: int) -> State:
    """Make columns of the first row's named numbers, or of all that a dense or narrow one has."""
    n_features, entries = state.plan.n_features, slice(*rows.bounds[t : t + 2])
    whole = rows.is_dense or (n_features <= WIDEST and not len(rows.numbers))
    keys = np.arange(n_features * whole)
    if len(rows.numbers):
        keys = np.sort(rows.indices[entries][rows.numbers[entries]]).astype(np.int64)
        keys = np.concatenate([keys + n_features, keys]) if state.plan.centred else keys
    state, slots = state.resized(capacity=len(keys) + 2), 1 + np.arange(len(keys))
    state.layout.keys[slots], state.layout.slots[keys] = keys, slots
    state.layout.clock["used"], state.layout.clock["whole"] = len(keys) + 1, whole
    return _joined(state, slots, afresh=True)


def with_frequent_columns(state: State) -> State:
    """Make columns of the tokens that have proved to be frequent numbers, while there is room.

    Those that are in both of the first two rows all join, and start again with a centre.
    """
    plan, layout, early = state.plan, state.layout, state.count("rows") == 2
    first, used = state.count("columns") + 1, state.count("used")
    room = used if early else WIDEST - _numbers(state)
    if room <= 0 or first == used:
        return state
    scale, mass = state.members.table[0, first:used, :BORN].T  # their ratio is about a count
    least = 1.001 if early else 2 + state.members.totals["age"][0] / FREQUENT
    found = np.flatnonzero(mass > least * scale)
    found = found[(scale[found] != 1) | (layout.keys[first + found] >= plan.n_features)]
    keys = layout.keys[first + found]
    keys = keys[np.lexsort((keys, scale[found] / mass[found]))[:room]]
    slots = layout.slots[np.unique(np.concatenate([keys, keys % plan.n_features]))]
    return _joined(state, slots[slots >= first], early) if len(keys) else state


def _numbers(state: State) -> int:
    """Count the columns, without those that only say whether a number is present."""
    keys = state.layout.keys[1 : state.count("columns") + 1]
    return len(np.unique(keys % state.plan.n_features))


def _joined(state: State, slots: Integers, afresh: bool) -> State:
    """Make some tokens into columns, ``afresh`` or with all that has been learned of them."""
    state.store_columns()
    first = state.count("columns") + 1
    places = first + np.arange(len(slots))
    sources = np.concatenate([slots, np.setdiff1d(places, slots)])
    targets = np.concatenate([places, np.setdiff1d(slots, places)])
    layout, plan = state.layout, state.plan
    layout.keys[targets] = layout.keys[sources]
    layout.slots[layout.keys[targets]] = targets
    layout.clock["columns"] += len(slots)
    if state.count("fitted"):
        layout.clock["fitted"] = padded(first + len(slots)) * (_numbers(state) <= WIDEST)
    if not state.count("fitted"):
        state.members.stages["share"][:, SETTLED] = state.members.totals["held"] = 0
    state = state.resized()
    members, named = state.members, layout.keys[places] >= plan.n_features
    members.panel[:, :, first:], members.columns[:, :, first:] = 0, 0
    for m in np.flatnonzero(members.totals["active"]):
        table, centres, age = members.table[m], members.centres[m], members.totals["age"][m]
        table[targets], centres[targets] = table[sources], centres[sources]
        if afresh:
            table[places] = centres[places] = age = 0
        members.columns[m, CENTRE, places], counts = centres[places].T
        members.columns[m, PACE, places] = plan.centred / (1 + np.where(named, counts, age))
    state.load_columns()
    return state
