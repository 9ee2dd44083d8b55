"""`explain` and `coefficients`, against ``predict`` and ``coef``."""

import numpy as np
import pairs
import pandas as pd
import pytest
import scipy.sparse
from pairs import assert_close, unchanged

import egd

GD = pairs.updater("gd")
ROWS = [
    {"x": -2.0, "kind": "a", "words": ["p", "q", "p"], "v": [1, 2], "gap": None},
    {"x": 0.5, "kind": "b", "words": [], "v": [0, 3], "gap": None},
]


@pytest.mark.parametrize("size", [3, 2**18])
def test_shares_are_values_times_weights_and_sum_to_the_score(size):
    model = egd.LinearRegressor(egd.Hashed(size, interactions=[("x", "kind")]), GD)
    model.learn_many(ROWS, [1.0, -2.0])
    values = {"x": -2, "kind=a": 1, "words=p": 2, "words=q": 1, "v[0]": 1, "v[1]": 2}
    values["kind=a*x"] = -2
    weights = {
        name: model.coef[egd.Hashed(size)({name: 1}).indices[0]]
        for name in [*values, "kind=b", "kind=b*x"]
    }
    with unchanged(model):
        shares = model.explain(ROWS[0])
        for X in ROWS, pd.DataFrame(ROWS):
            found = model.coefficients(X)
            assert found == weights
            assert list(map(abs, found.values())) == sorted(map(abs, weights.values()))[::-1]
    wanted = {name: value * weights[name] for name, value in values.items()}
    assert shares == wanted | {"intercept": model.intercept}
    assert list(map(abs, shares.values())) == sorted(map(abs, shares.values()), reverse=True)
    assert_close(sum(shares.values()), model.predict(ROWS[0]))
    assert model.coefficients([]) == {} and model.explain({}) == {"intercept": model.intercept}


@pytest.mark.parametrize("features", [2, egd.Hashed()], ids=["count", "hashed"])
def test_shares_sum_to_the_score_of_a_row_with_a_wild_cell(features):
    frame = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (2000, 3)), columns=list("abc"))
    model, noise = egd.LinearRegressor(features), frame.pop("c")
    model.learn_many(frame, frame["a"] + noise)
    for row in pd.Series({"a": 4.0, "b": 1e9}), pd.Series({"a": 1e9, "b": 4.0}):
        with unchanged(model):
            assert sum(model.explain(row).values()) == pytest.approx(model.predict(row))


@pytest.mark.parametrize("features", [3, egd.Hashed()], ids=["count", "hashed"])
def test_a_number_is_measured_from_its_usual_value(features):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal([4e7, 5, 9], [1e3, 1, 2], (3000, 3)), columns=list("abc"))
    model = egd.LinearRegressor(features)  # "a" is like an account number, and of no use
    model.learn_many(frame, 2 * frame["b"] - frame["c"] + rng.normal(size=3000))
    shares = model.explain(pd.Series({"a": 4e7 + 500, "b": 7.0, "c": 0.0}))
    assert shares == pytest.approx({"c": 9, "b": 4, "intercept": 1, "a": 0}, abs=0.3)
    assert list(shares) == ["c", "b", "intercept", "a"]


def test_a_column_may_be_called_intercept():
    model = egd.LinearRegressor(egd.Hashed(), GD)
    model.learn({"intercept": 2.0}, 1.0)
    assert_close(model.explain({"intercept": 3.0})["intercept"], model.predict({"intercept": 3.0}))


def test_columns_go_by_the_names_learned_or_else_by_number():
    frame = pd.DataFrame({"a": [1.0, 0.0], "b": [2.0, -1.0], "c": 0.0})
    named, plain = egd.LinearRegressor(3, GD), egd.LinearRegressor(3, GD)
    named.learn_many(frame, [1.0, 3.0]), plain.learn_many(frame.to_numpy(), [1.0, 3.0])
    a, b, c = named.coef
    wanted = {"a": a, "b": 2 * b, "intercept": named.intercept}
    assert named.explain(frame.iloc[0][::-1]) == named.explain([1, 2, 0]) == wanted
    assert plain.explain(egd.Sparse([1], [2])) == {1: 2 * b, "intercept": named.intercept}
    for model in named, plain:
        assert model.coefficients(frame) == {"a": a, "b": b, "c": c}
    assert plain.coefficients(scipy.sparse.csr_array(frame.to_numpy())) == {0: a, 1: b}
    with pytest.raises(ValueError, match="finite"):
        plain.explain([1, np.nan, 0])


def test_a_stack_names_what_its_hashed_parts_name():
    model = egd.LinearRegressor(egd.Stack([(egd.OneHot(2), "n"), (egd.Hashed(), ["x"])]), GD)
    row = {"n": 1, "x": 3.0}
    model.learn(row, 1.0)
    assert_close(sum(model.explain(row).values()), model.predict(row))
    assert model.coefficients([row]) == {"x": model.coef.max(), 1: model.coef[1]}


def test_only_the_weights_in_use_are_read(monkeypatch):
    for features in egd.Hashed(), egd.Stack([(egd.Hashed(), ["x", "kind", "words"])]):
        model, sizes = egd.LinearRegressor(features, GD), []
        model.learn_many(ROWS, [1.0, -2.0])
        read = model._table.coefficients
        monkeypatch.setattr(
            model._table, "coefficients", lambda js, f=read, to=sizes: to.append(len(js)) or f(js)
        )
        model.explain(ROWS[0]), model.coefficients(ROWS), model.importance(ROWS)
        assert 0 < max(sizes) < 20


@pytest.mark.slow
@pytest.mark.parametrize("classes", ["pq", "pqr"])
def test_a_classifiers_shares_sum_to_its_log_odds(classes):
    model = egd.LinearClassifier(egd.Hashed(), GD, classes=list(classes))
    model.learn_many(ROWS, ["p", "q"])
    score, logs = sum(model.explain(ROWS[0]).values()), np.log(model.predict_proba(ROWS[0]))
    assert_close(score if classes == "pq" else np.diff(score), np.diff(logs).squeeze())
    assert np.shape(model.coefficients(ROWS)["x"]) == np.shape(score)
