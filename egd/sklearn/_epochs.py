"""`fit`: epochs, the average of their weights, and when to stop."""

import copy
import math
import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, check_random_state

from egd.sklearn._base import LinearEstimator
from egd.sklearn._inputs import Data, encoded

# An epoch is learned in this many slices. Only one is copied at a time, and the weights after
# each go into the average.
_SLICES, _TRIAL_SLICES = 16, 4
_FOLDS = 5  # a trial fit holds out one of them
_ENOUGH = 500  # held-out rows, for which as many folds are tried as it takes
_ERRORS = 2.0  # standard errors, by which the held-out loss must rise to end a trial
_FACTORS = 0.85 ** np.arange(15, -1, -1)  # by which weights that overfit may be shrunk
_SAFE = 50  # events for each weight, with which no trial is needed


class EpochEstimator(LinearEstimator):
    """An estimator that can also learn a whole data set, in epochs."""

    def _losses(self, scores: np.ndarray, data: Data, penalties: np.ndarray) -> np.ndarray:
        """Return each row's loss plus the scores' penalties, in units that ignore y's scale."""
        raise NotImplementedError

    def _constant(self, data: Data) -> np.ndarray:
        """Return the scores of a model that has only intercepts."""
        raise NotImplementedError

    def _objective(self, losses: np.ndarray, weight: np.ndarray) -> float:
        """Return the number that ``tol`` applies to."""
        return float(np.average(losses, weights=weight))

    def _learn_epochs(self, data: Data) -> None:
        if not data.weight.any():
            raise ValueError("sample_weight is all zero: at least one weight must be positive")
        learner = self._learner()
        constant = self._constant(data) * self.fit_intercept
        last, factor = self._early_stop(learner, data, constant)
        epochs = self._epochs(learner, data, check_random_state(self.random_state), _SLICES)
        for self.n_iter_, (weights, converged) in enumerate(epochs, start=1):
            done = converged or self.n_iter_ == last
            if done and last:
                weights = factor * weights
                np.atleast_2d(weights)[:, -1] += (1 - factor) * constant
            self._keep(learner)
            self._publish(weights)
            if done:
                break
        if self._averages() or not np.array_equal(weights, learner.weights.value):
            learner.weights.value = weights
        if self.tol is not None and not converged and self.n_iter_ == self.max_iter:
            warnings.warn(
                f"the stopping rule was not met in max_iter={self.max_iter} epochs: "
                "raise max_iter or tol, or pass tol=None",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _early_stop(self, learner: Any, data: Data, constant: np.ndarray) -> tuple[int, float]:
        """Return the best epoch on held-out rows, or 0 if copies of the learner do not overfit.

        With it comes a factor that shrinks the scores towards ``constant``: an overfitted model
        is often right in direction, and only too sure of itself.
        """
        rows = np.flatnonzero(data.weight)
        if self.tol is None or not isinstance(self.step_size, str):
            return 0, 1.0
        enough = _SAFE * math.prod(learner.weights.shape)
        if len(rows) < 2 * _FOLDS or _events(data.y[rows]) >= enough:
            return 0, 1.0
        rng = np.random.RandomState(0)  # so that shuffle=False stays repeatable without a seed
        folds = np.array_split(rng.permutation(rows), _FOLDS)
        folds = folds[: math.ceil(_ENOUGH / len(folds[0]))]
        trials = [self._trial(copy.deepcopy(learner), data, fold, rng) for fold in folds]
        rows, best, stops = np.concatenate(folds), None, []
        held = Data(None, data.y[rows], data.weight[rows])
        shares = held.weight / held.weight.sum()
        for epoch, scores in enumerate(zip(*trials, strict=False), start=1):
            apart = np.vstack(scores) - constant
            for factor in _FACTORS:  # of which the last is 1
                losses = self._losses(constant + factor * apart, held, np.zeros(1))
                stops.append((loss := self._objective(losses, shares), epoch, factor))
            if best is None or loss < best[0]:
                best = loss, losses
            rises = losses - best[1]
            error = np.linalg.norm(shares * (rises - shares @ rises))
            if loss > best[0] + self.tol and shares @ rises > _ERRORS * error:
                return min(stops)[1:]
        # A few rows seldom show a clear rise. Without a penalty, nothing else guards them.
        overfits = loss > min(stops)[0] + self.tol and not (self.l1 or self.l2)
        return min(stops)[1:] if overfits else (0, 1.0)

    def _trial(self, learner: Any, data: Data, held: np.ndarray, rng: Any) -> Iterator[np.ndarray]:
        """Fit without some rows, and yield their scores after each epoch."""
        X, rest = self._rows(data.X, held), data._replace(weight=data.weight.copy())
        rest.weight[held] = 0
        for weights, converged in self._epochs(learner, rest, rng, _TRIAL_SLICES):
            yield self._apply(learner, self._table(weights), X)
            if converged:
                return

    def _epochs(
        self, learner: Any, data: Data, rng: Any, slices: int
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """Learn. After each epoch, yield the weights and whether the training loss has settled."""
        X, y, weight = data
        rows = np.flatnonzero(weight)
        if not isinstance(self.step_size, numbers.Real):
            rows, weight = _spread(weight / weight[rows].mean())
        mean, count, best, stalled = learner.weights.value, 0, math.inf, 0
        for _ in range(self.max_iter):
            if self.shuffle:
                rng.shuffle(rows)
            for part in np.array_split(rows, min(slices, len(rows))):
                learner.learn_many(self._rows(X, part), y[part], sample_weight=weight[part])
                if self._averages():
                    # Later weights count for more, so that the start is soon forgotten.
                    count += 1
                    mean = mean + (learner.weights.value - mean) * (3 / (count + 2))
            weights = mean if self._averages() else learner.weights.value
            if self.l1:
                weights = self._pruned(learner, weights, data)
            if self.tol is not None:
                table = self._table(weights)
                sizes = np.abs(table[:, :-1])
                penalties = (sizes * (self.l1 + self.l2 / 2 * sizes)).sum(axis=1)
                losses = self._losses(self._apply(learner, table, X), data, penalties)
                loss = self._objective(losses, data.weight)
                stalled = 0 if loss < best - self.tol else stalled + 1
                best = min(best, loss)
            yield weights, stalled == self.n_iter_no_change

    def _pruned(self, learner: Any, weights: np.ndarray, data: Data) -> np.ndarray:
        """Restore the zeros of ``l1``, which averaging blurs, and keep the mean score."""
        table, blur = learner._table, np.atleast_2d(weights).copy()
        columns = table.parts.layout.columns()
        blur[:, columns] *= table.read(columns, published=False) == 0  # the tracker has the zeros
        if self.fit_intercept and blur.any():
            scores = self._apply(learner, self._table(blur), data.X)
            blur[:, -1] -= np.average(scores, axis=0, weights=data.weight)
        return weights - blur.reshape(weights.shape)

    def _rows(self, X: Any, rows: np.ndarray) -> Any:
        return X[rows] if self.features is None else _safe_indexing(X, rows)  # which is far slower

    def _apply(self, learner: Any, table: np.ndarray, X: Any) -> np.ndarray:
        """Return the scores of inputs that are already checked."""
        X = X if self.features is None else encoded(learner, X)
        return X @ table[:, :-1].T + table[:, -1]

    def _averages(self) -> bool:
        return isinstance(self.step_size, str) if self.average == "auto" else bool(self.average)


def _events(y: np.ndarray) -> int:
    """Count the rows whose target is not the median: most of a regression's, or a rare class's."""
    return int(np.min(np.sum(y != np.quantile(y, 0.5, axis=0, method="lower"), axis=0)))


def _spread(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each heavy row into several visits of weight 1 or less; return the visits and weights.

    Several small steps are less noisy than one large one, and end nearer the weighted optimum.
    With a mean weight of 1, this at most doubles an epoch.
    """
    visits = np.ceil(weight * (1 - 1e-9)).astype(np.intp)
    return np.repeat(np.arange(len(weight)), visits), weight / np.maximum(visits, 1)
