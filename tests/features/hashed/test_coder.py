"""`Hashed`, against scikit-learn's MurmurHash3 and the definitions written out slowly."""

import collections
import datetime
import decimal
import enum
import itertools
import math
import subprocess
import sys
import sysconfig
import tracemalloc
from unittest import mock

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, needs_jit, unchanged
from sklearn.utils import murmurhash3_32

import egd
from egd import Hashed
from egd.features.hashed import columns as by_columns
from egd.features.hashed import hasher
from egd.features.reader import reader_for
from egd.features.rows import row as row_of

pytestmark = pytest.mark.filterwarnings("ignore:.*learned", "ignore:nearly all")

GD = pairs.updater("gd", 0.01)


def index(name, size=2**18):
    return murmurhash3_32(name.encode("utf-8", "surrogatepass"), positive=True) % size


def features(key, value):
    if isinstance(value, str):
        return [(f"{key}={value}", 1.0)]
    if isinstance(value, list | set):
        return [(f"{key}={token}", 1.0) for token in value]
    return [] if value is None or value != value else [(key, float(value))]


def expected(row, size, interactions=()):
    found = [entry for item in row.items() for entry in features(*item)]
    choices = ([list(row) if key == "*" else [key] for key in keys] for keys in interactions)
    for keys in {tuple(sorted(keys)) for own in choices for keys in itertools.product(*own)}:
        for factors in itertools.product(*(features(key, row.get(key)) for key in keys)):
            names, values = zip(*factors, strict=True)
            found.append(("*".join(names), math.prod(values)))
    vector = collections.defaultdict(float)
    for name, value in sorted(found, key=lambda entry: entry[1]):
        vector[index(name, size)] += value
    return sorted((i, value) for i, value in vector.items() if value)


def listed(row):
    return list(zip(row.indices.tolist(), row.values.tolist(), strict=True))


def entries(rows, t=0):
    return list(zip(*(array.tolist() for array in row_of(rows, t)), strict=True))


def read(coder, X):
    """Return the rows of a batch as a learner gets them, two at a time."""
    batch = reader_for(coder).batch(X, "X")
    blocks = [batch.sparse(t, min(t + 2, batch.length)) for t in range(0, batch.length, 2)]
    rows = [entries(block, t) for block in blocks for t in range(block.length)]
    assert all(len(row) <= batch.widest for row in rows)
    return rows


LETTERS = [*"ab=* \0\x01\x7f\x80ÿĀ語🙂"]
texts = st.lists(st.sampled_from(LETTERS), max_size=9).map("".join) | st.sampled_from("abc")
numbers = st.floats(-1e9, 1e9) | st.sampled_from([0.0, np.nan, 0.1, 1e15])
KINDS = [texts, numbers, st.integers(-9, 9), st.booleans(), st.lists(texts, max_size=3)]
sizes = st.sampled_from([1, 3, 1000, 2**31 - 1])
interactions = st.lists(
    st.lists(st.sampled_from([*"abc**", "unseen"]), min_size=2, max_size=3), max_size=3
)


@settings(max_examples=50)
@given(st.lists(st.sampled_from([*LETTERS, "\ud800"]), max_size=20).map("".join), sizes)
def test_the_hash_is_murmur3(name, size):
    for row in {name: -1}, collections.OrderedDict({name: -1}):
        assert listed(Hashed(size)(row)) == [(index(name, size), -1.0)]
    assert listed(Hashed(size)({"": name})) == [(index(f"={name}", size), 1.0)]


def test_the_hash_never_changes():
    row = Hashed(2**31 - 1)({"The quick brown fox jumps over the lazy dog": 1})
    assert row.indices.tolist() == [0x2E4FF723]


@settings(max_examples=60)
@given(
    st.dictionaries(st.sampled_from("abcd") | texts, st.one_of(st.none(), st.sets(texts), *KINDS)),
    sizes,
    interactions,
)
def test_a_row_in_any_order_has_the_defined_features(row, size, interactions):
    coder, wanted = Hashed(size, interactions=interactions), expected(row, size, interactions)
    backwards = dict(reversed(row.items()))
    assert listed(coder(row)) == listed(coder(backwards)) == wanted
    assert listed(coder(collections.OrderedDict(row))) == wanted
    assert entries(reader_for(coder).read(backwards, "x")) == wanted
    assert read(coder, [backwards, {}, row]) == [wanted, [], wanted]


def test_features_that_collide_add_up_alike_in_any_order():
    orders = itertools.permutations({"a": 1e15, "b": 0.1, "c": -1e15}.items())
    assert len({Hashed(1)(dict(items)).values.item() for items in orders}) == 1


def test_rows_that_outgrow_the_scratch_space():
    reader, rows = reader_for(Hashed()), []
    for n in [*range(60, 70), 300, 300]:
        rows += [{f"k{k}": k for k in range(n)}, {"words": ["語" * 5] * n}]
    rows += [{"k": "x" * n} for n in range(2030, 2060)]
    for row in rows:
        assert entries(reader.read(row, "x")) == listed(Hashed()(row)) == expected(row, 2**18)


def test_a_batch_whose_rows_grow_keeps_those_before():
    rows = [{"x": t, "words": [*map(str, range(t // 100))]} for t in range(1000)]
    assert [*map(listed, Hashed().transform(rows))] == [expected(row, 2**18) for row in rows]


def test_reading_a_dict_holds_no_reference():
    row = {"key" * 9: "value" * 9, "number": 1e-7, "list": ["word" * 9], "odd": np.int64(3)}
    watched = [row, *row, *row.values(), row["list"][0], np.int64]
    Hashed()(row)
    before = list(map(sys.getrefcount, watched))
    read(Hashed(), [row] * 100)
    assert list(map(sys.getrefcount, watched)) == before


FRAMES = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame(columns, dtype=object).convert_dtypes(),
    "arrow": lambda columns: pl.DataFrame(columns).to_pandas(use_pyarrow_extension_array=True),
    "from parquet": lambda columns: pl.DataFrame(columns).to_pandas(),
    "polars": pl.DataFrame,
    "Arrow table": pa.table,
    "views": lambda columns: pl.DataFrame(columns).to_arrow(compat_level=pl.CompatLevel.newest()),
    "polars categories": lambda c: pl.DataFrame(c).cast({pl.String: pl.Categorical}),
}


@pytest.mark.parametrize("form", FRAMES.values(), ids=FRAMES)
@settings(max_examples=10)
@given(st.data(), st.integers(0, 4), sizes, interactions)
def test_a_frame_equals_its_rows(form, data, length, size, interactions):
    def column():
        cell = data.draw(st.sampled_from(KINDS))
        cell = cell | st.none() if data.draw(st.booleans()) else cell
        return data.draw(st.lists(cell, min_size=length, max_size=length)) * 2

    columns = {key: column() for key in data.draw(st.permutations("abcd"))}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    coder, frame = Hashed(size, interactions=interactions), form(columns)
    wanted = [expected(row, size, interactions) for row in rows]
    assert read(coder, frame) == wanted
    with mock.patch.object(by_columns, "_FEW", 0):
        assert read(coder, frame) == wanted


def test_categories_are_names_even_if_they_are_numbers():
    frame = pd.DataFrame({"hour": pd.Categorical([7, None, 9]), "w": [["x"], ["y"], []]})
    rows = [{"hour": "7", "w": ["x"]}, {"w": ["y"]}, {"hour": "9"}]
    coder = Hashed(interactions=[("hour", "w")])
    assert read(coder, frame) == read(coder, rows)


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    ("row", "plain"),
    [
        ({"a": np.float32(0.5), "b": np.uint8(3), "c": np.True_}, {"a": 0.5, "b": 3, "c": 1}),
        (
            {"a": decimal.Decimal("1.5"), "b": np.array(2), "c": 2**70},
            {"a": 1.5, "b": 2, "c": 2.0**70},
        ),
        ({"a": pd.NA, "b": pd.NaT, "c": np.float32("nan"), "d": False, "e": []}, {}),
        ({Colour.RED: Colour.RED, np.str_("b"): np.str_("x")}, {"red": "red", "b": "x"}),
        ({"a": ("x", None, "y"), "b": np.array(["x"])}, {"a": {"y", "x"}, "b": "x"}),
        ({"a": ("x", "y", "x"), "b": ()}, {"a": ["x", "x", "y"]}),
        ({"a": collections.Counter("xyx"), "b": frozenset("z")}, {"a": ["x", "x", "y"], "b": "z"}),
        ({np.int64(3): 1, ("a", 1): 2}, {"3": 1, "(a, 1)": 2}),
        (pd.Series({"a": 1.5, "b": "x"}), {"a": 1.5, "b": "x"}),
        (collections.ChainMap({"a": 1}, {"b": "x"}), {"a": 1, "b": "x"}),
    ],
)
def test_other_spellings_of_a_value(row, plain):
    assert listed(Hashed()(row)) == expected(plain, 2**18)


MOMENT = datetime.datetime(2024, 3, 5, 7, 30)
DAY = {"t=weekday 1": 1, "t=month 3": 1}
DECADES = (4 * 365 + 1 + 31 + 29 + 4) / 3652.5


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (MOMENT, DAY | {"t=hour 7": 1, "t": DECADES + 7.5 / 24 / 3652.5}),
        (
            pd.Timestamp(MOMENT, tz="Asia/Tokyo"),
            DAY | {"t=hour 7": 1, "t": DECADES + 7.5 / 24 / 3652.5},
        ),
        (np.datetime64(MOMENT, "ns"), DAY | {"t=hour 7": 1, "t": DECADES + 7.5 / 24 / 3652.5}),
        (MOMENT.date(), DAY | {"t=hour 0": 1, "t": DECADES}),
        (MOMENT.time(), {"t=hour 7": 1}),
        (datetime.timedelta(minutes=2), {"t": 120}),
        (np.timedelta64(1500, "ms"), {"t": 1.5}),
        (np.datetime64("NaT"), {}),
        ([3, None, 0.5], {"t[0]": 3, "t[2]": 0.5}),
        (np.float32([2, np.nan, 0]), {"t[0]": 2}),
        ({"a": 2, "b": True, 7: 0.5, "c": None}, {"t=a": 2, "t=b": 1, "t=7": 0.5}),
    ],
    ids=lambda item: type(item).__name__,
)
def test_dates_durations_vectors_and_weighted_tokens(value, named):
    wanted = {index(name): number for name, number in named.items()}
    assert dict(listed(Hashed()({"t": value}))) == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("form", [dict, collections.OrderedDict])
@pytest.mark.parametrize(
    ("spellings", "text"),
    [
        ([7, 7.0, "7", np.uint8(7), np.float32(7), decimal.Decimal("7.00"), [7], (7.0,)], "7"),
        ([0, -0.0], "0"),
        ([-1, -1.0], "-1"),
        ([-120, "-120"], "-120"),
        ([2**53 + 1], "9007199254740993"),
        ([2.5, np.float32(2.5)], "2.5"),
        ([True, np.True_], "True"),
        ([[10, 3, 10], np.array([3, 10, 10]), [3, None, "10", 10.0]], ["3", "10", "10"]),
        ([None, np.nan, [], pd.NA], None),
    ],
)
def test_a_code_has_one_name(form, spellings, text):
    for value in spellings:
        assert listed(Hashed(categorical=["k"])(form(k=value))) == expected({"k": text}, 2**18)


def test_without_a_gil_python_reads_the_dicts(monkeypatch):
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: name == "Py_GIL_DISABLED")
    row = {"a": 1.5, "b": ["x", "y"]}
    with mock.patch.object(hasher, "RowValues", wraps=hasher.RowValues) as in_python:
        assert listed(Hashed()(row)) == expected(row, 2**18)
    in_python.assert_called_once()


@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_sentences_are_split_into_words(form):
    rows = [{"s": "The cat's HAT, the Été_2!", "k": "A b"}, {"s": None, "k": ""}] * 600
    words = ["the", "cat", "s", "hat", "the", "été_2"]
    wanted = [expected(row, 2**18) for row in ({"s": words, "k": "A b"}, {"k": ""})] * 600
    assert read(Hashed(text=["s"]), form(rows)) == wanted


@pytest.mark.parametrize("form", [dict, collections.OrderedDict])
def test_a_key_is_limited_before_its_tokens_can_fill_the_memory(form):
    assert len(Hashed()(form({"é" * 512: ["w"] * 30_000})).indices) == 1
    with pytest.raises(ValueError, match=r"1,024 bytes.*has 100,000") as caught:
        Hashed()(form({"k" * 100_000: ["w"] * 30_000}))
    assert len(str(caught.value)) < 200
    with pytest.raises(ValueError, match=r"100,000 features.*limit is 67,108,864"):
        Hashed()(form({"k" * 1000: ["w"] * 100_000}))


def test_a_generator_may_reuse_its_dict():
    def rows(row):
        for row["a"] in "xyz":
            yield row

    assert read(Hashed(), rows({})) == [expected({"a": word}, 2**18) for word in "xyz"]


BAD = [
    (np.inf, ValueError),
    (-(10**400), ValueError),
    (np.float32("inf"), ValueError),
    (b"x", TypeError),
    (np.complex128(1), TypeError),
    ([1, "two"], TypeError),
    ([1.0, np.inf], ValueError),
    ({1, 2}, TypeError),
    (np.ones((2, 2)), TypeError),
    ({"x": "y"}, TypeError),
    ({"x": np.inf}, ValueError),
    ({"x": 10**400}, ValueError),
    (object(), TypeError),
]


@pytest.mark.parametrize(("value", "error"), BAD, ids=lambda item: type(item).__name__)
def test_a_bad_value_is_named_and_nothing_changes(value, error):
    model = egd.LinearRegressor(Hashed(16), GD)
    rows = [{"fine": "x", "odd": None}, {"fine": "y", "odd": 1.0}, {"fine": "z", "odd": value}]
    model.learn(rows[1], 1.0)
    with unchanged(model):
        with pytest.raises(error, match="'odd' in x"):
            model.learn(rows[2], 1.0)
        for X in rows, pd.DataFrame(rows, dtype=object):
            with pytest.raises(error, match="'odd' in row 2 of X"):
                model.learn_many(X, np.ones(3))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_bad_column_is_named(frame):
    coder = Hashed(interactions=[("a", "b")])
    with pytest.raises(ValueError, match="'a' in row 1 of X must be finite"):
        read(coder, frame({"a": [1.0, -np.inf], "b": [1.0, 0.0]}))
    with pytest.raises(ValueError, match="'a' in row 1400 of X must be finite"):
        read(coder, frame({"a": [1.0, np.nan] * 700 + [np.inf], "b": 1.0}))
    with pytest.raises(ValueError, match="'a' and 'b' overflows in row 1"):
        read(coder, frame({"a": [1.0, 1e200], "b": [1.0, 1e200]}))
    with pytest.raises(TypeError, match="'raw' in row 5000 of X"):
        read(coder, frame({"raw": [None] * 5000 + [b"x"]} | {str(k): 1 for k in range(70)}))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Hashed(0), ValueError, "size"),
        (lambda: Hashed(2.5), TypeError, "size"),
        (lambda: Hashed(interactions=("ab", "cd")), ValueError, "pairs"),
        (lambda: Hashed(interactions=[("a", "b", "c", "d")]), ValueError, "triples"),
        (lambda: Hashed(categorical="zip"), TypeError, "list of names"),
        (lambda: Hashed(categorical=["a"], text=["a"]), ValueError, "'a' cannot be in both"),
        (lambda: Hashed(categorical=["a"])({"a": object()}), TypeError, "'a' in x"),
        (
            lambda: Hashed(interactions=[("a", "b")])(dict.fromkeys("ab", ["w"] * 30_000)),
            ValueError,
            "900,.* features in x",
        ),
        (lambda: Hashed()([1.0]), TypeError, "mapping"),
        (lambda: Hashed()(pd.DataFrame({"a": [1]})), TypeError, "one mapping"),
        (lambda: Hashed()({object(): 1}), TypeError, "keys"),
        (lambda: read(Hashed(), {"a": [1]}), TypeError, "sequence of mappings"),
        (lambda: read(Hashed(), np.ones((2, 2))), TypeError, "row 0 of X"),
        (lambda: read(Hashed(), pd.DataFrame([[1, 2]], columns=["a", "a"])), ValueError, "'a'"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def table(length):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": rng.choice(["a", "b", "c"], length), "x": rng.random(length)})
    return frame, (frame.kind == "a").to_numpy(float)


@pytest.mark.parametrize(
    "make",
    [
        lambda features: egd.LinearRegressor(features, GD),
        pytest.param(lambda features: egd.LinearClassifier(features, GD), marks=pytest.mark.slow),
    ],
)
def test_supervised_learners(make):
    coder, (frame, y) = Hashed(32), table(20)
    rows = frame.to_dict("records")
    batch, loop, plain = make(coder), make(coder), make(32)
    answers = plain.learn_many([coder(row) for row in rows], y)
    assert_identical(batch.learn_many(frame, y), answers)
    assert_identical(
        [loop.learn(row, target) for row, target in zip(rows, y, strict=True)], answers
    )
    assert_identical(batch.predict_many(frame), [loop.predict(row) for row in rows])
    assert_identical(batch.coef, plain.coef)


@pytest.mark.slow
def test_td_may_be_given_anything_after_a_termination():
    coder, (frame, rewards) = Hashed(32), table(8)
    following, ended = frame.shift(-1).fillna({"x": np.inf}), np.arange(8) == 7
    td, plain = egd.TD(coder, GD), egd.TD(32, GD)
    errors = td.learn_many(frame, rewards, following, terminated=ended)
    rows = [coder(row) for row in frame.to_dict("records")]
    assert_close(errors, plain.learn_many(rows, rewards, [*rows[1:], rows[0]], terminated=ended))
    assert td.learn({"x": 1}, 1.0, {"kind": "a"}) == plain.learn(
        coder({"x": 1}), 1.0, coder({"kind": "a"})
    )


@needs_jit
@pytest.mark.parametrize("total", [60_000, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_memory_stays_flat_however_many_names_come(total):
    model, names = egd.LinearRegressor(Hashed(2**10), GD), map(str, itertools.count())

    def feed(count):
        for _ in range(count // 3000):
            model.learn_many(pd.DataFrame({"id": list(itertools.islice(names, 1000))}), [0] * 1000)
            model.learn(dict.fromkeys(itertools.islice(names, 1000), 1e-3), 0.0)
            model.learn_many([{"words": list(itertools.islice(names, 1000))}], [0.0])

    feed(6000)
    blocks = sys.getallocatedblocks()
    feed(total - 30_000)
    assert sys.getallocatedblocks() < blocks + 5000
    tracemalloc.start()
    try:
        feed(30_000)
        assert tracemalloc.get_traced_memory()[0] < 100_000
    finally:
        tracemalloc.stop()


@needs_jit
def test_a_dict_passes_through_few_files_on_its_way_to_a_step():
    model, files = egd.LinearRegressor(Hashed()), set()
    for t in range(300):
        model.learn({"a": t % 7, "b": "xy"[t % 2]}, t % 3)
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        model.learn({"a": 0.5, "b": "z"}, 1.0)
    finally:
        sys.setprofile(None)
    assert 0 < sum(file.startswith(egd.__path__[0]) for file in files) <= 10, files


@pytest.mark.slow
@pytest.mark.parametrize("updater", [GD, egd.EG()])
def test_a_checkpoint_is_small_and_opens_in_another_process(updater, tmp_path, monkeypatch):
    frame, y = table(200)
    frame["words"] = [{f"w{t % 7}", f"w{t % 31}", "the"} for t in range(200)]
    model = egd.LinearRegressor(Hashed(interactions=[("kind", "x")]), updater)
    model.learn_many(frame, y)
    model.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 1_000_000
    rows = frame[:9].to_dict("records")
    script = f"import egd, sys; print(egd.load(sys.argv[1]).predict_many({rows}).tolist())"
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "model.npz"], text=True
    )
    assert output.strip() == str(model.predict_many(rows).tolist())
