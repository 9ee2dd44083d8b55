"""The reader of a `Hashed`, which remembers its keys."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from egd import _state
from egd._checks import BLOCK
from egd._types import Arrays, Floats, Input, Inputs, Integers
from egd.features import frames
from egd.features.base_reader import FILLED, Features, Reader
from egd.features.batch import Batch, rows_for
from egd.features.frames import Frame
from egd.features.hashed.coder import Hashed
from egd.features.hashed.hasher import Keyed, Reading, listed
from egd.features.hashed.mismatches import compare_shards
from egd.features.hashed.schema import Dialect, Schema
from egd.features.rows import NO_INDICES, Described, Rows

IN_BATCH = 2  # the slot of the hashers that read batches, after those of the two buffers


class KeyedBatch(Batch):
    """Rows that have all been read."""

    def __init__(self, keyed: Keyed) -> None:
        self.keyed, self.length = keyed, keyed.rows.length

    @functools.cached_property
    def widest(self) -> int:  # type: ignore[override]
        return self.keyed.rows.widest

    @property
    def block(self) -> int:  # type: ignore[override]
        return rows_for(BLOCK, self.keyed.rows.bounds)

    def sparse(self, start: int, stop: int) -> Rows:
        return self.keyed.rows.part(start, stop)

    def keys(self, start: int, stop: int) -> Integers:
        """Return, for each entry of a block, the index that its key would have."""
        return self.keyed.keys[self.keyed.rows.bounds[start] : self.keyed.rows.bounds[stop]]


def _of_schemas(name: str) -> property:
    """Return an attribute of a reader that its schemas hold."""

    def assign(reader: "HashedReader", value: object) -> None:
        for schema in reader.schemas:
            setattr(schema, name, value)

    return property(lambda reader: getattr(reader.schemas[0], name), assign)


class HashedReader(Reader):
    """Reads mappings and frames. It keeps a `Schema` for each `Hashed` in the features.

    A batch to learn is read with drafts of them, which take their place once it has been learned.
    """

    marks_numbers, fills_gaps, dialect = map(
        _of_schemas, ("marks_numbers", "fills_gaps", "dialect")
    )

    def __init__(self, features: Features, coders: Sequence[Hashed]) -> None:
        super().__init__(features, features.n_features)
        self.schemas = self._drafts = [Schema(coder._settings) for coder in coders]
        self.keys: list[Integers] = [NO_INDICES] * 2  # as `KeyedBatch.keys`, for the buffers
        self._hashers = [[coder._hasher() for coder in coders] for _ in range(IN_BATCH + 1)]

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        self.buffers[slot], self.keys[slot] = self._hashers[slot][0].row(x, name, self.schemas[0])
        return self.buffers[slot]

    def prepare(self, x: Input, name: str, slot: int) -> Floats:
        self.read(x, name, slot)
        return FILLED

    def batch_to_learn(self, X: Inputs, name: str) -> Batch:
        rows = self._listed(self._aligned_batch(X, name), name)
        drafts = self._drafts = [schema.draft() for schema in self.schemas]
        batch = self._read(rows, name, drafts, learns=True)
        batch.remember = functools.partial(self._adopt, rows, drafts)
        return batch

    def remember(self, x: Input) -> None:
        self._hashers[0][0].remember(self.schemas[0])

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        return self._hashers[IN_BATCH][0].describe(listed(X, name), Reading(name, self.schemas[0]))

    def set_dialect(self, trend: bool) -> None:
        self.dialect = self.dialect._replace(trend=trend)

    def absorb(self, others: Sequence[Self]) -> None:
        for other in others:
            for ours, theirs in zip(self.schemas, other.schemas, strict=True):
                compare_shards(ours, theirs)
                ours.absorb(theirs)

    def export(self) -> Arrays:
        unusual = {} if self.dialect == Dialect() else {"dialect": np.array(self.dialect)}
        return super().export() | unusual | _state.export(self._by_number())

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        dialect = np.array(Dialect())
        if "dialect" in arrays:
            _state.fill(dialect, arrays, "dialect", "reader.")
        self.dialect = Dialect(*dialect.tolist())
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
        return listed(X, name)

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        """Read what `_listed` returned. If it ``learns``, the schemas hear of each row."""
        return KeyedBatch(self._hashers[IN_BATCH][0].batch(X, Reading(name, schemas[0], learns)))
