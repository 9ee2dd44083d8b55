"""
From a raw table to what mattered
=================================

The hourly rentals of Washington's Capital Bikeshare in 2011, collected by Hadi Fanaee-T and João
Gama, and bundled with the package ``ISLP``. The table goes in as it comes, with its categories and
its unscaled numbers, and each hour is predicted before it is learned from.

The rush hours exist only on working days. No sum of one effect for the hour and one for the kind of
day can say that, so the second model is given the interaction of those two columns.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from ISLP import load_data

import egd

CODERS = {
    "the columns": egd.Hashed(),
    "and hr * workingday": egd.Hashed(interactions=[("hr", "workingday")]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the same: the full run is short")
    parser.parse_args()
    table = load_data("Bikeshare")
    rentals = table["bikers"]
    frame = table.drop(columns=["bikers", "casual", "registered"])  # the last two add up to it

    figure, (curve, bars) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    print("Mean absolute error, in rentals an hour")
    for label, coder in CODERS.items():
        model = egd.LinearRegressor(coder, loss="poisson")
        errors = np.abs(rentals - model.learn_many(frame, rentals))
        curve.plot(frame["day"], errors.rolling(24 * 14, min_periods=24).mean(), label=label)
        print(f"{label:<24}{errors.mean():6.1f}")
    curve.set(xlabel="day of the year", ylabel="absolute error, over the last two weeks")
    curve.set(title="Each hour predicted before it is seen", ylim=(0, None))
    curve.legend()

    spreads = model.importance(frame)
    bars.barh(list(spreads), list(spreads.values()))
    bars.invert_yaxis()
    bars.set(xlabel="standard deviation of the effect on log(rentals)", title="What mattered")
    figure.savefig("raw_table.png", dpi=120)


if __name__ == "__main__":
    main()
