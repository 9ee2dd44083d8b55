"""What a loss offers a linear model."""

from typing import ClassVar, Self

import numpy as np

from egd._jit import method

LOSSES: dict[str, type["Loss"]] = {}  # those that a regressor can name


class Loss:
    """A named tuple of settings and state. The defaults suit scores in the target's units."""

    __slots__ = ()
    saved: ClassVar[tuple[str, ...]] = ()
    least_target: ClassVar[float] = -np.inf
    has_link: ClassVar[bool] = False  # the score is a logarithm, or a log-odds, with no units
    is_smooth: ClassVar[bool] = True  # a quadratic fits it well near a score
    allows_relative: ClassVar[bool] = True  # a fraction of the error is a step of the right size

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            LOSSES[name] = cls

    @classmethod
    def of(cls, quantiles: tuple[float, ...]) -> Self:
        """Return the loss for a regressor's settings."""
        return cls()

    def fresh(self, height: int, adapts: bool) -> Self:
        """Return the same loss with fresh state, for so many outputs and a kind of step size."""
        return self

    @method
    def link(self, scores: np.ndarray, outputs: np.ndarray) -> bool:
        """Fill ``outputs`` from finite scores, and say whether they are finite too."""
        for r in range(len(scores)):
            outputs[r] = scores[r]
        return True

    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        """Return the error and the curvature of score ``r``, as an `Outcome` defines them."""
        raise NotImplementedError

    @method
    def differentiate(
        self, outputs: np.ndarray, targets: np.ndarray, errors: np.ndarray, curvatures: np.ndarray
    ) -> None:
        """Write `derivatives` for each score. They are 0 where a target is NaN."""
        for r in range(len(errors)):
            target = targets[min(r, len(targets) - 1)]
            errors[r], curvatures[r] = self.derivatives(outputs, target, r)
            if target != target:
                errors[r] = 0.0

    @method
    def observe(self, score: float, target: float, r: int) -> None:
        """Take note of an output's row, once it has been learned."""

    @method
    def finish(self, outputs: np.ndarray) -> None:
        """Make the outputs, which have been learned from, into the prediction."""

    @method
    def answer(self, outputs: np.ndarray) -> float:
        """Return the one number that stands for a prediction."""
        return outputs[0]

    def summary(self, predictions: np.ndarray, targets: np.ndarray) -> tuple[str, np.ndarray]:
        """Return the name of what a progress bar shows, and its value for each prediction."""
        return "squared error", (predictions - targets) ** 2
