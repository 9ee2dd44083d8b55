"""The state of `LinearRegressor`, `LinearClassifier` and `Network`.

The one method that was ``"auto"`` becomes the committee's tracker. Its weights become the average
too, at the age that they had, and the average starts with nearly all of the share. So a model goes
on at the loss that it had, until a member does better.
"""

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header

_COLUMNS = "centre", "inverse", "low", "high", "due", "sightings"


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    settings, is_network = header["settings"], header["learner"] == "Network"
    size = max(array.size for name, array in arrays.items() if name.startswith("rule.cells"))
    classes = len(settings.get("classes") or settings.get("_found", ()))
    height = classes if classes > 2 else 1
    old = {name[5:]: arrays.pop(name) for name in list(arrays) if name.startswith("step.")}
    arrays["seen"] = old.get("pace.age", np.zeros(1)).astype(np.int64)  # all that is known of it
    if not is_network:
        arrays["room"] = np.array([height, 0], np.int64)
    if settings.get("loss") == "poisson":
        arrays |= _records("loss.counts", 1, seen=0, largest=0)
    if header["method"] == "fixed":
        return header, arrays
    pace = {name[5:]: float(array[0]) for name, array in old.items() if name.startswith("pace.")}
    if "rule.cells.log" in arrays:
        step = _errors(pace, height) | _records("groups", height, reach=pace["norm"])
        return header | {"method": "normalized"}, arrays | _under("step", step)
    if is_network:
        return header, arrays | _under("step", _tracker(old, pace, height))
    if "rule.unit" in arrays:  # the magnitudes are now worked out when they are read
        del arrays["rule.unit"]
        magnitude = settings["updater"]["magnitude"]
        arrays["rule.level"] = np.array(
            [height / size if magnitude == "auto" else magnitude], float
        )
    if "penalty.clock.time" in arrays:
        arrays |= _paid(settings, arrays, old, pace)
    step = _under("tracker", _tracker(old, pace, height))
    step |= _under("average", _average(header, arrays, pace, height))
    solves = height == 1 and settings.get("loss") != "quantile" and not settings.get("l1")
    solves = solves and settings["updater"].get("signed", True)
    inputs = size // height - settings["fit_intercept"]
    step |= _under("least_squares", _least_squares(size, height, inputs, solves))
    shares = {"values": np.tile([0.001, 0.999, 0.0], height), "out": np.zeros(3 * height)}
    step |= _under("shares", shares | _records("groups", height, variance=0))
    return header | {"method": "committee"}, arrays | _under("step", step)


def _paid(settings: Header, arrays: Arrays, old: Arrays, pace: dict[str, float]) -> Arrays:
    """Return the weights once they have paid what they owe, at the old method's rates."""
    weights, updater, now = arrays["rule.cells"], settings["updater"], arrays["penalty.clock.time"]
    has_link = "loss" not in settings or settings["loss"] == "poisson"
    growth = ("magnitude" in updater) * 1.56 / (1 + has_link)
    magnitude = updater.get("magnitude") if updater.get("magnitude", "auto") != "auto" else 0.0
    inverse, trusted = (
        np.resize(old[f"columns.{n}"], len(weights)) for n in ("inverse", "trusted")
    )
    slopes = growth * (np.abs(weights) + 2 * magnitude) + pace["floor"] * trusted
    rates = np.minimum(slopes, pace["most"] * inverse) * old["rates"] * inverse
    owed = np.maximum(now - arrays["penalty.weights.time"], 0)
    owed = owed * rates * pace["damping"] / (pace["gradient"] + 1e-300)
    l1, l2 = settings["l1"] * owed, settings["l2"] * owed
    share = np.divide(-np.expm1(-l2), l2, out=np.ones(len(l2)), where=l2 > 0)
    sizes = np.maximum(np.abs(weights) * np.exp(-l2) - l1 * share, 0)
    times = np.maximum(arrays["penalty.weights.time"], now)
    return {"rule.cells": np.sign(weights) * sizes, "penalty.weights.time": times}


def _errors(pace: dict[str, float], height: int) -> Arrays:
    same = {name: pace[name] for name in ("age", "gradient", "target", "clips")}
    renamed = {"usual": pace["error"], "surge": pace["loud"], "calm": pace["quiet"]}
    return _records("errors.groups", height, **same, **renamed, believed=1, calmed=0)


def _tracker(old: Arrays, pace: dict[str, float], height: int) -> Arrays:
    width = len(old["columns.centre"])
    columns = {name: old[f"columns.{name}"] for name in _COLUMNS} | {"listed": old["listed"]}
    columns |= {"frequent": old["columns.frequent"].astype(np.int8)}
    columns |= {"narrow": np.zeros(width, np.int8)}
    clock = "age", "wait", "surveys", "n_frequent", "typical", "active"
    columns |= _records("clock", 1, **{name: pace[name] for name in clock})
    same = {name: pace[name] for name in ("gain", "floor", "total", "norm")}
    return {
        "rates": old["rates"],
        "odd_cells.strikes": np.zeros(width, np.int8),
        **_records("groups", height, damping=pace["damping"], prior=0, carried=0),
        **_records("slopes.groups", height, **same, rare=pace["floor"], wait=0, measurements=0),
        **_errors(pace, height),
        **_under("columns", columns),
    }


def _average(header: Header, arrays: Arrays, pace: dict[str, float], height: int) -> Arrays:
    weights, rows = arrays["rule.cells"], pace["age"] + pace["prior"]
    if not (header["settings"].get("l1") or header["settings"].get("l2")):
        groups = _records("groups", height, rows=rows, total=1e-60)
        return {"lags": np.zeros(len(weights))} | groups
    return {"means": weights} | _records("clock", 1, rows=rows, seen=rows, wait=0, kept=1)


def _least_squares(size: int, height: int, inputs: int, solves: bool) -> Arrays:
    n = min(inputs, 128) * solves + 1
    counts = "seen", "life", "wait", "gap", "due", "rows", "sampled", "weight", "noise"
    return _records("outputs", height, **dict.fromkeys(counts, 0)) | {
        "solution": np.zeros(size * solves),
        "means": np.zeros(height * n),
        "moments": np.zeros(height * n * (n + 1) // 2),
        "priors": np.zeros(height * n),
        "places": np.zeros(size * solves, np.uint8),
        "columns": np.zeros(n, np.int64),
        "taken": np.array([solves], np.int64),
    }


def _records(name: str, length: int, /, **fields: float) -> Arrays:
    return {f"{name}.{field}": np.full(length, float(value)) for field, value in fields.items()}


def _under(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}.{key}": array for key, array in arrays.items()}
