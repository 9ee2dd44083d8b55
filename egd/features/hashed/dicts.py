"""The entries of plain dicts.

A Python loop over a dict costs several times the step that follows. So a kernel reads a dict of
the commonest types itself, through CPython's stable C API, and leaves any other to `RowValues`.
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
from egd.features.hashed.entries import NUMBER, SLACK, Bytes, Entries, compiled, hash_row

ExternalFunction: Any = types.ExternalFunction
voidptr = types.voidptr
_next_item = ExternalFunction("PyDict_Next", int32(voidptr, voidptr, voidptr, voidptr))
_dict_item = ExternalFunction("PyDict_GetItemWithError", intp(voidptr, voidptr))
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

# How the last row that the kernel looked at turned out.
USUAL, NEWS, UNREAD, NO_ROOM = range(4)

# The kernel's array holds the next row of a list, what the C functions write, and the types
# that it can read. No Python code runs in reading those.
NEXT, _POSITION, _KEY, _VALUE, _SIZE, _TYPE = range(6)
_STRING, _DICT, _LIST, _TUPLE, _NONE, _FLOAT, _BOOLEAN = range(6, 13)
_TYPES = str, dict, list, tuple, type(None), float, bool, int, np.float64, np.float32, np.int64
_TYPE_OFFSET = object.__basicsize__ - np.intp().nbytes  # of ob_type, which is in the stable ABI
_WHOLE = 2.0**53  # below this, a float is an integer exactly if it looks like one
_DIGITS = 20  # bytes, at most, of such an integer
_EQUALS, _MINUS, _ZERO = b"=-0"


def known_types() -> Integers:
    """Return the kernel's array. Without a GIL another thread could change a dict as it is read."""
    known = np.array([0] * _STRING + [*map(id, _TYPES)], np.intp)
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

    ``flags`` is the address of a schema's. Return how the last item turned out. It stops at one
    that it cannot read, or, if the schema ``learns``, that has `NEWS` for it.
    """
    outcome = USUAL
    for t in range(start, stop):
        outcome = _read_dict(entries, known, _list_item(rows, t), t + shift, flags, n_expected)
        if outcome >= (NEWS if learns else UNREAD):
            _clear_error()
            return outcome
        known[NEXT] = t + 1
    return outcome


if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    compiled[read_dicts] = lambda *_: UNREAD  # only compiled code can call C


@inlined
def _read_dict(
    entries: Entries, known: Integers, row: int, t: int, flags_of: int, n_expected: int
) -> int:
    if _type_of(row, known) != known[_DICT]:
        return UNREAD
    table, text, size = entries.table, entries.text, known[_SIZE:]
    n, end, known[_POSITION] = entries.starts[t, 0], entries.starts[t, 1], 0
    crowded, news = _dict_size(flags_of) >= schema.CROWD, False
    while _next_item(row, known[_POSITION:].ctypes, known[_KEY:].ctypes, known[_VALUE:].ctypes):
        key, value = known[_KEY], known[_VALUE]
        key_text = _utf8(key, size.ctypes) if _type_of(key, known) == known[_STRING] else 0
        key_start, key_stop, held = end, end + size[0], _type_of(value, known)
        if not key_text or size[0] > kinds.LONGEST_KEY:
            return UNREAD
        if n >= len(table) or key_stop + SLACK > len(text):
            return NO_ROOM
        found = _dict_item(flags_of, key)
        flags = _as_integer(found) if found else 0
        _copy(text[end:].ctypes, key_text, size[0])
        first, listed, coded = n, False, flags & schema.CODES != 0
        number = math.inf if held == known[_STRING] else _number(value, held, known)
        if number != number or not (coded or math.isinf(number)):
            kind = kinds.TOKEN if flags & (schema.SPARSE | NUMBER) == schema.SPARSE else NUMBER
            entry, count, n, end = table[at(first)], 0, n + 1, key_stop
            entry.value, entry.kind, entry.start, entry.stop = number, kind, key_start, key_stop
            kind = kind if number == number else 0
        else:
            listed, count = held == known[_LIST] or held == known[_TUPLE], 1
            if listed:
                count = _list_size(value) if held == known[_LIST] else _tuple_size(value)
            kind = kinds.TOKEN if listed else kinds.CATEGORY if coded else kinds.TEXT
        special = flags & (schema.SENTENCES | schema.FILLED) and kind != NUMBER
        if special or count * size[0] > kinds.MOST_KEY_BYTES:
            return UNREAD
        for k in range(count):
            item = value
            if listed:
                item = _list_item(value, k) if held == known[_LIST] else _tuple_item(value, k)
            item_type, size[0] = _type_of(item, known), _DIGITS
            word = _utf8(item, size.ctypes) if item_type == known[_STRING] else 0
            spelled = not word and coded and item_type != known[_BOOLEAN]
            number = _number(item, item_type, known) if spelled else math.inf
            if not (word or (abs(number) < _WHOLE and number == np.floor(number))):
                return UNREAD
            start, place = end, end + key_stop - key_start + 1
            if n >= len(table) or place + size[0] + SLACK > len(text):
                return NO_ROOM
            if k:
                _copy(text[start:].ctypes, key_text, key_stop - key_start)
            if word:
                _copy(text[place:].ctypes, word, size[0])
            text[at(place - 1)] = _EQUALS
            end = place + size[0] if word else _write_digits(text, place, int(number))
            entry, n = table[at(n)], n + 1
            entry.value, entry.kind, entry.start, entry.stop = 1.0, kind, start, end
        for k in range(first, n):
            table[at(k)].key_start, table[at(k)].key_stop = key_start, key_stop
        n_expected -= flags & schema.EXPECTED != 0
        if not flags & (kind if kind and n > first else schema.KNOWN):
            if flags & schema.KINDS:
                return UNREAD  # it has changed its form
            news |= not (crowded and kind <= NUMBER and not flags)
    entries.starts[t + 1, 0], entries.starts[t + 1, 1] = n, end
    hash_row(entries, t)
    return UNREAD if n_expected > 0 else NEWS if news else USUAL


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
