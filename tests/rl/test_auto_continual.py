"""The TD defaults go on learning at any age, off-policy, and from a format 1 checkpoint."""

from pathlib import Path

import numpy as np
import pytest
from fixtures.record_release import progressive_loss
from pairs import reloaded

import egd

RELEASE = Path(__file__).parents[1] / "fixtures" / "release_19fb3de"


def teach(td, values, steps, rng, states=None, noise=1.0):
    """Learn from a random order of states, and return the RMS error of their values."""
    states = np.arange(len(values)) if states is None else states
    path, features = rng.choice(states, steps + 1), np.eye(len(values))
    here, there = path[:-1], path[1:]
    rewards = values[here] - td.gamma * values[there] + noise * rng.normal(size=steps)
    td.learn_many(features[here], rewards, features[there])
    return np.sqrt(np.mean((td.weights.value - values)[states] ** 2))


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD()], ids=repr)
@pytest.mark.parametrize("change", ["all values", "one value", "new states"])
def test_an_old_learner_takes_a_change_about_as_well_as_a_fresh_one(updater, change):
    rng = np.random.default_rng(0)
    values, states = rng.normal(size=40), np.arange(20)
    old, fresh = (egd.TD(40, updater, gamma=0.8) for _ in range(2))
    assert teach(old, values, 200_000, rng, states) < 0.15
    if change == "all values":
        values = rng.normal(size=40)
    elif change == "one value":
        values[3] += 5
    else:
        states += 20
    errors = []
    for td in old, fresh:
        rng = np.random.default_rng(1)
        errors.append(sum(teach(td, values, 200, rng, states) for _ in range(20)))
    assert errors[0] < 1.3 * errors[1]


def test_a_rare_feature_keeps_a_larger_step_size_than_a_common_one():
    td, states = egd.TD(3, gamma=0.5), np.repeat([0, 1, 2], [1000, 1000, 1])
    teach(td, np.ones(3), 50_000, np.random.default_rng(0), states)
    assert td.step_sizes[2] > 20 * td.step_sizes[:2].max()


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD()], ids=repr)
def test_recovers_from_a_burst_late_in_life(updater):
    rng, values, td = np.random.default_rng(0), np.arange(10.0), egd.TD(10, updater, gamma=0.8)
    teach(td, values, 300_000, rng)
    assert teach(td, values, 20, rng, noise=1e10) > 1e5
    assert teach(td, values, 50_000, rng) < 0.15


@pytest.mark.parametrize("scale", [2.0**-660, 2.0**660])
def test_rewards_whose_squares_overflow_or_vanish_change_no_step_size(scale):
    plain, scaled = (egd.TD(5, egd.GD(), gamma=0.8) for _ in range(2))
    for td, unit in (plain, 1.0), (scaled, scale):
        with np.errstate(over="ignore"):
            teach(td, unit * np.arange(5.0), 3000, np.random.default_rng(0), noise=unit)
    np.testing.assert_allclose(scaled.step_sizes, plain.step_sizes, rtol=1e-9)


@pytest.mark.slow
def test_tdrc_stays_bounded_on_bairds_counterexample():
    features = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
    path = np.random.default_rng(0).integers(7, size=50_001)
    td = egd.TD(8, gamma=0.99, lam=0.0, correction="tdrc")
    td.weights.value = [1.0] * 6 + [10.0, 1.0]
    transitions = features[path[:-1]], np.zeros(50_000), features[path[1:]]
    predictions = td.learn_many(*transitions, rho=7.0 * (path[1:] == 6), output="prediction")
    assert np.abs(predictions).max() < 30


@pytest.mark.slow
@pytest.mark.parametrize("order", [3, 5])
def test_mountain_car_is_learned_on_a_fourier_basis(order):
    env, steps = egd.envs.MountainCar(), []
    for seed in range(30):
        agent = egd.Sarsa(egd.Fourier(env.low, env.high, order), 3, seed=seed)
        steps.append(egd.train(agent, env, 30, max_episode_steps=5000, seed=seed).steps)
    assert np.mean(steps) <= 170


@pytest.mark.parametrize("name", ["td_eg_auto", "td_gd_auto", "sarsa_eg_auto"])
def test_each_quantity_of_format_1_keeps_its_meaning(name):
    with np.load(RELEASE / f"{name}.npz") as archive:
        old, visited = archive["step.statistics"], archive["step.lagging"] != 0
    learner = egd.load(RELEASE / f"{name}.npz")
    shared = learner._critic.predictions[0]
    weights = {name: field.ravel()[visited] for name, field in learner._gains().items()}
    places = {"steps": 0, "curvature": 5, "recent_error": 6, "magnitude": 7}
    places |= {"recent_return": 8, "largest_return": 9}
    assert {field: shared[field] for field in places} == {k: old[i] for k, i in places.items()}
    assert weights["gain"] == pytest.approx(max(old[1], 2**-11), rel=0.42)
    assert shared["peak"] == weights["gain"][0] * old[4]
    if name == "td_gd_auto":
        assert weights["spread"] == pytest.approx(old[2] / np.sqrt(4 * old[5]))


def test_an_older_checkpoint_keeps_its_replacing_traces():
    td = egd.load(RELEASE / "td_eg_auto.npz")
    assert td.trace == reloaded(td).trace == "replacing"
    assert egd.TD(td.features, td.updater).trace == "accumulating"


@pytest.mark.parametrize("name", ["td_eg_auto", "td_gd_auto"])
def test_a_format_1_learner_goes_on_with_small_steps(name):
    td, states = egd.load(RELEASE / f"{name}.npz"), np.linspace(0, 1, 50)
    before = td.predict_many(states)
    for seed in range(2, 12):
        progressive_loss(td, seed, 200)
        assert np.std(td.predict_many(states) - before) < 0.1 * np.std(before)
