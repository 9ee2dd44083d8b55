"""A mixture's state and kernels: copies of the rule with different memories, and a mix of those."""

import math
from typing import NamedTuple

import numpy as np

from egd import _checks
from egd._jit import kernel, method
from egd._compile.parcel import Parcel, opened
from egd.mixture.simplex import Simplex, clip, mix

MEMORIES = (4.0, 64.0, 1024.0, 16384.0)  # of the copies that mix the experts, in rows
RATES = (1.0, 1.0, 4.0, 0.5)
TOP_MEMORY = 1024.0  # of the copy that mixes those
DELAYS = 4.0  # every memory lasts at least this many delays
WILD = 20.0  # a forecast sits out if it is this many times further from the targets than most
PENALTY_MEMORY = 64.0  # in rows
PENALTY_POWER = 4.0  # an expert whose errors are r times the targets' range has the prior r**-4
PENALTY_CAP = 10.0  # the most that one row adds to the mean of log(r)
LARGEST = 1e100  # errors are cut here, so that their products stay finite
COPIES = len(MEMORIES)


class State(NamedTuple):
    """The first four arrays are rings: slot ``t % delay`` is as it was after row ``t``."""

    weights: np.ndarray  # each copy's weight for each expert
    priors: np.ndarray  # for each expert, a factor that every copy applies
    top_weights: np.ndarray  # of each copy
    ranges: np.ndarray  # the least and the greatest target
    rule: np.ndarray  # for each copy, the regrets and the scales of its `Simplex`
    top_rule: np.ndarray  # the same, for the mix of the copies
    penalties: np.ndarray  # for each expert, the recent mean of log(r), where r exceeds 1
    counts: np.ndarray  # for each expert, the rows behind that mean
    n_seen: np.ndarray
    quantile: float  # or 0 for the squared loss
    shares: np.ndarray  # of the last forecast. From here on, all is scratch
    values: np.ndarray
    copy_shares: np.ndarray
    top: np.ndarray  # the copies' forecasts, their shares, and their prior of 1

    @classmethod
    def of(cls, experts: int, delay: int, quantile: float) -> "State":
        size = delay * (COPIES + 1) * (experts + 2)
        _checks.fits_in_memory(size, 16, "the past weights", "use a shorter delay")
        return cls(
            weights=np.zeros((delay, COPIES, experts)),
            priors=np.ones((delay, experts)),
            top_weights=np.zeros((delay, COPIES)),
            ranges=np.tile([np.inf, -np.inf], (delay, 1)),
            rule=np.zeros((COPIES, 2, experts)),
            top_rule=np.zeros((2, COPIES)),
            penalties=np.zeros(experts),
            counts=np.zeros(experts),
            n_seen=np.zeros(1, np.int64),
            quantile=quantile,
            shares=np.zeros(experts),
            values=np.zeros(experts),
            copy_shares=np.zeros((COPIES, experts)),
            top=np.ones((3, COPIES)),
        )

    def widened(self, experts: int) -> "State":
        """Return a copy with room for more experts, who have been asleep so far."""
        wider = self.of(experts, len(self.weights), self.quantile)
        for name in SAVED:
            old = getattr(self, name)
            getattr(wider, name)[..., : old.shape[-1]] = old
        return wider

    @method
    def slot(self, rows_ago: int) -> int:
        return (self.n_seen[0] - rows_ago) % len(self.weights)

    @method
    def forecast(self, x: np.ndarray, slot: int) -> float:
        """Mix ``x`` by the weights in a slot, and fill ``shares``."""
        issued, values, each = self.top[0], self.values, self.copy_shares
        _tame(x, self.ranges[slot, 0], self.ranges[slot, 1], values)
        low, high = np.inf, -np.inf  # so that rounding cannot move a unanimous forecast
        for k in range(len(x)):
            low, high = clip(low, -np.inf, values[k]), clip(high, values[k], np.inf)
        for c in range(COPIES):
            mean = mix(self.weights[slot, c], self.priors[slot], values, each[c])
            issued[c] = clip(mean, low, high)
        result = mix(self.top_weights[slot], self.top[2], issued, self.top[1])
        for k in range(len(x)):
            share = 0.0
            for c in range(COPIES):
                share += self.top[1, c] * each[c, k]
            self.shares[k] = share
        return clip(result, low, high)

    @method
    def learn(self, x: np.ndarray, y: float) -> None:
        """Learn from ``y``, after a `forecast` from the oldest slot, which becomes the newest."""
        slot, last, errors, issued = self.slot(0), self.slot(1), self.values, self.top[0]
        if slot != last:
            for c in range(COPIES):
                _copy(self.weights[last, c], self.weights[slot, c])
            _copy(self.top_weights[last], self.top_weights[slot])
            _copy(self.priors[last], self.priors[slot])
        nearest = np.inf
        for k in range(len(x)):
            nearest = clip(nearest, 0.0, abs(x[k] - y))
        low, high = _widened(self.ranges[last, 0], self.ranges[last, 1], y, nearest)
        self.ranges[slot, 0], self.ranges[slot, 1] = low, high
        _tame(x, low, high, errors)
        _subtract(errors, y)
        _subtract(issued, y)
        least = DELAYS * len(self.weights)
        for c in range(COPIES):
            state, memory = self.rule[c], max(MEMORIES[c], least)
            rule = Simplex(state[0], state[1], memory, RATES[c], self.quantile, True)
            rule.update(self.weights[slot, c], self.priors[slot], errors, self.copy_shares[c])
        state, memory = self.top_rule, max(TOP_MEMORY, least)
        rule = Simplex(state[0], state[1], memory, 1.0, self.quantile, False)
        rule.update(self.top_weights[slot], self.top[2], issued, self.top[1])
        if high > low:
            self._penalize(x, y, high - low + nearest, self.priors[slot])
        self.n_seen[0] += 1

    @method
    def _penalize(self, x: np.ndarray, y: float, fair: float, prior: np.ndarray) -> None:
        """Lower the prior of experts who miss by more than the targets have ever differed.

        The rule alone would leave such an expert a share in inverse proportion to its errors,
        which is just enough to spoil the mix.
        """
        for k in range(len(x)):
            if x[k] == x[k]:
                ratio = abs(x[k] - y) / fair
                self.counts[k] = clip(self.counts[k] + 1.0, 1.0, PENALTY_MEMORY)
                if ratio > 1.0 or prior[k] < 1.0:
                    excess = min(math.log(ratio), PENALTY_CAP) if ratio > 1.0 else 0.0
                    self.penalties[k] += (excess - self.penalties[k]) / self.counts[k]
                    prior[k] = math.exp(-PENALTY_POWER * self.penalties[k])


SAVED = State._fields[: State._fields.index("quantile")]


@kernel
def _widened(low: float, high: float, y: float, least_error: float) -> tuple[float, float]:
    """Add a target to the range. One that nobody foresaw may be wild, and at most doubles it."""
    if high > low and 2.0 * least_error > max(low - y, y - high):
        y = clip(y, low - (high - low), high + (high - low))
    return min(low, y), max(high, y)


@kernel
def _median(x: np.ndarray) -> float:
    """Return the median of the awake forecasts."""
    lower, upper = np.inf, -np.inf
    for k in range(len(x)):
        balance = ties = 0
        for j in range(len(x)):
            balance, ties = balance + int(x[j] < x[k]) - int(x[j] > x[k]), ties + int(x[j] == x[k])
        if abs(balance) <= ties:
            lower, upper = clip(lower, -np.inf, x[k]), clip(upper, x[k], np.inf)
    return 0.5 * lower + 0.5 * upper


@kernel
def _tame(x: np.ndarray, low: float, high: float, out: np.ndarray) -> None:
    """Copy the forecasts, and put to sleep any that is `WILD` beside half of the awake ones."""
    if low > high:  # before any target
        low = high = _median(x)
    middle, radius = 0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low
    for k in range(len(x)):
        out[k], reach = x[k], abs(x[k] - middle) / WILD - radius
        if reach > 0.0:
            votes = 0
            for j in range(len(x)):
                distance = abs(x[j] - middle)
                votes += int(distance < reach) - int(distance >= reach)
            if votes >= 0:
                out[k] = np.nan


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@kernel
def _subtract(values: np.ndarray, y: float) -> None:
    for k in range(len(values)):
        values[k] = clip(values[k] - y, -LARGEST, LARGEST)


@kernel
def step(parcel: Parcel, x: np.ndarray, y: float) -> float:
    """Learn from a row, or only predict if ``y`` is NaN. Return infinity if ``x`` holds it."""
    state = opened(parcel)
    for k in range(len(x)):
        if abs(x[k]) == np.inf:
            return np.inf
    result = state.forecast(x, state.slot(0 if y == y else 1))
    if y == y:
        state.learn(x, y)
    return result


def steps(
    parcel: Parcel,
    X: np.ndarray,
    y: np.ndarray,
    results: np.ndarray,
    shares: np.ndarray,
    done: np.ndarray,
) -> None:
    """Take a `step` for each row of a block. ``shares`` is filled unless it has no rows."""
    for t in range(len(X)):
        results[done[0]] = step(parcel, X[t], y[done[0]])
        if len(shares):
            _copy(opened(parcel).shares, shares[done[0]])
        done[0] += 1
