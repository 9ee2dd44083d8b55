"""Forecasts, however they are held, as an array with a column for each expert and NaN for a gap.

Each reader also returns the experts who would join, and their columns. Unless experts are
``joining``, a name that an open vocabulary lacks is passed over.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from egd import _checks
from egd._types import Floats, Input, Inputs, Label
from egd._vocabulary import Vocabulary, is_gap
from egd.features.frames import columns_of, is_frame, is_pandas, labels_of
from egd.features.names import Names

Named: TypeAlias = Any  # a mapping, a pandas Series or a frame
Forecasts: TypeAlias = tuple[Floats, dict[Label, int]]


def read_row(x: Input, experts: Vocabulary, columns: Names, joining: bool) -> Forecasts:
    """Read one row. With a count of experts, ``columns`` keeps labelled input in order."""
    name = "forecasts"
    x = columns.align(x, name) if isinstance(experts.declared, int) else x
    if _is_named(x, experts):
        new = _newcomers([*x.keys()], experts, name, joining)  # type: ignore[union-attr]
        values = _numbers(_spread(x, experts.index | new), name)
    else:
        values, new = _by_position(_numbers(x, name), 1, experts, name)
    return _finite(np.ascontiguousarray(values, float), new, experts, name)


def read_batch(X: Inputs, experts: Vocabulary, columns: Names, joining: bool) -> Forecasts:
    X = list(X) if isinstance(X, Iterator) else X
    X = columns.align_batch(X, "X") if isinstance(experts.declared, int) else X
    if is_frame(X):
        values, new = _read_frame(X, experts, joining)
    elif isinstance(X, Sequence) and (not X or any(_is_named(x, experts) for x in X)):
        values, new = _read_records(X, experts, joining)
    else:
        values, new = _by_position(_numbers(X, "X", batch=True), 2, experts, "X")
    return _finite(values, new, experts, "X")


def _finite(values: Floats, new: dict[Label, int], experts: Vocabulary, name: str) -> Forecasts:
    if (infinite := np.isinf(values)).any():
        *row, column = np.unravel_index(infinite.argmax(), values.shape)
        place = f"{[*experts.labels, *new][column]!r}" + (f" in row {row[0]}" if row else "")
        raise ValueError(
            f"{name} must be finite, got infinity from the expert {place}; "
            "give NaN or None for an expert who has no forecast"
        )
    return values, new


def _read_frame(frame: Named, experts: Vocabulary, joining: bool) -> Forecasts:
    labels = labels_of(frame)
    if isinstance(experts.declared, int) and not experts.index.keys() >= set(labels):
        _by_position(np.empty((0, len(labels))), 2, experts, "X")
        experts = Vocabulary(labels, "the columns of X")
    index = experts.index | (new := _newcomers(labels, experts, "X", joining))
    values = np.full((len(frame), len(index)), np.nan)
    for label, column in columns_of(frame):
        if label in index:
            values[:, index[label]] = _numbers(column, f"X[{label!r}]", batch=True)
    return values, new


def _read_records(rows: Sequence[Named], experts: Vocabulary, joining: bool) -> Forecasts:
    index = dict(experts.index)
    for t, x in enumerate(rows):
        if not _is_named(x, experts):
            raise TypeError(f"row {t} of X must be a mapping, as others are, got {x!r}")
        for label in _newcomers([*x.keys()], experts, f"row {t} of X", joining):
            index.setdefault(label, len(index))
    values = _numbers([_spread(x, index) for x in rows], "X", batch=True)
    return values.reshape(len(rows), len(index)), dict([*index.items()][len(experts) :])


def _by_position(values: Floats, ndim: int, experts: Vocabulary, name: str) -> Forecasts:
    width = len(experts) or (values.shape[-1] if values.ndim == ndim else "experts")
    if values.ndim != ndim or values.shape[-1] != width:
        shape = f"({width},)" if ndim == 1 else f"(rows, {width})"
        raise ValueError(f"{name} must have shape {shape}, got {values.shape}")
    return values, {} if experts else {k: k for k in range(values.shape[-1])}


def _is_named(x: Named, experts: Vocabulary) -> bool:
    if is_pandas(x) and x.ndim == 1:
        return not isinstance(experts.declared, int) or experts.index.keys() >= set(x.index)
    return isinstance(x, Mapping)


def _newcomers(
    labels: list[Label], experts: Vocabulary, name: str, joining: bool
) -> dict[Label, int]:
    if len(set(labels)) < len(labels):
        [(repeated, _)] = collections.Counter(labels).most_common(1)
        raise ValueError(f"{name} names the expert {repeated!r} twice")
    new = experts.unknown(labels, name)
    return new if joining else {}


def _spread(x: Named, index: dict[Label, int]) -> list[float]:
    row = [np.nan] * len(index)
    for label, value in x.items():
        if label in index:
            if type(value) is not float and np.ndim(value):
                raise TypeError(f"the forecast of {label!r} must be one number, got {value!r}")
            row[index[label]] = value
    return row


def _numbers(value: object, name: str, batch: bool = False) -> Floats:
    """Return real numbers in their own dtype, with NaN for every kind of gap."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
    try:
        return _checks.real_array(value, name, batch)
    except TypeError:
        objects = np.array(value, object)
        objects[np.vectorize(is_gap, [bool])(objects)] = np.nan
        return _checks.real_array(objects, name, batch)
