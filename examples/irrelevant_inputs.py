"""
Loss against the number of irrelevant inputs
============================================

The target depends on 3 inputs, and the rest are noise. Gradient descent pays for each of them: its
loss grows in proportion to their number, until the stream is too short for it to learn anything.
EG's loss grows far more slowly. GD gets the best step size of a grid, chosen on other seeds,
and EG gets no tuning at all. Its step size is ``"adagrad"``, since ``"auto"`` would add least
squares where there are few inputs.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import egd

RATES = [0.25, 0.5, 1.0, 1.5]  # of GD, as a share of the step that would undo a usual error


def cumulative_loss(n: int, irrelevant: int, rate: float | None, seed: int) -> float:
    """Return the total squared error of GD at the given rate, or of the untuned EG."""
    rng, d = np.random.default_rng(seed), 3 + irrelevant
    updater = egd.EG("adagrad") if rate is None else egd.GD(rate / (1 + d / 3))
    model, loss = egd.LinearRegressor(d, updater), 0.0
    for _ in range(n // 100):
        X = rng.uniform(-1, 1, (100, d))
        y = X[:, 0] - X[:, 1] + X[:, 2]
        loss += np.sum((model.learn_many(X, y) - y) ** 2)
    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter streams and fewer seeds")
    n, n_tuning, n_seeds = (1000, 1, 4) if parser.parse_args().quick else (3000, 2, 10)
    counts = [10, 30, 100, 300, 1000, 3000, 10_000]

    print(f"Squared error over {n:,} examples, with 95% intervals over {n_seeds} seeds")
    print(f"{'irrelevant':>10}{'tuned GD':>16}{'untuned EG':>16}{'ratio':>8}")
    means, margins = np.empty((2, len(counts), 2))
    for row, count in enumerate(counts):
        run = functools.partial(cumulative_loss, n, count)
        best = egd.sweep(run, {"rate": RATES}, seeds=n_tuning, n_jobs=1).best()["rate"]
        result = egd.sweep(run, {"rate": [best, None]}, seeds=range(100, 100 + n_seeds), n_jobs=1)
        means[row], margins[row] = result.mean(), result.margin()
        gd, eg = (f"{means[row, k]:.0f} ± {margins[row, k]:.0f}" for k in range(2))
        print(f"{count:>10}{gd:>16}{eg:>16}{means[row, 1] / means[row, 0]:>8.2f}")

    _, ax = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
    for label, mean, margin in zip(["GD, tuned", "EG, untuned"], means.T, margins.T, strict=True):
        ax.plot(counts, mean, marker="o", label=label)
        ax.fill_between(counts, mean - margin, mean + margin, alpha=0.2)
    ax.set(xscale="log", yscale="log", title=f"3 relevant inputs, {n:,} examples")
    ax.set(xlabel="irrelevant inputs", ylabel="cumulative squared error")
    ax.legend()
    plt.savefig("irrelevant_inputs.png", dpi=120)


if __name__ == "__main__":
    main()
