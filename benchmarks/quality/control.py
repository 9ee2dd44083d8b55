"""The agents with no setting but the features, and their step sizes beside tuned GD.

Run ``python -m benchmarks.quality.control``, or name some rows: ``... Acrobot Taxi``. A baseline
is tuned on one set of seeds, and every figure is measured on another.
"""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import egd
from benchmarks.quality.tuning import climb
from benchmarks.tasks import control as envs
from egd.envs import CompiledEnv

FIRST_TUNING_SEED, SEEDS = 1000, range(100, 110)
Score = Callable[[egd.Updater, int], float]
with_ = functools.partial


class Task(NamedTuple):
    name: str
    env: Callable[[], CompiledEnv]
    tiles: int  # in each dimension, or 0 for a table
    steps: int
    cap: int  # on an episode's steps
    tests: int  # greedy episodes
    target: float = -np.inf

    def greedy_return(self, kind: type, seed: int, **settings: float) -> float:
        env = self.env()
        features = egd.OneHot(int(env.high[0]) + 1)
        if self.tiles:
            features = egd.TileCoder(env.low, env.high, tiles=self.tiles)
        agent, cap = kind(features, env.n_actions, **settings), self.cap
        egd.train(agent, env, steps=self.steps, max_episode_steps=cap, seed=seed)
        return egd.evaluate(agent, env, self.tests, max_episode_steps=cap, seed=seed).returns.mean()


def _table(name: str, **options: bool) -> Callable[[], CompiledEnv]:
    return with_(envs.from_table, name, **options)


TASKS = [
    Task("FrozenLake", _table("FrozenLake-v1"), 0, 30_000, 100, 500, 0.65),
    Task("CartPole", envs.cart_pole, 6, 30_000, 500, 10, 450),
    Task("Taxi", _table("Taxi-v4"), 0, 50_000, 200, 500, 5.5),
    Task("CliffWalking", _table("CliffWalking-v1"), 0, 10_000, 200, 1, -14),
    Task(
        "CliffWalking, slippery", _table("CliffWalking-v1", is_slippery=True), 0, 30_000, 500, 100
    ),
    Task("FrozenLake, 8 by 8", _table("FrozenLake8x8-v1"), 0, 100_000, 200, 200),
    Task("A maze that pays at its end", envs.maze, 0, 50_000, 2000, 1),
    Task("Blackjack", envs.blackjack, 0, 100_000, 100, 20_000),
    Task("MountainCar", envs.mountain_car_v0, 8, 30_000, 200, 20),
    Task("A car that is paid at its goal", with_(envs.paper_car, 0.0, 1.0), 8, 30_000, 300, 50),
    Task("Acrobot", envs.acrobot, 4, 30_000, 500, 10),
    Task("Puddle world", envs.puddle_world, 8, 10_000, 1000, 50),
]


def no_settings(task: Task) -> bool:
    """Print the greedy returns after training, and say whether the defaults meet the target."""
    columns = (egd.Sarsa, {}), (egd.QLearning, {}), (egd.ActorCritic, {})
    columns += ((egd.Sarsa, {"epsilon": 0.0, "lam": 0.9}),)
    scores = np.array([[task.greedy_return(k, seed, **s) for seed in SEEDS] for k, s in columns])
    met = scores[:2].mean(axis=1).min() >= task.target
    cells = task.name + ("" if met else ": MISSED"), f"{task.steps:,}", *map(summary, scores)
    print("|", " | ".join(cells), "|", flush=True)
    return bool(met)


def paper_car(updater: egd.Updater, seed: int, **settings: float | str) -> float:
    env = envs.paper_car(-1.0)
    coder = egd.TileCoder(env.low, env.high, tilings=5, offsets="random", seed=seed)
    agent = egd.Sarsa(coder, 3, updater, seed=seed, **settings)
    return egd.train(agent, env, 20, max_episode_steps=5000, seed=seed).steps.mean()


def distracted_car(updater: egd.Updater, seed: int) -> float:
    env = envs.distracted_car()
    agent = egd.Sarsa(len(env.low), 3, updater, seed=seed)
    return egd.train(agent, env, 30, max_episode_steps=2000, seed=seed).steps.mean()


def acrobot(updater: egd.Updater, seed: int) -> float:
    env = envs.acrobot()
    agent = egd.Sarsa(egd.TileCoder(env.low, env.high, tiles=4), 3, updater, seed=seed)
    return egd.train(agent, env, 100, max_episode_steps=500, seed=seed).steps.mean()


def frozen_lake(updater: egd.Updater, seed: int) -> float:
    agent = egd.QLearning(egd.OneHot(16), 4, updater, gamma=0.99, lam=0.5, epsilon=0.1, seed=seed)
    env = envs.from_table("FrozenLake-v1")
    return 100 - 100 * egd.train(agent, env, 3000, max_episode_steps=100, seed=seed).returns.mean()


def chain_walk(updater: egd.Updater, seed: int, episodes: int) -> float:
    """Return the RMS error of the 19 values, averaged over ten even stages of training."""
    td, errors = egd.TD(egd.OneHot(19), updater), []
    for stage in range(10):
        egd.train(td, envs.chain_walk(19), episodes // 10, seed=10 * seed + stage)
        errors.append(_rms(td.predict_many(np.arange(19)) - np.linspace(-0.9, 0.9, 19)))
    return np.mean(errors)


def noisy_process(updater: egd.Updater, seed: int, dense: bool) -> float:
    """Return the RMS error over 50,000 steps of a 50-state process with noisy rewards.

    The values are linear in the features.
    """
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(50, 20)) * rng.lognormal(0, 0.5, (50, 1))
    values = vectors[:, :3].sum(axis=1)
    successors = np.column_stack([np.roll(np.arange(50), -1), rng.integers(50, size=(50, 2))])
    rewards = values - 0.9 * values[successors].mean(axis=1)
    choices, table = rng.integers(3, size=50_000).tolist(), successors.tolist()
    path = np.array(list(itertools.accumulate(choices, lambda s, c: table[s][c], initial=0)))

    states, features = (vectors, 20) if dense else (np.arange(50), egd.OneHot(50))
    td, errors = egd.TD(features, updater, gamma=0.9, trace="accumulating"), []
    for stage in range(10):
        here, there = path[5000 * stage :][:5000], path[5000 * stage + 1 :][:5000]
        td.learn_many(states[here], rewards[here] + rng.normal(size=5000), states[there])
        errors.append(_rms(td.predict_many(states) - values))
    return np.mean(errors)


def _rms(errors: np.ndarray) -> float:
    return np.hypot.reduce(errors) / np.sqrt(len(errors))


class Race(NamedTuple):
    name: str
    settings: str  # every one that is not the default, for all the columns
    loss: Score
    seeds: int
    step_size: float  # where the search for GD's starts


NOISY = '`gamma=0.9, trace="accumulating"`'
RACES = [
    Race("Mountain car, steps", "", paper_car, 100, 0.2),
    Race("The same, no traces", "`lam=0`", with_(paper_car, lam=0.0), 100, 0.2),
    Race("The same, 100 distractors", "", distracted_car, 10, 0.008),
    Race("Acrobot, steps", "", acrobot, 10, 0.06),
    Race("FrozenLake, % lost", "`gamma=0.99, lam=0.5, epsilon=0.1`", frozen_lake, 10, 0.1),
    Race("19-state walk, 10 episodes, error", "", with_(chain_walk, episodes=10), 30, 0.4),
    Race("The same, 1,000 episodes", "", with_(chain_walk, episodes=1000), 10, 0.03),
    Race("Noisy dense features, error", NOISY, with_(noisy_process, dense=True), 6, 0.0003),
]


def step_sizes(race: Race) -> bool:
    """Print the losses of ``EG()``, ``GD()`` and a tuned GD. Say whether the first is near."""
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + race.seeds // 3)
    start = {"step_size": race.step_size}
    best = climb(lambda point: measure(race.loss, egd.GD(**point), seeds).mean(), start, ratio=1.5)
    updaters = egd.EG(), egd.GD(), egd.GD(**best)
    losses = [measure(race.loss, updater, range(race.seeds)) for updater in updaters]
    met = losses[0].mean() <= 1.1 * np.nanmean(losses[2])
    cells = race.name + ("" if met else ": MISSED"), race.settings or "None", *map(summary, losses)
    print("|", " | ".join(cells), "|", flush=True)
    return bool(met)


def measure(score: Score, updater: egd.Updater, seeds: range) -> np.ndarray:
    """Return the score on each seed, with NaN for a run that diverged."""
    scores = np.full(len(seeds), np.nan)
    for run, seed in enumerate(seeds):
        with contextlib.suppress(egd.DivergenceError):
            scores[run] = score(updater, seed)
    return scores


def summary(scores: np.ndarray, median: bool = False) -> str:
    """Show the mean and its standard error, or the median."""
    finished = scores[~np.isnan(scores)]
    lost = f" ({len(scores) - len(finished)} diverged)" if len(finished) < len(scores) else ""
    if median:
        return f"{np.median(finished):.0f}{lost}"
    digits = max(0, 2 - int(np.floor(np.log10(abs(finished.mean()) or 100))))
    error = finished.std(ddof=1) / np.sqrt(len(finished))
    return f"{finished.mean():.{digits}f} ± {error:.{digits}f}{lost}"


def main(names: Sequence[str] = ()) -> bool:
    """Print the rows that contain one of ``names``, or all. Say whether every target was met."""
    envs.check_against_gymnasium()
    print("| Task | Steps | `Sarsa` | `QLearning` | `ActorCritic` | Greedy `Sarsa` |")
    print("|---|--:|--:|--:|--:|--:|")
    met = [no_settings(t) for t in TASKS if not names or any(name in t.name for name in names)]
    print("\n| Task | Settings | `EG()` | `GD()` | Tuned GD |\n|---|---|--:|--:|--:|")
    met += [step_sizes(r) for r in RACES if not names or any(name in r.name for name in names)]
    if not met:
        raise ValueError(f"no row is named {' or '.join(names)}")
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else "A target was missed.")
