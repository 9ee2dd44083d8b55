"""What the two linear estimators share: their settings, their learner and its weights."""

import functools
import numbers
import warnings
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state, check_scalar, check_X_y
from sklearn.utils.validation import check_is_fitted

from egd import EG, LinearClassifier, LinearRegressor, RandomTiles, Relative, _checks
from egd._types import Floats, Inputs, Settings
from egd.features.base_reader import Features
from egd.features.names import check_index
from egd.features.reader import reader_for
from egd.sklearn._inputs import Data, Table, by_column, checked_inputs, checked_weight, encoded
from egd.storage.pickles import Packed

StepSize: TypeAlias = float | Relative | Literal["auto", "adagrad"]
RandomState: TypeAlias = int | np.random.RandomState | None
Learner = TypeVar("Learner", LinearRegressor, LinearClassifier)

_EPOCH_SETTINGS = "max_iter", "tol", "n_iter_no_change", "shuffle", "random_state"
_COPIES = "coef_", "intercept_", "_published"


@dataclass(repr=False, eq=False)
class LinearEstimator(BaseEstimator, Generic[Learner]):
    """Drive an online learner as scikit-learn expects.

    The learner holds the model. ``coef_`` and ``intercept_`` are copied from it when first read,
    and what a user then changes in them is added to its scores, until it next learns.
    """

    step_size: StepSize = "auto"
    _: KW_ONLY
    features: Features = None
    magnitude: float | Literal["auto"] = "auto"
    fit_intercept: bool = True
    l1: float = 0.0
    l2: float = 0.0
    max_iter: int | None = None
    tol: float | Literal["auto"] | None = "auto"
    n_iter_no_change: int | None = None
    shuffle: bool = True
    average: bool | Literal["auto"] = "auto"
    warm_start: bool = False
    random_state: RandomState = None

    learner_: Learner = field(init=False)
    _used: Settings = field(init=False)  # as the last call left them, to tell what has changed
    # The learner's keywords. It cannot change them, so a new one takes over the weights.
    _keywords: ClassVar[tuple[str, ...]] = "fit_intercept", "l1", "l2"

    @functools.cached_property
    def coef_(self) -> Floats:
        """The weights, in the units of the inputs."""
        several = is_classifier(self) or len(self.learner_.weights.shape) > 1
        return (self._published[:, :-1] if several else self._published[0, :-1]).copy()

    @functools.cached_property
    def intercept_(self) -> Floats:
        """The intercepts."""
        return self._published[:, -1].copy()

    @functools.cached_property
    def _published(self) -> Floats:
        return self._table(self.learner_.weights.value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs, named = tags.input_tags, getattr(self.features, "_by_name", False)
        inputs.sparse = self.features is None or self._draws_tiles()
        inputs.allow_nan = named or self._draws_tiles() or isinstance(self.features, RandomTiles)
        inputs.string = inputs.categorical = inputs.dict = named
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "learner_" in vars(self) or "coef_" in vars(self)

    def __getstate__(self) -> Settings:
        """A coder's features are mostly unused, so their weights are stored as a checkpoint's."""
        state = dict(super().__getstate__())
        names = [name for name in _COPIES if type(state.get(name)) is np.ndarray]
        if self.features is not None and names:
            state["_packed"] = Packed({name: state.pop(name) for name in names})
        return state

    def __setstate__(self, state: Settings) -> None:
        packed = {name: array.copy() for name, array in state.pop("_packed", {}).items()}
        super().__setstate__(state | packed)
        if "learner_" in state and "_used" not in state:  # pickled by version 0.1
            self._used = self._settings()

    # Settings.

    def _settings(self) -> Settings:
        names = "features", "magnitude", *self._keywords, *_EPOCH_SETTINGS
        return {name: getattr(self, name) for name in names}

    def _changed(self, *names: str) -> list[str]:
        used = getattr(self, "_used", {})
        return [n for n in names if n in used and not _same(getattr(self, n), used[n])]

    def _fitted_settings(self) -> Settings:
        """Return the settings as they were when the weights were learned."""
        return self._settings() | getattr(self, "_used", {})

    def _adapts(self) -> bool:
        return isinstance(self.step_size, str)

    def _draws_tiles(self) -> bool:
        return isinstance(self.features, str) and self.features == "tiles"

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, numbers.Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _check_settings(self) -> None:
        if not (self.features is None or callable(self.features) or self._draws_tiles()):
            raise TypeError(f"features must be None, 'tiles' or a coder, got {self.features!r}")
        for name in "max_iter", "n_iter_no_change":
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, numbers.Integral, min_val=1)
        if self.tol not in (None, "auto"):
            _checks.number(self.tol, "tol", 0)
        for name in "fit_intercept", "shuffle", "warm_start":
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if self.average not in (True, False, "auto"):
            raise ValueError(f"average must be True, False or 'auto', got {self.average!r}")

    # Weights.

    def _table(self, weights: Floats) -> Floats:
        """Return a learner's weights with a row for each score, and always an intercept last."""
        rows = np.atleast_2d(weights)
        return rows if self._fitted_settings()["fit_intercept"] else np.pad(rows, [(0, 0), (0, 1)])

    def _assigned(self, table: Floats) -> Floats:
        """Return a copy of a table, with ``coef_`` and ``intercept_`` in it if they are set."""
        wanted = table.copy()
        for name, part in ("coef_", wanted[:, :-1]), ("intercept_", wanted[:, -1]):
            if name in vars(self):
                value = by_column(self, name) if name == "coef_" else np.asarray(self.intercept_)
                if value.squeeze().shape != part.squeeze().shape:
                    raise ValueError(f"{name} must have shape {part.shape}, got {value.shape}")
                part[:] = value.reshape(part.shape)
                if not np.isfinite(part).all():
                    raise ValueError(f"{name} must be finite")
        return wanted

    def _has_copies(self) -> bool:
        return "coef_" in vars(self) or "intercept_" in vars(self)

    def _scores(self, X: Inputs) -> Floats:
        """Return a column for each score."""
        check_is_fitted(self)
        features = self._fitted_settings()["features"]
        X = checked_inputs(self, X, features, reset=False)
        if not hasattr(self, "learner_"):  # the weights were assigned, and nothing was learned
            rows = X if features is None else encoded(reader_for(features), X)
            return rows @ np.atleast_2d(by_column(self, "coef_")).T + self.intercept_
        scores = self.learner_._scores(X)
        if self._has_copies():
            change = self._assigned(self._published) - self._published
            if change.any():
                scores += self._apply(self.learner_, change, X)
        return scores

    def _apply(self, learner: Learner, table: Floats, X: Table) -> Floats:
        """Return the scores that a table of weights gives to inputs that are already checked."""
        rows = X if self._fitted_settings()["features"] is None else encoded(learner._reader, X)
        return rows @ table[:, :-1].T + table[:, -1]

    # Learning.

    def _start(
        self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None, resume: bool, **checks: bool
    ) -> Data:
        """Check the settings and the data. Without ``resume``, forget any earlier weights."""
        self._check_settings()
        if not resume:
            self._forget("learner_", "_used", *_COPIES)
        if self._changed("features"):
            raise ValueError(
                f"the weights for features={self._used['features']!r} are no start for "
                f"{self.features!r}: call fit with warm_start=False"
            )
        check_index(X, y=y, sample_weight=sample_weight)
        X = checked_inputs(self, X, self.features, reset=not hasattr(self, "learner_"))
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        _, targets = check_X_y(np.zeros((rows, 1)), self._targets(y), estimator=self, **checks)
        return Data(X, targets, checked_weight(sample_weight, rows))

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _targets(self, y: ArrayLike) -> ArrayLike:
        """Put ``y`` in a form that scikit-learn's check leaves as it is."""
        return y

    def _new_learner(self, features: Features, updater: EG, keywords: Settings) -> Learner:
        raise NotImplementedError

    def _features(self, data: Data) -> Features:
        if hasattr(self, "learner_"):
            return self.learner_.features
        if self._draws_tiles():
            y = data.y.astype(str) if is_classifier(self) else data.y
            return RandomTiles(data.X, y, seed=self._seed())
        return self.n_features_in_ if self.features is None else self.features

    def _learner(self, data: Data) -> Learner:
        """Return a learner with today's settings, and any weights that have been assigned."""
        updater = EG(self.step_size, magnitude=self.magnitude)
        old = learner = getattr(self, "learner_", None)
        if learner is None or self._changed("magnitude", *self._keywords):
            keywords = {name: getattr(self, name) for name in self._keywords}
            learner = self._new_learner(self._features(data), updater, keywords)
        moves = old is not None and learner is not old
        if moves or self._has_copies():
            table = self._table((old or learner).weights.value).copy()
            published = vars(self).get("_published", table)
            wanted = self._assigned(published)
            changed = wanted != published
            if not self.fit_intercept and wanted[changed[:, -1], -1].any():
                raise ValueError("intercept_ must be 0 with fit_intercept=False")
            if moves or changed.any():
                shape, table = learner.weights.shape, np.where(changed, wanted, table)
                learner.weights.value = table[:, : shape[-1]].reshape(shape)
        if not self._adapts() and learner.updater._adapts:
            learner.average = False  # a numeric step size is the plain rule
        learner.step_size = updater.step_size
        if self._adapts():
            learner.average = self.average
        return learner

    def _keep(self, learner: Learner) -> None:
        self.learner_, self._used = learner, self._settings()
        self._forget(*_COPIES)

    def _learn_once(self, data: Data) -> None:
        unused = self._changed(*_EPOCH_SETTINGS)
        if self.average is True and not self._adapts():
            unused.append("average")
        if unused:
            message = f"partial_fit makes one pass, in order: {sorted(unused)} apply only to fit"
            warnings.warn(message, stacklevel=3)
        if not hasattr(self, "learner_") and self.features is not None and not self._draws_tiles():
            reader_for(self.features).batch(data.X, "X").check()  # or it would count as fitted
        self._keep(self._learner(data))
        self.n_iter_ = 1
        self.learner_.learn_many(data.X, data.y, sample_weight=data.weight)


def _same(first: Features, second: Features) -> bool:
    """Compare two settings. A coder has no ``==``, but its ``repr`` has all its arguments."""
    return np.array_equal(first, second) or (callable(first) and repr(first) == repr(second))
