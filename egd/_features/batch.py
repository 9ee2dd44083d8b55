"""Batches of inputs, handed to kernels a block at a time.

Whatever its dtype and layout, a block is converted to one of two forms. So no kind of input costs
a compilation of its own, or a copy of the whole.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from egd import _checks
from egd._compile.intrinsics import at
from egd._compile.jit import bind
from egd._features.coder import Coder
from egd._features.rows import DenseRows, SparseRows, merge, seen_table
from egd._features.sparse import Sparse

_TIDY, _UNTIDY, _BAD = range(3)  # tidy rows are sorted and hold no zeros, so they need no merging


class Batch:
    """``length`` rows of at most ``widest`` entries; a block should not exceed ``block`` rows."""

    length: int
    widest: int
    block: int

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
        self.block = max(1, _checks.BLOCK // self.widest)

    def rows(self, start: int, stop: int) -> DenseRows:
        return DenseRows(np.ascontiguousarray(self.array[start:stop], dtype=_checks.FLOAT))

    def sparse(self, start: int, stop: int) -> SparseRows:
        indices = np.tile(np.arange(self.widest), (stop - start, 1))
        return _even_rows(indices, self.array[start:stop].astype(_checks.FLOAT, order="C"))

    def check(self) -> None:
        _checks.finite_rows(self.array, self.name)


class CodedBatch(Batch):
    """States for a built-in coder."""

    def __init__(self, coder: Coder, states: np.ndarray, name: str) -> None:
        coder._check_rows(states, name)
        self.coder, self.states = coder, states
        self.length, self.widest = len(states), coder._n_active
        self.block = max(1, _checks.BLOCK // 4 // self.widest)

    def sparse(self, start: int, stop: int) -> SparseRows:
        indices = self.coder.transform(self.states[start:stop])
        return _even_rows(indices, np.ones(indices.shape))


class CompressedBatch(Batch):
    """Sparse rows, laid end to end as in a CSR matrix."""

    def __init__(self, bounds: Any, indices: Any, values: Any, n_features: int, name: str) -> None:
        self.bounds, self.indices, self.values = bounds, indices, _checks.real_array(values, name)
        self.length = len(bounds) - 1
        lengths = np.diff(bounds)
        if bounds[0] or (lengths < 0).any() or bounds[-1] > min(len(indices), len(values)):
            raise ValueError(f"{name} is a malformed sparse matrix: its indptr does not fit")
        self.widest = int(lengths.max(initial=0))
        entries = max(int(bounds[-1]), self.length, 1)
        self.block = max(1, _checks.BLOCK // 2 * self.length // entries)
        self.tidy = True
        for start in range(0, self.length, self.block):
            rows = self._as_given(start, min(start + self.block, self.length))
            verdict = bind(_inspect, rows, 0, release_gil=True)(rows, n_features)
            if verdict == _BAD:
                _refuse(rows, start, n_features, name)
            self.tidy &= verdict == _TIDY

    @classmethod
    def stack(cls, rows: Sequence[Sparse], n_features: int, name: str) -> "CompressedBatch":
        bounds = np.cumsum([0, *(len(row.indices) for row in rows)])
        indices = np.concatenate([np.empty(0, np.int64), *(row.indices for row in rows)])
        values = np.concatenate([np.empty(0), *(row.values for row in rows)])
        return cls(bounds, indices, values, n_features, name)

    def sparse(self, start: int, stop: int) -> SparseRows:
        rows = self._as_given(start, stop)
        return rows if self.tidy else _merged(SparseRows(*map(np.copy, rows)), self.widest)

    def _as_given(self, start: int, stop: int) -> SparseRows:
        first, last = self.bounds[start], self.bounds[stop]
        return SparseRows(
            self.bounds[start : stop + 1].astype(np.int64) - int(first),
            np.ascontiguousarray(self.indices[first:last], dtype=np.int64),
            np.ascontiguousarray(self.values[first:last], dtype=_checks.FLOAT),
        )


def _refuse(rows: SparseRows, first_row: int, n_features: int, name: str) -> None:
    bounds, indices, values = rows
    k = np.argmax((indices < 0) | (indices >= n_features) | ~np.isfinite(values))
    row = first_row + np.searchsorted(bounds, k, side="right") - 1
    if not np.isfinite(values[k]):
        raise ValueError(f"{name} must be finite, got {values[k]} in row {row}")
    raise IndexError(
        f"the indices of {name} must be in [0, {n_features}), got {indices[k]} in row {row}"
    )


def _even_rows(indices: np.ndarray, values: np.ndarray) -> SparseRows:
    length, width = indices.shape
    bounds = np.arange(length + 1, dtype=np.int64) * width
    flat = indices.ravel().astype(np.int64, copy=False)
    return _merged(SparseRows(bounds, flat, values.ravel()), width)


def _merged(rows: SparseRows, widest: int) -> SparseRows:
    seen = seen_table(widest)
    bind(_merge_rows, rows, seen, release_gil=True)(rows, seen)
    return rows


def _inspect(rows: SparseRows, n_features: int) -> int:
    bounds, indices, values = rows
    faults = good = 0
    for k in range(len(values)):
        good += (abs(values[k]) < np.inf) & (indices[k] >= 0) & (indices[k] < n_features)
        faults += values[k] == 0.0
    for k in range(len(indices) - 1):
        faults += indices[k] >= indices[at(k + 1)]
    for t in range(1, rows.n_rows()):  # it is no fault to start again in a new row
        if 0 < bounds[t] < bounds[t + 1]:
            faults -= indices[bounds[t] - 1] >= indices[bounds[t]]
    return _BAD if good < len(values) else _UNTIDY if faults else _TIDY


def _merge_rows(rows: SparseRows, seen: np.ndarray) -> None:
    """Merge each row in place, and close the gaps that this leaves."""
    start = end = 0
    for t in range(rows.n_rows()):
        stop = rows.bounds[t + 1]
        kept = merge(rows.indices[start:stop], rows.values[start:stop], seen)
        if end != start:
            for k in range(kept):
                rows.indices[at(end + k)] = rows.indices[at(start + k)]
                rows.values[at(end + k)] = rows.values[at(start + k)]
        start, end = stop, end + kept
        rows.bounds[t + 1] = end
