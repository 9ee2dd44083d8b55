"""From mappings and frames to rows of features, by way of their entries."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._pacing import uninterrupted
from egd._types import Input, Inputs, Integers
from egd.features import frames
from egd.features.frames import Frame
from egd.features.hashed import dicts, mismatches, products
from egd.features.hashed.columns import Table, gather
from egd.features.hashed.dicts import NEWS, NO_ROOM, USUAL
from egd.features.hashed.entries import NUMERIC, Entries, compiled, written
from egd.features.hashed.indexing import SCRATCH, to_rows
from egd.features.hashed.novelty import FEWEST_PREDICTED, tally
from egd.features.hashed.schema import Schema
from egd.features.hashed.stand_ins import fill_gaps
from egd.features.hashed.values import RowValues
from egd.features.rows import NO_INDICES, Described, Rows

_BLOCK_ROWS = 256  # are hashed at a time, so that their entries stay in the processor's cache
_FRAME_ROWS, _FRAME_CELLS = 4099, 1_000_003  # at least; each column of each part has a fixed cost
_SPARE_BYTES = 2**22  # a larger workspace is let go after a batch


class Keyed(NamedTuple):
    """Rows, with the index that the key of each of their entries would have."""

    rows: Rows
    keys: Integers

    @classmethod
    def empty(cls, length: int, room: int, marked: bool) -> "Keyed":
        _checks.fits_in_memory(room, 64, "the features", "give the rows in parts")
        return cls(Rows.empty(length, room, marked), np.empty(room, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Keyed"]) -> "Keyed":
        keys = np.concatenate([NO_INDICES, *(part.keys for part in parts)])
        return cls(Rows.joined([part.rows for part in parts]), keys)

    def part(self, start: int, stop: int) -> "Keyed":
        bounds = self.rows.bounds
        return Keyed(self.rows.part(start, stop), self.keys[bounds[start] : bounds[stop]])


class Block(NamedTuple):
    """Some rows of an input, on their way through a `Hasher`."""

    name: str  # of the input
    first: int  # their place in it, or -1 if it is a single row
    length: int
    source: int  # their place among the rows of the entries

    def where(self, t: int) -> str:
        return self.name if self.first < 0 else f"row {self.first + t} of {self.name}"


class Hasher:
    """Reads for one thread at a time. All that it knows of the keys is in a `Schema`.

    Rows pass through stages, each of which writes them again after the rows of the last one.
    """

    def __init__(self, size: int, interactions: Sequence[Sequence[str]]) -> None:
        self.size, self._interactions = size, interactions
        self._patterns, self._known = products.patterns_of(interactions), dicts.known_types()
        self._entries, self._buffer = Entries.empty(), Keyed.empty(1, 0, False)
        self._scratch, self._report = np.empty(0, np.int64), np.zeros(4, np.int64)
        self._news: Input | None = None  # the last single row, if its schema should hear of it

    def row(self, x: Input, name: str, schema: Schema) -> Keyed:
        """Read one mapping into a buffer."""
        rows, source, read = [x], 0, compiled[dicts.read_dicts]
        flags, n_always = id(schema.flags), len(schema.always)
        outcome = read(self._entries, self._known, id(rows), 0, 1, 0, flags, n_always, False)
        if outcome > NEWS:
            outcome = self._write_row(x, name, 0, 0, schema, learns=False)
        self._news = x if outcome else None
        if self._interactions or schema.stand_ins:
            source = self._finish(Block(name, -1, 1, 0), schema)
        return self._buffered(source, 1, schema.marks_numbers)

    def few(self, rows: list[Input], name: str, schema: Schema) -> Keyed:
        """Read a short list into the same buffer, with none of a batch's fixed costs."""
        block = Block(name, 0, len(rows), 0)
        self._write_rows(rows[:], block, schema, learns=False)
        return self._buffered(self._finish(block, schema), len(rows), schema.marks_numbers)

    def remember(self, schema: Schema) -> None:
        """Tell a schema of the row just read, which has been learned."""
        if self._news is not None:
            with uninterrupted():
                self._write_row(self._news, "x", 0, 0, schema, learns=True)
        if schema.watched:
            compiled[tally](self._entries, 0, 1, schema.novelty, True)
        schema.rows += 1
        if schema.rows % mismatches.REVIEW_ROWS == 0:
            mismatches.review_learned(schema)

    def batch(self, X: Frame, name: str, schema: Schema, learns: bool = False) -> list[Keyed]:
        """Read what `listed` returned, in blocks. If it ``learns``, the schema hears of each row."""
        watches = learns or len(X) >= FEWEST_PREDICTED
        met, parts = schema.novelty.recounted(), []
        for block in self._blocks(X, name, schema, learns):
            if watches and schema.watched:
                novelty = schema.novelty if learns else met
                compiled[tally](self._entries, block.source, block.length, novelty, learns)
            keyed = self._index(self._finish(block, schema), block.length, schema.marks_numbers)
            parts.append(keyed.part(0, block.length))
        if learns:
            schema.rows += len(X)
            mismatches.review_learned(schema, frames.is_frame(X) and len(X) > 0)
        else:
            mismatches.review_predicted(schema, met, name)
        return parts

    def describe(self, X: Frame, name: str, schema: Schema, one: bool) -> Iterator[Described]:
        """Yield the entries of a batch, or of ``one`` row in a list, with their names."""
        as_given = {"*".join(sorted(keys)): "*".join(keys) for keys in self._interactions}
        for block in self._blocks(X, name, schema, learns=False, one=one):
            source, entries = self._finish(block, schema, spelled=True), self._entries
            bounds = entries.starts[source : source + block.length + 1, 0]
            table = entries.table[bounds[0] : bounds[-1]]
            indices, numbers = table["name"] % self.size, table["kind"] & NUMERIC != 0
            rows = bounds - bounds[0], indices.astype(np.int32), table["value"].copy(), numbers
            names = entries.spell(table["start"], table["stop"])
            key_numbers, keys = entries.spell(table["key_start"], table["key_stop"])
            keys = [as_given.get(key, key) for key in keys]
            yield Described(Rows.compressed(*rows), *names, key_numbers, keys)

    def _blocks(
        self, X: Frame, name: str, schema: Schema, learns: bool, one: bool = False
    ) -> Iterator[Block]:
        """Write the entries of some rows at a time."""
        if frames.is_frame(X):
            X, step = frames.without_index(X, schema.flags), _FRAME_ROWS
            if len(X) > step:
                step = max(step, _FRAME_CELLS // max(X.shape[1] - frames.n_sparse(X), 1))
            for first in range(0, len(X), step):
                table = Table(frames.part_of(X, first, first + step), name, first, schema)
                yield from self._table_blocks(table, name, first, schema, learns)
        else:
            for first in range(0, len(X), _BLOCK_ROWS):
                rows = X[first : first + _BLOCK_ROWS]
                block = Block(name, -1 if one else first, len(rows), 0)
                self._write_rows(rows, block, schema, learns)
                yield block
        if self._entries.table.nbytes + self._entries.text.nbytes > _SPARE_BYTES:
            self._entries = Entries.empty()

    def _table_blocks(
        self, table: Table, name: str, first: int, schema: Schema, learns: bool
    ) -> Iterator[Block]:
        for seen in table.sightings:
            mismatches.compare_forms(schema, [seen], f"row {seen.row} of {name}")
        mismatches.compare_keys(schema, table.keys, name, is_frame=True)
        if learns and (table.sightings or schema.always.difference(table.keys)):
            schema.note(table.sightings, table.keys)
        self._entries, cells = table.write(self._entries)
        for start in range(0, table.length, _BLOCK_ROWS):
            block = Block(name, first + start, min(_BLOCK_ROWS, table.length - start), 1)
            if table.rest:
                rows = [table.rest.get(start + t, {}) for t in range(block.length)]
                self._write_rows(rows, block, schema, learns, table.keys)
            target = 1 + block.length * bool(table.rest)
            self._run(gather, block, target, cells, start)
            yield block._replace(source=target)

    def _write_rows(
        self,
        rows: list[Input],
        block: Block,
        schema: Schema,
        learns: bool,
        keys: Collection[str] = (),
    ) -> None:
        """Write a list that no other thread holds. Rows of a frame have all of its ``keys``."""
        target, t, read = block.source, 0, compiled[dicts.read_dicts]
        self._entries = self._entries.with_room(target, rows=len(rows))
        while t < len(rows):
            about = id(schema.flags), 0 if keys else len(schema.always), learns
            self._known[dicts.NEXT] = t
            outcome = read(self._entries, self._known, id(rows), t, len(rows), target, *about)
            t = self._known.item(dicts.NEXT)
            if outcome == NO_ROOM:
                self._entries = self._entries.doubled(target + t)
            elif t < len(rows):
                number = max(block.first, 0) + t
                self._write_row(rows[t], block.where(t), number, target + t, schema, learns, keys)
                t += 1

    def _write_row(
        self,
        x: Input,
        where: str,
        number: int,
        target: int,
        schema: Schema,
        learns: bool,
        keys: Collection[str] = (),
    ) -> int:
        """Write one row of a batch in Python, and say whether it has `NEWS` for the schema."""
        row = RowValues(_items(x, where), where, number, schema)
        self._entries = written(self._entries, target, row.names, row.kinds, row.values)
        if not row.sightings and schema.always.issubset(keys or row.keys):
            return USUAL
        mismatches.compare_forms(schema, row.sightings, where)
        mismatches.compare_keys(schema, keys or row.keys, where, is_frame=False)
        if learns:
            schema.note(row.sightings, keys or row.keys)
        return NEWS

    def _finish(self, block: Block, schema: Schema, spelled: bool = False) -> int:
        """Fill gaps and add products. Return where the rows then are."""
        target = block.source + block.length
        if schema.stand_ins and (schema.marks_numbers or schema.fills_gaps):
            number = schema.rows + max(block.first, 0)
            self._run(fill_gaps, block, target, schema.packed_stand_ins(), number)
            block, target = Block(*block[:3], target), target + block.length
        if not self._interactions:
            return block.source
        self._run(products.multiply, block, target, self._patterns, spelled, self._report)
        return target

    def _run(self, stage: Callable[..., int], block: Block, target: int, *more: Any) -> None:  # noqa: ANN401
        """Let a kernel write a block again at ``target``, with as much room as it needs."""
        _, _, length, source = block
        if target + length >= len(self._entries.starts):
            self._entries = self._entries.with_room(target, rows=length)
        while (t := compiled[stage](self._entries, source, target, length, *more)) < length:
            if stage is products.multiply:
                products.refuse(self._entries, self._report, block.where(t))
            self._entries = self._entries.doubled(target)

    def _index(self, source: int, length: int, marks: bool) -> Keyed:
        """Turn entries into features, in a new buffer that has room for them."""
        entries = self._entries
        room = entries.starts.item(source + length, 0) - entries.starts.item(source, 0) + 1
        if len(self._scratch) < SCRATCH * room:
            self._scratch = np.empty(2 * SCRATCH * room, np.int64)
        out = Keyed.empty(length, room, marks)
        compiled[to_rows](entries, source, length, self.size, marks, *out, self._scratch)
        return out

    def _buffered(self, source: int, length: int, marks: bool) -> Keyed:
        out, run = self._buffer, compiled[to_rows]
        if run(self._entries, source, length, self.size, marks, out.rows, out.keys, self._scratch):
            return out
        self._buffer = self._index(source, length, marks)
        return self._buffer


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
