"""The state of `LinearRegressor`, `LinearClassifier` and `Network`.

What was ``"auto"`` is what format 3 calls ``"adagrad"``. Of its state, this keeps only what the
next migration reads.
"""

import numpy as np

from egd._state import under
from egd._types import Arrays, Floats
from egd.storage.archive import Header

_ERRORS = {"age": "age", "gradient": "gradient", "usual": "error", "surge": "loud"}


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    settings, old = header["settings"], under("step", arrays)
    classes = len(settings.get("classes") or settings.get("_found", ()))
    height = classes if classes > 2 else 1
    arrays["seen"] = old.get("pace.age", np.zeros(1)).astype(np.int64)  # all that is known of it
    arrays["room"] = np.array([height, 0], np.int64)
    if header["method"] == "fixed":
        return header, arrays
    pace = {name: float(array[0]) for name, array in under("pace", old).items()}
    arrays |= {f"step.errors.groups.{k}": np.full(height, pace[v]) for k, v in _ERRORS.items()}
    if "rule.cells.log" in arrays:
        arrays["step.groups.reach"] = np.full(height, pace["norm"])
        return header | {"method": "normalized"}, arrays
    if "penalty.clock.time" in arrays:
        arrays["rule.cells"] = _paid(settings, arrays, old, pace)
        del arrays["penalty.clock.time"]
    return header | {"method": "adagrad"}, arrays


def _paid(settings: Header, arrays: Arrays, old: Arrays, pace: dict[str, float]) -> Floats:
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
    return np.sign(weights) * sizes
