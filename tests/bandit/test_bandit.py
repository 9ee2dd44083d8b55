"""A bandit's forms of input, errors and checkpoints."""

import copy
import io
import pickle
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import egd

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 5))
ACTIONS = np.array(list("abcdef"))[rng.integers(np.minimum(np.arange(400) // 20 + 1, 6))]
REWARDS = X[:, 0] * (ACTIONS == "b") + rng.normal(size=400)
# More identifiers than a new table has room for, and a column of numbers with gaps.
ROWS = [{"id": f"u{t}", "size": 100 + x[0] if t % 9 else None} for t, x in enumerate(X)]
slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:nearly all the values of 'id'")


@pytest.mark.parametrize("actions", [None, list("fedcba")])
@pytest.mark.parametrize(
    ("features", "rows", "batch"),
    [
        (5, X, X),
        (5, X, pd.DataFrame(X)),
        pytest.param(5, X, sparse.csr_array(X), marks=slow),
        pytest.param(egd.Hashed(), ROWS, pd.DataFrame(ROWS), marks=slow),
        pytest.param(egd.TileCoder([-3, -3], [3, 3]), X[:, :2], X[:, :2], marks=slow),
    ],
)
def test_a_batch_is_a_loop(features, rows, batch, actions):
    one, many = (egd.Bandit(features, actions) for _ in range(2))
    for example in zip(rows, ACTIONS, REWARDS, strict=True):
        one.learn(*example)
    many.learn_many(batch, pl.Series(ACTIONS), REWARDS.tolist())
    assert (one.actions, one.n_seen) == (many.actions, 400)
    assert {type(action) for action in one.actions} == {str}
    np.testing.assert_allclose(many.predict(rows[1]), one.predict(rows[1]), rtol=1e-6)
    np.testing.assert_allclose(many.probabilities(rows[1]), one.probabilities(rows[1]), rtol=1e-6)


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD(1e-5)])
@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_a_batch_with_features_of_actions_is_a_loop(form, updater):
    one, many = (egd.Bandit(5, updater=updater) for _ in range(2))
    for *example, features in zip(X, ACTIONS, REWARDS.round(2), ROWS, strict=True):
        one.learn(*example, action_features=features)
    decimals = [Decimal(str(reward)) for reward in REWARDS.round(2)]
    many.learn_many(X, ACTIONS, decimals, action_features=form(ROWS))
    allowed = {"b": ROWS[1], "new": ROWS[2], "a": None}
    np.testing.assert_allclose(many.predict(X[0], allowed), one.predict(X[0], allowed), rtol=1e-5)


def test_results_follow_the_order_of_a_mapping():
    bandit = egd.Bandit(5, list("abcdef"))
    bandit.learn_many(X, ACTIONS, REWARDS)
    for method in bandit.predict, bandit.probabilities:
        assert method(X[0], {"c": {}, "a": {}}) == pytest.approx(method(X[0], ["a", "c"])[[2, 0]])


def test_a_retired_action_costs_no_time():
    def seconds(retired):
        bandit, times = egd.Bandit(5), []
        bandit.choose(X[0], range(retired + 3))
        for x in X[:100]:
            started = time.perf_counter()
            bandit.learn(x, bandit.choose(x, [0, 1, 2])[0], x[0])
            times.append(time.perf_counter() - started)
        return min(times)

    assert seconds(100_000) < 2 * seconds(0)


def test_without_a_seed_every_copy_draws_afresh():
    saved = pickle.dumps(egd.Bandit(5, 1000))
    assert len({pickle.loads(saved).choose(X[0])[0] for _ in range(4)}) > 1


def test_labels_join_when_allowed_names_them():
    bandit = egd.Bandit(5, seed=0)
    assert bandit.predict(X[0]).shape == (0,)
    with pytest.raises(ValueError, match="no actions yet"):
        bandit.choose(X[0])
    assert bandit.choose(X[0], [("a", 1)]) == (("a", 1), 1)
    assert bandit.probabilities(X[0], {"c", "b"}).tolist() == [0, 0.5, 0.5]
    assert bandit.actions == (("a", 1), "b", "c")


def test_an_estimate_lets_no_action_join():
    bandit = egd.Bandit(5)
    bandit.learn(X[0], "a", 0.0)
    log = X, ["a", "z"] * 200, [1, 3] * 200, np.full(400, 0.5)
    assert bandit.estimate(*log)[0] == pytest.approx(1)
    assert bandit.estimate(*log, allowed=[["a", "z"]] * 400)[0] == pytest.approx(2)
    assert bandit.actions == ("a",)


def fingerprint(bandit):
    known = bandit.actions, bandit.n_seen, bandit.epsilon, bandit.predict(X[0]).tolist()
    return known, bandit._rng.tolist()


BAD_X = np.where(np.arange(400)[:, None] == 300, np.nan, X)


@pytest.mark.parametrize(
    ("actions", "call", "message"),
    [
        (2, lambda b: b.learn(X[0], 2, 1), "action has 2, but the actions are 0, 1"),
        (2, lambda b: b.choose(X[0], [1, "z"]), "allowed has 'z'"),
        (2, lambda b: b.choose(X[0], np.array([True, False])), "a mask"),
        (2, lambda b: b.learn_many(X[:2], [0, 5], [1, 1]), "actions has 5 in row 1"),
        (None, lambda b: b.choose(X[0], []), "allowed is empty"),
        (None, lambda b: b.choose(X[0], "new"), "sequence of labels"),
        (None, lambda b: b.choose(X[0], ["new", None]), "allowed has None"),
        (None, lambda b: b.choose(BAD_X[300], ["new"]), "x must be finite"),
        (None, lambda b: b.learn(BAD_X[300], "new", 1), "x must be finite"),
        (None, lambda b: b.learn(BAD_X[300], 0, 1), "x must be finite"),
        (None, lambda b: b.learn(X[0], [0], 1), "not hashable"),
        (None, lambda b: b.learn(X[0], "new", np.inf), "reward must be finite"),
        (None, lambda b: b.learn(X[0], "new", None), "reward must hold real"),
        (None, lambda b: b.learn_many(BAD_X, ACTIONS, REWARDS), "nan in row 300"),
        (None, lambda b: b.learn_many(X, ACTIONS, BAD_X[:, 0]), "rewards must be finite"),
        (None, lambda b: b.learn_many(X, ACTIONS[1:], REWARDS), "actions has length 399"),
        (2, lambda b: b.estimate(X[:2], [0, 1], [1, 1], [1, 0]), r"\(0, 1\], got 0.0 in row 1"),
        (2, lambda b: b.estimate(X[:2], [0, 1], [1, 1], [1.5, 1]), "got 1.5 in row 0"),
        (2, lambda b: b.estimate(X[:0], [], [], []), "at least one row"),
        (None, lambda b: b.rank(X[0], 3, [0, "new"]), "k is 3, but only 2 actions are allowed"),
        (None, lambda b: b.choose(X[0], pd.DataFrame(ROWS)), "sequence of labels"),
        (None, lambda b: b.rank(X[0], 0), "k must be at least 1"),
        (None, lambda b: b.choose(X[0], {0: {}, "new": {"p": np.inf}}), "'new'.*'p'|'p'.*'new'"),
        (None, lambda b: b.choose(X[0], {"new": 3}), "'new'"),
        (None, lambda b: b.learn(X[0], "new", 1, action_features={"p": np.inf}), "'new'"),
        (None, lambda b: b.learn_many(X, ACTIONS, REWARDS, action_features=ROWS[1:]), "length 399"),
        (
            None,
            lambda b: b.learn_many(X[:2], [0, "z"], [1, 1], action_features=[{}, {"p": np.inf}]),
            "the action 'z'",
        ),
        (
            None,
            lambda b: b.estimate(X[:2], [0, 1], [1, 1], [1, 1], allowed=[[0, 7], []], learn=True),
            "allowed is empty",
        ),
        (None, lambda b: b.learn_many(pd.DataFrame(X), ACTIONS, pd.Series(REWARDS)[::-1]), "index"),
        (None, lambda b: b.learn_many(pd.DataFrame(X), pd.Series(ACTIONS)[::-1], REWARDS), "index"),
        (2, lambda b: setattr(b, "epsilon", 2), r"epsilon must be in \[0, 1\]"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(actions, call, message):
    bandit = egd.Bandit(5, actions, seed=0)
    bandit.learn_many(X, np.arange(400) % 2, REWARDS)
    before = fingerprint(bandit)
    with pytest.raises((TypeError, ValueError), match=message):
        call(bandit)
    assert fingerprint(bandit) == before


def test_a_divergence_keeps_the_rows_before_it():
    bandit, twin = (egd.Bandit(5, list("abcdef"), egd.GD(1e30)) for _ in range(2))
    with pytest.raises(egd.DivergenceError) as caught:
        bandit.learn_many(X, ACTIONS, REWARDS)
    n = caught.value.completed
    twin.learn_many(X[:n], ACTIONS[:n], REWARDS[:n])
    assert bandit.n_seen == n > 0
    assert np.array_equal(bandit.probabilities(X[0]), twin.probabilities(X[0]))


def through_a_file(bandit):
    bandit.save(file := io.BytesIO())
    return egd.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("clone", [through_a_file, copy.deepcopy])
@pytest.mark.parametrize(("actions", "n"), [(None, 0), (None, 70), (list("abcdef"), 300)])
@pytest.mark.parametrize(
    ("features", "rows"), [(5, X), pytest.param(egd.Hashed(), ROWS, marks=slow)]
)
def test_a_copy_goes_on_exactly(clone, actions, n, features, rows):
    bandit = egd.Bandit(features, actions, seed=3)
    bandit.epsilon = 0.1
    bandit.learn_many(rows[:n], ACTIONS[:n], REWARDS[:n])
    twin = clone(bandit)
    assert repr(twin) == repr(bandit)
    assert (twin.updater, twin.epsilon, twin.seed, twin.n_seen) == (egd.EG(), 0.1, 3, n)
    for x, reward in zip(rows[n:], REWARDS[n:], strict=True):
        choice = bandit.choose(x, list("abcde"))
        assert twin.choose(x, list("abcde")) == choice
        for each in bandit, twin:
            each.learn(x, choice[0], reward)
