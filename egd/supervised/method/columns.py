"""Which keys are columns. They cost time in every row, so only frequent numbers are."""

import numpy as np

from egd._types import Integers
from egd.features.rows import Rows
from egd.supervised.method.equations import FREQUENT, WIDEST, span
from egd.supervised.method.state import (
    BORN,
    CENTRE,
    HEADER,
    LAG,
    MASS,
    PACE,
    SCALE,
    State,
)


def with_first_columns(state: State, rows: Rows, t: int) -> State:
    """Make columns of the numbers in the first row. In a narrow matrix they all are."""
    n_features, entries = state.plan.n_features, slice(*rows.bounds[t : t + 2])
    indices, values = rows.indices[entries].astype(np.int64), rows.values[entries]
    whole = rows.is_dense or (n_features <= WIDEST and not len(rows.numbers))
    if whole:
        keys = np.arange(n_features)
    elif len(rows.numbers):
        keys = np.sort(indices[rows.numbers[entries]])
        keys = np.r_[keys + n_features, keys] if state.plan.centred else keys
    else:
        keys = np.sort(indices[(values != 0) & (values != 1)])
    state = state.resized(capacity=len(keys) + 2)
    state.layout.keys[1 : len(keys) + 1] = keys
    state.layout.slots[keys] = 1 + np.arange(len(keys))
    state.layout.clock["used"], state.layout.clock["whole"] = len(keys) + 1, whole
    return _joined(state, 1 + np.arange(len(keys)))


def with_frequent_columns(state: State) -> State:
    """Make columns of the tokens that have proved to be frequent numbers, while there is room."""
    plan, layout, members = state.plan, state.layout, state.members
    first, room = state.count("columns") + 1, WIDEST - _numbers(state)
    if room <= 0 or first == state.count("used"):
        return state
    scale, mass = members.table[0, first : state.count("used"), :BORN].T
    least = 2 + members.totals["age"][0] / FREQUENT
    slots = first + np.flatnonzero((mass > 0) & (mass >= least * scale))
    named, table = layout.keys[slots] >= plan.n_features, members.table[0]
    slots = slots[named | (table[slots, SCALE] != 1)]
    commonest = np.lexsort((layout.keys[slots], table[slots, SCALE] / table[slots, MASS]))
    keys = layout.keys[slots[commonest[:room]]]
    slots = np.unique(layout.slots[np.r_[keys, keys % plan.n_features]])
    return _joined(state, slots[slots >= first]) if len(keys) else state


def _numbers(state: State) -> int:
    """Count the columns, without those that only say whether a number is present."""
    keys = state.layout.keys[1 : state.count("columns") + 1]
    return len(np.unique(keys % state.plan.n_features))


def _joined(state: State, slots: Integers) -> State:
    """Make some tokens into columns, with all that has been learned of them."""
    state.store_columns()
    layout, first = state.layout, state.count("columns") + 1
    places = first + np.arange(len(slots))
    sources = np.r_[slots, np.setdiff1d(places, slots)]
    targets = np.r_[places, np.setdiff1d(slots, places)]
    layout.keys[targets] = layout.keys[sources]
    layout.slots[layout.keys[targets]] = targets
    layout.clock["columns"] += len(slots)
    if state.plan.solves and _numbers(state) <= WIDEST:
        layout.clock["fitted"] = layout.clock["columns"]
    state = state.resized()
    members, named = state.members, layout.keys[places] >= state.plan.n_features
    for m in np.flatnonzero(members.totals["active"]):
        table, centres, age = members.table[m], members.centres[m], members.totals["age"][m]
        table[targets], centres[targets] = table[sources], centres[sources]
        columns, (centre, count) = members.columns[m], centres[places].T
        columns[:BORN, places], columns[CENTRE, places] = table[places, :BORN].T, centre
        columns[PACE, places] = state.plan.centred / (1 + np.where(named, count, age))
        # A column is averaged from the first row, so this keeps its average where it is.
        stretch = span(age, 0.0) / span(age, table[places, BORN].astype(float))
        table[places, HEADER + LAG * state.plan.stride :] *= stretch[:, None]
        table[places, BORN] = 0
    state.load_columns()
    return state
