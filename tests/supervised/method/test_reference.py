"""The kernels give the scores of the equations, to single precision."""

import numpy as np
import pytest
import reference_method as reference
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import egd

ROWS, AVERAGES = 200, ("auto", True, False)


def table(seed, width=5):
    """Return columns of many scales and centres, and a score that drifts."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_t(4, (ROWS, width))
    scores = Z[:, 0] - Z[:, 1] / 2 + rng.normal(0, 0.1, ROWS).cumsum()
    return (Z + rng.normal(0, 30, width)) * 10 ** rng.uniform(-3, 3, width), scores, rng


def assert_follows(build, rows, y, expected, weights=None, **options):
    for place, average in enumerate(AVERAGES):
        found = build(average=average).learn_many(rows, y, sample_weight=weights, **options)
        wanted = expected[:, place].reshape(found.shape)
        np.testing.assert_allclose(found, wanted, atol=1e-3 * wanted.std(), err_msg=str(average))


@settings(max_examples=12)
@given(
    st.sampled_from(["squared", "huber", "quantile", "poisson"]),
    st.sampled_from([egd.EG(), egd.GD(), egd.EG("adagrad")]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_a_regressor(loss, updater, weighted, seed):
    X, scores, rng = table(seed)
    y = 50 * scores + rng.standard_t(2, ROWS) + 1000
    y = rng.poisson(np.exp(np.clip(scores, -4, 4) / 2 + 1)) if loss == "poisson" else y
    weights = rng.exponential(7, ROWS) if weighted else None
    kind = {"gd": isinstance(updater, egd.GD), "alone": updater.step_size == "adagrad"}
    expected = reference.run(X, y, weights, loss=loss, q=0.8, **kind)
    options = {"loss": loss} | ({"quantile": 0.8} if loss == "quantile" else {})

    def build(average):
        return egd.LinearRegressor(5, updater, average=average, **options)

    assert_follows(build, X, y, np.exp(expected) if loss == "poisson" else expected, weights)


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD()], ids=repr)
@pytest.mark.parametrize("classes", [2, 3, pytest.param(11, marks=pytest.mark.slow)])
def test_a_classifier(classes, updater):
    X, scores, rng = table(classes, 9)
    labels = (np.arange(classes) * scores[:, None] + rng.gumbel(size=(ROWS, classes))).argmax(1)
    weights, gd = rng.exponential(1, ROWS), isinstance(updater, egd.GD)
    if classes == 2:
        chances = expit(reference.run(X, labels, weights, loss="logistic", gd=gd) * [-1, 1])
    else:
        found = reference.run(X, labels, weights, loss="softmax", classes=classes, gd=gd)
        chances = softmax(found, axis=2)

    def build(average):
        return egd.LinearClassifier(9, updater, classes=range(classes), average=average)

    assert_follows(build, X, labels, chances, weights, output="proba")


def test_tokens_are_not_centred_and_are_averaged_from_their_first_row():
    _, scores, rng = table(0)
    X = 1.0 * (rng.random((ROWS, 200)) < np.geomspace(0.6, 0.01, 200))
    y, none = X @ rng.normal(size=200) + scores, np.zeros(200, bool)
    expected = reference.run(X, y, centred=none, fitted=none)
    rows = scipy.sparse.csr_array(X)
    assert_follows(lambda average: egd.LinearRegressor(200, average=average), rows, y, expected)


def test_a_named_number_gives_a_centred_value_and_a_flag():
    """The first row has "a" and "b", which are columns. "c" is rare, and stays a token."""
    X, scores, rng = table(1, 3)
    X[1:][rng.random((ROWS - 1, 3)) < [0.1, 0.3, 0.8]] = X[:2, 2] = np.nan
    towns = rng.integers(4, size=ROWS)
    y = scores + towns + np.isnan(X) @ [1, 2, 3]
    rows = [
        {"town": f"t{town}"} | {key: v for key, v in zip("abc", x, strict=True) if np.isfinite(v)}
        for x, town in zip(X, towns, strict=True)
    ]
    inputs, columns = np.c_[X, np.isfinite(X), np.eye(4)[towns]], [True, True, False]
    masks = {"centred": [True] * 3 + columns + [False] * 4, "fitted": 2 * columns + [False] * 4}
    expected = reference.run(inputs, y, **masks)
    assert_follows(
        lambda average: egd.LinearRegressor(egd.Hashed(), average=average), rows, y, expected
    )


def test_each_output_is_a_learner_of_its_own():
    X, scores, rng = table(2)
    Y = np.c_[scores, 1e6 * rng.normal(size=ROWS)]
    both = egd.LinearRegressor(5, outputs=2).learn_many(X, Y)
    np.testing.assert_array_equal(both.T, [egd.LinearRegressor(5).learn_many(X, y) for y in Y.T])
