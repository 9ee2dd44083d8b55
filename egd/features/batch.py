"""Batches of inputs, handed to kernels a block at a time.

Whatever its dtype and layout, a block is converted to `Rows`. So no kind of input costs a learner
a compilation of its own, or a copy of the whole. NumPy releases the GIL in every loop, and getting
it back from a busy thread takes 5 ms, so a block takes as few NumPy calls as it can.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from egd import _checks
from egd._checks import BLOCK, FLOAT
from egd._intrinsics import at
from egd._jit import bind
from egd._types import Floats, Integers
from egd.features.coder import Coder
from egd.features.encoder import Encoder, encode
from egd.features.rows import Rows, merge, seen_table
from egd.features.sparse import Sparse

_LONG_BLOCK = 2**25  # entries, where nothing is copied
_STRETCH = 4096  # entries, which a second loop over them finds in the cache


class Batch:
    """``length`` rows of at most ``widest`` entries. Threads may ask for its blocks at once.

    What is converted for ``block`` rows fits the processor's cache. A longer block is still right.
    A block may share memory with the input, so nothing may write to it.
    """

    length: int
    widest: int
    block: int
    # Given how many of the rows were learned, this keeps what they showed of their columns.
    remember: Callable[[int], None] | None = None

    @property
    def rows_block(self) -> int:
        """The ``block`` for a caller of `rows`, which may have nothing to convert."""
        return self.block

    def sparse(self, start: int, stop: int) -> Rows:
        """Return a block of compressed rows."""
        raise NotImplementedError

    def rows(self, start: int, stop: int) -> Rows:
        """Return a block in the form that is quickest to get. A dense one may still hold NaN."""
        return self.sparse(start, stop)

    def check(self) -> None:
        """Raise for any bad row that building the batch did not look for."""


class DenseBatch(Batch):
    """Feature vectors in an array. Scanning it costs as much as learning, so `check` can wait."""

    def __init__(self, array: np.ndarray, name: str) -> None:
        self.array, self.name = array, name
        self.length, self.widest = array.shape
        self.block = max(1, BLOCK // self.widest)

    @property
    def rows_block(self) -> int:
        ready = self.array.dtype == FLOAT and self.array.flags.c_contiguous
        return max(1, self.length) if ready else self.block

    def rows(self, start: int, stop: int) -> Rows:
        return Rows.dense(np.ascontiguousarray(self.array[start:stop], dtype=FLOAT))

    def sparse(self, start: int, stop: int) -> Rows:
        return _encoded(Encoder.vector(self.widest), self.array[start:stop], self.check)

    def check(self) -> None:
        _checks.finite_rows(self.array, self.name)


class CodedBatch(Batch):
    """States for a built-in coder, whose first ``n_numbers`` features are marked as numbers."""

    def __init__(
        self, coder: Coder, encoder: Encoder, states: np.ndarray, name: str, n_numbers: int
    ) -> None:
        self.encoder, self.states, self.n_numbers = encoder, states, n_numbers
        self.length, self.widest = len(states), encoder.capacity
        self.block = max(1, BLOCK // 4 // self.widest)
        self._refuse = functools.partial(coder._check, states, name)
        self._refuse()

    def sparse(self, start: int, stop: int) -> Rows:
        return _encoded(self.encoder, self.states[start:stop], self._refuse).marked(self.n_numbers)


class CompressedBatch(Batch):
    """Sparse rows, laid end to end as in a CSR matrix, in any order and with any repeats."""

    def __init__(
        self, bounds: Integers, indices: Integers, values: np.ndarray, n_features: int, name: str
    ) -> None:
        self.bounds = np.ascontiguousarray(bounds, np.int64)
        native = np.int32 if indices.dtype == np.int32 else np.int64  # the two that SciPy uses
        self.indices: Integers = np.ascontiguousarray(indices, native)
        self.values = _checks.real_array(values, name)
        self.length = len(bounds) - 1
        lengths = np.diff(self.bounds)
        if bounds[0] or lengths.min(initial=0) < 0 or bounds[-1] > min(len(indices), len(values)):
            raise ValueError(f"{name} is a malformed sparse matrix: its indptr does not fit")
        self.widest = int(lengths.max(initial=0))
        self.block = rows_for(2 * BLOCK, self.bounds)  # Python is slow once the cache is filled
        self.tidy = True  # sorted and without zeros, so that no row needs merging
        step = rows_for(_LONG_BLOCK if self.values.dtype == FLOAT else 2**21, self.bounds)
        for start in range(0, self.length, step):
            block = self._as_given(start, min(start + step, self.length))
            bad, untidy = bind(_inspect, *block, 0, release_gil=True)(*block, n_features)
            if bad:
                _refuse(*block, start, n_features, name)
            self.tidy &= not untidy

    @classmethod
    def stack(cls, rows: Sequence[Sparse], n_features: int, name: str) -> "CompressedBatch":
        bounds = np.cumsum([0, *(len(row.indices) for row in rows)])
        indices = np.concatenate([np.empty(0, np.int64), *(row.indices for row in rows)])
        values = np.concatenate([np.empty(0), *(row.values for row in rows)])
        return cls(bounds, indices, values, n_features, name)

    def sparse(self, start: int, stop: int) -> Rows:
        bounds, indices, values = self._as_given(start, stop)
        if self.tidy:
            return Rows.compressed(bounds, indices.astype(np.int32, copy=False), values)
        rows = Rows.compressed(bounds, indices.astype(np.int32), values.copy())
        seen = seen_table(self.widest)
        bind(_merge_rows, rows, seen, release_gil=True)(rows, seen)
        return rows.part(0, rows.length)

    def _as_given(self, start: int, stop: int) -> tuple[Integers, Integers, Floats]:
        first, last = self.bounds[start], self.bounds[stop]
        values = np.ascontiguousarray(self.values[first:last], dtype=FLOAT)
        return self.bounds[start : stop + 1] - first, self.indices[first:last], values


def rows_for(entries: int, bounds: Integers) -> int:
    """Return how many rows, of the usual length of those in ``bounds``, hold that many entries."""
    length = len(bounds) - 1
    return max(1, entries * length // max(int(bounds[-1]), length, 1))


def _refuse(
    bounds: Integers, indices: Integers, values: Floats, first_row: int, n_features: int, name: str
) -> None:
    k = np.argmax((indices < 0) | (indices >= n_features) | ~np.isfinite(values))
    row = first_row + np.searchsorted(bounds, k, side="right") - 1
    if not np.isfinite(values[k]):
        raise ValueError(f"{name} must be finite, got {values[k]} in row {row}")
    raise IndexError(
        f"the indices of {name} must be in [0, {n_features}), got {indices[k]} in row {row}"
    )


def _encoded(encoder: Encoder, states: np.ndarray, refuse: Callable[[], None]) -> Rows:
    states = np.ascontiguousarray(states, dtype=FLOAT)
    rows = Rows.empty(len(states), len(states) * encoder.capacity + encoder.room)
    if not bind(_encode_rows, encoder, states, rows, release_gil=True)(encoder, states, rows):
        refuse()
    return rows.part(0, len(states))


def _encode_rows(encoder: Encoder, states: Floats, rows: Rows) -> bool:
    good, end = True, 0
    for t in range(len(states)):
        length = encode(encoder, states[t], rows.indices[end:], rows.values[end:])
        good &= length >= 0
        end += max(length, 0)
        rows.bounds[t + 1] = end
    return good


def _inspect(
    bounds: Integers, indices: Integers, values: Floats, n_features: int
) -> tuple[int, int]:
    """Count the entries that are not allowed, and those that are 0 or out of order."""
    bad = untidy = t = 0
    for first in range(0, len(values), _STRETCH):
        last = first + _STRETCH if first + _STRETCH < len(values) else len(values)
        for k in range(first, last):
            index, value = indices[at(k)], values[at(k)]
            bad += (index < 0) | (index >= n_features) | (not abs(value) < np.inf)
            untidy += value == 0.0
        for k in range(first + (first == 0), last):
            untidy += indices[at(k - 1)] >= indices[at(k)]
        while bounds[t] < last:  # it is no fault to start again in a new row
            if 0 < bounds[t] < bounds[t + 1]:
                untidy -= indices[at(bounds[t] - 1)] >= indices[at(bounds[t])]
            t += 1
    return bad, untidy


def _merge_rows(rows: Rows, seen: Integers) -> None:
    """Merge each row in place, and close the gaps that this leaves."""
    start = end = 0
    for t in range(len(rows.bounds) - 1):
        stop = rows.bounds[t + 1]
        kept = merge(rows.indices[start:stop], rows.values[start:stop], seen)
        if end != start:
            for k in range(kept):
                rows.indices[at(end + k)] = rows.indices[at(start + k)]
                rows.values[at(end + k)] = rows.values[at(start + k)]
        start, end = stop, end + kept
        rows.bounds[t + 1] = end
