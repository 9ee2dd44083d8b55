"""The columns of frames as entries, without a visit to each cell."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from egd._checks import FLOAT
from egd._intrinsics import at, prefetch
from egd._random import GOLDEN
from egd._types import Flags, Floats, Integers
from egd.features import frames
from egd.features.frames import Frame, Series
from egd.features.hashed import dates
from egd.features.hashed.entries import (
    CATEGORY,
    DATE,
    NUMBER,
    TEXT,
    TOKEN,
    Entries,
    compiled,
    encoded,
    written_text,
)
from egd.features.hashed.schema import CODES, KNOWN, NUMERALS, SENTENCES, Schema, Sighting
from egd.features.hashed.values import NonZero, Value, code_of, is_code, is_numeral, key_name

_EACH = slice(None)  # in place of codes: each row has a name of its own
_FEW = 512  # rows, among which it does not pay to look for repeats


class Column(NamedTuple):
    """One entry in each row. It is named by its key, or else by ``text.split("\\0")[codes]``."""

    kind: int
    values: np.ndarray | float  # NaN for a gap. With names, any other is 1
    text: str = ""
    n_names: int = 0  # in the text, unless one holds a NUL itself
    codes: Integers | slice = _EACH
    zone: str | None = None


class Cells(NamedTuple):
    """Columns for a kernel. Each has an entry for its key, and after it one for each name."""

    firsts: Integers  # the first of those entries
    named: Flags
    cells: Floats  # for each column and row: the number, or the place of the name; or NaN


class Table:
    """Some rows of a frame, parted into columns of one kind and cells that must be read by rows."""

    def __init__(self, frame: Frame, name: str, first: int, schema: Schema) -> None:
        series, self.length = _named_series(frame, name), len(frame)
        self.keys = series.keys()
        self.rest: dict[int, dict[str, Value]] = {}  # which also says where a bad value is
        self.sightings: list[Sighting] = []
        self._columns: list[tuple[bytes, Column]] = []
        for key, own in series.items():
            flags = schema.flags.get(key, 0)
            cells = _sparse_cells(own) if not flags & (CODES | NUMBER) else None
            if cells is None and not flags & KNOWN:
                self.sightings.append(Sighting(key, 0, first))
            if cells is None and not self._add(
                key, list(_columns(key, own, schema)), first, schema
            ):
                cells = enumerate(frames.cells(own))
            for t, cell in cells or ():
                self.rest.setdefault(t, {})[key] = cell

    def _add(self, key: str, columns: list[Column], first: int, schema: Schema) -> bool:
        texts = [encoded(f"{key}\0{own.text}" if own.n_names else key) for own in columns]
        pairs = list(zip(texts, columns, strict=True))
        if not columns or any(text.count(0) != own.n_names for text, own in pairs):
            return False
        self._columns += pairs
        kind, values, text, n_names, codes, zone = columns[0]
        if not schema.flags.get(key, 0) & kind or (zone and key not in schema.zones):
            values = np.broadcast_to(values, self.length)
            if values[t := int(np.argmax(values == values))] == values[t]:
                code = t if codes is _EACH else codes[t]  # type: ignore[index]
                word = text.split("\0", code + 1)[code][len(key) + 1 :] if kind == TEXT else ""
                numbers = {} if n_names else {key: float(values[t])}
                self.sightings.append(
                    Sighting(key, kind, first + t, numbers, zone, is_numeral(word))
                )
        return True

    def write(self, entries: Entries) -> tuple[Entries, Cells]:
        """Write the columns' keys and names as the first row of ``entries``."""
        counts = np.array([own.n_names + 1 for _, own in self._columns], np.int64)
        kinds = np.array([own.kind for _, own in self._columns], np.int8).repeat(counts)
        cells = Cells(counts.cumsum() - counts, counts > 1, np.empty((len(counts), self.length)))
        kinds[cells.firsts[cells.named]], each = NUMBER, np.arange(self.length, dtype=FLOAT)
        for row, (_, own) in zip(cells.cells, self._columns, strict=True):
            if own.n_names:
                np.add(each if own.codes is _EACH else own.codes, own.values, row)
            else:
                row[:] = own.values
        text = b"\0".join(text for text, _ in self._columns)
        return written_text(entries, 0, text, 0, kinds.tobytes(), np.ones(len(kinds))), cells


def gather(entries: Entries, source: int, target: int, count: int, cells: Cells, first: int) -> int:
    """Write a table's rows from ``first`` on. Any rest of them is in the rows before ``target``."""
    table, length = entries.table, cells.cells.shape[1]
    for t in range(count):
        n, start, stop = entries.starts[target + t, 0], 0, 0
        if source < target:
            start, stop = entries.starts[source + t, 0], entries.starts[source + t + 1, 0]
        if n + len(cells.firsts) + stop - start > len(table):
            return t
        for c in range(len(cells.firsts)):
            cell = cells.cells[at(c), at(first + t)]
            prefetch(cells.cells, c * length + first + t + 16)  # too many streams for the processor
            named = cells.named[at(c)] and cell == cell
            table[at(n + c)] = table[at(cells.firsts[at(c)] + (int(cell) if named else 0))]
            table[at(n + c)].value = 1.0 if named else cell
        n += len(cells.firsts)
        for k in range(stop - start):
            table[at(n + k)] = table[at(start + k)]
        entries.starts[target + t + 1, 0] = n + stop - start
        entries.starts[target + t + 1, 1] = entries.starts[target + t, 1]
    return count


def _named_series(frame: Frame, name: str) -> dict[str, Series]:
    named: dict[str, Series] = {}
    for label, series in frames.columns_of(frame):
        if (key := key_name(label, name)) in named:
            raise ValueError(f"{name} has two columns named {key!r}")
        named[key] = series
    return named


def _sparse_cells(series: Series) -> Iterable[tuple[int, Value]] | None:
    """Return the rows and the values of a sparse column that is mostly zeros."""
    stored = frames.nonzeros(series)
    if stored and 2 * len(stored[0]) < len(series) and np.isfinite(stored[1]).all():
        return zip(stored[0].tolist(), map(NonZero, stored[1].tolist()), strict=True)
    return None


def _columns(key: str, series: Series, schema: Schema) -> Iterator[Column]:
    """Yield the entries of a column of one kind. Of any other, yield none."""
    flags = schema.flags.get(key, 0)
    if flags & SENTENCES:
        return
    if (array := frames.in_arrow(series)) is not None:
        columns = _from_arrow(key, array, bool(flags & CODES), schema)
    else:
        read = _from_pandas if frames.is_pandas(series) else _from_polars
        columns = read(key, series, bool(flags & CODES), schema)
    spelled = flags & (NUMERALS | NUMBER) == NUMERALS
    yield from (own for own in columns if not (spelled and own.kind == NUMBER))


def _from_pandas(key: str, series: Series, coded: bool, schema: Schema) -> Iterator[Column]:
    dtype = series.dtype
    if hasattr(dtype, "categories") or (coded and dtype.kind in "biuf"):
        codes, values = series.factorize()
        yield from _codes(key, CATEGORY, values.tolist(), codes, schema)
    elif dtype.kind in "biuf":
        plain = isinstance(dtype, np.dtype)
        yield from _numbers(series.to_numpy() if plain else series.to_numpy(FLOAT, na_value=np.nan))
    elif dtype.kind in "mM" and not coded:
        zone = getattr(dtype, "tz", None)
        yield from _times(key, (series.dt.tz_convert(None) if zone else series), zone, schema)
    elif dtype.kind == "O":
        objects, kind = series.to_numpy(object), CATEGORY if coded else TEXT
        # Readers of files make one object of each distinct string, so its address stands for it.
        rows, codes = _distinct(np.frombuffer(objects.tobytes(), np.uintp))
        if (text := _joined(key, objects[rows].tolist())) is not None:
            yield Column(kind, 1.0, text, len(objects[rows]), codes)
            return
        present = series.iloc[rows].notna().to_numpy()
        if (text := _joined(key, np.where(present, objects[rows], "").tolist())) is not None:
            yield Column(kind, _ones(present[codes]), text, len(present), codes)


def _from_polars(key: str, series: Series, coded: bool, schema: Schema) -> Iterator[Column]:
    dtype, held = series.dtype, type(series.dtype).__name__
    if held in ("String", "Categorical", "Enum") or (coded and dtype.is_integer()):
        values = _ones(series.is_not_null().to_numpy()) if series.null_count() else 1.0
        many = len(series) > 8 * _FEW
        rows, codes = _distinct(series.hash().to_numpy()) if many else (_EACH, _EACH)
        strings = series if rows is _EACH else series[rows]
        strings = strings if held == "String" else strings.cast(str)
        strings = strings.fill_null("") if strings.null_count() else strings
        glue = f"\0{key}="  # polars joins faster than Python, but takes long to begin
        long = rows is _EACH and len(strings) > 2 * _FEW
        text = f"{key}=" + (strings.str.join(glue).item() if long else glue.join(strings.to_list()))
        kind = TEXT if held == "String" and not coded else CATEGORY
        yield Column(kind, values, text, len(strings), codes)
    elif not coded and (dtype.is_integer() or dtype.is_float() or held == "Boolean"):
        yield from _numbers((series if dtype.is_float() else series.cast(float)).to_numpy())
    elif not coded and held in ("Date", "Datetime", "Duration"):
        yield from _times(key, series, dates.zone_of(getattr(dtype, "time_zone", None)), schema)


def _from_arrow(key: str, array: Series, coded: bool, schema: Schema) -> Iterator[Column]:
    from pyarrow import types  # type: ignore[import-untyped]

    held = array.type
    numeric = types.is_integer(held) or types.is_floating(held) or types.is_boolean(held)
    text = str(held) in ("string", "large_string", "string_view")
    kind = TEXT if text and not coded else CATEGORY
    if text and len(array) <= _FEW // 4:  # each call to Arrow has a large fixed cost
        yield from _codes(key, kind, array.to_pylist(), np.arange(len(array)), schema)
    elif types.is_dictionary(held) or text or (coded and numeric):
        array = array.dictionary_encode()
        codes = array.indices.cast("int64").fill_null(-1) if array.null_count else array.indices
        yield from _codes(key, kind, array.dictionary.to_pylist(), codes.to_numpy(), schema)
    elif numeric:
        array = array.cast("float64") if types.is_boolean(held) else array
        yield from _numbers(array.to_numpy(zero_copy_only=False))
    elif not coded and (types.is_timestamp(held) or types.is_date(held) or types.is_duration(held)):
        times = array.to_numpy(zero_copy_only=False)
        yield from _times(key, times, dates.zone_of(getattr(held, "tz", None)), schema)


def _ones(present: Flags) -> Floats | float:
    return 1.0 if present.all() else np.where(present, 1.0, np.nan)


def _numbers(values: np.ndarray) -> Iterator[Column]:
    if values.dtype.kind != "f" or not np.isinf(values).any():
        yield Column(NUMBER, values)


def _joined(key: str, strings: list[str]) -> str | None:
    try:
        strings[0] = "=".join((key, strings[0]))
        return f"\0{key}=".join(strings)
    except TypeError:  # not all are strings
        return None


def _distinct(labels: Integers) -> tuple[Integers | slice, Integers | slice]:
    """Return the first row with each label, and each row's place among those; if that pays."""
    if len(labels) <= _FEW:
        return _EACH, _EACH
    rows, codes = np.empty(len(labels), np.int64), np.empty(len(labels), np.int64)
    table, found = np.zeros(2**15, np.int16), np.empty(2**14, np.uint64)
    arguments = labels.astype(np.uint64, copy=False), table, found, rows, codes
    count = compiled[_factorize](*arguments)
    return (rows[:count], codes) if count else (_EACH, _EACH)


def _factorize(
    labels: Integers, table: Integers, found: Integers, rows: Integers, codes: Integers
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


def _codes(
    key: str, kind: int, items: Sequence[Value], codes: Integers, schema: Schema
) -> Iterator[Column]:
    """Yield the column whose rows hold ``items[codes]``, where -1 is a gap."""
    present, dialect = codes >= 0, schema.dialect
    if not set(map(type, items)) <= {str}:
        if not all(is_code(item, schema.flags.get(key, 0), dialect) for item in items):
            return
        present &= np.array([*(x is not None and x == x for x in items), False])[codes]
        dotted = dialect.dotted and any(isinstance(x, float) for x in items)
        items = [str(x) if dotted else code_of(x, dialect) for x in items]
        kind = TEXT if dotted else kind
    text = _joined(key, [*items, ""]) or ""
    yield Column(kind, _ones(present), text, len(items) + 1, np.maximum(codes, 0))


def _times(
    key: str, series: Series, zone: datetime.tzinfo | None, schema: Schema
) -> Iterator[Column]:
    """Yield the entries of dates or durations. Those with a zone are given in UTC."""
    times = series if isinstance(series, np.ndarray) else series.to_numpy()
    ones, times = _ones(~np.isnat(times)), times.astype(f"{times.dtype.kind}8[us]")
    if times.dtype.kind == "m":
        yield Column(NUMBER, ones * times.view(np.int64) / 1e6)
    elif schema.dialect.trend:
        name = (schema.zones.get(key) or dates.zone_name(zone)) if zone else None
        times = dates.local_times(times, dates.zone_of(name) or zone) if zone else times
        trend, places = dates.features_of(times, schema.steps_trend)
        yield Column(DATE, ones * trend, zone=name)
        for (unit, counts), codes in zip(dates.UNITS.items(), places, strict=True):
            text = "\0".join(f"{key}={unit} {count}" for count in counts)
            yield Column(TOKEN, ones, text, len(counts), codes)
