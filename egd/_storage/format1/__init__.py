"""From format 1 to format 2. Names and positions are spelled out, since they can never change."""

from typing import Any

from egd._state import Arrays
from egd._storage.format1 import common, supervised, td, traces


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return a format 1 file's header and arrays in format 2. The arguments are not changed."""
    is_supervised = header["learner"] in ("LinearRegressor", "LinearClassifier", "Network")
    steps = [common] if is_supervised else [common, traces]
    if header["settings"]["updater"].get("step_size") == "auto":
        steps.append(supervised if is_supervised else td)
    for step in steps:
        header, arrays = step.migrate(header, arrays)
    return header, arrays
