"""The paper's experiments give the figures of an independent NumPy implementation."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import egd


def example(name):
    pytest.importorskip("matplotlib")
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def mountain_car(updater, seed):
    env = egd.envs.MountainCar()
    coder = egd.TileCoder(env.low, env.high, tiles=8, tilings=5, offsets="random", seed=seed)
    agent = egd.Sarsa(coder, env.n_actions, updater, lam=0.9, seed=seed)
    return egd.train(agent, env, 20, max_episode_steps=5000, seed=seed).steps.mean()


def car_runs(updater):
    return egd.sweep(mountain_car, {"updater": [updater]}, seeds=60, n_jobs=1)


@pytest.mark.parametrize(
    ("updater", "steps"), [(egd.GD(1.0 / 5), 212), (egd.EG(0.16 / 5, magnitude=1.0), 269)]
)
def test_mountain_car_at_the_tuned_step_sizes(updater, steps):
    result = car_runs(updater)
    # EG's best step size is so near its limit that about 1 run in 50 diverges.
    assert result.diverged.mean() <= 0.1
    assert np.nanmean(result.values) == pytest.approx(steps, rel=0.15)


def test_eg_mostly_diverges_on_mountain_car_at_twice_its_tuned_step_size():
    assert car_runs(egd.EG(0.3 / 5, magnitude=1.0)).diverged.mean() == pytest.approx(0.6, abs=0.2)


@pytest.mark.parametrize(
    ("task", "losses"),
    [
        ("sparse", [223, 88, 108, 141]),
        ("dense", [0.557, 0.808, 1.04, 0.890]),
        ("noisy", [319, 198, 200, 231]),
        ("switching", [515, 174, 485, 302]),
    ],
)
def test_linear_losses_at_the_recommended_step_sizes(task, losses):
    linear = example("paper_linear")
    grid = {"task": [task], "learner": linear["LEARNERS"], "factor": [1.0], "block": [500]}
    curves = egd.sweep(linear["learning_curves"], grid, seeds=20, n_jobs=1).mean()
    np.testing.assert_allclose(linear["counted_loss"](task, curves).ravel(), losses, rtol=0.05)


def test_the_printed_magnitude_of_ten_diverges():
    X, y, _ = example("paper_linear")["make_task"]("sparse", 0)
    with pytest.raises(egd.DivergenceError):
        egd.LinearRegressor(100, egd.EG(1 / 12, magnitude=10.0)).learn_many(X, y)


def test_the_true_values_of_the_random_walk():
    found = np.interp(np.arange(6) / 10, *example("paper_random_walk")["true_values"]())
    np.testing.assert_allclose(found, [0.07295, 0.14219, 0.23368, 0.32107, 0.41073, 0.5], atol=5e-4)


@pytest.mark.parametrize(("method", "alpha"), [("GD", 0.6), ("EG", 0.3)])
def test_the_error_on_the_random_walk(method, alpha):
    walk = example("paper_random_walk")
    truth = walk["true_values"]()
    errors = [walk["mean_error"](method, truth, 0.9, alpha, seed) for seed in range(100)]
    assert np.mean(errors) == pytest.approx(0.225, rel=0.1)


@pytest.mark.parametrize(("method", "rate"), [("GD", 0.25), ("EG", 0.125)])
def test_the_loss_of_the_network(method, rate):
    curves = example("paper_network")["learning_curves"]
    losses = [curves(method, rate, seed)[0, -1] for seed in range(30)]
    assert np.mean(losses) == pytest.approx(116, rel=0.2)  # teachers differ widely
