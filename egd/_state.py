"""State as named arrays: what checkpoints, pickles, copies and roll-backs are made of.

A part of a learner is an array, a named tuple that lists in ``saved`` the fields that are state, or
anything with its own ``export`` and ``restore``. An array of records is saved field by field. The
names end up in checkpoints, so adding or renaming one needs a migration.

Kernels have no bounds checks, so a part that saves indices has a ``check`` that raises ValueError.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def records(shape: int | tuple[int, ...], **initial: float) -> np.ndarray:
    """Return an array of records with named fields, as in ``state[0].gain``, even in a kernel.

    The first record starts a cache line, and a field that starts at 0 takes no memory until used.
    """
    assert not initial.keys() & dir(np.record), "a method, such as sum, would hide that field"
    dtype = _record_type(tuple(initial))
    array = aligned_zeros(int(np.prod(shape)) * len(initial)).view(dtype).reshape(shape)
    for name, value in initial.items():
        if value:
            array[name] = value
    return array


@functools.cache
def _record_type(names: tuple[str, ...]) -> np.dtype:
    """Return a dtype like ``np.record``'s, whose fields interpreted code reaches much faster."""

    def field(name: str) -> property:
        def assign(record: Any, value: float) -> None:
            record[name] = value

        return property(operator.itemgetter(name), assign)

    members = {name: field(name) for name in names} | {"__slots__": ()}
    record = type(" ".join(("Record", *names)), (np.void,), members)
    return np.dtype((record, [(name, np.float64) for name in names]))


def __getattr__(name: str) -> type:
    """Let pickle find a record's class, whose name lists its fields."""
    if not name.startswith("Record "):
        raise AttributeError(name)
    return _record_type(tuple(name.split()[1:])).type


def aligned_zeros(size: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    padded = np.zeros(size + 7)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size]


def export(parts: Mapping[str, Any]) -> Arrays:
    """Return the live arrays of ``parts``, under dotted names."""
    arrays = {}
    for name, part in parts.items():
        if _is_plain(part):
            arrays[name] = part
        else:
            inner = part.export() if hasattr(part, "export") else export(_fields(part))
            arrays |= {f"{name}.{key}": array for key, array in inner.items()}
    return arrays


def snapshot(parts: Mapping[str, Any]) -> Arrays:
    return {name: array.copy() for name, array in export(parts).items()}


def restore(parts: Mapping[str, Any], arrays: Arrays, path: str = "") -> None:
    """Copy what `export` returned into ``parts``, which were built with the same settings."""
    for name, part in parts.items():
        prefix = f"{name}."
        inner = {key[len(prefix) :]: a for key, a in arrays.items() if key.startswith(prefix)}
        if _is_plain(part):
            fill(part, arrays, name, path)
        elif hasattr(part, "restore"):
            part.restore(inner)
        else:
            restore(_fields(part), inner, f"{path}{prefix}")
            if hasattr(part, "check"):
                part.check()


def copy_rows(
    old: Mapping[str, Any], rows: int, new: Mapping[str, Any], sources: Sequence[int | None]
) -> None:
    """Copy the state of ``rows`` outputs into fresh parts with one output for each of ``sources``.

    An array that grows with the outputs has them on its first axis. A source of None stays fresh.
    """
    arrays = export(old)
    for name, target in export(new).items():
        if target.shape == arrays[name].shape:
            pairs = [(target, arrays[name])]
        else:
            before, after = np.split(arrays[name], rows), np.split(target, len(sources))
            pairs = [(after[k], before[r]) for k, r in enumerate(sources) if r is not None]
        for destination, source in pairs:  # memory that is never written to costs nothing
            np.copyto(destination, source, where=destination != source)


def _is_plain(part: object) -> bool:
    return isinstance(part, np.ndarray) and not part.dtype.names


def _fields(part: Any) -> dict[str, Any]:
    if isinstance(part, np.ndarray):
        return {name: part[name] for name in part.dtype.names or ()}
    if part is None or isinstance(part, float):  # which the settings decide
        return {}
    return {name: getattr(part, name) for name in part.saved}


def fill(target: np.ndarray, arrays: Arrays, name: str, path: str = "") -> None:
    if name not in arrays:
        raise ValueError(f"the array {path + name!r} is missing")
    source = arrays[name]
    if source.shape != target.shape or source.dtype != target.dtype:
        raise ValueError(
            f"the array {path + name!r} should be {target.dtype} of shape {target.shape}, "
            f"but is {source.dtype} of shape {source.shape}"
        )
    target[...] = source
