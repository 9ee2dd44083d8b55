"""A network's ``"auto"`` and ``"adagrad"``: AdaGrad in EG's geometry, about each input's centre.

With ``e`` the error, ``sigma`` its usual size, and ``g`` the gradient of the output by a weight::

    G += (g e / sigma)**2 - rho G        k = STEP (|w| + m / s) g / (sigma sqrt(G))
    w += e k / sqrt(1 + (1 + t / SETTLING) (k @ g)**2)

``g`` is taken with the weight's input centred, and the bias makes up for that. ``s`` is the scale
of a network's input, and 1 for a hidden unit. Means fade by ``rho = MEMORY / (t + MEMORY)``. The
floor ``m`` is `FLOOR` over the root of a unit's number of inputs, and a bias has 1 in the place of
``|w| + m / s``. In a linear output layer both are in units of ``sigma``. For GD, ``|w| s`` is its
layer's mean. The linear models' Kalman filter does not serve: a network's gradients change as it
learns, so counts of the old ones stall it.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import inlined, reduction
from egd._state import Saved
from egd._types import Floats, Integers, Records
from egd.updaters.base import Updater
from egd.updaters.rule import ADDITIVE, UNSIGNED, Rule

ACTIVATIONS = ("tanh", "logistic", "linear")
TANH, LOGISTIC, LINEAR = range(3)

STEP = 0.2
FLOOR = 1.5
MEMORY = 8.0
SETTLING = 2000.0  # rows, after which a step may mend less and less of its own error
CLIP = 8.0  # usual sizes, to which an error or an input's deviation is cut
YOUNG = 16.0  # rows, before which an input's scale may be far too small, so it has no floor

CENTRE, MASS, SCALE, INVERSE = range(4)  # MASS is the mean size of the deviations


class Adagrad(NamedTuple):
    floors: Floats  # of each layer
    squares: Annotated[Floats, Saved()]  # G
    inputs: Annotated[Floats, Saved()]  # a column for each unit but the outputs
    totals: Annotated[Records, Saved()]

    @classmethod
    def of(cls, updater: Updater, rule: Rule, sizes: Integers, kinds: Integers) -> "Adagrad":
        # A logistic unit has a quarter of the others' slope.
        floors = FLOOR / np.sqrt(sizes[:-1]) * np.where(kinds == LOGISTIC, 4, 1)
        if isinstance(magnitude := getattr(updater, "magnitude", None), float) and rule.free:
            floors[:] = 2 * magnitude
        # `mean_weight` is that of the sample weights, whose scale should not matter.
        totals = _state.records(1, rows=0, age=0, sigma=0, mean_weight=0)
        return cls(floors, _state.zeros(len(rule.cells)), np.zeros((4, sizes[:-1].sum())), totals)


@inlined
def observe(state: Adagrad, units: Floats, n_inputs: int, centred: bool) -> None:
    """Take note of the inputs of all the layers, in a row that has been learned."""
    inputs, rows = state.inputs, state.totals[0].rows
    rho = MEMORY / (rows + MEMORY)
    for j in range(inputs.shape[1]):
        scale, deviation = inputs[SCALE, j], units[j] - inputs[CENTRE, j]
        most = CLIP * scale if scale > 0.0 and rows >= YOUNG else LIMIT
        inputs[CENTRE, j] += rho * min(max(deviation, -most), most) * centred
        # Each deviation counts for its own size, so that a rare input has that of its sightings.
        size = min(abs(deviation), most) if rows > 0.0 else 0.0
        inputs[MASS, j] += rho * (size - inputs[MASS, j])
        scale += (size - scale) * (rho * size / (inputs[MASS, j] + 1 / LIMIT))
        inputs[SCALE, j] = scale if j < n_inputs else 1.0
        known = scale > 1 / LIMIT and rows >= YOUNG
        inputs[INVERSE, j] = 1.0 if j >= n_inputs else 1.0 / scale if known else 0.0
    state.totals[0].rows += 1.0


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
    totals, squares, inputs = state.totals[0], state.squares, state.inputs
    rho = MEMORY / (totals.age + MEMORY)
    error = min(error, CLIP * totals.sigma) if totals.sigma > 0.0 else error
    sigma = math.hypot(totals.sigma * math.sqrt(1.0 - rho), error * math.sqrt(rho))
    if sigma < 1 / LIMIT:
        return True
    mean_weight = totals.mean_weight + (weight - totals.mean_weight) * rho
    surprise, start, below, reach = weight / mean_weight * error / sigma, 0, 0, 0.0
    n_logs = len(gains) if rule.kind == UNSIGNED else 0  # apart, so that the other loops vectorise
    for i in range(len(gains)):
        gains[i] = abs(rule.cells[i]) * (rule.kind != ADDITIVE)
    for i in range(n_logs):
        gains[i] = np.exp(rule.cells[i])
    for layer in range(len(sizes) - 1):
        n, height = sizes[layer], sizes[layer + 1]
        stop, centres = start + height * (n + 1), inputs[CENTRE][below:]
        scales, inverses = inputs[SCALE][below:], inputs[INVERSE][below:]
        unit = sigma / math.sqrt(height) if is_linear and layer == len(sizes) - 2 else 1.0
        floor = state.floors[layer] * unit
        for first in range(start, stop if rule.kind == ADDITIVE else start, n + 1):
            for j in range(n):
                floor += abs(rule.cells[at(first + j)] * scales[j]) * (1.0 / (n * height))
        for first in range(start, stop, n + 1):
            delta, gains[first + n] = gradient[first + n], unit
            for j in range(n):
                gradient[at(first + j)] -= centres[j] * delta
                gains[at(first + j)] += floor * inverses[j]
        for i in range(start, stop):
            g = gradient[at(i)]
            square = (1.0 - rho) * squares[at(i)] + (surprise * g) * (surprise * g)
            gains[at(i)] *= g / math.sqrt(square + 1 / LIMIT)
            reach += gains[at(i)] * g
        for first in range(start, stop, n + 1):
            shift = 0.0
            for j in range(n):
                shift += gains[at(first + j)] * centres[j]
            gains[first + n] -= shift
        start, below = stop, below + n
    reach *= STEP * weight / mean_weight / sigma * math.sqrt(1.0 + totals.age / SETTLING)
    size, inside = STEP * surprise / math.hypot(1.0, reach), 0
    for i in range(n_logs, len(gains)):
        gains[at(i)] = rule.cells[at(i)] + size * gains[at(i)]
    for i in range(n_logs):
        gains[i] = np.log(max(np.exp(rule.cells[i]) + size * gains[i], 1 / LIMIT))
    for i in range(len(gains)):
        inside += abs(gains[i]) < (math.log(LIMIT) if n_logs else LIMIT)
    if inside < len(gains):
        return False
    for i in range(len(gains)):
        squares[i] = min((1.0 - rho) * squares[i] + (surprise * gradient[i]) ** 2, LIMIT)
        rule.cells[i] = gains[i]
    totals.age, totals.sigma, totals.mean_weight = totals.age + 1.0, sigma, mean_weight
    return True
