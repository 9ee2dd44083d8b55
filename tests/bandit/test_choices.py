"""What a bandit chooses, with what probability, and how well."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_bandit import Explorer
from scipy.stats import chisquare

import egd


def world(rows, actions=3, seed=0, wrong=0.0, right=1.0):
    """Return contexts, the best action in each, and what every action would pay."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    best = X[:, :actions].argmax(axis=1)
    chances = np.where(np.eye(actions)[best], right, wrong)
    return X * [1, 10, 100, 1, 1] + 5, best, 1.0 * (rng.random(chances.shape) < chances)


def play(bandit, X, rewards):
    choices = []
    for x, row in zip(X, rewards.tolist(), strict=True):
        choices.append(action := bandit.choose(x)[0])
        bandit.learn(x, action, row[action])
    return np.array(choices)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([0, 0.2, 1]))
def test_the_probabilities_are_the_references(seed, count, epsilon):
    X, _, rewards = world(80, count, seed, 0.1, 0.8)
    rewards[50] = 1e4
    bandit, reference = egd.Bandit(5, count, epsilon=epsilon, seed=seed), Explorer(count)
    masks = np.random.default_rng(seed).random(rewards.shape) < 0.7
    for x, row, mask in zip(X, rewards, masks | ~masks.any(axis=1, keepdims=True), strict=True):
        expected = reference.probabilities(bandit.predict(x), mask, epsilon)
        found = bandit.probabilities(x, np.flatnonzero(mask))
        np.testing.assert_allclose(found, expected, rtol=1e-7)
        assert (found[mask] >= epsilon / mask.sum()).all()
        action, probability = bandit.choose(x, np.flatnonzero(mask))
        assert probability == found[action] > 0
        bandit.learn(x, action, row[action])
        reference.learn(action, row[action])


def test_the_probabilities_are_the_references_after_a_rise_and_a_fall():
    X, _, rewards = world(2400)
    y = rewards[:, 0] + np.repeat([0, 2, -2], 800)
    actions, bandit, reference = np.arange(2400) % 10 // 4, egd.Bandit(5, 3), Explorer(3)
    actions[800:1600] = 0
    for rows in np.split(np.arange(2400), 6):
        bandit.learn_many(X[rows], actions[rows], y[rows])
        for row in rows:
            reference.learn(actions[row], y[row])
        expected = reference.probabilities(bandit.predict(X[0]), np.ones(3, bool), 0)
        np.testing.assert_allclose(bandit.probabilities(X[0]), expected, rtol=1e-7)
    assert reference.counts.sum() < 800


@pytest.mark.slow
def test_each_action_has_a_regressor_of_its_own():
    X, _, rewards = world(300)
    actions, bandit = np.arange(300) % 3, egd.Bandit(5, 3, egd.GD(1e-5))
    bandit.learn_many(X, actions, rewards[np.arange(300), actions])
    for a in range(3):
        alone = egd.LinearRegressor(5, egd.GD(1e-5))
        alone.learn_many(X[a::3], rewards[a::3, a])
        assert bandit.predict(X[0])[a] == pytest.approx(alone.predict(X[0]))


@pytest.mark.parametrize("rows", [0, 2, 30])
def test_choices_come_as_often_as_their_probabilities_say(rows):
    X, _, rewards = world(rows + 1, 4)
    bandit = egd.Bandit(5, 4, seed=0)
    play(bandit, X[:-1], rewards[:-1])
    counts = np.bincount([bandit.choose(X[-1])[0] for _ in range(10_000)], minlength=4)
    assert chisquare(counts, 10_000 * bandit.probabilities(X[-1])).pvalue > 0.001


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1, 100), (1e-30, 0)])
def test_the_rewards_units_change_no_choice(scale, shift):
    X, best, rewards = world(1500)
    plain, moved = (
        play(egd.Bandit(5, 3, seed=1), X, r) for r in (rewards, scale * rewards + shift)
    )
    assert np.array_equal(plain, moved)
    assert np.mean(plain[500:] == best[500:]) > 0.9


def test_rewards_may_come_late_in_batches_and_out_of_order():
    X, best, rewards = world(3000, right=0.6, wrong=0.1)
    bandit, choices = egd.Bandit(5, 3, seed=0), np.zeros(3000, int)
    for start in range(0, 3000, 100):
        choices[start : start + 100] = [bandit.choose(x)[0] for x in X[start : start + 100]]
        rows = np.random.default_rng(start).permutation(np.arange(max(start - 100, 0), start))
        bandit.learn_many(X[rows], choices[rows], rewards[rows, choices[rows]])
    assert np.mean(choices[2000:] == best[2000:]) > 0.8


def test_a_start_from_a_log_needs_no_exploring():
    X, best, rewards = world(2500)
    logged, bandit = np.random.default_rng(0).integers(3, size=2000), egd.Bandit(5, seed=0)
    bandit.learn_many(X[:2000], logged, rewards[np.arange(2000), logged])
    assert np.mean(play(bandit, X[2000:], rewards[2000:]) == best[2000:]) > 0.9


def test_a_new_action_gets_a_share_until_its_rewards_come_and_then_may_win():
    X, _, rewards = world(1000, 2, right=0.5)
    bandit = egd.Bandit(5, seed=0)
    bandit.choose(X[0], [0, 1])
    play(bandit, X, rewards)
    assert bandit.probabilities(X[0], [1, 2]).tolist() == [0, 0.5, 0.5]
    assert np.mean(play(bandit, X, np.c_[rewards, np.full(1000, 0.9)])[200:] == 2) > 0.9


def test_one_wild_reward_does_not_end_exploitation():
    X, best, rewards = world(4000)
    rewards[1000] = 1e9
    assert np.mean(play(egd.Bandit(5, 3, seed=0), X, rewards)[2000:] == best[2000:]) > 0.85


def test_a_new_actions_first_reward_may_be_wild():
    X, best, rewards = world(3000)
    bandit = egd.Bandit(5, seed=0)
    bandit.choose(X[0], [0, 1])
    play(bandit, X[:500], rewards[:500])
    bandit.learn(X[0], 2, 1e3)
    assert np.mean(play(bandit, X, rewards)[2000:] == best[2000:]) > 0.8


@pytest.mark.parametrize("rise", [np.repeat([0, 5], [3000, 5000]), np.linspace(0, 10, 8000)])
def test_a_rise_in_all_rewards_does_not_lock_one_action_in(rise):
    X, best, rewards = world(8000)
    choices = play(egd.Bandit(5, 3, seed=0), X, rewards + rise[:, None])
    assert np.mean(choices[6000:] == best[6000:]) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("after", "rounds"), [([0.3, 0.3, 0.7], 1000), ([0.5, 0.3, 0.8], 10_000)])
def test_the_best_action_may_change_after_100_000_rounds(after, rounds):
    rng = np.random.default_rng(0)
    chances = np.repeat([[0.5, 0.3, 0.3], after], [100_000, rounds + 1000], axis=0)
    rewards = 1.0 * (rng.random(chances.shape) < chances)
    choices = play(egd.Bandit(5, 3, seed=0), rng.normal(size=(len(rewards), 5)), rewards)
    assert np.mean(choices[90_000:100_000] == 0) > 0.95
    assert np.mean(choices[-1000:] == 2) > 0.9


@pytest.mark.slow
def test_every_groups_best_action_may_change_after_100_000_rounds():
    runs = []
    for seed in range(4):
        _, best, rewards = world(104_000, 5, seed, wrong=0.1, right=0.6)
        groups = np.where(np.arange(104_000) < 100_000, best, (best + 1) % 5)
        runs.append(play(egd.Bandit(5, 5, seed=seed), np.eye(5)[groups], rewards) == best)
    assert np.mean(np.array(runs)[:, 90_000:100_000]) > 0.98
    assert np.mean(np.array(runs)[:, -1000:]) > 0.75


@pytest.fixture(scope="module")
def trained():
    X, _, rewards = world(100, right=0.7, wrong=0.2)
    play(bandit := egd.Bandit(5, 3, seed=0), X, rewards)
    return bandit


def log(rows, seed, chances=(0.6, 0.3, 0.1)):
    X, _, rewards = world(rows, seed=seed, right=0.7, wrong=0.2)
    actions = np.random.default_rng([seed, 1]).choice(3, rows, p=chances)
    return X, actions, rewards[np.arange(rows), actions], np.take(chances, actions)


@pytest.mark.filterwarnings("error")
def test_the_interval_covers_the_truth(trained):
    X, best, _ = world(40_000, seed=1000)
    truth = 0.2 + 0.5 * np.mean([trained.probabilities(x)[a] for x, a in zip(X, best, strict=True)])
    _, low, high = np.transpose([trained.estimate(*log(1000, seed)) for seed in range(1, 201)])
    assert 0.9 <= np.mean((low < truth) & (truth < high)) <= 0.99
    assert np.mean(high - low) < 0.2


@pytest.mark.parametrize("allowed", [None, [0, 1, 2], [0, 1]])
def test_the_estimate_is_doubly_robust(trained, allowed):
    rows, terms = log(400, 1, (0.5, 0.5, 0) if allowed == [0, 1] else (0.6, 0.3, 0.1)), []
    for x, action, reward, chance in zip(*rows, strict=True):
        p, predicted = trained.probabilities(x, allowed), trained.predict(x)
        terms.append(p @ predicted + p[action] / chance * (reward - predicted[action]))
    expected = np.mean(terms) + np.array([0, -1.96, 1.96]) * np.std(terms, ddof=1) / 20
    assert trained.estimate(*rows, allowed=allowed and [allowed] * 400) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "chances", "reason"),
    [(30, (0.6, 0.3, 0.1), "count for only"), (5000, (0.5, 0.5, 0), "lacks the actions")],
)
def test_a_poor_log_gives_a_warning(trained, rows, chances, reason):
    with pytest.warns(UserWarning, match=reason):
        trained.estimate(*log(rows, 1, chances))
