"""Show what each constant of the supervised "auto" buys, by changing one at a time.

Run ``python benchmarks/ablations.py``, or name some constants: ``... ablations.py GROWTH MEMORY``.
"""

import functools
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

CACHE = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = CACHE.name  # before Numba is imported

import numpy as np  # noqa: E402
import scipy.sparse  # noqa: E402
from sklearn.datasets import load_digits  # noqa: E402

import egd  # noqa: E402
from benchmarks.quality import events  # noqa: E402
from benchmarks.quality.ablation import ablate, mean_loss  # noqa: E402
from benchmarks.tasks.streams import TUNED_ON, with_egd  # noqa: E402
from benchmarks.tasks.supervised import REGRESSION  # noqa: E402
from egd.supervised.steps import (  # noqa: E402
    adagrad,
    committee,
    errors,
    least_squares,
    odd_cells,
    shares,
    slopes,
    standardizer,
)

# Where it can, the new value turns the constant's part of the method off. Constants that only
# trade accuracy for speed, such as the gaps between surveys, are left out.
CHANGES = {
    slopes: {
        "GROWTH": 0.5,
        "LINK_GROWTH": 0.3,
        "NETWORK_GROWTH": 2.3,
        "NETWORK_LEAST_SCALE": 1e-9,
        "ERROR_SHARE": 0.002,
        "WEIGHT_SHARE": 0.0,
        "OTHER_WEIGHT_SHARE": 0.0,
        "RARE_FLOOR": 1.0,
        "CLASS_RARE_FLOOR": 1.0,
        "INTERCEPT_SHARE": 0.01,
        "CLASS_INTERCEPT_SHARE": 0.3,
        "GAIN_RATE": 0.0,
        "LEAST_GAIN": 1e-9,
        "MOST_GAIN": 1e9,
        "LEAST_RARE_GAIN": 0.0,
        "LEAST_GD_GAIN": 0.06,
    },
    adagrad: {
        "MEMORY": 300_000.0,
        "NETWORK_MEMORY": 10_000.0,
        "FRESHNESS": 1e9,
        "RARE_ERROR": 1e-9,
        "LONGEST": 1e9,
        "LINK_REACH": 1e9,
        "AGREEMENT_CLIP": 1e9,
        "GIVEN_ROWS": 1e-9,
        "NOISE": 0.0,
    },
    errors: {
        "LINK_UNIT": 0.5,
        "ERROR_MEMORY": 10_000.0,
        "FIRST_CLIP": 1e9,
        "CLIP_SHARE": 0.0,
        "ROBUST_CLIP": 1e9,
        "SURGE": 1e9,
        "SURGE_CLIP": 1e9,
        "CALM": 1e30,
    },
    standardizer: {
        "FREQUENT_LEAD": 1.0,
        "YOUNG_SIGHTINGS": 0.0,
        "TYPICAL_MEMORY": 1.0,
        "RESTART_WORTH": 1e9,
        "SURVEY_CLIP": 1e30,
        "OUTLYING": 1e30,
        "NARROW": 0.0,
        "NARROW_SHARE": 0.0,
    },
    odd_cells: {"ODD": 1e30, "KNOWN": 0.0, "STRIKES": 100.0},
    committee: {"AVERAGE_ORDER": 1.0, "PATIENCE": 1e9, "CALIBRATION": 1e-9},
    shares: {
        "MIXING_RATE": 0.1,
        "MIXING_MEMORY": 300.0,
        "LEAST_SHARE": 0.0,
        "GRADIENT_CLIP": 1e9,
        "OUT_OF_TRACKER": 0.0,
        "CAUTION": 0.0,
        "MOST_LEAD": 1e9,
    },
    least_squares: {"LEAST_CURVATURE": 1e-9, "POOLING": 1e9, "NOISE_ROWS": 1e-9, "LEVERAGE": 1e30},
}
MADE_UP = (
    *("sparse, 1,000 inputs", "switching", "dense", "pure noise", "heavy-tailed inputs"),
    *("all 300 inputs matter", "drifting weights", "word counts, all matter", "tile coding"),
)
EG, GD, with_ = egd.EG(), egd.GD(), functools.partial


@functools.cache
def data(make: Callable[..., Any], *arguments: int) -> Any:
    return make(*arguments)


def squared(make: Callable[[int], Any], seed: int, updater: egd.Updater = EG) -> float:
    X, y = data(make, seed)
    return np.sum((egd.LinearRegressor(X.shape[1], updater).learn_many(X, y) - y) ** 2)


def rare_reals(seed: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = scipy.sparse.csr_array(rng.normal(size=(4000, 500)) * (rng.random((4000, 500)) < 0.04))
    return X, X @ rng.normal(size=500)


def digits(seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = load_digits(return_X_y=True)
    order = np.argsort(np.arange(len(y)) // 100 + y / 10, kind="stable")  # runs of each class
    return (X[order], y[order]) if seed else (X, y)


def clicks(seed: int) -> tuple[Any, np.ndarray]:
    """Return two one-hot identifiers that matter a little, and a click in about 2% of the rows."""
    rng, rows = np.random.default_rng(seed), 50_000
    codes = rng.integers(1000, size=(rows, 2)) + np.array([0, 1000])
    X = scipy.sparse.csr_array((np.ones(codes.size), codes.ravel(), 2 * np.arange(rows + 1)))
    return X, (X @ rng.normal(0, 0.5, 2000) + rng.logistic(size=rows) > 4).astype(int)


def texts(seed: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(seed)
    labels = rng.integers(20, size=3000)
    words = rng.integers(100, size=(3000, 8)) + 60 * labels[:, None]
    return scipy.sparse.csr_array(1.0 * (words[..., None] == np.arange(1300)).any(axis=1)), labels


def log_loss(make: Callable[[int], Any], seed: int) -> float:
    X, y = data(make, seed)
    model = egd.LinearClassifier(X.shape[1], classes=range(y.max() + 1))
    return -np.log(model.learn_many(X, y, output="proba")[np.arange(len(y)), y]).mean()


def network(updater: egd.Updater, noise: float, seed: int) -> float:
    X, line, y = data(events.stream, seed, 30_000)
    truth, model = X[:, 0] * X[:, 1], egd.Network((2, 8, 1), updater, seed=seed + 50)
    return np.mean((model.learn_many(X[:, :2], truth + noise * (y - line)) - truth) ** 2)


def logistic_network(seed: int) -> float:
    X = data(events.stream, seed, 15_000)[0]
    y, kinds = (
        1.0 * (X[:, 0] * X[:, 1] > 0),
        {"activation": "logistic", "output_activation": "logistic"},
    )
    return np.mean((egd.Network((10, 8, 1), seed=seed + 50, **kinds).learn_many(X, y) - y) ** 2)


def huber(seed: int) -> float:
    X, truth, y = data(events.stream, seed, 20_000)
    wild = y + 1e4 * (X[:, 9] * 1e6 % 1 < 0.03)
    return np.mean((egd.LinearRegressor(10, loss="huber").learn_many(X, wild) - truth)[2000:] ** 2)


def quantile(seed: int) -> float:
    X, _, y = data(events.stream, seed, 20_000)
    residuals = y - egd.LinearRegressor(10, loss="quantile", quantile=0.99).learn_many(X, y)
    return np.mean((residuals * (0.99 - (residuals < 0)))[2000:])


def after(event: Callable | None, seed: int) -> float:
    """Return the excess error after an event, plus a hundredth of the noise's variance."""
    return 0.0025 + max(events.excess(EG, seed, rows, event) for rows in (0, 1000, 40_000))


TASKS = {  # a loss for a seed, and the number of seeds
    **{name: (with_(squared, REGRESSION[name]), 2) for name in MADE_UP},
    "300 inputs, `GD()`": (with_(squared, REGRESSION["all 300 inputs matter"], updater=GD), 2),
    "rare real columns": (with_(squared, rare_reals), 2),
    "digits": (with_(log_loss, digits), 2),
    "texts in 20 classes": (with_(log_loss, texts), 1),
    "rare clicks on identifiers": (with_(log_loss, clicks), 1),
    "a network": (with_(network, EG, 0.0), 3),
    "a network, `GD()`": (with_(network, GD, 0.0), 3),
    "a network, noise": (with_(network, EG, 1.0), 2),
    "a logistic network": (logistic_network, 4),
    "Huber's loss, wild targets": (huber, 1),
    "a quantile": (quantile, 1),
    "no event": (with_(after, None), 1),
    **{name.lower(): (with_(after, event), 1) for name, event in events.EVENTS.items()},
    "a reversal": (with_(events.reversal, EG), 1),
    "rare counts": (lambda seed: 0.05 + events.rare_counts(EG, seed), 1),
    "a stuck column": (with_(events.stuck_column, EG), 3),
    "a quiet column": (with_(events.quiet_column, EG), 3),
    "given weights": (with_(events.given_weights, EG), 5),
}


def measure() -> dict[str, float]:
    found = {name: mean_loss(*task) for name, task in TASKS.items()}
    for name, load in TUNED_ON.items():
        found[name.lower()], found[f"{name.lower()}, late labels"] = with_egd(*data(load), EG)
    return found


if __name__ == "__main__":
    ablate(CHANGES, measure, sys.argv[1:])
