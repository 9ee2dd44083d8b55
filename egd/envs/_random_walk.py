"""The paper's continuous random walk."""

from egd._random import uniform
from egd._types import Floats, Integers, Settings
from egd.rl.compiled_env import CompiledEnv


def _reset(state: Floats, rng: Integers) -> None:
    state[0] = 0.5


def _step(state: Floats, action: int, rng: Integers) -> tuple[float, bool]:
    position = state[0] + uniform(rng, -0.2, 0.2)
    state[0] = min(max(position, 0.0), 1.0)
    return 1.0 if position >= 1.0 else 0.0, not 0.0 < position < 1.0


class RandomWalk(CompiledEnv):
    """Walk from 0.5 by steps from U[-0.2, 0.2] until leaving (0, 1).

    The reward is 1 for leaving to the right, and 0 otherwise. There is nothing to choose, so `TD`
    needs no policy.

    Attributes
    ----------
    low, high : ndarray
        The bounds of the state, which has length 1.
    n_actions : int
        1.
    """

    def __init__(self) -> None:
        super().__init__(_reset, _step, low=[0.0], high=[1.0], n_actions=1)

    def step(self, action: int | None = None) -> tuple[Floats, float, bool, bool, Settings]:
        """Take a random step, and return ``(observation, reward, terminated, truncated, info)``."""
        return super().step(0 if action is None else action)
