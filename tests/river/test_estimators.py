import datetime as dt
import enum
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import egd

pytest.importorskip("river")
from river import (
    checks,
    compose,
    datasets,
    ensemble,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    multiclass,
    preprocessing,
)

from egd.river import EGClassifier, EGRegressor

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"city": RNG.choice(["Oslo", "Lima"], 80), 7: RNG.normal(size=80)}, index=np.arange(80)[::-1]
)
Y = (2 * (FRAME["city"] == "Oslo") + FRAME[7]).rename("target")
LABELS = pd.cut(Y, [-99, 0, 2, 99], labels=["low", "middle", "top"]).astype(str)
BOTH = pytest.mark.parametrize(("cls", "y"), [(EGRegressor, Y), (EGClassifier, LABELS)])
SIZE = 2**10


@pytest.mark.parametrize("cls", [EGRegressor, EGClassifier])
@pytest.mark.slow
def test_rivers_checks(cls):
    checks.check_estimator(cls(size=SIZE))


def test_river_measures_the_weights_and_not_the_compiler():
    for size in SIZE, 2**16:
        pipeline = compose.Pipeline(EGRegressor(0.1, size=size))
        pipeline.learn_one({"a": 1.0}, 2.0)
        assert 8 * size < pipeline._raw_memory_usage < 200 * size


@pytest.mark.slow
def test_every_setting_reaches_the_learner():
    settings = {"fit_intercept": False, "loss": "quantile", "quantile": 0.8, "l1": 0.01, "l2": 0.1}
    pairs = (("city", "city"),)
    model = EGRegressor(0.1, magnitude=0.5, size=SIZE, interactions=pairs, **settings).clone()
    coder = egd.Hashed(SIZE, interactions=pairs)
    learner = egd.LinearRegressor(coder, egd.EG(0.1, magnitude=0.5), **settings)
    model.learn_many(FRAME, Y, w=Y.abs())
    learner.learn_many(FRAME, Y, sample_weight=Y.abs())
    np.testing.assert_array_equal(model.predict_many(FRAME), learner.predict_many(FRAME))
    assert EGRegressor(interactions=()).clone().interactions == []


@BOTH
@pytest.mark.parametrize("dated", [False, True])
def test_a_batch_equals_its_rows(cls, y, dated):
    frame, weights = FRAME.copy(), np.linspace(0, 2, 80)
    if dated:
        frame["when"] = [pd.NaT, *pd.date_range("2024-01-01", periods=79, freq="17h")]
    one, many = cls(size=SIZE), cls(size=SIZE)
    rows = frame.to_dict("records")
    for x, target, w in zip(rows, y, weights, strict=True):
        one.learn_one(x, target, w=w)
    many.learn_many(frame, y, weights)
    expected = pd.Series(map(one.predict_one, rows), frame.index, name="target")
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(many)).predict_many(frame), expected)


def test_a_date_column_leaves_the_categories_alone():
    frame = pd.DataFrame({"store": pd.Categorical([3, 8] * 100), None: pd.Timestamp("2024-01-01")})
    model = EGRegressor(
        size=SIZE, categorical=["zip"], interactions=[("zip", "*"), ("a", "b", "c")]
    )
    with pytest.warns(UserWarning, match="none of the rows"):
        model.learn_many(frame, pd.Series([0.0, 10.0] * 100))
    model = model.clone(include_attributes=True)
    predictions = [model.predict_one(row) for row in frame[:2].to_dict("records")]
    assert predictions == pytest.approx(model.predict_many(frame[:2]).tolist(), abs=1e-12)
    assert predictions == pytest.approx([0, 10], abs=0.5)


@pytest.mark.filterwarnings("error")
def test_an_older_model_reads_categories_as_it_did():
    model, codes = EGRegressor(size=SIZE), pd.Categorical([3.5, 8.0] * 20)
    (schema,) = model.learner._reader.schemas
    schema.dialect = schema.dialect._replace(dotted=True)
    model.learn_many(pd.DataFrame({"alone": codes}), Y[:40])
    assert set(model.learner.coefficients(pd.DataFrame({"alone": codes}))) == {
        "alone=3.5",
        "alone=8.0",
    }
    model.learner.weights.value = np.ones(SIZE + 1)
    dated = pd.DataFrame({"alone": None, "store": codes, "day": dt.date(2024, 1, 1)})
    assert np.diff(model.predict_many(dated[:2])) == pytest.approx(8.0 - 3.5)


@pytest.mark.slow
def test_several_targets_by_name_and_several_quantiles():
    stream = [({"k": k % 5}, {"a": k % 5, "b": -2.0 * (k % 5)}) for k in range(300)]
    model = EGRegressor("adagrad", outputs=2, size=SIZE).clone()
    metric = metrics.multioutput.MicroAverage(metrics.MAE())
    assert evaluate.progressive_val_score(stream, model, metric).get() < 0.3
    model = pickle.loads(pickle.dumps(model))
    model.learn_one({"k": 1}, {"b": -2, "a": 1})
    assert model.predict_one({"k": 3}) == pytest.approx({"a": 3, "b": -6}, abs=0.1)
    assert list(model.predict_many(pd.DataFrame({"k": [1]}))) == ["a", "b"]
    with pytest.raises(ValueError, match="keys"):
        model.learn_one({"k": 1}, {"a": 1, "c": 2})
    assert type(model.clone({"outputs": None})) is EGRegressor

    model = EGRegressor(loss="quantile", quantile=(0.1, 0.9), average=True, size=SIZE).clone()
    model.learn_many(FRAME, Y)
    bands = model.predict_many(FRAME)
    assert model.learner.average and (bands[0.1] < bands[0.9]).all()
    assert model.predict_one(FRAME.iloc[0].to_dict()) == pytest.approx(bands.iloc[0], rel=1e-12)


def test_polars_in_gives_polars_out():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"day": [dt.date(2024, 1, 1), dt.date(2024, 1, 2)] * 20})
    labels = pl.Series("busy", [True, False] * 20)
    model = EGClassifier(size=SIZE)
    model.learn_many(frame, labels)
    assert model.predict_many(frame).equals(labels, check_names=True)
    assert model.predict_proba_many(frame).columns == ["False", "True"]


def test_classes_come_as_they_are_seen():
    model = EGClassifier(size=SIZE)
    assert model.predict_one({"a": 1}) is None and model.predict_proba_one({"a": 1}) == {}
    assert model.predict_many(FRAME).isna().all()
    assert model.predict_proba_many(FRAME).shape == (80, 0)
    model.learn_one({"a": 1}, "first")
    assert model.predict_proba_one({"a": 1}) == {"first": pytest.approx(1)}
    model.learn_many(FRAME, LABELS)
    assert list(model.predict_proba_many(FRAME)) == ["first", "low", "middle", "top"]
    known = EGClassifier(classes=(False, True), size=SIZE).clone()
    assert known.predict_proba_one({}) == {False: 0.5, True: 0.5}


def test_keys_and_values_that_only_river_allows():
    Kind = enum.Enum("Kind", "RED")
    moment = dt.datetime(2024, 3, 5, 7, 30)
    row = {
        None: moment,
        frozenset("ba"): moment.date(),
        Kind.RED: moment.time(),
        (1, None): Kind.RED,
    }
    row |= {"wait": dt.timedelta(minutes=1), "when": np.datetime64(moment, "ns"), "gap": pd.NaT}
    day = ["weekday 1", "month 3"]
    plain = {"None": ["hour 7", *day], ("a", "b"): day, "Kind.RED": "hour 7", (1, "None"): "RED"}
    plain |= {"wait": 60, "when": ["hour 7", *day]}
    model, expected = EGRegressor(0.01, size=SIZE), EGRegressor(0.01, size=SIZE)
    model.learn_one(row, 1)
    expected.learner.learn(plain, 1)
    np.testing.assert_array_equal(model.learner.coef, expected.learner.coef)


@pytest.mark.parametrize("value", [object(), float("inf")])
def test_a_bad_value_is_named_and_changes_nothing(value):
    model = EGClassifier(size=SIZE)
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match="'odd'"):
        model.learn_one({"day": dt.date(2024, 1, 1), "odd": value}, "new")
    assert pickle.dumps(model) == before


def test_a_changed_setting_is_honoured_or_refused():
    model = EGRegressor(0.1, size=SIZE)
    model.learn_one({"a": 1}, 1)
    model.mutate({"step_size": 0.2})
    assert model.learner.step_size == 0.2
    copy = model.clone({"step_size": 0.3}, include_attributes=True)
    assert (copy.learner.step_size, model.learner.step_size) == (0.3, 0.2)
    assert copy.predict_one({"a": 1}) == model.predict_one({"a": 1}) > 0
    with pytest.raises(AttributeError, match="l2"):
        model.l2 = 0.1
    with pytest.raises(AttributeError, match="l2"):
        model.clone({"l2": 0.1}, include_attributes=True)


def test_late_labels_by_the_clock():
    start, rng = dt.datetime(2024, 1, 1), np.random.default_rng(0)
    moments = [start + dt.timedelta(minutes=30 * i) for i in range(3000)]
    stream = [({"moment": t}, 10 * (8 <= t.hour < 18) + rng.normal()) for t in moments]
    delay = {"moment": "moment", "delay": dt.timedelta(hours=6)}
    assert evaluate.progressive_val_score(stream, EGRegressor(), metrics.R2(), **delay).get() > 0.8


@pytest.mark.parametrize("delay", [None, 20])
def test_raw_rows_keep_up_with_rivers_scaled_model(delay):
    def area(model):
        data = datasets.Phishing()
        return evaluate.progressive_val_score(data, model, metrics.ROCAUC(), delay=delay).get()

    assert (
        area(EGClassifier())
        > area(preprocessing.StandardScaler() | linear_model.LogisticRegression()) - 0.02
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: preprocessing.StandardScaler() | model,
        lambda model: preprocessing.FeatureHasher(seed=0) | model,
        lambda model: ensemble.BaggingClassifier(model, n_models=2, seed=0),
        multiclass.OneVsRestClassifier,
    ],
)
def test_pipelines_and_wrappers(wrap):
    model, data = wrap(EGClassifier(size=SIZE)), datasets.ImageSegments().take(600)
    assert evaluate.progressive_val_score(data, model, metrics.Accuracy()).get() > 0.55


def test_a_pipeline_passes_on_mini_batches_and_tuple_keys():
    model = compose.Select("x") | preprocessing.StandardScaler() | EGRegressor(size=SIZE)
    frame = FRAME.rename(columns={7: "x"})
    for _ in range(5):
        model.learn_many(frame, 3 * FRAME[7])
    np.testing.assert_allclose(model.predict_many(frame), 3 * FRAME[7], atol=0.2)

    model = feature_extraction.BagOfWords(ngram_range=(2, 2)) | EGClassifier(size=SIZE)
    for text, label in [("dog bites man", False), ("man bites dog", True)] * 10:
        model.learn_one(text, label)
    assert [model.predict_one(text) for text in ("man bites", "dog bites")] == [True, False]


@pytest.mark.slow
def test_without_river_the_import_names_the_extra():
    code = "import sys; sys.modules['river'] = None; import egd.river"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "exponentiated-gradient[river]" in result.stderr


def test_text_is_split_into_words():
    model = EGClassifier(size=SIZE, text=("message",)).clone()
    for message, label in [("Cheap pills, today!", "spam"), ("Lunch today?", "ham")] * 10:
        model.learn_one({"message": message}, label)
    predictions = [model.predict_one({"message": text}) for text in ("cheap watches", "my LUNCH")]
    assert predictions == ["spam", "ham"]


def test_the_average_is_the_learners_and_can_be_changed():
    model, learner = EGRegressor(size=SIZE), egd.LinearRegressor(egd.Hashed(SIZE))
    assert model.average == model.learner.average == "auto"
    y = FRAME[7] * np.arange(80)
    model.learn_many(FRAME, y)
    learner.learn_many(FRAME, y)
    for average in "auto", True, False:
        model.mutate({"average": average})
        learner.average = average
        copy = model.clone(include_attributes=True)
        np.testing.assert_array_equal(copy.predict_many(FRAME), learner.predict_many(FRAME))


def test_late_classes_are_sorted():
    model = EGClassifier(size=SIZE)
    for label in [1, 0] * 10:
        model.learn_one({"x": label}, label)
    assert list(model.predict_proba_one({"x": 1})) == [0, 1]
    assert model.predict_proba_many(pd.DataFrame({"x": [1]})).iloc[0, 1] > 0.5


@BOTH
def test_a_target_in_another_order_is_refused(cls, y):
    with pytest.raises(ValueError, match="index of y"):
        cls(size=SIZE).learn_many(FRAME, y.sort_index())


def test_a_decimal_is_a_target_and_a_weight():
    model, plain = EGRegressor(size=SIZE), EGRegressor(size=SIZE)
    model.learn_one({"a": 1}, Decimal("2.5"), w=Decimal(2))
    plain.learn_one({"a": 1}, 2.5, w=2.0)
    assert model.predict_one({"a": 1}) == plain.predict_one({"a": 1}) > 0
