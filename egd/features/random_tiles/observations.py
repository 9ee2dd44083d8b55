"""The observations of an environment, sampled at random and laid out as vectors."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from egd._types import Floats
from egd.features.arrays import as_vector
from egd.features.boxes import Space, tuple_parts


class Piece(NamedTuple):
    """One array or number in an observation."""

    path: tuple[str | int, ...]  # the keys that lead to it
    length: int
    is_discrete: bool

    def names(self) -> list[str | int]:
        """Name each of its dimensions, as ``"arm.angle[2]"``. A plain vector's are numbered."""
        name = ".".join(map(str, self.path))
        if not name:
            return list(range(self.length))
        return [f"{name}[{d}]" for d in range(self.length)] if self.length > 1 else [name]


def pieces_of(space: Space, path: tuple[str | int, ...] = ()) -> Iterator[Piece]:
    inner = getattr(space, "spaces", None)
    if isinstance(inner, Mapping) or tuple_parts(space):
        for key, part in inner.items() if isinstance(inner, Mapping) else enumerate(inner or ()):
            yield from pieces_of(part, (*path, key))
    elif any(hasattr(space, name) for name in ("low", "n", "nvec")):
        yield Piece(path, math.prod(space.shape), not hasattr(space, "low"))
    else:
        raise TypeError(f"observations must be a Box, discrete, a Dict or a Tuple, got {space!r}")


def flattened(observation: object, pieces: Sequence[Piece], name: str) -> Floats:
    vectors = []
    for path, length, _ in pieces:
        part: Any = observation
        try:
            for key in path:
                part = part[key]
        except (LookupError, TypeError) as error:
            raise ValueError(f"{name} has no part {list(path)}: {error!r}") from error
        label = name + "".join(f"[{key!r}]" for key in path)
        vectors.append(as_vector(np.ravel(part) if np.ndim(part) > 1 else part, label, length))
    return np.concatenate(vectors)


def sample(env: Any, steps: int, rng: np.random.Generator) -> tuple[list[Piece], Floats]:  # noqa: ANN401
    """Act at random, and return what was observed, one row for each step."""
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise TypeError(f"env must have Gymnasium's reset and step, got {env!r}")
    observation, info = env.reset(seed=int(rng.integers(2**32)))
    if hasattr(env, "observation_space"):
        pieces = list(pieces_of(env.observation_space))
    else:
        pieces = [Piece((), np.size(observation), False)]
    act, rows = _random_policy(env, rng), []
    first_action = getattr(getattr(env, "action_space", None), "start", 0)
    for step in range(steps):
        rows.append(flattened(observation, pieces, f"observation {step}"))
        holders = (item for item in (info, observation) if isinstance(item, Mapping))
        mask = next((item["action_mask"] for item in holders if "action_mask" in item), None)
        action = act()
        if mask is not None and np.ndim(action) == 0:
            action = first_action + int(rng.choice(np.flatnonzero(mask)))
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            observation, info = env.reset()
    return pieces, np.array(rows)


def _random_policy(env: Any, rng: np.random.Generator) -> Callable[[], object]:  # noqa: ANN401
    if hasattr(env, "action_space"):
        space = copy.deepcopy(env.action_space)  # the user's own keeps its random stream
        space.seed(int(rng.integers(2**32)))
        return space.sample
    actions = getattr(env, "actions", None) or getattr(env, "n_actions", None)
    if actions is None:
        raise TypeError(f"env must have an action_space, or n_actions, to act at random: {env!r}")
    if isinstance(actions, tuple):
        return lambda: rng.uniform(*actions)
    return lambda: int(rng.integers(actions))
