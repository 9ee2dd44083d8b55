"""Under "auto", a greedy agent does not talk itself out of exploring."""

import math

import numpy as np
import pytest
from pairs import assert_close
from reference_td_auto import AutoSarsa

import egd
from egd.envs import CompiledEnv, uniform

CAR = egd.envs.MountainCar()
FOURIER = egd.Fourier(CAR.low, CAR.high)


def follow_reference(steps, reward, ending, sink_at=None, **settings):
    """Act greedily on random dense states, beside the reference, and return that."""
    rng = np.random.default_rng(0)
    states = np.column_stack([np.ones(steps + 1), rng.uniform(-1, 1, (steps + 1, 2))])
    agent = egd.Sarsa(3, 3, egd.GD(), trace="accumulating", seed=0, **settings)
    reference, action = AutoSarsa(3, 3, **settings), 0
    for t in range(steps):
        if t == sink_at:
            reference.td.w[-3] -= 100  # the last action's constant
            agent.weights.value = reference.td.w.reshape(3, 3)
        next_action, terminated = agent.act(states[t + 1]), bool(rng.random() < ending)
        step = states[t], action, reward(states[t], action), states[t + 1], next_action
        assert_close(agent.learn(*step, terminated=terminated), reference.learn(*step, terminated))
        action = next_action
    assert_close(agent.reward_rate, reference.rate)
    return reference


@pytest.mark.parametrize("ending", [0.0, 0.0005])
@pytest.mark.slow
def test_a_stalled_agent_follows_the_documented_equations(ending):
    reference = follow_reference(6000, lambda x, a: -1.0, ending, gamma=0.8)
    assert "stalled" in reference.halved
    assert ending or reference.halved.count("stalled") == 3


def test_an_agent_with_a_value_far_too_low_follows_the_documented_equations():
    reference = follow_reference(1300, lambda x, a: -1.0, 0.2, sink_at=100, gamma=0.8)
    assert set(reference.halved) == {"too low"}


@pytest.mark.parametrize("offset", [-3.0, 3.0])
def test_the_reward_rate_follows_the_documented_equations(offset):
    follow_reference(1500, lambda x, a: offset + a * x[1], 0.0, gamma=1.0, average_reward=True)


def finishes(features, seed, episodes=200, **settings):
    agent = egd.Sarsa(features, 3, seed=seed, **settings)
    return len(egd.train(agent, CAR, episodes, steps=50_000, seed=seed).steps) == episodes


@pytest.mark.slow
def test_discounted_control_on_a_fourier_basis_does_not_stick():
    assert sum(finishes(FOURIER, seed, gamma=0.99) for seed in range(30)) >= 29


def test_a_short_horizon_does_not_stick_on_tiles():
    tiles = egd.TileCoder(CAR.low, CAR.high)
    assert sum(finishes(tiles, seed, gamma=0.9) for seed in range(10)) >= 9


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [1.0, 0.99])
def test_a_long_run_ends_near_its_best(gamma):
    steps = egd.train(
        egd.Sarsa(FOURIER, 3, gamma=gamma, seed=0), CAR, steps=2_000_000, seed=0
    ).steps
    stages = [stage.mean() for stage in np.array_split(steps, 10)]
    assert stages[-1] <= 1.2 * min(stages)


@pytest.mark.parametrize("features", [np.eye(2)[0], np.ones(2)], ids=["table", "shared"])
def test_values_that_are_right_are_left_alone(features):
    agent, seen = egd.Sarsa(2, 2, seed=0), []
    for _ in range(2000):
        action = agent.act(features)
        agent.learn(features, action, -1.0 - action, None, terminated=True)
        seen.append(agent.predict(features)[0])
    np.testing.assert_allclose(seen[100:], -1, rtol=1e-3)


@pytest.mark.parametrize(
    ("size", "other", "expected"), [(8, -1.2, -1.2), (8, -1.5, -0.75), (2, -1.2, -0.6)]
)
def test_values_on_sparse_features_may_overshoot_the_lowest_target(size, other, expected):
    """Tile codes do so all the time. Scaling for that doubles the length of Acrobot's episodes."""
    agent, state = egd.Sarsa(size, 2, seed=0), 1.0 * (np.arange(size) < 2)
    log = [state] * 1000, [0] * 1000, [-1] * 1000, [state] * 1000
    agent.learn_many(*log, terminated=True)
    agent.weights.value = np.outer([-0.5, other / 2], state)
    agent.learn_many(*log, terminated=True)
    assert agent.predict(state) == pytest.approx([-1, expected], rel=1e-3)


def test_weights_that_were_given_are_trusted():
    agent, state = egd.Sarsa(2, 2, seed=0), np.ones(2)
    agent.weights.value = [[-0.5, -0.5], [-500, -500]]
    agent.learn_many([state] * 3000, [0] * 3000, [-1] * 3000, [state] * 3000, terminated=True)
    assert agent.predict(state) == pytest.approx([-1, -1000])


def test_a_log_of_random_actions_keeps_values_at_the_worst_return():
    rng, states = np.random.default_rng(0), np.ones((5000, 2))
    actions, agent = rng.integers(2, size=5001), egd.Sarsa(2, 2, gamma=0.5)
    errors = agent.learn_many(states, actions[:-1], -1.0 - actions[:-1], states, actions[1:])
    assert np.abs(errors[1000:]).max() < 0.6  # of 0.25, from the next action


def _hang(state, rng):
    angle = uniform(rng, -math.pi, math.pi)
    state[0], state[1], state[2] = math.cos(angle), math.sin(angle), uniform(rng, -1.0, 1.0)


def _swing(state, action, rng):
    angle, torque = math.atan2(state[1], state[0]), 2.0 * (action - 1)
    cost = angle**2 + 0.1 * state[2] ** 2 + 0.001 * torque**2
    state[2] = min(max(state[2] + 0.05 * (15 * state[1] + 3 * torque), -8.0), 8.0)
    angle += 0.05 * state[2]
    state[0], state[1] = math.cos(angle), math.sin(angle)
    return -cost, False


PENDULUM = CompiledEnv(_hang, _swing, low=[-1, -1, -8], high=[1, 1, 8], n_actions=3)


def differential_sarsa(seed, steps, **settings):
    tiles = egd.TileCoder(PENDULUM.low, PENDULUM.high)
    agent = egd.Sarsa(tiles, 3, average_reward=True, seed=seed, **settings)
    return agent, egd.train(agent, PENDULUM, steps=steps, window=5000, seed=seed).returns / 5000


@pytest.mark.slow
def test_differential_sarsa_balances_a_pendulum_that_is_never_reset():
    assert sum(differential_sarsa(seed, 50_000)[1][-1] > -1 for seed in range(20)) >= 15


@pytest.mark.slow
def test_differential_values_do_not_drift():
    agent, earned = differential_sarsa(1, 1_000_000, epsilon=0.1)
    assert np.abs(agent.predict([1, 0, 0])).max() < 100
    assert agent.reward_rate == pytest.approx(earned[-10:].mean(), abs=0.2)


@pytest.mark.parametrize("assigned", [None, -7.0, 20.0])
def test_a_negative_reward_rate_is_learned_from_any_start(assigned):
    states, agent = np.ones((20_000, 1)), egd.Sarsa(1, 2, average_reward=True)
    actions = np.random.default_rng(0).integers(2, size=20_001)
    if assigned is not None:
        agent.reward_rate = assigned
    agent.learn_many(states, actions[:-1], -5.0 - actions[:-1], states, actions[1:])
    assert agent.reward_rate == pytest.approx(-5.5, abs=0.1)
