"""
Prediction with expert advice
=============================

Each day, 1,000 experts make a forecast, and the learner follows one of them at random, in
proportion to its weights. Unsigned ``EGNormalized`` keeps those weights on the simplex, and with
the experts' losses as the gradient it is the Hedge algorithm. For any losses in [0, 1], its
regret to the best expert is at most ``ln(n) / step_size + step_size * days / 8``. Following the
leader has no such guarantee: two experts who take turns being wrong defeat it.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import egd

EXPERTS = 1000
WORLDS = ["one skilled expert", "two experts take turns"]
METHODS = ["Hedge", "follow the leader"]


def make_losses(world: str, days: int, seed: int) -> np.ndarray:
    """Return each expert's loss on each day, in [0, 1]. Most are wrong 6 days in 10."""
    rng = np.random.default_rng(seed)
    losses = (rng.random((days, EXPERTS)) < 0.6).astype(float)
    if world == "one skilled expert":
        losses[:, 0] = rng.random(days) < 0.5
    else:
        losses[:, 0] = np.arange(days) % 2
        losses[:, 1] = 1 - losses[:, 0]
        losses[0, :2] = 0.0, 0.5  # from now on, whichever leads is the next to be wrong
    return losses


def best_step_size(days: int) -> float:
    """Return the step size that minimises the bound."""
    return np.sqrt(8 * np.log(EXPERTS) / days)


def hedge(losses: np.ndarray, step_size: float) -> np.ndarray:
    """Return the expected loss on each day."""
    updater = egd.EGNormalized(step_size, signed=False)
    weights, suffered = updater.init(EXPERTS), []
    for loss in losses:
        suffered.append(weights.value @ loss)
        updater.step(weights, loss)
    return np.array(suffered)


def regret(world: str, method: str, seed: int, days: int) -> np.ndarray:
    """Return the loss so far, less that of the best expert so far, after each day."""
    losses = make_losses(world, days, seed)
    totals = losses.cumsum(axis=0)
    if method == "follow the leader":
        suffered = losses[np.arange(days), (totals - losses).argmin(axis=1)]
    else:
        suffered = hedge(losses, best_step_size(days))
    return suffered.cumsum() - totals.min(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer days and runs")
    days, runs = (2000, 3) if parser.parse_args().quick else (4000, 10)

    grid = {"world": WORLDS, "method": METHODS}
    result = egd.sweep(functools.partial(regret, days=days), grid, seeds=runs, n_jobs=1)
    elapsed, step_size = np.arange(1, days + 1), best_step_size(days)
    bound = np.log(EXPERTS) / step_size + step_size * elapsed / 8

    _, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    print(f"Regret after {days} days, with 95% intervals over {runs} runs")
    print(f"{'':<24}" + "".join(f"{name:>19}" for name in [*METHODS, "Hedge's bound"]))
    for ax, world, means, sems in zip(axes, WORLDS, result.mean(), result.sem(), strict=True):
        cells = []
        for method, mean, margin in zip(METHODS, means, 1.96 * sems, strict=True):
            cells.append(f"{mean[-1]:.0f} ± {margin[-1]:.0f}")
            ax.plot(elapsed, mean, label=method)
            ax.fill_between(elapsed, mean - margin, mean + margin, alpha=0.2)
        print(f"{world:<24}" + "".join(f"{cell:>19}" for cell in [*cells, f"{bound[-1]:.0f}"]))
        ax.plot(elapsed, bound, "k--", label="Hedge's bound")
        ax.set(xlabel="day", ylabel="regret", title=world.capitalize(), ylim=(0, 2 * bound[-1]))
        ax.legend()
    plt.savefig("expert_advice.png", dpi=120)


if __name__ == "__main__":
    main()
