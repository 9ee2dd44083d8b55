"""Whatever the numbers, a call leaves finite weights and a usable learner."""

import contextlib

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pairs import reloaded

import egd

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WIDTH = 3
SIZES = [0.0, 1.0, 0.3, 1e10, 1e-10, 1e-300, 5e-324, 1e-155, 1e155, 1e300, 1.7e308]
numbers = st.sampled_from([sign * size for size in SIZES for sign in (1, -1)])
rows = st.one_of(
    st.lists(numbers, min_size=WIDTH, max_size=WIDTH).map(np.array),
    st.sampled_from(SIZES).map(lambda size: np.full(WIDTH, size)),
)
seeds = st.integers(0, 9)


class Descent(egd.Updater):
    def update(self, value, gradient, state):
        return value - 0.1 * gradient


class Machine(RuleBasedStateMachine):
    """The rules and the promises that hold for anything with weights."""

    def __init__(self, build):
        super().__init__()
        self.learner = build()
        self.start = self.values()

    def layers(self):
        weights = self.learner.weights
        return weights if isinstance(weights, list) else [weights]

    def values(self):
        return [layer.value for layer in self.layers()]

    def mass(self):
        return max((layer.positive + layer.negative).max() for layer in self.layers())

    def attempt(self, call, *arguments, **options):
        before, mass = self.values(), self.mass()
        try:
            assert np.isfinite(call(*arguments, **options)).all()
        except egd.DivergenceError as error:
            assert "step_size" in str(error)
            if not error.completed:
                # The halves move with an "auto" magnitude, and their difference is rounded anew.
                for layer, old in zip(self.layers(), before, strict=True):
                    assert (abs(layer.value - old) <= 1e-15 * (mass + self.mass())).all()

    @rule(size=numbers)
    def assign(self, size):
        with contextlib.suppress(ValueError):  # negative, too large, or beyond the total
            self.layers()[0].value = size

    @precondition(lambda self: not isinstance(self.learner.updater, Descent))
    @rule()
    def reload(self):
        before = self.values()
        self.learner = reloaded(self.learner)
        np.testing.assert_equal(self.values(), before)

    @precondition(lambda self: isinstance(getattr(self.learner.updater, "step_size", ""), float))
    @rule(size=st.sampled_from([0.0, 1e-300, 0.1, 1e10]))
    def schedule(self, size):
        self.learner.step_size = size

    @invariant()
    def weights_are_sound(self):
        for layer in self.layers():
            mass = layer.positive + layer.negative
            assert np.isfinite(mass).all() and min(layer.positive.min(), layer.negative.min()) >= 0
            if isinstance(self.learner.updater, egd.EGNormalized):
                np.testing.assert_allclose(mass.sum(axis=-1), self.learner.updater.total, 1e-9)

    def teardown(self):
        """From ordinary weights, ordinary data must be learned from again."""
        step_size = getattr(self.learner.updater, "step_size", None)
        if isinstance(step_size, str | float):
            self.learner.step_size = 0.01
        if isinstance(step_size, str):  # going back makes it start afresh, whatever it had seen
            self.learner.step_size = step_size
        if hasattr(self.learner, "reset_traces"):
            self.learner.reset_traces()
        for layer, value in zip(self.layers(), self.start, strict=True):
            layer.value = value
        before = self.values()
        for x in np.random.default_rng(0).random((10, WIDTH)):
            self.learn_ordinary(x)
        assert any((new != old).any() for new, old in zip(self.values(), before, strict=True))


def batch(scales, constant, seed):
    """Twenty rows with columns of the given scales, the first of them perhaps constant."""
    X = np.random.default_rng(seed).uniform(-1, 1, (20, WIDTH))
    X[:, 0] = 1.0 if constant else X[:, 0]
    return X * scales


class Supervised(Machine):
    def target(self, y):
        classes = getattr(self.learner, "classes", None)
        if getattr(self.learner, "outputs", None):
            return np.stack([y, np.ones_like(y)], axis=-1)
        return y if classes is None else (np.asarray(y) > 0) * (len(classes) - 1)

    def learn_ordinary(self, x):
        self.learner.learn(x, self.target(x[0] - 0.4))

    @initialize(steps=st.sampled_from([0, 30]))
    def warm_up(self, steps):
        for x in np.random.default_rng(0).random((steps, WIDTH)):
            self.learn_ordinary(x)

    @rule(x=rows, y=numbers, weight=st.sampled_from([1.0, 1.0, 0.0, 1e-300, 1e10, 1e300]))
    def learn(self, x, y, weight):
        self.attempt(self.learner.learn, x, self.target(y), sample_weight=weight)

    @rule(scales=rows, constant=st.booleans(), size=numbers, seed=seeds)
    def learn_many(self, scales, constant, size, seed):
        y = size * np.random.default_rng(seed).uniform(-1, 1, 20)
        self.attempt(self.learner.learn_many, batch(scales, constant, seed), self.target(y))

    @rule(x=rows)
    def predict(self, x):
        self.attempt(getattr(self.learner, "predict_proba", self.learner.predict), x)


class Reinforcement(Machine):
    def transition(self, x, action, reward, following, **options):
        if isinstance(self.learner, egd.TD):
            return self.learner.learn(x, reward, following, **options)
        if isinstance(self.learner, egd.ActorCritic):
            return self.learner.learn(x, action, reward, following, **options)
        return self.learner.learn(x, action, reward, following, 1 - action, **options)

    def learn_ordinary(self, x):
        self.transition(x, 0, 1.0, x[::-1])

    @initialize(steps=st.sampled_from([0, 30]), lam=st.sampled_from([0.0, 1e-300, 0.9, 1.0]))
    def warm_up(self, steps, lam):
        for x in np.random.default_rng(0).random((steps, WIDTH)):
            self.learn_ordinary(x)
        self.learner.lam = lam

    @rule(x=rows, action=st.integers(0, 1), reward=numbers, following=rows, end=st.booleans())
    def learn(self, x, action, reward, following, end):
        self.attempt(self.transition, x, action, reward, following, terminated=end)

    @rule(scales=rows, constant=st.booleans(), reward=numbers, seed=seeds)
    def wander(self, scales, constant, reward, seed):
        X = batch(scales, constant, seed)
        for t in range(10):
            self.attempt(self.transition, X[t], t % 2, reward, X[t + 1])

    @rule(x=rows)
    def predict(self, x):
        self.attempt(self.learner.predict, x)

    @precondition(lambda self: hasattr(self.learner, "act"))
    @rule(x=rows)
    def act(self, x):
        with contextlib.suppress(egd.DivergenceError):
            assert 0 <= self.learner.act(x) <= 1


def tiles():
    return egd.TileCoder([0] * WIDTH, [1] * WIDTH, tiles=2, tilings=2, wrap=[True, False, False])


SUPERVISED = {
    "eg-auto": lambda: egd.LinearRegressor(WIDTH),
    "eg-auto-bare": lambda: egd.LinearRegressor(WIDTH, fit_intercept=False),
    "eg-auto-logistic": lambda: egd.LinearClassifier(WIDTH),
    "eg-auto-softmax": lambda: egd.LinearClassifier(WIDTH, classes=range(3)),
    "eg-auto-average": lambda: egd.LinearRegressor(WIDTH, average=True),
    "eg-auto-outputs": lambda: egd.LinearRegressor(WIDTH, outputs=2),
    "eg-auto-quantiles": lambda: egd.LinearRegressor(WIDTH, loss="quantile", quantile=[0.1, 0.9]),
    "eg-adagrad": lambda: egd.LinearRegressor(WIDTH, egd.EG("adagrad")),
    "eg": lambda: egd.LinearRegressor(WIDTH, egd.EG(0.1)),
    "eg-average": lambda: egd.LinearRegressor(WIDTH, egd.EG(0.1), average=True),
    "eg-relative": lambda: egd.LinearRegressor(WIDTH, egd.EG(egd.Relative(0.5))),
    "eg-unsigned": lambda: egd.LinearRegressor(WIDTH, egd.EG(0.1, signed=False)),
    "gd-auto": lambda: egd.LinearRegressor(WIDTH, egd.GD()),
    "gd-softmax": lambda: egd.LinearClassifier(WIDTH, egd.GD(0.1), classes=range(3)),
    "normalized": lambda: egd.LinearRegressor(WIDTH, egd.EGNormalized(0.1, total=5)),
    "network": lambda: egd.Network((WIDTH, 2, 1), seed=0),
    "own": lambda: egd.LinearRegressor(WIDTH, Descent()),
}
REINFORCEMENT = {
    "eg-auto": lambda: egd.TD(WIDTH, gamma=0.9),
    "eg-auto-tiles": lambda: egd.Sarsa(tiles(), 2, epsilon=0.1, seed=0),
    "eg": lambda: egd.QLearning(WIDTH, 2, egd.EG(0.01), trace="accumulating", seed=0),
    "eg-relative": lambda: egd.Sarsa(tiles(), 2, egd.EG(egd.Relative(0.5)), seed=0),
    "gd-auto": lambda: egd.ExpectedSarsa(WIDTH, 2, egd.GD(), epsilon=0.1, seed=0),
    "gd": lambda: egd.TD(WIDTH, egd.GD(0.01)),
    "gd-dutch": lambda: egd.Sarsa(WIDTH, 2, egd.GD(0.01), trace="dutch", seed=0),
    "normalized": lambda: egd.Sarsa(WIDTH, 2, egd.EGNormalized(0.1, total=5), seed=0),
    "actor": lambda: egd.ActorCritic(WIDTH, 2, gamma=0.9, seed=0),
    "actor-box": lambda: egd.ActorCritic(WIDTH, (0, 1), gamma=0.9, seed=0),
    "own": lambda: egd.TD(WIDTH, Descent(), gamma=0.9),
}
QUICK = settings(max_examples=15, stateful_step_count=12)


@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.slow
def test_supervised_learners(name):
    run_state_machine_as_test(lambda: Supervised(SUPERVISED[name]), settings=QUICK)


@pytest.mark.parametrize("name", REINFORCEMENT)
@pytest.mark.slow
def test_reinforcement_learners(name):
    run_state_machine_as_test(lambda: Reinforcement(REINFORCEMENT[name]), settings=QUICK)


class Decisions(RuleBasedStateMachine):
    """A mixture and a bandit have no weights to show, but always a distribution."""

    def __init__(self, loss):
        super().__init__()
        self.mix, self.bandit = egd.Mixture(WIDTH, loss=loss, delay=2), egd.Bandit(WIDTH, 2, seed=0)

    @rule(x=rows, y=numbers, action=st.integers(0, 1))
    def learn(self, x, y, action):
        assert x.min() <= self.mix.learn(x, y) <= x.max()
        with contextlib.suppress(egd.DivergenceError):
            self.bandit.learn(x, action, y)

    @rule(scales=rows, constant=st.booleans(), size=numbers, seed=seeds)
    def learn_many(self, scales, constant, size, seed):
        X, y = batch(scales, constant, seed), size * np.random.default_rng(seed).uniform(-1, 1, 20)
        assert np.isfinite(self.mix.learn_many(X, y)).all()
        with contextlib.suppress(egd.DivergenceError):
            self.bandit.learn_many(X, np.arange(20) % 2, y)

    @rule()
    def reload(self):
        self.mix, self.bandit = reloaded(self.mix), reloaded(self.bandit)

    @invariant()
    def shares_are_a_distribution(self):
        found = [list(self.mix.shares.values())]
        with contextlib.suppress(egd.DivergenceError):
            found.append(self.bandit.probabilities(np.ones(WIDTH)))
        for shares in found:
            assert min(shares) >= 0 and sum(shares) == pytest.approx(1)


@pytest.mark.parametrize("loss", ["squared", "quantile"])
@pytest.mark.slow
def test_a_mixture_and_a_bandit(loss):
    run_state_machine_as_test(lambda: Decisions(loss), settings=QUICK)


class Bare(RuleBasedStateMachine):
    def __init__(self, updater):
        super().__init__()
        self.updater, self.weights = updater, updater.init(WIDTH)

    @rule(gradient=rows, indices=st.sampled_from([None, [0, 0, 2], [2, 1, 0]]))
    def step(self, gradient, indices):
        before = self.weights.value
        try:
            self.updater.step(self.weights, gradient, indices=indices)
        except egd.DivergenceError:
            np.testing.assert_array_equal(self.weights.value, before)

    @invariant()
    def weights_are_finite(self):
        assert np.isfinite(self.weights.positive + self.weights.negative).all()


@pytest.mark.parametrize("step_size", [0.1, "auto"])
@pytest.mark.parametrize(
    "kind",
    [
        egd.GD,
        egd.EG,
        lambda a: egd.EG(a, signed=False),
        lambda a: egd.EGNormalized(a, total=5),
        lambda a: egd.EGNormalized(a, signed=False),
    ],
)
def test_steps_without_a_learner(kind, step_size):
    run_state_machine_as_test(lambda: Bare(kind(step_size)), settings=QUICK)


@pytest.mark.parametrize("step_size", [1.0, egd.Relative(0.5), "auto"])
@pytest.mark.parametrize("kind", ["regressor", "td"])
def test_a_positive_weight_comes_back_from_a_long_push_towards_zero(kind, step_size):
    updater = egd.EG(step_size, magnitude=0.5, signed=False)
    if kind == "td":
        learner = egd.TD(1, updater, gamma=0.0)
    else:
        learner = egd.LinearRegressor(1, updater, fit_intercept=False)
    if (kind, step_size) == ("regressor", "auto"):  # under a bound, it fits the whole stream
        learner.learn_many(np.ones((2000, 1)), -np.ones(2000))
        assert learner.predict([1.0]) == pytest.approx(0.0, abs=0.01)
        learner.learn_many(np.ones((18_000, 1)), np.ones(18_000))
        assert 0.75 < learner.predict([1.0]) <= 1.0  # the mean target is 0.8
        return
    for y, steps in (-1.0, 2000), (1.0, 3000):
        for _ in range(steps):
            learner.learn(*([1.0], y, [1.0])[: 3 if kind == "td" else 2])
        assert learner.predict([1.0]) == pytest.approx(max(y, 0.0), abs=0.01)


@pytest.mark.parametrize("magnitude", [1e-300, 1.0])
def test_a_signed_weight_crosses_zero_from_far_away(magnitude):
    updater = egd.EG(1.0, magnitude=magnitude)
    weights = updater.init(1)
    for gradient in [-100.0] * 6 + [100.0] * 7:
        updater.step(weights, [gradient])
    assert weights.value[0] / magnitude == pytest.approx(-2 * np.sinh(100.0), rel=1e-9)


@pytest.mark.parametrize("kind", ["regressor", "td"])
@pytest.mark.parametrize("rule", [egd.EG, pytest.param(egd.GD, marks=pytest.mark.slow)])
@pytest.mark.parametrize("before", [0, 500])
@pytest.mark.parametrize(
    ("x_scale", "y_scale"), [(1e10, 1), (1, 1e10), (1e10, 1e10), (1e-300, 1), (1, 1e-300), (0, 1)]
)
def test_auto_recovers_unaided_from_a_burst_of_wild_data(kind, rule, before, x_scale, y_scale):
    X = np.random.default_rng(0).uniform(-1, 1, (10_000, WIDTH))
    y = X @ [2.0, -1.0, 0.0]
    X[before : before + 20] *= x_scale
    y[before : before + 20] *= y_scale
    if kind == "td":
        errors = egd.TD(WIDTH, rule(), gamma=0.0).learn_many(X, y, X)
    else:
        errors = y - egd.LinearRegressor(WIDTH, rule()).learn_many(X, y)
    assert np.abs(errors[before + 5000 :]).reshape(-1, 500).mean(axis=1).max() < 0.01
