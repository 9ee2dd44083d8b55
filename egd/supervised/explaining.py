"""A linear model by the names of its features."""

import collections
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from egd._types import Floats, Input, Inputs, Integers
from egd.features.batch import DenseBatch
from egd.features.frames import is_frame
from egd.features.reader import Described
from egd.supervised.fitting import Fitted
from egd.supervised.losses import LOGISTIC
from egd.supervised.method import Coefficients
from egd.supervised.table import LinearTable, is_column, plain

ByName = dict[Any, Any]  # a float for each name, or an array with an entry for each score


class Explained(Fitted):
    """The methods of a linear learner that show its model."""

    _table: LinearTable

    def explain(self, x: Input) -> ByName:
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
            Each feature's share, largest in size first. A number's is its weight times its distance
            from its column's usual value, which is 0 under a numeric step size. ``"intercept"``
            holds the rest of the score. Where each class or output has a score, each is an array.

        Examples
        --------
        >>> import egd
        >>> model = egd.LinearRegressor(egd.Hashed(), egd.GD(0.1))
        >>> _ = model.learn({"town": "Cork", "rooms": 2}, 10.0)
        >>> model.explain({"town": "Cork", "rooms": 3})
        {'rooms': 6.0, 'town=Cork': 1.0, 'intercept': 1.0}
        """
        with self._lock:
            names, features, values = self._entries(x)
            found, places = self._weights_of(features)
            centred = np.where(found.numbers, is_column(found), found.usual != 0)
            usual = centred * _effects(found, slice(None), found.usual)
            shares = _effects(found, places, values) - usual[:, places]
            rest = found.intercept
            if self.updater._adapts:
                self._peek(x)
                rest = self._arranged(self._row_scores)[0] - shares.sum(axis=1)
            return self._by_name([*names, "intercept"], np.column_stack([shares, rest]))

    def coefficients(self, X: Inputs) -> ByName:
        """Return the weight of each feature in a batch, by its name. Nothing changes.

        Parameters
        ----------
        X
            A batch, as for ``predict_many``.

        Returns
        -------
        dict
            The signed weights, in the units of the raw inputs, largest in size first. Where each
            class or output has a score, each is an array. A name that stands for many weights, as
            that of a tiling does, is left out.
        """
        pairs: dict[tuple[Hashable, int], None] = {}
        with self._lock:
            is_dense = self._vector_length > 0 and type(self._reader.batch(X, "X")) is DenseBatch
            for part in self._reader.describe(X, "X"):
                pairs |= dict.fromkeys(_named_features(part))
                if is_dense:  # whose columns of zeros are there too
                    pairs |= dict.fromkeys(zip(part.names, itertools.count()))
            counts = collections.Counter(name for name, _ in pairs)
            single = {name: feature for name, feature in pairs if counts[name] == 1}
            found, places = self._weights_of(np.array([*single.values()], np.int64))
            return self._by_name(list(single), plain(found).weights[:, places])

    def importance(self, X: Inputs) -> dict[Any, float]:
        """Say how much each input moves the score. Nothing changes.

        Parameters
        ----------
        X
            A batch, as for ``predict_many``.

        Returns
        -------
        dict
            The standard deviation over ``X`` of each input's contribution, largest first. The keys
            are the names in mappings and frames, and otherwise the column numbers.
        """
        numbers: dict[Hashable, int] = {}
        moments, keys = Moments(0, np.zeros((self._row_scores.size, 0)), np.zeros(0)), None
        by_number = range(self._vector_length) if not is_frame(X) else ()
        with self._lock:
            for part in self._reader.describe(X, "X"):
                if (by_number or part.keys) != keys:
                    keys = by_number or part.keys
                    owners = np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
                found, places = self._weights_of(part.rows.indices)
                effects = self._contrasts(_effects(found, places, part.rows.values))
                totals = _by_row_and_key(part, owners, effects)
                moments = moments.joined(part.rows.length, len(numbers), *totals)
        if not moments.rows:
            raise ValueError("X must have at least one row")
        spreads = zip(numbers, np.sqrt(moments.squares / moments.rows).tolist(), strict=True)
        return dict(sorted(spreads, key=lambda item: -item[1]))

    def _entries(self, x: Input) -> tuple[list[Hashable], Integers, Floats]:
        """Return the names, features and values of an input. A gap has the value NaN."""
        part = self._reader.describe_one(x, "x")
        features, values = part.rows.indices, part.rows.values
        names = [part.names[number] for number in part.name_numbers.tolist()]
        if self._vector_length > 0 and self.updater._adapts:  # where 0 may be far from the usual
            known = self._table.model.coefficients()
            zeros = np.setdiff1d(known.features[known.usual.any(axis=0)], features)
            names += [part.names[feature] for feature in zeros.tolist()]
            features, values = np.append(features, zeros), np.append(values, np.zeros(len(zeros)))
        given = ~np.isnan(values)
        return list(itertools.compress(names, given)), features[given], values[given]

    def _weights_of(self, features: Integers) -> tuple[Coefficients, Integers]:
        """Return the weights of the distinct ones among some features, and each one's place."""
        distinct, places = np.unique(features, return_inverse=True)
        return self._table.coefficients(distinct.astype(np.int64)), places

    def _by_name(self, names: list[Hashable], values: Floats) -> ByName:
        """Add up the columns of ``values`` that share a name, and put the largest first."""
        numbers: dict[Hashable, int] = {}
        owners = np.array([numbers.setdefault(name, len(numbers)) for name in names], int)
        totals, distinct = _sums(owners, values, len(numbers)).T, list(numbers)
        items = list(totals.copy()) if len(self._table.shapes[0]) > 1 else totals[:, 0].tolist()
        order = np.argsort(-np.abs(totals).max(axis=1), kind="stable")
        return {distinct[k]: items[k] for k in order}

    def _contrasts(self, effects: Floats) -> Floats:
        """Return rows whose variances add up to the mean over outputs.

        Only the differences between the scores of classes matter, so for them the mean is over
        pairs of classes.
        """
        if len(effects) > 1 and self._loss.kind == LOGISTIC:
            return (effects - effects.mean(axis=0)) * np.sqrt(2 / (len(effects) - 1))
        return effects / np.sqrt(len(effects))


class Moments(NamedTuple):
    """Of each input's contribution to each score. It is 0 in a row that lacks the input."""

    rows: int
    means: Floats
    squares: Floats  # of the deviations from those, summed over the scores too

    def joined(self, rows: int, width: int, inputs: Integers, values: Floats) -> "Moments":
        """Take in the entries of more rows, which have brought the inputs to ``width``."""
        means, lacking = (
            _sums(inputs, values, width) / rows,
            rows - np.bincount(inputs, None, width),
        )
        squares = _sums(inputs, (values - means[:, inputs]) ** 2, width) + lacking * means**2
        more, share = (0, width - len(self.squares)), self.rows / (self.rows + rows)
        shifts = np.pad(self.means, ((0, 0), more)) - means
        squares = np.pad(self.squares, more) + (squares + shifts**2 * rows * share).sum(axis=0)
        return Moments(self.rows + rows, means + shifts * share, squares)


def _effects(found: Coefficients, places: Integers | slice, values: Floats) -> Floats:
    """Return what entries add to each score, over a row without them. A gap adds nothing."""
    usual, reach, numbers = found.usual[:, places], found.reach[:, places], found.numbers[places]
    absent = np.where(numbers, 0.0, np.clip(0.0, usual - reach, usual + reach))
    effects = found.weights[:, places] * (np.clip(values, usual - reach, usual + reach) - absent)
    return np.where(np.isnan(values), 0.0, effects + found.presence[:, places])


def _sums(owners: Integers, values: Floats, width: int) -> Floats:
    return np.array([np.bincount(owners, row, width) for row in values], float)


def _by_row_and_key(part: Described, owners: Integers, effects: Floats) -> tuple[Integers, Floats]:
    """Add up the entries of each key within each row. Return the keys, and those totals."""
    if part.key_numbers is part.rows.indices:  # each entry is an input of its own
        return owners[part.key_numbers], effects
    rows = np.repeat(np.arange(part.rows.length), np.diff(part.rows.bounds))
    cells, places = np.unique(rows << 32 | owners[part.key_numbers], return_inverse=True)
    return cells & (2**32 - 1), _sums(places, effects, len(cells))


def _named_features(part: Described) -> Iterator[tuple[Hashable, int]]:
    given = ~np.isnan(part.rows.values)
    pairs = np.unique(part.name_numbers[given].astype(np.int64) << 32 | part.rows.indices[given])
    return ((part.names[pair >> 32], pair & (2**32 - 1)) for pair in pairs.tolist())
