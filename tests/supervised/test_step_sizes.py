"""The adaptive step size under a fixed total, against its equations."""

import numpy as np
import pytest
import reference
from pairs import assert_close

import egd


def running_size(usual, size, share):
    size = min(size, 8 * usual) if usual else size
    return np.sqrt((1 - share) * usual**2 + share * size**2)


@pytest.mark.filterwarnings("ignore:.*worse than a constant")
@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.slow
def test_a_fixed_total_takes_damped_steps_that_restart_after_a_change(signed):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (6300, 4))
    y = np.where(np.arange(6300) < 6000, 2 * X[:, 0], 2 * X[:, 1]) + rng.normal(0, 0.05, 6300)
    model = egd.LinearRegressor(4, egd.EGNormalized(total=2, signed=signed), fit_intercept=False)
    rule, expected = reference.EGNormalized(4, 1.0, total=2, signed=signed), []
    age = usual_error = usual_reach = surge = 0.0
    for x, target in zip(X, y, strict=True):
        expected.append(score := rule.value @ x)
        slopes, middle = rule.positive + rule.negative, 0.0 if signed else score / 2
        spread = 30 * slopes @ np.abs(x - middle) / 2
        cut = np.clip(x, min(middle - spread, 0), max(middle + spread, 0))
        error, reach = target - score, np.abs(cut).max() if signed else np.ptp(cut) / 2
        surge += (min(abs(error) / usual_error, 8) - surge) / 64 if usual_error else 0
        age, surge = (1, 0.0) if surge > 1.6 else (age + 1, surge)
        usual_error = running_size(usual_error, abs(error), 8 / (age + 7))
        usual_reach = running_size(usual_reach, reach, 8 / (age + 7))
        rate = 3 / (usual_error * usual_reach * np.sqrt(age))
        response = max(slopes @ (x * cut) - score**2 / 2, 0)
        size = min(abs(error) / np.hypot(1, rate * response), 8 * usual_error)
        rule.step(-np.sign(error) * min(size * rate, 1 / reach) * cut)
    assert age <= 300
    assert_close(model.learn_many(X, y), expected)


@pytest.mark.parametrize("factor", [1e3, 1e6])
def test_a_forecast_in_the_wrong_units_does_not_stall_the_simplex(factor):
    rng = np.random.default_rng(0)
    y = rng.normal(size=5000)
    X = (y[:, None] + rng.normal(size=(5000, 3)) * [0.1, 1, 1]) * [1, 1, factor]
    model = egd.LinearRegressor(3, egd.EGNormalized(signed=False), fit_intercept=False)
    assert np.std((model.learn_many(X, y) - y)[-1000:]) < 0.12
