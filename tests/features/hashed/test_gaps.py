"""A gap spoils nothing, and reading a row changes nothing."""

import copy
import pickle

import numpy as np
import pairs
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pairs import assert_identical, reloaded, unchanged

import egd
from egd import Hashed
from egd.features.hashed import columns
from egd.features.reader import reader_for


def years(rate, length=5000, seed=0):
    """Return years with gaps, and targets whose deviation is 17 and whose noise is 1."""
    rng = np.random.default_rng(seed)
    year = rng.uniform(1990, 2020, length)
    y = 2 * (year - 2005) + rng.normal(size=length)
    return np.where(rng.random(length) < rate, np.nan, year), y


def framed(year):
    return pd.DataFrame({"year": year})


def left_out(year):
    return [{} if value != value else {"year": value} for value in year.tolist()]


def error_on_complete_rows(model):
    year, y = years(0, seed=99)
    return np.mean((model.predict_many(framed(year)) - y) ** 2) ** 0.5


def trained(X, y, features=None, **settings):
    model = egd.LinearRegressor(features or Hashed(2**10), **settings)
    model.learn_many(X, y)
    return model


@pytest.mark.parametrize("form", [framed, left_out])
@pytest.mark.parametrize("rate", [0, 0.0001, 0.01, 0.3, 0.9])
@pytest.mark.filterwarnings("error")
def test_gaps_at_any_rate_spoil_nothing(rate, form):
    year, y = years(rate, 20_000)
    model = trained(form(year), y)
    whole = trained(form(years(0, 20_000)[0]), y)
    assert error_on_complete_rows(model) < 1.1 * error_on_complete_rows(whole)
    for row in {"year": None}, {"year": np.nan}, {"year": pd.NA}, {}:
        assert abs(model.predict(row)) < y.std() / 2


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_a_few_gaps_are_predicted_within_their_own_targets_and_the_mean(count):
    for seed in range(8):
        year, y = years(0, 2000, seed)
        year[np.linspace(600, 1800, count, dtype=int)] = np.nan
        seen = np.append(y[np.isnan(year)], y.mean())
        assert seen.min() - 1 < trained(framed(year), y).predict({"year": None}) < seen.max() + 1


def test_gaps_before_the_first_value_spoil_nothing():
    year, y = years(0.01, 20_000)
    whole = error_on_complete_rows(trained(framed(year), y))
    year[:3] = np.nan
    assert error_on_complete_rows(trained(framed(year), y)) < 1.1 * whole


@pytest.mark.parametrize(("rate", "within"), [(0.001, 5), (0.05, 2)])
def test_being_missing_is_learned(rate, within):
    year, y = years(rate, 20_000)
    model = trained(framed(year), np.where(np.isnan(year), 40.0, y))
    assert model.predict({"year": None}) == model.predict({}) == pytest.approx(40, abs=within)
    assert model.predict({"year": 2015}) == pytest.approx(20, abs=1)


def test_a_numeric_step_size_reads_a_gap_as_zero():
    year, y = years(0.05, 200)
    coder = Hashed(interactions=[("year", "year")])
    model = trained(framed(year), y, coder, updater=pairs.updater("gd", 1e-15))
    assert model.predict({"year": None}) == model.predict({}) == model.predict({"year": 0})


@pytest.mark.slow
def test_a_long_vector_does_not_push_a_column_out_of_memory():
    year, y = years(0.05, 600)
    rows = [{"embedding": np.ones(30_000), "year": 2000.0}, *left_out(year)]
    assert abs(trained(rows, np.r_[-10, y], Hashed()).predict({"year": None})) < y.std() / 2


def test_the_order_of_keys_changes_no_bit_of_a_model():
    rng = np.random.default_rng(0)
    rows = [{f"k{k}": rng.normal() for k in rng.permutation(1500)[:700]} for _ in range(8)]
    rows = [row | {"town": "a", "kind": "b"} for row in rows]
    backwards = [dict(reversed(row.items())) for row in rows]
    first, second = (trained(X, np.arange(8.0), Hashed()) for X in (rows, backwards))
    assert_identical(first.predict_many(rows), second.predict_many(rows))
    np.testing.assert_equal(first._reader.export(), second._reader.export())


@pytest.mark.parametrize("form", [pd.DataFrame, lambda X: pd.DataFrame(X).to_dict("records")])
def test_a_missing_factor_does_not_leave_a_product_at_zero(form):
    year, _ = years(0.1, 20_000)
    heat = np.random.default_rng(1).normal(size=len(year))
    y = np.nan_to_num(year - 2005) * heat
    coder = Hashed(interactions=[("year", "heat")])
    model = trained(form({"year": year, "heat": heat}), y, coder)
    assert model.predict({"year": 2015, "heat": 1}) == pytest.approx(10, abs=1)
    assert model.predict({"heat": 1}) == model.predict({"year": None, "heat": 1})
    assert abs(model.predict({"heat": 1})) < y.std() / 2  # as the year 0, it would give -2005


def filled(rows, row, coder=None):
    """Return a row's features by name, as a TD learner's defaults read it after ``rows``."""
    reader = reader_for(coder or Hashed())
    reader.fills_gaps = True
    reader.remember_rows(rows, reader.batch_to_learn(rows, "X"), len(rows))
    part = reader.describe_one(row, "x")
    names = [part.names[k] for k in part.name_numbers]
    return {name: v for name, v in zip(names, part.rows.values.tolist(), strict=True) if v == v}


def test_the_first_value_stands_in_for_numbers_vectors_and_dates():
    rows = [{"x": 8.0 + t, "v": [2.0, 3.0 + t], "t": pd.Timestamp("2030-01-01")} for t in range(3)]
    wanted = {"x": 8, "v[0]": 2, "v[1]": 3, "t": 1.05}
    wanted |= {f"{name} is missing": 1 for name in wanted}
    assert filled(rows, {}) == filled(rows, {"x": None, "v": [np.nan, None], "t": pd.NaT}) == wanted
    with pytest.warns(UserWarning, match="'x' was learned as numbers"):
        assert filled(rows, {"x": "n/a"}) == wanted | {"x=n/a": 1}


def test_a_count_that_is_left_out_is_zero():
    assert filled([{"the": 1}, {"the": 2, "cat": 3}], {"dog": 1}) == {"dog": 1}


def test_a_stack_fills_the_gaps_of_its_hashed_parts():
    stack = egd.Stack([(egd.OneHot(2), "gear"), (Hashed(), ["a", "b"]), (Hashed(), "more")])
    rows = [{"gear": 1, "a": 7.0, "more": {"c": 3.0}}]
    wanted = {1: 1, "a": 7, "a is missing": 1, "c": 3, "c is missing": 1}
    assert filled(rows, {"gear": 1}, stack) == wanted
    assert stack({"gear": 1}).indices.tolist() == [1]


@pytest.mark.slow
def test_a_td_learner_values_a_state_with_a_gap():
    year, y = years(0.05, 20_000)
    td, X = egd.TD(Hashed(), gamma=0), framed(year)
    td.learn_many(X, y, X)
    assert abs(td.predict({"year": None})) == abs(td.predict({})) < y.std() / 2


def test_counts_score_alike_as_tokens_a_sparse_frame_and_a_matrix():
    rng = np.random.default_rng(0)
    drawn = (rng.zipf(1.3, 30) % 300 for _ in range(3000))
    counts = np.array([np.bincount(words, minlength=300) for words in drawn], float)
    y, matrix = counts @ rng.normal(size=300), scipy.sparse.csr_array(counts)
    rows = [{"words": {k: row[k] for k in np.flatnonzero(row)}} for row in counts]
    frame = pd.DataFrame(counts).astype(pd.SparseDtype(float, 0.0))
    errors = [
        np.mean((egd.LinearRegressor(features).learn_many(X, y) - y) ** 2)
        for features, X in ((300, matrix), (Hashed(), rows), (Hashed(), frame))
    ]
    assert max(errors) < 1.1 * errors[0], errors


def test_a_model_that_learned_a_sparse_frame_serves_dense_rows():
    counts = np.random.default_rng(0).poisson(0.1, (300, 3)).astype(float)
    dense = pd.DataFrame(counts, columns=[*"abc"])
    model = trained(sparse := dense.astype(pd.SparseDtype(float, 0.0)), counts @ [1, 2, 3])
    for X in dense, dense[:50], dense.to_dict("records"):
        assert_identical(model.predict_many(X), model.predict_many(sparse)[: len(X)])


CELLS = {
    "far": st.floats(1990, 2020),
    "count": st.integers(0, 3),
    "town": st.sampled_from(["Cork", "Oslo"]),
    "day": st.sampled_from([pd.Timestamp("2024-01-01"), pd.Timestamp("2025-06-03 09:00")]),
    "vector": st.lists(st.floats(1, 2) | st.none(), min_size=2, max_size=2),
}
ROWS = st.lists(
    st.fixed_dictionaries({}, optional={key: own | st.none() for key, own in CELLS.items()}),
    min_size=1,
    max_size=20,
)
CROSSED = Hashed(64, interactions=[("far", "town"), ("day", "vector")])
FEATURES = {"hashed": CROSSED, "stack": egd.Stack([(CROSSED, list(CELLS))])}


@pytest.fixture(scope="module", autouse=True)
def _short_frames_are_read_by_columns():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "_FEW", 0)
        yield


@pytest.mark.filterwarnings("ignore:.*rows so far", "ignore:the names in")
@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@settings(max_examples=20)
@given(ROWS, st.booleans(), st.integers(0, 20))
@example([{"count": 0}, {}], True, 0)
@example([{}, {}, {"count": 0}, {"count": 2}, {}], False, 2)
def test_a_batch_equals_a_loop(features, rows, as_frame, cut):
    X = pd.DataFrame(rows * 2) if as_frame and any(rows) else rows
    rows = X if X is rows else X.to_dict("records")
    y, weights = np.arange(len(rows)) % 3.0, np.arange(len(rows)) % 5.0
    loop, batch = egd.LinearRegressor(features), egd.LinearRegressor(features)
    wanted = [loop.learn(x, t, sample_weight=w) for x, t, w in zip(rows, y, weights, strict=True)]
    first = batch.learn_many(X[:cut], y[:cut], sample_weight=weights[:cut])
    batch = pickle.loads(pickle.dumps(batch))
    second = batch.learn_many(X[cut:], y[cut:], sample_weight=weights[cut:])
    assert_identical([*first, *second], wanted)
    assert_identical(batch.predict_many(X), loop.predict_many(rows))
    np.testing.assert_equal(batch._reader.export(), loop._reader.export())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@settings(max_examples=25)
@given(ROWS, st.booleans())
def test_a_batch_of_transitions_equals_a_loop(features, rows, as_frame):
    form = pd.DataFrame if as_frame and any(rows) else list
    rows = rows if form is list else pd.DataFrame(rows * 2).to_dict("records")
    loop, batch, following = egd.TD(features, lam=0), egd.TD(features, lam=0), rows[1:] + rows[:1]
    wanted = [loop.learn(x, 1.0, y) for x, y in zip(rows, following, strict=True)]
    assert_identical(batch.learn_many(form(rows), np.ones(len(rows)), form(following)), wanted)
    assert batch.predict({"far": None}) == loop.predict({"far": None})


def test_only_what_is_learned_is_remembered():
    year, y = years(0.05, 100)
    model = trained(framed(year), y, Hashed(interactions=[("*", "*")]))
    other = [{"year": 5.0, "new": 1.5, "town": "Cork"}] * 50
    with unchanged(model):
        model.predict(other[0]), model.predict_many(other), model.explain(other[0])
        with pytest.raises(ValueError, match="row 50"):
            model.learn_many([*other, {"year": np.inf}], np.ones(51))
        with pytest.raises(ValueError, match="y"):
            model.learn_many(other, np.ones(49))


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_batch_that_stops_early_is_remembered_that_far(form):
    rows = [{"a": "x" if t > 20 else None, "b": str(t)} for t in range(30)]
    stopped, short = reader_for(Hashed()), reader_for(Hashed())
    stopped.remember_rows(rows, stopped.batch_to_learn(form(rows), "X"), 17)
    short.remember_rows(rows, short.batch_to_learn(rows[:17], "X"), 17)
    np.testing.assert_equal(stopped.export(), short.export())


def test_checkpoints_copies_and_merges_keep_the_stand_ins():
    coder = Hashed(interactions=[("*", "*")])
    merged = egd.merge([trained([{key: 9.0}] * 5, np.ones(5), coder) for key in "ab"])
    for model in merged, reloaded(merged), copy.deepcopy(merged):
        assert {"a*b", "a is missing", "b is missing"} <= set(model.explain({}))


@pytest.mark.parametrize(
    "facts",
    [
        "[]",
        '{"flags": {"a": "x"}}',
        '{"zones": {"a": "Nowhere"}}',
        '{"stand_ins": {"a": {"a": [NaN, 1]}}}',
        '{"watched": [3]}',
    ],
)
def test_a_damaged_table_of_keys_is_refused(facts):
    with pytest.raises(ValueError, match="table of keys"):
        reader_for(Hashed()).restore({"keys.0.facts": np.frombuffer(facts.encode(), np.uint8)})
