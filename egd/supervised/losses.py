"""The losses of the supervised learners. Kernels branch on a loss's kind.

An *error* is minus the loss's derivative by a score, and a *curvature* is its second derivative.
`derivatives` gives them for a numeric step size, and `egd.supervised.method.equations.weigh` for
the default method.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from egd import _state
from egd._intrinsics import at, fma
from egd._jit import inlined, kernel, reduction
from egd._state import Saved
from egd._types import Floats, Integers, Records

# From POISSON on a score is a logarithm or a log-odds, with no units: the loss has a *link*.
SQUARED, HUBER, QUANTILE, POISSON, LOGISTIC = range(5)
NAMES = {"squared": SQUARED, "huber": HUBER, "quantile": QUANTILE, "poisson": POISSON}

LARGEST_SCORE = 690.0  # whose rate is just below the limit on a weight
_THRESHOLD = 2.0  # median errors: Huber's 1.345 standard deviations, if the errors are normal
_LEAST_RATE = 0.02  # at which that median moves
_LEAST, _MOST = 1e-300, 1.0 - 2.0**-53  # a probability is never exactly 0 or 1
_MANY = 16  # classes, from which a vector of exponentials is quicker than a call for each


class Loss(NamedTuple):
    """A loss over some scores. Two classes have one score, for class 1, and more have one each."""

    kind: int
    levels: Floats  # the quantile of each score
    order: Integers  # the scores that must not cross, from the lowest level to the highest
    errors: Annotated[Records, Saved("output")]  # under HUBER: the median size of each score's

    @classmethod
    def of(cls, kind: int, n_scores: int = 1, quantiles: Sequence[float] = (0.5,)) -> "Loss":
        """Return a fresh loss. ``quantiles`` has one level for all the scores, or one for each."""
        levels = np.resize(np.array(quantiles, float), n_scores)
        order = np.argsort(quantiles, kind="stable").astype(np.int64)
        errors = _state.records(n_scores if kind == HUBER else 0, seen=0, median=0)
        return cls(kind, levels, order, errors)

    @property
    def n_scores(self) -> int:
        return len(self.levels)

    @property
    def least_target(self) -> float:
        return 0.0 if self.kind == POISSON else -math.inf

    @property
    def allows_relative(self) -> bool:
        """Whether a fraction of the error is a step of the right size."""
        return self.kind not in (QUANTILE, POISSON)

    def summary(self, predictions: Floats, targets: Floats) -> tuple[str, Floats]:
        """Return the name of what a progress bar shows, and its value for each row of a matrix."""
        if self.kind == LOGISTIC and predictions.shape[1] == 1:
            return "error rate", 1.0 * (predictions != targets)
        if self.kind == LOGISTIC:
            chances = np.take_along_axis(predictions, targets.astype(np.intp), axis=1)
            return "log loss", -np.log(np.maximum(chances, 1e-15))
        residuals = targets - predictions
        if self.kind == POISSON:
            ratios = np.maximum(targets, _LEAST) / np.maximum(predictions, _LEAST)
            return "deviance", 2 * (targets * np.log(ratios) - residuals)
        if self.kind == QUANTILE:
            return "pinball loss", residuals * (self.levels - (residuals < 0))
        if self.kind == HUBER:
            return "absolute error", np.abs(residuals)
        return "squared error", residuals**2


@kernel
def link(loss: Loss, scores: Floats, outputs: Floats) -> bool:
    """Fill ``outputs`` from finite scores, and say whether they are finite too.

    Under LOGISTIC there is an output for each class, so one score gives two.
    """
    if loss.kind == LOGISTIC:
        first = len(outputs) - len(scores)
        outputs[0] = 0.0
        for r in range(len(scores)):
            outputs[at(first + r)] = scores[r]
        _normalize(outputs)
        return True
    finite = True
    for r in range(len(scores)):
        outputs[r] = scores[r]
        if loss.kind == POISSON:
            outputs[r] = math.exp(min(scores[r], LARGEST_SCORE))
            finite &= scores[r] < LARGEST_SCORE
    return finite


@reduction
def _normalize(outputs: Floats) -> None:
    """Turn scores into probabilities, by the softmax."""
    best = likeliest(outputs)
    largest, total = outputs[best], 0.0
    if len(outputs) < _MANY:
        for k in range(len(outputs)):
            outputs[k] = 1.0 if k == best else np.exp(outputs[k] - largest)
            total += outputs[k]
    else:
        for k in range(len(outputs)):
            outputs[k] = exp_below_zero(outputs[k] - largest)
            total += outputs[k]
    for k in range(len(outputs)):
        outputs[k] = min(max(outputs[k] / total, _LEAST), _MOST)


@inlined
def exp_below_zero(x: float) -> float:
    """Return ``exp(x)`` for ``x <= 0`` to 13 digits, or about 1e-300 below that. It vectorises."""
    t = max(x, -LARGEST_SCORE) / 1024.0
    y = fma(fma(fma(t, 1 / 87178291200, 1 / 6227020800), t, 1 / 479001600), t, 1 / 39916800)
    y = fma(fma(fma(y, t, 1 / 3628800), t, 1 / 362880), t, 1 / 40320)
    y = fma(fma(fma(fma(y, t, 1 / 5040), t, 1 / 720), t, 1 / 120), t, 1 / 24)
    y = fma(fma(fma(fma(y, t, 1 / 6), t, 1 / 2), t, 1.0), t, 1.0)
    for _ in range(10):
        y *= y
    return y


@inlined
def likeliest(outputs: Floats) -> int:
    """Return the first class with the largest probability, or score."""
    best, largest = 0, outputs[0]
    for k in range(len(outputs)):
        if outputs[k] > largest:
            best, largest = k, outputs[k]
    return best


@inlined
def derivatives(loss: Loss, outputs: Floats, target: float, r: int) -> tuple[float, float]:
    """Return the error and the curvature of score ``r``. A class is given by its position."""
    if loss.kind == LOGISTIC:
        first = len(outputs) - len(loss.levels)
        chance = outputs[at(first + r)]
        rest = outputs[0] if first else 1.0 - chance  # the first keeps its digits
        return rest if target == first + r else -chance, chance * rest
    residual = target - outputs[at(r)]
    if loss.kind == POISSON:
        return residual, outputs[at(r)]
    if loss.kind == QUANTILE:
        if not abs(residual) >= _LEAST:
            return 0.0, 0.0
        error = loss.levels[at(r)] - (residual < 0.0)
        # Steps are cut short near the target. This cuts as much from each side, and so is unbiased.
        return error, (1.0 - abs(error)) / abs(residual)
    if loss.kind == HUBER and loss.errors[at(r)].seen > 0.0 and _LEAST < abs(residual) < np.inf:
        curvature = min(_THRESHOLD * loss.errors[at(r)].median / abs(residual), 1.0)
        return curvature * residual, curvature
    return residual, 1.0


@inlined
def observe(loss: Loss, score: float, target: float, r: int) -> None:
    """Take note of a row that has been learned.

    Huber's median moves by a bounded factor, so no error can do more than count as large.
    """
    size = abs(target - score)
    if loss.kind == HUBER and size > _LEAST:
        errors = loss.errors[at(r)]
        if errors.seen == 0.0:
            errors.median = size
        errors.seen += 1.0
        factor = 1.0 + max(1.0 / np.sqrt(errors.seen), _LEAST_RATE)
        errors.median *= factor if size > errors.median else 1.0 / factor


@kernel
def uncross(loss: Loss, outputs: Floats) -> None:
    """Sort quantiles that cross, which can only lower their summed loss."""
    order = loss.order
    for k in range(1, len(order)):
        value, place = outputs[order[k]], k
        while place > 0 and outputs[order[place - 1]] > value:
            outputs[order[place]] = outputs[order[place - 1]]
            place -= 1
        outputs[order[place]] = value
