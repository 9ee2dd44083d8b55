"""Action spaces: every action lies in its space, and several numbered dimensions are learned."""

import copy
import types

import numpy as np
import pytest
from gymnasium import spaces
from pairs import assert_close, assert_identical, reloaded, unchanged
from scipy.special import softmax

import egd

SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiDiscrete([[2, 1], [4, 3]], np.int8, start=[[-1, 5], [0, 2]]),
    spaces.Box(-1, 1, ()),
    spaces.Box(-0.7, 0.1, (2,), np.float16),
    spaces.Box(np.float32([0, 0.3]), np.float32([1, 0.3])),
    spaces.Box(2, 2, (1,)),
]


def one_step_task(space, reward=lambda action: float(np.sum(action))):
    def step(action):
        assert space.contains(action)
        return 0, reward(action), True, False, {}

    return types.SimpleNamespace(action_space=space, reset=lambda seed=0: (0, {}), step=step)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_action_lies_in_its_space_and_the_best_is_found(space):
    agent, env = egd.ActorCritic(egd.OneHot(1), space, seed=0), one_step_task(space)
    egd.train(agent, env, 300)
    agent = copy.deepcopy(reloaded(agent))
    egd.train(agent, env, 300)
    best = (
        space.high if isinstance(space, spaces.Box) else space.start + getattr(space, "nvec", 3) - 1
    )
    np.testing.assert_allclose(agent.act(0, explore=False), best, atol=0.1)
    assert len(egd.evaluate(agent, env, 2)) == 2
    assert repr(egd.ActorCritic(1, agent.actions).actions) == repr(agent.actions) or not space.shape


@pytest.mark.parametrize("kind", [egd.Sarsa, egd.QLearning, egd.ExpectedSarsa])
def test_a_control_learner_takes_a_discrete_space_and_keeps_its_numbers(kind):
    agent = kind(egd.OneHot(1), SPACES[0], seed=0)
    egd.train(agent, one_step_task(SPACES[0]), 100)
    agent, twin = reloaded(agent), reloaded(agent)
    assert (agent.n_actions, agent.act(0, explore=False), agent.act(0, [1, 0, 0])) == (3, 1, -1)
    agent.learn(0, -1, 5.0, 0, 1, truncated=True)
    twin.learn_many([0], [-1], [5.0], [0], [1], truncated=True)
    assert_identical(agent.predict(0), twin.predict(0))
    with unchanged(agent), pytest.raises(IndexError, match=r"\[-1, 2\)"):
        agent.learn(0, 2, 0.0, None, terminated=True)


@pytest.mark.parametrize("space", SPACES[1:4], ids=str)
def test_a_control_learner_sends_other_spaces_to_the_actor(space):
    with pytest.raises(TypeError, match="ActorCritic"):
        egd.Sarsa(2, space)


def test_each_dimension_has_a_softmax_and_a_mask_of_its_own():
    agent = egd.ActorCritic(egd.OneHot(1), SPACES[1], actor_step_size=0.1, seed=0)
    agent.actor_weights.value = np.transpose([logits := np.array([0.5, -1.0, 2.0, 0.0, 1.0])])
    mask = np.ones(2, np.int8), np.int8([0, 1, 1])
    expected = np.array([*softmax(logits[:2]), 0, *softmax(logits[3:])])
    assert_close(np.hstack(agent.policy(0, mask)), expected)
    assert {agent.act(0, np.hstack(mask))[1] for _ in range(50)} == {1, 2}
    error = agent.learn(0, [1, 2], 3.0, None, terminated=True, mask=mask)
    assert_close(
        agent.actor_weights.value[:, 0], logits + 0.1 * error * ([0, 1, 0, 0, 1] - expected)
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.learn(0, [0, 3], 1, 0), IndexError, "action must be in"),
        (lambda a: a.learn(0, [0], 1, 0), ValueError, "shape"),
        (lambda a: a.learn(0, [0, 0.5], 1, 0), TypeError, "integers"),
        (lambda a: a.learn(0, [0, 1], 1, 0, mask=[1, 1, 1, 0, 1]), ValueError, "does not allow"),
        (lambda a: a.act(0, [1, 1, 0, 0, 0]), ValueError, "at least one"),
        (lambda a: egd.train(a, one_step_task(SPACES[2]), 1), TypeError, "env's"),
    ],
)
def test_a_bad_multiple_action_is_named_and_changes_nothing(call, error, message):
    agent = egd.ActorCritic(egd.OneHot(1), SPACES[1], seed=0)
    with unchanged(agent), pytest.raises(error, match=message):
        call(agent)
