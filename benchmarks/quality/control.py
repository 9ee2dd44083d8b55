"""The defaults of the TD learners, beside GD and EG tuned on a grid, and beside ``GD("auto")``.

Run ``python -m benchmarks.quality.control``, or name some rows: ``... quality_control.py Acrobot``.
Baselines are tuned on one set of seeds, and every figure is measured on another.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import egd
from benchmarks.quality.tuning import tune
from benchmarks.tasks import control as envs

FIRST_TUNING_SEED = 1000
Score = Callable[[egd.Updater, int], float]


def paper_car(
    updater: egd.Updater, seed: int, reward: float = -1.0, cap: int = 5000, **settings: Any
) -> float:
    env = envs.paper_car(reward)
    coder = egd.TileCoder(env.low, env.high, tilings=5, offsets="random", seed=seed)
    agent = egd.Sarsa(coder, 3, updater, seed=seed, **settings)
    return egd.train(agent, env, 20, max_episode_steps=cap, seed=seed).steps.mean()


def distracted_car(updater: egd.Updater, seed: int) -> float:
    env = envs.distracted_car()
    agent = egd.Sarsa(len(env.low), 3, updater, seed=seed)
    return egd.train(agent, env, 30, max_episode_steps=2000, seed=seed).steps.mean()


def mountain_car_v0(updater: egd.Updater, seed: int) -> float:
    env = envs.mountain_car_v0()
    agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3, updater, seed=seed)
    egd.train(agent, env, 500, max_episode_steps=200, seed=seed)
    return egd.evaluate(agent, env, 100, max_episode_steps=200, seed=seed + 1).returns.mean()


def cart_pole(updater: egd.Updater, seed: int) -> float:
    env = envs.cart_pole()
    coder = egd.TileCoder(env.low, env.high, tiles=6)
    agent = egd.Sarsa(coder, 2, updater, gamma=0.99, epsilon=0.05, seed=seed)
    return egd.train(agent, env, 200, max_episode_steps=500, seed=seed).steps.mean()


def acrobot(updater: egd.Updater, seed: int) -> float:
    env = envs.acrobot()
    agent = egd.Sarsa(egd.TileCoder(env.low, env.high, tiles=4), 3, updater, gamma=0.99, seed=seed)
    return egd.train(agent, env, 100, max_episode_steps=500, seed=seed).steps.mean()


def puddle_world(updater: egd.Updater, seed: int) -> float:
    env = envs.puddle_world()
    agent = egd.ExpectedSarsa(egd.TileCoder(env.low, env.high), 4, updater, epsilon=0.05, seed=seed)
    return egd.train(agent, env, 100, max_episode_steps=1000, seed=seed).returns.mean()


def cliff_walking(updater: egd.Updater, seed: int) -> float:
    agent = egd.Sarsa(egd.OneHot(48), 4, updater, epsilon=0.1, seed=seed)
    env = envs.from_table("CliffWalking-v1")
    return egd.train(agent, env, 200, max_episode_steps=1000, seed=seed).returns.mean()


def frozen_lake(updater: egd.Updater, seed: int) -> float:
    agent = egd.QLearning(egd.OneHot(16), 4, updater, gamma=0.99, epsilon=0.1, seed=seed)
    env = envs.from_table("FrozenLake-v1")
    return 100 * egd.train(agent, env, 3000, max_episode_steps=100, seed=seed).returns.mean()


def chain_walk(updater: egd.Updater, seed: int, episodes: int) -> float:
    """Return the RMS error of the 19 values, averaged over ten even stages of training."""
    td, errors = egd.TD(egd.OneHot(19), updater, lam=0.8), []
    for stage in range(10):
        egd.train(td, envs.chain_walk(19), episodes // 10, seed=10 * seed + stage)
        errors.append(_rms(td.predict_many(np.arange(19)) - np.linspace(-0.9, 0.9, 19)))
    return np.mean(errors)


def noisy_process(updater: egd.Updater, seed: int, dense: bool, flip: bool = False) -> float:
    """Return the RMS error over 50,000 steps of a 50-state process with noisy rewards.

    The values are linear in the features. With ``flip`` they change sign halfway.
    """
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(50, 20)) * rng.lognormal(0, 0.5, (50, 1))
    values = vectors[:, :3].sum(axis=1)
    successors = np.column_stack([np.roll(np.arange(50), -1), rng.integers(50, size=(50, 2))])
    rewards = values - 0.9 * values[successors].mean(axis=1)
    choices, table = rng.integers(3, size=50_000).tolist(), successors.tolist()
    path = np.array(list(itertools.accumulate(choices, lambda s, c: table[s][c], initial=0)))

    states, features = (vectors, 20) if dense else (np.arange(50), egd.OneHot(50))
    td, errors = egd.TD(features, updater, gamma=0.9, lam=0.8, trace="accumulating"), []
    for stage in range(10):
        sign = -1 if flip and stage >= 5 else 1
        here, there = path[5000 * stage :][:5000], path[5000 * stage + 1 :][:5000]
        td.learn_many(states[here], sign * rewards[here] + rng.normal(size=5000), states[there])
        errors.append(_rms(td.predict_many(states) - sign * values))
    return np.mean(errors)


def _rms(errors: np.ndarray) -> float:
    return np.hypot.reduce(errors) / np.sqrt(len(errors))


class Task(NamedTuple):
    name: str
    score: Score
    seeds: int
    step_size: float  # the centre of GD's grid
    magnitude: float  # the centre of EG's grid
    target: float | None = None
    maximize: bool = False
    median: bool = False
    eg_step_size: float | None = None  # where the magnitudes are far below the weights


with_ = functools.partial
noisy_dense = with_(noisy_process, dense=True)
flipped = with_(noisy_dense, flip=True)
TASKS = [
    Task("Mountain car, steps", paper_car, 100, 0.2, 10, 225),
    Task("Mountain car, lambda 0.99", with_(paper_car, lam=0.99), 100, 0.15, 10, 260),
    Task("Mountain car, lambda 0", with_(paper_car, lam=0.0), 100, 0.15, 10, 290),
    Task("Mountain car, accumulating", with_(paper_car, trace="accumulating"), 100, 0.05, 10),
    Task("Mountain car, 100 distractors", distracted_car, 20, 0.008, 0.003, 280, eg_step_size=0.01),
    Task("MountainCar-v0, greedy return", mountain_car_v0, 40, 0.04, 10, -110, True, True),
    Task("CartPole-v1, steps", cart_pole, 40, 0.1, 10, 270, True),
    Task("Acrobot-v1, steps", acrobot, 40, 0.06, 10, 275),
    Task("Puddle world, return", puddle_world, 30, 0.08, 10, maximize=True),
    Task("CliffWalking, return", cliff_walking, 40, 0.25, 10, maximize=True),
    Task("FrozenLake, % won", frozen_lake, 30, 0.1, 0.3, maximize=True),
    Task("19-state walk, 10 episodes, error", with_(chain_walk, episodes=10), 60, 0.4, 0.5),
    Task("19-state walk, 1,000 episodes, error", with_(chain_walk, episodes=1000), 20, 0.03, 0.5),
    Task("Noisy table, error", with_(noisy_process, dense=False), 12, 0.015, 1),
    Task("Noisy dense features, error", noisy_dense, 12, 0.0003, 0.01, eg_step_size=0.001),
    Task("The same, flipped halfway", flipped, 12, 0.0005, 0.01, eg_step_size=0.001),
]


def tuned(task: Task) -> tuple[egd.GD, egd.EG]:
    """Return the best GD, and the best textbook EG, that the grids hold."""
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + task.seeds // 3)

    def best(make: Callable[[float], Any], step_sizes: np.ndarray) -> Any:
        def score(step_size: float, seed: int) -> float:
            return task.score(make(step_size), seed)

        grid = {"step_size": step_sizes.tolist()}
        return make(**tune(score, grid, seeds=seeds, maximize=task.maximize))

    gd = best(egd.GD, task.step_size * 2.0 ** np.arange(-2, 2.1, 1 / 2))
    candidates = []
    for m in task.magnitude * np.array([0.1, 1, 10]):
        # EG starts out as GD with 2m times its step size, and needs less once its weights grow.
        centre = task.eg_step_size or task.step_size / (8 * m)
        step_sizes = centre * 2.0 ** np.arange(-4, 4.1, 2 / 3)
        candidates.append(best(with_(egd.EG, magnitude=m), step_sizes))
    result = egd.sweep(task.score, {"updater": candidates}, seeds=seeds, n_jobs=1)
    eg = result.best(maximize=task.maximize)["updater"]
    # The largest magnitude may win: beyond it lies only GD, which EG tends to.
    if eg == candidates[0]:
        raise ValueError(f"the best EG for {task.name} has the grid's smallest magnitude: {eg}")
    return gd, eg


def measure(score: Score, updater: egd.Updater, seeds: int) -> np.ndarray:
    """Return the score on each reporting seed, with NaN for a run that diverged."""
    return egd.sweep(score, {"updater": [updater]}, seeds=seeds, n_jobs=1).values[0]


def summary(scores: np.ndarray, median: bool = False) -> str:
    """Show the mean and its standard error, or the median."""
    finished = scores[~np.isnan(scores)]
    lost = f" ({len(scores) - len(finished)} diverged)" if len(finished) < len(scores) else ""
    if median:
        return f"{np.median(finished):.0f}{lost}"
    digits = max(0, 2 - int(np.floor(np.log10(abs(finished.mean()) or 100))))
    error = finished.std(ddof=1) / np.sqrt(len(finished))
    return f"{finished.mean():.{digits}f} ± {error:.{digits}f}{lost}"


def compare(task: Task) -> bool:
    """Print a task's row, and say whether the defaults meet its target."""
    updaters = egd.EG(), egd.GD(), *tuned(task)
    scores = [measure(task.score, updater, task.seeds) for updater in updaters]
    met = not np.isnan(scores[0]).any()
    if task.target is not None:
        figure = np.median(scores[0]) if task.median else scores[0].mean()
        met = figure >= task.target if task.maximize else figure <= task.target
    cells = task.name + ("" if met else ": MISSED"), *(summary(s, task.median) for s in scores)
    print("|", " | ".join(cells), "|", flush=True)
    return bool(met)


def rescaled_rewards() -> bool:
    """Print the steps on mountain car for three sizes of reward, and say whether they agree."""
    scores = {r: measure(with_(paper_car, reward=r), egd.EG(), 100) for r in (-1.0, -1e-3, -1e3)}
    noise = 3 * np.sqrt(2 / 100) * scores[-1.0].std()
    print("Steps by reward:", "; ".join(f"{r:g}: {summary(s)}" for r, s in scores.items()))
    return all(abs(s.mean() - scores[-1.0].mean()) <= noise for s in scores.values())


def stability() -> bool:
    """Print the steps on mountain car for each trace and lambda, and say whether none diverged."""
    stable = True
    for trace, lam in itertools.product(("replacing", "accumulating"), (0.0, 0.9, 0.99, 1.0)):
        scores = measure(with_(paper_car, trace=trace, lam=lam), egd.EG(), 100)
        diverged = np.isnan(scores).sum()
        print(f"{trace}, lambda {lam:g}: {summary(scores)} steps, {diverged} of 100 diverged")
        stable &= diverged == 0
    return bool(stable)


def main(names: Sequence[str] = ()) -> bool:
    """Print the rows that contain one of ``names``, or all. Say whether every target was met."""
    envs.check_against_gymnasium()
    print('| Task | Defaults | `GD("auto")` | Tuned GD | Tuned EG |')
    print("|---|---|---|---|---|")
    met = [compare(t) for t in TASKS if not names or any(name in t.name for name in names)]
    print()
    met += [c() for c in (rescaled_rewards, stability) if not names or c.__name__ in names]
    if not met:
        raise ValueError(f"no row is named {' or '.join(names)}")
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else "A target was missed.")
