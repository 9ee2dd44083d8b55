"""Observations kept for a step, although an environment may overwrite the object it returned."""

import copy
import enum
import io
import pickle
from collections.abc import MutableSequence
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

Observation: TypeAlias = Any  # whatever an environment shows, and the learner's features read

_CONSTANT = (int, float, np.number, np.bool_, str, bytes, enum.Enum, type(None))


def kept(observation: Observation) -> Observation:
    """Return a copy of an array or a container, and a `Watched` for another mutable object."""
    kind = type(observation)
    if kind is np.ndarray or isinstance(observation, _CONSTANT):
        return _copied(observation)
    if kind is tuple or kind is list:
        return kind(map(_copied, observation))
    if kind is dict:
        return {key: _copied(part) for key, part in observation.items()}
    if kind is memoryview:
        return np.array(observation)
    if isinstance(observation, MutableSequence | tuple | dict) or hasattr(observation, "__array__"):
        return copy.deepcopy(observation)
    return Watched(observation)


def _copied(part: Observation) -> Observation:
    if type(part) is np.ndarray and not part.dtype.hasobject:
        return part.copy()
    return part if isinstance(part, _CONSTANT) else copy.deepcopy(part)


class Watched:
    """An object and its contents. A copy will not always do: features may know it by identity."""

    def __init__(self, original: Observation) -> None:
        self.original = original
        self._code: dict[int, object] = {}
        self._contents = self._pickled()

    def as_it_was(self) -> Observation:
        """Return the object itself, unless it has changed."""
        if self._contents is None or self._pickled() == self._contents:
            return self.original
        unpickler = _Unpickler(io.BytesIO(self._contents))
        unpickler.code = self._code
        return unpickler.load()

    def _pickled(self) -> bytes | None:
        pickler = _Pickler(file := io.BytesIO())
        pickler.code = self._code
        try:
            pickler.dump(self.original)
        except Exception:  # it holds a lock or a file, and can only be taken as it is
            return None
        return file.getvalue()


class _Pickler(pickle.Pickler):
    """Refers to classes and functions by their address, so that local ones can be pickled."""

    code: dict[int, object]

    def persistent_id(self, value: object) -> int | None:
        is_code = isinstance(value, type | FunctionType | ModuleType)
        return id(self.code.setdefault(id(value), value)) if is_code else None


class _Unpickler(pickle.Unpickler):
    code: dict[int, object]

    def persistent_load(self, address: int) -> object:
        return self.code[address]
