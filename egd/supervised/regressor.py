"""Learners of real-valued targets."""

from collections.abc import Sequence
from math import inf, nan
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._arguments import argument
from egd._pacing import counting
from egd._types import Floats, Input, Inputs, Settings
from egd.features.base_reader import Features
from egd.features.names import check_index
from egd.features.rows import Rows
from egd.supervised import losses
from egd.supervised.fitting import Fitted
from egd.supervised.learner import Examples
from egd.supervised.linear import Linear
from egd.supervised.losses import Loss
from egd.supervised.method import Average
from egd.updaters.base import Updater
from egd.updaters.built_in import EG


class Regression(Fitted):
    """The methods of `LinearRegressor` and `Network`. With one output, a prediction is a float."""

    _is_number: bool  # whether a prediction is a float
    _is_score: bool  # whether it is also the model's score, with no link

    def learn(self, x: Input, y: ArrayLike, *, sample_weight: float = 1.0) -> Any:  # noqa: ANN401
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
        with self._lock:
            if self._is_score and isinstance(y, float) and -inf < y < inf:
                self._row_targets[0, 0] = y
                self._learn(x, sample_weight)
                return self._row_scores.item()
            self._row_targets[0] = self._checked_targets(y)
            self._learn(x, sample_weight)
            if self._row_targets.size > 1:
                self._reader.target_names.remember(y)
            return self._prediction()

    def learn_many(
        self,
        X: Inputs,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        progress: bool = False,
    ) -> Floats:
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
        check_index(X, y=y, sample_weight=sample_weight)
        with counting() as done, self._lock:
            examples = self._aligned_examples(X, y, sample_weight)
            predictions = np.empty((len(examples.targets), self._row_scores.size))

            def learn_block(rows: Rows, start: int) -> None:
                own = slice(start, start + rows.length)
                scores = self._learn_rows(rows, examples.targets[own], examples.weights[own], done)
                predictions[own] = self._outputs(scores, start)

            try:
                self._learn_all(examples, learn_block, predictions, done, progress)
            finally:
                if done.item():
                    self._reader.target_names.remember(y)
        return predictions.ravel() if self._is_number else predictions

    def predict(self, x: Input) -> Any:  # noqa: ANN401
        """Return the prediction for one input."""
        with self._lock:
            self._peek(x)
            return self._row_scores.item() if self._is_score else self._prediction()

    def predict_many(self, X: Inputs) -> Floats:
        """Return the prediction for each row of a batch."""
        with self._lock:
            predictions = self._predict_many(X, self._outputs)
        return predictions.ravel() if self._is_number else predictions

    def _prediction(self) -> float | Floats:
        """Return the prediction for the row that was just scored."""
        outputs = self._outputs(self._row_scores)
        return outputs.item() if self._is_number else outputs[0]

    def _checked_targets(self, y: ArrayLike) -> float | Floats:
        n_targets, least = self._row_targets.size, self._loss.least_target
        if n_targets == 1:
            return _checks.number(y, "y", least)
        targets = _checks.floats(self._reader.target_names.align(y, "y"), "y")
        if targets.shape != (n_targets,):
            raise ValueError(f"y must have shape ({n_targets},), got {targets.shape}")
        _checks.number(targets.min(), "y", least)
        return targets

    def _aligned_examples(
        self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> Examples:
        if self._row_targets.size > 1:
            y = self._reader.target_names.align_batch(y, "y")
        elif getattr(y, "null_count", 0) and hasattr(y, "to_pylist"):
            y = [nan if value is None else value for value in y.to_pylist()]  # NumPy may hide a gap
        return self._examples(X, y, sample_weight)

    def _table_examples(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None) -> Examples:
        examples = self._aligned_examples(X, y, sample_weight)
        self._reader.target_names.remember(y)
        return examples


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
    average : bool or "auto"
        ``"auto"`` is safe whenever a prediction is used: on the next row, a day later, or frozen.
        False follows the last rows, and True stands for the whole stream. With a numeric step
        size, ``"auto"`` is False, and True is the mean of the weights after each row.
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

    _own_settings: Settings
    _quiet = frozenset({"l1", "l2", "average", "loss", "quantile", "outputs"})

    loss = argument("loss", "The name of the loss.")
    quantile = argument("quantile", "The level, or levels, of the quantile loss.")
    outputs = argument("outputs", "The length of the target, or None if it is a number.")

    def __init__(
        self,
        features: Features,
        updater: Updater = EG(),
        *,
        fit_intercept: bool = True,
        loss: Literal["squared", "huber", "quantile", "poisson"] = "squared",
        quantile: float | Sequence[float] = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        average: Average = "auto",
        outputs: int | None = None,
    ) -> None:
        kind = losses.NAMES[_checks.choice(loss, "loss", losses.NAMES)]
        several = np.ndim(quantile) == 1
        levels = tuple(_checks.number(q, "quantile") for q in (quantile if several else [quantile]))  # type: ignore[union-attr]
        quantile = levels if several else levels[0]
        if not levels or not all(0 < level < 1 for level in levels):
            raise ValueError(f"quantile must be strictly between 0 and 1, got {quantile}")
        if quantile != 0.5 and loss != "quantile":
            raise ValueError(f"quantile={quantile} needs loss='quantile', got loss={loss!r}")
        if outputs is not None:
            outputs = _checks.integer(outputs, "outputs", 1)
            _checks.fits_in_memory(outputs, 1000, "the table of weights", "use fewer outputs")
            if several:
                raise ValueError(
                    f"outputs={outputs} cannot be combined with several quantiles: "
                    "use one model for each output"
                )
        self._own_settings = {"loss": loss, "quantile": quantile, "outputs": outputs}
        self._is_number = outputs is None and not several
        self._is_score = self._is_number and kind != losses.POISSON
        super().__init__(
            features,
            updater,
            Loss.of(kind, outputs or len(levels), levels),
            {"fit_intercept": fit_intercept, "l1": l1, "l2": l2, "average": average},
            n_targets=outputs or 1,
            is_flat=self._is_number,
        )

    def _settings(self) -> Settings:
        return super()._settings() | self._own_settings
