"""From mappings and frames to rows of features, by way of their entries."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from egd import _checks
from egd._jit import bind
from egd._pacing import uninterrupted
from egd._types import Input, Inputs, Integers
from egd.features import frames
from egd.features.frames import Frame
from egd.features.hashed import dicts, products
from egd.features.hashed.columns import Table, gather
from egd.features.hashed.dicts import NEWS, NEXT, NO_ROOM, USUAL
from egd.features.hashed.entries import NUMERIC, Entries, written
from egd.features.hashed.indexing import SCRATCH, to_rows
from egd.features.hashed.novelty import FEWEST_PREDICTED, Novelty, tally
from egd.features.hashed.schema import Schema
from egd.features.hashed.stand_ins import StandIns, fill_gaps
from egd.features.hashed.values import RowValues
from egd.features.rows import Described, Rows

_BLOCK_ROWS = 256  # are hashed at a time, so that their entries stay in the processor's cache
_FRAME_ROWS, _FRAME_CELLS = 4099, 1_000_003  # at least; each column of each part has a fixed cost
_SPARE_BYTES = 2**22  # a larger workspace is let go after a batch
_REVIEW_ROWS = 250  # single rows, between two looks at what they show
_NONE = np.empty(0, np.int64)


class Keyed(NamedTuple):
    """Rows, with the index that the key of each of their entries would have."""

    rows: Rows
    keys: Integers

    @classmethod
    def empty(cls, length: int, room: int, marked: bool) -> "Keyed":
        return cls(Rows.empty(length, room, marked), np.empty(room, np.int32))

    def part(self, start: int, stop: int) -> "Keyed":
        bounds = self.rows.bounds
        return Keyed(self.rows.part(start, stop), self.keys[bounds[start] : bounds[stop]])


class Hasher:
    """Reads for one thread at a time. All that it knows of the keys is in a `Schema`.

    Rows pass through stages, each of which writes them again after the rows of the last one.
    """

    def __init__(self, size: int, interactions: Sequence[Sequence[str]]) -> None:
        self.size, self._interactions = size, interactions
        self._patterns = products.patterns_of(interactions)
        self._entries, self._out = Entries.empty(), Keyed.empty(1, 0, False)
        self._scratch, self._report = _NONE, np.zeros(4, np.int64)
        self._known = dicts.known_types()
        self._marks = False  # whether the buffer has room to mark numbers
        self._news: Input | None = None  # the last single row, if its schema should hear of it

    def row(self, x: Input, name: str, schema: Schema, number: int | None = None) -> Keyed:
        """Read one mapping into a buffer. ``number`` is how many rows count as learned so far."""
        staged = self._interactions or schema.stand_ins or self._marks != schema.marks_numbers
        out = self._out
        outcome = _read_dict()(
            self._entries,
            self._known,
            id(x),
            id(schema.flags),
            len(schema.always),
            0 if staged else self.size,
            out.rows,
            out.keys,
            self._scratch,
        )
        if outcome == NO_ROOM:
            self._entries = self._entries.doubled(0)
            return self.row(x, name, schema, number)
        if outcome > NEWS:
            outcome, staged = self._write_row(x, 0, name, 0, schema), True
        self._news = x if outcome else None
        if staged:
            if self._marks != schema.marks_numbers:
                out = Keyed.empty(1, 1, schema.marks_numbers)
            source = self._finish(0, 1, name, -1, schema, schema.rows if number is None else number)
            self._out, self._marks = self._index(source, 1, out, 0), schema.marks_numbers
        return self._out

    def remember(self, schema: Schema) -> None:
        """Tell a schema of the row just read, which has been learned."""
        if self._news is not None:
            with uninterrupted():
                self._write_row(self._news, 0, "x", 0, schema, learns=True)
        if schema.watched:
            _tally()(self._entries, 0, 1, schema.novelty, True)
        schema.rows += 1
        if schema.rows % _REVIEW_ROWS == 0:
            schema.review()

    def batch(
        self, X: Frame, name: str, schema: Schema, learns: bool = False, number: int | None = None
    ) -> Keyed:
        """Read what `listed` returned. If it ``learns``, the schema hears of each row in turn."""
        out, number = (
            Keyed.empty(len(X), 1, schema.marks_numbers),
            schema.rows if number is None else number,
        )
        watches = not learns and number == schema.rows and len(X) >= FEWEST_PREDICTED
        met = schema.novelty.recounted() if watches and schema.watched else None
        for first, source, count in self._blocks(X, name, schema, learns):
            if schema.watched and (learns or met):
                _tally()(self._entries, source, count, met or schema.novelty, learns)
            source = self._finish(source, count, name, first, schema, number + first)
            out = self._index(source, count, out, first)
        if learns and len(X):
            schema.rows += len(X)
            schema.review(whole=frames.is_frame(X))
        elif met:
            schema.review_batch(met, name)
        return out

    def describe(self, X: Frame, name: str, schema: Schema, one: bool) -> Iterator[Described]:
        """Yield the entries of a batch, or of ``one`` row in a list, with their names."""
        as_given = {"*".join(sorted(keys)): "*".join(keys) for keys in self._interactions}
        for first, source, count in self._blocks(X, name, schema, False, one):
            source = self._finish(source, count, name, first, schema, schema.rows, spelled=True)
            entries, block = self._entries, self._entries.block(source, count)
            rows = Rows.compressed(
                entries.starts[source : source + count + 1, 0] - entries.starts[source, 0],
                (block["name"] % self.size).astype(np.int32),
                block["value"].copy(),
                block["kind"] & NUMERIC != 0,
            )
            key_numbers, keys = entries.spell(block["key_start"], block["key_stop"])
            keys = [as_given.get(key, key) for key in keys]
            yield Described(rows, *entries.spell(block["start"], block["stop"]), key_numbers, keys)

    def _blocks(
        self, X: Frame, name: str, schema: Schema, learns: bool, one: bool = False
    ) -> Iterator[tuple[int, int, int]]:
        """Write some rows at a time. Yield where they are in ``X`` and in the entries, and how many."""
        if not frames.is_frame(X):
            for first in range(0, len(X), _BLOCK_ROWS):
                rows, first = X[first : first + _BLOCK_ROWS], -1 if one else first
                self._write_rows(rows, 0, name, first, schema, learns)
                yield first, 0, len(rows)
        else:
            X, step = frames.without_index(X, schema.flags), _FRAME_ROWS
            if len(X) > step:
                step = max(step, _FRAME_CELLS // max(X.shape[1] - frames.n_sparse(X), 1))
            for first in range(0, len(X), step):
                table = Table(frames.part_of(X, first, first + step), name, first, schema)
                yield from self._table_blocks(table, name, first, schema, learns)
        if self._entries.table.nbytes + self._entries.text.nbytes > _SPARE_BYTES:
            self._entries, self._scratch = Entries.empty(), _NONE

    def _table_blocks(
        self, table: Table, name: str, first: int, schema: Schema, learns: bool
    ) -> Iterator[tuple[int, int, int]]:
        schema.compare(table.sightings, table.keys, name, first, whole=True)
        if learns:
            schema.note(table.sightings, table.keys, whole=True)
        self._entries, cells = table.write(self._entries)
        run = bind(gather, self._entries, 0, 0, 0, cells, 0)
        for start in range(0, table.length, _BLOCK_ROWS):
            count, target = min(_BLOCK_ROWS, table.length - start), 1
            if table.rest:
                rows = [table.rest.get(t, {}) for t in range(start, start + count)]
                self._write_rows(rows, 1, name, first + start, schema, learns, table.keys)
                target += count
            self._entries = self._entries.with_room(target, rows=count)
            while run(self._entries, int(target > 1), target, count, cells, start) < count:
                self._entries = self._entries.doubled(target)
            yield first + start, target, count

    def _write_rows(
        self,
        rows: list[Input],
        target: int,
        name: str,
        first: int,
        schema: Schema,
        learns: bool,
        keys: Collection[str] = (),
    ) -> None:
        """Write rows of ``name`` from ``first`` on, or else itself.

        No other thread may hold the list. Rows of a frame have its ``keys``, listed or not.
        """
        self._entries, t = self._entries.with_room(target, rows=len(rows)), 0
        while t < len(rows):
            about = id(schema.flags), 0 if keys else len(schema.always), learns
            self._known[NEXT] = t
            outcome = _read_dicts()(
                self._entries, self._known, id(rows), t, len(rows), target, *about
            )
            t = self._known.item(NEXT)
            if outcome == NO_ROOM:
                self._entries = self._entries.doubled(target + t)
            elif t < len(rows):
                where = name if first < 0 else f"row {first + t} of {name}"
                self._write_row(rows[t], target + t, where, max(first, 0) + t, schema, learns, keys)
                t += 1

    def _write_row(
        self,
        x: Input,
        target: int,
        where: str,
        t: int,
        schema: Schema,
        learns: bool = False,
        keys: Collection[str] = (),
    ) -> int:
        """Write row ``t`` of a batch in Python, and say whether it has `NEWS` for the schema."""
        row = RowValues(_items(x, where), where, t, schema)
        self._entries = written(self._entries, target, row.names, row.kinds, row.values)
        if not row.sightings and schema.always.issubset(keys or row.keys):
            return USUAL
        schema.compare(row.sightings, keys or row.keys, where, t, whole=False)
        if learns:
            schema.note(row.sightings, keys or row.keys, whole=bool(keys))
        return NEWS

    def _finish(
        self,
        source: int,
        count: int,
        name: str,
        first: int,
        schema: Schema,
        number: int,
        spelled: bool = False,
    ) -> int:
        """Fill gaps and add products. Return where the rows then are."""
        if schema.stand_ins and (schema.marks_numbers or schema.fills_gaps):
            target, stand_ins = source + count, schema.packed_stand_ins()
            if target + count >= len(self._entries.starts):
                self._entries = self._entries.with_room(target, rows=count)
            while _fill_gaps()(self._entries, source, target, count, stand_ins, number) < count:
                self._entries = self._entries.doubled(target)
            source = target
        if self._interactions:
            target, about = source + count, (self._patterns, spelled, self._report)
            if target + count >= len(self._entries.starts):
                self._entries = self._entries.with_room(target, rows=count)
            while (t := _multiply()(self._entries, source, target, count, *about)) < count:
                self._check_products(name if first < 0 else f"row {first + t} of {name}")
                self._entries = self._entries.doubled(target)
            source = target
        return source

    def _check_products(self, where: str) -> None:
        trouble, *details = self._report.tolist()
        if trouble == products.TOO_MANY:
            raise ValueError(
                f"the interactions would give up to {details[0]:,} features in {where}, and a row "
                f"may have {products.MOST_PRODUCTS:,}; cross keys with fewer tokens"
            )
        if trouble == products.OVERFLOW:
            factors = self._entries.table[details[:2]]
            numbers, keys = self._entries.spell(factors["key_start"], factors["key_stop"])
            named = " and ".join(repr(keys[number]) for number in numbers)
            raise ValueError(f"the product of {named} overflows in {where}")

    def _index(self, source: int, count: int, out: Keyed, first: int) -> Keyed:
        """Turn rows of entries into those of ``out`` from ``first`` on, and return it or a larger one."""
        entries, size = self._entries, self.size
        while not _to_rows()(
            entries, source, count, size, out.rows, out.keys, first, self._scratch
        ):
            lengths = np.diff(entries.starts[source : source + count + 1, 0])
            self._scratch = np.empty(2 * SCRATCH * (lengths.max() + 1), np.int64)
            end, rows = int(out.rows.bounds[first]), out.rows
            if (needed := end + int(lengths.sum())) > len(out.keys):
                _checks.fits_in_memory(needed, 32, "the features", "give the rows in parts")
                # Untouched memory is free, so guess high for the rows to come.
                rest = (end / first if first else needed / count) * (rows.length - first - count)
                larger = Keyed.empty(0, 2 * needed + int(1.25 * rest), len(rows.numbers) > 0)
                for new, old in zip(
                    (*larger.rows[1:4], larger.keys), (*rows[1:4], out.keys), strict=True
                ):
                    new[:end] = old[:end]
                out = Keyed(larger.rows._replace(bounds=rows.bounds), larger.keys)
        return out


# Each kernel is compiled when it is first needed. `bind` is too slow to call for each row.
@functools.cache
def _read_dict() -> Callable[..., int]:
    examples = Entries.empty(), dicts.known_types(), 0, 0, 0, 0, *Keyed.empty(0, 0, False), _NONE
    return dicts.bound(dicts.read_dict, *examples)


@functools.cache
def _read_dicts() -> Callable[..., int]:
    return dicts.bound(dicts.read_dicts, Entries.empty(), dicts.known_types(), *[0] * 6, False)


@functools.cache
def _to_rows() -> Callable[..., bool]:
    return bind(to_rows, Entries.empty(), 0, 0, 0, *Keyed.empty(0, 0, False), 0, _NONE)


@functools.cache
def _fill_gaps() -> Callable[..., int]:
    return bind(fill_gaps, Entries.empty(), 0, 0, 0, StandIns.of({}), 0)


@functools.cache
def _multiply() -> Callable[..., int]:
    return bind(products.multiply, Entries.empty(), 0, 0, 0, products.patterns_of([]), False, _NONE)


@functools.cache
def _tally() -> Callable[..., None]:
    return bind(tally, Entries.empty(), 0, 0, Novelty.of([]), False)


def _items(x: Input, where: str) -> Iterable[tuple[object, object]]:
    if type(x) is dict:
        return x.copy().items()  # at once, whatever other threads do to it
    if isinstance(x, Mapping) or (frames.is_pandas(x) and not frames.is_frame(x)):
        return x.items()  # type: ignore[union-attr]
    raise TypeError(f"{where} must be one mapping from names to values, got a {type(x).__name__}")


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
