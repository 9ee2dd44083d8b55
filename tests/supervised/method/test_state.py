"""One model, however it is fed, read, saved or grown."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pairs import assert_close, assert_identical, reloaded, unchanged

import egd
from egd import _state
from egd.features.rows import Rows
from egd.supervised.losses import SQUARED, Loss
from egd.supervised.method import Method

slow = pytest.mark.slow


def named_rows(n=3200):
    """Return rows with gaps, a number that starts late, a rare one, tokens and a wild cell."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n, 4))
    X = Z * [1, 1, 10, 1] + [2000, 0, 50, 7]
    X[rng.random((n, 4)) < [0.1, 0, 0, 0.9]] = X[:100, 2] = np.nan
    X[n - 5, 1], towns = 1e9, rng.zipf(1.5, n)
    y = np.where(np.isnan(X), 1, Z).sum(axis=1) + towns % 3 + rng.normal(0, 0.3, n)
    rows = pd.DataFrame(X, columns=[*"abcd"]).assign(town=[f"t{town}" for town in towns])
    return rows.to_dict("records"), y


def assert_same_state(first, second):
    ours, theirs = (_state.export({"": model._table.model}) for model in (first, second))
    assert ours.keys() == theirs.keys()
    for name, array in ours.items():
        np.testing.assert_array_equal(array, theirs[name], err_msg=name)


SETTINGS = [
    {},
    {"average": False, "loss": "quantile", "quantile": [0.2, 0.8]},
    {"fit_intercept": False},
    {"updater": egd.EG("adagrad")},
    pytest.param({"l1": 0.01, "l2": 0.1}, marks=slow),
    pytest.param({"l2": 0.1, "loss": "huber"}, marks=slow),
    pytest.param({"updater": egd.EG(signed=False)}, marks=slow),
]


@pytest.mark.parametrize("settings", SETTINGS, ids=repr)
def test_batches_single_rows_and_checkpoints_give_the_same_bits(settings):
    rows, y = named_rows()
    weights = np.random.default_rng(1).choice([0, 1, 2.5], len(y))
    whole, parts = (egd.LinearRegressor(egd.Hashed(), **settings) for _ in "ab")
    expected, found = whole.learn_many(rows, y, sample_weight=weights), []
    for t, (row, target, weight) in enumerate(zip(rows, y, weights, strict=True)):
        parts = reloaded(parts) if t in (0, 1, 5, 700, 2000) else parts
        found.append(parts.learn(row, target, sample_weight=weight))
    assert_identical(found, expected)
    assert_same_state(whole, parts)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("settings", SETTINGS, ids=repr)
def test_folded_weights_predict_what_learning_would_return(settings, given):
    rows, y = named_rows(600)
    model = egd.LinearRegressor(egd.Hashed(4096), **settings)
    model.learn_many(rows[:200], y[:200])
    model = egd.merge([model]) if given else model
    model.learn_many(rows[200:500], y[200:500])
    with unchanged(model):
        single = [model.predict(row) for row in rows[500:]]
        assert_close(model.predict_many(rows[500:502]), single[:2])  # which folds only a part
        assert_close(model.predict_many(rows[500:]), single)
    assert_identical(model.learn(rows[500], y[500]), single[0])


def test_a_table_scores_alike_as_an_array_a_frame_dicts_and_a_sparse_matrix():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(2000, 5, (3000, 3)), rng.poisson(0.3, (3000, 3))]
    y, frame = X @ rng.normal(size=6) + rng.normal(size=3000), pd.DataFrame(X).add_prefix("x")
    expected = egd.LinearRegressor(6).learn_many(X, y)
    assert_identical(egd.LinearRegressor(6).learn_many(scipy.sparse.csr_array(X), y), expected)
    for rows in frame, frame.to_dict("records"):
        found = egd.LinearRegressor(egd.Hashed()).learn_many(rows, y)
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_numbers_that_the_first_row_lacked_join_least_squares():
    rng = np.random.default_rng(0)
    X = 50 + 10 * rng.normal(size=(900, 1)) + rng.normal(size=(900, 10))
    y, frame = X @ rng.normal(size=10) + rng.normal(0, 0.1, 900), pd.DataFrame(X).add_prefix("x")
    frame.iloc[:20, 5:] = np.nan
    errors = egd.LinearRegressor(egd.Hashed()).learn_many(frame, y) - y
    assert np.mean(errors[600:] ** 2) < 1.3 * 0.1**2


@pytest.mark.parametrize("known", [2, 3, *(pytest.param(n, marks=slow) for n in (7, 9, 16))])
def test_a_late_class_leaves_the_odds_of_the_others(known):
    rng = np.random.default_rng(0)
    labels = np.arange(1500) % known
    X = rng.normal(size=(known, 4))[labels] + rng.normal(size=(1500, 4))
    model = egd.LinearClassifier(4, classes=None, average=True)
    model.learn_many(X, labels)
    method, scores = model._table.model, np.empty((50, known + 1))
    before = model.predict_proba_many(X[:50])
    method.add_class()
    method.peek(Rows.dense(X[:50]), scores)
    odds = np.log(before / before[:, :1])
    np.testing.assert_allclose(scores[:, :known] - scores[:, :1], odds, atol=1e-4)


def test_a_first_deviation_that_was_only_rounding_is_outgrown():
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = np.r_[0.3, 0.1 + 0.2, 1e6 * X[2:, 0]]
    assert np.abs(egd.LinearRegressor(3).learn_many(X, y) - y)[200:].max() < 1e4


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("keys", lambda keys: keys * 1000),
        ("keys", lambda keys: keys // 2),
        ("clock.used", lambda used: used + 1),
        ("clock.columns", lambda columns: columns + 1),
        ("clock.fitted", lambda fitted: fitted + 8),
        ("table", lambda table: table * np.nan),
        ("totals.held", lambda held: held + 1e6),
        ("active", lambda active: ~active),
    ],
)
def test_damaged_state_is_refused(name, damage):
    X, method = np.random.default_rng(0).normal(size=(50, 3)), Method(3, Loss.of(SQUARED))
    method.learn(Rows.dense(X), X[:, :1].copy(), np.ones(50), np.empty((50, 1)), np.zeros(1, int))
    arrays = method.export()
    with pytest.raises(ValueError, match=r"not valid|should be"):
        method.restore(arrays | {name: damage(arrays[name])})


def test_nothing_is_read_beyond_the_last_row_of_a_buffer():
    indices, method = np.full(300, 2**31 - 1, np.int32), Method(1000, Loss.of(SQUARED))
    indices[:100], scores, done = np.arange(100), np.empty((1, 1)), np.zeros(1, int)
    rows = Rows.compressed(np.array([0, 100]), indices, np.ones(300))
    method.learn(rows, np.full((1, 1), 7.0), np.ones(1), scores, done)
    method.predict(rows, scores, done)
    assert scores.item() == 7


def test_each_output_of_counts_rests_on_its_own_given_weights():
    model = egd.LinearRegressor(1, loss="poisson", outputs=2)
    model.weights.value = [[1.0, 0.0], [-1.0, 2.0]]
    assert_close(model.learn([0.5], [1, 1]), np.exp([0.5, 1.5]))
