"""What the two linear estimators share: epochs, averaging and the stopping rule."""

import math
import numbers
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from egd import EG
from egd.sklearn._inputs import by_column, checked_matrix, checked_weight

# An epoch is learned in this many slices. Only one is copied at a time, and the weights after
# each go into the average.
_SLICES = 16
_EPOCH_SETTINGS = ("max_iter", "tol", "n_iter_no_change", "shuffle", "average", "random_state")


class LinearEstimator(BaseEstimator):
    """Drive an online learner as scikit-learn expects."""

    learner_: Any
    coef_: np.ndarray
    intercept_: np.ndarray
    # As the last call left them, to tell what has been assigned since.
    _published: np.ndarray
    _used: dict[str, Any]
    # The learner's keywords. It cannot change them, so a new one takes over the weights.
    _keywords: tuple[str, ...] = ("fit_intercept", "l1", "l2")
    l1 = l2 = 0.0  # for a pickle from version 0.1

    def __init__(
        self,
        step_size: Any = "auto",
        *,
        magnitude: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        n_iter_no_change: int = 5,
        shuffle: bool = True,
        average: bool | Literal["auto"] = "auto",
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.step_size = step_size
        self.magnitude = magnitude
        self.fit_intercept = fit_intercept
        self.l1 = l1
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.average = average
        self.warm_start = warm_start
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "learner_" in state and "_used" not in state:  # pickled by version 0.1
            self._keep(self.learner_)
            self._published = self._table(self.learner_.weights.value)

    def _new_learner(self, updater: EG, **keywords: Any) -> Any:
        raise NotImplementedError

    def _objective(self, scores: Any, y: Any, weight: Any, penalty: float) -> float:
        """Return the mean loss plus ``penalty``, in units that ignore the scale of ``y``."""
        raise NotImplementedError

    def _table(self, weights: np.ndarray) -> np.ndarray:
        """Return a learner's weights with a row for each score, and always an intercept last."""
        table = np.zeros((len(np.atleast_2d(weights)), self.n_features_in_ + 1))
        table[:, : weights.shape[-1]] = weights
        return table

    def _keep(self, learner: Any) -> None:
        self.learner_ = learner
        names = "magnitude", *self._keywords, *_EPOCH_SETTINGS
        self._used = {name: getattr(self, name) for name in names}

    def _changed(self, names: tuple[str, ...]) -> list[str]:
        used = getattr(self, "_used", {})
        return [name for name in names if name in used and getattr(self, name) != used[name]]

    def _publish(self, weights: np.ndarray) -> None:
        table = self._published = self._table(weights)
        self.coef_ = (table[:, :-1] if is_classifier(self) else table[0, :-1]).copy()
        self.intercept_ = table[:, -1].copy()

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, checked_matrix(X), accept_sparse="csr", reset=False)
        return X @ by_column(self, "coef_").T + self.intercept_

    def _start(self, X: Any, y: Any, sample_weight: Any, resume: bool, **checks: Any) -> Any:
        """Check the settings and the data. Without ``resume``, forget any earlier weights."""
        self._check_settings()
        if not resume:
            for name in {"learner_", "coef_", "intercept_", "_published", "_used"} & {*vars(self)}:
                delattr(self, name)
        reset = not hasattr(self, "learner_")
        X, y = validate_data(self, checked_matrix(X), y, accept_sparse="csr", reset=reset, **checks)
        return X, y, checked_weight(sample_weight, len(y))

    def _check_settings(self) -> None:
        check_scalar(self.max_iter, "max_iter", numbers.Integral, min_val=1)
        check_scalar(self.n_iter_no_change, "n_iter_no_change", numbers.Integral, min_val=1)
        if self.tol is not None and math.isnan(
            check_scalar(self.tol, "tol", numbers.Real, min_val=0)
        ):
            raise ValueError("tol must be a number or None, got nan")
        for name in ("fit_intercept", "shuffle", "warm_start"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if self.average not in (True, False, "auto"):
            raise ValueError(f"average must be True, False or 'auto', got {self.average!r}")

    def _learner(self) -> Any:
        """Return a learner with today's settings, and any weights that have been assigned."""
        updater = EG(self.step_size, magnitude=self.magnitude)
        old = getattr(self, "learner_", None)
        renew = old is None or self._changed(("magnitude", *self._keywords))
        keywords = {name: getattr(self, name) for name in self._keywords}
        learner: Any = self._new_learner(updater, **keywords) if renew else old
        table = self._table((old or learner).weights.value)
        assigned = self._take_assigned(table)
        learner.step_size = updater.step_size
        if assigned or (renew and old is not None):
            shape = learner.weights.shape
            learner.weights.value = table[:, : shape[-1]].reshape(shape)
        return learner

    def _take_assigned(self, table: np.ndarray) -> bool:
        """Write into ``table`` the entries of ``coef_`` and ``intercept_`` that were changed."""
        published = getattr(self, "_published", table)
        wanted = published.copy()
        for name, part in ("coef_", wanted[:, :-1]), ("intercept_", wanted[:, -1]):
            if hasattr(self, name):
                value = by_column(self, name) if name == "coef_" else np.asarray(self.intercept_)
                if value.squeeze().shape != part.squeeze().shape:
                    raise ValueError(f"{name} must have shape {part.shape}, got {value.shape}")
                part[:] = value.reshape(part.shape)
                if not np.isfinite(part).all():
                    raise ValueError(f"{name} must be finite")
        changed = wanted != published
        if not self.fit_intercept and wanted[changed[:, -1], -1].any():
            raise ValueError("intercept_ must be 0 with fit_intercept=False")
        np.copyto(table, wanted, where=changed)
        return bool(changed.any())

    def _learn_once(self, X: Any, y: np.ndarray, weight: np.ndarray) -> None:
        unused = {*self._changed(_EPOCH_SETTINGS), *(["average"] if self.average is True else [])}
        if unused:
            message = f"partial_fit makes one pass, in order: {sorted(unused)} apply only to fit"
            warnings.warn(message, stacklevel=3)
        self._keep(self._learner())
        try:
            self.learner_.learn_many(X, y, sample_weight=weight)
        finally:  # After a divergence or Ctrl-C, the learner keeps the rows that it finished.
            self._publish(self.learner_.weights.value)
        self.n_iter_ = 1

    def _learn_epochs(self, X: Any, y: np.ndarray, weight: np.ndarray) -> None:
        if not weight.any():
            raise ValueError("sample_weight is all zero: at least one weight must be positive")
        learner, best, stalled = self._learner(), math.inf, 0
        for epoch, weights in enumerate(self._epochs(learner, X, y, weight), start=1):
            self.n_iter_ = epoch
            self._keep(learner)
            self._publish(weights)
            if self.tol is not None:
                coef = self.coef_
                penalty = self.l1 * np.abs(coef).sum() + self.l2 / 2 * np.vdot(coef, coef)
                loss = self._objective(X @ coef.T + self.intercept_, y, weight, penalty)
                stalled = 0 if loss < best - self.tol else stalled + 1
                best = min(best, loss)
            if stalled == self.n_iter_no_change:
                break
        if self._averages():
            learner.weights.value = weights
        if self.tol is not None and stalled < self.n_iter_no_change:
            warnings.warn(
                f"the stopping rule was not met in max_iter={self.max_iter} epochs: "
                "raise max_iter or tol, or pass tol=None",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _epochs(self, learner: Any, X: Any, y: Any, weight: Any) -> Iterator[np.ndarray]:
        """Learn, and yield the model's weights after each epoch."""
        rng = check_random_state(self.random_state)
        rows = np.flatnonzero(weight)
        if not isinstance(self.step_size, numbers.Real):
            rows, weight = _spread(weight / weight[rows].mean())
        weights, count = learner.weights.value, 0
        for _ in range(self.max_iter):
            if self.shuffle:
                rng.shuffle(rows)
            for part in np.array_split(rows, min(_SLICES, len(rows))):
                learner.learn_many(X[part], y[part], sample_weight=weight[part])
                if self._averages():
                    # Later weights count for more, so that the start is soon forgotten.
                    count += 1
                    weights = weights + (learner.weights.value - weights) * (3 / (count + 2))
            last = learner.weights.value
            if not self._averages():
                yield last
            else:  # an average would blur the zeros that l1 gives
                yield np.where(last == 0, 0, weights) if self.l1 else weights

    def _averages(self) -> bool:
        return self.step_size == "auto" if self.average == "auto" else bool(self.average)


def _spread(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each heavy row into several visits of weight 1 or less; return the visits and weights.

    Several small steps are less noisy than one large one, and end nearer the weighted optimum.
    With a mean weight of 1, this at most doubles an epoch.
    """
    visits = np.ceil(weight * (1 - 1e-9)).astype(np.intp)
    return np.repeat(np.arange(len(weight)), visits), weight / np.maximum(visits, 1)
