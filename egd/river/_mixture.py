"""An ensemble of river regressors, mixed by `egd.Mixture`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from river import base, linear_model, preprocessing

from egd import Mixture, _state


class MixtureRegressor(base.Ensemble[Any], base.Regressor):
    """Mix any regressors by `egd.Mixture`, which needs no learning rate.

    A model that predicts None, NaN or infinity sits that row out, and still learns from it.

    Parameters
    ----------
    models : sequence of regressors
        Two or more.
    loss, quantile, delay
        As for `egd.Mixture`.

    Examples
    --------
    >>> import egd.river
    >>> from river import dummy, stats
    >>> mean = dummy.StatisticRegressor(stats.Mean())
    >>> model = egd.river.MixtureRegressor([mean, egd.river.EGRegressor()])
    >>> for k in range(500):
    ...     model.learn_one({"k": k % 10}, 3.0 * (k % 10))
    >>> model.mixture.shares[1] > 0.95
    True
    """

    __module__ = "egd.river"

    def __init__(
        self,
        models: Iterable[base.Regressor],
        *,
        loss: Literal["squared", "quantile"] = "squared",
        quantile: float = 0.5,
        delay: int = 1,
    ) -> None:
        super().__init__(iter(models))
        # River sizes a model by following its references, but does not look inside an array.
        self._box = np.array([Mixture(len(self), loss=loss, quantile=quantile, delay=delay)])

    @property
    def mixture(self) -> Mixture:
        """The `egd.Mixture` underneath. Its experts are the positions in ``models``."""
        return self._box[0]

    @property
    def loss(self) -> str:
        """The mixture's loss."""
        return self.mixture.loss

    @property
    def quantile(self) -> float:
        """The mixture's quantile."""
        return self.mixture.quantile

    @property
    def delay(self) -> int:
        """The mixture's delay."""
        return self.mixture.delay

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in _state.export(self.mixture._parts()).values())

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:  # type: ignore[override]
        """Judge the models by what they predict for ``x``, and then let each learn from it."""
        self.mixture.learn(self._forecasts(x), y)
        for model in self:
            model.learn_one(x, y)

    def predict_one(self, x: Mapping[Any, Any]) -> float:  # type: ignore[override]
        """Return the mix of the models' predictions."""
        return self.mixture.predict(self._forecasts(x))

    def _forecasts(self, x: Mapping[Any, Any]) -> np.ndarray:
        forecasts = (model.predict_one(x) for model in self)
        return np.array([f if f is not None and math.isfinite(f) else np.nan for f in forecasts])

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        kinds = linear_model.LinearRegression, linear_model.PARegressor
        yield {"models": [preprocessing.StandardScaler() | kind() for kind in kinds]}
