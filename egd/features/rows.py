"""Feature vectors as kernels see them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._random import GOLDEN
from egd._types import Flags, Floats, Integers

NO_INDICES, NO_FLAGS = np.zeros(0, np.int32), np.zeros(0, np.bool_)


class Rows(NamedTuple):
    """A block of rows, dense or compressed. One type holds both, so one compilation serves.

    Row ``t`` is ``values[bounds[t]:bounds[t + 1]]``. A dense row has every feature in order, and
    no ``indices``. Those of a compressed row are distinct and in range. The arrays may go on
    beyond ``bounds[-1]``, as those of a buffer do.
    """

    bounds: Integers  # int64
    indices: Integers  # int32
    values: Floats
    # For rows of named values: whether each entry is a number, as opposed to a token. A number is
    # listed even if it is 0, and is left out if it is missing. Only other rows leave this empty.
    numbers: Flags
    is_dense: bool

    @classmethod
    def dense(cls, matrix: Floats) -> "Rows":
        """Wrap a C-ordered float64 matrix, without a copy."""
        bounds = np.arange(len(matrix) + 1) * matrix.shape[1]
        return cls(bounds, NO_INDICES, matrix.reshape(-1), NO_FLAGS, True)

    @classmethod
    def compressed(
        cls, bounds: Integers, indices: Integers, values: Floats, numbers: Flags = NO_FLAGS
    ) -> "Rows":
        return cls(bounds, indices, values, numbers, False)

    @classmethod
    def empty(cls, length: int, room: int, marked: bool = False) -> "Rows":
        """Return compressed rows to be written, with ``room`` for that many entries in all."""
        bounds, numbers = np.zeros(length + 1, np.int64), np.empty(room if marked else 0, np.bool_)
        return cls(bounds, np.empty(room, np.int32), np.empty(room), numbers, False)

    def part(self, start: int, stop: int) -> "Rows":
        """Return some of the rows, which share these arrays and have no room to spare."""
        own = slice(self.bounds[start], self.bounds[stop])
        bounds = self.bounds[start : stop + 1] - own.start
        numbers = self.numbers[own if own.stop > own.start else slice(1)]
        return Rows(bounds, self.indices[own], self.values[own], numbers, self.is_dense)

    @classmethod
    def joined(cls, blocks: Sequence["Rows"], marked: bool) -> "Rows":
        """Lay blocks of compressed rows end to end."""
        blocks = [cls.empty(0, 0), *blocks]
        lengths = np.concatenate([[0], *(block.bounds[1:] - block.bounds[:-1] for block in blocks)])
        indices = np.concatenate([block.indices[: block.bounds[-1]] for block in blocks])
        values = np.concatenate([block.values[: block.bounds[-1]] for block in blocks])
        numbers = np.concatenate([block.numbers[: block.bounds[-1]] for block in blocks])
        numbers = numbers if len(numbers) else np.zeros(int(marked), np.bool_)
        return cls.compressed(lengths.cumsum(), indices, values, numbers)

    def marked(self, n_numbers: int) -> "Rows":
        """Return compressed rows whose first features, if any, are marked as numbers."""
        return self._replace(numbers=self.indices < n_numbers) if n_numbers else self

    def without_zeros(self) -> "Rows":
        """Return compressed rows as a learner that does not centre numbers wants them."""
        kept = self.values[: self.bounds[-1]] != 0
        if kept.all():
            return self._replace(numbers=NO_FLAGS)
        places = np.flatnonzero(kept)
        bounds = np.searchsorted(places, self.bounds)
        return Rows.compressed(bounds, self.indices[places], self.values[places])

    @property
    def widest(self) -> int:
        return int(np.diff(self.bounds).max(initial=0))

    @property
    def length(self) -> int:
        return len(self.bounds) - 1


class Described(NamedTuple):
    """Compressed rows, with the name of each entry and of the input that it came from.

    Entries that share an index are listed apart. A gap may be listed too, with the value NaN.
    """

    rows: Rows
    name_numbers: Integers
    names: Sequence[Hashable]  # as "town=Cork"
    key_numbers: Integers
    keys: Sequence[Hashable]  # as "town"


@inlined
def row(rows: Rows, t: int) -> tuple[Integers, Floats]:
    """Return the indices of a row, which are none if it is dense, and its values."""
    start, stop = rows.bounds[at(t)], rows.bounds[at(t + 1)]
    return rows.indices[start:stop], rows.values[start:stop]


def seen_table(capacity: int) -> Integers:
    """Return the scratch space that `merge` needs for a row of ``capacity`` entries."""
    return np.empty(16 * max(capacity, 1), np.int32)


@kernel
def merge(indices: Integers, values: Floats, seen: Integers) -> int:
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
