"""The state of the TD ``"auto"``, which had one gain for all weights.

Each weight that was ever visited takes that gain, and the number of visits that would have led to
it, so the step sizes go on as they were.
"""

from typing import Any

import numpy as np

from egd._state import Arrays

_STATISTICS = (
    *("steps", "gain", "error", "drift", "peak", "curvature", "recent_error"),
    *("magnitude", "recent_return", "largest_return", "mass", "inputs"),
)


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    arrays, settings = dict(arrays), header["settings"]
    old = dict(zip(_STATISTICS, arrays.pop("step.statistics")[:, None], strict=True))
    # A power of two, so that moving it into the traces changes no bit of what the weights owe.
    gain = 2.0 ** np.round(np.log2(np.clip(old["gain"], 2.0**-11, 1.0)))
    if settings["trace"] != "dutch":  # whose traces hold their step sizes already
        for name in ("records.scaled", "clock.largest"):
            arrays[f"traces.{name}"] = arrays[f"traces.{name}"] * gain
        for name in ("records.paid", "records.paid_error", "clock.total", "clock.total_error"):
            arrays[f"traces.{name}"] = arrays[f"traces.{name}"] / gain

    values = lagging = arrays.pop("step.lagging")  # a slow copy of each weight, 0 if never visited
    slopes = np.abs(lagging)
    if settings["updater"]["type"] == "GD":
        values, slopes = arrays["rule.cells"], np.ones(lagging.shape)
    elif "rule.level" in arrays:  # signed EG
        values, slopes = arrays["rule.cells"], np.hypot(lagging, 2 * arrays["rule.level"])
    weights = {
        "gain": gain,
        "last_value": values,
        # The move of a feature that is active alone. Too large a spread only delays adaptation.
        "spread": 0.5 * old["error"] * np.sqrt(slopes / np.maximum(old["curvature"], 1e-300)),
        "trend": 0.0,
        "visits": np.minimum(16.0 / gain, old["steps"] if gain < 1 else 0.0),
    }
    kept = "steps", "curvature", "recent_error", "magnitude", "recent_return", "largest_return"
    shared = {name: old[name] for name in kept}
    shared["peak"] = gain * old["peak"]
    shared["largest_trace"] = arrays["traces.clock.largest"] * arrays["traces.clock.decay"]
    shared |= dict.fromkeys(("agreement", "energy", "inputs", "target"), np.zeros(1))
    shared |= dict.fromkeys(("agreement_square", "turnover"), np.ones(1))

    arrays |= {f"step.weights.{k}": np.where(lagging != 0, v, 0.0) for k, v in weights.items()}
    arrays |= {f"step.shared.{name}": number for name, number in shared.items()}
    return header | {"method": "auto"}, arrays
