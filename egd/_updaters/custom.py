"""The rule behind a user's own `Updater`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from egd import _checks
from egd._compile.jit import Interpreted
from egd._state import fill
from egd._updaters.rule import LIMIT, Rule, Span, split
from egd._updaters.table import Shapes, size_of, spans_of


class CustomRule(Rule, Interpreted):
    """Calls ``update`` once a step for each layer. Learners step it with a step size of 1."""

    def __init__(self, updater: Any, shapes: Shapes) -> None:
        self.updater = updater
        self.shapes = shapes
        self.cells = np.zeros(size_of(shapes))
        self.states: list[dict[str, np.ndarray]] = [{} for _ in shapes]

    def value(self, i: int) -> float:
        return self.cells[i]

    def apply(self, theta: np.ndarray, undo: np.ndarray) -> bool:
        if not np.isfinite(theta).all():
            return False
        cells, states = self.cells.copy(), copy.deepcopy(self.states)
        for shape, span, state in zip(self.shapes, spans_of(self.shapes), states, strict=True):
            value, gradient = cells[span].reshape(shape).copy(), -theta[span].reshape(shape)
            new = self.updater.update(value, gradient, state)
            new = _checks.real_array(new, "the result of update")
            if new.shape != shape:
                raise ValueError(f"update must return shape {shape}, got {new.shape}")
            cells[span] = new.ravel()
        if not (np.abs(cells) < LIMIT).all():
            return False
        self.cells[:], self.states = cells, states
        return True

    def apply_at(self, indices: np.ndarray, theta: np.ndarray, undo: np.ndarray) -> bool:
        dense = np.zeros(len(self.cells))
        dense[indices] = theta
        return self.apply(dense, undo)

    def halves(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        return split(self.cells[span])

    def assign(self, span: slice, value: np.ndarray) -> None:
        self.cells[span] = value.ravel()

    def copy_rows(self, old: Any, rows: int, sources: Sequence[int | None]) -> None:
        def taller(item: Any) -> Any:
            if np.shape(item) != old.shapes[0]:
                return item
            matrix = np.reshape(item, (rows, -1))
            return np.array([np.zeros_like(matrix[0]) if r is None else matrix[r] for r in sources])

        self.cells[:] = taller(old.cells.reshape(old.shapes[0])).ravel()
        self.states = [{key: taller(item) for key, item in old.states[0].items()}]

    def follow(self, updater: Any) -> None:
        self.updater = updater

    def export(self) -> dict[str, np.ndarray]:
        arrays = {"cells": self.cells}
        for layer, state in enumerate(self.states):
            for key, item in state.items():
                kind, array = _packed(key, item)
                arrays[f"state.{layer}.{kind}.{key}"] = array
        return arrays

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        fill(self.cells, arrays, "cells")
        self.states = [{} for _ in self.shapes]
        for name in [name for name in arrays if name.startswith("state.")]:
            _, layer, kind, key = name.split(".", 3)
            self.states[int(layer)].update(_unpacked(kind, key, arrays[name]))


def _packed(key: Any, item: Any) -> tuple[str, np.ndarray]:
    """Return an entry of a state as an array, and a word that lets it come back in its own type."""
    if type(key) is str:
        if type(item) is np.ndarray:
            return "array", item
        if isinstance(item, np.generic):
            return "scalar", np.array(item)
        if type(item) in (bool, int, float, str):
            return "python", np.array(item)
    return "object", np.array({key: item})


def _unpacked(kind: str, key: str, array: np.ndarray) -> dict[Any, Any]:
    if kind == "object":
        return array.item()
    if kind == "array":
        return {key: np.array(array)}
    return {key: array.item() if kind == "python" else array.flat[0]}
