"""How far ``"auto"`` moves a prediction towards its target, as judged from the errors."""

import math
from typing import NamedTuple

import numpy as np

from egd._compile.jit import kernel

_LEAST, _MOST = 1e-4, 0.97  # of the fraction
_META_RATE = 0.045
_HINDSIGHT = 0.6  # how much of a change in the fraction is applied to the past steps too
_RESOLUTION = 1e-6  # errors this far below the largest are not told apart from rounding

(
    _FRACTION,
    _MEAN_WEIGHT,
    _LARGEST_CUT,
    _JUST_CUT,
    _PEAK,
    _RECENT,  # the mean size of the errors
    _USUAL,  # the same, over longer
    _SURPRISE,
    _ERROR_POWER,
    _DRIFT_POWER,
) = range(10)


class Pace(NamedTuple):
    state: np.ndarray

    @classmethod
    def start(cls, fraction: float) -> "Pace":
        state = np.zeros(10)
        state[_FRACTION] = fraction
        return cls(state)


@kernel
def blend(averages: np.ndarray, which: int, value: float, rate: float) -> None:
    """Move a running average towards a value."""
    averages[which] += rate * (value - averages[which])


@kernel
def recent_error(pace: Pace) -> float:
    return pace.state[_RECENT]


@kernel
def relative_weight(pace: Pace, weight: float, newest: float) -> float:
    """Return a sample weight as a multiple of their mean. ``newest`` is 1 / the examples seen."""
    blend(pace.state, _MEAN_WEIGHT, weight, max(newest, 1e-3))
    return weight / pace.state[_MEAN_WEIGHT] if weight < 1e3 * pace.state[_MEAN_WEIGHT] else 1e3


@kernel
def believed(pace: Pace, size: float, newest: float) -> float:
    """Take note of an error's size, and return the share of it to learn from.

    A lone error far beyond the usual is cut short. Each cut raises the limit for good, so errors
    that recur are soon taken in full, and a skewed target is fitted without bias.
    """
    state, share = pace.state, 1.0
    limit = max(10.0 * state[_USUAL], 0.05 * state[_PEAK], 5.0 * state[_LARGEST_CUT])
    cut = 0.0 < limit < size and not state[_JUST_CUT]
    if cut:
        share, size, state[_LARGEST_CUT] = limit / size, limit, limit
    state[_PEAK], state[_JUST_CUT] = max(state[_PEAK], size), cut
    blend(state, _RECENT, size, max(newest, 0.1))
    blend(state, _USUAL, size, max(newest, 0.01))
    if size > 0.0:
        size = min(size / (state[_USUAL] + _RESOLUTION * state[_PEAK]), 4.0)
    blend(state, _SURPRISE, size, 0.1)
    return share


@kernel
def adapt(
    pace: Pace,
    errors: np.ndarray,
    drifts: np.ndarray,
    share: float,
    recurrence: float,
    newest: float,
) -> float:
    """Adapt the fraction, and return the relative change to apply to the past steps.

    ``drifts`` are the derivatives of the predictions by the fraction's logarithm. Where they agree
    with the errors, a larger fraction would have predicted better. Rare columns are slow to show
    the effect of a change, so the fraction changes no faster than they recur.
    """
    state = pace.state
    if not state[_PEAK] > 1e-300:
        return 0.0
    unit = 1.0 / state[_PEAK]
    agreement = error_power = drift_power = 0.0
    for r in range(len(errors)):
        error, drift = errors[r] * share * unit, min(max(drifts[r] * unit, -1e6), 1e6)
        agreement += error * drift
        error_power += error * error
        drift_power += drift * drift
    blend(state, _ERROR_POWER, error_power + _RESOLUTION**2, max(newest, 0.08))
    blend(state, _DRIFT_POWER, drift_power + _RESOLUTION**2, max(newest, 0.08))
    rate = _META_RATE * min(3.0 * recurrence, 1.0)
    change = rate * agreement / math.sqrt(state[_ERROR_POWER] * state[_DRIFT_POWER])
    old = state[_FRACTION]
    new = min(max(old * (1.0 + change * (1.0 + 0.5 * change)), _LEAST), _MOST)
    # A run of unusually large errors means that the target has moved.
    state[_FRACTION] = min(new * (1.0 + 0.2 * max(state[_SURPRISE] - 2.0, 0.0)), _MOST)
    return _HINDSIGHT * (new - old) / old


@kernel
def step_size(pace: Pace, weight: float, curvature: float, usual: float) -> float:
    """Return the step size for a row, given its curvature and that of a usual row.

    A small fraction gives every row the same step size, as least squares asks. A large one fits
    each row nearly exactly, and none overshoots, whatever its weight.
    """
    fraction = pace.state[_FRACTION]
    resistance = fraction * max(weight, 1.0) * curvature + (1.0 - fraction) * usual
    return 0.96 * fraction * weight / resistance if resistance > 1e-300 else 0.0
