"""Gradient descent."""

import math

from egd._jit import kernel


@kernel
def exact_step(w: float, theta: float) -> float:
    return w + theta


@kernel
def shrunk(w: float, l1: float, l2: float) -> float:
    """Return a weight after ``d|w|/dt = -(l1 + l2*|w|)`` has run for a unit of time, or to 0."""
    size = abs(w) - l1
    if l2 > 0.0:
        size = abs(w) * math.exp(-l2) + l1 * (math.expm1(-l2) / l2)
    return math.copysign(size, w) if size > 0.0 else 0.0
