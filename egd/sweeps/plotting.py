"""Pictures of a sweep."""

import numbers
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from egd._errors import require
from egd.rl.history import History
from egd.sweeps.grids import Grid, all_end_episodes, describe, label, padded, points_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Result: TypeAlias = Any  # a `SweepResult`, whose module imports this one

_STRETCHES = 50  # of a learning curve against steps
_COLOURS = 10  # that Matplotlib has, after which lines differ by their dashes
_DASHES = "-", "--", ":"
_LEGEND_SHARES = 0.7, 0.95  # the most that a legend takes of the axes' width, and of their height


def plot(result: Result, x: str | None, ax: "Axes | None") -> "Axes":
    grid, histories = result.grid, result.histories
    if x not in (None, *grid) and not (x == "steps" and histories is not None):
        raise ValueError(
            f"x must be one of the grid's keys {list(grid)}, or 'steps' for runs that return a "
            f"History, got {x!r}"
        )
    ax = ax or require("matplotlib.pyplot", "plot").gca()
    if x is not None and x in grid:
        _profiles(ax, result, x)
    elif histories is not None:
        _returns(ax, result, histories.ravel().tolist(), by_steps=x == "steps")
    elif result.values.ndim == len(grid) + 2 or not grid:
        _curves(ax, result, start=0)
    else:
        _profiles(ax, result, max(reversed(grid), key=lambda key: len(grid[key])))
    return ax


def _returns(ax: "Axes", result: Result, histories: list[History | None], by_steps: bool) -> None:
    """Draw learning curves."""
    runs = [run for run in histories if run is not None]
    width, values, xlabel, ylabel = 1, result.values, "step", "return"
    if (window := runs[0].window) and not all_end_episodes(runs):
        rates = [None if run is None else run.returns / run.steps for run in histories]
        width, values, ylabel = window, padded(rates, result.diverged.shape), "reward per step"
    elif by_steps or window or len(set(map(len, runs))) > 1:
        # The stretches are so wide that an episode of every run ends in each.
        longest = max(run._episodes().steps.max(initial=1) for run in runs)
        width = int(max(longest, max(run.steps.sum() for run in runs) // _STRETCHES))
        values = result.by_steps(width)
    else:
        xlabel = "episode"
    _curves(ax, replace(result, values=values), start=width, stride=width)
    ax.set(xlabel=xlabel, ylabel=f"{ylabel}, {ax.get_ylabel()}")


def _curves(ax: "Axes", result: Result, start: int, stride: int = 1) -> None:
    """Draw each point's output against its position."""
    x = start + stride * np.arange(result.values.size // result.diverged.size)
    arrays = result.mean(), result.margin(), result.diverged
    _draw(ax, x, result.grid, *arrays, marker="o" if len(x) == 1 else None)
    ax.set(xlabel="index in the output", ylabel=f"mean of {len(result.seeds)} seeds")


def _profiles(ax: "Axes", result: Result, name: str) -> None:
    """Draw the mean against one argument, with a cross at the top where runs diverged."""
    values, axis, scalar = result.grid[name], list(result.grid).index(name), result._scalar()
    if all(isinstance(value, numbers.Real) and np.isfinite(float(value)) for value in values):
        x = np.array(values, dtype=float)
        if x.min() > 0 and x.max() >= 20 * x.min():
            ax.set_xscale("log")
    else:
        x, room = np.arange(len(values), dtype=float), max(60 // len(values), 6)
        ax.set_xticks(x, [textwrap.fill(label(v), room, break_long_words=False) for v in values])
    others = {key: each for key, each in result.grid.items() if key != name}
    arrays = scalar.mean(), scalar.margin(), result.diverged
    means, margins, diverged = (
        np.moveaxis(a.take(x.argsort(), axis), axis, len(others)) for a in arrays
    )
    _draw(ax, np.sort(x), others, means, margins, diverged, marker="o", crosses=True)
    ax.set(xlabel=name, ylabel=f"mean of {len(result.seeds)} seeds")


def _draw(
    ax: "Axes",
    x: np.ndarray,
    grid: Grid,
    *arrays: np.ndarray,
    marker: str | None,
    crosses: bool = False,
) -> None:
    """Draw a line for each point, given the means, the margins and the runs that diverged."""
    points = points_of({key: each for key, each in grid.items() if len(each) > 1} or grid)
    lines = zip(points, *(array.reshape(len(points), -1) for array in arrays), strict=True)
    for number, (point, mean, margin, diverged) in enumerate(lines):
        name, dashes = describe(point), _DASHES[number // _COLOURS % len(_DASHES)]
        if diverged.any():
            name = f"{name} ({diverged.sum()} of {diverged.size} runs diverged)".strip()
        color = ax.plot(x, mean, marker=marker, linestyle=dashes, label=name)[0].get_color()
        ax.fill_between(x, mean - margin, mean + margin, color=color, alpha=0.2, linewidth=0)
        if crosses and (failed := x[diverged.reshape(len(x), -1).any(axis=1)]).size:
            height = np.full(failed.size, 0.97 - 0.03 * (number % _COLOURS))
            ax.plot(failed, height, "x", color=color, transform=ax.get_xaxis_transform())
    _add_legend(ax)


def _add_legend(ax: "Axes") -> None:
    """Add a legend that fits inside the axes."""
    handles, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    most = _COLOURS * len(_DASHES)  # further lines look like the first, so a key would mislead
    title = f"the first {most} of {len(labels)} lines" if len(labels) > most else None
    handles, labels = handles[:most], [textwrap.fill(text, 48) for text in labels[:most]]
    columns = 1 + (len(labels) > most / 2)
    legend = ax.legend(handles, labels, ncols=columns, title=title)
    shares = np.divide(legend.get_window_extent().size, ax.get_window_extent().size)
    excess = max(shares / _LEGEND_SHARES)
    if excess > 1:
        size = legend.get_texts()[0].get_fontsize() / excess
        ax.legend(handles, labels, ncols=columns, title=title, fontsize=size, title_fontsize=size)
