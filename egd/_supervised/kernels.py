"""The entry points through which Python runs a supervised model.

A model is a named tuple with a ``rule``, a ``step``, a ``stage``, a ``layout``, arrays ``targets``
and ``outputs``, and these methods: ``forward(row)`` fills ``outputs``, and ``fit(row, weight,
following)`` does so and then learns from ``targets``; both return false on overflow. ``answer()``
is the one number that stands for the outputs. ``following`` and ``prefetch(row)`` hint at the row
that comes next.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from egd._compile.jit import bind, kernel
from egd._compile.parcel import Parcel, opened
from egd._features.rows import DenseRow, RowBuffer


class Kernels:
    """A model with its entry points, in one object so that neither is replaced alone."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def refill(self, model: Any) -> None:
        """Replace the model by another of the same types."""
        self.model = model
        if "parcel" in vars(self):
            self.parcel.refill(model)

    @functools.cached_property
    def parcel(self) -> Parcel:
        return Parcel.of(self.model)

    @functools.cached_property
    def learn_vector(self) -> Callable[..., float]:
        return bind(_learn_vector, self.parcel, np.empty(1), 0.0, 0.0)

    @functools.cached_property
    def learn_buffer(self) -> Callable[..., float]:
        return bind(_learn_buffer, self.parcel, RowBuffer.of(0), 0.0, 0.0)

    @functools.cached_property
    def forward_vector(self) -> Callable[..., float]:
        return bind(_forward_vector, self.parcel, np.empty(1))

    @functools.cached_property
    def forward_buffer(self) -> Callable[..., float]:
        return bind(_forward_buffer, self.parcel, RowBuffer.of(0))

    def learn_rows(self, *arguments: Any) -> None:
        bind(_learn_rows, self.parcel, *arguments, release_gil=True)(self.parcel, *arguments)

    def forward_rows(self, *arguments: Any) -> None:
        bind(_forward_rows, self.parcel, *arguments, release_gil=True)(self.parcel, *arguments)


def _learn_vector(parcel: Parcel, x: np.ndarray, y: float, weight: float) -> float:
    model = opened(parcel)
    model.targets[0] = y
    return model.answer() if model.fit(DenseRow(x), weight, DenseRow(x)) else np.nan


def _learn_buffer(parcel: Parcel, x: RowBuffer, y: float, weight: float) -> float:
    model = opened(parcel)
    model.targets[0] = y
    return model.answer() if model.fit(x.held(), weight, x.held()) else np.nan


def _forward_vector(parcel: Parcel, x: np.ndarray) -> float:
    model = opened(parcel)
    return model.answer() if model.forward(DenseRow(x)) else np.nan


def _forward_buffer(parcel: Parcel, x: RowBuffer) -> float:
    model = opened(parcel)
    return model.answer() if model.forward(x.held()) else np.nan


def _learn_rows(
    parcel: Parcel,
    rows: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    results: np.ndarray,
    done: np.ndarray,
) -> None:
    """Learn from a block. ``results`` gets the answers if it has one column, or the outputs."""
    model = opened(parcel)
    for t in range(rows.n_rows()):
        n, following = done[0], rows.row(t + (t + 1 < rows.n_rows()))
        for k in range(targets.shape[1]):
            model.targets[k] = targets[n, k]
        if not model.fit(rows.row(t), weights[n], following):
            return
        _report(model, results[n])
        done[0] += 1


def _forward_rows(parcel: Parcel, rows: Any, results: np.ndarray, done: np.ndarray) -> None:
    model = opened(parcel)
    for t in range(rows.n_rows()):
        if t + 1 < rows.n_rows():
            model.prefetch(rows.row(t + 1))
        if not model.forward(rows.row(t)):
            return
        _report(model, results[done[0]])
        done[0] += 1


@kernel
def _report(model: Any, result: np.ndarray) -> None:
    if len(result) == 1:
        result[0] = model.answer()
    else:
        for k in range(min(len(result), len(model.outputs))):
            result[k] = model.outputs[k]
