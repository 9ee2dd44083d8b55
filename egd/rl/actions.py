"""The actions that a learner or an environment has: numbered ones, or a box of continuous ones."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from egd import _checks
from egd.features.boxes import bounds
from egd.storage.registry import register

ROUNDING = 1e-6  # of half a range: an action this near to a bound is at it, as after a cast


@register
@dataclass(frozen=True)
class NumberedActions:
    """The integers from ``start`` on, of which there are ``n``."""

    n: int
    start: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", _checks.integer(self.n, "actions", 1))
        object.__setattr__(self, "start", _checks.integer(self.start, "actions.start"))

    def index(self, action: Any) -> int:
        """Check an action, and return its place among them."""
        index = (action if type(action) is int else _checks.integer(action, "action")) - self.start
        if not 0 <= index < self.n:
            raise IndexError(
                f"action must be in [{self.start}, {self.start + self.n}), got {action}"
            )
        return index

    def plain(self) -> int | range:
        return range(self.start, self.start + self.n) if self.start else self.n

    def __repr__(self) -> str:
        return repr(self.plain())


@register
class ContinuousActions:
    """The arrays of one shape between two bounds. They are float32 if both bounds are."""

    def __init__(self, low: Any, high: Any) -> None:
        given = _checks.real_array(low, "actions"), _checks.real_array(high, "actions")
        single = given[0].dtype == given[1].dtype == np.float32
        if given[0].shape != given[1].shape and given[0].ndim and given[1].ndim:
            raise ValueError(
                f"the bounds of actions must have one shape, got {given[0].shape} "
                f"and {given[1].shape}"
            )
        lows, highs = (np.array(bound, float, ndmin=1) for bound in np.broadcast_arrays(*given))
        endless = ~(np.maximum(abs(lows), abs(highs)) < np.finfo(np.float32).max)
        if endless.any() or not lows.size:
            raise ValueError(
                f"actions must have finite bounds, got {low} and {high}: pass a pair (low, high) "
                "of the range to act in"
            )
        self.shape, self.dtype = lows.shape, np.dtype(np.float32 if single else np.float64)
        try:
            self.low, self.high = map(np.array, bounds(lows.ravel(), highs.ravel()))
        except ValueError as error:
            raise ValueError(f"actions is a pair (low, high), and {error}") from None
        self.slack = ROUNDING * 0.5 * (self.high - self.low)

    def plain(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shaped(self.low), self.shaped(self.high)

    def shaped(self, flat: np.ndarray) -> np.ndarray:
        """Return a new action, as a user or an environment gets it."""
        return flat.astype(self.dtype).reshape(self.shape)

    def flat(self, action: Any) -> np.ndarray:
        """Check the shape of an action, and return it as a new float64 vector."""
        array = _checks.floats(action, "action")
        if array.shape != self.shape and not (array.ndim == 0 and math.prod(self.shape) == 1):
            raise ValueError(f"action must have shape {self.shape}, got {array.shape}")
        return array.flatten()

    def inside(self, action: Any) -> np.ndarray:
        """Like `flat`, for an action that must be within the bounds."""
        vector = self.flat(action)
        if ((vector < self.low - self.slack) | (vector > self.high + self.slack)).any():
            raise ValueError(f"action must be within {self!r}, got {vector.tolist()}")
        return vector

    def are_within(self, low: np.ndarray, high: np.ndarray) -> bool:
        return bool(((low <= self.low + self.slack) & (self.high - self.slack <= high)).all())

    def _saved(self) -> dict[str, Any]:
        low, high = self.plain()
        return {"low": low.tolist(), "high": high.tolist(), "single": self.dtype == np.float32}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> "ContinuousActions":
        dtype = np.float32 if saved["single"] else np.float64
        return cls(np.array(saved["low"], dtype), np.array(saved["high"], dtype))

    def __repr__(self) -> str:
        return repr(tuple(bound.tolist() for bound in self.plain()))


Actions: TypeAlias = NumberedActions | ContinuousActions


def actions_of(given: Any, name: str = "actions") -> Actions:
    """Read a count, a range, a pair of bounds, or Gymnasium's ``Discrete`` or ``Box``."""
    if isinstance(given, Actions):
        return given
    if isinstance(given, int | np.integer):
        return NumberedActions(given)  # type: ignore[arg-type]
    if isinstance(given, range) and given.step == 1:
        return NumberedActions(len(given), given.start)
    if is_discrete(given):
        return NumberedActions(given.n, getattr(given, "start", 0))
    if is_box(given):
        return ContinuousActions(given.low, given.high)
    if isinstance(given, tuple | list | np.ndarray) and np.iterable(given) and len(given) == 2:
        return ContinuousActions(*given)
    raise TypeError(
        f"{name} must be a count, a pair (low, high), a Discrete or a Box of floats, got {given!r}"
    )


@contextlib.contextmanager
def masked(
    allowed: np.ndarray, lock: Any, mask: Any, name: str, may_be_empty: bool = False
) -> Iterator[np.ndarray]:
    """Hold a learner's lock and allow only the actions of a mask, until the block ends."""
    array = _checks.real_array(mask, name)
    if array.shape != allowed.shape:
        raise ValueError(f"{name} must have shape {allowed.shape}, got {array.shape}")
    flags = set(array.tolist())
    if not flags <= {0, 1}:
        raise ValueError(f"{name} must hold True or False, got {(flags - {0, 1}).pop()}")
    if 1 not in flags and not may_be_empty:
        raise ValueError(f"{name} must allow at least one action, got {array.tolist()}")
    with lock:
        try:
            allowed[:] = array if 1 in flags else True
            yield allowed
        finally:
            allowed[:] = True


def is_discrete(space: Any) -> bool:
    return hasattr(space, "n") and getattr(space, "shape", ()) == ()


def is_box(space: Any) -> bool:
    kind = np.dtype(getattr(space, "dtype", float)).kind
    return hasattr(space, "low") and hasattr(space, "high") and kind == "f"
