"""
Mountain car: values and policy
===============================

Sarsa learns to drive an underpowered car up a hill, with no setting but its features. Each step
costs 1, so a state's value is minus the number of steps that are left. The policy pushes the way
that the car is moving, which rocks it higher until it can reach the goal on the right.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

parser = argparse.ArgumentParser(description="Sarsa on mountain car.")
parser.add_argument("--quick", action="store_true", help="fewer episodes")
episodes = 2000 if parser.parse_args().quick else 10_000

print("Training. The first run takes a few seconds more, to compile.", flush=True)
env = egd.envs.MountainCar()
agent = egd.Sarsa(egd.TileCoder(env.low, env.high), env.n_actions)
history = egd.train(agent, env, episodes, window=2000, seed=0)
greedy = egd.evaluate(agent, env, 1000, seed=1)
print(f"The greedy policy reaches the goal in {greedy.steps.mean():.0f} steps on average.")

positions, velocities = np.meshgrid(*np.linspace(env.low, env.high, 120).T)
states = np.column_stack([positions.ravel(), velocities.ravel()])
values = agent.predict_many(states).reshape(*positions.shape, env.n_actions)

figure, (curve, left, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
history.plot(curve).set(title="Learning curve", xscale="log")
figure.colorbar(left.pcolormesh(positions, velocities, -values.max(axis=2)))
colors = plt.get_cmap("coolwarm", env.n_actions)
policy = right.pcolormesh(
    positions, velocities, values.argmax(axis=2), cmap=colors, vmin=-0.5, vmax=2.5
)
figure.colorbar(policy).set_ticks([0, 1, 2], labels=["push left", "coast", "push right"])
for ax, title in (left, "Steps to the goal, as predicted"), (right, "Greedy action"):
    ax.set(title=title, xlabel="position", ylabel="velocity")
figure.savefig("mountain_car.png", dpi=120)
print("The learning curve, the values and the policy are in mountain_car.png")
