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
from egd._jit import inlined, kernel
from egd._state import Saved, zeros
from egd._types import Floats, Record, Records

PRIOR = 10.0  # the usual prior variance of an action's score
REACH = 0.3  # the least curvature of the logistic loss, for each unit of error
MEMORY = 1000.0  # the count at which a weight forgets as fast as it learns
NOISE = 4.0  # the variance of the linear filter's target, which is that of a fair coin's logit
TAUS = 8.0 * 4.0 ** -np.arange(8)  # the prior variances that a pair of keys chooses among
PAIRS = 2**14
# These are NumPy's integers, since a kernel is compiled again for each literal that it is passed.
LINEAR, LOGISTIC = np.arange(2)
STAMP = 4  # a weight's last column, after each filter's b and n: its clock at its last update


class Filters(NamedTuple):
    weights: Annotated[NDArray[np.float32], Saved()]
    taus: Annotated[Floats, Saved()]  # for each filter and pair, or 0 before its first fit
    fits: Annotated[Floats, Saved()]  # twice the log-likelihood of each of `TAUS`, for the same

    @classmethod
    def of(cls, size: int) -> "Filters":
        weights = zeros((size, STAMP + 1), np.float32)
        return cls(weights, zeros((2, PAIRS)), zeros((2, PAIRS, len(TAUS))))


@inlined
def _belief(
    filters: Filters, kind: int, x: Record, a: Record, usual: float
) -> tuple[int, int, float, float, float]:
    """Return the place and the pair of two cells' weight, its faded b and n, and its variance."""
    weights = filters.weights
    place, pair = at(int(x.id + a.id) & (len(weights) - 1)), at(int(x.key + a.key) & (PAIRS - 1))
    kept = 1.0 / (1.0 + max(x.clock - weights[place, STAMP], 0.0))
    b, n = kept * weights[place, at(2 * kind)], kept * weights[place, at(2 * kind + 1)]
    tau = filters.taus[at(kind), pair] or usual
    return place, pair, b, n, tau / (1.0 + tau * n)


@kernel
def score(
    filters: Filters, kind: int, context: Records, action: Records, usual: float
) -> tuple[float, float, float]:
    """Return a score's mean, variance and width. ``usual`` is the ``tau`` of an unseen pair."""
    mean = variance = squares = 0.0
    for i in range(len(action)):
        reach = 0.0
        for j in range(len(context)):
            _, _, b, _, p = _belief(filters, kind, context[j], action[i], usual)
            z = context[j].value * action[i].value
            mean, variance = mean + z * p * b, variance + z * z * p
            reach += abs(z) * math.sqrt(p)
        squares += reach * reach
    return mean, variance, math.sqrt(squares)


@inlined
def logistic(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-min(max(logit, -30.0), 30.0)))


@kernel
def update(
    filters: Filters, kind: int, context: Records, action: Records, y: float, refit: bool
) -> float:
    """Teach a filter one row, and return the noise's variance. The linear filter must go last.

    The action's first cell is a constant, for what a context does to all actions.
    """
    weights, fits, usual = filters.weights, filters.fits, PRIOR / len(context) / (len(action) - 1)
    mean, variance, _ = score(filters, kind, context, action, usual)
    noise, error = NOISE, y - mean
    if kind == LOGISTIC:
        chance = logistic(mean / math.sqrt(1.0 + math.pi / 8.0 * variance))  # its mean, nearly
        noise = 1.0 / max(chance * (1.0 - chance), REACH * abs(y - chance))
        error = (y - chance) * noise
    for i in range(len(action)):
        for j in range(len(context)):
            place, pair, b, n, p = _belief(filters, kind, context[j], action[i], usual)
            z = context[j].value * action[i].value
            gain = z / (noise + max(variance - p * z * z, 0.0))  # the others' doubt is noise here
            more_b, more_n = b + gain * (error + z * p * b), n + gain * z
            for g in range(len(TAUS)):  # the root stands in for a logarithm, which is slow
                before, after = TAUS[g] / (1.0 + TAUS[g] * n), TAUS[g] / (1.0 + TAUS[g] * more_n)
                cost = gain * z * math.sqrt(before * after)
                fits[at(kind), pair, g] += after * more_b * more_b - before * b * b - cost
            kept = 1.0 / (1.0 + gain * z / MEMORY)
            weights[place, at(2 * kind)] = kept * more_b
            weights[place, at(2 * kind + 1)] = kept * more_n
            if kind == LINEAR:
                weights[place, STAMP] = context[j].clock
    for i in range(len(action) * refit):  # apart, so that the order of the cells does not matter
        for j in range(len(context)):
            pair = _belief(filters, kind, context[j], action[i], usual)[1]
            filters.taus[kind, pair] = _best_tau(fits[kind, pair], usual)
    return noise


@inlined
def _best_tau(fits: Floats, usual: float) -> float:
    """Return the geometric mean of the posterior over `TAUS`, whose prior peaks at ``usual``."""
    top, total, mean = -np.inf, 0.0, 0.0
    for g in range(len(TAUS)):
        top = max(top, fits[g])
    for g in range(len(TAUS)):
        share = TAUS[g] / (usual + TAUS[g]) ** 2 * math.exp(0.5 * (fits[g] - top))
        total, mean = total + share, mean + share * g
    return TAUS[0] * (TAUS[1] / TAUS[0]) ** (mean / total)
