"""Linear regression by exponentiated gradient, as an estimator."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kl_div
from sklearn.base import RegressorMixin

from egd import EG, LinearRegressor
from egd.sklearn._base import LinearEstimator


class EGRegressor(RegressorMixin, LinearEstimator):
    """Linear regression, learned by `egd.LinearRegressor` with the `egd.EG` rule.

    Parameters
    ----------
    step_size : float, egd.Relative or "auto", default "auto"
        As for `egd.EG`.
    magnitude : float or "auto", default "auto"
        As for `egd.EG`.
    fit_intercept : bool, default True
        Whether to learn an intercept.
    loss : {"squared", "huber", "quantile", "poisson"}, default "squared"
        As for `egd.LinearRegressor`. "poisson" has a log link, and predicts the rate.
    quantile : float, default 0.5
        The quantile that ``loss="quantile"`` predicts.
    l1, l2 : float, default 0
        Add ``l1*sum(|w|) + l2/2*sum(w*w)``, without the intercept, to the mean loss. ``l1`` gives
        weights of exactly 0.
    max_iter : int, default 1000
        The most epochs that `fit` makes.
    tol : float or None, default 1e-3
        `fit` stops once ``n_iter_no_change`` epochs in a row fail to lower the training loss by
        this much. The loss, with any penalty, is relative to that of predicting the mean: for
        "squared", the root mean squared error over the standard deviation of ``y``.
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

    _keywords = (*LinearEstimator._keywords, "loss", "quantile")
    loss, quantile = "squared", 0.5  # for a pickle from version 0.1

    def __init__(
        self,
        step_size: Any = "auto",
        *,
        magnitude: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        loss: Literal["squared", "huber", "quantile", "poisson"] = "squared",
        quantile: float = 0.5,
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
        super().__init__(
            step_size,
            magnitude=magnitude,
            fit_intercept=fit_intercept,
            l1=l1,
            l2=l2,
            max_iter=max_iter,
            tol=tol,
            n_iter_no_change=n_iter_no_change,
            shuffle=shuffle,
            average=average,
            warm_start=warm_start,
            random_state=random_state,
        )
        self.loss = loss
        self.quantile = quantile

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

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
        X, targets, weight = self._data(X, y, sample_weight, self.warm_start)
        self._learn_epochs(X, targets, weight)
        if self.loss == "quantile" and self.fit_intercept and self._averages():
            # An average of noisy weights lies too near the median. Given the others, the best
            # intercept is known exactly.
            errors = targets - (X @ self.coef_ + self.intercept_)
            order = errors.argsort()
            below = weight[order].cumsum()
            self.intercept_ += errors[order[below.searchsorted(self.quantile * below[-1])]]
            self._publish(self._learner().weights.value)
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
        """Return ``X @ coef_ + intercept_``, or its exponential for the Poisson loss.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        scores = self._scores(X)
        fitted_loss = self._used["loss"] if self._changed(("loss",)) else self.loss
        return np.exp(scores) if fitted_loss == "poisson" else scores

    def _data(self, X: Any, y: Any, sample_weight: Any, resume: bool) -> Any:
        X, y, weight = self._start(X, y, sample_weight, resume, y_numeric=True)
        if y.dtype.kind not in "biuf":
            raise ValueError(f"y must hold numbers, got {y.dtype}: for labels, use EGClassifier")
        if self.loss == "poisson" and y.min() < 0:  # here, before any row is learned
            raise ValueError(
                f"y must be at least 0 for the Poisson loss, got {y.min()} in row {y.argmin()}"
            )
        return X, y.astype(np.float64), weight

    def _new_learner(self, updater: EG, **keywords: Any) -> LinearRegressor:
        if self._changed(("loss",)) and "poisson" in (self.loss, self._used["loss"]):
            raise ValueError(
                f"the weights for loss={self._used['loss']!r} are no start for {self.loss!r}, "
                "since only 'poisson' has a log link: call fit with warm_start=False"
            )
        return LinearRegressor(self.n_features_in_, updater, **keywords)

    def _objective(self, scores: Any, y: Any, weight: Any, penalty: float) -> float:
        mean = np.average(y, weights=weight)
        # The floor is for a constant y, whose own loss is zero or rounding.
        start, floor = np.full(len(y), mean), (1 + 1e-10) * y
        if self.loss == "poisson":
            scores, floor = np.exp(scores), y + 1e-4 * mean
        loss, *units = (
            np.average(self._losses(y, z), weights=weight) for z in (scores, start, floor)
        )
        ratio = max(loss + penalty, 0) / (max(units) or 1.0)
        return float(np.sqrt(ratio) if self.loss in ("squared", "poisson") else ratio)

    def _losses(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        if self.loss == "poisson":
            return kl_div(y, predicted)
        errors = y - predicted
        if self.loss == "quantile":
            return errors * (self.quantile - (errors < 0))
        # Huber's threshold moves with the errors, so its own loss could not be compared over time.
        return np.abs(errors) if self.loss == "huber" else errors**2 / 2
