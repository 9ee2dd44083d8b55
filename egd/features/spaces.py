"""The bounds and the parts of a state, given outright or by a Gymnasium space."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._types import Floats

Space: TypeAlias = Any  # of Gymnasium, which we never import


def each(array: np.ndarray, name: str, dimensions: int) -> np.ndarray:
    if array.shape not in ((), (dimensions,)):
        raise ValueError(
            f"{name} must be one value, or one for each of {dimensions} dimensions, "
            f"got shape {array.shape}"
        )
    return np.broadcast_to(array, dimensions)


def bounds(low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    lows, highs = _checks.floats(low, "low"), _checks.floats(high, "high")
    dimensions = max(lows.size, highs.size, 1)
    lows, highs = each(lows, "low", dimensions), each(highs, "high", dimensions)
    for d, (a, b) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        if not 0 < b - a < math.inf:
            raise ValueError(
                f"low must be below high, by a finite amount, got {a} and {b} in dimension {d}"
            )
    return lows, highs


def space_bounds(
    space: Space, low: ArrayLike | None, high: ArrayLike | None, name: str = "space"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of a ``Box``, or those given in their place."""
    if not (hasattr(space, "low") and hasattr(space, "high")):
        raise TypeError(
            f"space must be a Box, got {space!r}; for discrete states use OneHot.from_space, "
            "and for a Dict or a mixed Tuple, Stack.from_space"
        )
    if np.ndim(space.low) > 1:
        raise ValueError(
            f"{name} must have one axis, got {np.shape(space.low)}: flatten it, "
            "or use egd.RandomTiles.from_env(env)"
        )
    found, unbounded = [], np.zeros(np.size(space.low), bool)
    for end, given, flags in (("low", low, "bounded_below"), ("high", high, "bounded_above")):
        own = np.ravel(getattr(space, end))
        bound = each(_checks.real_array(own if given is None else given, end), end, len(own))
        # An integer Box holds the end of its dtype in place of infinity, and keeps a flag.
        endless = ~np.ravel(getattr(space, flags, True))
        if own.dtype.kind in "iu" and own.itemsize >= 4:
            endless = endless | (abs(own.astype(float)) >= float(np.iinfo(own.dtype).max))
        unbounded |= endless & (bound == own)
        unbounded |= abs(bound.astype(float)) >= np.finfo(np.float32).max
        found.append(bound)
    if unbounded.any():
        raise ValueError(
            f"{name} is unbounded in dimensions {np.flatnonzero(unbounded).tolist()}: "
            "use egd.RandomTiles.from_env(env), which needs no bounds, "
            "or pass finite low= and high="
        )
    return found[0], found[1]


def parts_of(space: Space) -> Mapping[Any, Space]:
    """Return the parts of a ``Dict`` or a ``Tuple`` by their keys. Other spaces have none."""
    parts = getattr(space, "spaces", {})
    if any(base.__name__ == "OneOf" for base in type(space).__mro__):  # it holds just one of them
        return {}
    return parts if isinstance(parts, Mapping) else dict(enumerate(parts))
