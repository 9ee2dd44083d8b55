"""Frames, without a visit to each cell.

The cells of a column that read alike get one label, and only the first with each label is read, as
a row of its own. `gather` then copies its entries to every row that has that label. Numbers all
read alike but for their values, which `gather` puts in.
"""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at, prefetch
from egd._random import GOLDEN
from egd._types import Floats, Integers
from egd.features import frames
from egd.features.frames import Frame, Series
from egd.features.hashed import dates
from egd.features.hashed.entries import NUMBER, Entries, compiled
from egd.features.hashed.schema import CODES, NUMERALS, REQUIRED, SPARSE, Schema
from egd.features.hashed.values import NonZero, Value, key_name

_FEW = 1024  # rows, which are quicker to read one by one. It is fewer if only Python can do so
_ALL = 0, 2**30


class Column(NamedTuple):
    rows: Integers  # the first with each label
    cells: list[dict[str, Value]]  # of those
    codes: Integers  # each row's place among them
    values: Floats | None  # for each row's first entry
    span: tuple[int, int]  # of a cell's entries. A date is a column for each


class Cells(NamedTuple):
    """Columns for a kernel. Those with values come first."""

    spans: Integers  # the entries of each cell that was read
    codes: Integers  # for each column and row, its place among those
    values: Floats


class Table:
    """Some rows of a frame: `Column` by `Column` where that pays, and the `rest` by rows."""

    def __init__(self, frame: Frame, name: str, number: int, schema: Schema) -> None:
        """Take a frame whose first row follows ``number`` others."""
        self.length, self._number, self._schema = len(frame), number, schema
        self.keys: list[str] = []  # of the columns that are not sparse
        self.columns: list[Column] = []
        self._cells: dict[str, list[Value]] = {}
        self._nonzeros: dict[int, dict[str, Value]] = collections.defaultdict(dict)
        named: dict[str, Series] = {}
        for label, series in frames.columns_of(frame):
            if (key := key_name(label, name)) in named:
                raise ValueError(f"{name} has two columns named {key!r}")
            named[key] = series
            self._add(key, series, schema.flags.get(key, 0))
        for key in schema.expected.difference(named):
            if schema.flags[key] & REQUIRED:
                self._cells[key] = [None] * self.length
        self.columns.sort(key=lambda column: column.values is None)

    def rest(self, start: int, stop: int) -> list[dict[str, Value]]:
        """Return what is left of some rows."""
        cells = zip(*(own[start:stop] for own in self._cells.values()), strict=True)
        rows = [dict(zip(self._cells, own, strict=True)) for own in cells] or [{}] * (stop - start)
        if self._nonzeros:
            return [own | self._nonzeros[t] for t, own in enumerate(rows, start)]
        return rows

    def _add(self, key: str, series: Series, flags: int) -> None:
        stored = None if flags & (CODES | NUMBER) else frames.nonzeros(series)
        if stored and (flags & SPARSE or 2 * len(stored[0]) < self.length):
            for t, number in zip(stored[0].tolist(), stored[1].tolist(), strict=True):
                self._nonzeros[t][key] = number if flags & SPARSE else NonZero(number)
            return
        self.keys.append(key)
        marks, before = not flags & CODES or self._schema.dialect.dotted, len(self.columns)
        # A gap reads in one way until a stand-in has come, and in another from then on.
        since = [own.since - self._number for own in self._schema.stand_ins.get(key, {}).values()]
        is_slow = frames.type_name(series).startswith(frames.TIMES + frames.CATEGORIES)
        is_long = self.length > (_FEW // 32 if is_slow else _FEW)
        for given, values, span in self._labelled(key, series, flags) if is_long else ():
            labels = given.astype(np.uint64)
            if max(since, default=-1) >= 0:
                labels += np.searchsorted(sorted(since), range(self.length)).view("u8") * GOLDEN
            rows, codes = _distinct(labels, self.length if span != _ALL else self.length // 2)
            if len(rows):
                if values is not None and span == _ALL:
                    cells = values[rows].tolist()
                else:
                    cells = frames.cells(series, marks, rows)
                self.columns.append(
                    Column(rows, [{key: own} for own in cells], codes, values, span)
                )
        if len(self.columns) == before:
            self._cells[key] = frames.cells(series, marks)

    def _labelled(
        self, key: str, series: Series, flags: int
    ) -> Iterator[tuple[np.ndarray, Floats | None, tuple[int, int]]]:
        array, zone = (None, None) if flags & (CODES | NUMERALS) else frames.as_array(series)
        if array is None:
            if (labels := frames.cell_labels(series)) is not None:
                yield labels, None, _ALL
        elif array.dtype.kind != "M":
            values = array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array
            yield np.isnan(values).view(np.int8) - np.isinf(values), values, _ALL
        else:
            schema, gaps = self._schema, np.isnat(array)
            zone = dates.zone_of(schema.zones.get(key, zone) if zone else None)
            trend, parts = dates.features_of(dates.local_times(array, zone), schema.steps_trend)
            yield gaps, np.where(gaps | (not schema.dialect.trend), np.nan, trend), (0, 1)
            for k, part in enumerate(parts, 1):
                yield np.where(gaps, -1, part), None, (k, k + 1)

    def cells(self, starts: Integers) -> Cells:
        """Lay out the columns, whose cells have been written as the rows with these ``starts``."""
        counts = [len(column.rows) for column in self.columns]
        spans = np.reshape([column.span for column in self.columns], (-1, 2)).astype(np.int64)
        spans = np.minimum(starts[:-1, None] + spans.repeat(counts, axis=0), starts[1:, None])
        codes, first = np.empty((len(counts), self.length), np.int32), 0
        for column, row, count in zip(self.columns, codes, counts, strict=True):
            np.add(column.codes, first, row)
            first += count
        values = [column.values for column in self.columns if column.values is not None]
        return Cells(
            spans.astype(np.int32), codes, np.array(values, float).reshape(-1, self.length)
        )


def gather(entries: Entries, source: int, target: int, count: int, cells: Cells, first: int) -> int:
    """Write a table's rows from ``first`` on, whose rest is in the rows from ``source`` on."""
    table, starts, (n_columns, length) = entries.table, entries.starts, cells.codes.shape
    for t in range(count):
        n = starts[target + t, 0]
        for c in range(n_columns + 1):
            if c < n_columns:
                prefetch(cells.codes, c * length + first + t + 32)  # too many streams to be guessed
                code = at(cells.codes[at(c), at(first + t)])
                start, stop = (
                    int(np.int64(cells.spans[code, 0])),
                    int(np.int64(cells.spans[code, 1])),
                )
            else:
                start, stop = starts[source + t, 0], starts[source + t + 1, 0]
            if n + stop - start > len(table):
                return t
            for k in range(stop - start):
                table[at(n + k)] = table[at(start + k)]
            if c < len(cells.values):
                prefetch(cells.values, c * length + first + t + 16)
                table[at(n)].value = cells.values[at(c), at(first + t)]
            n += stop - start
        starts[target + t + 1, 0], starts[target + t + 1, 1] = n, starts[target + t, 1]
    return count


def _distinct(labels: Integers, most: int) -> tuple[Integers, Integers]:
    """Return the first row with each label, or none if too many differ; and each row's place."""
    rows, codes = np.empty(most, np.int32), np.empty(len(labels), np.int32)
    table = np.zeros(2 ** len(labels).bit_length() * 2, np.int32)
    return rows[: compiled[_factorize](labels, table, rows, codes)], codes


def _factorize(labels: Integers, table: Integers, rows: Integers, codes: Integers) -> int:
    count, mask = 0, len(table) - 1
    for t in range(len(labels)):
        place = int(np.int64(labels[t] * GOLDEN >> np.uint64(40))) & mask
        while table[at(place)] and labels[at(rows[at(table[at(place)] - 1)])] != labels[t]:
            place = (place + 1) & mask
        if not table[at(place)]:
            if count == len(rows):
                return 0
            rows[count], table[at(place)] = t, count + 1
            count += 1
        codes[t] = table[at(place)] - 1
    return count
