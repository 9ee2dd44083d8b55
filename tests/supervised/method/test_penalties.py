"""Penalties with every loss, and the bound of ``signed=False``, beside batch solutions."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import expit
from sklearn import linear_model

import egd

pytestmark = pytest.mark.slow
ROWS = 20_000


def table():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(ROWS, 5))
    return Z * [1, 2, 0.5, 1, 3] + [0, 20, 0, -3, 0], 0.8 * Z[:, 0] - 0.6 * Z[:, 1], rng


@pytest.mark.parametrize("classes", [2, 3])
def test_a_ridge_on_classes(classes):
    X, scores, rng = table()
    y = (np.arange(classes) * scores[:, None] + rng.gumbel(size=(ROWS, classes))).argmax(axis=1)
    model = egd.LinearClassifier(5, classes=range(classes), l2=0.2)
    model.learn_many(X, y)
    batch = linear_model.LogisticRegression(C=1 / (0.2 * ROWS), solver="newton-cg").fit(X, y)
    assert np.abs(model.predict_proba_many(X) - batch.predict_proba(X)).mean() < 0.015


def test_a_lasso_on_two_classes():
    X, scores, rng = table()
    model = egd.LinearClassifier(5, l1=0.03)
    model.learn_many(X, y := 1 * (rng.random(ROWS) < expit(scores)))
    gradient = (y - model.predict_proba_many(X)[:, 1]) @ (X - X.mean(axis=0)) / ROWS
    assert not model.coef[2:].any()
    np.testing.assert_allclose(gradient[:2], [0.03, -0.03], atol=0.015)


def test_a_ridge_on_counts():
    X, scores, rng = table()
    model = egd.LinearRegressor(5, loss="poisson", l2=5)
    model.learn_many(X, y := rng.poisson(np.exp(scores + 1)))
    batch = linear_model.PoissonRegressor(alpha=5, solver="newton-cholesky").fit(X, y)
    np.testing.assert_allclose(model.coef, batch.coef_, atol=0.04)


def test_a_lasso_on_a_quantile():
    X, scores, rng = table()
    model = egd.LinearRegressor(5, loss="quantile", quantile=0.8, l1=0.05)
    model.learn_many(X, y := 100 * (scores + rng.normal(size=ROWS)))
    gradient = (0.8 - (y < model.predict_many(X))) @ (X - X.mean(axis=0)) / ROWS
    assert not model.coef[2:].any()
    np.testing.assert_allclose(gradient[:2], [0.05, -0.05], atol=0.025)


@pytest.mark.parametrize("penalty", [{"l1": 0.2}, {"l2": 1.0}], ids=repr)
def test_a_penalty_is_on_given_weights_too(penalty):
    X, scores, rng = table()
    y = scores + rng.normal(0, 0.5, ROWS)
    fresh, started = (egd.LinearRegressor(5, **penalty) for _ in "ab")
    started.weights.value = [0.8, -0.3, 0.1, 0, 0, 6]
    for model in fresh, started:
        model.learn_many(X[:3000], y[:3000])
    np.testing.assert_allclose(started.coef, fresh.coef, atol=0.05)
    assert (started.coef == 0).tolist() == (fresh.coef == 0).tolist()


def test_unsigned_weights_find_the_best_that_are_not_negative():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (ROWS, 5))
    y, model = X @ [2, -1, 1, 0, 0.5] + 1, egd.LinearRegressor(5, egd.EG(signed=False))
    model.learn_many(X, y + rng.normal(0, 0.3, ROWS))
    assert model.weights.value.min() >= 0
    best = nnls(np.c_[X, np.ones(ROWS)], y)[0]
    assert np.mean((model.predict_many(X) - X @ best[:5] - best[5]) ** 2) < 0.005
