"""Reading and stepping the weights of any rule, from compiled code.

A step is ``theta = -step_size * gradient``: GD adds it to a weight, and EG to a weight's logarithm.
A function that steps several weights changes all of them, or none if one would overflow, and says
which. Its ``undo`` is scratch space, as long as the step.
"""

import math

import numba
import numpy as np

from egd._checks import LIMIT
from egd._intrinsics import at, one_by_one, prefetch
from egd._jit import compiled_as, inlined, kernel, reduction
from egd._types import Floats, Integers
from egd.updaters import eg, eg_normalized, gd
from egd.updaters.rule import ADDITIVE, CUSTOM, LEAST_SLOPE, SIGNED, UNSIGNED, Rule

ROOMY = 1e150  # a weight this large survives any log-step below SAFE_NATS
SAFE_NATS = 300.0
_LOG_LIMIT = math.log(LIMIT)


@inlined
def magnitude(rule: Rule, i: int) -> float:
    """Return the magnitude of a weight under signed EG."""
    return rule.magnitudes[at(i) if len(rule.magnitudes) > 1 else at(0)]


@inlined
def value(rule: Rule, i: int) -> float:
    """Return weight ``i``. A loop that tests ``kind <= SIGNED`` first can read the cells."""
    return rule.cells[at(i)] if rule.kind <= SIGNED else _unusual(rule, i, -1.0)


@inlined
def slope(rule: Rule, i: int) -> float:
    """Return a weight's change per unit of a small step: 1 for GD, and ``w+ + w-`` for EG."""
    if rule.kind == SIGNED:
        return eg.slope(rule.cells[at(i)], magnitude(rule, i))
    if rule.kind == ADDITIVE or rule.kind == CUSTOM:
        return 1.0
    return max(_unusual(rule, i, 1.0), LEAST_SLOPE)


@inlined
def _unusual(rule: Rule, i: int, sign: float) -> float:
    """Return ``w+ + sign*w-``, for a rule that is not free."""
    if rule.total > 0.0:
        halves, sums = rule.halves[at(i)], rule.sums[at(rule.row_of[at(i)])]
        return (halves.upper + sign * halves.lower) * sums.share * rule.total
    return np.exp(rule.cells[at(i)]) if rule.kind == UNSIGNED else rule.cells[at(i)]


@reduction
def dot(rule: Rule, start: int, x: Floats) -> float:
    """Return the product of a dense row with the weights from ``start`` on."""
    total = 0.0
    if rule.kind <= SIGNED:
        for k in range(len(x)):
            total += rule.cells[at(start + k)] * x[k]
    else:
        for k in range(len(x)):
            total += _unusual(rule, one_by_one(start + k), -1.0) * x[k]
    return total


@kernel
def dot_at(rule: Rule, start: int, indices: Integers, x: Floats) -> float:
    """Like `dot`, for a sparse row."""
    total = 0.0
    for k in range(len(x)):
        total += value(rule, start + indices[k]) * x[k]
    return total


@inlined
def fetch(rule: Rule, i: int) -> None:
    """Hint that weight ``i`` is needed soon."""
    prefetch(rule.cells, i)


# One weight at a time, under a rule without a total: its steps add, so they can be put off.


@kernel
def can_defer(rule: Rule, peak: float, budget: float) -> bool:
    """Say whether weights up to ``peak`` may safely owe steps of up to ``budget``."""
    if rule.kind == ADDITIVE:
        return peak + budget < LIMIT
    if len(rule.magnitudes) == 1:
        peak += rule.magnitudes[0]
    return rule.kind <= UNSIGNED and peak < ROOMY and budget < SAFE_NATS


@inlined
def next_cell(rule: Rule, i: int, theta: float) -> float:
    """Return what cell ``i`` would be after a step. Assigning that to it takes the step."""
    if rule.kind == SIGNED:
        return eg.step(rule.cells[at(i)], magnitude(rule, i), theta)
    return gd.exact_step(rule.cells[at(i)], theta)  # unsigned EG is GD on the logarithm


@inlined
def weight_of(rule: Rule, cell: float) -> float:
    return np.exp(cell) if rule.kind == UNSIGNED else cell


@inlined
def overwrite(rule: Rule, i: int, weight: float) -> None:
    """Set one weight, whatever the others are. An unsigned one stays above 0."""
    if rule.kind != UNSIGNED:
        rule.cells[at(i)] = weight
    elif weight != np.exp(rule.cells[at(i)]):  # log(exp(c)) can be off in its last digit
        rule.cells[at(i)] = math.log(max(weight, 1 / LIMIT))


@kernel
def shrunk(rule: Rule, i: int, l1: float, l2: float) -> float:
    """Return a free weight after infinitely many steps on its penalty, whose sizes sum to 1."""
    if rule.kind == SIGNED:
        return eg.shrunk(rule.cells[at(i)], magnitude(rule, i), l1, l2)
    return gd.shrunk(rule.cells[at(i)], l1, l2)


# Whole rows, under any rule.


@kernel
def step_at(rule: Rule, indices: Integers, theta: Floats, undo: Floats) -> bool:
    """Step the weights at distinct ``indices``. It may overwrite ``theta``."""
    if rule.kind == CUSTOM:
        return _step_own(rule, indices, theta)
    if rule.total > 0.0:
        return eg_normalized.step_at(rule, indices, theta)
    # Gather, step, scatter: the middle vectorises only if it is kept apart from the others.
    for k in range(len(theta)):
        undo[k] = rule.cells[at(one_by_one(indices[k]))]
    if rule.kind == SIGNED and len(rule.magnitudes) > 1:
        for k in range(len(theta)):
            theta[k] = eg.step(undo[k], rule.magnitudes[at(one_by_one(indices[k]))], theta[k])
    elif rule.kind == SIGNED:
        eg.step_row(undo, rule.magnitudes[0], theta)
    else:
        for k in range(len(theta)):
            theta[k] = gd.exact_step(undo[k], theta[k])
    inside, ceiling = 0, _ceiling(rule)  # a count vectorises better than a flag
    for k in range(len(theta)):
        inside += (theta[k] < ceiling) & (theta[k] > -LIMIT)
    if inside < len(theta):
        return False
    for k in range(len(theta)):
        rule.cells[at(one_by_one(indices[k]))] = theta[k]
    return True


@inlined
def step_outer(rule: Rule, scales: Floats, x: Floats, padded: bool, undo: Floats) -> bool:
    """Step the first weights by ``outer(scales, x)``. If ``padded``, a 1 follows ``x``.

    Under signed EG they must share one magnitude, and with a total they must be whole rows.
    """
    width = len(x) + padded
    if rule.kind > UNSIGNED:
        for r in range(len(scales)):
            for k in range(width):
                undo[at(r * width + k)] = scales[r] * (x[k] if k < len(x) else 1.0)
        theta = undo[: len(scales) * width]
        if rule.kind == CUSTOM:
            return _step_own(rule, None, theta)
        return eg_normalized.step_all(rule, theta)
    ceiling = _ceiling(rule)
    for r in range(len(scales)):
        start, last = r * width, r * width + len(x)
        cells, old, inside = rule.cells[start:last], undo[start:last], 0
        if rule.kind == SIGNED:
            inside = eg.step_dense(cells, rule.magnitudes[0], scales[r], x, old)
        else:
            for k in range(len(x)):
                cell = gd.exact_step(cells[k], scales[r] * x[k])
                old[k], cells[k] = cells[k], cell
                inside += (cell < ceiling) & (cell > -LIMIT)
        if padded:
            undo[last], rule.cells[last] = rule.cells[last], next_cell(rule, last, scales[r])
            inside += -LIMIT < rule.cells[last] < ceiling
        if inside < width:
            for i in range(start + width):
                rule.cells[one_by_one(i)] = undo[i]
            return False
    return True


@inlined
def _ceiling(rule: Rule) -> float:
    return _LOG_LIMIT if rule.kind == UNSIGNED else LIMIT


@compiled_as(numba.njit(lambda rule, indices, theta: False))  # such a rule is never compiled
def _step_own(rule: Rule, indices: Integers | None, theta: Floats) -> bool:
    assert rule.own is not None
    dense = np.zeros(len(rule.cells))
    dense[slice(len(theta)) if indices is None else indices] = theta
    return rule.own.step(rule.cells, dense)
