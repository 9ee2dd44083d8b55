"""What every reader does, and how it reads through features that only Python can run."""

import functools
from collections.abc import Callable, Sized
from typing import Any, Self

import numpy as np

from egd import _checks, _state
from egd._jit import bind
from egd._compile.parcel import Parcel
from egd.features.batch import Batch, CompressedBatch
from egd.features.coder import Coder, is_built_in
from egd.features.frames import states_of
from egd.features.names import Names
from egd.features.rows import NonZeros, RowBuffer, fill, merge
from egd.features.sparse import Sparse, as_sparse

FILLED = np.empty(0)  # in place of a vector: there is nothing left to put in the buffer


class Reader:
    """Reads states by calling the features. The subclasses read the built-in kinds faster.

    There are two buffers, for a state and the next one. A kernel fills one through ``encoder``,
    from a vector of ``n_inputs`` numbers. That is 0 if only Python can read the states.
    """

    n_inputs = 0
    fills_gaps = False  # the learner sets this while its step-size method adapts

    def __init__(self, features: Any, n_features: int) -> None:
        self.features = features
        self.n_features = n_features
        self.encoder: Any = NonZeros(n_features)
        self.buffers = [RowBuffer.of(0), RowBuffer.of(0)]
        self.names = Names("names")
        self.target_names = Names("target_names")  # for a learner with several outputs
        coder = features if isinstance(features, Coder) else Coder
        self.default_trace, self._by_name = coder._default_trace, coder._by_name
        self._built_in = is_built_in(features)

    def prepare(self, x: Any, name: str, slot: int) -> np.ndarray:
        """Return the vector that `fill` turns into one of the buffers, for a kernel to call."""
        return self._load(self._sparse(self._aligned(x, name, slot), name), name, slot)

    def takes(self, length: int) -> bool:
        """Say whether ``encoder`` can read states of this length."""
        return length == self.n_inputs

    def check(self, vector: np.ndarray, name: str) -> None:
        """Raise if `fill` refuses a vector."""
        _checks.floats(vector, name)

    def read(self, x: Any, name: str) -> RowBuffer:
        """Check one input, and return its features, which the next call overwrites."""
        vector = self.prepare(x, name, 0)
        if vector is not FILLED and not self._fill(self.encoder, vector, self.buffers[0]):
            self.check(vector, name)
        return self.buffers[0]

    def batch(self, X: Any, name: str) -> Batch:
        return self.read_aligned(self.aligned_batch(X, name), name)

    def batch_to_learn(self, X: Any, name: str, sample_weight: Any = None) -> Batch:
        """Read each row as it would be read had those before it been learned. Nothing changes."""
        return self.batch(X, name)

    def next_batch(
        self, states: Any, next_states: Any, ended: np.ndarray, here: Batch | None = None
    ) -> Batch:
        """Check the successors of the batch just read. Where it ``ended``, they may be anything."""
        name = "next_states"
        next_states = self.aligned_batch(next_states, name, follows=True)
        try:
            return self._read_next(next_states, name, here)
        except Exception:  # a user's own features may raise anything
            listed = all(isinstance(X, Sized) and not is_sparse(X) for X in (states, next_states))
            if not (listed and ended.any()):
                raise
        _checks.same_length(name, len(next_states), len(ended))
        rows = self._states(next_states), self._states(self.aligned_batch(states, "states"))
        usable = [here if end else there for there, here, end in zip(*rows, ended, strict=True)]
        return self._read_next(usable, name, here)

    def _read_next(self, X: Any, name: str, here: Batch | None) -> Batch:
        batch = self.read_aligned(X, name)
        batch.check()
        return batch

    def aligned_batch(self, X: Any, name: str, follows: bool = False) -> Any:
        return X if self._by_name else self.names.align_batch(X, name, follows)

    def remember(self, x: Any) -> None:
        """Keep the column names of the input, or batch, that was just read and learned from."""
        self.names.remember(x)

    def remember_rows(self, X: Any, batch: Batch, count: int) -> None:
        """Keep what the first ``count`` rows from `batch_to_learn` showed, now learned."""
        self.names.remember(X)

    def absorb(self, others: list[Self]) -> None:
        """Add what the readers of other shards know of their keys."""

    def export(self) -> _state.Arrays:
        return self.names.export() | self.target_names.export()

    def restore(self, arrays: _state.Arrays) -> None:
        self.names.restore(arrays)
        self.target_names.restore(arrays)

    def room(self, slot: int, capacity: int) -> RowBuffer:
        if len(self.buffers[slot].indices) < capacity:
            self.buffers[slot] = RowBuffer.of(max(capacity, 2 * len(self.buffers[slot].indices)))
            vars(self).pop("parcel", None)
        return self.buffers[slot]

    @functools.cached_property
    def parcel(self) -> Parcel:
        """The encoder and the two buffers. `prepare` may replace it."""
        return Parcel.of((self.encoder, *self.buffers))

    def _aligned(self, x: Any, name: str, slot: int) -> Any:
        return x if self._by_name else self.names.align(x, name, slot == 1)

    def _states(self, X: Any) -> Any:
        return states_of(X, self._by_name)

    def read_aligned(self, X: Any, name: str) -> Batch:
        rows = [self._sparse(x, f"row {t} of {name}") for t, x in enumerate(self._states(X))]
        return CompressedBatch.stack(rows, self.n_features, name)

    def _sparse(self, x: Any, name: str) -> Sparse:
        if self._built_in:
            return self.features._sparse(x, name)
        return as_sparse(self.features(x), name)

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


def is_sparse(x: Any) -> bool:
    return isinstance(x, Sparse) or hasattr(type(x), "tocsr")


def _copy_sparse(
    indices: np.ndarray, values: np.ndarray, n_features: int, buffer: RowBuffer
) -> bool:
    length, inside = len(indices), True
    for k in range(length):
        buffer.indices[k], buffer.values[k] = indices[k], values[k]
        inside &= (indices[k] >= 0) & (indices[k] < n_features)
    buffer.length[0] = merge(buffer.indices[:length], buffer.values[:length], buffer.seen)
    return inside
