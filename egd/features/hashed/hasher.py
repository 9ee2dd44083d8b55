"""From mappings and frames to rows of features, by way of their entries."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from egd import _checks
from egd._pacing import uninterrupted
from egd._types import Input, Inputs, Integers
from egd.features import frames
from egd.features.frames import Frame
from egd.features.hashed import dicts, mismatches, products
from egd.features.hashed.columns import Table, gather
from egd.features.hashed.entries import NUMERIC, Entries, compiled, written
from egd.features.hashed.indexing import SCRATCH, to_rows
from egd.features.hashed.novelty import FEWEST_VALUES
from egd.features.hashed.schema import Schema
from egd.features.hashed.values import RowValues, Value, key_name
from egd.features.rows import NO_INDICES, Described, Rows

_BLOCK_ROWS = 512  # are hashed at a time, so that their entries stay in the processor's cache
# A frame is taken apart in tables of about so many cells, since each column has a fixed cost. Their
# lengths are no power of two, with which all the columns would compete for one place in the cache.
_TABLE_CELLS, _TABLE_ROWS = 4_000_037, (4099, 130_003)
_SPARE_BYTES = 2**23  # a larger workspace is let go after a batch


class Keyed(NamedTuple):
    """Rows, with the index that the key of each of their entries would have."""

    rows: Rows
    keys: Integers

    def grown(self, first: int, length: int, room: int, marked: bool) -> "Keyed":
        """Return the rows before ``first``, among ``length`` that have that much room in all."""
        _checks.fits_in_memory(room, 32, "the features", "give the rows in parts")
        rows, keys = Rows.empty(length, room, marked), np.empty(room, np.int32)
        if first:
            used, rows.bounds[:] = self.rows.bounds[first], self.rows.bounds
            rows.indices[:used], keys[:used] = self.rows.indices[:used], self.keys[:used]
            rows.values[:used] = self.rows.values[:used]
            rows.numbers[:used] = self.rows.numbers[:used]
        return Keyed(rows, keys)

    def part(self, start: int, stop: int) -> "Keyed":
        bounds = self.rows.bounds
        return Keyed(self.rows.part(start, stop), self.keys[bounds[start] : bounds[stop]])


_NO_ROWS = Keyed(Rows.empty(0, 0), NO_INDICES)


class Reading(NamedTuple):
    """An input on its way through a `Hasher`. If it ``learns``, the schema hears of each row."""

    name: str
    schema: Schema
    learns: bool = False
    is_batch: bool = True

    def where(self, t: int) -> str:
        return f"row {t} of {self.name}" if self.is_batch else self.name


class Hasher:
    """Reads for one thread at a time. All that it knows of the keys is in a `Schema`."""

    def __init__(self, size: int, interactions: Sequence[Sequence[str]]) -> None:
        self._size, self._interactions = size, interactions
        self._left: dict[str, object] = {}  # the values of a dict that the kernel did not read
        self._patterns = products.patterns_of(interactions)
        self._known = dicts.known_types(self._left)
        self._entries, self._buffer = Entries.empty(), _NO_ROWS
        self._scratch, self._report = np.empty(0, np.int64), np.zeros(4, np.int64)
        self._news: Input | None = None  # the last single row, if its schema should hear of it

    def row(self, x: Input, name: str, schema: Schema) -> Keyed:
        """Read one mapping into a buffer."""
        given, source, read = [x], 0, compiled[dicts.read_dicts]
        flags, n_expected = id(schema.flags), len(schema.expected)
        news = read(self._entries, self._known, id(given), 0, 1, 0, flags, n_expected, False)
        if news > dicts.NEWS:
            news = self._finish_row(x, news, 0, 0, Reading(name, schema, is_batch=False))
        self._news = x if news else None
        if self._interactions:
            source = self._multiply(0, 1, 0, Reading(name, schema, is_batch=False))
        (rows, keys), marks, run = self._buffer, schema.marks_numbers, compiled[to_rows]
        if not run(self._entries, source, 1, self._size, marks, rows, keys, 0, self._scratch):
            self._buffer = self._index(source, 1, _NO_ROWS, 0, 1, marks)
        return self._buffer

    def remember(self, schema: Schema) -> None:
        """Tell a schema of the row just read, which has been learned."""
        if self._news is not None:
            with uninterrupted():
                self._write_rows([self._news], range(1), 0, Reading("x", schema, True, False))
        schema.novelty.count(self._entries, 0, 1, True)
        schema.rows += 1
        if schema.rows % mismatches.REVIEW_ROWS == 0:
            mismatches.review_learned(schema)

    def batch(self, X: Frame, reading: Reading) -> Keyed:
        """Read what `listed` returned."""
        name, schema, learns, _ = reading
        judges = not learns and len(X) >= FEWEST_VALUES and schema.novelty.keys
        novelty, out = schema.novelty.uncounted() if judges else schema.novelty, _NO_ROWS
        for source, length, first in self._blocks(X, reading):
            if learns or judges:
                novelty.count(self._entries, source, length, learns)
            whole = self._multiply(source, length, first, reading)
            out = self._index(whole, length, out, first, len(X), schema.marks_numbers)
        if learns:
            schema.rows += len(X)
            mismatches.review_learned(schema, frames.is_frame(X) and len(X) > 0)
        elif judges:
            mismatches.review_predicted(schema, novelty, name)
        return out

    def describe(self, X: Frame, reading: Reading) -> Iterator[Described]:
        """Yield the entries of what `listed` returned, with their names."""
        as_given = {"*".join(sorted(keys)): "*".join(keys) for keys in self._interactions}
        for source, length, first in self._blocks(X, reading):
            whole = self._multiply(source, length, first, reading, spelled=True)
            bounds = self._entries.starts[whole : whole + length + 1, 0]
            table = self._entries.table[bounds[0] : bounds[-1]]
            indices, numbers = table["name"] % self._size, table["kind"] & NUMERIC != 0
            rows = bounds - bounds[0], indices.astype(np.int32), table["value"].copy(), numbers
            names = self._entries.spell(table["start"], table["stop"])
            key_numbers, keys = self._entries.spell(table["key_start"], table["key_stop"])
            keys = [as_given.get(key, key) for key in keys]
            yield Described(Rows.compressed(*rows), *names, key_numbers, keys)

    def _blocks(self, X: Frame, reading: Reading) -> Iterator[tuple[int, int, int]]:
        """Write some rows at a time. Yield where they are, how many, and their place in ``X``."""
        if type(X) is not list:
            X = frames.without_index(X, reading.schema.flags)
            width = X.shape[1] - frames.n_sparse(X) if len(X) > _TABLE_ROWS[0] else 0
            step = int(np.clip(_TABLE_CELLS // max(width, 1), *_TABLE_ROWS))
            for first in range(0, len(X), step):
                part = frames.part_of(X, first, first + step)
                yield from self._table_blocks(part, first, reading)
        else:
            for first in range(0, len(X), _BLOCK_ROWS):
                rows = X[first : first + _BLOCK_ROWS]
                self._write_rows(rows, range(first, len(X)), 0, reading)
                yield 0, len(rows), first
        if self._entries.table.nbytes + self._entries.text.nbytes > _SPARE_BYTES:
            self._entries, self._scratch = Entries.empty(), np.empty(0, np.int64)

    def _table_blocks(
        self, X: Frame, first: int, reading: Reading
    ) -> Iterator[tuple[int, int, int]]:
        name, schema, learns, _ = reading
        known = -1
        while known < (known := sum(map(len, schema.stand_ins.values()))):  # they change the labels
            table = Table(X, name, schema.rows + first, schema)
            mismatches.compare_keys(schema, table.keys, name, is_frame=True)
            if learns:
                schema.meet(table.keys, schema.rows + first)
            read = [cell for column in table.columns for cell in column.cells]
            numbers = np.concatenate([np.zeros(0, int), *(own.rows for own in table.columns)])
            self._write_rows(read, first + numbers, 0, reading, are_whole=False)
        cells, source = table.cells(self._entries.starts[: len(read) + 1, 0]), len(read)
        for start in range(0, len(X), _BLOCK_ROWS):
            rows = table.rest(start, min(start + _BLOCK_ROWS, len(X)))
            self._write_rows(rows, range(first + start, first + len(X)), source, reading, False)
            for _ in self._attempts(gather, source, len(rows), cells, start):
                pass
            yield source + len(rows), len(rows), first + start

    def _write_rows(
        self,
        rows: Sequence[Input],
        numbers: range | Integers,
        target: int,
        reading: Reading,
        are_whole: bool = True,
    ) -> None:
        """Write a list that no other thread holds, whose items are from those rows of the input."""
        t, schema, read = 0, reading.schema, compiled[dicts.read_dicts]
        self._entries = self._entries.with_room(target, rows=len(rows))
        while t < len(rows):
            about = id(schema.flags), len(schema.expected) if are_whole else 0, reading.learns
            self._known[dicts.NEXT] = t
            outcome = read(self._entries, self._known, id(rows), t, len(rows), target, *about)
            t = self._known.item(dicts.NEXT)
            if outcome == dicts.NO_ROOM:
                self._entries = self._entries.doubled(target + t)
            elif t < len(rows):
                self._finish_row(rows[t], outcome, int(numbers[t]), target + t, reading, are_whole)
                t += 1

    def _finish_row(
        self, x: Value, outcome: int, t: int, target: int, reading: Reading, is_whole: bool = True
    ) -> bool:
        """Write what the kernel left of row ``t``, and say whether it has news for the schema."""
        where, left = reading.where(t), self._left.copy()
        self._left.clear()
        if is_begun := outcome < dicts.UNREAD:
            keys, items = list(x), [*left.items()]
        elif isinstance(x, Mapping) or (frames.is_pandas(x) and not frames.is_frame(x)):
            given = x.copy() if type(x) is dict else x  # at once, whatever other threads do to it
            items = [(key_name(key, where), value) for key, value in given.items()]
            keys = [key for key, _ in items]
        else:
            found = type(x).__name__
            raise TypeError(f"{where} must be one mapping from names to values, got a {found}")
        row = RowValues(reading.schema, where, reading.schema.rows + t, reading.learns)
        if is_whole:
            row.add_keys(keys)
        row.add_values(items)
        self._entries = written(self._entries, target, row.entries, is_begun)
        return row.has_news or (is_begun and bool(outcome & dicts.NEWS))

    def _multiply(
        self, source: int, length: int, first: int, reading: Reading, spelled: bool = False
    ) -> int:
        """Add any products to some rows, and return where the rows then are."""
        if not self._interactions:
            return source
        arguments = self._patterns, spelled, self._report
        for t in self._attempts(products.multiply, source, length, *arguments):
            products.refuse(self._entries, self._report, reading.where(first + t))
        return source + length

    def _attempts(
        self, stage: Callable[..., int], source: int, length: int, *more: object
    ) -> Iterator[int]:
        """Let a kernel write some rows again, after them. Yield each row that it lacks room for."""
        target = source + length
        if target + length >= len(self._entries.starts):
            self._entries = self._entries.with_room(target, rows=length)
        while (t := compiled[stage](self._entries, source, target, length, *more)) < length:
            yield t
            self._entries = self._entries.doubled(target)

    def _index(
        self, source: int, length: int, out: Keyed, first: int, total: int, marks: bool
    ) -> Keyed:
        """Turn entries into the rows of ``out`` from ``first`` on. It grows to hold ``total``."""
        entries = self._entries
        count = entries.starts.item(source + length, 0) - entries.starts.item(source, 0) + 1
        if len(self._scratch) < SCRATCH * count:
            self._scratch = np.empty(2 * SCRATCH * count, np.int64)
        if (room := out.rows.bounds.item(first) + count) > len(out.keys):
            likely = min(room * total // (first + length), 2**24 + 4 * room)
            out = out.grown(first, total, likely + likely // 8, marks)
        compiled[to_rows](entries, source, length, self._size, marks, *out, first, self._scratch)
        return out


def listed(X: Inputs, name: str) -> Frame:
    """Return a batch as a frame or a list."""
    if type(X) is list or frames.is_frame(X):
        return X
    if isinstance(X, Mapping | str) or hasattr(type(X), "columns") or not isinstance(X, Iterable):
        raise TypeError(
            f"{name} must be a pandas, polars or Arrow table, or a sequence of mappings, "
            f"got {type(X)}"
        )
    return [x.copy() if type(x) is dict else x for x in X]  # a generator may reuse its dict
