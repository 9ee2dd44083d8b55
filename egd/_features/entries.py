"""What named values mean: each gives some features, and a feature is a name and a number."""

import decimal
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cache
from math import isfinite
from typing import Any

import numpy as np

from egd._compile.jit import bind
from egd._features.murmur import hash_names

Pairs = Sequence[tuple[str, str]]
CROSS = "*"  # between the two names of an interaction
_PLAIN = frozenset((float, bool, np.float64, np.float32, np.int64, np.bool_))
_NUMBERS = float, int, np.bool_, numbers.Real, decimal.Decimal


def add_items(
    items: Iterable[tuple[Any, Any]], names: list[str], values: list[float], where: str
) -> None:
    """Append the features of some keys and their values."""
    for key, value in items:
        if type(key) is not str:
            key = key_name(key, where)
        kind = type(value)
        if kind is str:
            names.append(f"{key}={value}")
            values.append(1.0)
        elif (kind in _PLAIN and isfinite(value)) or (kind is int and abs(value) < 2**63):
            names.append(key)
            values.append(value)
        elif value is not None:
            _add_other(key, value, names, values, where)


def _add_other(key: str, value: Any, names: list[str], values: list[float], where: str) -> None:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if math.isinf(number):
            raise ValueError(f"{key!r} in {where} must be finite or missing, got {number}")
        if number == number:
            names.append(key)
            values.append(number)
        return
    listed = isinstance(value, list | tuple | Set)
    for token in value if listed else (value,):
        if isinstance(token, str):
            names.append("=".join((key, token)))  # a subclass, such as an Enum, formats otherwise
            values.append(1.0)
        elif not _is_missing(token):
            found = f"a {type(value).__name__} that holds " if listed else ""
            raise TypeError(
                f"{key!r} in {where} must be a number, a string, a list or set of strings, or "
                f"missing, got {found}a {type(token).__name__}: {token!r:.60}"
            )


def _is_missing(value: Any) -> bool:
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


def add_products(
    items: Iterable[tuple[Any, Any]],
    pairs: Pairs,
    names: list[str],
    values: list[float],
    where: str,
) -> None:
    """Append, for each pair of keys, the products of their features."""
    found: dict[str, tuple[list[str], list[float]]] = {k: ([], []) for pair in pairs for k in pair}
    for key, value in items:
        own = found.get(key if type(key) is str else key_name(key, where))
        if own is not None:
            add_items(((key, value),), *own, where)
    for pair in pairs:
        first, second = sorted(pair)
        for name, value in zip(*found[first], strict=True):
            for other_name, other in zip(*found[second], strict=True):
                names.append(f"{name}{CROSS}{other_name}")
                values.append(float(value) * float(other))
                if math.isinf(values[-1]):
                    raise ValueError(
                        f"the product of {first!r} and {second!r} overflows in {where}"
                    )


def hash_list(names: list[str], size: int, indices: np.ndarray) -> None:
    """Write each name's index."""
    if names and not hash_text("\0".join(names), size, indices):  # a name holds the separator
        text = b"\xff".join([name.encode("utf-8", "surrogatepass") for name in names])
        text += b"\xff" * 4
        _name_hasher()(np.frombuffer(text, np.uint8), 0xFF, size, indices)  # UTF-8 never does


def hash_text(text: str, size: int, indices: np.ndarray) -> bool:
    """Write the index of each name in ``text``. Say whether NULs part it into as many."""
    encoded = np.frombuffer(text.encode("utf-8", "surrogatepass") + b"\0\0\0\0", np.uint8)
    return _name_hasher()(encoded, 0, size, indices)


@cache
def _name_hasher() -> Callable[..., bool]:
    return bind(hash_names, np.empty(1, np.uint8), 0, 0, np.empty(1, np.int64))
