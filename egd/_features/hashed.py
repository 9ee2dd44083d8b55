"""Features by name."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from egd import _checks
from egd._compile.jit import bind
from egd._features.arrays import is_frame, is_pandas
from egd._features.batch import Batch
from egd._features.coder import Coder
from egd._features.columns import Column, cells, column_of, named_series
from egd._features.entries import Pairs, add_items, add_products, hash_list, key_name
from egd._features.murmur import Cells, sort_row, sort_rows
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

    def _sparse(self, x: Any, name: str) -> Sparse:
        names, values = self._entries(x, name)
        row, out = RowBuffer.of(len(names)), RowBuffer.of(len(names))
        self._hash(names, values, row)
        bind(sort_into, row, 0, out)(row, self._n_features, out)
        return Sparse(*out.held())

    def _entries(self, x: Any, name: str) -> tuple[list[str], list[float]]:
        names: list[str] = []
        values: list[float] = []
        add_items(items_of(x, name), names, values, name)
        if self._pairs:
            add_products(x.items(), self._pairs, names, values, name)
        return names, values

    def _hash(self, names: list[str], values: list[float], row: RowBuffer) -> None:
        length = row.length[0] = len(names)
        row.values[:length] = values
        hash_list(names, self._n_features, row.indices[:length])

    def _batch(self, X: Any, name: str) -> "HashedBatch":
        if is_frame(X):
            return HashedBatch(self._frame_cells(X, name), self._n_features)
        rows = (self._entries(x, f"row {t} of {name}") for t, x in enumerate(rows_of(X, name)))
        rest = _ragged(rows, self._n_features)
        shape = 0, len(rest.bounds) - 1
        return HashedBatch(
            Cells(np.empty(shape, np.int32), np.empty(shape), rest), self._n_features
        )

    def _frame_cells(self, frame: Any, name: str) -> Cells:
        size, length = self._n_features, len(frame)
        series = dict(named_series(frame, name))
        pairs = [(min(pair), max(pair)) for pair in self._pairs if set(pair) <= series.keys()]
        shape = len(series) + len(pairs), length
        indices, values, filled = np.empty(shape, np.int32), np.empty(shape), 0

        def add(column: Column | None) -> bool:
            nonlocal filled
            found = None if column is None else column.indices(size)
            if column is None or found is None or np.isinf(column.values).any():
                return False  # left to the loop over cells, which also names what is wrong
            indices[filled], values[filled] = found, column.values
            filled += 1
            return True

        paired, kept, odd = {key for pair in pairs for key in pair}, {}, []
        for key in series:
            column = column_of(key, series[key])
            if column is None or not add(column):
                odd.append(key)
            elif key in paired:
                kept[key] = column
        pairs = [
            (a, b) for a, b in pairs if not ({a, b} <= kept.keys() and add(kept[a].times(kept[b])))
        ]
        listed = {key: cells(series[key]) for key in {*odd, *itertools.chain(*pairs)}}

        def rest_of(t: int) -> tuple[list[str], list[float]]:
            entries: tuple[list[str], list[float]] = [], []
            where = f"row {t} of {name}"
            add_items([(key, listed[key][t]) for key in odd], *entries, where)
            if pairs:
                add_products([(key, own[t]) for key, own in listed.items()], pairs, *entries, where)
            return entries

        rest = _ragged(map(rest_of, range(length if listed else 0)), size)
        if not listed:
            rest = rest._replace(bounds=np.zeros(length + 1, np.int64))
        return Cells(indices[:filled], values[:filled], rest)

    def _saved(self) -> dict[str, Any]:
        return {"size": self._n_features, "interactions": self._pairs}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)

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


def items_of(x: Any, name: str) -> Iterable[tuple[Any, Any]]:
    if type(x) is dict or isinstance(x, Mapping) or (is_pandas(x) and x.ndim == 1):
        return x.items()
    raise TypeError(f"{name} must be one mapping from names to values, got a {type(x).__name__}")


def rows_of(X: Any, name: str) -> Iterable[Any]:
    if isinstance(X, Mapping | str) or not isinstance(X, Iterable):
        raise TypeError(
            f"{name} must be a frame or a sequence of mappings, got a {type(X).__name__}"
        )
    return X


def sort_into(row: RowBuffer, size: int, out: RowBuffer) -> None:
    out.length[0] = sort_row(row, size, out.indices, out.values)


def _ragged(rows: Iterable[tuple[list[str], list[float]]], size: int) -> SparseRows:
    """Hash rows some hundreds at a time, so that their names are never all held at once."""
    rows, lengths = iter(rows), [0]
    indices, values = [np.empty(0, np.int64)], [np.empty(0)]
    while chunk := list(itertools.islice(rows, 256)):
        lengths += [len(own) for own, _ in chunk]
        names, numbers = (list(itertools.chain(*part)) for part in zip(*chunk, strict=True))
        indices.append(np.empty(len(names), np.int64))
        hash_list(names, size, indices[-1])
        values.append(np.array(numbers, float))
    return SparseRows(np.cumsum(lengths), np.concatenate(indices), np.concatenate(values))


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
