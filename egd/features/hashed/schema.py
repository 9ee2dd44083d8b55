"""What a learner remembers of its keys, and the warnings for input that does not match it."""

import copy
import difflib
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from egd import _state
from egd._types import Arrays
from egd.features.hashed.dates import zone_of
from egd.features.hashed.entries import CATEGORY, DATE, ELEMENT, NUMBER, TEXT, TOKEN
from egd.features.hashed.novelty import MOST_COLUMNS, Novelty
from egd.features.hashed.products import EVERY_KEY
from egd.features.hashed.stand_ins import StandIn, StandIns
from egd.features.names import warn

# A key's flags are the kinds of entry that it has had, and these.
KNOWN = 128  # it has been learned, if only as a gap
CODES = 256  # its values are codes, whatever their type
SENTENCES = 512  # its strings are split into words
NUMERALS = 1024  # it began with a whole number as text, so whole numbers are read as that text
ALWAYS = 2048  # it has been in every row since the first
WORDY = TEXT | CATEGORY | TOKEN
KINDS = NUMBER | DATE | ELEMENT | WORDY

MOST_KEYS = 25_000
CROWD = 1024  # among this many keys, new numbers are passed over: they may be counts of words
_STEADY_ROWS = 8  # before a key is missed
_PATIENCE = 100  # rows, for a key that a setting names; ten times that while new keys keep coming
_MOST_WARNINGS = 50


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
    """The keys that a learner has learned from, and how each is read. Only `note` adds to it."""

    # A step reads several of these, and slots keep that quick in a copy too.
    __slots__ = (
        *("_factors", "_declared", "_awaited", "_warned", "_packed", "dialect", "marks_numbers"),
        *("fills_gaps", "rows", "last_new", "flags", "always", "zones", "lengths", "stand_ins"),
        *("watched", "novelty"),
    )

    def __init__(
        self, interactions: Sequence[Sequence[str]], categorical: Sequence[str], text: Sequence[str]
    ) -> None:
        self._factors = {key for keys in interactions for key in keys}
        self._declared = dict.fromkeys(categorical, CODES) | dict.fromkeys(text, SENTENCES)
        self._awaited = dict.fromkeys(sorted(self._factors - {EVERY_KEY}), "interactions")
        self._awaited |= dict.fromkeys(categorical, "categorical") | dict.fromkeys(text, "text")
        self._packed: StandIns | None
        self._warned: set[tuple[str, str]] = set()
        self.dialect = Dialect()
        self.marks_numbers = self.fills_gaps = False  # as for a `Reader`
        self.restore({})

    @property
    def steps_trend(self) -> bool:
        """Whether a date's trend moves in steps, so that scaling it cannot make it run away."""
        return self.marks_numbers and not self.dialect.literal_dates

    def packed_stand_ins(self) -> StandIns:
        self._packed = self._packed or StandIns.of(self.stand_ins)
        return self._packed

    def draft(self) -> "Schema":
        """Return a copy, which takes this one's place once a batch has been learned."""
        draft = copy.copy(self)
        for name in "flags", "zones", "lengths", "stand_ins", "watched":
            setattr(draft, name, getattr(self, name).copy())
        draft.novelty = self.novelty.extended([])
        return draft

    def note(self, sightings: Sequence[Sighting], keys: Collection[str], whole: bool) -> None:
        """Remember a row, or the ``whole`` rows of a frame, with these keys."""
        crowded, texts = len(self.flags) >= CROWD, []
        for key in self.always.difference(keys):
            self.flags[key] &= ~ALWAYS
        for seen in sorted(sightings, key=lambda seen: seen.key):
            flags = self.flags.get(seen.key, 0)
            if not flags & KNOWN:
                plain = seen.kind in (0, NUMBER) and not flags and seen.key not in self._factors
                if (crowded and plain) or len(self.flags) >= MOST_KEYS:
                    continue
                is_flag = not whole and seen.numbers.get(seen.key) == 1  # it is left out to say no
                flags |= KNOWN | (ALWAYS if self.rows + seen.row == 0 and not is_flag else 0)
                self.last_new = self.rows + (0 if whole else seen.row)
            if seen.kind & (TEXT | CATEGORY) and not flags & (TEXT | CATEGORY):
                texts.append(seen.key)
            self._note_value(seen, flags)
        self.always = {key for key in keys if self.flags.get(key, 0) & ALWAYS}
        if texts := texts[: MOST_COLUMNS - len(self.watched)]:
            self.novelty, self.watched = self.novelty.extended(texts), self.watched + texts

    def _note_value(self, seen: Sighting, flags: int) -> None:
        key, is_first = seen.key, not flags & KINDS
        if seen.kind == CATEGORY and not flags & KINDS & ~WORDY:
            flags |= CODES
        self.flags[key] = flags | seen.kind | (NUMERALS if is_first and seen.is_numeral else 0)
        if seen.zone:
            self.zones.setdefault(key, seen.zone)
        if seen.kind == ELEMENT:
            self.lengths.setdefault(key, len(seen.numbers))
        if not flags & seen.kind and (self.fills_gaps or self._factors & {key, EVERY_KEY}):
            self._packed = None
            for name, value in seen.numbers.items():
                if value == value and len(self.stand_ins) < MOST_KEYS:
                    own = StandIn(key, value, key in self._factors, since=self.rows + seen.row)
                    self.stand_ins.setdefault(name, own)

    def compare(
        self, sightings: Sequence[Sighting], keys: Collection[str], where: str, t: int, whole: bool
    ) -> None:
        """Warn if row ``t`` of a batch, or a ``whole`` frame, differs from what was learned."""
        for seen in sightings:
            flags = self.flags.get(key := seen.key, 0)
            was, now = self._forms(key, flags), _form(seen.kind, len(seen.numbers))
            if seen.kind and was and now not in was and not (seen.kind & WORDY and flags & WORDY):
                place = f"row {seen.row} of {where}" if whole else where
                self._warn(
                    key,
                    f"{key!r} was learned as {was[0]}, but {place} has {now} under it",
                    "Give its values one form, with None for a gap, or, if they are codes, use "
                    f"Hashed(categorical=[{key!r}])",
                )
        new = [seen.key for seen in sightings if not self.flags.get(seen.key, 0) & KNOWN]
        if (new or whole) and self.rows + t >= max(_STEADY_ROWS, 2 * self.last_new):
            for key in sorted(self.always.difference(keys)):
                self._warn_of_lack(key, new, where, whole)

    def _forms(self, key: str, flags: int) -> list[str]:
        kinds = (kind for kind in (NUMBER, DATE, ELEMENT, TEXT, CATEGORY, TOKEN) if flags & kind)
        return [_form(kind, self.lengths.get(key, 0)) for kind in kinds]

    def _warn_of_lack(self, key: str, new: list[str], where: str, whole: bool) -> None:
        if (key, "lack") in self._warned or (len(self.flags) >= CROWD and not whole):
            return
        if not whole and re.sub(r"\d+", "0", key) in {re.sub(r"\d+", "0", own) for own in new}:
            return  # a numbered series of keys has moved on, as a frame's columns do not
        has = "".join(f" and has {own!r}" for own in difflib.get_close_matches(key, new, 1, 0))
        found = f"the names in {where} differ from those learned from: it lacks {key!r}{has}"
        cure = f"Rename its keys, or give {key!r} as None to say that it is missing"
        self._warn(key, found, cure, "lack")

    def review(self, whole: bool = False) -> None:
        """Warn of what the rows learned so far show. After a frame, no key is still to come."""
        steady = 2 * self.last_new <= self.rows
        if whole or self.rows >= _PATIENCE * (1 if steady else 10):
            for key, setting in self._awaited.items():
                if not self.flags.get(key, 0) & KNOWN:
                    found = (
                        f"Hashed's {setting} names {key!r}, which none of the rows so far has had"
                    )
                    self._warn(key, found, "Spell it as the rows do, or leave it out", "setting")
        for column in self.novelty.unlearnable():
            if not self.flags[key := self.watched[column]] & CODES:
                self._warn_of_novelty(
                    key,
                    self.novelty.values(column),
                    "so they teach it nothing. Convert numbers and dates from text, split "
                    f"sentences with Hashed(text=[{key!r}]), or, if they are identifiers that "
                    f"will repeat, use Hashed(categorical=[{key!r}])",
                )

    def review_batch(self, met: Novelty, name: str) -> None:
        """Warn of the text columns of a batch to predict that are not what was learned."""
        for column in self.novelty.unfamiliar(met):
            self._warn_of_novelty(
                self.watched[column],
                met.values(column),
                f"so it ignores them in {name}. Spell them as they were learned, with the same "
                "case, spaces and leading zeros",
            )

    def _warn_of_novelty(self, key: str, values: list[str], rest: str) -> None:
        if len(values) == 2:
            found = f"nearly all the values of {key!r}, such as {values[0]!r} and {values[1]!r}"
            self._warn(key, f"{found}, are new to the model, {rest}", "", "novelty")

    def _warn(self, key: str, found: str, cure: str, topic: str = "form") -> None:
        if (key, topic) not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add((key, topic))
            warn(f"{found}. {cure}" if cure else found)

    def absorb(self, others: Sequence["Schema"]) -> None:
        """Add what was learned from other shards. Where they differ, the first one counts."""
        for other in others:
            for key, theirs in other.flags.items():
                ours = self.flags.get(key, 0)
                if ours & KINDS and theirs & KINDS and bool(ours & WORDY) != bool(theirs & WORDY):
                    found = f"{key!r} was numbers to some of the learners, and text to others"
                    self._warn(key, found, f"Train them with Hashed(categorical=[{key!r}])")
                if ours or len(self.flags) < MOST_KEYS:
                    self.flags[key] = ours | theirs
            for key, zone in other.zones.items():
                if self.zones.setdefault(key, zone) != zone:
                    raise ValueError(
                        f"the learners read {key!r} in different time zones, {self.zones[key]} and "
                        f"{zone}: convert it to one before they learn"
                    )
            if other.rows:
                self.always = self.always & other.always if self.rows else other.always
            self.lengths = other.lengths | self.lengths
            self.stand_ins = other.stand_ins | self.stand_ins
            self.rows, self.last_new = self.rows + other.rows, max(self.last_new, other.last_new)
            new = [key for key in other.watched if key in self.flags and key not in self.watched]
            self.watched = self.watched + new[: MOST_COLUMNS - len(self.watched)]
            self.novelty = self.novelty.extended(self.watched[len(self.novelty.keys) :])
            for key, least, counts in zip(other.watched, *other.novelty[1:3], strict=True):
                if key in self.watched:
                    column = self.watched.index(key)
                    np.minimum(self.novelty.least[column], least, out=self.novelty.least[column])
                    self.novelty.counts[column] += counts
        self.flags = {k: f if k in self.always else f & ~ALWAYS for k, f in self.flags.items()}
        self.stand_ins = {name: own._replace(since=-1) for name, own in self.stand_ins.items()}
        self._packed = None

    def export(self) -> Arrays:
        if not self.rows:
            return {}
        order = sorted(range(len(self.watched)), key=self.watched.__getitem__)
        facts = {
            "rows": self.rows,
            "last_new": self.last_new,
            "flags": self.flags,
            "zones": self.zones,
            "lengths": self.lengths,
            "stand_ins": {name: own[:4] for name, own in self.stand_ins.items()},
            "watched": sorted(self.watched),
        }
        return {
            "facts": np.frombuffer(json.dumps(facts, sort_keys=True).encode(), np.uint8),
            "least": self.novelty.least[order],
            "counts": self.novelty.counts[order],
        }

    def restore(self, arrays: Arrays) -> None:
        facts = json.loads(arrays["facts"].tobytes()) if arrays else {}
        try:
            self._restore_facts(**facts)
        except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
            message = f"its table of keys is not one that a learner could have made: {error}"
            raise ValueError(message) from error
        self.always = {key for key, flags in self.flags.items() if flags & ALWAYS}
        self.novelty = Novelty.of(self.watched)
        for name in ("least", "counts") if arrays else ():
            _state.fill(getattr(self.novelty, name), arrays, name, "keys.")
        self._packed = None

    def _restore_facts(
        self,
        rows: int = 0,
        last_new: int = 0,
        flags: Mapping[str, int] = {},
        zones: Mapping[str, str] = {},
        lengths: Mapping[str, int] = {},
        stand_ins: Mapping[str, tuple[str, float, bool, float]] = {},
        watched: Sequence[str] = (),
    ) -> None:
        self.rows, self.last_new = int(rows), int(last_new)
        self.flags = self._declared | {key: int(own) % (2 * ALWAYS) for key, own in flags.items()}
        self.zones = {key: str(zone_of(zone)) for key, zone in zones.items()}
        self.lengths = {key: int(length) for key, length in lengths.items()}
        self.stand_ins = {
            name: StandIn(str(key), float(value), bool(required), float(indicator))
            for name, (key, value, required, indicator) in stand_ins.items()
        }
        self.watched = list(watched)
        if len(watched) > MOST_COLUMNS or not self.flags.keys() >= set(watched):
            raise ValueError("its text columns are not among its keys")
        if not all(math.isfinite(own.value * own.indicator) for own in self.stand_ins.values()):
            raise ValueError("what stands in for a gap is not finite")


def _form(kind: int, length: int) -> str:
    forms = {NUMBER: "numbers", DATE: "dates", TOKEN: "tokens"}
    return f"a vector of length {length}" if kind == ELEMENT else forms.get(kind, "text")
