"""
An interval around each prediction
==================================

One model predicts three quantiles of the hourly rentals of Washington's Capital Bikeshare in 2011,
which Hadi Fanaee-T and João Gama collected, and the package ``ISLP`` bundles. Each hour is
predicted before it is learned from. The band is wide in the rush hours, and narrow at night.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from ISLP import load_data

import egd

LEVELS = [0.1, 0.5, 0.9]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the same: the full run is short")
    parser.parse_args()
    table = load_data("Bikeshare")
    rentals = table["bikers"].to_numpy()
    frame = table.drop(columns=["bikers", "casual", "registered"])  # the last two add up to it

    coder = egd.Hashed(interactions=[("hr", "workingday")])
    model = egd.LinearRegressor(coder, loss="quantile", quantile=LEVELS)
    # The logarithm of a quantile is the quantile of the logarithm, in which effects multiply.
    quantiles = np.exp(model.learn_many(frame, np.log(rentals)))
    for level, below in zip(LEVELS, (rentals[:, None] <= quantiles).mean(axis=0), strict=True):
        print(f"{below:.1%} of the hours were at most the predicted {level:.0%} quantile")

    week = slice(6000, 6000 + 7 * 24)
    days, (low, median, high) = np.arange(7 * 24) / 24, quantiles[week].T
    _, ax = plt.subplots(figsize=(10, 4), layout="constrained")
    ax.fill_between(days, low, high, alpha=0.3, label="80% interval")
    ax.plot(days, median, label="median")
    ax.plot(days, rentals[week], ".", color="black", label="rentals")
    ax.set(xlabel="day", ylabel="rentals an hour", title="A week in September")
    ax.legend()
    plt.savefig("prediction_interval.png", dpi=120)


if __name__ == "__main__":
    main()
