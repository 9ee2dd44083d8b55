"""The observations of an environment, sampled at random and laid out as vectors."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from egd import _checks
from egd._types import Floats
from egd.features.arrays import as_vector
from egd.features.random_tiles.drawing import Column
from egd.features.spaces import Space, parts_of

Env: TypeAlias = Any  # anything with Gymnasium's ``reset`` and ``step``
Path: TypeAlias = tuple[str | int, ...]  # the keys that lead to an array in an observation
Piece: TypeAlias = tuple[Path, int, str]  # such an array's path, length and kind of column


def sample(env: Env, steps: int, rng: np.random.Generator) -> tuple[list[Piece], list[Column]]:
    """Act at random, and return the pieces and the columns of what was observed."""
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise TypeError(f"env must have Gymnasium's reset and step, got {env!r}")
    observation, info = env.reset(seed=int(rng.integers(2**32)))
    space = getattr(env, "observation_space", None)
    whole: Piece = (), np.size(observation) if space is None else 0, "number"
    pieces = [whole] if space is None else list(_pieces(space, ()))
    act, rows = _random_policy(env, rng), []
    for step in range(steps):
        name = f"observation {step}"
        rows.append(_checks.floats(flattened(observation, pieces, name), name))
        holders = (item for item in (info, observation) if isinstance(item, Mapping))
        mask = next((item["action_mask"] for item in holders if "action_mask" in item), None)
        observation, _, terminated, truncated, info = env.step(act(mask))
        if terminated or truncated:
            observation, info = env.reset()
    axes = [(_name(path, d, length), kind) for path, length, kind in pieces for d in range(length)]
    return pieces, [Column.of(*axis, own) for axis, own in zip(axes, np.array(rows).T, strict=True)]


def flattened(observation: object, pieces: Sequence[Piece], name: str) -> Floats:
    vectors = []
    for path, length, _ in pieces:
        try:
            part: Any = functools.reduce(operator.getitem, path, observation)  # type: ignore[arg-type]
        except (LookupError, TypeError) as error:
            raise ValueError(f"{name} has no part {list(path)}: {error!r}") from error
        label = name + "".join(f"[{key!r}]" for key in path)
        vectors.append(as_vector(np.ravel(part) if np.ndim(part) > 1 else part, label, length))
    return np.concatenate(vectors)


def _pieces(space: Space, path: Path) -> Iterator[Piece]:
    if any(hasattr(space, name) for name in ("low", "n", "nvec")):
        yield path, math.prod(space.shape), "number" if hasattr(space, "low") else "category"
    elif not parts_of(space):
        raise TypeError(f"observations must be a Box, discrete, a Dict or a Tuple, got {space!r}")
    for key, part in parts_of(space).items():
        yield from _pieces(part, (*path, key))


def _name(path: Path, d: int, length: int) -> str | int:
    """Name a dimension, as ``"arm.angle[2]"``. A plain vector's are numbered."""
    return ".".join(map(str, path)) + f"[{d}]" * (length > 1) if path else d


def _random_policy(env: Env, rng: np.random.Generator) -> Callable[[Any], object]:
    """Return a function from a mask, or None, to an action."""
    if hasattr(env, "action_space"):
        space = copy.deepcopy(env.action_space)  # the user's own keeps its random stream
        space.seed(int(rng.integers(2**32)))
        return lambda mask: space.sample(np.int8(mask) if np.ndim(mask) == 1 else None)
    actions = getattr(env, "actions", None) or getattr(env, "n_actions", None)
    if actions is None:
        raise TypeError(f"env must have an action_space, or n_actions, to act at random: {env!r}")
    if isinstance(actions, tuple):
        return lambda _: rng.uniform(*actions)
    return lambda mask: int(rng.choice(actions if mask is None else np.flatnonzero(mask)))
