"""The paper's mountain car."""

import math

from egd._random import uniform
from egd._types import Floats, Integers
from egd.rl.compiled_env import CompiledEnv

_WALL, _GOAL, _TOP_SPEED = -1.2, 0.5, 0.07


def _reset(state: Floats, rng: Integers) -> None:
    state[0] = uniform(rng, _WALL, _GOAL)
    state[1] = uniform(rng, -_TOP_SPEED, _TOP_SPEED)


def _step(state: Floats, action: int, rng: Integers) -> tuple[float, bool]:
    velocity = state[1] + (0.001 * (action - 1) - 0.0025 * math.cos(3.0 * state[0]))
    velocity = min(max(velocity, -_TOP_SPEED), _TOP_SPEED)
    position = state[0] + velocity
    state[0] = min(max(position, _WALL), _GOAL)
    state[1] = velocity if position > _WALL else 0.0
    return -1.0, position >= _GOAL


class MountainCar(CompiledEnv):
    """Drive an underpowered car up a hill, at a reward of -1 a step.

    The state is position, in [-1.2, 0.5], and velocity, in [-0.07, 0.07]. Actions 0, 1 and 2 push
    left, coast and push right. Unlike Gymnasium's ``MountainCar-v0``, this is the paper's task: an
    episode starts anywhere in the state space, and has no time limit.

    Attributes
    ----------
    low, high : ndarray
        The bounds of the state.
    n_actions : int
        3.
    """

    def __init__(self) -> None:
        low, high = [_WALL, -_TOP_SPEED], [_GOAL, _TOP_SPEED]
        super().__init__(_reset, _step, low=low, high=high, n_actions=3)
