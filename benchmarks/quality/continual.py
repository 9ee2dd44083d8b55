"""The defaults late in life, after a burst, on a Fourier basis, off-policy and without episodes.

Run ``python -m benchmarks.quality.continual``, or name some parts: ``... fourier collision``.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import egd
from benchmarks.quality.control import FIRST_TUNING_SEED, summary
from benchmarks.quality.tuning import tune
from benchmarks.tasks import actor as actor_envs
from benchmarks.tasks import continual as tasks


class Row(NamedTuple):
    """Scores for each seed. The defaults miss their target if their mean is out of bounds."""

    name: str
    scores: Any
    baseline: str
    baseline_scores: Any
    most: float = np.inf
    least: float = -np.inf


def tuned_gd(score: Callable[..., float], powers: range, seeds: int, **options: bool) -> egd.GD:
    """Return the GD whose step size, a power of two, is best for ``score(updater, seed)``."""
    grid = {"step_size": [2.0**power for power in powers]}
    trial = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + seeds)
    best = tune(
        lambda step_size, seed: score(egd.GD(step_size), seed), grid, seeds=trial, **options
    )
    return egd.GD(**best)


def switch() -> Iterator[Row]:
    def error(stream: tasks.Stream, born: int, age: int) -> float:
        states, predictions = stream.states[born:], np.zeros(len(stream.rewards))
        td = egd.TD(states.shape[1], gamma=stream.gamma)
        rewards = stream.rewards[born + 1 :]
        predictions[born:-1] = td.learn_many(states[:-1], rewards, states[1:], output="prediction")
        return stream.errors(predictions)[age:].mean()

    for age, seeds, most in (100_000, 5, 1.2), (1_000_000, 3, 1.5):
        streams = (tasks.trace_conditioning(seed, age + 20_100, age) for seed in range(seeds))
        old, fresh = np.transpose(
            [[error(each, born, age) for born in (0, age)] for each in streams]
        )
        name = f"Error in the 20,000 steps after a cue changes at step {age:,}"
        yield Row(name, old, "a fresh learner", fresh, most * fresh.mean())


def _table(seed: int, n: int, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a walk on a ring of ``n`` states, its rewards' noise, and two sets of true values."""
    rng = np.random.default_rng(seed)
    path = rng.choice([1, 2, 7], steps + 1).cumsum() % n
    return path, rng.normal(size=steps), rng.normal(size=(2, n))


def _teach(td: egd.TD, path: np.ndarray, noise: np.ndarray, values: np.ndarray) -> float:
    """Learn along a path, and return the RMS error of the values."""
    here, there = path[:-1], path[1:]
    td.learn_many(here, values[here] - td.gamma * values[there] + noise, there)
    return np.sqrt(np.mean((td.weights.value - values) ** 2))


def redrawn() -> Iterator[Row]:
    def errors(seed: int, size: float, age: int = 1_000_000) -> list[float]:
        path, noise, values = _table(seed, 50, age + 2000)
        old, fresh = (egd.TD(egd.OneHot(50), gamma=0.9) for _ in range(2))
        _teach(old, path[: age + 1], noise[:age], size * values[0])
        stages = [(path[t : t + 201], noise[t : t + 200]) for t in range(age, age + 2000, 200)]
        return [np.mean([_teach(td, *s, size * values[1]) for s in stages]) for td in (old, fresh)]

    for size in 1, 5:
        old, fresh = np.transpose([errors(seed, size) for seed in range(10)])
        name = f"Error in 40 visits after a table is redrawn at {size}x the noise"
        yield Row(name, old, "a fresh learner", fresh)


def burst() -> Iterator[Row]:
    def error(seed: int, size: float, age: int = 1_000_000) -> float:
        path, noise, values = _table(seed, 10, age + 50_000)
        noise[age : age + 20] *= size
        return _teach(egd.TD(egd.OneHot(10), gamma=0.8), path, noise, values[0])

    hit, spared = ([error(seed, size) for seed in range(10)] for size in (1e10, 1.0))
    yield Row("Error of a table 50,000 steps after a burst", hit, "with no burst", spared, 0.15)


def drive(
    updater: egd.Updater, seed: int, order: int = 3, gamma: float = 1.0, **limits: int
) -> np.ndarray:
    """Return the lengths of the episodes of mountain car on a Fourier basis."""
    env = egd.envs.MountainCar()
    agent = egd.Sarsa(egd.Fourier(env.low, env.high, order), 3, updater, gamma=gamma, seed=seed)
    return egd.train(agent, env, seed=seed, **limits).steps


def fourier() -> Iterator[Row]:
    def steps(updater: egd.Updater, seed: int, order: int) -> float:
        return drive(updater, seed, order, episodes=30, max_episode_steps=5000).mean()

    for order in 3, 5:
        score = functools.partial(steps, order=order)
        gd = tuned_gd(score, range(-9, -2), 10)
        ours, tuned = ([score(each, seed) for seed in range(60)] for each in (egd.EG(), gd))
        name = f"Mountain car on a Fourier basis of order {order}, steps"
        yield Row(name, ours, "tuned GD", tuned, 170)


def stuck() -> Iterator[Row]:
    def sticks(updater: egd.Updater, seed: int) -> float:
        return 100.0 * (
            drive(updater, seed, gamma=0.99, episodes=1000, steps=120_000).max() > 20_000
        )

    updaters = egd.EG(), egd.GD(0.01)
    ours, fixed = ([sticks(each, seed) for seed in range(200, 260)] for each in updaters)
    yield Row(
        "Order 3 with a discount of 0.99, % of runs stuck", ours, "`GD(0.01)`", fixed, 100 / 30
    )


def long_runs() -> Iterator[Row]:
    for gamma in 1.0, 0.99:
        runs = (drive(egd.EG(), seed, gamma=gamma, steps=4_000_000) for seed in range(8))
        stages = np.array([[stage.mean() for stage in np.array_split(run, 10)] for run in runs])
        last, best = stages[:, -1], stages.min(axis=1)
        name = f"Order 3 with a discount of {gamma:g}, steps in the last tenth of a long run"
        most = 1.2 * best.mean() if (last <= 1.2 * best).all() else 0.0  # each run must meet it
        yield Row(name, last, "its best tenth", best, most)


def collision() -> Iterator[Row]:
    recorded = functools.cache(tasks.collision)

    def error(updater: egd.Updater, seed: int, **settings: float | str | None) -> float:
        """Return the RMS error of the visited states' values, over the whole of learning."""
        features, states, forward = recorded(seed)
        td = egd.TD(6, updater, gamma=0.9, trace="accumulating", **settings)
        predictions = td.learn_many(
            features[states],
            forward & (states == 7),
            features[(states + 1) % 8],
            terminated=~forward | (states == 7),
            rho=np.where(states < 4, 1.0, 2.0 * forward),
            output="prediction",
        )
        errors = (predictions - 0.9 ** (7 - states)).reshape(-1, 100)
        return np.mean(np.hypot.reduce(errors, axis=1) / 10)

    for correction in None, "emphatic", "tdrc":
        for lam in 0.0, 0.9:
            score = functools.partial(error, correction=correction, lam=lam)
            gd = tuned_gd(score, range(-12, -1), 10)
            ours, tuned = ([score(each, seed) for seed in range(30)] for each in (egd.EG(), gd))
            name = f"Collision, {correction or 'no correction'}, λ = {lam:g}, error"
            yield Row(name, ours, "tuned GD", tuned, 1.25 * np.mean(tuned))


def queue() -> Iterator[Row]:
    def run(updater: egd.Updater, seed: int) -> tuple[float, float]:
        agent = egd.Sarsa(egd.OneHot(44), 2, updater, epsilon=0.1, average_reward=True, seed=seed)
        history = egd.train(agent, tasks.queue(), steps=200_000, window=100_000, seed=seed)
        earned = history.returns[-1] / 100_000
        return earned, abs(agent.reward_rate - earned)

    gd = tuned_gd(lambda updater, seed: run(updater, seed)[0], range(-14, -1, 2), 3, maximize=True)
    ours, tuned = (np.transpose([run(each, seed) for seed in range(10)]) for each in (egd.EG(), gd))
    yield Row("Access-control queue, reward a step", ours[0], "tuned GD", tuned[0], least=2.5)
    yield Row("The same, error of `reward_rate`", ours[1], "tuned GD", tuned[1], 0.3)


def swung(seed: int, steps: int = 50_000, gamma: float = 1.0) -> np.ndarray:
    """Return the reward a step in each 5,000 steps of a pendulum that is never reset."""
    env = actor_envs.three_levels(actor_envs.pendulum())
    tiles = egd.TileCoder(env.low, env.high)
    agent = egd.Sarsa(tiles, 3, gamma=gamma, average_reward=gamma == 1, seed=seed)
    return egd.train(agent, env, steps=steps, window=5000, seed=seed).returns / 5000


def pendulum() -> Iterator[Row]:
    ours, discounted = (
        [100.0 * (swung(seed, gamma=gamma)[-1] > -1) for seed in range(100, 140)]
        for gamma in (1.0, 0.99)
    )
    name = "Pendulum without resets, % of runs that balance"
    yield Row(name, ours, "a discount of 0.99", discounted, least=75)


PARTS = {
    part.__name__: part
    for part in (fourier, stuck, long_runs, queue, pendulum, collision, switch, redrawn, burst)
}


def main(names: Sequence[str] = ()) -> bool:
    """Print the named parts, or all. Say whether every target was met."""
    print("| Task | Defaults | Baseline | Which is |\n|---|---|---|---|")
    all_met = True
    for name in names or PARTS:
        for row in PARTS[name]():
            met = row.least <= np.mean(row.scores) <= row.most
            figures = (summary(np.array(each)) for each in (row.scores, row.baseline_scores))
            cells = row.name + ("" if met else ": MISSED"), *figures, row.baseline
            print("|", " | ".join(cells), "|", flush=True)
            all_met &= bool(met)
    return all_met


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else "A target was missed.")
