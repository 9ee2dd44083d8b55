"""Forecasts, however they are held, as an array with a column for each expert and NaN for a gap."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd.features.frames import is_frame, is_pandas, labels_of
from egd.features.names import Names
from egd._vocabulary import Keys, is_gap


class Forecasts(NamedTuple):
    values: np.ndarray  # one row or a batch, which may still hold infinity
    new: dict[Any, int]  # the experts who would join, and their columns


def read_row(x: Any, experts: Keys, columns: Names, name: str = "forecasts") -> Forecasts:
    """Read one row. With a count of experts, ``columns`` keeps labelled input in order."""
    if isinstance(experts.declared, int):
        x = columns.align(x, name)
    if _is_named(x, experts):
        new = experts.unknown(_distinct(list(x.keys()), name), name)
        return Forecasts(_numbers(_spread(x, experts.index | new), name), new)
    values = _numbers(x, name)
    return _by_position(np.ascontiguousarray(values, float), 1, experts, name)


def read_batch(X: Any, experts: Keys, columns: Names, name: str = "X") -> Forecasts:
    """Read a batch, and refuse infinity."""
    X = list(X) if isinstance(X, Iterator) else X
    if isinstance(experts.declared, int):
        X = columns.align_batch(X, name)
    if is_frame(X):
        forecasts = _read_frame(X, experts, name)
    elif isinstance(X, Sequence) and (not X or any(_is_named(x, experts) for x in X)):
        forecasts = _read_records(X, experts, name)
    else:
        forecasts = _by_position(_numbers(X, name, batch=True), 2, experts, name)
    rows = max(1, _checks.BLOCK // max(1, forecasts.values.shape[1]))
    for start in range(0, len(forecasts.values), rows):
        for row, column in np.argwhere(np.isinf(forecasts.values[start : start + rows])):
            raise infinite(name, [*experts.keys, *forecasts.new][column], f" in row {start + row}")
    return forecasts


def infinite(name: str, expert: Any, place: str = "") -> ValueError:
    return ValueError(
        f"{name} must be finite, got infinity from the expert {expert!r}{place}; "
        "give NaN or None for an expert who has no forecast"
    )


def _read_frame(frame: Any, experts: Keys, name: str) -> Forecasts:
    labels = list(labels_of(frame))
    _distinct(labels, name)
    if isinstance(experts.declared, int) and not experts.index.keys() >= set(labels):
        _by_position(np.empty((0, len(labels))), 2, experts, name)
        index, new = {label: place for place, label in enumerate(labels)}, {}
    else:
        new = experts.unknown(labels, name)
        index = experts.index | new
    values = np.full((len(frame), len(index)), np.nan)
    for label in labels:
        values[:, index[label]] = _numbers(frame[label], f"{name}[{label!r}]", batch=True)
    return Forecasts(values, new)


def _read_records(rows: Sequence[Any], experts: Keys, name: str) -> Forecasts:
    index = dict(experts.index)
    for t, x in enumerate(rows):
        if not _is_named(x, experts):
            raise TypeError(f"row {t} of {name} must be a mapping, as others are, got {x!r}")
        for key in experts.unknown(_distinct(list(x.keys()), name), f"row {t} of {name}"):
            index.setdefault(key, len(index))
    values = _numbers([_spread(x, index) for x in rows], name, batch=True)
    new = {key: place for key, place in index.items() if place >= len(experts.keys)}
    return Forecasts(values.reshape(len(rows), len(index)), new)


def _by_position(values: np.ndarray, ndim: int, experts: Keys, name: str) -> Forecasts:
    width = len(experts.keys) or (values.shape[-1] if values.ndim == ndim else "experts")
    if values.ndim != ndim or values.shape[-1] != width:
        shape = f"({width},)" if ndim == 1 else f"(rows, {width})"
        raise ValueError(f"{name} must have shape {shape}, got {values.shape}")
    return Forecasts(values, {} if experts.keys else {k: k for k in range(values.shape[-1])})


def _is_named(x: Any, experts: Keys) -> bool:
    if is_pandas(x) and x.ndim == 1:
        return not isinstance(experts.declared, int) or experts.index.keys() >= set(x.index)
    return isinstance(x, Mapping)


def _distinct(labels: list[Any], name: str) -> list[Any]:
    if len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise ValueError(f"{name} names the expert {repeated!r} twice")
    return labels


def _spread(x: Any, index: dict[Any, int]) -> list[Any]:
    row = [np.nan] * len(index)
    for key, value in x.items():
        if type(value) is not float and np.ndim(value):
            raise TypeError(f"the forecast of {key!r} must be one number, got {value!r}")
        row[index[key]] = value
    return row


def _numbers(value: Any, name: str, batch: bool = False) -> np.ndarray:
    """Return real numbers, with NaN for every kind of gap. One row comes as float64."""
    if np.ma.isMaskedArray(value):
        value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
    try:
        array = _checks.real_array(value, name, batch)
    except TypeError:
        objects = np.array(value, object)
        objects[np.vectorize(is_gap, [bool])(objects)] = np.nan
        array = _checks.real_array(objects, name, batch)
    return array if batch else array.astype(float, copy=False)
