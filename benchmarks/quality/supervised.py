"""Compare the supervised defaults with GD and EG, each tuned for the task at hand.

Run it as ``python -m benchmarks.quality.supervised``. The Khan rows need
``pip install --no-deps ISLP``.
"""

import functools
from collections.abc import Callable

import numpy as np

import egd
from benchmarks.quality.tuning import tune
from benchmarks.tasks.supervised import HARD, REGRESSION, Task, khan, khan_data, pure_noise, sparse

TUNING_SEEDS, REPORTING_SEEDS = range(5), range(100, 130)
RATES = [2 ** (k / 2) for k in range(-22, 17)]
MAGNITUDES = [4.0**k for k in range(-6, 6)]  # times 1/n; at the top, EG is as good as GD
Loss = Callable[[egd.Updater, int], float]


def squared_loss(task: Task, updater: egd.Updater, seed: int) -> float:
    X, y = task(seed)
    with np.errstate(over="ignore"):
        return np.sum((egd.LinearRegressor(X.shape[1], updater).learn_many(X, y) - y) ** 2)


def log_loss(task: Task, updater: egd.Updater, seed: int) -> float:
    X, y = task(seed)
    model, chances = egd.LinearClassifier(X.shape[1], updater), []
    for x, label in zip(X, y, strict=True):
        chances.append(model.predict_proba(x)[label])
        model.learn(x, label)
    with np.errstate(divide="ignore"):
        return -np.log(chances).mean()


def tuned(task: Task, loss: Loss) -> tuple[egd.Updater, egd.Updater]:
    """Return the best GD and the best EG, on grids that are laid out to suit the task's scale."""
    if task is pure_noise:  # the best is never to learn, which no grid can enclose
        return egd.GD(0.0), egd.EG(0.0)
    X, y = task(0)
    n, power, size = X.shape[1] + 1, (X * X).sum() / len(y) + 1, abs(X).max() * np.abs(y).mean()

    def gd(rate: float) -> egd.Updater:
        return egd.GD(rate / power)

    def eg(rate: float, magnitude: float) -> egd.Updater:
        return egd.EG(rate / (2 * magnitude / n * power + size), magnitude=magnitude / n)

    def eg_loss(rate: float, magnitude: float, seed: int) -> float:
        return loss(eg(rate, magnitude), seed)

    best_gd = tune(lambda rate, seed: loss(gd(rate), seed), {"rate": RATES}, seeds=TUNING_SEEDS)
    grid = {"rate": RATES[::2], "magnitude": MAGNITUDES}
    coarse = egd.sweep(eg_loss, grid, seeds=TUNING_SEEDS, n_jobs=1).best()
    if coarse["magnitude"] == MAGNITUDES[0]:
        raise ValueError(f"the best point {coarse} is on the edge: add smaller magnitudes")
    grid = {
        "rate": [coarse["rate"] * 2 ** (k / 4) for k in range(-8, 9)],
        "magnitude": [coarse["magnitude"]],
    }
    return gd(**best_gd), eg(**tune(eg_loss, grid, seeds=TUNING_SEEDS))


def compare(task: Task, measure: Callable[..., float]) -> np.ndarray:
    """Return each seed's losses for GD and EG: tuned, with "adagrad", and with "auto"."""
    loss = functools.partial(measure, functools.lru_cache(len(TUNING_SEEDS))(task))
    updaters = [*tuned(task, loss), egd.GD("adagrad"), egd.EG("adagrad"), egd.GD(), egd.EG()]
    result = egd.sweep(
        lambda which, seed: loss(updaters[which], seed),
        {"which": range(len(updaters))},
        seeds=REPORTING_SEEDS,
        n_jobs=1,
    )
    return result.values


def report(name: str, losses: np.ndarray) -> None:
    """Print a row. A run counts as diverged if it overflowed or lost 100 times the median run."""
    sound = losses < 100 * np.nanmedian(losses, axis=1, keepdims=True)
    means = [row[kept].mean() for row, kept in zip(losses, sound, strict=True)]
    cells = [
        f"{mean:.4g}" + (f" ({np.sum(~kept)} diverged)" if not kept.all() else "")
        for mean, kept in zip(means, sound, strict=True)
    ]
    both = sound[-1] & sound[0]
    cells.append(f"{losses[-1, both].mean() / losses[0, both].mean():.2f}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def held_out_r_squared(name: str, seed: int) -> float:
    model = egd.LinearRegressor(100)
    model.learn_many(*HARD[name](seed))
    X, _ = HARD[name](seed + 1000)
    y = X[:, :3] @ [1, -1, 1] + 1
    return 1 - np.mean((model.predict_many(X) - y) ** 2) / y.var()


def change_on_rescaling(seed: int) -> float:
    X, y = sparse(seed, noise=0.4)
    plain, *others = (
        egd.LinearRegressor(100).learn_many(a * X, b * y) / b
        for a, b in [(1, 1), (1e-6, 1), (1e6, 1), (1, 1e-6), (1, 1e6)]
    )
    return np.abs(others - plain).max()


def main() -> None:
    print(f"Cumulative squared error, mean of {len(REPORTING_SEEDS)} seeds not used in tuning\n")
    adaptive = '`GD("adagrad")` | `EG("adagrad")` | `GD()` | Defaults'
    print(f"| Task | Tuned GD | Tuned EG | {adaptive} | ÷ tuned GD |\n|---|{'--:|' * 7}")
    for name, task in REGRESSION.items():
        report(name, compare(task, squared_loss))
    if khan_data() is None:
        print("The Khan data is missing: pip install --no-deps ISLP")
    else:
        for name, constant in ("Khan, mean log loss", 0), ("the same, with a column of 32s", 32):
            tasks = [functools.partial(khan, tumour=k, constant=constant) for k in (1, 2, 3, 4)]
            report(name, np.mean([compare(task, log_loss) for task in tasks], axis=0))

    print("\nThe defaults' test R², in the worst seed")
    for name in HARD:
        print(f"  {name}: {min(held_out_r_squared(name, seed) for seed in REPORTING_SEEDS):.4f}")
    change = max(map(change_on_rescaling, REPORTING_SEEDS))
    print(f"\nLargest change in a prediction on rescaling X or y by 1e-6 or 1e6: {change:.0e}")


if __name__ == "__main__":
    main()
