"""One sparse example."""

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._types import Floats, Integers


class Sparse:
    """One sparse feature vector. A learner's step on it costs O(its entries).

    Parameters
    ----------
    indices : array_like of int
        The active features, in any order. Repeated ones add.
    values : array_like, optional
        Their values, 1 by default.

    Examples
    --------
    >>> import egd
    >>> model = egd.LinearRegressor(1_000_000, egd.GD(0.5), fit_intercept=False)
    >>> _ = model.learn(egd.Sparse([7, 999_999], [1.0, 2.0]), 1.0)
    >>> model.predict(egd.Sparse([999_999]))
    1.0
    """

    __slots__ = ("_indices", "_values")

    def __init__(self, indices: ArrayLike, values: ArrayLike | None = None) -> None:
        self._indices = _checks.integers(indices, "indices").copy()
        if self._indices.ndim != 1:
            raise ValueError(f"indices must have one axis, got shape {self._indices.shape}")
        if values is None:
            self._values = np.ones(len(self._indices))
        else:
            self._values = _checks.floats(values, "values").copy()
        if self._values.shape != self._indices.shape:
            raise ValueError(
                f"values must have the shape of indices, {self._indices.shape}, "
                f"got {self._values.shape}"
            )
        self._indices.flags.writeable = self._values.flags.writeable = False

    @property
    def indices(self) -> Integers:
        """The active features, read-only."""
        return self._indices

    @property
    def values(self) -> Floats:
        """Their values, read-only."""
        return self._values

    def __repr__(self) -> str:
        return f"Sparse({self._indices.tolist()}, {self._values.tolist()})"


def as_sparse(active: ArrayLike | Sparse, name: str) -> Sparse:
    """Return what a user's own features gave for the input ``name``."""
    try:
        return active if isinstance(active, Sparse) else Sparse(np.atleast_1d(active))
    except (TypeError, ValueError) as error:
        message = f"features must return indices or a Sparse, but for {name}: {error}"
        raise type(error)(message) from error
