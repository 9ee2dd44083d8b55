"""Compare the defaults with Vowpal Wabbit and river, each at its own defaults, on real streams.

Run it as ``python -m benchmarks.quality.streams``. Every row is predicted before it is learned:
once just before, and once before its whole block, as when labels come late.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import vowpalwabbit
from river import base, linear_model, optim, preprocessing

import egd
from benchmarks.tasks.streams import BLOCK, HELD_OUT, TUNED_ON, blocks, losses, with_egd


def one_by_one(predict: Callable, learn: Callable, inputs: list[Any], y: np.ndarray) -> np.ndarray:
    predictions = []
    for rows in blocks(y):
        late, prompt = [predict(x) for x in inputs[rows]], []
        for x, target in zip(inputs[rows], y[rows].tolist(), strict=True):
            prompt.append(predict(x))
            learn(x, target)
        predictions.append((prompt, late))
    return losses(predictions, y)


def with_vowpal_wabbit(X: np.ndarray, y: np.ndarray, option: str) -> np.ndarray:
    classes = y.dtype == bool
    link = "--loss_function logistic --link logistic" if classes else ""
    model = vowpalwabbit.Workspace(f"--quiet {option} {link}")
    lines = ["| " + " ".join(f"{j}:{x[j]:.9g}" for j in np.flatnonzero(x)) for x in X]

    def learn(line: str, target: float) -> None:
        model.learn(f"{2 * target - 1 if classes else target} {line}")

    return one_by_one(model.predict, learn, lines, y)


def with_river(X: np.ndarray, y: np.ndarray, model: base.Estimator) -> np.ndarray:
    def predict(x: dict[int, float]) -> float:
        return model.predict_proba_one(x)[True] if y.dtype == bool else model.predict_one(x)

    return one_by_one(predict, model.learn_one, [dict(enumerate(x)) for x in X.tolist()], y)


def peers(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least losses among Vowpal Wabbit's three methods, and among river's."""
    linear = linear_model.LogisticRegression if y.dtype == bool else linear_model.LinearRegression
    river = [
        with_river(X, y, preprocessing.StandardScaler() | linear(optimizer))
        for optimizer in (None, optim.FTRLProximal())
    ]
    if y.dtype != bool:
        padded = np.c_[X, np.ones(len(X))]
        river.append(with_river(padded, y, linear_model.BayesianLinearRegression()))
    wabbit = [with_vowpal_wabbit(X, y, option) for option in ("", "--coin", "--ftrl")]
    return np.nanmin(wabbit, axis=0), np.nanmin(river, axis=0)


def main() -> None:
    print(f"RMSE or log loss, as block 1 / block {BLOCK}")
    for title, streams in ("Tuned on", TUNED_ON), ("Held out", HELD_OUT):
        print(f"\n| {title} | Rows | Defaults | ÷ Vowpal Wabbit | ÷ river | ÷ the better |")
        print("|---|" + "--:|" * 5)
        ratios = []
        for name, load in streams.items():
            X, y = load()
            ours, (wabbit, river) = with_egd(X, y, egd.EG()), peers(X, y)
            ratios.append(ours / np.array([wabbit, river, np.minimum(wabbit, river)]))
            print(f"| {name} | {len(y):,} | {ours[0]:.3g} / {ours[1]:.3g} | {_cells(ratios[-1])} |")
        print(f"| Geometric mean | | | {_cells(np.exp(np.log(ratios).mean(axis=0)))} |")
        print(f"| Worst | | | {_cells(np.max(ratios, axis=0))} |", flush=True)


def _cells(ratios: np.ndarray) -> str:
    return " | ".join(f"{prompt:.2f} / {late:.2f}" for prompt, late in ratios)


if __name__ == "__main__":
    main()
