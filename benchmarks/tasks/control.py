"""Compiled environments for the quality benchmark, whose grids take too many steps for Python.

Those named after Gymnasium's follow the same rules. `check_against_gymnasium` verifies the physics.
"""

import functools
import math

import gymnasium
import numpy as np
from numba import njit

import egd
from egd.envs import CompiledEnv, uniform

# A compiled environment's state is its observation. Scaled by this power of two, which loses no
# digit, a number rides along in a feature vector without any effect on a learner.
HIDDEN = 2.0**-200


@njit
def _drive(position: float, velocity: float, action: int) -> tuple[float, float]:
    velocity += 0.001 * (action - 1) - 0.0025 * math.cos(3 * position)
    velocity = min(max(velocity, -0.07), 0.07)
    position += velocity
    return (position, velocity) if position > -1.2 else (-1.2, 0.0)


@functools.cache
def paper_car(reward: float, prize: float = 0.0) -> CompiledEnv:
    """The paper's mountain car, with another reward for each step, and a prize at the goal."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0], state[1] = uniform(rng, -1.2, 0.5), uniform(rng, -0.07, 0.07)

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        state[0], state[1] = _drive(state[0], state[1], action)
        return reward + prize * (state[0] >= 0.5), state[0] >= 0.5

    return CompiledEnv(reset, step, low=[-1.2, -0.07], high=[0.5, 0.07], n_actions=3)


@functools.cache
def distracted_car(distractors: int = 100, tilings: int = 5) -> CompiledEnv:
    """The paper's mountain car as a feature vector: tilings of 9 x 9, then random signs."""
    tiles = tilings * 81
    offsets = np.random.default_rng(0).random((tilings, 2))

    @njit
    def show(state: np.ndarray, position: float, velocity: float, rng: np.ndarray) -> None:
        state[:tiles] = 0.0
        for tiling in range(tilings):
            row = int(8 * (min(position, 0.5) + 1.2) / 1.7 + offsets[tiling, 0])
            column = int(8 * (velocity + 0.07) / 0.14 + offsets[tiling, 1])
            state[81 * tiling + 9 * row + column] = 1.0
        for i in range(tiles, tiles + distractors):
            state[i] = math.copysign(1.0, uniform(rng, -1.0, 1.0))
        state[-2], state[-1] = position * HIDDEN, velocity * HIDDEN

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        show(state, uniform(rng, -1.2, 0.5), uniform(rng, -0.07, 0.07), rng)

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        position, velocity = _drive(state[-2] / HIDDEN, state[-1] / HIDDEN, action)
        show(state, position, velocity, rng)
        return -1.0, position >= 0.5

    ones = np.ones(tiles + distractors + 2)
    return CompiledEnv(reset, step, low=-ones, high=ones, n_actions=3)


@functools.cache
def mountain_car_v0() -> CompiledEnv:
    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0], state[1] = uniform(rng, -0.6, -0.4), 0.0

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        state[0], state[1] = _drive(state[0], state[1], action)
        return -1.0, state[0] >= 0.5

    return CompiledEnv(reset, step, low=[-1.2, -0.07], high=[0.6, 0.07], n_actions=3)


@functools.cache
def cart_pole() -> CompiledEnv:
    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        for i in range(4):
            state[i] = uniform(rng, -0.05, 0.05)

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        cos, sin = math.cos(state[2]), math.sin(state[2])
        push = (20.0 * action - 10.0 + 0.05 * state[3] ** 2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        for i, rate in enumerate((state[1], push - 0.05 * turn * cos / 1.1, state[3], turn)):
            state[i] += 0.02 * rate
        return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > math.radians(12)

    high = np.array([2.4, 3.0, 0.21, 3.5])
    return CompiledEnv(reset, step, low=-high, high=high, n_actions=2)


@njit
def _swing(joints: np.ndarray, torque: float) -> np.ndarray:
    """Return the rates of change of an acrobot's two angles and two angular velocities."""
    upper, lower, upper_speed, lower_speed = joints
    inertia, coupling = 3.5 + math.cos(lower), 1.25 + 0.5 * math.cos(lower)
    bend, sag = 0.5 * math.sin(lower), 4.9 * math.sin(upper + lower)
    load = 14.7 * math.sin(upper) + sag - bend * lower_speed * (lower_speed + 2 * upper_speed)
    lower_rate = torque + coupling / inertia * load - bend * upper_speed**2 - sag
    lower_rate /= 1.25 - coupling**2 / inertia
    upper_rate = -(coupling * lower_rate + load) / inertia
    return np.array([upper_speed, lower_speed, upper_rate, lower_rate])


@functools.cache
def acrobot() -> CompiledEnv:
    high = np.array([1, 1, 1, 1, 4 * math.pi, 9 * math.pi])

    @njit
    def show(state: np.ndarray, joints: np.ndarray) -> None:
        for i in range(2):
            state[2 * i], state[2 * i + 1] = math.cos(joints[i]), math.sin(joints[i])
            state[4 + i] = min(max(joints[2 + i], -high[4 + i]), high[4 + i])

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        show(state, np.array([uniform(rng, -0.1, 0.1) for _ in range(4)]))

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        upper, lower = math.atan2(state[1], state[0]), math.atan2(state[3], state[2])
        joints, torque = np.array([upper, lower, state[4], state[5]]), action - 1.0
        a = _swing(joints, torque)  # one Runge-Kutta step of 0.2 s
        b = _swing(joints + 0.1 * a, torque)
        c = _swing(joints + 0.1 * b, torque)
        joints += 0.2 / 6 * (a + 2 * b + 2 * c + _swing(joints + 0.2 * c, torque))
        show(state, joints)
        raised = math.cos(joints[0]) + math.cos(joints[0] + joints[1]) < -1.0
        return 0.0 if raised else -1.0, raised

    return CompiledEnv(reset, step, low=-high, high=high, n_actions=3)


@functools.cache
def puddle_world() -> CompiledEnv:
    """Reach the far corner of a square by noisy steps, around two costly puddles."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0], state[1] = uniform(rng, 0.0, 0.9), uniform(rng, 0.0, 0.9)

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        state[action // 2] += 0.05 if action % 2 else -0.05
        for i in range(2):
            state[i] = min(max(state[i] + uniform(rng, -0.02, 0.02), 0.0), 1.0)
        x, y = state
        flat = math.hypot(x - min(max(x, 0.1), 0.45), y - 0.75)
        upright = math.hypot(x - 0.45, y - min(max(y, 0.4), 0.8))
        return -1.0 - 400 * (max(0.1 - flat, 0.0) + max(0.1 - upright, 0.0)), x + y > 1.9

    return CompiledEnv(reset, step, low=[0, 0], high=[1, 1], n_actions=4)


@functools.cache
def chain_walk(length: int) -> CompiledEnv:
    """Walk at random from the middle of a chain, for -1 at its left end and 1 at its right."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0] = length // 2

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        move = math.copysign(1.0, uniform(rng, -1.0, 1.0))
        state[0] += move
        return (0.0, False) if 0 <= state[0] < length else (move, True)

    return CompiledEnv(reset, step, low=[0], high=[length - 1], n_actions=1)


@functools.cache
def from_table(name: str, **options: bool) -> CompiledEnv:
    """Compile a Gymnasium grid world, whose outcomes are equally likely, from its own table."""
    env = gymnasium.make(name, **options).unwrapped
    table = np.array([[env.P[s][a] * (3 // len(env.P[s][a])) for a in env.P[s]] for s in env.P])
    starts = np.flatnonzero(env.initial_state_distrib)

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0] = starts[int(uniform(rng, 0.0, len(starts)))]

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        _, state[0], reward, terminated = table[int(state[0]), action, int(uniform(rng, 0.0, 3.0))]
        return reward, terminated == 1.0

    return CompiledEnv(reset, step, low=[0], high=[len(table) - 1], n_actions=table.shape[1])


@functools.cache
def blackjack() -> CompiledEnv:
    """Blackjack-v1. The state numbers the hand's total, the dealer's card and a usable ace."""

    @njit
    def hit(total: int, ace: int, rng: np.ndarray) -> tuple[int, int]:
        card = min(int(uniform(rng, 1.0, 14.0)), 10)
        if card == 1 and total <= 10:
            return total + 11, 1
        return (total + card - 10, 0) if ace and total + card > 21 else (total + card, ace)

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        total, ace = hit(0, 0, rng)
        total, ace = hit(total, ace, rng)
        state[0] = 24 * total + 2 * hit(0, 0, rng)[0] + ace

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        total, shown, ace = int(state[0]) // 24, int(state[0]) % 24 // 2, int(state[0]) % 2
        if action:
            total, ace = hit(total, ace, rng)
            state[0] = 24 * min(total, 22) + 2 * shown + ace
            return -1.0 * (total > 21), total > 21
        dealer, ace = shown, int(shown == 11)
        while dealer < 17:
            dealer, ace = hit(dealer, ace, rng)
        return 1.0 if dealer > 21 else float(np.sign(total - dealer)), True

    return CompiledEnv(reset, step, low=[0], high=[24 * 23], n_actions=2)


@functools.cache
def maze(size: int = 15) -> CompiledEnv:
    """Go round two walls to the far corner of a grid, which alone pays."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0] = 0

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        row = min(max(int(state[0]) // size + (action == 0) - (action == 1), 0), size - 1)
        column = min(max(int(state[0]) % size + (action == 2) - (action == 3), 0), size - 1)
        if not ((column == size // 3 and row < size - 3) or (column == 2 * size // 3 and row > 2)):
            state[0] = size * row + column
        return 1.0 * (state[0] == size**2 - 1), state[0] == size**2 - 1

    return CompiledEnv(reset, step, low=[0], high=[size**2 - 1], n_actions=4)


def check_against_gymnasium() -> None:
    """Raise unless each copy steps as Gymnasium's environment does, from the same states."""
    copies = {"MountainCar-v0": mountain_car_v0, "CartPole-v1": cart_pole, "Acrobot-v1": acrobot}
    for name, make in copies.items():
        copy, original = make(), gymnasium.make(name).unwrapped
        agent = egd.Sarsa(egd.TileCoder(copy.low, copy.high, tiles=4), copy.n_actions, seed=0)
        egd.train(agent, copy, 50, max_episode_steps=500, seed=0)  # so that episodes end
        for seed in range(3):
            original.reset(seed=seed)
            state, _ = copy.reset(seed=seed)
            for _ in range(500):
                original.state = state
                if name == "Acrobot-v1":
                    original.state = np.append(np.arctan2(state[1:4:2], state[0:4:2]), state[4:])
                action = agent.act(state)
                expected, expected_reward, ended, *_ = original.step(action)
                state, reward, terminated, *_ = copy.step(action)
                np.testing.assert_allclose(state, expected, atol=1e-5, err_msg=name)
                np.testing.assert_equal((reward, terminated), (expected_reward, ended), name)
                if terminated:
                    break
