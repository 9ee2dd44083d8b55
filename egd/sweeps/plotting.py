"""Pictures of a sweep. The arrays have a line for each label along their leading axes."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egd._errors import require

_Z_95 = 1.96


def curves(
    ax: Any, labels: list[str], mean: NDArray[Any], sem: NDArray[Any], diverged: NDArray[Any]
) -> Any:
    """Draw each point's output against its index."""
    ax = ax or _current_axes()
    means, sems, failures = (np.reshape(a, (len(labels), -1)) for a in (mean, sem, diverged))
    for line in zip(labels, means, sems, failures, strict=True):
        _draw(ax, np.arange(means.shape[1]), *line, marker="o" if means.shape[1] == 1 else None)
    return _finish(ax, "index in the output", diverged.shape[-1])


def profiles(
    ax: Any,
    labels: list[str],
    mean: NDArray[Any],
    sem: NDArray[Any],
    diverged: NDArray[Any],
    name: str,
    values: list[Any],
    ticks: list[str],
) -> Any:
    """Draw the mean against one argument, with a cross at the top where runs diverged."""
    ax = ax or _current_axes()
    if all(isinstance(value, numbers.Real) and np.isfinite(float(value)) for value in values):
        x = np.array(values, dtype=float)
        if x.min() > 0 and x.max() >= 20 * x.min():
            ax.set_xscale("log")
    else:
        x = np.arange(len(values), dtype=float)
        ax.set_xticks(x, ticks)
    order = np.argsort(x)
    means, sems = (array.reshape(len(labels), -1)[:, order] for array in (mean, sem))
    failures = diverged.reshape(*means.shape, -1)[:, order]
    for row, line in enumerate(zip(labels, means, sems, failures, strict=True)):
        color = _draw(ax, x[order], *line, marker="o")
        failed = x[order][failures[row].any(axis=-1)]
        if failed.size:
            height = np.full(failed.size, 0.97 - 0.03 * (row % 10))
            ax.plot(failed, height, "x", color=color, transform=ax.get_xaxis_transform())
    return _finish(ax, name, diverged.shape[-1])


def _current_axes() -> Any:
    return require("matplotlib.pyplot", "plot").gca()


def _draw(
    ax: Any,
    x: NDArray[Any],
    label: str,
    mean: NDArray[Any],
    sem: NDArray[Any],
    diverged: NDArray[Any],
    marker: str | None,
) -> Any:
    if diverged.any():
        label = f"{label} ({diverged.sum()} of {diverged.size} runs diverged)".strip()
    (line,) = ax.plot(x, mean, marker=marker, label=label)
    low, high = mean - _Z_95 * sem, mean + _Z_95 * sem
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return line.get_color()


def _finish(ax: Any, xlabel: str, n_seeds: int) -> Any:
    ax.set(xlabel=xlabel, ylabel=f"mean of {n_seeds} seeds")
    if ax.get_legend_handles_labels()[1]:
        ax.legend()
    return ax
