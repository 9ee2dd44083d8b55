"""A network's ``"auto"`` and ``"adagrad"``: AdaGrad in EG's geometry.

With ``e`` the error, ``sigma`` its usual size and ``g`` the gradient of the output::

    G += (g e / sigma)**2 - rho G        k = STEP (|w| + m) g / (sigma sqrt(G))
    w += e k / sqrt(1 + (1 + t / SETTLING) (k @ g)**2)

Running sums fade by ``rho = MEMORY / (t + MEMORY - 1)``. The floor ``m`` is `FLOOR` over a unit's
inputs, and ``sigma`` times that in a linear output layer. For GD, ``|w|`` is its layer's mean.
The linear models' Kalman filter does not serve: a network's gradients change as it learns, so
counts of the old ones stall it.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import reduction
from egd._state import Saved
from egd._types import Floats, Integers, Records
from egd.updaters.rule import ADDITIVE, UNSIGNED, Rule

STEP = 0.2
FLOOR = 4.0
MEMORY = 8.0
SETTLING = 500.0  # rows, after which a step may mend less and less of its own error
CLIP = 8.0  # usual sizes, to which an error is cut


class Adagrad(NamedTuple):
    floor: float  # twice a magnitude that the user has fixed, or 0
    squares: Annotated[Floats, Saved("weight")]  # G
    totals: Annotated[Records, Saved()]

    @classmethod
    def of(cls, size: int, floor: float) -> "Adagrad":
        # `mean_weight` is that of the sample weights, whose scale should not matter.
        return cls(floor, _state.zeros(size), _state.records(1, age=0, sigma=0, mean_weight=0))


@reduction
def step(
    state: Adagrad,
    rule: Rule,
    sizes: Integers,
    is_linear: bool,
    gradient: Floats,
    error: float,
    weight: float,
    gains: Floats,
) -> bool:
    """Step the weights, or return false if one would overflow. ``is_linear`` is the last layer."""
    totals, squares, unsigned = state.totals[0], state.squares, rule.kind == UNSIGNED
    rho = MEMORY / (totals.age + MEMORY)
    error = min(error, CLIP * totals.sigma) if totals.sigma > 0.0 else error
    sigma = math.hypot(totals.sigma * math.sqrt(1.0 - rho), error * math.sqrt(rho))
    if sigma < 1 / LIMIT:
        return True
    mean_weight = totals.mean_weight + (weight - totals.mean_weight) * rho
    weight /= mean_weight
    surprise, start, reach, largest = weight * error / sigma, 0, 0.0, 0.0
    for layer in range(len(sizes) - 1):
        width, scaled = sizes[layer] + 1, is_linear and layer == len(sizes) - 2
        stop, mean = start + sizes[layer + 1] * width, 0.0
        for i in range(start, stop):
            gains[at(i)] = abs(rule.cells[at(i)])
        for i in range(start, stop if unsigned else start):
            gains[at(i)] = np.exp(rule.cells[at(i)])
        for i in range(start + width - 1, stop if scaled else start, width):
            gains[at(i)] = sigma  # a bias is only where the targets lie
        for i in range(start, stop):
            mean += gains[at(i)]
        largest, mean = max(largest, mean), mean / (stop - start)
        floor = state.floor or FLOOR / sizes[layer] * (sigma if scaled else 1.0)
        for i in range(start, stop):
            g, slope = gradient[at(i)], floor + (mean if rule.kind == ADDITIVE else gains[at(i)])
            square = (1.0 - rho) * squares[at(i)] + (surprise * g) * (surprise * g)
            gains[at(i)] = slope * (g / math.sqrt(square + 1 / LIMIT))
            reach += gains[at(i)] * g
        start = stop
    reach *= STEP * weight / sigma * math.sqrt(1.0 + totals.age / SETTLING)
    size = STEP * surprise / math.hypot(1.0, reach)
    if not (largest < LIMIT / 10 and abs(reach) < np.inf):  # a step is a small share of a weight
        return False
    for i in range(len(gradient)):
        squares[i] += (surprise * gradient[i]) * (surprise * gradient[i]) - rho * squares[i]
    if unsigned:
        for i in range(len(gradient)):
            rule.cells[i] = np.log(max(np.exp(rule.cells[i]) + size * gains[i], 1 / LIMIT))
    else:
        for i in range(len(gradient)):
            rule.cells[i] += size * gains[i]
    totals.age, totals.sigma, totals.mean_weight = totals.age + 1.0, sigma, mean_weight
    return True
