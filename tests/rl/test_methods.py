"""Choosing a TD step-size method, adding one, and changing it as a learner runs."""

import copy
import inspect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from pairs import assert_close, assert_identical, unchanged

import egd
from egd import _checks
from egd._compile.jit import method
from egd._state import records
from egd._steps import choose
from egd.rl.steps import gains, shared
from egd.rl.steps.base import TDMethod
from egd.updaters.base import BuiltIn
from egd.updaters.elementwise import Elementwise
from egd.updaters.rule import Geometry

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


@pytest.mark.parametrize(
    ("step_size", "geometry", "written", "missing"),
    [
        ("auto", Geometry(), [], "slope"),
        (egd.Relative(0.5), Geometry(), [], "slope"),
        ("auto", Geometry(free=True), ["slope"], "overwrite"),
        ("auto", Geometry(adapts_magnitude=True), ["slope"], "set_magnitude"),
    ],
)
def test_a_rule_that_does_not_fit_is_refused(step_size, geometry, written, missing):
    members = {name: lambda self, i: 1.0 for name in written} | {"geometry": lambda self: geometry}
    rule = type("Partial", (Elementwise,), members)

    @dataclass(frozen=True)
    class Unfinished(BuiltIn):
        step_size: object

        def _rule(self, shapes, per_weight):
            return rule()

    with pytest.raises(TypeError, match=f"Partial, does not implement {missing}"):
        egd.TD(3, Unfinished(step_size))


class _Counts(NamedTuple):
    state: np.ndarray


class Harmonic(_Counts, TDMethod):
    """The step size 1/t, by the recipe in docs/architecture.md."""

    __slots__ = ()
    name, saved = "harmonic", ("state",)

    @classmethod
    def of(cls, updater, rule, n_predictions, n_weights):
        return cls(records(n_predictions, steps=0))

    @method
    def choose(self, rule, traces, visit):
        state = self.state[visit.prediction]
        state.steps += 1.0
        return 1.0 / state.steps


def test_a_new_method_is_one_class_and_one_entry(monkeypatch):
    monkeypatch.setitem(choose._TD, "harmonic", Harmonic)
    td, rewards = egd.TD(1, egd.GD("harmonic"), gamma=0.0), np.arange(10.0) ** 2
    for reward in rewards:
        td = copy.deepcopy(td)
        td.learn([1], reward, [1])
    assert_close(td.weights.value, [rewards.mean()])


def no_memory(*arguments):
    raise MemoryError


@pytest.mark.parametrize("build", LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize(
    ("owner", "name", "fault", "error"),
    [
        (_checks, "_memory", lambda: 400, ValueError),  # enough for a numeric step size
        (egd.GD, "_rule", no_memory, MemoryError),
        (gains.Gains, "of", no_memory, MemoryError),
        (shared.SharedStep, "of", no_memory, MemoryError),
        (egd.rl.learner, "Kernels", no_memory, MemoryError),
    ],
    ids=["guard", "rule", "gains", "shared", "kernels"],
)
def test_a_switch_that_fails_leaves_the_learner_whole(
    build, owner, name, fault, error, monkeypatch
):
    learner, twin = build(egd.GD(0.1)), build(egd.GD(0.1))
    assert_identical(teach(learner), teach(twin))
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(owner, name, fault)
        learner.step_size = "auto"
    assert learner.step_size == 0.1
    expected = teach(twin)
    assert_close(teach(copy.deepcopy(learner)), expected)
    assert_close(teach(learner), expected)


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
