"""Show what each constant of the supervised default buys, by changing one at a time.

Run it as ``python -m benchmarks.quality.supervised_ablations``, and add names to pick constants.
"""

import functools
import sys

import numpy as np
from sklearn.datasets import load_digits

import egd
from benchmarks.quality import events
from benchmarks.quality.ablation import ablate, mean_loss
from benchmarks.quality.supervised import squared_loss
from benchmarks.tasks.streams import TUNED_ON, with_egd
from benchmarks.tasks.supervised import REGRESSION

# Where it can, the new value turns the constant's part of the method off.
CHANGES = {
    "PRIOR": 100,
    "LINK_PRIOR": 1,
    "TRACKER_PRIOR": 1,
    "FORGETTING": 0,
    "LEAST_CURVATURE": 0,
    "MEMORY": 1,
    "DOUBT": 0.1,
    "FIRST_SHARE": 0,
    "CAUTION": 0,
    "YOUTH": 1,
    "FIRST_CUT": 64,
    "CUT": 1e6,
    "ROBUST_CUT": 1e6,
    "WIDEST": 1,
    "THINNING": 1000,
    "SOLVING": 1,
    "SURGE": 1e9,
    "AUDITION": 1000,
    "LEAD": 1,
}


def digits() -> float:
    X, y = load_digits(return_X_y=True)
    chances = egd.LinearClassifier(64, classes=range(10)).learn_many(X, y, output="proba")
    return -np.log(chances[np.arange(len(y)), y]).mean()


def huber() -> float:
    X, truth, y = events.stream(0, 20_000)
    y[::33] += 1e4
    return np.mean((egd.LinearRegressor(10, loss="huber").learn_many(X, y) - truth)[2000:] ** 2)


def measure() -> dict[str, float]:
    found = {"digits": digits(), "Huber's loss, wild targets": huber()}
    for name, task in REGRESSION.items():
        found[name] = mean_loss(functools.partial(squared_loss, task, egd.EG()), 2)
    for name, event in events.EVENTS.items():  # with a hundredth of the noise's variance
        found[name] = 0.0025 + max(events.excess(egd.EG(), 0, t, event) for t in (0, 1000, 40_000))
    for name, load in TUNED_ON.items():
        found[name], found[f"{name}, late labels"] = with_egd(*load(), egd.EG())
    return found


if __name__ == "__main__":
    changes = {f"egd.supervised.method.equations.{name}": new for name, new in CHANGES.items()}
    ablate(changes, measure, sys.argv[1:])
