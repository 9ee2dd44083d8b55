"""Action masks, and the reward rate of the control learners."""

import pickle

import numpy as np
import pairs
import pytest
from pairs import assert_close, assert_same_weights, unchanged
from reference_continual import CONTROL

import egd

N, ACTIONS = 5, 4


@pytest.mark.parametrize("learner", CONTROL)
@pytest.mark.parametrize("name", ["gd", "eg"])
def test_masked_differential_control_equals_the_reference(learner, name):
    options = {"gamma": 1.0, "lam": 0.7, "trace": "accumulating", "epsilon": 0.4}
    agent = getattr(egd, learner)(
        N, ACTIONS, pairs.updater(name), average_reward=True, seed=0, **options
    )
    expected = CONTROL[learner](pairs.rule(name, (ACTIONS, N)), **options)
    rng = np.random.default_rng(0)
    x, action = rng.uniform(-1, 1, N), 0
    for t in range(80):
        y, mask = rng.uniform(-1, 1, N), rng.permutation(ACTIONS) <= rng.integers(ACTIONS)
        step = x, action, rng.uniform(0, 1), y, agent.act(y, mask)
        assert_close(agent.learn(*step, next_mask=mask), expected.learn(*step, next_mask=mask))
        x, action = step[3:]
        if t == 40:
            agent = pickle.loads(pickle.dumps(agent))
    assert_same_weights(agent.weights, expected.rule)
    assert_close(agent.reward_rate, expected.reward_rate)


@pytest.mark.parametrize(
    ("epsilon", "values", "shares"),
    [
        (0.0, [9, 1, 9, 2], [0, 0, 0, 1]),
        (0.0, [9, 2, 2, 2], [0, 0.5, 0, 0.5]),
        (0.5, [9, 1, 9, 2], [0, 0.25, 0, 0.75]),
    ],
)
def test_acting_and_exploring_keep_to_the_mask(epsilon, values, shares):
    agent = egd.Sarsa(1, ACTIONS, egd.GD(0.1), epsilon=epsilon, seed=0)
    agent.weights.value = np.reshape(values, (-1, 1))
    found = np.bincount([agent.act(1, [0, 1, 0, 1]) for _ in range(2000)], minlength=4) / 2000
    assert found[0] == found[2] == 0
    np.testing.assert_allclose(found, shares, atol=0.04)
    assert agent.act(1, explore=False) in (0, 2)


def test_a_mask_that_allows_everything_changes_no_draw():
    plain, masked = (egd.Sarsa(1, ACTIONS, egd.GD(0.1), epsilon=0.5, seed=0) for _ in range(2))
    assert all(plain.act(1) == masked.act(1, np.ones(ACTIONS, np.int8)) for _ in range(50))


@pytest.mark.parametrize("mask", [[0, 0, 0, 0], [1, 1], [0, 1, 2, 3], [1, np.nan, 1, 1], "1111", 1])
def test_a_bad_mask_is_named_and_changes_nothing(mask):
    agent = egd.QLearning(1, ACTIONS, egd.GD(0.1), epsilon=0.5)
    with unchanged(agent), pytest.raises((ValueError, TypeError), match=r"^mask"):
        agent.act(1, mask)
    with unchanged(agent), pytest.raises((ValueError, TypeError), match=r"^next_mask"):
        agent.learn(1, 0, 1.0, 1, 0, next_mask=mask)
    assert agent.learn(1, 0, 1.0, None, terminated=True, next_mask=mask) == 1


def test_a_mask_does_not_outlast_a_call_that_fails():
    agent = egd.Sarsa(1, 2, egd.GD(0.1), seed=0)
    with unchanged(agent), pytest.raises(ValueError, match="next_mask does not allow"):
        agent.learn(1, 0, 1.0, 1, 0, next_mask=[False, True])
    assert {agent.act(1) for _ in range(30)} == {0, 1}
