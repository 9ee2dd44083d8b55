"""The frames of pandas, polars and Arrow, told apart and taken apart without importing any."""

import datetime
import math
import re
import sys
from collections.abc import Container, Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np

from egd._types import Floats, Integers

Frame: TypeAlias = Any  # of pandas or polars, or an Arrow table or record batch
Series: TypeAlias = Any  # a column of one
_ARRAYS = re.compile(r"(sparse\[)?(u?int\d|float|double|bool)|date|timestamp|timedelta|duration")
TIMES, CATEGORIES = ("date", "time", "duration"), ("categor", "enum", "dictionary")
_INDEX = re.compile(r"__index_level_\d+__")


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def is_pandas(x: object) -> bool:
    return hasattr(type(x), "iat")  # which a lazy frame, such as Dask's, lacks


def is_polars(x: object) -> bool:
    return hasattr(type(x), "get_column")


def is_frame(x: Frame) -> bool:
    """Say whether ``x`` is a pandas or a polars frame, or an Arrow table or record batch."""
    return is_polars(x) or hasattr(type(x), "itercolumns") or (is_pandas(x) and x.ndim == 2)


class Category(str):
    """The cell of a column of categories, as text."""

    value: object

    @classmethod
    def of(cls, value: object) -> "Category":
        category = cls("".join(value) if isinstance(value, str) else value)
        category.value = value
        return category


def labels_of(frame: Frame) -> list[Hashable]:
    return list(frame.columns if is_pandas(frame) or is_polars(frame) else frame.column_names)


def columns_of(frame: Frame) -> Iterator[tuple[Hashable, Series]]:
    """Yield each label with its column."""
    if is_pandas(frame):
        return frame.items()
    columns = frame.get_columns() if is_polars(frame) else frame.columns
    return zip(labels_of(frame), columns, strict=True)


def reordered(frame: Frame, order: list[int]) -> Frame:
    if is_pandas(frame):
        return frame.iloc[:, order]
    return frame[:, order] if is_polars(frame) else frame.select(order)


def without_index(X: Frame, learned: Container[object] = ()) -> Frame:
    """Drop the columns in which Parquet and Arrow keep a pandas index, unless they were learned."""
    labels = labels_of(X) if is_frame(X) else []
    kept = [k for k, own in enumerate(labels) if not _INDEX.fullmatch(str(own)) or own in learned]
    return X if len(kept) == len(labels) else reordered(X, kept)


def part_of(X: Frame, start: int, stop: int) -> Frame:
    """Return some rows of a frame or a list."""
    if start == 0 and stop >= len(X):
        return X
    return X.iloc[start:stop] if is_pandas(X) else X[start:stop]


def in_arrow(series: Series) -> Series:
    """Return a column as one Arrow array if it is held in Arrow's way, or else None."""
    if is_pandas(series):
        if getattr(series.dtype, "storage", "python") == "python":
            return None
        series = series.array.__arrow_array__()
    elif not hasattr(series, "to_pylist"):
        return None
    if hasattr(series.type, "index_type"):  # its chunks' categories may outnumber its indices
        wide = sys.modules["pyarrow"].dictionary("int64", series.type.value_type)
        series = series.cast(wide) if getattr(series, "num_chunks", 1) > 1 else series
    series = (
        series.cast("large_string") if str(series.type) == "string_view" else series
    )  # for take
    return series.combine_chunks() if hasattr(series, "combine_chunks") else series


def cells(series: Series, marks: bool = True, rows: Integers | None = None) -> list[object]:
    """Return a column, or some rows of it, as objects. If it ``marks``, some are a `Category`."""
    array, kind = in_arrow(series), type_name(series)
    if array is not None:
        items = (array if rows is None else array.take(rows)).to_pylist()
    elif kind == "category":  # with a gap, its own list would have floats for integers
        codes, distinct = (series if rows is None else series.take(rows)).factorize()
        items = [*map([*distinct, None].__getitem__, codes.tolist())]
    elif rows is not None:
        items = (series.take(rows) if is_pandas(series) else series.gather(rows)).to_list()
    else:
        items = series.to_list()
    if kind.startswith("map"):
        return [None if item is None else dict(item) for item in items]
    if marks and kind.startswith(CATEGORIES):
        return [None if item is None else Category.of(item) for item in items]
    return items


def type_name(series: Series) -> str:
    """Return the name of a column's type, in lower case, as its own library gives it."""
    dtype = series.dtype if hasattr(type(series), "dtype") else series.type
    return (type(dtype).__name__ if isinstance(dtype, np.dtype) else str(dtype)).lower()


def as_array(series: Series) -> tuple[np.ndarray | None, datetime.tzinfo | str | None]:
    """Return a column of numbers, durations or dates, and any zone: the dates are then in UTC."""
    if not _ARRAYS.match(type_name(series)):
        return None, None
    if (array := in_arrow(series)) is not None:
        array = array.cast("int8") if str(array.type) == "bool" else array
        values, zone = array.to_numpy(False), getattr(array.type, "tz", None)
    elif not is_pandas(series):
        values = (series if series.dtype.is_temporal() else series.cast(float)).to_numpy()
        zone = getattr(series.dtype, "time_zone", None)
    elif series.dtype.kind in "mM" or isinstance(series.dtype, np.dtype):
        values, zone = np.asarray(series.values), getattr(series.dtype, "tz", None)
    else:
        values, zone = series.to_numpy(float, na_value=np.nan), None
    kind = values.dtype.kind
    return values.astype(f"{kind}8[us]" if kind in "mM" else float, copy=False), zone


def cell_labels(series: Series) -> Integers | None:
    """Return integers that are equal only where a column's cells are, if that is quick."""
    if (array := in_arrow(series)) is not None:
        is_coded = hasattr(array.type, "index_type")
        if not (is_coded or re.match(r"(large_)?string|u?int|double", str(array.type))):
            return None
        return array.dictionary_encode().indices.cast("int64").fill_null(-1).to_numpy()
    if not is_pandas(series):
        is_flat = not (series.dtype.is_nested() or str(series.dtype) == "Object")
        return series.hash().to_numpy() if is_flat else None
    if series.dtype == object:
        # Readers of files make one object of each distinct string, so its address stands for it.
        return np.frombuffer(series.to_numpy().tobytes(), np.uintp)
    return series.factorize()[0]


def records(frame: Frame) -> list[dict[Hashable, object]]:
    """Return the rows of a frame as dicts."""
    rows: list[dict[Hashable, object]] = [{} for _ in range(len(frame))]
    for label, series in columns_of(frame):
        for row, cell in zip(rows, cells(series), strict=True):
            row[label] = cell
    return rows


def states_of(X: Frame, by_name: bool) -> Series:
    """Return a batch as something that yields its rows, be it a frame or a Series."""
    if is_frame(X) and by_name:
        return records(X)
    if is_frame(X) and not is_pandas(X):
        check_no_dates(X, "X")
    return np.asarray(X) if is_frame(X) or hasattr(X, "to_numpy") else X


def n_sparse(frame: Frame) -> int:
    """Count the columns of numbers that do not store their zeros."""
    dtypes = frame.dtypes.tolist() if is_pandas(frame) else []
    return sum(map(_is_sparse, dtypes))


def nonzeros(series: Series) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the rows and the values that such a column stores."""
    if not (is_pandas(series) and _is_sparse(series.dtype)):
        return None
    return series.array.sp_index.to_int_index().indices, series.array.sp_values


def _is_sparse(dtype: object) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.number | np.bool_) and bool(fill == 0)


def compressed(frame: Frame) -> tuple[Integers, Integers, Floats]:
    """Return a pandas frame of numbers as the three arrays of a CSR matrix."""
    every = np.arange(len(frame))
    stored = [nonzeros(s) or (every, s.to_numpy(float, na_value=np.nan)) for _, s in frame.items()]
    rows, values = map(np.concatenate, zip(*stored, strict=True))
    indices = np.repeat(np.arange(len(stored)), [len(own) for own, _ in stored])
    order, counts = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=len(frame))
    return np.r_[0, np.cumsum(counts)], indices[order], values[order]


def check_no_dates(frame: Frame, name: str) -> None:
    """Refuse the dates of polars and Arrow, which would turn into numbers without a word."""
    for label, series in columns_of(frame):
        if (kind := type_name(series)).startswith(TIMES):
            raise TypeError(
                f"{name} must hold real numbers, but its column {label!r} is of type {kind}; "
                "egd.Hashed() reads dates and durations"
            )
