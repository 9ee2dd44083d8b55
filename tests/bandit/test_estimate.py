"""A bandit's estimate of its own reward, from another policy's log."""

import copy

import numpy as np
import pytest
from bandit_worlds import play, world

import egd


@pytest.fixture(scope="module")
def trained():
    X, _, rewards = world(100, right=0.7, wrong=0.2)
    play(bandit := egd.Bandit(5, 3, seed=0), X, rewards)
    return bandit


def log(rows, seed, chances=(0.6, 0.3, 0.1), wrong=0.2, right=0.7):
    X, _, rewards = world(rows, 3, seed, wrong, right)
    actions = np.random.default_rng([seed, 1]).choice(3, rows, p=chances)
    return X, actions, rewards[np.arange(rows), actions], np.take(chances, actions)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rate", "width"), [(0.004, 0.05), (0.03, 0.1), (0.3, 0.2)])
def test_the_interval_covers_the_truth(rate, width):
    X, best, _ = world(10_000, seed=1000)
    bandit, pay = egd.Bandit(5, 3), (rate / 2, 2 * rate)
    bandit.learn_many(*log(5000, 0, (1 / 3,) * 3, *pay)[:3])
    right = np.mean([bandit.probabilities(x)[a] for x, a in zip(X, best, strict=True)])
    truth = rate / 2 + 1.5 * rate * right
    logs = (log(1000, seed, (0.6, 0.3, 0.1), *pay) for seed in range(1, 101))
    _, low, high = np.transpose([bandit.estimate(*rows) for rows in logs])
    assert np.mean((low < truth) & (truth < high)) >= 0.93
    assert np.mean(high - low) < width


@pytest.mark.parametrize("allowed", [None, [0, 1, 2], [0, 1]])
def test_the_estimate_is_doubly_robust(trained, allowed):
    rows, terms = log(400, 1, (0.5, 0.5, 0) if allowed == [0, 1] else (0.6, 0.3, 0.1)), []
    for x, action, reward, chance in zip(*rows, strict=True):
        p, predicted = trained.probabilities(x, allowed), trained.predict(x)
        terms.append(p @ predicted + p[action] / chance * (reward - predicted[action]))
    value, low, high = trained.estimate(*rows, allowed=allowed and [allowed] * 400)
    assert value == pytest.approx(np.mean(terms))
    margin = 1.96 * np.std(terms, ddof=1) / 20
    assert margin < min(value - low, high - value) <= max(value - low, high - value) < 1.5 * margin


@pytest.mark.parametrize(
    ("rows", "chances", "reason"),
    [(30, (0.6, 0.3, 0.1), "count for only"), (5000, (0.5, 0.5, 0), "lacks the actions")],
)
def test_a_poor_log_gives_a_warning(trained, rows, chances, reason):
    with pytest.warns(UserWarning, match=reason):
        trained.estimate(*log(rows, 1, chances))


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_log_that_was_learned_is_refused(trained, in_a_loop):
    bandit, rows = copy.copy(trained), log(2000, 1, wrong=0.03, right=0.03)
    if in_a_loop:
        for row in zip(*rows[:3], strict=True):
            bandit.learn(*row)
    else:
        bandit.learn_many(*rows[:3])
    bandit.learn_many(*log(10_000, 2, wrong=0.03, right=0.03)[:3])
    with pytest.raises(ValueError, match=r"already learned.*learn=True"):
        copy.copy(bandit).estimate(*rows)
    with pytest.warns(UserWarning, match="already learned"):
        copy.copy(bandit).estimate(*rows, learn=True)
    _, low, high = bandit.estimate(*log(2000, 3, wrong=0.03, right=0.03))
    assert low < 0.03 < high


def test_with_learn_one_log_serves_for_both():
    rng = np.random.default_rng(0)
    X, actions = [{"user": f"u{t % 500}"} for t in range(2000)], rng.integers(3, size=2000)
    rewards, items = rng.random(2000) < 0.03, {a: {"size": a / 2} for a in range(3)}
    bandit, twin = egd.Bandit(egd.Hashed()), egd.Bandit(egd.Hashed())
    rows = X, actions, rewards, np.full(2000, 1 / 3)
    _, low, high = bandit.estimate(*rows, allowed=[items] * 2000, learn=True)
    assert low < 0.03 < high < 0.07
    twin.learn_many(X, actions, rewards, action_features=[items[a] for a in actions])
    assert np.array_equal(bandit.predict(X[0], items), twin.predict(X[0], items))


@pytest.mark.filterwarnings("error")
def test_the_log_of_a_default_bandit_can_judge_another_policy():
    X, _, rewards = world(15_000, right=0.7, wrong=0.2)
    bandit, rows = egd.Bandit(5, 3, seed=0), []
    for x, row in zip(X, rewards.tolist(), strict=True):
        action, probability = bandit.choose(x)
        bandit.learn(x, action, row[action])
        rows.append((x, action, row[action], probability))
    _, low, high = egd.Bandit(5, 3, epsilon=1).estimate(*zip(*rows, strict=True))
    assert 0.2 < low < 1.1 / 3 < high < 0.55
