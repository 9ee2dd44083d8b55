"""
Baird's counterexample
======================

Seven states, every reward 0, and features that can represent the true values, which are 0 too. The
behaviour visits all states alike, and the target policy always goes to the last one. Plain
off-policy TD grows without bound. TDRC stays bounded and brings the Bellman error down. An offset
that all the values share costs little Bellman error, so it goes very slowly (Baird 1995; Sutton and
Barto 2018, sections 11.2 and 11.7). The example is stated for λ = 0. With the default of 0.9,
ratios of 7 make the traces very noisy: the values first leap into the hundreds, and need about
100,000 steps to fall to 0.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

LEARNERS = {
    "TD(0), GD(0.005)": {"updater": egd.GD(0.005), "lam": 0.0},
    "TDRC(0), GD(0.005)": {"updater": egd.GD(0.005), "lam": 0.0, "correction": "tdrc"},
    "TDRC(0), EG()": {"lam": 0.0, "correction": "tdrc"},
    "TDRC, defaults": {"correction": "tdrc"},
}
GAMMA, WINDOW = 0.99, 50

parser = argparse.ArgumentParser(description="Off-policy TD with and without a correction.")
parser.add_argument("--quick", action="store_true", help="fewer steps")
steps = 2000 if parser.parse_args().quick else 5000

features = np.hstack([2 * np.eye(7), np.ones((7, 1))])
features[6, 6:] = 1, 2
visited = np.random.default_rng(0).integers(7, size=steps + 1)
states, next_states = features[visited[:-1]], features[visited[1:]]
rhos = 7.0 * (visited[1:] == 6)  # the behaviour takes the target's action one time in seven


def errors_of(td: egd.TD) -> tuple[float, float]:
    """Return the root mean square of the values' errors, and of the Bellman errors."""
    values = td.predict_many(features)
    return np.sqrt(np.mean(values**2)), np.sqrt(np.mean((GAMMA * values[6] - values) ** 2))


figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
print(f"{f'After {steps:,} steps':<18}{'value error':>14}{'Bellman error':>16}")
for label, settings in LEARNERS.items():
    td = egd.TD(8, gamma=GAMMA, **settings)
    td.weights.value = [1, 1, 1, 1, 1, 1, 10, 1]
    errors = [errors_of(td)]
    for rows in np.arange(steps).reshape(-1, WINDOW):
        td.learn_many(states[rows], np.zeros(WINDOW), next_states[rows], rho=rhos[rows])
        errors.append(errors_of(td))
    print(f"{label:<18}{errors[-1][0]:>14.3g}{errors[-1][1]:>16.3g}")
    for ax, curve in zip(axes, np.transpose(errors), strict=True):
        ax.semilogy(np.arange(0, steps + 1, WINDOW), curve, label=label)

axes[0].set(xlabel="step", ylabel="root mean square", title="Error of the values")
axes[1].set(xlabel="step", title="Bellman error")
axes[0].legend()
figure.savefig("baird.png", dpi=150)
