"""
Choosing what to show
=====================

A made-up shop shows each visitor one offer, and hears 50 visits later whether they clicked. A visit
is a plain dict. The best offer depends on the visitor's age and device, and not at all on the 20
other fields. Halfway through, a fourth offer goes on sale, which suits the evening.

The second bandit starts from the log of a week in which offers were shown at random. The other
half of that log says, before it goes live, how well it will do.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import egd

LATE = 50


def visits(count: int, rng: np.random.Generator) -> tuple[list[dict], pd.DataFrame]:
    """Return the visitors, and each one's chance of clicking on each offer."""
    people = pd.DataFrame(rng.lognormal(3, 1, (count, 20))).add_prefix("field ")
    people["age"] = rng.integers(18, 80, count)
    people["device"] = rng.choice(["phone", "laptop"], count)
    people["time"] = rng.choice(["morning", "noon", "evening"], count)
    chances = {
        "games": 0.35 - 0.004 * people["age"],
        "garden": 0.004 * people["age"],
        "cases": np.where(people["device"] == "phone", 0.3, 0.02),
        "films": np.where(people["time"] == "evening", 0.5, 0.05),
    }
    return people.to_dict("records"), pd.DataFrame(chances)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer visits")
    count, rng = 16_000 if parser.parse_args().quick else 40_000, np.random.default_rng(0)
    fresh, started = egd.Bandit(egd.Hashed(), seed=0), egd.Bandit(egd.Hashed(), seed=0)

    rows, chances = visits(10_000, rng)
    shown = rng.integers(3, size=len(rows))
    offers, clicks = chances.columns[shown], rng.binomial(1, chances.values[chances.index, shown])
    started.learn_many(rows[:5000], offers[:5000], clicks[:5000])
    value, low, high = started.estimate(rows[5000:], offers[5000:], clicks[5000:], [1 / 3] * 5000)
    print(f"The log's click rate is {clicks.mean():.3f}.")
    print(f"From the log, the bandit's would be {value:.3f} ({low:.3f} to {high:.3f}).")

    rows, chances = visits(count, rng)
    chances.loc[: count // 2, "films"] = np.nan
    on_sale = [{k: p for k, p in row.items() if p == p} for row in chances.to_dict("records")]
    rates = {"the best offer": chances.max(axis=1), "at random": chances.mean(axis=1)}
    for name, bandit in ("a new bandit", fresh), ("started from the log", started):
        taken = []
        for t, visitor in enumerate(rows):
            taken.append(bandit.choose(visitor, allowed=list(on_sale[t]))[0])
            if (s := t - LATE) >= 0:
                bandit.learn(rows[s], taken[s], rng.random() < on_sale[s][taken[s]])
        rates[name] = [chance[offer] for chance, offer in zip(on_sale, taken, strict=True)]

    curves = pd.DataFrame(rates)
    print("Chance of a click, before and after the fourth offer")
    print(
        curves.groupby(np.where(curves.index > count // 2, "after", "before"), sort=False)
        .mean()
        .T.round(3)
    )
    ax = curves.rolling(1000, min_periods=200).mean().plot(figsize=(8, 4.5))
    ax.set(xlabel="visit", ylabel="chance of a click, over the last 1,000 visits")
    plt.savefig("choosing_actions.png", dpi=120)


if __name__ == "__main__":
    main()
