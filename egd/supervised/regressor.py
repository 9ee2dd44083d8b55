"""Learners of real-valued targets."""

from collections.abc import Sequence
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._arguments import argument
from egd._pacing import counting
from egd.supervised.learner import Supervised
from egd.supervised.linear import Linear
from egd.supervised.losses import LOSSES
from egd.updaters.base import Updater
from egd.updaters.eg import EG


class Regression(Supervised):
    """The methods of `LinearRegressor` and `Network`. With one output, a prediction is a float."""

    _n_targets: int = 0  # this and the next are 0 for a plain number
    _n_predicted: int = 0
    _least_target: float = -inf

    def learn(self, x: Any, y: Any, *, sample_weight: float = 1.0) -> Any:
        """Learn from one example.

        Parameters
        ----------
        x
            A feature vector (dense, `Sparse` or a SciPy sparse row), or a state for ``features``.
        y : float
            The target. With several outputs, one for each.
        sample_weight : float
            Multiplies the gradient. With 0, nothing is learned.

        Returns
        -------
        float or ndarray
            The prediction made before learning.
        """
        if self._n_predicted:
            return self._learn_several(x, y, sample_weight)
        if not (isinstance(y, float) and self._least_target < y < inf):
            y = _checks.number(y, "y", self._least_target)
        return self._learn(x, y, sample_weight)

    def learn_many(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        progress: bool = False,
    ) -> np.ndarray:
        """Learn from examples in order, as a loop over `learn` would, in compiled code.

        A batch with a bad row is refused whole, and leaves the learner as it was.

        Parameters
        ----------
        X
            An array, a SciPy sparse matrix, a list of `Sparse`, or states for ``features``.
        y, sample_weight : array_like
            One for each row.
        progress : bool
            Show a progress bar, with the mean loss so far.

        Returns
        -------
        ndarray
            The prediction made for each row before learning from it.
        """
        with counting() as done, self._lock:
            names, several = self._reader.target_names, self._n_targets > 1
            examples = self._examples(X, names.align_batch(y, "y") if several else y, sample_weight)
            predictions = np.empty((len(examples.targets), self._n_predicted or 1))
            self._learn_all(examples, predictions, done, progress)
            if several and len(predictions):
                names.remember(y)
        return predictions if self._n_predicted else predictions.ravel()

    def predict(self, x: Any) -> Any:
        """Return the prediction for one input."""
        return self._outputs(x) if self._n_predicted else self._predict(x)

    def predict_many(self, X: Any) -> np.ndarray:
        """Return the prediction for each row of a batch."""
        predictions = self._predict_many(X, self._n_predicted or 1)
        return predictions if self._n_predicted else predictions.ravel()

    def _learn_several(self, x: Any, y: Any, sample_weight: float) -> np.ndarray:
        names = self._reader.target_names
        with self._lock:
            if self._n_targets > 1:
                targets = _checks.floats(names.align(y, "y"), "y")
                if targets.shape != (self._n_targets,):
                    raise ValueError(f"y must have shape ({self._n_targets},), got {targets.shape}")
                if self._least_target > -inf:
                    _checks.number(targets.min(), "y", self._least_target)
                self._model.targets[:] = targets
                self._learn(x, float(targets[0]), sample_weight)
                names.remember(y)
            else:
                self._learn(x, _checks.number(y, "y", self._least_target), sample_weight)
            return self._model.outputs.copy()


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
    quantile : float or sequence of float
        What ``loss="quantile"`` predicts, between 0 and 1. With a sequence, a prediction has an
        entry for each, and they never cross.
    l1, l2 : float
        Add ``l1*sum(|w|) + l2/2*sum(w*w)``, without the intercept, to the mean loss. ``l1`` gives
        weights of exactly 0. They need `GD` or a signed `EG`, and cost O(non-zeros) for a row.
    average : bool
        Predict with weights that do not follow the last rows: for a model that will be frozen, or
        whose labels come late. With a numeric step size they are the mean of those after each row.
    outputs : int, optional
        The length of a target that is a vector. Each entry has its own weights and its own scale.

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

    _own_settings: dict[str, Any]

    loss = argument("loss", "The name of the loss.")
    quantile = argument("quantile", "The level, or levels, of the quantile loss.")
    outputs = argument("outputs", "The length of the target, or None if it is a number.")

    def __init__(
        self,
        features: Any,
        updater: Updater = EG(),
        *,
        fit_intercept: bool = True,
        loss: Literal["squared", "huber", "quantile", "poisson"] = "squared",
        quantile: float | Sequence[float] = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        average: bool = False,
        outputs: int | None = None,
    ) -> None:
        kind, several = LOSSES[_checks.choice(loss, "loss", LOSSES)], np.ndim(quantile) == 1
        levels = tuple(_checks.number(q, "quantile") for q in (quantile if several else [quantile]))  # type: ignore[union-attr]
        quantile = levels if several else levels[0]
        if not levels or not all(0 < level < 1 for level in levels):
            raise ValueError(f"quantile must be strictly between 0 and 1, got {quantile}")
        if quantile != 0.5 and loss != "quantile":
            raise ValueError(f"quantile={quantile} needs loss='quantile', got loss={loss!r}")
        if outputs is not None:
            outputs = _checks.integer(outputs, "outputs", 1)
            if several:
                raise ValueError(
                    f"outputs={outputs} cannot be combined with several quantiles: "
                    "use one model for each output"
                )
        self._own_settings = {"loss": loss, "quantile": quantile, "outputs": outputs}
        self._least_target, self._n_targets = kind.least_target, outputs or 0
        self._n_predicted = len(levels) if several else outputs or 0
        super().__init__(
            features,
            updater,
            kind.of(levels),
            self._n_predicted or None,
            coupled=False,
            one_target=outputs is None,
            fit_intercept=fit_intercept,
            l1=l1,
            l2=l2,
            average=average,
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | self._own_settings
