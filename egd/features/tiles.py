"""Tile coding."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random
from egd._types import Settings
from egd.features.coder import IndexCoder, Setting
from egd.features.encoder import Encoder, Kind, strides_of
from egd.features.names import warn
from egd.features.spaces import Space, bounds, each, space_bounds
from egd.storage.registry import register

_MOST_TILINGS = 2**20  # their offsets take memory, however small a hashed table is
_TOO_MANY_TILES = 10**7  # for most of them ever to be visited


@register
class TileCoder(IndexCoder):
    """Cover a box with overlapping grids, and code a state by the tile it is in on each.

    For many dimensions, or where there are no bounds, use `RandomTiles`.

    Call it with one state to get ``tilings`` indices. Inputs beyond the bounds are clipped,
    except in a dimension that wraps.

    Parameters
    ----------
    low, high : float or array_like
        The bounds of each dimension.
    tiles : int or sequence of int
        Tiles across each dimension. A grid has one more, to cover its offset, unless it wraps.
    tilings : int
        The number of grids. A power of two suits the asymmetric offsets best.
    offsets : {"asymmetric", "random"}
        Displace successive grids by 1, 3, 5, ... times ``1/tilings`` of a tile along the
        successive dimensions, or at random.
    wrap : bool or sequence of bool
        Whether a dimension is periodic, as an angle is.
    size : int, optional
        Hash the tiles into this many features. Tiles that collide share a weight.
    seed : int, optional
        For random offsets.

    Examples
    --------
    >>> import egd
    >>> coder = egd.TileCoder(low=[0, 0], high=[1, 1], tiles=4, tilings=2)
    >>> coder.n_features
    50
    >>> coder([0.3, 0.9])
    array([ 8, 34])
    """

    _encoder: Encoder
    low, high, tiles, tilings, offsets, wrap, size, seed = (Setting() for _ in range(8))
    _size_advice = (
        "use fewer tiles, Stack grids of a few dimensions each, hash them with size=, "
        "or use egd.RandomTiles"
    )

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        tiles: ArrayLike = 8,
        tilings: int = 8,
        offsets: Literal["asymmetric", "random"] = "asymmetric",
        wrap: ArrayLike = False,
        size: int | None = None,
        seed: int | None = None,
    ) -> None:
        lows, highs = bounds(low, high)
        dimensions = len(lows)
        counts = each(_checks.integers(tiles, "tiles"), "tiles", dimensions)
        if (counts < 1).any() or (counts > _checks.MAX_WEIGHTS).any():
            raise ValueError(f"tiles must be from 1 to {_checks.MAX_WEIGHTS}, got {tiles!r}")
        given = each(_checks.real_array(wrap, "wrap"), "wrap", dimensions)
        wraps = np.array([_checks.flag(item, "wrap") for item in given])
        tilings = _checks.integer(tilings, "tilings", 1, _MOST_TILINGS)
        _checks.choice(offsets, "offsets", ("asymmetric", "random"))
        rng = _random.generator(seed)

        if size is None:
            sides = (counts + ~wraps).tolist()
            self._n_features = tilings * math.prod(sides)
            _checks.fits_in_memory(self._n_features, 8, "the table of tiles", self._size_advice)
            strides = np.array([*strides_of(sides), math.prod(sides)])
        else:
            self._n_features = size = _checks.integer(size, "size", 1, _checks.MAX_WEIGHTS)
            counter = np.arange(1, dimensions + 2, dtype=np.uint64) * _random.GOLDEN
            strides = np.asarray(_random.scramble(counter)).view(np.int64) | 1  # type: ignore[arg-type]
        if offsets == "random":
            shifts = rng.random((dimensions, tilings))
        else:
            shifts = np.outer(2 * np.arange(dimensions) + 1, np.arange(tilings)) % tilings / tilings

        axes = {"low": lows, "width": highs - lows, "count": counts, "wraps": wraps}
        axes |= {"stride": strides[:-1], "first_offset": tilings * np.arange(dimensions)}
        leaf = {"n_active": tilings, "tilings": tilings, "stride": strides[-1]}
        kind = Kind.TILES if size is None else Kind.HASHED_TILES
        self._encoder = Encoder.leaf(kind, axes, shifts, buckets=self._n_features, **leaf)
        self._n_inputs, self._n_active = dimensions, tilings
        self._settings = {
            "low": lows.tolist(),
            "high": highs.tolist(),
            "tiles": np.asarray(tiles).tolist(),
            "tilings": tilings,
            "offsets": offsets,
            "wrap": wraps.tolist() if np.ndim(wrap) else bool(wraps[0]),
            "size": size,
            "seed": _random.plain(seed),
        }

    @classmethod
    def from_space(
        cls,
        space: Space,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        **settings: Any,  # noqa: ANN401
    ) -> Self:
        """Build a coder for a Gymnasium ``Box``.

        Parameters
        ----------
        space : gymnasium.spaces.Box
            The observation space.
        low, high : array_like, optional
            Bounds in place of the space's own. They are required where it is unbounded.
        **settings
            The other arguments of `TileCoder`.

        Returns
        -------
        TileCoder
            The coder.
        """
        coder = cls(*space_bounds(space, low, high), **settings)
        if coder._n_features > _TOO_MANY_TILES and settings.get("size") is None:
            warn(
                f"one grid over {coder._n_inputs} dimensions has {coder._n_features:,} tiles, and "
                f"a learner will visit few of them twice: {coder._size_advice}. "
                "Stack.from_space makes a grid for each dimension"
            )
        return coder

    def _saved(self) -> Settings:
        shifts = self._encoder.offsets.reshape(-1, self._n_active)
        return self._settings | {"shifts": shifts.tolist()}

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        shifts = _checks.floats(saved.pop("shifts"), "its tile offsets")
        if not ((shifts >= 0) & (shifts < 1)).all():  # any other would index outside the table
            raise ValueError("its tile offsets are not all in [0, 1)")
        if shifts.shape != (np.size(saved["low"]), saved["tilings"]):
            raise ValueError(f"its tile offsets, of shape {shifts.shape}, are not as it declares")
        coder = cls(**saved)
        coder._encoder.offsets[:] = shifts.ravel()
        return coder

    def __repr__(self) -> str:
        hidden = ("offsets", "asymmetric"), ("wrap", False), ("size", None), ("seed", None)
        shown = (f"{k}={v!r}" for k, v in self._settings.items() if (k, v) not in hidden)
        return f"TileCoder({', '.join(shown)})"
