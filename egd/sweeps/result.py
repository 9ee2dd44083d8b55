"""The outcome of a sweep, and its summaries."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from egd._types import Flags, Floats
from egd.rl.history import History
from egd.sweeps import plotting
from egd.sweeps.grids import Grid, Outcome, all_end_episodes, label, padded, points_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40  # of the printed table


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
        any last ones are those of a run's result. A `History` gives its returns, followed by NaN
        if another run has more.
    diverged : ndarray of bool, of shape (n_1, ..., n_k, seeds)
        The runs that raised `DivergenceError`.
    histories : ndarray of History, of shape (n_1, ..., n_k, seeds), or None
        The histories, if the runs returned them, with None where one diverged.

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

    grid: Grid
    seeds: tuple[int, ...]
    values: Floats
    diverged: Flags
    histories: NDArray[np.object_] | None = None

    def mean(self) -> Floats:
        """Return the mean over seeds.

        Returns
        -------
        ndarray of shape (n_1, ..., n_k, ...)
            NaN at a point where any run diverged: a mean of the survivors would flatter it.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            return self.values.mean(axis=len(self.grid))

    def sem(self) -> Floats:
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

    def margin(self) -> Floats:
        """Return half the width of the 95% confidence interval of `mean`, by Student's t.

        Returns
        -------
        ndarray of shape (n_1, ..., n_k, ...)
            NaN where `sem` is.
        """
        return self.sem() * _student_95(max(len(self.seeds) - 1, 1))

    def best(self, maximize: bool | None = None) -> dict[str, Any]:
        """Return the point with the best mean. An array output counts by its own mean.

        A history counts by the mean return of its finished episodes, if every run has some.

        A point with a run that diverged, or that returned NaN or infinity, is never the best.

        Parameters
        ----------
        maximize : bool, optional
            Whether the highest mean is the best. By default it is for the returns of a `History`,
            and anything else is taken for a loss.

        Returns
        -------
        dict
            The point, ready for ``function(**point, seed=seed)``. The first wins a tie.

        Raises
        ------
        ValueError
            If every point has such a run.
        """
        maximize = self.histories is not None if maximize is None else maximize
        scores = self._scalar().mean()
        usable = np.isfinite(scores)
        if not usable.any():
            raise ValueError(
                "there is no best point: at each, a run diverged or returned NaN or infinity "
                f"({self.diverged.sum()} of {self.diverged.size} diverged); try smaller step sizes"
            )
        losses = np.where(usable, -scores if maximize else scores, np.inf)
        return points_of(self.grid)[losses.argmin()]

    def by_steps(self, width: int) -> Floats:
        """Return each run's learning curve against steps, as `History.by_steps` gives it.

        Parameters
        ----------
        width : int
            The steps that each value covers.

        Returns
        -------
        ndarray of shape (n_1, ..., n_k, seeds, stretches)
            NaN where no episode ended, and after the end of a shorter run.
        """
        if self.histories is None:
            raise ValueError("by_steps needs a sweep whose function returns a History")
        runs = self.histories.ravel().tolist()
        curves = [None if run is None else run.by_steps(width) for run in runs]
        return padded(curves, self.diverged.shape)

    def plot(self, x: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the means, with bands of `margin` on each side, and mark what diverged.

        Parameters
        ----------
        x : str, optional
            The argument on the horizontal axis, with a line for each combination of the others.
            An array output counts by its mean. By default, runs that return a vector are drawn
            as one curve for each point, and otherwise ``x`` is the argument with most values.
            Histories are drawn against their episodes if all have as many, and otherwise, or
            with ``x="steps"``, against their steps.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, the current axes.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plotting.plot(self, x, ax)

    def __repr__(self) -> str:
        scalar, counts = self._scalar(), self.diverged.sum(axis=-1)
        columns = points_of(self.grid)[:_MOST_ROWS], scalar.mean().flat, scalar.sem().flat
        rows = [[*self.grid, "mean", "sem", "diverged"]] + [
            [*map(label, point.values()), f"{mean:.4g}", f"{sem:.2g}", str(count)]
            for point, mean, sem, count in zip(*columns, counts.flat, strict=False)
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        if counts.size > _MOST_ROWS:
            lines.append(f"... and {counts.size - _MOST_ROWS} more points")
        title = (
            f"SweepResult: {counts.size} points, {len(self.seeds)} seeds, "
            f"{counts.sum()} of {self.diverged.size} runs diverged"
        )
        return "\n".join([title, *lines])

    def _scalar(self) -> "SweepResult":
        """Reduce each run's output to its mean."""
        with np.errstate(invalid="ignore", over="ignore"):
            if self.histories is None:
                return replace(self, values=self.values.reshape(*self.diverged.shape, -1).mean(-1))
            runs = self.histories[~self.diverged].tolist()
            # Windows and unfinished episodes can hide all that was learned.
            if all_end_episodes(runs):
                runs = [run._episodes() for run in runs]
            means = np.full(self.diverged.shape, np.nan)
            means[~self.diverged] = [run.returns.sum() / len(run) for run in runs]
            return replace(self, values=means)


def tabulate(grid: Grid, seeds: tuple[int, ...], outcomes: list[Outcome]) -> SweepResult:
    """Gather the outcomes of a sweep, given in the order of its nested loops."""
    shape = *map(len, grid.values()), len(seeds)
    diverged = np.reshape([outcome is None for outcome in outcomes], shape)
    arrays = [each.returns if isinstance(each, History) else each for each in outcomes]
    histories = None
    if any(isinstance(outcome, History) for outcome in outcomes):
        histories = np.fromiter(outcomes, object).reshape(shape)
    return SweepResult(grid, seeds, padded(arrays, shape), diverged, histories)


def _student_95(freedom: int) -> float:
    """Return the t within which Student's distribution has 95% of its mass.

    The angle ``arctan(t / sqrt(freedom))`` has the density ``cos(angle) ** (freedom - 1)``.
    """
    edges = np.linspace(0, min(np.pi / 2, 10 / freedom**0.5), 10_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return float(freedom**0.5 * np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))
