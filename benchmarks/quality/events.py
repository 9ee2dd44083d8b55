"""Measure how the supervised defaults bear rare events and recover from accidents.

Run it as ``python -m benchmarks.quality.events``.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

import egd

SEEDS = range(100, 103)
EVENTS = {  # each changes the rows of X, of the noiseless target and of y, from the event on
    "20 targets x 1e10": lambda X, truth, y: np.multiply(y[:20], 1e10, out=y[:20]),
    "One cell of 2e9": lambda X, truth, y: X[:1, 0].fill(2e9),
    "A column shifted by 100": lambda X, truth, y: np.add(X[:, 0], 100, out=X[:, 0]),
    "A column scaled by 0.001": lambda X, truth, y: np.multiply(X[:, 0], 1e-3, out=X[:, 0]),
    "A weight's sign flipped": lambda X, truth, y: [
        np.subtract(target, 6 * X[:, 0], out=target) for target in (truth, y)
    ],
}


def stream(seed: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 10))
    truth = 3 * X[:, 0] - 2 * X[:, 1]
    return X, truth, truth + rng.normal(0, 0.5, rows)


def excess(updater: egd.Updater, seed: int, rows: int, event: Callable | None = None) -> float:
    """Return the squared error against the noiseless target, 10,000 rows after row ``rows``."""
    X, truth, y = stream(seed, rows + 11_000)
    if event:
        event(X[rows:], truth[rows:], y[rows:])
    model = egd.LinearRegressor(10, updater)
    model.learn_many(X[:-1000], y[:-1000])
    return np.mean((model.predict_many(X[-1000:]) - truth[-1000:]) ** 2)


def rare_class(updater: egd.Updater, seed: int) -> float:
    """Return the error in a slope of 1, with 1% positives."""
    rng = np.random.default_rng(seed)
    X, model = rng.normal(size=(300_000, 3)), egd.LinearClassifier(3, updater)
    model.learn_many(X, 1 * (rng.random(len(X)) < expit(X[:, 0] - 5.1)))
    return abs(model.coef[0] - 1)


def weighted_class(updater: egd.Updater, seed: int) -> float:
    """Return how far the mean probability is from 1/2, with 1% positives that weigh 100."""
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(100_000, 3)), 1 * (rng.random(100_000) < 0.01)
    model = egd.LinearClassifier(3, updater)
    model.learn_many(X, labels, sample_weight=1 + 99 * labels)
    return abs(model.predict_proba_many(X)[:, 1].mean() - 0.5)


def rare_counts(updater: egd.Updater, seed: int) -> float:
    """Return the relative error of the mean prediction, for counts whose mean is 0.002."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(300_000, 3)), rng.poisson(0.002, 300_000)
    return abs(egd.LinearRegressor(3, updater).learn_many(X, y)[10_000:].mean() / y.mean() - 1)


def stuck_column(updater: egd.Updater, seed: int) -> float:
    """Return the largest prediction over the largest target, when a stuck column starts to move."""
    X, _, y = stream(seed, 3000)
    X[:, 5] = 5 + X[:, 5] * np.where(np.arange(3000) < 2000, 1e-6, 1)
    return np.abs(egd.LinearRegressor(10, updater).learn_many(X, y)).max() / np.abs(y).max()


def given_weights(updater: egd.Updater, seed: int) -> float:
    """Return the squared error against the noiseless target, 20 rows after the true weights."""
    X, truth, y = stream(seed, 1000)
    model = egd.LinearRegressor(10, updater)
    model.weights.value = [3, -2, *[0] * 8, 0.01]
    model.learn_many(X[:20], y[:20])
    return np.mean((model.predict_many(X) - truth) ** 2)


def quiet_column(updater: egd.Updater, seed: int) -> float:
    """Return the same, for a column that has been near 0 from the first row."""
    X, _, y = stream(seed, 3000)
    X[:2000, 5] *= 1e-6
    return np.abs(egd.LinearRegressor(10, updater).learn_many(X, y)).max() / np.abs(y).max()


def reversal(updater: egd.Updater, seed: int) -> float:
    """Return the error rate from 1,000 to 3,000 rows after the log-odds change their sign."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(103_000, 10))
    scores = 0.3 * X.sum(axis=1) * np.where(np.arange(len(X)) < 100_000, 1, -1)
    labels = 1 * (rng.random(len(X)) < expit(scores))
    return np.mean((egd.LinearClassifier(10, updater).learn_many(X, labels) != labels)[101_000:])


def timestamp(updater: egd.Updater, seed: int) -> float:
    """Return the last rows' error rate, when a class changes five times beside a timestamp."""
    t = np.arange(1_000_000)
    x = np.random.default_rng(seed).normal(size=len(t))
    labels, model = (x > 0) * (1 + t // 200_000), egd.LinearClassifier(2, updater, classes=range(6))
    return np.mean((model.learn_many(np.c_[x, 1.7e9 + t], labels) != labels)[-20_000:])


def report(name: str, measure: Callable[[egd.Updater, int], float]) -> None:
    worst = (max(measure(updater, seed) for seed in SEEDS) for updater in (egd.EG(), egd.GD()))
    print(f"| {name} | {' | '.join(f'{figure:.2g}' for figure in worst)} |", flush=True)


def main() -> None:
    print(f"| The worst of {len(SEEDS)} seeds | Defaults | `GD()` |\n|---|--:|--:|")
    report("No event, after 100,000 rows", lambda updater, seed: excess(updater, seed, 90_000))
    for name, event in EVENTS.items():
        report(
            name, lambda u, seed, e=event: max(excess(u, seed, n, e) for n in (0, 1000, 300_000))
        )
    columns = stuck_column, quiet_column
    for measure in (
        reversal,
        rare_class,
        weighted_class,
        rare_counts,
        *columns,
        given_weights,
        timestamp,
    ):
        report(measure.__name__.replace("_", " ").capitalize(), measure)


if __name__ == "__main__":
    main()
