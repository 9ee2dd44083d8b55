"""From the hashes of entries to rows of features, in an order that the input has no say in."""

import numpy as np

from egd._intrinsics import at
from egd._types import Integers
from egd.features.hashed.entries import NUMERIC, Entries
from egd.features.rows import Rows

SCRATCH = 4  # integers that `to_rows` needs for each entry of a row, and for one more
_LOW = 2**32 - 1


def to_rows(
    entries: Entries,
    source: int,
    count: int,
    size: int,
    marks: bool,
    rows: Rows,
    keys: Integers,
    first: int,
    scratch: Integers,
) -> bool:
    """Write ``count`` rows from ``source`` on to those from ``first`` on, if they all fit.

    Indices rise. Repeats are added in the order of their values, so no bit depends on the order
    given. Zeros are dropped, but for those of numbers if it ``marks`` them.
    """
    if marks != (len(rows.numbers) > 0):
        return False
    table, end = entries.table, rows.bounds[first]
    modulus, mask = np.uint32(size), size - 1 if size & (size - 1) == 0 else 0  # division is slow
    for t in range(count):
        start, stop = entries.starts[source + t, 0], entries.starts[source + t + 1, 0]
        if end + stop - start >= len(keys) or SCRATCH * (stop - start + 1) > len(scratch):
            return False
        # Each item is an index and, in its low bits, the entry. Hashes are uniform, so dealing the
        # items into buckets leaves an insertion sort next to no work.
        buckets, length = 2 * (stop - start), 0
        given, items, ends = scratch, scratch[stop - start :], scratch[buckets:]
        scale = (buckets << 31) // size
        for b in range(buckets + 1):
            ends[at(b)] = 0
        for k in range(start, stop):
            if table[at(k)].value == table[at(k)].value:  # it is no gap
                name = table[at(k)].name
                index = np.int64(name & mask if mask else np.uint32(name % modulus))
                given[at(length)] = index << 32 | k
                ends[at((index * scale >> 31) + 1)] += 1
                length += 1
        for b in range(buckets):
            ends[at(b + 1)] += ends[at(b)]
        for k in range(length):
            bucket = at((given[at(k)] >> 32) * scale >> 31)
            items[at(ends[bucket])] = given[at(k)]
            ends[bucket] += 1
        for k in range(1, length):
            item, j = items[at(k)], k
            while j and items[at(j - 1)] >> 32 >= item >> 32:
                before = items[at(j - 1)]
                tied = before >> 32 == item >> 32
                if tied and table[at(before & _LOW)].value <= table[at(item & _LOW)].value:
                    break
                items[at(j)] = before
                j -= 1
            items[at(j)] = item
        total, kinds, key = 0.0, 0, np.uint32(0)
        for k in range(length):
            entry, index = table[at(items[at(k)] & _LOW)], items[at(k)] >> 32
            total, kinds = total + entry.value, kinds | entry.kind
            key = entry.key if entry.key > key else key
            if k + 1 == length or index != items[at(k + 1)] >> 32:
                rows.indices[at(end)], rows.values[at(end)] = index, total
                keys[at(end)] = key & mask if mask else np.uint32(key % modulus)
                if marks:
                    rows.numbers[at(end)] = kinds & NUMERIC != 0
                end += total != 0.0 or (marks and kinds & NUMERIC != 0)
                total, kinds, key = 0.0, 0, np.uint32(0)
        rows.bounds[first + t + 1] = end
    return True
