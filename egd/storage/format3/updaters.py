"""Format 3 to format 4: every kind of rule has the same arrays."""

import numpy as np

from egd._types import Arrays

_SUMS = "mass", "mass_error", "peak", "shift", "share"


def migrate(arrays: Arrays) -> Arrays:
    """Return the arrays with those of every rule, and of a bare step, in their new form."""
    arrays, empty = dict(arrays), np.zeros(0)
    for name in [name for name in arrays if name.endswith((".cells", ".cells.log"))]:
        rule = name.rpartition(".cells")[0]
        if not rule.endswith("rule"):
            continue
        arrays[f"{rule}.cells"] = arrays.pop(name)
        level = arrays.pop(f"{rule}.level", empty)
        arrays[f"{rule}.magnitudes"] = level[:1] * arrays.pop(f"{rule}.unit", 1.0)
        for half in "upper", "lower":
            arrays[f"{rule}.halves.{half}"] = arrays.pop(f"{rule}.cells.{half}", empty)
        for field in _SUMS:
            arrays.setdefault(f"{rule}.sums.{field}", empty)
        for own in [own for own in arrays if own.startswith(f"{rule}.state.")]:
            arrays[own.replace(".state.", ".own.", 1)] = arrays.pop(own)
    if "gradient_norm" in arrays:
        arrays["bare.totals.gradient_norm"] = arrays.pop("gradient_norm")
        arrays |= {"bare.totals.distance": np.zeros(1), "bare.totals.reach": np.ones(1)}
        arrays["bare.travel"] = empty
    return arrays
