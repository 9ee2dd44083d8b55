"""`Mixture`: a weighted mean of rival forecasts, whose weights are learned online."""

import copy
import functools
import threading
from collections.abc import Callable, Iterable
from math import inf, nan
from typing import Literal

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._checks import BLOCK, FLOAT
from egd._jit import bind
from egd._pacing import blocks, counting, uninterrupted
from egd._state import Parts
from egd._types import Arrays, Floats, Input, Inputs, Integers, Label, Settings
from egd._vocabulary import Vocabulary, count_in
from egd.features.names import Names, check_index
from egd.mixture.forecasts import read_batch, read_row
from egd.mixture.kernels import COPIES, SHARES, State, step, steps
from egd.mixture.report import MixtureReport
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
    _experts: Vocabulary
    _columns: Names  # of labelled input, where the experts are only counted
    _state: State
    _positional = 1
    _quiet = frozenset({"loss", "quantile", "delay"})

    def __init__(
        self,
        experts: int | Iterable[Label] | None = None,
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
        self._experts, self._columns = Vocabulary(experts, "experts"), Names("names")
        level = self.quantile if loss == "quantile" else 0.0
        self._state = State.of(len(self._experts), self.delay, level)
        self._lock = threading.RLock()

    @property
    def experts(self) -> tuple[Label, ...]:
        """The experts' names, in the order of a vector's entries. A count gives 0, 1 and so on."""
        return tuple(self._experts.labels)

    @property
    def n_seen(self) -> int:
        """The number of rows learned from."""
        return self._state.n_seen.item()

    @property
    def shares(self) -> dict[Label, float]:
        """Each expert's share of the next prediction, if all are awake. They sum to 1."""
        with self._lock:
            self._step(self._state, np.zeros(len(self._experts)), nan, 1.0)
            return dict(zip(self.experts, self._state.scratch[SHARES].tolist(), strict=True))

    def predict(self, forecasts: Input) -> float:
        """Return the mix of a vector or a mapping of forecasts, by all that has been learned.

        A name that was never learned from is ignored, unless the mixture has no experts yet.
        """
        return self._one(forecasts, nan, 1.0)

    def learn(self, forecasts: Input, y: float) -> float:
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
        return self._one(forecasts, y, 1.0)

    def predict_many(self, X: Inputs) -> Floats:
        """Return `predict` for each row of an array, a frame or a sequence of mappings."""
        with self._lock:
            values, _ = read_batch(X, self._experts, self._columns, joining=not self._experts)
            targets, done = np.full(len(values), nan), np.zeros(1, np.int64)
            return _run(self._widened(values.shape[1]), values, targets, False, done)[0]

    def learn_many(
        self, X: Inputs, y: ArrayLike, output: Literal["prediction", "shares"] = "prediction"
    ) -> Floats:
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
            return _run(self._state, values, targets, wants_shares, done)[wants_shares]

    def report(self, X: Inputs, y: ArrayLike) -> MixtureReport:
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
        predictions, shares = _run(twin._state, values, targets, True, np.zeros(1, np.int64))
        level = self._state.quantile
        return MixtureReport(twin.experts, values, targets, predictions, shares, level)

    def _one(self, x: Input, y: float, weight: float) -> float:
        """Learn from a row, or only predict if ``y`` is NaN."""
        with self._lock:
            index = self._experts.index
            if type(x) is dict and x.keys() <= index.keys() and {*map(type, x.values())} <= _FLOATS:
                x = np.array([x.get(name, nan) for name in index])
            clean = type(x) is ndarray and x.dtype is FLOAT and x.strides == (8,)
            if clean and len(x) == len(index):  # type: ignore[arg-type]
                refused, result = self._step(self._state, x, y, weight)  # type: ignore[arg-type]
                if not refused:
                    return result
            values, new = read_row(x, self._experts, self._columns, joining=y == y or not index)
            if y == y:
                self._accept(x, new)
            return self._step(self._widened(len(values)), values, y, weight)[1]

    def _admit(self, X: Inputs, y: ArrayLike) -> tuple[Floats, Floats]:
        """Check a batch, and let its new experts join."""
        check_index(X, y=y)
        values, new = read_batch(X, self._experts, self._columns, joining=True)
        targets = _checks.per_row(y, "y", len(values)).ravel()
        self._accept(X, new)
        return values, targets

    def _accept(self, source: Input | Inputs, new: dict[Label, int]) -> None:
        self._columns.remember(source)
        if new:
            wider = self._widened(len(self._experts) + len(new))
            with uninterrupted():
                self._state = wider
                self._experts.join(new)

    def _widened(self, experts: int) -> State:
        """Return the state, or a copy with room for more experts, who have been asleep so far."""
        if experts == len(self._state.counts):
            return self._state
        wider = State.of(experts, self.delay, self._state.quantile)
        _state.carry(self._state, wider)
        return wider

    def _rearranged(self, sources: list[int | None]) -> "Mixture":
        """Return a mixture whose experts are those at these positions, or new ones for None."""
        count = len(self._experts)
        wider, columns = self._widened(count + 1), [count if k is None else k for k in sources]
        arrays = _state.fields(wider)
        for name in "weights", "priors", "rule", "penalties", "counts":
            arrays[name] = arrays[name][..., columns]
        settings: Settings = self._settings() | {"experts": len(sources)}
        other = Mixture(**settings)
        _state.restore(_state.fields(other._state), arrays)
        return other

    @functools.cached_property
    def _step(self) -> Callable[[State, Floats, float, float], tuple[int, float]]:
        return bind(step, self._state, np.empty(1), 0.0, 0.0)

    def _settings(self) -> Settings:
        named = {"loss": self.loss, "quantile": self.quantile, "delay": self.delay}
        return self._experts.settings() | named

    def _parts(self) -> Parts:
        return _state.fields(self._state) | {"columns": self._columns}

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        delay = _checks.integer(arguments["delay"], "delay", 1)
        return delay * COPIES * max(1, count_in(arguments, "experts"))

    def _restore(self, arguments: Settings, arrays: Arrays) -> None:
        Mixture.__init__(self, **{k: v for k, v in arguments.items() if k != "_found"})
        self._experts.join(self._experts.unknown(arguments.get("_found", ()), "experts"))
        self._state = self._widened(len(self._experts))
        _state.restore(self._parts(), arrays)
        self._state.check()


def _run(
    state: State, X: Floats, y: Floats, wants_shares: bool, done: Integers
) -> tuple[Floats, Floats]:
    results, shares = np.empty(len(X)), np.empty((len(X) if wants_shares else 0, X.shape[1]))
    for start, stop in blocks(len(X), max(1, 8 * BLOCK // max(1, X.shape[1])), done):
        arguments = state, np.ascontiguousarray(X[start:stop], FLOAT), y, results, shares, done
        bind(steps, *arguments, release_gil=True)(*arguments)
    return results, shares
