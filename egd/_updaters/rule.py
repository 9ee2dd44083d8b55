"""What every compiled rule offers the learners, and the loops that the rules share.

A rule is the state of a flat table of weights. A step is ``theta = -step_size * gradient``: GD
adds it to a weight, and EG to a weight's logarithm.
"""

from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import at, prefetch
from egd._jit import kernel, method

LIMIT = 1e300  # a larger weight counts as an overflow; the rest of the range is room for sums
ROOMY = 1e150  # a weight this large survives any log-step below SAFE_NATS
SAFE_NATS = 300.0
LEAST_SLOPE = 1e-200  # of a weight that has underflowed, so that a chosen step size can revive it


def aligned_zeros(size: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    padded = np.zeros(size + 7)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size]


class Stage(NamedTuple):
    """Scratch space in which a learner lays out one step."""

    indices: np.ndarray
    theta: np.ndarray
    undo: np.ndarray

    @classmethod
    def of(cls, capacity: int) -> "Stage":
        return cls(np.empty(capacity, np.int64), aligned_zeros(capacity), aligned_zeros(capacity))


class Rule:
    """The operations of a rule. The defaults suit one whose steps cannot be deferred."""

    __slots__ = ()

    def value(self, i: int) -> float:
        """Return weight ``i``."""
        raise NotImplementedError

    def slope(self, i: int) -> float:
        """Return the weight's change per unit of a small step: 1 for GD, ``w+ + w-`` for EG."""
        raise NotImplementedError

    def apply(self, theta: np.ndarray, undo: np.ndarray) -> bool:
        """Step every weight. On overflow, change nothing and return false."""
        raise NotImplementedError

    def apply_at(self, indices: np.ndarray, theta: np.ndarray, undo: np.ndarray) -> bool:
        """Like `apply`, for the weights at distinct ``indices``. It may overwrite ``theta``."""
        raise NotImplementedError

    @method
    def apply_outer(self, scales: np.ndarray, x: np.ndarray, padded: bool, stage: Stage) -> bool:
        """Like `apply`, for the steps ``outer(scales, x)``. If ``padded``, a 1 follows ``x``."""
        width = len(x) + padded
        for r in range(len(scales)):
            for k in range(len(x)):
                stage.theta[at(r * width + k)] = scales[r] * x[k]
            if padded:
                stage.theta[at(r * width + len(x))] = scales[r]
        return self.apply(stage.theta[: len(scales) * width], stage.undo)

    @method
    def multiplies(self) -> bool:
        """Say whether steps are taken in log space."""
        return True

    @method
    def rescale(self, level: float) -> None:
        """Set the magnitude, if it is the library's to choose. No weight moves."""

    @method
    def chooses_magnitude(self) -> bool:
        """Say whether the magnitude is the library's to choose."""
        return False

    @method
    def set_unit(self, i: int, unit: float) -> None:
        """Set a weight's magnitude, as a multiple of the level, if `chooses_magnitude`."""

    @method
    def rough_slope(self, i: int) -> float:
        """Return `slope` to within a few percent, if that is quicker."""
        return self.slope(i)

    @method
    def can_overwrite(self) -> bool:
        """Say whether one weight can take any value, whatever the others are."""
        return False

    @method
    def overwrite(self, i: int, value: float) -> None:
        """Set a weight, if `can_overwrite`."""

    @method
    def fixed_total(self) -> float:
        """Return the total that each row of weights is rescaled to, or 0 if there is none."""
        return 0.0

    @method
    def is_simplex(self) -> bool:
        """Say whether equal steps to all the weights of a row cancel."""
        return False

    @method
    def warm(self, i: int) -> None:
        """Hint that weight ``i`` is needed soon."""

    @method
    def can_defer(self, peak: float, budget: float) -> bool:
        """Say whether weights up to ``peak`` may safely owe steps of up to ``budget``."""
        return False

    @method
    def after(self, i: int, theta: float) -> float:
        """Return what weight ``i`` will be after a step that `can_defer` allowed."""
        return self.value(i)

    @method
    def move(self, i: int, theta: float) -> None:
        """Take a step that `can_defer` allowed."""

    def halves(self, span: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return new arrays of ``w+`` and ``w-``. Like the methods below, it is not compiled."""
        raise NotImplementedError

    def admit(self, value: np.ndarray) -> None:
        """Raise if one layer's weights cannot take ``value``."""

    def assign(self, span: slice, value: np.ndarray) -> None:
        """Set the weights of one layer to a value that `admit` allowed."""
        raise NotImplementedError

    def follow(self, updater: Any) -> None:
        """Take note that the next steps are those of ``updater``."""


class Elementwise(Rule):
    """A rule that keeps one number, a cell, for each weight, and steps each on its own.

    A subclass writes its equation in `moved`, and may add a faster `nudged` for gentle steps.
    """

    __slots__ = ()
    cells: Any

    def moved(self, i: int, cell: float, theta: float) -> float:
        """Return a cell after a step."""
        raise NotImplementedError

    @method
    def nudged(self, i: int, cell: float, theta: float, slight: bool) -> float:
        """Return what `moved` does for a gentle step, without a branch or a call."""
        return self.moved(i, cell, theta)

    @method
    def all_slight(self, scale: float, direction: np.ndarray) -> bool:
        """Say whether `nudged` has a shorter way still for all the steps ``scale * direction``."""
        return False

    @method
    def is_gentle(self, i: int, cell: float, theta: float) -> bool:
        """Say whether `nudged` is right for a step, and cannot overflow."""
        return self.holds(self.moved(i, cell, theta))

    @method
    def worth(self, cell: float) -> float:
        """Return the weight that a cell stands for."""
        return cell

    @method
    def value(self, i: int) -> float:
        return self.worth(self.cells[at(i)])

    @method
    def warm(self, i: int) -> None:
        prefetch(self.cells, i)

    @method
    def stepped(self, i: int, cell: float, theta: float) -> float:
        """Return a cell after a step, by the faster route that applies."""
        if self.is_gentle(i, cell, theta):
            return self.nudged(i, cell, theta, False)
        return self.moved(i, cell, theta)

    @method
    def holds(self, cell: float) -> bool:
        return abs(cell) < LIMIT

    @method
    def after(self, i: int, theta: float) -> float:
        return self.worth(self.stepped(i, self.cells[at(i)], theta))

    @method
    def move(self, i: int, theta: float) -> None:
        self.cells[at(i)] = self.stepped(i, self.cells[at(i)], theta)

    @method
    def apply(self, theta: np.ndarray, undo: np.ndarray) -> bool:
        return self.apply_span(0, 1.0, theta, undo) or self.revert(undo[: len(theta)])

    @method
    def apply_outer(self, scales: np.ndarray, x: np.ndarray, padded: bool, stage: Stage) -> bool:
        width = len(x) + padded
        for r in range(len(scales)):
            last = r * width + len(x)
            if not self.apply_span(r * width, scales[r], x, stage.undo):
                return self.revert(stage.undo[:last])
            if padded:
                stage.undo[last] = self.cells[last]
                self.move(last, scales[r])
                if not self.holds(self.cells[last]):
                    return self.revert(stage.undo[: last + 1])
        return True

    @method
    def apply_span(self, start: int, scale: float, direction: np.ndarray, undo: np.ndarray) -> bool:
        """Step the weights from ``start`` on, keep their old cells, and say whether all hold."""
        cells = self.cells
        if self.all_slight(scale, direction):  # a constant makes two loops, each without a branch
            gentle = _nudge_span(self, start, scale, direction, undo, True)
        else:
            gentle = _nudge_span(self, start, scale, direction, undo, False)
        if gentle:
            return True
        for i in range(start, start + len(direction)):
            theta = scale * direction[i - start]
            if not self.is_gentle(i, undo[i], theta):
                cells[i] = self.moved(i, undo[i], theta)
                if not self.holds(cells[i]):
                    return False
        return True

    @method
    def revert(self, undo: np.ndarray) -> bool:
        """Put the first cells back, and return false."""
        for i in range(len(undo)):
            self.cells[i] = undo[i]
        return False

    @method
    def apply_at(self, indices: np.ndarray, theta: np.ndarray, undo: np.ndarray) -> bool:
        # Gather, step, scatter: the middle vectorises only if it is kept apart from the others.
        for k in range(len(theta)):
            undo[k] = self.cells[at(indices[k])]
        gentle = 0
        for k in range(len(theta)):
            gentle += self.is_gentle(indices[k], undo[k], theta[k])
        if gentle == len(theta):
            for k in range(len(theta)):
                theta[k] = self.nudged(indices[k], undo[k], theta[k], False)
        else:
            for k in range(len(theta)):
                theta[k] = self.stepped(indices[k], undo[k], theta[k])
                if not self.holds(theta[k]):
                    return False
        for k in range(len(theta)):
            self.cells[at(indices[k])] = theta[k]
        return True


@kernel
def _nudge_span(
    rule: Elementwise, start: int, scale: float, direction: Any, undo: np.ndarray, slight: bool
) -> bool:
    """Step weights as if every step were gentle, and say whether that was so."""
    gentle = 0  # a count vectorises better than a flag
    for k in range(len(direction)):
        i = at(start + k)
        cell, theta = rule.cells[i], scale * direction[k]
        gentle += rule.is_gentle(start + k, cell, 0.0 if slight else theta)
        rule.cells[i], undo[i] = rule.nudged(start + k, cell, theta, slight), cell
    return gentle == len(direction)


def split(value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the halves that an additive rule reports."""
    return np.maximum(value, 0.0), np.maximum(-value, 0.0)


def refuse_negative(value: np.ndarray) -> None:
    if (value < 0).any():
        raise ValueError(f"value must not be negative with signed=False, got {value.min()}")


def logarithm(value: np.ndarray) -> np.ndarray:
    """Return the log-weights of an unsigned rule. Zero becomes tiny, so that it can grow again."""
    return np.log(np.maximum(value, np.finfo(np.float64).tiny))
