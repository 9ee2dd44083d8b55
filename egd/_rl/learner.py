"""What `TD` and the control learners share: settings, state, and checks before a step."""

import functools
from collections.abc import Callable
from math import isfinite
from typing import Any

import numpy as np

from egd import _checks
from egd._compile.jit import bind
from egd._compile.parcel import Parcel, opened
from egd._features.reader import FILLED, fill, reader_for
from egd._features.rows import SparseRows
from egd._learner import Learner
from egd._pacing import portions
from egd._rl.agent import CONTINUING, TERMINATED, TRACES, TRUNCATED, Agent, Settings
from egd._rl.auto import AutoRate
from egd._rl.step_size import FixedRate
from egd._rl.traces import Traces
from egd._updaters.base import Updater
from egd._updaters.gd import GD
from egd._updaters.rule import Stage
from egd._updaters.step_size import rate_and_kind
from egd._updaters.weights import Weights


class TraceLearner(Learner):
    """Base of the reinforcement learners."""

    _agent: Agent

    def __init__(
        self,
        features: Any,
        actions: tuple[int, ...],
        updater: Updater,
        *,
        gamma: float,
        lam: float,
        trace: str,
        bootstrap: int,
        epsilon: float = 0.0,
        initial_value: float = 0.0,
        clear_other_actions: bool = False,
    ) -> None:
        reader = reader_for(features)
        settings = Settings(
            reader.n_features,
            _checks.number(gamma, "gamma", 0, 1),
            _checks.number(lam, "lam", 0, 1),
            _checks.number(epsilon, "epsilon", 0, 1),
            _checks.number(initial_value, "initial_value"),
            TRACES.index(_checks.choice(trace, "trace", TRACES)),
            bootstrap,
            _checks.flag(clear_other_actions, "clear_other_actions"),
        )
        if trace == "dutch" and not isinstance(updater, GD):
            raise ValueError(f"trace='dutch' is true online TD, which needs GD, got {updater!r}")
        n_actions = actions[0] if actions else 1
        size = n_actions * reader.n_features
        _checks.fits_in_memory(size, 72, "the table of weights")
        super().__init__(reader, updater, ((*actions, reader.n_features),))
        self._step = self._new_step()
        self._table.debts = traces = Traces.of(size)
        values, old_values, no_gamma = np.zeros(n_actions), np.zeros(n_actions), np.full(1, -1.0)
        self._agent = Agent(
            self._table.rule,
            self._step,
            traces,
            settings,
            Stage.of(size),
            values,
            old_values,
            no_gamma,
        )

    @property
    def weights(self) -> Weights:
        """The weights, with every step so far applied."""
        return Weights(self._table)

    @property
    def gamma(self) -> float:
        """The discount. It can be assigned."""
        return self._agent.settings.gamma

    @gamma.setter
    def gamma(self, gamma: float) -> None:
        self._schedule("gamma", gamma)

    @property
    def lam(self) -> float:
        """The trace decay, lambda. It can be assigned."""
        return self._agent.settings.lam

    @lam.setter
    def lam(self, lam: float) -> None:
        self._schedule("lam", lam)

    def reset_traces(self) -> None:
        """Clear the traces, as the end of an episode does."""
        with self._lock:
            self._forget(self._agent)

    def _schedule(self, name: str, value: float) -> None:
        change: dict[str, Any] = {name: _checks.number(value, name, 0, 1)}
        with self._lock:
            self._revise(settings=self._agent.settings._replace(**change))

    def _learn(
        self,
        state: Any,
        action: int,
        reward: Any,
        next_state: Any,
        next_action: int,
        ending: int,
        gamma: float | None,
    ) -> float:
        if not (isinstance(reward, float) and isfinite(reward)):
            reward = _checks.number(reward, "reward")
        gamma = -1.0 if gamma is None else _checks.number(gamma, "gamma", 0, 1)
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            y = FILLED if ending == TERMINATED else reader.prepare(next_state, "next_state", 1)
            try:
                td_error = self._transition(
                    self._parcel, reader.parcel, x, y, action, reward, next_action, ending, gamma
                )
            except Exception:  # from a user's updater, with this step's traces already marked
                self.reset_traces()
                raise
        if td_error != td_error:
            self._check_vector(x, "state")
            self._check_vector(y, "next_state")
            raise self._table.diverged()
        return td_error

    def _values(self, state: Any) -> np.ndarray:
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            if self._appraise(self._parcel, reader.parcel, x):
                return self._agent.values.copy()
        self._check_vector(x, "state")
        raise self._overflowed("state")

    def _check_vector(self, vector: np.ndarray, name: str) -> None:
        if vector is not FILLED:
            self._reader.check(vector, name)

    def _many_values(self, states: Any) -> np.ndarray:
        batch = self._reader.batch(states, "states")
        batch.check()
        values = np.empty((batch.length, len(self._agent.values)))
        start, amounts = 0, portions()
        while start < batch.length:
            stop = min(start + min(next(amounts), batch.block), batch.length)
            with self._lock:
                arguments = self._agent, batch.sparse(start, stop), values[start:stop]
                bind(_appraise_rows, *arguments, release_gil=True)(*arguments)
            start = stop
        if not np.isfinite(values).all():
            raise self._overflowed(f"row {np.argwhere(~np.isfinite(values))[0, 0]} of states")
        return values

    @functools.cached_property
    def _parcel(self) -> Parcel:
        return Parcel.of(self._agent)

    @functools.cached_property
    def _transition(self) -> Callable[..., float]:
        inputs = self._parcel, self._reader.parcel, FILLED, FILLED
        return bind(_transition, *inputs, 0, 0.0, 0, 0, 0.0)

    @functools.cached_property
    def _appraise(self) -> Callable[..., bool]:
        return bind(_appraise, self._parcel, self._reader.parcel, FILLED)

    @functools.cached_property
    def _forget(self) -> Callable[..., None]:
        return bind(_forget, self._agent)

    def _new_step(self) -> Any:
        step_size = self.updater._step_size()
        if step_size == "auto":
            n_actions, n_features = (1, *self._table.shapes[0])[-2:]
            return AutoRate.of(n_actions, n_features)
        return FixedRate(*rate_and_kind(step_size))

    def _assemble(self) -> None:
        self._revise(rule=self._table.rule, step=self._step)

    def _revise(self, **fields: Any) -> None:
        self._agent = self._agent._replace(**fields)
        if "_parcel" in vars(self):
            self._parcel.refill(self._agent)

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "gamma": self.gamma,
            "lam": self.lam,
            "trace": TRACES[self._agent.settings.trace],
        }

    def _parts(self) -> dict[str, Any]:
        names = ("traces", "old_values", "last_gamma")
        return super()._parts() | {name: getattr(self._agent, name) for name in names}


def ending_of(terminated: Any, truncated: Any) -> int:
    if terminated is False and truncated is False:
        return CONTINUING
    terminated, truncated = (
        _checks.flag(terminated, "terminated"),
        _checks.flag(truncated, "truncated"),
    )
    return TERMINATED if terminated else TRUNCATED if truncated else CONTINUING


def _transition(
    learner: Parcel,
    reader: Parcel,
    state: np.ndarray,
    next_state: np.ndarray,
    action: int,
    reward: float,
    next_action: int,
    ending: int,
    gamma: float,
) -> float:
    agent, (encoder, here, there) = opened(learner), opened(reader)
    if not (fill(encoder, state, here) and fill(encoder, next_state, there)):
        return np.nan
    return agent.transition(here.held(), action, reward, there.held(), next_action, ending, gamma)


def _appraise(learner: Parcel, reader: Parcel, state: np.ndarray) -> bool:
    agent, (encoder, here, _) = opened(learner), opened(reader)
    return fill(encoder, state, here) and agent.appraise(here.held())


def _appraise_rows(agent: Agent, rows: SparseRows, values: np.ndarray) -> None:
    for t in range(rows.n_rows()):
        for action in range(values.shape[1]):
            values[t, action] = agent.action_value(rows.row(t), action)


def _forget(agent: Agent) -> None:
    agent.forget()
