"""Show what each constant of the TD "auto" buys, by changing one at a time.

Run ``python -m benchmarks.quality.td_ablations``, or name some constants after it. The tasks are
short forms of those in the quality benchmarks, and each gives a loss. They have few seeds, so on
one task a ratio below about 1.2 may be chance.
"""

import functools
import sys
from collections.abc import Callable

import numpy as np

import egd
from benchmarks.quality import continual, control
from benchmarks.quality.ablation import ablate, mean_loss
from benchmarks.tasks import continual as tasks
from benchmarks.tasks import control as envs

# Where it can, the new value turns the constant's part of the method off.
AUTO = {
    "MEAN_RATE": 0.04,
    "SLOW_RATE": 0.004,
    "TREND_RATE": 0.2,
    "LARGEST_MOVE": 1e100,
    "SLIGHT_MOVE": 0.0,
    "META_RATE": 0.0,
    "PATIENCE": 1e9,
    "RARE": 1.0,
    "LEAST_RARITY": 0.0,
    "LARGEST_FACTOR": 1e3,
    "MOST_GAIN": 1.0,
    "CHANGE": 1e9,
    "HIGHEST_FLOOR": 1.0,
    "LEAST_GAIN": 0.0,
    "FRACTION": 1e9,
    "LEAST_TURNOVER": 1.0,
    "TARGET_WEIGHT": 0.0,
}
OPTIMISM = {
    "KEPT": 1.0,
    "CHECK_EVERY": 256,
    "FINDINGS": 2.0,
    "MARGIN": 0.0,
    "TOLERANCE": 0.0,
    "HORIZON": 1e9,
}
CHANGES = {f"egd.rl.steps.auto.{name}": value for name, value in AUTO.items()}
CHANGES |= {f"egd.rl.steps.optimism.{name}": value for name, value in OPTIMISM.items()}
with_ = functools.partial


@functools.cache
def _stream(make: Callable[..., tasks.Stream], seed: int) -> tuple:
    stream = make(seed, 20_000)
    return stream, stream.states[:-1], stream.states[1:]


def stream_error(make: Callable[..., tasks.Stream], seed: int) -> float:
    stream, here, there = _stream(make, seed)
    td = egd.TD(here.shape[1], gamma=stream.gamma)
    predictions = td.learn_many(here, stream.rewards[1:], there, output="prediction")
    return stream.errors(np.append(predictions, 0)).mean()


def car_steps(seed: int, episodes: int, coder: type = egd.Fourier, **settings: float) -> float:
    """Return the steps for each finished episode of mountain car."""
    env = egd.envs.MountainCar()
    agent = egd.Sarsa(coder(env.low, env.high), 3, seed=seed, **settings)
    return egd.train(agent, env, episodes, steps=500 * episodes, seed=seed).steps.mean()


def acrobot(seed: int) -> float:
    env = envs.acrobot()
    agent = egd.Sarsa(egd.TileCoder(env.low, env.high, tiles=4), 3, seed=seed)
    return egd.train(agent, env, 400, max_episode_steps=500, seed=seed).steps.mean()


def table_error(seed: int, steps: int, noise: float = 1.0, event: str = "") -> float:
    """Return the error of ten values, in the ``steps`` after an event at step 50,000."""
    rng, td = np.random.default_rng(seed), egd.TD(10, gamma=0.8)
    values, eye = rng.normal(size=10), np.eye(10)

    def teach(count: int, noise: float, size: float = 1.0) -> float:
        path = rng.integers(10, size=count + 1)
        rewards = values[path[:-1]] - 0.8 * values[path[1:]] + noise * rng.normal(size=count)
        ends = np.arange(count) == count - 1
        td.learn_many(size * eye[path[:-1]], rewards, size * eye[path[1:]], truncated=ends)
        return np.sqrt(np.mean((td.predict_many(eye) - values) ** 2))

    if event == "first inputs":
        teach(1, noise, 1e10)
    else:
        teach(50_000, noise)
    if event == "burst":
        teach(20, 1e10)
    elif event == "huge reward":
        teach(1, 1e30)
    elif event == "inputs":
        teach(1, noise, 1e10)
    elif event == "smaller inputs":
        eye *= 0.1
    elif event == "one value":
        values[3] += 5
    elif event == "all values":
        values[:] = rng.normal(size=10)
    errors = [teach(steps // 5, noise) for _ in range(5)]
    return 1e-3 + (np.mean(errors) if "value" in event else errors[-1])


def overlapping(seed: int, common: float) -> float:
    """Return the late error on ten dense features, which all have a ``common`` part."""
    rng = np.random.default_rng(seed)
    vectors, values = np.eye(10) + 0.15 * rng.normal(size=(10, 10)) + common, rng.normal(size=10)
    path, td = rng.integers(10, size=200_001), egd.TD(10, gamma=0.8)
    rewards = values[path[:-1]] - 0.8 * values[path[1:]] + rng.normal(size=200_000)
    td.learn_many(vectors[path[:-1]], rewards, vectors[path[1:]])
    return np.sqrt(np.mean((td.predict_many(vectors) - values) ** 2))


def cycle(seed: int) -> float:
    """Return the error on a slow cycle that pays once a lap, whose tiles stay active for long."""
    phase, td = np.arange(400_001) % 200, egd.TD(egd.TileCoder(0, 1, wrap=True), gamma=0.99)
    td.learn_many(phase[:-1] / 200, phase[1:] == 0, phase[1:] / 200)
    values = 0.99 ** (199 - phase[:200]) / (1 - 0.99**200)
    return np.sqrt(np.mean((td.predict_many(phase[:200] / 200) - values) ** 2))


def after_a_burst(seed: int) -> float:
    """Return the error on a new task with 100 irrelevant inputs, long after one large reward."""
    rng, td = np.random.default_rng(seed), egd.TD(102, gamma=0.0, lam=0.0)
    states = rng.choice([-1.0, 1.0], (30_300, 102))
    rewards = np.append(states[:30_000, 0], states[30_000:, 1])
    rewards[0] = 100
    return np.mean(td.learn_many(states, rewards, states)[30_000:] ** 2)


EG = egd.EG()
TASKS = {  # a loss for a seed, and the number of seeds
    "mountain car": (with_(control.paper_car, EG), 100),
    "mountain car, no traces": (with_(control.paper_car, EG, lam=0.0), 100),
    "distractors": (with_(control.distracted_car, EG), 4),
    "distractors, with GD": (with_(control.distracted_car, egd.GD()), 3),
    "Acrobot": (acrobot, 3),
    "FrozenLake": (with_(control.frozen_lake, EG), 2),
    "Fourier basis": (with_(car_steps, episodes=30), 60),
    "Fourier basis, discounted": (with_(car_steps, episodes=100, gamma=0.99), 30),
    "tiles, a short horizon": (with_(car_steps, episodes=100, coder=egd.TileCoder, gamma=0.9), 20),
    "pendulum": (lambda seed: -continual.swung(seed, 30_000).mean(), 6),
    "19-state walk": (with_(control.chain_walk, EG, episodes=300), 8),
    "noisy table": (with_(control.noisy_process, EG, dense=False), 2),
    "noisy dense features": (with_(control.noisy_process, EG, dense=True), 2),
    "a cycle on tiles": (cycle, 1),
    "overlapping features": (with_(overlapping, common=0.3), 2),
    "the same, less so": (with_(overlapping, common=0.0), 3),
    "trace conditioning": (with_(stream_error, tasks.trace_conditioning), 1),
    "the same, switched": (
        with_(stream_error, with_(tasks.trace_conditioning, switch_at=10_000)),
        1,
    ),
    "noisy patterning": (with_(stream_error, tasks.noisy_patterning), 2),
    "all features relevant": (with_(stream_error, tasks.all_relevant), 2),
    "a table, late": (with_(table_error, steps=50_000), 3),
    "one value changes": (with_(table_error, steps=1000, event="one value"), 3),
    "all values change": (with_(table_error, steps=1000, event="all values"), 3),
    "a change without noise": (with_(table_error, steps=1000, noise=0.0, event="all values"), 2),
    "a burst of rewards": (with_(table_error, steps=30_000, event="burst"), 3),
    "a huge reward": (with_(table_error, steps=100_000, event="huge reward"), 1),
    "smaller inputs": (with_(table_error, steps=20_000, event="smaller inputs"), 2),
    "irrelevant inputs after a burst": (after_a_burst, 2),
    "a wild input": (with_(table_error, steps=5000, event="inputs"), 2),
    "a wild first input": (with_(table_error, steps=15_000, event="first inputs"), 2),
}


def measure() -> dict[str, float]:
    return {name: mean_loss(*task) for name, task in TASKS.items()}


if __name__ == "__main__":
    ablate(CHANGES, measure, sys.argv[1:])
