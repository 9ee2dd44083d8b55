"""Learners of real-valued targets."""

from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._supervised.learner import Supervised
from egd._supervised.linear import Linear
from egd._supervised.step_size import SQUARED
from egd._updaters.base import Updater
from egd._updaters.eg import EG


class Regression(Supervised):
    """The methods of `LinearRegressor` and `Network`. With one output, a prediction is a float."""

    _n_targets = 1

    def learn(self, x: Any, y: Any, *, sample_weight: float = 1.0) -> Any:
        """Learn from one example.

        Parameters
        ----------
        x
            A feature vector (dense, `Sparse` or a SciPy sparse row), or a state for ``features``.
        y : float
            The target. For a `Network` with several outputs, one for each.
        sample_weight : float
            Multiplies the gradient. With 0, nothing is learned.

        Returns
        -------
        float
            The prediction made before learning.
        """
        if self._n_targets > 1:
            return self._learn_vector_target(x, y, sample_weight)
        if not (isinstance(y, float) and isfinite(y)):
            y = _checks.number(y, "y")
        return self._learn(x, y, sample_weight)

    def learn_many(
        self, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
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
            The prediction made for each row before learning from it.
        """
        return _squeezed(self._learn_many(X, y, sample_weight))

    def predict(self, x: Any) -> Any:
        """Return the prediction for one input."""
        outputs = self._outputs(x)
        return outputs if len(outputs) > 1 else outputs.item()

    def predict_many(self, X: Any) -> np.ndarray:
        """Return the prediction for each row of a batch."""
        return _squeezed(self._many_outputs(X))

    def _learn_vector_target(self, x: Any, y: Any, sample_weight: float) -> np.ndarray:
        targets, shape = _checks.floats(y, "y"), self._model.targets.shape
        if targets.shape != shape:
            raise ValueError(f"y must have shape {shape}, got {targets.shape}")
        with self._lock:
            self._model.targets[:] = targets
            self._learn(x, float(targets[0]), sample_weight)
            return self._model.outputs.copy()


def _squeezed(outputs: np.ndarray) -> np.ndarray:
    return outputs if outputs.shape[1] > 1 else outputs.ravel()


class LinearRegressor(Regression, Linear):
    r"""Online least squares.

    It predicts :math:`\hat y = x \cdot w`, and hands the updater the gradient
    :math:`-(y - \hat y) x`.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors; or a `TileCoder`, a `OneHot` or features of your own,
        which turn a raw input into one.
    updater : Updater
        The update rule.
    fit_intercept : bool
        Add a last weight whose input is always 1.

    Examples
    --------
    >>> import egd
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(-1, 1, (2000, 1000))
    >>> model = egd.LinearRegressor(1000)
    >>> _ = model.learn_many(X, 2 * X[:, 0] - X[:, 1])
    >>> model.coef[:2].round(1)
    array([ 2., -1.])
    """

    def __init__(
        self, features: Any, updater: Updater = EG(), *, fit_intercept: bool = True
    ) -> None:
        super().__init__(features, updater, fit_intercept, SQUARED, 1)
