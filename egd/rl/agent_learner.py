"""What `TD` and the control learners share: an agent, which `train` can drive."""

from math import isfinite
from typing import Any

import numpy as np

from egd import _checks
from egd._intrinsics import flush_denormals, restore_denormals
from egd._compile.parcel import Parcel, opened
from egd.features.reader import fill
from egd.rl.agent import SAMPLED, Agent, Settings
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED
from egd.rl.learner import CriticLearner
from egd.updaters.base import Updater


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
        _checks.fits_in_memory(count, 24, "the table of actions", "use fewer actions")
        values, allowed, old_values = np.zeros(count), np.ones(count, bool), np.zeros(count)
        self._agent = Agent(None, policy, values, allowed, old_values)  # type: ignore[arg-type]
        super().__init__(features, actions, updater, **settings)
        self._set_policy(n_features=self._reader.n_features)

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
        """Return the TD error, or infinity if the step was learned but broke the path."""
        if not (isinstance(reward, float) and isfinite(reward)):
            reward = _checks.number(reward, "reward")
        gamma = (
            OWN_GAMMA if gamma is None else self._undiscounted(self._numbers(gamma, "gamma", 0, 1))
        )
        ended = ending == TERMINATED
        return self._take(
            _transition, state, next_state, ended, action, reward, next_action, ending, gamma, rho
        )

    def _off_path(self) -> float:
        """Warn of the step for which `_learn` returned infinity, and return its TD error."""
        self._critic.path.warn()
        return self._critic.now["td_error"].item()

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
    mode, error = flush_denormals(), np.nan
    if fill(encoder, state, here) and fill(encoder, next_state, there):
        row, next_row = here.held(), there.held()
        error = agent.transition(row, action, reward, next_row, next_action, ending, gamma, rho)
        if error == error and agent.critic.path.follow(row, next_row, agent.critic.now):
            error = np.inf
    restore_denormals(mode)
    return error
