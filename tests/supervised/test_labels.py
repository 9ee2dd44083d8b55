"""Labels keep their values, classes may arrive late, and probabilities come from before a step."""

import enum

import numpy as np
import pandas as pd
import pytest
import reference
from pairs import assert_close, assert_identical, unchanged, updater
from pairs import rule as reference_rule
from sklearn.metrics import roc_auc_score

import egd

EG = updater("eg")


class Colour(str, enum.Enum):  # noqa: UP042
    RED, BLUE = "red", "blue"


def stream(rows=200):
    X = np.random.default_rng(0).normal(size=(rows, 4))
    X[:3, 2] = 9  # so that one class is alone for a while
    return X, np.array(list("wxyz"))[X.argmax(axis=1)]


@pytest.mark.parametrize(
    "classes",
    [tuple(Colour), (0, 2**63 + 11), (1, 2**63), (-1, 10**30), ("a", "a\0"), (0.5, 1), (None, 1)],
    ids=repr,
)
def test_every_method_returns_the_very_labels(classes):
    model = egd.LinearClassifier(2, EG, classes=classes)
    learned = model.learn_many(np.tile(np.eye(2), (9, 1)), list(classes) * 9)[-2:]
    for found in learned.tolist(), model.predict_many(np.eye(2)).tolist():
        assert [(type(c), c) for c in found] == [(type(c), c) for c in classes]


@pytest.mark.slow
def test_a_tensor_is_a_label():
    torch = pytest.importorskip("torch")
    plain, boxed = (egd.LinearClassifier(2, EG, classes=c) for c in ([0, 1], torch.arange(2)))
    for model, box in (plain, int), (boxed, torch.tensor):
        model.learn([1, 0], box(1))
        model.learn_many(np.eye(2), [box(0), box(1)])
    assert boxed.classes == (0, 1)
    assert_identical(boxed.coef, plain.coef)


def test_the_probabilities_are_those_from_before_each_step():
    X, y = stream()
    rule, batch, single = (
        reference_rule("eg", (4, 5)),
        *(egd.LinearClassifier(4, EG, classes=list("wxyz")) for _ in range(2)),
    )
    expected = [reference.classify(rule, np.r_[x, 1], x.argmax()) for x in X]
    assert_close(batch.learn_many(X, y, output="proba"), expected)
    assert_close([single.learn(*pair, output="proba") for pair in zip(X, y, strict=True)], expected)


def test_a_probability_is_never_0_or_1():
    model = egd.LinearClassifier(1, EG)
    model.weights.value = 1e6
    chances = model.predict_proba_many([[1], [-3]])
    assert ((chances > 0) & (chances < 1)).all()


@pytest.mark.parametrize(
    "rule",
    [
        EG,
        egd.EG(),
        updater("own"),
        *(pytest.param(updater(n), marks=pytest.mark.slow) for n in ("unsigned", "normalized")),
    ],
    ids=repr,
)
def test_classes_arrive_alike_in_a_batch_a_loop_and_a_checkpoint(rule, tmp_path):
    X, y = stream()
    looped, chances, labels = egd.LinearClassifier(4, rule, classes=None), [], []
    for t, (x, label) in enumerate(zip(X, y, strict=True)):
        before = looped.predict_proba(x)
        labels.append(looped.predict(x))
        known = dict(zip(looped.classes, before, strict=True))
        chances.append([known.get(c, 0.0) for c in "wxyz"])
        found = looped.learn(x, label, output="proba")
        assert_identical(found, [known.get(c, 0.0) for c in looped.classes])
        if t < 12:
            looped.save(tmp_path / "model.npz")
            own = {} if isinstance(rule, egd.EG | egd.EGNormalized) else {"updater": rule}
            looped = egd.load(tmp_path / "model.npz", **own)
    assert looped.classes == tuple("wxyz") != tuple(dict.fromkeys(y.tolist()))
    assert labels[:2] == [None, "y"] and np.mean(labels[100:] == y[100:]) > 0.7
    assert_close(np.sum(chances[1:], axis=1), np.ones(len(X) - 1))
    for output, expected in ("proba", chances), ("label", labels):
        batch = egd.LinearClassifier(4, rule, classes=None)
        found = batch.learn_many(X, y, output=output)
        (assert_close if output == "proba" else assert_identical)(found, expected)
        assert_close(batch.weights.value, looped.weights.value)


def test_two_classes_that_arrive_are_learned_as_declared_ones_and_a_third_keeps_their_odds():
    X, y = stream()
    declared, found = (egd.LinearClassifier(4, classes=c) for c in ((False, True), None))
    for model in declared, found:
        model.learn_many(X, y == "y")
    np.testing.assert_allclose(found.coef, declared.coef, rtol=1e-4)
    found.learn(X[0], "other", sample_weight=0)
    two, three = declared.predict_proba(X[9]), found.predict_proba(X[9])
    assert three[0] / three[1] == pytest.approx(two[0] / two[1], rel=1e-5)  # the state is float32


@pytest.mark.parametrize("label", [None, np.nan, np.inf, pd.NA, {"a": 1}], ids=repr)
def test_a_bad_label_or_row_adds_no_class(label):
    model = egd.LinearClassifier(1, EG, classes=None)
    model.learn_many([[1], [2]], ["a", "b"])
    with unchanged(model):
        with pytest.raises((ValueError, TypeError), match=r"y has .* in row 1"):
            model.learn_many([[1], [2]], ["c", label])
        with pytest.raises((ValueError, TypeError), match="y has"):
            model.learn([1], label)
        with pytest.raises(ValueError, match="row 99"):
            model.learn_many([[1]] * 99 + [[np.nan]], ["c"] * 100)
        with pytest.raises(ValueError, match="x must be finite"):
            model.learn([np.nan], "c")
        with pytest.raises(ValueError, match="sample_weight"):
            model.learn([1], "c", sample_weight=-1)
        with pytest.raises(ValueError, match="output must be"):
            model.learn([1], "c", output="odds")


@pytest.mark.parametrize("rule", [egd.EG(), EG, updater("unsigned")], ids=repr)
def test_late_classes_are_sorted(rule):
    X = np.random.default_rng(0).normal(size=(500, 1))
    X[0], model = 1.0, egd.LinearClassifier(1, rule, classes=None)
    y = 1 * (X[:, 0] > 0)  # whose first label is 1
    learned = model.learn_many(X, y, output="proba")[10:, 1]
    assert model.classes == (0, 1) and model.coef[0] > 0
    assert roc_auc_score(y[10:], learned) > 0.95
    assert roc_auc_score(y, model.predict_proba_many(X)[:, 1]) == 1


def test_labels_that_cannot_be_sorted_keep_their_order_of_arrival():
    model = egd.LinearClassifier(3, classes=None)
    model.learn_many(np.tile(np.eye(3), (20, 1)), ["b", 1, "a"] * 20)
    assert model.classes == ("b", 1, "a") == tuple(model.predict_many(np.eye(3)))
