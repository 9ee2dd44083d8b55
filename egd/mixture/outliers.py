"""Forecasts and labels that lie far from all the labels so far."""

import math

import numpy as np

from egd._jit import inlined, kernel
from egd._types import Floats
from egd.mixture.simplex import clip

WILD = 20.0  # a forecast sits out if it is this many times further from the labels than most
MOST_TRUST = 1000.0  # the largest factor by which the experts in the lead may go further
PENALTY_MEMORY = 64.0  # in rows
PENALTY_POWER = 4.0  # an expert whose errors are r times the labels' range has the prior r**-4
PENALTY_CAP = 10.0  # the most that one row adds to the mean of log(r)


@inlined
def widened(low: float, high: float, y: float, least_error: float) -> tuple[float, float]:
    """Add a label to the range. One that nobody foresaw may be wild, and at most doubles it."""
    if high > low and 2.0 * least_error > max(low - y, y - high):
        y = clip(y, low - (high - low), high + (high - low))
    return min(low, y), max(high, y)


@inlined
def _median(x: Floats) -> float:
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
def tame(x: Floats, low: float, high: float, trust: float, out: Floats) -> bool:
    """Copy the forecasts, put the wild ones to sleep, and return whether there were any.

    One is wild if it is `WILD` times ``trust`` further from the labels than half of the others.
    """
    if low > high:  # before any label
        low = high = _median(x)
    middle, radius, found = 0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low, False
    for k in range(len(x)):
        out[k], reach = x[k], abs(x[k] - middle) / (WILD * trust) - radius
        if reach > 0.0:
            votes = 0
            for j in range(len(x)):
                distance = abs(x[j] - middle)
                votes += int(distance < reach) - int(distance >= reach)
            if votes >= 0:
                out[k], found = np.nan, True
    return found


@inlined
def trust_in_wild(shares: Floats, tamed: Floats) -> float:
    """Return how many times smaller than the others' are the errors of those put to sleep.

    That is the root of their shares' odds, since a share goes as one over a squared error.
    """
    share = 0.0
    for k in range(len(shares)):
        share += shares[k] if tamed[k] != tamed[k] else 0.0
    return clip(math.sqrt(share / abs(1.0 - share)), 1.0, MOST_TRUST)


@inlined
def penalize(penalties: Floats, counts: Floats, priors: Floats, k: int, ratio: float) -> None:
    """Lower the prior of an expert who missed by ``ratio`` times what the labels have differed by.

    The rule alone would leave such an expert a share in inverse proportion to its errors, which
    is just enough to spoil the mix.
    """
    counts[k] = min(counts[k] + 1.0, PENALTY_MEMORY)
    if ratio > 1.0 or priors[k] < 1.0:
        excess = min(math.log(ratio), PENALTY_CAP) if ratio > 1.0 else 0.0
        penalties[k] += (excess - penalties[k]) / counts[k]
        priors[k] = math.exp(-PENALTY_POWER * penalties[k])
