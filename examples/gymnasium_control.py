"""
Control in Gymnasium
====================

Learn a Gymnasium task with the default updater, and so with no step size to choose. Give the
task's name: ``MountainCar-v0`` (the default), ``CartPole-v1``, ``Acrobot-v1``, ``CliffWalking`` or
``FrozenLake``. Continuous observations are tile-coded, and discrete ones get a table.
"""

import argparse

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import egd

# CartPole's velocities are unbounded, so its tiles need bounds of their own.
POLE = np.array([2.4, 3.0, 0.21, 3.5])

# For each task: the learner, the episodes, and the settings of the features and of the learner.
TASKS = {
    "MountainCar": (egd.Sarsa, 500, {}, {}),
    "CartPole": (
        egd.Sarsa,
        300,
        {"low": -POLE, "high": POLE, "tiles": 6},
        {"gamma": 0.99, "epsilon": 0.05},
    ),
    "Acrobot": (egd.Sarsa, 300, {"tiles": 4}, {"gamma": 0.99}),
    # A trace would blame the whole path for an early fall, and put the learner off the edge.
    "CliffWalking": (egd.QLearning, 500, {}, {"lam": 0.0, "epsilon": 0.1}),
    "FrozenLake": (egd.QLearning, 5000, {}, {"gamma": 0.99, "epsilon": 0.1}),
}
MAX_STEPS = 500  # CliffWalking has no time limit of its own

parser = argparse.ArgumentParser(description="Learn a Gymnasium task.")
parser.add_argument("name", nargs="?", default="MountainCar-v0", help=", ".join(TASKS))
parser.add_argument("--quick", action="store_true", help="fewer runs and episodes")
arguments = parser.parse_args()
task = arguments.name.partition("-v")[0]
versions = [name for name in gymnasium.registry if name.partition("-v")[0] == task]
if task not in TASKS or arguments.name not in (task, *versions):
    parser.error(f"name must be one of {', '.join(TASKS)}, got {arguments.name!r}")
name = max(versions) if arguments.name == task else arguments.name

learner, episodes, feature_settings, settings = TASKS[task]
runs, tests = 5, 100
if arguments.quick:
    runs, tests, episodes = 2, 10, episodes // 5

env = gymnasium.make(name)
coder = egd.TileCoder if isinstance(env.observation_space, gymnasium.spaces.Box) else egd.OneHot
features = coder.from_space(env.observation_space, **feature_settings)

print(f"{learner.__name__} on {name}: mean return, over {episodes} episodes of training")
print(f"{'seed':>6}{'first tenth':>14}{'last tenth':>14}{'then greedy':>14}")
curves, rows = [], []
for seed in range(runs):
    agent = learner(features, env.action_space.n, seed=seed, **settings)
    history = egd.train(agent, env, episodes, max_episode_steps=MAX_STEPS, seed=seed)
    greedy = egd.evaluate(agent, env, tests, max_episode_steps=MAX_STEPS, seed=runs + seed)
    curves.append(history.returns.reshape(20, -1).mean(axis=1))
    rows.append([curves[-1][:2].mean(), curves[-1][-2:].mean(), greedy.returns.mean()])
    print(f"{seed:>6}" + "".join(f"{value:>14.2f}" for value in rows[-1]), flush=True)
print("median" + "".join(f"{value:>14.2f}" for value in np.median(rows, axis=0)))

middles = (np.arange(20) + 0.5) * episodes / 20
mean, error = np.mean(curves, axis=0), np.std(curves, axis=0, ddof=1) / np.sqrt(runs)
figure, ax = plt.subplots(layout="constrained")
ax.plot(middles, mean, label=f"training: mean of {runs} runs ± 2 standard errors")
ax.fill_between(middles, mean - 2 * error, mean + 2 * error, alpha=0.25)
ax.axhline(np.median(rows, axis=0)[2], color="grey", linestyle="--", label="greedy, at the end")
ax.set(xlabel="episode", ylabel="return", title=f"{learner.__name__} on {name}")
ax.legend()
figure.savefig("gymnasium_control.png", dpi=150)
