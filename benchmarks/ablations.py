"""Show what each constant of the supervised "auto" buys, by changing one at a time.

Run it as ``python benchmarks/ablations.py``. Constants are compiled into the kernels, so each
change runs in a process of its own, with an empty cache.
"""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import quality_events as events
from real_streams import TUNED_ON, with_egd
from supervised_tasks import REGRESSION

import egd
from egd._steps import supervised, supervised_columns

CHANGES = {
    "GROWTH": 0.3,
    "LINK_UNIT": 0.5,
    "ERROR_SHARE": 0.003,
    "WEIGHT_SHARE": 0.0,
    "INTERCEPT_SHARE": 0.01,
    "GAIN_RATE": 0.0,
    "LEAST_GAIN": 1.0,
    "MOST_GAIN": 0.5,
    "ANNEALING": 1e9,
    "LONGEST": 0.5,
    "OUTLYING": 1e3,
    "WINDOW": 512,
    "MEMORY": 1000.0,
    "LEAST_SPREAD": 1e-12,
    "GIVEN_ROWS": 0.0,
}
TASKS = "sparse, 1,000 inputs", "switching", "dense", "pure noise"


def measure(classes: bool) -> dict[str, float]:
    """Return losses on the real streams of one kind, and for regression on made-up ones too."""
    updater, found = egd.EG(), {}
    for name, load in TUNED_ON.items():
        X, y = load()
        if (y.dtype == bool) == classes:
            found[name], found[f"{name}, late labels"] = with_egd(X, y, updater)
    if classes:
        return found
    for name in TASKS:
        X, y = REGRESSION[name](0)
        found[name] = np.sum((egd.LinearRegressor(X.shape[1]).learn_many(X, y) - y) ** 2)
    found["no event"] = events.excess(updater, 0, 90_000)
    for name, event in events.EVENTS.items():
        found[name] = max(events.excess(updater, 0, rows, event) for rows in (0, 100_000))
    for function in events.stuck_column, events.given_weights:
        found[function.__name__.replace("_", " ")] = max(function(updater, s) for s in range(5))
    return found


def main() -> None:
    before = measure(False) | measure(True)
    print("| Constant | Value | Changed to | What suffers most | Times the loss |")
    print("|---|--:|--:|---|--:|")
    for name, value in CHANGES.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            output = subprocess.check_output([sys.executable, __file__, name], env=environment)
        ratio, task = max((loss / before[task], task) for task, loss in json.loads(output).items())
        old = (vars(supervised) | vars(supervised_columns))[name]
        print(f"| `{name}` | {old:g} | {value:g} | {task.lower()} | {ratio:.3g} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        for module in supervised, supervised_columns:
            setattr(module, sys.argv[1], CHANGES[sys.argv[1]])
        print(json.dumps(measure(classes=sys.argv[1] == "LINK_UNIT")))
