"""Each updater beside its reference, and the ways in which tests compare them."""

import contextlib
import io
import pickle

import numba
import numpy as np
import pytest
import reference
from hypothesis import strategies as st

import egd

seeds = st.integers(0, 2**32 - 1)
needs_jit = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs compiled kernels")


class Momentum(egd.Updater):
    """A user's own updater, with state."""

    def __init__(self, step_size):
        self.step_size = step_size

    def update(self, value, gradient, state):
        state["velocity"] = 0.5 * state.get("velocity", 0.0) + gradient
        return value - self.step_size * state["velocity"]


_PAIRS = {
    "gd": (egd.GD, reference.GD, {}),
    "eg": (egd.EG, reference.EG, {"magnitude": 0.4}),
    "unsigned": (egd.EG, reference.EG, {"magnitude": 0.3, "signed": False}),
    "normalized": (egd.EGNormalized, reference.EGNormalized, {"total": 5.0}),
    "simplex": (egd.EGNormalized, reference.EGNormalized, {"total": 2.0, "signed": False}),
    "own": (Momentum, reference.Momentum, {}),
}
RULES = list(_PAIRS)
BUILT_IN = RULES[:-1]


def updater(name, step_size=0.05):
    kind, _, settings = _PAIRS[name]
    return kind(step_size, **settings)


def rule(name, shape, step_size=0.05):
    _, kind, settings = _PAIRS[name]
    return kind(shape, step_size, **settings)


def assert_close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9, equal_nan=False)


def assert_identical(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_array_equal(actual, expected)


def assert_same_weights(weights, expected):
    for part in ("value", "positive", "negative"):
        assert_close(getattr(weights, part), getattr(expected, part))


def reloaded(learner):
    learner.save(file := io.BytesIO())
    return egd.load(io.BytesIO(file.getvalue()))


@contextlib.contextmanager
def unchanged(owner):
    """Check that the block leaves every bit of a learner's state, or of some weights, alone."""
    before = pickle.dumps(owner)
    yield
    assert pickle.dumps(owner) == before, "the state changed"


def random_input(rng, n, kind):
    """Return an input of `n` features as a learner is given it, and written out in full."""
    if kind == "dense":
        x = rng.uniform(-1, 1, n) * (rng.random(n) < 0.7)
        return x, x
    indices = rng.integers(n, size=rng.integers(4))  # some collide, and some rows are empty
    if kind == "binary":
        return egd.Sparse(indices), reference.dense(n, indices)
    values = rng.uniform(-1, 1, len(indices)) * (rng.random(len(indices)) < 0.9)
    return egd.Sparse(indices, values), reference.dense(n, indices, values)


INPUT_KINDS = ("dense", "binary", "real")
