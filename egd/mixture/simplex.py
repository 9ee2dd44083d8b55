"""EG on the simplex, with a step size for each expert, and experts that may be asleep."""

import math

import numpy as np

from egd._jit import inlined, kernel
from egd._types import Floats

CLIP = 3.0  # one row's regret counts for at most this many times its expert's scale
FLOOR = 1e-3  # of the mean regret, added to each scale, so that no leader is beyond recall
ROUNDING = 1e-9  # the error, or the spread of the forecasts, is 0 if this small beside the other
EXPONENT = 60.0  # the most in size, so that no weight overflows or vanishes
SMALLEST = 1e-250  # a mean regret below this is ignored, since weights divide by it


@inlined
def clip(value: float, low: float, high: float) -> float:
    """Return ``value`` within bounds. A value of NaN stays so, and a bound of NaN is ignored."""
    value = low if value < low else value
    return high if value > high else value


@kernel
def mix(weights: Floats, priors: Floats, values: Floats, shares: Floats) -> float:
    """Fill ``shares``, and return the mix of ``values``. NaN is asleep, and has no share.

    A weight of 0 marks an expert who was never judged, and stands for the mean of the others.
    A prior of 0 marks one who was never learned from, and stands for 1.
    """
    total, judged = 0.0, 0
    for k in range(len(values)):
        if values[k] == values[k]:
            total += weights[k]
            judged += weights[k] > 0.0
    usual, total = total / judged if judged else 1.0, 0.0
    for k in range(len(values)):
        weight = weights[k] if weights[k] > 0.0 else usual
        shares[k] = weight * (priors[k] or 1.0) if values[k] == values[k] else 0.0
        total += shares[k]
    if total == 0.0:
        return np.nan
    mean, inverse = 0.0, 1.0 / total
    for k in range(len(values)):
        shares[k] *= inverse
        mean += shares[k] * values[k] if values[k] == values[k] else 0.0
    return mean


@kernel
def judge(
    rule: Floats,
    weights: Floats,
    priors: Floats,
    errors: Floats,
    shares: Floats,
    loss: tuple[float, float],
    memory: float,
) -> bool:
    """Add a row to the awake experts' regrets, and return whether it told them apart.

    With ``R`` an expert's fading regret and ``V`` that of its square, ``rule`` holds ``R/sqrt(V)``
    and the scale ``sqrt(V)``, which is 0 for one who was never judged. ``errors`` are the forecasts
    less the target. ``loss`` is its quantile, or 0 if it is squared, and the row's weight.
    """
    regrets, scales, error = rule[0], rule[1], mix(weights, priors, errors, shares)
    gradient = loss[1] * ((error > 0.0) - loss[0] if loss[0] else error)
    spread = mean_regret = mean_scale = 0.0
    for k in range(len(errors)):
        if errors[k] == errors[k]:
            size = abs(gradient * (error - errors[k]))
            mean_regret += shares[k] * (min(size, CLIP * scales[k]) if scales[k] else size)
            mean_scale += shares[k] * scales[k]
            spread = clip(spread, abs(error - errors[k]), np.inf)
    if not (mean_regret > SMALLEST and ROUNDING < abs(error) / spread < 1.0 / ROUNDING):
        return False  # and nothing is forgotten either
    keep = 1.0 - 1.0 / memory
    for k in range(len(errors)):
        if errors[k] == errors[k]:
            scale = scales[k] if scales[k] else mean_scale + mean_regret
            inverse = 1.0 / scale
            regret = clip(gradient * (error - errors[k]) * inverse, -CLIP, CLIP)
            floor = clip(FLOOR * mean_regret * inverse, 0.0, CLIP)
            growth = math.sqrt(keep + regret * regret + floor * floor)
            scales[k] = scale * growth
            regrets[k] = (keep * regrets[k] + regret) / growth
    return True


@inlined
def exponentiated(regret: float) -> float:
    return math.exp(clip(regret, -EXPONENT, EXPONENT))
