"""Choosing a TD step-size method, and changing it as a learner runs."""

import copy
import inspect

import numpy as np
import pytest
from pairs import assert_close, assert_identical, reloaded, unchanged

import egd

STATES = np.eye(3)[np.arange(61) % 3]
LEARNERS = {
    "TD": lambda updater: egd.TD(3, updater, gamma=0.5),
    "Horde": lambda updater: egd.Horde(3, 1, updater, gamma=0.5),
    "Sarsa": lambda updater: egd.Sarsa(3, 1, updater, gamma=0.5),
}


def teach(learner):
    if isinstance(learner, egd.Sarsa):
        return learner.learn_many(STATES[:-1], [0] * 60, np.arange(60), STATES[1:], [0] * 60)
    return learner.learn_many(STATES[:-1], np.arange(60), STATES[1:])


@pytest.mark.parametrize("build", LEARNERS.values(), ids=LEARNERS)
def test_a_supervised_method_is_refused(build):
    with pytest.raises(ValueError, match="'adagrad' is for supervised learners"):
        build(egd.EG("adagrad"))
    learner = build(egd.EG())
    with unchanged(learner), pytest.raises(ValueError, match="'adagrad' is for supervised"):
        learner.step_size = "adagrad"


def no_memory(*arguments):
    raise MemoryError


@pytest.mark.parametrize("build", LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize(
    "owner", ["egd._checks.fits_in_memory", "egd._state.zeros", "egd.GD._rule"]
)
def test_a_switch_that_fails_leaves_the_learner_whole(build, owner, monkeypatch):
    learner, twin = build(egd.GD(0.1)), build(egd.GD(0.1))
    assert_identical(teach(learner), teach(twin))
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(owner, no_memory)
        learner.step_size = "auto"
    assert learner.step_size == 0.1
    expected = teach(twin)
    assert_close(teach(copy.deepcopy(learner)), expected)
    assert_close(teach(learner), expected)


@pytest.mark.parametrize("given", [None, "replacing", "accumulating"])
def test_traces_that_were_not_given_follow_the_step_size(given):
    """Replacing traces can diverge under "auto", and a number means the paper's algorithm."""
    td = egd.TD(3, egd.GD(0.1), trace=given)
    for step_size, default in ("auto", "accumulating"), (0.1, "replacing"):
        td = reloaded(td)
        td.step_size = step_size
        assert td.trace == (given or default)


@pytest.mark.parametrize("first", [0.01, "auto"])
def test_a_horde_switches_as_separate_learners_do(first):
    second, rewards = 0.01 if first == "auto" else "auto", np.linspace([0, 5], [1, -5], 60)
    horde, tds = egd.Horde(3, 2, egd.EG(first)), [egd.TD(3, egd.EG(first)) for _ in range(2)]
    for learner, own in (horde, rewards), *zip(tds, rewards.T, strict=True):
        learner.gamma = 0.5
        learner.learn_many(STATES[:-1], own, STATES[1:])
        before, learner.step_size = learner.weights.value, second
        assert_close(learner.weights.value, before)
        learner.learn_many(STATES[:-1], own, STATES[1:])
    assert_close(horde.weights.value, [td.weights.value for td in tds])


@pytest.mark.parametrize("kind", [egd.TD, egd.Horde, egd.QLearning])
def test_every_argument_can_be_read_back(kind):
    given = {"features": egd.OneHot(4), "updater": egd.GD(0.1), "gamma": 1.0, "lam": 0.5}
    given |= {"trace": "accumulating", "average_reward": True, "initial_value": 2.0}
    if kind is egd.QLearning:
        given |= {"n_actions": 2, "epsilon": 0.1, "clear_other_actions": True, "seed": 3}
    else:
        given |= {"correction": "emphatic"} | ({"n_predictions": 1} if kind is egd.Horde else {})
    assert given.keys() == inspect.signature(kind).parameters.keys()
    learner = kind(**given)
    assert {name: getattr(learner, name) for name in given} == given
