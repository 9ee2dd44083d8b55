"""What the episode loop asks of an environment and of an agent."""

from typing import Any, Protocol, TypeAlias

from egd.rl.actions import Action

Observation: TypeAlias = Any  # whatever an environment shows, and the learner's features read
State: TypeAlias = Any  # what an agent keeps of one


class Env(Protocol):
    """An environment in Gymnasium's style. An ``action_space`` is checked if it has one."""

    def reset(self, *, seed: int | None = None) -> tuple[Observation, Any]:
        """Start an episode, and return ``(observation, info)``."""

    def step(self, action: Action, /) -> tuple[Observation, Any, bool, bool, Any]:
        """Take an action, and return ``(observation, reward, terminated, truncated, info)``."""


class Agent(Protocol):
    """A learner's part in an episode. ``ending`` says whether and how a step ended it."""

    def observe(self, observation: Observation, ending: int) -> State:
        """Return what to keep of an observation, which the environment may later overwrite."""

    def act(self, state: State) -> Action:
        """Choose an action."""

    def learn(
        self,
        state: State,
        action: Action,
        reward: float,
        next_state: State,
        next_action: Action,
        ending: int,
    ) -> None:
        """Learn from a transition."""
