"""Whether a learner's actions fit an environment's."""

from typing import Any

import numpy as np

from egd.rl.actions import ContinuousActions, NumberedActions, is_box, is_discrete
from egd.rl.compiled_env import CompiledEnv


def first_action(learner: Any, env: Any, has_policy: bool) -> int:
    """Check that the learner can drive ``env``, and return what to add to a numbered action."""
    if isinstance(env, type) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise TypeError(f"env must be an object with reset and step, got {env!r}")
    if hasattr(env, "num_envs"):
        raise TypeError("env is a vector environment, which is not supported: pass a single one")
    if has_policy:
        return 0
    space: Any = getattr(env, "action_space", None)
    if space is None and isinstance(env, CompiledEnv):
        space = env._continuous
    count = getattr(env, "n_actions", None) if space is None else getattr(space, "n", None)
    own = getattr(learner, "_actions", None)  # only an ActorCritic has them
    if isinstance(own, ContinuousActions):
        if count is not None or not (space is None or is_box(space)):
            raise TypeError(f"the agent's actions are continuous, but env's are {space or count!r}")
        if space is not None:
            _check_bounds(own, space)
        return 0
    if space is not None and not is_discrete(space):
        raise TypeError(
            f"env's actions must be Discrete for this learner, got {space!r}: continuous ones need "
            "an ActorCritic with their bounds, and multiple ones a wrapper that numbers them; a TD "
            "learner can follow a policy="
        )
    if isinstance(own, NumberedActions):
        if count not in (None, own.n):
            raise ValueError(f"actions is {own}, but env has {count} actions")
        return 0 if space is None else int(getattr(space, "start", 0)) - own.start
    if count not in (None, getattr(learner, "n_actions", 1)):
        if hasattr(learner, "n_actions"):
            raise ValueError(f"n_actions is {learner.n_actions}, but env has {count} actions")
        raise ValueError(f"env has {count} actions, so a TD learner needs policy= to choose them")
    return int(getattr(space, "start", 0))


def _check_bounds(own: ContinuousActions, space: Any) -> None:
    if own.shape != (tuple(space.shape) or (1,)):
        raise ValueError(
            f"the agent's actions have shape {own.shape}, but env's have {space.shape}"
        )
    low, high = np.ravel(space.low), np.ravel(space.high)
    if not own.are_within(low, high):
        raise ValueError(
            f"the agent's actions, {own}, go beyond env's, {low.tolist(), high.tolist()}"
        )
