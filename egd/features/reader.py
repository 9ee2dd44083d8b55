"""How a learner reads its inputs, for each kind of ``features``."""

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step

from egd import _checks
from egd._types import Floats, Input, Inputs
from egd.features import frames
from egd.features.arrays import as_matrix, as_vector
from egd.features.base_reader import FILLED, Features, Reader, fill, is_sparse
from egd.features.batch import Batch, CodedBatch, CompressedBatch, DenseBatch
from egd.features.coder import Coder, is_built_in, overridden
from egd.features.encoder import Encoder
from egd.features.hashed import Hashed
from egd.features.hashed.nested import StackReader, TiledReader
from egd.features.hashed.reader import HashedReader
from egd.features.matrices import Matrix, as_csr
from egd.features.names import warn
from egd.features.rows import Described, Rows
from egd.features.sparse import Sparse
from egd.features.stack import Stack

__all__ = ["FILLED", "Described", "Features", "Reader", "fill", "is_sparse", "reader_for"]


def reader_for(features: Features) -> Reader:
    if is_built_in(features):
        if features._encoder is not None:
            return CoderReader(features, features._encoder)
        if isinstance(features, Hashed):
            return HashedReader(features, [features])
        if getattr(features, "_hashed", None):
            return TiledReader(features)
        if isinstance(features, Stack) and any(features._hashed_parts()):
            return StackReader(features)
        return Reader(features, features.n_features)
    replaced = overridden(features) if isinstance(features, Coder) else set()
    if "transform" in replaced and "__call__" not in replaced:
        warn(f"a learner calls its features, so {type(features).__name__}.transform is not used")
    if hasattr(features, "n_features") and callable(features):
        count = _checks.integer(features.n_features, "features.n_features", 1, _checks.MAX_WEIGHTS)
        return Reader(features, count)
    if not isinstance(features, int | np.integer):
        raise TypeError(
            f"features must be a count, or a callable object with n_features, got {features!r}"
        )
    return VectorReader(_checks.integer(features, "features", 1))


class CoderReader(Reader):
    """Reads states through a coder's encoder."""

    def __init__(self, coder: Coder, encoder: Encoder) -> None:
        super().__init__(coder, coder.n_features)
        self.encoder, self._length = encoder, coder._n_inputs
        self.n_inputs = self._length if coder._takes(self._length) else 0
        self.buffers = [Rows.empty(1, encoder.room) for _ in range(2)]
        self._plain = type(coder)._vector is Coder._vector  # saves a call in each step

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        rows = super().read(x, name, slot)
        return rows.marked(self.features._n_numbers) if self.marks_numbers else rows

    def prepare(self, x: Input, name: str, slot: int) -> Floats:
        if type(x) is not ndarray and type(x) is not int:
            x = self._aligned(x, name, slot)
        return as_vector(x, name, self._length) if self._plain else self.features._vector(x, name)

    def takes(self, length: int) -> bool:
        return self.features._takes(length)

    def check(self, vector: Floats, name: str) -> None:
        self.features._check(vector, name)

    def _batch(self, X: Inputs, name: str) -> Batch:
        states, numbers = self.features._matrix(X, name), self.features._n_numbers
        return CodedBatch(self.features, self.encoder, states, name, numbers * self.marks_numbers)


class VectorReader(Reader):
    """Reads feature vectors: dense, `Sparse`, or rows of a SciPy sparse matrix."""

    def __init__(self, n_features: int) -> None:
        super().__init__(n_features, n_features)
        self.n_inputs = n_features

    def vector(self, x: Input, name: str) -> Floats:
        """Return an input that is not `is_sparse` as a dense row's values. It may hold NaN."""
        return as_vector(self.names.align(x, name), name, self.n_features)

    def prepare(self, x: Input, name: str, slot: int) -> Floats:
        if type(x) is not ndarray:
            if is_sparse(x):
                return self._load(self._sparse(x, name), name, slot)
            x = self._aligned(x, name, slot)
        self.room(slot, self.n_features)
        return as_vector(x, name, self.n_features)

    def _batch(self, X: Matrix, name: str) -> Batch:
        if isinstance(X, Sparse):
            raise TypeError(f"{name} must be a batch, got one Sparse row: put it in a list")
        if is_sparse(X):
            if X.ndim != 2 or X.shape[1] != self.n_features:
                raise ValueError(f"{name} must have shape (rows, {self.n_features}), got {X.shape}")
            csr = as_csr(X, name)
            return CompressedBatch(csr.indptr, csr.indices, csr.data, self.n_features, name)
        sparse = frames.is_frame(X) and X.shape[1] == self.n_features and frames.n_sparse(X)
        if sparse and all(dtype.kind in "biuf" for dtype in X.dtypes):
            return CompressedBatch(*frames.compressed(X), self.n_features, name)
        listed = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
        if listed and any(map(is_sparse, X)):
            return super()._batch(X, name)
        return DenseBatch(as_matrix(X, name, self.n_features), name)

    def _sparse(self, x: Matrix, name: str) -> Sparse:
        if isinstance(x, Sparse):
            return x
        if not is_sparse(x):
            vector = _checks.floats(as_vector(x, name, self.n_features), name)
            return Sparse(np.flatnonzero(vector), vector[vector != 0])
        if x.shape not in ((self.n_features,), (1, self.n_features)):
            raise ValueError(f"{name} must be one row of {self.n_features} features, got {x.shape}")
        csr = as_csr(x, name)
        return Sparse(csr.indices[: csr.nnz], _checks.floats(csr.data[: csr.nnz], name))

    def _described(self, rows: Rows) -> Described:
        """Name the features by the columns learned from, or else those given, or else by number."""
        labels = self.names.expected
        names = labels if len(set(labels)) == self.n_features else range(self.n_features)
        return Described(rows, rows.indices, names, rows.indices, names)
