"""Checks at the door: each returns a clean value, or raises an error that names the argument."""

import contextlib
import functools
import math
import numbers
import os
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

import numpy as np

FLOAT = np.dtype(np.float64)
LIMIT = 1e300  # a larger weight counts as an overflow; the rest of the range is room for sums
MAX_WEIGHTS = 2**31 - 1  # traces keep their positions as 32-bit integers
BLOCK = 2**17  # entries converted or scanned at a time, so that a large array is never copied whole
FEWER_FEATURES = "use fewer features, or hash them with egd.Hashed(size=...)"

_KINDS = {"c": "complex numbers", "U": "strings", "S": "strings", "T": "strings"}


def real_array(value: object, name: str, batch: bool = False) -> np.ndarray:
    """Return ``value`` as an array of real numbers, in its own dtype and layout.

    An error names the row of a matrix, and that of a vector too if it is a ``batch``.
    """
    array = value if type(value) is np.ndarray else _as_array(value, name, batch)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in _KINDS and isinstance(value, list | tuple):
        array = np.array(value, object)  # one odd item has made all of them strings or complex
    if array.dtype.kind != "O":
        found = _KINDS.get(array.dtype.kind, f"dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, got {found}")
    for position, item in enumerate(array.flat):
        if not isinstance(item, numbers.Real | np.bool_ | Decimal):
            found = _KINDS.get(np.asarray(item).dtype.kind) or f"a {type(item).__name__}"
            place = _row(array, position, batch)
            raise TypeError(f"{name} must hold real numbers, got {found}{place}")
    try:
        return array.astype(FLOAT)
    except OverflowError as error:
        raise ValueError(f"{name} holds an integer too large for float64") from error


def _as_array(value: object, name: str, batch: bool) -> np.ndarray:
    """Convert ``value``, unless that would silently drop a mask."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: {error}") from error
    parts = value if array.ndim > 1 and isinstance(value, list | tuple) else (value,)
    for part in parts:
        if type(part) is not np.ndarray and isinstance(part, np.ndarray) and np.ma.is_masked(part):
            place = _row(array, int(np.ma.getmaskarray(np.ma.array(value)).argmax()), batch)
            raise ValueError(f"{name} has masked values{place}; fill or drop them")
    return array


def _row(array: np.ndarray, position: int, batch: bool) -> str:
    """Say where a flat position is, for a message."""
    return f" in row {position * len(array) // array.size}" if array.ndim + batch > 1 else ""


def floats(value: object, name: str) -> np.ndarray:
    """Return ``value`` as a C-ordered, finite float64 array, which may be the caller's own."""
    array = np.asarray(real_array(value, name), dtype=FLOAT, order="C")
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0]
        place = f" at index {', '.join(map(str, position))}" if array.ndim else ""
        raise ValueError(f"{name} must be finite, got {array[tuple(position)]}{place}")
    return array


def finite_rows(array: np.ndarray, name: str) -> None:
    """Raise if a row of a batch holds NaN or infinity."""
    if array.dtype.kind != "f" or not array.size:
        return
    with np.errstate(all="ignore"):
        if np.isfinite(array.sum()):  # one pass, and one release of the GIL
            return
    rows = max(1, BLOCK * len(array) // array.size)
    for start in range(0, len(array), rows):
        good = np.isfinite(array[start : start + rows])
        if not good.all():
            row, *rest = np.argwhere(~good)[0]
            found = array[(start + row, *rest)]
            raise ValueError(f"{name} must be finite, got {found} in row {start + row}")


def per_row(value: object, name: str, rows: int, width: int = 1) -> np.ndarray:
    """Return ``width`` finite numbers for each row of a batch, as a ``(rows, width)`` array."""
    array = real_array(value, name, batch=True)
    if array.ndim == 1 and (width == 1 or not array.size):
        array = array.reshape(len(array), width)
    if array.ndim != 2 or array.shape[1] != width:
        wanted = f"({rows},)" if width == 1 else f"({rows}, {width})"
        raise ValueError(f"{name} must have shape {wanted}, got {array.shape}")
    same_length(name, len(array), rows)
    array = np.ascontiguousarray(array, dtype=FLOAT)
    finite_rows(array, name)
    return array


def rows_at_least(array: np.ndarray, name: str, low: float) -> None:
    """Raise if a row of what `per_row` returned is below ``low``."""
    if low > -math.inf and array.min(initial=low) < low:
        row, column = np.argwhere(array < low)[0]
        raise ValueError(f"{name} must be at least {low:g}, got {array[row, column]} in row {row}")


def same_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(
            f"{name} has length {length} but the batch has {rows} rows: "
            f"row {min(length, rows)} has no partner"
        )


def integers(value: object, name: str) -> np.ndarray:
    """Return ``value`` as a C-ordered int64 array, which may be the caller's own."""
    array = real_array(value, name)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must be integers, got dtype {array.dtype}")
    return np.asarray(array, dtype=np.int64, order="C")


def number(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return one finite number in ``[low, high]``."""
    if type(value) is int and abs(value) < 2**63:
        value = float(value)
    elif not isinstance(value, float):
        array = real_array(value, name)
        if array.size != 1:
            raise ValueError(f"{name} must be one number, got shape {array.shape}")
        value = float(array.item())
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    if not low <= value <= high:
        wanted = f"at least {low:g}" if high == math.inf else f"in [{low:g}, {high:g}]"
        raise ValueError(f"{name} must be {wanted}, got {value}")
    return float(value)


def positive(value: object, name: str) -> float:
    checked = number(value, name)
    if checked <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return checked


def integer(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> int:
    """Return one integer in ``[low, high]``."""
    if (
        hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1
    ):  # an array, or a torch tensor
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    if value > high:
        raise ValueError(f"{name} must be at most {high}, got {value}")
    return int(value)


def feature_count(features: object) -> int:
    """Return how many features a count or a coder stands for."""
    return integer(getattr(features, "n_features", features), "features", 1)


def flag(value: object, name: str) -> bool:
    array = real_array(value, name)
    if array.size != 1 or array.item() not in (0, 1):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(array.item())


def choice(value: object, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def fits_in_memory(
    count: int, bytes_each: int, what: str = "the learner's state", advice: str = FEWER_FEATURES
) -> None:
    """Refuse a table at once, before the system would kill the process for filling it."""
    if count * bytes_each < BLOCK:
        return
    limit = int(min(MAX_WEIGHTS, _memory() / bytes_each))
    if count > limit:
        raise ValueError(
            f"{what} would have {count:,} entries, and at most {limit:,} fit in memory here; "
            f"{advice}"
        )


def size_advice(features: object) -> str:
    """Say how to make do with fewer weights. A coder has its own way, as ``_size_advice``."""
    return getattr(features, "_size_advice", FEWER_FEATURES)


def _memory() -> float:
    """Return the bytes that this process may use: the machine's, or less under a cap."""
    if os.name != "posix":
        return math.inf
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, _container_memory(), *(cap for cap in caps if cap > 0))


@functools.cache
def _container_memory() -> float:
    with contextlib.suppress(OSError, ValueError):  # outside a container, or "max"
        return int(Path("/sys/fs/cgroup/memory.max").read_text())
    return math.inf
