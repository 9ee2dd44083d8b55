"""
Mountain car with distractors
=============================

The paper's mountain car, with 100 extra inputs that are -1 or 1 at random. GD spends most of each
step on them, because they outnumber the five active tiles. EG's steps grow with the weights, so
the tiles soon get most of each step, and the distractors' weights stay small.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

DISTRACTORS = 100

UPDATERS = {
    "EG, defaults": egd.EG(),
    "GD, defaults": egd.GD(),
    "GD, tuned": egd.GD(0.011),  # from benchmarks/quality_control.py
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
runs, episodes = (2, 8) if parser.parse_args().quick else (10, 30)

figure, ax = plt.subplots(layout="constrained")
print(f"The first {episodes} episodes, {runs} runs, ± 2 standard errors")
print(f"{'updater':<14}{'steps an episode':>18}{'weight on distractors':>24}")
for label, updater in UPDATERS.items():
    steps, shares = np.empty((runs, episodes)), np.empty(runs)
    for seed in range(runs):
        env = DistractedCar(seed)
        agent = egd.Sarsa(env.n_features, env.n_actions, updater, seed=seed)
        steps[seed] = egd.train(agent, env, episodes, max_episode_steps=2000, seed=seed).steps
        sizes = np.abs(agent.weights.value)
        shares[seed] = sizes[:, env.distractors].sum() / sizes.sum()

    margin = 2 * steps.mean(axis=1).std(ddof=1) / np.sqrt(runs)
    print(f"{label:<14}{f'{steps.mean():.0f} ± {margin:.0f}':>18}{shares.mean():>24.1%}")
    mean, band = steps.mean(axis=0), 2 * steps.std(axis=0, ddof=1) / np.sqrt(runs)
    ax.plot(np.arange(1, episodes + 1), mean, label=label)
    ax.fill_between(np.arange(1, episodes + 1), mean - band, mean + band, alpha=0.2)

ax.set(xlabel="episode", ylabel="steps to the goal (at most 2,000)", ylim=(0, None))
ax.set_title(f"Mountain car with {DISTRACTORS} distractors: mean ± 2 standard errors")
ax.legend()
figure.savefig("distractors.png", dpi=150)
