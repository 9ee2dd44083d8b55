"""A bandit's state and steps: contexts, actions and rewards are standardised for the filters."""

# NumPy's scalars stand in for literals, for each of which a kernel would be compiled again.
# mypy: disable-error-code="arg-type, return-value"

import math
from typing import Annotated, NamedTuple

import numpy as np

from egd import _random, _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._state import Saved
from egd._types import Floats, Integers, Record, Records
from egd.bandit import kalman
from egd.bandit.entries import Actions, Entries
from egd.bandit.estimate import MARKS, follow
from egd.bandit.kalman import LINEAR, LOGISTIC, NOISE, PAIRS, PRIOR, Filters
from egd.bandit.policy import REWARDS, SCORES, WIDTHS

FADING = 400.0  # the count that an even share of the rows brings while an unused weight halves
CUT = 8.0  # scales, that a number or a reward counts for at most
PACE = 8.0  # running means move PACE/(t + PACE) of the way
REFIT = 31  # the most rows between two fits of the prior variances, which are slow
CONTEXT, ACTION, SPARE = np.arange(3)  # the rows of the cells
_FEATURES = 2**31  # the first number of an action's features, after those of the labels


class State(NamedTuple):
    filters: Annotated[Filters, Saved()]
    columns: Annotated[Records, Saved()]  # hashed: one for each feature and each label
    rewards: Annotated[Records, Saved()]  # one record
    trail: Annotated[Integers, Saved()]  # as `follow` keeps it
    marks: Annotated[Integers, Saved()]  # some of its fingerprints
    n_features: int
    has_zeros: bool  # whether a feature that a context leaves out is the number 0, or else absent

    @classmethod
    def of(cls, n_features: int, n_actions: int, has_zeros: bool) -> "State":
        wanted = max(2**18, min(1024 * n_features, 2**20), 4 * n_features, 4 * n_actions)
        size = 1 << (wanted - 1).bit_length()
        moments = {"rows": 0, "centre": 0, "gap": 0, "scale": 0}
        # A context's feature has a clock, by which its weights fade. A label has its last round.
        columns = _state.records(size // 4, clock=0, last=0, **moments)
        rewards = _state.records(
            1,
            **moments,
            seen=0,  # the rewards that these filters have learned
            earlier=0,  # those that the bandit had learned before it had these filters
            old=0,  # and how many actions it had then
            values=0,  # how many distinct ones have come, up to 3
            low=0,
            high=0,
            live=1,  # the running mean of the rounds that an action waits: the number in use
            tick=0,  # of the clocks, for the next row
        )
        trail, marks = _state.zeros(3, np.uint64), _state.zeros(MARKS + 1, np.uint64)
        return cls(Filters.of(size), columns, rewards, trail, marks, n_features, has_zeros)


@inlined
def _spread(number: int, size: int) -> int:
    """Return a place in a table. Consecutive numbers get places that are evenly far apart."""
    fraction = (np.uint64(number) * _random.GOLDEN) >> np.uint64(33)
    return np.int64((fraction * np.uint64(size)) >> np.uint64(31))


@inlined
def _deviation(moments: Record, x: float) -> float:
    """Return how far ``x`` is from the centre, cut to `CUT` scales once there is a scale."""
    most = min(CUT * moments.scale, LIMIT) if moments.scale else LIMIT
    return min(max(x - moments.centre, -most), most)


@kernel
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


@inlined
def _put(state: State, cell: Record, side: int, number: int, key: int, value: float) -> None:
    """Fill a cell. Those of actions lie far apart, since a weight's place is the sum of two."""
    cell.id = _spread(number, len(state.filters.weights)) if side == ACTION else number
    cell.key, cell.value = _spread(key, PAIRS) if side == ACTION else key, value


@kernel
def _fill(state: State, cells: Records, side: int, entries: Entries, t: int, learn: bool) -> int:
    """Turn a row's entries into the cells that follow a side's first ones, and count them all.

    An entry gives its standardised value if that has ever varied, and a flag for its presence
    unless it is a number that every row has had. The first cell of a side is a constant.
    """
    own, spare, rewards, size = cells[side], cells[SPARE], state.rewards[0], len(state.columns)
    tick = rewards.tick if learn and side == CONTEXT else 0.0
    state.columns[0].clock += tick
    own[0].value, own[0].clock = 1.0, np.float32(state.columns[0].clock)
    start, stop = (entries.bounds[t], entries.bounds[t + 1]) if len(entries.bounds) else (0, 0)
    whole, length = state.has_zeros and side == CONTEXT, 1 + side
    if whole:
        for k in range(state.n_features):
            spare[k].value = 0.0
        for k in range(start, stop):
            spare[entries.indices[k]].value = entries.values[k]
        start, stop = 0, state.n_features
    for k in range(start, stop):
        index, key = (k, k) if whole else (np.int64(entries.indices[k]), np.int64(entries.keys[k]))
        x = spare[k].value if whole else entries.values[k]
        number = 1 + index if side == CONTEXT else _FEATURES + 2 * index
        column = state.columns[
            at(number & (size - 1) if side == CONTEXT else _spread(number, size))
        ]
        if learn:
            _observe(column, x)
            column.clock += tick
        if column.scale:
            _put(
                state, own[length], side, number, 2 * key + 2, _deviation(column, x) / column.scale
            )
            own[length].clock, length = np.float32(column.clock), length + 1
        if not whole and (column.rows < rewards.seen or not column.scale):
            number += state.n_features if side == CONTEXT else 1
            _put(state, own[length], side, number, 2 * key + 3, 1.0)
            own[length].clock, length = np.float32(column.clock), length + 1
    return length


def predict(
    state: State, cells: Records, contexts: Entries, actions: Actions, linear: bool, found: Floats
) -> None:
    """Find each action's score, its width and its expected reward, in one context."""
    rewards, filters, action, common = state.rewards[0], state.filters, cells[ACTION], 0.0
    kind = LOGISTIC if rewards.values == 2.0 and not linear else LINEAR
    context = cells[CONTEXT][: _fill(state, cells, CONTEXT, contexts, np.int64(0), np.False_)]
    for a in range(len(actions.labels)):
        _put(state, action[1], ACTION, 1 + actions.labels[a], np.int64(1), 1.0)
        height = _fill(state, cells, ACTION, actions.features, a, np.False_)
        usual = PRIOR / len(context) / (height - 1)
        if a == 0:
            common = kalman.score(filters, kind, context, action[:1], usual)[0]
        own, _, width = kalman.score(filters, kind, context, action[1:height], usual)
        reward = rewards.centre + (common + own) * unit(rewards)
        if kind == LOGISTIC:
            chance = kalman.logistic(common + own)
            reward = (1.0 - chance) * rewards.low + chance * rewards.high
        found[SCORES, a], found[WIDTHS, a] = own, width
        found[REWARDS, a] = min(max(reward, rewards.low), rewards.high)


def learn(state: State, cells: Records, contexts: Entries, actions: Actions, y: Floats) -> None:
    """Learn from a block of rows, each with one action."""
    rewards, filters = state.rewards[0], state.filters
    for t in range(len(y)):
        place = follow(state.trail, contexts, t, actions.labels[t], y[t])
        state.marks[place] = state.trail[0]
        target, noise = _take_reward(rewards, y[t]), NOISE
        context = cells[CONTEXT][: _fill(state, cells, CONTEXT, contexts, t, np.True_)]
        _put(state, cells[ACTION, 1], ACTION, 1 + actions.labels[t], np.int64(1), 1.0)
        action = cells[ACTION][: _fill(state, cells, ACTION, actions.features, t, np.True_)]
        refit = int(rewards.seen) % min(1 + int(rewards.seen) // REFIT, REFIT) == 0
        if rewards.values == 2.0:
            clicked = 1.0 * (y[t] == rewards.high)
            noise = kalman.update(filters, LOGISTIC, context, action, clicked, refit)
        if unit(rewards):  # until two rewards have differed, there is nothing to learn
            kalman.update(filters, LINEAR, context, action, target, refit)
            # Weights fade as if each of the actions in use had had an equal share of this row.
            rewards.tick = 1.0 / (noise * FADING * rewards.live)
        label = state.columns[_spread(1 + actions.labels[t], len(state.columns))]
        if label.last:
            rewards.live += (
                (rewards.seen - label.last - rewards.live) * PACE / (rewards.seen + PACE)
            )
        label.last = rewards.seen


@inlined
def _take_reward(rewards: Record, y: float) -> float:
    """Note a reward, and return it as the linear filter's target."""
    if not rewards.values:
        rewards.values, rewards.low, rewards.high = 1.0, y, y
    elif y != rewards.low and y != rewards.high:
        rewards.values = min(rewards.values + 1.0, 3.0)
        rewards.low, rewards.high = min(rewards.low, y), max(rewards.high, y)
    deviation, rewards.seen = _observe(rewards, y), rewards.seen + 1.0
    return deviation / unit(rewards) if unit(rewards) else 0.0
