"""The method's constants, and its equations as pure functions of numbers.

`docs/methods/supervised.md` explains them. Those that the fold shares with the kernels work on
NumPy arrays too.
"""

import math
from typing import TypeVar

import numpy as np

from egd._jit import inlined
from egd._types import Floats
from egd.supervised.losses import HUBER, LOGISTIC, POISSON, QUANTILE, SQUARED

PRIOR, LINK_PRIOR = 1.0, 10.0  # the variance of a row's score before learning, over the noise's
TRACKER_PRIOR = 0.2  # times that
FORGETTING = 0.04  # of the tracker's evidence, for each unit of curvature
LEAST_CURVATURE = 0.2  # through a link, for each unit of error
MEMORY = 8.0  # a running mean moves MEMORY/(t + MEMORY) of the way
DOUBT = 10.0  # rows of evidence against any change of a blend's share
FIRST_SHARE = 0.5
CAUTION = 0.5  # with a lead that lingers from row to row
CUT = 8.0  # scales from its centre, beyond which a cell counts as no further
WILD = 64.0  # the same for a target, and for the cell that moves a centre
ROBUST_CUT = 1.5  # noise scales, for a residual of the Huber and quantile losses
HEADROOM, FIRST_COUNTS = 4.0, 16  # a rate is at most so many times the largest of so many counts
WIDEST = 128  # numeric columns in least squares
SOLVING = 8  # it is solved every 1 + t/SOLVING rows
FREQUENT = 16  # a number that is in one row of so many becomes a column
WINDOW = 1024  # rows between reviews
SURGE = 1.1  # times the usual loss, at which an understudy starts
AUDITION = 8  # one also starts at each review whose number is a power of this
LEAD = 8.0  # the summed ratio of losses with which it takes over

# These only keep the arithmetic in range. Weights are single precision, in the target's unit.
TINY, HUGE = 1e-140, 1e140
LEAST_TOKEN, MOST_TOKEN = 1e-25, 1e25
LEAST_NOISE, MOST_NOISE = 1e-20, 1e18

ONE = np.float32(1.0)  # a Python float would turn single precision into double
Real = TypeVar("Real", float, np.float32, Floats)


@inlined
def cut(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def running_rate(age: float) -> float:
    return MEMORY / (age + MEMORY)


@inlined
def rescaled(scale: float, mass: float, size: float) -> float:
    """Return a scale, the mean size weighted by size, after one more. ``mass`` includes that."""
    return scale + (size - scale) * (size / (mass + TINY * TINY))


@inlined
def prior_floor(kind: int, norm: Real) -> Real:
    """Return the prior variance of a weight at 0, over the noise's, if rows have this norm."""
    return (LINK_PRIOR if kind >= POISSON else PRIOR) / np.maximum(norm, 1.0)


@inlined
def prior_slope(noise: Real) -> Real:
    """Return how fast that variance grows with a weight's size, which is what makes this EG."""
    return 1.0 / np.sqrt(noise + LEAST_NOISE)


@inlined
def gain(z: Real, prior: Real, evidence: Real) -> Real:
    """Return a weight's Kalman gain: its input times its posterior variance."""
    return z * prior / (ONE + prior * evidence)


@inlined
def damping(curvature: float, spread: float) -> float:
    """Return the share of a step to take. ``spread`` is the sum of gains times inputs."""
    reach = curvature * (spread + LEAST_NOISE)
    return 1.0 / math.sqrt(1.0 + reach * reach)


@inlined
def counted(evidence: Real, z: Real, added: Real, forgotten: Real) -> Real:
    """Return a weight's evidence after a row."""
    return evidence + added * z * z - forgotten * min(z * z, ONE) * evidence


@inlined
def span(age: Real, born: Real) -> Real:
    """Return the weight that a filter's average gives to the rows from ``born`` to this one."""
    now, then = (age + 1.0) / WINDOW, born / WINDOW
    return np.maximum(now - then, 1.0 / WINDOW) * (now * now + now * then + then * then)


@inlined
def weigh(
    kind: int, level: float, score: float, target: float, noise: float, rate: float
) -> tuple[float, float, float]:
    """Return the error and the curvature of one score, and the noise after this row."""
    if kind >= POISSON:
        rise = math.exp(min(score, 300.0))
        mean = rise / (1.0 + rise) if kind == LOGISTIC else rise
        return target - mean, mean / (1.0 + rise) if kind == LOGISTIC else mean, noise
    residual = error = target - score
    if kind != SQUARED and noise > 0.0:
        error = cut(residual, ROBUST_CUT * math.sqrt(noise))
    noise += (error * error - noise) * rate
    if kind == QUANTILE:
        sign = (level - (residual < 0.0)) / math.sqrt(level * (1.0 - level))
        return sign * math.sqrt(noise), abs(sign), noise
    return error, 1.0 if error == residual else error / residual, noise


@inlined
def resistance(kind: int, error: float, curvature: float) -> float:
    """Return the curvature that damps a step, where the loss's own would let it overshoot."""
    if kind == QUANTILE:
        return math.sqrt(curvature * math.sqrt(curvature))
    return max(curvature, LEAST_CURVATURE * abs(error)) if kind >= POISSON else curvature


@inlined
def loss_of(kind: int, score: float, target: float, error: float, noise: float) -> float:
    """Return the loss by which learners are reviewed, given what `weigh` returned."""
    if kind == LOGISTIC:
        return -math.log(max(1.0 - abs(error), 1e-15))
    if kind == POISSON:
        return target * (math.log(target + TINY) - min(score, 300.0)) - error
    loss = error * (target - score)
    return loss / math.sqrt(noise + TINY) if kind in (HUBER, QUANTILE) else loss


@inlined
def trust(lingering: Real, lead: Real, margin: Real, noise: Real) -> Real:
    """Return the share of the way from the settled score to the following one that is safe."""
    doubt = np.maximum(lingering, 0.0) + DOUBT * noise / WINDOW
    signal = margin + np.maximum(lead - doubt, 0.0)
    return 1.0 / (1.0 + CAUTION * doubt / (lead + TINY) + doubt / (signal + TINY))


@inlined
def shrunk(weight: Real, l1: Real, l2: Real, least: float) -> Real:
    """Return a weight under penalties, whose strengths are times its variance, and a bound."""
    return np.maximum((weight - np.minimum(np.maximum(weight, -l1), l1)) / (1.0 + l2), least)
