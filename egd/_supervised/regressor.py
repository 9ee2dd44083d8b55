"""Learners of real-valued targets."""

from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._pacing import counting
from egd._supervised.learner import Supervised
from egd._supervised.linear import Linear
from egd._supervised.losses import LOSSES
from egd._updaters.base import Updater
from egd._updaters.eg import EG


class Regression(Supervised):
    """The methods of `LinearRegressor` and `Network`. With one output, a prediction is a float."""

    _n_targets = 1
    _least_target = -inf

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
        if not (isinstance(y, float) and self._least_target < y < inf):
            y = _checks.number(y, "y", self._least_target)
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
        with counting() as done, self._lock:
            names, several = self._reader.target_names, self._n_targets > 1
            examples = self._examples(X, names.align_batch(y, "y") if several else y, sample_weight)
            predictions = np.empty(examples.targets.shape)
            self._learn_all(examples, predictions, done)
            if several and len(predictions):
                names.remember(y)
        return _squeezed(predictions)

    def predict(self, x: Any) -> Any:
        """Return the prediction for one input."""
        return self._outputs(x) if self._n_targets > 1 else self._predict(x)

    def predict_many(self, X: Any) -> np.ndarray:
        """Return the prediction for each row of a batch."""
        return _squeezed(self._predict_many(X, self._n_targets))

    def _learn_vector_target(self, x: Any, y: Any, sample_weight: float) -> np.ndarray:
        names = self._reader.target_names
        with self._lock:
            targets = _checks.floats(names.align(y, "y"), "y")
            if targets.shape != (self._n_targets,):
                raise ValueError(f"y must have shape ({self._n_targets},), got {targets.shape}")
            self._model.targets[:] = targets
            self._learn(x, float(targets[0]), sample_weight)
            names.remember(y)
            return self._model.outputs.copy()


def _squeezed(outputs: np.ndarray) -> np.ndarray:
    return outputs if outputs.shape[1] > 1 else outputs.ravel()


class LinearRegressor(Regression, Linear):
    r"""Online linear regression.

    By default it predicts :math:`\hat y = x \cdot w`, and hands the updater the gradient of half
    the squared error, :math:`-(y - \hat y) x`.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors; or a coder, such as `Hashed`, or features of your own,
        which turn a raw input into one.
    updater : Updater
        The update rule.
    fit_intercept : bool
        Add a last weight whose input is always 1.
    loss : {"squared", "huber", "quantile", "poisson"}
        ``"huber"`` finds its own threshold from the errors. ``"poisson"`` has a log link, and
        predicts the rate.
    quantile : float
        What ``loss="quantile"`` predicts, between 0 and 1.
    l1, l2 : float
        Add ``l1*sum(|w|) + l2/2*sum(w*w)``, without the intercept, to the mean loss. ``l1`` gives
        weights of exactly 0. They need `GD` or a signed `EG`, and cost O(non-zeros) for a row.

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

    _loss_settings: dict[str, Any]

    def __init__(
        self,
        features: Any,
        updater: Updater = EG(),
        *,
        fit_intercept: bool = True,
        loss: Literal["squared", "huber", "quantile", "poisson"] = "squared",
        quantile: float = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
    ) -> None:
        kind, quantile = (
            LOSSES[_checks.choice(loss, "loss", LOSSES)],
            _checks.number(quantile, "quantile"),
        )
        if not 0 < quantile < 1:
            raise ValueError(f"quantile must be strictly between 0 and 1, got {quantile}")
        if quantile != 0.5 and loss != "quantile":
            raise ValueError(f"quantile={quantile} needs loss='quantile', got loss={loss!r}")
        self._loss_settings = {"loss": loss, "quantile": quantile}
        self._least_target = kind.least_target
        super().__init__(features, updater, fit_intercept, kind.of(quantile), 1, l1, l2)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | self._loss_settings
