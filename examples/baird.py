"""
Baird's counterexample
======================

Seven states, every reward 0, and features that can represent the true values, which are 0 too. The
behaviour visits all states alike, and the target policy always goes to the last one. Plain
off-policy TD grows without bound. TDRC's correction brings the error down (Baird 1995; Sutton and
Barto 2018, section 11.2).
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

LEARNERS = {
    "TD, GD(0.005)": (egd.GD(0.005), None),
    "TDRC, GD(0.005)": (egd.GD(0.005), "tdrc"),
    "TDRC, defaults": (egd.EG(), "tdrc"),
}
WINDOW = 50

parser = argparse.ArgumentParser(description="Off-policy TD with and without a correction.")
parser.add_argument("--quick", action="store_true", help="fewer steps")
steps = 2000 if parser.parse_args().quick else 5000

features = np.hstack([2 * np.eye(7), np.ones((7, 1))])
features[6, 6:] = 1, 2
visited = np.random.default_rng(0).integers(7, size=steps + 1)
states, next_states = features[visited[:-1]], features[visited[1:]]
rhos = 7.0 * (visited[1:] == 6)  # the behaviour takes the target's action one time in seven

figure, ax = plt.subplots(layout="constrained")
print(f"Root mean square error of the values, at first and after {steps:,} steps")
for label, (updater, correction) in LEARNERS.items():
    td = egd.TD(8, updater, gamma=0.99, lam=0.0, correction=correction)
    td.weights.value = [1, 1, 1, 1, 1, 1, 10, 1]
    errors = [np.sqrt(np.mean(td.predict_many(features) ** 2))]
    for rows in np.arange(steps).reshape(-1, WINDOW):
        td.learn_many(states[rows], np.zeros(WINDOW), next_states[rows], rho=rhos[rows])
        errors.append(np.sqrt(np.mean(td.predict_many(features) ** 2)))
    print(f"{label:<18}{errors[0]:>8.3g}{errors[-1]:>12.3g}")
    ax.semilogy(np.arange(0, steps + 1, WINDOW), errors, label=label)

ax.set(xlabel="step", ylabel="root mean square error", title="Baird's counterexample")
ax.legend()
figure.savefig("baird.png", dpi=150)
