"""The state of the supervised ``"auto"``, whose method was replaced.

The new method takes over what the old one knew of the columns and of the errors, and starts at the
age that it had, so that its steps are as small as that age calls for.
"""

from typing import Any

import numpy as np

from egd._state import Arrays


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    settings = header["settings"]
    old = {name[5:]: array for name, array in arrays.items() if name.startswith("step.")}
    arrays = {name: array for name, array in arrays.items() if not name.startswith("step.")}
    n, size = len(old["columns.centre"]), len(old["traces"])
    width = n + bool(settings.get("fit_intercept"))
    centre, scale, sightings = (
        np.pad(array, (0, width - n))
        for array in (old["columns.centre"], old["columns.scale"], old["columns.moments"][:, 0])
    )
    surveys, age = old["columns.totals"][0], old["state"][0]
    mean_weight, usual_error = old["pace.state"][[1, 6]]
    inverse = np.divide(1, scale, out=np.zeros(width), where=scale > 1e-150)
    frequency = sightings / max(surveys, 1)
    listed = np.argsort(-(frequency + (centre != 0)), kind="stable")[: 2**16]
    frequent = np.zeros(width, np.int32)
    frequent[listed] = ((centre != 0) | (frequency > 0.5))[listed]
    rates = np.where(inverse > 0, (1 + age * np.maximum(frequency, 1 / max(surveys, 1))) ** -0.5, 0)
    error = 1.25 * usual_error  # from a mean size to a root mean square
    if header["learner"] == "LinearClassifier":
        error = np.sqrt(usual_error / 2)
    columns = {"centre": centre, "inverse": inverse, "trusted": inverse, "frequent": frequent}
    columns |= {"low": centre - scale, "high": centre + scale, "due": frequent * (surveys + 128.0)}
    columns["sightings"] = sightings.astype(np.int32)
    unset = "prior loud quiet target clips unit floor most wait typical active total norm"
    pace = dict.fromkeys(unset.split(), 0.0) | {"gain": 1.0, "damping": 1.0}
    pace |= {"age": age, "error": error, "gradient": error * mean_weight, "surveys": surveys}
    pace |= {"n_frequent": frequent.sum(), "active": frequency.sum()}
    if "rule.cells.log" in arrays:  # EGNormalized keeps the size of its rows there
        pace["norm"] = np.max(2 * scale + np.abs(centre), initial=width - n)
    arrays |= {f"step.columns.{name}": array for name, array in columns.items()}
    arrays |= {f"step.pace.{name}": np.array([value], float) for name, value in pace.items()}
    arrays |= {"step.rates": np.tile(rates, size // width), "step.listed": listed}
    return header | {"method": "adagrad"}, arrays
