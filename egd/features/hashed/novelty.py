"""How many of a text column's values are new to a learner, in a fixed amount of memory.

A column has `PLACES` places. A value's hash chooses one, which keeps the least hash that it has
had. A lesser hash is surely new, an equal one is a repeat, and a greater one says nothing. So the
values that count are a fair sample, however many there are.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._types import Integers
from egd.features.hashed.entries import CATEGORY, TEXT, Bytes, Entries, hashes_of

PLACES, MOST_COLUMNS = 2048, 256
_EXAMPLE = 40  # bytes that are kept of a value, for a message
_EMPTY = 2**32 - 1

_NEARLY_ALL = 0.9
_FEWEST_LEARNED, FEWEST_PREDICTED = 200, 20
# Identifiers are all new at first. Those drawn from fewer than this soon show by their repeats.
_POPULATION = 10_000
_REPEATING = 0.25  # a column with this share of repeats is expected to have known values


class Novelty(NamedTuple):
    """A row of each array for each column."""

    keys: Integers  # the hash of its key
    least: Integers
    counts: Integers  # of new values and of repeats
    examples: Bytes  # two of its new values, which no checkpoint holds

    @classmethod
    def of(cls, keys: Sequence[str]) -> "Novelty":
        return cls(
            np.array(hashes_of(keys) if keys else [], np.uint32),
            np.full((len(keys), PLACES), _EMPTY, np.uint32),
            np.zeros((len(keys), 2), np.int64),
            np.zeros((len(keys), 2, _EXAMPLE), np.uint8),
        )

    def extended(self, held: list[str], keys: Iterable[str]) -> tuple["Novelty", list[str]]:
        """Add a column for each key that is not ``held`` yet. Return the keys of all too."""
        new = [key for key in dict.fromkeys(keys) if key not in held][: MOST_COLUMNS - len(held)]
        if not new:
            return self, held
        return Novelty(*map(np.concatenate, zip(self, Novelty.of(new), strict=True))), held + new

    def absorb(self, other: "Novelty") -> None:
        _, ours, theirs = np.intersect1d(self.keys, other.keys, return_indices=True)
        self.least[ours] = np.minimum(self.least[ours], other.least[theirs])
        self.counts[ours] += other.counts[theirs]

    def recounted(self) -> "Novelty":
        """Return a view of the values that have been learned, with counts of its own."""
        counts, examples = np.zeros_like(self.counts), np.zeros_like(self.examples)
        return Novelty(self.keys, self.least, counts, examples)

    def unlearnable(self) -> list[int]:
        """Return the columns whose values have hardly ever repeated."""
        return [
            column
            for column, (new, repeats) in enumerate(self.counts.tolist())
            if (seen := new + repeats) >= _FEWEST_LEARNED
            and repeats < seen * min(1 - _NEARLY_ALL, seen / (2 * _POPULATION))
        ]

    def unfamiliar(self, batch: "Novelty") -> list[int]:
        """Return the columns whose values used to repeat, and are nearly all new in a batch."""
        counts = zip(self.counts.tolist(), batch.counts.tolist(), strict=True)
        return [
            column
            for column, (learned, met) in enumerate(counts)
            if met[0] >= _NEARLY_ALL * max(sum(met), FEWEST_PREDICTED)
            and learned[1] >= max(_REPEATING * sum(learned), FEWEST_PREDICTED)
        ]

    def values(self, column: int) -> list[str]:
        """Return up to two distinct new values."""
        texts = {own.tobytes().rstrip(b"\0") for own in self.examples[column]} - {b""}
        return sorted(text[1:].decode(errors="ignore") for text in texts)


def tally(entries: Entries, first: int, count: int, novelty: Novelty, learns: bool) -> None:
    """Count the new values and the repeats in some rows. If it ``learns``, none is new twice."""
    keys, column = novelty.keys, 0
    for k in range(entries.starts[first, 0], entries.starts[first + count, 0]):
        entry = entries.table[at(k)]
        if entry.kind & (TEXT | CATEGORY) == 0:
            continue
        for _ in range(len(keys)):  # rows mostly list their keys in one order
            column = column + 1 if column + 1 < len(keys) else 0
            if keys[at(column)] == entry.key:
                break
        else:
            continue
        place = at(entry.name % PLACES)
        least = novelty.least[at(column), place]
        novelty.counts[at(column), 1] += entry.name == least
        if entry.name < least:
            novelty.counts[at(column), 0] += 1
            if learns:
                novelty.least[at(column), place] = entry.name
            # The value follows its key and "=". The first example stays, so that two can differ.
            start = entry.start + entry.key_stop - entry.key_start
            examples, same = novelty.examples[at(column)], True
            side = 1 if examples[0, 0] else 0
            for b in range(_EXAMPLE):
                byte = entries.text[at(start + b)] if start + b < entry.stop else 0
                same &= examples[0, b] == byte
            for b in range(0 if same else _EXAMPLE):
                examples[side, b] = entries.text[at(start + b)] if start + b < entry.stop else 0
