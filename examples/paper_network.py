"""
The paper's network (Figure 5)
==============================

A 10-5-1 network of tanh units learns to copy a random teacher of the same shape, by
backpropagation with GD and with EG. Each tries five step sizes, on the same examples and from the
same starting weights.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

LAYERS, EXAMPLES, TEST_EVERY = (10, 5, 1), 5000, 100
# Near zero, an EG weight of magnitude 1 moves twice as far as a GD weight with the same step size.
RATES = {"GD": [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], "EG": [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2]}
MEASURES = ["cumulative squared error", "test RMSE"]


def learning_curves(method: str, rate: float, seed: int) -> np.ndarray:
    """Return both measures after each block of examples."""
    data_seed, teacher_seed, student_seed = np.random.default_rng(seed).integers(2**32, size=3)
    teacher = egd.Network(
        LAYERS, egd.GD(0), output_activation="tanh", init_scale=1.0, seed=teacher_seed
    )
    updater = egd.GD(rate) if method == "GD" else egd.EG(rate, magnitude=1.0)
    student = egd.Network(LAYERS, updater, output_activation="tanh", seed=student_seed)
    rng = np.random.default_rng(data_seed)
    test_X = rng.uniform(-1, 1, (500, LAYERS[0]))
    test_y = teacher.predict_many(test_X)
    losses, errors = [], []
    for X in rng.uniform(-1, 1, (EXAMPLES // TEST_EVERY, TEST_EVERY, LAYERS[0])):
        y = teacher.predict_many(X)
        losses.append(np.sum((student.learn_many(X, y) - y) ** 2))
        errors.append(np.sqrt(np.mean((student.predict_many(test_X) - test_y) ** 2)))
    return np.array([np.cumsum(losses), errors])


def summary(runs: np.ndarray, style: str) -> str:
    """Format a mean with its 95% interval."""
    margin = 1.96 * runs.std(ddof=1) / np.sqrt(len(runs))
    return f"{runs.mean():{style}} ± {margin:{style.lstrip('+')}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer runs")
    runs, n_jobs = (5, 1) if parser.parse_args().quick else (30, -1)

    _, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    examples, finals = np.arange(TEST_EVERY, EXAMPLES + 1, TEST_EVERY), {}
    print(f"After {EXAMPLES} examples, with 95% intervals over {runs} runs; * marks the best")
    print(f"{'':<4}{'step size':>10}{MEASURES[0]:>28}{MEASURES[1]:>20}")
    for method, rates in RATES.items():
        grid = {"method": [method], "rate": rates}
        result = egd.sweep(learning_curves, grid, seeds=runs, n_jobs=n_jobs)
        ends = result.values[0, ..., -1]  # (rates, runs, measures)
        best = np.nanargmin(ends[..., 0].mean(axis=1))
        finals[method] = ends[best]
        for rate, (loss, error) in zip(rates, ends.swapaxes(1, 2), strict=True):
            name = method + " *" * (rate == rates[best])
            print(f"{name:<4}{rate:>10g}{summary(loss, '.1f'):>28}{summary(error, '.4f'):>20}")
        for ax, mean, sem in zip(axes, result.mean()[0, best], result.sem()[0, best], strict=True):
            style = "-" if method == "GD" else "--"
            ax.plot(examples, mean, style, label=f"{method}, step size {rates[best]:g}")
            ax.fill_between(examples, mean - 1.96 * sem, mean + 1.96 * sem, alpha=0.2)
    loss, error = (finals["EG"] - finals["GD"]).T
    print(f"{'EG * - GD *':<14}{summary(loss, '+.1f'):>28}{summary(error, '+.4f'):>20}")

    for ax, measure in zip(axes, MEASURES, strict=True):
        ax.set(xlabel="training examples", ylabel=measure, ylim=0)
        ax.legend()
    plt.suptitle("Figure 5: a 10-5-1 network, at the best step sizes")
    plt.savefig("paper_network.png", dpi=120)


if __name__ == "__main__":
    main()
