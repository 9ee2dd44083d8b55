"""
Relearning after a switch
=========================

Two rare cues each ask for one of three actions, among 200 inputs that mean nothing. After 50,000
steps the two answers swap. The defaults keep a step size for each weight: those of the distractors
have annealed, and those of the cues rise again within a few trials.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

INPUTS, GAP, BIN = 202, 30, 2500  # inputs 0 and 1 are the cues; steps between cues; steps a point

UPDATERS = {"EG, defaults": egd.EG(), "GD(0.01)": egd.GD(0.01), "GD(0.001)": egd.GD(0.001)}


def run(updater: egd.Updater, switch: int, steps: int, seed: int) -> tuple[list, list]:
    """Return, for each bin, the share of right answers and the step sizes of all weights."""
    rng = np.random.default_rng(seed)
    agent = egd.Sarsa(INPUTS, 3, updater, gamma=0.9, epsilon=0.05, seed=seed)
    shares, step_sizes, answers, last, reward = [], [], [], None, 0.0
    for t in range(steps):
        active = rng.random(INPUTS) < 0.05
        cue = rng.integers(2) if t % GAP == 0 else None
        active[:2] = cue == 0, cue == 1
        state = egd.Sparse(np.flatnonzero(active))
        action = agent.act(state)
        if last is not None:
            agent.learn(*last, reward, state, action)
        last, reward = (state, action), 0.0
        if cue is not None:
            reward = float(action == (cue if t < switch else 1 - cue))
            answers.append(reward)
        if (t + 1) % BIN == 0:
            shares.append(np.mean(answers))
            step_sizes.append(agent.step_sizes)
            answers = []
    return shares, step_sizes


parser = argparse.ArgumentParser(description="Relearning after two answers swap.")
parser.add_argument("--quick", action="store_true", help="one short run")
runs, switch, steps = (1, 5000, 10_000) if parser.parse_args().quick else (5, 50_000, 75_000)

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
times = np.arange(BIN, steps + 1, BIN)
print(f"Right answers in the {steps - switch:,} steps after the switch, {runs} runs")
for label, updater in UPDATERS.items():
    results = [run(updater, switch, steps, seed) for seed in range(runs)]
    shares, step_sizes = (np.mean(part, axis=0) for part in zip(*results, strict=True))
    print(f"{label:<14}{shares[times > switch].mean():>6.0%}")
    top.plot(times, shares, label=label)
    if updater.step_size == "auto":
        bottom.semilogy(times, step_sizes[:, :2, :2].mean(axis=(1, 2)), label="cues")
        bottom.semilogy(times, step_sizes[:, :2, 2:].mean(axis=(1, 2)), label="distractors")

top.set(ylabel="right answers", ylim=(0, 1), title="The answers swap at the dotted line")
bottom.set(xlabel="step", ylabel="the defaults' mean step size")
for ax in top, bottom:
    ax.axvline(switch, color="gray", linestyle=":")
    ax.legend()
figure.savefig("relearning.png", dpi=150)
