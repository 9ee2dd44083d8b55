"""Reading rows and batches for a `Hashed`, with whatever is remembered of their keys."""

import difflib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from egd import _checks, _state
from egd.features import frames
from egd.features.batch import Batch
from egd.features.columns import add_frame
from egd.features.gaps import CHANGED, LACKING, NUMERALS, RESIZED
from egd.features.keys import Keys
from egd.features.names import warn
from egd.features.products import EVERY_KEY, MOST_PRODUCTS, Interactions
from egd.features.rows import RowBuffer, SparseRows
from egd.features.values import Dialect, key_name
from egd.features.words import CATEGORY, DATE, ELEMENT, NUMBER, SEPARATOR, TEXT
from egd.features.workspace import (
    DESCRIBE,
    FILL,
    LEARN,
    NEW_CATEGORY,
    NO_ROOM,
    OUTPUT_FULL,
    OVERFLOW,
    PURGE,
    READ,
    TOO_MANY,
    WHOLE,
    Workspace,
)

Snapshot = tuple[list[np.ndarray], Dialect]

_LIST_ROWS = 256  # are read at a time, so that their words stay in the processor's cache
_FRAME_ROWS, _FRAME_CELLS = 4099, 1_000_003  # at least; each column of each part has a fixed cost
_SPARE_SIZE = 2**19  # a smaller workspace is kept for the next batch
_PATIENCE = 100  # rows, for a key that a setting names; ten times that while new keys keep coming
_MOST_WARNINGS = 50
_KINDS = {NUMBER: "numbers", DATE: "dates", TEXT: "text, categories or lists"}


class Described(NamedTuple):
    """The entries of some rows. Names and keys are numbers in ``words``."""

    words: list[bytes]
    bounds: np.ndarray
    names: np.ndarray
    keys: np.ndarray
    indices: np.ndarray
    values: np.ndarray  # NaN for an entry that is no feature


class HashedBatch(Batch):
    def __init__(self, rows: SparseRows, has_every_number: bool) -> None:
        self.all_rows, self.has_every_number = rows, has_every_number
        self.length = len(rows.bounds) - 1
        self.widest = int(np.diff(rows.bounds).max(initial=0))
        self.block = max(1, _checks.BLOCK * self.length // max(len(rows.values), self.length, 1))

    def sparse(self, start: int, stop: int) -> SparseRows:
        bounds, indices, values = self.all_rows
        first, last = bounds[start], bounds[stop]
        return SparseRows(bounds[start : stop + 1] - first, indices[first:last], values[first:last])


class Hasher:
    """Hashes for one thread at a time. With no ``capacity`` for keys, it remembers nothing."""

    def __init__(
        self,
        size: int,
        interactions: Sequence[Sequence[str]],
        categorical: Sequence[str],
        capacity: int = 0,
    ) -> None:
        self.size, self.keys = size, Keys.of(capacity)
        self.dialect = Dialect(frozenset(categorical))
        self._declared, self._named = self.dialect.codes, interactions
        crossed = dict.fromkeys((key for keys in interactions for key in keys), "interactions")
        self._awaited = dict.fromkeys(categorical, "categorical") | crossed
        self._awaited.pop(EVERY_KEY, None)
        self._warned: set[tuple[str, int]] = set()
        self._unchecked = 0  # rows, since the awaited keys were looked for

    def row(self, x: Any, name: str, fills: bool = False, slot: int = 0) -> RowBuffer:
        """Return the features of one mapping, in the buffer of that ``slot``."""
        space, mode = self._second if slot else self._first, READ | FILL * fills
        space.add_rows([x], name, self.dialect)
        while status := space.run(space.parcel, 0, mode):
            if status == OUTPUT_FULL:
                space.enlarge_buffer()
            else:
                self._attend(space, status, name)
        return space.buffer

    def observe(self) -> None:
        """Remember the row in the first slot."""
        space = self._first
        if status := space.run(space.parcel, 0, LEARN):
            self._attend(space, status, "")
        if self._awaited:
            self._unchecked += 1
            if self._unchecked >= _PATIENCE:
                self._look_for_awaited(())

    def batch(
        self, X: Any, name: str, fills: bool = False, counted: np.ndarray | None = None
    ) -> HashedBatch:
        """Read what `rows_of` returned, and remember each row that is ``counted``."""
        framed, numbers = frames.is_frame(X), 0
        bounds, out = np.zeros(len(X) + 1, np.int64), SparseRows.empty(0, 0)
        mode = READ | FILL * fills | WHOLE * framed | LEARN * (counted is not None)
        for start, stop, space in self._parts(X, name):
            learned = {} if counted is None else {"counted": counted[start:stop]}
            space.replace(out=out._replace(bounds=bounds[start : stop + 1]), **learned)
            out = self._run(space, mode, name, start, len(X))
            numbers += space.work.report[0].numbers
        if counted is not None and self._awaited:
            self._look_for_awaited(frames.labels_of(X) if framed and len(X) else ())
        every = numbers == len(X) * np.count_nonzero(self.keys.used["numbers"])
        return HashedBatch(out._replace(bounds=bounds).trimmed(), every)

    def describe(self, X: Any, name: str, fills: bool, single: bool = False) -> Iterator[Described]:
        """Yield the entries of a batch by name, some rows at a time."""
        mode = READ | DESCRIBE | FILL * fills | WHOLE * frames.is_frame(X)
        for start, stop, space in self._parts(X, name, single):
            bounds = np.zeros(stop - start + 1, np.int64)
            space.replace(out=SparseRows.empty(0, 0)._replace(bounds=bounds))
            out = self._run(space, mode, name, -1 if single else start, stop).trimmed()
            words, count = space.work.words, space.work.report[0].words
            text, names = words.text[: words.bounds[count]].copy(), out.indices & (2**32 - 1)
            text[words.bounds[1 : count + 1] - 1] = SEPARATOR
            texts, indices = text.tobytes().split(b"\xff"), words.hashes[names] % self.size
            yield Described(texts, bounds, names, out.indices >> 32, indices, out.values)

    def _parts(
        self, X: Any, name: str, single: bool = False
    ) -> Iterator[tuple[int, int, Workspace]]:
        """Write some rows at a time to a workspace, and yield their bounds with it."""
        space, framed = vars(self).pop("_spare", None) or self._workspace(), frames.is_frame(X)
        step = _FRAME_ROWS if framed else _LIST_ROWS
        if framed and len(X) > step:
            step = max(step, _FRAME_CELLS // max(X.shape[1] - frames.n_sparse(X), 1))
        for start in range(0, len(X), step):
            part = frames.part_of(X, start, start + step) if framed else X[start : start + step]
            space.replace(rows=np.zeros(len(part) + 1, np.int64))
            if framed:
                add_frame(space, part, name, self.dialect, start)
            else:
                space.add_rows(part, name, self.dialect, -1 if single else start)
            space.work.report[0].numbers = 0
            yield start, start + len(part), space
        if len(space.work.words.text) + len(space.work.entries.tags) < _SPARE_SIZE:
            space.empty()
            self._spare = space

    def _run(self, space: Workspace, mode: int, name: str, first: int, length: int) -> SparseRows:
        """Go through the rows in a workspace, which begin at ``first`` in a batch of ``length``."""
        t = 0
        while status := space.run(space.parcel, t, mode):
            work, t = space.work, int(space.work.report[0].row)
            if status != OUTPUT_FULL:
                self._attend(space, status, name if first < 0 else f"row {first + t} of {name}")
                continue
            # Untouched memory is free, so guess high for the rows to come.
            done, end, rows = max(first, 0) + t, int(work.out.bounds[t]), work.rows
            each = len(work.columns.keys) + (rows[-1] - rows[0]) / (len(rows) - 1)
            rest = (end / done if done > _LIST_ROWS else each) * (length - done)
            needed = end + int(work.entries.counts[0].total)
            _checks.fits_in_memory(needed, 32, f"the features of {name}", "give it in parts")
            size = 2 * needed + int(1.25 * rest)
            out = SparseRows(work.out.bounds, np.empty(size, np.int64), np.empty(size))
            out.indices[:end], out.values[:end] = work.out.indices[:end], work.out.values[:end]
            space.replace(out=out)
        return space.work.out

    def _attend(self, space: Workspace, status: int, where: str) -> None:
        """Do what the kernel stopped for."""
        work = space.work
        if status == NO_ROOM:
            space.enlarge()
        elif status in (PURGE, NEW_CATEGORY):
            if status == PURGE:
                self.keys.purge()
            self._list_codes()
        elif status == TOO_MANY:
            raise ValueError(
                f"the interactions would give up to {work.entries.counts[0].total:,} features in "
                f"{where}, and a row may have {MOST_PRODUCTS:,}; cross keys with fewer tokens"
            )
        elif status == OVERFLOW:
            keys = (work.words.name(work.entries.keys[k]) for k in work.interactions.factors[:2])
            raise ValueError(f"the product of {' and '.join(map(repr, keys))} overflows in {where}")
        else:
            self._warn_of_mismatch(space, status, where)

    def _warn_of_mismatch(self, space: Workspace, trouble: int, where: str) -> None:
        report = space.work.report[0]
        key, record = self.keys.name(report.slot), self.keys.records[report.slot]
        cure = f"if they are codes, use Hashed(categorical=[{key!r}])"
        if trouble == CHANGED:
            message = (
                f"{key!r} was learned as {_KINDS[min(record.kind, TEXT)]}, but {where} has "
                f"{_KINDS[report.detail]} under it. Convert its values to one type, or, {cure}"
            )
        elif trouble == NUMERALS:
            if self.dialect.dotted:
                return  # its categories that are floats are text
            message = (
                f"{key!r} holds numbers as text, so each value is a category of its own. "
                f"Convert them to numbers, or, {cure}"
            )
        elif trouble == RESIZED:
            was, now = (
                f"a vector of length {n:.0f}" if n > 0 else "tokens"
                for n in (record.length, report.detail)
            )
            message = (
                f"{key!r} was learned as {was}, but {where} has {now} under it. "
                f"Give its values one form, with None for a gap, or, {cure}"
            )
        else:
            assert trouble == LACKING
            new = _new_keys(space)
            numbered = {re.sub(r"\d+", "0", name) for name in new}
            if re.sub(r"\d+", "0", key) in numbered and not len(space.work.columns.keys):
                return  # a numbered series of keys has moved on, as a frame's columns do not
            has = "".join(f" and has {n!r}" for n in difflib.get_close_matches(key, new, 1, 0))
            message = (
                f"the names in {where} differ from those learned from: it lacks {key!r}{has}. "
                f"Rename its keys, or give {key!r} as None to say that it is missing"
            )
        self._warn_once(key, trouble, message)

    def _look_for_awaited(self, labels: Sequence[Any]) -> None:
        """Warn of the keys that the settings name and the rows lack. A frame has ``labels``."""
        totals, self._unchecked = self.keys.totals[0], 0
        come = {*self.keys.names(), *(key_name(label, "X") for label in labels)}
        self._awaited = {key: of for key, of in self._awaited.items() if key not in come}
        steady = 2 * totals.last_new <= totals.rows
        overdue = labels or totals.rows >= _PATIENCE * (1 if steady else 10)
        while overdue and self._awaited:
            key, setting = self._awaited.popitem()
            found = f"Hashed's {setting} names {key!r}, which none of the rows so far has had"
            self._warn_once(key, 0, f"{found}. Spell it as the rows do, or leave it out")

    def _warn_once(self, key: str, trouble: int, message: str) -> None:
        if (key, trouble) not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add((key, trouble))
            warn(message)

    def _list_codes(self) -> None:
        slots = np.flatnonzero(self.keys.used["kind"] == CATEGORY).tolist()
        self.dialect = self.dialect._replace(codes=self._declared.union(map(self.keys.name, slots)))

    def snapshot(self) -> Snapshot:
        return self.keys.snapshot(), self.dialect

    def revert(self, snapshot: Snapshot) -> None:
        self.keys.revert(snapshot[0])
        self.dialect = snapshot[1]

    def export(self) -> _state.Arrays:
        return self.keys.export()

    def restore(self, arrays: _state.Arrays) -> None:
        self.keys.restore(arrays)
        self._list_codes()

    def absorb(self, others: Sequence["Hasher"]) -> None:
        mixed = self.keys.absorb([other.keys for other in others])
        self._list_codes()
        for key in mixed:
            found = f"{key!r} was numbers to some of the learners, and text or categories to others"
            self._warn_once(key, CHANGED, f"{found}. Train them with Hashed(categorical=[{key!r}])")

    @functools.cached_property
    def _first(self) -> Workspace:
        return self._workspace()

    @functools.cached_property
    def _second(self) -> Workspace:
        return self._workspace()

    def _workspace(self) -> Workspace:
        space = Workspace(self.size, self.keys, Interactions.of((), {}))
        if names := [key for keys in self._named for key in keys]:
            space.add_names(0, names)
            hashes = dict(zip(names, space.work.words.hashes.tolist(), strict=False))
            space.replace(interactions=Interactions.of(self._named, hashes))
        return space


def _new_keys(space: Workspace) -> list[str]:
    """Name the keys of the row just read that are not remembered."""
    words, entries = space.work.words, space.work.entries
    given = slice(entries.counts[0].given)
    new = (entries.tags[given] < ELEMENT) & (entries.slots[given] < 0)
    return [*map(words.name, entries.keys[given][new])]


def rows_of(X: Any, name: str) -> Any:
    """Return a batch as a frame or a list."""
    if frames.is_frame(X) or type(X) is list:
        return X
    if isinstance(X, Mapping | str) or hasattr(type(X), "columns") or not isinstance(X, Iterable):
        raise TypeError(
            f"{name} must be a pandas, polars or Arrow table, or a sequence of mappings, "
            f"got {type(X)}"
        )
    return [x.copy() if type(x) is dict else x for x in X]  # a generator may reuse its dict
