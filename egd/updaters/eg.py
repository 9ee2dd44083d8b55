"""Exponentiated gradient, without normalisation.

Signed EG keeps ``w+ * w- = m*m``, so ``w`` and the magnitude ``m`` determine both halves. Storing
``w`` alone halves the memory traffic, lets ``m`` change without moving a weight, and leaves no
small half that could underflow and stick at zero. Unsigned EG stores ``log(w+)``, which can come
back from any depth.
"""

import math

import numpy as np

from egd._checks import LIMIT
from egd._intrinsics import fma, one_by_one
from egd._jit import inlined, kernel
from egd._types import Floats

_SHORT_REACH = 0.12  # of a step for which shorter series are right


@kernel
def exact_step(w: float, m: float, theta: float) -> float:
    """Return ``w+ * exp(theta) - w- * exp(-theta)``."""
    sign = 1.0 if w >= 0.0 else -1.0
    larger = (np.hypot(w, 2.0 * m) + abs(w)) / 2.0
    root = np.exp(sign * theta / 2.0)  # applied twice, so that only the result can overflow
    return sign * (larger * root * root - m / root * (m / larger / root))


@inlined
def series_step(w: float, m: float, theta: float) -> float:
    """Return what `exact_step` does, to rounding, wherever `series_applies`."""
    s = theta * theta
    even = fma(fma(fma(1 / 87178291200, s, 1 / 479001600), s, 1 / 3628800), s, 1 / 40320)
    odd = fma(fma(1 / 6227020800, s, 1 / 39916800), s, 1 / 362880)
    return _hyperbolic_step(w, m, theta, even, odd)


@inlined
def _hyperbolic_step(w: float, m: float, theta: float, even: float, odd: float) -> float:
    """Return ``w*cosh(theta) + (w+ + w-)*sinh(theta)``, given the tails of the two series.

    Taylor polynomials vectorise, which a call to ``exp`` does not.
    """
    s = theta * theta
    cosh_less_one = fma(fma(fma(even, s, 1 / 720), s, 1 / 24), s, 1 / 2) * s
    sinh = fma(fma(fma(fma(odd, s, 1 / 5040), s, 1 / 120), s, 1 / 6) * s, theta, theta)
    return w + fma(math.sqrt(fma(w, w, 4.0 * m * m)), sinh, w * cosh_less_one)


@inlined
def series_applies(w: float, m: float, theta: float) -> bool:
    """Say whether `series_step` is right for a step, and cannot overflow."""
    return (theta * theta <= 0.25) & (4.0 * m * m > 1e-290) & (fma(w, w, 4.0 * m * m) < np.inf)


@inlined
def step(w: float, m: float, theta: float) -> float:
    """Return a weight after a step, by the faster route that applies."""
    return series_step(w, m, theta) if series_applies(w, m, theta) else exact_step(w, m, theta)


@kernel
def step_row(weights: Floats, m: float, theta: Floats) -> None:
    """Overwrite each step with the weight that it leads to."""
    applies = 0
    for k in range(len(theta)):
        applies += series_applies(weights[k], m, theta[k])
    if applies == len(theta):  # a loop without a branch vectorises
        for k in range(len(theta)):
            theta[k] = series_step(weights[k], m, theta[k])
    else:
        for k in range(len(theta)):
            theta[k] = step(weights[one_by_one(k)], m, theta[k])


@inlined
def step_dense(weights: Floats, m: float, scale: float, x: Floats, old: Floats) -> int:
    """Step by ``scale * x``, keep the ``old`` weights, and count those that stay in range."""
    bound, short, applied = _SHORT_REACH / (abs(scale) + 1e-300), 0, 0
    for k in range(len(x)):
        short += abs(x[k]) <= bound
    if short == len(x):  # the first term of each tail is enough
        for k in range(len(x)):
            w = weights[k]
            applied += series_applies(w, m, 0.0)
            old[k], weights[k] = w, _hyperbolic_step(w, m, scale * x[k], 1 / 40320, 1 / 362880)
    else:
        for k in range(len(x)):
            w = weights[k]
            applied += series_applies(w, m, scale * x[k])
            old[k], weights[k] = w, series_step(w, m, scale * x[k])
    for k in range(len(x) if applied < len(x) else 0):
        if not series_applies(old[k], m, scale * x[k]):
            weights[k] = exact_step(old[k], m, scale * x[k])
            applied += abs(weights[k]) < LIMIT
    return applied


@inlined
def slope(w: float, m: float) -> float:
    """Return ``w+ + w-``."""
    # The bounds hold anyway, and take over where a square overflows or underflows.
    return min(max(math.sqrt(fma(w, w, 4.0 * m * m)), 2.0 * m), abs(w) + 2.0 * m)


@kernel
def shrunk(w: float, m: float, l1: float, l2: float) -> float:
    """Return a weight after a unit of time under its penalty.

    The larger half, as a multiple ``z`` of ``m``, has ``dz/dt = -l1*z - m*l2*(z*z - 1)``.
    """
    speed = math.hypot(l1, 2.0 * m * l2)
    if speed == 0.0:
        return w
    rest = m * (2.0 * m * l2 / (l1 + speed))  # where that half would settle
    gap = (math.hypot(w, 2.0 * m) + abs(w)) / 2.0 - rest
    larger = rest + gap * math.exp(-speed) / (1.0 - l2 * gap * (math.expm1(-speed) / speed))
    return math.copysign(larger - m * (m / larger), w) if larger > m else 0.0
