"""Named values as kernels see them. A word is the text of a key, or of a feature's name."""

from typing import NamedTuple

import numpy as np

from egd import _state
from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.murmur import hash_names

# What a word stands for. Up to GROUP, these are the kinds of key too. NaN for a value is a gap.
UNKNOWN = 0  # a key that has had only gaps
NUMBER = 1  # a key, which names its own feature
DATE = 2  # likewise, for the trend; tokens follow
TEXT = 3  # the feature of a string, after its KEY
CATEGORY = 4  # the feature of a code, likewise
GROUP = 5  # a key with no feature of its own; tokens or elements follow
ELEMENT = 6  # one number of a vector, which is remembered as a key is
TOKEN = 7  # any other feature of the key before it
SPARSE = 8  # a NUMBER whose zeros are not listed, so that nothing is remembered of it
KEY = 9
INDICATOR = 10  # the feature for being missing

SEPARATOR = 0xFF  # no UTF-8 holds it
WHOLE = 2.0**53  # below this, a float is an integer exactly if it looks like one
_MINUS, _ZERO = b"-0"


def counters(*names: str) -> np.ndarray:
    """Return one record of integers, as in ``tail[0].cursor``."""
    record = _state.records(0, **dict.fromkeys(names, 0.0)).dtype.type
    return np.zeros(1, np.dtype((record, [(name, np.int64) for name in names])))


class Words(NamedTuple):
    """The words of some rows, and after them those that a kernel adds.

    A write that does not fit only moves ``tail``, which so tells how much room is needed.
    """

    text: np.ndarray
    bounds: np.ndarray  # word w is text[bounds[w] : bounds[w + 1] - 1]
    hashes: np.ndarray
    tags: np.ndarray
    values: np.ndarray
    tail: np.ndarray  # how many words there are, how many are hashed, and where the text ends

    @classmethod
    def of(cls, count: int, size: int) -> "Words":
        numbers = np.zeros(count + 2, np.int64), np.empty(count, np.int64)
        tail = counters("written", "hashed", "cursor")
        return cls(
            np.empty(size, np.uint8), *numbers, np.empty(count, np.int8), np.empty(count), tail
        )

    @method
    def cut(self, count: int) -> None:
        """Forget all but the first ``count`` words."""
        tail = self.tail[0]
        tail.written, tail.hashed, tail.cursor = count, count, self.bounds[count]

    @method
    def put(self, byte: int) -> None:
        tail = self.tail[0]
        if tail.cursor < len(self.text):
            self.text[tail.cursor] = byte
        tail.cursor += 1

    @method
    def write(self, source: np.ndarray, start: int, stop: int) -> None:
        cursor = self.tail[0].cursor
        if cursor + stop - start <= len(self.text):
            for k in range(stop - start):
                self.text[at(cursor + k)] = source[at(start + k)]
        self.tail[0].cursor = cursor + stop - start

    @method
    def repeat(self, word: int) -> None:
        self.write(self.text, self.bounds[word], self.bounds[word + 1] - 1)

    @method
    def close(self) -> int:
        """End the word that is being written, and return its number."""
        tail = self.tail[0]
        self.put(SEPARATOR)
        tail.written += 1
        if tail.written <= len(self.hashes):
            self.bounds[tail.written] = tail.cursor
        return tail.written - 1

    @method
    def seal(self) -> bool:
        """Hash the new words, if they all fitted."""
        tail = self.tail[0]
        if tail.written > len(self.hashes) or tail.cursor + 3 > len(self.text):
            return False
        hash_names(self.text, self.bounds[tail.hashed :], self.hashes[tail.hashed : tail.written])
        tail.hashed = tail.written
        return True

    def name(self, word: int) -> str:
        return decoded(self.text[self.bounds[word] : self.bounds[word + 1] - 1].tobytes())


class Entries(NamedTuple):
    """One row: what was given, and after it the features that stand for gaps, and products."""

    words: np.ndarray
    keys: np.ndarray  # the word of each one's key
    tags: np.ndarray
    given: np.ndarray  # the value as it came
    values: np.ndarray  # the feature's value, or NaN where there is no feature
    slots: np.ndarray  # the key's place in the table of keys, or -1
    counts: np.ndarray  # where those three end. The total may instead be the room that is needed

    @classmethod
    def of(cls, count: int) -> "Entries":
        kinds = np.int64, np.int64, np.int8, float, float, np.int64
        words, keys, tags, given, values, slots = (np.empty(count, kind) for kind in kinds)
        return cls(words, keys, tags, given, values, slots, counters("given", "filled", "total"))

    @method
    def add(self, word: int, key: int, tag: int, value: float) -> None:
        k = self.counts[0].total
        self.words[k], self.keys[k], self.tags[k], self.values[k] = word, key, tag, value
        self.counts[0].total = k + 1

    @method
    def remembered(self, k: int) -> int:
        """Return the word by which the table of keys knows an entry."""
        return self.words[k] if self.tags[k] == ELEMENT else self.keys[k]

    @method
    def length(self, k: int) -> int:
        """Return how many elements follow a `GROUP`, or -1 if tokens do."""
        end, given = k + 1, self.counts[0].given
        while end < given and self.tags[end] == ELEMENT:
            end += 1
        return -1 if end < given and self.tags[k + 1] == TOKEN else end - k - 1


@kernel
def is_whole(number: float) -> bool:
    return abs(number) < WHOLE and number == np.floor(number)


@kernel
def write_digits(text: np.ndarray, start: int, number: int) -> int:
    """Write an integer as Python does, in at most 20 bytes. Return where it ends."""
    text[start] = _MINUS
    end, rest = start + (number < 0) + 1, abs(number)
    while rest >= 10:
        end, rest = end + 1, rest // 10
    rest = abs(number)
    for place in range(end - 1, start + (number < 0) - 1, -1):
        text[place], rest = _ZERO + rest % 10, rest // 10
    return end


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decoded(text: bytes) -> str:
    return text.decode("utf-8", "surrogatepass")
