"""Losses and penalties equal eager NumPy references, and the defaults find the batch solutions."""

import copy

import numpy as np
import pytest
import reference
import scipy.integrate
import scipy.sparse
from hypothesis import given, settings
from pairs import assert_close, assert_identical, seeds, unchanged, updater
from pairs import rule as reference_rule
from sklearn import linear_model

import egd

RULES = ["eg", pytest.param("gd", marks=pytest.mark.slow)]
DEFAULTS = [egd.EG(), pytest.param(egd.GD(), marks=pytest.mark.slow)]


def errors_of(loss):
    """Return a function from a score and a target to the prediction and minus the derivative."""
    seen, median = 0, None

    def huber(score, y):
        nonlocal seen, median
        residual, seen = y - score, seen + 1
        median = median or abs(residual)
        error = np.clip(residual, -2 * median, 2 * median)
        median *= (1 + max(seen**-0.5, 0.02)) ** (1 if abs(residual) > median else -1)
        return score, error

    return {
        "huber": huber,
        "quantile": lambda score, y: (score, 0.8 - (y < score)),
        "poisson": lambda score, y: (np.exp(score), y - np.exp(score)),
    }[loss]


def stream(seed, rows, width=5, density=0.5):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, width)) * (rng.random((rows, width)) < density)
    return X, np.exp(X[:, 0] - X[:, 1] + rng.normal(0, 0.3, rows)), rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("loss", ["huber", "quantile", "poisson"])
@given(seeds)
def test_a_loss_equals_its_reference(loss, name, seed):
    X, y, weights = stream(seed, 60)
    rule, errors, expected = reference_rule(name, 6), errors_of(loss), []
    for x, target, weight in zip(np.c_[X, np.ones(60)], y, weights, strict=True):
        prediction, error = errors(rule.value @ x, target)
        rule.step(-weight * error * x)
        expected.append(prediction)
    level = 0.8 if loss == "quantile" else 0.5
    model = egd.LinearRegressor(5, updater(name), loss=loss, quantile=level)
    assert_close(model.learn_many(X, y, sample_weight=weights), expected)
    assert_close(model.weights.value, rule.value)


def flowed(rule, l1, l2, time):
    """Integrate the rule's steps on the penalty numerically, for every weight but the intercept."""
    signs = np.sign(rule.value) * [1, 1, 1, 1, 1, 0]

    def slope(_, w):
        mass = np.hypot(w, 2 * rule.magnitude) if isinstance(rule, reference.EG) else 1
        return -mass * (l1 * signs + l2 * w * signs**2)

    end = scipy.integrate.solve_ivp(slope, (0, time), rule.value, "DOP853", rtol=1e-12, atol=1e-14)
    return np.where(end.y[:, -1] * signs < 0, 0, end.y[:, -1])


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("l1", "l2"), [(0.05, 0), (0, 0.5), (0.05, 0.5)])
@settings(max_examples=4)
@given(seeds)
def test_lazy_penalties_equal_eager_ones(name, l1, l2, seed):
    X, y, weights = stream(seed, 60, density=0.3)
    rule, expected = reference_rule(name, 6), []
    held, rows_then, rows, recent = np.zeros(6), np.zeros(6), 0, 0
    model = egd.LinearRegressor(5, updater(name), l1=l1, l2=l2)
    found, w = [], np.zeros(6)
    for t, (x, target, weight) in enumerate(zip(np.c_[X, np.ones(60)], y, weights, strict=True)):
        model.step_size = rule.step_size = 0.2 / (1 + t / 30)
        found += [
            *model.learn_many(scipy.sparse.csr_array(X[t : t + 1]), [target], sample_weight=weight)
        ]
        expected.append(reference.regress(rule, x, target, weight))
        stepped, after = rule.value, flowed(rule, l1, l2, rule.step_size * weight)
        rows, recent = rows + weight, recent * (1 - 1 / 20_000) + weight
        limit, mass = l1 * recent / 4, rule.positive + rule.negative if name == "eg" else np.ones(6)
        for i in np.flatnonzero(X[t]) if l1 else ():
            total = limit * np.sign(w[i]) if w[i] else held[i]
            total += (stepped[i] - w[i]) / (rule.step_size * mass[i])
            total = np.sign(total) * max(abs(total) - l1 * (rows - rows_then[i]), 0)
            side = w[i] or total * (abs(total) > limit)
            after[i] *= side * stepped[i] > 0
            held[i], rows_then[i] = np.clip(total, -limit, limit), rows
        rule.assign(w := after)
    assert_close(found, expected)
    assert_close(model.weights.value, w)
    assert_identical(model.coef == 0, w[:5] == 0)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [egd.EG(0.05), egd.EG()], ids=repr)
def test_penalties_are_the_same_dense_or_sparse_read_or_resumed(rule, tmp_path):
    X, y, _ = stream(0, 400, density=0.2)
    labels = np.digitize(y, [0.8, 1.2])
    dense, sparse = (egd.LinearClassifier(5, rule, classes=None, l1=1e-3, l2=0.1) for _ in "ab")
    dense.learn_many(X, labels)
    sparse.learn_many(scipy.sparse.csr_array(X[:200]), labels[:200])
    with unchanged(sparse):
        assert sparse.coef.any()
    sparse.save(tmp_path / "model.npz")
    sparse = egd.load(tmp_path / "model.npz")
    sparse.learn_many(scipy.sparse.csr_array(X[200:]), labels[200:])
    assert_close(sparse.weights.value, dense.weights.value)
    sparse.weights.value = 1.0
    assert_close(sparse.weights.value, np.ones((3, 6)))


def raw(rows, width=5):
    """Return columns of unlike scales and centres, and a score that uses the first two."""
    rng = np.random.default_rng(1)
    Z = rng.normal(size=(rows, width))
    X = Z * np.resize([1, 2, 0.5], width) + np.resize([0, 20, 0, -3], width)
    return X, 1 + 0.6 * Z[:, 0] - 0.4 * Z[:, 1], rng


@pytest.mark.parametrize("rule", DEFAULTS, ids=repr)
def test_the_defaults_find_a_quantile(rule):
    X, score, rng = raw(60_000)
    y = 100 * (score + rng.exponential(size=len(X)))
    model = egd.LinearRegressor(5, rule, loss="quantile", quantile=0.9)
    assert np.mean((y <= model.learn_many(X, y))[5000:]) == pytest.approx(0.9, abs=0.02)
    truth = 100 * (score - np.log(0.1))
    assert np.std(model.predict_many(X) - truth) < 0.2 * truth.std()


@pytest.mark.parametrize("rule", DEFAULTS, ids=repr)
def test_the_defaults_find_the_poisson_solution(rule):
    X, score, rng = raw(60_000)
    y = rng.poisson(np.exp(score))
    model = egd.LinearRegressor(5, rule, loss="poisson")
    model.learn_many(X, y)
    batch = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X, y)
    assert np.mean(np.log(model.predict_many(X) / batch.predict(X)) ** 2) < 0.1**2


@pytest.mark.parametrize("rule", DEFAULTS, ids=repr)
def test_huber_ignores_wild_targets(rule):
    X, score, rng = raw(30_000)
    y = score + rng.normal(0, 0.3, len(X)) + 1e4 * (rng.random(len(X)) < 0.03)
    model = egd.LinearRegressor(5, rule, loss="huber")
    model.learn_many(X, y)
    assert np.mean((model.predict_many(X) - score) ** 2) < 0.1**2


@pytest.mark.parametrize("rule", DEFAULTS, ids=repr)
@pytest.mark.parametrize(("l1", "l2"), [(0.2, 0), (0, 1), (0.1, 0.5)])
def test_the_defaults_find_the_penalised_solution(rule, l1, l2):
    X, score, rng = raw(60_000)
    y = score + rng.normal(0, 0.5, len(X))
    model = egd.LinearRegressor(5, rule, l1=l1, l2=l2)
    model.learn_many(X, y)
    batch = linear_model.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2)) if l1 else None
    batch = (batch or linear_model.Ridge(l2 * len(X))).fit(X, y)
    np.testing.assert_allclose(model.coef, batch.coef_, atol=0.04)
    assert np.mean((model.predict_many(X) - batch.predict(X)) ** 2) < 0.1**2


@pytest.mark.parametrize("rule", [*DEFAULTS, egd.EG(0.002, magnitude=1.0)], ids=repr)
@pytest.mark.parametrize("l1", [0.01, 0.1])
def test_l1_keeps_few_weights_and_lets_a_new_one_in(rule, l1):
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (30_000, 200)), rng.normal(0, 0.3, 30_000)
    model = egd.LinearRegressor(200, rule, l1=l1)
    model.learn_many(X, 3 * X[:, 0] - 2 * X[:, 1] + noise)
    assert model.coef[:2].all() and np.count_nonzero(model.coef) <= 10
    model.learn_many(X, 3 * X[:, 0] + 2 * X[:, 7] + noise)
    np.testing.assert_allclose(model.coef[[1, 7]], [0, 2 - 3 * l1], atol=0.15)


def test_l1_lets_a_new_weight_in_as_soon_however_long_it_has_run():
    X, model = np.tile([[1.0], [-1.0]], (200_000, 1)), egd.LinearRegressor(1, egd.GD(0.01), l1=0.1)
    model.learn_many(X, 0 * X[:, 0])
    waited = np.argmax(model.learn_many(X[:20_000], 1.1 * X[:20_000, 0]) * X[:20_000, 0] > 0.1)
    assert waited == pytest.approx(5000 * 0.1 / (1.1 - 0.1), rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": "quantile", "quantile": 1}, "quantile must be"),
        ({"quantile": 0.9}, "needs loss='quantile'"),
        ({"l1": -1}, "l1 must be at least 0"),
        ({"l2": 1, "updater": egd.EGNormalized(total=1)}, "l2=1.0 needs GD or a signed EG"),
        ({"l1": 1, "updater": egd.EG(signed=False)}, "l1=1.0 needs GD"),
        ({"l1": 1, "updater": egd.GD(egd.Relative(0.1))}, "Relative.*l1=1"),
        ({"loss": "poisson", "updater": egd.GD(egd.Relative(0.1))}, "Relative.*'poisson'"),
    ],
)
def test_what_cannot_be_combined_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        egd.LinearRegressor(2, **arguments)


def test_a_negative_count_or_a_ruled_out_step_size_changes_nothing():
    model = egd.LinearRegressor(1, updater("eg"), loss="poisson")
    with unchanged(model):
        with pytest.raises(ValueError, match=r"y must be at least 0, got -1\.0 in row 1"):
            model.learn_many([[1], [1]], [2, -1])
        with pytest.raises(ValueError, match="y must be at least 0"):
            model.learn([1], -0.5)
        with pytest.raises(ValueError, match="Relative"):
            model.step_size = egd.Relative(0.5)


def test_a_copy_keeps_the_threshold_of_huber():
    X, y, _ = stream(0, 100)
    model = egd.LinearRegressor(5, updater("eg"), loss="huber")
    model.learn_many(X, y)
    assert_identical(copy.deepcopy(model).learn_many(X, 9 * y), model.learn_many(X, 9 * y))
