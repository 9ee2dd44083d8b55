"""The defaults of `ActorCritic`, beside a tuned textbook actor-critic and `Sarsa`.

Run ``python -m benchmarks.quality.actor``, or name some rows: ``... Pendulum``.
Baselines are tuned on one set of seeds, and every figure is measured on another.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import egd
from benchmarks.quality.control import summary
from benchmarks.quality.tuning import climb
from benchmarks.tasks import actor as actor_envs
from benchmarks.tasks import control as control_envs
from egd.envs import CompiledEnv

SEEDS, TUNING_SEEDS = range(7000, 7050), range(1000, 1006)
LONG_SEEDS, LONG_STEPS = SEEDS[:3], 5_000_000
BALANCED = -0.5  # the reward a step over the last 5,000, above which the pendulum is upright


class Task(NamedTuple):
    name: str
    env: Callable[[], CompiledEnv]
    tiles: int | None  # 0 for a table, and None for states that are features already
    episodes: int
    cap: int  # on an episode's steps
    gamma: float
    ceiling: float  # a score that no agent reaches
    target: float | None = None
    active: int = 8  # the number of active features
    average_reward: bool = False
    actor: float = 0.01  # where the search for the textbook actor's step size starts

    def agent(self, kind: type, seed: int, **settings: object) -> tuple[Any, CompiledEnv]:
        env = self.env()
        if kind is egd.Sarsa and env.n_actions is None:
            env = actor_envs.three_levels(env)
        features: Any = len(env.low)
        if self.tiles:
            features = egd.TileCoder(env.low, env.high, tiles=self.tiles)
        elif self.tiles == 0:
            features = egd.OneHot(int(env.high[0]) + 1)
        settings |= {"gamma": self.gamma, "average_reward": self.average_reward, "seed": seed}
        agent = kind(features, env.actions, **settings)
        if kind is egd.ActorCritic and self.env is actor_envs.short_corridor:
            agent.actor_weights.value = [[math.log(0.95), 0], [math.log(0.05), 0]]
        return agent, env

    def curve(self, kind: type, seed: int, **settings: object) -> np.ndarray:
        """Return each episode's return, or the reward a step in each window of 5,000."""
        agent, env = self.agent(kind, seed, **settings)
        try:
            if self.average_reward:
                return egd.train(agent, env, steps=self.cap, window=5000, seed=seed).returns / 5000
            return egd.train(
                agent, env, self.episodes, max_episode_steps=self.cap, seed=seed
            ).returns
        except egd.DivergenceError:
            return np.full(1, np.nan)

    def loss(self, kind: type, **settings: object) -> float:
        return self.ceiling - np.mean(
            [self.curve(kind, s, **settings).mean() for s in TUNING_SEEDS]
        )

    def cell(self, kind: type, **settings: object) -> tuple[str, float]:
        """Return a table's cell for some settings, and the figure that the target is for."""
        curves = [self.curve(kind, seed, **settings) for seed in SEEDS]
        scores = np.array([curve.mean() for curve in curves])
        if not self.average_reward:
            return summary(scores), scores.mean()
        balanced = sum(curve[-1] > BALANCED for curve in curves)
        return f"{summary(scores)}; {balanced} of {len(SEEDS)}", balanced / len(SEEDS)


def _distracted() -> CompiledEnv:
    return control_envs.distracted_car(tilings=8)


def _table(name: str) -> Callable[[], CompiledEnv]:
    return functools.partial(control_envs.from_table, name)


PENDULUM = Task("Pendulum-v1", actor_envs.pendulum, 8, 300, 200, 0.99, 0, -300)
CART_POLE = Task("CartPole-v1", control_envs.cart_pole, 6, 200, 500, 0.99, 501, 420)
CAR = Task("MountainCarContinuous-v0", actor_envs.continuous_car, 8, 100, 999, 0.99, 100, 85)
TASKS = [
    PENDULUM,
    CAR,
    CART_POLE,
    Task("Acrobot-v1", control_envs.acrobot, 4, 100, 500, 0.99, 0, -290),
    Task("The short corridor", actor_envs.short_corridor, None, 500, 1000, 1.0, 0, -13, 1),
    Task("Mountain car, 100 distractors", _distracted, None, 50, 2000, 1.0, 0, -200, 108),
    Task("Pendulum without resets", actor_envs.pendulum, 8, 1, 50_000, 1.0, 0, 0.75, 8, True),
    Task("MountainCar-v0", control_envs.mountain_car_v0, 8, 200, 200, 1.0, 0),
    Task("Puddle world", control_envs.puddle_world, 8, 100, 1000, 1.0, 0),
    Task("CliffWalking", _table("CliffWalking-v1"), 0, 200, 1000, 1.0, 0, None, 1),
    Task("FrozenLake", _table("FrozenLake-v1"), 0, 3000, 100, 0.99, 1, None, 1, actor=1.0),
]


def textbook(critic: float, actor: float, lam: float) -> dict[str, Any]:
    return {
        "updater": egd.GD(critic),
        "actor_step_size": actor,
        "lam": lam,
        "trace": "accumulating",
    }


def tuned_textbook(task: Task) -> dict[str, Any]:
    """Return the best step sizes for the critic and the actor, and the better of two lambdas."""
    candidates = []
    for lam in 0.5, 0.9:
        scale = (1 - lam) / task.active
        start = {"critic": 0.5 * scale, "actor": task.actor * scale}
        best = climb(
            lambda point, lam=lam: task.loss(egd.ActorCritic, **textbook(**point, lam=lam)), start
        )
        candidates.append(textbook(**best, lam=lam))
    return min(candidates, key=lambda settings: task.loss(egd.ActorCritic, **settings))


def compare(task: Task) -> bool:
    """Print a task's row, and say whether the defaults meet its target."""
    default, figure = task.cell(egd.ActorCritic)
    tuned, _ = task.cell(egd.ActorCritic, **tuned_textbook(task))
    sarsa, _ = task.cell(egd.Sarsa)
    met = task.target is None or figure >= task.target
    name = task.name + ("" if met else ": MISSED")
    settings = "`average_reward=True`" if task.average_reward else f"`gamma={task.gamma}`"
    settings = "None" if task.gamma == 1 and not task.average_reward else settings
    print(f"| {name} | {settings} | {default} | {tuned} | {sarsa} |", flush=True)
    return bool(met)


def long_runs() -> bool:
    """Train for long, then reverse the actions. Say whether the return lasted and came back."""
    print("| Task | Each run's best tenth | Its last | Mean of each tenth after the reversal |")
    print("|---|---|---|---|")
    met = True
    for task in PENDULUM, CAR, CART_POLE:
        curves = []
        for seed in LONG_SEEDS:
            agent, env = task.agent(egd.ActorCritic, seed)
            env.reset(seed=seed)
            stages = [env] * 10 + [actor_envs.mirrored(env)] * 3
            options = {"steps": LONG_STEPS // 10, "max_episode_steps": task.cap}
            curves.append([egd.train(agent, e, **options).returns[:-1].mean() for e in stages])
        before, after = np.split(np.array(curves), [10], axis=1)
        best = before.max(axis=1)
        met &= (np.minimum(before[:, -1], after[:, -1]) >= best - 0.1 * abs(best)).all()
        columns = best, before[:, -1], after.mean(axis=0)
        cells = (", ".join(f"{score:.0f}" for score in column) for column in columns)
        print("|", " | ".join([task.name, *cells]), "|", flush=True)
    return bool(met)


def main(names: Sequence[str] = ()) -> bool:
    """Print the rows that contain one of ``names``, or all. Say whether every target was met."""
    actor_envs.check_against_gymnasium()
    print("| Task | Settings | `ActorCritic` | Tuned textbook | `Sarsa` |\n|---|---|--:|--:|--:|")
    met = [compare(t) for t in TASKS if not names or any(name in t.name for name in names)]
    print()
    if not names or "long_runs" in names:
        met.append(long_runs())
    if not met:
        raise ValueError(f"no row is named {' or '.join(names)}")
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else "A target was missed.")
