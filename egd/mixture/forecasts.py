"""Forecasts, however they are held, as an array with a column for each expert and NaN for a gap.

Unless experts are ``joining``, a name that an open vocabulary lacks is passed over.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._types import Floats, Input, Inputs, Label
from egd._vocabulary import Vocabulary, is_gap
from egd.features.frames import columns_of, is_frame, is_pandas, labels_of
from egd.features.names import Names

Named = Any  # a mapping, or a pandas Series


class Forecasts(NamedTuple):
    values: Floats  # one row, which may still hold infinity, or a batch
    new: dict[Label, int]  # the experts who would join, and their columns


def read_row(x: Input, experts: Vocabulary, columns: Names, joining: bool) -> Forecasts:
    """Read one row. With a count of experts, ``columns`` keeps labelled input in order."""
    name = "forecasts"
    if isinstance(experts.declared, int):
        x = columns.align(x, name)
    if _is_named(x, experts):
        new = _newcomers(_names(x), experts, name, joining)
        return Forecasts(_numbers(_spread(x, experts.index | new), name), new)
    return _by_position(np.ascontiguousarray(_numbers(x, name)), 1, experts, name)


def read_batch(X: Inputs, experts: Vocabulary, columns: Names, joining: bool) -> Forecasts:
    """Read a batch, and refuse infinity."""
    X = list(X) if isinstance(X, Iterator) else X
    if isinstance(experts.declared, int):
        X = columns.align_batch(X, "X")
    if is_frame(X):
        values, new = _read_frame(X, experts, joining)
    elif isinstance(X, Sequence) and (not X or any(_is_named(x, experts) for x in X)):
        values, new = _read_records(X, experts, joining)
    else:
        values, new = _by_position(_numbers(X, "X", batch=True), 2, experts, "X")
    rows = max(1, _checks.BLOCK // max(1, values.shape[1]))
    for start in range(0, len(values), rows):
        for row, column in np.argwhere(np.isinf(values[start : start + rows])):
            raise infinite("X", [*experts.labels, *new][column], f" in row {start + row}")
    return Forecasts(values, new)


def infinite(name: str, expert: Label, place: str = "") -> ValueError:
    return ValueError(
        f"{name} must be finite, got infinity from the expert {expert!r}{place}; "
        "give NaN or None for an expert who has no forecast"
    )


def _read_frame(frame: Named, experts: Vocabulary, joining: bool) -> Forecasts:
    labels = labels_of(frame)
    if isinstance(experts.declared, int) and not experts.index.keys() >= set(labels):
        _by_position(np.empty((0, len(_distinct(labels, "X")))), 2, experts, "X")
        index, new = {label: place for place, label in enumerate(labels)}, {}
    else:
        new = _newcomers(labels, experts, "X", joining)
        index = experts.index | new
    values = np.full((len(frame), len(index)), np.nan)
    for label, column in columns_of(frame):
        if label in index:
            values[:, index[label]] = _numbers(column, f"X[{label!r}]", batch=True)
    return Forecasts(values, new)


def _read_records(rows: Sequence[Named], experts: Vocabulary, joining: bool) -> Forecasts:
    index = dict(experts.index)
    for t, x in enumerate(rows):
        if not _is_named(x, experts):
            raise TypeError(f"row {t} of X must be a mapping, as others are, got {x!r}")
        for label in _newcomers(_names(x), experts, f"row {t} of X", joining):
            index.setdefault(label, len(index))
    values = _numbers([_spread(x, index) for x in rows], "X", batch=True)
    new = {label: place for label, place in index.items() if place >= len(experts)}
    return Forecasts(values.reshape(len(rows), len(index)), new)


def _by_position(values: Floats, ndim: int, experts: Vocabulary, name: str) -> Forecasts:
    width = len(experts) or (values.shape[-1] if values.ndim == ndim else "experts")
    if values.ndim != ndim or values.shape[-1] != width:
        shape = f"({width},)" if ndim == 1 else f"(rows, {width})"
        raise ValueError(f"{name} must have shape {shape}, got {values.shape}")
    return Forecasts(values, {} if experts else {k: k for k in range(values.shape[-1])})


def _is_named(x: Named, experts: Vocabulary) -> bool:
    if is_pandas(x) and x.ndim == 1:
        return not isinstance(experts.declared, int) or experts.index.keys() >= set(x.index)
    return isinstance(x, Mapping)


def _names(x: Named) -> list[Label]:
    return list(x.keys())  # since a Series would yield its values


def _newcomers(
    labels: list[Label], experts: Vocabulary, name: str, joining: bool
) -> dict[Label, int]:
    new = experts.unknown(_distinct(labels, name), name)
    return new if joining else {}


def _distinct(labels: list[Label], name: str) -> list[Label]:
    if len(set(labels)) < len(labels):
        [(repeated, _)] = collections.Counter(labels).most_common(1)
        raise ValueError(f"{name} names the expert {repeated!r} twice")
    return labels


def _spread(x: Named, index: dict[Label, int]) -> list[float]:
    row = [np.nan] * len(index)
    for label, value in x.items():
        if label in index:
            if type(value) is not float and np.ndim(value):
                raise TypeError(f"the forecast of {label!r} must be one number, got {value!r}")
            row[index[label]] = value
    return row


def _numbers(value: object, name: str, batch: bool = False) -> Floats:
    """Return real numbers, with NaN for every kind of gap. Only a batch keeps its own dtype."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
    try:
        array = _checks.real_array(value, name, batch)
    except TypeError:
        objects = np.array(value, object)
        objects[np.vectorize(is_gap, [bool])(objects)] = np.nan
        array = _checks.real_array(objects, name, batch)
    return array if batch else array.astype(float, copy=False)
