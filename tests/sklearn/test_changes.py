"""What is assigned to an estimator takes effect, and labels and names keep their meaning."""

import copy
import enum

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse

import egd
from egd.sklearn import EGClassifier, EGRegressor, TileEncoder

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = X @ [2, -1, 0] + 3
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TARGETS = [(EGRegressor, Y), (EGClassifier, Y > 3), (EGClassifier, np.digitize(Y, [2, 4]))]
EVERY = pytest.mark.parametrize(("cls", "y"), TARGETS)
METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])
ONE_PASS = {"max_iter": 1, "tol": None, "shuffle": False, "warm_start": True}


def textbook(start, y, magnitude=0.5, intercept=1):
    """One pass of EG with the step size 0.01, from the weights and intercept in ``start``."""
    w = np.asarray(start, float)
    for x, target in zip(np.column_stack([X, np.full(len(X), intercept)]), y, strict=True):
        theta = 0.01 * (target - x @ w) * x
        w = w * np.cosh(theta) + np.hypot(w, 2 * magnitude) * np.sinh(theta)
    return w


def weights(model):
    return np.append(model.coef_, model.intercept_)


@METHODS
@pytest.mark.parametrize("when", ["before", "after", "in place"])
def test_learning_goes_on_from_assigned_weights(method, when):
    model = EGRegressor(0.01, magnitude=0.5, **ONE_PASS)
    if when != "before":
        model.fit(X, Y)
    if when == "in place":
        model.coef_[:], model.intercept_[0] = [1, 2, 3], -4
    else:
        model.coef_, model.intercept_ = [1, 2, 3], -4
    np.testing.assert_allclose(model.predict(X), X @ [1, 2, 3] - 4)
    getattr(model, method)(X, Y)
    np.testing.assert_allclose(weights(model), textbook([1, 2, 3, -4], Y))


@EVERY
@pytest.mark.parametrize("fresh", [False, True])
def test_the_automatic_step_size_takes_assigned_weights(cls, y, fresh):
    model = cls(random_state=0).fit(X, y)
    coef, intercept = model.coef_ + 1, model.intercept_ - 1
    if fresh:
        model = cls()
        model.classes_ = np.unique(y)
    model.coef_, model.intercept_ = coef.copy(), intercept.copy()
    model.partial_fit(X, y, sample_weight=0)
    np.testing.assert_allclose(weights(model), np.append(coef, intercept))


def test_what_the_learner_learned_directly_is_kept():
    model = EGRegressor(0.01, magnitude=0.5).partial_fit(X, Y)
    model.learner_.learn_many(X, Y)
    expected = [7, *model.learner_.weights.value[1:]]
    model.coef_[0] = 7
    np.testing.assert_allclose(weights(model.partial_fit(X, Y, sample_weight=0)), expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [("coef_", [1, 2]), ("coef_", [1, 2, np.nan]), ("intercept_", [0, 0]), ("intercept_", 1)],
)
def test_weights_that_cannot_be_used_are_refused(name, value):
    model = EGRegressor(0.01, fit_intercept=False).partial_fit(X, Y)
    before = model.learner_.weights.value
    setattr(model, name, value)
    with pytest.raises(ValueError, match=name):
        model.partial_fit(X, Y)
    np.testing.assert_array_equal(model.learner_.weights.value, before)


@METHODS
def test_a_new_magnitude_or_intercept_takes_effect(method):
    model = EGRegressor(0.01, magnitude=0.5, **ONE_PASS)
    learn = getattr(model, method)
    expected = textbook(weights(learn(X, Y)), Y, magnitude=2)
    model.set_params(magnitude=2)
    np.testing.assert_allclose(weights(learn(X, Y)), expected)
    for fit_intercept in False, True:
        expected = textbook([*expected[:3], 0], Y, 2, fit_intercept)
        model.set_params(fit_intercept=fit_intercept)
        np.testing.assert_allclose(weights(learn(X, Y)), expected)


@METHODS
@pytest.mark.parametrize("setting", [{"loss": "quantile", "quantile": 0.9}, {"l1": 0.1, "l2": 0.2}])
@pytest.mark.slow
def test_a_new_loss_or_penalty_takes_effect(method, setting):
    model = EGRegressor(0.01, magnitude=0.5, **ONE_PASS).fit(X, Y)
    learner = egd.LinearRegressor(3, egd.EG(0.01, magnitude=0.5), **setting)
    learner.weights.value = weights(model)
    learner.learn_many(X, Y)
    getattr(model.set_params(**setting), method)(X, Y)
    np.testing.assert_allclose(weights(model), learner.weights.value)


def test_a_change_of_link_needs_a_fresh_fit():
    model = EGRegressor(0.01).partial_fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="log link"):
        model.set_params(loss="poisson").partial_fit(X, np.abs(Y))
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("setting", [{"average": True}, {"max_iter": 7}, {"random_state": 1}])
def test_partial_fit_warns_of_a_setting_for_epochs(setting):
    model = EGRegressor(0.01).partial_fit(X, Y).set_params(**setting)
    with pytest.warns(UserWarning, match=next(iter(setting))):
        model.partial_fit(X, Y)


def test_a_pickle_of_the_first_release_goes_on():
    fitted = EGRegressor(0.01, magnitude=0.5).partial_fit(X, Y)
    newer = {"_used", "_published", "loss", "quantile", "l1", "l2"}
    state = {"coef_": fitted.coef_, "intercept_": fitted.intercept_} | vars(fitted)
    model = EGRegressor.__new__(EGRegressor)
    model.__setstate__({k: v for k, v in copy.deepcopy(state).items() if k not in newer})
    model.set_params(magnitude=2).partial_fit(X, Y)
    np.testing.assert_allclose(weights(model), textbook(weights(fitted), Y, magnitude=2))


class Colour(str, enum.Enum):  # noqa: UP042 (NumPy mangles this kind, and not StrEnum)
    RED = "red"
    BLUE = "blue"


@METHODS
@pytest.mark.parametrize(
    "pair",
    [
        list(Colour),
        list(enum.Enum("Plain", "ONE TWO")),
        [2**63 + 11, -1],
        [2**70 + 1, 2**70],
        [1, "one"],
        ["1", "2"],
    ],
)
def test_labels_keep_their_values(method, pair):
    x, y = [[-1.0], [1.0]] * 20, pair * 20
    classes = {"classes": pair} if method == "partial_fit" else {}
    model = getattr(EGClassifier(class_weight={pair[0]: 2}), method)(x, y, **classes)
    assert model.predict(x).tolist() == y
    assert model.score(x[:4], [*pair, pair[0], pair[0]]) == 0.75


def test_a_nullable_column_of_labels_keeps_its_values():
    y = pd.Series([2**60 + 1, 2**60 + 2] * 20, dtype="Int64")
    assert EGClassifier().fit([[-1], [1]] * 20, y).predict([[-1]]).tolist() == [2**60 + 1]


def test_balanced_classes_count_the_sample_weights():
    y, weight = Y > 4, np.where(Y > 4, 0.1, 1.0) * np.linspace(1, 2, len(Y))
    totals = np.array([weight[~y].sum(), weight[y].sum()])
    by_hand = weight * (weight.sum() / (2 * totals))[y.astype(int)]
    balanced = EGClassifier(0.01, class_weight="balanced", **ONE_PASS).fit(X, y, weight)
    expected = EGClassifier(0.01, **ONE_PASS).fit(X, y, by_hand)
    np.testing.assert_allclose(weights(balanced), weights(expected))


@pytest.mark.parametrize("class_weight", ["even", {"yes": 2}, {True: -1}, {True: np.nan}])
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        EGClassifier(class_weight=class_weight).fit(X, Y > 3)


@EVERY
def test_columns_in_another_order_are_refused(cls, y):
    model = cls(**ONE_PASS).fit(FRAME, y)
    for call in model.fit, model.partial_fit, model.score:
        with pytest.raises(ValueError, match="same order"):
            call(FRAME[["b", "a", "c"]], y)


def test_values_for_each_column_are_read_by_name():
    model = EGRegressor(0.01).partial_fit(FRAME, Y)
    model.coef_, model.intercept_ = pd.Series({"c": 3, "a": 1, "b": 2}), 0
    np.testing.assert_allclose(model.predict(FRAME), X @ [1, 2, 3])
    np.testing.assert_allclose(model.partial_fit(FRAME, Y, sample_weight=0).coef_, [1, 2, 3])

    named = TileEncoder(FRAME.min()[::-1], tiles={"c": 4, "a": 2, "b": 3}).fit_transform(FRAME)
    assert (named != TileEncoder(tiles=[2, 3, 4]).fit_transform(X)).nnz == 0
    with pytest.raises(ValueError, match=r"high has no value for the columns \['c'\]"):
        TileEncoder(high={"a": 9, "b": 9}).fit(FRAME)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_index_out_of_range_is_refused(form):
    model, bad = EGRegressor(**ONE_PASS).fit(X, Y), sparse.csr_matrix(X).asformat(form)
    (bad.row if form == "coo" else bad.indices)[5] = 10**9
    for call in model.fit, model.partial_fit, model.score:
        with pytest.raises((IndexError, ValueError), match="ind"):
            call(bad, Y)


def test_the_encoder_gives_dense_output_when_asked():
    encoder = TileEncoder(tiles=2, tilings=2)
    expected = encoder.fit_transform(FRAME).toarray()
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_array_equal(encoder.transform(FRAME).to_numpy(), expected)
    frame = copy.copy(encoder).set_output(transform="pandas").transform(FRAME[5:])
    assert frame.index[0] == 5 and frame.columns[0] == "tileencoder0"
    dense = encoder.set_params(sparse_output=False).transform(FRAME)
    assert isinstance(dense, np.ndarray) and np.array_equal(dense, expected)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_the_encoder_follows_the_sparse_interface():
    for interface, cls in ("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix):
        with sklearn.config_context(sparse_interface=interface):
            assert type(TileEncoder().fit_transform(X)) is cls
