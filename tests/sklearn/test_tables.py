"""The estimators on raw tables, with several outputs, and on data that is easy to overfit."""

import copy
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import PartialDependenceDisplay, partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import egd
from egd.sklearn import EGClassifier, EGRegressor

RNG = np.random.default_rng(0)
FULL = pd.DataFrame(
    {"city": RNG.choice(["Oslo", "Rome", "Lima"], 600), "year": RNG.uniform(1990, 2020, 600)}
)
Y = 20 * (FULL["city"] == "Rome") + FULL["year"] - 2005 + RNG.normal(size=600)
FRAME = FULL.mask(RNG.random(FULL.shape) < 0.03)
DATED = FULL.assign(city=pd.Timestamp("2020"))
BOTH = pytest.mark.parametrize(("cls", "y"), [(EGRegressor, Y), (EGClassifier, Y > 5)])
X = RNG.normal(size=(600, 4))


@pytest.mark.slow
@BOTH
def test_a_search_over_a_pipeline_takes_a_raw_frame(cls, y):
    pipeline = make_pipeline(cls(tol=0.01, n_iter_no_change=2, random_state=0))
    key, coders = f"{pipeline.steps[0][0]}__features", [egd.Hashed(1), egd.Hashed(1000)]
    search = GridSearchCV(pipeline, {key: coders}, cv=2, error_score="raise").fit(FRAME, y)
    assert search.best_params_[key] is coders[1]
    assert search.score(FULL, y) > 0.95
    assert list(search.feature_names_in_) == ["city", "year"]


@pytest.mark.slow
@BOTH
def test_a_fitted_model_serves_any_container_as_its_learner_does(cls, y):
    model = cls(features=egd.Hashed(1000), tol=0.01, random_state=0).fit(FRAME, y)
    model = pickle.loads(pickle.dumps(model))
    expected = model.learner_.predict_many(FRAME)
    for rows in FRAME, FRAME[["year", "city"]], FRAME.to_dict("records"), pl.from_pandas(FRAME):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6)


def test_a_gap_stands_at_the_usual_value():
    model = EGRegressor(features=egd.Hashed(1000), random_state=0).fit(FULL.to_dict("records"), Y)
    rows = [{"city": "Rome", "year": 2015}, {"city": "Rome", "year": None}]
    assert model.predict(rows) == pytest.approx([30, 20], abs=2)
    model.intercept_ += 100
    assert model.predict(rows) == pytest.approx([130, 120], abs=2)


def test_partial_fit_on_raw_chunks_is_the_online_learner():
    model, learner = EGRegressor(features=egd.Hashed(1000)), egd.LinearRegressor(egd.Hashed(1000))
    model.partial_fit(FRAME[:100], Y[:100]).set_params(features=egd.Hashed(1000))
    model.partial_fit(FRAME[100:], Y[100:])
    learner.learn_many(FRAME, Y)
    np.testing.assert_allclose(model.predict(FRAME), learner.predict_many(FRAME), atol=1e-6)
    with pytest.raises(ValueError, match="no start for Hashed"):
        model.set_params(features=egd.Hashed(999)).partial_fit(FRAME, Y)
    np.testing.assert_allclose(model.predict(FRAME), learner.predict_many(FRAME), atol=1e-6)


def test_a_bad_raw_cell_is_named_by_its_own_row():
    with pytest.raises(ValueError, match="row 77"):
        bad = FULL.assign(year=np.where(np.arange(600) == 77, np.inf, 1))
        EGRegressor(features=egd.Hashed(1000)).fit(bad, Y)


@BOTH
@pytest.mark.parametrize(
    "table",
    [FULL, FRAME[["year"]], FULL.to_dict("records"), DATED, DATED[["city"]]],
    ids=["strings", "gaps", "dicts", "dates", "dates alone"],
)
def test_without_features_a_raw_table_is_pointed_to_them(cls, y, table):
    with pytest.raises((TypeError, ValueError), match=r"features=egd\.Hashed\(\)"):
        cls().fit(table, y)


@pytest.mark.slow
def test_select_from_model_needs_a_threshold_for_l1():
    model, y = EGRegressor(l1=0.05, random_state=0), X @ [10, 1, 0, 0]
    assert SelectFromModel(model).fit(X, y).get_support().sum() == 1
    assert SelectFromModel(model, threshold=1e-5).fit(X, y).get_support().sum() == 2


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 2000])
def test_l1_gives_exact_zeros_and_keeps_the_mean(shift):
    y = X @ [2, -1, 0, 0] + np.random.default_rng(1).normal(size=600)
    models = [EGRegressor(l1=0.2, random_state=seed).fit(X + shift, y) for seed in range(10)]
    assert np.mean([model.coef_[2:] == 0 for model in models]) >= 0.9
    assert max(abs(model.predict(X + shift).mean() - y.mean()) for model in models) < 0.1


def identifiers(rows=10_000, count=3000, seed=0):
    """Two one-hot columns, with a few rows for each identifier. Half of the rows are for a test."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(count, size=(2 * rows, 2)) + np.array([0, count])
    inputs = sparse.csr_array((np.ones(4 * rows), columns.ravel(), range(0, 4 * rows + 1, 2)))
    return inputs, inputs @ rng.normal(0, 2, 2 * count), rng


@pytest.mark.slow
def test_two_inputs_of_300_are_found_in_100_rows():
    inputs = np.random.default_rng(0).normal(size=(100, 300))
    model = EGRegressor().fit(inputs, 2 * inputs[:, 0] - inputs[:, 1])
    assert np.flatnonzero(np.abs(model.coef_) > 0.2).tolist() == [0, 1]


@pytest.mark.parametrize("step_size", ["auto", pytest.param("adagrad", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("seed", "scale", "shift"), [(0, 1, 0), (1, 0.5, 0), (2, 0.75, -2)])
def test_fit_stops_before_it_overfits(step_size, seed, scale, shift):
    inputs, scores, rng = identifiers(seed=seed)
    y = rng.logistic(size=20_000) < scale * scores + shift
    ours, theirs = (
        log_loss(y[10_000:], model.fit(inputs[:10_000], y[:10_000]).predict_proba(inputs[10_000:]))
        for model in (EGClassifier(step_size, random_state=0), LogisticRegression())
    )
    assert ours < 1.02 * theirs


@pytest.mark.slow
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_learner_has_the_shrunken_weights(fit_intercept):
    inputs, scores, rng = identifiers(1000, 600)
    y = np.digitize(scores / 2 + rng.logistic(size=2000), [0, 2])
    model = EGClassifier(fit_intercept=fit_intercept, average=False, random_state=0).fit(inputs, y)
    assert model.n_iter_ < 5
    assert model.intercept_.any() == fit_intercept
    np.testing.assert_allclose(model.learner_.coef, model.coef_, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("counts", [False, True])
def test_a_long_table_with_few_events_is_guarded_too(counts):
    """It has 125 rows for each weight, but under one event, and no input matters."""
    ratios = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(42_000, 15)), rng.random(42_000) < 0.005
        model = EGRegressor(loss="poisson") if counts else EGClassifier()
        model.set_params(random_state=0).fit(X[:2000], y[:2000])
        rates = model.predict(X[2000:]) if counts else model.predict_proba(X[2000:])[:, 1]
        constant = np.full(40_000, y[:2000].mean())
        ratios.append(log_loss(y[2000:], rates) / log_loss(y[2000:], constant))
    assert np.mean(ratios) < 1.03


def test_the_regressor_stops_too():
    inputs, scores, rng = identifiers(2000, 600)
    y = scores + rng.normal(0, 3, 4000)
    ours, longer, theirs = (
        model.fit(inputs[:2000], y[:2000]).score(inputs[2000:], y[2000:])
        for model in (
            EGRegressor(random_state=0),
            EGRegressor(tol=None, max_iter=30, random_state=0),
            Ridge(),
        )
    )
    assert ours > theirs - 0.03 > longer + 0.1


def test_a_small_wide_table_is_not_fitted_exactly():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1080, 60))
    y = inputs @ rng.normal(size=60) / 5 + rng.normal(size=1080)
    ours, longer = (
        EGRegressor(random_state=0, **settings).fit(inputs[:80], y[:80]).score(inputs[80:], y[80:])
        for settings in ({}, {"tol": None, "max_iter": 30})
    )
    assert ours > 0.15 > longer


@pytest.mark.slow
def test_twenty_rows_of_noise_are_not_fitted():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(10, 1020, 9))
    scores = [
        EGRegressor(random_state=0).fit(t[:20, 1:], t[:20, 0]).score(t[20:, 1:], t[20:, 0])
        for t in tables
    ]
    assert np.mean(scores) > -0.25  # least squares has about -0.85


@pytest.mark.slow
def test_with_a_penalty_and_no_tol_fit_reaches_the_batch_solution():
    inputs, scores, rng = identifiers(1000, 600)
    y = rng.logistic(size=2000) < scores
    ours = EGClassifier(l2=1 / 2000, tol=None, max_iter=200, random_state=0).fit(inputs, y)
    exact = LogisticRegression(tol=1e-8).fit(inputs, y)
    assert np.abs(ours.predict_proba(inputs) - exact.predict_proba(inputs)).mean() < 0.01


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_several_targets_each_have_their_own_scale(method):
    coef = np.array([[1e-3, 0, 0, 0], [0, 1e3, -1e3, 0]])
    y = pd.DataFrame(X @ coef.T + [1, 0])
    model = getattr(EGRegressor(random_state=0), method)(X, y)
    assert (model.coef_.shape, model.intercept_.shape) == ((2, 4), (2,))
    assert model.score(X, y) > 0.999
    np.testing.assert_allclose(model.predict(X), model.learner_.predict_many(X), atol=1e-6)
    with pytest.raises(ValueError, match="number of columns in y"):
        model.partial_fit(X, y[0])


@pytest.mark.slow
def test_several_quantiles_cover_their_shares_and_never_cross():
    y = X[:, 0] + np.random.default_rng(1).normal(size=600) * (3 + X[:, 1]).clip(0)
    model = EGRegressor(loss="quantile", quantile=[0.1, 0.5, 0.9], random_state=0).fit(X, y)
    assert (y[:, None] <= model.predict(X)).sum(0) == pytest.approx([60, 300, 540], abs=9)
    assert (np.diff(model.predict(30 * X)) >= 0).all()
    np.testing.assert_allclose(model.predict(30 * X), model.learner_.predict_many(30 * X))
    assert 0.03 < model.score(X, y) < 0.3
    with pytest.raises(ValueError, match="y must have one column"):
        model.fit(X, np.c_[y, y])


@BOTH
def test_a_hashed_model_pickles_small_and_goes_on(cls, y):
    model = cls(features=egd.Hashed(), max_iter=1, tol=None, random_state=0).fit(FRAME, y)
    model.coef_[..., 0] = 7.0  # an assignment that the learner has yet to take
    data = pickle.dumps(model)
    assert len(data) < model.coef_.nbytes / 20
    twins = pickle.loads(data), copy.deepcopy(model), copy.copy(model)
    for twin in twins:
        assert vars(twin).keys() == vars(model).keys()
        np.testing.assert_array_equal(twin.coef_, model.coef_, strict=True)
        assert twin.coef_.flags.writeable
    model.partial_fit(FRAME, y)
    for twin in twins[:2]:
        np.testing.assert_array_equal(twin.partial_fit(FRAME, y).coef_, model.coef_)


@pytest.mark.slow
def test_many_classes_of_hashed_features_need_no_table_of_weights():
    rows, y = [{"word": f"w{k % 30}"} for k in range(300)], np.arange(300) % 30
    EGClassifier(features=egd.Hashed(8), tol=None, max_iter=1).fit(rows, y).predict(rows)
    tracemalloc.start()
    model = EGClassifier(features=egd.Hashed(), tol=None, max_iter=2).fit(rows, y)
    assert model.score(rows, y) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.coef_.nbytes / 2


@pytest.mark.parametrize("form", ["array", "frame"])
def test_tiles_find_a_curve_that_partial_dependence_shows(form):
    y = np.abs(X[:, 0]) + 2 * (FULL["city"] == "Rome").to_numpy() * (form == "frame")
    table = X if form == "array" else FRAME.assign(x=X[:, 0])[["x", "city", "year"]]
    model = pickle.loads(pickle.dumps(EGRegressor(features="tiles").fit(table, y)))
    found = partial_dependence(model, table, [0], grid_resolution=9)
    curve = found["average"][0] - np.abs(found["grid_values"][0])
    assert np.ptp(curve) < 0.3
    if form == "frame":
        options = {"categorical_features": ["city"], "grid_resolution": 4}
        shown = PartialDependenceDisplay.from_estimator(
            model, table.dropna(), ["x", "city"], **options
        )
        lima, oslo, rome = shown.pd_results[1]["average"][0]
        assert [oslo - lima, rome - lima] == pytest.approx([0, 2], abs=0.2)


def test_tiles_are_drawn_by_fit_and_kept_by_partial_fit():
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    model = EGClassifier(features="tiles").partial_fit(X[:200], y[:200], np.unique(y))
    coder = model.learner_.features
    assert model.partial_fit(X[200:400], y[200:400]).learner_.features is coder
    assert model.fit(X[:400], y[:400]).learner_.features is not coder
    assert model.score(X[400:], y[400:]) > 0.85 and model.features == "tiles"
    with pytest.raises(ValueError, match="3 features"):
        model.predict(X[:, :3])


@pytest.mark.parametrize("step_size", ["auto", 1e-3])
@pytest.mark.parametrize("features", [None, egd.Hashed(64), "tiles"], ids=str)
def test_arrow_is_read_as_the_frame_that_it_was(step_size, features):
    frame = pd.DataFrame(X[:60, :2], np.arange(60)[::-1] ** 2, ["a", "b"])
    model = EGRegressor(step_size, features=features, max_iter=2, tol=None, random_state=0)
    expected = model.fit(frame, X[:60, 0]).predict(frame)
    for table in pa.RecordBatch.from_pandas(frame), pa.Table.from_pandas(frame):
        assert "__index_level_0__" in table.column_names
        np.testing.assert_array_equal(
            model.fit(table, pa.array(X[:60, 0])).predict(table), expected
        )
        assert list(model.feature_names_in_) == ["a", "b"]


def test_a_missing_label_in_arrow_is_refused():
    with pytest.raises(ValueError, match="no label in row 2"):
        EGClassifier().fit(X[:4], pa.array(["a", "b", None, "a"]).dictionary_encode())


@BOTH
@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_a_target_in_another_order_than_its_frame_is_refused(cls, y, name):
    given = {"y": y, "sample_weight": Y.abs()}
    given[name] = given[name][::-1]
    model = cls().fit(FULL[["year"]], y)
    for method in model.score, model.partial_fit, model.fit:
        with pytest.raises(ValueError, match=f"index of {name}"):
            method(FULL[["year"]], **given)


def test_decimals_are_numbers():
    y = [Decimal(float(value)) for value in Y]
    expected = EGRegressor().fit(X, Y.to_numpy(), 2.0).coef_
    for given, weight in (y, Decimal(2)), (pd.Series(y), [Decimal(2)] * 600):
        np.testing.assert_array_equal(EGRegressor().fit(X, given, weight).coef_, expected)


def test_tiles_take_gaps_in_a_matrix_and_point_its_strings_to_a_frame():
    gappy = np.where(X[:, :1] > 0, np.nan, X[:, :1])
    model = EGRegressor(features="tiles").fit(gappy, 5.0 * (X[:, 0] > 0))
    assert model.predict([[np.nan], [-1.0]]) == pytest.approx([5, 0], abs=0.2)
    with pytest.raises(ValueError, match="give a frame"):
        model.fit(FULL.to_numpy(), Y)
