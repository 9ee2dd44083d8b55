"""How much each input moves a linear model's score."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from egd._features.arrays import is_frame
from egd._features.batch import Batch, DenseBatch
from egd._features.columns import cells, column_of, named_series, records
from egd._features.dicts import items_of
from egd._features.entries import CROSS, add_items, add_products, hash_list, key_name
from egd._features.hashed import rows_of
from egd._features.reader import HashedReader, Reader, VectorReader
from egd._features.stack import Stack


class Explained:
    """The methods of a linear learner that show its model."""

    _reader: Reader
    _lock: Any
    coef: Any
    intercept: Any

    def importance(self, X: Any) -> dict[Any, float]:
        """Say how much each input moves the score. Nothing changes.

        Parameters
        ----------
        X
            A batch, as for ``predict_many``.

        Returns
        -------
        dict
            The standard deviation over ``X`` of each input's contribution, largest first. The keys
            are the names for `Hashed` and for frames, and otherwise the column numbers.
        """
        with self._lock:
            return importance(self._reader, self.coef, X)


def importance(reader: Reader, coef: np.ndarray, X: Any) -> dict[Any, float]:
    """Return the standard deviation over ``X`` of each input's contribution, largest first.

    Only the differences between the scores of classes matter, so with a row of ``coef`` for each
    class this is the root mean square, over pairs of classes, of the spread of their difference.
    """
    coef = np.atleast_2d(coef)
    if len(coef) > 1:
        coef = (coef - coef.mean(axis=0)) * np.sqrt(2 / (len(coef) - 1))
    if isinstance(reader, HashedReader):
        variances = _by_key(reader.features._pairs, coef, X)
    else:
        X = reader.aligned_batch(X, "X")
        variances = _by_position(reader, coef, X)
    ranked = sorted(variances.items(), key=lambda item: -item[1])
    return {key: variance**0.5 for key, variance in ranked}


def _by_position(reader: Reader, coef: np.ndarray, X: Any) -> dict[Any, float]:
    batch = reader.read_aligned(X, "X")
    batch.check()
    _need_rows(batch.length)
    labels = list(X.columns) if is_frame(X) else []
    if isinstance(reader.features, Stack):
        return _by_part(reader.features, coef, batch, labels)
    if isinstance(batch, DenseBatch):
        variances = _dense_variances(batch)
    else:
        _, indices, values = batch.sparse(0, batch.length)
        variances = _variances(indices, values, reader.n_features, batch.length)
    named = isinstance(reader, VectorReader) and len(set(labels)) == reader.n_features
    keys = labels if named else range(reader.n_features)
    return dict(zip(keys, (variances * (coef**2).sum(axis=0)).tolist(), strict=True))


def _dense_variances(batch: DenseBatch) -> np.ndarray:
    mean, squares = batch.array.mean(axis=0, dtype=float), np.zeros(batch.widest)
    for start in range(0, batch.length, batch.block):
        squares += ((batch.rows(start, start + batch.block).values - mean) ** 2).sum(axis=0)
    return squares / batch.length


def _by_part(stack: Stack, coef: np.ndarray, batch: Batch, labels: list[Any]) -> dict[Any, float]:
    """Give one figure for each key of a stack, since a coder's inputs act together."""
    numbers: dict[Any, int] = {}
    owners = np.zeros(coef.shape[1], int)
    for part in stack._parts:
        keys = [labels[k] if labels and not stack._by_name else k for k in part.keys]
        key = keys[0] if len(keys) == 1 else tuple(keys)
        owners[part.start : part.stop] = numbers.setdefault(key, len(numbers))
    bounds, indices, values = batch.sparse(0, batch.length)
    shape = batch.length, len(numbers)
    places = np.repeat(np.arange(batch.length), np.diff(bounds)) * shape[1] + owners[indices]
    totals = (np.bincount(places, w[indices] * values, shape[0] * shape[1]) for w in coef)
    variances = sum((total.reshape(shape).var(axis=0) for total in totals), np.zeros(shape[1]))
    return dict(zip(numbers, variances.tolist(), strict=True))


def _by_key(pairs: Any, coef: np.ndarray, X: Any) -> dict[Any, float]:
    if not is_frame(X):
        return _from_rows(pairs, coef, rows_of(X, "X"))
    _need_rows(len(X))
    variances: dict[Any, float] = {}
    paired = {}
    for key, series in named_series(X, "X"):
        column = column_of(key, series)
        indices = None if column is None else column.indices(coef.shape[1])
        if column is None or indices is None:
            variances |= _from_rows((), coef, ({key: cell} for cell in cells(series)))
        else:
            variances[key] = sum(float(np.var(w[indices] * column.values)) for w in coef)
        if any(key in pair for pair in pairs):
            paired[key] = series
    return _from_rows(pairs, coef, records(paired)) | variances if paired else variances


def _from_rows(pairs: Any, coef: np.ndarray, rows: Iterable[Any]) -> dict[Any, float]:
    names: list[str] = []
    values: list[float] = []

    def add(row: Any, where: str) -> Iterator[str]:
        """Add a row's features, and yield each key once its own are in."""
        keys = set()
        for key, value in items_of(row, where):
            add_items(((key, value),), names, values, where)
            keys.add(name := key_name(key, where))
            yield name
        for pair in pairs:
            if keys.issuperset(pair):
                add_products(row.items(), [pair], names, values, where)
                yield CROSS.join(pair)

    numbers: dict[str, int] = {}
    owners, ends, length = [], [0], 0
    for length, row in enumerate(rows, 1):
        for key in add(row, f"row {length - 1} of X"):
            owners.append(numbers.setdefault(key, len(numbers)))
            ends.append(len(names))
    _need_rows(length)
    indices = np.empty(len(names), np.int64)
    hash_list(names, coef.shape[1], indices)
    cell = np.repeat(np.arange(len(owners)), np.diff(ends))
    variances = np.zeros(len(numbers))
    for w in coef:
        totals = np.bincount(cell, w[indices] * np.array(values, float), len(owners))
        variances += _variances(np.array(owners, int), totals, len(numbers), length)
    return dict(zip(numbers, variances.tolist(), strict=True))


def _variances(columns: np.ndarray, values: np.ndarray, width: int, length: int) -> np.ndarray:
    """Return the variance of each column of a matrix, given those of its entries that are not 0."""
    means = np.bincount(columns, values, width) / length
    zeros = length - np.bincount(columns, minlength=width)
    return (np.bincount(columns, (values - means[columns]) ** 2, width) + zeros * means**2) / length


def _need_rows(length: int) -> None:
    if not length:
        raise ValueError("X must have at least one row")
