"""Many classes and several quantiles, against Vowpal Wabbit, scikit-learn and separate models."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from timing import Contender, race, report

import egd
from egd._types import Inputs
from egd.features.reader import Features

CLASSES = 150
_PEAK = """
import outputs
outputs.classifier(range(outputs.CLASSES)).learn_many(*outputs.texts_task())
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def texts_task(rows: int = 20_000) -> tuple[list[dict[str, list[str]]], list[int]]:
    """Return texts of six words by Zipf's law, and three of the dozen that mark their class."""
    rng = np.random.default_rng(0)
    odds, labels = 1 / np.arange(1, 5001), rng.integers(CLASSES, size=rows)
    common = rng.choice(5000, (rows, 6), p=odds / odds.sum())
    marks = rng.integers(2000, size=(CLASSES, 12))[
        labels[:, None], rng.integers(12, size=(rows, 3))
    ]
    words = np.hstack([common, marks]).tolist()
    return [{"text": [f"w{word}" for word in text]} for text in words], labels.tolist()


def classifier(classes: range | None) -> egd.LinearClassifier:
    return egd.LinearClassifier(egd.Hashed(), classes=classes)


def texts(repeats: int) -> None:
    import vowpalwabbit  # here, to leave it out of the memory that is measured

    rows, labels = texts_task()

    def line(row: dict[str, list[str]]) -> str:
        return "| " + " ".join(row["text"])

    def wrong(predictions: ArrayLike) -> float:
        return np.mean(np.array(predictions) != labels[-200:])

    def ours(classes: range | None, batch: bool) -> Contender:
        return Contender(
            lambda: classifier(classes),
            lambda m: len(m.learn_many(rows, labels) if batch else [*map(m.learn, rows, labels)]),
            lambda model: wrong(model.predict_many(rows[-200:])),
        )

    peer = Contender(
        lambda: vowpalwabbit.Workspace(quiet=True, oaa=CLASSES),
        lambda m: len([m.learn(f"{y + 1} {line(x)}") for x, y in zip(rows, labels, strict=True)]),
        lambda model: wrong([model.predict(line(row)) - 1 for row in rows[-200:]]),
    )
    contenders = {
        "learn_many": (ours(range(CLASSES), batch=True), 5),
        "the same, classes=None": (ours(None, batch=True), 2),
        "learn": (ours(range(CLASSES), batch=False), None),
    }
    everyone = {"Vowpal Wabbit": peer} | {name: pair[0] for name, pair in contenders.items()}
    seconds = race(f"Short texts in {CLASSES} classes, a row", everyone, repeats)
    for name, (_, target) in contenders.items():
        ratio = seconds["Vowpal Wabbit"] / seconds[name]
        report(f"{name} / Vowpal Wabbit, throughput", ratio, at_least=target)
    if sys.platform == "linux":
        peak = subprocess.check_output([sys.executable, "-c", _PEAK], cwd=Path(__file__).parent)
        report("peak memory of a whole script, MB", int(peak) / 1024, at_most=150)


def classes(repeats: int) -> None:
    from sklearn.linear_model import SGDClassifier

    rng = np.random.default_rng(0)
    labels = rng.integers(77, size=10_000)
    X = 0.25 * rng.normal(size=(77, 384))[labels] + rng.normal(size=(len(labels), 384))
    contenders = {
        "SGDClassifier": Contender(
            lambda: SGDClassifier("log_loss", penalty=None, shuffle=False, tol=None, max_iter=1),
            lambda model: model.fit(X, labels) and len(X),
            lambda model: np.mean(model.predict(X[-200:]) != labels[-200:]),
        ),
        "defaults": Contender(
            lambda: egd.LinearClassifier(384, classes=range(77)),
            lambda model: len(model.learn_many(X, labels)),
            lambda model: np.mean(model.predict_many(X[-200:]) != labels[-200:]),
        ),
    }
    peer, ours = race("77 classes on 384 dense inputs, a row", contenders, repeats).values()
    report("defaults / SGDClassifier, throughput", peer / ours, at_least=1.5)


def quantiles(repeats: int) -> None:
    from named import named_task
    from supervised import dense_task

    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    X, y = dense_task(50_000, 30)
    tasks = {
        "30 dense inputs": (30, X, y + np.random.default_rng(1).normal(size=len(y))),
        "a raw frame": (egd.Hashed(), *named_task(50_000)),
    }
    for name, (features, rows, targets) in tasks.items():

        def models(groups: list[Any], features: Features = features) -> list[egd.LinearRegressor]:
            return [egd.LinearRegressor(features, loss="quantile", quantile=q) for q in groups]

        def learn(all_of_them: list[Any], rows: Inputs = rows, targets: ArrayLike = targets) -> int:
            return max(len(model.learn_many(rows, targets)) for model in all_of_them)

        contenders = {
            "five models": Contender(lambda: models(levels), learn),
            "one model": Contender(lambda: models([levels]), learn),
        }
        five, one = race(f"Five quantiles of {name}, a row", contenders, repeats).values()
        report("one model / five, throughput", five / one, at_least=2)
