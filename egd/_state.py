"""State as named arrays: what checkpoints, pickles, copies and roll-backs are made of.

A part of a learner is a named tuple, whose array fields are its state, or has its own ``export``
and ``restore``. The names end up in checkpoints, so renaming a field changes the format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def export(parts: Mapping[str, Any]) -> Arrays:
    """Return the live arrays of ``parts``, under dotted names."""
    arrays = {}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            arrays[name] = part
        elif hasattr(part, "export") or isinstance(part, tuple):
            inner = part.export() if hasattr(part, "export") else export(part._asdict())
            arrays |= {f"{name}.{key}": array for key, array in inner.items()}
    return arrays


def snapshot(parts: Mapping[str, Any]) -> Arrays:
    return {name: array.copy() for name, array in export(parts).items()}


def restore(parts: Mapping[str, Any], arrays: Arrays) -> None:
    """Copy what `export` returned into ``parts``, which were built with the same settings."""
    for name, part in parts.items():
        prefix = f"{name}."
        inner = {key[len(prefix) :]: a for key, a in arrays.items() if key.startswith(prefix)}
        if isinstance(part, np.ndarray):
            fill(part, arrays, name)
        elif hasattr(part, "restore"):
            part.restore(inner)
        elif isinstance(part, tuple):
            restore(part._asdict(), inner)  # type: ignore[attr-defined]


def fill(target: np.ndarray, arrays: Arrays, name: str) -> None:
    if name not in arrays:
        raise ValueError(f"the array {name!r} is missing")
    source = arrays[name]
    if source.shape != target.shape or source.dtype != target.dtype:
        raise ValueError(
            f"the array {name!r} should be {target.dtype} of shape {target.shape}, "
            f"but is {source.dtype} of shape {source.shape}"
        )
    target[...] = source
