"""What a user can expect of ``step_size="auto"``, whatever its constants are."""

import copy

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import egd

FREE = [egd.EG(), egd.GD()]
BOUND = [egd.EG(magnitude=0.01), egd.EG(signed=False)]
INPUTS = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "far from zero": lambda rng, shape: rng.normal(100, 1, shape),
    "large": lambda rng, shape: rng.uniform(0, 1000, shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "correlated": lambda rng, shape: rng.normal(size=shape) + rng.normal(size=(shape[0], 1)),
    "mostly ones": lambda rng, shape: 1.0 * (rng.random(shape) < 0.93),
    "counts": lambda rng, shape: 1.0 * rng.poisson(np.geomspace(5, 0.02, shape[1]), shape),
    "empty rows": lambda rng, shape: rng.normal(9, 1, shape) * (rng.random((shape[0], 1)) < 0.9),
}


def task(inputs="uniform", n=2000, d=40, seed=0):
    X = INPUTS[inputs](np.random.default_rng(seed), (n, d))
    return X, X[:, 0] - X[:, 1] + X[:, 2] + 1


def fitted(X, y, updater=FREE[0], **options):
    model = egd.LinearRegressor(X.shape[1], updater)
    model.learn_many(X, y, **options)
    return model


def r_squared(model, X, y):
    return 1 - np.mean((model.predict_many(X) - y) ** 2) / y.var()


def held_out(X, y, updater=FREE[0]):
    return r_squared(fitted(X[:-300], y[:-300], updater), X[-300:], y[-300:])


def loss(X, y, updater=FREE[0]):
    return np.sum((egd.LinearRegressor(X.shape[1], updater).learn_many(X, y) - y) ** 2)


@pytest.mark.parametrize("updater", FREE, ids=repr)
@pytest.mark.parametrize("inputs", INPUTS)
def test_learns_from_awkward_inputs(inputs, updater):
    assert held_out(*task(inputs), updater) > 0.98


@pytest.mark.parametrize("updater", FREE, ids=repr)
def test_columns_of_any_scale_constants_and_a_distant_target(updater):
    X, y = task()
    X = np.c_[X * np.geomspace(1e-8, 1e10, 40), np.full(len(X), 0.1), np.zeros(len(X))]
    assert held_out(X, y + 1e6, updater) > 0.999


@pytest.mark.parametrize("updater", BOUND, ids=repr)
@pytest.mark.slow
def test_updaters_whose_magnitude_is_fixed_learn(updater):
    X, _ = task()
    assert held_out(X, X[:, :3].sum(axis=1) + 1, updater) > 0.99


def test_a_numeric_magnitude_stays_fixed():
    weights = fitted(*task(), egd.EG(magnitude=0.01)).weights
    np.testing.assert_allclose(weights.positive * weights.negative, 1e-4)


@given(
    st.sampled_from(list(INPUTS)),
    st.sampled_from(FREE),
    st.sampled_from([1e-6, 1, 1e6]),
    st.sampled_from([1e-6, 1e6]),
    st.integers(0, 1000),
)
def test_rescaling_changes_no_prediction(inputs, updater, x_scale, y_scale, seed):
    X, y = task(inputs, seed=seed)
    y += np.random.default_rng(seed).normal(0, 0.1, len(y))
    y[1000:] += X[1000:, 5]
    plain = egd.LinearRegressor(40, updater).learn_many(X, y)
    scaled = egd.LinearRegressor(40, updater).learn_many(X * x_scale, y * y_scale)
    np.testing.assert_allclose(scaled / y_scale, plain, atol=1e-4 * y.std())  # single precision


@given(st.sampled_from(["mostly ones", "counts", "empty rows"]), st.sampled_from(FREE + BOUND))
def test_sparse_input_gives_the_weights_of_dense(inputs, updater):
    X, y = task(inputs, n=500)
    dense, sparse = fitted(X, y, updater), fitted(scipy.sparse.csr_array(X), y, updater)
    np.testing.assert_allclose(sparse.weights.value, dense.weights.value, rtol=1e-9, atol=1e-9)


def test_softmax_learns_from_raw_columns_dense_or_sparse():
    X, _ = task("counts", n=3000, d=20)
    X[:, :3] += np.random.default_rng(1).normal(100, 1, (3000, 3))
    labels = (X[:, :3] - X[:, :3].mean(axis=0)).argmax(axis=1)
    X *= np.geomspace(1e-3, 1e3, 20)
    dense, sparse = (egd.LinearClassifier(20, classes=(0, 1, 2)) for _ in range(2))
    assert np.mean(dense.learn_many(X, labels)[-500:] == labels[-500:]) > 0.93
    sparse.learn_many(scipy.sparse.csr_array(X), labels)
    np.testing.assert_allclose(sparse.weights.value, dense.weights.value, rtol=1e-9, atol=1e-9)


def test_a_copy_goes_on_as_the_original_does():
    X, y = task("counts")
    first = fitted(X[:700], y[:700])
    second = copy.deepcopy(first)
    one_by_one = [second.learn(x, target) for x, target in zip(X[700:], y[700:], strict=True)]
    np.testing.assert_allclose(one_by_one, first.learn_many(X[700:], y[700:]), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_scale_that_starts_tiny_by_chance_gives_gd_no_wild_weight(seed):
    X = np.random.default_rng(seed).normal(size=(3000, 300))
    y = X[:, :20].sum(axis=1)
    assert loss(X, y, egd.GD()) < 1.5 * loss(X, y, egd.GD(1 / 300))


def test_irrelevant_inputs_cost_little():
    X, y = task(n=1000, d=1000)
    assert loss(X, y) < 0.2 * loss(X, y, egd.GD(3 / 1000))


def test_a_dense_target_costs_no_more_than_it_does_with_gd():
    tasks = [task(n=800, d=100, seed=seed)[0] for seed in range(10)]
    eg, gd = (sum(loss(X, X.sum(axis=1), u) for X in tasks) for u in (egd.EG(), egd.GD(0.03)))
    assert eg < gd


def test_noise_is_averaged_out_and_a_later_signal_is_still_caught():
    X, y = task(n=10_000)
    noise = np.random.default_rng(1).normal(0, 0.1, len(y))
    assert loss(X[:5000], noise[:5000]) < 1.05 * np.sum(noise[:5000] ** 2)
    y[:5600] = 0
    assert held_out(X, y + noise) > 0.97


@pytest.mark.parametrize("row", [0, 1, 10, 1000, 4999])
def test_one_wild_target_does_no_lasting_harm(row):
    X, y = task(n=5000)
    y[row] = 1000 * y.max()
    assert r_squared(fitted(X, y), *task(seed=1)) > 0.95


def test_rare_large_targets_are_not_mistaken_for_outliers():
    X, _ = task(n=40_000, d=3)
    y = 100.0 * (np.random.default_rng(1).random(len(X)) < 0.02)
    predictions = egd.LinearRegressor(3).learn_many(X, y)
    assert predictions[5000:].mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("updater", FREE, ids=repr)
def test_rare_columns_keep_learning(updater):
    rng = np.random.default_rng(0)
    states, means = rng.integers(0, 200, 10_000), rng.normal(5, 1, 200)
    model = egd.LinearRegressor(egd.OneHot(200), updater)
    model.learn_many(states, means[states] + rng.normal(0, 0.3, len(states)))
    assert np.mean((model.predict_many(np.arange(200)) - means) ** 2) < 0.012


def test_sample_weights_give_the_weighted_fit_whatever_their_unit():
    X, _ = task(n=20_000, d=3)
    heavy = np.random.default_rng(1).random(len(X)) < 0.5
    y, weights = np.where(heavy, X[:, 0], X[:, 1]), np.where(heavy, 3.0, 1.0)
    model = fitted(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.coef, [0.75, 0.25, 0], atol=0.06)
    np.testing.assert_allclose(fitted(X, y, sample_weight=weights * 1e-9).coef, model.coef)


SIZES = st.sampled_from([0.0, 1e-300, 1e-10, 1.0, 1e10, 1e100])


@given(st.sampled_from(FREE), st.lists(st.tuples(SIZES, SIZES), min_size=1, max_size=5))
def test_extreme_numbers_leave_finite_weights(updater, scales):
    X, y = task(n=30, d=4)
    model = egd.LinearRegressor(4, updater)
    for x_scale, y_scale in scales:
        model.learn_many(X * x_scale, y * y_scale)
        weights = model.weights
        assert np.isfinite([weights.value, weights.positive, weights.negative]).all()
