"""What each kind of named value means. Frames and the kernel for dicts only take short cuts."""

import datetime
import decimal
import enum
import functools
import numbers
import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from math import inf, isfinite, isinf, nan
from typing import Any, TypeAlias

import numpy as np

from egd.features.frames import Category, is_missing
from egd.features.hashed import dates, mismatches
from egd.features.hashed import entries as kinds
from egd.features.hashed import schema as flag
from egd.features.hashed.entries import KEY, LONGEST_KEY, MOST_KEY_BYTES, NUMBER, TEXT, TOKEN
from egd.features.hashed.schema import CODES, FILLED, SENTENCES, Dialect, Schema

Value: TypeAlias = Any  # whatever a row holds under a key
_PLAIN = frozenset((float, int, bool, np.float64, np.float32, np.int64, np.bool_))
_NUMBERS = float, int, np.bool_, numbers.Real, decimal.Decimal
_WORD, _NUMERAL = re.compile(r"\w+"), re.compile(r"-?[0-9]+")


class NonZero(float):
    """The cell of a sparse column."""


class RowValues:
    """The entries of one row, each a name, a kind and a value.

    ``number`` counts the rows that the learner has learned before it. If it ``learns``, the schema
    hears at once of what it did not know. Otherwise ``has_news`` says whether there is any such.
    """

    def __init__(self, schema: Schema, where: str, number: int, learns: bool) -> None:
        self.entries: list[tuple[str, int, float]] = []
        self.has_news = False
        self._schema, self._where, self._number, self._learns = schema, where, number, learns

    def add_keys(self, keys: Sequence[str]) -> None:
        """Take note of all the keys of a row, and fill in for those that it leaves out."""
        schema = self._schema
        if not schema.expected.issubset(keys):
            self.has_news = mismatches.compare_keys(schema, keys, self._where, is_frame=False)
            for key in schema.expected.difference(keys):
                if schema.flags[key] & flag.REQUIRED:
                    self._fill(key, len(self.entries))
        if self._learns:
            schema.meet(keys, self._number)

    def add_values(self, items: Iterable[tuple[str, Value]]) -> None:
        entries, flags_of = self.entries, self._schema.flags.get
        for key, value in items:
            held, flags, first = type(value), flags_of(key, 0), len(entries)
            if held is str and flags & (TEXT | CODES | SENTENCES | FILLED) == TEXT:
                entries += (key, KEY, 0.0), (f"{key}={value}", TEXT, 1.0)
            elif held in _PLAIN and flags & (NUMBER | CODES) == NUMBER and abs(value) < 1e38:
                entries.append((key, NUMBER, value))
            else:
                self._add(key, value, flags)
                if flags_of(key, 0) & FILLED:
                    self._fill(key, first)

    def _add(self, key: str, value: Value, flags: int) -> None:
        coded, dialect = bool(flags & CODES), self._schema.dialect
        if isinstance(value, Category):
            value, time = value.value, datetime.date | datetime.time | datetime.timedelta
            if dialect.dotted and isinstance(value, float):
                value, coded = str(value), False
            elif not isinstance(value, time) or (dialect.older and not flags & flag.KINDS):
                coded = True  # but a date stays a date, as it is in a dict
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        elif hasattr(value, "tolist") and not isinstance(value, np.generic):
            value = value.tolist()
        if is_missing(value):
            self._add_number(key, nan, flags)
        elif isinstance(value, datetime.date | datetime.time) and not coded:
            self._add_moment(key, value)
        elif isinstance(value, list | tuple | Set | Mapping):
            self._add_several(key, value, flags)
        elif flags & SENTENCES and _is_word(value):
            self._add_several(key, [value], flags)
        elif (coded or _is_word(value)) and _has_text(value):
            word, kind = code_of(value, dialect), kinds.CATEGORY if coded else TEXT
            self.entries += (key, KEY, 0.0), (f"{key}={word}", kind, 1.0)
            self._see(key, kind, flag.NUMERALS if _NUMERAL.fullmatch(word) else 0)
        elif isinstance(value, datetime.timedelta):
            self._add_number(key, datetime.timedelta.total_seconds(value), flags)
        else:
            flags |= flag.SPARSE if type(value) is NonZero else 0
            self._add_number(key, self._checked(key, value), flags)

    def _add_number(self, key: str, number: float, flags: int) -> None:
        if flags & (flag.NUMERALS | NUMBER) == flag.NUMERALS and number.is_integer():
            self.entries += (key, KEY, 0.0), (f"{key}={int(number)}", TEXT, 1.0)
            mismatches.compare_form(self._schema, key, NUMBER, 0, self._where)
        elif flags & (flag.SPARSE | NUMBER) == flag.SPARSE:
            self.entries += (key, KEY, 0.0), (key, TOKEN, number)
            self._see(key, TOKEN, flag.SPARSE)
        else:
            self.entries.append((key, NUMBER, number))
            self._see(key, NUMBER if number == number else 0)

    def _add_several(self, key: str, items: Collection[Value], flags: int) -> None:
        """Add tokens, with or without weights, or else a vector."""
        types, coded, kind = set(map(type, items)), bool(flags & CODES), TOKEN
        if isinstance(items, Mapping):
            where = f"{key!r} in {self._where}"
            words = list(items) if types == {str} else [key_text(own, where) for own in items]
            values = self._all_checked(key, items.values(), items)
        elif coded or isinstance(items, Set) or any(issubclass(own, str) for own in types):
            words = list(items) if types == {str} else self._words(key, items, coded)
            words = _WORD.findall(" ".join(words).lower()) if flags & SENTENCES else words
            values = [1.0] * len(words)
        elif types - _PLAIN and any(map(_is_word, items)):
            return self._add_several(key, self._words(key, items, coded), flags)
        else:
            values, kind = self._all_checked(key, items, items), kinds.ELEMENT
        if (size := len(values) * len(kinds.encoded(key))) > MOST_KEY_BYTES:
            raise ValueError(
                f"{key[:30]!r} in {self._where} is repeated in the names of its {len(values):,} "
                f"features, for {size:,} bytes, and the limit is {MOST_KEY_BYTES:,}; "
                "shorten the key"
            )
        names = (
            [f"{key}={word}" for word in words] if kind == TOKEN else _elements(key, len(values))
        )
        self.entries += (key, KEY, 0.0), *zip(names, [kind] * len(names), values, strict=True)
        if kind == TOKEN or self._schema.lengths.get(key) != len(names):
            self._see(key, kind if names else 0, length=len(names))
        return None

    def _words(self, key: str, items: Collection[Value], coded: bool) -> list[str]:
        present = [item for item in items if not is_missing(item)]
        for item in present:
            if not ((coded or _is_word(item)) and _has_text(item)):
                raise self._refusal(key, item, items)
        return [code_of(item, self._schema.dialect) for item in present]

    def _add_moment(self, key: str, moment: Value) -> None:
        """Add the trend, or a gap in its place, and the parts in the order of `dates.UNITS`."""
        schema, zone = self._schema, None
        if isinstance(moment, datetime.datetime) and moment.tzinfo is not None:
            zone = schema.zones.get(key, own := dates.zone_name(moment.tzinfo))
            if zone and (zone != own or moment.year > dates.LAST_PYTZ_YEAR):
                moment = dates.local(moment, zone)
        dated = isinstance(moment, datetime.date)
        trend = (
            dates.trend_of(moment, schema.steps_trend) if dated and schema.dialect.trend else nan
        )
        parts = [f"weekday {moment.weekday()}", f"month {moment.month}"] if dated else []
        if hasattr(moment, "hour") or schema.dialect.trend:
            parts.append(f"hour {getattr(moment, 'hour', 0)}")
        self.entries += (key, kinds.DATE, trend), *[(f"{key}={own}", TOKEN, 1.0) for own in parts]
        self._see(key, kinds.DATE if trend == trend else TOKEN)
        if zone and key not in schema.zones:
            self.has_news = True
            if self._learns and key in schema.flags:
                schema.zones[key] = zone

    def _fill(self, key: str, first: int) -> None:
        """Let stand-ins take the place of a key's numbers that are not among the last entries."""
        schema, last = self._schema, self.entries[first:]
        given = {name: v for name, kind, v in last if kind & kinds.NUMERIC and v == v}
        known = schema.stand_ins.get(key, {})
        if given.keys() - known.keys():
            self.has_news = True
            if self._learns:
                schema.note_numbers(key, given, self._number)
        missing = kinds.INDICATOR if schema.dialect.older else TOKEN
        for name, own in known.items() if schema.marks_numbers or schema.fills_gaps else ():
            if name not in given and own.since < self._number:
                self.entries += (key, KEY, 0.0), (name, kinds.ELEMENT, own.value)
                self.entries.append((f"{name} is missing", missing, own.indicator))

    def _see(self, key: str, kind: int, if_first: int = 0, length: int = 0) -> None:
        """Deal with a value of a kind, or a vector of a length, that its key may not have had."""
        schema, is_vector = self._schema, kind == kinds.ELEMENT
        if is_vector or not schema.flags.get(key, 0) & (kind or flag.KNOWN):
            mismatches.compare_form(schema, key, kind, length, self._where)
            self.has_news = True
            if self._learns:
                schema.note(key, kind, if_first)
                if is_vector and key in schema.flags:
                    schema.lengths.setdefault(key, length)

    def _all_checked(self, key: str, items: Collection[Value], holder: object) -> list[float]:
        if set(map(type, items)) <= {float, int} and all(abs(item) < 1e308 for item in items):
            return list(items)
        return [self._checked(key, item, holder) for item in items]

    def _checked(self, key: str, value: Value, holder: object = None) -> float:
        if is_missing(value):
            return nan
        if not isinstance(value, _NUMBERS) or isinstance(value, np.timedelta64):
            raise self._refusal(key, value, holder)
        try:
            number = float(value)
        except OverflowError:
            number = inf
        if isinf(number):
            raise ValueError(f"{key!r} in {self._where} must be finite or missing, got {number}")
        return number

    def _refusal(self, key: str, value: object, holder: object) -> TypeError:
        inside = "" if holder is None else f"a {type(holder).__name__} that holds "
        cure = f"if it holds codes, use categorical=[{key!r}] in the coder"
        if isinstance(holder, Mapping) or isinstance(value, Mapping):
            cure = "give each field of a nested record a key of its own"
        return TypeError(
            f"{key!r} in {self._where} must be a number, a string, a date, a duration, a list of "
            "strings or of numbers, a mapping to numbers, or missing, "
            f"got {inside}a {type(value).__name__}: {value!r:.60}; {cure}"
        )


@functools.lru_cache(32)
def _elements(key: str, length: int) -> list[str]:
    return [f"{key}[{k}]" for k in range(length)]


def _is_word(value: object) -> bool:
    return isinstance(value, str | enum.Enum) and not isinstance(value, int | float)


def _has_text(value: object) -> bool:
    """Say whether a value is one thing, whose text is the same in every process."""
    kind = type(value)
    own = kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__
    return own and not isinstance(value, list | tuple | Set | Mapping)


def code_of(value: Value, dialect: Dialect) -> str:
    """Return the text of a code: the same for 7, 7.0 and "7", and for a day and its midnight."""
    if isinstance(value, str):
        return "".join((value, ""))  # a subclass, such as an Enum, formats otherwise
    if isinstance(value, _NUMBERS) and not isinstance(value, bool | np.bool_ | np.timedelta64):
        number: Value = value
        whole = isinstance(number, int) or (isfinite(number) and number == int(number))
        return str(int(number) if whole else float(number))
    if isinstance(value, datetime.datetime) and not dialect.older:
        moment = dates.local(value, "UTC") if value.tzinfo else value
        return datetime.datetime.isoformat(moment, " ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta) and not dialect.older:
        return datetime.timedelta.__str__(value)
    return value.name if isinstance(value, enum.Enum) else str(value)


def key_name(key: object, where: str) -> str:
    """Return the text of a key, unless it is too long."""
    name = key if type(key) is str else key_text(key, where)
    if 4 * len(name) > LONGEST_KEY and (size := len(kinds.encoded(name))) > LONGEST_KEY:
        raise ValueError(
            f"a key of {where} may have {LONGEST_KEY:,} bytes, but {name[:30]!r}... has {size:,}; "
            "give it a shorter name"
        )
    return name


def key_text(key: object, where: str) -> str:
    """Spell a key. Most objects are refused, as their text differs from one process to the next."""
    if isinstance(key, str):
        return "".join((key, ""))
    if isinstance(key, tuple | frozenset):
        parts = [key_text(part, where) for part in key]
        return f"({', '.join(parts if isinstance(key, tuple) else sorted(parts))})"
    plain = int | float | np.integer | np.floating | enum.Enum | datetime.date | bytes
    if key is None or isinstance(key, plain):
        return str(key)
    raise TypeError(f"the keys of {where} must be strings, numbers or tuples, got {key!r}")
