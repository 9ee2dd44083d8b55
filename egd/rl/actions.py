"""The actions that an agent or an environment has: numbered, several numbers, or continuous.

Each kind turns a user's action into the numbers that a kernel takes, with ``checked``.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike, NDArray

from egd import _checks
from egd._types import Floats, Integers, Settings
from egd.storage.registry import register

Space: TypeAlias = Any  # one of Gymnasium's, which is known by its attributes, or a plain form
Action: TypeAlias = Any  # an integer or an array, as the space has it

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

    @property
    def counts(self) -> tuple[int, ...]:
        return (self.n,)

    def plain(self) -> int | range:
        return range(self.start, self.start + self.n) if self.start else self.n

    def checked(self, action: object, name: str = "action") -> int:
        index = (action if type(action) is int else _checks.integer(action, name)) - self.start
        if not 0 <= index < self.n:
            raise IndexError(
                f"{name} must be in [{self.start}, {self.start + self.n}), got {action}"
            )
        return index

    def __repr__(self) -> str:
        return repr(self.plain())


@register
@dataclass(frozen=True)
class MultipleActions:
    """The arrays of one shape whose entries are each numbered, as in a ``MultiDiscrete`` space."""

    counts: tuple[int, ...]
    starts: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: str

    def __post_init__(self) -> None:
        is_whole = len(self.counts) == len(self.starts) == math.prod(self.shape)
        if not is_whole or min(self.counts, default=0) < 1:
            raise ValueError(f"actions must have a choice in each dimension, got {self.counts}")

    def plain(self) -> Self:
        return self

    def shaped(self, indices: Floats) -> Integers:
        return (indices + self.starts).astype(self.dtype).reshape(self.shape)

    def checked(self, action: object) -> Integers:
        indices = _flat(_checks.integers(action, "action"), self.shape) - self.starts
        if ((indices < 0) | (indices >= self.counts)).any():
            raise IndexError(f"action must be in {self}, got {action}")
        return indices


@register
class ContinuousActions:
    """The arrays of one shape between two bounds, in the bounds' type if that is a short float."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        lows, highs = _checks.real_array(low, "actions"), _checks.real_array(high, "actions")
        if lows.shape != highs.shape and lows.ndim and highs.ndim:
            raise ValueError(f"the bounds of actions must have one shape, got {low!r}, {high!r}")
        short = lows.dtype == highs.dtype and lows.dtype in (np.float16, np.float32)
        self.dtype = lows.dtype if short else np.dtype(np.float64)
        bounds = np.array(np.broadcast_arrays(lows, highs), float)
        if not (bounds.size and (abs(bounds) < np.finfo(np.float32).max).all()):
            raise ValueError(f"actions must have finite bounds, got {low!r}, {high!r}")
        self.shape, (self.low, self.high) = bounds.shape[1:], bounds.reshape(2, -1)
        if (self.low > self.high).any():
            raise ValueError(f"actions is a pair (low, high): low must be below high, got {self}")

    def plain(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        return self.shaped(self.low), self.shaped(self.high)

    def shaped(self, flat: Floats) -> NDArray[np.floating]:
        return flat.astype(self.dtype).reshape(self.shape)

    def checked(self, action: Action) -> list[float]:
        """It compares lists, since NumPy's comparisons would take longer than a step."""
        if type(action) is not ndarray or action.dtype.kind != "f":
            action = _checks.floats(action, "action")
        numbers, (least, most) = _flat(action, self.shape).tolist(), self._limits
        if not (all(map(operator.le, least, numbers)) and all(map(operator.le, numbers, most))):
            raise ValueError(f"action must be finite and within {self}, got {numbers}")
        return numbers

    @functools.cached_property
    def _limits(self) -> tuple[list[float], list[float]]:
        slack = ROUNDING * 0.5 * (self.high - self.low)
        return (self.low - slack).tolist(), (self.high + slack).tolist()

    def _saved(self) -> Settings:
        low, high = self.plain()
        return {"low": low.tolist(), "high": high.tolist(), "dtype": self.dtype.name}

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        return cls(np.array(saved["low"], saved["dtype"]), np.array(saved["high"], saved["dtype"]))

    def __repr__(self) -> str:
        return repr(tuple(bound.tolist() for bound in self.plain()))


Actions: TypeAlias = NumberedActions | MultipleActions | ContinuousActions


def _flat(action: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if action.shape != shape and not (action.ndim <= 1 == action.size == math.prod(shape)):
        raise ValueError(f"action must have shape {shape}, got {action.shape}")
    return action.ravel()


def actions_of(given: Space) -> Actions:
    """Read a count, a range, a pair of bounds, or a space."""
    if isinstance(given, Actions):
        return given
    if isinstance(given, int | np.integer):
        return NumberedActions(given)  # type: ignore[arg-type]
    if isinstance(given, range) and given.step == 1:
        return NumberedActions(len(given), given.start)
    if is_discrete(given):
        return NumberedActions(given.n, getattr(given, "start", 0))
    if hasattr(given, "nvec"):
        table = np.array(np.broadcast_arrays(given.nvec, getattr(given, "start", 0)), np.int64)
        counts, starts = map(tuple, table.reshape(2, -1).tolist())
        return MultipleActions(counts, starts, table.shape[1:], np.dtype(given.dtype).name)
    if _is_box(given):
        return ContinuousActions(given.low, given.high)
    if isinstance(given, tuple | list | np.ndarray) and np.iterable(given) and len(given) == 2:
        box = ContinuousActions(*given)
        box.shape = box.shape or (1,)
        return box
    raise TypeError(
        "actions must be a count, a pair (low, high), a Discrete, a MultiDiscrete or a Box of "
        f"floats, got {given!r}"
    )


def is_discrete(space: Space) -> bool:
    return hasattr(space, "n") and getattr(space, "shape", ()) == ()


def _is_box(space: Space) -> bool:
    kind = np.dtype(getattr(space, "dtype", float)).kind
    return hasattr(space, "low") and hasattr(space, "high") and kind == "f"


def check_fit(own: Actions, space: Space) -> int:
    """Raise unless an environment takes all of an agent's actions.

    Return what to add to the agent's numbers, so that they start where the environment's do.
    """
    if isinstance(own, NumberedActions) and is_discrete(space):
        if space.n != own.n:
            raise ValueError(f"n_actions is {own.n}, but env has {space.n} actions")
        return int(getattr(space, "start", 0)) - own.start
    if isinstance(own, ContinuousActions) and _is_box(space):
        slack = ROUNDING * 0.5 * (own.high - own.low)
        if (own.shape or (1,)) != (tuple(space.shape) or (1,)):
            raise ValueError(f"the agent's actions have shape {own.shape}, env's {space.shape}")
        if np.any([np.ravel(space.low) - own.low, own.high - np.ravel(space.high)] > slack):
            raise ValueError(f"the agent's actions, {own}, go beyond env's, {space!r}")
    elif not (hasattr(space, "nvec") and actions_of(space) == own):
        raise TypeError(
            f"the agent's actions are {own}, but env's are {space!r}. Discrete ones suit Sarsa; "
            "continuous or multiple ones need an ActorCritic that is given them"
        )
    return 0


def n_outputs(actions: Actions) -> int:
    """Count the values or logits of numbered actions, or the means and spreads of others."""
    return 2 * len(actions.low) if isinstance(actions, ContinuousActions) else sum(actions.counts)


def joined(mask: ArrayLike) -> ArrayLike:
    """Put the masks of several dimensions end to end, if they come in a tuple as Gymnasium's do."""
    if isinstance(mask, tuple) and mask and not np.isscalar(mask[0]):
        return np.hstack([joined(part) for part in mask])
    return mask
