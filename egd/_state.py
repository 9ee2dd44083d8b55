"""State as named arrays: what checkpoints, pickles, copies, growth and roll-backs are made of.

A part of a learner is an array, an object with its own ``export`` and ``restore``, or a named tuple
that marks the fields that are state, and names their axes::

    class Filter(NamedTuple):
        weights: Annotated[Floats, Saved("output", "weight")]
        totals: Annotated[Records, Saved()]
        scratch: Floats

An array of records is saved field by field. The names end up in checkpoints, so adding or renaming
one needs a migration. Kernels have no bounds checks, so a named tuple that saves indices has a
method ``check`` that raises ValueError.
"""

import contextlib
import functools
import math
import operator
import typing
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from egd import _checks
from egd._pacing import uninterrupted
from egd._types import Arrays, Integers, Records

Parts: TypeAlias = Mapping[str, Any]
_CACHE_LINE = 64


class Saved:
    """Marks a field as state. An array names its axes, as far as the last one that can grow."""

    def __init__(self, *axes: str) -> None:
        self.axes = axes


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return zeros that start on a cache line, and take no memory until they are written to.

    All state is made here, so that too large an array is refused before the system would kill
    the process for filling it.
    """
    count, size = math.prod(shape) if isinstance(shape, tuple) else shape, np.dtype(dtype).itemsize
    _checks.fits_in_memory(count, size)
    padded = np.zeros(count * size + _CACHE_LINE, np.uint8)
    start = -padded.ctypes.data % _CACHE_LINE
    return padded[start : start + count * size].view(dtype).reshape(shape)


def records(
    shape: int | tuple[int, ...], real: DTypeLike = np.float64, **initial: float
) -> Records:
    """Return an array of records with named fields, as in ``state[0].gain``, even in a kernel."""
    assert not initial.keys() & dir(np.record), "a method, such as sum, would hide that field"
    array = zeros(shape, _record_type(tuple(initial), np.dtype(real)))
    for name, value in initial.items():
        if value:
            array[name] = value
    return array


@functools.cache
def _record_type(names: tuple[str, ...], real: np.dtype[Any]) -> np.dtype[np.void]:
    """Return a dtype like ``np.record``'s, whose fields interpreted code reaches much faster."""

    def field(name: str) -> property:
        def assign(record: np.void, value: float) -> None:
            record[name] = value

        return property(operator.itemgetter(name), assign)

    members = {name: field(name) for name in names} | {"__slots__": ()}
    record = type(" ".join(("Record", *names)), (np.void,), members)
    return np.dtype((globals().setdefault(record.__name__, record), [(n, real) for n in names]))


def __getattr__(name: str) -> type:
    """Let pickle find a record's class, whose name lists its fields."""
    if not name.startswith("Record "):
        raise AttributeError(name)
    return _record_type(tuple(name.split()[1:]), np.dtype(np.float64)).type


def export(parts: Parts) -> Arrays:
    """Return the live arrays of ``parts``, under dotted names."""
    arrays = {}
    for name, part in parts.items():
        if _is_plain(part):
            arrays[name] = part
        else:
            inner = part.export() if hasattr(part, "export") else export(fields(part))
            arrays |= {f"{name}.{key}": array for key, array in inner.items()}
    return arrays


def snapshot(parts: Parts) -> Arrays:
    return {name: array.copy() for name, array in export(parts).items()}


def restore(parts: Parts, arrays: Arrays, path: str = "") -> None:
    """Copy what `export` returned into ``parts``, which were built with the same settings."""
    for name, part in parts.items():
        if _is_plain(part):
            fill(part, arrays, name, path)
        elif hasattr(part, "restore"):
            part.restore(under(name, arrays))
        else:
            restore(fields(part), under(name, arrays), f"{path}{name}.")
            if hasattr(part, "check"):
                part.check()


def under(name: str, arrays: Arrays) -> Arrays:
    """Return the arrays of one part, without its name."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


@contextlib.contextmanager
def all_or_nothing(parts: Parts) -> Iterator[None]:
    """Put the state of ``parts`` back if the block fails. It costs a copy of that state."""
    saved = snapshot(parts)
    with uninterrupted():
        try:
            yield
        except BaseException:
            restore(parts, saved)
            raise


def carry(old: tuple[Any, ...], new: tuple[Any, ...], **places: Integers) -> None:
    """Copy a named tuple's state into a larger, fresh one. This is how state grows.

    ``places`` gives, for the name of an axis, the new position of each old entry. Along any other
    axis the entries stay where they were. The caller installs ``new`` once this has returned, so
    a failure changes nothing.
    """
    for name, saved in _marks(type(old)).items():
        source, target = getattr(old, name), getattr(new, name)
        if not isinstance(source, np.ndarray):
            carry(source, target, **places)
        elif source.size and places.keys() & set(saved.axes):
            axes = zip(saved.axes, source.shape, strict=False)
            target[np.ix_(*(places.get(axis, np.arange(n)) for axis, n in axes))] = source
        else:  # memory that is never written to costs nothing
            corner = target[tuple(map(slice, source.shape))]
            np.copyto(corner, source, where=corner != source)


def fields(part: Records | tuple[Any, ...] | None) -> dict[str, Any]:
    """Return the fields of an array of records, or those of a named tuple that are state."""
    if isinstance(part, np.ndarray):
        return {name: part[name] for name in part.dtype.names or ()}
    return {} if part is None else {name: getattr(part, name) for name in _marks(type(part))}


@functools.cache
def _marks(kind: type) -> dict[str, Saved]:
    hints = typing.get_type_hints(kind, include_extras=True).items()
    marked = ((name, mark) for name, hint in hints for mark in getattr(hint, "__metadata__", ()))
    return {name: mark for name, mark in marked if isinstance(mark, Saved)}


def _is_plain(part: object) -> bool:
    return isinstance(part, np.ndarray) and not part.dtype.names


def fill(target: NDArray[Any], arrays: Arrays, name: str, path: str = "") -> None:
    """Copy one saved array into its place, or say how it differs from what belongs there."""
    if name not in arrays:
        raise ValueError(f"the array {path + name!r} is missing")
    source = arrays[name]
    if source.shape != target.shape or source.dtype != target.dtype:
        raise ValueError(
            f"the array {path + name!r} should be {target.dtype} of shape {target.shape}, "
            f"but is {source.dtype} of shape {source.shape}"
        )
    target[...] = source
