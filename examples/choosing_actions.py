"""
A catalogue whose items come and go
===================================

A made-up shop has 30 items on sale, and replaces 10 of them every day. It shows one to each
visitor, and learns from the clicks in batches of 100 visits. What sells depends on the visitor's
age and on the item's kind and price, and only a few visitors in a hundred click.

One bandit knows the items only by their labels, so it must try each new one. The other is given
their features, and can judge a new item on its first day.
"""

import argparse
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import egd

KINDS = {"games": -1.5, "garden": 1.5, "books": 0.0}  # how each one's appeal grows with age
VISITS = 1500  # in a day


def chance(visitor: dict, item: dict) -> float:
    appeal = KINDS[item["kind"]] * (visitor["age"] - 50) / 15 - (item["price"] - 30) / 15
    return 0.005 + 0.1 / (1 + math.exp(2 - appeal))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer days")
    days, rng = 8 if parser.parse_args().quick else 16, np.random.default_rng(0)
    stock = [
        (f"item {k}", {"kind": rng.choice(list(KINDS)).item(), "price": rng.uniform(5, 55)})
        for k in range(20 + 10 * days)
    ]
    visits = []
    for day in range(days):
        items = dict(stock[10 * day : 10 * day + 30])
        visits += [({"age": age}, items) for age in rng.uniform(18, 82, VISITS).tolist()]

    every = np.array([[chance(x, item) for item in items.values()] for x, items in visits])
    rates = {"the best item": every.max(axis=1), "at random": every.mean(axis=1)}
    for name, described in ("by labels alone", False), ("with features", True):
        bandit, waiting, rates[name] = egd.Bandit(egd.Hashed(), seed=0), [], []
        for visitor, items in visits:
            label, _ = bandit.choose(visitor, items if described else list(items))
            rates[name].append(rate := chance(visitor, items[label]))
            waiting.append((visitor, label, rng.random() < rate, items[label] if described else {}))
            if len(waiting) == 100:
                X, labels, clicks, features = zip(*waiting, strict=True)
                bandit.learn_many(X, labels, clicks, action_features=features)
                waiting.clear()

    curves = pd.DataFrame(rates, index=np.arange(len(visits)) / VISITS)
    print("Chance of a click", curves.mean().round(3).to_string(), sep="\n")
    ax = curves.rolling(500, min_periods=200).mean().plot(figsize=(8, 4.5))
    ax.set(xlabel="day", ylabel="chance of a click, over the last 500 visits", ylim=0)
    ax.legend(loc="lower center", ncols=4)
    plt.savefig("choosing_actions.png", dpi=120)


if __name__ == "__main__":
    main()
