"""EG on the simplex, with a step size for each expert, and experts that may be asleep."""

import math
from typing import NamedTuple

import numpy as np

from egd._jit import kernel, method

CLIP = 3.0  # one row's regret counts for at most this many times its expert's scale
FLOOR = 1e-3  # of the mean regret, added to each scale, so that no leader is beyond recall
ROUNDING = 1e-9  # the error, or the spread of the forecasts, is 0 if this small beside the other
EXPONENT = 60.0  # the most in size, so that no weight overflows or vanishes
SMALLEST = 1e-250  # a mean regret below this is ignored, since weights divide by it


@kernel
def mix(weights: np.ndarray, prior: np.ndarray, values: np.ndarray, shares: np.ndarray) -> float:
    """Fill ``shares``, and return the mix of ``values``. NaN is asleep, and has no share.

    A weight of 0 marks an expert who was never judged, and stands for the mean of the others.
    """
    total, judged = 0.0, 0
    for k in range(len(values)):
        if values[k] == values[k]:
            total += weights[k]
            judged += weights[k] > 0.0
    usual, total = total / judged if judged else 1.0, 0.0
    for k in range(len(values)):
        weight = weights[k] if weights[k] > 0.0 else usual
        shares[k] = weight * prior[k] if values[k] == values[k] else 0.0
        total += shares[k]
    if total == 0.0:
        return np.nan
    mean, inverse = 0.0, 1.0 / total
    for k in range(len(values)):
        shares[k] *= inverse
        mean += shares[k] * values[k] if values[k] == values[k] else 0.0
    return mean


@kernel
def clip(value: float, low: float, high: float) -> float:
    """Return ``value`` within bounds. A value of NaN stays so, and a bound of NaN is ignored."""
    value = low if value < low else value
    return high if value > high else value


class Simplex(NamedTuple):
    """One copy of the rule. ``R`` is an expert's discounted regret, ``V`` that of its square."""

    regrets: np.ndarray  # R / sqrt(V)
    scales: np.ndarray  # sqrt(V), or 0 for an expert who was never judged
    memory: float  # in rows
    rate: float
    quantile: float  # or 0 for the squared loss
    by_scale: bool  # whether a weight is also divided by its scale, as in ML-Prod

    @method
    def update(
        self, weights: np.ndarray, prior: np.ndarray, errors: np.ndarray, shares: np.ndarray
    ) -> None:
        """Judge the awake experts, by their forecasts less the target. ``shares`` is scratch."""
        regrets, scales, n = self.regrets, self.scales, len(errors)
        gradient = error = mix(weights, prior, errors, shares)
        if self.quantile > 0.0:
            gradient = 1.0 - self.quantile if error > 0.0 else -self.quantile
        spread = mean_regret = mean_scale = 0.0
        for k in range(n):
            if errors[k] == errors[k]:
                size = abs(gradient * (error - errors[k]))
                mean_regret += shares[k] * (
                    clip(size, 0.0, CLIP * scales[k]) if scales[k] else size
                )
                mean_scale += shares[k] * scales[k]
                spread = clip(spread, abs(error - errors[k]), np.inf)
        if not (mean_regret > SMALLEST and ROUNDING < abs(error) / spread < 1.0 / ROUNDING):
            return  # the row tells the experts apart in no way, so nothing is forgotten either
        keep = 1.0 - 1.0 / self.memory
        for k in range(n):
            if errors[k] == errors[k]:
                scale = scales[k] if scales[k] else mean_scale + mean_regret
                inverse = 1.0 / scale
                regret = clip(gradient * (error - errors[k]) * inverse, -CLIP, CLIP)
                floor = clip(FLOOR * mean_regret * inverse, 0.0, CLIP)
                growth = math.sqrt(keep + regret * regret + floor * floor)
                scales[k] = scale * growth
                regrets[k] = (keep * regrets[k] + regret) / growth
        for k in range(n):  # apart, so that the divisions above need not wait for these calls
            if errors[k] == errors[k]:
                weight = math.exp(clip(self.rate * regrets[k], -EXPONENT, EXPONENT))
                weights[k] = weight / scales[k] if self.by_scale else weight
