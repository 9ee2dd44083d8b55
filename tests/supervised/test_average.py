"""With a numeric step size, ``average=True`` is the plain mean of the weights after each row."""

import copy

import numpy as np
import pytest
import scipy.sparse
from pairs import RULES, assert_close, reloaded, updater

import egd


def stream(rows=80):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 5)) * (rng.random((rows, 5)) < 0.5)
    return X, X[:, 0] + rng.normal(0, 0.3, rows), rng.choice([0, 1, 2], rows)


def assert_mean(build, X, y, weights):
    plain, averaged, history = build(False), build(True), []
    for t in range(len(y)):
        for model in plain, averaged:
            model.step_size = 0.2 / (1 + t / 30)
            model.learn_many(X[t : t + 1], y[t : t + 1], sample_weight=weights[t])
        history += [plain.weights.value] * bool(weights[t])
        if t == 40:
            averaged = copy.deepcopy(averaged)
    assert_close(averaged.weights.value, np.mean(history, axis=0))
    return averaged


@pytest.mark.parametrize("name", RULES)
def test_every_rule(name):
    X, y, weights = stream()
    model = assert_mean(lambda a: egd.LinearRegressor(5, updater(name), average=a), X, y, weights)
    assert_close(model.predict_many(X), X @ model.coef + model.intercept)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"l1": 0.05, "l2": 0.1}, {"loss": "huber"}], ids=repr)
def test_a_penalty_and_a_loss_with_state(settings):
    X, y, weights = stream()
    rows = scipy.sparse.csr_array(X)
    assert_mean(
        lambda a: egd.LinearRegressor(5, updater("eg"), average=a, **settings), rows, y, weights
    )


@pytest.mark.slow
def test_classes_side_by_side():
    X, y, weights = stream()
    rows, labels = [dict(zip("abcde", x, strict=True)) for x in X], np.digitize(y, [-0.2, 0.2])

    def build(average):
        return egd.LinearClassifier(
            egd.Hashed(64), updater("eg"), classes=range(3), average=average
        )

    assert_mean(build, rows, labels, weights)


def test_another_kind_of_step_size_goes_on_from_the_mean():
    X, y, _ = stream()
    model = egd.LinearRegressor(5, updater("gd"), average=True)
    model.learn_many(X, y)
    before = model.weights.value
    for step_size in "auto", "adagrad", 0.1:
        model.step_size = step_size
        assert_close(model.weights.value, before)


@pytest.mark.parametrize("average", [True, False])
def test_average_may_be_assigned_at_any_time_under_auto_steps(average):
    X, y, _ = stream(2000)
    y[1500:] *= -1
    assigned, built = egd.LinearRegressor(5), egd.LinearRegressor(5, average=average)
    for model in assigned, built:
        model.learn_many(X[:999], y[:999]), model.learn_many(X[1001:], y[1001:])
    assert not np.allclose(assigned.coef, built.coef, atol=1e-6)
    assigned.average = average
    assert_close(reloaded(assigned).predict_many(X), built.predict_many(X))


def test_under_a_number_auto_means_false_and_the_mean_cannot_start_late():
    X, y, _ = stream()
    auto, plain = (egd.LinearRegressor(5, updater("gd"), average=a) for a in ("auto", False))
    assert_close(auto.learn_many(X, y), plain.learn_many(X, y))
    with pytest.raises(AttributeError, match="numeric step size"):
        auto.average = True
