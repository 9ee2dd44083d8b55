"""What all reinforcement learners share: a critic, its settings and its saved form."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step

from egd import _checks
from egd._arguments import argument
from egd._compile.denormals import flush_denormals, restore_denormals
from egd._compile.jit import bind
from egd._compile.kernels import Kernels
from egd._compile.parcel import Parcel, opened
from egd._features.names import warn
from egd._features.reader import FILLED, HashedReader, fill, reader_for
from egd._features.rows import SparseRows
from egd._learner import Learner
from egd._pacing import blocks
from egd._rl.critic import Critic, Options
from egd._rl.traces import Traces
from egd._rl.traces.dense import DenseTraces
from egd._rl.traces.single import SingleTraces
from egd._rl.variants import GradientCritic, TrueOnlineCritic
from egd._steps import choose
from egd._steps.td.base import TDMethod
from egd._updaters.base import Updater
from egd._updaters.gd import GD
from egd._updaters.weights import Weights

Trace: TypeAlias = Literal["replacing", "accumulating", "dutch"]
Correction: TypeAlias = Literal["emphatic", "tdrc"]

# What a weight takes once all are in use: itself, its trace, an eager step and a read of `weights`.
_BYTES_A_WEIGHT, _BYTES_FOR_AUTO = 8 + 44 + 16 + 40, 56
_WATCHED_STATES = 100  # that are looked at, to see whether replacing traces suit the features


class CriticLearner(Learner):
    """Base of the reinforcement learners."""

    _critic: Critic
    _step: TDMethod
    _kernels: Kernels[Any]
    _correction: str | None
    _unwatched: int
    _n_values: int  # that a state has

    average_reward = argument("average_reward", "Whether the values are differential.")
    features = argument("features", "The count or the coder that was given as ``features``.")

    def __init__(
        self,
        features: Any,
        rows: tuple[int, ...],
        updater: Updater,
        *,
        gamma: Any,
        lam: Any,
        trace: str | None,
        correction: str | None = None,
        average_reward: bool = False,
        initial_value: Any = 0.0,
    ) -> None:
        reader = reader_for(features)
        if correction is not None:
            _checks.choice(correction, "correction", ("emphatic", "tdrc"))
        self._correction = correction
        self._n_values = rows[0] if rows else 1
        size = self._n_values * reader.n_features
        _check_memory(size, updater, features)
        super().__init__(reader, updater, ((*rows, reader.n_features),))
        options = Options(
            False,
            False,
            correction == "emphatic",
            _checks.flag(average_reward, "average_reward"),
        )
        self._table.debts = traces = self._new_traces(size)
        self._step = self._new_step()
        self._critic = Critic.of(
            self._table.rule, self._step, traces, options, size, correction == "tdrc"
        )
        self._kernels = Kernels(None)
        self.gamma, self.lam, self.initial_value = gamma, lam, initial_value
        if trace is None:  # the corrections are derived for accumulating traces
            trace = "accumulating" if correction else reader.default_trace
        self._set_trace(trace)
        # `Hashed` may code one state in two ways, as it learns how to fill gaps.
        self._critic.path.state["watched"] = not isinstance(reader, HashedReader)

    @property
    def weights(self) -> Weights:
        """The weights, with every step so far applied."""
        return Weights(self._table)

    @property
    def step_sizes(self) -> np.ndarray:
        """The step size in use for each weight, as a read-only array of the weights' shape.

        For `Relative` and ``"auto"`` it is that of the latest step, and 0 before the first.
        """
        shape = self._table.shapes[0]
        with self._lock:
            latest = self._critic.carried["step_size"].reshape(-1, 1)
            gains = np.broadcast_to(self._step.all_gains(), math.prod(shape))
            sizes = (gains.reshape(shape, order=self._table.order) * latest).reshape(shape)
            if isinstance(given := getattr(self.updater, "step_size", None), int | float):
                sizes[...] = given
        sizes.flags.writeable = False
        return sizes

    @property
    def gamma(self) -> Any:
        """The discount. It can be assigned."""
        return self._setting("gamma")

    @gamma.setter
    def gamma(self, gamma: Any) -> None:
        self._schedule("gamma", self._undiscounted(self._numbers(gamma, "gamma", 0, 1)))

    @property
    def lam(self) -> Any:
        """The trace decay, lambda. It can be assigned."""
        return self._setting("lam")

    @lam.setter
    def lam(self, lam: Any) -> None:
        had_traces = self._critic.settings["lam"].any()
        self._schedule("lam", self._numbers(lam, "lam", 0, 1))
        if not had_traces:
            self._unwatched = _WATCHED_STATES * (self.trace == "replacing")

    @property
    def initial_value(self) -> Any:
        """The constant in every value. Assigning it moves them all."""
        return self._setting("initial_value")

    @initial_value.setter
    def initial_value(self, value: Any) -> None:
        if "_critic" in vars(self):  # or else a subclass is noting what it will pass to __init__
            self._schedule("initial_value", self._numbers(value, "initial_value"))

    @property
    def reward_rate(self) -> Any:
        """The learned reward a step, which is 0 without ``average_reward``. It can be assigned."""
        return self._shown(self._critic.carried["reward_rate"])

    @reward_rate.setter
    def reward_rate(self, reward_rate: Any) -> None:
        if not self._critic.options.average_reward:
            raise AttributeError("reward_rate is not used without average_reward=True")
        with self._lock:
            self._critic.carried["reward_rate"] = self._numbers(reward_rate, "reward_rate")

    @property
    def trace(self) -> Trace:
        """The kind of trace. It can be assigned, which clears the traces if it changes."""
        options = self._critic.options
        return "dutch" if options.dutch else "accumulating" if options.accumulating else "replacing"

    @trace.setter
    def trace(self, trace: Trace) -> None:
        if "_critic" not in vars(self):  # a subclass is noting what it will pass to __init__
            return
        with self._lock:
            if self._checked_trace(trace) != self.trace:
                self._critic.forget()
                self._set_trace(trace)

    def reset_traces(self) -> None:
        """Clear the traces, as the end of an episode does."""
        with self._lock:
            self._critic.forget()

    def _numbers(self, value: Any, name: str, *bounds: float) -> Any:
        """Check a setting, of which a horde may have one for each prediction."""
        return _checks.number(value, name, *bounds)

    def _shown(self, values: np.ndarray) -> Any:
        """Return a number for each prediction in its public form."""
        return values.item()

    def _setting(self, name: str) -> Any:
        return self._shown(self._critic.settings[name])

    def _schedule(self, name: str, value: Any) -> None:
        with self._lock:
            self._critic.settings[name] = value

    def _undiscounted(self, gamma: Any) -> Any:
        if self._critic.options.average_reward and np.any(gamma != 1):
            raise ValueError(f"average_reward=True needs gamma=1, got gamma={np.min(gamma)}")
        return gamma

    def _checked_trace(self, trace: Any) -> str:
        _checks.choice(trace, "trace", ("replacing", "accumulating", "dutch"))
        if trace == "dutch" and not isinstance(self.updater, GD):
            raise ValueError(
                f"trace='dutch' is true online TD, which needs GD, got {self.updater!r}"
            )
        if trace == "dutch" and self._correction == "tdrc":
            raise ValueError("correction='tdrc' has no dutch traces: use trace='accumulating'")
        return trace

    def _set_trace(self, trace: str) -> None:
        self._checked_trace(trace)
        self._unwatched = _WATCHED_STATES * (trace == "replacing")
        kinds = {"accumulating": trace == "accumulating", "dutch": trace == "dutch"}
        self._critic = self._critic._replace(options=self._critic.options._replace(**kinds))
        self._assemble()

    def _take(
        self, kernel: Callable[..., float], state: Any, next_state: Any, ended: bool, *given: Any
    ) -> float:
        """Return ``kernel(learner, reader, state, next_state, *given)``, which learns one step.

        The kernel returns NaN for a bad state or an overflow, and this raises the error.
        """
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            y = FILLED if ended else reader.prepare(next_state, "next_state", 1)
            try:
                result = self._kernels[kernel](reader.parcel, x, y, *given)
            except Exception:  # from a user's updater, with this step's traces already marked
                self.reset_traces()
                raise
            if result != result:
                self._check_vector(x, "state")
                self._check_vector(y, "next_state")
                raise self._diverged()
            if type(state) is not ndarray and type(state) is not int:
                reader.remember(state)
            if self._unwatched:
                self._watch(reader.buffers[0].held().values)
        return result

    def _values(self, state: Any) -> np.ndarray:
        """Return a state's value for each action, or for each prediction."""
        reader, values = self._reader, np.empty(self._n_values)
        with self._lock:
            x = reader.prepare(state, "state", 0)
            if self._kernels[_read_state](reader.parcel, x, reader.n_features, values):
                return values
        self._check_vector(x, "state")
        raise self._overflowed(f"state{self._which(np.isfinite(values).argmin())}")

    def _which(self, index: Any) -> str:
        """Name one of several predictions, for an error."""
        return ""

    def _watch(self, values: np.ndarray) -> None:
        """Warn once if a state with these non-zero features replaces nearly every trace."""
        if not self._unwatched:
            return
        self._unwatched -= 1
        dense = len(values) > 0.9 * self._reader.n_features and (values != 1).any()
        if dense and self._critic.settings["lam"].any():
            self._unwatched = 0
            warn(
                "on dense real-valued features, each step replaces every trace, so lam has no "
                'effect: use trace="accumulating", or lam=0'
            )

    def _check_vector(self, vector: np.ndarray, name: str) -> None:
        if vector is not FILLED:
            self._reader.check(vector, name)

    def _diverged(self, where: str = "") -> Exception:
        return self._table.diverged(where)

    def _many_values(self, states: Any) -> np.ndarray:
        batch = self._reader.batch(states, "states")
        batch.check()
        values = np.empty((batch.length, self._n_values))
        done = np.zeros(1, np.int64)
        for start, stop in blocks(batch.length, batch.block, done):
            with self._lock:
                rows = batch.sparse(start, stop)
                arguments = self._critic, rows, self._reader.n_features, values[start:stop]
                bind(_read_rows, *arguments, release_gil=True)(*arguments)
            done[0] = stop
        if not np.isfinite(values).all():
            raise self._overflowed(f"row {np.argwhere(~np.isfinite(values))[0, 0]} of states")
        return values

    def _admit(self, updater: Updater) -> None:
        choose.td_method(updater, self._table.rule, self._per_weight(updater))
        if choose.adapts(updater):
            _check_memory(math.prod(self._table.shapes[0]), updater, self._reader.features)

    def _per_weight(self, updater: Updater) -> bool:
        return self._correction == "tdrc" and choose.adapts(updater)

    def _new_traces(self, size: int) -> Traces:
        return DenseTraces.of(1, size) if self._correction == "tdrc" else SingleTraces.of(size)

    def _new_step(self) -> TDMethod:
        table: Any = self._table
        kind = choose.td_method(self.updater, table.rule, table.per_weight)
        size = math.prod(table.shapes[0])
        return kind.of(self.updater, table.rule, table.debts.n_predictions(), size)

    def _assemble(self) -> None:
        old = self._critic
        kind = TrueOnlineCritic if old.options.dutch else Critic
        kind = GradientCritic if self._correction == "tdrc" else kind
        self._critic = kind(*old._replace(rule=self._table.rule, step=self._step))
        contents = self._contents()
        same_types = kind is type(old) and type(self._step) is type(old.step)
        if same_types:
            self._kernels.refill(contents)
        else:
            self._kernels = Kernels(contents)

    def _contents(self) -> Any:
        """Return what the kernels take: a named tuple that holds the current ``critic``."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "gamma": self.gamma,
            "lam": self.lam,
            "trace": self.trace,
        }

    def _prediction_settings(self) -> dict[str, Any]:
        """Return the further arguments of `TD` and `Horde`."""
        initial = {"initial_value": self.initial_value} if np.any(self.initial_value) else {}
        average_reward = self._critic.options.average_reward
        return {"correction": self._correction, "average_reward": average_reward} | initial

    def _parts(self) -> dict[str, Any]:
        critic = self._critic
        second = {"second_weights": critic.second} if len(critic.second) else {}
        return super()._parts() | {"traces": critic.traces, "carried": critic.carried} | second


def _check_memory(size: int, updater: Updater, features: Any) -> None:
    each = _BYTES_A_WEIGHT + choose.adapts(updater) * _BYTES_FOR_AUTO
    _checks.fits_in_memory(size, each, "the table of weights", _checks.size_advice(features))


def _read_rows(critic: Critic, rows: SparseRows, n_features: int, values: np.ndarray) -> None:
    mode = flush_denormals()
    for t in range(rows.n_rows()):
        critic.read_all(rows.row(t), n_features, values[t])
    restore_denormals(mode)


def _read_state(
    learner: Parcel, reader: Parcel, state: np.ndarray, n_features: int, values: np.ndarray
) -> bool:
    critic, (encoder, here, _) = opened(learner).critic, opened(reader)
    mode = flush_denormals()
    finite = fill(encoder, state, here) and critic.read_all(here.held(), n_features, values)
    restore_denormals(mode)
    return finite
