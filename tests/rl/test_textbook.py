"""Results from Sutton and Barto's textbook, and from the paper's mountain-car protocol."""

import gymnasium
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_close, needs_jit, seeds

import egd


def walk(rng):
    """Return one episode on 19 states, with rewards of -1 and 1 for leaving at either end."""
    path = 9 + np.cumsum([0, *rng.choice([-1, 1], 2000)])
    length = np.argmax((path < 0) | (path > 18))
    rewards = np.zeros(length)
    rewards[-1] = np.sign(path[length])
    return path[:length], rewards, path[1 : length + 1].clip(0, 18)


@needs_jit
@pytest.mark.parametrize(
    ("lam", "step_size", "trace", "expected"),
    [(0.0, 0.8, "accumulating", 0.35), (0.8, 0.3, "accumulating", 0.26), (0.8, 0.4, "dutch", 0.26)],
)
@pytest.mark.slow
def test_the_19_state_random_walk(lam, step_size, trace, expected):
    rng, truth, errors = np.random.default_rng(0), np.linspace(-0.9, 0.9, 19), []
    for _ in range(100):
        td = egd.TD(egd.OneHot(19), egd.GD(step_size), lam=lam, trace=trace)
        for _ in range(10):
            states, rewards, next_states = walk(rng)
            td.learn_many(states, rewards, next_states, terminated=rewards != 0)
            errors.append(np.sqrt(np.mean((td.weights.value - truth) ** 2)))
    assert np.mean(errors) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("control", [False, True])
@given(seed=seeds, gamma=st.sampled_from([1, 0.9, 0]), lam=st.sampled_from([0.8, 1, 0, 0.01]))
def test_true_online_td_equals_the_online_lambda_return_algorithm(control, seed, gamma, lam):
    rng = np.random.default_rng(seed)
    options = {"gamma": gamma, "lam": lam, "trace": "dutch"}
    learner = (
        egd.Sarsa(4, 2, egd.GD(0.2), **options) if control else egd.TD(4, egd.GD(0.2), **options)
    )
    expected = np.zeros(4 + 4 * control)
    for length in (12, 1, 7):
        states = rng.uniform(-1, 1, (length + 1, 4)) * (rng.random((length + 1, 4)) < 0.6)
        actions, rewards = rng.integers(2, size=length + 1), rng.normal(size=length)
        for t in range(length):
            step = [states[t], actions[t], rewards[t], states[t + 1], actions[t + 1]]
            learner.learn(*(step if control else step[:1] + step[2:4]), terminated=t == length - 1)
        xs = list(map(np.kron, np.eye(2)[actions], states)) if control else states
        expected = reference.online_lambda_return(expected, xs[:-1], rewards, 0.2, gamma, lam)
        assert_close(learner.weights.value.ravel(), expected)


@needs_jit
@pytest.mark.slow
def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_the_safe_path():
    name = max(name for name in gymnasium.registry if name.startswith("CliffWalking-v"))
    env, greedy, online = gymnasium.make(name), {}, {}
    for kind in (egd.QLearning, egd.Sarsa, egd.ExpectedSarsa):
        agent = kind(egd.OneHot(48), 4, egd.GD(0.2), lam=0.0, epsilon=0.1, seed=0)
        online[kind] = egd.train(agent, env, 600, seed=0).returns[300:].mean()
        greedy[kind] = egd.evaluate(agent, env, 1, max_episode_steps=100, seed=0).returns[0]
    assert greedy[egd.QLearning] == -13
    for careful in (egd.Sarsa, egd.ExpectedSarsa):
        assert greedy[careful] in (-15, -17)
        assert online[careful] > online[egd.QLearning] + 10


@needs_jit
@pytest.mark.parametrize(
    ("updater", "expected"), [(egd.GD(1.0 / 5), 212), (egd.EG(0.16 / 5, magnitude=1.0), 269)]
)
def test_the_papers_mountain_car_protocol(updater, expected):
    env, steps = egd.envs.MountainCar(), []
    for seed in range(30):
        coder = egd.TileCoder(env.low, env.high, tiles=8, tilings=5, offsets="random", seed=seed)
        agent = egd.Sarsa(coder, 3, updater, lam=0.9, seed=seed)
        steps.append(egd.train(agent, env, 20, max_episode_steps=5000, seed=seed).steps)
    assert np.mean(steps) == pytest.approx(expected, rel=0.15)
