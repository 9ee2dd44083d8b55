"""The entries of plain dicts.

A Python loop over a dict costs several times the step that follows. So a kernel reads the
commonest types of value itself, through CPython's stable C API, and leaves the rest to `RowValues`.
"""

import math
import sysconfig
from typing import Any

import numba
import numpy as np
from numba import float64, int32, intp, types, void

from egd._intrinsics import at
from egd._jit import inlined
from egd._types import Integers
from egd.features.hashed import entries as kinds
from egd.features.hashed import schema
from egd.features.hashed.entries import NUMBER, SLACK, Bytes, Entries, compiled, hash_entries

ExternalFunction: Any = types.ExternalFunction
voidptr = types.voidptr
_next_item = ExternalFunction("PyDict_Next", int32(voidptr, voidptr, voidptr, voidptr))
_dict_item = ExternalFunction("PyDict_GetItemWithError", intp(voidptr, voidptr))
_set_item = ExternalFunction("PyDict_SetItem", int32(voidptr, voidptr, voidptr))
_clear_dict = ExternalFunction("PyDict_Clear", void(voidptr))
_dict_size = ExternalFunction("PyDict_Size", intp(voidptr))
_list_size = ExternalFunction("PyList_Size", intp(voidptr))
_list_item = ExternalFunction("PyList_GetItem", intp(voidptr, intp))
_tuple_size = ExternalFunction("PyTuple_Size", intp(voidptr))
_tuple_item = ExternalFunction("PyTuple_GetItem", intp(voidptr, intp))
_utf8 = ExternalFunction("PyUnicode_AsUTF8AndSize", intp(voidptr, voidptr))
_as_float = ExternalFunction("PyFloat_AsDouble", float64(voidptr))
_as_integer = ExternalFunction("PyLong_AsSsize_t", intp(voidptr))
_raised = ExternalFunction("PyErr_Occurred", intp())
_clear_error = ExternalFunction("PyErr_Clear", void())
_copy = ExternalFunction("memcpy", voidptr(voidptr, voidptr, intp))

# How the last row that the kernel looked at turned out. The first two may be added together.
NEWS, PARTLY_READ, UNREAD, NO_ROOM = 1, 2, 4, 5

# The kernel's array holds the next row of a list, the dict in which it leaves values for Python,
# what the C functions write, and the types that it can read. No Python code runs in reading those.
NEXT, _LEFT, _POSITION, _KEY, _VALUE, _SIZE, _TYPE = range(7)
_STRING, _DICT, _LIST, _TUPLE, _NONE, _FLOAT, _BOOLEAN = range(7, 14)
_ODD, _FULL = -1, -2  # in place of a value's kind
_TYPES = str, dict, list, tuple, type(None), float, bool, int, np.float64, np.float32, np.int64
_TYPE_OFFSET = object.__basicsize__ - np.intp().nbytes  # of ob_type, which is in the stable ABI
_WHOLE = 2.0**53  # below this, a float is an integer exactly if it looks like one
_DIGITS = 20  # bytes, at most, of such an integer
_EQUALS, _MINUS, _ZERO = b"=-0"


def known_types(left: dict[str, object]) -> Integers:
    """Return the kernel's array. Without a GIL another thread could change a dict as it is read."""
    known = np.array([0] * _STRING + [*map(id, _TYPES)], np.intp)
    known[_LEFT] = id(left)
    known[_DICT] *= not sysconfig.get_config_var("Py_GIL_DISABLED")
    return known


def read_dicts(
    entries: Entries,
    known: Integers,
    rows: int,
    start: int,
    stop: int,
    shift: int,
    flags: int,
    n_expected: int,
    learns: bool,
) -> int:
    """Write each item ``t`` of the list at the address ``rows`` to the row ``t + shift``.

    ``flags`` is the address of a schema's. It stops at an item that Python must finish, and returns
    how the last turned out. If the schema ``learns``, a value with `NEWS` for it is left to Python.
    """
    outcome, starts = 0, entries.starts
    _clear_dict(known[_LEFT])
    for t in range(start + shift, stop + shift):
        row, outcome, lacking = _list_item(rows, t - shift), 0, n_expected
        if _type_of(row, known) != known[_DICT]:
            return UNREAD
        n, end, known[_POSITION] = starts[t, 0], starts[t, 1], 0
        while _next_item(row, known[_POSITION:].ctypes, known[_KEY:].ctypes, known[_VALUE:].ctypes):
            key, size = known[_KEY], known[_SIZE:]
            key_text = _utf8(key, size.ctypes) if _type_of(key, known) == known[_STRING] else 0
            if not key_text or size[0] > kinds.LONGEST_KEY:
                _clear_error()
                return UNREAD
            found = _dict_item(flags, key)
            own = _as_integer(found) if found else 0
            kind, after, filled = _read_value(entries, known, key_text, own, n, end)
            if kind == _FULL:
                return NO_ROOM
            is_news = not own & (kind if kind else schema.KNOWN)
            if is_news and not own and kind <= NUMBER:
                is_news = _dict_size(flags) < schema.CROWD
            if kind == _ODD or (is_news and (learns or own & schema.KINDS)):
                _clear_error()
                _set_item(known[_LEFT], key, known[_VALUE])
                outcome |= PARTLY_READ
            else:
                n, end, outcome = after, filled, outcome | NEWS * is_news
            lacking -= own & schema.EXPECTED != 0
        starts[t + 1, 0], starts[t + 1, 1] = n, end
        hash_entries(entries, starts[t, 0], n)
        if lacking > 0 or outcome & PARTLY_READ:
            return outcome | PARTLY_READ
        known[NEXT] = t - shift + 1
    return outcome


if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    compiled[read_dicts] = lambda *_: UNREAD  # only compiled code can call C


@inlined
def _read_value(
    entries: Entries, known: Integers, key_text: int, flags: int, n: int, end: int
) -> tuple[int, int, int]:
    """Write entries from ``n`` on, and text from ``end``. Return their kind, and both new ends."""
    table, text, value, size = entries.table, entries.text, known[_VALUE], known[_SIZE:]
    key_start, key_size, held = end, size[0], _type_of(value, known)
    if n >= len(table) or end + key_size + SLACK > len(text):
        return _FULL, n, end
    _copy(text[end:].ctypes, key_text, key_size)
    number = math.inf if held == known[_STRING] else _number(value, held, known)
    coded, listed = flags & schema.CODES != 0, held == known[_LIST] or held == known[_TUPLE]
    if (abs(number) < math.inf and not coded) or (number != number and not flags & schema.FILLED):
        kind = kinds.TOKEN if flags & (schema.SPARSE | NUMBER) == schema.SPARSE else NUMBER
        entry = table[at(n)]
        entry.value, entry.kind, entry.start, entry.stop = number, kind, end, end + key_size
        entry.key_start, entry.key_stop = end, end + key_size
        return kind if number == number else 0, n + 1, end + key_size
    count, kind = 1, kinds.TOKEN if listed else kinds.CATEGORY if coded else kinds.TEXT
    if listed:
        count = _list_size(value) if held == known[_LIST] else _tuple_size(value)
    if flags & (schema.SENTENCES | schema.FILLED) or count * key_size > kinds.MOST_KEY_BYTES:
        return _ODD, n, end
    for k in range(count):
        item = value
        if listed:
            item = _list_item(value, k) if held == known[_LIST] else _tuple_item(value, k)
        item_type, size[0] = _type_of(item, known), _DIGITS
        word = _utf8(item, size.ctypes) if item_type == known[_STRING] else 0
        spelled = not word and coded and item_type != known[_BOOLEAN]
        number = _number(item, item_type, known) if spelled else math.inf
        if not (word or (abs(number) < _WHOLE and number == np.floor(number))):
            return _ODD, n, end
        start, place = end, end + key_size + 1
        if n >= len(table) or place + size[0] + SLACK > len(text):
            return _FULL, n, end
        if k:
            _copy(text[start:].ctypes, key_text, key_size)
        if word:
            _copy(text[place:].ctypes, word, size[0])
        text[at(place - 1)] = _EQUALS
        end = place + size[0] if word else _write_digits(text, place, int(number))
        entry, n = table[at(n)], n + 1
        entry.value, entry.kind, entry.start, entry.stop = 1.0, kind, start, end
        entry.key_start, entry.key_stop = key_start, key_start + key_size
    return kind if count else 0, n, end


@inlined
def _type_of(address: int, known: Integers) -> int:
    _copy(known[_TYPE:].ctypes, address + _TYPE_OFFSET, known.itemsize)
    return known[_TYPE]


@inlined
def _number(address: int, held: int, known: Integers) -> float:
    """Return a finite number, NaN for a gap, or infinity for anything else."""
    for k in range(_FLOAT, len(known)):
        if held == known[k]:
            number = _as_float(address)
            return math.inf if number == -1.0 and _raised() else number
    return math.nan if held == known[_NONE] else math.inf


@inlined
def _write_digits(text: Bytes, start: int, number: int) -> int:
    """Write an integer as Python does, and return where it ends."""
    text[start] = _MINUS
    end, rest = start + (number < 0) + 1, abs(number)
    while rest >= 10:
        end, rest = end + 1, rest // 10
    rest = abs(number)
    for place in range(end - 1, start + (number < 0) - 1, -1):
        text[place], rest = _ZERO + rest % 10, rest // 10
    return end
