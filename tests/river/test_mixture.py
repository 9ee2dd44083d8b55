"""The mixture as a river ensemble."""

import pickle

import numpy as np
import pytest
from river import base, checks, datasets, dummy, linear_model, optim, preprocessing, stats

import egd
from egd.river import MixtureRegressor


def members():
    scaled = preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)
    diverging = linear_model.LinearRegression(optim.SGD(0.1))
    return [scaled, diverging, dummy.StatisticRegressor(stats.Shift(0))]


@pytest.mark.slow
def test_rivers_checks():
    checks.check_estimator(MixtureRegressor(**next(MixtureRegressor._unit_test_params())))


def test_it_is_a_mixture_of_the_models_own_predictions():
    model, alone = MixtureRegressor(members()).clone(), members()
    X, y, predictions = [], [], []
    for x, target in datasets.TrumpApproval().take(300):
        X.append([member.predict_one(x) for member in alone])
        y.append(target)
        predictions.append(model.predict_one(x))
        for learner in model, *alone:
            learner.learn_one(x, target)
    assert predictions == egd.Mixture(3).learn_many(X, y).tolist()
    errors = np.column_stack([predictions, np.array(X, float)]) - np.c_[y]
    own, *each = np.sqrt(np.mean(errors[50:] ** 2, axis=0))
    assert own < 1.1 * min(each)
    assert max(each) > 1e9
    assert model._raw_memory_usage < 100_000


def test_a_model_that_predicts_infinity_sits_out():
    model = MixtureRegressor([dummy.StatisticRegressor(s) for s in (stats.Min(), stats.Mean())])
    assert model[0].predict_one({}) == np.inf
    assert model.predict_one({}) == 0
    with pytest.raises(ValueError, match="y must be finite"):
        model.learn_one({}, np.nan)
    assert model[1].statistic.n == 0


class Last(base.Regressor):
    def __init__(self):
        self.y = 0.0

    def learn_one(self, x, y):
        self.y = y

    def predict_one(self, x):
        return self.y


class Given(base.Regressor):
    """Reads its forecast from the row, and notes the weights that it is given."""

    def __init__(self, key):
        self.key, self.weights = key, []

    def learn_one(self, x, y, w=1.0):
        self.weights.append(w)

    def predict_one(self, x):
        return x.get(self.key, 0.0)


@pytest.mark.parametrize(("distinct", "delay"), [(True, 1), (True, 12), (False, 12)])
def test_models_are_judged_on_what_they_forecast_at_the_time(distinct, delay):
    y = 10 * np.sin(np.arange(400) / 4)
    rows = [{"t": t if distinct else 0, "tags": ["a"]} for t in range(400)]
    model = MixtureRegressor([Last(), Given("zero")], delay=delay)
    for t in range(400 + 11):
        if t < 400:
            model.predict_one(rows[t])
        if t == 200:
            model = pickle.loads(pickle.dumps(model))
        if t >= 11:
            model.learn_one(dict(reversed(rows[t - 11].items())), y[t - 11])
    plain = egd.Mixture(2, delay=delay)
    plain.learn_many(np.c_[np.r_[np.zeros(12), y[:-12]], np.zeros(400)], y)
    assert model.mixture.shares == plain.shares
    assert plain.shares[0] < 0.05


def test_predictions_without_labels_change_nothing_and_take_bounded_memory(monkeypatch):
    monkeypatch.setattr("egd.river._mixture._MOST_WAITING", 20)
    busy, quiet = (MixtureRegressor([Last(), Given("zero")]) for _ in range(2))
    for t in range(300):
        for x in {}, {"other": t}, {}:
            busy.predict_one(x)
        for model in busy, quiet:
            model.learn_one({}, np.sin(t))
    assert busy.mixture.shares == quiet.mixture.shares
    assert len(pickle.dumps(busy)) < len(pickle.dumps(quiet)) + 3000


def test_a_rows_weight_counts():
    model = MixtureRegressor([Given("a"), Given("b"), Last()])
    for t in range(300):
        model.learn_one({"a": 0.0, "b": 1.0}, t % 2, w=1 + 2 * (t % 2))
    model.learn_one({}, 1e6, w=0)
    assert model.predict_one({"a": 0.0, "b": 1.0}) > 0.65
    assert model[0].weights == [1, 3] * 150
    with pytest.raises(ValueError, match="w must be"):
        model.learn_one({}, 1.0, w=-1)


def test_models_may_be_added_and_removed():
    rng, model = np.random.default_rng(0), MixtureRegressor([Given("poor"), Given("fair")])

    def learn():
        for poor, fair, good in rng.normal(0, [10, 1, 0.1], (300, 3)):
            model.predict_one(x := {"poor": poor, "fair": fair, "good": good})
            model.learn_one(x, 0.0)

    learn()
    model.predict_one({})
    model.append(Given("good"))
    assert model.mixture.shares[1] > 0.9
    learn()
    del model[0]
    assert model.mixture.shares[1] > 0.9
    assert model.mixture.n_seen == 600
