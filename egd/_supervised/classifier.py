"""Logistic and softmax regression."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egd._pacing import counting
from egd._supervised.linear import Linear
from egd._supervised.step_size import LOGISTIC, SOFTMAX
from egd._updaters.base import Updater
from egd._updaters.eg import EG


class LinearClassifier(Linear):
    r"""Online logistic regression, or softmax regression beyond two classes.

    It hands the updater the gradient of the log loss, :math:`-(y - p) x`. With two classes there
    is one row of weights, which scores the second; beyond that, one for each class.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors; or a `TileCoder`, a `OneHot` or features of your own,
        which turn a raw input into one.
    updater : Updater
        The update rule.
    classes : sequence
        The labels, such as numbers or strings, in the order of the probabilities.
    fit_intercept : bool
        Add a last weight whose input is always 1.

    Examples
    --------
    >>> import egd
    >>> model = egd.LinearClassifier(2, classes=("ham", "spam"))
    >>> _ = model.learn_many([[1, 0], [0, 1]] * 10, ["ham", "spam"] * 10)
    >>> model.predict([0, 1])
    'spam'
    """

    _classes: tuple[Any, ...]
    _index_of: dict[Any, float]
    _labels: np.ndarray

    def __init__(
        self,
        features: Any,
        updater: Updater = EG(),
        *,
        classes: Iterable[Hashable] = (0, 1),
        fit_intercept: bool = True,
    ) -> None:
        if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
            raise TypeError(f"classes must be a sequence of labels, got {classes!r}")
        labels = tuple(c.item() if isinstance(c, np.generic) else c for c in classes)
        if not all(isinstance(label, Hashable) for label in labels):
            raise TypeError(f"classes must be hashable labels, got {labels!r}")
        if len(labels) < 2 or len(set(labels)) < len(labels) or any(c != c for c in labels):
            raise ValueError(f"classes must be two or more distinct labels, got {labels!r}")
        self._classes = labels
        self._index_of = {label: float(index) for index, label in enumerate(labels)}
        self._labels = np.fromiter(labels, object)
        if len(set(map(type, labels))) == 1 and isinstance(labels[0], int | float | str):
            self._labels = np.array(labels)
        loss = LOGISTIC if len(labels) == 2 else SOFTMAX
        super().__init__(features, updater, fit_intercept, loss, len(labels))

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels, in the order of the probabilities."""
        return self._classes

    def learn(self, x: Any, y: Hashable, *, sample_weight: float = 1.0) -> Any:
        """Learn from one example.

        Parameters
        ----------
        x
            A feature vector (dense, `Sparse` or a SciPy sparse row), or a state for ``features``.
        y
            Its label, one of ``classes``.
        sample_weight : float
            Multiplies the gradient. With 0, nothing is learned.

        Returns
        -------
        label
            The label predicted before learning.
        """
        return self._classes[int(self._learn(x, self._index(y), sample_weight))]

    def learn_many(self, X: Any, y: Any, *, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Learn from examples in order, as a loop over `learn` would, in compiled code.

        A batch with a bad row is refused whole, and leaves the learner as it was.

        Parameters
        ----------
        X
            An array, a SciPy sparse matrix, a list of `Sparse`, or states for ``features``.
        y, sample_weight : array_like
            One for each row.

        Returns
        -------
        ndarray
            The label predicted for each row before learning from it.
        """
        with counting():  # an interrupt here reports that no row was learned
            indices = self._indices(y)
        answers = self._learn_many(X, indices, sample_weight)
        return self._labels[answers.ravel().astype(np.intp)]

    def predict(self, x: Any) -> Any:
        """Return the likeliest label for one input. A tie goes to the earlier class."""
        return self._classes[self._outputs(x).argmax()]

    def predict_many(self, X: Any) -> np.ndarray:
        """Return the likeliest label for each row of a batch."""
        return self._labels[self._many_outputs(X).argmax(axis=1)]

    def predict_proba(self, x: Any) -> np.ndarray:
        """Return the probability of each class, for one input."""
        return self._outputs(x)

    def predict_proba_many(self, X: Any) -> np.ndarray:
        """Return one row of probabilities for each row of a batch."""
        return self._many_outputs(X)

    def _index(self, label: Any, place: str = "") -> float:
        try:
            return self._index_of[label]
        except (KeyError, TypeError):
            if np.ma.is_masked(label):
                raise ValueError(f"y is masked{place}; fill or drop it") from None
            if isinstance(label, np.ndarray) and label.size == 1:  # from a column of labels
                return self._index(label.item(), place)
            if isinstance(label, list) and len(label) == 1:
                return self._index(label[0], place)
            raise ValueError(
                f"y must be one of the classes {self._classes!r}, got {label!r}{place}"
            ) from None

    def _indices(self, y: Any) -> np.ndarray:
        if np.ma.is_masked(y):
            row = y.mask.argmax()
            raise ValueError(f"y has masked values in row {row}; fill or drop them")
        array = np.fromiter(y, object) if isinstance(y, list | tuple) else np.asarray(y)
        if array.ndim == 0 or array.size != len(array):
            raise ValueError(f"y must have one label for each row, got shape {array.shape}")
        labels = array.ravel().tolist()
        try:
            return np.fromiter(map(self._index_of.__getitem__, labels), np.float64, len(labels))
        except (KeyError, TypeError):
            return np.array([self._index(c, f" in row {row}") for row, c in enumerate(labels)])

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"classes": self._classes}
