"""Compiled environments for the actor-critic's benchmark.

Those named after Gymnasium's follow the same equations, which `check_against_gymnasium` verifies.
"""

import functools
import math

import gymnasium
import numpy as np

from benchmarks.tasks.control import HIDDEN
from egd.envs import CompiledEnv, uniform


@functools.cache
def pendulum() -> CompiledEnv:
    """Pendulum-v1."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        angle = uniform(rng, -math.pi, math.pi)
        state[0], state[1], state[2] = math.cos(angle), math.sin(angle), uniform(rng, -1.0, 1.0)

    def step(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
        angle, torque = math.atan2(state[1], state[0]), action[0]
        cost = angle**2 + 0.1 * state[2] ** 2 + 0.001 * torque**2
        state[2] = min(max(state[2] + 0.05 * (15 * state[1] + 3 * torque), -8.0), 8.0)
        angle += 0.05 * state[2]
        state[0], state[1] = math.cos(angle), math.sin(angle)
        return -cost, False

    return CompiledEnv(reset, step, low=[-1, -1, -8], high=[1, 1, 8], actions=(-2, 2))


@functools.cache
def continuous_car() -> CompiledEnv:
    """MountainCarContinuous-v0."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0], state[1] = uniform(rng, -0.6, -0.4), 0.0

    def step(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
        velocity = state[1] + 0.0015 * action[0] - 0.0025 * math.cos(3 * state[0])
        velocity = min(max(velocity, -0.07), 0.07)
        state[0] = min(max(state[0] + velocity, -1.2), 0.6)
        state[1] = 0.0 if state[0] == -1.2 and velocity < 0 else velocity
        arrived = state[0] >= 0.45 and state[1] >= 0
        return 100.0 * arrived - 0.1 * action[0] ** 2, arrived

    return CompiledEnv(reset, step, low=[-1.2, -0.07], high=[0.6, 0.07], actions=(-1, 1))


@functools.cache
def three_levels(env: CompiledEnv) -> CompiledEnv:
    """Number the least, the middle and the greatest of one continuous action, for `Sarsa`."""
    levels, (reset, inner) = np.linspace(*env.actions, 3), env._functions

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        return inner(state, levels[action].copy(), rng)

    return CompiledEnv(reset, step, low=env.low, high=env.high, n_actions=3)


@functools.cache
def mirrored(env: CompiledEnv) -> CompiledEnv:
    """Reverse the order of the actions, or the sign of continuous ones."""
    last, (reset, inner) = (env.n_actions or 1) - 1, env._functions

    def step(state: np.ndarray, action: int | np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
        return inner(state, last - action, rng)

    return CompiledEnv(reset, step, low=env.low, high=env.high, actions=env.actions)


@functools.cache
def short_corridor() -> CompiledEnv:
    """Sutton and Barto's example 13.1: three cells that look alike, the second reversed.

    The state is one constant feature. Action 0 goes left, and action 1 right.
    """

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0], state[1] = 1.0, 0.0

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        cell = state[1] / HIDDEN
        cell = max(cell + (1 if (action == 1) != (cell == 1) else -1), 0)
        state[1] = cell * HIDDEN
        return -1.0, cell == 3

    return CompiledEnv(reset, step, low=[0, 0], high=[1, 1], n_actions=2)


def check_against_gymnasium() -> None:
    """Raise unless each copy steps as Gymnasium's environment does, from the same states."""
    rng = np.random.default_rng(0)
    for name, copy in ("Pendulum-v1", pendulum()), ("MountainCarContinuous-v0", continuous_car()):
        original = gymnasium.make(name).unwrapped
        original.reset(seed=0)
        np.testing.assert_allclose(copy.high, original.observation_space.high, rtol=1e-6)
        np.testing.assert_equal(
            copy.actions, (original.action_space.low, original.action_space.high)
        )
        state, _ = copy.reset(seed=0)
        for _ in range(1500):
            original.state = state
            if name == "Pendulum-v1":
                original.state = np.array([math.atan2(state[1], state[0]), state[2]])
            # Mostly along the motion, so as to reach the limits of speed and position.
            action = copy.actions[1] * np.copysign(1, state[-1]) * rng.uniform(-0.2, 1)
            expected, expected_reward, ended, *_ = original.step(action)
            state, reward, terminated, *_ = copy.step(action)
            np.testing.assert_allclose([*state, reward], [*expected, expected_reward], atol=1e-5)
            np.testing.assert_equal(terminated, ended, name)
            if terminated:
                state, _ = copy.reset()
