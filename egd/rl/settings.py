"""What a user can read from any reinforcement learner, and assign to it as it runs."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from egd import _checks
from egd._arguments import argument
from egd.features.names import warn
from egd._base import Learner
from egd.rl.critic import Critic
from egd.rl.steps.base import TDMethod
from egd.updaters.gd import GD
from egd.updaters.weights import Weights

Trace: TypeAlias = Literal["replacing", "accumulating", "dutch"]
Correction: TypeAlias = Literal["emphatic", "tdrc"]

_WATCHED_STATES = 100  # that are looked at, to see whether replacing traces suit the features


class CriticSettings(Learner):
    """The settings of a learner with a critic. `CriticLearner` builds and runs it."""

    _critic: Critic
    _step: TDMethod
    _correction: str | None
    _unwatched: int  # the states that `_watch` has yet to look at

    average_reward = argument("average_reward", "Whether the values are differential.")
    features = argument("features", "The count or the coder that was given as ``features``.")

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
