"""The readers that remember keys: their base, and that of a `Hashed`."""

import bisect
import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from egd import _state
from egd._checks import BLOCK
from egd._types import Arrays, Floats, Input, Inputs, Integers
from egd.features import frames
from egd.features.base_reader import FILLED, Features, Reader
from egd.features.batch import Batch
from egd.features.frames import Frame
from egd.features.hashed.coder import Hashed
from egd.features.hashed.hasher import Keyed, listed
from egd.features.hashed.mismatches import compare_shards
from egd.features.hashed.schema import Dialect, Schema
from egd.features.rows import NO_INDICES, Described, Rows


class KeyedBatch(Batch):
    """Rows that have all been read, in parts. Joining those all at once would be slow."""

    def __init__(self, parts: list[Keyed]) -> None:
        self._parts = parts
        self._starts = [0, *itertools.accumulate(part.rows.length for part in parts)]
        self.length = self._starts[-1]
        self.widest = max((part.rows.widest for part in parts), default=0)
        self.block = max(1, BLOCK // 4 // max(self.widest, 1))

    def sparse(self, start: int, stop: int) -> Rows:
        return self.keyed(start, stop).rows

    def keys(self, start: int, stop: int) -> Integers:
        """Return, for each entry of a block, the index that its key would have."""
        return self.keyed(start, stop).keys

    def keyed(self, start: int, stop: int) -> Keyed:
        starts, parts = self._starts, []
        for p in range(bisect.bisect(starts, start) - 1, bisect.bisect_left(starts, stop)):
            first, last = max(start, starts[p]), min(stop, starts[p + 1])
            parts.append(self._parts[p].part(first - starts[p], last - starts[p]))
        return parts[0] if len(parts) == 1 else Keyed.joined(parts)


class NamedReader(Reader):
    """Keeps a `Schema` for each `Hashed` in the features.

    A batch to learn is read with drafts of them, which take their place once it has been learned.
    """

    def __init__(self, features: Features, coders: Sequence[Hashed]) -> None:
        super().__init__(features, features.n_features)
        self.schemas = [coder._schema() for coder in coders]
        self._hashers = [[coder._hasher() for coder in coders] for _ in range(3)]  # slots; batches
        self._drafts = self.schemas

    @property  # type: ignore[override]
    def marks_numbers(self) -> bool:
        return self.schemas[0].marks_numbers

    @marks_numbers.setter
    def marks_numbers(self, marks: bool) -> None:
        for schema in self.schemas:
            schema.marks_numbers = marks

    @property  # type: ignore[override]
    def fills_gaps(self) -> bool:
        return self.schemas[0].fills_gaps

    @fills_gaps.setter
    def fills_gaps(self, fills: bool) -> None:
        for schema in self.schemas:
            schema.fills_gaps = fills

    def set_dialect(self, trend: bool) -> None:
        for schema in self.schemas:
            schema.dialect = schema.dialect._replace(trend=trend)

    def batch_to_learn(self, X: Inputs, name: str) -> Batch:
        rows = self._listed(self._aligned_batch(X, name), name)
        drafts = self._drafts = [schema.draft() for schema in self.schemas]
        batch = self._read(rows, name, drafts, learns=True)
        batch.remember = functools.partial(self._adopt, rows, drafts)
        return batch

    def absorb(self, others: Sequence[Self]) -> None:
        for other in others:
            for ours, theirs in zip(self.schemas, other.schemas, strict=True):
                compare_shards(ours, theirs)
                ours.absorb(theirs)

    def export(self) -> Arrays:
        dialect = self.schemas[0].dialect
        unusual = {} if dialect == Dialect() else {"dialect": np.array(dialect)}
        return super().export() | unusual | _state.export(self._by_number())

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        dialect = np.array(Dialect())
        if "dialect" in arrays:
            _state.fill(dialect, arrays, "dialect", "reader.")
        for schema in self.schemas:
            schema.dialect = Dialect(*dialect.tolist())
        _state.restore(self._by_number(), arrays)

    def _by_number(self) -> dict[str, Schema]:
        return {f"keys.{n}": schema for n, schema in enumerate(self.schemas)}

    def _adopt(self, rows: Frame, drafts: list[Schema], count: int) -> None:
        if count < len(rows):  # the drafts know of rows that were not learned
            drafts = [schema.draft() for schema in self.schemas]
            self._read(frames.part_of(rows, 0, count), "X", drafts, learns=True)
        self.schemas = drafts

    def _batch(self, X: Inputs, name: str) -> Batch:
        return self._read(self._listed(X, name), name, self.schemas)

    def _successors(self, X: Inputs, name: str) -> Batch:
        """Read each with the stand-ins that the states before its own have brought."""
        rewound = [*map(copy.copy, self._drafts)]
        for draft, schema in zip(rewound, self.schemas, strict=True):
            draft.rows = schema.rows
        return self._read(self._listed(X, name), name, rewound)

    def _listed(self, X: Inputs, name: str) -> Frame:
        raise NotImplementedError

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        """Read what `_listed` returned, as `Hasher.batch` does."""
        raise NotImplementedError


class HashedReader(NamedReader):
    """Reads mappings and frames through a `Hashed`."""

    def __init__(self, features: Features, coder: Hashed) -> None:
        super().__init__(features, [coder])
        self.keys = [NO_INDICES, NO_INDICES]  # as `KeyedBatch.keys`, for the buffers

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        keyed = self._hashers[slot][0].row(x, name, self.schemas[0])
        rows = self.buffers[slot] = keyed.rows
        self.keys[slot] = keyed.keys
        return rows

    def read_few(self, rows: list[Input], name: str) -> Keyed:
        """Read a short list of mappings into a buffer, whose arrays may be longer than it needs."""
        return self._hashers[2][0].few(rows, name, self.schemas[0])

    def prepare(self, x: Input, name: str, slot: int) -> Floats:
        self.read(x, name, slot)
        return FILLED

    def remember(self, x: Input) -> None:
        self._hashers[0][0].remember(self.schemas[0])

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        return self._hashers[2][0].describe(listed(X, name), name, self.schemas[0], one=False)

    def describe_one(self, x: Input, name: str) -> Described:
        return next(self._hashers[2][0].describe([x], name, self.schemas[0], one=True))

    def _listed(self, X: Inputs, name: str) -> Frame:
        return listed(X, name)

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        return KeyedBatch(self._hashers[2][0].batch(X, name, schemas[0], learns))
