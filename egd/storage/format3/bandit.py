"""Format 3 to format 4: `Bandit`.

A numeric step size keeps all of its weights' state. An adaptive one leaves the weights that it
predicted with, which give way to the filters.
"""

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header
from egd.storage.format3 import supervised, updaters


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    settings, method = header["settings"], header["method"]
    (height, n_slots), count = arrays["room"].tolist(), len(arrays["policy.actions.rows"])
    columns, positions = supervised._layout(arrays, max(count, 2))  # it had two outputs at least
    rule = {name: array for name, array in arrays.items() if name.startswith("rule.")}
    if method == "normalized":
        halves = (rule["rule.halves.upper"] - rule["rule.halves.lower"])[positions]
        shares = rule["rule.sums.share"][: len(halves), None]
        weights = halves * shares * settings["updater"]["total"]
    elif method != "fixed":
        weights = supervised.published(header, arrays, len(positions))[1]
    if method != "fixed":
        is_signed = settings["updater"].get("signed", True)
        unseen = np.exp(rule["rule.cells"][0]) if n_slots and not is_signed else 0.0
        weights = np.pad(weights, ((0, 0), (0, 1)), constant_values=unseen)
        rule, height = updaters.migrate({"rule.cells": weights.ravel()}), len(positions)
    elif n_slots:
        rule["rule.cells"], height = rule["rule.cells"][positions].ravel(), len(positions)
    slots = np.full(len(arrays["layout.slots"]) if n_slots else len(columns), -1, np.int64)
    slots[columns] = np.arange(len(columns))
    shape = np.array([height, len(rule["rule.cells"]) // height], np.int64)
    linear = rule | {"slots": slots, "keys": np.arange(count, dtype=np.int64), "shape": shape}
    spread = np.sqrt(arrays["policy.world.variance"][0])
    start = np.array([arrays["seen"][0], count, arrays["policy.world.level"][0], spread])
    header["method"] = "fixed" if method == "fixed" else settings["updater"]["step_size"]
    return header, {
        **{name: array for name, array in arrays.items() if name.startswith("reader.")},
        **{f"model.linear.{name}": array for name, array in linear.items()},
        "model.start": start,
        "rng": np.append(arrays["policy.rng"], np.uint64(settings["seed"] is not None)),
    }
