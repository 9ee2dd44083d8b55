"""The kernels of ``"auto"`` and ``"adagrad"`` equal the NumPy reference, on every path."""

import numpy as np
import pytest
import reference_auto as reference
import scipy.sparse
from hypothesis import Phase, given, settings
from pairs import seeds
from reference_committee import Committee
from scipy.special import expit, softmax

import egd

UPDATERS = {"eg": egd.EG(), "gd": egd.GD(), 0.01: egd.EG(magnitude=0.01)}
FEW = settings(max_examples=3, phases=[Phase.generate])  # one seed is no simpler than another


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def stream(seed, n=600):
    """Columns that are shifted, rare, constant, late, gone, wild, and rescaled."""
    rng = np.random.default_rng(seed)
    X = rng.normal([0, 1e4, 3, *[0] * 9], size=(n, 12))
    X[:, 3:7] *= rng.random((n, 4)) < [0.7, 0.45, 0.1, 0.02]
    X[:, 7], X[: n // 4, 8], X[n // 8 :, 9] = 2.0, 0.0, 0.0
    score = X[:, 0] - X[:, 3] + X[:, 5] + X[:, 10] + rng.normal(0, 0.3, n)
    X[n // 3 :, 10] *= 1e-3
    X[[0, n // 2], [11, 2]] = 1e9
    return X, score, rng.uniform(0.2, 3, n) * np.where(rng.random(n) < 0.01, 50, 1)


def assert_same(model, expected, X, y, weights, link=lambda scores: scores[:, 0], **options):
    rows = zip(X.toarray() if scipy.sparse.issparse(X) else X, y, weights, strict=True)
    predictions = link(np.array([expected.learn(*row) for row in rows]))
    found = model.learn_many(X, y, sample_weight=weights, **options)
    np.testing.assert_allclose(found, predictions, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "intercept", "form"),
    [
        ("eg", True, np.array),
        ("eg", False, np.array),
        ("eg", True, scipy.sparse.csr_array),
        (0.01, True, np.array),
        ("gd", True, np.array),
    ],
)
@FEW
@given(seeds)
def test_a_regressor(kind, intercept, form, seed):
    X, y, weights = stream(seed)
    y[[200, 230]] *= 1000
    y[400:] += 50
    model = egd.LinearRegressor(12, UPDATERS[kind], fit_intercept=intercept)
    expected = Committee(np.zeros(13), reference.squared, kind, intercept)
    assert_same(model, expected, form(X), y, weights)


def test_errors_that_fall_restart_it_and_rare_ones_count_in_full():
    X, y, weights = stream(0, 5000)
    y[:5] *= 1e3
    y[3000::100] += 40
    expected = Committee(np.zeros(13), reference.squared)
    assert_same(egd.LinearRegressor(12), expected, X, y, weights)
    assert expected.errors.t < 4950
    assert expected.errors.clips > 0


def test_a_member_that_has_long_been_out_starts_afresh():
    X, y, weights = stream(4, 8000)
    y[3000:] += np.arange(5000) / 10
    expected = Committee(np.zeros(13), reference.squared)
    assert_same(egd.LinearRegressor(12), expected, X, y, weights)
    assert expected.rows < 5000
    assert expected.least_squares.life < 5000


def test_a_quiet_column_that_moves_starts_afresh():
    X, y, weights = stream(5)
    X[:, 11] = np.random.default_rng(0).normal(size=600) * np.where(np.arange(600) < 400, 1e-5, 1)
    expected = Committee(np.zeros(13), reference.squared)
    assert_same(egd.LinearRegressor(12), expected, X, y, weights)
    assert expected.columns.s[11] > 0.1


@pytest.mark.parametrize(
    ("name", "average"), [slow("adagrad", False), ("auto", True), slow("adagrad", True)]
)
def test_fewer_members(name, average):
    X, y, weights = stream(6)
    expected = reference.Tracker(np.zeros(13), reference.squared)
    if average:
        expected = Committee(np.zeros(13), reference.squared, seats=[0, 1, name == "auto"])
    assert_same(egd.LinearRegressor(12, egd.EG(name), average=average), expected, X, y, weights)


@pytest.mark.slow
def test_unsigned_weights():
    X, y, weights = stream(0)
    X = X[:, [0, 3, 4, 5, 7, 8]]
    model = egd.LinearRegressor(6, egd.EG(signed=False))
    expected = Committee(model.weights.value, reference.squared, "unsigned")
    assert_same(model, expected, X, y, weights)


def test_given_weights():
    X, y, weights = stream(1)
    model = egd.LinearRegressor(12)
    model.weights.value = np.r_[1.0, 0, 0, -1, np.zeros(8), 0.5]
    expected = Committee(model.weights.value, reference.squared)
    assert_same(model, expected, X, y, weights)


@pytest.mark.slow
def test_a_wide_table_gives_what_a_narrow_one_does():
    X, y, _ = stream(2)
    wide = scipy.sparse.hstack([scipy.sparse.csr_array((len(y), 2**15)), X], format="csr")
    found = egd.LinearRegressor(wide.shape[1]).learn_many(wide, y)
    np.testing.assert_allclose(found, egd.LinearRegressor(12).learn_many(X, y), 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("classes", "form"), [(2, np.array), slow(3, scipy.sparse.csr_array), (12, np.array)]
)
@FEW
@given(seeds)
def test_a_classifier(classes, form, seed):
    X, score, weights = stream(seed)
    model = egd.LinearClassifier(12, classes=range(classes))
    expected = Committee(model.weights.value, reference.log_loss)

    def link(scores):
        return expit(scores * [-1, 1]) if classes == 2 else softmax(scores, axis=1)

    labels = np.digitize(score, np.linspace(0, 2, classes - 1))
    assert_same(model, expected, form(X), labels, weights, link, output="proba")


@pytest.mark.slow
def test_a_quantile():
    X, y, weights = stream(3)
    X[:, 1] -= 1e4  # its rounding would grow, since this curvature is 1 over a residual
    model = egd.LinearRegressor(12, loss="quantile", quantile=0.9)
    assert_same(model, Committee(np.zeros(13), reference.quantile), X, y, weights)


@pytest.mark.slow
def test_counts():
    X, score, weights = stream(3)
    X[X == 1e9] = 30
    y, loss = np.random.default_rng(0).poisson(np.exp(score / 2 + 1)), reference.Poisson()
    expected, rates = Committee(np.zeros(13), loss), []
    for x, count, weight in zip(X, y, weights, strict=True):
        rates.extend(loss.rate(expected.learn(x, count, weight)))
        loss.counts.append(count)
    found = egd.LinearRegressor(12, loss="poisson").learn_many(X, y, sample_weight=weights)
    np.testing.assert_allclose(found, rates, rtol=1e-9)


@pytest.mark.parametrize("signed", [True, False])
def test_a_fixed_total(signed):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(0, 2, (400, 5)), rng.uniform(0.2, 3, 400)
    X[100, 0], y = 100, X[:, 0] + 2 * X[:, 1] + rng.normal(0, 0.3, 400)
    model = egd.LinearRegressor(5, egd.EGNormalized(total=4, signed=signed), fit_intercept=False)
    assert_same(model, reference.AutoNormalized(5, reference.squared, 4, signed), X, y, weights)
