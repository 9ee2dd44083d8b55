"""The mixture as a river ensemble."""

import numpy as np
import pytest
from river import checks, datasets, dummy, linear_model, optim, preprocessing, stats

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
