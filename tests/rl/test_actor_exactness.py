"""`ActorCritic` against its references, and the distributions that it draws from."""

import io
import pickle

import numpy as np
import pairs
import pytest
import reference_actor as reference
from hypothesis import given, settings
from pairs import assert_close, assert_identical
from reference_continual import OffPolicyTD
from scipy import stats

import egd

N = 6
LOW, HIGH = [-2.0, 100.0], [3.0, 100.5]
POLICIES = {
    "softmax": (3, reference.Softmax(3)),
    "gaussian": ((LOW, HIGH), reference.Gaussian(LOW, HIGH)),
}
each_policy = pytest.mark.parametrize("policy", POLICIES)


def follow(agent, expected, seed, steps, auto):
    """Act and learn on a random walk, with masks, ends of both kinds and a reload, and compare."""
    rng = np.random.default_rng(seed)
    state, x = pairs.random_input(rng, N, "dense")
    for t in range(steps):
        next_state, y = pairs.random_input(rng, N, rng.choice(pairs.INPUT_KINDS))
        mask = {"mask": rng.permutation(3) <= rng.integers(3)} if t % 3 == 0 else {}
        mask = mask if isinstance(agent.actions, int) else {}
        described = expected.policy.described(expected.theta @ x, auto, **mask)
        assert_close(agent.policy(state, **mask), described)
        action, reward = agent.act(state, **mask), rng.normal() + x[0]
        options = {"terminated": rng.random() < 0.02, "truncated": rng.random() < 0.02} | mask
        error = agent.learn(state, action, reward, next_state, **options)
        assert_close(error, expected.learn(x, action, reward, y, **options))
        state, x = next_state, y
        if t == steps // 2:
            agent = pickle.loads(pickle.dumps(agent))
    assert_close(agent.actor_weights.value, expected.theta)
    assert_close(agent.reward_rate, (expected if auto else expected.critic).reward_rate)


@each_policy
@pytest.mark.parametrize(
    "name",
    ["own", pytest.param("gd", marks=pytest.mark.slow), pytest.param("eg", marks=pytest.mark.slow)],
)
@pytest.mark.parametrize(
    ("gamma", "lam", "average_reward"), [(0.9, 0.0, False), (0.9, 0.5, False), (1.0, 0.8, True)]
)
def test_a_numeric_step_size_is_the_textbook_update(policy, name, gamma, lam, average_reward):
    actions, equations = POLICIES[policy]
    options = {"gamma": gamma, "lam": lam, "average_reward": average_reward}
    agent = egd.ActorCritic(
        N, actions, pairs.updater(name, 0.02), actor_step_size=0.01, seed=0, **options
    )
    critic = OffPolicyTD(pairs.rule(name, N, 0.02), trace="accumulating", **options)
    follow(agent, reference.Textbook(critic, equations, N, 0.01), 0, 120, auto=False)


@each_policy
@pytest.mark.parametrize(
    ("gamma", "trace", "average_reward"),
    [(0.9, "accumulating", False), (0.9, "replacing", False), (1.0, "accumulating", True)],
)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=pairs.seeds)
def test_the_default_equals_its_reference(policy, gamma, trace, average_reward, seed):
    actions, equations = POLICIES[policy]
    options = {"gamma": gamma, "trace": trace, "average_reward": average_reward}
    agent, expected = (
        egd.ActorCritic(N, actions, lam=0.9, seed=seed, **options),
        reference.Auto(equations, N, **options),
    )
    # Far enough out that some outputs are in excess.
    agent.actor_weights.value = expected.theta = np.random.default_rng(seed).normal(
        0, 2, expected.theta.shape
    )
    follow(agent, expected, seed, 60, auto=True)


def test_a_softmax_draws_with_its_probabilities():
    agent = egd.ActorCritic(1, 4, seed=0)
    agent.actor_weights.value = np.log([[0.1], [0.2], [0.3], [0.4]])
    for mask, chances in (None, [0.1, 0.2, 0.3, 0.4]), ([1, 0, 1, 0], [0.25, 0, 0.75, 0]):
        assert_close(agent.policy([1], mask), chances)
        found = np.bincount([agent.act([1], mask) for _ in range(4000)], minlength=4) / 4000
        np.testing.assert_allclose(found, chances, rtol=0.12)
        assert agent.act([1], mask, explore=False) == np.argmax(chances)


def test_a_gaussian_draws_each_dimension_in_its_own_units_and_clips():
    agent = egd.ActorCritic(1, (LOW, HIGH), seed=0)
    agent.actor_weights.value = [[0.2], [0.9], [np.log(0.15)], [np.log(0.5)]]
    assert_close(agent.policy([1]), ([1.0, 100.475], [0.375, 0.125]))
    assert_close(agent.act([1], explore=False), [1.0, 100.475])
    free, clipped = np.transpose([agent.act([1]) for _ in range(4000)])
    assert stats.kstest(free, stats.norm(1.0, 0.375).cdf).pvalue > 0.01
    assert abs(np.mean(clipped == 100.5) - stats.norm.sf(0.2)) < 0.03
    assert clipped.min() >= 100 and abs(np.corrcoef(free, clipped)[0, 1]) < 0.05


@pytest.mark.parametrize("start", [-50, -3, 0.5, 34, 36, 1000])
def test_an_action_at_a_bound_is_scored_by_the_probability_of_the_tail(start):
    agent = egd.ActorCritic(1, (-1, 1), actor_step_size=1.0)
    agent.actor_weights.value = before = np.array([[1.0 - start], [0.0]])
    agent.learn([1], 1.0, 1.0, None, terminated=True)

    def log_chance(mean, log_sigma):
        return stats.norm.logsf(1, mean, np.exp(log_sigma))

    steps = 1e-5 * np.eye(2)
    slopes = [(log_chance(*before[:, 0] + h) - log_chance(*before[:, 0] - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose((agent.actor_weights.value - before)[:, 0], slopes, 1e-6, 1e-12)


def actions_taken(agent, steps, scale=1.0, reload=lambda agent, t: agent):
    rng, taken = np.random.default_rng(0), []
    state = rng.random(N)
    for t in range(steps):
        agent, next_state = reload(agent, t), rng.random(N) * (rng.random(N) < 0.5)
        taken.append(action := agent.act(state))
        reward = 0.0 if t < 5 else state[0] * np.ravel(action)[0] - 1
        agent.learn(state, action, scale * reward, next_state, truncated=t % 97 == 96)
        state = next_state
    return np.array(taken)


@each_policy
@pytest.mark.parametrize("options", [{"gamma": 0.9}, {"average_reward": True}])
@pytest.mark.parametrize("scale", [2.0**-301, 2.0, 2.0**300])
def test_rescaling_the_rewards_by_a_power_of_two_changes_no_action(policy, options, scale):
    plain, scaled = (egd.ActorCritic(N, POLICIES[policy][0], seed=0, **options) for _ in range(2))
    assert_identical(actions_taken(scaled, 500, scale), actions_taken(plain, 500))
    assert_identical(scaled.actor_weights.value, plain.actor_weights.value)


@each_policy
@pytest.mark.parametrize(
    "options", [{"average_reward": True}, {"gamma": 0.9, "actor_step_size": 0.001}]
)
def test_a_checkpoint_resumes_exactly_in_mid_episode(policy, options):
    def reload(agent, t):
        if t % 70:
            return agent
        _ = agent.actor_weights.value  # which must change nothing
        agent.save(file := io.BytesIO())
        return egd.load(io.BytesIO(file.getvalue()))

    plain, saved = (egd.ActorCritic(N, POLICIES[policy][0], seed=0, **options) for _ in range(2))
    assert_identical(actions_taken(saved, 300, reload=reload), actions_taken(plain, 300))
