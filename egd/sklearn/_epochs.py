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
_SLICES = 16
_HELD_OUT = 5  # a trial fit holds out one row in this many
_FEWEST_HELD_OUT = 20  # rows, below which a standard error means little
_SAFE = 100  # rows for each weight, with which no trial is needed


class EpochEstimator(LinearEstimator):
    """An estimator that can also learn a whole data set, in epochs."""

    def _losses(self, scores: np.ndarray, data: Data, penalties: np.ndarray) -> np.ndarray:
        """Return each row's loss plus the scores' penalties, in units that ignore y's scale."""
        raise NotImplementedError

    def _objective(self, losses: np.ndarray, weight: np.ndarray) -> float:
        """Return the number that ``tol`` applies to."""
        return float(np.average(losses, weights=weight))

    def _learn_epochs(self, data: Data) -> None:
        if not data.weight.any():
            raise ValueError("sample_weight is all zero: at least one weight must be positive")
        learner = self._learner()
        last = self._best_epoch(learner, data)
        epochs = self._epochs(learner, data, check_random_state(self.random_state))
        for self.n_iter_, (weights, converged) in enumerate(epochs, start=1):
            self._keep(learner)
            self._publish(weights)
            if done := converged or self.n_iter_ == last:
                break
        if self._averages():
            learner.weights.value = weights
        if self.tol is not None and not done:
            warnings.warn(
                f"the stopping rule was not met in max_iter={self.max_iter} epochs: "
                "raise max_iter or tol, or pass tol=None",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _best_epoch(self, learner: Any, data: Data) -> int | None:
        """Return the best epoch on held-out rows, if a copy of the learner clearly overfits."""
        rows = np.flatnonzero(data.weight)
        if self.tol is None or not isinstance(self.step_size, str):
            return None
        if not _HELD_OUT * _FEWEST_HELD_OUT <= len(rows) < _SAFE * np.prod(learner.weights.shape):
            return None
        rng = np.random.RandomState(0)  # so that shuffle=False stays repeatable without a seed
        rows = rng.permutation(rows)[::_HELD_OUT]
        held = Data(_safe_indexing(data.X, rows), data.y[rows], data.weight[rows])
        rest = data._replace(weight=data.weight.copy())
        rest.weight[rows] = 0
        trial, best, shares = copy.deepcopy(learner), None, held.weight / held.weight.sum()
        for epoch, (weights, converged) in enumerate(self._epochs(trial, rest, rng), start=1):
            losses = self._evaluate(trial, weights, held, penalized=False)
            loss = self._objective(losses, held.weight)
            if best is None or loss < best[0]:
                best = loss, losses, epoch
            rises = losses - best[1]
            error = np.linalg.norm(shares * (rises - shares @ rises))
            if loss > best[0] + self.tol and shares @ rises > 2 * error:
                return best[2]
            if converged:
                break
        return None

    def _epochs(self, learner: Any, data: Data, rng: Any) -> Iterator[tuple[np.ndarray, bool]]:
        """Learn. After each epoch, yield the weights and whether the training loss has settled."""
        X, y, weight = data
        rows = np.flatnonzero(weight)
        if not isinstance(self.step_size, numbers.Real):
            rows, weight = _spread(weight / weight[rows].mean())
        mean, count, best, stalled = learner.weights.value, 0, math.inf, 0
        for _ in range(self.max_iter):
            if self.shuffle:
                rng.shuffle(rows)
            for part in np.array_split(rows, min(_SLICES, len(rows))):
                learner.learn_many(_safe_indexing(X, part), y[part], sample_weight=weight[part])
                if self._averages():
                    # Later weights count for more, so that the start is soon forgotten.
                    count += 1
                    mean = mean + (learner.weights.value - mean) * (3 / (count + 2))
            weights = learner.weights.value
            if self._averages():  # which would blur the zeros that l1 gives
                weights = np.where(weights == 0, 0, mean) if self.l1 else mean
            if self.tol is not None:
                losses = self._evaluate(learner, weights, data, penalized=True)
                loss = self._objective(losses, data.weight)
                stalled = 0 if loss < best - self.tol else stalled + 1
                best = min(best, loss)
            yield weights, stalled == self.n_iter_no_change

    def _evaluate(self, learner: Any, weights: np.ndarray, data: Data, penalized: bool) -> Any:
        table = self._table(weights)
        coef = table[:, :-1]
        penalties = self.l1 * np.abs(coef).sum(axis=1) + self.l2 / 2 * (coef**2).sum(axis=1)
        return self._losses(self._apply(learner, table, data.X), data, penalized * penalties)

    def _apply(self, learner: Any, table: np.ndarray, X: Any) -> np.ndarray:
        """Return the scores of inputs that are already checked."""
        return (X if self.features is None else encoded(learner, X)) @ table[:, :-1].T + table[
            :, -1
        ]

    def _averages(self) -> bool:
        return isinstance(self.step_size, str) if self.average == "auto" else bool(self.average)


def _spread(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each heavy row into several visits of weight 1 or less; return the visits and weights.

    Several small steps are less noisy than one large one, and end nearer the weighted optimum.
    With a mean weight of 1, this at most doubles an epoch.
    """
    visits = np.ceil(weight * (1 - 1e-9)).astype(np.intp)
    return np.repeat(np.arange(len(weight)), visits), weight / np.maximum(visits, 1)
