"""A new part, written by its recipe in docs/architecture.md, works with no edit to a learner.

The recipe for a TD step-size method is followed in rl/test_methods.py.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import reference
from pairs import assert_close, assert_same_weights, reloaded, unchanged

import egd
from egd._compile.jit import method
from egd.features.coder import Coder, Setting
from egd._state import aligned_zeros
from egd._steps import choose
from egd.supervised.steps.base import StepMethod, take_staged
from egd.storage.registry import register
from egd.supervised.losses import LOSSES, Loss
from egd.updaters.base import BuiltIn
from egd.updaters.elementwise import Elementwise
from egd.updaters.rule import Geometry
from egd.updaters.table import size_of

X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
Y = X @ [2.0, -1.0]
PADDED = np.c_[X, np.ones(len(X))]


class _Cells(NamedTuple):
    cells: np.ndarray


class SinhRule(_Cells, Elementwise):
    """A weight is the sinh of its steps' sum, which is signed EG with a magnitude of 1/2."""

    __slots__ = ()

    @method
    def exact_step(self, i, cell, theta):
        return math.sinh(math.asinh(cell) + theta)

    @method
    def slope(self, i):
        return math.hypot(self.cells[i], 1.0)

    def geometry(self):
        return Geometry(free=True, magnitude=0.5)

    def halves(self, span):
        mass = np.hypot(self.cells[span], 1)
        return (mass + self.cells[span]) / 2, (mass - self.cells[span]) / 2

    def assign(self, span, value):
        self.cells[span] = value.ravel()


class FullSinhRule(SinhRule):
    __slots__ = ()

    @method
    def overwrite(self, i, value):
        self.cells[i] = value


@register
@dataclass(frozen=True)
class Sinh(BuiltIn):
    step_size: object = "auto"
    full: bool = False

    def _rule(self, shapes, per_weight):
        return (FullSinhRule if self.full else SinhRule)(aligned_zeros(size_of(shapes)))


def test_a_rule_learns_by_its_equation_and_is_saved():
    model, expected = egd.LinearRegressor(2, Sinh(0.05)), reference.EG((3,), 0.05, magnitude=0.5)
    model.learn_many(X[:150], Y[:150])
    (model := reloaded(model)).learn_many(X[150:], Y[150:])
    for x, y in zip(PADDED, Y, strict=True):
        reference.regress(expected, x, y)
    assert_same_weights(model.weights, expected)


@pytest.mark.slow
def test_a_rule_serves_td_learning():
    found, expected = (
        egd.TD(2, updater, gamma=0.5, trace="accumulating").learn_many(X[:-1], Y[1:], X[1:])
        for updater in (Sinh(0.05), egd.EG(0.05, magnitude=0.5))
    )
    assert_close(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("step_size", ["auto", egd.Relative(0.5)])
def test_a_rule_with_the_optional_methods_takes_other_step_sizes(step_size):
    model = egd.LinearRegressor(2, Sinh(step_size, full=True))
    model.learn_many(X, Y)
    assert model.coef == pytest.approx([2, -1], abs=0.01)


@pytest.mark.parametrize(
    ("build", "missing"),
    [
        (lambda: egd.LinearRegressor(2, Sinh()), "overwrite"),
        (lambda: egd.LinearClassifier(2, Sinh("adagrad")), "overwrite"),
        (lambda: egd.Network((2, 2, 1), Sinh()), "overwrite"),
        (lambda: egd.Bandit(2, 2, Sinh()), "overwrite"),
        (lambda: egd.ActorCritic(2, 2, Sinh()), "overwrite"),
        (lambda: egd.LinearRegressor(2, Sinh(0.1, full=True), l1=0.1), "shrunk"),
    ],
)
def test_a_rule_that_lacks_a_method_is_refused(build, missing):
    with pytest.raises(TypeError, match=f"SinhRule, does not implement {missing}"):
        build()


@pytest.mark.parametrize("kind", [egd.LinearRegressor, egd.TD])
def test_every_rule_needs_a_slope(kind, monkeypatch):
    monkeypatch.delattr(SinhRule, "slope")
    with pytest.raises(TypeError, match="SinhRule, does not implement slope"):
        kind(2, Sinh(0.1))


def test_a_step_size_that_the_rule_cannot_take_is_not_assigned():
    model = egd.LinearRegressor(2, Sinh(0.05))
    model.learn_many(X, Y)
    with unchanged(model), pytest.raises(TypeError, match="does not implement overwrite"):
        model.step_size = "auto"


class _Unit(NamedTuple):
    unit: float = 1.0


class Logistic(_Unit, Loss):
    """The cross-entropy of a target between 0 and 1."""

    __slots__ = ()
    has_link, allows_relative, least_target = True, False, 0.0

    @method
    def link(self, scores, outputs):
        for r in range(len(scores)):
            outputs[r] = 0.5 + 0.5 * math.tanh(0.5 * scores[r])
        return True

    @method
    def derivatives(self, outputs, target, r):
        return target - outputs[r], outputs[r] * (1.0 - outputs[r])


@pytest.fixture
def logistic():
    type("Named", (Logistic,), {"__slots__": ()}, name="logistic")
    yield 1 / (1 + np.exp(-Y))
    del LOSSES["logistic"]


def test_a_loss_is_known_by_its_name(logistic):
    model, w = egd.LinearRegressor(2, egd.GD(0.5), loss="logistic"), np.zeros(3)
    model.learn_many(X, logistic)
    for x, y in zip(PADDED, logistic, strict=True):
        w += 0.5 * (y - 1 / (1 + np.exp(-w @ x))) * x
    assert_close(reloaded(model).weights.value, w)


@pytest.mark.slow
def test_a_loss_serves_auto(logistic):
    model = egd.LinearRegressor(2, loss="logistic")
    model.learn_many(X, logistic)
    assert np.abs(model.predict_many(X) - logistic).mean() < 0.02


class Powers(NamedTuple):
    degree: int

    @method
    def member(self, p):
        return Powers(self.degree[p])

    @method
    def encode(self, state, buffer):
        length, power = 0, 1.0
        for k in range(self.degree):
            power *= state[0]
            buffer.indices[length], buffer.values[length] = k, power
            length += power != 0.0
        buffer.length[0] = length
        return math.isfinite(state[0])


@register
class Polynomial(Coder):
    __module__ = "egd.features.polynomial"  # where the recipe puts it
    degree = Setting()

    def __init__(self, degree):
        self._n_inputs, self._n_features, self._capacity = 1, degree, degree
        self._encoder, self._settings = Powers(degree), {"degree": degree}


@pytest.mark.parametrize("stacked", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_coder_is_compiled_into_a_learner_and_saved(stacked):
    coder, states, written = Polynomial(3), X[:, :1], X[:, :1] ** [1, 2, 3]
    if stacked:
        coder, states = egd.Stack([(coder, [0]), (Polynomial(2), [1])]), X
        written = np.c_[written, X[:, 1:] ** [1, 2]]
    coded, plain = (egd.LinearRegressor(f, egd.GD(0.1)) for f in (coder, coder.n_features))
    assert_close(coded.learn_many(states, Y), plain.learn_many(written, Y))
    assert_close(reloaded(coded).predict_many(states), plain.predict_many(written))
    assert egd.features.coder.is_built_in(coder)
    with unchanged(coded.weights), pytest.raises(ValueError, match="finite"):
        coded.learn(states[0] * np.nan, 1.0)


class _Counts(NamedTuple):
    counts: np.ndarray  # of the rows that each weight has learned from


class Harmonic(_Counts, StepMethod):
    """Each weight's step size is 1/t."""

    __slots__ = ()
    name = "harmonic"
    saved = by_weight = ("counts",)

    @classmethod
    def of(cls, updater, rule, task):
        return cls(aligned_zeros(task.layout.n_weights()))

    @method
    def take(self, rule, layout, stage, example):
        row, errors = example.row, example.outcome.errors
        length = len(row.values)
        for r in range(len(errors)):
            for k in range(length + layout.intercept):
                i = layout.position(r, row.column(k) if k < length else layout.width - 1)
                self.counts[i] += 1.0
                step = example.outcome.weight * errors[r] * (row.values[k] if k < length else 1.0)
                stage.theta[r * (length + layout.intercept) + k] = step / self.counts[i]
        return take_staged(rule, layout, stage, row, len(errors))


@pytest.fixture
def harmonic(monkeypatch):
    monkeypatch.setitem(choose._SUPERVISED, "harmonic", Harmonic)
    return egd.GD("harmonic")


def test_a_supervised_method_is_one_class_and_one_entry(harmonic):
    model, w = egd.LinearRegressor(2, harmonic), np.zeros(3)
    model.learn_many(X[:150], Y[:150])
    (model := reloaded(model)).learn_many(X[150:], Y[150:])
    for t, (x, y) in enumerate(zip(PADDED, Y, strict=True), 1):
        w += (y - w @ x) * x / t
    assert_close(model.weights.value, w)
    with pytest.raises(ValueError, match="'harmonic' is for supervised learners"):
        egd.TD(2, harmonic)


@pytest.mark.slow
def test_a_supervised_methods_state_grows_with_the_table(harmonic):
    actions = np.arange(len(X)) // 30
    late, declared = egd.Bandit(2, None, harmonic), egd.Bandit(2, 10, harmonic)
    for bandit in late, declared:
        for row in zip(X, actions.tolist(), Y, strict=True):
            bandit.learn(*row)
    assert late._model._table.parts.step.counts.reshape(-1, 3)[0].tolist() == [len(X)] * 3
    assert late.predict(X[0])[0] == declared.predict(X[0])[0] != 0
