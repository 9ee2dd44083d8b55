"""Tabular states."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from egd import _checks
from egd.features.coder import IndexCoder, Setting
from egd.features.encoder import Encoder, Kind, strides_of
from egd.features.spaces import Space, parts_of
from egd.storage.registry import register


@register
class OneHot(IndexCoder):
    """One feature for each discrete state, which makes a learner tabular.

    Parameters
    ----------
    n : int or sequence of int
        The number of states; or, for states that are tuples, the number of values of each part.
    start : int or sequence of int
        The smallest value of a state, or of each part.

    Examples
    --------
    >>> import egd
    >>> egd.OneHot(5)(3)
    array([3])
    >>> egd.OneHot((4, 3))((2, 1))
    array([7])
    """

    n, start = Setting(), Setting()
    _size_advice = "Stack a OneHot for each part of the state, or hash the states with Hashed"

    def __init__(self, n: int | Sequence[int], *, start: int | Sequence[int] = 0) -> None:
        sizes, starts = _checks.integers(n, "n"), _checks.integers(start, "start")
        if sizes.ndim > 1 or not sizes.size or (sizes < 1).any():
            raise ValueError(f"n must be a positive integer or a sequence of them, got {n}")
        if starts.shape not in ((), sizes.shape):
            raise ValueError(f"start must be one integer, or one for each of n, got {start}")
        self._settings = {"n": sizes.tolist(), "start": starts.tolist()}
        self._starts, self._sizes = np.full(sizes.size, starts), sizes.flatten()
        self._n_features = math.prod(self._sizes.tolist())
        _checks.fits_in_memory(self._n_features, 8, "the table of states", self._size_advice)
        strides = strides_of(self._sizes.tolist())
        axes = {"low": self._starts, "count": self._sizes, "stride": strides}
        self._encoder = Encoder.leaf(Kind.ONE_HOT, axes, n_active=1, tilings=1)
        self._n_inputs, self._n_active = sizes.size, 1

    @classmethod
    def from_space(cls, space: Space) -> Self:
        """Build a coder for a discrete Gymnasium space.

        Parameters
        ----------
        space : gymnasium.Space
            A ``Discrete``, a ``MultiDiscrete``, or a ``Tuple`` of ``Discrete``.

        Returns
        -------
        OneHot
            The coder.
        """
        if hasattr(space, "nvec"):
            return cls(space.nvec, start=space.start)
        nested = parts_of(space) if isinstance(getattr(space, "spaces", None), tuple) else {}
        parts = list(nested.values()) or [space]
        if not all(hasattr(part, "n") and hasattr(part, "start") for part in parts):
            raise TypeError(
                f"space must be Discrete, MultiDiscrete or a Tuple of Discrete, got {space!r}; "
                "for a Box use TileCoder.from_space, and for a mixture, Stack.from_space"
            )
        if nested:
            return cls([part.n for part in parts], start=[part.start for part in parts])
        return cls(space.n, start=space.start)

    def _check(self, states: np.ndarray, name: str) -> None:
        super()._check(states, name)
        starts, stops = self._starts, self._starts + self._sizes
        for *row, d in np.argwhere((states < starts) | (states >= stops) | (states % 1 != 0))[:1]:
            part, name = states[*row, d], f"row {row[0]} of {name}" if row else name
            if part % 1:
                raise TypeError(f"{name} must be an integer state, got {part}")
            raise IndexError(f"{name} must be in [{starts[d]}, {stops[d]}), got {int(part)}")

    def __repr__(self) -> str:
        n, start = self._settings.values()
        return f"OneHot({n}, start={start})" if np.any(start) else f"OneHot({n})"
