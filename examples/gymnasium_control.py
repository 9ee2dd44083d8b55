"""
Control in Gymnasium
====================

``Sarsa`` and ``QLearning`` learn a Gymnasium task with no setting but their features. Give the
task's name, such as ``CartPole-v1`` (the default), ``FrozenLake``, ``Taxi``, ``CliffWalking``,
``MountainCar`` or ``Acrobot``. Discrete observations get a table, and others are tile-coded.
"""

import argparse

import gymnasium
import numpy as np

import egd

POLE = np.array([2.4, 3.0, 0.21, 3.5])  # CartPole's velocities have no bounds of their own
TILES = {"CartPole": {"low": -POLE, "high": POLE, "tiles": 6}, "Acrobot": {"tiles": 4}}

parser = argparse.ArgumentParser(description="Learn a Gymnasium task.")
parser.add_argument("name", nargs="?", default="CartPole-v1")
parser.add_argument("--quick", action="store_true", help="fewer steps")
arguments = parser.parse_args()
steps = 10_000 if arguments.quick else 30_000

env = gymnasium.make(arguments.name)
if isinstance(env.observation_space, gymnasium.spaces.Box):
    features = egd.TileCoder.from_space(env.observation_space, **TILES.get(env.spec.name, {}))
else:
    features = egd.OneHot.from_space(env.observation_space)


def run(learner: str, seed: int) -> egd.History:
    agent = getattr(egd, learner)(features, env.action_space)
    history = egd.train(agent, env, steps=steps, seed=seed)
    greedy = egd.evaluate(agent, env, 10, max_episode_steps=500, seed=100 + seed)
    print(f"{learner:<10} seed {seed}: greedy return {greedy.returns.mean():.2f}", flush=True)
    return history


result = egd.sweep(run, {"learner": ["Sarsa", "QLearning"]}, seeds=3, n_jobs=1)
ax = result.plot(x="steps")
ax.set_title(f"{env.spec.id}: the return while learning")
ax.figure.savefig("gymnasium_control.png", dpi=150)
