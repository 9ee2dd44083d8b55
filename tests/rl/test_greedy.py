"""What ``epsilon="auto"`` does, and the tasks that it must solve with no setting."""

import gymnasium
import numpy as np
import pytest
from pairs import assert_close, assert_identical, needs_jit, reloaded

import egd

KINDS = egd.Sarsa, egd.QLearning, egd.ExpectedSarsa


def measured_epsilon(agent):
    """Return how often an agent with two actions draws at random, when action 0 is the best."""
    assert agent.act(0, explore=False) == 0
    return 2 * np.mean([agent.act(0) for _ in range(5000)])


def rewarded(agent, reward, times=1):
    zeros = np.zeros(times, int)
    agent.learn_many(zeros, zeros, zeros + reward, zeros, terminated=True)
    return agent


def test_exploring_starts_at_the_first_positive_reward_and_then_fades():
    agent = egd.Sarsa(egd.OneHot(1), 2, seed=0)
    agent.weights.value = [[0.0], [-5.0]]
    assert measured_epsilon(rewarded(agent, -1.0, 50)) == 0
    assert measured_epsilon(rewarded(agent, 1.0)) == pytest.approx(0.3, abs=0.03)
    assert measured_epsilon(reloaded(rewarded(agent, -1.0, 20_000))) == pytest.approx(0.1, abs=0.02)
    assert agent.epsilon == "auto"


def test_a_numeric_step_size_or_epsilon_turns_it_off():
    assert measured_epsilon(rewarded(egd.Sarsa(egd.OneHot(1), 2, egd.GD(0.1)), 1.0)) == 0
    assert measured_epsilon(rewarded(egd.Sarsa(egd.OneHot(1), 2, epsilon=0), 1.0)) == 0


@pytest.mark.parametrize(
    ("options", "acts", "given", "discount"),
    [
        ({}, True, None, 1 - 0.3 / (1 + 1 / 10_000) / 10),
        ({}, False, None, 1.0),  # it learns from a log
        ({}, True, 1.0, 1.0),
        ({"gamma": 0.999}, True, None, 0.999),
        ({"epsilon": 0.3}, True, None, 1.0),
        ({"updater": egd.GD(0.5)}, True, None, 1.0),
    ],
)
def test_only_an_agent_that_explores_with_no_discount_is_given_one(options, acts, given, discount):
    agent = rewarded(egd.QLearning(egd.OneHot(2), 2, **options), 1.0)
    agent.act(0, explore=acts)
    agent = reloaded(agent)
    best = agent.predict(0).max()
    assert best > 0
    assert_close(agent.learn(1, 0, 0.0, 0, truncated=True, gamma=given), discount * best)
    assert_close(agent.learn(1, 1, -1.0, 0, truncated=True), agent.gamma * best - 1)  # not free


@pytest.mark.parametrize(("epsilon", "is_blamed"), [("auto", False), (0.0, True)])
def test_a_table_does_not_blame_an_action_for_an_untried_one_after_it(epsilon, is_blamed):
    agent = egd.Sarsa(egd.OneHot(2), 2, epsilon=epsilon)
    agent.learn(0, 0, -1.0, 1, 0)
    before = agent.predict(0)[0]
    agent.learn(1, 0, -100.0, None, terminated=True)
    assert (agent.predict(0)[0] < before - 0.1) == is_blamed


def test_only_a_table_under_automatic_steps_has_shorter_traces():
    features = egd.OneHot(3), egd.OneHot(3), egd.TileCoder(0, 1)
    updaters = egd.EG(), egd.EG(0.1), egd.EG()
    lams = [egd.Sarsa(f, 2, updater).lam for f, updater in zip(features, updaters, strict=True)]
    assert_identical(lams, [0.5, 0.9, 0.9])


@pytest.mark.parametrize("epsilon", ["greedy", -0.1, 1.1, None])
def test_a_bad_epsilon_is_refused(epsilon):
    with pytest.raises((TypeError, ValueError), match="epsilon"):
        egd.Sarsa(2, 2, epsilon=epsilon)


def greedy_return(kind, name, steps, episodes, seed):
    env = gymnasium.make(name)
    if name == "CartPole-v1":
        bound = np.array([2.4, 3.0, 0.21, 3.5])
        features = egd.TileCoder(-bound, bound, tiles=6)
    else:
        features = egd.OneHot.from_space(env.observation_space)
    agent = kind(features, env.action_space)
    egd.train(agent, env, steps=steps, seed=seed)
    return egd.evaluate(agent, env, episodes, seed=seed).returns.mean()


@needs_jit
def test_q_learning_walks_along_the_cliff():
    assert greedy_return(egd.QLearning, "CliffWalking-v1", 10_000, 1, seed=0) == -13


@needs_jit
@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize(
    ("name", "steps", "episodes", "least"),
    [
        ("FrozenLake-v1", 30_000, 200, 0.65),
        ("CartPole-v1", 30_000, 5, 450),
        ("Taxi-v4", 50_000, 200, 5.5),
    ],
)
def test_gymnasiums_tasks_need_no_setting(kind, name, steps, episodes, least):
    assert np.mean([greedy_return(kind, name, steps, episodes, s) for s in range(3)]) >= least
