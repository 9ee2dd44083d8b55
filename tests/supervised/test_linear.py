"""The linear learners against their references and against other libraries."""

import tracemalloc

import numpy as np
import padasip
import pairs
import pytest
import reference
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, assert_same_weights, needs_jit, seeds, unchanged
from sklearn.linear_model import SGDClassifier, SGDRegressor

import egd

N = 6
every_rule = pytest.mark.parametrize("name", pairs.RULES)


def examples(seed, intercept, length=30):
    """Yield inputs of every kind, each with its dense form and a sample weight."""
    rng = np.random.default_rng(seed)
    for _ in range(length):
        x, dense = pairs.random_input(rng, N, rng.choice(pairs.INPUT_KINDS))
        yield x, np.append(dense, [1.0] * intercept), rng.choice([1.0, 1.0, 0.3, 2.5]), rng


@every_rule
@settings(max_examples=8)
@given(seed=seeds, intercept=st.booleans())
def test_the_regressor_equals_the_reference(name, seed, intercept):
    model = egd.LinearRegressor(N, pairs.updater(name), fit_intercept=intercept)
    rule = pairs.rule(name, N + intercept)
    for x, dense, weight, rng in examples(seed, intercept):
        y = rng.uniform(-2, 2)
        assert_close(
            model.learn(x, y, sample_weight=weight), reference.regress(rule, dense, y, weight)
        )
    assert_same_weights(model.weights, rule)
    assert_close(model.coef, rule.value[:N])
    assert_close(model.intercept, rule.value[-1] if intercept else 0.0)
    assert_close(model.predict(dense[:N]), rule.value @ dense)


@every_rule
@pytest.mark.parametrize("classes", [("yes", "no"), (7, -1, 3, 0)])
@settings(max_examples=6)
@given(seed=seeds, intercept=st.booleans())
def test_the_classifier_equals_the_reference(name, classes, seed, intercept):
    model = egd.LinearClassifier(N, pairs.updater(name), classes=classes, fit_intercept=intercept)
    rule = pairs.rule(name, (len(classes), N + intercept) if len(classes) > 2 else N + intercept)
    for x, dense, weight, rng in examples(seed, intercept):
        label = rng.integers(len(classes))
        probabilities = reference.classify(rule, dense, label, weight)
        assert_close(model.predict_proba(dense[:N]), probabilities)
        answer = model.learn(x, classes[label], sample_weight=weight)
        assert_close(probabilities[classes.index(answer)], probabilities.max())
    assert_same_weights(model.weights, rule)
    assert_close(model.coef, rule.value[..., :N])
    assert_close(model.intercept, rule.value[..., -1] * intercept)


def data(rows=120, columns=N):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.6)
    return X, X[:, 0] - 2 * X[:, 1] + rng.normal(0.5, 0.1, rows), rng.choice([0, 0.5, 1, 2], rows)


def sparse_rows(X):
    return [egd.Sparse(np.flatnonzero(x), x[x != 0]) for x in X]


@every_rule
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, sparse_rows])
@pytest.mark.parametrize("classes", [None, (0, 1), (0, 1, 2)])
def test_learn_many_equals_the_dense_loop(name, form, classes):
    X, y, weights = data()
    if classes:
        y = (y * 2).astype(int) % len(classes)
        models = [egd.LinearClassifier(N, pairs.updater(name), classes=classes) for _ in range(2)]
    else:
        models = [egd.LinearRegressor(N, pairs.updater(name)) for _ in range(2)]
    looped, batched = models
    answers = [looped.learn(X[t], y[t], sample_weight=weights[t]) for t in range(len(X))]
    assert_close(batched.learn_many(form(X), y, sample_weight=weights), answers)
    assert_same_weights(batched.weights, looped.weights)


@pytest.mark.parametrize("name", ["gd", "eg"])
@pytest.mark.parametrize("columns", [2, 7, 16, 33, 130])
def test_rows_of_any_width_and_steps_of_any_length_equal_the_reference(name, columns):
    """Vector loops have remainders, and a long EG step leaves the fast polynomial."""
    X, y, _ = data(40, columns)
    X[:, 1:] /= np.sqrt(columns)
    y[::7] *= 4
    model, rule = (
        egd.LinearRegressor(columns, pairs.updater(name, 0.2)),
        pairs.rule(name, columns + 1, 0.2),
    )
    answers = [reference.regress(rule, np.append(x, 1), t) for x, t in zip(X, y, strict=True)]
    assert_close(model.learn_many(X, y), answers)
    assert_same_weights(model.weights, rule)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, sparse_rows])
def test_predictions_follow_from_coef_and_intercept_and_change_nothing(form):
    X, y, _ = data()
    labels = np.array(["a", "b", "c"])
    regressor = egd.LinearRegressor(N, pairs.updater("eg"))
    classifier = egd.LinearClassifier(N, pairs.updater("eg"), classes=labels)
    regressor.learn_many(X, y)
    classifier.learn_many(X, labels[X[:, :3].argmax(axis=1)])
    odds = np.exp(X @ classifier.coef.T + classifier.intercept)
    rows = form(X)
    with unchanged(regressor), unchanged(classifier):
        assert_close(regressor.predict_many(rows), X @ regressor.coef + regressor.intercept)
        assert_close(regressor.predict(rows[3]), X[3] @ regressor.coef + regressor.intercept)
        assert_close(classifier.predict_proba_many(rows), odds / odds.sum(axis=1, keepdims=True))
        assert_identical(classifier.predict_many(rows), labels[odds.argmax(axis=1)])
        assert classifier.predict(rows[3]) == labels[odds[3].argmax()]


@pytest.mark.parametrize("size", [None, 5])
def test_tile_coded_states_equal_the_reference(size):
    coder = egd.TileCoder([-1, -1], [1, 1], tiles=3, tilings=4, size=size)
    X, y, _ = data(60, 2)
    looped, batched = (egd.LinearRegressor(coder, pairs.updater("eg")) for _ in range(2))
    rule = pairs.rule("eg", coder.n_features + 1)
    vectors = [np.append(reference.dense(coder.n_features, coder(x)), 1) for x in X]
    answers = [reference.regress(rule, x, t) for x, t in zip(vectors, y, strict=True)]
    assert_close(list(map(looped.learn, X, y)), answers)
    assert_close(batched.learn_many(X, y), answers)
    assert_same_weights(batched.weights, rule)
    assert_close(batched.predict_many(X), vectors @ rule.value)


@every_rule
def test_the_step_size_can_be_scheduled(name):
    model, rule = egd.LinearRegressor(N, pairs.updater(name)), pairs.rule(name, N + 1)
    for t, (x, dense, _, _) in enumerate(examples(0, True)):
        model.step_size = rule.step_size = 0.1 / (t + 1)
        assert_close(model.learn(x, 1.0), reference.regress(rule, dense, 1.0))


def test_an_auto_magnitude_with_a_numeric_step_is_1_over_n():
    X, y, _ = data()
    model, rule = egd.LinearRegressor(N, egd.EG(0.1)), reference.EG(N + 1, 0.1, 1 / (N + 1))
    answers = [reference.regress(rule, np.append(x, 1), t) for x, t in zip(X, y, strict=True)]
    assert_close(model.learn_many(X, y), answers)


def test_gd_equals_scikit_learn():
    X, y, weights = data()
    plain = {"penalty": None, "learning_rate": "constant", "eta0": 0.05, "shuffle": False}
    peer = SGDRegressor(**plain).partial_fit(X, y, sample_weight=weights)
    model = egd.LinearRegressor(N, egd.GD(0.05))
    model.learn_many(X, y, sample_weight=weights)
    assert_close(model.weights.value, np.append(peer.coef_, peer.intercept_))

    peer = SGDClassifier(loss="log_loss", **plain).partial_fit(X, y > 0, classes=[False, True])
    model = egd.LinearClassifier(N, egd.GD(0.05))
    model.learn_many(X, y > 0)
    assert_close(model.predict_proba_many(X), peer.predict_proba(X))


def test_gd_equals_padasips_lms_filter():
    X, y, _ = data()
    peer = padasip.filters.FilterLMS(N, mu=0.05, w="zeros")
    model = egd.LinearRegressor(N, egd.GD(0.05), fit_intercept=False)
    assert_close(model.learn_many(X, y), peer.run(y, X)[0])
    assert_close(model.coef, peer.w)


@pytest.mark.parametrize("name", ["gd", "eg", "unsigned", "own"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_batch_that_diverges_keeps_its_finished_rows(name, form):
    X, y, _ = data()
    y[70] = 1e308
    model, twin = (egd.LinearRegressor(N, pairs.updater(name)) for _ in range(2))
    with pytest.raises(egd.DivergenceError, match=r"row 70.*lower step_size") as caught:
        model.learn_many(form(X), y)
    assert caught.value.completed == 70
    twin.learn_many(form(X[:70]), y[:70])
    assert_identical(model.weights.value, twin.weights.value)
    with unchanged(model), pytest.raises(egd.DivergenceError):
        model.learn(X[70], y[70])


@pytest.mark.parametrize("label", [0, 1, 2])
@pytest.mark.parametrize("size", [1.0, 1e-3], ids=["a weight", "the intercept"])
def test_an_overflow_in_any_class_undoes_the_steps_of_all(label, size):
    # The true class takes a step of 1,000 nats, which overflows, and the others of 500.
    model = egd.LinearClassifier(N, egd.EG(1500.0, magnitude=1.0), classes=(0, 1, 2))
    with unchanged(model), pytest.raises(egd.DivergenceError):
        model.learn(np.full(N, size), label)


def peak_bytes(work):
    work()  # compiling allocates too
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@needs_jit
@pytest.mark.parametrize(("dtype", "allowed"), [(np.float64, 200_000), (np.float32, 4_000_000)])
def test_learn_many_does_not_copy_its_input(dtype, allowed):
    X, y = np.full((2000, 1000), 0.01, dtype), np.ones(2000)  # 16 MB as float64
    model = egd.LinearRegressor(1000, pairs.updater("eg"))
    assert peak_bytes(lambda: model.learn_many(X, y)) < allowed


@needs_jit
@pytest.mark.parametrize("name", ["gd", "eg", "normalized"])
def test_a_million_sparse_features_need_under_100_mb(name):
    rows = [egd.Sparse([t, 999_999 - t]) for t in range(100)]

    def work():
        egd.LinearRegressor(1_000_000, pairs.updater(name)).learn_many(rows, np.ones(100))

    assert 8e6 <= peak_bytes(work) < 100e6
