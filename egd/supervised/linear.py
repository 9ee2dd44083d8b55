"""What the linear regressor and classifier share."""

from typing import Any

import numpy as np

from egd import _checks, _state
from egd._arguments import argument
from egd.features.reader import VectorReader, reader_for
from egd.supervised.steps.base import Task
from egd.supervised.steps.layouts import ByOutput
from egd.supervised.explaining import Explained
from egd.supervised.learner import Supervised
from egd.supervised.linear_table import LinearTable
from egd.supervised.losses import Loss
from egd.updaters.base import Updater
from egd.updaters.step_size import Relative
from egd.updaters.weights import Weights


class Linear(Explained, Supervised):
    """Base of `LinearRegressor` and `LinearClassifier`."""

    _table: LinearTable

    features = argument("features", "The number of inputs, or the coder that reads them.")
    fit_intercept = argument("fit_intercept", "Whether the last weight is an intercept.")
    l1 = argument("l1", "The strength of the penalty on the weights' sizes.")
    l2 = argument("l2", "The strength of the penalty on their squares.")
    average = argument("average", "Whether the weights are an average over the rows.")

    def __init__(
        self,
        features: Any,
        updater: Updater,
        loss: Loss,
        outputs: int | None,
        *,
        coupled: bool,
        one_target: bool,
        **settings: Any,
    ) -> None:
        """``outputs`` is the number of rows of weights, or None for a vector of them."""
        reader = reader_for(features)
        intercept = _checks.flag(settings["fit_intercept"], "fit_intercept")
        layout = ByOutput(reader.n_features + intercept, intercept, outputs or 1)
        l1, l2 = (_checks.number(settings[name], name, 0) for name in ("l1", "l2"))
        task = Task(
            layout, loss, coupled, False, _checks.flag(settings["average"], "average"), l1, l2
        )
        advice = _checks.size_advice(reader.features)
        if coupled or outputs:
            advice += f", or fewer {'classes' if coupled else 'outputs'}"

        def table() -> LinearTable:
            _admit(updater, task)
            sparse = not isinstance(reader, VectorReader)
            return LinearTable(updater, task, advice, sparse, coupled or not outputs, one_target)

        super().__init__(reader, updater, table)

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
        """The intercept, 0 if none is fitted. With several rows of weights, one for each."""
        with self._lock:
            shape, last = self._table.shapes[0][:-1], np.array([self._reader.n_features])
            value = self._weights_at(last).reshape(shape) if self.fit_intercept else np.zeros(shape)
        return value if value.ndim else float(value)

    def _weights_at(self, columns: np.ndarray) -> np.ndarray:
        """Return the weights of some columns, with a row for each output."""
        with self._lock:
            return self._table.read(columns)

    def _admit(self, updater: Updater) -> None:
        _admit(updater, self._table.task)

    def _settings(self) -> dict[str, Any]:
        task = self._table.task
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "fit_intercept": task.layout.intercept,
            "l1": task.l1,
            "l2": task.l2,
            "average": task.average,
        }

    @classmethod
    def _least_weights(cls, arguments: dict[str, Any]) -> int:
        features = arguments["features"]
        n_features = _checks.integer(getattr(features, "n_features", features), "features", 1)
        return max(n_features, _checks.integer(arguments.get("outputs") or 1, "outputs", 1))

    def _restore(self, arguments: dict[str, Any], arrays: _state.Arrays) -> None:
        self._built_in().__init__(self, **arguments)
        table, room = self._table, np.zeros(2, np.int64)
        _state.fill(room, arrays, "room")
        height, n_slots = room.tolist()
        cells = max(array.size for name, array in arrays.items() if name.startswith("rule.cells"))
        if n_slots < 0 or n_slots == 1 or height * (n_slots or table.task.layout.width) != cells:
            raise ValueError(
                f"its {cells:,} weights do not fill the table that its settings declare"
            )
        if (height, n_slots) != (table.parts.layout.height, table.parts.layout.n_slots):
            table.arrange(table.outputs, height, n_slots)
        _state.restore(self._parts(), arrays)

    def _stored_weights(self) -> np.ndarray:
        return self._table.read(self._table.parts.layout.columns())


def _admit(updater: Updater, task: Task) -> None:
    """Raise if a learner's loss or penalty rules out an updater."""
    relative = isinstance(updater._step_size(), Relative)
    penalties = [f"{name}={value}" for name, value in (("l1", task.l1), ("l2", task.l2)) if value]
    if penalties and not updater._rule(((1,),), False).geometry().free:
        raise ValueError(f"{penalties[0]} needs GD or a signed EG, got {updater!r}")
    if relative and (penalties or not task.loss.allows_relative):  # type: ignore[attr-defined]
        other = penalties[0] if penalties else f"loss={type(task.loss).__name__.lower()!r}"
        raise ValueError(
            f"a Relative step_size cannot be combined with {other}: use a number or 'auto'"
        )
