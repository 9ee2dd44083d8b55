"""Interactions: the products of the features of two or three keys."""

import math
from collections.abc import Sequence

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._types import Integers, Record
from egd.features.hashed import entries as kinds
from egd.features.hashed.entries import SLACK, Bytes, Entries, hashes_of, murmur

EVERY_KEY = CROSS = "*"  # in an interaction; and between the factors in a product's name
MOST_PRODUCTS = 2**24  # in one row, which then takes some gigabytes

# Why `multiply` stops early, in ``report[0]``. After an overflow the rest names the factors, and
# after too many products it says how many.
NO_ROOM, TOO_MANY, OVERFLOW = range(3)
_ANY, _NO_KEY, _CROSS = -1, -2, ord(CROSS)


def patterns_of(interactions: Sequence[Sequence[str]]) -> Integers:
    """Give each interaction as three hashes: of its named keys, then `_ANY`, then `_NO_KEY`.

    Those with `_ANY` come first, and a product that several would give is made by the first.
    """
    patterns = []
    for keys in interactions:
        named = sorted(hashes_of([key for key in keys if key != EVERY_KEY]), reverse=True)
        patterns.append([*named, *[_ANY] * (len(keys) - len(named)), _NO_KEY][:3])
    patterns.sort(key=lambda pattern: _ANY not in pattern)
    return np.array(patterns, np.int64).reshape(-1, 3)


def refuse(entries: Entries, report: Integers, where: str) -> None:
    """Raise for the row at which `multiply` stopped, unless it only lacked room."""
    if report[0] == TOO_MANY:
        raise ValueError(
            f"the interactions would give up to {report[1]:,} features in {where}, and a row may "
            f"have {MOST_PRODUCTS:,}; cross keys with fewer tokens"
        )
    if report[0] == OVERFLOW:
        factors = entries.table[report[1:3]]
        numbers, keys = entries.spell(factors["key_start"], factors["key_stop"])
        named = " and ".join(repr(keys[number]) for number in numbers)
        raise ValueError(f"the product of {named} overflows in {where}")


def multiply(
    entries: Entries,
    source: int,
    target: int,
    count: int,
    patterns: Integers,
    spelled: bool,
    report: Integers,
) -> int:
    """Copy rows, each followed by its products. Only those that are ``spelled`` keep their text."""
    table, factors = entries.table, report[1:]
    for t in range(count):
        start, stop = entries.starts[source + t, 0], entries.starts[source + t + 1, 0]
        n, end = entries.starts[target + t, 0], entries.starts[target + t, 1]
        most = _most_products(entries, start, stop, patterns)
        report[0], report[1] = TOO_MANY if most > MOST_PRODUCTS else NO_ROOM, int(min(most, 1e18))
        if most > MOST_PRODUCTS or n + stop - start + most > len(table):
            return t
        for k in range(start, stop):
            table[at(n)] = table[at(k)]
            n += 1
        for p in range(len(patterns)):
            first, second, third = patterns[p, 0], patterns[p, 1], patterns[p, 2]
            for i in range(start, stop):
                a = _owner(table[at(i)])
                for j in range(start, stop if _fits(first, a) else start):
                    b = _owner(table[at(j)])
                    if not _fits(second, b) or (first == _ANY and b < a):
                        continue
                    for k in range(start, start + 1 if third == _NO_KEY else stop):
                        c = _NO_KEY if third == _NO_KEY else _owner(table[at(k)])
                        if third != _NO_KEY and (not _fits(third, c) or (second == _ANY and c < b)):
                            continue
                        if _is_covered(patterns, p, a, b, c):
                            continue
                        factors[0], factors[1], factors[2] = i, j, k
                        end = _product(entries, factors[: 2 + (c != _NO_KEY)], n, end, spelled)
                        if end < 0 or not math.isfinite(table[at(n)].value):
                            report[0] = NO_ROOM if end < 0 else OVERFLOW
                            return t
                        n += 1
        entries.starts[target + t + 1, 0], entries.starts[target + t + 1, 1] = n, end
    return count


@kernel
def _most_products(entries: Entries, start: int, stop: int, patterns: Integers) -> float:
    total = 0.0
    for p in range(len(patterns)):
        product = 1.0
        for f in range(2 + (patterns[p, 2] != _NO_KEY)):
            count = 0
            for k in range(start, stop):
                count += _fits(patterns[p, f], _owner(entries.table[at(k)]))
            product *= count
        total += product
    return total


@inlined
def _is_covered(patterns: Integers, p: int, a: int, b: int, c: int) -> bool:
    """Say whether an interaction before ``p`` has given the products of these keys."""
    for q in range(p):
        first, second, third = patterns[q, 0], patterns[q, 1], patterns[q, 2]
        if second != _ANY and third != _ANY:
            break
        firsts = int(a == first) + int(b == first) + int(c == first)
        has_first = first == _ANY or firsts > int(first == second)
        has_second = (second == _ANY) | (second == a) | (second == b) | (second == c)
        if has_first and has_second and (third == _NO_KEY) == (c == _NO_KEY):
            return True
    return False


@inlined
def _product(entries: Entries, factors: Integers, n: int, end: int, spelled: bool) -> int:
    """Write entry ``n``, and its text at ``end``. Return the new end, or -1 if there is no room."""
    table, text = entries.table, entries.text
    for step in range(2 * len(factors) - 3):  # sorts two or three by their keys
        f = step % 2
        if _precedes(text, table[at(factors[f + 1])], table[at(factors[f])]):
            factors[f], factors[f + 1] = factors[f + 1], factors[f]
    value, held, key, size = 1.0, 0, 0, 0
    for f in range(len(factors)):
        factor = table[at(factors[f])]
        value, held = value * factor.value, held | factor.kind
        key, size = 31 * key + factor.key + 1, size + factor.stop - factor.start + 1
    if end + 2 * size + SLACK > len(text):
        return -1
    entry, place = table[at(n)], end
    for f in range(len(factors) * (1 + spelled)):  # the factors' names, and then their keys
        factor, named = table[at(factors[f % len(factors)])], f < len(factors)
        start, stop = (factor.start, factor.stop) if named else (factor.key_start, factor.key_stop)
        for b in range(stop - start):
            text[at(place + b)] = text[at(start + b)]
        place += stop - start + 1
        text[at(place - 1)] = _CROSS
    entry.value, entry.kind = value, kinds.NUMBER if held & kinds.NUMERIC else kinds.TOKEN
    entry.name, entry.key = murmur(text, end, end + size - 1), key & 0xFFFFFFFF
    entry.start, entry.stop = end, end + size - 1
    entry.key_start, entry.key_stop = end + size, place - 1
    return place if spelled else end


@inlined
def _owner(entry: Record) -> int:
    """Return the hash of an entry's key, or `_NO_KEY` if it is not to be multiplied."""
    is_factor = entry.value == entry.value and entry.kind != kinds.INDICATOR
    return int(np.int64(entry.key)) if is_factor else _NO_KEY


@inlined
def _fits(wanted: int, owner: int) -> bool:
    return (owner != _NO_KEY) & ((wanted == _ANY) | (wanted == owner))


@inlined
def _precedes(text: Bytes, first: Record, second: Record) -> bool:
    """Say whether the key of one entry sorts before that of another."""
    a, b = first.key_start, second.key_start
    while a < first.key_stop and b < second.key_stop and text[at(a)] == text[at(b)]:
        a, b = a + 1, b + 1
    return b < second.key_stop and (a == first.key_stop or text[at(a)] < text[at(b)])
