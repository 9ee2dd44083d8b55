"""Two diagonal Kalman filters over the products of a context's cells with an action's.

A weight keeps its evidence ``b`` and its count ``n``. With the prior variance ``tau``, its variance
is ``tau/(1 + tau*n)``, and its mean is that times ``b``. All the weights of one pair of keys share
a ``tau``, which is learned. The equations are in ``docs/methods/bandit.md``.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from egd._intrinsics import at
from egd._jit import inlined, kernel, reduction
from egd._random import GOLDEN
from egd._state import Saved, zeros
from egd._types import Floats, Integers

PRIOR = 10.0  # the usual prior variance of an action's score
REACH = 0.3  # the least curvature of the logistic loss, for each unit of error
MEMORY = 1000.0  # the count at which a weight forgets as fast as it learns
NOISE = 4.0  # the variance of the linear filter's target, which is that of a fair coin's logit
TAUS = 8.0 * 4.0 ** -np.arange(8)  # the prior variances that a pair of keys chooses among
PAIRS = 2**14
REFIT = 32.0  # the most updates of a pair's weights between two choices of its prior variance

# These are NumPy's integers, since a kernel is compiled again for each literal that it is passed.
LINEAR, LOGISTIC = np.arange(2)
CONTEXT, ACTION = np.arange(2)
CONSTANT, LABEL = np.arange(2)  # an action's first cells. The constant is shared by all actions
STAMP = 4  # a weight's last column, after each filter's b and n: its clock at its last update


class Cells(NamedTuple):
    """The terms of a context, and in the second row of each array those of an action."""

    ids: Integers
    keys: Integers
    values: Floats
    clocks: NDArray[np.float32]  # of a context's cells: how far their weights have faded

    @classmethod
    def of(cls, room: int) -> "Cells":
        kinds = np.int64, np.int64, np.float64, np.float32
        return cls(*(zeros((2, room), kind) for kind in kinds))


class Filters(NamedTuple):
    """The arrays of pairs have an axis for the two filters first."""

    weights: Annotated[NDArray[np.float32], Saved()]
    taus: Annotated[Floats, Saved()]  # or 0 for a pair that has not been seen
    counts: Annotated[Floats, Saved()]  # a pair's updates, and the number at which it is refitted
    # For each of `TAUS`, twice the log-likelihood is `fits - log(1 + costs)`. The logarithm can
    # wait for a refit that way, and it would cost more than all the rest of a step.
    fits: Annotated[Floats, Saved()]
    costs: Annotated[Floats, Saved()]

    @classmethod
    def of(cls, size: int) -> "Filters":
        tables = (zeros((2, PAIRS, *axes)) for axes in ((), (2,), TAUS.shape, TAUS.shape))
        return cls(zeros((size, STAMP + 1), np.float32), *tables)


@inlined
def spread(number: int, size: int) -> int:
    """Return a place in a table. Consecutive numbers get places that are evenly far apart."""
    fraction = (np.uint64(number) * GOLDEN) >> np.uint64(33)
    return np.int64((fraction * np.uint64(size)) >> np.uint64(31))


@inlined
def _belief(
    filters: Filters, kind: int, place: int, pair: int, clock: float, usual: float
) -> tuple[float, float, float]:
    """Return a weight's faded evidence and count, and its variance."""
    weights, tau = filters.weights, filters.taus[at(kind), at(pair)] or usual
    kept = 1.0 / (1.0 + max(float(clock) - float(weights[at(place), STAMP]), 0.0))
    b = kept * float(weights[at(place), at(2 * kind)])
    n = kept * float(weights[at(place), at(2 * kind + 1)])
    return b, n, tau / (1.0 + tau * n)


@reduction
def score(
    filters: Filters, kind: int, cells: Cells, width: int, start: int, stop: int, usual: float
) -> tuple[float, float, float]:
    """Return the mean, variance and width of the part of a score from some cells of an action.

    The context has ``width`` cells, and ``usual`` is the prior variance of an unseen pair.
    """
    size = len(filters.weights)
    mean = variance = squares = 0.0
    for i in range(start, stop):
        places, pairs = spread(cells.ids[ACTION, i], size), spread(cells.keys[ACTION, i], PAIRS)
        reach = 0.0
        for j in range(width):
            place = (places + cells.ids[CONTEXT, j]) & (size - 1)
            pair = (pairs + cells.keys[CONTEXT, j]) & (PAIRS - 1)
            b, _, p = _belief(filters, kind, place, pair, cells.clocks[CONTEXT, j], usual)
            z = cells.values[ACTION, i] * cells.values[CONTEXT, j]
            mean, variance = mean + z * p * b, variance + z * z * p
            reach += abs(z) * math.sqrt(p)
        squares += reach * reach
    return mean, variance, math.sqrt(squares)


@inlined
def logistic(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-min(max(logit, -30.0), 30.0)))


@kernel
def update(filters: Filters, kind: int, cells: Cells, width: int, height: int, y: float) -> float:
    """Teach a filter one row, and return the noise's variance. The linear filter must go last.

    The action has ``height`` cells. The first is a constant, for what a context does to them all.
    """
    size, usual = len(filters.weights), PRIOR / (width * (height - 1))
    mean, variance, _ = score(filters, kind, cells, width, CONSTANT, height, usual)
    noise, error = NOISE, y - mean
    if kind == LOGISTIC:
        chance = logistic(mean)
        noise = 1.0 / max(chance * (1.0 - chance), REACH * abs(y - chance))
        error = (y - chance) * noise
    weights, fits, costs, due = filters.weights, filters.fits[kind], filters.costs[kind], False
    for i in range(height):
        places, pairs = spread(cells.ids[ACTION, i], size), spread(cells.keys[ACTION, i], PAIRS)
        for j in range(width):
            place = (places + cells.ids[CONTEXT, j]) & (size - 1)
            pair = (pairs + cells.keys[CONTEXT, j]) & (PAIRS - 1)
            b, n, p = _belief(filters, kind, place, pair, cells.clocks[CONTEXT, j], usual)
            z = cells.values[ACTION, i] * cells.values[CONTEXT, j]
            gain = z / (noise + max(variance - p * z * z, 0.0))  # the others' doubt is noise here
            more_b, more_n = b + gain * (error + z * p * b), n + gain * z
            _weigh_evidence(fits[at(pair)], costs[at(pair)], b, n, more_b, more_n)
            kept = 1.0 / (1.0 + gain * z / MEMORY)
            weights[at(place), at(2 * kind)] = kept * more_b
            weights[at(place), at(2 * kind + 1)] = kept * more_n
            if kind == LINEAR:
                weights[at(place), STAMP] = cells.clocks[CONTEXT, j]
            filters.counts[kind, at(pair), 0] += 1.0
            due |= filters.counts[kind, at(pair), 0] >= filters.counts[kind, at(pair), 1]
    for i in range(height if due else 0):  # apart, so that the order of the cells does not matter
        pairs = spread(cells.keys[ACTION, i], PAIRS)
        for j in range(width):
            pair = (pairs + cells.keys[CONTEXT, j]) & (PAIRS - 1)
            counts = filters.counts[kind, at(pair)]
            if counts[0] >= counts[1]:
                filters.taus[kind, pair] = _best_tau(fits[pair], costs[pair], usual)
                counts[1] = counts[0] + min(counts[0] / REFIT, REFIT)
    return noise


@inlined
def _weigh_evidence(
    fits: Floats, costs: Floats, b: float, n: float, more_b: float, more_n: float
) -> None:
    """Add the change in one weight's log marginal likelihood, under each prior variance."""
    for g in range(len(TAUS)):
        before, after = TAUS[g] / (1.0 + TAUS[g] * n), TAUS[g] / (1.0 + TAUS[g] * more_n)
        fits[g] += after * more_b * more_b - before * b * b
        costs[g] += (1.0 + costs[g]) * before * (more_n - n)
    if costs[0] > 1e100:  # a key may have thousands of tokens in one row
        _settle(fits, costs)


@kernel
def _settle(fits: Floats, costs: Floats) -> None:
    for g in range(len(TAUS)):
        fits[g], costs[g] = fits[g] - math.log1p(costs[g]), 0.0


@kernel
def _best_tau(fits: Floats, costs: Floats, usual: float) -> float:
    """Return the geometric mean of the posterior over `TAUS`, whose prior peaks at ``usual``."""
    _settle(fits, costs)
    top, total, mean = -np.inf, 0.0, 0.0
    for g in range(len(TAUS)):
        top = max(top, fits[g])
    for g in range(len(TAUS)):
        share = TAUS[g] / (usual + TAUS[g]) ** 2 * math.exp(0.5 * (fits[g] - top))
        total, mean = total + share, mean + share * g
    return TAUS[0] * (TAUS[1] / TAUS[0]) ** (mean / total)
