"""Batches of inputs, handed to kernels a block at a time.

Whatever its dtype and layout, a block is converted to one of two forms. So no kind of input costs
a learner a compilation of its own, or a copy of the whole. NumPy releases the GIL in every loop,
and getting it back from a busy thread takes 5 ms, so a block takes as few NumPy calls as it can.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from egd import _checks
from egd._checks import BLOCK, FLOAT
from egd._intrinsics import at
from egd._jit import bind
from egd.features.coder import Coder
from egd.features.rows import DenseRows, NonZeros, RowBuffer, SparseRows, merge, seen_table
from egd.features.sparse import Sparse

_LONG_BLOCK = 2**25  # entries, where nothing is copied


class Batch:
    """``length`` rows of at most ``widest`` entries.

    What is converted for ``block`` rows fits the processor's cache. A longer block is still right.
    """

    length: int
    widest: int
    block: int
    lesson: Any = None  # what a reader needs, if it is to remember these rows

    @property
    def rows_block(self) -> int:
        """The ``block`` for a caller of `rows`, which may have nothing to convert."""
        return self.block

    def sparse(self, start: int, stop: int) -> SparseRows:
        raise NotImplementedError

    def rows(self, start: int, stop: int) -> DenseRows | SparseRows:
        """Return a block in the form that is quickest to get."""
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

    def rows(self, start: int, stop: int) -> DenseRows:
        return DenseRows(np.ascontiguousarray(self.array[start:stop], dtype=FLOAT))

    def sparse(self, start: int, stop: int) -> SparseRows:
        return _encoded(NonZeros(self.widest), self.array[start:stop], self.widest, self.check)

    def check(self) -> None:
        _checks.finite_rows(self.array, self.name)


class CodedBatch(Batch):
    """States for a built-in coder."""

    def __init__(self, coder: Coder, states: np.ndarray, name: str) -> None:
        self.coder, self.states, self.name = coder, states, name
        self.length, self.widest = len(states), coder._capacity
        self.block = max(1, BLOCK // 4 // self.widest)
        self._check_states()

    def sparse(self, start: int, stop: int) -> SparseRows:
        states = self.states[start:stop]
        return _encoded(self.coder._encoder, states, self.widest, self._check_states)

    def _check_states(self) -> None:
        self.coder._check_rows(self.states, self.name)


class CompressedBatch(Batch):
    """Sparse rows, laid end to end as in a CSR matrix."""

    def __init__(self, bounds: Any, indices: Any, values: Any, n_features: int, name: str) -> None:
        self.bounds = np.ascontiguousarray(bounds, np.int64)
        native = np.int32 if indices.dtype == np.int32 else np.int64  # the two that SciPy uses
        self.indices = np.ascontiguousarray(indices, native)
        self.values = _checks.real_array(values, name)
        self.length = len(bounds) - 1
        lengths = np.diff(self.bounds)
        if bounds[0] or lengths.min(initial=0) < 0 or bounds[-1] > min(len(indices), len(values)):
            raise ValueError(f"{name} is a malformed sparse matrix: its indptr does not fit")
        self.widest = int(lengths.max(initial=0))
        self.block = self._rows_for(2 * BLOCK)  # Python is slow after a kernel has filled the cache
        self.tidy = True  # sorted and without zeros, so that no row needs merging
        step = self._rows_for(_LONG_BLOCK if self.values.dtype == FLOAT else 2**21)
        for start in range(0, self.length, step):
            rows = self._as_given(start, min(start + step, self.length))
            bad, untidy = bind(_inspect, rows, 0, release_gil=True)(rows, n_features)
            if bad:
                _refuse(rows, start, n_features, name)
            self.tidy &= not untidy

    @classmethod
    def stack(cls, rows: Sequence[Sparse], n_features: int, name: str) -> "CompressedBatch":
        bounds = np.cumsum([0, *(len(row.indices) for row in rows)])
        indices = np.concatenate([np.empty(0, np.int64), *(row.indices for row in rows)])
        values = np.concatenate([np.empty(0), *(row.values for row in rows)])
        return cls(bounds, indices, values, n_features, name)

    def sparse(self, start: int, stop: int) -> SparseRows:
        bounds, indices, values = self._as_given(start, stop)
        if self.tidy:
            return SparseRows(bounds, indices.astype(np.int64, copy=False), values)
        rows = SparseRows(bounds, indices.astype(np.int64), values.copy())
        seen = seen_table(self.widest)
        bind(_merge_rows, rows, seen, release_gil=True)(rows, seen)
        return rows

    def _rows_for(self, entries: int) -> int:
        return max(1, entries * self.length // max(int(self.bounds[-1]), self.length, 1))

    def _as_given(self, start: int, stop: int) -> SparseRows:
        first, last = self.bounds[start], self.bounds[stop]
        values = np.ascontiguousarray(self.values[first:last], dtype=FLOAT)
        return SparseRows(self.bounds[start : stop + 1] - first, self.indices[first:last], values)


def _refuse(rows: SparseRows, first_row: int, n_features: int, name: str) -> None:
    bounds, indices, values = rows
    k = np.argmax((indices < 0) | (indices >= n_features) | ~np.isfinite(values))
    row = first_row + np.searchsorted(bounds, k, side="right") - 1
    if not np.isfinite(values[k]):
        raise ValueError(f"{name} must be finite, got {values[k]} in row {row}")
    raise IndexError(
        f"the indices of {name} must be in [0, {n_features}), got {indices[k]} in row {row}"
    )


def _encoded(encoder: Any, states: np.ndarray, capacity: int, refuse: Any) -> SparseRows:
    states = np.ascontiguousarray(states, dtype=FLOAT)
    rows = SparseRows.empty(len(states), len(states) * capacity)
    arguments = encoder, states, rows, np.empty(1, np.int64), seen_table(capacity)
    if not bind(_encode_rows, *arguments, release_gil=True)(*arguments):
        refuse()
    return rows.trimmed()


def _encode_rows(
    encoder: Any, states: np.ndarray, rows: SparseRows, length: np.ndarray, seen: np.ndarray
) -> bool:
    good, end = True, 0
    rows.bounds[0] = 0
    for t in range(len(states)):
        buffer = RowBuffer(rows.indices[end:], rows.values[end:], length, seen)
        if encoder.encode(states[t], buffer):
            end += length[0]
        else:
            good = False
        rows.bounds[t + 1] = end
    return good


def _inspect(rows: SparseRows, n_features: int) -> tuple[int, int]:
    """Count the entries that are not allowed, and those that are 0 or out of order."""
    bounds, indices, values = rows
    bad = untidy = t = 0
    # In stretches, so that the second and third loops find their indices in the cache.
    for first in range(0, len(values), 4096):
        last = first + 4096 if first + 4096 < len(values) else len(values)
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


def _merge_rows(rows: SparseRows, seen: np.ndarray) -> None:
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
