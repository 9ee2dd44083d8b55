"""What the linear regressor and classifier share."""

from typing import Any

import numpy as np

from egd import _checks
from egd._features.reader import reader_for
from egd._steps.example import Layout
from egd._steps.fixed import FixedStep
from egd._supervised.importance import importance
from egd._supervised.learner import Supervised
from egd._supervised.linear_model import LinearModel
from egd._supervised.losses import Loss
from egd._supervised.penalty import Penalized, PenalizedStep, PenaltyState
from egd._updaters.base import Updater
from egd._updaters.rule import Stage
from egd._updaters.step_size import Relative
from egd._updaters.weights import Weights


class Linear(Supervised):
    """Base of `LinearRegressor` and `LinearClassifier`."""

    _n_outputs: int
    _strengths: dict[str, float]  # l1 and l2
    _penalty: PenaltyState | None = None

    def __init__(
        self,
        features: Any,
        updater: Updater,
        fit_intercept: bool,
        loss: Loss,
        outputs: int,
        l1: float,
        l2: float,
    ) -> None:
        reader = reader_for(features)
        intercept = _checks.flag(fit_intercept, "fit_intercept")
        layout = Layout(reader.n_features + intercept, intercept)
        self._n_outputs = outputs
        self._strengths = {"l1": _checks.number(l1, "l1", 0), "l2": _checks.number(l2, "l2", 0)}
        super().__init__(reader, updater, (shape_of(outputs, layout),), layout, loss)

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
        relative = isinstance(updater._step_size(), Relative)
        penalties = [f"{name}={value}" for name, value in self._strengths.items() if value]
        if penalties and not self._table.rule.geometry().free:
            raise ValueError(f"{penalties[0]} needs GD or a signed EG, got {updater!r}")
        if relative and (penalties or not self._loss.allows_relative):
            other = penalties[0] if penalties else f"loss={type(self._loss).__name__.lower()!r}"
            raise ValueError(
                f"a Relative step_size cannot be combined with {other}: use a number or 'auto'"
            )

    def _new_model(self, stage: Stage) -> LinearModel:
        rule: Any = self._table.rule
        step, layout = self._step, self._layout
        if any(self._strengths.values()):
            self._penalty = self._penalty or PenaltyState.of(self._n_rows(), layout)
            step_size = step.step_size if isinstance(step, FixedStep) else -1.0
            l1, l2 = self._strengths.values()
            rule = Penalized(rule, step, self._penalty, l1, l2, layout.width, step_size)
            self._table.debts, step = rule, PenalizedStep(step, np.empty_like(stage.theta))
        parts = rule, step, stage, layout, self._loss
        sizes = 1, self._n_outputs, *[self._n_rows()] * 3
        return LinearModel(*parts, *map(np.zeros, sizes))

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "fit_intercept": self._layout.intercept,
            **self._strengths,
        }

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"penalty": self._penalty}


def shape_of(outputs: int, layout: Layout) -> tuple[int, ...]:
    """Return the shape of the weights. One row serves two classes."""
    return (outputs, layout.width) if outputs > 2 else (layout.width,)
