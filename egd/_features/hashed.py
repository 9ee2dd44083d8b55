"""Features by name."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from egd import _checks
from egd._compile.jit import bind
from egd._features.arrays import is_frame
from egd._features.batch import Batch
from egd._features.coder import Coder
from egd._features.columns import Column, column_of, named_series, records, times
from egd._features.dicts import RowHasher
from egd._features.entries import Pairs, key_name
from egd._features.murmur import Cells, sort_rows
from egd._features.rows import RowBuffer, SparseRows
from egd._features.sparse import Sparse
from egd._storage.registry import register


@register
class Hashed(Coder):
    """Take rows of named values as they come, and hash the names into a table of a fixed size.

    A row is a mapping, and a batch is a sequence of them, or a pandas or polars frame. The order
    of keys and columns never matters. Call it with one row to get a `Sparse`.

    - A number is the value of the feature ``name``. A boolean is 0 or 1.
    - A string or a category is the feature ``name=value``, with the value 1.
    - A list or a set of strings counts each of them.
    - ``None``, NaN and ``pandas.NA`` are absent. Infinity and other types are errors.

    A feature's index is the MurmurHash3 (x86, 32 bits, seed 0) of its name in UTF-8, modulo
    ``size``. Features that collide share a weight.

    Parameters
    ----------
    size : int
        The number of indices.
    interactions : sequence of pairs of names
        Each pair adds the products of the two keys' features.

    Examples
    --------
    >>> import egd
    >>> coder = egd.Hashed(1000)
    >>> coder({"hour": "7", "temp": 21.5, "words": ["cheap", "cheap"], "rain": None})
    Sparse([23, 175, 849], [1.0, 21.5, 2.0])
    """

    _by_name = True

    def __init__(self, size: int = 2**18, *, interactions: Iterable[tuple[str, str]] = ()) -> None:
        self._n_features = _checks.integer(size, "size", 1, _checks.MAX_WEIGHTS)
        self._pairs = _checked_pairs(interactions)
        self._hashers: list[RowHasher] = []  # those not in use, since threads may share a coder

    def _sparse(self, x: Any, name: str) -> Sparse:
        return Sparse(*self._read(x, name, RowBuffer.of).held())

    def _read(self, x: Any, name: str, room: Callable[[int], RowBuffer]) -> RowBuffer:
        """Write one row to the buffer that ``room`` gives for its number of entries."""
        try:
            hasher = self._hashers.pop()
        except IndexError:
            hasher = RowHasher(self._n_features)
        buffer = room(hasher.hash(x, name, self._pairs))
        hasher.sort(buffer)
        self._hashers.append(hasher)
        return buffer

    def _batch(self, X: Any, name: str) -> "HashedBatch":
        if is_frame(X):
            return HashedBatch(self._frame_cells(X, name), self._n_features)
        rest = self._ragged(rows_of(X, name), name, self._pairs)
        shape = 0, rest.n_rows()
        return HashedBatch(
            Cells(np.empty(shape, np.int32), np.empty(shape), rest), self._n_features
        )

    def _frame_cells(self, frame: Any, name: str) -> Cells:
        series = dict(named_series(frame, name))
        pairs = [pair for pair in self._pairs if set(pair) <= series.keys()]
        paired = {key for pair in pairs for key in pair}
        shape = len(series) + len(pairs), len(frame)
        indices, values, filled = np.empty(shape, np.int32), np.empty(shape), 0

        def add(column: Column | None) -> bool:
            nonlocal filled
            if column is None or (found := column.indices(self._n_features)) is None:
                return False
            indices[filled], values[filled] = found, column.values
            filled += 1
            return True

        columns = {key: column_of(key, series[key]) for key in series if key in paired}
        odd = {
            k: own for k, own in series.items() if k not in paired and not add(column_of(k, own))
        }
        before = filled
        products = (times(*map(columns.get, sorted(pair))) for pair in pairs)
        if all(map(add, columns.values())) and all(map(add, products)):
            pairs = []
        else:
            filled, odd = before, odd | {key: series[key] for key in columns}
        # The other columns are read by rows, which also says where a bad value is.
        rest = SparseRows(np.zeros(len(frame) + 1, np.int64), np.empty(0, np.int64), np.empty(0))
        if odd:
            rest = self._ragged(records(odd), name, pairs)
        return Cells(indices[:filled], values[:filled], rest)

    def _ragged(self, rows: Iterable[Any], name: str, pairs: Pairs) -> SparseRows:
        hasher, lengths = RowHasher(self._n_features), [0]
        indices, values = bytearray(), bytearray()
        for t, x in enumerate(rows):
            lengths.append(length := hasher.hash(x, f"row {t} of {name}", pairs))
            indices += hasher.row.indices[:length].data
            values += hasher.row.values[:length].data
        return SparseRows(
            np.cumsum(lengths), np.frombuffer(indices, np.int64), np.frombuffer(values)
        )

    def _saved(self) -> dict[str, Any]:
        return {"size": self._n_features, "interactions": self._pairs}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_hashers": []}

    def __repr__(self) -> str:
        pairs = f", interactions={list(self._pairs)}" if self._pairs else ""
        return f"Hashed({self._n_features}{pairs})"


class HashedBatch(Batch):
    def __init__(self, cells: Cells, size: int) -> None:
        self.cells, self.size = cells, size
        self.length = len(cells.rest.bounds) - 1
        self.widest = len(cells.indices) + int(np.diff(cells.rest.bounds).max(initial=0))
        entries = max(cells.indices.size + len(cells.rest.indices), self.length, 1)
        self.block = max(1, _checks.BLOCK // 4 * self.length // entries)

    def sparse(self, start: int, stop: int) -> SparseRows:
        bounds = self.cells.rest.bounds
        room = len(self.cells.indices) * (stop - start) + bounds[stop] - bounds[start]
        rows = SparseRows.empty(stop - start, room)
        arguments = self.cells, start, self.size, RowBuffer.of(self.widest), rows
        bind(sort_rows, *arguments, release_gil=True)(*arguments)
        return rows.trimmed()


def rows_of(X: Any, name: str) -> Iterable[Any]:
    if isinstance(X, Mapping | str) or hasattr(type(X), "columns") or not isinstance(X, Iterable):
        raise TypeError(
            f"{name} must be a pandas or polars frame, or a sequence of mappings, got {type(X)}"
        )
    return X


def _checked_pairs(interactions: Any) -> Pairs:
    pairs: dict[frozenset[str], Any] = {}
    for pair in interactions if isinstance(interactions, Iterable) else [interactions]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(
                f"interactions must hold pairs of names, as in [('hour', 'day')], got {pair!r}"
            )
        names = tuple(key_name(key, "interactions") for key in pair)
        pairs.setdefault(frozenset(names), names)
    return tuple(pairs.values())
