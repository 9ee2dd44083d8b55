"""One row of named values, hashed.

A Python loop over a dict costs several times the step that follows. So a kernel reads a dict of
the commonest types itself, through CPython's stable C API, and leaves any other to `add_items`.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, int32, intp, types, void

from egd._compile.jit import bind
from egd._compile.parcel import Parcel, opened
from egd._features.arrays import is_pandas
from egd._features.entries import Pairs, add_items, add_products, hash_list
from egd._features.murmur import hash_names, sort_row
from egd._features.rows import RowBuffer

ExternalFunction: Any = types.ExternalFunction
voidptr = types.voidptr
_next_item = ExternalFunction("PyDict_Next", int32(voidptr, voidptr, voidptr, voidptr))
_type_of = ExternalFunction("PyObject_Type", intp(voidptr))
_release = ExternalFunction("Py_DecRef", void(voidptr))
_list_size = ExternalFunction("PyList_Size", intp(voidptr))
_list_item = ExternalFunction("PyList_GetItem", intp(voidptr, intp))
_utf8 = ExternalFunction("PyUnicode_AsUTF8AndSize", intp(voidptr, voidptr))
_as_float = ExternalFunction("PyFloat_AsDouble", float64(voidptr))
_raised = ExternalFunction("PyErr_Occurred", intp())
_clear_error = ExternalFunction("PyErr_Clear", void())
_copy = ExternalFunction("memcpy", intp(voidptr, voidptr, intp))

_SEPARATOR, _EQUALS = 0xFF, ord("=")  # no UTF-8 holds the first


class Kinds(NamedTuple):
    """The addresses of what the kernel can read. No Python code runs in reading these types."""

    string: int = id(str)
    list: int = id(list)
    none: int = id(type(None))
    numbers: np.ndarray = np.array([*map(id, (float, int, bool, np.float64, np.float32, np.int64))])


class Scratch(NamedTuple):
    size: int
    row: RowBuffer
    text: np.ndarray
    outputs: np.ndarray  # for the C functions to write to
    kinds: Kinds


class RowHasher:
    """Hashes one row after another into ``row``, unsorted."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._make_room(64, 2048)

    def hash(self, x: Any, name: str, pairs: Pairs) -> int:
        """Read one mapping, and return the number of its entries."""
        length = _dict_hasher()(self._parcel, id(x)) if type(x) is dict else -1
        if length >= 0 and not pairs:
            return length
        names: list[str] = []
        values: list[float] = []
        if length < 0:
            length = 0
            add_items(items_of(x, name), names, values, name)
        if pairs:
            add_products(x.items(), pairs, names, values, name)
        old, stop, text = self.row, length + len(names), sum(map(len, names)) + len(names)
        if stop > len(old.indices) or 4 * text > self._bytes:  # also for the next such row
            self._make_room(max(len(old.indices), 2 * stop), max(self._bytes, 8 * text))
            self.row.indices[:length] = old.indices[:length]
            self.row.values[:length] = old.values[:length]
        self.row.length[0], self.row.values[length:stop] = stop, values
        hash_list(names, self.size, self.row.indices[length:stop])
        return stop

    def sort(self, out: RowBuffer) -> None:
        self._sort(self._parcel, out)

    @functools.cached_property
    def _sort(self) -> Callable[..., None]:
        return bind(_sort_into, self._parcel, self.row)

    def _make_room(self, entries: int, text: int) -> None:
        row = RowBuffer.of(entries)
        parcel = _parcel_of(self.size, row, text)
        self._parcel, self.row, self._bytes = parcel, row, text


def _parcel_of(size: int, row: RowBuffer, text: int) -> Parcel:
    return Parcel.of(
        Scratch(size, row, np.empty(text, np.uint8), np.zeros((4, 1), np.intp), Kinds())
    )


def items_of(x: Any, name: str) -> Iterable[tuple[Any, Any]]:
    if isinstance(x, Mapping) or (is_pandas(x) and x.ndim == 1):
        return x.items()
    raise TypeError(f"{name} must be one mapping from names to values, got a {type(x).__name__}")


@functools.cache
def _dict_hasher() -> Callable[..., int]:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return lambda *_: -1
    return bind(_hash_dict, _parcel_of(1, RowBuffer.of(0), 0), 0)


def _sort_into(scratch: Parcel, out: RowBuffer) -> None:
    own = opened(scratch)
    out.length[0] = sort_row(own.row, own.size, out.indices, out.values)


def _hash_dict(scratch: Parcel, address: int) -> int:
    """Hash the dict at ``address`` into the row, holding the GIL. Return the number of entries.

    That is -1 if they do not fit, or if anything in the dict is unusual or wrong.
    """
    table_size, row, text, outputs, kinds = opened(scratch)
    position, key, value, size = outputs[0], outputs[1], outputs[2], outputs[3]
    length = end = position[0] = 0
    while _next_item(address, position.ctypes, key.ctypes, value.ctypes):
        key_type, kind = _type_of(key[0]), _type_of(value[0])
        _release(key_type)
        _release(kind)
        key_text = _utf8(key[0], size.ctypes) if key_type == kinds.string else 0
        key_size, number, numeric = size[0], 1.0, False
        for k in range(len(kinds.numbers)):
            numeric |= kind == kinds.numbers[k]
        if numeric and key_text:
            number = _as_float(value[0])
        if not key_text or math.isinf(number) or (number == -1.0 and _raised()):
            _clear_error()
            return -1
        if kind == kinds.none or number != number:
            continue
        for k in range(_list_size(value[0]) if kind == kinds.list else 1):
            word = _list_item(value[0], k) if kind == kinds.list else value[0]
            word_type = _type_of(word)
            _release(word_type)
            size[0] = 0
            word_text = _utf8(word, size.ctypes) if word_type == kinds.string else 0
            room = length < len(row.values) and end + key_size + size[0] + 5 <= len(text)
            if not (room and (numeric or word_text)):
                _clear_error()
                return -1
            _copy(text[end:].ctypes, key_text, key_size)
            end += key_size
            if not numeric:
                text[end] = _EQUALS
                _copy(text[end + 1 :].ctypes, word_text, size[0])
                end += 1 + size[0]
            text[end], row.values[length] = _SEPARATOR, number
            length, end = length + 1, end + 1
    hash_names(text[: end + 3], _SEPARATOR, table_size, row.indices[:length])
    row.length[0] = length
    return length
