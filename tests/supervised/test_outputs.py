"""Several outputs, quantiles and classes in one table, which grows with what it has seen."""

import copy
import io
import pickle

import numpy as np
import pytest
import scipy.sparse
from pairs import assert_close, assert_identical, unchanged, updater

import egd
from egd import _checks, _state

slow = pytest.mark.slow


def stream(rows=300):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 4))
    return X, X[:, :3] * [1, 1e6, 1e-6] + rng.normal(0, 0.2, (rows, 3)) * [1, 1e6, 1e-6]


def texts(rows=900, classes=12):
    """Each text has a word of its class, a word that is new, and a common one."""
    labels = np.random.default_rng(0).integers(classes, size=rows)
    return [{"w": [f"c{c}", f"new{t}", f"any{t % 5}"]} for t, c in enumerate(labels)], labels


@pytest.mark.parametrize(
    ("rule", "loss"),
    [
        (egd.EG(), "squared"),
        (egd.GD(0.1), "squared"),
        pytest.param(egd.GD(0.1), "huber", marks=slow),
        pytest.param(egd.EG("adagrad"), "quantile", marks=slow),
    ],
    ids=repr,
)
def test_each_output_learns_as_a_model_of_its_own(rule, loss):
    X, Y = stream()
    model, looped = (egd.LinearRegressor(4, rule, loss=loss, outputs=3) for _ in range(2))
    found = model.learn_many(X, Y)
    assert_close([looped.learn(x, y) for x, y in zip(X, Y, strict=True)], found)
    assert model.coef.shape == (3, 4) and model.intercept.shape == model.predict(X[0]).shape == (3,)
    for r, scale in enumerate([1, 1e6, 1e-6]):
        alone = egd.LinearRegressor(4, rule, loss=loss)
        assert_close(found[:, r] / scale, alone.learn_many(X, Y[:, r]) / scale)


def test_one_output_is_still_a_vector():
    X, Y = stream()
    model = egd.LinearRegressor(4, outputs=1)
    assert model.learn_many(X, Y[:, :1]).shape == model.learn_many(X, Y[:, 0]).shape == (300, 1)
    assert model.learn(X[0], 1.0).shape == model.learn(X[0], [1.0]).shape == (1,)
    assert model.coef.shape == (1, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs": 0}, "outputs must be at least 1"),
        ({"outputs": 10**12}, "fewer outputs"),
        ({"loss": "quantile", "quantile": []}, "quantile must be"),
        ({"loss": "quantile", "quantile": [0.5, 1]}, "quantile must be"),
        ({"quantile": [0.1, 0.9]}, "needs loss='quantile'"),
        ({"loss": "quantile", "quantile": [0.1, 0.9], "outputs": 2}, "one model for each output"),
        ({"average": "yes"}, "average"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        egd.LinearRegressor(2, **arguments)


def test_a_bad_target_changes_nothing():
    X, Y = stream()
    model = egd.LinearRegressor(4, outputs=3)
    Y[299, 1] = np.nan
    with unchanged(model):
        with pytest.raises(ValueError, match="row 299"):
            model.learn_many(X, Y)
        with pytest.raises(ValueError, match=r"shape \(3,\)"):
            model.learn(X[0], [1, 2])


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (updater("eg", 0.5), {}),
        (updater("eg", 0.5), {"l1": 1e-3, "l2": 1e-3}),
        (updater("unsigned", 0.5), {"average": True}),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [range(12), None], ids=repr)
def test_side_by_side_equals_output_by_output(classes, rule, settings):
    rows, labels = texts()
    coder = egd.Hashed(4096)
    X = scipy.sparse.lil_array((len(rows), 4096))
    for t, row in enumerate(map(coder, rows)):
        X[t, row.indices] = row.values
    named, plain = (
        egd.LinearClassifier(f, rule, classes=classes, **settings) for f in (coder, 4096)
    )
    found = named.learn_many(rows, labels, output="proba")
    named_slots, plain_slots = (m._table.model.state.layout.n_slots for m in (named, plain))
    assert named_slots > 256 and not plain_slots
    assert_close(found, plain.learn_many(X, labels, output="proba"))
    assert_close(named.weights.value, plain.weights.value)
    assert_close(named.weights.positive, plain.weights.positive)


def test_memory_follows_the_columns_seen():
    rows, labels = texts(classes=150)
    model = egd.LinearClassifier(egd.Hashed(), classes=None)
    model.learn_many(rows, labels)
    assert sum(array.nbytes for array in _state.export(model._parts()).values()) < 30e6


@pytest.mark.parametrize("rule", [egd.EG(), updater("eg", 0.5)], ids=repr)
def test_a_grown_table_goes_on_alike_in_a_loop_a_copy_and_a_checkpoint(rule):
    rows, labels = texts()
    batch, looped = (egd.LinearClassifier(egd.Hashed(4096), rule, classes=None) for _ in range(2))
    expected, found = batch.learn_many(rows, labels), []
    for t, (row, label) in enumerate(zip(rows, labels, strict=True)):
        found.append(looped.learn(row, label))
        if t in (3, 500):
            looped.save(file := io.BytesIO())
            looped = copy.deepcopy(egd.load(io.BytesIO(file.getvalue())))
    assert found == expected.tolist()
    assert_identical(looped.weights.value, batch.weights.value)


def test_weights_can_be_assigned_and_stepped_for_columns_not_seen():
    model = egd.LinearClassifier(egd.Hashed(4096), egd.GD(0.5), classes=range(3))
    value = np.random.default_rng(0).normal(size=(3, 4097))
    model.weights.value = value
    assert_identical(model.weights.value, value)
    model.weights.value = 0.0
    model.updater.step(model.weights, [2.0], indices=[4097 + 7])
    assert np.flatnonzero(model.weights.value).tolist() == [4097 + 7]
    assert_identical(pickle.loads(pickle.dumps(model.weights)).value, model.weights.value)


def test_shards_of_many_classes_merge():
    rows, labels = texts()
    shards = [egd.LinearClassifier(egd.Hashed(), classes=None) for _ in range(2)]
    for k, shard in enumerate(shards):
        shard.learn_many(rows[k::2], labels[k::2])
    merged = egd.merge(shards)
    assert (merged.predict_many(rows) == labels).all()
    assert (merged.learn_many(rows, labels) == labels).all()


def test_a_batch_with_more_classes_than_fit_is_refused_whole(monkeypatch):
    model = egd.LinearClassifier(1000, classes=None)
    monkeypatch.setattr(_checks, "MAX_WEIGHTS", 10_000)
    with unchanged(model), pytest.raises(ValueError, match="fewer classes"):
        model.learn_many(np.ones((20, 1000)), np.arange(20))


def test_a_continuous_target_and_absurd_classes_are_refused_early():
    X, Y = stream()
    model = egd.LinearClassifier(4, classes=None)
    with unchanged(model), pytest.raises(ValueError, match="looks continuous"):
        model.learn_many(X, Y[:, 0])
    with pytest.raises(ValueError, match="Use a LinearRegressor"):
        for x, y in zip(X, Y[:, 0], strict=True):
            model.learn(x, y)
    assert len(model.classes) == 50
    egd.LinearClassifier(4, classes=None).learn_many(X, np.round(Y[:, 0], 1))
    with pytest.raises(ValueError, match="fewer classes"):
        egd.LinearClassifier(4, classes=range(10**10))


def test_progress_shows_the_mean_loss_and_rows_are_counted(capsys):
    X, Y = stream()
    model = egd.LinearRegressor(4)
    errors = model.learn_many(X, Y[:, 0], progress=True) - Y[:, 0]
    assert f"squared error={np.mean(errors**2):.3g}" in capsys.readouterr().err
    model.learn_many(X[:3], Y[:3, 0], sample_weight=[1, 0, 2])
    assert model.n_seen == 302 and not capsys.readouterr().err
    classifier, labels = egd.LinearClassifier(4), 1 * (Y[:, 0] > 0)
    wrong = classifier.learn_many(X, labels, progress=True) != labels
    assert f"error rate={wrong.mean():.3g}" in capsys.readouterr().err
