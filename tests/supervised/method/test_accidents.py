"""``step_size="auto"`` with rare events, accidents, late labels and weights from elsewhere."""

import numpy as np
import pytest
import scipy.sparse
from scipy.signal import lfilter
from scipy.special import expit, softmax

import egd

pytestmark = pytest.mark.filterwarnings("ignore:after learn_many")  # these streams do change
FREE = [egd.EG(), egd.GD()]


def stream(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 10))
    return X, 3 * X[:, 0] - 2 * X[:, 1], rng.normal(0, 0.5, rows)


def excess(X, truth, y, updater=FREE[0]):
    model = egd.LinearRegressor(10, updater)
    model.learn_many(X[:-1000], y[:-1000])
    return np.mean((model.predict_many(X[-1000:]) - truth[-1000:]) ** 2)


@pytest.mark.parametrize("updater", FREE, ids=repr)
def test_noise_is_averaged_out(updater):
    X, truth, noise = stream(101_000)
    assert excess(X, truth, truth + noise, updater) < 0.0005


@pytest.mark.parametrize("row", [0, 3, 600, 2000, pytest.param(300_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("event", "size"),
    [
        *[("targets", size) for size in (100, 1e10)],
        *[("scattered targets", 1e10), ("cell", 2e9), ("level", 1000), ("weight", -6)],
        *[("shift", size) for size in (5, 100, 1e5)],
        *[("scale", size) for size in (1e-3, 0.2, 1e3)],
    ],
)
def test_it_recovers_within_ten_thousand_rows(event, size, row):
    X, truth, noise = stream(row + 11_000, seed=row)
    truth[row:] += {"level": size, "weight": size * X[row:, 0]}.get(event, 0)
    y = truth + noise
    if event.endswith("targets"):
        y[row :: 1 if event == "targets" else 50][:20] *= size
    elif event == "cell":
        X[row, 0] = size
    X[row:, 0] = X[row:, 0] * (size if event == "scale" else 1) + size * (event == "shift")
    assert excess(X, truth, y) < 0.05


@pytest.mark.parametrize("updater", FREE, ids=repr)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_rare_class_gets_its_slope(seed, updater):
    rng = np.random.default_rng(seed)
    X, model = rng.normal(size=(300_000, 2)), egd.LinearClassifier(2, updater)
    model.learn_many(X, 1 * (rng.random(len(X)) < expit(X[:, 0] - 5.1)))
    np.testing.assert_allclose(model.coef, [1, 0], atol=0.25)


def test_a_weight_of_a_hundred_acts_as_a_hundred():
    X, _, noise = stream(50_000)
    labels, model = 1 * (noise > 1.163), egd.LinearClassifier(10)
    model.learn_many(X, labels, sample_weight=1 + 99 * labels)
    assert model.predict_proba_many(X)[:, 1].mean() == pytest.approx(0.5, abs=0.15)


def test_rare_counts_are_not_taken_for_outliers():
    X = stream(300_000)[0]
    y = np.random.default_rng(1).poisson(0.002, len(X))
    predictions = egd.LinearRegressor(10).learn_many(X, y)
    assert predictions[100_000:].mean() == pytest.approx(y[100_000:].mean(), rel=0.15)


def lagged(series, lags):
    return np.lib.stride_tricks.sliding_window_view(series, lags)[:-1], series[lags:]


def test_the_last_label_is_not_chased():
    X, y = lagged(lfilter([1], [1, -0.94], stream(20_000)[2]), 1)
    model = egd.LinearRegressor(1)
    model.learn_many(X, y)
    assert model.coef[0] == pytest.approx(0.94, abs=0.1)


@pytest.mark.parametrize("updater", FREE, ids=repr)
@pytest.mark.parametrize("start", [0, 2000])
def test_a_lagged_series_does_not_explode_after_a_quiet_spell(start, updater):
    moves = 10 * stream(start + 5000)[2]
    moves[start : start + 4000] *= 1e-3
    X, y = lagged(100 + lfilter([1], [1, -0.9], moves), 24)
    predictions = egd.LinearRegressor(24, updater).learn_many(X, y)[1:]
    assert np.abs(predictions - 100).max() < 3 * np.abs(y - 100).max()


@pytest.mark.parametrize(("start", "level"), [(0, 5), (1000, 0)])
def test_a_stuck_column_that_moves_again_does_little_harm(start, level):
    X, truth, noise = stream(22_000)
    X[start:20_000, 5] *= 1e-6
    X[:, 5] += level
    assert np.abs(egd.LinearRegressor(10).learn_many(X, truth + noise)).max() < 2 * truth.max()


@pytest.mark.parametrize("updater", FREE, ids=repr)
@pytest.mark.slow
def test_given_weights_survive_the_first_rows(updater):
    X, truth, noise = stream(1000)
    model = egd.LinearRegressor(10, updater)
    model.weights.value = np.r_[3, -2, np.zeros(9)]
    model.learn_many(X[:20], (truth + noise)[:20])
    assert np.mean((model.predict_many(X) - truth) ** 2) < 0.2


def test_a_rare_column_whose_first_value_is_small_gets_no_huge_weight():
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_array(rng.normal(size=(4000, 1000)) * (rng.random((4000, 1000)) < 0.01))
    y = X @ rng.normal(size=1000)
    assert np.abs(egd.LinearRegressor(1000).learn_many(X, y)).max() < 2 * np.abs(y).max()


def test_large_counts_follow_a_change_of_level():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 200))
    rates = np.exp(0.7 * X[:, 0] + np.where(np.arange(len(X)) < 15_000, 2, 3))
    found = egd.LinearRegressor(200, loss="poisson").learn_many(X, rng.poisson(rates))
    excess_deviance = 2 * (rates * np.log(rates / found) - rates + found)  # the noise's own is 1
    assert excess_deviance[25_000:].mean() < 0.45


@pytest.mark.parametrize("updater", FREE, ids=repr)
def test_noisy_classes_on_one_hot_rows_settle(updater):
    rng, sizes = np.random.default_rng(0), np.array([3, 7, 24, 100, 500])
    codes = rng.zipf(1.3, (30_000, 5)) % sizes + sizes.cumsum() - sizes
    X = scipy.sparse.csr_matrix((np.ones(codes.size), codes.ravel(), np.arange(30_001) * 5))
    scores = X @ rng.normal(size=(X.shape[1], 4))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    model = egd.LinearClassifier(X.shape[1], updater, classes=range(4))
    odds = model.learn_many(X, y, output="proba") / softmax(scores, axis=1)
    assert -np.log(odds[np.arange(len(y)), y])[20_000:].mean() < 0.06


@pytest.mark.parametrize("updater", FREE, ids=repr)
def test_useless_identifiers_cost_little_when_clicks_are_rare(updater):
    rng, rows = np.random.default_rng(0), 100_000
    codes = rng.integers(1000, size=(rows, 2)) + np.array([0, 1000])
    X = scipy.sparse.csr_matrix((np.ones(codes.size), codes.ravel(), np.arange(rows + 1) * 2))
    y = rng.random(rows) < 0.02
    found = egd.LinearClassifier(2000, updater).learn_many(X, y * 1, output="proba")[:, 1]
    loss, least = (-np.log(np.where(y, p, 1 - p)).mean() for p in (found, 0.02))
    assert loss < 1.05 * least


@pytest.mark.slow
def test_a_timestamp_does_not_hide_a_change_of_classes():
    t = np.arange(1_000_000)
    x = np.random.default_rng(0).normal(size=len(t))
    labels, model = (x > 0) * (1 + t // 200_000), egd.LinearClassifier(2, classes=range(6))
    assert np.mean((model.learn_many(np.c_[x, 1.7e9 + t], labels) != labels)[-20_000:]) < 0.01


def test_an_interval_covers_when_labels_are_late():
    X, truth, noise = stream(20_000)
    y, inside = truth + lfilter([1], [1, -0.95], noise), []
    model = egd.LinearRegressor(10, loss="quantile", quantile=[0.05, 0.95])
    for rows in np.split(np.arange(19_200), 400):
        low, high = model.predict_many(X[rows]).T
        inside.append((low <= y[rows]) & (y[rows] <= high))
        model.learn_many(X[rows], y[rows])
    assert np.mean(inside) > 0.85


def test_a_trending_column_is_not_taken_for_the_intercept():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 20_000)
    X = np.c_[1.7e9 + 1e7 * t, rng.normal(size=(len(t), 10))]
    truth, model = 5 * t + X[:, 1], egd.LinearRegressor(11)
    model.learn_many(X, truth + rng.normal(size=len(t)))
    assert np.mean((model.predict_many(X) - truth) ** 2) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_stale_average_is_replaced_though_the_tracker_has_caught_up(seed):
    """Neighbouring rows share inputs, so the tracker's lead lingers and is not trusted."""
    rng = np.random.default_rng(seed)
    X, _ = lagged(lfilter([0.9, 0.4], [1], rng.normal(size=8200)), 200)
    truth = np.where(np.arange(8000) < 4000, X[:, 10], X[:, 150])
    found = egd.LinearRegressor(200).learn_many(X, truth + rng.normal(0, 0.03, 8000))
    assert np.mean((found - truth)[7000:] ** 2) < 0.005
