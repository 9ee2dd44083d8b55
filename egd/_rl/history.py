"""The record of a run of episodes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egd._errors import require


class History:
    """What `train` and `evaluate` return. Its length is the number of episodes.

    Parameters
    ----------
    steps, returns : array_like
        One entry for each episode.

    Attributes
    ----------
    steps : ndarray of int64
        The length of each episode.
    returns : ndarray
        The undiscounted sum of each episode's rewards.
    """

    def __init__(self, steps: ArrayLike, returns: ArrayLike) -> None:
        self.steps = np.asarray(steps, dtype=np.int64)
        self.returns = np.asarray(returns, dtype=np.float64)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the return of each episode. This needs the ``plot`` extra.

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
        ax.plot(np.arange(1, len(self) + 1), self.returns, **style)
        ax.set(xlabel="episode", ylabel="return")
        return ax

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        if not len(self):
            return "<History of 0 episodes>"
        return (
            f"<History of {len(self)} episodes: mean steps {self.steps.mean():.1f}, "
            f"mean return {self.returns.mean():.4g}>"
        )


class Log:
    """A history that grows. Kernels write to its arrays, and count episodes in ``done``."""

    def __init__(self) -> None:
        self.steps, self.returns = np.zeros(64, np.int64), np.zeros(64)
        self.done = np.zeros(1, np.int64)

    def make_room(self) -> None:
        if self.done[0] == len(self.steps):
            more = 0, len(self.steps)
            self.steps, self.returns = np.pad(self.steps, more), np.pad(self.returns, more)

    def history(self) -> History:
        return History(self.steps[: self.done[0]], self.returns[: self.done[0]])
