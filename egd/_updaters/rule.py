"""What every compiled rule offers the learners.

A rule is the state of a flat table of weights. A step is ``theta = -step_size * gradient``: GD
adds it to a weight, and EG to a weight's logarithm.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import kernel, method
from egd._state import aligned_zeros, copy_rows

LIMIT = 1e300  # a larger weight counts as an overflow; the rest of the range is room for sums
ROOMY = 1e150  # a weight this large survives any log-step below SAFE_NATS
SAFE_NATS = 300.0
LEAST_SLOPE = 1e-200  # of a weight that has underflowed, so that a chosen step size can revive it

Span: TypeAlias = slice | np.ndarray  # of flat positions


class Stage(NamedTuple):
    """Scratch space in which a learner lays out one step."""

    indices: np.ndarray
    theta: np.ndarray
    undo: np.ndarray

    @classmethod
    def of(cls, capacity: int) -> "Stage":
        return cls(np.empty(capacity, np.int64), aligned_zeros(capacity), aligned_zeros(capacity))


class Geometry(NamedTuple):
    """What kind of rule it is. A step-size method asks once, when it is built."""

    multiplies: bool = True  # steps are taken in log space
    free: bool = False  # `overwrite` can give one weight any value, whatever the others are
    adapts_magnitude: bool = False  # the magnitude is the library's to choose
    magnitude: float = 0.0  # or else what the user fixed it at, if the rule has one
    total: float = 0.0  # that each row of weights is rescaled to, or 0 if there is none
    simplex: bool = False  # equal steps to all the weights of a row cancel


class Rule:
    """The operations of a rule. The defaults suit one whose steps cannot be deferred."""

    __slots__ = ()
    saved: tuple[str, ...] = ("cells",)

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

    # `egd._steps.choose` refuses a rule that lacks one of the next four where it is needed.

    @method
    def set_magnitude(self, level: float) -> None:
        """Set the magnitude, if it is the library's to choose. No weight moves."""
        raise NotImplementedError

    @method
    def set_unit(self, i: int, unit: float) -> None:
        """Set a weight's magnitude, as a multiple of the level, if that is the library's."""
        raise NotImplementedError

    @method
    def overwrite(self, i: int, value: float) -> None:
        """Set one weight, whatever the others are. An unsigned one stays above 0."""
        raise NotImplementedError

    def shrunk(self, i: int, l1: float, l2: float) -> float:
        """Return a free weight after infinitely many steps on its penalty, whose sizes sum to 1."""
        raise NotImplementedError

    @method
    def prefetch(self, i: int) -> None:
        """Hint that weight ``i`` is needed soon."""

    @method
    def can_defer(self, peak: float, budget: float) -> bool:
        """Say whether weights up to ``peak`` may safely owe steps of up to ``budget``."""
        return False

    @method
    def value_after(self, i: int, theta: float) -> float:
        """Return what weight ``i`` will be after a step that `can_defer` allowed."""
        return self.value(i)

    @method
    def move(self, i: int, theta: float) -> None:
        """Take a step that `can_defer` allowed."""
        raise NotImplementedError

    def geometry(self) -> Geometry:
        """Say what kind of rule this is. Like the methods below, it is not compiled."""
        return Geometry()

    def halves(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        """Return new arrays of ``w+`` and ``w-``."""
        raise NotImplementedError

    def values(self, span: Span) -> np.ndarray:
        """Return a new array of weights."""
        return np.subtract(*self.halves(span))

    def admit(self, value: np.ndarray) -> None:
        """Raise if one layer's weights cannot take ``value``."""

    def assign(self, span: slice, value: np.ndarray) -> None:
        """Set the weights of one layer to a value that `admit` allowed."""
        raise NotImplementedError

    def copy_rows(self, old: "Rule", rows: int, sources: Sequence[int | None]) -> None:
        """Take over rows from a rule of another height, as `egd._state.copy_rows` does."""
        copy_rows({"rule": old}, rows, {"rule": self}, sources)

    def follow(self, updater: Any) -> None:
        """Take note that the next steps are those of ``updater``."""


@kernel
def shrunk_linearly(weight: float, l1: float, l2: float) -> float:
    """Return a weight after ``d|w|/dt = -(l1 + l2*|w|)`` has run for a unit of time, or to 0."""
    size = abs(weight) - l1
    if l2 > 0.0:
        size = abs(weight) * math.exp(-l2) + l1 * (math.expm1(-l2) / l2)
    return math.copysign(size, weight) if size > 0.0 else 0.0


def split(value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the halves that an additive rule reports."""
    return np.maximum(value, 0.0), np.maximum(-value, 0.0)


def refuse_negative(value: np.ndarray) -> None:
    if (value < 0).any():
        raise ValueError(f"value must not be negative with signed=False, got {value.min()}")


def logarithm(value: np.ndarray) -> np.ndarray:
    """Return the log-weights of an unsigned rule. Zero becomes tiny, so that it can grow again."""
    return np.log(np.maximum(value, np.finfo(np.float64).tiny))
