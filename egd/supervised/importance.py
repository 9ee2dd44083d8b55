"""How much each input moves a linear model's score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from egd.features.batch import Batch, DenseBatch
from egd.features.frames import is_frame, labels_of
from egd.features.hasher import rows_of
from egd.features.keyed_reader import HashedReader
from egd.features.products import CROSS
from egd.features.reader import Reader, VectorReader
from egd.features.stack import Stack
from egd.features.words import decoded

WeightsAt = Callable[[np.ndarray], np.ndarray]  # of some columns, with a row for each output


def importance(reader: Reader, weights_at: WeightsAt, X: Any) -> dict[Any, float]:
    """Return the root of the summed variances of each input's contributions, largest first."""
    if isinstance(reader, HashedReader):
        variances = _by_key(reader, weights_at, X)
    else:
        variances = _by_position(reader, weights_at, reader.aligned_batch(X, "X"))
    ranked = sorted(variances.items(), key=lambda item: -item[1])
    return {key: variance**0.5 for key, variance in ranked}


def _by_position(reader: Reader, weights_at: WeightsAt, X: Any) -> dict[Any, float]:
    batch = reader.read_aligned(X, "X")
    batch.check()
    _need_rows(batch.length)
    labels = labels_of(X) if is_frame(X) else []
    if isinstance(reader.features, Stack):
        return _by_part(reader.features, weights_at, batch, labels)
    if isinstance(batch, DenseBatch):
        variances = _dense_variances(batch)
    else:
        _, indices, values = batch.sparse(0, batch.length)
        variances = _variances(indices, values, reader.n_features, batch.length)
    named = isinstance(reader, VectorReader) and len(set(labels)) == reader.n_features
    keys = labels if named else range(reader.n_features)
    varying = np.flatnonzero(variances)
    variances[varying] *= (weights_at(varying) ** 2).sum(axis=0)
    return dict(zip(keys, variances.tolist(), strict=True))


def _dense_variances(batch: DenseBatch) -> np.ndarray:
    mean, squares = batch.array.mean(axis=0, dtype=float), np.zeros(batch.widest)
    for start in range(0, batch.length, batch.block):
        squares += ((batch.rows(start, start + batch.block).values - mean) ** 2).sum(axis=0)
    return squares / batch.length


def _by_part(
    stack: Stack, weights_at: WeightsAt, batch: Batch, labels: list[Any]
) -> dict[Any, float]:
    """Give one figure for each key of a stack, since a coder's inputs act together."""
    numbers: dict[Any, int] = {}
    owners = np.zeros(stack.n_features, int)
    for part in stack._parts:
        keys = [labels[k] if labels and not stack._by_name else k for k in part.keys]
        key = keys[0] if len(keys) == 1 else tuple(keys)
        owners[part.start : part.stop] = numbers.setdefault(key, len(numbers))
    bounds, indices, values = batch.sparse(0, batch.length)
    shape = batch.length, len(numbers)
    places = np.repeat(np.arange(batch.length), np.diff(bounds)) * shape[1] + owners[indices]
    columns, column = np.unique(indices, return_inverse=True)
    weights = weights_at(columns)
    totals = (np.bincount(places, w[column] * values, shape[0] * shape[1]) for w in weights)
    variances = sum((total.reshape(shape).var(axis=0) for total in totals), np.zeros(shape[1]))
    return dict(zip(numbers, variances.tolist(), strict=True))


def _by_key(reader: HashedReader, weights_at: WeightsAt, X: Any) -> dict[Any, float]:
    rows, numbers = rows_of(X, "X"), dict[bytes, int]()
    _need_rows(len(rows))
    parts = []  # for each key in each row: its number, and what its features add up to
    for part in reader.hasher.describe(rows, "X", reader.fills_gaps):
        words, owners = np.unique(part.keys, return_inverse=True)
        found = [numbers.setdefault(part.words[word], len(numbers)) for word in words.tolist()]
        row = np.repeat(np.arange(len(part.bounds) - 1), np.diff(part.bounds))
        cells, cell = np.unique(row << 32 | np.array(found, int)[owners], return_inverse=True)
        columns, column = np.unique(part.indices, return_inverse=True)
        values = np.nan_to_num(part.values)
        totals = [np.bincount(cell, w[column] * values, len(cells)) for w in weights_at(columns)]
        parts.append((cells & (2**32 - 1), np.array(totals)))
    keys, contributions = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    variances = np.sum([_variances(keys, c, len(numbers), len(rows)) for c in contributions], 0)
    spelled = {CROSS.join(sorted(own)): CROSS.join(own) for own in reader.features.interactions}
    names = [spelled.get(name, name) for name in map(decoded, numbers)]
    return dict(zip(names, variances.tolist(), strict=True))


def _variances(columns: np.ndarray, values: np.ndarray, width: int, length: int) -> np.ndarray:
    """Return the variance of each column of a matrix, given those of its entries that are not 0."""
    means = np.bincount(columns, values, width) / length
    zeros = length - np.bincount(columns, minlength=width)
    return (np.bincount(columns, (values - means[columns]) ** 2, width) + zeros * means**2) / length


def _need_rows(length: int) -> None:
    if not length:
        raise ValueError("X must have at least one row")
