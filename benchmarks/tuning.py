"""Grid search for the quality benchmarks, which refuses a best point on the edge of its grid."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import egd


def tune(
    function: Callable[..., Any],
    grid: Mapping[str, Sequence[float]],
    *,
    seeds: int | Iterable[int],
    maximize: bool = False,
    n_jobs: int = 1,
) -> dict[str, float]:
    """Return the point of ``grid`` with the best mean of ``function(**point, seed=seed)``.

    A point at which any seed diverges is never the best. Measure the result on other seeds: its
    score on these is flattered by the selection.

    Raises
    ------
    ValueError
        If the best point has the least or greatest value of an axis, since a baseline that a
        wider grid might improve proves nothing. An axis with one value is a fixed setting.
    """
    best = egd.sweep(function, grid, seeds=seeds, n_jobs=n_jobs).best(maximize=maximize)
    for name, values in grid.items():
        if len(values) > 1 and not min(values) < best[name] < max(values):
            raise ValueError(
                f"the best point {best} of {function!r} is on the edge of the grid: "
                f"extend {name} beyond [{min(values):g}, {max(values):g}]"
            )
    return best
