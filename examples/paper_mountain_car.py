"""
The paper's mountain car (Figures 9 and 10)
===========================================

Sarsa(λ) with GD and with EG, over λ and the step size α. The paper finds EG 25% faster at the best
α, but does not say which values it tried. The best α is chosen twice here: from a grid wide enough
to hold each method's optimum, where GD wins, and from the part of it up to 0.3, where EG does.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import egd

TILINGS, EPISODES = 5, 20
METHODS = ["GD", "EG"]
LAMBDAS = [0.0, 0.4, 0.7, 0.8, 0.9, 0.95, 0.99]
ALPHAS = [0.02, 0.03, 0.04, 0.06, 0.08, 0.1, 0.13, 0.16, 0.2, 0.25, 0.3]
ALPHAS += [0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.7, 2.0]
LIMITS = {"every α": max(ALPHAS), "α up to 0.3": 0.3}


def mean_steps(method: str, lam: float, alpha: float, seed: int, clear: bool) -> float:
    step_size = alpha / TILINGS
    updater = egd.GD(step_size) if method == "GD" else egd.EG(step_size, magnitude=1.0)
    env = egd.envs.MountainCar()
    coder = egd.TileCoder(env.low, env.high, tiles=8, tilings=TILINGS, offsets="random", seed=seed)
    agent = egd.Sarsa(coder, env.n_actions, updater, lam=lam, clear_other_actions=clear, seed=seed)
    return egd.train(agent, env, EPISODES, max_episode_steps=5000, seed=seed).steps.mean()


def margin(runs: np.ndarray) -> np.ndarray:
    """Return half the width of the 95% interval for the mean along the last axis."""
    return 1.96 * runs.std(axis=-1, ddof=1) / np.sqrt(runs.shape[-1])


def draw_every_setting(result: egd.SweepResult, axes: list[plt.Axes]) -> None:
    alphas = result.grid["alpha"]
    colors = plt.cm.viridis(np.linspace(0, 0.9, len(result.grid["lam"])))
    for ax, method, runs in zip(axes, METHODS, result.values, strict=True):
        for lam, color, row in zip(result.grid["lam"], colors, runs, strict=True):
            mean, half = row.mean(axis=-1), margin(row)
            ax.plot(alphas, mean, ".-", color=color, label=f"λ = {lam:g}")
            ax.fill_between(alphas, mean - half, mean + half, color=color, alpha=0.15, linewidth=0)
        ax.set(xlabel="α", ylabel="steps an episode", xscale="log", xlim=(0.018, 2.3))
        ax.set(ylim=(150, 900), title=f"Figure 9: {method} (a line ends where a run diverges)")
        ax.set_xticks([0.03, 0.1, 0.3, 1, 2], ["0.03", "0.1", "0.3", "1", "2"])
    axes[-1].legend(loc="upper right")


def compare_at_best(result: egd.SweepResult, title: str, limit: float, ax: plt.Axes) -> None:
    """Print and draw each method at its best α up to ``limit``, among those that never diverge."""
    lambdas, alphas = result.grid["lam"], np.array(result.grid["alpha"])
    best = np.nanargmin(np.where(alphas <= limit, result.mean(), np.nan), axis=-1)
    runs = np.take_along_axis(result.values, best[..., None, None], axis=2)[:, :, 0]
    print(f"\nThe best of {title}")
    print(f"{'λ':>5}{'GD':>12}{'α':>6}{'EG':>12}{'α':>6}{'EG against GD':>16}")
    for lam, (gd, eg), chosen in zip(lambdas, runs.swapaxes(0, 1), alphas[best].T, strict=True):
        cells = (
            f"{f'{steps.mean():.0f} ± {margin(steps):.0f}':>12}{alpha:>6g}"
            for steps, alpha in zip((gd, eg), chosen, strict=True)
        )
        ratio = eg.mean() / gd.mean()  # its interval is by the delta method, on paired runs
        change = f"{ratio - 1:+.0%} ± {margin(eg - ratio * gd) / gd.mean():.0%}"
        print(f"{lam:>5g}{''.join(cells)}{change:>16}")
    for method, mean, half in zip(METHODS, runs.mean(axis=-1), margin(runs), strict=True):
        ax.plot(lambdas, mean, "o-", label=method)
        ax.fill_between(lambdas, mean - half, mean + half, alpha=0.2)
    ax.set(xlabel="λ", ylabel="steps an episode", ylim=(150, 550))
    ax.set_title(f"Figure 10: the best of {title}")
    ax.legend()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer settings and runs")
    parser.add_argument(
        "--keep-traces", action="store_true", help="do not clear the other actions' traces"
    )
    options = parser.parse_args()
    lambdas, runs, n_jobs = (LAMBDAS[::2], 6, 1) if options.quick else (LAMBDAS, 30, -1)

    result = egd.sweep(
        functools.partial(mean_steps, clear=not options.keep_traces),
        {"method": METHODS, "lam": lambdas, "alpha": ALPHAS},
        seeds=runs,
        n_jobs=n_jobs,
        progress=not options.quick,
    )

    _, (top, bottom) = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
    draw_every_setting(result, top)
    print(f"Mean steps in the first {EPISODES} episodes, with 95% intervals over {runs} runs")
    for ax, (title, limit) in zip(bottom, LIMITS.items(), strict=True):
        compare_at_best(result, title, limit, ax)
    print(f"\nRuns that diverged, of {len(lambdas) * runs} at each α")
    print("α " + "".join(f"{alpha:>5g}" for alpha in ALPHAS))
    for method, counts in zip(METHODS, result.diverged.sum(axis=(1, 3)), strict=True):
        print(method + "".join(f"{count:>5}" for count in counts))
    plt.savefig("paper_mountain_car.png", dpi=120)


if __name__ == "__main__":
    main()
