"""The state of the reinforcement learners."""

from egd._state import Arrays
from egd._storage.archive import Header

# Format 2 kept all that "auto" knows of a prediction in one record. Each part now has its own.
_PARTS = {
    "sizes": ("steps", "turnover", "inputs", "target"),
    "magnitude": ("recent_return", "largest_return", "magnitude"),
    "gains": ("agreement", "agreement_square", "energy"),
    "shared": ("peak", "curvature", "largest_trace", "recent_error"),
}
_OF_A_WEIGHT = "gain", "last_value", "spread", "trend", "visits"


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    if "step.shared.steps" in arrays:
        for part, names in _PARTS.items():
            for name in names:
                arrays[f"step.{part}.state.{name}"] = arrays.pop(f"step.shared.{name}")
        for name in _OF_A_WEIGHT:
            arrays[f"step.gains.weights.{name}"] = arrays.pop(f"step.weights.{name}")
    return header, arrays
