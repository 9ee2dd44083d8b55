"""What `TD` and the control learners share: an agent, which `train` can drive."""

from math import isfinite
from typing import Any

import numpy as np

from egd import _checks
from egd._compile.parcel import Parcel, opened
from egd._features.reader import fill
from egd._rl.agent import SAMPLED, Agent, Settings
from egd._rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED
from egd._rl.learner import CriticLearner
from egd._updaters.base import Updater


class AgentLearner(CriticLearner):
    """Base of the learners that have one reward."""

    _agent: Agent

    def __init__(
        self,
        features: Any,
        actions: tuple[int, ...],
        updater: Updater,
        *,
        bootstrap: int = SAMPLED,
        epsilon: float = 0.0,
        clear_other_actions: bool = False,
        **settings: Any,
    ) -> None:
        policy = Settings(
            0,
            _checks.number(epsilon, "epsilon", 0, 1),
            bootstrap,
            _checks.flag(clear_other_actions, "clear_other_actions"),
        )
        count = actions[0] if actions else 1
        _checks.fits_in_memory(count, 24, "the table of actions")
        values, allowed, old_values = np.zeros(count), np.ones(count, bool), np.zeros(count)
        self._agent = Agent(None, policy, values, allowed, old_values)  # type: ignore[arg-type]
        super().__init__(features, actions, updater, **settings)
        self._set_policy(n_features=self._reader.n_features)

    @property
    def reward_rate(self) -> float:
        """The learned reward a step, which is 0 without ``average_reward``. It can be assigned."""
        return self._critic.carried["reward_rate"].item()

    @reward_rate.setter
    def reward_rate(self, reward_rate: float) -> None:
        if not self._critic.options.average_reward:
            raise AttributeError("reward_rate is not used without average_reward=True")
        with self._lock:
            self._critic.carried["reward_rate"] = _checks.number(reward_rate, "reward_rate")

    def _set_policy(self, **changes: Any) -> None:
        with self._lock:
            self._agent = self._agent._replace(settings=self._agent.settings._replace(**changes))
            self._kernels.refill(self._agent)

    def _contents(self) -> Agent:
        self._agent = self._agent._replace(critic=self._critic)
        return self._agent

    def _learn(
        self,
        state: Any,
        action: int,
        reward: Any,
        next_state: Any,
        next_action: int,
        ending: int,
        gamma: float | None,
        rho: float,
    ) -> float:
        if not (isinstance(reward, float) and isfinite(reward)):
            reward = _checks.number(reward, "reward")
        gamma = OWN_GAMMA if gamma is None else self._undiscounted(self._shares(gamma, "gamma"))
        ended = ending == TERMINATED
        return self._take(
            _transition, state, next_state, ended, action, reward, next_action, ending, gamma, rho
        )

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"old_values": self._agent.old_values}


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
    rho: float,
) -> float:
    agent, (encoder, here, there) = opened(learner), opened(reader)
    if not (fill(encoder, state, here) and fill(encoder, next_state, there)):
        return np.nan
    row, next_row = here.held(), there.held()
    return agent.transition(row, action, reward, next_row, next_action, ending, gamma, rho)
