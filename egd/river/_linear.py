"""The linear learners as river estimators."""

import datetime
import enum
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from river import base
from river.utils import dataframe

from egd import EG, Hashed, LinearClassifier, LinearRegressor, _state
from egd.features.frames import is_frame, is_pandas


class _Linear:
    """What the two estimators share: a learner on `egd.Hashed` features."""

    # River sizes a model by following its references, which would lead from the learner's kernels
    # into all of Numba. It does not look inside an array.
    _box: np.ndarray
    _fixed: dict[str, Any]  # the settings that the learner cannot change
    categorical, average, outputs = None, False, None  # for an older pickle

    def _build(self, cls: Any, step_size: Any, **fixed: Any) -> None:
        # Lists, since river's clone fails on an empty tuple.
        fixed = {k: list(v) if isinstance(v, tuple) else v for k, v in fixed.items()}
        vars(self).update(fixed, step_size=step_size, _fixed=dict(fixed))
        lists = {name: fixed.pop(name) or () for name in ("interactions", "categorical")}
        coder = Hashed(fixed.pop("size"), **lists)
        updater = EG(step_size, magnitude=fixed.pop("magnitude"))
        self.learner = cls(coder, updater, **fixed)
        self.learner._reader.set_dialect(trend=False)  # it misleads when labels come late

    @property
    def learner(self) -> Any:
        """The `egd` learner underneath."""
        return self._box[0]

    @learner.setter
    def learner(self, learner: Any) -> None:
        self._box = np.array([learner], object)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in _state.export(self.learner._parts()).values())

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"step_size"}

    def __setattr__(self, name: str, value: Any) -> None:
        fixed = getattr(self, "_fixed", {})
        # clone(new_params, include_attributes=True) assigns the original's _fixed and _box.
        for key, wanted in (value if name == "_fixed" else {name: value}).items():
            if key in fixed and not np.array_equal(_objects(wanted), _objects(fixed[key])):
                raise AttributeError(f"{key} cannot change; clone({{{key!r}: ...}}) starts afresh")
        if name == "step_size":
            self.learner.step_size = value
        elif name == "_box":
            value[0].step_size = self.step_size  # type: ignore[attr-defined]
        super().__setattr__(name, value)

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row ``x`` with the target ``y`` and the sample weight ``w``."""
        _on_row(self.learner.learn, x, y, sample_weight=w)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from the rows of a frame in order, exactly as a loop over `learn_one` would."""
        _on_frame(self.learner.learn_many, X, y, sample_weight=w)
        self._target_name = None if is_frame(y) else getattr(y, "name", None)

    def _series(self, values: Any, X: Any) -> Any:
        name = getattr(self, "_target_name", None)
        return dataframe.to_native_series(values, name=name, like=dataframe.into_frame(X))


class EGRegressor(_Linear, base.MiniBatchRegressor):
    """`egd.LinearRegressor` on `egd.Hashed` features, as a river regressor.

    Rows may hold numbers, strings, lists of strings, dates and gaps, and need no scaling.

    Parameters
    ----------
    step_size, magnitude
        As for `egd.EG`. Only the step size can be changed later.
    fit_intercept, loss, quantile, l1, l2, average
        As for `egd.LinearRegressor`.
    size, interactions, categorical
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
        step_size: Any = "auto",
        *,
        magnitude: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        loss: Literal["squared", "huber", "quantile", "poisson"] = "squared",
        quantile: float | Sequence[float] = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        average: bool = False,
        size: int = 2**18,
        interactions: Iterable[Iterable[str]] | None = None,
        categorical: Iterable[str] | None = None,
        outputs: int | None = None,
    ) -> None:
        if type(self) in (EGRegressor, _MultiTargetRegressor):
            self.__class__ = EGRegressor if outputs is None else _MultiTargetRegressor
        self._build(
            LinearRegressor,
            step_size,
            magnitude=magnitude,
            fit_intercept=fit_intercept,
            loss=loss,
            quantile=quantile,
            outputs=outputs,
            l1=l1,
            l2=l2,
            average=average,
            size=size,
            interactions=interactions,
            categorical=categorical,
        )

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Return the prediction for one row: with several quantiles, an array."""
        return _on_row(self.learner.predict, x)

    def predict_many(self, X: Any) -> Any:
        """Return a series of the frame's own kind and index; or a frame, for several outputs."""
        learner, values = self.learner, _on_frame(self.learner.predict_many, X)
        if values.ndim == 1:
            return self._series(values, X)
        unnamed = range(learner.outputs) if learner.outputs else learner.quantile
        columns = list(learner._reader.target_names.known or unnamed)
        return dataframe.to_native_frame(values, like=dataframe.into_frame(X), columns=columns)


class EGClassifier(_Linear, base.MiniBatchClassifier):
    """`egd.LinearClassifier` on `egd.Hashed` features, as a river classifier.

    Rows may hold numbers, strings, lists of strings, dates and gaps, and need no scaling.

    Parameters
    ----------
    step_size, magnitude
        As for `egd.EG`. Only the step size can be changed later.
    classes : sequence, optional
        The labels. By default, each is added when it first comes.
    fit_intercept, l1, l2, average
        As for `egd.LinearClassifier`.
    size, interactions, categorical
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
        step_size: Any = "auto",
        *,
        magnitude: float | Literal["auto"] = "auto",
        classes: Iterable[Hashable] | None = None,
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        average: bool = False,
        size: int = 2**18,
        interactions: Iterable[Iterable[str]] | None = None,
        categorical: Iterable[str] | None = None,
    ) -> None:
        self._build(
            LinearClassifier,
            step_size,
            magnitude=magnitude,
            classes=classes,
            fit_intercept=fit_intercept,
            l1=l1,
            l2=l2,
            average=average,
            size=size,
            interactions=interactions,
            categorical=categorical,
        )

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        """Return the likeliest label, or None before any has been seen."""
        return _on_row(self.learner.predict, x) if self.learner.classes else None

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each label seen so far."""
        if not (classes := self.learner.classes):
            return {}
        return dict(zip(classes, _on_row(self.learner.predict_proba, x).tolist(), strict=True))

    def predict_many(self, X: Any) -> Any:
        """Return a series of labels, of the frame's own kind and with its index."""
        if not self.learner.classes:
            return self._series([None] * len(X), X)
        return self._series(_on_frame(self.learner.predict_many, X).tolist(), X)

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame with a column of probabilities for each label seen so far."""
        classes = self.learner.classes
        values = _on_frame(self.learner.predict_proba_many, X) if classes else np.empty((len(X), 0))
        return dataframe.to_native_frame(values, like=dataframe.into_frame(X), columns=classes)


class _MultiTargetRegressor(EGRegressor, base.MultiTargetRegressor):
    """An `EGRegressor` with ``outputs``. River's metrics for several targets ask for this base."""

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:  # type: ignore[override]
        names = self.learner._reader.target_names
        known = names.known or (tuple(y) if isinstance(y, Mapping) else ())
        if isinstance(y, Mapping):
            if y.keys() != set(known):
                raise ValueError(f"y must have the keys {list(known)}, got {list(y)}")
            y = [y[name] for name in known]
        super().learn_one(x, y, w)
        names.known = known

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        names = self.learner._reader.target_names.known
        values = super().predict_one(x)
        if names or not self.learner.n_seen:
            return dict(zip(names, values.tolist(), strict=False))
        return values


_MultiTargetRegressor.__name__ = "EGRegressor"  # as river shows it. Pickles hold its own name


def _objects(value: Any) -> np.ndarray:
    return np.array(value, object)


# Most keys need no translation, and a learner that refuses one has changed nothing.
def _on_row(method: Callable[..., Any], x: Any, *more: Any, **options: Any) -> Any:
    try:
        return method(x, *more, **options)
    except TypeError:
        if not isinstance(x, Mapping):
            raise
    return method(_translated(x), *more, **options)


def _on_frame(method: Any, X: Any, *more: Any, **options: Any) -> Any:
    if method.__self__._reader.hasher.dialect.dotted and is_pandas(X) and _has_times(X):
        X = X.to_dict("records")  # a model of version 0.1 took its integer categories for numbers
    try:
        return method(X, *more, **options)
    except TypeError:
        if not (isinstance(X, list) or is_pandas(X)):
            raise
    rows = [*map(_translated, X)] if isinstance(X, list) else X.rename(columns=_key)
    return method(rows, *more, **options)


def _has_times(frame: Any) -> bool:
    firsts = (cell for _, column in frame.items() for cell in column.dropna().iloc[:1])
    return any(isinstance(x, datetime.date | datetime.time | datetime.timedelta) for x in firsts)


def _translated(x: Mapping[Any, Any]) -> dict[Any, Any]:
    """Put in `egd.Hashed`'s terms the keys that only river allows."""
    return {_key(key): value for key, value in x.items()}


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    if isinstance(key, frozenset):
        return tuple(sorted(map(_key, key), key=str))
    if isinstance(key, str | int | float):
        return key
    return str(key) if key is None or isinstance(key, enum.Enum | datetime.date | bytes) else key
