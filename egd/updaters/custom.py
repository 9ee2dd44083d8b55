"""The state of a user's own `Updater`."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from egd import _checks
from egd._checks import LIMIT
from egd._jit import Interpreted
from egd._types import Arrays, Floats, Integers
from egd.updaters.shapes import Shapes, spans_of

if TYPE_CHECKING:
    from egd.updaters.base import Updater


class CustomState(Interpreted):
    """Calls ``update`` once a step for each layer. Learners step it with a step size of 1."""

    def __init__(self, updater: "Updater", shapes: Shapes) -> None:
        self.updater = updater
        self.shapes = shapes
        self.states: list[Arrays] = [{} for _ in shapes]

    def step(self, cells: Floats, theta: Floats) -> bool:
        if not np.isfinite(theta).all():
            return False
        moved, states = cells.copy(), copy.deepcopy(self.states)
        for shape, span, state in zip(self.shapes, spans_of(self.shapes), states, strict=True):
            value, gradient = cells[span].reshape(shape).copy(), -theta[span].reshape(shape)
            new = self.updater.update(value, gradient, state)
            new = _checks.real_array(new, "the result of update")
            if new.shape != shape:
                raise ValueError(f"update must return shape {shape}, got {new.shape}")
            moved[span] = new.ravel()
        if not (np.abs(moved) < LIMIT).all():
            return False
        cells[:], self.states = moved, states
        return True

    def take_over(self, old: "CustomState", places: Integers) -> None:
        """Go on from a smaller layer, whose weights now lie at these flat ``places``."""
        self.states = copy.deepcopy(old.states)
        for key, item in old.states[0].items():
            if np.shape(item) == old.shapes[0]:
                self.states[0][key] = larger = np.zeros_like(item, shape=self.shapes[0], order="C")
                larger.ravel()[places] = np.ravel(item)

    def export(self) -> Arrays:
        arrays = {}
        for layer, state in enumerate(self.states):
            for key, item in state.items():
                kind, array = _packed(key, item)
                arrays[f"{layer}.{kind}.{key}"] = array
        return arrays

    def restore(self, arrays: Arrays) -> None:
        self.states = [{} for _ in self.shapes]
        for name, array in arrays.items():
            layer, kind, key = name.split(".", 2)
            self.states[int(layer)].update(_unpacked(kind, key, array))


def _packed(key: object, item: object) -> tuple[str, NDArray[Any]]:
    """Return an entry of a state as an array, and a word that lets it come back in its own type."""
    if type(key) is str:
        if type(item) is np.ndarray:
            return "array", item
        if isinstance(item, np.generic):
            return "scalar", np.array(item)
        if type(item) in (bool, int, float, str):
            return "python", np.array(item)
    return "object", np.array({key: item})


def _unpacked(kind: str, key: str, array: NDArray[Any]) -> Arrays:
    if kind == "object":
        return array.item()
    if kind == "array":
        return {key: np.array(array)}
    return {key: array.item() if kind == "python" else array.flat[0]}
