"""With no learner and no setting, an updater arrives whatever the scale of the true weights."""

import pickle

import numpy as np
import pytest
from pairs import assert_close, assert_identical

import egd


def regress(updater, weights, truth, steps, seed=0):
    for x in np.random.default_rng(seed).normal(size=(steps, len(truth))):
        updater.step(weights, (weights.value - truth) @ x * x)


@pytest.mark.parametrize("updater", [egd.GD(), egd.EG()], ids=["gd", "eg"])
@pytest.mark.parametrize("scale", [1e-3, 1, 100, 1e4])
def test_it_arrives_at_any_scale(updater, scale):
    weights, truth = updater.init(3), scale * np.array([3.0, -2.0, 1.0])
    regress(updater, weights, truth, 2000)
    assert weights.value == pytest.approx(truth, rel=1e-3)


def test_gd_follows_distance_over_gradients_from_a_warm_start():
    rng, updater = np.random.default_rng(0), egd.GD()
    start = rng.normal(size=5) * 50
    weights, expected, squares, reach = updater.init(5, start), start.copy(), 0.0, 1.0
    for _ in range(100):
        indices, gradient = rng.permutation(5)[:2], rng.normal(1, 1, 2)
        updater.step(weights, gradient, indices=indices)
        squares += gradient @ gradient
        expected[indices] -= reach * gradient / np.sqrt(squares)
        reach = max(reach, np.linalg.norm(expected - start))
    assert reach > 10
    assert_close(weights.value, expected)


def test_a_pickle_goes_on_identically():
    updater, truth = egd.GD(), np.array([300.0, -200.0])
    regress(updater, weights := updater.init(2), truth, 10)
    twin = pickle.loads(pickle.dumps(weights))
    for one in weights, twin:
        regress(updater, one, truth, 10, seed=1)
    assert_identical(twin.value, weights.value)
