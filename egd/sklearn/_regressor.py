"""Linear regression by exponentiated gradient, as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from egd import EG, LinearRegressor
from egd.sklearn._base import LinearEstimator


class EGRegressor(RegressorMixin, LinearEstimator):
    """Linear least squares, learned by `egd.LinearRegressor` with the `egd.EG` rule.

    Parameters
    ----------
    step_size : float, egd.Relative or "auto", default "auto"
        As for `egd.EG`.
    magnitude : float or "auto", default "auto"
        As for `egd.EG`.
    fit_intercept : bool, default True
        Whether to learn an intercept.
    max_iter : int, default 1000
        The most epochs that `fit` makes.
    tol : float or None, default 1e-3
        `fit` stops once ``n_iter_no_change`` epochs in a row fail to lower the training loss by
        this much. The loss is the root mean squared error over the standard deviation of ``y``.
    n_iter_no_change : int, default 5
        See ``tol``.
    shuffle : bool, default True
        Whether `fit` shuffles the rows before each epoch.
    average : bool or "auto", default "auto"
        Whether `fit` returns an average of the weights along the way, which removes the noise of
        the last steps. "auto" averages if ``step_size`` is "auto".
    warm_start : bool, default False
        Whether `fit` goes on from the last fit.
    random_state : int, RandomState or None, default None
        For the shuffling.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights, in the units of the inputs.
    intercept_ : ndarray of shape (1,)
        The intercept.
    learner_ : egd.LinearRegressor
        The online learner, which `partial_fit` goes on with.
    n_iter_ : int
        The epochs made by the last call.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from egd.sklearn import EGRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 300))
    >>> model = EGRegressor(random_state=0).fit(X, 2 * X[:, 0] - X[:, 1])
    >>> np.flatnonzero(np.abs(model.coef_) > 0.2)
    array([0, 1])
    """

    __module__ = "egd.sklearn"

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn in epochs, until the training loss stops falling.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        y : array_like of shape (n_samples,)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A weight for each row.

        Returns
        -------
        EGRegressor
            This estimator.
        """
        self._learn_epochs(*self._data(X, y, sample_weight, self.warm_start))
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from each row once, in order, going on from any earlier call.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        y : array_like of shape (n_samples,)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A weight for each row.

        Returns
        -------
        EGRegressor
            This estimator.
        """
        self._learn_once(*self._data(X, y, sample_weight, resume=True))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return ``X @ coef_ + intercept_``.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._scores(X)

    def _data(self, X: Any, y: Any, sample_weight: Any, resume: bool) -> Any:
        X, y, weight = self._start(X, y, sample_weight, resume, y_numeric=True)
        if y.dtype.kind not in "biuf":
            raise ValueError(f"y must hold numbers, got {y.dtype}: for labels, use EGClassifier")
        return X, y.astype(np.float64), weight

    def _new_learner(self, updater: EG) -> LinearRegressor:
        return LinearRegressor(self.n_features_in_, updater, fit_intercept=self.fit_intercept)

    def _loss(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
        variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
        # The floor is for a constant y, whose variance is zero or rounding.
        unit = max(variance, 1e-20 * np.average(y * y, weights=weight)) or 1.0
        return float(np.sqrt(np.average((y - scores) ** 2, weights=weight) / unit))
