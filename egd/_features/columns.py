"""The columns of pandas and polars frames as features, without a visit to each cell."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from egd._checks import FLOAT
from egd._features.arrays import is_pandas
from egd._features.entries import CROSS, hash_text, key_name

_EACH = slice(None)


class Column(NamedTuple):
    """One feature in each row. Its name is ``text.split("\\0")[codes]``, and 0 is no value."""

    text: str
    n_names: int  # in the text, unless one holds a NUL itself
    codes: Any
    values: Any

    def indices(self, size: int) -> np.ndarray | None:
        """Return the index in each row, unless a name holds a NUL."""
        hashed = np.empty(self.n_names, np.int64)
        return hashed[self.codes] if hash_text(self.text, size, hashed) else None


def times(first: Any, second: Any) -> Column | None:
    """Return the interaction of two columns, unless it overflows."""
    left, right = (np.array(c.text.split("\0"), object)[c.codes] for c in (first, second))
    names = np.ravel(np.add(left + CROSS, right, dtype=object)).tolist()
    with np.errstate(over="ignore"):
        values = np.multiply(first.values, second.values, dtype=FLOAT)
    return None if np.isinf(values).any() else Column("\0".join(names), len(names), _EACH, values)


def named_series(frame: Any, name: str) -> Iterator[tuple[str, Any]]:
    keys = set()
    for label, series in frame.items() if is_pandas(frame) else frame.to_dict().items():
        if (key := key_name(label, name)) in keys:
            raise ValueError(f"{name} has two columns named {key!r}")
        keys.add(key)
        yield key, series


def column_of(key: str, series: Any) -> Column | None:
    """Return a column of finite numbers or of strings. Any other is read through its `cells`."""
    return _from_pandas(key, series) if is_pandas(series) else _from_polars(key, series)


def cells(series: Any) -> list[Any]:
    if is_pandas(series) and series.dtype == "category":
        names = np.array([*map(category_name, series.cat.categories), None], object)
        return names[series.cat.codes].tolist()
    return series.to_list()


def records(frame: Any) -> list[dict[Any, Any]]:
    """Return the rows of a frame, or of a dict of series, as dicts."""
    columns = dict(frame.items()) if hasattr(frame, "items") else frame.to_dict()
    rows = zip(*map(cells, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def category_name(category: Any) -> str:
    return category if isinstance(category, str) else str(category)


def _from_pandas(key: str, series: Any) -> Column | None:
    dtype = series.dtype
    if dtype.kind in "biuf":
        return _numbers(key, series.astype(FLOAT).to_numpy())
    # Arrow holds no Python strings, and finds the distinct ones faster than they can be made.
    in_arrow = dtype.type is str and getattr(dtype, "storage", "python") != "python"
    if dtype == "category" or in_arrow:
        codes, distinct = series.factorize()
        return _strings(key, [*map(category_name, distinct.tolist()), ""], codes, codes >= 0)
    if dtype.kind != "O":
        return None
    objects = np.asarray(series, object)
    if (column := _strings(key, objects.tolist(), _EACH, 1.0)) is not None:
        return column
    present = series.notna().to_numpy()
    return _strings(key, np.where(present, objects, "").tolist(), _EACH, present)


def _from_polars(key: str, series: Any) -> Column | None:
    kind = type(series.dtype).__name__
    if series.dtype.is_integer() or series.dtype.is_float() or kind == "Boolean":
        return _numbers(key, series.cast(float).to_numpy())
    if kind not in ("String", "Categorical", "Enum"):
        return None
    text = series.cast(str).str.join(f"\0{key}=", ignore_nulls=False).item()
    if text is not None:
        return Column(f"{key}={text}", len(series), _EACH, 1.0)
    column = _from_polars(key, series.cast(str).fill_null(""))
    return column and column._replace(values=series.is_not_null().to_numpy())


def _numbers(key: str, values: np.ndarray) -> Column | None:
    if np.isfinite(values).all():
        return Column(key, 1, 0, values)
    return None if np.isinf(values).any() else Column(key, 1, 0, np.nan_to_num(values))


def _strings(key: str, strings: list[Any], codes: Any, values: Any) -> Column | None:
    try:
        return Column(f"{key}=" + f"\0{key}=".join(strings), len(strings), codes, values)
    except TypeError:  # not all are strings
        return None
