"""Named values as kernels see them: rows of entries, each with a name, a key and a value."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from egd import _checks
from egd._intrinsics import at
from egd._jit import bind, inlined, kernel
from egd._types import Floats, Integers, Records

Bytes = NDArray[np.uint8]

# The kinds of entry. Each is a bit, so that a key's flags can list those that it has had.
NUMBER = 1  # named by its key. With the value NaN it is a gap, under a key of any kind
DATE = 2  # likewise, for a date's trend
ELEMENT = 4  # one number of a vector
TEXT = 8  # a string
CATEGORY = 16  # a code
TOKEN = 32  # one of several things under a key
INDICATOR = 64  # says that a number is missing, and is no factor of a product
KEY = 0  # no entry: it names the key of those that follow, while they are written
NUMERIC, WORDY = NUMBER | DATE | ELEMENT, TEXT | CATEGORY | TOKEN

LONGEST_KEY = 1024  # bytes
MOST_KEY_BYTES = 2**26  # in the names of one value's features, each of which repeats the key
SLACK = 8  # bytes of text that kernels may touch beyond what they write

# The name is the hash of text[start:stop], as "town=Cork", and the key that of "town".
_FIELDS = "value", "name", "key", "start", "stop", "key_start", "key_stop", "kind"
ENTRY = np.dtype((np.record, [*zip(_FIELDS, ["f8", "u4", "u4", *["i4"] * 4, "i8"], strict=True)]))

# Numba widens each result to 64 bits, so each is cut back.
_u32 = np.uint32
_C1, _C2, _C3, _F1, _F2 = map(_u32, (0xCC9E2D51, 0x1B873593, 0xE6546B64, 0x85EBCA6B, 0xC2B2AE35))
_5, _8, _13, _15, _16, _17, _19 = map(_u32, (5, 8, 13, 15, 16, 17, 19))
_NO_UTF8 = 0xFF  # a byte that no text holds


class _Compiled(dict[Callable[..., Any], Callable[..., Any]]):
    """Kernels, each bound by the arguments of its first call: `bind` is too slow for each row."""

    def __missing__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: self.setdefault(function, bind(function, *arguments))(*arguments)


compiled = _Compiled()


class Entries(NamedTuple):
    """Rows of entries. Writing a row drops those after it.

    A kernel that writes rows returns how many it has finished, and stops if the next does not fit.
    """

    table: Records
    text: Bytes  # UTF-8
    starts: Integers  # for each row: its first entry, and the first byte that it may write

    @classmethod
    def empty(cls, entries: int = 128, size: int = 2048, rows: int = 4) -> "Entries":
        _checks.fits_in_memory(entries, ENTRY.itemsize, "the named values", "give them in parts")
        _checks.fits_in_memory(size, 1, "the names' text", "give the rows in parts")
        starts = np.zeros((rows + 1, 2), np.int64)
        return cls(np.empty(entries, ENTRY), np.empty(size, np.uint8), starts)

    def with_room(self, t: int, entries: int = 0, size: int = 0, rows: int = 1) -> "Entries":
        """Return the rows before ``t``, with room after them for that much more."""
        used, filled = self.starts[t].tolist()
        needed = used + entries, filled + size + SLACK, t + rows
        held = len(self.table), len(self.text), len(self.starts) - 1
        if needed[0] <= held[0] and needed[1] <= held[1] and needed[2] <= held[2]:
            return self
        pairs = zip(needed, held, strict=True)
        larger = Entries.empty(*(max(n, 2 * own) if n > own else own for n, own in pairs))
        larger.table[:used], larger.text[:filled] = self.table[:used], self.text[:filled]
        larger.starts[: t + 1] = self.starts[: t + 1]
        return larger

    def doubled(self, t: int) -> "Entries":
        """Return the rows before ``t``, with twice the room."""
        return self.with_room(t, len(self.table) + 1, len(self.text))

    def spell(self, starts: Integers, stops: Integers) -> tuple[Integers, list[str]]:
        """Return a number for each of some pieces of the text, and the distinct pieces."""
        spans, places = np.unique(starts.astype(np.int64) << 32 | stops, return_inverse=True)
        text, found = self.text.data, dict[bytes, int]()
        pieces = (bytes(text[span >> 32 : span & 0xFFFFFFFF]) for span in spans.tolist())
        numbers = np.array([found.setdefault(piece, len(found)) for piece in pieces], np.int64)
        return numbers[places], [piece.decode("utf-8", "surrogatepass") for piece in found]


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def written(
    entries: Entries, t: int, row: Sequence[tuple[str, int, float]], is_begun: bool = False
) -> Entries:
    """Write names, kinds and values as row ``t``, or add them to it.

    A `NUMBER` or a `DATE` is its own `KEY`.
    """
    names, kinds, values = zip(*row, strict=True) if row else ((), (), ())
    text, separator = encoded("\0".join(names)), 0
    if text.count(0) >= len(names):
        text, separator = bytes([_NO_UTF8]).join(map(encoded, names)), _NO_UTF8
    arguments = t, t + is_begun, text, separator, bytes(kinds), np.array(values, float)
    while not compiled[_split_names](entries, *arguments):
        entries = entries.with_room(t + is_begun, len(kinds), len(text) + 1)
    return entries


def hashes_of(names: Sequence[str]) -> list[int]:
    entries = written(Entries.empty(), 0, [(name, NUMBER, 0.0) for name in names])
    return entries.table["name"][: len(names)].tolist()


def _split_names(
    entries: Entries, t: int, after: int, names: bytes, separator: int, kinds: bytes, values: Floats
) -> bool:
    text, n, start = entries.text, entries.starts[after, 0], entries.starts[after, 1]
    if n + len(kinds) > len(entries.table) or start + len(names) + SLACK >= len(text):
        return False
    for k in range(len(names)):
        text[at(start + k)] = names[at(k)]
    text[start + len(names)], key_start, key_stop = separator, 0, 0
    for k in range(len(kinds)):
        stop = start
        while text[at(stop)] != separator:
            stop += 1
        if kinds[k] <= DATE:
            key_start, key_stop = start, stop
        entry = entries.table[at(n)]
        entry.value, entry.kind, entry.start, entry.stop = values[k], kinds[k], start, stop
        entry.key_start, entry.key_stop = key_start, key_stop
        n, start = n + (kinds[k] != KEY), stop + 1
    first = entries.starts[after, 0]
    entries.starts[t + 1, 0], entries.starts[t + 1, 1] = n, start
    hash_entries(entries, first, n)
    return True


@kernel
def hash_entries(entries: Entries, first: int, stop: int) -> None:
    """Hash some names and keys. Reading text that was only just written would be slow."""
    key, key_start, key_stop = _u32(0), -1, -1
    for k in range(first, stop):
        entry = entries.table[at(k)]
        if entry.key_start != key_start or entry.key_stop != key_stop:
            key_start, key_stop = entry.key_start, entry.key_stop
            key = murmur(entries.text, key_start, key_stop)
        entry.key = entry.name = key
        if entry.stop != entry.key_stop:
            entry.name = murmur(entries.text, entry.start, entry.stop)


@inlined
def murmur(text: Bytes, start: int, stop: int) -> np.uint32:
    """Return the MurmurHash3 (x86, 32 bits, seed 0) of some text. It reads up to 4 bytes beyond."""
    h, place = _u32(0), start
    while True:
        k, left = _u32(0), stop - place
        for j in range(3, -1, -1):
            k = _u32(k << _8 | _u32(text[at(place + j)]))
        k = _u32((k if left >= 4 else _u32(k & _u32((1 << 8 * left) - 1))) * _C1)
        h = _u32(h ^ _u32(_u32(k << _15 | k >> _17) * _C2))
        if left < 4:
            break
        h, place = _u32(_u32(h << _13 | h >> _19) * _5 + _C3), place + 4
    h = _u32(h ^ _u32(stop - start))
    h = _u32(_u32(h ^ h >> _16) * _F1)
    h = _u32(_u32(h ^ h >> _13) * _F2)
    return _u32(h ^ h >> _16)
