"""With the defaults, a raw frame learns as well as the same data prepared by hand."""

import numpy as np
import pandas as pd
import pytest

import egd

pytestmark = pytest.mark.slow


def houses(seed, length=20_000):
    rng = np.random.default_rng(seed)
    town, kind = rng.zipf(1.5, length) % 60, rng.integers(5, size=length)
    year, price = rng.integers(1950, 2025, length), rng.lognormal(12, 0.5, length)
    score = rng.normal(size=60)[town] + rng.normal(size=5)[kind] + (year - 1990) / 25 - price / 1e5
    frame = pd.DataFrame({"town": town.astype(str), "kind": kind.astype(str)})
    frame = frame.assign(year=year, price=price, garden=rng.random(length) < 0.3)
    frame.loc[rng.random(length) < 0.05, "kind"] = None
    return frame, score + frame["garden"] + rng.normal(size=length)


def wages(_):
    table = pytest.importorskip("ISLP").load_data("Wage")
    return table.drop(columns=["wage", "logwage"]), table["wage"]


def squared_error(features, X, y):
    return np.mean((egd.LinearRegressor(features).learn_many(X, y) - y) ** 2)


def log_loss(features, X, y):
    labels = (y > y.median()).to_numpy(int)
    probabilities = egd.LinearClassifier(features).learn_many(X, labels, output="proba")
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()


@pytest.mark.parametrize("loss", [squared_error, log_loss])
@pytest.mark.parametrize(("table", "seed"), [(houses, 0), (houses, 1), (wages, None)])
def test_a_raw_frame_scores_as_its_one_hot_coding_does(table, seed, loss):
    frame, y = table(seed)
    coded = pd.get_dummies(frame).to_numpy(float)
    assert loss(egd.Hashed(), frame, y) < 1.05 * loss(coded.shape[1], coded, y)
