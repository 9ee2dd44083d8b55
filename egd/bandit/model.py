"""The model of the rewards: it standardises contexts, actions and rewards for the filters."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import Status, inlined, kernel
from egd._state import Saved
from egd._types import Floats, Record, Records
from egd.bandit.entries import Actions, Entries
from egd.bandit.filter import (
    ACTION,
    CONSTANT,
    CONTEXT,
    LABEL,
    LINEAR,
    LOGISTIC,
    MEMORY,
    NOISE,
    PRIOR,
    Cells,
    Filters,
    logistic,
    score,
    spread,
    update,
)
from egd.bandit.trail import Trail, leave_mark

CUT = 8.0  # scales, that a number or a reward counts for at most
PACE = 8.0  # running means move PACE/(t + PACE) of the way
RUNS = 0.5  # the correlation of a reward with the next, above which the linear filter serves
SCORES, WIDTHS, REWARDS, CHANCES = range(4)  # the rows of what is found for each action on offer
_FEATURES = 2**31  # the first id of an action's features, after those of the labels


class Model(NamedTuple):
    filters: Annotated[Filters, Saved()]
    columns: Annotated[Records, Saved()]  # hashed: one for each feature and each label
    rewards: Annotated[Records, Saved()]  # one record
    trail: Annotated[Trail, Saved()]
    n_features: int
    has_zeros: bool  # whether a feature that a context leaves out is the number 0, or else absent

    @classmethod
    def of(cls, n_features: int, n_actions: int, has_zeros: bool) -> "Model":
        wanted = max(2**18, min(1024 * n_features, 2**20), 4 * n_features, 4 * n_actions)
        size, moments = (
            1 << (wanted - 1).bit_length(),
            {"rows": 0, "centre": 0, "gap": 0, "scale": 0},
        )
        # A context's feature has a clock, by which its weights fade. A label has its last round.
        columns = _state.records(size // 4, clock=0, last=0, **moments)
        rewards = _state.records(
            1,
            **moments,
            seen=0,  # the rewards that these filters have learned
            earlier=0,  # those that the bandit had learned before it had these filters
            values=0,  # how many distinct ones have come, up to 3
            low=0,
            high=0,
            previous=0,  # standardised
            echo=0,  # the running mean of that times the next
            live=1,  # the running mean of the rounds that an action waits: the number in use
        )
        return cls(Filters.of(size), columns, rewards, Trail.of(), n_features, has_zeros)

    def check(self) -> None:
        for name, array in _state.export(_state.fields(self)).items():
            if not np.isfinite(array).all():
                raise ValueError(f"the array {name!r} is not finite")


@inlined
def _deviation(moments: Record, x: float) -> float:
    """Return how far ``x`` is from the centre, cut to `CUT` scales once there is a scale."""
    most = min(CUT * moments.scale, LIMIT) if moments.scale else LIMIT
    return min(max(x - moments.centre, -most), most)


@inlined
def _observe(moments: Record, x: float) -> float:
    """Add a value to its centre, mean absolute deviation and scale, and return its deviation.

    The scale is the mean square over the mean size: for a rare event, the size of the event.
    """
    rate = PACE / (moments.rows + PACE)
    moments.centre = moments.centre if moments.rows else x
    a = _deviation(moments, x)
    moments.rows += 1.0
    moments.centre += rate * a
    moments.gap += rate * (abs(a) - moments.gap)
    if moments.gap:
        moments.scale += (abs(a) - moments.scale) * min(rate * abs(a) / moments.gap, 1.0)
    return a


@inlined
def unit(rewards: Record) -> float:
    """Return the reward that a linear score of 1 stands for."""
    return math.sqrt(rewards.gap) * math.sqrt(rewards.scale / NOISE)


@kernel
def _fill(model: Model, cells: Cells, side: int, entries: Entries, t: int, learn: bool) -> int:
    """Turn a row's entries into the cells that follow a side's first ones, and count them all.

    An entry gives its standardised value if that has ever varied, and a flag for its presence
    unless it is a number that every row has had.
    """
    ids, keys, values, clocks = (
        cells.ids[side],
        cells.keys[side],
        cells.values[side],
        cells.clocks[side],
    )
    ids[0], keys[0], values[0], clocks[0] = 0, 0, 1.0, model.columns[0].clock
    start, stop = (entries.bounds[t], entries.bounds[t + 1]) if len(entries.bounds) else (0, 0)
    whole, length = model.has_zeros and side == CONTEXT, 1 + side
    if whole:  # the row is spread out in the spare half of the scratch space
        for k in range(model.n_features):
            values[model.n_features + 1 + k] = 0.0
        for k in range(start, stop):
            values[model.n_features + 1 + entries.indices[k]] = entries.values[k]
        start, stop = 0, model.n_features
    for k in range(start, stop):
        index, key = (k, k) if whole else (np.int64(entries.indices[k]), np.int64(entries.keys[k]))
        x = values[model.n_features + 1 + k] if whole else entries.values[k]
        first = 1 + index if side == CONTEXT else _FEATURES + 2 * index
        column = model.columns[_column(model, first, side)]
        if learn:
            _observe(column, x)
        if column.scale:
            ids[length], keys[length], clocks[length] = first, 2 * key + 2, column.clock
            values[length] = _deviation(column, x) / column.scale
            length += 1
        if not whole and (column.rows < model.rewards[0].seen or not column.scale):
            ids[length] = first + (model.n_features if side == CONTEXT else 1)
            keys[length], values[length], clocks[length] = 2 * key + 3, 1.0, column.clock
            length += 1
    return length


@inlined
def _fill_action(model: Model, cells: Cells, actions: Actions, a: int, learn: bool) -> int:
    cells.ids[ACTION, LABEL], cells.keys[ACTION, LABEL] = 1 + actions.labels[a], 1
    cells.values[ACTION, LABEL] = 1.0
    return _fill(model, cells, ACTION, actions.features, a, learn)


@inlined
def _column(model: Model, number: int, side: int) -> int:
    size = len(model.columns)
    return at(number & (size - 1) if side == CONTEXT else spread(number, size))


@inlined
def _fits(model: Model, cells: Cells, entries: Entries, rows: int) -> bool:
    widest = model.n_features if model.has_zeros else 0
    for t in range(min(rows, len(entries.bounds) - 1)):
        widest = max(widest, entries.bounds[t + 1] - entries.bounds[t])
    return 2 * widest + 2 <= cells.ids.shape[1]


@inlined
def _serving(rewards: Record) -> int:
    """Choose the logistic filter while rewards have two values, and do not come in runs."""
    return LOGISTIC if rewards.values == 2.0 and rewards.echo < RUNS else LINEAR


def predict(
    model: Model, cells: Cells, context: Entries, actions: Actions, linear: bool, found: Floats
) -> int:
    """Find each action's score, its width and its expected reward. Return a status."""
    count, rewards, filters = len(actions.labels), model.rewards[0], model.filters
    if not (_fits(model, cells, context, count) and _fits(model, cells, actions.features, count)):
        return Status.NEEDS_ROOM.value
    kind, common = LINEAR if linear else _serving(rewards), 0.0
    width = _fill(model, cells, CONTEXT, context, np.int64(0), np.False_)
    for a in range(count):
        height = _fill_action(model, cells, actions, a, np.False_)
        usual = PRIOR / (width * (height - 1))
        if a == 0:
            common = score(filters, kind, cells, width, CONSTANT, LABEL, usual)[0]
        own, _, doubt = score(filters, kind, cells, width, LABEL, height, usual)
        if kind == LOGISTIC:
            chance = logistic(common + own)
            reward = (1.0 - chance) * rewards.low + chance * rewards.high
        else:
            reward = rewards.centre + (common + own) * unit(rewards)
        found[SCORES, a], found[WIDTHS, a] = own, doubt
        found[REWARDS, a] = min(max(reward, rewards.low), rewards.high)
    return Status.OK.value


def learn(model: Model, cells: Cells, contexts: Entries, actions: Actions, y: Floats) -> int:
    """Learn from a block of rows, each with one action. Return a status."""
    count, rewards, filters = len(y), model.rewards[0], model.filters
    if not (_fits(model, cells, contexts, count) and _fits(model, cells, actions.features, count)):
        return Status.NEEDS_ROOM.value
    for t in range(count):
        leave_mark(model.trail, contexts, t, actions.labels[t], y[t])
        target = _take_reward(rewards, y[t])
        width = _fill(model, cells, CONTEXT, contexts, t, np.True_)
        height = _fill_action(model, cells, actions, t, np.True_)
        label = model.columns[_column(model, 1 + actions.labels[t], ACTION)]
        if label.last:
            rate = PACE / (rewards.seen + PACE)
            rewards.live += rate * (rewards.seen - label.last - rewards.live)
        label.last, noise = rewards.seen, NOISE
        if rewards.values == 2.0:
            clicked = 1.0 if y[t] == rewards.high else 0.0
            used = update(filters, LOGISTIC, cells, width, height, clicked)
            noise = used if _serving(rewards) == LOGISTIC else noise
        if unit(rewards):  # until two rewards have differed, there is nothing to learn
            update(filters, LINEAR, cells, width, height, target)
            _tick(model, contexts, t, 1.0 / (noise * MEMORY * rewards.live))
    return Status.OK.value


@inlined
def _take_reward(rewards: Record, y: float) -> float:
    """Note a reward, and return it as the linear filter's target."""
    if not rewards.values:
        rewards.values, rewards.low, rewards.high = 1.0, y, y
    elif y != rewards.low and y != rewards.high:
        rewards.values = min(rewards.values + 1.0, 3.0)
        rewards.low, rewards.high = min(rewards.low, y), max(rewards.high, y)
    rate, a = PACE / (rewards.rows + PACE), _observe(rewards, y)
    z = a / unit(rewards) if unit(rewards) else 0.0
    rewards.echo += rate * (z * rewards.previous / NOISE - rewards.echo)
    rewards.previous, rewards.seen = z, rewards.seen + 1.0
    return z


@inlined
def _tick(model: Model, contexts: Entries, t: int, time: float) -> None:
    """Let all the weights of a context's features fade, as if each action had an equal share."""
    model.columns[0].clock += time
    start, stop = (
        (0, model.n_features) if model.has_zeros else (contexts.bounds[t], contexts.bounds[t + 1])
    )
    for k in range(start, stop):
        index = k if model.has_zeros else contexts.indices[k]
        model.columns[_column(model, 1 + index, CONTEXT)].clock += time
