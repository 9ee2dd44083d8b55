"""Public data sets that come with river, ISLP and scikit-learn, as streams in their given order.

Numbers stay raw and categories are one-hot. A stream is ``X, y``, with ``y`` boolean for classes.
"""

import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.datasets
from river import datasets

import egd

Stream = tuple[np.ndarray, np.ndarray]
BLOCK = 48  # rows whose labels come together. The first block is never scored


def _matrix(frame: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray(pd.get_dummies(frame), float)


def _river(dataset: datasets.base.Dataset, kind: type = float, drop: tuple = ()) -> Stream:
    rows, targets = zip(*dataset, strict=True)
    return _matrix(pd.DataFrame(list(rows)).drop(columns=list(drop))), np.array(targets, kind)


def _book(name: str) -> pd.DataFrame:
    folder = Path(importlib.util.find_spec("ISLP").origin).parent / "data"
    return pd.read_csv(folder / f"{name}.csv", dtype={"hr": str})


def _table(name: str, target: str, positive: str = "", drop: tuple = ()) -> Stream:
    frame = _book(name).drop(columns=list(drop))
    y = frame.pop(target).to_numpy()
    return _matrix(frame), y == positive if positive else y.astype(float)


def _lagged(series: np.ndarray, lags: int) -> Stream:
    """Predict the first column from the last values of all of them."""
    X = np.hstack([series[k : k - lags] for k in range(lags)])
    return np.ascontiguousarray(X), series[lags:, 0].copy()


def _cancer() -> Stream:
    X, y = sklearn.datasets.load_breast_cancer(return_X_y=True)
    return X, y == 1


TUNED_ON: dict[str, Callable[[], Stream]] = {
    "Bike hires": lambda: _table("Bikeshare", "bikers", drop=("casual", "registered")),
    "Chick weights": lambda: _river(datasets.ChickWeights()),
    "Approval polls": lambda: _river(datasets.TrumpApproval()),
    "Water flow, 24 lags": lambda: _lagged(np.array([[y] for _, y in datasets.WaterFlow()]), 24),
    "Caravan insurance": lambda: _table("Caravan", "Purchase", "Yes"),
    "Phishing": lambda: _river(datasets.Phishing(), bool),
    "Shuttle": lambda: _river(datasets.Shuttle(), bool),
}
HELD_OUT: dict[str, Callable[[], Stream]] = {
    "Boston houses": lambda: _table("Boston", "medv"),
    "Car seat sales": lambda: _table("Carseats", "Sales"),
    "College applications": lambda: _table("College", "Apps"),
    "Credit balance": lambda: _table("Credit", "Balance", drop=("ID",)),
    "Diabetes": lambda: sklearn.datasets.load_diabetes(return_X_y=True, scaled=False),
    "NYSE volume, 5 lags": lambda: _lagged(
        _book("NYSE")[["log_volume", "DJ_return", "log_volatility"]].to_numpy(), 5
    ),
    "Wages": lambda: _table("Wage", "wage", drop=("logwage",)),
    "Breast cancer": _cancer,
    "Credit default": lambda: _table("Default", "default", "Yes"),
    "Orange juice": lambda: _table("OJ", "Purchase", "MM"),
    "Market direction": lambda: _table("Smarket", "Direction", "Up", drop=("Today",)),
}


def blocks(y: np.ndarray) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, len(y), BLOCK))


def losses(predictions: list[tuple], y: np.ndarray) -> np.ndarray:
    """Return the log loss or the RMSE of each block's pair of predictions, prompt and late."""
    p, y = np.hstack(predictions[1:]), y[BLOCK:]
    if y.dtype == bool:
        return -np.log(np.maximum(np.where(y, p, 1 - p), 1e-15)).mean(axis=1)
    return np.sqrt(np.mean((p - y) ** 2, axis=1))


def with_egd(X: np.ndarray, y: np.ndarray, updater: egd.Updater) -> np.ndarray:
    predictions = []
    if y.dtype == bool:
        model = egd.LinearClassifier(X.shape[1], updater, classes=(False, True))
        for rows in blocks(y):
            late = model.predict_proba_many(X[rows])[:, 1]
            predictions.append((model.learn_many(X[rows], y[rows], output="proba")[:, 1], late))
    else:
        model = egd.LinearRegressor(X.shape[1], updater)
        for rows in blocks(y):
            late = model.predict_many(X[rows])
            predictions.append((model.learn_many(X[rows], y[rows]), late))
    return losses(predictions, y)
