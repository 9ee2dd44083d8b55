"""
Data that outgrows one machine
==============================

Each partition of a Dask frame is learned where it lies, and only the small learners travel, to be
merged. The cluster here is local; any other works alike. This needs the ``dask`` extra.
"""

import argparse

import dask
import dask.dataframe
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import egd


def visits(seed: int, rows: int) -> pd.DataFrame:
    """Simulate visits to a shop's pages, and whether each ended in a sale."""
    appeal = np.random.default_rng(0).normal(size=300)
    rng = np.random.default_rng(seed)
    page, price = rng.integers(300, size=rows), rng.normal(500, 80, rows)
    odds = np.exp(appeal[page] - (price - 500) / 80)
    sold = rng.random(rows) < odds / (1 + odds)
    return pd.DataFrame({"page": page.astype(str), "price": price, "sold": sold})


def learn(frame: pd.DataFrame) -> egd.LinearClassifier:
    model = egd.LinearClassifier(egd.Hashed(2**16), classes=(False, True))
    model.learn_many(frame.drop(columns="sold"), frame["sold"])
    return model


def log_loss(model: egd.LinearClassifier, frame: pd.DataFrame) -> float:
    chances = model.predict_proba_many(frame.drop(columns="sold"))
    return -np.log(np.where(frame["sold"], chances[:, 1], chances[:, 0])).mean()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true")
    rows = 5_000 if parser.parse_args().quick else 50_000
    frame = dask.dataframe.from_map(visits, range(1, 5), rows=rows)
    models = {"one learner on all": learn(frame.compute())}  # the workers reuse what this compiles

    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster):
        shards = dask.compute(*map(dask.delayed(learn), frame.to_delayed()))
    models |= {"four shards, merged": egd.merge(shards), "one shard": shards[0]}

    unseen = visits(5, 50_000)
    losses = {name: log_loss(model, unseen) for name, model in models.items()}
    for name, loss in losses.items():
        print(f"{name}: log loss {loss:.4f}")
    _, ax = plt.subplots(figsize=(6, 2.5), layout="constrained")
    ax.plot(list(losses.values()), list(losses), "o")
    ax.set_xlabel("log loss on unseen visits")
    plt.savefig("dask_shards.png")


if __name__ == "__main__":
    main()
