"""The kernels of feature hashing: names to indices, and a row's entries to their one order."""

from typing import NamedTuple

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import kernel
from egd._features.rows import RowBuffer, SparseRows

# MurmurHash3's 32-bit arithmetic is done in 64 bits and masked, which Python and Numba agree on.
_MASK, _C1, _C2, _C3 = map(np.uint64, (2**32 - 1, 0xCC9E2D51, 0x1B873593, 0xE6546B64))
_F1, _F2, _ONES, _TOPS = map(np.uint64, (0x85EBCA6B, 0xC2B2AE35, 0x01010101, 0x80808080))
_0, _1, _5, _7, _8, _13 = map(np.uint64, (0, 1, 5, 7, 8, 13))
_15, _16, _17, _19, _24 = map(np.uint64, (15, 16, 17, 19, 24))


@kernel
def hash_names(text: np.ndarray, separator: int, size: int, indices: np.ndarray) -> bool:
    """Hash the names in ``text`` by MurmurHash3 (x86, 32 bits, seed 0), modulo ``size``.

    Each ends with ``separator``, and three more bytes follow the last. Return whether there was
    exactly one name for each of ``indices``.
    """
    place, end, separators = 0, len(text) - 3, np.uint64(separator) * _ONES
    for n in range(len(indices)):
        h, found, kept, start = _0, _0, _0, place
        while not found:
            if place >= end:
                return False
            k = _0
            for j in range(3, -1, -1):
                k = k << _8 | np.uint64(text[at(place + j)])
            # The lowest bit of `found` is the top bit of the first separator among the four bytes.
            found = ((k ^ separators) - _ONES) & ~(k ^ separators) & _TOPS
            kept = ((found & ~(found - _1)) >> _7) - _1
            k = (k & kept) * _C1 & _MASK
            h ^= (k << _15 | k >> _17) * _C2 & _MASK
            if not found:
                h = (h << _13 | h >> _19) * _5 + _C3 & _MASK
                place += 4
        place += int(np.int64((kept & _ONES) * _ONES >> _24 & _7))  # counts the bytes kept
        h ^= np.uint64(place - start) & _MASK
        h = (h ^ h >> _16) * _F1 & _MASK
        h = (h ^ h >> _13) * _F2 & _MASK
        indices[n] = np.uint32(h ^ h >> _16) % np.uint32(size)
        place += 1
    return place == end


@kernel
def sort_row(row: RowBuffer, size: int, indices: np.ndarray, values: np.ndarray) -> int:
    """Write a row's entries in rising order, repeats added and zeros dropped. Return how many.

    Repeats are added in the order of their values, so no bit depends on the order given.
    """
    length, ends = row.length[0], row.seen
    # Hashes are uniform, so dealing them into buckets leaves an insertion sort next to no work.
    buckets = 2 * length
    scale = (buckets << 31) // size
    for b in range(buckets + 1):
        ends[b] = 0
    for k in range(length):
        ends[at((row.indices[k] * scale >> 31) + 1)] += 1
    for b in range(buckets):
        ends[b + 1] += ends[b]
    for k in range(length):
        bucket = at(row.indices[k] * scale >> 31)
        place = at(ends[bucket])
        ends[bucket] += 1
        indices[place], values[place] = row.indices[k], row.values[k]
    for k in range(1, length):
        index, value, j = indices[k], values[k], k
        while j and (
            indices[at(j - 1)] > index
            or (indices[at(j - 1)] == index and values[at(j - 1)] > value)
        ):
            indices[at(j)], values[at(j)] = indices[at(j - 1)], values[at(j - 1)]
            j -= 1
        indices[at(j)], values[at(j)] = index, value
    kept, total = 0, 0.0
    for k in range(length):
        total += values[k]
        if k + 1 == length or indices[k] != indices[at(k + 1)]:
            indices[at(kept)], values[at(kept)] = indices[k], total
            kept += total != 0.0
            total = 0.0
    return kept


class Cells(NamedTuple):
    """Hashed rows, unsorted: columns with one entry in every row, and ragged rows for the rest."""

    indices: np.ndarray  # (columns, rows)
    values: np.ndarray  # 0 where a cell is absent
    rest: SparseRows


def sort_rows(cells: Cells, first: int, size: int, row: RowBuffer, out: SparseRows) -> None:
    """Fill ``out`` with the rows from ``first`` on."""
    rest, columns = cells.rest, len(cells.indices)
    end = out.bounds[0] = 0
    for t in range(len(out.bounds) - 1):
        n = at(first + t)
        for c in range(columns):
            row.indices[c], row.values[c] = cells.indices[c, n], cells.values[c, n]
        length = columns
        for k in range(rest.bounds[n], rest.bounds[first + t + 1]):
            row.indices[at(length)], row.values[at(length)] = rest.indices[k], rest.values[k]
            length += 1
        row.length[0] = length
        end += sort_row(row, size, out.indices[end:], out.values[end:])
        out.bounds[t + 1] = end
