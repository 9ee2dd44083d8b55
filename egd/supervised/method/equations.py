"""The method's constants, and its equations as pure functions.

`docs/methods/supervised.md` explains them. Those that take `Lanes` also take NumPy arrays.
"""

import math

from egd._jit import inlined
from egd._lanes import Lanes, greater, lesser, sqrt
from egd.supervised.losses import LOGISTIC, POISSON, QUANTILE, SQUARED

PRIOR, LINK_PRIOR = 1.0, 10.0  # the variance of a row's score before learning, over the noise's
TRACKER_PRIOR = 0.2  # times that
FORGETTING = 0.04  # of the tracker's evidence, for each unit of curvature
LEAST_CURVATURE = 0.2  # through a link, for each unit of error
MEMORY = 8.0  # a running mean moves MEMORY/(t + MEMORY) of the way
DOUBT = 10.0  # rows of evidence against any change of a blend's share
FIRST_SHARE = 0.5
CAUTION = 0.5  # with a lead that lingers from row to row
CUT = 8.0  # scales from its centre, beyond which a cell counts as no further
TARGET_CUT = 64.0
ROBUST_CUT = 1.5  # noise scales, for a residual of the Huber and quantile losses
HEADROOM, FIRST_COUNTS = 4.0, 16  # a rate is at most so many times the largest of so many counts
WIDEST = 128  # numeric columns in least squares; it takes every row until each has had as many
THINNING = 16  # later it takes fewer, down to so many rows in as many as it has columns
SOLVING = 8  # it is solved every 1 + t/SOLVING rows
FREQUENT = 16  # a number that is in one row of so many becomes a column
WINDOW = 1024  # rows between reviews
SURGE = 1.1  # times the usual loss, at which an understudy starts
AUDITION = 8  # one also starts at each review whose number is a power of this
LEAD = 8.0  # the summed ratio of losses with which it takes over

# These only keep the arithmetic in range. Weights are single precision, in the target's unit.
TINY, HUGE = 1e-140, 1e140
LEAST_SCALE, MOST_SCALE = 1e-28, 1e28
LEAST_NOISE, MOST_NOISE = 1e-20, 1e18


@inlined
def cut(value: Lanes, limit: Lanes) -> Lanes:
    return lesser(greater(value, limit * -1.0), limit)


@inlined
def prior_floor(kind: int, norm: float) -> float:
    """Return the prior variance of a weight at 0, over the noise's, if rows have this norm."""
    return (LINK_PRIOR if kind >= POISSON else PRIOR) / greater(norm, 1.0)


@inlined
def prior_slope(noise: float) -> float:
    """Return how fast that variance grows with a weight's size, which is what makes this EG."""
    return 1.0 / sqrt(noise + LEAST_NOISE)


@inlined
def gain(z: Lanes, prior: Lanes, evidence: Lanes) -> Lanes:
    """Return a weight's Kalman gain: its input times its posterior variance."""
    return z * prior / (1.0 + prior * evidence)


@inlined
def damping(curvature: Lanes, spread: Lanes) -> Lanes:
    """Return the share of a step to take. ``spread`` is the sum of gains times inputs."""
    reach = curvature * (spread + LEAST_NOISE)
    return 1.0 / sqrt(1.0 + reach * reach)


@inlined
def counted(evidence: Lanes, z: Lanes, added: Lanes, forgotten: Lanes) -> Lanes:
    """Return a weight's evidence after a row."""
    return evidence + added * (z * z) - forgotten * lesser(z * z, 1.0) * evidence


@inlined
def tally(rows: float) -> float:
    """Return the weight that a filter's average gives to its first so many rows."""
    return rows * rows * rows / WINDOW**3


@inlined
def weigh(
    kind: int, level: float, score: float, target: float, noise: float, rate: float
) -> tuple[float, float, float]:
    """Return the error and the curvature of one score, and the noise after this row."""
    if kind >= POISSON:
        rise = math.exp(lesser(score, 300.0))
        rest = 1.0 / (1.0 + rise) if kind == LOGISTIC else 1.0
        return target - rise * rest, rise * rest * rest, noise
    residual = error = target - score
    if kind != SQUARED and noise > 0.0:
        error = cut(residual, ROBUST_CUT * sqrt(noise))
    noise += (error * error - noise) * rate
    if kind == QUANTILE:
        sign = (level - (residual < 0.0)) / sqrt(level * (1.0 - level))
        return sign * sqrt(noise), abs(sign), noise
    return error, 1.0 if error == residual else error / residual, noise


@inlined
def resistance(kind: int, error: float, curvature: float) -> float:
    """Return the curvature that damps a step, where the loss's own would let it overshoot."""
    if kind == QUANTILE:
        return sqrt(curvature * sqrt(curvature))
    return greater(curvature, LEAST_CURVATURE * abs(error)) if kind >= POISSON else curvature


@inlined
def loss_of(kind: int, score: float, target: float, error: float, noise: float) -> float:
    """Return the loss by which learners are reviewed, given what `weigh` returned."""
    if kind == LOGISTIC:
        return -math.log(greater(1.0 - abs(error), 1e-15))
    if kind == POISSON:
        return target * (math.log(target + TINY) - lesser(score, 300.0)) - error
    loss = error * (target - score)
    return loss if kind == SQUARED else loss / sqrt(noise + TINY)


@inlined
def trust(lingering: float, lead: float, margin: float, noise: float) -> float:
    """Return the share of the way from the settled score to the following one that is safe."""
    doubt = greater(lingering, 0.0) + DOUBT / WINDOW * noise
    signal = margin + greater(lead - doubt, 0.0)
    return 1.0 / (1.0 + CAUTION * doubt / (lead + TINY) + doubt / (signal + TINY))


@inlined
def shrunk(weight: Lanes, l1: Lanes, l2: Lanes, least: float) -> Lanes:
    """Return a weight under penalties, whose strengths are times its variance, and a bound."""
    return greater((weight - cut(weight, l1)) / (1.0 + l2), least)
