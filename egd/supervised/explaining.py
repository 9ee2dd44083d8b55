"""A linear model by the names of its features."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from egd.features.batch import DenseBatch
from egd.features.frames import is_frame, is_pandas, labels_of
from egd.features.hasher import Hasher, rows_of
from egd.features.keyed_reader import HashedReader, KeyedReader
from egd.features.reader import Reader, VectorReader
from egd.features.sparse import Sparse
from egd.features.words import decoded
from egd.supervised.importance import WeightsAt, importance

Feature = tuple[Any, int, float]  # its name, its index and its value


class Explained:
    """The methods of a linear learner that show its model."""

    _reader: Reader
    _lock: Any
    _weights_at: WeightsAt
    _table: Any
    _read: Callable[[Any], Any]
    _predict: Callable[[Any], float]
    intercept: Any

    def explain(self, x: Any) -> dict[Any, Any]:
        """Split the score for one input among its features. Nothing changes.

        The score is the prediction before any link: a log-odds for a classifier, and the logarithm
        of the rate for ``loss="poisson"``.

        Parameters
        ----------
        x
            One input, as for ``predict``.

        Returns
        -------
        dict
            Each feature's value times its weight, and the ``"intercept"``, largest in size first.
            They sum to the score, so a wild value that the learner sets aside counts as what
            stands in for it. Where each class or output has a score, each is an array.

        Examples
        --------
        >>> import egd
        >>> model = egd.LinearRegressor(egd.Hashed(), egd.GD(0.1))
        >>> _ = model.learn({"town": "Cork", "rooms": 2}, 10.0)
        >>> model.explain({"town": "Cork", "rooms": 3})
        {'rooms': 6.0, 'town=Cork': 1.0, 'intercept': 1.0}
        """
        with self._lock:
            features = list(_features_of_one(self._reader, x))
            weights = self._named_weights([index for _, index, _ in features])
            intercept, factors = self.intercept, self._odd_factors(x)
        shares: dict[Any, Any] = {}
        for (name, index, value), weight in zip(features, weights, strict=True):
            shares[name] = shares.get(name, 0.0) + value * factors.get(index, 1.0) * weight
        return _largest_first(shares | {"intercept": shares.get("intercept", 0.0) + intercept})

    def coefficients(self, X: Any) -> dict[Any, Any]:
        """Return the weight of each feature in a batch, by its name. Nothing changes.

        Parameters
        ----------
        X
            A batch, as for ``predict_many``.

        Returns
        -------
        dict
            The signed weights, in the units of the raw inputs, largest in size first. Where each
            class or output has a score, each is an array.
        """
        with self._lock:
            indices = _indices_by_name(self._reader, X)
            weights = self._named_weights(list(indices.values()))
        return _largest_first(dict(zip(indices, weights, strict=True)))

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
            return importance(self._reader, self._contrasts_at, X)

    def _odd_factors(self, x: Any) -> dict[int, float]:
        """Return, by index, what scales each odd cell to the value that is scored in its place."""
        step = self._table.parts.step
        cells = getattr(getattr(step, "tracker", step), "odd_cells", None)
        if cells is None:
            return {}
        self._predict(x)
        if not cells.found[0].odd:
            return {}
        row = self._read(x)
        given = row if isinstance(row, np.ndarray) else row.held().values
        odd = np.flatnonzero(cells.values[: len(given)] != given)
        return dict(zip(cells.indices[odd], (cells.values[odd] / given[odd]).tolist(), strict=True))

    def _named_weights(self, indices: list[int]) -> list[Any]:
        weights = self._weights_at(np.array(indices, np.int64))
        return list(weights.T.copy()) if np.ndim(self.intercept) else weights[0].tolist()

    def _contrasts_at(self, indices: np.ndarray) -> np.ndarray:
        """Return rows of weights whose variances add up to the mean over outputs.

        Only the differences between the scores of classes matter, so for them the mean is over
        pairs of classes.
        """
        weights = self._weights_at(indices)
        if len(weights) > 1 and hasattr(self, "classes"):
            return (weights - weights.mean(axis=0)) * np.sqrt(2 / (len(weights) - 1))
        return weights / np.sqrt(len(weights))


def _largest_first(values: dict[Any, Any]) -> dict[Any, Any]:
    sizes = np.abs(np.reshape(list(values.values()), (len(values), -1) if values else (0, 1)))
    items = list(values.items())
    return dict(items[k] for k in np.argsort(-sizes.max(axis=1), kind="stable"))


def _features_of_one(reader: Reader, x: Any) -> Iterable[Feature]:
    if isinstance(reader, HashedReader):
        return _hashed(reader.hasher, reader.fills_gaps, x, "x")
    if isinstance(reader, KeyedReader):
        return _stacked(reader, reader.names.align(x, "x") if not reader._by_name else x, "x")
    indices, values = (array.tolist() for array in reader.read(x, "x").held())
    labels = _labels(reader, x.index.tolist() if is_pandas(x) else [])
    return zip([labels[j] for j in indices], indices, values, strict=True)


def _indices_by_name(reader: Reader, X: Any) -> dict[Any, int]:
    found: dict[Any, int] = {}
    if isinstance(reader, HashedReader):
        for part in reader.hasher.describe(rows_of(X, "X"), "X", reader.fills_gaps):
            real = ~np.isnan(part.values)
            names = [part.words[word] for word in part.names[real].tolist()]
            found.update(zip(names, part.indices[real].tolist(), strict=True))
        return {decoded(name): index for name, index in found.items()}
    X = reader.aligned_batch(X, "X")
    if isinstance(reader, KeyedReader):
        for t, x in enumerate(reader._states(X)):
            found.update((name, j) for name, j, _ in _stacked(reader, x, f"row {t} of X"))
        return found
    batch = reader.read_aligned(X, "X")
    batch.check()
    labels = _labels(reader, labels_of(X) if is_frame(X) else [])
    if isinstance(batch, DenseBatch):
        return {label: j for j, label in enumerate(labels)}
    return {labels[j]: j for j in np.unique(batch.sparse(0, batch.length).indices).tolist()}


def _labels(reader: Reader, given: list[Any]) -> Any:
    """Name the features by the columns learned from, or else those given, or else by number."""
    labels = reader.names.known or given
    named = isinstance(reader, VectorReader) and len(set(labels)) == reader.n_features
    return labels if named else range(reader.n_features)


def _hashed(hasher: Hasher, fills: bool, x: Any, name: str) -> Iterator[Feature]:
    (row,) = hasher.describe([x], name, fills, single=True)
    for word, index, value in zip(
        row.names, row.indices.tolist(), row.values.tolist(), strict=True
    ):
        if value == value:
            yield decoded(row.words[word]), index, value


def _stacked(reader: KeyedReader, x: Any, name: str) -> list[Feature]:
    """Return the features of a `Stack`: by name from each `Hashed`, and the others by number."""
    features: list[Feature] = []

    def read(start: int, hasher: Hasher, own: Any, label: str) -> Sparse:
        found = _hashed(hasher, reader.fills_gaps, own, label)
        features.extend((word, start + index, value) for word, index, value in found)
        return Sparse([])

    parts = zip(reader.features._hashed(), reader.hashers, strict=True)
    reads = (functools.partial(read, start, hasher) for (start, _), hasher in parts)
    rest = reader.features._sparse(x, name, reads)
    numbers = rest.indices.tolist()
    return [*features, *zip(numbers, numbers, rest.values.tolist(), strict=True)]
