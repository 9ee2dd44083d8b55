"""What the built-in coders share: each maps a state to a fixed number of active indices."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import empty, ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks
from egd._checks import FLOAT
from egd._compile.jit import bind

_FLOAT32, _INDEX = np.dtype(np.float32), np.dtype(np.int64)


def as_vector(value: Any, name: str, length: int) -> np.ndarray:
    """Return one state or feature vector as kernels need it. It may still hold NaN."""
    if type(value) is ndarray:
        if value.dtype is _FLOAT32:  # as Gymnasium's observations are
            value = value.astype(FLOAT)
        if value.dtype is FLOAT and value.strides == (8,) and len(value) == length:
            return value
    value = _checks.real_array(value, name)
    if value.shape != (length,) and (value.ndim or length != 1):
        raise ValueError(f"{name} must have shape ({length},), got {value.shape}")
    return np.ascontiguousarray(value, FLOAT)


def as_matrix(value: Any, name: str, width: int) -> np.ndarray:
    """Return a batch of vectors in its own dtype and layout. It may still hold NaN."""
    if isinstance(value, list | tuple):
        for row, item in enumerate(value):
            if hasattr(item, "__len__") and np.ndim(item) and len(item) != width:
                raise ValueError(f"{name} must have {width} columns, got {len(item)} in row {row}")
    array = _checks.real_array(value, name, batch=True)
    if array.ndim == 1 and (width == 1 or not array.size):
        array = array.reshape(len(array), width)
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(f"{name} must have shape (rows, {width}), got {array.shape}")
    return array


class Coder:
    """Base of `TileCoder` and `OneHot`.

    ``_encoder`` is a named tuple whose ``locate(state, indices)`` fills in the active indices,
    or returns false for a bad state, and whose ``encode(state, buffer)`` does so for a learner.
    """

    _encoder: Any
    _n_features: int
    _n_inputs: int
    _n_active: int

    @property
    def n_features(self) -> int:
        """The number of distinct indices."""
        return self._n_features

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Return the active indices for one state."""
        state = as_vector(x, "x", self._n_inputs)
        indices = empty(self._n_active, _INDEX)
        if not self._locate(self._encoder, state, indices):
            self._check(state, "x")
        return indices

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the active indices for a batch of states.

        Parameters
        ----------
        X : array_like
            One state in each row.

        Returns
        -------
        ndarray of int64
            One row of indices for each state.
        """
        states = as_matrix(X, "X", self._n_inputs)
        indices = np.empty((len(states), self._n_active), np.int64)
        locate = bind(_locate_rows, self._encoder, np.empty((2, 2)), indices, release_gil=True)
        rows = max(1, _checks.BLOCK // self._n_inputs)
        for start in range(0, len(states), rows):
            block = np.ascontiguousarray(states[start : start + rows], dtype=FLOAT)
            if not locate(self._encoder, block, indices[start : start + rows]):
                self._check_rows(states, "X")
        return indices

    @functools.cached_property
    def _locate(self) -> Callable[..., bool]:
        return bind(_locate_one, self._encoder, np.empty(1), np.empty(1, np.int64))

    def _check(self, state: np.ndarray, name: str) -> None:
        """Raise for any state that ``locate`` refuses."""
        _checks.floats(state, name)

    def _check_rows(self, states: np.ndarray, name: str) -> None:
        _checks.finite_rows(states, name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_locate"}


def _locate_one(encoder: Any, state: np.ndarray, indices: np.ndarray) -> bool:
    return encoder.locate(state, indices)


def _locate_rows(encoder: Any, states: np.ndarray, indices: np.ndarray) -> bool:
    good = True
    for t in range(len(states)):
        good &= encoder.locate(states[t], indices[t])
    return good
