"""What a loss offers a linear model."""

from typing import Any, ClassVar

import numpy as np

from egd._compile.jit import method

LOSSES: dict[str, Any] = {}  # those that a regressor can name


class Loss:
    """A named tuple of settings and state. The defaults suit one score in the target's units."""

    __slots__ = ()
    saved: ClassVar[tuple[str, ...]] = ()
    least_target: ClassVar[float] = -np.inf
    has_link: ClassVar[bool] = False  # the score is a logarithm, or a log-odds, with no units
    allows_relative: ClassVar[bool] = True  # a fraction of the error is a step of the right size

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            LOSSES[name] = cls

    @classmethod
    def of(cls, quantile: float) -> "Loss":
        """Return the loss, fresh, for a regressor's settings."""
        return cls()

    @method
    def predict(self, scores: np.ndarray, outputs: np.ndarray) -> bool:
        """Fill ``outputs`` from finite scores, and say whether they are finite too."""
        outputs[0] = scores[0]
        return True

    @method
    def answer(self, outputs: np.ndarray) -> float:
        """Return the one number that stands for a prediction."""
        return outputs[0]

    def derivatives(self, outputs: np.ndarray, target: float, r: int) -> tuple[float, float]:
        """Return the error and the curvature of score ``r``, as an `Example` defines them."""
        raise NotImplementedError
