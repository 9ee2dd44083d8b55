"""`importance`, against contributions found one input at a time through ``predict``."""

import itertools

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from pairs import assert_close, unchanged

import egd

GD = pairs.updater("gd")
_rng = np.random.default_rng(0)
X = _rng.normal(size=(30, 3)) * (_rng.random((30, 3)) < 0.6)
Y = X @ [1, -3, 0.2]


def assert_spreads(found, expected):
    assert list(found) == sorted(expected, key=expected.get, reverse=True)
    assert_close([found[key] for key in expected], list(expected.values()))


def trained(features, X):
    model = egd.LinearRegressor(features, GD, fit_intercept=False)
    model.learn_many(X, Y)
    return model


def test_columns_go_by_their_numbers_or_their_names():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = trained(3, frame)
    spreads = (X * model.coef).std(axis=0)
    with unchanged(model):
        for batch in X, X.tolist(), scipy.sparse.csr_array(X):
            assert_spreads(model.importance(batch), dict(enumerate(spreads)))
        for batch in frame[["c", "a", "b"]], pl.DataFrame(frame.to_dict("list")):
            assert_spreads(model.importance(batch), dict(zip("abc", spreads, strict=True)))


@pytest.mark.slow
def test_a_long_batch_with_a_large_offset_keeps_its_digits():
    model, rows = trained(3, X), np.random.default_rng(1).normal(size=(100_000, 3))
    rows[:, 0] += 1.7e9
    rows[:60_000, 1] = 0
    expected = dict(enumerate(rows.std(axis=0) * np.abs(model.coef)))
    assert model.importance(rows) == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
def test_classes_are_compared_in_pairs():
    model = egd.LinearClassifier(3, GD, classes=range(3))
    model.learn_many(X, X.argmax(axis=1))
    squares = [(X * (a - b)).var(axis=0) for a, b in itertools.combinations(model.coef, 2)]
    assert_spreads(model.importance(X), dict(enumerate(np.mean(squares, axis=0) ** 0.5)))


@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_hashed_features_add_up_by_key(form):
    rows = [
        {"x": x or None, "kind": "abc"[t % 3] if y else None, "words": ["p", "q", "p"][: t % 4]}
        for t, (x, y, _) in enumerate(X.tolist())
    ]
    model = trained(egd.Hashed(interactions=[("x", "kind"), ("x", "unseen")]), rows)

    def scores(*keys):
        return model.predict_many([{key: row[key] for key in keys} for row in rows])

    expected = {key: scores(key).std() for key in rows[0]}
    expected["x*kind"] = (scores("x", "kind") - scores("x") - scores("kind")).std()
    assert_spreads(model.importance(form(rows)), expected)
    sparse = [{key: value for key, value in row.items() if value} for row in rows]
    assert_spreads(model.importance(sparse), expected)


@pytest.mark.slow
def test_a_stack_has_a_figure_for_each_key():
    one, two = egd.TileCoder(-2, 2), egd.TileCoder([-2, -2], 2)
    model = trained(egd.Stack([(one, [1]), (two, [0, 2])]), X)
    first = model.coef[one.transform(X[:, 1])].sum(axis=1)
    spreads = first.std(), (model.predict_many(X) - first).std()
    assert_spreads(model.importance(X), dict(zip([1, (0, 2)], spreads, strict=True)))
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_spreads(model.importance(frame), dict(zip(["b", ("a", "c")], spreads, strict=True)))


@pytest.mark.parametrize(
    ("features", "batch", "message"),
    [
        (1, np.empty((0, 1)), "at least one row"),
        (1, [[np.nan]], "finite"),
        (egd.Hashed(8), [], "at least one row"),
        (egd.Hashed(8), pd.DataFrame({"a": [0, np.inf]}), "'a' in row 1"),
    ],
)
def test_bad_input_is_refused(features, batch, message):
    with pytest.raises(ValueError, match=message):
        egd.LinearRegressor(features, GD).importance(batch)
