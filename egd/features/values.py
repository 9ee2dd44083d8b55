"""What each kind of named value means, for the rows that only Python can read."""

import datetime
import decimal
import enum
import functools
import math
import numbers
import sys
from collections.abc import Iterable, Mapping, Set
from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from egd.features.words import CATEGORY, DATE, ELEMENT, GROUP, KEY, NUMBER, SPARSE, TEXT, TOKEN

# A trend counts decades, so that it is near 1 in size and does not upset a numeric step size.
ORIGIN, DECADE = datetime.datetime(2020, 1, 1), datetime.timedelta(days=3652.5)
_PLAIN = frozenset((float, bool, np.float64, np.float32, np.int64, np.bool_))
_NUMBERS = float, int, np.bool_, numbers.Real, decimal.Decimal


class Dialect(NamedTuple):
    """How one learner reads values."""

    codes: frozenset[str]  # the keys whose values are codes, whatever their type
    trend: bool = True  # without it, a date is only categories, and a day is not its midnight
    dotted: bool = False  # the category 7.0 is the string "7.0", as in older checkpoints


class Category(str):
    """The cell of a column of categories, as text."""

    code: str

    @classmethod
    def of(cls, value: Any) -> "Category":
        category = cls("".join(value) if isinstance(value, str) else value)
        category.code = code_of(value)
        return category


class NonZero(float):
    """The cell of a sparse column."""


class RowWords:
    """The words of one row, with their tags and values."""

    def __init__(self, items: Iterable[tuple[Any, Any]], where: str, dialect: Dialect) -> None:
        self.names: list[str] = []
        self.tags: list[int] = []
        self.values: list[float] = []
        self._where, self._dialect = where, dialect
        names, tags, values, codes = self.names, self.tags, self.values, dialect.codes
        for key, value in items:
            if type(key) is not str:
                key = key_name(key, where)
            kind = type(value)
            if kind is str:
                names += key, f"{key}={value}"
                tags += KEY, CATEGORY if key in codes else TEXT
                values += 1.0, 1.0
            elif key not in codes and (
                (kind in _PLAIN and isfinite(value)) or (kind is int and abs(value) < 2**63)
            ):
                names.append(key)
                tags.append(NUMBER)
                values.append(value)
            else:
                self._add_other(key, value)

    def _add(self, name: str, tag: int, value: float = 1.0) -> None:
        self.names.append(name)
        self.tags.append(tag)
        self.values.append(value)

    def _add_other(self, key: str, value: Any) -> None:
        coded = key in self._dialect.codes
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        elif hasattr(value, "tolist") and not isinstance(value, np.generic):
            value = value.tolist()
        if is_missing(value):
            self._add(key, NUMBER, nan)
        elif isinstance(value, list | tuple | Set):
            self._add_listed(key, value, coded)
        elif isinstance(value, Mapping):
            self._add_weighted(key, value)
        elif isinstance(value, Category):
            dotted = self._dialect.dotted and value != value.code
            self._add(key, KEY)
            self._add(f"{key}={value if dotted else value.code}", TEXT if dotted else CATEGORY)
        elif (coded or _is_word(value)) and _has_text(value):
            self._add(key, KEY)
            self._add(f"{key}={code_of(value)}", CATEGORY if coded else TEXT)
        elif isinstance(value, datetime.date | datetime.time):
            self._add_moment(key, value)
        elif isinstance(value, datetime.timedelta):
            self._add(key, NUMBER, datetime.timedelta.total_seconds(value))
        else:
            self._add(key, SPARSE if type(value) is NonZero else NUMBER, self._number(key, value))

    def _add_weighted(self, key: str, weights: Mapping[Any, Any]) -> None:
        self._add(key, GROUP)
        for token, weight in weights.items():
            if type(token) is str and type(weight) in (int, float) and abs(weight) < 1e308:
                self._add(f"{key}={token}", TOKEN, weight)
                continue
            number = self._number(key, weight, weights)
            self._add(f"{key}={key_name(token, f'{key!r} in {self._where}')}", TOKEN, number)

    def _add_listed(self, key: str, items: Any, coded: bool) -> None:
        self._add(key, GROUP)
        kinds = set(map(type, items))
        floats = kinds == {float} and isfinite(sum(items))
        if kinds == {str}:
            self.names += [f"{key}={token}" for token in items]
            self.tags += [TOKEN] * len(items)
            self.values += [1.0] * len(items)
        elif coded or isinstance(items, Set) or (not floats and any(map(_is_word, items))):
            for token in items:
                if (coded or _is_word(token)) and _has_text(token) and not is_missing(token):
                    self._add(f"{key}={code_of(token)}", TOKEN)
                elif not is_missing(token):
                    raise self._refusal(key, token, items)
        else:
            self.values += items if floats else [self._number(key, x, items) for x in items]
            self.names += _element_names(key, len(items))
            self.tags += [ELEMENT] * len(items)

    def _add_moment(self, key: str, moment: Any) -> None:
        dated, trend = isinstance(moment, datetime.date), self._dialect.trend
        if dated and trend:
            clock = moment.time() if hasattr(moment, "hour") else datetime.time()
            moment = datetime.datetime.combine(moment, clock)  # as the local clock showed it
            self._add(key, DATE, (moment - ORIGIN).total_seconds() / DECADE.total_seconds())
        else:
            self._add(key, GROUP)
        if hasattr(moment, "hour"):
            self._add(f"{key}=hour {moment.hour}", TOKEN)
        if dated:
            self._add(f"{key}=weekday {moment.weekday()}", TOKEN)
            self._add(f"{key}=month {moment.month}", TOKEN)

    def _number(self, key: str, value: Any, holder: Any = None) -> float:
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

    def _refusal(self, key: str, value: Any, holder: Any) -> TypeError:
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


def _is_word(value: Any) -> bool:
    return isinstance(value, str | enum.Enum) and not isinstance(value, int | float)


def _has_text(value: Any) -> bool:
    """Say whether a value is one thing, whose text is the same in every process."""
    kind = type(value)
    own = kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__
    return own and not isinstance(value, list | tuple | Set | Mapping)


def code_of(value: Any) -> str:
    """Return the text of a code: the same for 7, 7.0 and "7"."""
    if isinstance(value, str):
        return "".join((value, ""))  # a subclass, such as an Enum, formats otherwise
    if isinstance(value, _NUMBERS) and not isinstance(value, bool | np.bool_ | np.timedelta64):
        number: Any = value
        whole = isinstance(number, int) or (isfinite(number) and number == int(number))
        return str(int(number) if whole else float(number))
    return value.name if isinstance(value, enum.Enum) else str(value)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def key_name(key: Any, where: str) -> str:
    """Return the text of a key. That of most objects differs from one process to the next."""
    if isinstance(key, str):
        return "".join((key, ""))
    if isinstance(key, int | float | np.integer | np.floating):
        return str(key)
    if isinstance(key, tuple):
        return f"({', '.join(key_name(part, where) for part in key)})"
    raise TypeError(f"the keys of {where} must be strings, numbers or tuples, got {key!r}")
