"""Feature vectors as kernels see them: dense, or sparse with distinct indices and no zeros."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from egd._compile.intrinsics import at, one_by_one, prefetch
from egd._compile.jit import kernel, method
from egd._random import GOLDEN


class DenseRow(NamedTuple):
    values: np.ndarray

    @method
    def column(self, k: int) -> int:
        """Return the feature that ``values[k]`` belongs to."""
        return k

    @method
    def near(self, k: int) -> int:
        """Like `column`, for a prefetch, so ``k`` may be beyond the row."""
        return 0

    @method
    def fetch(self, start: int, stop: int) -> None:
        """Start to load some of the entries, if the row is long enough to need that."""
        for k in range(start >> 3, stop >> 3):
            prefetch(self.values, 8 * k)

    @method
    def is_dense(self) -> bool:
        return True

    @method
    def replaced(self, indices: np.ndarray, values: np.ndarray) -> "DenseRow":
        """Return a row of this type with other entries."""
        return DenseRow(values)


class SparseRow(NamedTuple):
    indices: np.ndarray
    values: np.ndarray

    @method
    def column(self, k: int) -> int:
        return one_by_one(self.indices[at(k)])

    @method
    def near(self, k: int) -> int:
        return self.column(k) if k < len(self.indices) else 0

    @method
    def fetch(self, start: int, stop: int) -> None:
        pass

    @method
    def is_dense(self) -> bool:
        return False

    @method
    def replaced(self, indices: np.ndarray, values: np.ndarray) -> "SparseRow":
        return SparseRow(indices, values)


Row: TypeAlias = DenseRow | SparseRow


class DenseRows(NamedTuple):
    values: np.ndarray

    @method
    def n_rows(self) -> int:
        return len(self.values)

    @method
    def row(self, t: int) -> DenseRow:
        return DenseRow(self.values[t])


class SparseRows(NamedTuple):
    bounds: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, rows: int, entries: int) -> "SparseRows":
        return cls(np.empty(rows + 1, np.int64), np.empty(entries, np.int64), np.empty(entries))

    @method
    def n_rows(self) -> int:
        return len(self.bounds) - 1

    @method
    def row(self, t: int) -> SparseRow:
        start, stop = at(self.bounds[t]), at(self.bounds[t + 1])
        return SparseRow(self.indices[start:stop], self.values[start:stop])

    def trimmed(self) -> "SparseRows":
        end = self.bounds[-1]
        return SparseRows(self.bounds, self.indices[:end], self.values[:end])


class RowBuffer(NamedTuple):
    """Scratch space for one sparse row."""

    indices: np.ndarray
    values: np.ndarray
    length: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(cls, capacity: int) -> "RowBuffer":
        indices, length = np.zeros(capacity, np.int64), np.zeros(1, np.int64)
        return cls(indices, np.ones(capacity), length, seen_table(capacity))

    @method
    def held(self) -> SparseRow:
        length = at(self.length[0])
        return SparseRow(self.indices[:length], self.values[:length])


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


@kernel
def fill(encoder: Any, vector: np.ndarray, buffer: RowBuffer) -> bool:
    """Finish what `Reader.prepare` began. Return false for a bad state."""
    return len(vector) == 0 or encoder.encode(vector, buffer)


def seen_table(capacity: int) -> np.ndarray:
    """Return the scratch space that `merge` needs for a row of ``capacity`` entries."""
    return np.empty(16 * max(capacity, 1), np.int32)


@kernel
def merge(indices: np.ndarray, values: np.ndarray, seen: np.ndarray) -> int:
    """Add up repeated indices and drop zeros, in place. Return the number of entries left."""
    length = len(indices)
    ordered = full = True
    for k in range(length - 1):
        ordered &= indices[at(k)] < indices[at(k + 1)]
    if not ordered:  # a small hash table costs the same whatever the number of features is
        size = 8
        while size < 8 * length:
            size *= 2
        for place in range(size):
            seen[place] = -1
        length = 0
        for k in range(len(indices)):
            index = indices[k]
            place = int(np.int64((np.uint64(index) * GOLDEN) >> np.uint64(32))) & (size - 1)
            while seen[at(place)] >= 0 and indices[at(seen[at(place)])] != index:
                place = (place + 1) & (size - 1)
            if seen[at(place)] >= 0:
                values[at(seen[at(place)])] += values[k]
            else:
                seen[at(place)] = length
                indices[at(length)], values[at(length)] = index, values[k]
                length += 1
    for k in range(length):
        full &= values[k] != 0.0
    if full:
        return length
    kept = 0
    for k in range(length):
        indices[kept], values[kept] = indices[k], values[k]
        kept += values[k] != 0.0
    return kept
