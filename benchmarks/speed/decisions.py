"""`Mixture` against river's exponentially weighted average, and `Bandit` against Vowpal Wabbit."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from river import base, ensemble
from timing import Contender, race, report

import egd

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.tasks.bandits import Ours, Round, SquareCB, play, shop


class Given(base.Regressor):
    """An expert that costs river nothing: its forecast is in the row."""

    def __init__(self, key: int) -> None:
        self.key = key

    def learn_one(self, x: dict[int, float], y: float) -> None:
        pass

    def predict_one(self, x: dict[int, float]) -> float:
        return x[self.key]


def mixture(repeats: int) -> None:
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    X = y[:, None] + rng.normal(size=(len(y), 12)) * np.linspace(0.3, 2, 12)
    rows, targets = [dict(enumerate(x)) for x in X.tolist()], y.tolist()

    def loop(predict: Callable, learn: Callable, inputs: Iterable) -> int:
        for x, target in zip(inputs, targets, strict=True):
            predict(x)
            learn(x, target)
        return len(y)

    def ours(run: Callable) -> Contender:
        return Contender(
            lambda: egd.Mixture(12), run, lambda mix: np.mean((mix.predict_many(X) - y) ** 2)
        )

    contenders = {
        "river": Contender(
            lambda: ensemble.EWARegressor([Given(k) for k in range(12)]),
            lambda model: loop(model.predict_one, model.learn_one, rows),
        ),
        "a batch": ours(lambda mix: len(mix.learn_many(X, y))),
        "one vector": ours(lambda mix: loop(mix.predict, mix.learn, X)),
        "one dict": ours(lambda mix: loop(mix.predict, mix.learn, rows)),
    }
    seconds = race("Mixing 12 forecasts, to predict and learn a row", contenders, repeats)
    for name, target in ("a batch", 8), ("one vector", None), ("one dict", None):
        report(f"{name} / river, throughput", seconds["river"] / seconds[name], at_least=target)


def bandit(repeats: int) -> None:
    rng = np.random.default_rng(0)
    best = rng.integers(26, size=3000)
    X = rng.normal(size=(26, 16))[best] + rng.normal(0, 0.1, (len(best), 16))
    rounds = [Round(x, None, own) for x, own in zip(X, np.eye(26)[best].tolist(), strict=True)]
    visits = list(shop(0, described=True, days=1))

    def learning(kind: type) -> Contender:
        return Contender(
            lambda: kind(rounds[0], 0),
            lambda player: len(play(player, rounds, 0)),
            lambda player: np.mean([player.choose(r)[0] for r in rounds[:300]] != best[:300]),
        )

    def choosing(kind: type) -> Contender:
        play(trained := kind(visits[0], 0), visits, 0)
        return Contender(lambda: trained, lambda player: len([*map(player.choose, visits)]))

    for title, contender, target in (
        ("26 actions and 16 inputs, to choose and learn", learning, 15),
        ("50 items given as dicts, to choose", choosing, 3),
    ):
        contenders = {"Vowpal Wabbit": contender(SquareCB), "Bandit": contender(Ours)}
        seconds = race(title, contenders, repeats)
        ratio = seconds["Vowpal Wabbit"] / seconds["Bandit"]
        report("Bandit / Vowpal Wabbit, throughput", ratio, at_least=target)
