"""What every reader does, and how it reads through features that only Python can run."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Self, TypeAlias

import numpy as np

from egd import _checks
from egd._jit import bind, kernel
from egd._types import Arrays, Flags, Floats, Input, Inputs, Integers
from egd.features import frames
from egd.features.batch import Batch, CompressedBatch
from egd.features.coder import Coder, is_built_in
from egd.features.encoder import Encoder, encode
from egd.features.names import Names
from egd.features.rows import Described, Rows, merge, seen_table
from egd.features.sparse import Sparse, as_sparse

Features: TypeAlias = Any  # a count, a coder, or any callable object with ``n_features``
FILLED = np.empty(0)  # in place of a vector: there is nothing left to put in the buffer


class Reader:
    """Turns a learner's inputs into `Rows`, by calling its features. Subclasses are faster.

    Reading changes nothing that a later reading depends on. Only `remember` and `remember_rows`
    do, once the input has been learned from.

    There are two buffers of one row, for a state and the next one. A kernel can `fill` one through
    ``encoder``, from a vector of ``n_inputs`` numbers. That is 0 if only Python can read states.
    """

    n_inputs = 0
    # A learner sets one of these while its step sizes adapt. They bear on named values alone.
    marks_numbers = False  # it centres numbers itself, and wants `Rows.numbers`
    fills_gaps = False  # it does not, so a gap in a number needs a stand-in

    def __init__(self, features: Features, n_features: int) -> None:
        self.features = features
        self.n_features = n_features
        self.encoder = Encoder.vector(n_features)
        self.buffers = [Rows.empty(1, 0), Rows.empty(1, 0)]  # reading may replace one
        self.names = Names("names")
        self.target_names = Names("target_names")  # for a learner with several outputs
        coder = features if isinstance(features, Coder) else Coder
        self.default_trace, self.by_name = coder._default_trace, coder._by_name
        self._built_in = is_built_in(features)
        self._seen = seen_table(0)

    def read(self, x: Input, name: str, slot: int = 0) -> Rows:
        """Check one input, and return it as a compressed row, in the buffer of that ``slot``."""
        vector = self.prepare(x, name, slot)
        if vector is not FILLED and not self._fill(self.encoder, vector, self.buffers[slot]):
            self.check(vector, name)
        return self.buffers[slot]

    def prepare(self, x: Input, name: str, slot: int) -> Floats:
        """Do Python's part of `read`, and return the vector that `fill` needs for the rest."""
        return self._load(self._sparse(self._aligned(x, name, slot), name), name, slot)

    def takes(self, length: int) -> bool:
        """Say whether ``encoder`` can read states of this length."""
        return length == self.n_inputs

    def check(self, vector: Floats, name: str) -> None:
        """Raise if `fill` refuses a vector."""
        _checks.floats(vector, name)

    def batch(self, X: Inputs, name: str) -> Batch:
        """Read a batch to predict."""
        return self._batch(self._aligned_batch(X, name), name)

    def batch_to_learn(self, X: Inputs, name: str) -> Batch:
        """Read each row as it would be read had those before it been learned."""
        return self.batch(X, name)

    def next_batch(self, states: Inputs, next_states: Inputs, ended: Flags, here: Batch) -> Batch:
        """Check the successors of the batch just read. Where it ``ended``, they may be anything."""
        name = "next_states"
        next_states = self._aligned_batch(next_states, name, follows=True)
        try:
            return self._successors(next_states, name)
        except Exception:  # a user's own features may raise anything
            listed = all(isinstance(X, Sized) and not is_sparse(X) for X in (states, next_states))
            if not (listed and ended.any()):
                raise
        given = list(self._states(next_states))
        _checks.same_length(name, len(given), len(ended))
        rows = zip(given, self._states(self._aligned_batch(states, "states")), ended, strict=True)
        return self._successors([own if end else there for there, own, end in rows], name)

    def remember(self, x: Input) -> None:
        """Keep what the input just read into the first slot, and now learned, showed."""
        self.names.remember(x)

    def remember_rows(self, X: Inputs, batch: Batch, count: int) -> None:
        """Keep what the first ``count`` rows from `batch_to_learn` showed. Call it once."""
        self.names.remember(X)
        if batch.remember:
            batch.remember(count)

    def describe(self, X: Inputs, name: str) -> Iterator[Described]:
        """Yield the named entries of a batch, some rows at a time."""
        batch = self.batch(X, name)
        batch.check()
        for start in range(0, batch.length, batch.block):
            yield self._described(batch.sparse(start, min(start + batch.block, batch.length)))

    def describe_one(self, x: Input, name: str) -> Described:
        self.read(x, name)  # whose errors name no row
        return next(self.describe([x], name))

    def set_dialect(self, trend: bool) -> None:
        """Say whether a date that is read by name has a trend."""

    def absorb(self, others: Sequence[Self]) -> None:
        """Add what the readers of other shards know of their columns."""

    def export(self) -> Arrays:
        return self.names.export() | self.target_names.export()

    def restore(self, arrays: Arrays) -> None:
        self.names.restore(arrays)
        self.target_names.restore(arrays)

    def room(self, slot: int, entries: int) -> Rows:
        """Return a buffer, which is first replaced if it cannot hold that many entries."""
        if (held := len(self.buffers[slot].indices)) < entries:
            self.buffers[slot] = Rows.empty(1, max(entries, 2 * held))
        return self.buffers[slot]

    def _aligned(self, x: Input, name: str, slot: int) -> Input:
        return x if self.by_name else self.names.align(x, name, slot == 1)

    def _aligned_batch(self, X: Inputs, name: str, follows: bool = False) -> Inputs:
        return X if self.by_name else self.names.align_batch(X, name, follows)

    def _states(self, X: Inputs) -> Iterable[Input]:
        return frames.states_of(X, self.by_name)

    def _batch(self, X: Inputs, name: str) -> Batch:
        rows = [self._sparse(x, f"row {t} of {name}") for t, x in enumerate(self._states(X))]
        return CompressedBatch.stack(rows, self.n_features, name)

    def _successors(self, X: Inputs, name: str) -> Batch:
        batch = self._batch(X, name)
        batch.check()
        return batch

    def _sparse(self, x: Input, name: str) -> Sparse:
        if self._built_in:
            return self.features._sparse(x, name)
        return as_sparse(self.features(x), name)

    def _described(self, rows: Rows) -> Described:
        """Name features by their numbers, and inputs as the coder does, if it can."""
        numbers = range(self.n_features)
        if not hasattr(self.features, "_keys_of"):
            return Described(rows, rows.indices, numbers, rows.indices, numbers)
        keys = self.features._keys_of(rows.indices, self.names.expected)
        names = keys if hasattr(self.features, "_names") else (rows.indices, numbers)
        return Described(rows, *names, *keys)

    def _load(self, row: Sparse, name: str, slot: int) -> Floats:
        indices = row.indices
        buffer = self.room(slot, len(indices))
        if len(self._seen) < 16 * len(indices):
            self._seen = seen_table(len(buffer.indices))
        if not self._copy(indices, row.values, self.n_features, buffer, self._seen):
            found = indices[(indices < 0) | (indices >= self.n_features)][0]
            raise IndexError(
                f"the indices of {name} must be in [0, {self.n_features}), got {found}"
            )
        return FILLED

    @functools.cached_property
    def _copy(self) -> Callable[..., bool]:
        return bind(_copy_sparse, np.empty(1, np.int64), FILLED, 0, self.buffers[0], self._seen)

    @functools.cached_property
    def _fill(self) -> Callable[..., bool]:
        return bind(fill, self.encoder, FILLED, self.buffers[0])


def is_sparse(x: object) -> bool:
    return isinstance(x, Sparse) or hasattr(type(x), "tocsr")


@kernel
def fill(encoder: Encoder, vector: Floats, buffer: Rows) -> bool:
    """Finish what `Reader.prepare` began. Return false for a bad state."""
    if len(vector) == 0:
        return True
    length = encode(encoder, vector, buffer.indices, buffer.values)
    buffer.bounds[1] = length if length > 0 else 0
    return length >= 0


def _copy_sparse(
    indices: Integers, values: Floats, n_features: int, buffer: Rows, seen: Integers
) -> bool:
    length, inside = len(indices), True
    for k in range(length):
        inside &= (indices[k] >= 0) & (indices[k] < n_features)
        buffer.indices[k], buffer.values[k] = indices[k] & 0x7FFFFFFF, values[k]
    buffer.bounds[1] = merge(buffer.indices[:length], buffer.values[:length], seen)
    return inside
