"""Logistic regression by exponentiated gradient, as an estimator."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from egd import EG, LinearClassifier
from egd._types import Floats, Inputs, Label, Settings
from egd.features.base_reader import Features
from egd.features.names import check_index
from egd.sklearn._epochs import EpochEstimator
from egd.sklearn._inputs import Data, checked_weight, class_weights, distinct_labels, exact_labels


@dataclass(repr=False, eq=False, kw_only=True)
class EGClassifier(ClassifierMixin, EpochEstimator[LinearClassifier]):
    """Logistic or softmax regression, learned by `egd.LinearClassifier` with the `egd.EG` rule.

    Parameters
    ----------
    step_size : float, egd.Relative, "auto" or "adagrad", default "auto"
        As for `egd.EG`.
    features, magnitude, fit_intercept, l1, l2
        As for `EGRegressor`.
    max_iter, tol, n_iter_no_change, shuffle, average, warm_start, random_state
        As for `EGRegressor`. The loss is the mean log loss.
    class_weight : dict, "balanced" or None, default None
        A weight for each class. "balanced" gives every class the same total, counting
        ``sample_weight``; it is for `fit` only.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The weights, in the units of the inputs.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        The intercepts.
    learner_ : egd.LinearClassifier
        The online learner, which `partial_fit` goes on with. Its labels index ``classes_``.
    n_iter_ : int
        The epochs made by the last call.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from egd.sklearn import EGClassifier
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], ["cold", "cold", "warm", "warm"]
    >>> EGClassifier().fit(X, y).predict([[1.5], [-3.0]]).tolist()
    ['warm', 'cold']
    """

    __module__ = "egd.sklearn"

    class_weight: dict[Label, float] | Literal["balanced"] | None = None

    classes_: np.ndarray = field(init=False)

    def partial_fit(
        self,
        X: Inputs,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from each row once, in order, going on from any earlier call.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.
        y : array_like of shape (n_samples,)
            The labels.
        classes : array_like, optional
            Every label that can occur. The first call needs it.
        sample_weight : array_like of shape (n_samples,), optional
            A weight for each row.

        Returns
        -------
        EGClassifier
            This estimator.
        """
        if not self._has_classes():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
        elif classes is not None and not np.array_equal(distinct_labels(classes), self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, got {classes!r}")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the labels: give partial_fit a dict"
            )
        self._learn_once(self._data(X, y, sample_weight, True, classes))
        return self

    def decision_function(self, X: Inputs) -> np.ndarray:
        """Return the logits.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            With two classes, a positive value favours ``classes_[1]``.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Inputs) -> np.ndarray:
        """Return the most probable labels.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        best = _logits(self._scores(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Inputs) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Inputs) -> np.ndarray:
        """Return the logarithm of `predict_proba`, without underflow.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return log_softmax(_logits(self._scores(X)), axis=1)

    def score(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The inputs, or a batch for ``features``.
        y : array_like of shape (n_samples,)
            The labels.
        sample_weight : array_like of shape (n_samples,), optional
            A weight for each row.

        Returns
        -------
        float
            The weighted share of the rows that are right.
        """
        check_index(X, y=y, sample_weight=sample_weight)
        # scikit-learn's metric would change labels such as enums, and find them all wrong.
        predicted, labels = self.predict(X), column_or_1d(exact_labels(y))
        check_consistent_length(predicted, labels)
        weight = checked_weight(sample_weight, len(labels))
        return float(np.average(predicted == labels, weights=weight))

    def _has_classes(self) -> bool:
        return hasattr(self, "classes_") and self.__sklearn_is_fitted__()

    def _data(
        self,
        X: Inputs,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        resume: bool,
        classes: ArrayLike | None = None,
    ) -> Data:
        X, y, weight = self._start(X, y, sample_weight, resume)
        if y.dtype != object or not all(isinstance(label, str | int | Enum) for label in y):
            check_classification_targets(y)
        if self._has_classes():
            known = np.asarray(exact_labels(self.classes_))
        else:
            known = distinct_labels(y if classes is None else classes)
        if len(known) < 2:
            raise ValueError(f"a classifier needs two classes or more, got {len(known)} class")
        codes = {label: code for code, label in enumerate(known.tolist())}
        coded = np.array([codes.get(label, -1) for label in y.tolist()])
        if coded[row := coded.argmin()] < 0:
            raise ValueError(f"y has {y.tolist()[row]!r} in row {row}, not one of {list(codes)}")
        if self.class_weight is not None:
            totals = np.bincount(coded, weight, len(known))
            weight = weight * class_weights(self.class_weight, list(codes), totals)[coded]
        self.classes_ = known
        return Data(X, coded, weight)

    def _new_learner(self, features: Features, updater: EG, keywords: Settings) -> LinearClassifier:
        classes = list(range(len(self.classes_)))
        return LinearClassifier(features, updater, classes=classes, **keywords)

    def _targets(self, y: ArrayLike) -> ArrayLike:
        labels = exact_labels(y)
        if getattr(labels, "dtype", None) == np.dtype(object):
            for row in (row for row, label in enumerate(np.ravel(labels)) if label is None):
                raise ValueError(f"y has no label in row {row}")
        return labels

    def _loss(self, scores: Floats, data: Data, penalties: Floats) -> float:
        log_likelihoods = log_softmax(_logits(scores), axis=1)[np.arange(len(scores)), data.y]
        return float(np.average(penalties.sum() - log_likelihoods, weights=data.weight))


def _logits(scores: np.ndarray) -> np.ndarray:
    """Give two classes a column each, so that the logistic function is a softmax too."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores
