"""The log loss of a classifier."""

from typing import NamedTuple, Self

import numpy as np

from egd._intrinsics import at, fma
from egd._jit import kernel, method, reduction
from egd.supervised.losses.base import Loss

_LEAST, _MOST = 1e-300, 1.0 - 2.0**-53  # a probability is never exactly 0 or 1
_MANY = 16  # classes, from which a vector of exponentials is quicker than a call for each


@kernel
def _exp(x: float) -> float:
    """Return ``exp(x)`` for ``x <= 0`` to 13 digits, or about 1e-300 below that. It vectorises."""
    t = max(x, -690.0) / 1024.0
    y = fma(fma(fma(t, 1 / 87178291200, 1 / 6227020800), t, 1 / 479001600), t, 1 / 39916800)
    y = fma(
        fma(fma(fma(fma(y, t, 1 / 3628800), t, 1 / 362880), t, 1 / 40320), t, 1 / 5040), t, 1 / 720
    )
    y = fma(fma(fma(fma(fma(fma(y, t, 1 / 120), t, 1 / 24), t, 1 / 6), t, 1 / 2), t, 1.0), t, 1.0)
    for _ in range(10):
        y *= y
    return y


class _Fields(NamedTuple):
    first: int = 1  # the class of the first score. With two, it is 1, and class 0 scores 0


class LogLoss(_Fields, Loss):
    __slots__ = ()
    has_link = True

    def fresh(self, height: int, adapts: bool) -> Self:
        return type(self)(int(height == 1))

    @reduction
    def link(self, scores: np.ndarray, outputs: np.ndarray) -> bool:
        outputs[0] = 0.0
        for r in range(len(scores)):
            outputs[at(self.first + r)] = scores[r]
        best = int(self.answer(outputs))
        largest, total = outputs[best], 0.0
        if len(outputs) < _MANY:
            for k in range(len(outputs)):
                outputs[k] = 1.0 if k == best else np.exp(outputs[k] - largest)
                total += outputs[k]
        else:
            for k in range(len(outputs)):
                outputs[k] = _exp(outputs[k] - largest)
                total += outputs[k]
        for k in range(len(outputs)):
            outputs[k] = min(max(outputs[k] / total, _LEAST), _MOST)
        return True

    @method
    def answer(self, outputs: np.ndarray) -> float:
        best, largest = 0, outputs[0]
        for k in range(len(outputs)):
            if outputs[k] > largest:
                best, largest = k, outputs[k]
        return float(best)

    @method
    def differentiate(
        self, outputs: np.ndarray, targets: np.ndarray, errors: np.ndarray, curvatures: np.ndarray
    ) -> None:
        target = targets[0]
        for r in range(len(errors)):
            chance = outputs[at(self.first + r)]
            rest = outputs[0] if self.first else 1.0 - chance  # the first keeps its digits
            errors[r], curvatures[r] = rest if target == self.first + r else -chance, chance * rest

    def summary(self, predictions: np.ndarray, targets: np.ndarray) -> tuple[str, np.ndarray]:
        if predictions.shape[1] == 1:
            return "error rate", predictions != targets
        chances = np.take_along_axis(predictions, targets.astype(np.intp), axis=1)
        return "log loss", -np.log(np.maximum(chances, 1e-15))
