"""The episode loop in Python, for any environment and any learner."""

import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step

from egd import _checks
from egd._types import Integers
from egd.rl.acting import ActingLearner
from egd.rl.actions import Action, joined
from egd.rl.borrowing import layers
from egd.rl.control import Control
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED
from egd.rl.episodes import PROGRESS, Log, Plan, play
from egd.rl.observations import Snapshot, kept
from egd.rl.protocols import Env, Observation

Policy: TypeAlias = Callable[[Observation], Action]
Kept: TypeAlias = tuple[Observation, Integers | None]  # an observation and its mask


class PythonRun:
    def __init__(self, env: "CheckedEnv", agent: "Player") -> None:
        self.env, self.agent = env, agent
        self.progress = SimpleNamespace(**dict.fromkeys(PROGRESS.names or (), 0))

    def advance(self, plan: Plan, log: Log, episodes: int, steps: int) -> None:
        play(self.env, self.agent, plan, self.progress, log, episodes, steps)


class CheckedEnv:
    """An `Env` that seeds its first reset, and checks what the one inside returns."""

    def __init__(self, env: Env, seed: int | None, shift: int, copies_actions: bool) -> None:
        """``shift`` is added to each action."""
        self.env, self.seed, self.shift, self.copies_actions = env, seed, shift, copies_actions

    def reset(self, *, seed: int | None = None) -> tuple[Observation, object]:
        seed, self.seed = self.seed, None
        result = self.env.reset() if seed is None else self.env.reset(seed=seed)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"env.reset must return 2 items, as in Gymnasium, got {result!r}")
        return result

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, object]:
        if self.shift:
            action = action + self.shift
        elif self.copies_actions and type(action) is ndarray:  # it may change what it is given
            action = action.copy()
        result = self.env.step(action)
        if not isinstance(result, (tuple, list)) or len(result) != 5:
            raise TypeError(f"env.step must return 5 items, as in Gymnasium, got {result!r}")
        if type(result[1]) is float and math.isfinite(result[1]):
            return result
        return result[0], _checks.number(result[1], "reward"), result[2], result[3], result[4]


class Player:
    """An `Agent` that calls a learner's public methods, which a subclass may have overridden."""

    def __init__(
        self,
        learner: Any,  # noqa: ANN401
        *,
        policy: Policy | None,
        greedy_rng: Integers | None,
        masks_of: Env | None,
    ) -> None:
        """A `TD` learner follows ``policy``. With ``greedy_rng`` for ties, an agent is greedy."""
        self.learner, self.policy = learner, policy
        self.greedy_rng, self.masks_of = greedy_rng, masks_of
        self.values_actions = isinstance(learner, Control)
        self.acts = isinstance(learner, ActingLearner)

    def observe(self, observation: tuple[Observation, object], ending: int) -> Kept:
        mask = None if self.masks_of is None else _mask(self.masks_of, *observation, ending)
        return kept(observation[0]), mask

    def act(self, state: Kept) -> Action:
        observation, mask = state
        if type(observation) is Snapshot:
            observation = observation.original
        if self.policy is not None:
            return self.policy(observation)
        if self.greedy_rng is not None:
            return self.learner._act(observation, mask, False, self.greedy_rng)
        if mask is None:
            return self.learner.act(observation)
        return self.learner.act(observation, mask=mask)

    def learn(
        self,
        state: Kept,
        action: Action,
        reward: float,
        next_state: Kept,
        next_action: Action,
        ending: int,
    ) -> None:
        (here, mask), (there, next_mask) = state, next_state
        if type(here) is Snapshot:
            here = here.as_it_was()
        if type(there) is Snapshot:
            there = there.original
        options: dict[str, object] = {
            "terminated": ending == TERMINATED,
            "truncated": ending == TRUNCATED,
        }
        if self.values_actions:
            if ending == TERMINATED:
                next_action = None
            elif next_mask is not None:
                options["next_mask"] = next_mask
            self.learner.learn(here, action, reward, there, next_action, **options)
        elif self.acts:
            if mask is not None:
                options["mask"] = mask
            self.learner.learn(here, action, reward, there, **options)
        else:
            self.learner.learn(here, reward, there, **options)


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
    if mask is not None:
        raise ValueError("the action mask of env allows no action, but its episode has not ended")
    raise ValueError(
        'action_masks=True needs info["action_mask"] from reset and step, an observation '
        f'with an "action_mask", or env.action_masks(); got info {info!r}'
    )
