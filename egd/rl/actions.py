"""The actions that an agent or an environment has: numbered, several numbers, or continuous."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from egd import _checks
from egd._types import Flags, Floats, Integers, Settings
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
    def n_outputs(self) -> int:
        return self.n

    @property
    def counts(self) -> Integers:
        return np.array([self.n])

    def index(self, action: object, name: str = "action") -> int:
        """Check an action, and return its place among them."""
        index = (action if type(action) is int else _checks.integer(action, name)) - self.start
        if not 0 <= index < self.n:
            raise IndexError(
                f"{name} must be in [{self.start}, {self.start + self.n}), got {action}"
            )
        return index

    def indices(self, actions: ArrayLike, name: str, needed: Flags) -> Integers:
        """Like `index`, for each row of a batch. Where it is not ``needed``, anything gives -1."""
        array = np.asarray(actions)
        if array.shape != needed.shape:
            raise ValueError(f"{name} must have shape {needed.shape}, got {array.shape}")
        used, numbers = array[needed], np.full(len(needed), self.start - 1.0)
        numbers[needed] = _checks.real_array(used.tolist() if used.dtype == object else used, name)
        if (fractional := numbers != np.floor(numbers)).any():
            row = fractional.argmax()
            raise TypeError(f"{name} must be integers, got {numbers[row]} in row {row}")
        low, high = self.start, self.start + self.n
        if (outside := needed & ((numbers < low) | (numbers >= high))).any():
            found = f"{numbers[outside][0]:g} in row {outside.argmax()}"
            raise IndexError(f"{name} must be in [{low}, {high}), got {found}")
        return numbers.astype(np.int64) - self.start

    def plain(self) -> int | range:
        return range(self.start, self.start + self.n) if self.start else self.n

    def __repr__(self) -> str:
        return repr(self.plain())


@register
class MultipleActions:
    """The arrays of one shape whose entries are each numbered, as in a ``MultiDiscrete`` space."""

    def __init__(self, nvec: ArrayLike, start: ArrayLike = 0, dtype: str = "int64") -> None:
        self.nvec = _checks.integers(nvec, "actions.nvec").copy()
        self.shape, self.dtype, self.counts = self.nvec.shape, np.dtype(dtype), self.nvec.ravel()
        self.start = np.broadcast_to(_checks.integers(start, "actions.start"), self.shape).copy()
        if not self.nvec.size or self.nvec.min() < 1:
            raise ValueError(f"actions must have a choice in each dimension, got {nvec}")
        self.n_outputs = sum(self.counts.tolist())

    def plain(self) -> Self:
        return self

    def shaped(self, indices: Floats) -> Integers:
        """Return a new action, as a user or an environment gets it."""
        return np.array(indices.astype(np.int64).reshape(self.shape) + self.start, self.dtype)

    def index(self, action: object) -> Integers:
        """Check an action, and return each entry's place in its dimension."""
        array = _checks.integers(action, "action")
        if array.shape != self.shape:
            raise ValueError(f"action must have shape {self.shape}, got {array.shape}")
        indices = (array - self.start).ravel()
        if ((indices < 0) | (indices >= self.counts)).any():
            raise IndexError(f"action must be in {self!r}, got {array.tolist()}")
        return indices

    def _saved(self) -> Settings:
        return {"nvec": self.nvec.tolist(), "start": self.start.tolist(), "dtype": self.dtype.name}

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        return cls(**saved)

    def __repr__(self) -> str:
        start = f", start={self.start.tolist()}" if self.start.any() else ""
        return f"MultiDiscrete({self.nvec.tolist()}{start})"


@register
class ContinuousActions:
    """The arrays of one shape between two bounds, in the bounds' type if that is a short float."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        lows, highs = _checks.real_array(low, "actions"), _checks.real_array(high, "actions")
        if lows.shape != highs.shape and lows.ndim and highs.ndim:
            raise ValueError(
                f"the bounds of actions must have one shape, got {lows.shape} and {highs.shape}"
            )
        short = lows.dtype == highs.dtype and lows.dtype in (np.float16, np.float32)
        self.dtype = lows.dtype if short else np.dtype(np.float64)
        lows, highs = np.broadcast_arrays(lows, highs)
        self.shape = lows.shape
        self.low, self.high = lows.astype(float).ravel(), highs.astype(float).ravel()
        endless = ~(np.maximum(abs(self.low), abs(self.high)) < np.finfo(np.float32).max)
        if endless.any() or not lows.size:
            raise ValueError(
                f"actions must have finite bounds, got {low} and {high}: pass a pair (low, high) "
                "of the range to act in"
            )
        if (self.low > self.high).any():
            raise ValueError(f"actions is a pair (low, high): low must be below high, got {self}")
        self.slack = ROUNDING * 0.5 * (self.high - self.low)

    @property
    def n_outputs(self) -> int:
        return 2 * len(self.low)

    def plain(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        return self.shaped(self.low), self.shaped(self.high)

    def shaped(self, flat: Floats) -> NDArray[np.floating]:
        """Return a new action, as a user or an environment gets it."""
        return flat.astype(self.dtype).reshape(self.shape)

    def flat(self, action: object) -> Floats:
        """Check the shape of an action, and return it as a new float64 vector."""
        array = _checks.floats(action, "action")
        if array.shape != self.shape and not (array.ndim <= 1 == array.size == len(self.low)):
            raise ValueError(f"action must have shape {self.shape}, got {array.shape}")
        return array.flatten()

    def inside(self, action: object) -> Floats:
        """Like `flat`, for an action that must be within the bounds."""
        vector = self.flat(action)
        if ((vector < self.low - self.slack) | (vector > self.high + self.slack)).any():
            raise ValueError(f"action must be within {self!r}, got {vector.tolist()}")
        return vector

    def _saved(self) -> Settings:
        low, high = self.plain()
        return {"low": low.tolist(), "high": high.tolist(), "dtype": self.dtype.name}

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        return cls(np.array(saved["low"], saved["dtype"]), np.array(saved["high"], saved["dtype"]))

    def __repr__(self) -> str:
        return repr(tuple(bound.tolist() for bound in self.plain()))


Actions: TypeAlias = NumberedActions | MultipleActions | ContinuousActions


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
        dtype = np.dtype(getattr(given, "dtype", np.int64))
        return MultipleActions(given.nvec, getattr(given, "start", 0), dtype.name)
    if is_box(given):
        return ContinuousActions(given.low, given.high)
    if isinstance(given, tuple | list | np.ndarray) and np.iterable(given) and len(given) == 2:
        box = ContinuousActions(*given)
        box.shape = box.shape or (1,)
        if not box.slack.any():
            raise ValueError(f"actions is a pair (low, high): low must be below high, got {given}")
        return box
    raise TypeError(
        "actions must be a count, a pair (low, high), a Discrete, a MultiDiscrete or a Box of "
        f"floats, got {given!r}"
    )


def joined(mask: ArrayLike) -> ArrayLike:
    """Put the masks of several dimensions end to end, if they come in a tuple as Gymnasium's do."""
    if isinstance(mask, tuple) and mask and not np.isscalar(mask[0]):
        return np.hstack([joined(part) for part in mask])
    return mask


def is_discrete(space: Space) -> bool:
    return hasattr(space, "n") and getattr(space, "shape", ()) == ()


def is_box(space: Space) -> bool:
    kind = np.dtype(getattr(space, "dtype", float)).kind
    return hasattr(space, "low") and hasattr(space, "high") and kind == "f"


def check_fit(own: Actions, space: Space) -> int:
    """Raise unless an environment takes all of an agent's actions.

    Return what to add to the agent's numbers, so that they start where the environment's do.
    """
    if isinstance(own, ContinuousActions):
        if not is_box(space):
            raise TypeError(f"the agent's actions are continuous, but env's are {space!r}")
        if (own.shape or (1,)) != (tuple(space.shape) or (1,)):
            raise ValueError(
                f"the agent's actions have shape {own.shape}, but env's have {space.shape}"
            )
        low, high = np.ravel(space.low), np.ravel(space.high)
        if not ((low <= own.low + own.slack) & (own.high - own.slack <= high)).all():
            raise ValueError(
                f"the agent's actions, {own}, go beyond env's, {low.tolist(), high.tolist()}"
            )
    elif isinstance(own, MultipleActions):
        if not hasattr(space, "nvec") or repr(actions_of(space)) != repr(own):
            raise ValueError(f"the agent's actions are {own}, but env's are {space!r}")
    elif not is_discrete(space):
        raise TypeError(
            f"env's actions must be Discrete for this learner, got {space!r}: continuous or "
            "multiple ones need an ActorCritic that is given them; a TD learner can follow a "
            "policy="
        )
    elif space.n != own.n:
        raise ValueError(f"n_actions is {own.n}, but env has {space.n} actions")
    else:
        return int(getattr(space, "start", 0)) - own.start
    return 0
