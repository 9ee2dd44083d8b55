"""The points of a grid, their names, and the outcomes of their runs."""

import itertools
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from egd._types import Floats, Settings
from egd.rl.history import History

Grid = dict[str, list[Any]]
Outcome = Floats | History | None  # what a run returned, or None if it diverged


def points_of(grid: Grid) -> list[Settings]:
    """List every combination, in the order of nested loops."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def label(value: object) -> str:
    """Name a grid value in one short line."""
    if isinstance(value, float | np.floating):
        return format(value, ".6g")
    if isinstance(value, str | np.integer):
        return str(value)
    shortener = reprlib.Repr()
    shortener.maxother = 80
    return getattr(value, "__name__", None) or " ".join(shortener.repr(value).split())


def describe(point: Mapping[str, object]) -> str:
    """Name a grid point in one line."""
    return ", ".join(f"{name}={label(value)}" for name, value in point.items())


def padded(arrays: list[Floats | None], shape: tuple[int, ...]) -> Floats:
    """Stack arrays, with NaN for those that are missing and after the end of shorter vectors."""
    largest = max((array.shape for array in arrays if array is not None), default=())
    values = np.full((len(arrays), *largest), np.nan)
    for at, array in enumerate(arrays):
        if array is not None:
            values[at, ...][tuple(map(slice, array.shape))] = array
    return values.reshape(shape + largest)


def all_end_episodes(runs: list[History]) -> bool:
    return all(len(run._episodes()) for run in runs)
