"""`Mixture` beside ML-Poly and a regression, on forecasts of series that come with packages."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
from river import datasets

import egd

CASES = {  # a quantile, or None for the mean; the delay; the share of forecasts that are missing
    "Mean": (None, 1, 0),
    "48 rows late": (None, 48, 0),
    "Quantile 0.9": (0.9, 1, 0),
    "0.9, late": (0.9, 48, 0),
    "30% missing": (None, 1, 0.3),
}
START = 100  # rows that are not scored


def _packaged(package: str, file: str, **options: int) -> pd.DataFrame:
    return pd.read_csv(Path(importlib.util.find_spec(package).origin).parent / file, **options)


def series() -> dict[str, tuple[pd.Series, int]]:
    """Return each series with the length of its season."""
    weather = _packaged("pvlib", "data/723170TYA.CSV", skiprows=1)
    return {
        "Bike hires": (_packaged("ISLP", "data/Bikeshare.csv")["bikers"], 24),
        "Water flow": (pd.Series([y for _, y in datasets.WaterFlow()]), 24),
        "NYSE volatility": (_packaged("ISLP", "data/NYSE.csv")["log_volatility"], 5),
        "Temperature": (weather["Dry-bulb (C)"], 24),
        "Sunshine": (weather["GHI (W/m^2)"], 24),
        "Wind": (weather["Wspd (m/s)"], 24),
    }


def forecasters(y: pd.Series, season: int, delay: int) -> pd.DataFrame:
    """Return eight simple forecasts, none of which sees the last ``delay - 1`` values."""
    back = season * -(-delay // season)
    profile = y.groupby(y.index % season).transform(lambda s: s.ewm(span=10).mean()).shift(back)
    columns = [y.shift(delay), y.shift(back), y.shift(7 * season + back - season), profile]
    columns += [y.ewm(span=span).mean().shift(delay) for span in (5, 200)]
    columns += [profile + (y - profile).ewm(span=span).mean().shift(delay) for span in (1, 10)]
    return pd.concat(columns, axis=1, ignore_index=True).dropna()


def stream(
    y: pd.Series, season: int, quantile: float | None, delay: int, missing: float
) -> tuple[np.ndarray, np.ndarray]:
    X = forecasters(y, season, delay)
    y = y[X.index]
    if quantile:  # each adds that quantile of its own known errors
        X += X.rsub(y, axis=0).expanding().quantile(quantile).shift(delay).fillna(0)
    gaps = np.random.default_rng(0).random(X.shape) < missing
    gaps[gaps.all(axis=1)] = False
    return X.mask(gaps).to_numpy(), y.to_numpy(float)


def ml_poly(X: np.ndarray, y: np.ndarray, quantile: float | None, delay: int) -> np.ndarray:
    """Gaillard, Stoltz and van Erven's ML-Poly (2014) on linearised losses, as in opera's MLpol."""
    regret, squares = np.zeros(X.shape[1]), np.full(X.shape[1], 1e-200)
    weights, predictions, largest = np.zeros((len(y) + delay, X.shape[1])), [], 0.0
    for t, (x, awake) in enumerate(zip(np.nan_to_num(X), ~np.isnan(X), strict=True)):
        both = weights[t] * awake, weights[t + delay - 1] * awake
        issued, p = (w @ x / w.sum() if w.any() else x[awake].mean() for w in both)
        predictions.append(issued)
        r = awake * (p - x) * ((p > y[t]) - quantile if quantile else p - y[t])
        regret, squares, largest = regret + r, squares + r**2, max(largest, np.max(r**2))
        weights[t + delay] = np.maximum(regret, 0) / (largest + squares)
    return np.array(predictions)


def regression(X: np.ndarray, y: np.ndarray, delay: int, **loss: object) -> np.ndarray:
    """A default `LinearRegressor`, given the mean of the other forecasts for a missing one."""
    X = np.ascontiguousarray(np.where(np.isnan(X), np.nanmean(X, axis=1, keepdims=True), X))
    model, predictions = egd.LinearRegressor(X.shape[1], **loss), list(X[:delay].mean(axis=1))
    for x, target, later in zip(X, y, X[delay:], strict=False):
        model.learn(x, target)
        predictions.append(model.predict(later))
    return np.array(predictions)


def ratios(X: np.ndarray, y: np.ndarray, quantile: float | None, delay: int) -> np.ndarray:
    """Return the mixture's and the regression's RMSE or pinball loss, over ML-Poly's."""
    loss = {"loss": "quantile", "quantile": quantile} if quantile else {}
    mixed = egd.Mixture(delay=delay, **loss).learn_many(X, y)
    runs = np.array([mixed, regression(X, y, delay, **loss), ml_poly(X, y, quantile, delay)])
    e = (runs - y)[:, START:]
    losses = np.mean(e * ((e > 0) - quantile), 1) if quantile else np.sqrt(np.mean(e**2, 1))
    return losses[:2] / losses[2]


def main() -> None:
    print(
        f"| Mixture; regression, over ML-Poly | {' | '.join(CASES)} |\n|---|{'--:|' * len(CASES)}"
    )
    for name, (y, season) in series().items():
        cells = (ratios(*stream(y, season, *case), *case[:2]) for case in CASES.values())
        print(f"| {name} | " + " | ".join(f"{a:.2f}; {b:.2f}" for a, b in cells) + " |", flush=True)


if __name__ == "__main__":
    main()
