"""What each kind of named value means, for the rows that only Python can read."""

import datetime
import decimal
import enum
import functools
import math
import numbers
import re
from collections.abc import Collection, Iterable, Mapping, Set
from math import isfinite, nan
from typing import Any, TypeAlias

import numpy as np

from egd.features.frames import Category, is_missing
from egd.features.hashed import dates
from egd.features.hashed.entries import (
    CATEGORY,
    DATE,
    ELEMENT,
    KEY,
    LONGEST_KEY,
    NUMBER,
    TEXT,
    TOKEN,
    encoded,
)
from egd.features.hashed.mismatches import compare_forms
from egd.features.hashed.schema import (
    CODES,
    KINDS,
    KNOWN,
    NUMERALS,
    SENTENCES,
    Dialect,
    Schema,
    Sighting,
)

Value: TypeAlias = Any  # whatever a row holds under a key
_PLAIN = frozenset((float, bool, np.float64, np.float32, np.int64, np.bool_))
_NUMBERS = float, int, np.bool_, numbers.Real, decimal.Decimal
_WORD, _NUMERAL = re.compile(r"\w+"), re.compile(r"-?[0-9]+")


class NonZero(float):
    """The cell of a sparse column. It is a token, since its zeros are not listed."""


class RowValues:
    """The names, kinds and values of one row's entries, and what is unusual about them."""

    def __init__(
        self, items: Iterable[tuple[Value, Value]], where: str, t: int, schema: Schema
    ) -> None:
        self.names: list[str] = []
        self.kinds: list[int] = []
        self.values: list[float] = []
        self.keys: list[str] = []
        self.sightings: list[Sighting] = []
        self._where, self._t, self._schema = where, t, schema
        names, kinds, values, flags_of = self.names, self.kinds, self.values, schema.flags.get
        for key, value in items:
            if type(key) is not str or 4 * len(key) > LONGEST_KEY:
                key = key_name(key, where)
            self.keys.append(key)
            kind, flags = type(value), flags_of(key, 0)
            if kind is str and flags & (TEXT | CODES | SENTENCES) == TEXT:
                names += key, f"{key}={value}"
                kinds += KEY, TEXT
                values += 1.0, 1.0
            elif flags & (NUMBER | CODES) == NUMBER and (
                (kind in _PLAIN and isfinite(value)) or (kind is int and abs(value) < 2**63)
            ):
                names.append(key)
                kinds.append(NUMBER)
                values.append(value)
            elif isinstance(value, datetime.date) and not flags & CODES and value == value:
                self._add_moment(key, value)
            else:
                self._add_other(key, value, flags)

    def _add(self, name: str, kind: int, value: float = 1.0) -> None:
        self.names.append(name)
        self.kinds.append(kind)
        self.values.append(value)

    def _add_tokens(self, names: list[str]) -> None:
        self.names += names
        self.kinds += [TOKEN] * len(names)
        self.values += [1.0] * len(names)

    def _see(
        self,
        key: str,
        kind: int,
        numbers: Mapping[str, float] = {},
        zone: str | None = None,
        is_numeral: bool = False,
    ) -> None:
        """Report a value unless its key has had the like. No flag holds a length or a zone."""
        usual = self._schema.flags.get(key, 0) & (kind or KNOWN) and kind != ELEMENT
        if not usual or (zone and key not in self._schema.zones):
            self.sightings.append(Sighting(key, kind, self._t, numbers, zone, is_numeral))

    def _add_other(self, key: str, value: Value, flags: int) -> None:
        coded, dialect = bool(flags & CODES), self._schema.dialect
        if isinstance(value, Category) and not is_code(value.value, flags, dialect):
            value = value.value
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        elif hasattr(value, "tolist") and not isinstance(value, np.generic):
            value = value.tolist()
        if is_missing(value):
            self._add(key, NUMBER, nan)
            self._see(key, 0)
        elif isinstance(value, list | tuple | Set):
            self._add_listed(key, value, flags)
        elif isinstance(value, Mapping):
            self._add_weighted(key, value)
        elif flags & SENTENCES and _is_word(value):
            self._add_listed(key, [value], flags)
        elif isinstance(value, Category):
            dotted = dialect.dotted and isinstance(value.value, float)
            code = str(value) if dotted else code_of(value.value, dialect)
            self._add_word(key, code, TEXT if dotted else CATEGORY)
        elif (coded or _is_word(value)) and _has_text(value):
            self._add_word(key, code_of(value, dialect), CATEGORY if coded else TEXT)
        elif isinstance(value, datetime.date | datetime.time):
            self._add_moment(key, value)
        elif type(value) is NonZero:
            self._add(key, KEY)
            self._add(key, TOKEN, value)
        else:
            self._add_number(key, value, flags)

    def _add_word(self, key: str, word: str, kind: int) -> None:
        self._add(key, KEY)
        self._add(f"{key}={word}", kind)
        self._see(key, kind, is_numeral=kind == TEXT and is_numeral(word))

    def _add_number(self, key: str, value: Value, flags: int) -> None:
        is_duration = isinstance(value, datetime.timedelta)
        number = (
            datetime.timedelta.total_seconds(value) if is_duration else self._number(key, value)
        )
        if flags & (NUMERALS | NUMBER) == NUMERALS and number.is_integer():
            self._add(key, KEY)
            self._add(f"{key}={int(number)}", TEXT)
            compare_forms(self._schema, [Sighting(key, NUMBER)], self._where)
        else:
            self._add(key, NUMBER, number)
            self._see(key, NUMBER if number == number else 0, numbers={key: number})

    def _add_weighted(self, key: str, weights: Mapping[Value, Value]) -> None:
        self._add(key, KEY)
        self._see(key, TOKEN if weights else 0)
        for token, weight in weights.items():
            if not (type(token) is str and type(weight) in (int, float) and abs(weight) < 1e308):
                weight = self._number(key, weight, weights)
                token = key_text(token, f"{key!r} in {self._where}")
            self._add(f"{key}={token}", TOKEN, weight)

    def _add_listed(self, key: str, items: Collection[Value], flags: int) -> None:
        self._add(key, KEY)
        types, coded = set(map(type, items)), bool(flags & CODES)
        floats = types == {float} and isfinite(sum(items))
        if types != {str}:
            if not (coded or isinstance(items, Set) or (not floats and any(map(_is_word, items)))):
                vector = items if floats else [self._number(key, x, items) for x in items]
                return self._add_vector(key, vector)
            present = [token for token in items if not is_missing(token)]
            for token in present:
                if not ((coded or _is_word(token)) and _has_text(token)):
                    raise self._refusal(key, token, items)
            items = [code_of(token, self._schema.dialect) for token in present]
        if flags & SENTENCES:
            items = _WORD.findall(" ".join(items).lower())
        self._add_tokens([f"{key}={token}" for token in items])
        return self._see(key, TOKEN if items else 0)

    def _add_vector(self, key: str, vector: Collection[float]) -> None:
        names, schema = _element_names(key, len(vector)), self._schema
        self.names += names
        self.kinds += [ELEMENT] * len(vector)
        self.values += vector
        if schema.lengths.get(key) != len(vector):
            self._see(key, ELEMENT if names else 0, numbers=dict(zip(names, vector, strict=True)))

    def _add_moment(self, key: str, moment: Value) -> None:
        schema, zone = self._schema, None
        if isinstance(moment, datetime.datetime) and moment.tzinfo is not None:
            zone = schema.zones.get(key, own := dates.zone_name(moment.tzinfo))
            if zone and (zone != own or moment.year > dates.LAST_PYTZ_YEAR):
                moment = dates.local(moment, zone)
        dated, has_hour = isinstance(moment, datetime.date), hasattr(moment, "hour")
        if dated and schema.dialect.trend:
            trend, has_hour = dates.trend_of(moment, schema.steps_trend), True
            self._add(key, DATE, trend)
            self._see(key, DATE, numbers={key: trend}, zone=zone)
        else:
            self._add(key, KEY)
            self._see(key, TOKEN, zone=zone)
        names = [f"{key}=hour {getattr(moment, 'hour', 0)}"] if has_hour else []
        if dated:
            names += f"{key}=weekday {moment.weekday()}", f"{key}=month {moment.month}"
        self._add_tokens(names)

    def _number(self, key: str, value: Value, holder: object = None) -> float:
        if is_missing(value):
            return nan
        if not isinstance(value, _NUMBERS) or isinstance(value, np.timedelta64):
            raise self._refusal(key, value, holder)
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if math.isinf(number):
            raise ValueError(f"{key!r} in {self._where} must be finite or missing, got {number}")
        return number

    def _refusal(self, key: str, value: object, holder: object) -> TypeError:
        nested = isinstance(holder, Mapping) or isinstance(value, Mapping)
        inside = "" if holder is None else f"a {type(holder).__name__} that holds "
        cure = f"if it holds codes, use Hashed(categorical=[{key!r}])"
        if nested:
            cure = "give each field of a nested record a key of its own"
        return TypeError(
            f"{key!r} in {self._where} must be a number, a string, a date, a duration, a list of "
            "strings or of numbers, a mapping to numbers, or missing, "
            f"got {inside}a {type(value).__name__}: {value!r:.60}; {cure}"
        )


@functools.lru_cache(32)
def _element_names(key: str, length: int) -> list[str]:
    return [f"{key}[{k}]" for k in range(length)]


def _is_word(value: object) -> bool:
    return isinstance(value, str | enum.Enum) and not isinstance(value, int | float)


def _has_text(value: object) -> bool:
    """Say whether a value is one thing, whose text is the same in every process."""
    kind = type(value)
    own = kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__
    return own and not isinstance(value, list | tuple | Set | Mapping)


def is_numeral(word: str) -> bool:
    return _NUMERAL.fullmatch(word) is not None


def is_code(category: object, flags: int, dialect: Dialect) -> bool:
    """Say whether a frame's category is a code. A date stays a date, as it is in a dict."""
    is_time = isinstance(category, datetime.date | datetime.time | datetime.timedelta)
    return not is_time or bool(flags & CODES) or (dialect.literal_dates and not flags & KINDS)


def code_of(value: Value, dialect: Dialect) -> str:
    """Return the text of a code: the same for 7, 7.0 and "7", and for a day and its midnight."""
    if isinstance(value, str):
        return "".join((value, ""))  # a subclass, such as an Enum, formats otherwise
    if isinstance(value, _NUMBERS) and not isinstance(value, bool | np.bool_ | np.timedelta64):
        number: Value = value
        whole = isinstance(number, int) or (isfinite(number) and number == int(number))
        return str(int(number) if whole else float(number))
    if isinstance(value, datetime.datetime) and not dialect.literal_dates:
        moment = dates.local(value, "UTC") if value.tzinfo else value
        return datetime.datetime.isoformat(moment, " ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta) and not dialect.literal_dates:
        return datetime.timedelta.__str__(value)
    return value.name if isinstance(value, enum.Enum) else str(value)


def key_name(key: object, where: str) -> str:
    """Return the text of a key, unless it is too long."""
    name = key_text(key, where)
    if 4 * len(name) > LONGEST_KEY and (size := len(encoded(name))) > LONGEST_KEY:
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
