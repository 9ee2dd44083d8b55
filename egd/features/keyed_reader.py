"""The readers that remember keys: those of a `Hashed`, alone or in a `Stack`."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from egd import _checks, _state
from egd.features.base_reader import FILLED, Reader
from egd.features.batch import Batch, CompressedBatch
from egd.features.frames import part_of
from egd.features.hashed import Hashed
from egd.features.hasher import HashedBatch, Hasher, Snapshot, rows_of
from egd.features.keys import MOST_KEYS
from egd.features.rows import RowBuffer
from egd.features.sparse import Sparse
from egd._pacing import uninterrupted

_LEAST_KEYS = 256  # that there is room for, however few weights there are


@dataclasses.dataclass
class Lesson:
    """A batch that has been read for learning."""

    rows: Any
    counted: np.ndarray  # whether each has any weight
    after: list[Snapshot]  # what is known once all have been learned
    remembered: int = 0  # of the rows


class KeyedReader(Reader):
    """Reads row by row, with a `Hasher` for each `Hashed`."""

    def __init__(self, coder: Any, inside: Sequence[Hashed]) -> None:
        super().__init__(coder, coder.n_features)
        capacities = (min(max(own.n_features, _LEAST_KEYS), MOST_KEYS) for own in inside)
        self.hashers = [*map(Hashed._hasher, inside, capacities)]

    def prepare(self, x: Any, name: str, slot: int) -> np.ndarray:
        return self._load(self._sparse(self._aligned(x, name, slot), name, slot), name, slot)

    def remember(self, x: Any) -> None:
        self.names.remember(x)
        for hasher in self.hashers:
            hasher.observe()

    def batch_to_learn(self, X: Any, name: str, sample_weight: Any = None) -> Batch:
        rows = self._listed(self.aligned_batch(X, name), name)
        counted = np.ones(len(rows), bool)
        if sample_weight is not None and np.ndim(sample_weight) == 0:
            counted[:] = _checks.number(sample_weight, "sample_weight") > 0
        elif sample_weight is not None:
            counted = _checks.per_row(sample_weight, "sample_weight", len(rows)).ravel() > 0
        with self._trial():
            batch = self._study(rows, name, counted)
            batch.lesson = Lesson(rows, counted, [hasher.snapshot() for hasher in self.hashers])
        return batch

    def remember_rows(self, X: Any, batch: Batch, count: int) -> None:
        self.names.remember(X)
        lesson: Lesson = batch.lesson
        start, lesson.remembered = lesson.remembered, count
        with uninterrupted():
            if count == batch.length:
                self._revert(lesson.after)
            else:
                self._study(part_of(lesson.rows, start, count), "X", lesson.counted[start:count])

    def absorb(self, others: list[Self]) -> None:
        for n, hasher in enumerate(self.hashers):
            hasher.absorb([other.hashers[n] for other in others])

    def set_dialect(self, trend: bool, dotted: bool = False) -> None:
        for hasher in self.hashers:
            hasher.dialect = hasher.dialect._replace(trend=trend, dotted=dotted)

    def export(self) -> _state.Arrays:
        _, trend, dotted = self.hashers[0].dialect
        dialect = {} if trend and not dotted else {"dialect": np.array([trend, dotted])}
        return super().export() | dialect | _state.export(self._by_number())

    def restore(self, arrays: _state.Arrays) -> None:
        super().restore(arrays)
        self.set_dialect(*map(bool, arrays.get("dialect", (True, False))))
        _state.restore(self._by_number(), arrays)

    def _by_number(self) -> dict[str, Hasher]:
        return {f"keys.{n}": hasher for n, hasher in enumerate(self.hashers)}

    @contextlib.contextmanager
    def _trial(self) -> Iterator[None]:
        """Forget, at the end, whatever has been remembered meanwhile."""
        before = [hasher.snapshot() for hasher in self.hashers]
        try:
            yield
        finally:
            with uninterrupted():
                self._revert(before)

    def _revert(self, snapshots: list[Snapshot]) -> None:
        for hasher, snapshot in zip(self.hashers, snapshots, strict=True):
            hasher.revert(snapshot)

    def _listed(self, X: Any, name: str) -> Any:
        return [x.copy() if type(x) is dict else x for x in self._states(X)]

    def _study(self, rows: Any, name: str, counted: np.ndarray) -> Batch:
        """Read some rows, and remember each that is ``counted`` before the next is read."""
        features = [
            self._study_row(x, f"row {t} of {name}", counted[t]) for t, x in enumerate(rows)
        ]
        return CompressedBatch.stack(features, self.n_features, name)

    def _study_row(self, x: Any, name: str, counted: bool) -> Sparse:
        row = self._sparse(x, name)
        for hasher in self.hashers if counted else ():
            hasher.observe()
        return row

    def _read_next(self, X: Any, name: str, here: Batch | None) -> Batch:
        """Read each next state with what is known just before its transition is learned."""
        if here is None:
            return self.read_aligned(X, name)
        rows = self._listed(X, name)
        with self._trial():
            self._revert(here.lesson.after)
            batch = self.read_aligned(rows, name)
        whole = isinstance(batch, HashedBatch) and batch.has_every_number
        if whole or not self.fills_gaps or batch.length != here.length:
            return batch
        features, pairs = [], zip(self._states(here.lesson.rows), self._states(rows), strict=True)
        with self._trial():
            for t, (state, following) in enumerate(pairs):
                features.append(self._sparse(following, f"row {t} of {name}"))
                self._study_row(state, f"row {t} of states", True)
        return CompressedBatch.stack(features, self.n_features, name)

    def _sparse(self, x: Any, name: str, slot: int = 0) -> Sparse:
        reads = (functools.partial(self._hash, hasher, slot) for hasher in self.hashers)
        return self.features._sparse(x, name, reads)

    def _hash(self, hasher: Hasher, slot: int, x: Any, name: str) -> Sparse:
        return Sparse(*hasher.row(x, name, self.fills_gaps, slot).held())


class HashedReader(KeyedReader):
    """Reads mappings and frames through a `Hashed`."""

    def __init__(self, coder: Hashed) -> None:
        super().__init__(coder, [coder])
        self.hasher = self.hashers[0]

    def prepare(self, x: Any, name: str, slot: int) -> np.ndarray:
        buffer = self.hasher.row(x, name, self.fills_gaps, slot)
        if buffer is not self.buffers[slot]:
            self.buffers[slot] = buffer
            vars(self).pop("parcel", None)
        return FILLED

    def read(self, x: Any, name: str) -> RowBuffer:
        return self.hasher.row(x, name, self.fills_gaps)

    def remember(self, x: Any) -> None:
        self.hasher.observe()

    def read_aligned(self, X: Any, name: str) -> Batch:
        return self.hasher.batch(rows_of(X, name), name, self.fills_gaps)

    def _listed(self, X: Any, name: str) -> Any:
        return rows_of(X, name)

    def _study(self, rows: Any, name: str, counted: np.ndarray) -> Batch:
        return self.hasher.batch(rows, name, self.fills_gaps, counted)

    def _sparse(self, x: Any, name: str, slot: int = 0) -> Sparse:
        return self._hash(self.hasher, slot, x, name)
