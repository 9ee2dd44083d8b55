"""What the episode loop calls in Python, for any environment and any learner.

These functions raise their errors, so the status that they return is always `OK`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step

from egd import _checks
from egd._jit import Status
from egd._types import Integers
from egd.rl.actions import Action, joined
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED
from egd.rl.episodes.borrowing import layers
from egd.rl.episodes.observations import Observation, Watched, kept

OK = Status.OK.value  # as a plain integer, which Python compares much faster
Seen: TypeAlias = tuple[Observation, object]  # with the info
State: TypeAlias = tuple[Observation, Integers | None]  # as it is kept, with its mask

_SEQUENCES = tuple, list


class Env(Protocol):
    """An environment in Gymnasium's style. If it has an ``action_space``, that is checked."""

    def reset(self, *, seed: int | None = None) -> Seen:
        """Start an episode, and return ``(observation, info)``."""

    def step(self, action: Action, /) -> tuple[Observation, object, bool, bool, object]:
        """Take an action, and return ``(observation, reward, terminated, truncated, info)``."""


class Agent(Protocol):
    """One of the library's learners that choose actions. A subclass may override either method."""

    @property
    def act(self) -> Callable[..., Action]:
        """Choose an action for a state."""

    @property
    def learn(self) -> Callable[..., float]:
        """Learn from a transition, with the next action if the method uses it."""


@dataclass
class PythonEnv:
    inner: Env
    seed: int | None  # for the first reset
    shift: int  # to add to each action


@dataclass
class PythonAgent:
    """A learner's own methods, so that a subclass's are not bypassed."""

    choose: Callable[..., Action]
    learn: Callable[..., float]
    takes_action: bool  # whether `learn` does
    takes_next_action: bool
    masks_from: Env | None


def reset(env: PythonEnv) -> Seen:
    seed, env.seed = env.seed, None
    result = env.inner.reset() if seed is None else env.inner.reset(seed=seed)
    if not isinstance(result, _SEQUENCES) or len(result) != 2:
        raise TypeError(f"env.reset must return 2 items, as in Gymnasium, got {result!r}")
    return result


def step(env: PythonEnv, action: Action) -> tuple[Seen, float, int]:
    if type(action) is ndarray:  # an environment may change the array that it is given
        action = action.copy()
    result = env.inner.step(action + env.shift if env.shift else action)
    if not isinstance(result, _SEQUENCES) or len(result) != 5:
        raise TypeError(f"env.step must return 5 items, as in Gymnasium, got {result!r}")
    observation, reward, terminated, truncated, info = result
    if type(reward) is not float or not math.isfinite(reward):
        reward = _checks.number(reward, "reward")
    ending = TERMINATED if terminated else TRUNCATED if truncated else CONTINUING
    return (observation, info), reward, ending


def observe(agent: PythonAgent, seen: Seen, ending: int) -> tuple[int, State]:
    mask = None if agent.masks_from is None else _mask(agent.masks_from, *seen, ending)
    return OK, (kept(seen[0]), mask)


def act(agent: PythonAgent, state: State) -> tuple[int, Action]:
    observation, mask = state
    if type(observation) is Watched:
        observation = observation.original
    return OK, agent.choose(observation) if mask is None else agent.choose(observation, mask=mask)


def learn(
    agent: PythonAgent,
    state: State,
    action: Action,
    reward: float,
    next_state: State,
    next_action: Action,
    ending: int,
) -> int:
    (here, mask), (there, next_mask) = state, next_state
    if type(here) is Watched:
        here = here.as_it_was()
    if type(there) is Watched:
        there = there.original
    ends = {"terminated": ending == TERMINATED, "truncated": ending == TRUNCATED}
    if agent.takes_next_action and ending == TERMINATED:
        agent.learn(here, action, reward, there, None, **ends)
    elif agent.takes_next_action:
        options = ends if next_mask is None else ends | {"next_mask": next_mask}
        agent.learn(here, action, reward, there, next_action, **options)
    elif agent.takes_action:
        agent.learn(here, action, reward, there, **ends if mask is None else ends | {"mask": mask})
    else:
        agent.learn(here, reward, there, **ends)
    return OK


def _mask(env: Env, observation: Observation, info: object, ending: int) -> Integers | None:
    """Return a copy of the latest action mask. Where an episode ends, there need not be one."""
    mask = info.get("action_mask") if hasattr(info, "get") else None
    if mask is None and isinstance(observation, Mapping):
        mask = observation.get("action_mask")
    if mask is None:  # Gymnasium's wrappers do not pass a method on
        methods = (getattr(layer, "action_masks", None) for layer in layers(env))
        mask = next((method() for method in methods if callable(method)), None)
    if mask is not None and (mask := np.array(_checks.real_array(joined(mask), "mask"))).any():
        return mask
    if ending != CONTINUING:
        return None
    raise ValueError(
        'action_masks=True needs info["action_mask"], an observation with an "action_mask", or '
        f"env.action_masks(); in mid-episode it is missing or allows no action: got {mask}"
    )
