"""The readers of a `Hashed` inside other features: behind `RandomTiles`, or in a `Stack`."""

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from egd._checks import BLOCK
from egd._types import Input, Inputs, Integers
from egd.features.base_reader import Features, Reader
from egd.features.batch import Batch
from egd.features.frames import Frame
from egd.features.hashed.hasher import Keyed, Reading, listed
from egd.features.hashed.reader import IN_BATCH, HashedReader, KeyedBatch
from egd.features.hashed.schema import Schema
from egd.features.rows import Described, Rows
from egd.features.sparse import Sparse

Part = TypeVar("Part")
_NOTHING = Sparse([])


class TiledBatch(Batch):
    """Named values, which are tiled a block at a time."""

    def __init__(self, keyed: Keyed, reader: "TiledReader") -> None:
        self._keyed, self._reader = keyed, reader
        self.length, self.widest = keyed.rows.length, keyed.rows.widest + reader.features._added
        self.block = max(1, BLOCK // self.widest)

    def sparse(self, start: int, stop: int) -> Rows:
        return self._reader.tiled(self._keyed.part(start, stop)).part(0, stop - start)


class TiledReader(HashedReader):
    """Reads mappings and frames through the `Hashed` of a `RandomTiles`, and tiles them."""

    # The tiles need numbers marked and gaps left out, whatever the learner needs.
    marks_numbers = fills_gaps = False

    def __init__(self, coder: Features) -> None:
        super().__init__(coder, [coder._hashed])
        self.schemas[0].marks_numbers = True

    def tiled(self, keyed: Keyed) -> Rows:
        rows = self.features._tiled(*keyed)
        return rows if self.marks_numbers else rows.without_zeros()

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        self.buffers[slot] = self.tiled(self._hashers[slot][0].row(x, name, self.schemas[0]))
        return self.buffers[slot]

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        X = listed(X, name)
        batch, start = self._batch(X, name), 0
        for plain in super().describe(X, name):
            yield self._named(batch.sparse(start, start + plain.rows.length), plain)
            start += plain.rows.length

    def _named(self, rows: Rows, plain: Described) -> Described:
        """Name tiles as the coder does, and each token that it passes on as ``plain`` does."""
        numbers, keys = self.features._keys_of(rows.indices, [])
        is_token = np.array([key is None for key in keys])[numbers]
        order = np.argsort(~plain.rows.numbers, kind="stable")  # at one index, the last counts
        indices = self.features._token_index(plain.rows.indices[order])
        entry_of = dict(zip(indices.tolist(), order.tolist(), strict=True))
        entries = [entry_of[index] for index in rows.indices[is_token].tolist()]

        def named(own: Integers, labels: Sequence[Hashable]) -> tuple[Integers, list[Hashable]]:
            numbers[is_token] = len(keys) + own[entries]
            return _distinct(numbers, [*keys, *labels])

        names = named(plain.name_numbers, plain.names)
        return Described(rows, *names, *named(plain.key_numbers, plain.keys))

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        keyed = self._hashers[IN_BATCH][0].batch(X, Reading(name, schemas[0], learns))
        return TiledBatch(keyed, self)


class StackReader(HashedReader):
    """Reads through a `Stack` that holds a `Hashed`, row by row."""

    def __init__(self, stack: Features) -> None:
        self._starts, coders = zip(*stack._hashed_parts(), strict=True)
        super().__init__(stack, coders)
        self._rest = Reader(stack, stack.n_features)  # which merges the other parts' features

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        self.buffers[slot] = self._row(self._aligned(x, name, slot), name, slot, self.schemas)
        return self.buffers[slot]

    def remember(self, x: Input) -> None:
        self.names.remember(x)
        for hasher, schema in zip(self._hashers[0], self.schemas, strict=True):
            hasher.remember(schema)

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        """Name the features of each `Hashed` as it does, and the others by their numbers."""

        def describe(n: int, own: Input, label: str) -> Described:
            reading = Reading(label, self.schemas[n], is_batch=False)
            return next(self._hashers[IN_BATCH][n].describe([own], reading))

        for t, x in enumerate(self._listed(self._aligned_batch(X, name), name)):
            parts, rest = self._parts(x, f"row {t} of {name}", describe)
            rows = self._side_by_side([part.rows for part in parts], rest)
            names = [
                own.names[k] for own in parts for k in own.name_numbers
            ] + rest.indices.tolist()
            keys = self.features._keys_of(rows.indices, self.names.expected)
            yield Described(rows, *_distinct(np.arange(len(names)), names), *keys)

    def _listed(self, X: Inputs, name: str) -> Frame:
        return [x.copy() if type(x) is dict else x for x in self._states(X)]

    def _read(self, X: Frame, name: str, schemas: list[Schema], learns: bool = False) -> Batch:
        rows, schemas = [], schemas if learns else [*map(copy.copy, schemas)]
        for t, x in enumerate(X):
            rows.append(self._row(x, f"row {t} of {name}", IN_BATCH, schemas))
            for hasher, schema in zip(self._hashers[IN_BATCH], schemas, strict=True):
                if learns:
                    hasher.remember(schema)
                else:
                    schema.rows += 1  # as for the successors of a batch
        joined = Rows.joined(rows, self.marks_numbers)
        return KeyedBatch(Keyed(joined, joined.indices))

    def _row(self, x: Input, name: str, slot: int, schemas: list[Schema]) -> Rows:
        hashers = self._hashers[slot]
        parts, rest = self._parts(x, name, lambda n, *own: hashers[n].row(*own, schemas[n]))
        return self._side_by_side([keyed.rows for keyed in parts], rest)

    def _parts(
        self, x: Input, name: str, read: Callable[[int, Input, str], Part]
    ) -> tuple[list[Part], Rows]:
        """Return what ``read`` makes of the input of each `Hashed`, and all other features."""
        parts: list[Part] = []

        def keep(own: Input, label: str) -> Sparse:
            parts.append(read(len(parts), own, label))
            return _NOTHING

        self._rest._load(self.features._sparse(x, name, iter([keep] * len(self.schemas))), name, 0)
        return parts, self._rest.buffers[0].part(0, 1)

    def _side_by_side(self, parts: list[Rows], rest: Rows) -> Rows:
        pairs = zip(parts, self._starts, strict=True)
        placed = [rows._replace(indices=rows.indices + start) for rows, start in pairs]
        flags = np.zeros(len(rest.indices) * self.marks_numbers, np.bool_)
        every = Rows.joined([*placed, rest._replace(numbers=flags)], self.marks_numbers)
        return every._replace(bounds=every.bounds[[0, -1]])


def _distinct(numbers: Integers, labels: Sequence[Hashable]) -> tuple[Integers, list[Hashable]]:
    """Number some entries again, by the distinct labels that they have."""
    places: dict[Hashable, int] = {}
    used, inverse = np.unique(numbers, return_inverse=True)
    renumbered = [places.setdefault(labels[k], len(places)) for k in used.tolist()]
    return np.array(renumbered, np.int64)[inverse], list(places)
