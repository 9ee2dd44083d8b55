"""A value means the same in every container."""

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
from pairs import assert_close, assert_identical, needs_jit

import egd
from egd import Hashed
from egd.features.hashed import columns as by_columns

pytestmark = pytest.mark.filterwarnings("error")

GD = pairs.updater("gd", 1e-9)


@pytest.fixture(scope="module", autouse=True)
def _short_frames_are_read_by_columns():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_columns, "_FEW", 0)
        yield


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


@settings(max_examples=3, phases=[Phase.generate])  # shrinking would take minutes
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


def test_chunks_may_have_more_categories_together_than_their_indices_can_count():
    words = [[f"{letter}{k}" for k in range(100)] for letter in "ab"]
    chunks = [pa.DictionaryArray.from_arrays(pa.array([*range(100)] * 3, "int8"), w) for w in words]
    X = pa.table({"k": pa.chunked_array(chunks)})
    assert repr(Hashed().transform(X)) == repr(Hashed().transform(X.to_pylist()))


@pytest.mark.parametrize("read", [pq.read_table, pl.read_parquet])
@pytest.mark.parametrize("features", [Hashed(), 1], ids=["hashed", "count"])
def test_the_index_that_parquet_keeps_is_no_feature(read, features):
    frame = pd.DataFrame({"x": [1.0, 2.0, 4.0]}, index=[7, 3, 9])
    X = read(through_parquet(frame))
    assert X.shape[1] == 2
    assert_identical(learned(X, features).coef, learned(frame, features).coef)


@pytest.mark.parametrize("form", [lambda frame: frame, pa.Table.from_pandas])
@pytest.mark.parametrize("categorical", [[], ["day"]])
def test_a_category_of_dates_has_the_names_that_it_has_in_a_dict(form, categorical):
    days = [datetime.date(2024, 3, 5), datetime.date(2024, 4, 6)] * 3
    frame, coder = pd.DataFrame({"day": pd.to_datetime(days)}), Hashed(categorical=categorical)
    wanted = coder.transform([{"day": day} for day in days])
    assert repr(coder.transform(form(frame.astype("category")))) == repr(wanted)


def learned(X, features=None):
    model = egd.LinearRegressor(features or Hashed(), GD)
    model.learn_many(X, np.ones(len(X)))
    return model


@pytest.mark.parametrize("stacked", [False, True])
def test_the_first_releases_dialect_keeps_its_names(stacked):
    frame = pd.DataFrame({"k": pd.Categorical([7.0]), "t": [datetime.date(2024, 3, 5)]})
    model = egd.LinearRegressor(egd.Stack([(Hashed(), ["k", "t"])]) if stacked else Hashed(), GD)
    model._reader.restore({"dialect": np.array([False, True, True])})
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
    assert repr(Hashed().transform(form(columns))) == repr(Hashed().transform(rows))


@pytest.mark.parametrize("length", [1, 200])
@pytest.mark.parametrize("gap", [False, True])
def test_every_width_of_arrows_numbers_and_codes(length, gap):
    values = [1, None if gap else 0, 0] * length
    columns = {kind: pa.array(values).cast(kind) for kind in ("bool", "uint8", "float32", "string")}
    codes = pa.array(values, "uint8")
    columns["codes"] = pa.DictionaryArray.from_arrays(codes, ["a", None])
    X = pa.table(columns)
    assert repr(Hashed().transform(X)) == repr(Hashed().transform(X.to_pylist()))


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
