"""Gaps that cannot simply be left out.

A learner that centres numbers needs nothing in a gap. But a product needs all of its factors, and
a TD learner does not centre: to either, a missing year would be the year 0. So there a number's
first value stands in for it, beside the feature ``name is missing``, which learns the difference.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._types import Flags, Integers, Records
from egd.features.hashed.entries import (
    ELEMENT,
    INDICATOR,
    KEY,
    NUMERIC,
    SLACK,
    Bytes,
    Entries,
    copy_text,
    hashes_of,
    is_gap,
    written,
)

_LEFT_OUT, _GAP, _PRESENT = range(3)


class StandIn(NamedTuple):
    key: str
    value: float
    required: bool  # whether it is a gap too when a row leaves it out
    indicator: float = 1.0  # the value of its feature for being missing
    since: int = -1  # the row of the batch being learned that brought it


class StandIns(NamedTuple):
    """Stand-ins for a kernel, in the order of the hashes of their names."""

    names: Integers
    table: Records  # for each, an entry for the number and one for its indicator
    text: Bytes
    required: Flags
    since: Integers
    found: Integers  # scratch

    @classmethod
    def of(cls, stand_ins: Mapping[str, StandIn]) -> "StandIns":
        hashed = sorted(zip(hashes_of(list(stand_ins)), stand_ins.items(), strict=True))
        names, values, ordered = [], [], [own for _, (_, own) in hashed]
        for _, (name, own) in hashed:
            names += own.key, name, f"{name} is missing"
            values += 0.0, own.value, own.indicator
        entries = written(
            Entries.empty(), 0, names, [KEY, ELEMENT, INDICATOR] * len(hashed), values
        )
        return cls(
            np.array([name for name, _ in hashed], np.int64),
            entries.table,
            entries.text,
            np.array([own.required for own in ordered], bool),
            np.array([own.since for own in ordered], np.int64),
            np.zeros(len(ordered), np.int8),
        )


def fill_gaps(
    entries: Entries, source: int, target: int, count: int, stand_ins: StandIns, first_row: int
) -> int:
    """Copy rows, each followed by what stands in for its gaps. Text in place of a number is one."""
    table, names, found = entries.table, stand_ins.names, stand_ins.found
    for t in range(count):
        start, stop = entries.starts[source + t, 0], entries.starts[source + t + 1, 0]
        n, end = entries.starts[target + t, 0], entries.starts[target + t, 1]
        if n + stop - start > len(table):
            return t
        for s in range(len(names)):
            found[s] = _GAP if stand_ins.required[s] else _LEFT_OUT
        for k in range(start, stop):
            entry = table[at(k)]
            table[at(n)] = entry
            numeric, n = entry.kind & NUMERIC != 0, n + 1
            wanted, low, span = entry.name if numeric else entry.key, 0, len(names)
            while span > 1:
                low += span >> 1 if names[at(low + (span >> 1))] <= wanted else 0
                span -= span >> 1
            if names[at(low)] == wanted and found[at(low)] != _PRESENT:
                found[at(low)] = _PRESENT if numeric and not is_gap(entry) else _GAP
        for s in range(len(names)):
            if found[s] != _GAP or stand_ins.since[s] >= first_row + t:
                continue
            first, last = stand_ins.table[2 * s].key_start, stand_ins.table[2 * s + 1].stop
            if n + 2 > len(table) or end + last - first + SLACK > len(entries.text):
                return t
            for k in range(2):
                table[at(n)] = stand_ins.table[2 * s + k]
                entry, shift, n = table[at(n)], end - first, n + 1
                entry.start, entry.key_start = entry.start + shift, entry.key_start + shift
                entry.stop, entry.key_stop = entry.stop + shift, entry.key_stop + shift
            end = copy_text(stand_ins.text, first, last, entries.text, end)
        entries.starts[target + t + 1, 0], entries.starts[target + t + 1, 1] = n, end
    return count
