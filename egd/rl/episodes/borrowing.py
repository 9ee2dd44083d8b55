"""`evaluate` on an environment that training also uses, with no effect on the training."""

import contextlib
import copy
import itertools
import random
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from egd.features.names import warn
from egd.rl.compiled_env import CompiledEnv

Part: TypeAlias = Any  # an environment, a wrapper, or an object that one of them holds

_MOST_PARTS = 200  # of an environment, among which its random generators are looked for
# For the id of each environment that is in training: whether an episode is under way.
_in_training: dict[int, Callable[[], bool]] = {}
# Gymnasium's normalising wrappers whose statistics an agent has been trained with.
_trained: weakref.WeakValueDictionary[int, Part] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def training_on(env: Part, in_episode: Callable[[], bool]) -> Iterator[None]:
    key = id(_unwrapped(env))
    _trained.update({id(wrapper): wrapper for wrapper in _normalizers(env)})
    _in_training[key] = in_episode
    try:
        yield
    finally:
        _in_training.pop(key, None)


@contextlib.contextmanager
def borrowed(env: Part, seeding: bool) -> Iterator[Part]:
    """Yield ``env``, or a copy if training is in mid-episode, and undo a seeding afterwards."""
    in_episode = _in_training.get(id(_unwrapped(env)))
    with contextlib.ExitStack() as stack:
        if seeding and in_episode:  # an older environment seeds the global generators
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        trained = [id(wrapper) in _trained for wrapper in _normalizers(env)]
        if in_episode and in_episode():
            env = _copied(env)
        elif seeding:
            _save_generators(env, stack)
        for wrapper in itertools.compress(_normalizers(env), trained):
            stack.callback(vars(wrapper).update, dict(vars(wrapper)))  # with its running return
            wrapper.update_running_mean = False
        yield env


def layers(env: Part) -> Iterator[Part]:
    """Yield an environment and each that it wraps, from the outside in."""
    yield env
    inner = getattr(env, "__dict__", {}).get("env")
    if hasattr(inner, "step") and inner is not env:
        yield from layers(inner)


def _unwrapped(env: Part) -> Part:
    *_, inner = layers(env)
    return getattr(inner, "unwrapped", inner)


def _normalizers(env: Part) -> list[Part]:
    return [layer for layer in layers(env) if hasattr(type(layer), "update_running_mean")]


def _copied(env: Part) -> Part:
    # Gymnasium's EzPickle would build these afresh, and lose whatever has been set since.
    rebuilt = [part for part in _parts(env) if "_ezpickle_args" in vars(part)]
    if rebuilt:
        with contextlib.suppress(Exception):
            twins: dict[int, Part] = {id(part): object.__new__(type(part)) for part in rebuilt}
            for part in rebuilt:
                twins[id(part)].__dict__.update(copy.deepcopy(vars(part), twins))
            return copy.deepcopy(env, twins)
        warn(
            "env is in the middle of a training episode, and can only be copied by building it "
            "afresh, which loses any attribute set since: give evaluate an environment of its own"
        )
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise ValueError(
            "env is in the middle of a training episode, and cannot be copied: give evaluate an "
            "environment of its own"
        ) from error


def _parts(env: Part) -> list[Part]:
    """List ``env``, its wrappers and the other objects with attributes that it holds."""
    parts, seen = [env] if hasattr(env, "__dict__") else [], {id(env)}
    for part in parts:  # which grows
        for value in vars(part).values():
            is_part = hasattr(value, "__dict__") and not isinstance(value, type | ModuleType)
            if is_part and id(value) not in seen and len(parts) < _MOST_PARTS:
                parts.append(value)
                seen.add(id(value))
    return parts


def _save_generators(env: Part, stack: contextlib.ExitStack) -> None:
    """Have ``stack`` put back the generators of ``env`` and of its parts."""
    for part in _parts(env):
        if isinstance(part, CompiledEnv) and part._used:
            stack.callback(np.copyto, part._rng, part._rng.copy())
        for name, value in list(vars(part).items()):
            if isinstance(value, np.random.Generator):
                stack.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif isinstance(value, np.random.RandomState):
                stack.callback(value.set_state, value.get_state())
            elif type(value) is random.Random:
                stack.callback(value.setstate, value.getstate())
            elif name != "_np_random_seed":  # Gymnasium's note of what seeded its generator
                continue
            stack.callback(part.__dict__.__setitem__, name, value)
