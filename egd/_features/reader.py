"""How a learner reads its inputs, for each kind of ``features``."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._compile.intrinsics import at
from egd._compile.jit import bind, kernel, method
from egd._compile.parcel import Parcel
from egd._features.batch import Batch, CodedBatch, CompressedBatch, DenseBatch
from egd._features.coder import Coder, as_matrix, as_vector
from egd._features.rows import RowBuffer, merge
from egd._features.sparse import Sparse

FILLED = np.empty(0)  # in place of a vector: there is nothing left to put in the buffer


def reader_for(features: Any) -> "Reader":
    if isinstance(features, Coder) and type(features).__call__ is Coder.__call__:
        return CoderReader(features, features.n_features)
    if hasattr(features, "n_features") and callable(features):
        return Reader(features, _checks.integer(features.n_features, "features.n_features", 1))
    if not isinstance(features, int | np.integer):
        raise TypeError(
            f"features must be a count, or a callable object with n_features, got {features!r}"
        )
    count = _checks.integer(features, "features", 1)
    return VectorReader(count, count)


class Reader:
    """Reads states through a user's own features. The subclasses read the built-in kinds.

    There are two buffers, for a state and the next one. A kernel fills one through ``encoder``,
    from a vector of ``n_inputs`` numbers. That is 0 if only Python can read the states.
    """

    n_inputs = 0

    def __init__(self, features: Any, n_features: int) -> None:
        self.features = features
        self.n_features = n_features
        self.encoder: Any = NonZeros(n_features)
        self.buffers = [RowBuffer.of(0), RowBuffer.of(0)]

    def prepare(self, x: Any, name: str, slot: int) -> np.ndarray:
        """Return the vector that `fill` turns into one of the buffers, for a kernel to call."""
        return self._load(self._sparse(x, name), name, slot)

    def check(self, vector: np.ndarray, name: str) -> None:
        """Raise if `fill` refuses a vector."""
        _checks.floats(vector, name)

    def read(self, x: Any, name: str) -> RowBuffer:
        """Check one input, and return its features in the first buffer."""
        vector = self.prepare(x, name, 0)
        if vector is not FILLED and not self._fill(self.encoder, vector, self.buffers[0]):
            self.check(vector, name)
        return self.buffers[0]

    def batch(self, X: Any, name: str) -> Batch:
        states = X.to_numpy() if hasattr(X, "to_numpy") else X
        rows = [self._sparse(x, f"row {t} of {name}") for t, x in enumerate(states)]
        return CompressedBatch.stack(rows, self.n_features, name)

    def room(self, slot: int, capacity: int) -> RowBuffer:
        if len(self.buffers[slot].indices) < capacity:
            self.buffers[slot] = RowBuffer.of(max(capacity, 2 * len(self.buffers[slot].indices)))
            vars(self).pop("parcel", None)
        return self.buffers[slot]

    @functools.cached_property
    def parcel(self) -> Parcel:
        """The encoder and the two buffers. `prepare` may replace it."""
        return Parcel.of((self.encoder, *self.buffers))

    def _sparse(self, x: Any, name: str) -> Sparse:
        active = self.features(x)
        try:
            return active if isinstance(active, Sparse) else Sparse(np.atleast_1d(active))
        except (TypeError, ValueError) as error:
            message = f"features must return indices or a Sparse, but for {name}: {error}"
            raise type(error)(message) from error

    def _load(self, row: Sparse, name: str, slot: int) -> np.ndarray:
        indices = row.indices
        buffer = self.room(slot, len(indices))
        if not self._copy(indices, row.values, self.n_features, buffer):
            found = indices[(indices < 0) | (indices >= self.n_features)][0]
            raise IndexError(
                f"the indices of {name} must be in [0, {self.n_features}), got {found}"
            )
        return FILLED

    @functools.cached_property
    def _copy(self) -> Callable[..., bool]:
        return bind(_copy_sparse, np.empty(1, np.int64), np.empty(1), 0, self.buffers[0])

    @functools.cached_property
    def _fill(self) -> Callable[..., bool]:
        return bind(fill, self.encoder, np.empty(1), self.buffers[0])


class CoderReader(Reader):
    """Reads states through a `TileCoder` or a `OneHot`."""

    def __init__(self, coder: Coder, n_features: int) -> None:
        super().__init__(coder, n_features)
        self.encoder, self.n_inputs = coder._encoder, coder._n_inputs
        self.buffers = [RowBuffer.of(coder._n_active) for _ in range(2)]

    def prepare(self, x: Any, name: str, slot: int) -> np.ndarray:
        return as_vector(x, name, self.n_inputs)

    def check(self, vector: np.ndarray, name: str) -> None:
        self.features._check(vector, name)

    def batch(self, X: Any, name: str) -> Batch:
        return CodedBatch(self.features, as_matrix(X, name, self.n_inputs), name)


class NonZeros(NamedTuple):
    """The encoder for states that are feature vectors already."""

    n_features: int

    @method
    def encode(self, state: np.ndarray, buffer: RowBuffer) -> bool:
        kept, finite = 0, True
        for j in range(self.n_features):
            buffer.indices[at(kept)], buffer.values[at(kept)] = j, state[j]
            kept += state[j] != 0.0
            finite &= abs(state[j]) < np.inf
        buffer.length[0] = kept
        return finite


class VectorReader(Reader):
    """Reads feature vectors: dense, `Sparse`, or rows of a SciPy sparse matrix."""

    def __init__(self, features: int, n_features: int) -> None:
        super().__init__(features, n_features)
        self.n_inputs = n_features

    def prepare(self, x: Any, name: str, slot: int) -> np.ndarray:
        if type(x) is not np.ndarray and is_sparse(x):
            return super().prepare(x, name, slot)
        self.room(slot, self.n_features)
        return as_vector(x, name, self.n_features)

    def batch(self, X: Any, name: str) -> Batch:
        if isinstance(X, Sparse):
            raise TypeError(f"{name} must be a batch, got one Sparse row: put it in a list")
        if is_sparse(X):
            if X.ndim != 2 or X.shape[1] != self.n_features:
                raise ValueError(f"{name} must have shape (rows, {self.n_features}), got {X.shape}")
            csr = X.tocsr()
            return CompressedBatch(csr.indptr, csr.indices, csr.data, self.n_features, name)
        listed = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
        if listed and any(map(is_sparse, X)):
            return super().batch(X, name)
        return DenseBatch(as_matrix(X, name, self.n_features), name)

    def _sparse(self, x: Any, name: str) -> Sparse:
        if isinstance(x, Sparse):
            return x
        if not is_sparse(x):
            vector = _checks.floats(as_vector(x, name, self.n_features), name)
            return Sparse(np.flatnonzero(vector), vector[vector != 0])
        if x.shape not in ((self.n_features,), (1, self.n_features)):
            raise ValueError(f"{name} must be one row of {self.n_features} features, got {x.shape}")
        csr = x.tocsr()
        return Sparse(csr.indices[: csr.nnz], _checks.floats(csr.data[: csr.nnz], name))


def is_sparse(x: Any) -> bool:
    return isinstance(x, Sparse) or hasattr(type(x), "tocsr")


@kernel
def fill(encoder: Any, vector: np.ndarray, buffer: RowBuffer) -> bool:
    """Finish what `Reader.prepare` began. Return false for a bad state."""
    return len(vector) == 0 or encoder.encode(vector, buffer)


def _copy_sparse(
    indices: np.ndarray, values: np.ndarray, n_features: int, buffer: RowBuffer
) -> bool:
    length, inside = len(indices), True
    for k in range(length):
        buffer.indices[k], buffer.values[k] = indices[k], values[k]
        inside &= (indices[k] >= 0) & (indices[k] < n_features)
    buffer.length[0] = merge(buffer.indices[:length], buffer.values[:length], buffer.seen)
    return inside
