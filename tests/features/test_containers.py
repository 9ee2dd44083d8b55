"""A value means the same in every container, and where it cannot, a warning says so."""

import datetime
import io
import pickle
import tracemalloc

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, needs_jit, unchanged

import egd
from egd import Hashed
from egd.storage.format2 import tables

pytestmark = pytest.mark.filterwarnings("error")

GD = pairs.updater("gd", 1e-9)


def table(seed, blanks, length=30):
    rng = np.random.default_rng(seed)
    moments = pd.Series(pd.to_datetime(rng.integers(-1e9, 2e9, length), unit="s"))
    columns = {
        "store": pd.Categorical(rng.integers(5, size=length)),
        "brand": pd.Categorical(rng.choice(["ab", "cd"], length)),
        "zip": rng.integers(10_000, 10_004, length),
        "town": rng.choice(["Cork", "Ås"], length).astype(object),
        "year": rng.integers(1990, 2020, length),
        "price": rng.lognormal(size=length).astype(np.float32),
        "open": pd.array(rng.random(length) < 0.5, "boolean"),
        "when": moments,
        "local": moments.dt.tz_localize("UTC").dt.tz_convert("Etc/GMT-9"),
        "day": moments.dt.date,
        "wait": moments.diff().fillna(pd.Timedelta(0)) / 1024 // pd.Timedelta("1ms"),
        "words": [list("xyz"[:k]) for k in rng.integers(1, 4, length)],
        "vector": list(rng.normal(size=(length, 2))),
    }
    frame = pd.DataFrame(columns).assign(wait=pd.to_timedelta(columns["wait"], "ms"))
    for key in blanks:
        frame[key] = frame[key].where(rng.random(length) < 0.8, None)
    return frame


def through_parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def with_views(frame):
    return pl.from_pandas(frame).to_arrow(compat_level=pl.CompatLevel.newest())


CONTAINERS = {
    "records": lambda frame: frame.to_dict("records"),
    "series": lambda frame: [frame.iloc[t] for t in range(len(frame))],
    "floats": lambda frame: frame.astype({"store": float, "zip": float, "year": float}),
    "float categories": lambda frame: frame.astype({"store": float}).astype({"store": "category"}),
    "text codes": lambda frame: frame.assign(zip=frame["zip"].astype("Int64").astype("string")),
    "Arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "Arrow's records": lambda frame: pa.Table.from_pandas(frame).to_pylist(),
    "views": with_views,
    "pandas on views": lambda frame: with_views(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars' records": lambda frame: pl.from_pandas(frame).to_dicts(),
    "Parquet to pandas": lambda frame: pd.read_parquet(through_parquet(frame)),
    "Parquet to polars": lambda frame: pl.read_parquet(through_parquet(frame)),
    "Parquet to Arrow": lambda frame: pq.read_table(through_parquet(frame)),
}


@settings(max_examples=6, phases=[Phase.generate])  # shrinking would take minutes
@given(st.integers(0, 99), st.sets(st.sampled_from(list(table(0, ())))), st.integers(5, 25))
def test_one_table_gets_the_same_predictions_in_every_container(seed, blanks, cut):
    frame, y = table(seed, sorted(blanks)), np.arange(30.0) % 4
    coder = Hashed(2**12, categorical=["zip"], interactions=[("store", "year"), ("when", "town")])
    begun = egd.LinearRegressor(coder)
    begun.learn_many(frame[:cut], y[:cut])
    whole = egd.LinearRegressor(coder)
    wanted = whole.learn_many(frame, y)[cut:], whole.predict_many(frame)
    assert len(set(wanted[1])) == 30
    for name, container in CONTAINERS.items():
        model = pickle.loads(pickle.dumps(begun))
        later = model.learn_many(container(frame[cut:].reset_index(drop=True)), y[cut:])
        np.testing.assert_equal((later, model.predict_many(container(frame))), wanted, name)


def test_arrow_maps_and_polars_structs_are_weighted_tokens():
    rows = [{"m": {"a": 1.5}}, {"m": {"b": 2.0}}, {"m": None}]
    maps = pa.Table.from_pylist(rows, pa.schema({"m": pa.map_(pa.string(), pa.float64())}))
    for X in maps, pl.DataFrame(rows):
        assert repr(Hashed().transform(X)) == repr(Hashed().transform(rows))


def learned(X, features=None):
    model = egd.LinearRegressor(features or Hashed(), GD)
    model.learn_many(X, np.ones(len(X)))
    return model


STEADY = pd.DataFrame({"age": np.arange(20.0), "town": "Cork", "day": pd.Timestamp("2024-01-01")})
ROW = STEADY.to_dict("records")[3]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([ROW | {"age": "31"}], r"'age' was learned as numbers, but row 0.*categorical=\['age'\]"),
        (STEADY.astype({"age": "category"}), "'age' was learned as numbers"),
        ([ROW | {"town": 7}], "'town' was learned as text"),
        ([ROW | {"day": "2024-01-01"}], "'day' was learned as dates"),
        ([ROW | {"day": 1704067200}], "'day' was learned as dates, but row 0 of X has numbers"),
        ([{"Age": 3, "town": "Cork", "day": None}], "lacks 'age' and has 'Age'. Rename"),
        (STEADY.drop(columns="town"), "lacks 'town'. Rename"),
        (STEADY.rename(columns={"age": "Age"}).assign(id=1), "lacks 'age' and has 'Age'"),
    ],
)
def test_a_mismatch_is_named_once(X, message):
    model = learned(STEADY)
    with unchanged(model), pytest.warns(UserWarning, match=message) as caught:
        model.predict_many(X), model.predict_many(X)
    assert [warning.filename for warning in caught] == [__file__]
    model.learn_many(X, np.ones(len(X)))


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ([0.5, 2], [1, 2, 3], "vector of length 2, but x has a vector of length 3"),
        ([0.5, 2], [1], "length 2, but x has a vector of length 1"),
        (["1", "2"], [1, 2], r"as tokens, but x has a vector.*categorical=\['k'\]"),
        ([1, 2], {"a": 1}, "but x has tokens"),
    ],
)
def test_a_list_that_changes_its_form_is_named(first, later, message):
    model = pickle.loads(pickle.dumps(learned([{"k": []}, {"k": first}, {"k": None}] * 9)))
    with pytest.warns(UserWarning, match=message) as caught:
        model.predict({"k": later}), model.predict({"k": later})
    assert len(caught) == 1
    learned([{"k": first}, {"k": later}], Hashed(categorical=["k"]))


def test_a_renamed_column_is_named_though_it_has_many_gaps_or_a_number():
    frame = pd.DataFrame({"lag1": [1.5, None, None] * 9, "other": 2.0})
    learned(frame).predict({"other": 2.0})
    with pytest.warns(UserWarning, match="lacks 'lag1' and has 'lag0'"):
        learned(frame).predict_many(frame.rename(columns={"lag1": "lag0"}))


def test_integers_are_codes_under_a_key_that_had_them_as_text():
    model = learned([{"zip": "10115"}, {"zip": "-3"}])
    with pytest.warns(UserWarning, match="'zip' was learned as text"):
        assert model.predict({"zip": 10115}) == model.predict({"zip": "10115"}) > model.intercept
    assert model.predict({"zip": -3.0}) == model.predict({"zip": "-3"})


def test_text_among_numbers_is_a_gap_too():
    model = egd.LinearRegressor(Hashed())
    with pytest.warns(UserWarning, match="'age'"):
        model.learn_many([{"age": age} for age in ("unknown", 30, 40, 50)], np.ones(4))
    assert set(model.explain({"age": "unknown"})) >= {"age", "age is missing", "age=unknown"}


def test_a_column_of_numbers_that_comes_as_text():
    prices = pd.DataFrame({"price": ["n/a", *map(str, np.arange(20) / 4)]})
    with pytest.warns(UserWarning, match="'price' holds numbers as text") as caught:
        learned(prices)
    assert len(caught) == 1
    learned(prices, Hashed(categorical=["price"]))


@pytest.mark.parametrize(
    "setting", [{"interactions": [("age", "twon")]}, {"categorical": ["twon"]}]
)
def test_a_key_that_never_comes(setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))} names 'twon'"):
        learned(STEADY, Hashed(**setting))
    model = egd.LinearRegressor(Hashed(**setting), GD)
    with pytest.warns(UserWarning, match="'twon'") as caught:
        for _ in range(300):
            model.learn({"age": 3}, 1.0)
    assert len(caught) == 1
    learned([{"age": 3}] * 50 + [{"age": 3, "twon": None}] * 300, Hashed(**setting))


@pytest.mark.parametrize("stacked", [False, True])
def test_an_older_checkpoint_keeps_its_names(stacked):
    frame = pd.DataFrame({"k": pd.Categorical([7.0]), "t": [datetime.date(2024, 3, 5)]})
    model = egd.LinearRegressor(egd.Stack([(Hashed(), ["k", "t"])]) if stacked else Hashed(), GD)
    old = {"type": "Stack", "parts": [[{"type": "Hashed"}, []]]} if stacked else {"type": "Hashed"}
    _, arrays = tables.migrate({"settings": {"features": old}}, {})
    model._reader.restore({name.removeprefix("reader."): own for name, own in arrays.items()})
    names = pickle.loads(pickle.dumps(model)).coefficients(frame)
    assert set(names) == {"k=7.0", "t=weekday 1", "t=month 3"}


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_long_frame_equals_its_rows(form):
    rng, words = np.random.default_rng(0), np.array(["a", "b\0", None, "c"], object)
    columns = {
        "repeated": words[rng.integers(2, 4, 5000)].tolist(),
        "odd": words[rng.integers(4, size=5000)].tolist(),
        "identifier": [*map(str, range(5000))],
    }
    rows = pa.table(columns).to_pylist()
    assert_identical(learned(form(columns)).coef, learned(rows).coef)


@pytest.mark.parametrize("length", [1, 200])
@pytest.mark.parametrize("gap", [False, True])
def test_every_width_of_arrows_numbers_and_codes(length, gap):
    values = [1, None if gap else 0, 0] * length
    columns = {kind: pa.array(values).cast(kind) for kind in ("bool", "uint8", "float32", "string")}
    codes = pa.array(values, "uint8")
    columns["codes"] = pa.DictionaryArray.from_arrays(codes, ["a", None])
    X = pa.table(columns)
    assert repr(Hashed().transform(X)) == repr(Hashed().transform(X.to_pylist()))


def test_shards_that_disagree_about_a_key():
    with pytest.warns(UserWarning, match="'k' was numbers to some"):
        egd.merge([learned([{"k": 7}]), learned([{"k": "7"}])])


RIGHT = {
    "new words": lambda t: {"length": t % 7, f"w{t}": 1, f"w{t * t % 50}": 2},
    "a numbered series": lambda t: {"base": 1.5, f"sensor{t // 300}": t % 9 + 0.5},
    "tokens": lambda t: {"words": list("abcde"[: t % 5]), "counts": {f"w{t}": 2}, "v": [t, None]},
    "flags": lambda t: {"abcdefg"[t // 300]: 1},
    "optional keys": lambda t: {"a": 2.5} if t % 50 else {},
    "identifiers": lambda t: {"id": str(t), "ip": f"10.0.{t}.1", "day": f"2024-01-{t}"},
}


@pytest.mark.parametrize("row", RIGHT.values(), ids=RIGHT)
def test_keys_that_rightly_change_bring_no_warning(row):
    rows = [*map(row, range(2000))]
    assert learned(rows).predict_many(rows).all()


@needs_jit
@pytest.mark.parametrize("features", [Hashed(), 1001], ids=["hashed", "count"])
def test_a_sparse_frame_stays_sparse(features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1001)) * (rng.random((2000, 1001)) < 0.002)
    dense = pd.DataFrame(X).assign(last=np.arange(2000) % 3).drop(columns=1000)
    sparse = dense.astype(dict.fromkeys(range(1000), pd.SparseDtype(float, 0.0)))
    model = learned(sparse, features)
    tracemalloc.start()
    try:
        found = model.predict_many(sparse)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4
    finally:
        tracemalloc.stop()
    assert_close(found * 1e9, learned(dense, features).predict_many(dense) * 1e9)


def test_a_count_takes_arrow_tables_by_their_names():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3, 5]})
    model = learned(pa.table(frame), 2)
    assert_identical(model.predict_many(pa.table(frame[["b", "a"]])), model.predict_many(frame))
    assert list(model.importance(pa.table(frame))) == ["b", "a"]


@pytest.mark.parametrize("form", [pl.DataFrame, pa.table, pd.DataFrame])
@pytest.mark.parametrize("value", [datetime.date(2024, 1, 1), datetime.timedelta(1)])
def test_a_count_refuses_dates(form, value):
    with pytest.raises(TypeError, match="real numbers"):
        learned(form({"a": [1.0], "when": [value]}), 2)
