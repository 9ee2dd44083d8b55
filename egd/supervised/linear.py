"""What the linear regressor and classifier share."""

from typing import Any

import numpy as np

from egd import _checks, _state
from egd._arguments import argument
from egd._base import checked_updater
from egd._types import Arrays, Floats, Settings
from egd.features.base_reader import Features
from egd.features.reader import VectorReader, reader_for
from egd.supervised import losses
from egd.supervised.explaining import Explained
from egd.supervised.losses import Loss
from egd.supervised.method import Average, Coefficients, Method
from egd.supervised.table import LinearTable, plain
from egd.supervised.textbook.model import Textbook
from egd.updaters.base import Updater
from egd.updaters.rule import ADDITIVE, UNSIGNED
from egd.updaters.step_size import Relative
from egd.updaters.weights import Weights

_WIDE = 2**14  # inputs, beyond which rows are taken to be sparse


class Linear(Explained):
    """Base of `LinearRegressor` and `LinearClassifier`."""

    _table: LinearTable
    _options: Settings  # those that a model takes
    _is_flat: bool  # whether the weights of one score are a vector
    _advice: str

    features = argument("features", "The number of inputs, or the coder that reads them.")
    fit_intercept = argument("fit_intercept", "Whether the last weight is an intercept.")
    l1 = argument("l1", "The strength of the penalty on the weights' sizes.")
    l2 = argument("l2", "The strength of the penalty on their squares.")

    def __init__(
        self,
        features: Features,
        updater: Updater,
        loss: Loss,
        options: Settings,
        *,
        n_targets: int,
        is_flat: bool,
    ) -> None:
        self._reader, self._loss, self._is_flat = reader_for(features), loss, is_flat
        self._options = {
            "fit_intercept": _checks.flag(options["fit_intercept"], "fit_intercept"),
            "l1": _checks.number(options["l1"], "l1", 0),
            "l2": _checks.number(options["l2"], "l2", 0),
            "average": _checked_average(options["average"]),
        }
        self._advice = _checks.size_advice(self._reader.features)
        if loss.kind == losses.LOGISTIC or not is_flat:
            self._advice += f", or fewer {'classes' if is_flat else 'outputs'}"
        model = self._new_model(checked_updater(updater), loss.n_scores)
        table = LinearTable(updater, model, self._shape(loss.n_scores), self._reader.n_features)
        self._reader.marks_numbers = isinstance(model, Method)
        super().__init__(self._reader, table, loss, n_targets)

    @property
    def average(self) -> Average:
        """Which weights predict. Under an adaptive step size it may be assigned at any time."""
        return self._options["average"]

    @average.setter
    def average(self, average: Average) -> None:
        options = self._options | {"average": _checked_average(average)}
        with self._lock:
            model = self._table.model
            if isinstance(model, Method):
                model.average = options["average"]
            elif (options["average"] is True) != (self.average is True):
                if not self.updater._adapts:
                    raise AttributeError(
                        "average cannot be changed under a numeric step size: "
                        "build a learner with average=..."
                    )
                self._switch(self.updater, options)
            self._options = options

    @property
    def weights(self) -> Weights:
        """The weights, in the units of the raw inputs. Any intercept is last on the last axis."""
        return Weights(self._table)

    @property
    def coef(self) -> Floats:
        """The weights of the features: a read-only snapshot."""
        with self._lock:
            values = self._table.values()
        values.flags.writeable = False
        return values[..., : self._reader.n_features]

    @property
    def intercept(self) -> Any:  # noqa: ANN401
        """The intercept, 0 if none is fitted. With several rows of weights, one for each."""
        with self._lock:
            features = None if self._reader.marks_numbers else np.zeros(0, np.int64)
            value = plain(self._table.coefficients(features)).intercept
            return value if len(self._table.shapes[0]) > 1 else float(value[0])

    def _shape(self, n_scores: int) -> tuple[int, ...]:
        width = self._reader.n_features + self._options["fit_intercept"]
        return (width,) if self._is_flat and n_scores == 1 else (n_scores, width)

    def _new_model(
        self, updater: Updater, n_scores: int, options: Settings | None = None
    ) -> Method | Textbook:
        options, n_features = options or self._options, self._reader.n_features
        rule, loss = updater._rule(((1,),)), self._loss
        if loss.kind == losses.LOGISTIC:
            loss = Loss.of(loss.kind, n_scores)
        self._admit(updater, rule.free)
        if updater._adapts and not rule.total:
            _checks.fits_in_memory(n_features, 64, "the table of weights", self._advice)
            magnitude = getattr(updater, "magnitude", None)
            return Method(
                n_features,
                loss,
                **options,
                multiplies=rule.kind != ADDITIVE,
                signed=rule.kind != UNSIGNED,
                magnitude=magnitude if isinstance(magnitude, float) else 0.0,
                alone=updater._step_size() == "adagrad",
            )
        return Textbook(
            n_features,
            loss,
            updater,
            **options | {"average": options["average"] is True},
            sparse=self._is_sparse,
            flat=self._is_flat,
            advice=self._advice,
        )

    @property
    def _is_sparse(self) -> bool:
        return not isinstance(self._reader, VectorReader) or self._reader.n_features >= _WIDE

    def _admit(self, updater: Updater, is_free: bool) -> None:
        """Raise if the loss or a penalty rules out an updater."""
        penalties = [f"{key}={self._options[key]}" for key in ("l1", "l2") if self._options[key]]
        if penalties and not is_free:
            raise ValueError(f"{penalties[0]} needs GD or a signed EG, got {updater!r}")
        relative = isinstance(updater._step_size(), Relative)
        if relative and (penalties or not self._loss.allows_relative):
            name = next(name for name, kind in losses.NAMES.items() if kind == self._loss.kind)
            raise ValueError(
                "a Relative step_size cannot be combined with "
                f"{penalties[0] if penalties else f'loss={name!r}'}: use a number or 'auto'"
            )

    def _retune(self, updater: Updater) -> None:
        self._admit(updater, self._table.rule.free)
        super()._retune(updater)

    def _switch(self, updater: Updater, options: Settings | None = None) -> None:
        table = self._table
        model = self._new_model(updater, self._row_scores.size, options)
        given = table.model.coefficients(None if table.rule.free else np.arange(table.n_features))
        if given.weights.any() or given.intercept.any() or given.presence.any():
            model.start(given if isinstance(model, Method) else plain(given))
        table.updater, table.model = updater, model
        self._reader.marks_numbers = isinstance(model, Method)

    def _start(self, given: Coefficients, seen: int) -> None:
        """Go on from weights that rest on so many rows."""
        model = self._table.model
        self._table.start(given)
        self._table.seen[0] = seen
        if isinstance(model, Textbook):  # so that the mean is worth those rows
            model.state.rows[0] = seen

    def _settings(self) -> Settings:
        return {"features": self._reader.features, "updater": self.updater, **self._options}

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        outputs = _checks.integer(arguments.get("outputs") or 1, "outputs", 1)
        updater = checked_updater(arguments["updater"])
        if updater._adapts and not hasattr(updater, "total"):
            return outputs  # the default stores only the features that have come
        return max(super()._least_weights(arguments), outputs)

    def _restore(self, arguments: Settings, arrays: Arrays) -> None:
        self._built_in().__init__(self, **arguments)
        self._restore_parts(arrays)

    def _restore_parts(self, arrays: Arrays) -> None:
        parts, model = dict(self._parts()), self._table.model
        if (start := _state.under("model.start", arrays)) and isinstance(model, Method):
            del parts["model"]  # an older format's, of which only the weights are of use
            model.start(self._given(start), start.get("largest"))  # type: ignore[arg-type]
        _state.restore(parts, arrays)
        found = len(self._table.model.coefficients(np.zeros(0, np.int64)).intercept)
        if found != self._row_scores.size:
            raise ValueError(
                f"it has {found:,} rows of weights, but declares {self._row_scores.size}"
            )

    def _given(self, arrays: Arrays) -> Coefficients:
        features = arrays["features"]
        if (np.diff(np.r_[-1, features, self._reader.n_features]) <= 0).any():
            raise ValueError("its weights do not fill the table that its settings declare")
        shape = self._row_scores.size, len(features)
        given = Coefficients.of(features, np.zeros(shape), np.zeros(shape[0]))
        for name in "weights", "intercept", "usual", "spread", "evidence":
            _state.fill(getattr(given, name), arrays, name, "model.start.")
        return given

    def _stored_weights(self) -> Floats:
        found = self._table.model.coefficients()
        return np.append(found.weights, found.intercept)


def _checked_average(average: object) -> Average:
    if not isinstance(average, str):
        return _checks.flag(average, "average")
    if average != "auto":
        raise ValueError(f"average must be True, False or 'auto', got {average!r}")
    return "auto"
