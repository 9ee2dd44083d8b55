"""What the linear regressor and classifier share."""

from typing import Any

import numpy as np

from egd import _checks
from egd._features.reader import reader_for
from egd._supervised.learner import Supervised
from egd._supervised.linear_model import LinearModel
from egd._supervised.step_size import SOFTMAX, Layout
from egd._updaters.base import Updater
from egd._updaters.weights import Weights


class Linear(Supervised):
    """Base of `LinearRegressor` and `LinearClassifier`."""

    def __init__(
        self, features: Any, updater: Updater, fit_intercept: bool, loss: int, outputs: int
    ) -> None:
        reader = reader_for(features)
        intercept = _checks.flag(fit_intercept, "fit_intercept")
        layout = Layout(reader.n_features + intercept, intercept, loss)
        shape = (outputs, layout.width) if loss == SOFTMAX else (layout.width,)
        super().__init__(reader, updater, (shape,), layout)
        scratch = np.zeros(1), np.zeros(outputs), np.zeros(self._n_rows())
        self._model = LinearModel(self._table.rule, self._step, layout, *scratch)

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

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "fit_intercept": self._layout.intercept,
        }
