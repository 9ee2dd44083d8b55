"""With the defaults, a gap stands at its column's usual value and has a weight of its own."""

import copy
import pickle

import numpy as np
import pairs
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, unchanged

import egd
from egd import Hashed
from egd.features.reader import reader_for


def years(rate, length=20_000, seed=0):
    """Return years with gaps, and targets whose deviation is 17 and whose noise is 1."""
    rng = np.random.default_rng(seed)
    year = rng.uniform(1990, 2020, length)
    y = 2 * (year - 2005) + rng.normal(size=length)
    return np.where(rng.random(length) < rate, np.nan, year), y


def left_out(year):
    return [{} if value != value else {"year": value} for value in year.tolist()]


def error_on_complete_rows(model):
    year, y = years(0, 5000, seed=99)
    return np.mean((model.predict_many(pd.DataFrame({"year": year})) - y) ** 2) ** 0.5


def trained(X, y, features=None, **settings):
    model = egd.LinearRegressor(features or Hashed(2**10), **settings)
    model.learn_many(X, y)
    return model


@pytest.mark.parametrize("form", [lambda year: pd.DataFrame({"year": year}), left_out])
@pytest.mark.parametrize("rate", [0, 0.0001, 0.01, 0.3, 0.9])
@pytest.mark.filterwarnings("error")
def test_gaps_at_any_rate_spoil_nothing(rate, form):
    year, y = years(rate)
    model = trained(form(year), y)
    whole = trained(form(years(0)[0]), y)
    assert error_on_complete_rows(model) < 1.1 * error_on_complete_rows(whole)
    for row in {"year": None}, {"year": np.nan}, {"year": pd.NA}, {}:
        assert abs(model.predict(row)) < y.std() / 2


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_a_few_gaps_are_not_overfitted(count):
    for seed in range(8):
        year, y = years(0, 2000, seed)
        year[np.linspace(600, 1800, count, dtype=int)] = np.nan
        assert abs(trained(pd.DataFrame({"year": year}), y).predict({"year": None})) < y.std() / 2


def test_gaps_before_the_first_value_spoil_nothing():
    year, y = years(0.01)
    whole = error_on_complete_rows(trained(pd.DataFrame({"year": year}), y))
    year[:3] = np.nan
    assert error_on_complete_rows(trained(pd.DataFrame({"year": year}), y)) < 1.1 * whole


@pytest.mark.parametrize(("rate", "within"), [(0.001, 5), (0.05, 2)])
def test_being_missing_is_learned(rate, within):
    year, y = years(rate)
    model = trained(pd.DataFrame({"year": year}), np.where(np.isnan(year), 40.0, y))
    assert model.predict({"year": None}) == pytest.approx(40, abs=within)
    assert model.predict({"year": 2015}) == pytest.approx(20, abs=1)


def test_a_row_without_gaps_has_the_plain_score_and_zero_is_no_gap():
    year, y = years(0.05, 2000)
    model = trained(pd.DataFrame({"year": year}), y)
    (index,) = Hashed(2**10)({"year": 1}).indices
    for value in 2015, 0:
        assert_close(model.predict({"year": value}), model.coef[index] * value + model.intercept)


def test_a_numeric_step_size_reads_a_gap_as_zero_until_it_is_changed():
    year, y = years(0.05, 200)
    model = trained(pd.DataFrame({"year": year}), y, updater=pairs.updater("gd", 1e-8))
    assert model.predict({"year": None}) == model.predict({"year": 0})
    model.step_size = "auto"
    assert model.predict({"year": None}) == pytest.approx(model.predict({"year": 2005}), rel=0.01)
    model.step_size = 1e-8
    assert model.predict({"year": None}) == model.predict({"year": 0})


def filled(rows, row, coder=None):
    """Return a row's features by name, as a learner with the defaults reads it after ``rows``."""
    model = egd.LinearRegressor(coder or Hashed())
    reader = model._reader
    reader.remember_rows(rows, reader.batch_to_learn(rows, "X"), len(rows))
    model.weights.value = np.ones(model.weights.shape)
    shares = model.explain(row)
    return {name: round(share, 9) for name, share in shares.items() if name != "intercept"}


def test_the_usual_value_is_the_mean_weighted_by_time():
    values = np.random.default_rng(0).normal(5, 2, 500)
    usual = np.average(values, weights=np.arange(1, 501))
    rows = [{"a": value} for value in values]
    assert filled([*rows, {"a": None}], {"a": None})["a is missing"] == 1
    found = filled(rows, {"a": None})
    assert found == pytest.approx({"a": usual, "a is missing": 8})


@pytest.mark.parametrize("place", [0, 1000])
def test_a_wild_value_hardly_moves_the_usual_one(place):
    values = np.random.default_rng(0).normal(50, 2, 5000)
    values[place] = -99_999
    assert filled(pd.DataFrame({"a": values}), {"a": None})["a"] == pytest.approx(50, abs=0.2)


@pytest.mark.parametrize(
    ("values", "is_gap"),
    [
        ([3, 5, 4] * 100, True),
        ([3, 5, 4] * 10 + [None] * 270, True),  # a frame has every column in every row
        (([3, 5, 4] * 10 + [...]) * 10, True),
        ([0] + [3, 5, 4] * 100, False),
        ([3, 5, 4, ...] * 100, False),  # a count
        (([1, 5, 4] * 5 + [...]) * 20, False),  # a common word
        ([1, 5, 4] * 100, True),
        ([1] * 300, False),  # a flag
        ([2001, ..., 2010] * 100, True),  # far from 0
        ([2001, 2010] + [...] * 300, False),
        ([3, 5, 4] * 10 + [...] * 300, False),
    ],
)
def test_when_a_key_that_is_left_out_is_a_gap(values, is_gap):
    rows = [{} if value is ... else {"a": value} for value in values]
    assert ("a is missing" in filled(rows, {})) == is_gap


def test_gaps_in_products_vectors_and_dates():
    day = pd.Timestamp("2030-01-01")
    rows = [{"x": 8.0, "k": "a", "v": [2.0, 3.0], "t": day}] * 20
    coder = Hashed(interactions=[("x", "k"), ("v", "k")])
    missing = {f"{name} is missing": 8 for name in ("x", "v[0]", "v[1]", "t")}
    wanted = {"x": 8, "k=a": 1, "k=a*x": 8, "v[0]": 2, "v[1]": 3, "k=a*v[0]": 2, "k=a*v[1]": 3}
    for row in {"k": "a"}, {"k": "a", "x": None, "v": [np.nan, None], "t": pd.NaT}:
        assert filled(rows, row, coder) == pytest.approx(wanted | missing | {"t": 1}, rel=1e-3)


def test_counts_in_sparse_dicts_learn_as_the_same_sparse_rows_do():
    rng, coder = np.random.default_rng(0), Hashed(2**12)
    drawn = (np.unique(rng.zipf(1.3, 30) % 500, return_counts=True) for _ in range(3000))
    rows = [dict(zip(map("w{}".format, words), counts, strict=True)) for words, counts in drawn]
    effects = {f"w{word}": rng.normal() for word in range(500)}
    y = np.array([sum(effects[word] * count for word, count in row.items()) for row in rows])
    errors = [
        np.mean((egd.LinearRegressor(features).learn_many(X, y) - y) ** 2)
        for features, X in ((coder, rows), (coder.n_features, coder.transform(rows)))
    ]
    assert errors[0] < 1.02 * errors[1]


CELLS = {
    "far": st.floats(1990, 2020),
    "count": st.integers(0, 3),
    "town": st.sampled_from(["Cork", "Oslo"]),
    "vector": st.lists(st.floats(1, 2) | st.none(), min_size=2, max_size=2),
}
ROWS = st.lists(
    st.fixed_dictionaries({}, optional={key: own | st.none() for key, own in CELLS.items()}),
    min_size=1,
    max_size=40,
)
CROSSED = Hashed(64, interactions=[("far", "town")])
FEATURES = {"hashed": CROSSED, "stack": egd.Stack([(CROSSED, list(CELLS))])}


@pytest.mark.filterwarnings("ignore:.*rows so far", "ignore:the names in")
@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@settings(max_examples=25)
@given(ROWS, st.booleans(), st.integers(0, 40))
def test_a_batch_equals_a_loop(features, rows, framed, cut):
    X = pd.DataFrame(rows) if framed and any(rows) else rows
    rows = X if X is rows else X.to_dict("records")
    y, weights = np.arange(len(rows)) % 3.0, np.arange(len(rows)) % 5.0
    loop, batch = egd.LinearRegressor(features), egd.LinearRegressor(features)
    wanted = [loop.learn(x, t, sample_weight=w) for x, t, w in zip(rows, y, weights, strict=True)]
    first = batch.learn_many(X[:cut], y[:cut], sample_weight=weights[:cut])
    batch = pickle.loads(pickle.dumps(batch))
    second = batch.learn_many(X[cut:], y[cut:], sample_weight=weights[cut:])
    assert_identical([*first, *second], wanted)
    assert_identical(batch.predict_many(X), [loop.predict(x) for x in rows])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@settings(max_examples=25)
@given(ROWS)
def test_a_batch_of_transitions_equals_a_loop(features, rows):
    loop, batch, following = egd.TD(features, lam=0), egd.TD(features, lam=0), rows[1:] + rows[:1]
    wanted = [loop.learn(x, 1.0, y) for x, y in zip(rows, following, strict=True)]
    assert_identical(batch.learn_many(rows, np.ones(len(rows)), following), wanted)
    assert batch.predict({"far": None}) == loop.predict({"far": None})


def test_a_stack_fills_the_gaps_of_its_hashed_parts():
    stack = egd.Stack([(egd.OneHot(2), "gear"), (Hashed(), ["a", "b"]), (Hashed(), "more")])
    rows = [{"gear": 1, "a": 7.0, "more": {"c": 3.0}}] * 20
    wanted = {1: 1, "a": 7, "a is missing": 8, "c": 3, "c is missing": 8}
    assert filled(rows, {"gear": 1}, stack) == wanted
    assert stack({"gear": 1}).indices.tolist() == [1]


def test_only_what_is_learned_is_remembered():
    year, y = years(0.05, 100)
    model = trained(pd.DataFrame({"year": year}), y)
    other = [{"year": 5.0, "new": 1.0}] * 50
    with unchanged(model):
        model.predict(other[0]), model.predict_many(other), model.explain(other[0])
        with pytest.raises(ValueError, match="row 50"):
            model.learn_many([*other, {"year": np.inf}], np.ones(51))
        with pytest.raises(ValueError, match="y"):
            model.learn_many(other, np.ones(49))
    before = model.predict({"year": None})
    model.learn_many(other, np.ones(50), sample_weight=0), model.learn(other[0], 1, sample_weight=0)
    assert model.predict({"year": None}) == before


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_batch_that_stops_early_is_remembered_that_far(form):
    rows = [{"a": float(t)} for t in range(30)]
    stopped, short = reader_for(Hashed()), reader_for(Hashed())
    batch = stopped.batch_to_learn(form(rows), "X")
    for count in 4, 17:
        stopped.remember_rows(rows, batch, count)
    short.remember_rows(rows, short.batch_to_learn(rows[:17], "X"), 17)
    np.testing.assert_equal(stopped.export(), short.export())


def test_a_column_keeps_its_usual_value_among_ever_new_keys():
    rows = [{f"word{t}": 1, f"other{t}": 2} | ({"age": 40} if t > 900 else {}) for t in range(5000)]
    assert filled(rows, {"age": None}, Hashed(2**9)) == {"age": 40, "age is missing": 8}


def test_checkpoints_copies_and_merges_keep_the_usual_values(tmp_path):
    shards = [trained([{"a": value, key: 9.0}] * n, np.ones(n)) for value, key, n in SHARDS]
    merged = egd.merge(shards)
    merged.save(tmp_path / "model.npz")
    for model in merged, egd.load(tmp_path / "model.npz"), copy.deepcopy(merged):
        model.weights.value = np.ones(model.weights.shape)
        shares = model.explain({"a": None, "b": None, "c": None})
        assert [shares[key] for key in "abc"] == pytest.approx([25, 9, 9])


SHARDS = (10.0, "b", 20), (30.0, "c", 60)


@pytest.mark.parametrize("field", ["key_size", "hash", "usual", "kind"])
def test_a_damaged_table_of_keys_is_refused(field):
    reader = trained([{"a": 1.0}], [1.0])._reader
    with pytest.raises(ValueError, match="table of keys"):
        reader.restore(reader.export() | {f"keys.0.{field}": np.array([np.inf])})
