"""The loops of the rules that step each weight on its own."""

from typing import Any

import numpy as np

from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import kernel, method
from egd._updaters.rule import LIMIT, Rule, Stage


class Elementwise(Rule):
    """A rule that keeps one number, a cell, for each weight, and steps each on its own.

    A subclass writes its equation in `exact_step`, and may add a faster `series_step`.
    """

    __slots__ = ()
    cells: Any

    def exact_step(self, i: int, cell: float, theta: float) -> float:
        """Return a cell after a step."""
        raise NotImplementedError

    @method
    def series_step(self, i: int, cell: float, theta: float, short: bool) -> float:
        """Return what `exact_step` does for a short step, without a branch or a call."""
        return self.exact_step(i, cell, theta)

    @method
    def short_series_applies(self, scale: float, direction: np.ndarray) -> bool:
        """Say whether a shorter series is enough for all the steps ``scale * direction``."""
        return False

    @method
    def series_applies(self, i: int, cell: float, theta: float) -> bool:
        """Say whether `series_step` is right for a step, and cannot overflow."""
        return self.in_range(self.exact_step(i, cell, theta))

    @method
    def weight_of(self, cell: float) -> float:
        """Return the weight that a cell stands for."""
        return cell

    @method
    def value(self, i: int) -> float:
        return self.weight_of(self.cells[at(i)])

    @method
    def prefetch(self, i: int) -> None:
        prefetch(self.cells, i)

    @method
    def next_cell(self, i: int, cell: float, theta: float) -> float:
        """Return a cell after a step, by the faster route that applies."""
        if self.series_applies(i, cell, theta):
            return self.series_step(i, cell, theta, False)
        return self.exact_step(i, cell, theta)

    @method
    def in_range(self, cell: float) -> bool:
        return abs(cell) < LIMIT

    @method
    def value_after(self, i: int, theta: float) -> float:
        return self.weight_of(self.next_cell(i, self.cells[at(i)], theta))

    @method
    def move(self, i: int, theta: float) -> None:
        self.cells[at(i)] = self.next_cell(i, self.cells[at(i)], theta)

    @method
    def move_span(self, start: int, theta: np.ndarray) -> None:
        """Like `move`, for the weights from ``start`` on. It overwrites ``theta``."""
        self.step_cells(start, theta, theta)  # straight into the cells, it would not vectorise
        for k in range(len(theta)):
            self.cells[at(start + k)] = theta[k]

    @method
    def values_after(self, start: int, theta: np.ndarray) -> None:
        """Overwrite ``theta`` with `value_after`, for the weights from ``start`` on."""
        self.step_cells(start, theta, theta)
        for k in range(len(theta)):
            theta[k] = self.weight_of(theta[k])

    @method
    def step_cells(self, start: int, theta: np.ndarray, out: np.ndarray) -> None:
        """Write what the cells from ``start`` on would be after their steps."""
        applies = 0
        for k in range(len(theta)):
            applies += self.series_applies(start + k, self.cells[at(start + k)], theta[k])
        if applies == len(theta):  # a loop without a branch vectorises
            for k in range(len(theta)):
                out[k] = self.series_step(start + k, self.cells[at(start + k)], theta[k], False)
        else:
            for k in range(len(theta)):
                out[k] = self.next_cell(start + k, self.cells[at(start + k)], theta[k])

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
                if not self.in_range(self.cells[last]):
                    return self.revert(stage.undo[: last + 1])
        return True

    @method
    def apply_span(self, start: int, scale: float, direction: np.ndarray, undo: np.ndarray) -> bool:
        """Step the weights from ``start`` on, keep their old cells, and say if all are in range."""
        cells = self.cells
        if self.short_series_applies(scale, direction):  # two loops, each without a branch
            applied = _series_span(self, start, scale, direction, undo, True)
        else:
            applied = _series_span(self, start, scale, direction, undo, False)
        if applied:
            return True
        for i in range(start, start + len(direction)):
            theta = scale * direction[i - start]
            if not self.series_applies(i, undo[i], theta):
                cells[i] = self.exact_step(i, undo[i], theta)
                if not self.in_range(cells[i]):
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
        applied = 0
        for k in range(len(theta)):
            applied += self.series_applies(indices[k], undo[k], theta[k])
        if applied == len(theta):
            for k in range(len(theta)):
                theta[k] = self.series_step(indices[k], undo[k], theta[k], False)
        else:
            for k in range(len(theta)):
                theta[k] = self.next_cell(indices[k], undo[k], theta[k])
                if not self.in_range(theta[k]):
                    return False
        for k in range(len(theta)):
            self.cells[at(indices[k])] = theta[k]
        return True


@kernel
def _series_span(
    rule: Elementwise, start: int, scale: float, direction: Any, undo: np.ndarray, short: bool
) -> bool:
    """Step weights by the series, and say whether it applied to every one."""
    applied = 0  # a count vectorises better than a flag
    for k in range(len(direction)):
        i = at(start + k)
        cell, theta = rule.cells[i], scale * direction[k]
        applied += rule.series_applies(start + k, cell, 0.0 if short else theta)
        rule.cells[i], undo[i] = rule.series_step(start + k, cell, theta, short), cell
    return applied == len(direction)
