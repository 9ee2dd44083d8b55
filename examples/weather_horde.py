"""
Many signals at several time scales
===================================

A horde watches a weather station, and predicts the coming mean of each of seven readings over
four horizons, from one hour to a day. It sees each hour once, and every prediction is scored before
it is learned from. The data is a typical meteorological year for Greensboro, North Carolina, from
the US National Renewable Energy Laboratory, which ships with ``pvlib``.
"""

import argparse
from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import egd

SENSORS = {  # each with a range that holds its readings
    "Dry-bulb (C)": (-20, 40),
    "Dew-point (C)": (-25, 25),
    "RHum (%)": (0, 100),
    "GHI (W/m^2)": (0, 1100),
    "TotCld (tenths)": (0, 10),
    "Pressure (mbar)": (960, 1010),
    "Wspd (m/s)": (0, 16),
}
HORIZONS = np.array([1, 4, 12, 24])  # in hours

parser = argparse.ArgumentParser(description="Predict a weather station's readings.")
parser.add_argument("--quick", action="store_true", help="half a year")
hours = 4380 if parser.parse_args().quick else 8760

readings = pd.read_csv(files("pvlib") / "data/723170TYA.CSV", skiprows=1, nrows=hours)
readings = readings[list(SENSORS)].to_numpy()
low, high = np.transpose(list(SENSORS.values()))
signals = (readings - (low + high) / 2) / (high - low)

# The state is the readings and the time of day. As a vector of features, it has a constant, the
# readings, their change over the last hour, and one feature for each hour of the day.
changes = np.diff(signals, axis=0, prepend=signals[:1])
states = np.column_stack([np.ones(hours), signals, changes, np.eye(24)[np.arange(hours) % 24]])

# Prediction (sensor, horizon) sums (1 - gamma) times the readings to come, which is their mean.
gammas = np.tile(1 - 1 / HORIZONS, len(SENSORS))
repeated = np.repeat(signals, len(HORIZONS), axis=1)
cumulants = (1 - gammas) * repeated[1:]
horde = egd.Horde(states.shape[1], len(gammas), gamma=gammas, lam=0.5)
predictions = horde.learn_many(states[:-1], cumulants, states[1:], output="prediction")

ideal = np.transpose(
    [lfilter([1], [1, -g], c[::-1])[::-1] for g, c in zip(gammas, cumulants.T, strict=True)]
)
scored = slice(720, -240)  # after the first month, and while the future is still on record
errors, unchanged = (
    np.sqrt(np.mean((guess - ideal)[scored] ** 2, axis=0)) for guess in (predictions, repeated[:-1])
)
ratios = (errors / unchanged).reshape(len(SENSORS), -1)
print("Error, as a share of that of saying that the reading will stay as it is")
print(f"{'hours ahead':<18}" + "".join(f"{horizon:>7}" for horizon in HORIZONS))
for name, row in zip(SENSORS, ratios, strict=True):
    print(f"{name:<18}" + "".join(f"{ratio:>7.2f}" for ratio in row))

figure, axes = plt.subplots(2, len(HORIZONS), figsize=(12, 5), sharex=True, layout="constrained")
week = np.arange(3600, 3600 + 24 * 7)
for row, sensor in zip(axes, (0, 3), strict=True):
    for column, ax in enumerate(row):
        for label, series in ("what came", ideal), ("predicted", predictions):
            values = series[week, sensor * len(HORIZONS) + column]
            values = values * (high - low)[sensor] + (low + high)[sensor] / 2
            ax.plot(week / 24, values, label=label)
        axes[0, column].set_title(f"mean of the next {HORIZONS[column]} h")
        axes[1, column].set_xlabel("day of the year")
    row[0].set_ylabel(list(SENSORS)[sensor])
axes[0, 0].legend()
figure.savefig("weather_horde.png", dpi=150)
