"""`fit`: the learner's own, or with a numeric step size, epochs until the training loss settles."""

import math
import numbers
import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from egd._types import Floats, Inputs
from egd.sklearn._base import Learner, LinearEstimator
from egd.sklearn._inputs import Data, rows_of
from egd.supervised.fitting import Schedule

_NUMERIC = Schedule(max_passes=1000, tol=1e-3, patience=5)  # as in scikit-learn's SGD
# An epoch is learned in this many slices. Only one is copied at a time, and the weights after
# each go into the average.
_SLICES = 16


class EpochEstimator(LinearEstimator[Learner]):
    """An estimator that can also learn a whole data set."""

    def fit(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn a table in shuffled epochs, and stop before overfitting, as the learner's ``fit``.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.
        y : array_like of shape (n_samples,)
            The labels or the targets. A regressor also takes a column for each of several.
        sample_weight : array_like of shape (n_samples,), optional
            A weight for each row.

        Returns
        -------
        self
        """
        data = self._data(X, y, sample_weight, self.warm_start)
        if not data.weight.any():
            raise ValueError("sample_weight is all zero: at least one weight must be positive")
        learner = self._learner(data)
        if hasattr(self, "learner_"):  # after an error, a warm start keeps what it has learned
            self._keep(learner)
        usual = Schedule() if self._adapts() else _NUMERIC
        schedule = usual._replace(
            max_passes=self.max_iter or usual.max_passes,
            tol=usual.tol if isinstance(self.tol, str) else self.tol,
            patience=self.n_iter_no_change or usual.patience,
            shuffle=self.shuffle,
            afresh=not (hasattr(self, "learner_") or self._has_copies()),
        )
        if self._adapts():
            self.n_iter_, settled = learner._fit(*data, schedule._replace(seed=self._seed()))
            settled |= self.max_iter is None  # the usual limit is a part of the method
        else:
            self.n_iter_, settled = self._learn_epochs(learner, data, schedule)
        self._keep(learner)
        if self.tol is not None and not settled:
            warnings.warn(
                f"the stopping rule was not met in max_iter={schedule.max_passes} epochs: "
                "raise max_iter or tol, or pass tol=None",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _data(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None, resume: bool) -> Data:
        raise NotImplementedError

    def _loss(self, scores: Floats, data: Data, penalties: Floats) -> float:
        """Return the training loss with the scores' penalties, in units that ignore y's scale."""
        raise NotImplementedError

    def _recentre(self, learner: Learner, table: Floats, data: Data) -> None:
        """Correct the intercepts in an average of weights."""

    def _learn_epochs(self, learner: Learner, data: Data, schedule: Schedule) -> tuple[int, bool]:
        """Return the number of epochs, and whether the training loss settled."""
        X, y, weight = data
        learner._reader.batch(X, "X").check()  # here, so that an error names the table's own row
        rows, rng = np.flatnonzero(weight), check_random_state(self.random_state)
        if not isinstance(self.step_size, numbers.Real):
            rows, weight = _spread(weight / weight[rows].mean())
        averages = self.average != "auto" and self.average
        mean, count = learner.weights.value, 0
        epochs, best, stalled = 0, math.inf, 0
        while epochs < schedule.max_passes and stalled < schedule.patience:
            if self.shuffle:
                rng.shuffle(rows)
            for part in np.array_split(rows, min(_SLICES, len(rows))):
                learner.learn_many(rows_of(X, part), y[part], sample_weight=weight[part])
                if averages:  # later weights count for more, so that the start is soon forgotten
                    count += 1
                    mean = mean + (learner.weights.value - mean) * (3 / (count + 2))
            epochs += 1
            table = self._table(learner.weights.value)
            if averages:
                table = self._pruned(learner, self._table(mean), table, data)
            if schedule.tol is not None:
                sizes = np.abs(table[:, :-1])
                penalties = (sizes * (self.l1 + self.l2 / 2 * sizes)).sum(axis=1)
                loss = self._loss(self._apply(learner, table, X), data, penalties)
                stalled = 0 if loss < best - schedule.tol else stalled + 1
                best = min(best, loss)
        if averages:
            self._recentre(learner, table, data)
            learner.weights.value = table[:, : mean.shape[-1]].reshape(mean.shape)
        return epochs, stalled == schedule.patience

    def _pruned(self, learner: Learner, mean: Floats, last: Floats, data: Data) -> Floats:
        """Restore the zeros of ``l1``, which averaging blurs, and keep the mean score."""
        blur = mean * (last == 0) * bool(self.l1)
        blur[:, -1] = 0
        if self.fit_intercept and blur.any():
            blur[:, -1] = -np.average(self._apply(learner, blur, data.X), 0, data.weight)
        return mean - blur


def _spread(weight: Floats) -> tuple[np.ndarray, Floats]:
    """Turn each heavy row into several visits of weight 1 or less; return the visits and weights.

    Several small steps are less noisy than one large one, and end nearer the weighted optimum.
    With a mean weight of 1, this at most doubles an epoch.
    """
    visits = np.ceil(weight * (1 - 1e-9)).astype(np.intp)
    return np.repeat(np.arange(len(weight)), visits), weight / np.maximum(visits, 1)
