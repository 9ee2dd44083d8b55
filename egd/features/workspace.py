"""From the words of some rows to their features, one row after another, in one kernel."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import at, prefetch
from egd._jit import bind, kernel
from egd._compile.parcel import Parcel, opened
from egd.features.dicts import Types, dict_reader
from egd.features.frames import is_pandas
from egd.features.gaps import settle
from egd.features.keys import Keys, observe
from egd.features.murmur import hash_names, sort_row
from egd.features.products import MOST_PRODUCTS, Interactions
from egd.features.rows import RowBuffer, SparseRows
from egd.features.values import Dialect, RowWords
from egd.features.words import (
    DATE,
    GROUP,
    KEY,
    SEPARATOR,
    SPARSE,
    Entries,
    Words,
    counters,
    encoded,
)
from egd._pacing import uninterrupted

# What `run` does with each row, as bits.
READ = 1
LEARN = 2  # count it in the table of keys
FILL = 4  # fill its gaps
WHOLE = 8  # it is from a frame
DESCRIBE = 16  # give every entry as ``word + (key << 32)``, in place of indices

# Why `run` stops early, beside the mismatches of `settle`. After the last two the row is done.
NO_ROOM, OUTPUT_FULL, TOO_MANY, OVERFLOW, PURGE, NEW_CATEGORY = range(16, 22)


class Columns(NamedTuple):
    """Entries that every row has."""

    keys: np.ndarray
    tags: np.ndarray
    cells: np.ndarray  # column after column: a NUMBER's or a DATE's value, any other's word, or NaN

    @classmethod
    def of(cls, count: int, rows: int) -> "Columns":
        return cls(np.empty(count, np.int64), np.empty(count, np.int8), np.empty(count * rows))


class Work(NamedTuple):
    size: int
    keys: Keys
    interactions: Interactions
    types: Types
    words: Words
    columns: Columns
    rows: np.ndarray  # the other words of row t are from rows[t] to rows[t + 1]
    counted: np.ndarray  # whether each row is learned from
    entries: Entries
    unsorted: RowBuffer
    out: SparseRows
    report: np.ndarray


class Workspace:
    """A `Work` that grows as it must. At first it has one row, and no columns."""

    def __init__(self, size: int, keys: Keys, interactions: Interactions) -> None:
        report = counters("row", "slot", "detail", "numbers", "words")
        self.buffer = RowBuffer.of(0)
        self.work = Work(
            *(size, keys, interactions, Types.of(), Words.of(128, 2048), Columns.of(0, 0)),
            *(np.zeros(2, np.int64), np.ones(1, bool), Entries.of(192), RowBuffer.of(192)),
            *(SparseRows(np.zeros(2, np.int64), *self.buffer[:2]), report),
        )
        self.parcel = Parcel.of(self.work)
        self.run: Callable[[Parcel, int, int], int] = bind(_run, self.parcel, 0, 0)
        self._read_dicts = dict_reader(self.parcel)

    def replace(self, **fields: Any) -> None:
        try:
            self.parcel.refill(self.work._replace(**fields))
        finally:  # even after Ctrl-C, Python and the kernel see the same arrays
            self.work = self.parcel.contents

    def empty(self) -> None:
        """Let go of the last batch."""
        rows = np.zeros(2, np.int64)
        out, counted = SparseRows.empty(1, 0), np.ones(1, bool)
        self.replace(columns=Columns.of(0, 0), rows=rows, counted=counted, out=out)

    def reserve(self, count: int, size: int) -> None:
        """Make room for ``count`` words in ``size`` bytes."""
        old = self.work.words
        if count > len(old.hashes) or size + 32 > len(old.text):
            words = Words.of(max(len(old.hashes), 3 * count), max(len(old.text), 3 * size + 32))
            for new, kept in zip(words, old, strict=True):
                new[: len(kept)] = kept
            self.replace(words=words)

    def enlarge(self) -> None:
        """Make the room that `run` lacked."""
        tail, needed = self.work.words.tail[0], self.work.entries.counts[0].total
        self.reserve(tail.written, tail.cursor)
        if needed > len(self.work.entries.tags):
            self.replace(entries=Entries.of(2 * needed), unsorted=RowBuffer.of(2 * needed))

    def enlarge_buffer(self) -> None:
        """Give a single row more room for its output, which is then in ``buffer``."""
        buffer, bounds = RowBuffer.of(2 * self.work.entries.counts[0].total), self.work.out.bounds
        with uninterrupted():
            self.replace(out=SparseRows(bounds, *buffer[:2]))
            self.buffer = buffer._replace(length=bounds[1:])

    def add_text(self, first: int, text: bytes, count: int, separator: int = 0) -> bool:
        """Write ``count`` words, from number ``first``. Say whether the text parts into as many."""
        start = int(self.work.words.bounds[first])
        end = start + len(text) + 1
        self.reserve(first + count, end)
        words = self.work.words
        words.text.data[start : end - 1], words.text[end - 1] = text, separator
        return self._hash(self.parcel, first, count, end, separator)

    def add_names(self, first: int, names: Sequence[str]) -> None:
        if names and not self.add_text(first, encoded("\0".join(names)), len(names)):
            self.add_text(first, b"\xff".join(map(encoded, names)), len(names), SEPARATOR)

    def add_rows(self, rows: list[Any], name: str, dialect: Dialect, first: int = -1) -> None:
        """Write the words of all the rows: those of ``name`` from ``first`` on, or else itself.

        No other thread may hold the list.
        """
        codes, t = id(dialect.codes) if dialect.codes else 0, 0
        while (t := self._read_dicts(self.parcel, id(rows), codes, t)) < len(rows):
            self._add_row(t, rows[t], name if first < 0 else f"row {first + t} of {name}", dialect)
            t += 1

    def _add_row(self, t: int, x: Any, where: str, dialect: Dialect) -> None:
        if type(x) is dict:
            x = x.copy()  # at once, whatever other threads do to it
        elif not (isinstance(x, Mapping) or (is_pandas(x) and x.ndim == 1)):
            found = type(x).__name__
            raise TypeError(f"{where} must be one mapping from names to values, got a {found}")
        row, first = RowWords(x.items(), where, dialect), int(self.work.rows[t])
        self.add_names(first, row.names)
        words, end = self.work.words, first + len(row.names)
        words.tags[first:end], words.values[first:end] = row.tags, row.values
        self.work.rows[t + 1] = end

    @functools.cached_property
    def _hash(self) -> Callable[..., bool]:
        return bind(_hash_words, self.parcel, 0, 0, 0, 0)


def _hash_words(parcel: Parcel, first: int, count: int, end: int, separator: int) -> bool:
    """Part the text up to ``end`` into words, and hash them if there are ``count``."""
    words, n = opened(parcel).words, first + 1
    for place in range(words.bounds[first], end):
        words.bounds[at(n if n <= first + count else first + count + 1)] = place + 1
        n += words.text[at(place)] == separator
    if n == first + count + 1:
        hash_names(words.text, words.bounds[first:], words.hashes[first : first + count])
    return n == first + count + 1


def _run(parcel: Parcel, start: int, mode: int) -> int:
    """Go through the rows from ``start``. Return 0, or why it stopped at ``report.row``.

    It may simply be run again from there. Without `READ`, the row is the one that was read last.
    """
    work = opened(parcel)
    report = work.report[0]
    for t in range(start, len(work.rows) - 1):
        report.row, numbers = t, report.numbers
        status = _read(work, t, mode) if mode & READ else 0
        if status:
            report.numbers = numbers
            return status
        if mode & LEARN and work.counted[t]:
            full, coded = observe(work.keys, work.words, work.entries)
            if full or coded:
                report.row = t + 1
                return PURGE if full else NEW_CATEGORY
    return 0


@kernel
def _read(work: Work, t: int, mode: int) -> int:
    words, entries, report, out = work.words, work.entries, work.report[0], work.out
    counts, describes = entries.counts[0], mode & DESCRIBE != 0
    words.cut(report.words if describes and t else work.rows[len(work.rows) - 1])
    most = len(work.columns.keys) + work.rows[t + 1] - work.rows[t]
    counts.total = 3 * most + 2 * int(work.keys.totals[0].expected)
    if counts.total > len(entries.tags):
        return NO_ROOM
    counts.given = counts.total = _gather(work, t)
    status = settle(work.keys, words, entries, report, mode & FILL != 0, mode & WHOLE != 0)
    for stage in range(2):
        if status or not words.seal():
            return status if status else NO_ROOM
        if stage == 0 and len(work.interactions.patterns):
            products = work.interactions.most(words, entries)
            if counts.total + products > len(entries.tags) or products > MOST_PRODUCTS:
                counts.total += int(min(products, 2.0**62))
                return TOO_MANY if products > MOST_PRODUCTS else NO_ROOM
            status = 0 if work.interactions.multiply(words, entries, describes) else OVERFLOW
    end, row, length = out.bounds[t], work.unsorted, 0
    if end + counts.total > len(out.indices):
        return OUTPUT_FULL
    if describes:
        for k in range(counts.total):
            out.indices[end + k] = entries.words[k] + (entries.keys[k] << 32)
            out.values[end + k] = entries.values[k]
        out.bounds[t + 1], report.words = end + counts.total, words.tail[0].written
        return 0
    mask = work.size - 1 if work.size & (work.size - 1) == 0 else 0  # spares a slow division
    for k in range(counts.total):
        hashed, value = words.hashes[at(entries.words[k])], entries.values[k]
        index = hashed & mask if mask else hashed % work.size
        row.indices[at(length)], row.values[at(length)] = index, value
        length += value == value
    row.length[0] = length
    out.bounds[t + 1] = end + sort_row(row, work.size, out.indices[end:], out.values[end:])
    return 0


@kernel
def _gather(work: Work, t: int) -> int:
    """List what row ``t`` was given, and return how many entries that is."""
    columns, words, entries = work.columns, work.words, work.entries
    n, key = len(columns.keys), 0
    for c in range(n):
        place, tag, key = c * (len(work.rows) - 1) + t, columns.tags[c], columns.keys[c]
        cell = columns.cells[at(place)]
        named = tag > DATE and cell == cell
        word = int(cell) if named else key
        prefetch(columns.cells, place + 16)  # there are more columns than the processor can follow
        entries.words[c], entries.keys[c] = word, key
        entries.tags[c], entries.given[c] = tag, 1.0 if named else cell
    for word in range(work.rows[t], work.rows[t + 1]):
        tag = words.tags[at(word)]
        key = word if tag <= DATE or tag == GROUP or tag >= SPARSE else key
        entries.words[at(n)], entries.keys[at(n)] = word, key
        entries.tags[at(n)], entries.given[at(n)] = tag, words.values[at(word)]
        n += tag != KEY
    return n
