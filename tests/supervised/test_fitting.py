"""`fit` for a table at rest, and the warning for one that was learned in a bad order."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pairs import assert_close, assert_identical, reloaded, unchanged
from sklearn.linear_model import RidgeCV

import egd


def table(rows, seed=0):
    """Return correlated columns in different units, a target, and that without its noise."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, 8)) + rng.normal(size=(rows, 1))) * 10.0 ** np.arange(-3, 5)
    truth = X @ (np.cos(np.arange(8)) / 10.0 ** np.arange(-3, 5)) + 50
    return X, truth + rng.normal(size=rows), truth


def labelled(rows):
    """Return a table sorted by its label, which is 1 in a quarter of the rows."""
    X, y, _ = table(rows)
    X = X[:, :2]  # which say little
    labels = 1 * (y > np.quantile(y, 0.75))
    order = np.argsort(labels, kind="stable")
    return X[order], labels[order]


def test_a_sorted_table_is_fitted_as_well_as_by_ridge():
    (X, y, _), (new, target, _) = table(1500), table(5000, seed=1)
    peer = RidgeCV().fit(X / X.std(axis=0), y).predict(new / X.std(axis=0))
    for order in np.arange(len(y)), np.argsort(y):
        found = egd.LinearRegressor(8).fit(X[order], y[order]).predict_many(new)
        assert np.mean((found - target) ** 2) < 1.02 * np.mean((peer - target) ** 2)


def test_a_table_sorted_by_its_label_warns_once_in_learn_many_and_is_right_in_fit():
    X, y = labelled(4000)
    model = egd.LinearClassifier(2)
    with pytest.warns(UserWarning, match="worse than a constant.*use fit") as caught:
        model.learn_many(X, y), model.learn_many(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.fit(X, y).predict_proba_many(X)[:, 1].mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("loss", ["squared", "quantile", "poisson"])
def test_noise_brings_no_warning(loss, seed):
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="error"):
        egd.LinearRegressor(20, loss=loss).learn_many(rng.random((1000, 20)), rng.poisson(3, 1000))


def test_fit_starts_afresh_is_repeatable_and_can_go_on():
    X, y, truth = table(1000)
    used, fresh = egd.LinearRegressor(8), egd.LinearRegressor(8)
    used.learn_many(X, -y)
    weights = used.weights
    assert used.fit(X, y) is used and used.n_seen == 1000
    assert_identical(weights.value, fresh.fit(X, y).weights.value)
    X, y, truth = table(200, seed=1)
    expected = reloaded(used).learn_many(X, y)
    assert_identical(used.learn_many(X, y), expected)
    assert np.mean((expected - truth) ** 2) < 0.03


@pytest.mark.slow
def test_fit_stops_before_it_learns_identifiers_by_heart():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "id": rng.integers(1500, size=6000)})
    y = frame["x"] + rng.normal(size=6000)
    model = egd.LinearRegressor(egd.Hashed(categorical=["id"])).fit(frame[:3000], y[:3000])
    assert np.mean((model.predict_many(frame[3000:]) - frame["x"][3000:]) ** 2) < 0.05


@pytest.mark.slow
def test_two_inputs_of_300_are_found_in_100_rows_and_stay_found():
    X = np.random.default_rng(1).normal(size=(120, 300))
    true = np.r_[2, -1, np.zeros(298)]
    model = reloaded(egd.LinearRegressor(300).fit(X[:100], X[:100] @ true))
    assert np.sum((model.coef - true) ** 2) < 0.1 * true @ true
    model.learn_many(X[100:], X[100:] @ true)
    assert np.sum((model.coef - true) ** 2) < 0.1 * true @ true


@pytest.mark.slow
def test_rows_of_no_weight_are_left_out():
    X, y, _ = table(600)
    weights = np.arange(600) < 400
    model = egd.LinearRegressor(8).fit(X, np.where(weights, y, 1e6), weights)
    assert_identical(model.coef, egd.LinearRegressor(8).fit(X[:400], y[:400]).coef)
    assert model.n_seen == 400


def test_sparse_rows_are_fitted_as_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.random((300, 6)) * (rng.random((300, 6)) < 0.4)
    dense, sparse = (
        egd.LinearRegressor(6, egd.GD(0.1)).fit(rows, X @ np.arange(6.0))
        for rows in (X, scipy.sparse.csr_array(X))
    )
    assert_close(sparse.coef, dense.coef)
    np.testing.assert_allclose(dense.coef, np.arange(6), atol=0.01)


@pytest.mark.slow
def test_fit_finds_the_classes_of_its_own_table():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y, model = np.array(list("cab"))[X.argmax(axis=1)], egd.LinearClassifier(3, classes=None)
    model.learn(X[0], "old")
    assert model.fit(X, y).classes == tuple("abc")
    assert np.mean(model.predict_many(X) == y) > 0.95


@pytest.mark.slow
def test_a_network_is_fitted_in_many_passes():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    y = X[:, 0] * X[:, 1]
    order = np.argsort(y[:500])
    network = egd.Network((2, 8, 1), seed=0).fit(X[order], y[order])
    assert np.mean((network.predict_many(X[500:]) - y[500:]) ** 2) < 0.01 * y.var()


@pytest.mark.parametrize("rows", [1, 2, 11])
def test_a_tiny_table_is_fitted(rows):
    model = egd.LinearRegressor(1).fit(np.arange(rows), np.full(rows, 7.0))
    assert model.predict([0]) == pytest.approx(7.0)


def test_a_fit_that_fails_changes_nothing():
    X, y, _ = table(100)
    model, wild = egd.LinearRegressor(8, egd.GD(1e-12)), X.copy()
    model.learn_many(X, y)
    wild[70] = 1e200
    with unchanged(model):
        with pytest.raises(egd.DivergenceError):
            model.fit(wild, y)
        with pytest.raises(ValueError, match=r"finite.*row 70"):
            model.fit(np.where(wild == 1e200, np.nan, X), y)
        with pytest.raises(ValueError, match="at least one row"):
            model.fit(X, y, 0)
