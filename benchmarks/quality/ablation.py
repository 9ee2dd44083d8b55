"""Show what a method's constants buy, by changing them and measuring again."""

import importlib
import multiprocessing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import egd

Losses = dict[str, float]
Change = Mapping[str, float]  # from "package.module.CONSTANT" to its new value


def mean_loss(loss: Callable[[int], float], seeds: int) -> float:
    try:
        return float(np.mean([loss(seed) for seed in range(seeds)]))
    except egd.DivergenceError:
        return np.inf


def _changed(measure: Callable[[], Losses], change: Change) -> Losses:
    for path, value in change.items():
        module, _, name = path.rpartition(".")
        getattr(importlib.import_module(module), name)  # so that a misspelt name is an error
        setattr(importlib.import_module(module), name, value)
    return measure()


def measured(measure: Callable[[], Losses], change: Change) -> Losses:
    """Measure in a new process, since a kernel reads its constants when it is first compiled."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_changed, measure, change).result()


def ablate(changes: Change, measure: Callable[[], Losses], names: Sequence[str] = ()) -> None:
    """Print what each change does to the tasks' losses. Any ``names`` pick some of the changes."""
    before = measure()
    print("| Constant | Changed to | What suffers most | Times the loss | Mean ratio |")
    print("|---|--:|---|--:|--:|")
    for path, value in changes.items():
        if (name := path.rpartition(".")[2]) in names or not names:
            ratios = {
                task: x / before[task] for task, x in measured(measure, {path: value}).items()
            }
            worst, mean = max(ratios, key=ratios.get), np.exp(np.log([*ratios.values()]).mean())
            print(
                f"| `{name}` | {value:g} | {worst} | {ratios[worst]:.3g} | {mean:.3g} |", flush=True
            )
