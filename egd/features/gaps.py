"""One row against what is remembered of its keys: gaps are filled, and mismatches noticed."""

import math
from typing import Any

from egd._intrinsics import at
from egd._jit import kernel
from egd.features.keys import FAIR, NEARLY_ALWAYS, SAMPLE, Keys
from egd.features.words import (
    DATE,
    ELEMENT,
    GROUP,
    INDICATOR,
    NUMBER,
    TEXT,
    TOKEN,
    UNKNOWN,
    Entries,
    Words,
    is_whole,
    write_digits,
)

# What is worth a warning. Each is a bit of a key's ``noticed``.
CHANGED, NUMERALS, LACKING, RESIZED = 1, 2, 4, 8

# The value of the feature for being missing, in a key's first gap; later it is 1. A row with a gap
# has a large error, which a weight of its own would fit outright. This way the weight takes an
# eighth of it, and holds to that as if it had seen 64 rows.
FIRST_GAP = 8.0

_MISSING = tuple(b" is missing")
_EQUALS = ord("=")


@kernel
def settle(
    keys: Keys, words: Words, entries: Entries, report: Any, fills: bool, whole: bool
) -> int:
    """Give the entries their values, and add two for each gap. There is room for that.

    Return 0, or else a mismatch that has not been noticed before, which ``report`` describes.
    If the row is ``whole``, as a frame's is, then lacking a key is one even if no other is new.
    """
    totals, given = keys.totals[0], entries.counts[0].given
    visit = totals.visit = totals.visit + 1.0
    present, numbers, new = 0.0, 0, False
    for k in range(given):
        tag, value = entries.tags[k], entries.given[k]
        entries.values[k] = math.nan if tag == GROUP else value
        if tag > ELEMENT:
            continue
        slot = entries.slots[k] = keys.find(words.hashes[at(entries.remembered(k))])
        if slot < 0:
            new |= tag != ELEMENT
            continue
        key = keys.records[at(slot)]
        present += key.expected if key.visit != visit else 0.0
        key.visit = visit
        if tag == GROUP and key.length:
            report.slot, report.detail = slot, entries.length(k)
            if report.detail and report.detail != key.length and _is_news(key, RESIZED):
                return RESIZED
        if (
            tag == key.kind
            and value == value
            and not (key.decimals or (tag > DATE and key.numbers))
        ):
            numbers += tag <= DATE  # it is what it always was
            continue
        held = UNKNOWN if value != value else NUMBER if tag == ELEMENT else min(tag, TEXT)
        changed = held != UNKNOWN and key.kind != UNKNOWN and held != min(key.kind, TEXT)
        if changed or key.decimals >= FAIR:
            numerals = 2.0 * (key.integers + key.decimals) > min(key.texts, SAMPLE)
            trouble = CHANGED if changed else NUMERALS if numerals and tag == TEXT else 0
            if _is_news(key, trouble):
                report.slot, report.detail = slot, held
                return trouble
            if held == NUMBER and key.kind == TEXT and key.integers and is_whole(value):
                held = _spell(words, entries, k) if not key.decimals else held
        if NUMBER <= held <= DATE:
            numbers += key.numbers > 0.0
        elif fills and _is_numeric(key):
            _reserve(entries, slot)
    if present < totals.expected:
        steady = 2.0 * totals.last_new <= totals.rows
        for k in range(int(totals.expected)):
            slot = keys.expected[k]
            key = keys.records[at(slot)]
            if key.visit == visit:
                continue
            # A column with many gaps may be left out, but not give way to another.
            count = key.seen if new else key.numbers + key.texts
            usual = count >= max(NEARLY_ALWAYS * (totals.rows - key.first), FAIR)
            usual &= key.key_size == key.stop - key.start  # a vector's own key speaks for it
            if steady and usual and (whole or new) and _is_news(key, LACKING):
                report.slot = slot
                return LACKING
            if fills and _is_numeric(key) and key.least > 0.0:
                _reserve(entries, slot)
    entries.counts[0].filled = entries.counts[0].total
    for k in range(given, entries.counts[0].total, 2):
        _fill(keys, words, entries, k)
    report.numbers += numbers
    return 0


@kernel
def _is_news(key: Any, trouble: int) -> bool:
    noticed = int(key.noticed)
    key.noticed = noticed | trouble
    return trouble & ~noticed != 0


@kernel
def _is_numeric(key: Any) -> bool:
    return NUMBER <= key.kind <= DATE or key.numbers > key.texts


@kernel
def _reserve(entries: Entries, slot: int) -> None:
    entries.slots[entries.counts[0].total] = slot
    entries.counts[0].total += 2


@kernel
def _fill(keys: Keys, words: Words, entries: Entries, k: int) -> None:
    """Write the usual value of a key, and its feature for being missing, where `_reserve` said."""
    key = keys.records[at(entries.slots[k])]
    start, first = int(key.start), words.tail[0].written
    for n in range(3):  # its key, its name, and the indicator's
        words.write(keys.text, start, int(key.stop) if n else start + int(key.key_size))
        for b in range(len(_MISSING) if n == 2 else 0):
            words.put(_MISSING[b])
        words.close()
    for n in range(2):
        entries.words[k + n], entries.keys[k + n] = first + 1 + n, first
    entries.tags[k], entries.values[k] = TOKEN, key.usual
    entries.tags[k + 1], entries.values[k + 1] = INDICATOR, 1.0 if key.filled else FIRST_GAP


@kernel
def _spell(words: Words, entries: Entries, k: int) -> int:
    """Turn an integer into the string of its digits."""
    words.repeat(entries.words[k])
    words.put(_EQUALS)
    tail, number = words.tail[0], int(entries.given[k])
    fits = tail.cursor + 20 < len(words.text)
    tail.cursor = write_digits(words.text, tail.cursor, number) if fits else tail.cursor + 20
    entries.words[k], entries.tags[k], entries.values[k] = words.close(), TEXT, 1.0
    return TEXT
