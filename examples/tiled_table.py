"""
A linear model beside trees
===========================

The hourly rentals of Washington's Capital Bikeshare in 2011, collected by Hadi Fanaee-T and João
Gama, and bundled with the package ``ISLP``. Demand follows curves, and the rush hours exist only on
working days, so a linear model of the raw columns does badly. ``RandomTiles`` finds both.

On the left, each hour is predicted before it is learned from, beside river's adaptive random
forest. In the middle, ``fit`` is scored on a random fifth of the rows, beside scikit-learn's
gradient boosting. On the right is the curve that each model found for the temperature.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from ISLP import load_data
from river import forest, preprocessing
from sklearn.ensemble import HistGradientBoostingRegressor

import egd


def forest_predictions(X: pd.DataFrame, y: pd.Series) -> list[float]:
    model = preprocessing.StandardScaler() | forest.ARFRegressor(seed=0)
    X = X.assign(mnth=X["mnth"].cat.codes, weathersit=X["weathersit"].cat.codes)
    predictions = []
    for x, target in zip(X.to_dict("records"), y, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, target)
    return predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="stream 1,000 hours, not 2,000")
    hours = slice(1000 if parser.parse_args().quick else 2000)
    table = load_data("Bikeshare").astype({"hr": int})
    y = table["bikers"]
    X = table.drop(columns=["bikers", "casual", "registered"])  # the last two add up to it
    figure, (stream, bars, curve) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")

    streams = {
        "Hashed": egd.LinearRegressor(egd.Hashed()).learn_many(X[hours], y[hours]),
        "RandomTiles": egd.LinearRegressor(egd.RandomTiles(X[:500])).learn_many(X[hours], y[hours]),
        "river's forest": forest_predictions(X[hours], y[hours]),
    }
    print("Root mean squared error, in rentals an hour")
    for label, predictions in streams.items():
        squares = (y[hours] - predictions) ** 2
        recent = squares.rolling(336, min_periods=48).mean() ** 0.5
        stream.plot((X["day"] + X["hr"] / 24)[hours], recent, label=label)
        print(f"next hour, {label:<16}{squares.mean() ** 0.5:6.1f}")
    stream.set(xlabel="day of the year", ylabel="error over the last two weeks", ylim=(0, None))
    stream.set_title("Each hour predicted before it is seen")
    stream.legend()

    held = np.random.default_rng(0).random(len(y)) < 0.2
    train = X[~held], y[~held]
    predictors = {
        "Hashed": egd.LinearRegressor(egd.Hashed()).fit(*train).predict_many,
        "RandomTiles": egd.LinearRegressor(egd.RandomTiles(*train)).fit(*train).predict_many,
        "boosting": HistGradientBoostingRegressor(random_state=0).fit(*train).predict,
    }
    temperatures, days = np.linspace(0.1, 0.9, 21), X[held][::5]
    for (label, predict), color in zip(predictors.items(), ("C0", "C1", "C3"), strict=True):
        error = np.sqrt(np.mean((predict(X[held]) - y[held]) ** 2))
        print(f"held out,  {label:<16}{error:6.1f}")
        bars.bar(label, error, color=color)
        # The felt temperature moves with the measured one.
        means = [predict(days.assign(temp=t, atemp=0.94 * t)).mean() for t in temperatures]
        curve.plot(temperatures, means, color=color, label=label)
    bars.set(ylabel="error on held-out hours", title="Fitted to a table at rest")
    curve.set(xlabel="temperature, scaled to [0, 1]", ylabel="mean predicted rentals")
    curve.set_title("What the temperature does")
    curve.legend()
    figure.savefig("tiled_table.png", dpi=120)


if __name__ == "__main__":
    main()
