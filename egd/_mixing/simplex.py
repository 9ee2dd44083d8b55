"""EG on the simplex, with a step size for each expert, and experts that may be asleep."""

import math
from typing import NamedTuple

import numpy as np

from egd._compile.jit import kernel, method

CLIP = 3.0  # one row's regret counts for at most this many times its expert's scale
FLOOR = 1e-3  # of the mean regret, added to each scale, so that no leader is beyond recall
ROUNDING = 1e-12  # an error this small beside the spread of the forecasts has no sign
EXPONENT = 60.0  # the most in size, which only a very long delay can reach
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
    mean, low, high, inverse = 0.0, np.inf, -np.inf, 1.0 / total
    for k in range(len(values)):
        if values[k] == values[k]:
            shares[k] *= inverse
            mean += shares[k] * values[k]
            low, high = min(low, values[k]), max(high, values[k])
    return min(max(mean, low), high)  # so that rounding cannot move a unanimous forecast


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
                mean_regret += shares[k] * (min(size, CLIP * scales[k]) if scales[k] else size)
                mean_scale += shares[k] * scales[k]
                spread = max(spread, abs(error - errors[k]))
        if not (mean_regret > SMALLEST and abs(error) > ROUNDING * spread):
            return  # the row tells the experts apart in no way, so nothing is forgotten either
        keep = 1.0 - 1.0 / self.memory
        for k in range(n):
            if errors[k] == errors[k]:
                scale = scales[k] if scales[k] else mean_scale + mean_regret
                regret = min(max(gradient * (error - errors[k]) / scale, -CLIP), CLIP)
                floor = min(FLOOR * mean_regret / scale, CLIP)
                growth = math.sqrt(keep + regret * regret + floor * floor)
                scales[k] = scale * growth
                regrets[k] = (keep * regrets[k] + regret) / growth
                weight = math.exp(min(max(self.rate * regrets[k], -EXPONENT), EXPONENT))
                weights[k] = weight / scales[k] if self.by_scale else weight
