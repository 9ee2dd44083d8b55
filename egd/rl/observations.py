"""Observations kept for a step, although an environment may overwrite the object it returned."""

import copy
import enum
import io
import pickle
from collections.abc import MutableSequence
from types import FunctionType, ModuleType

import numpy as np

from egd.rl.protocols import Observation

_CONSTANT = (int, float, np.number, np.bool_, str, bytes, enum.Enum, type(None))


def kept(observation: Observation) -> Observation:
    """Return a copy of an array or a container, and a `Snapshot` of another mutable object."""
    kind = type(observation)
    if kind is np.ndarray and not observation.dtype.hasobject:
        return observation.copy()
    if isinstance(observation, _CONSTANT):
        return observation
    if kind is tuple or kind is list:
        return kind(map(_copied, observation))
    if kind is dict:
        return {key: _copied(part) for key, part in observation.items()}
    if kind is memoryview:
        return np.array(observation)
    if isinstance(observation, MutableSequence | tuple | dict) or hasattr(observation, "__array__"):
        return copy.deepcopy(observation)
    return Snapshot(observation)


def _copied(part: Observation) -> Observation:
    if isinstance(part, _CONSTANT):
        return part
    is_plain = type(part) is np.ndarray and not part.dtype.hasobject
    return part.copy() if is_plain else copy.deepcopy(part)


class Snapshot:
    """An object and its contents. A copy will not always do: features may know it by identity."""

    def __init__(self, original: Observation) -> None:
        self.original = original
        self._shared: dict[int, object] = {}
        self._contents = self._pickled()

    def as_it_was(self) -> Observation:
        """Return the object itself, unless it has changed."""
        if self._contents is None or self._pickled() == self._contents:
            return self.original
        unpickler = _Unpickler(io.BytesIO(self._contents))
        unpickler.shared = self._shared
        return unpickler.load()

    def _pickled(self) -> bytes | None:
        pickler = _Pickler(file := io.BytesIO())
        pickler.shared = self._shared
        try:
            pickler.dump(self.original)
        except Exception:  # it holds a lock or a file, and can only be taken as it is
            return None
        return file.getvalue()


class _Pickler(pickle.Pickler):
    """Refers to classes and functions by their address, so that local ones can be pickled."""

    shared: dict[int, object]

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, type | FunctionType | ModuleType):
            return None
        self.shared[id(value)] = value
        return id(value)


class _Unpickler(pickle.Unpickler):
    shared: dict[int, object]

    def persistent_load(self, address: int) -> object:
        return self.shared[address]
