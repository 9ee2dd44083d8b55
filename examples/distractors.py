"""
Mountain car with distractors
=============================

The paper's mountain car, with 100 extra inputs that are -1 or 1 at random. GD spends most of each
step on them, because they outnumber the five active tiles. EG's steps grow with the weights, so
the tiles soon get most of each step.
"""

import argparse

import numpy as np

import egd

DISTRACTORS = 100

UPDATERS = {
    "EG, defaults": egd.EG(),
    "GD, defaults": egd.GD(),
    "GD, tuned": egd.GD(0.011),  # from benchmarks/quality/control.py
}


class DistractedCar:
    """Mountain car, observed as a sparse vector of its active tiles and the random signs."""

    n_actions = 3

    def __init__(self, seed: int) -> None:
        self.car = car = egd.envs.MountainCar()
        self.coder = egd.TileCoder(car.low, car.high, tilings=5, offsets="random", seed=seed)
        self.n_features = self.coder.n_features + DISTRACTORS
        self.distractors = np.arange(self.coder.n_features, self.n_features)
        self.rng = np.random.default_rng(seed)

    def observe(self, state: np.ndarray) -> egd.Sparse:
        tiles, signs = self.coder(state), np.sign(self.rng.random(DISTRACTORS) - 0.5)
        return egd.Sparse(np.append(tiles, self.distractors), np.append(np.ones(5), signs))

    def reset(self, *, seed: int | None = None) -> tuple:
        state, info = self.car.reset(seed=seed)
        return self.observe(state), info

    def step(self, action: int) -> tuple:
        state, *outcome = self.car.step(action)
        return self.observe(state), *outcome


parser = argparse.ArgumentParser(description="Mountain car with 100 distractor inputs.")
parser.add_argument("--quick", action="store_true", help="fewer runs and episodes")
runs, episodes = (2, 6) if parser.parse_args().quick else (3, 10)


def run(updater: str, seed: int) -> egd.History:
    env = DistractedCar(seed)
    agent = egd.Sarsa(env.n_features, env.n_actions, UPDATERS[updater])
    history = egd.train(agent, env, episodes, max_episode_steps=2000, seed=seed)
    print(f"{updater:<13} seed {seed}: {history.steps.mean():.0f} steps an episode", flush=True)
    return history


ax = egd.sweep(run, {"updater": list(UPDATERS)}, seeds=runs, n_jobs=1).plot()
ax.set_title(f"Mountain car with {DISTRACTORS} distractors")
ax.figure.savefig("distractors.png", dpi=150)
