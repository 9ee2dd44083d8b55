"""What a bandit chooses, with what probability, and how well."""

import numpy as np
import pytest
import reference_bandit
from bandit_worlds import play, world
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import egd


def item(rng):
    """Return features with a token, a number, and a number that is often missing."""
    row = {"kind": f"k{rng.integers(3)}", "price": rng.lognormal(3), "stars": rng.uniform(1, 5)}
    return dict([*row.items()][: 2 + rng.integers(2)])


@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([0, 0.2]), st.booleans(), st.booleans())
def test_rewards_and_probabilities_are_the_references(seed, epsilon, named, clicks):
    rng, reference = np.random.default_rng(seed), reference_bandit.Bandit()
    bandit = egd.Bandit(egd.Hashed() if named else 2, epsilon=epsilon, seed=seed)
    stock = [(k, item(rng)) for k in range(20)]
    for t in range(70):
        row = {"age": rng.uniform(18, 80), "town": f"t{t % 3}" if named else float(t % 3)}
        x, allowed = row if named else [*row.values()], dict(stock[t // 10 : t // 10 + 4])
        rewards, chances = reference.judge(row, allowed, epsilon)
        np.testing.assert_allclose(bandit.predict(x, allowed), rewards, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(bandit.probabilities(x, allowed), chances, rtol=0.02)
        label, probability = bandit.choose(x, allowed)
        assert probability == bandit.probabilities(x, allowed)[[*allowed].index(label)]
        reward = float(rng.random() < 0.3) if clicks else 1e4 * (t == 50) + rng.normal(label)
        bandit.learn(x, label, reward, action_features=allowed[label])
        reference.learn(row, label, reward, allowed[label])


@pytest.mark.slow
@pytest.mark.parametrize(
    "updater",
    [
        egd.GD(1e-5),
        egd.EG(1e-4, signed=False),
        egd.EG(egd.Relative(0.2)),
        egd.EGNormalized(1e-3, total=2),
    ],
)
def test_under_a_numeric_step_size_each_action_has_a_regressor(updater):
    X, _, rewards = world(300)
    X[:100, 3:] = 0  # so that these columns come late
    actions, bandit = np.arange(300) % 3, egd.Bandit(5, 3, updater)
    bandit.learn_many(X, actions, rewards[np.arange(300), actions])
    for a in range(3):
        alone = egd.LinearRegressor(5, updater)
        alone.learn_many(X[a::3], rewards[a::3, a])
        assert bandit.predict(X[-1])[a] == pytest.approx(alone.predict(X[-1]))


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD(0.05)])
def test_a_new_item_is_judged_by_its_features(updater):
    rng, bandit = np.random.default_rng(0), egd.Bandit(egd.Hashed(), updater=updater, seed=0)
    for t in range(1000):
        side, size = rng.choice(["left", "right"]).item(), rng.uniform(-1, 1)
        reward = size if side == "left" else -size
        bandit.learn({"side": side}, t, reward, action_features={"size": size})
    new = {"small": {"size": -0.5}, "large": {"size": 0.5}}
    assert bandit.predict({"side": "left"}, new) == pytest.approx([-0.5, 0.5], abs=0.1)
    assert bandit.choose({"side": "right"}, new)[0] == "small"


def test_a_ranking_is_a_choice_from_what_is_left():
    X, _, rewards = world(31, 5)
    play(bandit := egd.Bandit(5, 5, epsilon=0.5, seed=0), X[:-1], rewards[:-1])
    for _ in range(20):
        left = [4, 3, 1, 0]
        for action, probability in bandit.rank(X[-1], 4, left):
            assert probability == pytest.approx(bandit.probabilities(X[-1], left)[action])
            left.remove(action)
        assert not left


@pytest.mark.parametrize("rows", [0, 2, 30])
def test_choices_come_as_often_as_their_probabilities_say(rows):
    X, _, rewards = world(rows + 1, 4)
    bandit = egd.Bandit(5, 4, seed=0)
    play(bandit, X[:-1], rewards[:-1])
    counts = np.bincount([bandit.choose(X[-1])[0] for _ in range(10_000)], minlength=4)
    assert chisquare(counts, 10_000 * bandit.probabilities(X[-1])).pvalue > 0.001


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1, 100), (1e-30, 0), (3.7, -1)])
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


def test_clicks_may_come_at_once_and_the_zeros_in_batches():
    X, best, rewards = world(10_000, 4)
    bandit, choices = egd.Bandit(5, 4, seed=0), np.zeros(10_000, int)
    for rows in np.split(np.arange(10_000), 10):
        for t in rows:
            choices[t] = action = bandit.choose(X[t])[0]
            if rewards[t, action]:
                bandit.learn(X[t], action, 1.0)
        zeros = rows[choices[rows] != best[rows]]
        bandit.learn_many(X[zeros], choices[zeros], np.zeros(len(zeros)))
    assert np.mean(choices[8000:] == best[8000:]) > 0.95


def test_a_log_that_is_sorted_by_its_rewards_brings_a_warning():
    X, _, rewards = world(500)
    order = np.argsort(-rewards[:, 0])
    with pytest.warns(UserWarning, match="sorted by its rewards"):
        egd.Bandit(5, 3).learn_many(X[order], [0] * 500, rewards[order, 0])


def test_predicted_click_rates_are_between_0_and_1():
    X, _, rewards = world(3000, right=0.05, wrong=0.01)
    play(bandit := egd.Bandit(5, 3, seed=0), X, rewards)
    rates = np.array([bandit.predict(x) for x in 3 * X[:300]])
    assert 0 < rates.min() < rates.max() < 1


def test_a_start_from_a_log_needs_no_exploring():
    X, best, rewards = world(2500)
    logged, bandit = np.random.default_rng(0).integers(3, size=2000), egd.Bandit(5, seed=0)
    bandit.learn_many(X[:2000], logged, rewards[np.arange(2000), logged])
    assert np.mean(play(bandit, X[2000:], rewards[2000:]) == best[2000:]) > 0.9


def test_a_new_action_is_tried_and_may_win():
    X, _, rewards = world(1000, 2, right=0.5)
    bandit = egd.Bandit(5, seed=0)
    bandit.choose(X[0], [0, 1])
    play(bandit, X, rewards)
    bandit.choose(X[0], [1, 2])
    assert np.mean(play(bandit, X, np.c_[rewards, np.full(1000, 0.9)])[200:] == 2) > 0.9


@pytest.mark.parametrize(("row", "reward"), [(0, 1e4), (0, -1e4), (1000, 1e9)])
def test_one_wild_reward_does_not_end_exploitation(row, reward):
    X, best, rewards = world(4000)
    rewards[row] = reward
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
@pytest.mark.parametrize(("after", "wrong"), [([0.3, 0.3, 0.7], 1000), ([0.5, 0.3, 0.8], 3000)])
def test_the_best_action_may_change_after_100_000_rounds(after, wrong):
    rng = np.random.default_rng(0)
    chances = np.repeat([[0.5, 0.3, 0.3], after], [100_000, 10_000], axis=0)
    rewards = 1.0 * (rng.random(chances.shape) < chances)
    choices = play(egd.Bandit(5, 3, seed=0), rng.normal(size=(len(rewards), 5)), rewards)
    assert np.mean(choices[90_000:100_000] == 0) > 0.95
    assert np.sum(choices[100_000:] != 2) < wrong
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
