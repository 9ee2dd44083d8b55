"""What every learner has: a repr, and checks on its settings."""

import copy
import inspect

import numpy as np
import pairs
import pytest
from pairs import unchanged

import egd

REPRS = [
    "LinearRegressor(3, GD(step_size=0.1), fit_intercept=False)",
    "LinearClassifier(OneHot(4), EG(step_size='auto', magnitude='auto', signed=True), "
    "fit_intercept=True, classes=('a', 'b', 'c'))",
    "Network((3, 2, 1), GD(step_size=Relative(0.5)), activation='logistic', "
    "output_activation='linear', init_scale=0.2, seed=7)",
    "TD(TileCoder(low=[0.0], high=[1.0], tiles=4, tilings=2), GD(step_size=0.1), "
    "gamma=0.5, lam=0.2, trace='dutch')",
    *(
        f"{name}(5, 2, EGNormalized(step_size=0.1, total=3.0, signed=True), gamma=0.5, lam=0.2, "
        "trace='accumulating', epsilon=0.1, clear_other_actions=True, initial_value=2.0, seed=7)"
        for name in ("Sarsa", "QLearning", "ExpectedSarsa")
    ),
    "LinearRegressor(3, GD(step_size=0.1), fit_intercept=True, average=True, outputs=2)",
    "Mixture(('a', 'b'), loss='quantile', quantile=0.9, delay=2)",
    "Bandit(3, ('a', 'b'), GD(step_size=0.1), epsilon=0.1, seed=7)",
    "ActorCritic(3, 2, GD(step_size=0.1), gamma=0.5, lam=0.2, trace='dutch', seed=7)",
    "Horde(3, 1, GD(step_size=0.1), gamma=0.5, lam=0.2, trace='accumulating')",
]


@pytest.mark.parametrize("source", REPRS, ids=lambda source: source.partition("(")[0])
def test_the_repr_is_the_call_that_builds_the_learner(source):
    assert repr(eval(source, vars(egd).copy())) == source


@pytest.mark.parametrize("source", REPRS, ids=lambda source: source.partition("(")[0])
def test_a_learner_can_be_built_again_from_its_attributes(source):
    learner = eval(source, vars(egd).copy())
    arguments = {
        name: getattr(learner, name) for name in inspect.signature(type(learner)).parameters
    }
    assert repr(type(learner)(**arguments)) == source


def test_the_repr_shows_scheduled_settings_and_a_users_updater():
    td = egd.TD(3, pairs.Momentum(0.1))
    td.step_size, td.lam = 0.2, 0.3
    assert repr(td) == "TD(3, Momentum(step_size=0.2), gamma=1.0, lam=0.3, trace='replacing')"


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: egd.TD(0), ValueError, "features"),
        (lambda: egd.TD(2.5), TypeError, "features"),
        (lambda: egd.TD(lambda state: [0]), TypeError, "features.*n_features"),
        (lambda: egd.TD(10**13), ValueError, "size="),
        (lambda: egd.TD(2, 0.1), TypeError, "updater"),
        (lambda: egd.TD(2, egd.EG), TypeError, "updater"),
        (lambda: egd.TD(2, gamma=1.1), ValueError, "gamma.*1.1"),
        (lambda: egd.TD(2, lam=-0.1), ValueError, "lam.*-0.1"),
        (lambda: egd.TD(2, lam="0.9"), TypeError, "lam.*strings"),
        (lambda: egd.TD(2, trace="replace"), ValueError, "trace.*replacing"),
        (lambda: egd.TD(2, egd.EG(0.1), trace="dutch"), ValueError, "dutch.*GD"),
        (lambda: egd.Sarsa(2, 0), ValueError, "n_actions"),
        (lambda: egd.Sarsa(2, egd.GD()), TypeError, "n_actions"),
        (lambda: egd.Sarsa(2, 2, epsilon=np.nan), ValueError, "epsilon"),
        (lambda: egd.Sarsa(2, 2, initial_value=np.inf), ValueError, "initial_value"),
        (lambda: egd.Sarsa(2, 2, seed="one"), TypeError, "seed"),
        (lambda: egd.LinearRegressor(10**13), ValueError, "size="),
        (lambda: egd.LinearRegressor(2, fit_intercept="no"), TypeError, "fit_intercept"),
        (lambda: egd.LinearClassifier(2, classes=3), TypeError, "classes"),
        (lambda: egd.LinearClassifier(2, classes=[1]), ValueError, "classes"),
        (lambda: egd.LinearClassifier(2, classes=[1, 2, 1]), ValueError, "classes"),
        (lambda: egd.Network([3]), ValueError, "layers"),
        (lambda: egd.Network([3, 0, 1]), ValueError, "layers"),
        (lambda: egd.Network([3, 1], activation="relu"), ValueError, "activation"),
        (lambda: egd.Network([3, 1], init_scale=-1), ValueError, "init_scale"),
        (lambda: egd.Network([99, 1], egd.EGNormalized(total=0.1)), ValueError, "init_scale"),
    ],
)
def test_bad_settings_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("name", ["gamma", "lam", "epsilon", "step_size"])
@pytest.mark.parametrize(
    ("value", "error"), [(-1, ValueError), (np.nan, ValueError), (None, TypeError)]
)
def test_a_bad_schedule_is_refused(name, value, error):
    agent = egd.Sarsa(2, 2, egd.GD(0.1))
    with unchanged(agent), pytest.raises(error, match=name):
        setattr(agent, name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("fit_intercept", False), ("loss", "huber"), ("l1", 0.1), ("features", 3), ("quantile", 0.9)],
)
def test_a_setting_that_would_be_ignored_cannot_be_assigned(name, value):
    model = egd.LinearRegressor(2)
    with pytest.raises(AttributeError, match=f"{name} cannot be changed"):
        setattr(model, name, value)
    model.note = "the user's own"
    assert copy.deepcopy(model).note == model.note
