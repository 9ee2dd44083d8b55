"""`RandomTiles` on a real table, against scikit-learn's gradient boosting."""

from collections.abc import Callable
from typing import Any

from ISLP import load_data
from sklearn.ensemble import HistGradientBoostingRegressor
from timing import Contender, race, report

import egd


def tiled(repeats: int) -> None:
    table = load_data("Bikeshare")
    X, y = table.drop(columns=["bikers", "casual", "registered"]), table["bikers"]
    fits: dict[str, Callable[[], Any]] = {
        "RandomTiles": lambda: egd.LinearRegressor(egd.RandomTiles(X, y)).fit(X, y),
        "boosting": lambda: HistGradientBoostingRegressor(random_state=0).fit(X, y),
    }

    def fitted(fit: Callable[[], Any]) -> int:
        fit()
        return len(X)

    contenders = {name: Contender(lambda fit=fit: fit, fitted) for name, fit in fits.items()}
    ours, theirs = race("Fitting 8,645 hours of bike rentals, a row", contenders, repeats).values()
    report("RandomTiles / boosting, throughput", theirs / ours, at_least=1)

    model, trees = (fit() for fit in fits.values())
    rows, frames = X.to_dict("records"), [X[t : t + 1] for t in range(100)]
    contenders = {
        "RandomTiles": Contender(lambda: rows, lambda X: len([*map(model.predict, X)])),
        "boosting": Contender(lambda: frames, lambda X: len([*map(trees.predict, X)])),
    }
    ours, theirs = race("Predicting one of those hours", contenders, repeats).values()
    report("RandomTiles / boosting, throughput", theirs / ours, at_least=50)
