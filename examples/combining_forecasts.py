"""
Combining forecasts
===================

The hourly rentals of Washington's Capital Bikeshare in 2011, collected by Hadi Fanaee-T and João
Gama, and bundled with the package ``ISLP``. Four simple forecasters predict each hour a day ahead,
so its label comes 24 rows after its forecast was needed.

Things go wrong, as they do in production. The best forecaster is switched on only in April, and in
September it starts to report thousands of rentals in place of rentals. Another misses a fifth of
its hours. The mixture is told none of this.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from ISLP import load_data

import egd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the same: the full run is short")
    parser.parse_args()
    table = load_data("Bikeshare")
    rentals, day = table["bikers"], table["day"]

    def usual(keys: list[str], days: int) -> pd.Series:
        """Return the recent mean of the earlier rows that share these keys."""
        groups = table.groupby(keys, observed=True)["bikers"]
        return groups.transform(lambda rows: rows.ewm(span=days).mean().shift())

    forecasts = pd.DataFrame(
        {
            "yesterday": usual(["hr"], 1),
            "last week": usual(["hr", "weekday"], 1),
            "usual for the hour": usual(["hr"], 20),
            "usual for the kind of day": usual(["hr", "workingday"], 10),
        }
    )
    forecasts.loc[day < 91, "usual for the kind of day"] = np.nan
    forecasts.loc[day > 243, "usual for the kind of day"] /= 1000
    forecasts.loc[np.random.default_rng(0).random(len(day)) < 0.2, "last week"] = np.nan

    report = egd.Mixture(delay=24).report(forecasts, rentals)
    print("Root mean squared error, in rentals an hour")
    for name, loss in report.losses.items():
        print(f"{name:<16}{np.sqrt(loss):6.1f}")

    figure, ax = plt.subplots(figsize=(10, 6), layout="constrained")
    report.plot(ax).set(title="Who is trusted, and the mixture's loss so far less each one's")
    figure.savefig("combining_forecasts.png", dpi=120)


if __name__ == "__main__":
    main()
