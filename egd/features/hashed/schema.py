"""What a learner remembers of its keys."""

import copy
import json
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from egd._types import Arrays, Settings
from egd.features.hashed.dates import zone_of
from egd.features.hashed.entries import CATEGORY, NUMBER, NUMERIC, TEXT, WORDY
from egd.features.hashed.novelty import Novelty
from egd.features.hashed.products import EVERY_KEY

# A key's flags are the kinds of entry that it has had, and these.
KNOWN = 1 << 7  # it has been learned, if only as a gap
CODES = 1 << 8  # its values are codes, whatever their type
SENTENCES = 1 << 9  # its strings are split into words
NUMERALS = 1 << 10  # it began with a whole number as text, so whole numbers are read as that text
ALWAYS = 1 << 11  # it has been in every row
FILLED = 1 << 12  # it has a `StandIn` for each of its numbers
REQUIRED = 1 << 13  # which is used too when a row leaves the key out
SPARSE = 1 << 14  # it began as a sparse column, which lists no zeros, so its numbers are tokens
KINDS, EXPECTED = NUMERIC | WORDY, ALWAYS | REQUIRED

MOST_KEYS = 25_000
CROWD = 1024  # among this many keys, new numbers are passed over: they may be counts of words


class Dialect(NamedTuple):
    """How a learner names what it reads. That of a checkpoint never changes."""

    trend: bool = True  # without it, a date is only categories, and a day is not its midnight
    dotted: bool = False  # the category 7.0 is the string "7.0"
    # Up to format 3: a trend is smooth, a category of dates is its `str`, and being missing is no
    # factor of a product.
    older: bool = False


class StandIn(NamedTuple):
    """What is read in a gap that cannot be left out, beside the feature ``name is missing``.

    A learner that centres numbers needs nothing in a gap. But a product needs all of its factors,
    and a TD learner does not centre: to either, a missing year would be the year 0.
    """

    value: float  # the number's first. The weight for being missing makes up the difference
    indicator: float = 1.0  # the value of that feature
    since: int = -1  # the row that brought it


class Schema:
    """The keys that a learner has learned from, and how each is read."""

    marks_numbers = fills_gaps = False  # as for a `Reader`
    dialect = Dialect()
    rows: int
    flags: dict[str, int]
    expected: set[str]  # the keys with an `EXPECTED` flag
    zones: dict[str, str]
    lengths: dict[str, int]  # of each key's first vector
    stand_ins: dict[str, dict[str, StandIn]]  # by key, and then by name
    novelty: Novelty

    def __init__(self, settings: Settings) -> None:
        """Start with the keys that the settings of a `Hashed` name."""
        self.crossed = {key for keys in settings["interactions"] for key in keys}
        self.settings = settings | {"interactions": sorted(self.crossed - {EVERY_KEY})}
        self.warned: set[tuple[str, str]] = set()  # which no checkpoint holds
        self.restore({})

    @property
    def steps_trend(self) -> bool:
        """Whether a date's trend moves in steps, so that scaling it cannot make it run away."""
        return (self.marks_numbers or self.fills_gaps) and not self.dialect.older

    def draft(self) -> "Schema":
        """Return a copy, which takes this one's place once a batch has been learned."""
        draft = copy.copy(self)
        for name in "flags", "zones", "lengths", "stand_ins", "novelty":
            setattr(draft, name, getattr(self, name).copy())
        return draft

    def meet(self, keys: Collection[str], row: int) -> None:
        """Remember the keys of a row or a frame, before `note` hears of their values."""
        for key in self.expected.difference(keys):
            self.flags[key] &= ~ALWAYS
        if len(self.flags) < CROWD and len(keys) <= MOST_KEYS:
            for key in keys:
                self.flags[key] = self.flags.get(key, 0) | KNOWN | (0 if row else ALWAYS)
        self._expect(keys)

    def note(self, key: str, kind: int, if_first: int = 0) -> None:
        """Remember a kind of value, and some more flags if it is the key's first."""
        had = self.flags.get(key, 0)
        if had or key in self.crossed or (kind > NUMBER and len(self.flags) < MOST_KEYS):
            more = 0 if had & KINDS else if_first
            if kind == CATEGORY and not had & NUMERIC:
                more |= CODES
            if kind & NUMERIC and (self.fills_gaps or {key, EVERY_KEY} & self.crossed):
                more |= FILLED
            self.flags[key] = had | KNOWN | kind | more
            if kind & (TEXT | CATEGORY):
                self.novelty.watch(key)

    def note_numbers(self, key: str, numbers: Mapping[str, float], row: int) -> None:
        """Keep the first value under each name, to stand in for its gaps."""
        new = {name: StandIn(value, since=row) for name, value in numbers.items()}
        if key not in self.stand_ins and (self.flags[key] & ALWAYS or key in self.crossed):
            # A count or a flag mostly begins at 1, and is left out to say 0.
            self.flags[key] |= 0 if set(numbers.values()) == {1} else REQUIRED
            self._expect([key])
        self.stand_ins[key] = new | self.stand_ins.get(key, {})

    def _expect(self, keys: Collection[str]) -> None:
        self.expected = {k for k in (*self.expected, *keys) if self.flags.get(k, 0) & EXPECTED}

    def absorb(self, other: "Schema") -> None:
        """Add what was learned from another shard. Where they differ, this one counts."""
        for key in self.zones.keys() & other.zones.keys():
            if self.zones[key] != other.zones[key]:
                raise ValueError(
                    f"the learners read {key!r} in different time zones, {self.zones[key]} and "
                    f"{other.zones[key]}: convert it to one before they learn"
                )
        for key in sorted(self.flags.keys() | other.flags.keys()):
            both = [schema.flags.get(key, 0) for schema in (self, other) if schema.rows] or [0]
            always = both[0] & both[-1] & ALWAYS
            self.flags[key] = (self.flags.get(key, 0) | both[-1]) & ~ALWAYS | always
        self._expect(self.flags)
        self.rows += other.rows
        self.zones, self.lengths = other.zones | self.zones, other.lengths | self.lengths
        self.stand_ins = other.stand_ins | self.stand_ins
        self.novelty.absorb(other.novelty)

    def export(self) -> Arrays:
        if not self.rows:
            return {}
        facts = {name: getattr(self, name) for name in ("rows", "flags", "zones", "lengths")}
        facts["watched"] = sorted(self.novelty.keys)
        facts["stand_ins"] = {
            key: {name: own[:2] for name, own in named.items()}
            for key, named in self.stand_ins.items()
        }
        text = json.dumps(facts, sort_keys=True).encode()
        return {"facts": np.frombuffer(text, np.uint8)} | self.novelty.export()

    def restore(self, arrays: Arrays) -> None:
        try:
            self._restore_facts(json.loads(arrays["facts"].tobytes()) if arrays else {})
        except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
            message = f"its table of keys is not one that a learner could have made: {error}"
            raise ValueError(message) from error
        self.novelty.restore(arrays)

    def _restore_facts(self, facts: Settings) -> None:
        self.rows = min(int(facts.get("rows", 0)), 2**62)
        self.flags = dict.fromkeys(self.settings["categorical"], CODES)
        self.flags |= dict.fromkeys(self.settings["text"], SENTENCES)
        self.flags |= {key: int(own) % (2 * SPARSE) for key, own in facts.get("flags", {}).items()}
        self.expected = {key for key, own in self.flags.items() if own & EXPECTED}
        self.zones = {key: str(zone_of(zone)) for key, zone in facts.get("zones", {}).items()}
        self.lengths = {key: int(length) for key, length in facts.get("lengths", {}).items()}
        self.stand_ins = {
            key: {name: StandIn(float(a), float(b)) for name, (a, b) in named.items()}
            for key, named in facts.get("stand_ins", {}).items()
        }
        every = (own for named in self.stand_ins.values() for own in named.values())
        if not all(math.isfinite(own.value + own.indicator) for own in every):
            raise ValueError("what stands in for a gap is not finite")
        self.novelty = Novelty(facts.get("watched", [])[:MOST_KEYS])
