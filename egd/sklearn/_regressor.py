"""Linear regression by exponentiated gradient, as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kl_div
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score
from sklearn.utils import Tags

from egd import EG, LinearRegressor
from egd._types import Floats, Inputs, Settings
from egd.features.base_reader import Features
from egd.features.names import check_index
from egd.sklearn._epochs import EpochEstimator
from egd.sklearn._inputs import Data


@dataclass(repr=False, eq=False, kw_only=True)
class EGRegressor(RegressorMixin, EpochEstimator[LinearRegressor]):
    """Linear regression, learned by `egd.LinearRegressor` with the `egd.EG` rule.

    Parameters
    ----------
    step_size : float, egd.Relative, "auto" or "adagrad", default "auto"
        As for `egd.EG`.
    features : "tiles", coder or None, default None
        With ``"tiles"``, an `egd.RandomTiles` is drawn from the first data, so that the model finds
        curves and interactions. With that or ``egd.Hashed()``, ``X`` may be a raw frame or a list
        of dicts, with strings, dates and gaps. ``coef_`` has an entry for each coded feature.
    magnitude : float or "auto", default "auto"
        As for `egd.EG`.
    fit_intercept : bool, default True
        Whether to learn an intercept.
    loss : {"squared", "huber", "quantile", "poisson"}, default "squared"
        As for `egd.LinearRegressor`. "poisson" has a log link, and predicts the rate.
    quantile : float or sequence of floats, default 0.5
        The quantile that ``loss="quantile"`` predicts. Several give a column each, and never cross.
    l1, l2 : float, default 0
        Add ``l1*sum(|w|) + l2/2*sum(w*w)``, without the intercept, to the mean loss. ``l1`` gives
        weights of exactly 0.
    max_iter : int, optional
        The most epochs that `fit` makes: by default 10, or 1000 with a numeric step size.
    tol : float, "auto" or None, default "auto"
        `fit` stops once ``n_iter_no_change`` epochs in a row fail to lower a loss by this much.
        It is a share of the loss on rows that a trial holds out, and "auto" is the learner's own.
        With a numeric step size it is a share of the training loss of predicting the mean, and
        "auto" is 0.001. None makes all of ``max_iter``.
    n_iter_no_change : int, optional
        See ``tol``. By default 1, or 5 with a numeric step size.
    shuffle : bool, default True
        Whether `fit` shuffles the rows before each epoch.
    average : bool or "auto", default "auto"
        As for the learner. With a numeric step size, True makes `fit` return an average of the
        weights along the way, which removes the noise of the last steps.
    warm_start : bool, default False
        Whether `fit` goes on from the last fit.
    random_state : int, RandomState or None, default None
        For the shuffling and the tiles. None is a fixed seed, but for a numeric step size's epochs.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,), or (k, n_features) for k targets or quantiles
        The weights, in the units of the inputs.
    intercept_ : ndarray of shape (1,) or (k,)
        The intercepts.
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
    >>> X = np.random.default_rng(0).normal(size=(300, 300))
    >>> model = EGRegressor().fit(X, 2 * X[:, 0] - X[:, 1])
    >>> np.flatnonzero(np.abs(model.coef_) > 0.2)
    array([0, 1])
    """

    __module__ = "egd.sklearn"

    loss: Literal["squared", "huber", "quantile", "poisson"] = "squared"
    quantile: float | Sequence[float] = 0.5

    _keywords = (*EpochEstimator._keywords, "loss", "quantile")
    _outputs = 0  # the columns of y, if it has several

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        # Counts may have several columns too, but the check of this tag passes negative ones.
        tags.target_tags.multi_output = not np.ndim(self.quantile) and self.loss != "poisson"
        return tags

    def partial_fit(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from each row once, in order, going on from any earlier call.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A weight for each row.

        Returns
        -------
        EGRegressor
            This estimator.
        """
        self._learn_once(self._data(X, y, sample_weight, resume=True))
        return self

    def predict(self, X: Inputs) -> np.ndarray:
        """Return the learner's predictions: for the Poisson loss, the rates.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, k) for k targets or quantiles
            The predictions. Quantiles that would cross are put in order.
        """
        scores, used = self._scores(X), self._fitted_settings()
        if np.ndim(levels := used["quantile"]):
            return np.sort(scores, axis=1)[:, np.argsort(np.argsort(levels))]
        scores = scores[:, 0] if scores.shape[1] == 1 else scores
        return np.exp(scores) if used["loss"] == "poisson" else scores

    def score(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R²; or, for several quantiles, the mean of their ``d2_pinball_score``.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            1 for a perfect model, and 0 for the best constant.
        """
        check_index(X, y=y, sample_weight=sample_weight)
        if not np.ndim(levels := self._fitted_settings()["quantile"]):
            return super().score(X, y, sample_weight)
        pairs = zip(self.predict(X).T, levels, strict=True)
        scores = [d2_pinball_score(y, z, sample_weight=sample_weight, alpha=q) for z, q in pairs]
        return float(np.mean(scores))

    def _data(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None, resume: bool) -> Data:
        shape = getattr(y, "shape", None) or np.asarray(y).shape
        outputs = shape[1] if len(shape) == 2 and shape[1] > 1 else 0
        checks = {"y_numeric": True, "multi_output": outputs > 0}
        X, y, weight = self._start(X, y, sample_weight, resume, **checks)
        if not isinstance(y, np.ndarray) or y.dtype.kind not in "biuf":
            raise ValueError(
                f"y must be a dense array of numbers, got {y.dtype}: for labels, use EGClassifier"
            )
        if self.loss == "poisson" and y.min() < 0:  # here, before any row is learned
            row = _columns(y).min(axis=1).argmin()
            raise ValueError(
                f"y must be at least 0 for the Poisson loss, got {y.min()} in row {row}"
            )
        if outputs and np.ndim(self.quantile):
            raise ValueError(f"with several quantiles, y must have one column, got {outputs}")
        before = self._outputs or 0, np.shape(self._fitted_settings()["quantile"])
        if hasattr(self, "learner_") and (outputs, np.shape(self.quantile)) != before:
            raise ValueError(
                "the number of columns in y, or of quantiles, is not that of the last call: "
                "call fit with warm_start=False"
            )
        self._outputs = outputs
        return Data(X, y.astype(np.float64), weight)

    def _new_learner(self, features: Features, updater: EG, keywords: Settings) -> LinearRegressor:
        if self._changed("loss") and "poisson" in (self.loss, self._used["loss"]):
            raise ValueError(
                f"the weights for loss={self._used['loss']!r} are no start for {self.loss!r}, "
                "since only 'poisson' has a log link: call fit with warm_start=False"
            )
        if self._outputs:
            keywords["outputs"] = self._outputs
        return LinearRegressor(features, updater, **keywords)

    def _recentre(self, learner: LinearRegressor, table: Floats, data: Data) -> None:
        # An average of noisy weights lies too near the median. Given the others, the best
        # intercept is known exactly.
        if self.loss == "quantile" and self.fit_intercept:
            errors = _columns(data.y) - self._apply(learner, table, data.X)
            for k, level in enumerate(np.resize(self.quantile, len(table))):
                order = errors[:, k].argsort()
                below = data.weight[order].cumsum()
                table[k, -1] += errors[order[below.searchsorted(level * below[-1])], k]

    def _loss(self, scores: Floats, data: Data, penalties: Floats) -> float:
        y = _columns(data.y)
        mean = np.average(y, axis=0, weights=data.weight)
        # The floor is for a constant y, whose own loss is zero or rounding.
        floor = (1 + 1e-10) * y
        if self.loss == "poisson":
            scores, floor = np.exp(scores), y + 1e-4 * mean
        units = np.max([np.average(self._errors(y, z), 0, data.weight) for z in (mean, floor)], 0)
        losses = (self._errors(y, scores) + penalties) / np.where(units > 0, units, 1)
        ratio = max(float(np.average(losses.mean(axis=1), weights=data.weight)), 0)
        return ratio**0.5 if self.loss in ("squared", "poisson") else ratio

    def _errors(self, y: Floats, predicted: Floats) -> Floats:
        if self.loss == "poisson":
            return kl_div(y, predicted)
        errors = y - predicted
        if self.loss == "quantile":
            return errors * (np.asarray(self.quantile) - (errors < 0))
        # Huber's threshold moves with the errors, so its own loss could not be compared over time.
        return np.abs(errors) if self.loss == "huber" else errors**2 / 2


def _columns(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)
