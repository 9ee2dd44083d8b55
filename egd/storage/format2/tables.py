"""The coders and the readers of named columns, in any learner."""

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Let a `Hashed` name its features as it did: a date had no trend, and 7.0 was not 7."""
    if holds_hashed(header["settings"].get("features")):
        arrays["reader.dialect"] = np.array([False, True])
    return header, arrays


def holds_hashed(coder: object) -> bool:
    if not isinstance(coder, dict):
        return False
    parts = coder.get("parts", ())
    return coder.get("type") == "Hashed" or any(holds_hashed(part) for part, _ in parts)
