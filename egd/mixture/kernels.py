"""A mixture's state and steps: copies of the rule with different memories, and a mix of those."""

from typing import Annotated, NamedTuple

import numpy as np

from egd import _checks
from egd._jit import Status, inlined, kernel
from egd._state import Saved, fields, zeros
from egd._types import Floats, Integers
from egd.mixture.outliers import PENALTY_CAP, penalize, tame, trust_in_wild, widened
from egd.mixture.simplex import clip, exponentiated, judge, mix

MEMORIES = (4.0, 64.0, 1024.0, 16384.0)  # of the copies that mix the experts, in rows
RATES = (1.0, 1.0, 4.0, 0.5)
TOP_MEMORY = 1024.0  # of the copy that mixes those
DELAYS = 4.0  # every memory lasts at least this many delays
LARGEST = 1e100  # errors are cut here, so that their products stay finite
COPIES = len(MEMORIES)
# The rows of the experts' scratch space that follow each copy's shares, and those of the copies'.
SHARES, ADMITTED, TAMED = range(COPIES, COPIES + 3)
ISSUED, TOP_SHARES, NO_PRIORS = range(3)


class State(NamedTuple):
    """The arrays with slots are rings: slot ``t % delay`` is as it was before row ``t``'s label."""

    weights: Annotated[Floats, Saved("slot", "copy", "expert")]
    priors: Annotated[Floats, Saved("slot", "expert")]  # a factor that every copy applies
    top_weights: Annotated[Floats, Saved("slot", "copy")]
    ranges: Annotated[Floats, Saved("slot")]  # the least and the greatest label
    rule: Annotated[Floats, Saved("copy", "statistic", "expert")]  # as `judge` keeps it
    top_rule: Annotated[Floats, Saved()]
    penalties: Annotated[Floats, Saved("expert")]
    counts: Annotated[Floats, Saved("expert")]  # of the rows behind each penalty
    n_seen: Annotated[Integers, Saved()]
    quantile: float  # or 0 for the squared loss
    scratch: Floats
    top_scratch: Floats

    @classmethod
    def of(cls, experts: int, delay: int, quantile: float) -> "State":
        size = delay * (COPIES + 1) * (experts + 2)
        _checks.fits_in_memory(size, 16, "the past weights", "use a shorter delay")
        return cls(
            weights=zeros((delay, COPIES, experts)),
            priors=zeros((delay, experts)),
            top_weights=zeros((delay, COPIES)),
            ranges=np.tile([np.inf, -np.inf], (delay, 1)),
            rule=zeros((COPIES, 2, experts)),
            top_rule=zeros((2, COPIES)),
            penalties=zeros(experts),
            counts=zeros(experts),
            n_seen=zeros(1, np.int64),
            quantile=quantile,
            scratch=zeros((TAMED + 1, experts)),
            top_scratch=zeros((NO_PRIORS + 1, COPIES)),
        )

    def check(self) -> None:
        """Refuse numbers that no learning leads to, since they would give a forecast of NaN."""
        for name, array in fields(self).items():
            faults = abs(array) > {"priors": 1, "penalties": PENALTY_CAP}.get(name, _checks.LIMIT)
            sizes = array[..., 1, :] if name.endswith("rule") else array
            has_tiny = name != "penalties" and ((sizes != 0) & (sizes < 1 / _checks.LIMIT)).any()
            if name != "ranges" and (has_tiny or faults.any()):
                raise ValueError(f"the array {name!r} holds numbers that are out of range")


@kernel
def _blend(state: State, values: Floats, slot: int) -> float:
    """Mix ``values`` by the weights in a slot, and leave the shares in the scratch space."""
    scratch, top = state.scratch, state.top_scratch
    low, high = np.inf, -np.inf  # so that rounding cannot move a unanimous forecast
    for k in range(len(values)):
        low, high = clip(low, -np.inf, values[k]), clip(high, values[k], np.inf)
    for c in range(COPIES):
        mean = mix(state.weights[slot, c], state.priors[slot], values, scratch[c])
        top[ISSUED, c] = clip(mean, low, high)
    result = mix(state.top_weights[slot], top[NO_PRIORS], top[ISSUED], top[TOP_SHARES])
    for k in range(len(values)):
        share = 0.0
        for c in range(COPIES):
            share += top[TOP_SHARES, c] * scratch[c, k]
        scratch[SHARES, k] = share
    return clip(result, low, high)


@inlined
def _forecast(state: State, x: Floats, slot: int) -> float:
    """Return the mix of the forecasts that are fit to use, by what a slot knew."""
    admitted, tamed, priors = state.scratch[ADMITTED], state.scratch[TAMED], state.priors[slot]
    any_known = False
    for k in range(len(x)):
        any_known |= priors[k] > 0.0 and x[k] == x[k]
    for k in range(len(x)):  # an expert who was never learned from only stands in
        admitted[k] = x[k] if priors[k] > 0.0 or not any_known else np.nan
    low, high = state.ranges[slot, 0], state.ranges[slot, 1]
    if tame(admitted, low, high, 1.0, tamed):
        _blend(state, admitted, slot)
        tame(admitted, low, high, trust_in_wild(state.scratch[SHARES], tamed), tamed)
    return _blend(state, tamed, slot)


@inlined
def _learn(state: State, x: Floats, y: float, weight: float, slot: int, last: int) -> None:
    """Learn from ``y``, after a `_forecast` from the oldest slot, which becomes the newest."""
    weights, priors = state.weights[slot], state.priors[slot]
    errors, top, nearest = state.scratch[TAMED], state.top_scratch, np.inf
    for k in range(len(x)):
        priors[k] = state.priors[last, k] or (1.0 if x[k] == x[k] else 0.0)
        nearest = clip(nearest, 0.0, abs(x[k] - y))
    low, high = widened(state.ranges[last, 0], state.ranges[last, 1], y, nearest)
    state.ranges[slot, 0], state.ranges[slot, 1] = low, high
    tame(x, low, high, 1.0, errors)
    for k in range(len(x)):
        errors[k] = clip(errors[k] - y, -LARGEST, LARGEST)
    least_memory, loss = DELAYS * len(state.weights), (state.quantile, weight)
    for c in range(COPIES):
        rule, old, memory = state.rule[c], state.weights[last, c], max(MEMORIES[c], least_memory)
        judged = judge(rule, old, priors, errors, state.scratch[c], loss, memory)
        for k in range(len(x)):
            moved = judged and errors[k] == errors[k]
            weights[c, k] = exponentiated(RATES[c] * rule[0, k]) / rule[1, k] if moved else old[k]
        top[ISSUED, c] = clip(top[ISSUED, c] - y, -LARGEST, LARGEST)
    rule, old, memory = state.top_rule, state.top_weights[last], max(TOP_MEMORY, least_memory)
    judged = judge(rule, old, top[NO_PRIORS], top[ISSUED], top[TOP_SHARES], loss, memory)
    for c in range(COPIES):
        state.top_weights[slot, c] = exponentiated(rule[0, c]) if judged else old[c]
    for k in range(len(x)):
        if high > low and x[k] == x[k]:
            ratio = abs(x[k] - y) / (high - low + nearest)
            penalize(state.penalties, state.counts, priors, k, ratio)
    state.n_seen[0] += 1


@kernel
def step(state: State, x: Floats, y: float, weight: float) -> tuple[int, float]:
    """Return a status and the mix of a row, and learn from it unless ``y`` is NaN."""
    for k in range(len(x)):
        if abs(x[k]) == np.inf:
            return Status.BAD_INPUT.value, np.nan
    delay = len(state.weights)
    oldest, newest = state.n_seen[0] % delay, (state.n_seen[0] - 1) % delay
    result = _forecast(state, x, oldest if y == y else newest)
    if y == y:
        _learn(state, x, y, weight, oldest, newest)
    return Status.OK.value, result


def steps(
    state: State, X: Floats, y: Floats, results: Floats, shares: Floats, done: Integers
) -> None:
    """Take a `step` for each row of a checked block. ``shares`` is filled unless it has no rows."""
    for x in X:
        t = done[0]
        results[t] = step(state, x, y[t], 1.0)[1]
        for k in range(len(x) if len(shares) else 0):
            shares[t, k] = state.scratch[SHARES, k]
        done[0] += 1
