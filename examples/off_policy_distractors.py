"""
Distractors, off-policy
=======================

The Collision task (Ghiassian and Sutton 2021) is a track of eight states, with a reward at its end.
The target policy drives on to the end, and the behaviour turns away half of the time in each of the
last four states. Here each state has a feature of its own, beside 100 inputs that are -1 or 1 at
random. Importance ratios add noise, and the question is how much of it lands on those inputs.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

LENGTH, DISTRACTORS, GAMMA, WINDOW = 8, 100, 0.9, 200
VALUES = GAMMA ** np.arange(LENGTH)[::-1]

parser = argparse.ArgumentParser(description="Off-policy prediction with 100 distractors.")
parser.add_argument("--quick", action="store_true", help="fewer runs and steps")
runs, steps = (2, 4000) if parser.parse_args().quick else (10, 20_000)


def experience(seed: int) -> tuple:
    """Return the features of the states visited, and what followed each but the last."""
    rng = np.random.default_rng(seed)
    places, rewards, rhos, ended = [rng.integers(4)], [], [], []
    for _ in range(steps):
        place = places[-1]
        forward = place < 4 or rng.random() < 0.5
        rhos.append(1.0 if place < 4 else 2.0 * forward)
        rewards.append(float(forward and place == LENGTH - 1))
        ended.append(not forward or place == LENGTH - 1)
        places.append(rng.integers(4) if ended[-1] else place + 1)
    signs = rng.choice([-1.0, 1.0], (steps + 1, DISTRACTORS))
    return np.hstack([np.eye(LENGTH)[places], signs]), *map(np.array, (rewards, rhos, ended))


def errors_of(td: egd.TD, data: tuple) -> list[float]:
    """Return the root mean square error after each window, over the states and the signs."""
    states, rewards, rhos, ended = data
    errors = []
    for rows in np.arange(steps).reshape(-1, WINDOW):
        td.learn_many(
            states[rows], rewards[rows], states[rows + 1], rho=rhos[rows], terminated=ended[rows]
        )
        own, others = np.split(td.weights.value, [LENGTH])
        errors.append(np.sqrt(np.mean((own - VALUES) ** 2) + np.sum(others**2)))
    return errors


streams = [experience(seed) for seed in range(runs)]
figure, axes = plt.subplots(1, 3, figsize=(11, 3.5), sharey=True, layout="constrained")
print(f"{steps:,} steps, {runs} runs, default step sizes")
print(f"{'':<16}{'mean error':>12}{'final error':>13}{'weight on distractors':>23}")
for ax, correction in zip(axes, (None, "emphatic", "tdrc"), strict=True):
    for name, updater in ("EG", egd.EG()), ("GD", egd.GD()):
        options = {"gamma": GAMMA, "lam": 0.5, "correction": correction}
        tds = [egd.TD(LENGTH + DISTRACTORS, updater, **options) for _ in streams]
        curve = np.mean(list(map(errors_of, tds, streams)), axis=0)
        sizes = np.abs([td.weights.value for td in tds])
        share = sizes[:, LENGTH:].sum() / sizes.sum()
        label = f"{correction or 'plain'}, {name}"
        print(f"{label:<16}{curve.mean():>12.3f}{curve[-1]:>13.3f}{share:>23.1%}")
        ax.plot(np.arange(WINDOW, steps + 1, WINDOW), curve, label=name)
    ax.set(xlabel="step", title=correction or "plain", ylim=(0, 1))
axes[0].set_ylabel("root mean square error")
axes[0].legend()
figure.savefig("off_policy_distractors.png", dpi=150)
