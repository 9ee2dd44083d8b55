"""What a learner remembers of its keys."""

import copy
import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from egd import _state
from egd._types import Arrays, Settings
from egd.features.hashed.dates import zone_of
from egd.features.hashed.entries import CATEGORY, DATE, ELEMENT, NUMBER, TEXT, TOKEN
from egd.features.hashed.novelty import Novelty
from egd.features.hashed.products import EVERY_KEY
from egd.features.hashed.stand_ins import StandIn, StandIns

# A key's flags are the kinds of entry that it has had, and these.
KNOWN = 128  # it has been learned, if only as a gap
CODES = 256  # its values are codes, whatever their type
SENTENCES = 512  # its strings are split into words
NUMERALS = 1024  # it began with a whole number as text, so whole numbers are read as that text
ALWAYS = 2048  # it has been in every row
WORDY = TEXT | CATEGORY | TOKEN
KINDS = NUMBER | DATE | ELEMENT | WORDY

MOST_KEYS = 25_000
CROWD = 1024  # among this many keys, new numbers are passed over: they may be counts of words


class Dialect(NamedTuple):
    """How a learner names what it reads. That of a checkpoint never changes."""

    trend: bool = True  # without it, a date is only categories, and a day is not its midnight
    dotted: bool = False  # the category 7.0 is the string "7.0"
    literal_dates: bool = False  # a trend is always smooth, and a category of dates is its `str`


class Sighting(NamedTuple):
    """A value that its key's flags do not account for."""

    key: str
    kind: int  # or 0, for a gap
    row: int = 0  # of the batch
    numbers: Mapping[str, float] = {}  # by name
    zone: str | None = None
    is_numeral: bool = False


class Schema:
    """The keys that a learner has learned from, and how each is read.

    Its dicts and sets are replaced and never edited, so that a `draft` can share them.
    """

    # A step reads several of these, and slots keep that quick in a copy too.
    __slots__ = (
        *("settings", "dialect", "marks_numbers", "fills_gaps", "warned", "rows", "flags"),
        *("always", "zones", "lengths", "stand_ins", "_packed", "watched", "novelty"),
    )

    def __init__(self, settings: Settings) -> None:
        """Start with the keys that the settings of a `Hashed` name."""
        crossed = {key for keys in settings["interactions"] for key in keys}
        self.settings = settings | {"interactions": sorted(crossed)}
        self.dialect = Dialect()
        self.marks_numbers = self.fills_gaps = False  # as for a `Reader`
        self.warned: set[tuple[str, str]] = set()  # which no checkpoint holds
        self.restore({})

    @property
    def steps_trend(self) -> bool:
        """Whether a date's trend moves in steps, so that scaling it cannot make it run away."""
        return self.marks_numbers and not self.dialect.literal_dates

    def packed_stand_ins(self) -> StandIns:
        self._packed: StandIns | None = self._packed or StandIns.of(self.stand_ins)
        return self._packed

    def draft(self) -> "Schema":
        """Return a copy, which takes this one's place once a batch has been learned."""
        draft = copy.copy(self)
        draft.novelty = Novelty(*(array.copy() for array in self.novelty))
        return draft

    def note(self, sightings: Sequence[Sighting], keys: Collection[str]) -> None:
        """Remember a row, or the rows of a frame, with these keys."""
        lacking = {key: self.flags[key] & ~ALWAYS for key in self.always.difference(keys)}
        flags, crowded, texts = self.flags | lacking, len(self.flags) >= CROWD, []
        crossed = self.settings["interactions"]
        for key, kind, row, numbers, zone, is_numeral in sorted(sightings, key=lambda s: s.key):
            had = flags.get(key, 0)
            no_room = len(flags) >= MOST_KEYS or (crowded and kind in (0, NUMBER))
            if no_room and not had and key not in crossed:
                continue
            flags[key] = had | KNOWN | kind
            flags[key] |= ALWAYS if self.rows + row == 0 else 0
            flags[key] |= CODES if kind == CATEGORY and not had & KINDS & ~WORDY else 0
            flags[key] |= NUMERALS if is_numeral and not had & KINDS else 0
            if kind & (TEXT | CATEGORY):
                texts.append(key)
            if zone:
                self.zones = {key: zone} | self.zones
            if kind == ELEMENT:
                self.lengths = {key: len(numbers)} | self.lengths
            if not had & kind and (self.fills_gaps or key in crossed or EVERY_KEY in crossed):
                first = StandIn(key, 0.0, key in crossed, since=self.rows + row)
                new = {name: first._replace(value=v) for name, v in numbers.items() if v == v}
                self.stand_ins, self._packed = new | self.stand_ins, None
        self._set_flags(flags, keys)
        self.novelty, self.watched = self.novelty.extended(self.watched, texts)

    def _set_flags(self, flags: dict[str, int], keys: Collection[str]) -> None:
        self.flags, self.always = flags, {key for key in keys if flags.get(key, 0) & ALWAYS}

    def absorb(self, other: "Schema") -> None:
        """Add what was learned from another shard. Where they differ, this one counts."""
        for key in self.zones.keys() & other.zones.keys():
            if self.zones[key] != other.zones[key]:
                raise ValueError(
                    f"the learners read {key!r} in different time zones, {self.zones[key]} and "
                    f"{other.zones[key]}: convert it to one before they learn"
                )
        flags = self.flags | {key: f | self.flags.get(key, 0) for key, f in other.flags.items()}
        unshared = self.always ^ other.always if self.rows and other.rows else ()
        self._set_flags(flags | {key: flags[key] & ~ALWAYS for key in unshared}, flags)
        self.rows += other.rows
        self.zones, self.lengths = other.zones | self.zones, other.lengths | self.lengths
        self.stand_ins, self._packed = other.stand_ins | self.stand_ins, None
        self.novelty, self.watched = self.novelty.extended(self.watched, other.watched)
        self.novelty.absorb(other.novelty)

    def export(self) -> Arrays:
        if not self.rows:
            return {}
        facts = {name: getattr(self, name) for name in ("rows", "flags", "zones", "lengths")}
        facts["stand_ins"] = {name: own[:4] for name, own in self.stand_ins.items()}
        facts["watched"], order = sorted(self.watched), np.argsort(np.array(self.watched, object))
        return {
            "facts": np.frombuffer(json.dumps(facts, sort_keys=True).encode(), np.uint8),
            "least": self.novelty.least[order],
            "counts": self.novelty.counts[order],
        }

    def restore(self, arrays: Arrays) -> None:
        try:
            self._restore_facts(json.loads(arrays["facts"].tobytes()) if arrays else {})
        except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
            message = f"its table of keys is not one that a learner could have made: {error}"
            raise ValueError(message) from error
        for name in ("least", "counts") if arrays else ():
            _state.fill(getattr(self.novelty, name), arrays, name, "keys.")

    def _restore_facts(self, facts: Settings) -> None:
        flags = dict.fromkeys(self.settings["categorical"], CODES)
        flags |= dict.fromkeys(self.settings["text"], SENTENCES)
        flags |= {key: int(own) % (2 * ALWAYS) for key, own in facts.get("flags", {}).items()}
        self._set_flags(flags, flags)
        self.rows, self._packed = min(int(facts.get("rows", 0)), 2**62), None
        self.zones = {key: str(zone_of(zone)) for key, zone in facts.get("zones", {}).items()}
        self.lengths = {key: int(length) for key, length in facts.get("lengths", {}).items()}
        self.stand_ins = {
            name: StandIn(str(key), float(value), bool(required), float(indicator))
            for name, (key, value, required, indicator) in facts.get("stand_ins", {}).items()
        }
        if not all(math.isfinite(own.value + own.indicator) for own in self.stand_ins.values()):
            raise ValueError("what stands in for a gap is not finite")
        self.novelty, self.watched = Novelty.of([]).extended([], facts.get("watched", []))
