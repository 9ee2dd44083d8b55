"""Labelled input is read by its names."""

import copy
import pickle
import tracemalloc

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pytest
from pairs import assert_identical

import egd
from egd.features.arrays import as_matrix

pytestmark = pytest.mark.filterwarnings("error")

GD = pairs.updater("gd")
X = np.random.default_rng(0).random((20, 3))
Y = X @ [3, -2, 1]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TURNED = FRAME[["c", "a", "b"]]
BATCHES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "list of Series": lambda frame: [row for _, row in frame.iterrows()],
}


class First:
    n_features = 1

    def __call__(self, x):
        return egd.Sparse([0], [np.asarray(x)[0]])


FEATURES = {"count": 3, "tiles": egd.TileCoder([0, 0, 0], 1, tiles=2), "own": First()}


@pytest.mark.parametrize("form", BATCHES.values(), ids=BATCHES)
@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
def test_a_regressor_aligns_by_the_first_names_that_it_learned(features, form):
    model, twin = egd.LinearRegressor(features, GD), egd.LinearRegressor(features, GD)
    model.predict_many(form(TURNED))
    with pytest.raises(ValueError, match="y"):
        model.learn_many(form(TURNED), Y[1:])
    for frame in FRAME, TURNED:
        assert_identical(model.learn_many(form(frame), Y), twin.learn_many(X, Y))
    assert model.learn(TURNED.iloc[0], 1.0) == twin.learn(X[0], 1.0)
    assert model.predict(TURNED.iloc[1]) == model.predict(X[1]) == twin.predict(X[1])
    assert_identical(model.predict_many(form(TURNED)), twin.predict_many(X))


LEARNERS = {
    "regressor": (lambda: egd.LinearRegressor(3, GD), lambda m, x, _: m.learn(x, 1.0)),
    "classifier": (lambda: egd.LinearClassifier(3, GD), lambda m, x, _: m.learn(x, 1)),
    "network": (lambda: egd.Network((3, 2, 1), GD, seed=0), lambda m, x, _: m.learn(x, 1.0)),
    "td": (lambda: egd.TD(3, GD, lam=0), lambda m, x, y: m.learn(x, 1.0, y)),
    "horde": (lambda: egd.Horde(3, 2, GD, lam=0), lambda m, x, y: m.learn(x, [1, 2], y)),
    "sarsa": (lambda: egd.Sarsa(3, 2, GD, lam=0), lambda m, x, y: m.learn(x, 0, 1.0, y, 0)),
}


@pytest.mark.parametrize(
    "name",
    [n if n in ("regressor", "td") else pytest.param(n, marks=pytest.mark.slow) for n in LEARNERS],
)
def test_every_learner_keeps_names_from_one_series(name, tmp_path):
    make, learn = LEARNERS[name]
    model, twin = make(), make()
    for t, frame in enumerate([FRAME, TURNED, TURNED]):
        assert_identical(
            learn(model, frame.iloc[t], TURNED.iloc[t + 1]), learn(twin, X[t], X[t + 1])
        )
    model.save(tmp_path / "model.npz")
    copies = egd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)), copy.copy(model)
    for again in copies:
        predict = "predict_proba_many" if name == "classifier" else "predict_many"
        assert_identical(getattr(again, predict)(TURNED), getattr(twin, predict)(X))


@pytest.mark.parametrize("form", BATCHES.values(), ids=BATCHES)
def test_next_states_follow_the_states_from_the_first_call(form):
    td, twin, ended = egd.TD(3, GD, lam=0), egd.TD(3, GD, lam=0), np.arange(20) == 19
    expected = twin.learn_many(X, Y, np.roll(X, -1, axis=0), terminated=ended)
    errors = td.learn_many(form(FRAME), Y, form(TURNED.shift(-1)), terminated=ended)
    assert_identical(errors, expected)
    assert_identical(td.predict_many(form(TURNED)), twin.predict_many(X))


@pytest.mark.parametrize("names", [[30, 10, 20], pd.MultiIndex.from_product([["x"], [1, 2, 3]])])
def test_names_need_not_be_strings(names, tmp_path):
    model, frame = egd.LinearRegressor(3, GD), FRAME.set_axis(names, axis=1)
    model.learn_many(frame, Y)
    model.save(tmp_path / "model.npz")
    loaded = egd.load(tmp_path / "model.npz")
    assert_identical(loaded.predict_many(frame.iloc[:, ::-1]), model.predict_many(X))


def test_other_names_are_read_by_position_with_a_warning_at_the_callers_line():
    model = egd.LinearRegressor(3, GD)
    model.learn_many(pd.DataFrame(X), Y)  # positions, which real names replace
    model.learn_many(FRAME, Y)
    with pytest.warns(UserWarning, match=r"lacks \['a'\] and has \['z'\]") as caught:
        assert_identical(
            model.predict_many(FRAME.rename(columns={"a": "z"})), model.predict_many(X)
        )
    assert caught[0].filename == __file__
    model.predict_many(FRAME.rename(columns={"a": "z"}))  # once is enough
    with pytest.raises(ValueError, match="shape"):
        model.predict_many(FRAME[["a", "b"]])


@pytest.mark.parametrize("index", [range(9), pd.date_range("2020", periods=9)])
def test_a_sliding_window_has_no_names(index):
    series = pd.Series(Y[:9], index)
    model, twin = egd.LinearRegressor(3, GD), egd.LinearRegressor(3, GD)
    for t in range(6):
        assert model.learn(series.iloc[t : t + 3], 1.0) == twin.learn(Y[t : t + 3], 1.0)


@pytest.mark.parametrize("dtype", [bool, "boolean", "Int64", "Float32", "int64[pyarrow]"])
def test_a_bool_or_nullable_column_makes_no_python_objects(dtype):
    frame = pd.DataFrame(np.ones((5000, 10))).astype({3: dtype})
    as_matrix(frame, "X", 10)
    tracemalloc.start()
    try:
        matrix = as_matrix(frame, "X", 10)
        assert tracemalloc.get_traced_memory()[1] < 3 * matrix.nbytes
    finally:
        tracemalloc.stop()
    assert_identical(matrix, np.ones((5000, 10)))


@pytest.mark.parametrize("index", [range(20), pd.MultiIndex.from_product([range(10), [*"ab"]])])
def test_a_target_whose_index_is_in_another_order_is_refused(index):
    frame, y = FRAME.set_axis(index), pd.Series(Y, index)
    model = egd.LinearRegressor(3, GD)
    for learn in model.learn_many, model.fit:
        with pairs.unchanged(model), pytest.raises(ValueError, match=r"index of y.*y\.loc"):
            learn(frame, y[::-1])
    wanted = egd.LinearRegressor(3, GD).learn_many(X, Y)
    for target in y, pd.Series(Y, range(5, 25)):  # other labels say nothing of the order
        assert_identical(egd.LinearRegressor(3, GD).learn_many(frame, target), wanted)


def test_a_gap_in_a_nullable_column_is_refused_by_its_row():
    frame = FRAME.astype({"b": "Float64"})
    frame.loc[4, "b"] = pd.NA
    with pytest.raises(ValueError, match="row 4"):
        egd.LinearRegressor(3, GD).learn_many(frame, Y)


@pytest.mark.slow
@pytest.mark.parametrize("horde", [False, True])
def test_several_targets_are_aligned_too(horde):
    model = egd.Horde(3, 3, GD, lam=0) if horde else egd.Network((3, 2, 3), GD, seed=0)
    twin, batch, one = copy.deepcopy(model), [X] * horde, [X[1]] * horde
    assert_identical(model.learn_many(X, FRAME, *batch), twin.learn_many(X, X, *batch))
    model = pickle.loads(pickle.dumps(model))
    assert_identical(model.learn_many(X, TURNED, *batch), twin.learn_many(X, X, *batch))
    assert_identical(model.learn(X[0], TURNED.iloc[0], *one), twin.learn(X[0], X[0], *one))
