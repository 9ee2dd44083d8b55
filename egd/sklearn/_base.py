"""What the two linear estimators share: their settings, their learner and its weights."""

import math
import numbers
import warnings
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_scalar, check_X_y
from sklearn.utils.validation import check_is_fitted

from egd import EG, LinearRegressor
from egd.storage.pickles import Packed
from egd.sklearn._inputs import Data, by_column, checked_weight, encoded, numeric, raw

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
    l1 = l2 = 0.0  # these three are for a pickle from version 0.1
    features: Any = None

    def __init__(
        self,
        step_size: Any = "auto",
        *,
        features: Any = None,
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
        self.features = features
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
        inputs, named = tags.input_tags, getattr(self.features, "_by_name", False)
        inputs.sparse = self.features is None
        inputs.allow_nan = inputs.string = inputs.categorical = inputs.dict = named
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __getstate__(self) -> dict[str, Any]:
        """A coder's features are mostly unused, so their weights are stored as a checkpoint's."""
        state = dict(super().__getstate__())
        if self.features is not None:
            names = [n for n in ("coef_", "_published") if type(state.get(n)) is np.ndarray]
            state["_packed"] = Packed({name: state.pop(name) for name in names})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        packed = {name: array.copy() for name, array in state.pop("_packed", {}).items()}
        super().__setstate__(state | packed)
        if "learner_" in state and "_used" not in state:  # pickled by version 0.1
            self._keep(self.learner_)
            self._published = self._table(self.learner_.weights.value)

    def _new_learner(self, features: Any, updater: EG, **keywords: Any) -> Any:
        raise NotImplementedError

    def _table(self, weights: np.ndarray) -> np.ndarray:
        """Return a learner's weights with a row for each score, and always an intercept last."""
        width = self.n_features_in_ if self.features is None else self.features.n_features
        table = np.zeros((len(np.atleast_2d(weights)), width + 1))
        table[:, : weights.shape[-1]] = weights
        return table

    def _keep(self, learner: Any) -> None:
        self.learner_ = learner
        names = "features", "magnitude", *self._keywords, *_EPOCH_SETTINGS
        self._used = {name: getattr(self, name) for name in names}

    def _changed(self, names: tuple[str, ...]) -> list[str]:
        used = getattr(self, "_used", {})
        return [
            name for name in names if name in used and not _same(getattr(self, name), used[name])
        ]

    def _fitted(self, name: str) -> Any:
        """Return a setting as it was when the weights were learned."""
        return getattr(self, "_used", {}).get(name, getattr(self, name))

    def _publish(self, weights: np.ndarray) -> None:
        table = self._published = self._table(weights)
        several = is_classifier(self) or weights.ndim > 1
        self.coef_ = (table[:, :-1] if several else table[0, :-1]).copy()
        self.intercept_ = table[:, -1].copy()

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._fitted("features") is None:
            X = numeric(self, X, reset=False)
        else:
            X = encoded(getattr(self, "learner_", None) or LinearRegressor(self.features), X)
        return X @ by_column(self, "coef_").T + self.intercept_

    def _start(self, X: Any, y: Any, sample_weight: Any, resume: bool, **checks: Any) -> Data:
        """Check the settings and the data. Without ``resume``, forget any earlier weights."""
        self._check_settings()
        if not resume:
            for name in {"learner_", "coef_", "intercept_", "_published", "_used"} & {*vars(self)}:
                delattr(self, name)
        reset = not hasattr(self, "learner_")
        if not reset and not _same(self.features, self._used.get("features")):
            raise ValueError(
                f"the weights for features={self._used.get('features')!r} are no start for "
                f"{self.features!r}: call fit with warm_start=False"
            )
        X = numeric(self, X, reset) if self.features is None else raw(self, X, reset)
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        _, y = check_X_y(np.zeros((rows, 1)), y, estimator=self, **checks)
        return Data(X, y, checked_weight(sample_weight, rows))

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
        features = self.n_features_in_ if self.features is None else self.features
        learner: Any = self._new_learner(features, updater, **keywords) if renew else old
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

    def _learn_once(self, data: Data) -> None:
        unused = {*self._changed(_EPOCH_SETTINGS), *(["average"] if self.average is True else [])}
        if unused:
            message = f"partial_fit makes one pass, in order: {sorted(unused)} apply only to fit"
            warnings.warn(message, stacklevel=3)
        self._keep(self._learner())
        try:
            self.learner_.learn_many(data.X, data.y, sample_weight=data.weight)
        finally:  # After a divergence or Ctrl-C, the learner keeps the rows that it finished.
            self._publish(self.learner_.weights.value)
        self.n_iter_ = 1


def _same(first: Any, second: Any) -> bool:
    """Compare two settings. A coder has no ``==``, but its ``repr`` has all its arguments."""
    return np.array_equal(first, second) or (callable(first) and repr(first) == repr(second))
