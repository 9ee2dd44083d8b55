"""The settings and the rule, which every learner has."""

import copy
from typing import Any

from egd._state import Arrays


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    header, arrays = copy.deepcopy(header) | {"method": "fixed"}, dict(arrays)
    settings = header["settings"]
    if isinstance(settings["updater"].get("step_size"), dict):
        settings["updater"]["step_size"]["type"] = "Relative"
    if "features.offsets" in arrays:
        settings["features"]["shifts"] = arrays.pop("features.offsets").tolist()
    if "rule.sums" in arrays:  # EGNormalized
        cells = zip(("log", "upper", "lower"), arrays.pop("rule.cells").T, strict=True)
        names = "mass", "mass_error", "peak", "shift", "share"
        sums = zip(names, arrays.pop("rule.sums").T, strict=True)
        arrays |= {f"rule.cells.{name}": column for name, column in cells}
        arrays |= {f"rule.sums.{name}": column for name, column in sums}
    return header, arrays
