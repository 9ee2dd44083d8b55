"""The parts of a `Stack` for a Gymnasium space."""

from collections.abc import Callable, Mapping

import numpy as np

from egd._types import Settings
from egd.features.boxes import Space, space_bounds, tuple_parts
from egd.features.coder import Coder
from egd.features.one_hot import OneHot
from egd.features.tiles import TileCoder

_MOST_JOINT = 4  # dimensions of one grid: by default it has 52,488 tiles, and 9 times that for 5

Pairs = list[tuple[Coder, str | int | list[str | int]]]


def parts_of(space: Space, stack: Callable[[Pairs], Coder], settings: Settings, name: str) -> Pairs:
    """Return pairs of a coder and a key. ``stack`` joins those of an inner space."""
    inner = getattr(space, "spaces", None)
    if isinstance(inner, Mapping) or tuple_parts(space):
        parts: Pairs = []
        for key, part in inner.items() if isinstance(inner, Mapping) else enumerate(inner or ()):
            own = parts_of(part, stack, settings, f"{name}[{key!r}]")
            whole = len(own) == 1 and not hasattr(part, "spaces")
            parts.append((own[0][0] if whole else stack(own), key))
        return parts
    if np.ndim(getattr(space, "nvec", ())) == 1 and hasattr(space, "nvec"):
        pairs = enumerate(zip(space.nvec, space.start, strict=True))
        return [(OneHot(n, start=start), [d]) for d, (n, start) in pairs]
    if hasattr(space, "n") and hasattr(space, "start"):
        return [(OneHot.from_space(space), [0])]
    if hasattr(space, "n") and len(space.shape) == 1:  # MultiBinary
        return [(OneHot(2), [d]) for d in range(space.shape[0])]
    if not hasattr(space, "low"):
        raise TypeError(f"{name} must be a Dict, a Tuple, a Box or discrete, got {space!r}")
    tiling = dict(settings)
    try:
        lows, highs = space_bounds(space, tiling.pop("low", None), tiling.pop("high", None))
    except ValueError as error:
        if name == "space":
            raise
        raise ValueError(f"give {name} a coder yourself, in Stack([...]): its {error}") from None
    groups = np.arange(len(lows)).reshape((1, -1) if len(lows) <= _MOST_JOINT else (-1, 1))
    return [(TileCoder(lows[group], highs[group], **tiling), group.tolist()) for group in groups]
