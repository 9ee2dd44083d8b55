"""Interactions: the products of the features of two or three keys."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.words import INDICATOR, TOKEN, Entries, Words

EVERY_KEY = CROSS = "*"  # in an interaction; and between the factors in a product's name
MOST_PRODUCTS = 2**24  # in one row, which then takes some gigabytes

_ANY, _NO_KEY, _CROSS = -1, -2, ord(CROSS)


class Interactions(NamedTuple):
    """Each is three hashes of keys: the named keys first, then `_ANY`, then `_NO_KEY`.

    Those with `_ANY` come first, and a product that several would give is made by the first.
    """

    patterns: np.ndarray
    factors: np.ndarray  # the entries of the last product

    @classmethod
    def of(cls, interactions: Sequence[Sequence[str]], hashes: dict[str, int]) -> "Interactions":
        codes = hashes | {EVERY_KEY: _ANY}
        patterns = [sorted([*map(codes.get, keys), _NO_KEY][:3])[::-1] for keys in interactions]  # type: ignore[type-var]
        patterns.sort(key=lambda pattern: _ANY not in pattern)
        return cls(np.array(patterns, np.int64).reshape(-1), np.zeros(3, np.int64))

    @method
    def most(self, words: Words, entries: Entries) -> float:
        """Return a bound on the number of a row's products."""
        total, product = 0.0, 1.0
        for p in range(len(self.patterns)):
            count = 1 if self.patterns[p] == _NO_KEY else 0
            for k in range(entries.counts[0].total):
                count += _fits(self.patterns[p], _owner(words, entries, k))
            product *= count
            if p % 3 == 2:
                total, product = total + product, 1.0
        return total

    @method
    def multiply(self, words: Words, entries: Entries, labelled: bool) -> bool:
        """Add the products, for which there is room. Return false if one overflows."""
        n = entries.counts[0].total
        for p in range(0, len(self.patterns), 3):
            first, second, third = self.patterns[p], self.patterns[p + 1], self.patterns[p + 2]
            for i in range(n):
                a = _owner(words, entries, i)
                for j in range(n if _fits(first, a) else 0):
                    b = _owner(words, entries, j)
                    if not _fits(second, b) or (first == _ANY and b < a):
                        continue
                    for k in range(1 if third == _NO_KEY else n):
                        c = _NO_KEY if third == _NO_KEY else _owner(words, entries, k)
                        if third != _NO_KEY and (not _fits(third, c) or (second == _ANY and c < b)):
                            continue
                        if not self._is_covered(p, a, b, c):
                            self.factors[0], self.factors[1], self.factors[2] = i, j, k
                            if not self._add(words, entries, 2 + (c != _NO_KEY), labelled):
                                return False
        return True

    @method
    def _is_covered(self, p: int, a: int, b: int, c: int) -> bool:
        """Say whether an interaction before ``p`` has given the products of these keys."""
        for q in range(0, p, 3):
            first, second, third = self.patterns[q], self.patterns[q + 1], self.patterns[q + 2]
            if second != _ANY and third != _ANY:
                break
            firsts = int(a == first) + int(b == first) + int(c == first)
            has_first = first == _ANY or firsts > int(first == second)
            has_second = (second == _ANY) | (second == a) | (second == b) | (second == c)
            if has_first and has_second and (third == _NO_KEY) == (c == _NO_KEY):
                return True
        return False

    @method
    def _add(self, words: Words, entries: Entries, count: int, labelled: bool) -> bool:
        """Add the product of ``factors``. If it is ``labelled``, its key is made of theirs."""
        factors: Any = self.factors
        for step in range(2 * count - 3):  # sorts two or three by their keys
            f = step % 2
            if _precedes(words, entries.keys[factors[f + 1]], entries.keys[factors[f]]):
                factors[f], factors[f + 1] = factors[f + 1], factors[f]
        value, word = 1.0, words.tail[0].written
        for f in range(count):
            value *= entries.values[factors[f]]
        for side in range(1 + labelled):
            for f in range(count):
                if f:
                    words.put(_CROSS)
                words.repeat(entries.keys[factors[f]] if side else entries.words[factors[f]])
            words.close()
        entries.add(word, word + labelled, TOKEN, value)
        return math.isfinite(value)


@kernel
def _owner(words: Words, entries: Entries, k: int) -> int:
    """Return the hash of an entry's key, or `_NO_KEY` if it is not to be multiplied."""
    usable = entries.values[k] == entries.values[k] and entries.tags[k] != INDICATOR
    return words.hashes[at(entries.keys[k])] if usable else _NO_KEY


@kernel
def _fits(wanted: int, owner: int) -> bool:
    return (owner != _NO_KEY) & ((wanted == _ANY) | (wanted == owner))


@kernel
def _precedes(words: Words, first: int, second: int) -> bool:
    a, b = words.bounds[first], words.bounds[second]
    sizes = words.bounds[first + 1] - a - 1, words.bounds[second + 1] - b - 1
    for k in range(min(sizes[0], sizes[1])):
        if words.text[at(a + k)] != words.text[at(b + k)]:
            return words.text[at(a + k)] < words.text[at(b + k)]
    return sizes[0] < sizes[1]
