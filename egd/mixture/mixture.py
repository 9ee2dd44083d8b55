"""`Mixture`: a weighted mean of rival forecasts, whose weights are learned online."""

import copy
import functools
import threading
from collections.abc import Callable, Hashable, Iterable
from math import inf, nan
from typing import Any, Literal

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._checks import BLOCK, FLOAT
from egd._jit import bind
from egd._compile.parcel import Parcel
from egd.features.names import Names
from egd._vocabulary import Keys, count_in
from egd.mixture.forecasts import infinite, read_batch, read_row
from egd.mixture.report import MixtureReport
from egd.mixture.state import COPIES, SAVED, State, step, steps
from egd._pacing import blocks, counting, uninterrupted
from egd.storage.saveable import Saveable

_FLOATS = {float, np.float64}


class Mixture(Saveable):
    """Combine rival forecasts of one quantity, with shares that follow who has been right.

    The prediction is a weighted mean of the experts who are awake. An expert whose forecast is
    NaN, None or left out is asleep: it has no share of that row, and is not judged on it. If all
    are asleep, the prediction is NaN. There is no step size, and the data's units do not matter.

    Parameters
    ----------
    experts : int or sequence, optional
        How many experts there are, or their names. By default, each joins when it first comes.
    loss : {"squared", "quantile"}
        What the mix should make small.
    quantile : float
        The level of ``loss="quantile"``, between 0 and 1. The experts should forecast it too.
    delay : int
        A label comes this many rows after its forecast was needed: 24 for hourly rows that are
        forecast a day ahead.

    Examples
    --------
    >>> import egd
    >>> mix = egd.Mixture()
    >>> for y in range(100):
    ...     _ = mix.learn({"low": y - 1, "high": y + 3}, y)
    >>> {name: round(share, 2) for name, share in mix.shares.items()}
    {'low': 0.75, 'high': 0.25}
    >>> mix.predict({"low": None, "high": 103})
    103.0
    """

    loss: str
    quantile: float
    delay: int
    _experts: Keys
    _columns: Names  # of labelled input, where the experts are only counted
    _arrays: State
    _positional = 1
    _quiet = frozenset({"loss", "quantile", "delay"})

    def __init__(
        self,
        experts: int | Iterable[Hashable] | None = None,
        *,
        loss: Literal["squared", "quantile"] = "squared",
        quantile: float = 0.5,
        delay: int = 1,
    ) -> None:
        self.loss = _checks.choice(loss, "loss", ("squared", "quantile"))
        self.quantile = _checks.number(quantile, "quantile")
        if not 0 < self.quantile < 1:
            raise ValueError(f"quantile must be strictly between 0 and 1, got {quantile}")
        if self.quantile != 0.5 and loss != "quantile":
            raise ValueError(f"quantile={quantile} needs loss='quantile', got loss={loss!r}")
        self.delay = _checks.integer(delay, "delay", 1)
        self._experts, self._columns = Keys(experts, "experts"), Names("names")
        level = self.quantile if loss == "quantile" else 0.0
        self._arrays = State.of(len(self.experts), self.delay, level)
        self._lock = threading.RLock()

    @property
    def experts(self) -> tuple[Any, ...]:
        """The experts' names, in the order of a vector's entries. A count gives 0, 1 and so on."""
        return self._experts.keys

    @property
    def n_seen(self) -> int:
        """The number of rows learned from."""
        return self._arrays.n_seen.item()

    @property
    def shares(self) -> dict[Any, float]:
        """Each expert's share of the next prediction, if all are awake. They sum to 1."""
        with self._lock:
            self._step(self._parcel, np.zeros(len(self.experts)), nan)
            return dict(zip(self.experts, self._arrays.shares.tolist(), strict=True))

    def predict(self, forecasts: Any) -> float:
        """Return the mix of a vector or a mapping of forecasts, by all that has been learned."""
        return self._one(forecasts, nan)

    def learn(self, forecasts: Any, y: float) -> float:
        """Learn from one row. Rows must come in the order of time.

        Parameters
        ----------
        forecasts : array_like or mapping
            What each expert forecast for this row.
        y : float
            What came true.

        Returns
        -------
        float
            The mix as it was forecast, from the labels up to ``delay`` rows before this one.
        """
        if not (type(y) is float and -inf < y < inf):
            y = _checks.number(y, "y")
        return self._one(forecasts, y)

    def predict_many(self, X: Any) -> np.ndarray:
        """Return `predict` for each row of an array, a frame or a sequence of mappings."""
        with self._lock:
            values, new = read_batch(X, self._experts, self._columns)
            targets, done = np.full(len(values), nan), np.zeros(1, np.int64)
            return _run(self._parcel_with(new), values, targets, False, done)[0]

    def learn_many(
        self, X: Any, y: ArrayLike, output: Literal["prediction", "shares"] = "prediction"
    ) -> np.ndarray:
        """Learn from rows in order, as a loop over `learn` would, in compiled code.

        A batch with a bad row is refused whole, and leaves the mixture as it was.

        Parameters
        ----------
        X
            The forecasts: an array, a frame or a sequence of mappings.
        y : array_like
            What came true in each row.
        output : {"prediction", "shares"}
            What to return.

        Returns
        -------
        ndarray
            What `learn` would return for each row; or the shares behind that, with a column for
            each of `experts`.
        """
        wants_shares = _checks.choice(output, "output", ("prediction", "shares")) == "shares"
        with counting() as done, self._lock:
            values, targets = self._admit(X, y)
            return _run(self._parcel, values, targets, wants_shares, done)[wants_shares]

    def report(self, X: Any, y: ArrayLike) -> MixtureReport:
        """Let a copy learn from a batch, and compare it with what was best in hindsight.

        Parameters
        ----------
        X, y
            As for `learn_many`. To judge a history from its start, ask a new mixture.

        Returns
        -------
        MixtureReport
            The losses, and the shares and regrets over time.
        """
        twin = copy.copy(self)
        values, targets = twin._admit(X, y)
        predictions, shares = _run(twin._parcel, values, targets, True, np.zeros(1, np.int64))
        level = self._arrays.quantile
        return MixtureReport(twin.experts, values, targets, predictions, shares, level)

    def _one(self, x: Any, y: float) -> float:
        """Learn from a row, or only predict if ``y`` is NaN."""
        with self._lock:
            index = self._experts.index
            if type(x) is dict and x.keys() <= index.keys() and {*map(type, x.values())} <= _FLOATS:
                x = np.array([x.get(name, nan) for name in index])
            clean = type(x) is ndarray and x.dtype is FLOAT and x.strides == (8,)
            if clean and len(x) == len(index):
                result = self._step(self._parcel, x, y)
                if result != inf:
                    return result
            values, new = read_row(x, self._experts, self._columns)
            if np.isinf(values).any():
                raise infinite("forecasts", [*self.experts, *new][np.isinf(values).argmax()])
            if y != y:
                return self._step(self._parcel_with(new), values, y)
            self._accept(x, new)
            return self._step(self._parcel, values, y)

    def _admit(self, X: Any, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Check a batch, and let its new experts join."""
        values, new = read_batch(X, self._experts, self._columns)
        targets = _checks.per_row(y, "y", len(values)).ravel()
        self._accept(X, new)
        return values, targets

    def _accept(self, source: Any, new: dict[Any, int]) -> None:
        self._columns.remember(source)
        if new:
            parcel = self._parcel_with(new)
            with uninterrupted():
                self._arrays, self._parcel = parcel.contents, parcel
                self._experts.join(new)

    def _parcel_with(self, new: dict[Any, int]) -> Parcel:
        return (
            Parcel.of(self._arrays.widened(len(self.experts) + len(new))) if new else self._parcel
        )

    @functools.cached_property
    def _parcel(self) -> Parcel:
        return Parcel.of(self._arrays)

    @functools.cached_property
    def _step(self) -> Callable[[Parcel, np.ndarray, float], float]:
        return bind(step, self._parcel, np.empty(1), 0.0)

    def _settings(self) -> dict[str, Any]:
        named = {"loss": self.loss, "quantile": self.quantile, "delay": self.delay}
        return self._experts.settings() | named

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self._arrays, name) for name in SAVED} | {"columns": self._columns}

    @classmethod
    def _least_weights(cls, arguments: dict[str, Any]) -> int:
        delay = _checks.integer(arguments["delay"], "delay", 1)
        return delay * COPIES * max(1, count_in(arguments, "experts"))

    def _restore(self, arguments: dict[str, Any], arrays: _state.Arrays) -> None:
        Mixture.__init__(self, **{k: v for k, v in arguments.items() if k != "_found"})
        self._experts.join(self._experts.unknown(arguments.get("_found", ()), "experts"))
        self._arrays = self._arrays.widened(len(self.experts))
        _state.restore(self._parts(), arrays)


def _run(
    parcel: Parcel, X: np.ndarray, y: np.ndarray, wants_shares: bool, done: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    results, shares = np.empty(len(X)), np.empty((len(X) if wants_shares else 0, X.shape[1]))
    for start, stop in blocks(len(X), max(1, 8 * BLOCK // max(1, X.shape[1])), done):
        arguments = parcel, np.ascontiguousarray(X[start:stop], FLOAT), y, results, shares, done
        bind(steps, *arguments, release_gil=True)(*arguments)
    return results, shares
