"""
The paper's linear predictors (Figures 1 to 4)
==============================================

A linear unit with 100 inputs learns a sparse, a dense, a noisy and a switching target. The learners
are GD, EG, and normalised EG with a tight and a loose total weight (EG-T and EG-L). The figure uses
the step sizes that the theory recommends, as the paper does. The table adds each learner's best.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import egd

INPUTS, EXAMPLES, SWITCH, TEST_EVERY = 100, 1500, 500, 10
TASKS = ["sparse", "dense", "noisy", "switching"]
LEARNERS = ["GD", "EG", "EG-T", "EG-L"]
FACTORS = 2 ** (np.arange(-2, 9) / 2)  # multiples of the recommended step size


def make_updater(learner: str, norm: float, factor: float) -> egd.Updater:
    """Return a learner's rule for a target whose 1-norm is ``norm``."""
    if learner == "GD":
        return egd.GD(factor / 90)
    if learner == "EG":
        return egd.EG(factor * 2 / (3 * norm), magnitude=norm / (2 * (INPUTS + 1)))
    total = norm if learner == "EG-T" else 2 * norm
    return egd.EGNormalized(factor * 2 / (3 * total), total=total)


def make_task(task: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the inputs, the outputs, and the true weights at each example, the intercept last."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (EXAMPLES, INPUTS))
    targets = np.zeros((EXAMPLES, INPUTS + 1))
    if task == "dense":
        targets[:, :-1] = 0.01
    else:
        targets[:, [0, 1, 2, -1]] = 1, -1, 1, 1
    if task == "switching":
        positions = rng.choice(np.arange(3, INPUTS), 6, replace=False)
        targets[SWITCH:] = 0
        targets[SWITCH:, positions] = 1, -1, 1, 1, *rng.choice([-1, 1], 2)
    y = np.einsum("ij,ij->i", X, targets[:, :-1]) + targets[:, -1]
    if task == "noisy":
        y += rng.uniform(-0.4, 0.4, EXAMPLES)  # a tenth of the largest output
    return X, y, targets


def learning_curves(task: str, learner: str, factor: float, seed: int, block: int) -> np.ndarray:
    """Return the test RMSE and the cumulative squared error after each block of examples."""
    X, y, targets = make_task(task, seed)
    model = egd.LinearRegressor(INPUTS, make_updater(learner, np.abs(targets[0]).sum(), factor))
    predictions, weights = [], []
    for start in range(0, EXAMPLES, block):
        predictions.append(model.learn_many(X[start : start + block], y[start : start + block]))
        weights.append(model.weights.value)
    misses = weights - targets[block - 1 :: block]
    with np.errstate(over="ignore"):  # a step size far too large gives an infinite loss
        # Independent inputs of variance 1/3 make this the RMSE on an endless, noiseless test set.
        errors = np.sqrt(np.sum(misses[:, :-1] ** 2, axis=1) / 3 + misses[:, -1] ** 2)
        losses = np.cumsum((np.concatenate(predictions) - y) ** 2)
    return np.array([errors, losses[block - 1 :: block]])


def counted_loss(task: str, curves: np.ndarray) -> np.ndarray:
    """Return the cumulative loss. On the switching task, it counts from the switch."""
    losses = curves[..., 1, :]
    before = losses[..., losses.shape[-1] * SWITCH // EXAMPLES - 1] if task == "switching" else 0
    return losses[..., -1] - before


def examples_to_halve(task: str, curves: np.ndarray) -> np.ndarray:
    """Return the examples until the test RMSE is half that of predicting zero."""
    first = SWITCH // TEST_EVERY if task == "switching" else 0
    target = make_task(task, 0)[2][-1]
    reached = curves[..., 0, first:] <= np.sqrt(np.sum(target[:-1] ** 2) / 3 + target[-1] ** 2) / 2
    return np.where(reached.any(axis=-1), TEST_EVERY * (reached.argmax(axis=-1) + 1), np.nan)


def summary(runs: np.ndarray) -> str:
    """Format a mean to three digits, with its 95% interval."""
    mean, margin = runs.mean(), 1.96 * runs.std(ddof=1) / np.sqrt(len(runs))
    if not np.isfinite(mean):
        return "-"
    if mean < 1e-3:
        return "< 0.001"
    decimals = int(np.clip(2 - np.floor(np.log10(mean)), 0, 3))
    return f"{mean:.{decimals}f} ± {margin:.{decimals}f}"


def print_table(recommended: egd.SweepResult, tuned: egd.SweepResult) -> None:
    print(f"Means with 95% intervals over {len(tuned.seeds)} runs")
    print(f"{'':<16}{' at the recommended step size ':-^50}  {' at the best ':-^23}")
    row = "{:<10}{:<6}{:>15}{:>19}{:>16}{:>17}{:>8}".format
    print(row("target", "", "loss", "examples to halve", "final RMSE", "loss", "factor"))
    for t, task in enumerate(TASKS):
        for k, learner in enumerate(LEARNERS):
            curves, losses = recommended.values[t, k, 0], counted_loss(task, tuned.values[t, k])
            best = np.nanargmin(losses.mean(axis=1))
            measures = counted_loss(task, curves), examples_to_halve(task, curves), curves[:, 0, -1]
            cells = map(summary, (*measures, losses[best]))
            print(row("" if k else task, learner, *cells, f"{tuned.grid['factor'][best]:.2g}"))


def draw(result: egd.SweepResult) -> None:
    _, axes = plt.subplots(len(TASKS), 2, figsize=(10, 12), layout="constrained")
    examples = np.arange(TEST_EVERY, EXAMPLES + 1, TEST_EVERY)
    means, margins = result.mean()[:, :, 0], 1.96 * result.sem()[:, :, 0]
    for t, task in enumerate(TASKS):
        for m, measure in enumerate(["test RMSE", "cumulative squared error"]):
            ax = axes[t, m]
            for learner, mean, half in zip(LEARNERS, means[t, :, m], margins[t, :, m], strict=True):
                ax.plot(examples, mean, label=learner)
                ax.fill_between(examples, mean - half, mean + half, alpha=0.2)
            ax.set(xlabel="training examples", ylabel=measure, ylim=0)
            ax.set_title(f"Figure {t + 1}: {task} target")
        axes[t, 0].legend()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer step sizes and runs")
    quick = parser.parse_args().quick
    factors, runs, n_jobs = (FACTORS[::2], 3, 1) if quick else (FACTORS, 30, -1)

    recommended, tuned = (
        egd.sweep(
            functools.partial(learning_curves, block=block),
            {"task": TASKS, "learner": LEARNERS, "factor": tried},
            seeds=runs,
            n_jobs=n_jobs,
            progress=not quick,
        )
        for tried, block in (([1.0], TEST_EVERY), (factors, SWITCH))
    )
    print_table(recommended, tuned)
    draw(recommended)
    plt.savefig("paper_linear.png", dpi=100)


if __name__ == "__main__":
    main()
