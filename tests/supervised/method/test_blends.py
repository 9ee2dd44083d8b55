"""What the blends add to one filter: it follows, settles and handles correlated inputs."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pairs import assert_close, unchanged
from scipy.special import expit
from sklearn.linear_model import Lasso

import egd


def stream(rows, seed=0, width=10):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, width))
    return X, 3 * X[:, 0] - 2 * X[:, 1], rng.normal(0, 0.5, rows)


def correlated(rows=600, seed=0):
    """Ten columns that nearly agree, and a target that needs their differences."""
    rng = np.random.default_rng(seed)
    X = 50 + 10 * rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 10))
    return X, X @ rng.normal(size=10) + 0.1 * rng.normal(size=rows)


def late_loss(model, X, y):
    return np.mean((model.learn_many(X, y) - y)[len(y) // 2 :] ** 2)


@pytest.mark.parametrize(
    "rule", [egd.EG(), pytest.param(egd.GD(), marks=pytest.mark.slow)], ids=repr
)
def test_correlated_inputs_are_learned_as_least_squares_learns_them(rule):
    assert late_loss(egd.LinearRegressor(10, rule), *correlated()) < 1.3 * 0.1**2


@pytest.mark.slow
def test_one_filter_alone_is_far_slower_there():
    assert late_loss(egd.LinearRegressor(10, egd.EG("adagrad")), *correlated()) > 10 * 0.1**2


@pytest.mark.parametrize("form", ["sparse", "wide", "frame"])
@pytest.mark.slow
def test_every_form_of_a_table_gets_least_squares(form):
    X, y = correlated()
    features, rows = 10, scipy.sparse.csr_array(X)
    if form == "wide":
        features, rows = 2**15, scipy.sparse.hstack([scipy.sparse.csr_array((600, 2**15 - 10)), X])
    elif form == "frame":
        features, rows = egd.Hashed(), pd.DataFrame(X).add_prefix("x")
    assert late_loss(egd.LinearRegressor(features), rows, y) < 1.3 * 0.1**2


@pytest.mark.parametrize("seed", range(2))
def test_a_reversal_late_in_a_stream_is_followed_and_then_settled(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150_000, 10))
    scores = 0.3 * X.sum(axis=1) * np.where(np.arange(len(X)) < 100_000, 1, -1)
    labels, model = 1 * (rng.random(len(X)) < expit(scores)), egd.LinearClassifier(10)
    assert np.mean((model.learn_many(X, labels) != labels)[101_000:103_000]) < 0.42
    np.testing.assert_allclose(model.coef, -0.3, atol=0.05)


def test_the_first_example_of_the_readme_costs_little():
    def loss(seed):
        X, truth, _ = stream(500, seed, 1000)
        return np.sum((egd.LinearRegressor(1000).learn_many(X, truth) - truth) ** 2)

    assert np.median([loss(seed) for seed in range(100, 131)]) < 270


@pytest.mark.parametrize("rows", [1, 30, 3000])
def test_the_score_is_that_of_the_published_weights(rows):
    X, truth, noise = stream(rows + 50)
    X[:, 0] += 100
    model = egd.LinearRegressor(10)
    model.learn_many(X[:rows], (truth + noise)[:rows])
    assert_close(model.predict_many(X[rows:]), X[rows:] @ model.coef + model.intercept)


@pytest.mark.parametrize("average", [False, True])
def test_assigned_weights_replace_all_that_lay_behind_them(average):
    X, truth, noise = stream(5000)
    model, value = egd.LinearRegressor(10, average=average), np.r_[-3, 2, np.zeros(9)]
    model.learn_many(X, truth + noise)
    model.weights.value = value
    assert_close(model.weights.value, value)
    assert_close(model.predict_many(X), -truth)
    model.learn_many(X[:500], (noise - truth)[:500])
    np.testing.assert_allclose(model.weights.value, value, atol=0.2)


@pytest.mark.parametrize("name", ["auto", "adagrad"])
def test_an_average_does_not_follow_the_last_rows(name):
    X, truth, noise = stream(30_000)
    storms = np.repeat(np.random.default_rng(1).normal(0, 1, 100), 300)
    storms[-300:] = 3

    def error(average):
        model = egd.LinearRegressor(10, egd.EG("auto" if not average else name), average=average)
        model.learn_many(X, truth + noise + storms)
        return np.mean((model.predict_many(X) - truth) ** 2)

    assert error(average=True) < 0.1 < 2 < error(average=False)


def test_an_average_recovers_from_wild_targets():
    X, truth, noise = stream(21_000)
    noise[10_000:10_020] *= 1e10
    model = egd.LinearRegressor(10, average=True)
    model.learn_many(X, truth + noise)
    assert np.mean((model.predict_many(X) - truth) ** 2) < 0.05


@pytest.mark.parametrize("seed", range(10))
def test_a_frozen_poisson_model_predicts_the_total(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100_000, 5))
    rates = 0.06 * np.exp(X[:, :2] @ [0.5, -0.3])
    model, counts = egd.LinearRegressor(5, loss="poisson", average=True), rng.poisson(rates)
    model.learn_many(X, counts)
    assert model.predict_many(X).sum() == pytest.approx(counts.sum(), rel=0.03)


def test_one_odd_cell_gives_no_wild_rate_and_no_lasting_harm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15_000, 3))
    counts = rng.poisson(np.exp(X[:, 0]))
    X[5000, 0] = 50
    model = egd.LinearRegressor(3, loss="poisson")
    rates = model.learn_many(X, counts)
    assert rates[5000] == pytest.approx(4 * counts[:5000].max())
    assert np.abs(np.log(rates) - X[:, 0])[5001:].max() < 1
    np.testing.assert_allclose(model.coef, [1, 0, 0], atol=0.05)


@pytest.mark.parametrize(
    "rule", [egd.EG(), pytest.param(egd.GD(), marks=pytest.mark.slow)], ids=repr
)
@pytest.mark.parametrize("quiet", [1e-3, 1e-6])
@pytest.mark.parametrize("rows", [300, 20_000])
def test_a_column_that_was_quiet_from_the_start_does_not_explode(rows, quiet, rule):
    X, truth, noise = stream(rows + 4000, seed=rows)
    X[:rows, 5] *= quiet
    truth[rows:] += X[rows:, 5]
    model = egd.LinearRegressor(10, rule)
    model.learn_many(X[:rows], (truth + noise)[:rows])
    with unchanged(model):
        frozen = model.predict_many(X[rows:])
    learning = model.learn_many(X[rows:], (truth + noise)[rows:])
    assert max(np.abs(frozen).max(), np.abs(learning).max()) < 3 * truth.max()
    assert model.coef[5] == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_weak_l1_on_rare_columns_keeps_about_as_many_weights_as_the_lasso():
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_matrix(1.0 * (rng.random((20_000, 2000)) < 0.005))
    y = X[:, :20] @ rng.choice([-1, 1], 20) + rng.normal(size=20_000)
    model = egd.LinearRegressor(2000, l1=1e-3)
    for _ in range(10):
        order = rng.permutation(len(y))
        model.learn_many(X[order], y[order])
    batch = Lasso(1e-3).fit(X, y)
    assert np.count_nonzero(model.coef) < 1.5 * np.count_nonzero(batch.coef_)
    np.testing.assert_allclose(model.coef[:20], batch.coef_[:20], atol=0.05)


@pytest.mark.slow
def test_a_weak_ridge_keeps_least_squares():
    assert late_loss(egd.LinearRegressor(10, l2=1e-5), *correlated()) < 1.3 * 0.1**2


@pytest.mark.slow
def test_many_rare_columns_that_all_matter_are_not_learned_timidly():
    rng = np.random.default_rng(0)
    columns = rng.integers(100, size=(10_000, 50)) + 100 * np.arange(50)
    X = scipy.sparse.csr_array(
        (rng.uniform(-1, 1, 500_000), columns.ravel(), 50 * np.arange(10_001))
    )
    y = X @ rng.normal(size=5000)
    assert late_loss(egd.LinearRegressor(5000), X, y) < 0.45 * y.var()
