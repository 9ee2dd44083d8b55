import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import egd
from egd.sklearn import EGClassifier, EGRegressor, TileEncoder

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)) * (RNG.random((300, 4)) < 0.7)
Y = X @ [2, -1, 0, 0] + 3 + RNG.normal(size=300)
LABELS = np.array(["low", "middle", "top"])[np.digitize(Y, [2, 4])]
BOTH = pytest.mark.parametrize(("cls", "y"), [(EGRegressor, Y), (EGClassifier, LABELS)])


def expected_failures(estimator):
    """The two that scikit-learn declares for SGDRegressor and SGDClassifier."""
    reason = "one weighted step is not the same as several steps"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason)


@estimator_checks.parametrize_with_checks(
    [EGRegressor(), EGClassifier(), TileEncoder(), TileEncoder(joint=False, offsets="random")],
    expected_failed_checks=expected_failures,
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        *(EGRegressor(loss=loss) for loss in ("huber", "quantile", "poisson")),
        EGRegressor(l1=1e-3, l2=1e-3),
        EGClassifier(l1=1e-3, l2=1e-3),
    ],
    ids=repr,
)
def test_the_checks_with_other_losses_and_penalties(estimator):
    estimator_checks.check_estimator(estimator, expected_failed_checks=expected_failures(estimator))


@pytest.mark.parametrize("cls", [EGRegressor, EGClassifier, TileEncoder])
def test_feature_names(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls())


def test_output_feature_names():
    estimator_checks.check_transformer_get_feature_names_out_pandas("TileEncoder", TileEncoder())


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_numeric_step_size_is_the_textbook_rule(fit_intercept):
    inputs = np.column_stack([X, np.full(300, fit_intercept)])
    weight = np.linspace(0, 2, 300)
    plus, minus = np.full((2, 5), 0.5)
    for x, y, w in [*zip(inputs, Y, weight, strict=True)] * 2:
        factor = np.exp(0.01 * w * (y - x @ (plus - minus)) * x)
        plus, minus = plus * factor, minus / factor
    model = EGRegressor(0.01, magnitude=0.5, fit_intercept=fit_intercept)
    model.set_params(max_iter=2, tol=None, shuffle=False).fit(X, Y, sample_weight=weight)
    np.testing.assert_allclose([*model.coef_, *model.intercept_], plus - minus, rtol=1e-9)


@pytest.mark.parametrize("y", [LABELS, LABELS == "top"])
def test_partial_fit_is_the_online_learner(y):
    model, learner = EGClassifier(), egd.LinearClassifier(4, classes=np.unique(y))
    for rows in np.split(np.arange(300), [1, 100]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], np.unique(y))))
    learner.learn_many(X, y)
    np.testing.assert_allclose(model.predict_proba(X), learner.predict_proba_many(X), atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), learner.predict_many(X))


@BOTH
def test_partial_fit_goes_on_from_the_fitted_weights(cls, y):
    model = cls(random_state=0).fit(X, y)
    coef = model.coef_
    model.partial_fit(X[:1], y[:1], sample_weight=[0])
    np.testing.assert_allclose(model.coef_, coef, atol=1e-9)


def test_a_step_size_can_be_scheduled():
    model = EGRegressor(0.01).partial_fit(X, Y)
    coef = model.coef_
    np.testing.assert_allclose(model.set_params(step_size=0).partial_fit(X, Y).coef_, coef)


@BOTH
def test_warm_start_adds_epochs(cls, y):
    settings = {"step_size": 0.01, "tol": None, "shuffle": False}
    twice = cls(max_iter=1, warm_start=True, **settings).fit(X, y).fit(X, y)
    np.testing.assert_array_equal(twice.coef_, cls(max_iter=2, **settings).fit(X, y).coef_)


@BOTH
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
def test_other_forms_of_input_give_the_same_model(cls, y, form):
    expected = cls(random_state=0).fit(X, y).coef_
    np.testing.assert_allclose(cls(random_state=0).fit(form(X), y).coef_, expected, atol=1e-7)


@BOTH
def test_rows_without_weight_are_left_out(cls, y):
    weighted = cls(random_state=0).fit(X, y, sample_weight=1000.0 * (np.arange(300) < 200))
    np.testing.assert_allclose(weighted.coef_, cls(random_state=0).fit(X[:200], y[:200]).coef_)


def test_weights_lead_to_the_weighted_optimum():
    weight = np.where(Y > 5, 20, 1)
    model = EGRegressor(random_state=0).fit(X, Y, weight)
    exact = LinearRegression().fit(X, Y, weight)
    assert model.score(X, Y, weight) > exact.score(X, Y, weight) - 0.02
    assert LinearRegression().fit(X, Y).score(X, Y, weight) < exact.score(X, Y, weight) - 0.05


@pytest.mark.parametrize("class_weight", [None, "balanced", {True: 5}])
def test_probabilities_approach_logistic_regressions(class_weight):
    model = EGClassifier(class_weight=class_weight, random_state=0).fit(X, Y > 5)
    exact = LogisticRegression(C=1e6, class_weight=class_weight).fit(X, Y > 5)
    assert np.abs(model.predict_proba(X) - exact.predict_proba(X)).mean() < 0.025


COUNTS = RNG.poisson(np.exp(Y / 4))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "exact", "y"),
    [
        ({"l2": 0.5}, linear_model.Ridge(0.5 * 300), Y),
        ({"l1": 0.2}, linear_model.Lasso(0.2), Y),
        ({"loss": "huber"}, linear_model.HuberRegressor(), Y + 100 * (np.arange(300) % 20 == 0)),
        ({"loss": "quantile", "quantile": 0.9}, QuantileRegressor(quantile=0.9, alpha=0), Y),
        ({"loss": "poisson"}, linear_model.PoissonRegressor(alpha=0), COUNTS),
    ],
    ids=["ridge", "lasso", "huber", "quantile", "poisson"],
)
def test_fit_approaches_the_batch_solution(settings, exact, y):
    model = EGRegressor(random_state=0, **settings).fit(X, y)
    assert np.abs(model.predict(X) - exact.fit(X, y).predict(X)).mean() < 0.1
    np.testing.assert_array_equal(model.coef_ == 0, exact.coef_ == 0)


def test_a_fitted_quantile_covers_its_share_of_the_weight():
    weight = np.where(Y > 3, 3, 1)
    model = EGRegressor(loss="quantile", quantile=0.9, random_state=0).fit(X, Y, weight)
    covered = model.learner_.predict_many(X) >= Y
    assert np.average(covered, weights=weight) == pytest.approx(0.9, abs=0.01)


@pytest.mark.slow
def test_a_penalty_approaches_logistic_regressions():
    model = EGClassifier(l2=0.1, random_state=0).fit(X, LABELS)
    exact = LogisticRegression(C=1 / (0.1 * 300)).fit(X, LABELS)
    assert np.abs(model.predict_proba(X) - exact.predict_proba(X)).mean() < 0.01


def test_partial_fit_recalls_a_weighted_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(40_000) < 0.01
    x = rng.normal(size=(len(y), 5)) + np.outer(y, [1.5, 0, 0, 0, 0])
    model = EGClassifier(class_weight={True: 100})
    for rows in np.split(np.arange(20_000), 20):
        model.partial_fit(x[rows], y[rows], classes=[False, True])
    right = (model.predict(x) == y)[20_000:]
    # The best rule gets 0.77 of each class.
    assert right[y[20_000:]].mean() > 0.65 and right[~y[20_000:]].mean() > 0.65


@BOTH
def test_the_stopping_rule(cls, y):
    assert cls(0.01, tol=1e9, n_iter_no_change=3).fit(X, y).n_iter_ == 4
    assert cls(tol=1e9, n_iter_no_change=3).fit(X, y).n_iter_ == 1
    for step_size in "auto", 0.01:
        assert cls(step_size, tol=None, max_iter=12).fit(X, y).n_iter_ == 12
        with pytest.warns(ConvergenceWarning, match="max_iter=2"):
            cls(step_size, max_iter=2, n_iter_no_change=5).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step_size", ["auto", "adagrad"])
def test_fit_is_the_learners(step_size):
    weight = np.linspace(0, 2, 300)
    model = EGRegressor(step_size).fit(X, Y, weight)
    learner = egd.LinearRegressor(4, egd.EG(step_size)).fit(X, Y, weight)
    np.testing.assert_array_equal(model.predict(50 * X), learner.predict_many(50 * X))
    np.testing.assert_allclose(model.coef_, learner.coef, rtol=1e-12)
    model = EGClassifier(step_size).fit(X, LABELS)
    learner = egd.LinearClassifier(4, egd.EG(step_size), classes=None).fit(X, LABELS)
    np.testing.assert_allclose(model.predict_proba(X), learner.predict_proba_many(X), atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_partial_fit_predicts_with_the_average_that_is_asked_for():
    model, found = EGRegressor(), []
    learner = egd.LinearRegressor(4)
    for rows, average in zip(np.split(np.arange(300), 3), ["auto", True, False], strict=True):
        y = X[rows, 0] * rows / 10
        model.set_params(average=average).partial_fit(X[rows], y)
        learner.learn_many(X[rows], y)
        learner.average = average
        found.append(model.learner_.average)
        np.testing.assert_array_equal(model.predict(X), learner.predict_many(X))
    assert found == ["auto", True, False]


def test_the_stopping_rule_ignores_the_scale_of_y():
    small, large = (EGRegressor(random_state=0).fit(X, Y * scale) for scale in (2**-20, 2**20))
    assert small.n_iter_ == large.n_iter_


def test_divergence_is_an_error_and_not_a_model():
    model = EGRegressor(step_size=100.0)
    with pytest.raises(egd.DivergenceError):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    "setting",
    [
        {"step_size": -1},
        {"magnitude": 0},
        {"max_iter": 0},
        {"loss": "hinge"},
        {"loss": "poisson"},
        {"quantile": 2, "loss": "quantile"},
        {"l1": -1},
        {"l2": np.nan},
        {"tol": np.nan},
        {"n_iter_no_change": 0},
        {"average": "yes"},
        {"shuffle": "no"},
        {"features": "trees"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        EGRegressor(**setting).fit(X, Y)


def test_a_bad_batch_changes_nothing():
    model = EGClassifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, LABELS)
    before = pickle.dumps(model.partial_fit(X, LABELS, classes=np.unique(LABELS)))
    with pytest.raises(ValueError, match="'other' in row 1"):
        model.partial_fit(X[:2], ["low", "other"])
    with pytest.raises(ValueError, match="classes must stay"):
        model.partial_fit(X, LABELS, classes=["low", "top"])
    with pytest.raises(ValueError, match="sample_weight"):
        model.partial_fit(X, LABELS, sample_weight=-np.ones(300))
    expected = pickle.loads(before).partial_fit(X, LABELS).coef_
    np.testing.assert_array_equal(model.partial_fit(X, LABELS).coef_, expected)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
@pytest.mark.slow
def test_defaults_keep_up_with_standardised_sgd(name):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    ours, sgd = (EGRegressor, SGDRegressor) if name == "diabetes" else (EGClassifier, SGDClassifier)

    def score(*steps):
        folds = KFold(5, shuffle=True, random_state=0)
        return cross_val_score(make_pipeline(*steps), *data, cv=folds).mean()

    target = score(StandardScaler(), sgd(max_iter=5000, random_state=0)) - 0.02
    assert score(ours(random_state=0)) >= target
    assert score(StandardScaler(), ours(random_state=0)) >= target


@pytest.mark.slow
def test_tiles_let_a_parallel_search_fit_a_curve():
    x = np.random.default_rng(0).uniform(-3, 3, (400, 1))
    pipeline = make_pipeline(TileEncoder(), EGRegressor(random_state=0))
    search = GridSearchCV(pipeline, {"tileencoder__tiles": [1, 16]}, n_jobs=2, cv=3)
    search.fit(x, np.sin(3 * x[:, 0]))
    assert search.best_params_ == {"tileencoder__tiles": 16}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("size", [None, 5])
def test_the_encoder_counts_the_coders_indices(size):
    settings = {"tiles": [3, 4], "tilings": 4, "wrap": [True, False], "size": size}
    coder = egd.TileCoder([-1, -1], X[:, :2].max(axis=0), **settings)
    expected = [np.bincount(coder(x), minlength=coder.n_features) for x in X[:, :2]]
    coded = TileEncoder(low=-1, **settings).fit_transform(X[:, :2])
    np.testing.assert_array_equal(coded.toarray(), expected)


def test_columns_can_be_tiled_apart():
    parts = [TileEncoder(tiles=n).fit_transform(X[:, [n - 1]]).toarray() for n in (1, 2, 3, 4)]
    coded = TileEncoder(tiles=[1, 2, 3, 4], joint=False).fit_transform(X)
    np.testing.assert_array_equal(coded.toarray(), np.hstack(parts))


def test_only_large_tables_are_hashed_and_constant_columns_are_fine():
    assert TileEncoder().fit_transform(np.full((2, 4), 1e20)).shape == (2, 8 * 9**4)
    assert TileEncoder().fit_transform(np.zeros((2, 50))).shape == (2, 2**16)
    with pytest.raises(ValueError, match="low must be one value"):
        TileEncoder(low=[0, 0]).fit(X)


@pytest.mark.slow
def test_without_scikit_learn_the_import_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import egd.sklearn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "exponentiated-gradient[sklearn]" in result.stderr
