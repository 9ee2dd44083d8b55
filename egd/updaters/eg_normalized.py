"""Exponentiated gradient with a fixed total weight.

A cell is a log-weight. Its halves are ``exp(log - shift)`` and ``exp(-log - shift)``, and each row
keeps their running sum, so that a sparse step touches no other weight.
"""

import numpy as np

from egd._checks import LIMIT
from egd._intrinsics import one_by_one
from egd._jit import kernel
from egd._sums import add_exactly
from egd._types import Floats, Integers
from egd.updaters.rule import NORMALIZED, SIMPLEX, Rule


@kernel
def step_all(rule: Rule, theta: Floats) -> bool:
    """Step the weights of the first rows. On overflow, change nothing and return false."""
    for i in range(len(theta)):
        if not abs(rule.cells[i] + theta[i]) < LIMIT:
            return False
    for i in range(len(theta)):
        rule.cells[one_by_one(i)] += theta[i]
    stop = 0
    for i in range(len(theta)):
        if i == stop:
            stop = refresh(rule, i)
    return True


@kernel
def step_at(rule: Rule, indices: Integers, theta: Floats) -> bool:
    """Like `step_all`, for the weights at distinct ``indices``."""
    for k in range(len(theta)):
        if not abs(rule.cells[indices[k]] + theta[k]) < LIMIT:
            return False
    for k in range(len(theta)):
        i = one_by_one(indices[k])
        halves, sums = rule.halves[i], rule.sums[rule.row_of[i]]
        mass = halves.upper + halves.lower
        sums.mass, sums.mass_error = add_exactly(sums.mass, sums.mass_error, -mass)
        rule.cells[i] += theta[k]
        _count_in(rule, i)
    for k in range(len(theta)):
        sums = rule.sums[rule.row_of[indices[k]]]
        # The sum has 32 digits, so it may fall far below its peak before they run short.
        if 1e-12 * sums.peak < sums.mass < 1e100:
            sums.peak, sums.share = max(sums.peak, sums.mass), 1.0 / sums.mass
        else:
            refresh(rule, one_by_one(indices[k]))
    return True


@kernel
def refresh(rule: Rule, i: int) -> int:
    """Sum the row of weight ``i`` afresh, with a largest half of 1. Return where the row ends."""
    row, start, stop, largest = rule.row_of[i], i, i, -np.inf
    while start > 0 and rule.row_of[start - 1] == row:
        start -= 1
    while stop < len(rule.cells) and rule.row_of[stop] == row:
        stop += 1
    for j in range(start, stop):
        largest = max(largest, abs(rule.cells[j]) if rule.kind == NORMALIZED else rule.cells[j])
    sums = rule.sums[row]
    sums.mass = sums.mass_error = 0.0
    sums.shift = largest if rule.kind == NORMALIZED else 0.0
    for j in range(start, stop):
        if rule.kind == SIMPLEX:  # only differences count, and small logs keep more digits
            rule.cells[j] -= largest
        _count_in(rule, j)
    sums.peak, sums.share = sums.mass, 1.0 / sums.mass
    return stop


@kernel
def _count_in(rule: Rule, i: int) -> None:
    """Work out a weight's halves from its cell, and add them to its row's sum."""
    halves, sums = rule.halves[i], rule.sums[rule.row_of[i]]
    halves.upper = np.exp(rule.cells[i] - sums.shift)
    halves.lower = np.exp(-rule.cells[i] - sums.shift) if rule.kind == NORMALIZED else 0.0
    mass = halves.upper + halves.lower
    sums.mass, sums.mass_error = add_exactly(sums.mass, sums.mass_error, mass)


def signed_logs(shares: Floats) -> Floats:
    """Find each row's common ``2m`` with ``sum(w+ + w-) == 1``, by Newton's method from above."""
    twice_m = np.full((len(shares), 1), 1 / shares.shape[1])
    for _ in range(100):
        mass = np.hypot(shares, twice_m)
        excess = mass.sum(axis=1, keepdims=True) - 1
        if (excess < 1e-15).all():
            break
        step = excess / (twice_m / mass).sum(axis=1, keepdims=True)
        twice_m = np.clip(twice_m - step, twice_m / 16, twice_m)
    return np.arcsinh(shares / twice_m)
