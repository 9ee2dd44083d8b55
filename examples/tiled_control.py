"""
One program for several Gymnasium tasks
=======================================

These tasks have from three to six observations, some of them unbounded, and actions that are
discrete or continuous. ``RandomTiles.from_env`` watches random play to find each observation's
centre and scale, so the same three lines learn all of them, with no bounds, wrapper or setting.
"""

import argparse

import gymnasium as gym
import matplotlib.pyplot as plt

import egd

TASKS = "CartPole-v1", "Acrobot-v1", "Pendulum-v1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for 12,000 steps, not 30,000")
    steps = 12_000 if parser.parse_args().quick else 30_000

    figure, axes = plt.subplots(1, len(TASKS), figsize=(12, 3.5), layout="constrained")
    for task, ax in zip(TASKS, axes, strict=True):
        env = gym.make(task)
        agent = egd.ActorCritic(egd.RandomTiles.from_env(env), env.action_space)
        history = egd.train(agent, env, steps=steps, seed=0)

        greedy = egd.evaluate(agent, env, 5, seed=1).returns.mean()
        print(f"{task:<14} greedy return {greedy:7.1f}")
        history.plot(x="steps", ax=ax)
        ax.set_title(f"{task}: greedy return {greedy:.0f}")
    figure.savefig("tiled_control.png", dpi=120)


if __name__ == "__main__":
    main()
