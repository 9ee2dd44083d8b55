"""The kinds of step size, and the formula for a relative one."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

from egd import _checks
from egd._jit import kernel
from egd.storage.registry import register


@register
@dataclass(frozen=True)
class Relative:
    """A step size that moves the prediction a fraction of the way to its target.

    The step size is ``fraction / sum(s * x*x)``, where ``x`` is the gradient of the prediction,
    and ``s`` is 1 for `GD` and ``w+ + w-`` for `EG`. A long EG step is shortened so that it does
    not overshoot. With traces, normalisation or a nonlinearity, the fraction is approximate.

    Parameters
    ----------
    fraction : float
        At least 0, and usually at most 1.

    Examples
    --------
    >>> import egd
    >>> model = egd.LinearRegressor(2, egd.GD(egd.Relative(0.5)), fit_intercept=False)
    >>> _ = model.learn([1, 1], 8)
    >>> model.predict([1, 1])
    4.0
    """

    fraction: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "fraction", _checks.number(self.fraction, "fraction", 0))

    def __repr__(self) -> str:
        return f"Relative({self.fraction})"


StepSize: TypeAlias = float | Relative | Literal["auto", "adagrad"]


def checked_step_size(value: object) -> StepSize:
    if isinstance(value, Relative):
        return value
    if not isinstance(value, str):
        return _checks.number(value, "step_size", 0)
    if value not in ("auto", "adagrad"):
        raise ValueError(
            f"step_size must be a number, a Relative, 'auto' or 'adagrad', got {value!r}"
        )
    return cast(StepSize, str(value))


def rate_and_kind(step_size: StepSize) -> tuple[float, bool]:
    """Return the number in a step size that does not name a method, and whether it is relative."""
    if isinstance(step_size, Relative):
        return step_size.fraction, True
    return float(step_size), False


@kernel
def relative_step(
    fraction: float, error: float, curvature: float, largest: float, multiplies: bool
) -> float:
    """Return `Relative`'s step size, from ``curvature = sum(s * x*x)`` and ``max|x|``."""
    if curvature < 1e-300:
        return 0.0
    # To first order, a largest log-step of `reach` lands on the target. A log-step t moves a
    # weight by at most s*(exp(t) - 1), so one of log1p(reach) is sure not to pass it.
    reach = abs(error) * largest / curvature
    if multiplies and reach > 0.0:
        fraction = min(fraction, math.log1p(max(fraction, 1.0) * reach) / reach)
    return fraction / curvature
