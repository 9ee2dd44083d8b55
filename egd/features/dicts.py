"""The words of plain dicts.

A Python loop over a dict costs several times the step that follows. So a kernel reads a dict of
the commonest types itself, through CPython's stable C API, and leaves any other to `RowWords`.
"""

import math
import sysconfig
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, int32, intp, types, void

from egd._jit import bind, kernel
from egd._compile.parcel import Parcel, opened
from egd.features.words import (
    CATEGORY,
    GROUP,
    KEY,
    NUMBER,
    SEPARATOR,
    TEXT,
    TOKEN,
    is_whole,
    write_digits,
)

ExternalFunction: Any = types.ExternalFunction
voidptr = types.voidptr
_next_item = ExternalFunction("PyDict_Next", int32(voidptr, voidptr, voidptr, voidptr))
_contains = ExternalFunction("PySet_Contains", int32(voidptr, voidptr))
_list_size = ExternalFunction("PyList_Size", intp(voidptr))
_list_item = ExternalFunction("PyList_GetItem", intp(voidptr, intp))
_tuple_size = ExternalFunction("PyTuple_Size", intp(voidptr))
_tuple_item = ExternalFunction("PyTuple_GetItem", intp(voidptr, intp))
_utf8 = ExternalFunction("PyUnicode_AsUTF8AndSize", intp(voidptr, voidptr))
_as_float = ExternalFunction("PyFloat_AsDouble", float64(voidptr))
_raised = ExternalFunction("PyErr_Occurred", intp())
_clear_error = ExternalFunction("PyErr_Clear", void())
_copy = ExternalFunction("memcpy", voidptr(voidptr, voidptr, intp))

_EQUALS = ord("=")
_TYPE_OFFSET = object.__basicsize__ - np.intp().nbytes  # of ob_type, which is in the stable ABI
_NUMBERS = np.array([*map(id, (float, int, bool, np.float64, np.float32, np.int64))])


class Types(NamedTuple):
    """The addresses of what the kernel can read. No Python code runs in reading these types."""

    outputs: np.ndarray  # for the C functions to write to
    string: int = id(str)
    dict: int = id(dict)
    list: int = id(list)
    tuple: int = id(tuple)
    none: int = id(type(None))
    boolean: int = id(bool)
    numbers: np.ndarray = _NUMBERS

    @classmethod
    def of(cls) -> "Types":
        return cls(np.zeros((5, 1), np.intp))


def dict_reader(work: Parcel) -> Callable[[Parcel, int, int, int], int]:
    """Return the kernel, unless there is no GIL to keep other threads from changing a dict."""
    if numba.config.DISABLE_JIT or sysconfig.get_config_var("Py_GIL_DISABLED"):  # type: ignore[attr-defined]
        return lambda work, address, codes, start: start
    return bind(_read_dicts, work, 0, 0, 0)


@kernel
def _type_of(address: int, known: Types) -> int:
    kind = known.outputs[4]
    _copy(kind.ctypes, address + _TYPE_OFFSET, kind.itemsize)
    return kind[0]


@kernel
def _number(address: int, kind: int, known: Types) -> float:
    """Return a finite number, NaN for a gap, or infinity for anything else."""
    numeric = False
    for k in range(len(known.numbers)):
        numeric |= kind == known.numbers[k]
    if not numeric:
        return math.nan if kind == known.none else math.inf
    number = _as_float(address)
    return math.inf if number == -1.0 and _raised() else number


def _read_dicts(work: Parcel, address: int, codes: int, start: int) -> int:
    """Write rows from ``start`` on, from the list at ``address``. That of ``codes`` may be 0.

    Return the first row that is left: its words do not fit, or something in it is unusual or wrong.
    """
    own = opened(work)
    for t in range(start, len(own.rows) - 1):
        row = _list_item(address, t)
        if _type_of(row, own.types) != own.types.dict or not _read_dict(own, row, codes, t):
            _clear_error()
            return t
    return len(own.rows) - 1


@kernel
def _read_dict(own: Any, address: int, codes: int, t: int) -> bool:
    words, known, text = own.words, own.types, own.words.text
    position, key, value = known.outputs[0], known.outputs[1], known.outputs[2]
    size = known.outputs[3]
    words.cut(own.rows[t])
    n, end, position[0] = own.rows[t], words.tail[0].cursor, 0
    while _next_item(address, position.ctypes, key.ctypes, value.ctypes):
        key_text = _utf8(key[0], size.ctypes) if _type_of(key[0], known) == known.string else 0
        key_size, kind = size[0], _type_of(value[0], known)
        if not key_text or n >= len(words.tags) or end + key_size + 4 > len(text):
            return False
        coded = codes != 0 and _contains(codes, key[0]) == 1
        listed, count, item = kind == known.list or kind == known.tuple, 1, value[0]
        if listed:
            count = _list_size(value[0]) if kind == known.list else _tuple_size(value[0])
        number = math.inf if kind == known.string else _number(value[0], kind, known)
        alone = number != number or not (coded or math.isinf(number))
        _copy(text[end:].ctypes, key_text, key_size)
        text[end + key_size], words.values[n] = SEPARATOR, number if alone else 1.0
        words.tags[n] = NUMBER if alone else GROUP if listed else KEY
        n, end = n + 1, end + key_size + 1
        words.bounds[n] = end
        for k in range(0 if alone else count):
            if listed:
                item = _list_item(value[0], k) if kind == known.list else _tuple_item(value[0], k)
            item_kind, size[0] = _type_of(item, known), 20
            word = _utf8(item, size.ctypes) if item_kind == known.string else 0
            spelled = not word and coded and item_kind != known.boolean
            number = _number(item, item_kind, known) if spelled else math.inf
            room = n < len(words.tags) and end + key_size + size[0] + 5 <= len(text)
            if not (room and (word or is_whole(number))):
                return False
            _copy(text[end:].ctypes, key_text, key_size)
            text[end + key_size] = _EQUALS
            end += key_size + 1
            if word:
                _copy(text[end:].ctypes, word, size[0])
            end = end + size[0] if word else write_digits(text, end, int(number))
            text[end], words.values[n] = SEPARATOR, 1.0
            words.tags[n] = TOKEN if listed else CATEGORY if coded else TEXT
            n, end = n + 1, end + 1
            words.bounds[n] = end
    words.tail[0].written, words.tail[0].cursor, own.rows[t + 1] = n, end, n
    return words.seal()
