"""Bare steps of every updater, against the equations."""

import dataclasses

import numpy as np
import pairs
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, assert_same_weights, seeds, unchanged

import egd

shapes = st.lists(st.integers(1, 5), min_size=1, max_size=3).map(tuple)


@pytest.mark.parametrize("name", pairs.RULES)
@given(seed=seeds, shape=shapes, scale=st.sampled_from([1e-6, 1.0, 10.0, 40.0]))
def test_dense_and_sparse_steps_equal_the_reference(name, seed, shape, scale):
    rng = np.random.default_rng(seed)
    updater, expected = pairs.updater(name), pairs.rule(name, shape)
    weights, size = updater.init(shape), np.prod(shape)
    assert_same_weights(weights, expected)
    for _ in range(12):
        if rng.random() < 0.5:
            gradient = scale * rng.uniform(-1, 1, shape)
            updater.step(weights, gradient)
        else:
            indices = rng.integers(size, size=rng.integers(5))
            entries = scale * rng.uniform(-1, 1, len(indices))
            updater.step(weights, entries, indices=indices)
            gradient = reference.dense(size, indices, entries).reshape(shape)
        expected.step(gradient)
        assert_same_weights(weights, expected)
        assert_identical(weights.value, weights.positive - weights.negative)


@pytest.mark.parametrize("start", [0.0, 1e-8, -3.0, 1e8])
@pytest.mark.parametrize("longest", [0.119, 0.3, 0.5, 300])  # the longest step picks the formula
def test_an_eg_step_of_any_length_is_exact_to_rounding(start, longest):
    lengths = np.concatenate([np.geomspace(1e-12, 300, 200), np.linspace(0.1, 1.1, 101)])
    lengths = np.append(lengths[lengths < longest], longest)
    theta = np.concatenate([lengths, -lengths])
    updater = egd.EG(1.0, magnitude=0.5)
    weights = updater.init(len(theta), start)
    updater.step(weights, -theta)
    larger = reference.split(abs(start), 0.5)[0]
    positive, negative = (larger, 0.25 / larger)[:: 1 if start >= 0 else -1]
    rtol = 1e-12 if longest > 1 else 2e-15
    np.testing.assert_allclose(weights.positive, positive * np.exp(theta), rtol=rtol)
    np.testing.assert_allclose(weights.negative, negative * np.exp(-theta), rtol=rtol)


@pytest.mark.parametrize("name", pairs.RULES)
@given(seed=seeds, shape=shapes)
def test_a_given_value_is_split_and_stepped_like_the_reference(name, seed, shape):
    rng = np.random.default_rng(seed)
    value = rng.uniform(-0.9, 0.9, shape)
    if name in ("unsigned", "simplex"):
        value = 2 * rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    updater, expected = pairs.updater(name), pairs.rule(name, shape)
    weights = updater.init(shape, value)
    expected.assign(value)
    assert_close(weights.value, value)
    gradient = rng.normal(size=shape)
    updater.step(weights, gradient)
    expected.step(gradient)
    assert_same_weights(weights, expected)


@pytest.mark.parametrize("name", pairs.RULES)
def test_a_step_size_given_to_step_counts_for_that_step_only(name):
    updater, expected = pairs.updater(name), pairs.rule(name, 3)
    weights, gradient = updater.init(3), np.array([1.0, -2.0, 0.5])
    for step_size in (0.3, None, 0, None):
        updater.step(weights, gradient, step_size=step_size)
        expected.step_size = 0.05 if step_size is None else step_size
        expected.step(gradient)
        assert_same_weights(weights, expected)


@pytest.mark.parametrize(
    ("updater", "positive", "negative"),
    [
        (egd.GD(), 0, 0),
        (egd.EG(), 1 / 4, 1 / 4),
        (egd.EG(0.1), 1 / 4, 1 / 4),
        (egd.EG(magnitude=3, signed=False), 3, 0),
        (egd.EGNormalized(total=4), 1 / 2, 1 / 2),
        (egd.EGNormalized(signed=False), 1 / 4, 0),
    ],
    ids=repr,
)
def test_starting_weights(updater, positive, negative):
    weights = updater.init((2, 4))
    assert_close(weights.positive, np.full((2, 4), positive))
    assert_close(weights.negative, np.full((2, 4), negative))


@pytest.mark.parametrize("name", ["eg", "unsigned", "normalized", "simplex"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("strides", [1, 200])
def test_a_half_pushed_800_nats_down_comes_back(name, sparse, strides):
    nats = 600 if name == "eg" else 800  # there the other half rises as far, and must stay finite
    updater = pairs.updater(name, 1.0)
    weights = updater.init(3)
    for sign in (1, -1):
        for _ in range(strides):
            if sparse:
                updater.step(weights, [sign * nats / strides], indices=[1])
            else:
                updater.step(weights, [0, sign * nats / strides, 0])
        assert sign < 0 or weights.positive[1] < 1e-250
    assert_same_weights(weights, pairs.rule(name, 3))


@pytest.mark.parametrize("name", ["normalized", "simplex"])
def test_the_running_total_does_not_drift_as_the_mass_moves_about(name):
    rng = np.random.default_rng(0)
    updater = pairs.updater(name, 1.0)
    weights, logs = updater.init(8), np.zeros(8)
    for _ in range(400):
        i, target = rng.integers(8), rng.normal() * rng.choice([1, 30, 400])
        updater.step(weights, [logs[i] - target], indices=[i])
        logs[i] = target
        both = np.array([logs, -logs if updater.signed else np.full(8, -np.inf)])
        mass = np.exp(both - both.max())
        assert_close([weights.positive, weights.negative], updater.total * mass / mass.sum())


@pytest.mark.parametrize("name", ["gd", "eg", "unsigned", "own"])
@pytest.mark.parametrize("indices", [None, [0, 1, 2]])
def test_an_overflow_raises_and_changes_nothing(name, indices):
    updater = pairs.updater(name, 10.0)
    weights = updater.init(3)
    with unchanged(weights), pytest.raises(egd.DivergenceError, match="lower step_size"):
        updater.step(weights, [0.01, -1e308, 0.01], indices=indices)
    assert issubclass(egd.DivergenceError, ArithmeticError)


@pytest.mark.parametrize("name", pairs.RULES)
def test_arrays_are_read_only_snapshots_and_arguments_are_left_alone(name):
    updater = pairs.updater(name)
    value, gradient, indices = np.array([0.5, 1.5]), np.array([1.0, -1.0]), np.array([1, 0])
    weights, other = updater.init(2, value), updater.init(2)
    snapshots = weights.value, weights.positive, weights.negative
    copies = np.array(snapshots)
    with unchanged(other), unchanged(updater):
        updater.step(weights, gradient)
        updater.step(weights, gradient[:1], indices=indices[:1])
    assert_identical(snapshots, copies)
    assert_identical([value, gradient, indices], [[0.5, 1.5], [1, -1], [1, 0]])
    assert all(array.flags.writeable for array in (value, gradient, indices))
    assert all(array.dtype == np.float64 and not array.flags.writeable for array in snapshots)


@pytest.mark.parametrize("name", pairs.BUILT_IN)
def test_an_updater_is_immutable_and_its_repr_rebuilds_it(name):
    updater = pairs.updater(name, egd.Relative(0.5))
    with pytest.raises(dataclasses.FrozenInstanceError):
        updater.step_size = 1.0
    assert eval(repr(updater), vars(egd).copy()) == updater


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: egd.GD(-0.1), ValueError, "step_size.*-0.1"),
        (lambda: egd.GD(np.nan), ValueError, "step_size.*nan"),
        (lambda: egd.EG(np.inf), ValueError, "step_size.*inf"),
        (lambda: egd.EG("fast"), ValueError, "step_size.*fast"),
        (lambda: egd.EG(None), TypeError, "step_size"),
        (lambda: egd.EG(1j), TypeError, "step_size.*complex"),
        (lambda: egd.EG(magnitude=0), ValueError, "magnitude"),
        (lambda: egd.EG(magnitude="big"), ValueError, "magnitude"),
        (lambda: egd.EG(signed=2), ValueError, "signed"),
        (lambda: egd.EGNormalized(), ValueError, "total"),
        (lambda: egd.EGNormalized(total=-1), ValueError, "total"),
        (lambda: egd.Relative(-1), ValueError, "fraction"),
        (lambda: egd.GD().init(0), ValueError, "shape"),
        (lambda: egd.GD().init(2.5), TypeError, "shape"),
        (lambda: egd.GD().init((10**6, 10**6)), ValueError, "memory"),
        (lambda: egd.GD().init(2, [1, 2, 3]), ValueError, "value.*shape"),
        (lambda: egd.EG().init(2, [1, np.nan]), ValueError, "value.*nan"),
        (lambda: egd.EG(signed=False).init(2, [1, -1]), ValueError, "value.*negative"),
        (lambda: egd.EGNormalized(total=1).init(2, [0.6, -0.6]), ValueError, "value.*total"),
        (lambda: egd.EGNormalized(signed=False).init(2, [0.6, 0.6]), ValueError, "value.*total"),
        (lambda: egd.Updater().init(2), TypeError, "update"),
    ],
)
def test_bad_settings_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("name", pairs.RULES)
@pytest.mark.parametrize(
    ("gradient", "options", "error", "message"),
    [
        ([1, 2], {}, ValueError, "gradient.*shape"),
        ([1, 2, np.nan], {}, ValueError, "gradient.*nan"),
        ([1, 2, 3j], {}, TypeError, "gradient.*complex"),
        ([1, 2], {"indices": [0]}, ValueError, "indices"),
        ([1, 2], {"indices": [0, 3]}, IndexError, "indices.*3"),
        ([1, 2], {"indices": [0, -1]}, IndexError, "indices.*-1"),
        ([1, 2], {"indices": [0, 1.5]}, TypeError, "indices"),
        ([1, 2, 3], {"step_size": -1}, ValueError, "step_size"),
    ],
)
def test_a_bad_step_is_refused_and_changes_nothing(name, gradient, options, error, message):
    updater = pairs.updater(name)
    weights = updater.init(3)
    with unchanged(weights), pytest.raises(error, match=message):
        updater.step(weights, gradient, **options)


def test_a_bare_step_refuses_a_relative_size_and_the_weights_of_another_rule():
    updater = egd.GD(egd.Relative(0.5))
    with pytest.raises(ValueError, match=r"Relative.*learner"):
        updater.step(updater.init(1), [1.0])
    with pytest.raises(ValueError, match="weights"):
        egd.GD(0.1).step(egd.EG(0.1).init(1), [1.0])
