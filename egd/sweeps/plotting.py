"""Pictures of a sweep."""

import numbers
import textwrap
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from egd._types import Flags, Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

_COLOURS = 10  # that Matplotlib has, after which lines differ by their dashes
_DASHES = "-", "--", ":"
_LEGEND_SHARES = 0.7, 0.95  # the most that a legend takes of the axes' width, and of their height


class Line(NamedTuple):
    label: str
    mean: Floats
    margin: Floats
    diverged: Flags  # whose last axis is the seeds'


def curves(ax: "Axes", lines: list[Line], x: Integers) -> None:
    """Draw each point's output against ``x``."""
    for number, line in enumerate(lines):
        _draw(ax, x, line, number, marker="o" if len(x) == 1 else None)
    _finish(ax, "index in the output", lines)


def profiles(
    ax: "Axes", lines: list[Line], name: str, values: list[object], ticks: list[str]
) -> None:
    """Draw the mean against one argument, with a cross at the top where runs diverged."""
    if all(isinstance(value, numbers.Real) and np.isfinite(float(value)) for value in values):
        x = np.array(values, dtype=float)
        if x.min() > 0 and x.max() >= 20 * x.min():
            ax.set_xscale("log")
    else:
        x = np.arange(len(values), dtype=float)
        ax.set_xticks(
            x, [textwrap.fill(tick, max(60 // len(x), 6), break_long_words=False) for tick in ticks]
        )
    order = np.argsort(x)
    for number, (label, mean, margin, diverged) in enumerate(lines):
        color = _draw(ax, x[order], Line(label, mean[order], margin[order], diverged), number, "o")
        failed = x[diverged.any(axis=-1)]
        if failed.size:
            height = np.full(failed.size, 0.97 - 0.03 * (number % _COLOURS))
            ax.plot(failed, height, "x", color=color, transform=ax.get_xaxis_transform())
    _finish(ax, name, lines)


def _draw(
    ax: "Axes", x: Floats | Integers, line: Line, number: int, marker: str | None
) -> "ColorType":
    label, mean, margin, diverged = line
    if diverged.any():
        label = f"{label} ({diverged.sum()} of {diverged.size} runs diverged)".strip()
    dashes = _DASHES[number // _COLOURS % len(_DASHES)]
    color = ax.plot(x, mean, marker=marker, linestyle=dashes, label=label)[0].get_color()
    ax.fill_between(x, mean - margin, mean + margin, color=color, alpha=0.2, linewidth=0)
    return color


def _finish(ax: "Axes", xlabel: str, lines: list[Line]) -> None:
    """Label the axes, and add a legend that fits inside them."""
    ax.set(xlabel=xlabel, ylabel=f"mean of {lines[0].diverged.shape[-1]} seeds")
    handles, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    most = _COLOURS * len(_DASHES)  # further lines look like the first, so a key would mislead
    title = f"the first {most} of {len(labels)} lines" if len(labels) > most else None
    handles, labels = handles[:most], [textwrap.fill(label, 48) for label in labels[:most]]
    columns = 1 + (len(labels) > most / 2)
    legend = ax.legend(handles, labels, ncols=columns, title=title)
    excess = max(legend.get_window_extent().size / ax.get_window_extent().size / _LEGEND_SHARES)
    if excess > 1:
        size = legend.get_texts()[0].get_fontsize() / excess  # type: ignore[operator]
        ax.legend(handles, labels, ncols=columns, title=title, fontsize=size, title_fontsize=size)
