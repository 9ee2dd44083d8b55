"""Unsigned EGNormalized is Hedge, so it must keep Hedge's regret bound."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import egd

LOSSES = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=30), elements=st.floats(0, 1))


def bound(experts, rounds, step_size):
    return np.log(experts) / step_size + step_size * rounds / 8


def regret(experts, rounds, step_size, opponent):
    """Play against ``opponent(round, weights) -> losses``, which sees the weights first."""
    updater = egd.EGNormalized(step_size, signed=False)
    weights, suffered, totals = updater.init(experts), 0.0, np.zeros(experts)
    for t in range(rounds):
        losses = opponent(t, weights.value)
        suffered += weights.value @ losses
        totals += losses
        updater.step(weights, losses)
    return suffered - totals.min()


def punish_the_heaviest_half(_, weights):
    order = np.argsort(-weights, kind="stable")
    losses = np.zeros(len(weights))
    losses[order] = np.cumsum(weights[order]) - weights[order] / 2 < 0.5
    return losses


@given(LOSSES, st.floats(0.01, 20))
def test_the_bound_holds_for_any_losses(losses, step_size):
    rounds, experts = losses.shape
    found = regret(experts, rounds, step_size, lambda t, _: losses[t])
    assert found <= bound(experts, rounds, step_size) + 1e-9


@pytest.mark.parametrize("experts", [2, 16, 200])
def test_an_adversary_comes_near_the_bound_but_not_past_it(experts):
    rounds = 500
    step_size = np.sqrt(8 * np.log(experts) / rounds)
    found = regret(experts, rounds, step_size, punish_the_heaviest_half)
    assert 0.4 < found / np.sqrt(rounds * np.log(experts) / 2) <= 1


def test_too_large_a_step_loses_to_the_adversary():
    assert regret(2, 500, 10.0, punish_the_heaviest_half) > 5 * np.sqrt(500 * np.log(2) / 2)


@given(LOSSES, st.floats(0.01, 20))
def test_the_weights_are_the_softmax_of_the_total_losses(losses, step_size):
    updater = egd.EGNormalized(step_size, signed=False)
    weights = updater.init(losses.shape[1])
    for row in losses:
        updater.step(weights, row)
    expected = np.exp(-step_size * (losses.sum(axis=0) - losses.sum(axis=0).min()))
    np.testing.assert_allclose(weights.value, expected / expected.sum(), rtol=1e-9)
