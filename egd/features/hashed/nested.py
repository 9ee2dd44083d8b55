"""The readers of a `Hashed` inside other features: behind `RandomTiles`, or in a `Stack`."""

import copy
import functools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from egd._checks import BLOCK
from egd._types import Floats, Input, Inputs, Integers
from egd.features import frames
from egd.features.base_reader import FILLED, Features
from egd.features.batch import Batch
from egd.features.frames import Frame
from egd.features.hashed.hasher import Keyed, listed
from egd.features.hashed.reader import HashedReader, KeyedBatch, NamedReader
from egd.features.hashed.schema import Schema
from egd.features.rows import NO_INDICES, Described, Rows, row
from egd.features.sparse import Sparse


class TiledBatch(KeyedBatch):
    """Named values, which are tiled a block at a time."""

    def __init__(self, parts: list[Keyed], coder: Features, marks_numbers: bool) -> None:
        super().__init__(parts)
        self._coder, self._marks_numbers = coder, marks_numbers
        self.widest += coder._added
        self.block = max(1, BLOCK // self.widest)

    def sparse(self, start: int, stop: int) -> Rows:
        rows = self._coder._tiled(*self.keyed(start, stop)).part(0, stop - start)
        return rows if self._marks_numbers else rows.without_zeros()


class TiledReader(HashedReader):
    """Reads mappings and frames through the `Hashed` of a `RandomTiles`, and tiles them."""

    # The tiles need numbers marked and gaps left out, whatever the learner needs.
    marks_numbers = fills_gaps = False

    def __init__(self, coder: Features) -> None:
        super().__init__(coder, coder._hashed)
        self.schemas[0].marks_numbers = True

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        rows = self.features._tiled(*self._hashers[slot][0].row(x, name, self.schemas[0]))
        self.buffers[slot] = rows if self.marks_numbers else rows.without_zeros()
        return self.buffers[slot]

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        X = listed(X, name)
        batch, start = self._batch(X, name), 0
        for plain in super().describe(X, name):
            yield self._named(batch.sparse(start, start + plain.rows.length), plain)
            start += plain.rows.length

    def describe_one(self, x: Input, name: str) -> Described:
        return self._named(self.read(x, name).part(0, 1), super().describe_one(x, name))

    def _named(self, rows: Rows, plain: Described) -> Described:
        """Name tiles as the coder does, and each token that it passes on as ``plain`` does."""
        numbers, keys = self.features._keys_of(rows.indices, [])
        is_token = np.array([key is None for key in keys])[numbers]
        tokens = np.argsort(
            ~plain.rows.numbers, kind="stable"
        )  # of two at one index, the last counts
        indices = self.features._token_index(plain.rows.indices[tokens])
        entry_of = dict(zip(indices.tolist(), tokens.tolist(), strict=True))
        entries = [entry_of[index] for index in rows.indices[is_token].tolist()]
        named = []
        for own, labels in (plain.name_numbers, plain.names), (plain.key_numbers, plain.keys):
            numbers = numbers.copy()
            numbers[is_token] = len(keys) + own[entries]
            named += _distinct(numbers, [*keys, *labels])
        return Described(rows, *named)

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        parts = self._hashers[2][0].batch(X, name, schemas[0], learns)
        return TiledBatch(parts, self.features, self.marks_numbers)


class StackReader(NamedReader):
    """Reads through a `Stack` that holds a `Hashed`, row by row."""

    def __init__(self, stack: Features) -> None:
        self._starts, coders = zip(*stack._hashed_parts(), strict=True)
        super().__init__(stack, coders)
        self.buffers.append(Rows.empty(1, 0))  # in which each row is merged

    def prepare(self, x: Input, name: str, slot: int) -> Floats:
        self.buffers[slot] = self._row(self._aligned(x, name, slot), name, slot, self.schemas)
        return FILLED

    def remember(self, x: Input) -> None:
        self.names.remember(x)
        for hasher, schema in zip(self._hashers[0], self.schemas, strict=True):
            hasher.remember(schema)

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        labels = frames.labels_of(X) if frames.is_frame(X) else []
        for t, x in enumerate(self._listed(self._aligned_batch(X, name), name)):
            yield self._named(x, f"row {t} of {name}", labels)

    def describe_one(self, x: Input, name: str) -> Described:
        return self._named(self._aligned(x, name, 0), name, [])

    def _listed(self, X: Inputs, name: str) -> Frame:
        return [x.copy() if type(x) is dict else x for x in self._states(X)]

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        rows, schemas = [], schemas if learns else [*map(copy.copy, schemas)]
        for t, x in enumerate(X):
            rows.append(self._row(x, f"row {t} of {name}", 2, schemas))
            for hasher, schema in zip(self._hashers[2], schemas, strict=True):
                if learns:
                    hasher.remember(schema)
                else:
                    schema.rows += 1  # as for the successors of a batch
        joined = Rows.joined(rows)
        return KeyedBatch([Keyed(joined, joined.indices)])

    def _row(self, x: Input, name: str, slot: int, schemas: list[Schema]) -> Rows:
        numbers: list[tuple[Integers, Floats]] = []

        def read(n: int, own: Input, label: str) -> Sparse:
            rows = self._hashers[slot][n].row(own, label, schemas[n]).rows.part(0, 1)
            if len(rows.numbers):
                numbers.append(
                    (self._starts[n] + rows.indices[rows.numbers], rows.values[rows.numbers])
                )
            return Sparse(
                rows.indices, np.where(rows.values == 0, 1.0, rows.values)
            )  # 0 is dropped

        reads = (functools.partial(read, n) for n in range(len(schemas)))
        self._load(self.features._sparse(x, name, reads), name, 2)
        indices, values = (array.copy() for array in row(self.buffers[2], 0))
        rows = Rows.compressed(np.array([0, len(indices)]), indices, values)
        if not self.marks_numbers:
            return rows
        marked = np.isin(indices, np.concatenate([NO_INDICES, *(own for own, _ in numbers)]))
        values[marked] = np.concatenate([FILLED, *(own for _, own in numbers)])
        return rows._replace(numbers=marked)

    def _named(self, x: Input, name: str, labels: Sequence[Hashable]) -> Described:
        """Name the features of each `Hashed` as it does, and the others by their numbers."""
        names: list[Hashable] = []
        indices, values = [], []

        def read(n: int, own: Input, label: str) -> Sparse:
            part = next(self._hashers[2][n].describe([own], label, self.schemas[n], one=True))
            names.extend(part.names[k] for k in part.name_numbers)
            indices.append(self._starts[n] + part.rows.indices)
            values.append(part.rows.values)
            return Sparse([])

        reads = (functools.partial(read, n) for n in range(len(self.schemas)))
        rest = self.features._sparse(x, name, reads)
        names += rest.indices.tolist()
        every = np.concatenate([*indices, rest.indices]).astype(np.int32)
        rows = Rows.compressed(
            np.array([0, len(every)]), every, np.concatenate([*values, rest.values])
        )
        keys = self.features._keys_of(every, self.names.known or labels)
        return Described(rows, *_distinct(np.arange(len(names)), names), *keys)


def _distinct(numbers: Integers, labels: Sequence[Hashable]) -> tuple[Integers, list[Hashable]]:
    """Number some entries again, by the distinct labels that they have."""
    places: dict[Hashable, int] = {}
    used, inverse = np.unique(numbers, return_inverse=True)
    renumbered = [places.setdefault(labels[k], len(places)) for k in used.tolist()]
    return np.array(renumbered, np.int64)[inverse], list(places)
