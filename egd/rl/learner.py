"""The base of the reinforcement learners: a critic, its settings, and one step of it."""

import functools
import math
from collections.abc import Callable
from math import isfinite
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._arguments import argument
from egd._base import Learner, checked_updater
from egd._errors import DivergenceError
from egd._jit import bind
from egd._pacing import blocks
from egd._threads import halved
from egd._types import Arrays, Flags, Floats, Input, Inputs, Settings
from egd.features.names import warn
from egd.features.reader import FILLED, Features, Reader, reader_for
from egd.features.rows import Rows
from egd.rl import critic as critics
from egd.rl import horde_critic
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED, Critic
from egd.rl.eager import Eager
from egd.rl.greedy import Greedy
from egd.rl.policy_gradient import Actor
from egd.rl.steps import auto, fixed, optimism
from egd.rl.table import LazyTable
from egd.rl.traces.shared import Scratch
from egd.rl.transition import learn_one, learn_rows
from egd.updaters.base import Updater
from egd.updaters.rule import ADDITIVE, UNSIGNED
from egd.updaters.weights import Weights

Trace: TypeAlias = Literal["replacing", "accumulating", "dutch"]
Correction: TypeAlias = Literal["emphatic", "tdrc"]
Setting: TypeAlias = Any  # a float, or in a horde an array with one for each prediction

# What a weight takes once all are in use: itself, its trace, and a read of `weights`.
_BYTES_A_WEIGHT, _BYTES_FOR_AUTO = 8 + 40 + 40, 48
_WORTH_A_THREAD = 200_000  # products, in one block of predictions
_WATCHED_STATES = 100  # that are looked at, to see whether replacing traces suit the features


class CriticLearner(Learner):
    """Base of the reinforcement learners. Those that act add a ``_greedy`` or an ``_actor``."""

    _quiet = frozenset({"correction", "average_reward"})
    _may_hold_nan = (*Learner._may_hold_nan, "auto.")  # the scraps of a step that was refused
    _is_horde: ClassVar[bool] = False
    _accumulates: ClassVar[bool] = False  # by default, under "auto" steps
    _reader: Reader
    _table: LazyTable
    _critic: Critic  # which is replaced when the step-size method is, by one of the same types
    _greedy: Greedy | None = None
    _actor: Actor | None = None
    _correction: Correction | None
    _given_trace: Flags  # one: whether the user chose the kind of trace
    _lanes: horde_critic.Lanes | None  # if the traces are shared
    _batch_kernel: Callable[..., None] | None = None
    _n_values: int  # that a state has
    _readers: dict[bool, Callable[..., bool]]  # for one state, and for a batch

    average_reward = argument("average_reward", "Whether the values are differential.")
    features = argument("features", "The count or the coder that was given as ``features``.")

    def __init__(
        self,
        features: Features,
        rows: tuple[int, ...],
        updater: Updater,
        *,
        gamma: ArrayLike,
        lam: ArrayLike,
        trace: Trace | None,
        correction: Correction | None = None,
        average_reward: bool = False,
        initial_value: ArrayLike = 0.0,
    ) -> None:
        """``rows`` is the shape of the weights, less its last axis."""
        self._reader = reader = reader_for(features)
        if correction is not None:
            _checks.choice(correction, "correction", ("emphatic", "tdrc"))
        self._correction, tdrc = correction, correction == "tdrc"
        shape, count = (*rows, reader.n_features), rows[0] if self._is_horde else 1
        self._n_values, self._readers = math.prod(rows), {}
        gains = self._new_gains(checked_updater(updater), math.prod(shape))
        self._table = table = LazyTable(updater, (shape,), count, self._is_horde and not tdrc)
        self._lock = table.lock
        predictions = critics.new_predictions(count)
        predictions["emphatic"], predictions["tdrc"] = correction == "emphatic", tdrc
        predictions["average_reward"] = _checks.flag(average_reward, "average_reward")
        lazy = table.rule.kind <= UNSIGNED and not tdrc
        eager = None if lazy else Eager.of(len(table.rule.cells), tdrc)
        self._critic = Critic(table.rule, predictions, gains, table.traces, eager, shape[-1])
        self._lanes = horde_critic.Lanes.of(count) if table.order == "F" else None
        self._start_method(updater)
        self.gamma, self.lam, self.initial_value = gamma, lam, initial_value
        self._given_trace = np.zeros(1, bool)
        if trace is not None:
            self.trace = trace
        self._choose_trace()

    @property
    def weights(self) -> Weights:
        """The weights, with every step so far applied."""
        return Weights(self._table)

    @property
    def step_sizes(self) -> Floats:
        """The step size in use for each weight, as a read-only array of the weights' shape.

        For `Relative` and ``"auto"`` it is that of the latest step, and 0 before the first.
        """
        with self._lock:
            table, latest = self._table, self._critic.predictions["step_size"].reshape(-1, 1)
            shape, gains = table.shapes[0], self._gains()["gain"]
            gains = np.where(gains > 0.0, gains, 1.0) if gains.size else np.ones(shape)
            sizes = (gains.ravel().reshape(shape, order=table.order) * latest).reshape(shape)
            if isinstance(given := getattr(self.updater, "step_size", None), int | float):
                sizes[...] = given
        sizes.flags.writeable = False
        return sizes

    @property
    def gamma(self) -> Setting:
        """The discount. It can be assigned."""
        return self._get("gamma")

    @gamma.setter
    def gamma(self, gamma: Setting) -> None:
        self._set(gamma=self._discount(gamma))

    @property
    def lam(self) -> Setting:
        """The trace decay, lambda. It can be assigned."""
        return self._get("lam")

    @lam.setter
    def lam(self, lam: Setting) -> None:
        had_traces = self._critic.predictions["lam"].any()
        self._set(lam=self._numbers(lam, "lam", 0, 1))
        if had_traces != self._critic.predictions["lam"].any():
            self._watch_features()

    @property
    def initial_value(self) -> Setting:
        """The constant in every value. Assigning it moves them all."""
        return self._get("initial_value")

    @initial_value.setter
    def initial_value(self, value: Setting) -> None:
        self._set(initial_value=self._numbers(value, "initial_value"))

    @property
    def reward_rate(self) -> Setting:
        """The learned reward a step, which is 0 without ``average_reward``. It can be assigned."""
        return self._get("reward_rate")

    @reward_rate.setter
    def reward_rate(self, reward_rate: Setting) -> None:
        if not self._is("average_reward"):
            raise AttributeError("reward_rate is not used without average_reward=True")
        self._set(reward_rate=self._numbers(reward_rate, "reward_rate"))

    @property
    def trace(self) -> Trace:
        """The kind of trace. It can be assigned, which clears the traces if it changes."""
        if self._is("dutch"):
            return "dutch"
        return "accumulating" if self._is("accumulating") else "replacing"

    @trace.setter
    def trace(self, trace: Trace) -> None:
        _checks.choice(trace, "trace", ("replacing", "accumulating", "dutch"))
        if trace == "dutch" and self._table.rule.kind != ADDITIVE:
            raise ValueError(
                f"trace='dutch' is true online TD, which needs GD, got {self.updater!r}"
            )
        if trace == "dutch" and self._correction == "tdrc":
            raise ValueError("correction='tdrc' has no dutch traces: use trace='accumulating'")
        with self._lock:
            self._given_trace[0] = True
            if trace != self.trace:
                self.reset_traces()
                self._set(accumulating=trace == "accumulating", dutch=trace == "dutch")
                self._watch_features()

    def reset_traces(self) -> None:
        """Clear the traces, as the end of an episode does."""
        self._set(continues=0.0, last_gamma=OWN_GAMMA)

    def _take(
        self,
        state: Input,
        action: int,
        reward: float,
        next_state: Input | None,
        next_action: int,
        ending: int,
        gamma: float | None = None,
        rho: float = 1.0,
    ) -> float:
        """Learn from a transition whose actions and ``rho`` are checked. Return the TD error."""
        if not (isinstance(reward, float) and isfinite(reward)):
            reward = _checks.number(reward, "reward")
        gamma = OWN_GAMMA if gamma is None else self._discount(gamma)
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            y = FILLED if ending == TERMINATED else reader.prepare(next_state, "next_state", 1)  # type: ignore[arg-type]
            here, there = reader.buffers
            try:
                status, error, warns = self._learn_one(
                    self._critic, self._greedy, self._actor, reader.encoder, here, there,
                    x, y, action, reward, next_action, ending, gamma, rho,
                )  # fmt: skip
            except Exception:  # from a user's updater, with this step's traces already marked
                self.reset_traces()
                raise
            if status:
                for vector, name in (x, "state"), (y, "next_state"):
                    if vector is not FILLED:
                        reader.check(vector, name)
                raise self._diverged()
            if type(state) is not ndarray and type(state) is not int:
                reader.remember(state)
            if warns:
                self._warn()
        return error

    @functools.cached_property
    def _learn_one(self) -> Callable[..., tuple[int, float, bool]]:
        parts = self._critic, self._greedy, self._actor, self._reader.encoder, *self._reader.buffers
        return bind(learn_one, *parts, FILLED, FILLED, 0, 0.0, 0, 0, 0.0, 0.0)

    def _learn_rows(self, *arguments: object) -> None:
        """Run `learn_rows` on this learner."""
        critic, lanes = self._critic, self._lanes
        parts = (critic, None, None) if lanes is None else (None, critic, lanes)
        arguments = critic.predictions, *parts, self._greedy, *arguments
        if self._batch_kernel is None:
            kernel: Callable[..., None] = learn_rows
            self._batch_kernel = bind(kernel, *arguments, release_gil=True)
        try:
            self._batch_kernel(*arguments)
        except Exception:  # from a user's updater, as in `_take`
            self.reset_traces()
            raise

    def _values(self, state: Input) -> Floats:
        """Return a state's value for each action, or for each prediction."""
        values = np.empty(self._n_values)
        with self._lock:
            if self._read(self._reader.read(state, "state"), values):
                return values
        which = f" (prediction {np.isfinite(values).argmin()})" if self._is_horde else ""
        raise self._overflowed(f"state{which}")

    def _many_values(self, states: Inputs) -> Floats:
        batch = self._reader.batch(states, "states")
        batch.check()
        values, done = np.empty((batch.length, self._n_values)), np.zeros(1, np.int64)

        def read(start: int, stop: int) -> bool:
            return self._read(batch.sparse(start, stop), values[start:stop].ravel(), batched=True)

        for start, stop in blocks(batch.length, batch.block, done):
            long = (stop - start) * batch.widest * self._n_values > _WORTH_A_THREAD
            with self._lock:
                finite = all(halved(read, start, stop)) if long else read(start, stop)
            if not finite:
                row = start + np.argwhere(~np.isfinite(values[start:stop]))[0, 0]
                raise self._overflowed(f"row {row} of states")
            done[0] = stop
        return values

    def _read(self, rows: Rows, values: Floats, batched: bool = False) -> bool:
        """Write the rows' values, and say whether all are finite. Two threads may, at once."""
        kernel: Callable[..., bool] = critics.read_values
        arguments: tuple[object, ...] = self._critic, rows, values
        if self._lanes is not None:
            kernel, arguments = horde_critic.read_values, (*arguments, Scratch.of(self._n_values))
        if batched not in self._readers:
            self._readers[batched] = bind(kernel, *arguments, release_gil=batched)
        return self._readers[batched](*arguments)

    def _warn(self) -> None:
        """Give, once each, the warnings that the kernels have found cause for."""
        first = self._critic.predictions[0]
        if first.replaces_all:
            first.replaces_all = first.states_to_watch = 0.0
            warn(
                "on dense real-valued features, each step replaces every trace, so lam has no "
                'effect: use trace="accumulating", or lam=0'
            )
        if first.off_path:
            first.off_path = first.watches_path = 0.0
            warn(
                "a state is not the last next_state, so the traces carry credit between unrelated "
                "transitions: use lam=0 for shuffled or interleaved ones, and pass terminated or "
                "truncated, or call reset_traces(), where a path ends"
            )

    def _choose_trace(self) -> None:
        """Unless a kind was given, use the one that suits the correction and the step sizes."""
        if not self._given_trace:
            accumulates = self._correction or (self._accumulates and self.updater._adapts)
            self.trace = "accumulating" if accumulates else self._reader.default_trace
            self._given_trace[0] = False

    def _watch_features(self) -> None:
        replaces = self.trace == "replacing" and self._critic.predictions["lam"].any()
        self._set(states_to_watch=_WATCHED_STATES * replaces)

    def _diverged(self, where: str = "") -> DivergenceError:
        return self._table.diverged(where)

    def _numbers(self, value: ArrayLike, name: str, *bounds: float) -> Setting:
        """Check a setting, of which a horde may have one for each prediction."""
        return _checks.number(value, name, *bounds)

    def _discount(self, gamma: ArrayLike) -> Setting:
        return self._undiscounted(self._numbers(gamma, "gamma", 0, 1))

    def _undiscounted(self, gamma: Setting) -> Setting:
        if self._is("average_reward") and np.any(gamma != 1):
            raise ValueError(f"average_reward=True needs gamma=1, got gamma={np.min(gamma)}")
        return gamma

    def _is(self, flag: str) -> bool:
        return bool(self._critic.predictions[flag][0])

    def _get(self, name: str) -> Setting:
        """Return a field of the predictions' records, in its public form."""
        return self._critic.predictions[name].item()

    def _set(self, **fields: ArrayLike) -> None:
        with self._lock:
            for name, value in fields.items():
                self._critic.predictions[name] = value

    def _new_gains(self, updater: Updater, size: int) -> Floats:
        """Refuse an updater that TD learning cannot use or has no room for, or return its gains."""
        if updater._adapts and updater._step_size() != "auto":
            raise ValueError(
                f"step_size={updater._step_size()!r} is for supervised learners: in TD learning, "
                "use a number, a Relative or 'auto'"
            )
        each, advice = _BYTES_A_WEIGHT, _checks.size_advice(self._reader.features)
        each += _BYTES_FOR_AUTO * updater._adapts
        _checks.fits_in_memory(size, each, "the table of weights", advice)
        return _state.zeros(auto.WIDTH * size * updater._adapts)

    def _gains(self) -> Arrays:
        """Return each field of the gains. Where weights lie side by side, so do their fields."""
        lanes = 1 if self._lanes is None else self._n_values
        fields = self._critic.gains.reshape(-1, auto.WIDTH, lanes).swapaxes(0, 1)
        return dict(zip(auto.WEIGHT_FIELDS, fields, strict=True))

    def _start_method(self, updater: Updater) -> None:
        self._reader.fills_gaps = updater._adapts
        self._set(auto=updater._adapts, adapts_magnitude=updater._adapts_magnitude)
        self._set(**auto.FIELDS, **optimism.FIELDS)
        if not updater._adapts:
            self._set(**fixed.settings_for(updater))

    def _retune(self, updater: Updater) -> None:
        try:
            self._table.retune(updater)
            self._set(**fixed.settings_for(updater))
        except KeyboardInterrupt:  # holding it back would cost a schedule more than a step does
            self._set(**fixed.settings_for(self.updater))
            raise

    def _switch(self, updater: Updater) -> None:
        gains = self._new_gains(updater, len(self._table.rule.cells))
        # A copy, so that a call which a signal handler has interrupted keeps a whole critic.
        predictions = self._critic.predictions.copy()
        self._table.switch(updater)
        rule = self._table.rule
        self._critic = self._critic._replace(rule=rule, predictions=predictions, gains=gains)
        self._start_method(updater)
        self._set(**optimism.ANCHOR)
        self._choose_trace()

    def _settings(self) -> Settings:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "gamma": self.gamma,
            "lam": self.lam,
            "trace": self.trace,
        }

    def _prediction_settings(self) -> Settings:
        """Return the further arguments of `TD` and `Horde`."""
        initial = {"initial_value": self.initial_value} if np.any(self.initial_value) else {}
        average_reward = self._is("average_reward")
        return {"correction": self._correction, "average_reward": average_reward} | initial

    def _parts(self) -> _state.Parts:
        critic = self._critic
        parts = {**self._table.parts(), "reader": self._reader, "given_trace": self._given_trace}
        parts |= {f"carried.{n}": critic.predictions[n] for n in critics.CARRIED | optimism.ANCHOR}
        if self.updater._adapts:
            parts |= {f"auto.{n}": critic.predictions[n] for n in auto.FIELDS | optimism.FIELDS}
            parts |= {f"auto.gains.{n}": field for n, field in self._gains().items()}
        if self._correction == "tdrc":
            parts["second_weights"] = critic.eager.second  # type: ignore[union-attr]
        return parts


def ending_of(terminated: object, truncated: object) -> int:
    if terminated is False and truncated is False:
        return CONTINUING
    stopped, cut = _checks.flag(terminated, "terminated"), _checks.flag(truncated, "truncated")
    return TERMINATED if stopped else TRUNCATED if cut else CONTINUING
