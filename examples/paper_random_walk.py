"""
The paper's random walk (Figure 7)
==================================

TD(λ) with GD and with EG predicts the chance that a continuous random walk leaves [0, 1] to the
right. Every feature is relevant, so EG has nothing to gain. After each of 10 trials the predictions
are scored against the true values, on the states seen so far.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import egd

TILINGS, TRIALS, REACH = 10, 10, 0.2
LAMBDAS = [0.0, 0.4, 0.8, 0.9, 0.95, 1.0]
# Near zero, an EG weight of magnitude 1 moves twice as far as a GD weight with the same α.
ALPHAS = {"GD": np.arange(2, 15) / 10, "EG": np.arange(2, 15) / 20}


def true_values(cells: int = 1000) -> tuple[np.ndarray, np.ndarray]:
    """Solve V(s) = P(leave to the right) + the mean of V over the next states, on a grid."""
    edges = np.linspace(0, 1, cells + 1)
    centres = (edges[:-1] + edges[1:]) / 2
    below = np.clip((edges - centres[:, None] + REACH) / (2 * REACH), 0, 1)  # P(next < edge)
    return centres, np.linalg.solve(np.eye(cells) - np.diff(below), 1 - below[:, -1])


def record_trials(seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each trial's states, the last one included, and its rewards."""
    env, trials = egd.envs.RandomWalk(), []
    for trial in range(TRIALS):
        state, _ = env.reset(seed=None if trial else seed)
        states, rewards, terminated = [state[0]], [], False
        while not terminated:
            state, reward, terminated, _, _ = env.step()
            states.append(state[0])
            rewards.append(reward)
        trials.append((np.array(states), np.array(rewards)))
    return trials


def mean_error(
    method: str, truth: tuple[np.ndarray, np.ndarray], lam: float, alpha: float, seed: int
) -> float:
    step_size = alpha / TILINGS
    updater = egd.GD(step_size) if method == "GD" else egd.EG(step_size, magnitude=1.0)
    coder = egd.TileCoder(0, 1, tiles=10, tilings=TILINGS, offsets="random", seed=seed)
    td = egd.TD(coder, updater, lam=lam)
    seen, errors = np.empty(0), []
    for states, rewards in record_trials(seed):
        is_last = np.arange(len(rewards)) == len(rewards) - 1
        td.learn_many(states[:-1], rewards, states[1:], terminated=is_last)
        seen = np.append(seen, states[:-1])
        errors.append(np.sqrt(np.mean((td.predict_many(seen) - np.interp(seen, *truth)) ** 2)))
    return np.mean(errors)


def margin(runs: np.ndarray) -> np.ndarray:
    """Return half the width of the 95% interval for the mean along the last axis."""
    return 1.96 * runs.std(axis=-1, ddof=1) / np.sqrt(runs.shape[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer step sizes and runs")
    quick = parser.parse_args().quick
    stride, runs, n_jobs = (2, 10, 1) if quick else (1, 100, -1)

    truth, errors, chosen = true_values(), {}, {}
    _, ax = plt.subplots(layout="constrained")
    for method, alphas in ALPHAS.items():
        grid = {"lam": LAMBDAS, "alpha": alphas[::stride]}
        run = functools.partial(mean_error, method, truth)
        result = egd.sweep(run, grid, seeds=runs, n_jobs=n_jobs, progress=not quick)
        best = np.nanargmin(result.mean(), axis=1)
        chosen[method] = grid["alpha"][best]
        errors[method] = result.values[np.arange(len(LAMBDAS)), best]
        mean, half = errors[method].mean(axis=1), margin(errors[method])
        ax.plot(LAMBDAS, mean, "o-" if method == "GD" else "x--", label=method)
        ax.fill_between(LAMBDAS, mean - half, mean + half, alpha=0.2)

    print(f"RMSE over {TRIALS} trials at the best α, with 95% intervals over {runs} runs")
    print(f"{'λ':>5}{'GD':>16}{'α':>6}{'EG':>16}{'α':>6}{'EG - GD, paired':>21}")
    for row, lam in enumerate(LAMBDAS):
        cells = (
            f"{errors[m][row].mean():>8.3f} ± {margin(errors[m][row]):.3f}{chosen[m][row]:>6g}"
            for m in ALPHAS
        )
        difference = errors["EG"][row] - errors["GD"][row]
        print(f"{lam:>5g}{''.join(cells)}{difference.mean():>+11.5f} ± {margin(difference):.5f}")
    ax.set(xlabel="λ", ylabel="RMSE at the best α", title="Figure 7: the random walk")
    ax.legend()
    plt.savefig("paper_random_walk.png", dpi=120)


if __name__ == "__main__":
    main()
