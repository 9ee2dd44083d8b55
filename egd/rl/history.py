"""The record of a run."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from egd._errors import require


class History:
    """What `train` and `evaluate` return: an entry for each episode, or for each window of steps.

    Parameters
    ----------
    steps, returns : array_like
        One number for each entry.
    window : int, optional
        The length of a window, if the entries are windows.

    Attributes
    ----------
    steps : ndarray of int64
        The length of each episode or window. The last may have been cut short by a limit.
    returns : ndarray
        The undiscounted sum of the rewards in each.
    window : int or None
        As given.
    """

    window: int | None = None

    def __init__(self, steps: ArrayLike, returns: ArrayLike, *, window: int | None = None) -> None:
        self.steps = np.asarray(steps, dtype=np.int64)
        self.returns = np.asarray(returns, dtype=np.float64)
        self.window = window

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw each episode's return, or each window's reward per step. Needs the ``plot`` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, the current axes.
        **style
            Passed to Matplotlib's ``plot``, such as ``label``.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        if ax is None:
            ax = require("matplotlib.pyplot", "plot").gca()
        if self.window is None:
            ax.plot(np.arange(1, len(self) + 1), self.returns, **style)
            ax.set(xlabel="episode", ylabel="return")
        else:
            ax.plot(self.steps.cumsum(), self.returns / self.steps, **style)
            ax.set(xlabel="step", ylabel="reward per step")
        return ax

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        title = f"History of {len(self)} {'episodes' if self.window is None else 'windows'}"
        if not len(self):
            return f"<{title}>"
        if self.window is None:
            means = f"mean steps {self.steps.mean():.1f}, mean return {self.returns.mean():.4g}"
            return f"<{title}: {means}>"
        rate = self.returns.sum() / self.steps.sum()
        return f"<{title} of {self.window} steps: reward per step {rate:.4g}>"


class Log(NamedTuple):
    """Room for a history, which the episode loop fills."""

    steps: np.ndarray
    returns: np.ndarray
    length: np.ndarray  # one number, so that an interrupt cannot lose the count

    @classmethod
    def empty(cls) -> "Log":
        return cls(np.zeros(256, np.int64), np.zeros(256), np.zeros(1, np.int64))

    def with_room(self, entries: int) -> "Log":
        """Return a log that can take so many more entries."""
        if self.length.item() + entries <= len(self.steps):
            return self
        more = 0, max(entries, len(self.steps))
        return Log(np.pad(self.steps, more), np.pad(self.returns, more), self.length)

    def history(self, window: int | None) -> History:
        length = self.length.item()
        return History(self.steps[:length], self.returns[:length], window=window)
