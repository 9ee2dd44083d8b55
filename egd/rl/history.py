"""The record of a run."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._errors import require
from egd._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    _ended: "History | None" = None  # the episodes that ran to their end, if `train` noted them

    def __init__(self, steps: ArrayLike, returns: ArrayLike, *, window: int | None = None) -> None:
        self.steps = np.asarray(steps, dtype=np.int64)
        self.returns = np.asarray(returns, dtype=np.float64)
        self.window = window

    def by_steps(self, width: int) -> Floats:
        """Return the mean return of the episodes that ended in each ``width`` steps.

        Runs of equally many steps give curves of one length, which can be averaged. An episode
        that ``steps=`` cut off is left out, since its return is only a part of one.

        Parameters
        ----------
        width : int
            The steps in each stretch. The last stretch may be shorter.

        Returns
        -------
        ndarray
            A mean for each stretch, or NaN where no episode ended.

        Examples
        --------
        >>> import egd
        >>> egd.History([4, 6, 15], [1.0, 2.0, 5.0]).by_steps(10)
        array([1.5, nan, 5. ])
        """
        width = min(_checks.integer(width, "width", 1), 2**62)
        count, episodes = -(-int(self.steps.sum()) // width), self._episodes()
        stretches = (episodes.steps.cumsum() - 1) // width
        ended = np.bincount(stretches, minlength=count)[:count]
        totals = np.bincount(stretches, episodes.returns, minlength=count)[:count]
        return totals / np.where(ended, ended, np.nan)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        x: Literal["episodes", "steps"] | None = None,
        **style: Any,  # noqa: ANN401
    ) -> "Axes":
        """Draw the learning curve. Needs the ``plot`` extra.

        It shows each episode's return, or the mean return of those that ended in each window.
        Windows of a task whose episode never ended show the reward per step.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, the current axes.
        x : {"episodes", "steps"}, optional
            What to draw it against. The default is steps for windows, and otherwise episodes.
        **style
            Passed to Matplotlib's ``plot``, such as ``label``.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        usual = "episodes" if self.window is None else "steps"
        against = usual if x is None else _checks.choice(x, "x", ("episodes", "steps"))
        places, heights, label = self.steps.cumsum(), self.returns, "return"
        if against == "episodes":
            heights = (self if self.window is None else self._episodes()).returns
            places = np.arange(1, len(heights) + 1)
        elif self.window is not None and len(self._episodes()):
            means = self.by_steps(self.window)
            places, heights = places[~np.isnan(means)], means[~np.isnan(means)]
        elif self.window is not None:
            heights, label = self.returns / self.steps, "reward per step"
        if ax is None:
            ax = require("matplotlib.pyplot", "plot").gca()
        ax.plot(places, heights, **style)
        ax.set(xlabel=against.removesuffix("s"), ylabel=label)
        return ax

    def _episodes(self) -> "History":
        if self._ended is not None:
            return self._ended
        return self if self.window is None else History([], [])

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
