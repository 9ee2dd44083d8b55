"""The columns of frames as words, without a visit to each cell."""

import datetime
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from egd._checks import FLOAT
from egd._jit import bind
from egd.features import frames
from egd.features.values import DECADE, ORIGIN, Dialect, NonZero, code_of, key_name
from egd.features.words import CATEGORY, DATE, NUMBER, TEXT, TOKEN, encoded
from egd.features.workspace import Columns, Workspace
from egd._random import GOLDEN

_EACH = slice(None)  # in place of codes: each row has a name of its own
_FEW = 512  # rows, among which it does not pay to look for repeats
_HOUR = datetime.timedelta(hours=1) // datetime.timedelta(microseconds=1)


class Column(NamedTuple):
    """One entry in each row. It is named by its key, or else by ``text.split("\\0")[codes]``."""

    tag: int
    values: Any  # NaN for a gap. With names, any other is 1
    text: str = ""
    n_names: int = 0  # in the text, unless one holds a NUL itself
    codes: Any = _EACH


def add_frame(space: Workspace, frame: Any, name: str, dialect: Dialect, first: int) -> None:
    """Write a frame, whose rows are those of ``name`` from ``first`` on."""
    series, length = named_series(frame, name), len(frame)
    space.add_names(0, list(series))
    count, written = len(series), []
    rest: dict[int, dict[str, Any]] = {}  # read by rows, which also says where a bad value is
    known: set[str] | None = None
    for number, (key, own) in enumerate(series.items()):
        cells: Iterable[tuple[int, Any]] | None = None
        stored = frames.nonzeros(own) if key not in dialect.codes else None
        if stored and 2 * len(stored[0]) < length and np.isfinite(stored[1]).all():
            known = set(space.work.keys.names()) if known is None else known
            if key not in known:
                cells = zip(stored[0].tolist(), map(NonZero, stored[1].tolist()), strict=True)
        columns = [] if cells else _columns(key, own, dialect)
        for column in columns:
            if column.n_names and not space.add_text(count, encoded(column.text), column.n_names):
                columns = []  # only strings can hold a NUL, and they make a single column
            else:
                written.append((number, count, column._replace(text="")))
                count += column.n_names
        for t, cell in () if columns else cells or enumerate(frames.cells(own)):
            rest.setdefault(t, {})[key] = cell
    space.replace(columns=_together(written, length))
    space.work.rows[:] = count
    if rest:
        space.add_rows([rest.get(t, {}) for t in range(length)], name, dialect, first)


def _together(written: list[tuple[int, int, Column]], length: int) -> Columns:
    columns, each = Columns.of(len(written), length), np.arange(length, dtype=FLOAT)
    for c, (key, start, column) in enumerate(written):
        cells = columns.cells[c * length : (c + 1) * length]
        columns.keys[c], columns.tags[c] = key, column.tag
        if column.n_names:
            np.add(each if column.codes is _EACH else column.codes, start * column.values, cells)
        else:
            cells[:] = column.values
    return columns


def named_series(frame: Any, name: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for label, series in frames.columns_of(frame):
        if (key := key_name(label, name)) in named:
            raise ValueError(f"{name} has two columns named {key!r}")
        named[key] = series
    return named


def _columns(key: str, series: Any, dialect: Dialect) -> list[Column]:
    """Return the entries of a column of one kind. Of any other, return none."""
    if (array := frames.in_arrow(series)) is not None:
        return list(_from_arrow(key, array, dialect))
    return list((_from_pandas if frames.is_pandas(series) else _from_polars)(key, series, dialect))


def _from_pandas(key: str, series: Any, dialect: Dialect) -> Iterator[Column]:
    dtype, coded = series.dtype, key in dialect.codes
    if hasattr(dtype, "categories") or (coded and dtype.kind in "biuf"):
        codes, values = series.factorize()
        yield _codes(key, CATEGORY, values.tolist(), codes, dialect)
    elif dtype.kind in "biuf":
        plain = isinstance(dtype, np.dtype)
        yield from _numbers(series.to_numpy() if plain else series.to_numpy(FLOAT, na_value=np.nan))
    elif dtype.kind in "mM":
        local = series.dt.tz_localize(None) if hasattr(dtype, "tz") else series
        yield from _times(key, local.to_numpy(), dialect)
    elif dtype.kind == "O":
        objects, tag = series.to_numpy(object), CATEGORY if coded else TEXT
        # Readers of files make one object of each distinct string, so its address stands for it.
        rows, codes = distinct(np.frombuffer(objects.tobytes(), np.uintp))
        if (text := _joined(key, objects[rows].tolist())) is not None:
            yield Column(tag, 1.0, text, len(objects[rows]), codes)
            return
        present = series.iloc[rows].notna().to_numpy()
        if (text := _joined(key, np.where(present, objects[rows], "").tolist())) is not None:
            yield Column(tag, _ones(present[codes]), text, len(present), codes)


def _from_polars(key: str, series: Any, dialect: Dialect) -> Iterator[Column]:
    dtype, kind, coded = series.dtype, type(series.dtype).__name__, key in dialect.codes
    if kind in ("String", "Categorical", "Enum") or (coded and dtype.is_integer()):
        values = _ones(series.is_not_null().to_numpy()) if series.null_count() else 1.0
        rows, codes = (
            distinct(series.hash().to_numpy()) if len(series) > 8 * _FEW else (_EACH, _EACH)
        )
        strings = series if rows is _EACH else series[rows]
        strings = strings if kind == "String" else strings.cast(str)
        strings = strings.fill_null("") if strings.null_count() else strings
        glue = f"\0{key}="  # polars joins faster than Python, but takes long to begin
        long = rows is _EACH and len(strings) > 2 * _FEW
        text = f"{key}=" + (strings.str.join(glue).item() if long else glue.join(strings.to_list()))
        tag = TEXT if kind == "String" and not coded else CATEGORY
        yield Column(tag, values, text, len(strings), codes)
    elif not coded and (dtype.is_integer() or dtype.is_float() or kind == "Boolean"):
        yield from _numbers((series if dtype.is_float() else series.cast(float)).to_numpy())
    elif kind in ("Date", "Datetime", "Duration"):
        local = series.dt.replace_time_zone(None) if getattr(dtype, "time_zone", None) else series
        yield from _times(key, local.to_numpy(), dialect)


def _from_arrow(key: str, array: Any, dialect: Dialect) -> Iterator[Column]:
    from pyarrow import compute, types  # type: ignore[import-untyped]

    kind, coded = array.type, key in dialect.codes
    numeric = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    text = str(kind) in ("string", "large_string", "string_view")
    tag = TEXT if text and not coded else CATEGORY
    if text and len(array) <= _FEW // 4:  # each call to Arrow has a large fixed cost
        yield _codes(key, tag, array.to_pylist(), np.arange(len(array)), dialect)
    elif types.is_dictionary(kind) or text or (coded and numeric):
        array = array.dictionary_encode()
        codes = array.indices.cast("int64").fill_null(-1) if array.null_count else array.indices
        yield _codes(key, tag, array.dictionary.to_pylist(), codes.to_numpy(), dialect)
    elif numeric:
        array = array.cast("float64") if types.is_boolean(kind) else array
        yield from _numbers(array.to_numpy(zero_copy_only=False))
    elif types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        local = compute.local_timestamp(array) if getattr(kind, "tz", None) else array
        yield from _times(key, local.to_numpy(zero_copy_only=False), dialect)


def _ones(present: np.ndarray) -> Any:
    return 1.0 if present.all() else np.where(present, 1.0, np.nan)


def _numbers(values: np.ndarray) -> Iterator[Column]:
    if values.dtype.kind != "f" or not np.isinf(values).any():
        yield Column(NUMBER, values)


def _joined(key: str, strings: list[Any]) -> str | None:
    try:
        strings[0] = "=".join((key, strings[0]))
        return f"\0{key}=".join(strings)
    except TypeError:  # not all are strings
        return None


def distinct(labels: np.ndarray) -> tuple[Any, Any]:
    """Return the first row with each label, and each row's place among those; if that pays."""
    if len(labels) <= _FEW:
        return _EACH, _EACH
    rows, codes = np.empty(len(labels), np.int64), np.empty(len(labels), np.int64)
    table, found = np.zeros(2**15, np.int16), np.empty(2**14, np.uint64)
    arguments = labels.astype(np.uint64, copy=False), table, found, rows, codes
    count = bind(_factorize, *arguments)(*arguments)
    return (rows[:count], codes) if count else (_EACH, _EACH)


def _factorize(
    labels: np.ndarray, table: np.ndarray, found: np.ndarray, rows: np.ndarray, codes: np.ndarray
) -> int:
    """Return how many labels are distinct, or 0 as soon as it is plain that too many are."""
    count = 0
    for t in range(len(labels)):
        place = np.int64(labels[t] * GOLDEN >> np.uint64(49))
        while table[place] and found[table[place] - 1] != labels[t]:
            place = (place + 1) & (len(table) - 1)
        if not table[place]:
            if count == len(found) or count == t == _FEW:
                return 0
            found[count], rows[count], table[place] = labels[t], t, count + 1
            count += 1
        codes[t] = table[place] - 1
    return count


def _codes(key: str, tag: int, items: list[Any], codes: np.ndarray, dialect: Dialect) -> Column:
    """Return the column whose rows hold ``items[codes]``, where -1 is a gap."""
    present = codes >= 0
    if not set(map(type, items)) <= {str}:
        present &= np.array([*(x is not None and x == x for x in items), False])[codes]
        dotted = dialect.dotted and any(isinstance(x, float) for x in items)
        items, tag = [*map(str if dotted else code_of, items)], TEXT if dotted else tag
    text = _joined(key, [*items, ""]) or ""
    return Column(tag, _ones(present), text, len(items) + 1, np.maximum(codes, 0))


def _times(key: str, times: np.ndarray, dialect: Dialect) -> Iterator[Column]:
    """Yield what `RowWords` gives for each date or duration, to the bit."""
    if key in dialect.codes or (times.dtype.kind == "M" and not dialect.trend):
        return
    ones, times = _ones(~np.isnat(times)), times.astype(f"{times.dtype.kind}8[us]")
    if times.dtype.kind == "m":
        yield Column(NUMBER, ones * times.view(np.int64) / 1e6)
        return
    seconds = (times - np.datetime64(ORIGIN)).view(np.int64) / 1e6
    yield Column(DATE, ones * seconds / DECADE.total_seconds())
    hours, months = times.view(np.int64) // _HOUR, times.astype("M8[M]").view(np.int64)
    for unit, first, period, counts in (
        ("hour", 0, 24, hours),
        ("weekday", 0, 7, hours // 24 + 3),  # 1970 began on a Thursday
        ("month", 1, 12, months),
    ):
        text = "\0".join(f"{key}={unit} {first + k}" for k in range(period))
        yield Column(TOKEN, ones, text, period, counts % period)
