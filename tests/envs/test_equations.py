"""The built-in environments against their equations."""

import numpy as np
import pytest
import reference
from pairs import assert_close, assert_identical
from scipy import stats

from egd.envs import MountainCar, RandomWalk


def is_uniform(sample, low, high):
    inside = low <= np.min(sample) and np.max(sample) <= high
    return inside and stats.kstest(sample, stats.uniform(low, high - low).cdf).pvalue > 0.001


def test_the_mountain_car_follows_its_equations():
    rng, env, visited = np.random.default_rng(0), MountainCar(), []
    for seed in range(150):
        state, terminated = env.reset(seed=seed)[0], False
        while not terminated:
            action = rng.integers(3) if rng.random() < 0.3 else 2 * int(state[1] > 0)
            position, velocity = reference.mountain_car(*state, action)
            state, reward, terminated, truncated, info = env.step(action)
            assert (reward, terminated, truncated, info) == (-1, position >= 0.5, False, {})
            visited.append([state, (min(position, 0.5), velocity)])
    actual, expected = np.swapaxes(visited, 0, 1)
    assert_close(actual, expected)
    assert_identical([actual.min(axis=0), actual.max(axis=0)], [env.low, env.high])
    assert_identical([env.low, env.high], [[-1.2, -0.07], [0.5, 0.07]])
    assert env.n_actions == 3


def test_the_mountain_car_starts_anywhere():
    env = MountainCar()
    starts = np.array([env.reset(seed=None if t else 0)[0] for t in range(2000)])
    assert is_uniform(starts[:, 0], -1.2, 0.5) and is_uniform(starts[:, 1], -0.07, 0.07)
    assert abs(np.corrcoef(starts.T)[0, 1]) < 0.1


def test_the_random_walk_follows_its_equations():
    env, moves, rewards = RandomWalk(), [], []
    for episode in range(400):
        (state,), _ = env.reset(seed=None if episode else 0)
        assert state == 0.5
        terminated = False
        while not terminated:
            (after,), reward, terminated, truncated, _ = env.step(0)
            assert (reward, terminated, truncated) == (after >= 1, not 0 < after < 1, False)
            if 0.2 < state < 0.8:
                moves.append(after - state)
            state = after
        rewards.append(reward)
    assert is_uniform(moves, -0.2, 0.2)
    assert np.mean(rewards) == pytest.approx(0.5, abs=0.08)
    assert (env.low, env.high, env.n_actions) == (0, 1, 1)


@pytest.mark.parametrize("kind", [MountainCar, RandomWalk])
def test_a_seed_repeats_a_run_and_observations_are_the_callers_own(kind):
    def run(seed, scribble=False):
        env = kind()
        first = env.reset(seed=seed)[0]
        if scribble:
            first[:] = 0.25
        return env.step(0)[0].tolist()

    assert run(0) == run(0, scribble=True) != run(1)
    assert repr(kind()) == f"{kind.__name__}()"


def test_a_step_needs_an_episode_and_a_valid_action():
    env = MountainCar()
    with pytest.raises(RuntimeError, match="reset"):
        env.step(0)
    env.reset()
    for action, error in [(3, IndexError), (-1, IndexError), (0.5, TypeError)]:
        with pytest.raises(error, match="action"):
            env.step(action)
