"""
Swinging up a pendulum
======================

An actor-critic with its defaults learns Gymnasium's Pendulum, whose action is a continuous torque.
The motor is too weak to lift the pendulum at once, so the policy has to pump it up, and then catch
it at the top.
"""

import argparse

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import egd

parser = argparse.ArgumentParser(description="An actor-critic on Pendulum-v1.")
parser.add_argument("--quick", action="store_true", help="fewer episodes")
episodes = 150 if parser.parse_args().quick else 400

env = gymnasium.make("Pendulum-v1")
coder = egd.TileCoder.from_space(env.observation_space)
agent = egd.ActorCritic(coder, env.action_space, gamma=0.99)
history = egd.train(agent, env, episodes, seed=0)
greedy = egd.evaluate(agent, env, 20, seed=1)
print(f"Mean return of the first 10 episodes: {history.returns[:10].mean():.0f}")
print(f"Of the last 50: {history.returns[-50:].mean():.0f}")
print(f"With the policy's mean in place of its draws: {greedy.returns.mean():.0f}")

angles, speeds = np.linspace(-np.pi, np.pi, 61), np.linspace(-8, 8, 61)
policies = [[agent.policy([np.cos(a), np.sin(a), speed]) for a in angles] for speed in speeds]
mean, deviation = np.moveaxis(np.squeeze(policies), -1, 0)

figure, (curve, *maps) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
history.plot(curve).set_title("Learning curve")
panels = ("Mean torque", mean, "coolwarm", -2), ("Its standard deviation", deviation, "viridis", 0)
for ax, (title, values, colors, least) in zip(maps, panels, strict=True):
    figure.colorbar(ax.pcolormesh(angles, speeds, values, cmap=colors, vmin=least, vmax=2))
    ax.set(title=title, xlabel="angle from upright", ylabel="angular velocity")
figure.savefig("pendulum.png", dpi=120)
print("The learning curve and the policy are in pendulum.png")
