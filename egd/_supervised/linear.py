"""What the linear regressor and classifier share."""

from typing import Any

import numpy as np

from egd import _checks
from egd._features.reader import reader_for
from egd._steps.example import Layout
from egd._supervised.importance import importance
from egd._supervised.learner import Supervised
from egd._supervised.linear_model import LinearModel
from egd._supervised.losses import Loss
from egd._updaters.base import Updater
from egd._updaters.rule import Stage
from egd._updaters.step_size import Relative
from egd._updaters.weights import Weights


class Linear(Supervised):
    """Base of `LinearRegressor` and `LinearClassifier`."""

    _n_outputs: int

    def __init__(
        self, features: Any, updater: Updater, fit_intercept: bool, loss: Loss, outputs: int
    ) -> None:
        reader = reader_for(features)
        intercept = _checks.flag(fit_intercept, "fit_intercept")
        layout = Layout(reader.n_features + intercept, intercept)
        self._n_outputs = outputs
        super().__init__(reader, updater, (shape_of(outputs, layout),), layout, loss)
        self._admit(updater)

    @property
    def weights(self) -> Weights:
        """The weights, in the units of the raw inputs. Any intercept is last on the last axis."""
        return Weights(self._table)

    @property
    def coef(self) -> np.ndarray:
        """The weights of the features: a read-only snapshot."""
        return self.weights.value[..., : self._reader.n_features]

    @property
    def intercept(self) -> Any:
        """The intercept, 0 if none is fitted. Beyond two classes, one for each."""
        value = self.weights.value
        last = value[..., -1] if self._layout.intercept else np.zeros(value.shape[:-1])
        return last if last.ndim else float(last)

    def importance(self, X: Any) -> dict[Any, float]:
        """Say how much each input moves the score. Nothing changes.

        Parameters
        ----------
        X
            A batch, as for ``predict_many``.

        Returns
        -------
        dict
            The standard deviation over ``X`` of each input's contribution, largest first. The keys
            are the names for `Hashed` and for frames, and otherwise the column numbers.
        """
        with self._lock:
            return importance(self._reader, self.coef, X)

    def _admit(self, updater: Updater) -> None:
        if isinstance(updater._step_size(), Relative) and not self._loss.allows_relative:
            raise ValueError(
                f"a Relative step_size cannot be combined with loss={self._settings()['loss']!r}: "
                "use a number or 'auto'"
            )

    def _new_model(self, stage: Stage) -> LinearModel:
        parts = self._table.rule, self._step, stage, self._layout, self._loss
        sizes = 1, self._n_outputs, *[self._n_rows()] * 3
        return LinearModel(*parts, *map(np.zeros, sizes))

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "fit_intercept": self._layout.intercept,
        }


def shape_of(outputs: int, layout: Layout) -> tuple[int, ...]:
    """Return the shape of the weights. One row serves two classes."""
    return (outputs, layout.width) if outputs > 2 else (layout.width,)
