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


def records(shape: int | tuple[int, ...], **initial: float) -> np.ndarray:
    """Return an array of records with named fields, as in ``state[0].gain``, even in a kernel.

    The first record starts a cache line, and a field that starts at 0 takes no memory until used.
    """
    dtype = np.dtype((np.record, [(name, np.float64) for name in initial]))
    array = aligned_zeros(int(np.prod(shape)) * len(initial)).view(dtype).reshape(shape)
    for name, value in initial.items():
        if value:
            array[name] = value
    return array


def aligned_zeros(size: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    padded = np.zeros(size + 7)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size]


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
