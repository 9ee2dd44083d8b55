"""What every supervised learner does at the door, and on two cores."""

import sys
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pairs import assert_identical, needs_jit, unchanged

import egd
from egd import _threads

LEARNERS = {
    "regressor": lambda: egd.LinearRegressor(3),
    "classifier": lambda: egd.LinearClassifier(3),
    "penalty": lambda: egd.LinearRegressor(3, l1=0.1),
    "numeric": lambda: egd.LinearRegressor(3, egd.GD(0.01)),
    "network": lambda: egd.Network((3, 2, 1), seed=0),
}
every_learner = pytest.mark.parametrize("build", LEARNERS.values(), ids=LEARNERS)


def examples(rows):
    """The columns are useful, useless and constant."""
    X = np.random.default_rng(0).normal(size=(rows, 3)) * [1, 1, 0]
    return X, 1 * (X[:, 0] > 0)


@every_learner
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_a_cell_that_is_not_finite_is_refused_in_any_column(build, column, cell):
    X, y = examples(50_000)  # so many that they are learned before they are checked
    (model := build()).learn_many(X[:3000], y[:3000])
    X[-1, column] = cell
    with unchanged(model):
        for start in 0, -10:
            for call in model.learn_many, lambda X, _: model.predict_many(X):
                with pytest.raises(ValueError, match=r"X must be finite.* in row \d*9$"):
                    call(X[start:], y[start:])
        for weight in 0.0, 1.0:
            with pytest.raises(ValueError, match="x must be finite"):
                model.learn(X[-1], 1, sample_weight=weight)
        with pytest.raises(ValueError, match="x must be finite"):
            model.predict(X[-1])


@every_learner
@pytest.mark.parametrize("method", ["learn_many", "fit"])
def test_a_target_whose_index_is_in_another_order_is_refused(build, method):
    X, y = examples(20)
    X, y, learn = pd.DataFrame(X), pd.Series(y), getattr(model := build(), method)
    with unchanged(model):
        with pytest.raises(ValueError, match=r"index of y .* another order"):
            learn(X, y[::-1])
        with pytest.raises(ValueError, match=r"index of sample_weight .* another order"):
            learn(X, y, sample_weight=y[::-1] + 1)
    learn(X[::-1], y[::-1]), learn(X, y.set_axis(y.index + 100))


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, pa.array])
def test_a_decimal_is_a_target(form):
    X, y = examples(4)[0], [Decimal("1.25"), Decimal("-3.50"), Decimal("0.00"), Decimal("7.75")]
    plain, exact = egd.LinearRegressor(3), egd.LinearRegressor(3)
    assert_identical(exact.learn_many(X, form(y)), plain.learn_many(X, np.array(y, float)))
    assert exact.learn(X[0], y[0], sample_weight=y[0]) == plain.learn(
        X[0], 1.25, sample_weight=1.25
    )
    assert_identical(exact.coef, plain.coef)


@pytest.mark.parametrize("model", [egd.LinearRegressor(3), egd.LinearClassifier(3, classes=None)])
def test_a_gap_in_arrows_categories_is_no_target(model):
    with unchanged(model), pytest.raises(ValueError, match=r"^y .*row 1"):
        model.learn_many(np.eye(3), pa.chunked_array([pa.array([1, None, 2]).dictionary_encode()]))


def test_a_dict_passes_through_few_files():
    model, files = egd.LinearRegressor(egd.Hashed()), set()
    for t in range(50):
        model.learn({"x": t, "kind": "a"}, 1.0)
    sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
    try:
        model.learn({"x": 0.5, "kind": "a"}, 1.0)
    finally:
        sys.setprofile(None)
    assert 0 < len(files - {__file__}) <= 10


@needs_jit
def test_two_cores_give_the_bits_of_one_and_leave_no_thread(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=12_000), "kind": rng.choice(list("abc"), 12_000)})
    y, coder, found = np.sin(frame["x"]), egd.RandomTiles(frame[:500]), []
    start, started, before = threading.Thread.start, [], threading.active_count()
    monkeypatch.setattr(threading.Thread, "start", lambda it: started.append(it.name) or start(it))
    for enabled in False, True:
        monkeypatch.setattr(_threads, "enabled", lambda enabled=enabled: enabled)
        model = egd.LinearRegressor(coder)
        found.append([model.learn_many(frame, y), model.predict_many(frame)])
        assert len(started) >= 2 if enabled else not started
    assert_identical(*found)
    assert threading.active_count() == before
