"""`evaluate` on an environment that training also uses, with no effect on the training."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from egd._rl.compiled_env import CompiledEnv

_MOST_PARTS = 200  # of an environment, among which its random generators are looked for
# For the id of each environment that is in training: whether an episode is under way.
_in_training: dict[int, Callable[[], bool]] = {}


@contextlib.contextmanager
def training_on(env: Any, in_episode: Callable[[], bool]) -> Iterator[None]:
    key = id(_unwrapped(env))
    _in_training[key] = in_episode
    try:
        yield
    finally:
        _in_training.pop(key, None)


@contextlib.contextmanager
def borrowed(env: Any, seeding: bool) -> Iterator[Any]:
    """Yield ``env``, or a copy if training is in mid-episode, and undo a seeding afterwards."""
    in_episode = _in_training.get(id(_unwrapped(env)))
    with contextlib.ExitStack() as stack:
        if seeding and in_episode:  # an older environment seeds the global generators
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if in_episode and in_episode():
            env = _copied(env)
        elif seeding:
            _save_generators(env, stack)
        yield env


def _unwrapped(env: Any) -> Any:
    env = getattr(env, "unwrapped", env)
    inner = getattr(env, "__dict__", {}).get("env")
    return _unwrapped(inner) if hasattr(inner, "step") and inner is not env else env


def _copied(env: Any) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise ValueError(
            "env is in the middle of a training episode, and cannot be copied: give evaluate an "
            "environment of its own"
        ) from error


def _save_generators(env: Any, stack: contextlib.ExitStack) -> None:
    """Have ``stack`` put back the generators of ``env``, its wrappers and its other parts."""
    parts, seen = [env], {id(env)}
    for part in parts:  # which grows
        attributes = getattr(part, "__dict__", {})
        if isinstance(part, CompiledEnv) and part._used:
            stack.callback(np.copyto, part._rng, part._rng.copy())
        for name, value in list(attributes.items()):
            if isinstance(value, np.random.Generator):
                stack.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif isinstance(value, np.random.RandomState):
                stack.callback(value.set_state, value.get_state())
            elif type(value) is random.Random:
                stack.callback(value.setstate, value.getstate())
            elif name != "_np_random_seed":  # Gymnasium's note of what seeded its generator
                is_part = hasattr(value, "__dict__") and not isinstance(value, type | ModuleType)
                if is_part and id(value) not in seen and len(parts) < _MOST_PARTS:
                    parts.append(value)
                    seen.add(id(value))
                continue
            stack.callback(attributes.__setitem__, name, value)
