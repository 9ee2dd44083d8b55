"""The outcome of a sweep, and its summaries."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """Every run of a `sweep`. Print it for a table.

    Attributes
    ----------
    grid : dict of lists
        The values tried. Its order is the order of the leading axes.
    seeds : tuple of int
        The seeds, the same at every point.
    values : ndarray of shape (n_1, ..., n_k, seeds, ...)
        What each run returned, and NaN where it diverged. The first axes are the grid's, and
        any last ones are those of a run's result.
    diverged : ndarray of bool, of shape (n_1, ..., n_k, seeds)
        The runs that raised `DivergenceError`.

    Examples
    --------
    >>> import egd
    >>> def loss(rate, seed):
    ...     if rate > 1 and seed == 0:
    ...         raise egd.DivergenceError
    ...     return 1 / rate + seed
    >>> egd.sweep(loss, {"rate": [0.5, 1, 2]}, seeds=2, n_jobs=1)
    SweepResult: 3 points, 2 seeds, 1 of 6 runs diverged
    rate  mean  sem  diverged
     0.5   2.5  0.5         0
       1   1.5  0.5         0
       2   nan  nan         1
    """

    __module__ = "egd"

    grid: dict[str, list[Any]]
    seeds: tuple[int, ...]
    values: NDArray[np.float64]
    diverged: NDArray[np.bool_]

    def mean(self) -> NDArray[np.float64]:
        """Return the mean over seeds.

        Returns
        -------
        ndarray of shape (n_1, ..., n_k, ...)
            NaN at a point where any run diverged: a mean of the survivors would flatter it.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            return self.values.mean(axis=len(self.grid))

    def sem(self) -> NDArray[np.float64]:
        """Return the standard error of `mean`.

        Returns
        -------
        ndarray of shape (n_1, ..., n_k, ...)
            NaN where the mean is, and everywhere if there is only one seed.
        """
        if len(self.seeds) == 1:
            return self.mean() * np.nan
        with np.errstate(invalid="ignore", over="ignore"):
            return self.values.std(axis=len(self.grid), ddof=1) / np.sqrt(len(self.seeds))

    def best(self, maximize: bool = False) -> dict[str, Any]:
        """Return the point with the lowest mean. An array output counts by its own mean.

        A point with a run that diverged, or that returned NaN or infinity, is never the best.

        Parameters
        ----------
        maximize : bool, default False
            Look for the highest mean instead.

        Returns
        -------
        dict
            The point, ready for ``function(**point, seed=seed)``. The first wins a tie.

        Raises
        ------
        ValueError
            If every point has such a run.
        """
        scores = self._scalar().mean()
        usable = np.isfinite(scores)
        if not usable.any():
            raise ValueError(
                "there is no best point: at each, a run diverged or returned NaN or infinity "
                f"({self.diverged.sum()} of {self.diverged.size} diverged); try smaller step sizes"
            )
        losses = np.where(usable, -scores if maximize else scores, np.inf)
        return self._point(np.unravel_index(losses.argmin(), losses.shape))

    def plot(self, x: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the means, with 95% bands of 1.96 standard errors, and mark what diverged.

        Parameters
        ----------
        x : str, optional
            The argument on the horizontal axis, with a line for each combination of the others.
            An array output counts by its mean. By default, runs that return a vector are drawn
            as one curve for each point, and otherwise ``x`` is the argument with most values.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, the current axes.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from egd.sweeps import plotting

        if x is not None and x not in self.grid:
            raise ValueError(f"x must be one of the grid's keys {list(self.grid)}, got {x!r}")
        mean, diverged = self.mean(), self.diverged
        if x is None and (mean.ndim == len(self.grid) + 1 or not self.grid):
            labels = [describe(self._point(index)) for index in np.ndindex(diverged.shape[:-1])]
            return plotting.curves(ax, labels, mean, self.sem(), diverged)
        x = x or max(reversed(self.grid), key=lambda name: len(self.grid[name]))
        scalar, axis = self._scalar(), list(self.grid).index(x)
        mean, sem = (np.moveaxis(array, axis, -1) for array in (scalar.mean(), scalar.sem()))
        others = {name: values for name, values in self.grid.items() if name != x}
        labels = [describe(_point(others, index)) for index in np.ndindex(mean.shape[:-1])]
        values = self.grid[x]
        ticks = list(map(label, values))
        diverged = np.moveaxis(diverged, axis, -2)
        return plotting.profiles(ax, labels, mean, sem, diverged, x, values, ticks)

    def __repr__(self) -> str:
        scalar, counts = self._scalar(), self.diverged.sum(axis=-1)
        mean, sem = scalar.mean(), scalar.sem()
        rows = [[*self.grid, "mean", "sem", "diverged"]]
        for index, _ in zip(np.ndindex(counts.shape), range(_MOST_ROWS), strict=False):
            figures = f"{mean[index]:.4g}", f"{sem[index]:.2g}", str(counts[index])
            rows.append([*map(label, self._point(index).values()), *figures])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        if counts.size > _MOST_ROWS:
            lines.append(f"... and {counts.size - _MOST_ROWS} more points")
        title = (
            f"SweepResult: {counts.size} points, {len(self.seeds)} seeds, "
            f"{counts.sum()} of {self.diverged.size} runs diverged"
        )
        return "\n".join([title, *lines])

    def _point(self, index: tuple[Any, ...]) -> dict[str, Any]:
        return _point(self.grid, index)

    def _scalar(self) -> "SweepResult":
        """Reduce each run's output to its mean."""
        with np.errstate(invalid="ignore", over="ignore"):
            values = self.values.reshape(*self.diverged.shape, -1).mean(axis=-1)
        return SweepResult(self.grid, self.seeds, values, self.diverged)


def _point(grid: Mapping[str, list[Any]], index: tuple[Any, ...]) -> dict[str, Any]:
    return {name: grid[name][at] for name, at in zip(grid, index, strict=True)}


def label(value: Any) -> str:
    """Name a grid value in one short line."""
    if isinstance(value, float | np.floating):
        return format(value, ".6g")
    if isinstance(value, str | np.integer):
        return str(value)
    shortener = reprlib.Repr()
    shortener.maxother = 80
    return getattr(value, "__name__", None) or " ".join(shortener.repr(value).split())


def describe(point: Mapping[str, Any]) -> str:
    """Name a grid point in one line."""
    return ", ".join(f"{name}={label(value)}" for name, value in point.items())
