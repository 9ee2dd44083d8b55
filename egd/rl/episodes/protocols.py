"""What `train` and `evaluate` ask of an environment and of an agent."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from egd.rl.actions import Action

Observation: TypeAlias = Any  # whatever an environment shows, and the learner's features read
Policy: TypeAlias = Callable[[Observation], Action]


class Env(Protocol):
    """An environment in Gymnasium's style. If it has an ``action_space``, that is checked."""

    def reset(self, *, seed: int | None = None) -> tuple[Observation, object]:
        """Start an episode, and return ``(observation, info)``."""

    def step(self, action: Action, /) -> tuple[Observation, object, bool, bool, object]:
        """Take an action, and return ``(observation, reward, terminated, truncated, info)``."""


class Agent(Protocol):
    """A learner that chooses its own actions. A subclass may override either method."""

    learn: Callable[..., float]  # from a transition, with the next action if the method uses it

    def act(self, state: Observation, mask: ArrayLike | None = None) -> Action:
        """Choose an action."""
