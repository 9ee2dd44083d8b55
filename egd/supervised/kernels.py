"""The entry points through which Python runs a supervised model.

A model is a named tuple with a ``stage``, arrays ``targets`` and ``outputs``, and these methods.
``forward(row)`` fills ``outputs``, and ``fit(row, weight, following)`` does so and then learns from
``targets``. Both return false on overflow. ``answer()`` is the one number that stands for the
outputs. ``following`` and ``prefetch(row)`` hint at the row that comes next.
"""

from typing import Any

import numpy as np

from egd._intrinsics import flush_denormals, restore_denormals
from egd._jit import kernel
from egd._compile.parcel import Parcel, opened
from egd.features.rows import DenseRow, DenseRows, RowBuffer, SparseRows


def learn_vector(parcel: Parcel, x: np.ndarray, y: float, weight: float) -> float:
    model = opened(parcel)
    model.targets[0] = y
    mode = flush_denormals()
    learned = model.fit(DenseRow(x), weight, DenseRow(x))
    restore_denormals(mode)
    return model.answer() if learned else np.nan


def learn_buffer(parcel: Parcel, x: RowBuffer, y: float, weight: float) -> float:
    model = opened(parcel)
    model.targets[0] = y
    mode = flush_denormals()
    learned = model.fit(x.held(), weight, x.held())
    restore_denormals(mode)
    return model.answer() if learned else np.nan


def forward_vector(parcel: Parcel, x: np.ndarray) -> float:
    model = opened(parcel)
    return model.answer() if model.forward(DenseRow(x)) else np.nan


def forward_buffer(parcel: Parcel, x: RowBuffer) -> float:
    model = opened(parcel)
    return model.answer() if model.forward(x.held()) else np.nan


def learn_rows(
    parcel: Parcel,
    rows: DenseRows | SparseRows,
    targets: np.ndarray,
    weights: np.ndarray,
    results: np.ndarray,
    done: np.ndarray,
) -> None:
    """Learn from a block. ``results`` gets the answers if it has one column, or the outputs."""
    model, mode = opened(parcel), flush_denormals()
    for t in range(rows.n_rows()):
        n, following = done[0], rows.row(t + (t + 1 < rows.n_rows()))
        for k in range(targets.shape[1]):
            model.targets[k] = targets[n, k]
        if not model.fit(rows.row(t), weights[n], following):
            break
        _report(model, results[n])
        done[0] += 1
    restore_denormals(mode)


def forward_rows(
    parcel: Parcel, rows: DenseRows | SparseRows, results: np.ndarray, done: np.ndarray
) -> None:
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
