"""How time and memory grow at ten times the size."""

from collections.abc import Callable

import numpy as np
from reinforcement import Stream, peak_bytes
from supervised import dense_task, regressor, sparse_task
from timing import Contender, race, report

import egd

_EG = egd.EG(0.01, magnitude=0.01)


def _endless_episode(steps: int) -> Contender:
    env = egd.envs.MountainCar()
    coder = egd.TileCoder(env.low, env.high)
    ditherer = egd.envs.CompiledEnv(_park, _dither, low=env.low, high=env.high, n_actions=3)
    return Contender(
        lambda: egd.Sarsa(coder, 3, _EG, gamma=0.9, seed=0),
        lambda agent: egd.train(agent, ditherer, 1, max_episode_steps=steps).steps.sum(),
    )


def _park(state: np.ndarray, rng: np.ndarray) -> None:
    state[1] = 0.0


def _dither(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
    state[0] = egd.envs.uniform(rng, -1.2, 0.5)
    return -1.0, False


# For each: a contender of size n, the smaller size, and how much more work the larger one is.
_CASES: dict[str, tuple[Callable[[int], Contender], int, int]] = {
    "dense features": (lambda n: regressor(*dense_task(4000, n), _EG), 300, 10),
    "dense rows": (lambda n: regressor(*dense_task(n, 100), _EG), 20_000, 10),
    "TD steps": (lambda n: Stream(n).learner(_EG, 0.9), 10_000, 10),
    "episode length": (_endless_episode, 50_000, 10),
    "sparse table, EG": (lambda n: regressor(*sparse_task(50_000, n), _EG), 3000, 1),
    "sparse table, EGNormalized": (
        lambda n: regressor(*sparse_task(20_000, n), egd.EGNormalized(0.01, total=n)),
        3000,
        1,
    ),
    "TD table": (lambda n: Stream(30_000, n).learner(_EG, 0.9), 3200, 1),
}


def growth(repeats: int) -> None:
    for name, (build, size, work) in _CASES.items():
        pair = {f"{n:,}": build(n)._replace(error=None) for n in (size, 10 * size)}
        whole = {key: c._replace(run=lambda x, c=c: c.run(x) > 0) for key, c in pair.items()}
        small, large = race(f"Ten times the {name}, a whole run", whole, repeats).values()
        report(f"time, for {work} times the work", large / small)
        small, large = map(peak_bytes, pair.values())
        report(f"peak memory, {small / 1e6:.2f} to {large / 1e6:.2f} MB", large / small)
