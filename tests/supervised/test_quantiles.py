"""The defaults on the quantile loss: coverage, and the loss beside that of the true quantile."""

import pickle

import numpy as np
import pytest
from scipy.stats import norm

import egd


def stream(rows, seed=0, spread=0.5):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 10))
    return X, 3 * X[:, 0] - 2 * X[:, 1], rng.normal(0, spread, rows)


def relative_losses(X, truth, noise, level):
    """Return each row's pinball loss, over the mean loss of the true quantile."""
    model = egd.LinearRegressor(10, loss="quantile", quantile=level)
    residuals = truth + noise - model.learn_many(X, truth + noise)
    return residuals * (level - (residuals < 0)) / (noise.std() * norm.pdf(norm.ppf(level)))


def test_quantiles_cover_and_never_cross():
    rng, levels = np.random.default_rng(0), [0.5, 0.01, 0.99, 0.95, 0.05]
    X = rng.uniform(0, 1, (30_000, 3))
    y = 5 * X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=len(X))
    model = egd.LinearRegressor(3, loss="quantile", quantile=levels)
    found = model.learn_many(X, y)
    np.testing.assert_allclose((y[:, None] <= found)[3000:].mean(axis=0), levels, atol=0.015)
    for predictions in found, model.predict_many(-10 * X):
        assert (np.diff(predictions[:, np.argsort(levels)]) >= 0).all()
    assert model.quantile == tuple(levels) == pickle.loads(pickle.dumps(model)).quantile


@pytest.mark.parametrize("level", [0.1, 0.9, 0.99])
def test_a_quantile_is_unbiased_while_steps_are_still_large(level):
    X, truth, noise = stream(30_000)
    model = egd.LinearRegressor(10, loss="quantile", quantile=level)
    below = truth + noise <= model.learn_many(X, truth + noise)
    assert np.mean(below[5000:]) == pytest.approx(level, abs=0.006)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("level", [0.01, 0.99])
def test_an_extreme_quantile_settles_when_the_noise_is_far_below_the_signal(level, seed):
    losses = relative_losses(*stream(40_000, seed, spread=0.05), level)
    assert losses[15_000:].mean() < 1.15


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("level", [0.01, 0.99])
def test_an_extreme_quantile_leaves_its_stale_average_after_a_change(level, seed):
    X, truth, noise = stream(40_000, seed, spread=0.25)
    truth[20_000:] *= -1
    assert relative_losses(X, truth, noise, level)[25_000:].mean() < 1.2


def test_frozen_quantiles_cover_new_rows():
    levels, misses = np.array([0.1, 0.5, 0.9]), []
    for seed in range(20):
        X, truth, noise = stream(40_000, seed)
        model = egd.LinearRegressor(10, loss="quantile", quantile=levels, average=True)
        model.learn_many(X[:20_000], (truth + noise)[:20_000])
        offsets = model.predict_many(X[20_000:]) - truth[20_000:, None]
        misses.append(norm.cdf(offsets / 0.5).mean(axis=0) - levels)
    assert np.sqrt(np.mean(np.square(misses))) < 0.012
