"""The kernels of feature hashing: names to hashes, and a row's entries to their one order."""

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel
from egd.features.rows import RowBuffer

# Numba widens each result to 64 bits, so each is cut back.
_u32 = np.uint32
_C1, _C2, _C3, _F1, _F2 = map(_u32, (0xCC9E2D51, 0x1B873593, 0xE6546B64, 0x85EBCA6B, 0xC2B2AE35))
_5, _8, _13, _15, _16, _17, _19 = map(_u32, (5, 8, 13, 15, 16, 17, 19))


@kernel
def hash_names(text: np.ndarray, bounds: np.ndarray, hashes: np.ndarray) -> None:
    """Hash each ``text[bounds[n] : bounds[n + 1] - 1]`` by MurmurHash3 (x86, 32 bits, seed 0).

    Three more bytes may be read after the last.
    """
    for n in range(len(hashes)):
        h, place, stop = _u32(0), bounds[n], bounds[n + 1] - 1
        while True:
            k, left = _u32(0), stop - place
            for j in range(3, -1, -1):
                k = _u32(k << _8 | _u32(text[at(place + j)]))
            k = _u32((k if left >= 4 else _u32(k & _u32((1 << 8 * left) - 1))) * _C1)
            h = _u32(h ^ _u32(_u32(k << _15 | k >> _17) * _C2))
            if left < 4:
                break
            h, place = _u32(_u32(h << _13 | h >> _19) * _5 + _C3), place + 4
        h = _u32(h ^ _u32(stop - bounds[n]))
        h = _u32(_u32(h ^ h >> _16) * _F1)
        h = _u32(_u32(h ^ h >> _13) * _F2)
        hashes[n] = _u32(h ^ h >> _16)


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
