"""State as named arrays: what checkpoints, pickles, copies and roll-backs are made of.

A part of a learner is a named tuple, whose array fields are its state, or has its own ``export``
and ``restore``. The names end up in checkpoints, so renaming a field changes the format.

Kernels have no bounds checks, so an array of indices is never restored unchecked: a named tuple
lists it in ``derived``, the fields that are not state, or has a ``check`` that raises ValueError.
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
            inner = part.export() if hasattr(part, "export") else export(_fields(part))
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
            restore(_fields(part), inner)
            if hasattr(part, "check"):
                part.check()


def _fields(part: Any) -> dict[str, Any]:
    derived = getattr(part, "derived", ())
    return {name: field for name, field in part._asdict().items() if name not in derived}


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
