"""The ``"auto"`` of `Updater.step`, which sees only the gradients and the weights."""

import numpy as np

from egd import _state
from egd._types import Arrays, Floats, Integers


class BareAuto:
    """AdaGrad with one step size. For GD it is scaled by the distance that the weights have moved.

    That is distance over gradients (Ivgi, Hinder and Carmon, 2023). EG needs no such scale, since
    its steps are relative to the weights.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        # The norm of all gradients, and the weights' distance from their start: now, and at most.
        self._totals = _state.records(1, gradient_norm=0, distance=0, reach=1)
        self._travel = np.zeros(0)  # the sum of GD's steps, from the first one on

    def theta(self, gradient: Floats, multiplies: bool) -> Floats:
        """Return the step for a gradient that is not all zero."""
        totals = self._totals[0]
        return -gradient / self._norm(gradient, multiplies) * (1.0 if multiplies else totals.reach)

    def record(self, gradient: Floats, indices: Integers, multiplies: bool) -> None:
        """Take note that the step for this gradient was taken."""
        totals = self._totals[0]
        if not multiplies:
            if not len(self._travel):
                self._travel = _state.zeros(self._size)
            before = self._travel[indices]
            self._travel[indices] = after = before + self.theta(gradient, multiplies)
            # In units of the reach, so that no square overflows.
            before, after = before / totals.reach, after / totals.reach
            square = (totals.distance / totals.reach) ** 2 + after @ after - before @ before
            totals.distance = totals.reach * np.sqrt(max(square, 0.0))
            totals.reach = max(totals.reach, totals.distance)
        totals.gradient_norm = self._norm(gradient, multiplies)

    def _norm(self, gradient: Floats, multiplies: bool) -> float:
        largest = np.abs(gradient).max()
        spread = 1.0 if multiplies else np.linalg.norm(gradient / largest)
        return np.hypot(self._totals[0].gradient_norm, largest * spread)

    def export(self) -> Arrays:
        return _state.export({"totals": self._totals, "travel": self._travel})

    def restore(self, arrays: Arrays) -> None:
        self._travel = _state.zeros(self._size if np.size(arrays.get("travel", ())) else 0)
        _state.restore({"totals": self._totals, "travel": self._travel}, arrays)
