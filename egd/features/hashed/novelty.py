"""How many of a text column's values are new to a learner, in a fixed amount of memory.

A column has `PLACES` places. A value's hash chooses one, which keeps the least hash that it has
had. A lesser hash is surely new, an equal one is a repeat, and a greater one says nothing. So the
values that count are a fair sample, however many there are.
"""

import copy
from collections.abc import Iterable

import numpy as np

from egd import _state
from egd._intrinsics import at
from egd._types import Arrays, Records
from egd.features.hashed.entries import CATEGORY, TEXT, Entries, compiled, hashes_of

PLACES, MOST_COLUMNS = 2048, 256
FEWEST_VALUES = 20  # from which anything is concluded
# A column's counts. A streak is of values that are new, or the same as the new one before them.
# The last that was long enough ended after so many values, and shows that newcomers come in waves.
_NEW, _REPEATS, _LAST_WAVE, _STREAK, _PREVIOUS = range(5)
_EXAMPLE = 40  # bytes that are kept of a value, for a message
_COLUMN = np.dtype(
    [
        ("key", np.uint32),  # its hash
        ("first", np.uint32),  # the hash of the first example
        ("counts", np.int64, 5),
        ("examples", np.uint8, (2, _EXAMPLE)),  # of new values, which no checkpoint holds
        ("least", np.uint32, PLACES),
    ]
)


class Novelty:
    """A record for each key that has had text."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys: list[str] = []
        self.columns = np.zeros(0, _COLUMN)
        for key in keys:
            self.watch(key)

    def watch(self, key: str) -> None:
        if len(self.keys) < MOST_COLUMNS and key not in self.keys:
            column = np.zeros(1, _COLUMN)
            column["key"], column["least"] = hashes_of([key]), 2**32 - 1
            self.columns, self.keys = np.append(self.columns, column), [*self.keys, key]

    def copy(self) -> "Novelty":
        twin = copy.copy(self)
        twin.columns = self.columns.copy()
        return twin

    def uncounted(self) -> "Novelty":
        """Return a copy that knows the same values, to count those of a batch to predict."""
        twin = self.copy()
        twin.columns["counts"] = twin.columns["examples"] = 0
        return twin

    def count(self, entries: Entries, first: int, length: int, learns: bool) -> None:
        """Count new values and repeats in some rows. If it ``learns``, none is new twice."""
        if self.keys:
            compiled[_count](entries, first, length, self.columns, learns)

    def counts(self) -> dict[str, list[int]]:
        """Return each key's new values, its repeats, and how many came up to its last wave."""
        return dict(zip(self.keys, self.columns["counts"][:, :_STREAK].tolist(), strict=True))

    def examples(self, key: str) -> list[str]:
        """Return up to two distinct new values."""
        held = self.columns["examples"][self.keys.index(key)]
        return [own[1:].tobytes().rstrip(b"\0").decode(errors="ignore") for own in held if own[0]]

    def absorb(self, other: "Novelty") -> None:
        for key, theirs in zip(other.keys, other.columns, strict=True):
            self.watch(key)
            if key in self.keys:
                ours = self.columns[self.keys.index(key)]
                ours["least"] = np.minimum(ours["least"], theirs["least"])
                ours["counts"] += theirs["counts"]

    def export(self) -> Arrays:
        order = sorted(range(len(self.keys)), key=self.keys.__getitem__)
        return {name: self.columns[name][order] for name in ("least", "counts")}

    def restore(self, arrays: Arrays) -> None:
        for name in ("least", "counts") if self.keys else ():
            _state.fill(self.columns[name], arrays, name, "keys.")


def _count(entries: Entries, first: int, length: int, columns: Records, learns: bool) -> None:
    c = 0
    for k in range(entries.starts[first, 0], entries.starts[first + length, 0]):
        entry = entries.table[at(k)]
        for _ in range(len(columns) if entry.kind & (TEXT | CATEGORY) else 0):
            c = c + 1 if c + 1 < len(columns) else 0  # rows mostly list their keys in one order
            if columns[at(c)]["key"] == entry.key:
                break
        else:
            continue
        column, place = columns[at(c)], at(entry.name % PLACES)
        counts, least, examples = column["counts"], column["least"], column["examples"]
        if entry.name > least[place]:
            continue
        is_new = entry.name < least[place]
        counts[_NEW if is_new else _REPEATS] += 1
        goes_on = is_new | ((counts[_STREAK] > 0) & (entry.name == counts[_PREVIOUS]))
        counts[_STREAK], counts[_PREVIOUS] = (counts[_STREAK] + 1) * goes_on, entry.name
        if counts[_STREAK] >= FEWEST_VALUES:
            counts[_LAST_WAVE] = counts[_NEW] + counts[_REPEATS]
        if is_new:
            least[place] = entry.name if learns else least[place]
            side = 1 if examples[0, 0] else 0
            if side == 0 or (examples[1, 0] == 0 and entry.name != column["first"]):
                column["first"] = entry.name
                start = entry.start + entry.key_stop - entry.key_start  # of the "="
                for b in range(min(_EXAMPLE, entry.stop - start)):
                    examples[side, b] = entries.text[at(start + b)]
