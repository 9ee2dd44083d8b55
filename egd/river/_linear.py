"""The linear learners as river estimators."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from river import base
from river.utils import dataframe

from egd import EG, Hashed, LinearClassifier, LinearRegressor, Relative, _state
from egd._types import Label, Settings
from egd.features.frames import Frame, Series, is_frame, is_pandas

Row: TypeAlias = Mapping[Any, object]
Target: TypeAlias = Any  # a number or a label; for several, a sequence or a mapping
StepSize: TypeAlias = float | Relative | Literal["auto", "adagrad"]
Learner = TypeVar("Learner", LinearRegressor, LinearClassifier)

_MUTABLE = "step_size", "average"  # the settings that the learner can change


class _Linear(Generic[Learner]):
    """What the two estimators share: a learner on `egd.Hashed` features."""

    # River sizes a model by following its references, which would lead from the learner's kernels
    # into all of Numba. It does not look inside an array.
    _box: np.ndarray
    _fixed: Settings  # the other settings
    categorical, text, average, outputs = None, None, False, None  # for an older pickle

    def _build(self, cls: type[Learner], settings: Settings) -> None:
        # Lists, since river's clone fails on an empty tuple.
        settings = {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}
        vars(self).update(settings, _fixed={k: settings[k] for k in settings if k not in _MUTABLE})
        lists = {name: settings.pop(name) or () for name in ("interactions", "categorical", "text")}
        coder = Hashed(settings.pop("size"), **lists)
        updater = EG(settings.pop("step_size"), magnitude=settings.pop("magnitude"))
        self.learner = cls(coder, updater, **settings)
        self.learner._reader.set_dialect(trend=False)  # it misleads when labels come late

    @property
    def learner(self) -> Learner:
        """The `egd` learner underneath."""
        return self._box[0]

    @learner.setter
    def learner(self, learner: Learner) -> None:
        self._box = np.array([learner], object)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in _state.export(self.learner._parts()).values())

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(_MUTABLE)

    def __setattr__(self, name: str, value: Any) -> None:  # noqa: ANN401
        fixed = {k: v for k, v in getattr(self, "_fixed", {}).items() if k not in _MUTABLE}
        # clone(new_params, include_attributes=True) assigns the original's _fixed and _box.
        for key, wanted in (value if name == "_fixed" else {name: value}).items():
            if key in fixed and not np.array_equal(_objects(wanted), _objects(fixed[key])):
                raise AttributeError(f"{key} cannot change; clone({{{key!r}: ...}}) starts afresh")
        if name in _MUTABLE:
            setattr(self.learner, name, value)
        elif name == "_box":
            for key in _MUTABLE:
                setattr(value[0], key, getattr(self, key))
        super().__setattr__(name, value)

    def learn_one(self, x: Row, y: Target, w: float = 1.0) -> None:
        """Learn from one row ``x`` with the target ``y`` and the sample weight ``w``."""
        self.learner.learn(x, y, sample_weight=w)

    def learn_many(self, X: Frame, y: Series, w: ArrayLike = 1.0) -> None:
        """Learn from the rows of a frame in order, exactly as a loop over `learn_one` would."""
        self.learner.learn_many(_readable(self.learner, X), y, sample_weight=w)
        self._target_name = None if is_frame(y) else getattr(y, "name", None)

    def _series(self, values: Sequence[Target] | np.ndarray, X: Frame) -> Series:
        name = getattr(self, "_target_name", None)
        return dataframe.to_native_series(values, name=name, like=dataframe.into_frame(X))


class EGRegressor(_Linear[LinearRegressor], base.MiniBatchRegressor):
    """`egd.LinearRegressor` on `egd.Hashed` features, as a river regressor.

    Rows may hold numbers, strings, lists of strings, dates and gaps, and need no scaling.
    Only ``step_size`` and ``average`` can be changed later.

    Parameters
    ----------
    step_size, magnitude
        As for `egd.EG`.
    fit_intercept, loss, quantile, l1, l2, average
        As for `egd.LinearRegressor`.
    size, interactions, categorical, text
        As for `egd.Hashed`.
    outputs : int, optional
        The number of targets. If they come as a dict or a frame, a prediction is a dict.

    Examples
    --------
    >>> import egd.river
    >>> model = egd.river.EGRegressor()
    >>> for _ in range(200):
    ...     model.learn_one({"size": "small"}, 2.0)
    ...     model.learn_one({"size": "large"}, 5.0)
    >>> round(model.predict_one({"size": "large"}), 1)
    5.0
    """

    __module__ = "egd.river"

    def __init__(
        self,
        step_size: StepSize = "auto",
        *,
        magnitude: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        loss: Literal["squared", "huber", "quantile", "poisson"] = "squared",
        quantile: float | Sequence[float] = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        average: bool | Literal["auto"] = "auto",
        size: int = 2**18,
        interactions: Iterable[Iterable[str]] | None = None,
        categorical: Iterable[str] | None = None,
        text: Iterable[str] | None = None,
        outputs: int | None = None,
    ) -> None:
        if type(self) in (EGRegressor, _MultiTargetRegressor):
            self.__class__ = EGRegressor if outputs is None else _MultiTargetRegressor
        self._build(LinearRegressor, _arguments(locals()))

    def predict_one(self, x: Row) -> Target:
        """Return the prediction for one row: with several quantiles, an array."""
        return self.learner.predict(x)

    def predict_many(self, X: Frame) -> Frame:
        """Return a series of the frame's own kind and index; or a frame, for several outputs."""
        learner, values = self.learner, self.learner.predict_many(_readable(self.learner, X))
        if values.ndim == 1:
            return self._series(values, X)
        unnamed = range(learner.outputs) if learner.outputs else learner.quantile
        columns = list(learner._reader.target_names.known or unnamed)
        return dataframe.to_native_frame(values, like=dataframe.into_frame(X), columns=columns)


class EGClassifier(_Linear[LinearClassifier], base.MiniBatchClassifier):
    """`egd.LinearClassifier` on `egd.Hashed` features, as a river classifier.

    Rows may hold numbers, strings, lists of strings, dates and gaps, and need no scaling.
    Only ``step_size`` and ``average`` can be changed later.

    Parameters
    ----------
    step_size, magnitude
        As for `egd.EG`.
    classes : sequence, optional
        The labels. By default, each is added when it first comes.
    fit_intercept, l1, l2, average
        As for `egd.LinearClassifier`.
    size, interactions, categorical, text
        As for `egd.Hashed`.

    Examples
    --------
    >>> import egd.river
    >>> model = egd.river.EGClassifier()
    >>> for _ in range(10):
    ...     model.learn_one({"words": ["cheap", "pills"]}, "spam")
    ...     model.learn_one({"words": ["lunch", "today"]}, "ham")
    >>> model.predict_one({"words": ["cheap", "watches"]})
    'spam'
    """

    __module__ = "egd.river"

    def __init__(
        self,
        step_size: StepSize = "auto",
        *,
        magnitude: float | Literal["auto"] = "auto",
        classes: Iterable[Label] | None = None,
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        average: bool | Literal["auto"] = "auto",
        size: int = 2**18,
        interactions: Iterable[Iterable[str]] | None = None,
        categorical: Iterable[str] | None = None,
        text: Iterable[str] | None = None,
    ) -> None:
        self._build(LinearClassifier, _arguments(locals()))

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: Row, **kwargs: object) -> Target:
        """Return the likeliest label, or None before any has been seen."""
        return self.learner.predict(x) if self.learner.classes else None

    def predict_proba_one(self, x: Row, **kwargs: object) -> dict[Target, float]:
        """Return the probability of each label seen so far."""
        if not (classes := self.learner.classes):
            return {}
        return dict(zip(classes, self.learner.predict_proba(x).tolist(), strict=True))

    def predict_many(self, X: Frame) -> Frame:
        """Return a series of labels, of the frame's own kind and with its index."""
        if not self.learner.classes:
            return self._series([None] * len(X), X)
        return self._series(self.learner.predict_many(_readable(self.learner, X)).tolist(), X)

    def predict_proba_many(self, X: Frame) -> Frame:
        """Return a frame with a column of probabilities for each label seen so far."""
        classes = self.learner.classes
        values = (
            self.learner.predict_proba_many(_readable(self.learner, X))
            if classes
            else np.empty((len(X), 0))
        )
        return dataframe.to_native_frame(values, like=dataframe.into_frame(X), columns=classes)


class _MultiTargetRegressor(EGRegressor, base.MultiTargetRegressor):
    """An `EGRegressor` with ``outputs``. River's metrics for several targets ask for this base."""

    def learn_one(self, x: Row, y: Target, w: float = 1.0) -> None:  # type: ignore[override]
        names = self.learner._reader.target_names
        known = names.known or (tuple(y) if isinstance(y, Mapping) else ())
        if isinstance(y, Mapping):
            if y.keys() != set(known):
                raise ValueError(f"y must have the keys {list(known)}, got {list(y)}")
            y = [y[name] for name in known]
        super().learn_one(x, y, w)
        names.known = known

    def predict_one(self, x: Row) -> Target:
        names = self.learner._reader.target_names.known
        values = super().predict_one(x)
        if names or not self.learner.n_seen:
            return dict(zip(names, values.tolist(), strict=False))
        return values


_MultiTargetRegressor.__name__ = "EGRegressor"  # as river shows it. Pickles hold its own name


def _arguments(variables: Settings) -> Settings:
    """Return a constructor's arguments, given its local variables."""
    return {name: value for name, value in variables.items() if name != "self"}


def _objects(value: object) -> np.ndarray:
    return np.array(value, object)


def _readable(learner: LinearRegressor | LinearClassifier, X: Frame) -> Frame:
    """A model from version 0.1 read a frame with dates by rows, where categories are numbers."""
    if not (is_pandas(X) and learner._reader.schemas[0].dialect.dotted):  # type: ignore[attr-defined]
        return X
    firsts = (cell for _, column in X.items() for cell in column.dropna().iloc[:1])
    times = datetime.date, datetime.time, datetime.timedelta
    return X.to_dict("records") if any(isinstance(cell, times) for cell in firsts) else X
