"""An agent joins a critic of action values to a policy. Prediction has a single action."""

from typing import NamedTuple

import numpy as np

from egd._jit import method
from egd.features.rows import SparseRow
from egd.rl import policy
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED, Critic
from egd.rl.steps.base import Choice

SAMPLED, GREEDY, EXPECTED = range(3)  # what a step bootstraps from


class Settings(NamedTuple):
    n_features: int
    epsilon: float
    bootstrap: int
    clear_other_actions: bool


class Agent(NamedTuple):
    critic: Critic
    settings: Settings
    # The rest has one entry for each action.
    values: np.ndarray
    allowed: np.ndarray  # all true, except during a call with a mask
    old_values: np.ndarray  # of the current state before the last step, for dutch traces

    @method
    def appraise(self, row: SparseRow, only: int) -> bool:
        """Fill ``values`` for a state, and say whether they are finite. ``only`` is -1 for all."""
        finite = True
        for action in range(len(self.values)):
            if only < 0 or action == only:
                self.critic.read(row, action * self.settings.n_features, self.values[action:])
                finite &= abs(self.values[action]) < np.inf
        return finite

    @method
    def act(self, row: SparseRow, epsilon: float, rng: np.ndarray) -> int:
        """Return an action, or -1 if a value overflows."""
        if not self.appraise(row, -1):
            return -1
        return policy.epsilon_greedy(self.values, self.allowed, epsilon, rng)

    @method
    def transition(
        self,
        row: SparseRow,
        action: int,
        reward: float,
        next_row: SparseRow,
        next_action: int,
        ending: int,
        gamma: float,
        rho: float,
    ) -> float:
        """Learn from one transition. Return the TD error, or NaN on overflow.

        Unless the bootstrap is sampled, ``next_action`` may be -1 for one that is not known.
        """
        critic, settings, values = self.critic, self.settings, self.values
        now, start = critic.now[0], action * settings.n_features
        now.reward, now.ending, now.gamma, now.rho = reward, ending, gamma, rho
        critic.touch(row, start)
        remembers = critic.options.dutch and len(values) > 1
        if remembers:
            critic.carried[0].next_value = self.old_values[action]
        if ending != TERMINATED:
            sampled = settings.bootstrap == SAMPLED
            self.appraise(next_row, next_action if sampled and not remembers else -1)
            if sampled:
                next_value = values[next_action]
            else:
                epsilon = settings.epsilon if settings.bootstrap == EXPECTED else 0.0
                next_value = policy.expected(values, self.allowed, epsilon)
            critic.next_values[0] = next_value
            if settings.bootstrap == GREEDY and ending == CONTINUING:
                greedy = next_action >= 0 and values[next_action] >= next_value
                now.ending = CONTINUING if greedy else TRUNCATED
            if remembers:
                for other in range(len(values)):
                    self.old_values[other] = values[other] if abs(values[other]) < np.inf else 0.0
        if settings.clear_other_actions:
            for other in range(len(values)):
                if other != action:
                    critic.traces.clear(critic.rule, row, other * settings.n_features)  # type: ignore[attr-defined]
        rate = critic.carried[0].reward_rate
        if not critic.learn(row, start, next_row):
            return np.nan
        if len(values) > 1:
            visit = critic.visit(row, start, 0)
            choice = Choice(
                row,
                action,
                settings.n_features,
                values,
                visit.reward,
                now.discount,
                ending == TERMINATED,
                visit.value,
                now.td_error,
                critic.options.average_reward,
                rate,
            )
            critic.step.review(critic.rule, critic.traces, choice, critic.carried[0])
        return now.td_error
