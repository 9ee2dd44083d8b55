"""`Relative` step sizes, which need a learner."""

import numpy as np
import pairs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, seeds

import egd


def regressor(updater):
    model = egd.LinearRegressor(5, updater, fit_intercept=False)
    return model, model.learn


def td(updater):
    learner = egd.TD(5, updater)
    return learner, lambda x, y: learner.learn(x, y, None, terminated=True)


both = pytest.mark.parametrize("build", [regressor, td])


def fraction_moved(build, name, fraction, seed, error):
    rng = np.random.default_rng(seed)
    learner, learn = build(pairs.updater(name, egd.Relative(fraction)))
    learner.weights.value = rng.uniform(0.1 if name == "unsigned" else -2, 2, 5)
    x = rng.uniform(-3, 3, 5)
    before = learner.predict(x)
    learn(x, before + error)
    return (learner.predict(x) - before) / error


@both
@given(seed=seeds, fraction=st.floats(0, 1.5), error=st.sampled_from([-100, 0.01, 1e6]))
def test_gd_moves_exactly_the_fraction(build, seed, fraction, error):
    assert_close(fraction_moved(build, "gd", fraction, seed, error), fraction)


@both
@pytest.mark.parametrize("name", ["eg", "unsigned"])
@given(seed=seeds, fraction=st.floats(0.01, 1))
def test_eg_moves_about_the_fraction_of_a_small_error(build, name, seed, fraction):
    assert fraction_moved(build, name, fraction, seed, 1e-3) == pytest.approx(fraction, rel=0.01)


@both
@pytest.mark.parametrize("name", ["eg", "unsigned"])
@given(seed=seeds, fraction=st.floats(0.01, 1), error=st.sampled_from([-1e9, -5, 5, 1e3, 1e9]))
def test_eg_never_overshoots(build, name, seed, fraction, error):
    assert 0 < fraction_moved(build, name, fraction, seed, error) <= 1 + 1e-9


def test_the_intercept_counts_as_an_input():
    model = egd.LinearRegressor(2, egd.GD(egd.Relative(0.25)))
    model.learn([1, 2], 12.0)
    assert_close(model.weights.value, [0.5, 1.0, 0.5])


@both
@pytest.mark.parametrize("name", pairs.BUILT_IN)
def test_an_all_zero_input_makes_no_step(build, name):
    learner, learn = build(pairs.updater(name, egd.Relative(0.5)))
    before = learner.weights.value
    learn(np.zeros(5), 3.0)
    assert_identical(learner.weights.value, before)
