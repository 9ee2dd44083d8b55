"""The network against backpropagation in NumPy, and against finite differences."""

import numpy as np
import pairs
import pandas as pd
import pytest
import reference
from pairs import assert_close, assert_identical, assert_same_weights

import egd

SHAPES = [(3, 1), (4, 5, 1), (3, 4, 2, 3)]


@pytest.mark.parametrize("name", pairs.RULES)
@pytest.mark.parametrize("layers", SHAPES)
@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_the_network_equals_the_reference(name, layers, activation):
    rng = np.random.default_rng(0)
    network = egd.Network(
        layers, pairs.updater(name), activation=activation, init_scale=0.5, seed=0
    )
    rules = [pairs.rule(name, weights.shape) for weights in network.weights]
    for rule, weights in zip(rules, network.weights, strict=True):
        rule.assign(weights.value)
    X, Y = rng.uniform(-1, 1, (30, layers[0])), rng.uniform(-1, 1, (30, layers[-1]))
    sample_weight = rng.uniform(0.5, 2, 30)
    answers = [
        reference.backpropagate(rules, x, y, activation, weight)
        for x, y, weight in zip(X, Y, sample_weight, strict=True)
    ]
    assert_close(network.learn_many(X, Y, sample_weight=sample_weight), np.squeeze(answers))
    for rule, weights in zip(rules, network.weights, strict=True):
        assert_same_weights(weights, rule)


@pytest.mark.parametrize("layers", SHAPES)
@pytest.mark.parametrize("activation", ["tanh", "logistic"])
@pytest.mark.parametrize("output", ["linear", "tanh"])
def test_the_gradient_equals_finite_differences(layers, activation, output):
    rng = np.random.default_rng(0)
    network = egd.Network(
        layers, egd.GD(1.0), activation=activation, output_activation=output, init_scale=1, seed=0
    )
    x, y = rng.uniform(-1, 1, layers[0]), rng.uniform(-1, 1, layers[-1])
    starts = [weights.value for weights in network.weights]

    def loss(layer, place, change):
        moved = starts[layer].copy()
        moved[place] += change
        network.weights[layer].value = moved
        error = y - network.predict(x)
        network.weights[layer].value = starts[layer]
        return error @ error / 2

    slopes = [
        [(loss(layer, at, 1e-6) - loss(layer, at, -1e-6)) / 2e-6 for at in np.ndindex(start.shape)]
        for layer, start in enumerate(starts)
    ]
    network.learn(x, y)
    for start, weights, expected in zip(starts, network.weights, slopes, strict=True):
        np.testing.assert_allclose((start - weights.value).ravel(), expected, atol=1e-8)


@pytest.mark.parametrize("layers", SHAPES)
def test_batches_and_sparse_rows_equal_the_dense_loop(layers):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (30, layers[0])) * (rng.random((30, layers[0])) < 0.6)
    Y = np.squeeze(rng.uniform(-1, 1, (30, layers[-1])))
    rows = [egd.Sparse(np.flatnonzero(x), x[x != 0]) for x in X]
    looped, batched, sparse = (egd.Network(layers, egd.GD(0.1), seed=0) for _ in range(3))
    answers = list(map(looped.learn, X, Y))
    assert_close(batched.learn_many(X, Y), answers)
    assert_close(list(map(sparse.learn, rows, Y)), answers)
    assert_close(batched.predict_many(X), [looped.predict(x) for x in X])


def test_starting_weights_have_their_shapes_scale_and_seed():
    def start(**options):
        return [
            weights.value for weights in egd.Network((10, 5, 1), egd.EG(0.1), **options).weights
        ]

    hidden, output = start(seed=0)
    assert (hidden.shape, output.shape) == ((5, 11), (1, 6))
    assert -0.1 <= hidden.min() < -0.08 and 0.08 < hidden.max() <= 0.1
    assert_identical(start(seed=0)[0], hidden)
    assert (start(seed=1)[0] != hidden).all()
    assert not any(value.any() for value in start(init_scale=0))


@pytest.mark.filterwarnings("ignore:.*order")
def test_named_targets_are_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["a", "b"])
    X, swapped = frame.to_numpy(), frame[["b", "a"]]
    named, plain = (egd.Network((2, 3, 2), egd.GD(0.1), seed=0) for _ in range(2))
    for network, again in (named, swapped), (plain, frame):
        network.learn_many(X, frame)
        network.learn_many(X, again)
        network.learn(X[0], again.iloc[0])
    np.testing.assert_array_equal(named.predict_many(X), plain.predict_many(X))


def relative_loss(network, X, truth, noise=0.1):
    """Return the squared error over the last fifth of a stream, over the truth's variance."""
    y = truth + noise * truth.std() * np.random.default_rng(1).normal(size=truth.shape)
    return np.mean((network.learn_many(X, y) - truth)[-len(X) // 5 :] ** 2) / truth.var()


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD()], ids=repr)
@pytest.mark.parametrize(
    ("centres", "scales", "unit"),
    [(0, 1, 1), (0, 1, 1e6), ([3, -8], 1, 1), (0, [1e-4, 10], 1)],
    ids=repr,
)
def test_the_defaults_learn_a_product_in_any_units(updater, centres, scales, unit):
    X = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    truth = unit * (X[:, 0] * X[:, 1] + 5)
    assert (
        relative_loss(egd.Network((2, 8, 1), updater, seed=0), centres + scales * X, truth) < 0.01
    )


def test_the_defaults_find_two_inputs_among_fifty():
    X = np.random.default_rng(0).uniform(-1, 1, (30_000, 50))
    truth = np.sin(2 * X[:, 0]) + np.abs(X[:, 1])
    assert relative_loss(egd.Network((50, 8, 1), seed=0), X, truth) < 0.03


@pytest.mark.parametrize("row", [0, 5, 3000])
@pytest.mark.slow
def test_the_defaults_get_over_a_wild_cell(row):
    X = np.random.default_rng(0).uniform(-1, 1, (30_000, 2))
    truth, X[row, 0] = X[:, 0] * X[:, 1], 1e9
    assert relative_loss(egd.Network((2, 8, 1), seed=0), X, truth) < 0.02


def test_the_default_step_equals_its_equations():
    rng = np.random.default_rng(0)
    X, Y = rng.normal([0, 3, 0], [1, 1, 0.1], (60, 3)), rng.normal(size=(60, 2))
    network = egd.Network((3, 4, 2), seed=0)
    layers = [weights.value.copy() for weights in network.weights]
    squares, sigma = [np.zeros(layer.shape) for layer in layers], 0.0
    centres, masses, scales = np.zeros((3, 7))
    for t, (x, y, found) in enumerate(zip(X, Y, network.learn_many(X, Y), strict=True)):
        hidden = np.tanh(layers[0] @ np.append(x, 1))
        errors = y - layers[1] @ np.append(hidden, 1)
        assert_close(found, y - errors)
        deviations, e, rho = np.append(x, hidden) - centres, np.linalg.norm(errors), 8 / (t + 7)
        if t == 0:
            layers[1][:, -1] += errors
        else:
            deltas = [errors / e @ layers[1][:, :-1] * (1 - hidden**2), errors / e]
            e = min(e, 8 * sigma) if sigma else e
            sigma, gains, reach = np.sqrt((1 - rho) * sigma**2 + rho * e**2), [], 0.0
            inverses = [1 / scales[:3] if t > 16 else np.zeros(3), np.ones(4)]
            for k, (own, unit) in enumerate([(slice(3), 1.0), (slice(3, 7), sigma / np.sqrt(2))]):
                g = np.outer(deltas[k], np.append(deviations[own], 1))
                squares[k] += (g * e / sigma) ** 2 - rho * squares[k]
                slopes = np.abs(layers[k][:, :-1]) + 1.5 * unit * inverses[k] / np.sqrt(3 + k)
                slopes = np.c_[slopes, np.full(len(slopes), unit)]
                gains.append(0.2 * slopes * g / (sigma * np.sqrt(squares[k])))
                reach += (gains[k] * g).sum()
                gains[k][:, -1] -= gains[k][:, :-1] @ centres[own]
            for layer, gain in zip(layers, gains, strict=True):
                layer += e * gain / np.sqrt(1 + (1 + (t - 1) / 2000) * reach**2)
        most, rho = np.where(np.arange(7) < 3, 8 * scales, 8) if t >= 16 else np.inf, 8 / (t + 8)
        sizes = np.minimum(np.abs(deviations), most) * (t > 0)
        centres += rho * np.clip(deviations, -most, most)
        masses += rho * (sizes - masses)
        scales += (sizes - scales) * rho * sizes / (masses + 1e-300)
