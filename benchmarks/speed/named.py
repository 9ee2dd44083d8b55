"""Named features through `Hashed`, against Vowpal Wabbit and river's hashing pipeline."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import vowpalwabbit
from river import compose, linear_model, optim, preprocessing
from timing import Contender, race, report

import egd

Row = dict[str, Any]


def named_task(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return 20 columns of strings, with from 4 to 5,000 distinct values, and 10 of numbers."""
    rng = np.random.default_rng(0)
    columns, y = {}, np.zeros(rows)
    for c, count in enumerate(np.geomspace(4, 5000, 20).astype(int)):
        codes = rng.integers(count, size=rows)
        columns[f"word{c}"] = np.array([f"v{k}" for k in range(count)], object)[codes]
        y += rng.normal(0, 2 / count, count)[codes]
    for c in range(10):
        columns[f"number{c}"] = rng.normal(size=rows)
        y += rng.normal() * columns[f"number{c}"]
    return pd.DataFrame(columns), y


def vw_line(row: Row) -> str:
    """Write a row in Vowpal Wabbit's text format, which a user with dicts has to do."""
    return "| " + " ".join([f"{k}={v}" if type(v) is str else f"{k}:{v}" for k, v in row.items()])


def named(repeats: int) -> None:
    frame, y = named_task(100_000)
    rows, targets = frame[:5000].to_dict("records"), y[:5000].tolist()
    lines = [f"{target} {vw_line(row)}" for row, target in zip(rows, targets, strict=True)]

    def left(predict: Callable[[Any, Row], float]) -> Callable[[Any], float]:
        return lambda model: (
            np.mean(([predict(model, row) for row in rows[-200:]] - y[4800:5000]) ** 2) / y.var()
        )

    def feed(learn: Callable[[Any, float], Any], inputs: list[Any] = rows) -> int:
        for x, target in zip(inputs, targets, strict=True):
            learn(x, target)
        return len(inputs)

    def ours(run: Callable[[Any], int]) -> Contender:
        return Contender(
            lambda: egd.LinearRegressor(egd.Hashed()), run, left(egd.LinearRegressor.predict)
        )

    def wabbit(run: Callable[[Any], int]) -> Contender:
        return Contender(
            lambda: vowpalwabbit.Workspace(quiet=True),
            run,
            left(lambda model, row: model.predict(vw_line(row))),
        )

    polars = pl.DataFrame({name: column.tolist() for name, column in frame.items()})
    arrow = pa.table(frame)
    gaps = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.05)
    peers = {
        "Vowpal Wabbit": wabbit(lambda m: feed(lambda x, t: m.learn(f"{t} {vw_line(x)}"))),
        "river": Contender(
            lambda: compose.Pipeline(
                preprocessing.FeatureHasher(2**18, seed=0),
                linear_model.LinearRegression(optim.SGD(0.005)),
            ),
            lambda model: feed(model.learn_one),
            left(compose.Pipeline.predict_one),
        ),
    }
    contenders = peers | {
        "Vowpal Wabbit, ready text": wabbit(lambda m: feed(lambda x, _: m.learn(x), lines)),
        "one dict": ours(lambda model: feed(model.learn)),
        "list of dicts": ours(lambda model: len(model.learn_many(rows, targets))),
        "pandas frame": ours(lambda model: len(model.learn_many(frame, y))),
        "polars frame": ours(lambda model: len(model.learn_many(polars, y))),
        "Arrow table": ours(lambda model: len(model.learn_many(arrow, y))),
        "pandas frame, 5% gaps": ours(lambda model: len(model.learn_many(gaps, y))),
    }
    seconds = race("Named features, 20 strings and 10 numbers, a row", contenders, repeats)
    for name, target in (("one dict", 2), ("pandas frame", 10), ("polars frame", 10)):
        for peer in peers:
            report(f"{name} / {peer}, throughput", seconds[peer] / seconds[name], at_least=target)
