"""The epsilon-greedy policy."""

import numpy as np
import pytest

import egd


def agent_with(values, **options):
    agent = egd.Sarsa(egd.OneHot(1), len(values), egd.GD(0.1), **options)
    agent.weights.value = np.transpose([values])
    return agent


@pytest.mark.parametrize(
    ("values", "epsilon", "explore", "expected"),
    [
        ([0, 0, 0, 0], 0.0, True, [1 / 4] * 4),
        ([2, 1, 2, 2], 0.0, True, [1 / 3, 0, 1 / 3, 1 / 3]),
        ([0, 0, 1, 1], 0.0, True, [0, 0, 1 / 2, 1 / 2]),
        ([-2, -1, -3, -4], 0.4, True, [0.1, 0.7, 0.1, 0.1]),
        ([-2, -1, -3, -4], 0.4, False, [0, 1, 0, 0]),
    ],
)
def test_actions_have_their_probabilities(values, epsilon, explore, expected):
    agent = agent_with(values, epsilon=epsilon, seed=0)
    actions = [agent.act(0, explore=explore) for _ in range(4000)]
    assert set(map(type, actions)) == {int}
    expected = np.array(expected)
    spread = np.sqrt(expected * (1 - expected) / 4000)
    assert (abs(np.bincount(actions, minlength=4) / 4000 - expected) <= 4 * spread).all()


def test_the_seed_decides_the_actions():
    def actions(seed):
        agent = agent_with([0, 0, 0], seed=seed)
        return [agent.act(0) for _ in range(50)]

    assert actions(0) == actions(0) != actions(1)
    assert actions(None) != actions(None)


def test_explore_is_a_flag():
    agent = agent_with([0, 1], epsilon=1.0, seed=0)
    assert {agent.act(0, explore=np.False_) for _ in range(50)} == {1}
    with pytest.raises(TypeError, match="explore"):
        agent.act(0, explore="False")
