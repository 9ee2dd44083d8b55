"""Steps that `Updater.step` takes, without a learner."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._compile.jit import bind
from egd._updaters.rule import Rule
from egd._updaters.table import Table, size_of
from egd._updaters.weights import Weights


def flat_gradient(
    weights: Weights, gradient: ArrayLike, indices: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a gradient's entries, and their distinct positions in the table unless it is whole."""
    array, span = _checks.floats(gradient, "gradient"), weights._span
    shape, order = weights.shape, weights._table.order
    if indices is None:
        if array.shape != weights.shape:
            raise ValueError(f"gradient must have shape {weights.shape}, got {array.shape}")
        whole = array.size == size_of(weights._table.shapes)
        return array.ravel(order), None if whole else np.arange(span.start, span.stop)
    positions, size = _checks.integers(indices, "indices"), math.prod(weights.shape)
    if positions.shape != array.shape:
        raise ValueError(
            f"indices and gradient must have one shape, got {positions.shape} and {array.shape}"
        )
    outside = positions[(positions < 0) | (positions >= size)]
    if outside.size:
        raise IndexError(f"indices must be in [0, {size}), got {outside[0]}")
    distinct, inverse = np.unique(positions.ravel(), return_inverse=True)
    summed = np.bincount(inverse, array.ravel(), len(distinct))
    if order == "F":
        distinct = np.ravel_multi_index(np.unravel_index(distinct, shape), shape, order="F")
    return summed.astype(np.float64), distinct + span.start


def apply_step(table: Table, theta: np.ndarray, indices: np.ndarray | None) -> None:
    step = (theta,) if indices is None else (indices, theta)
    function: Any = _apply_whole if indices is None else _apply_part
    with table.editing() as rule:
        arguments = (rule, *step, np.empty_like(theta))
        if not bind(function, *arguments)(*arguments):
            raise table.diverged()


def _apply_whole(rule: Rule, theta: np.ndarray, undo: np.ndarray) -> bool:
    return rule.apply(theta, undo)


def _apply_part(rule: Rule, indices: np.ndarray, theta: np.ndarray, undo: np.ndarray) -> bool:
    return rule.apply_at(indices, theta, undo)
