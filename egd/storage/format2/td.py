"""The state of the reinforcement learners."""

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header

# Format 2 kept all that "auto" knows of a prediction in one record. Each part now has its own.
_PARTS = {
    "sizes": ("steps", "turnover", "inputs", "target"),
    "magnitude": ("recent_return", "largest_return", "magnitude"),
    "gains": ("agreement", "agreement_square", "energy"),
    "shared": ("peak", "curvature", "largest_trace", "recent_error"),
}
_OF_A_WEIGHT = "gain", "last_value", "spread", "trend", "visits"
# Parts that format 2 did not have. They start afresh, from the values that they find.
_FRESH = {
    "optimism": ("steps", "lowest", "worst", "trusted", "findings", "stalls", "stall_limit"),
    "anchor": ("start_rate", "start_value"),
}


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    if "step.shared.steps" in arrays:
        for part, names in _PARTS.items():
            for name in names:
                arrays[f"step.{part}.state.{name}"] = arrays.pop(f"step.shared.{name}")
        for name in _OF_A_WEIGHT:
            arrays[f"step.gains.weights.{name}"] = arrays.pop(f"step.weights.{name}")
        for part, names in _FRESH.items():
            arrays |= {f"step.{part}.state.{name}": np.zeros(1) for name in names}
        arrays["step.anchor.state.last_rate"] = np.full(1, 1e300)
    return header, arrays
