"""
Mountain car with GD and EG
===========================

Sarsa(λ) learns to drive an underpowered car up a hill, on tile-coded features. Only the updater
differs between the agents: gradient descent and exponentiated gradient at tuned step sizes, and EG
with its defaults, which need no tuning. All see the same starting states.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

TILINGS, EPISODES = 5, 20
UPDATERS = {  # the paper's alpha is step_size * tilings
    "GD, alpha = 1": egd.GD(1.0 / TILINGS),
    "EG, alpha = 0.16": egd.EG(0.16 / TILINGS, magnitude=1.0),
    "EG, defaults": egd.EG(),
}


def episode_lengths(name: str, seed: int) -> np.ndarray:
    env = egd.envs.MountainCar()
    coder = egd.TileCoder(env.low, env.high, tiles=8, tilings=TILINGS, offsets="random", seed=seed)
    agent = egd.Sarsa(coder, env.n_actions, UPDATERS[name], lam=0.9, seed=seed)
    return egd.train(agent, env, EPISODES, max_episode_steps=5000, seed=seed).steps


def interval(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over runs, and half the width of its 95% interval."""
    return runs.mean(axis=0), 1.96 * runs.std(axis=0, ddof=1) / np.sqrt(len(runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer runs")
    runs = 30 if parser.parse_args().quick else 100

    print("Training. The first time, the kernels take a few seconds each to compile.", flush=True)
    # A run takes a few milliseconds, so starting more processes would not pay.
    grid = {"name": list(UPDATERS)}
    result = egd.sweep(episode_lengths, grid, seeds=runs, n_jobs=1, progress=True)

    _, ax = plt.subplots(layout="constrained")
    episodes = np.arange(1, EPISODES + 1)
    print(f"\nSteps to the goal in the runs that did not diverge, of {runs}, with 95% intervals")
    print(f"{'updater':<18}{f'all {EPISODES} episodes':>17}{'the last 5':>12}{'diverged':>10}")
    for name, values, diverged in zip(UPDATERS, result.values, result.diverged, strict=True):
        steps = values[~diverged]
        overall, late = (
            "{:.0f} ± {:.0f}".format(*interval(part.mean(axis=1)))
            for part in (steps, steps[:, -5:])
        )
        print(f"{name:<18}{overall:>17}{late:>12}{diverged.sum():>10}")
        mean, margin = interval(steps)
        note = f" (without {diverged.sum()} runs that diverged)" if diverged.any() else ""
        ax.plot(episodes, mean, label=name + note)
        ax.fill_between(episodes, mean - margin, mean + margin, alpha=0.2)
    ax.set(xlabel="episode", ylabel="steps to the goal", xticks=[1, 5, 10, 15, 20], ylim=0)
    ax.set_title(f"Sarsa(0.9) on mountain car: mean of {runs} runs, with 95% bands")
    ax.legend()
    plt.savefig("mountain_car.png", dpi=120)
    print("The learning curves are in mountain_car.png")


if __name__ == "__main__":
    main()
