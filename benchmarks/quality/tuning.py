"""Grid search for the quality benchmarks, which refuses a best point on the edge of its grid."""

import functools
import itertools
import math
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


def climb(
    loss: Callable[[dict[str, float]], float], start: Mapping[str, float], ratio: float = 3.0
) -> dict[str, float]:
    """Return a point of a geometric grid that none of its neighbours along any axis improves on.

    The grid passes through ``start`` and has no edge, so its best point is interior. This suits
    more settings than `tune` can afford. A gain below 0.1% ends the climb, as does a plateau.
    """

    def point(powers: tuple[int, ...]) -> dict[str, float]:
        return {name: start[name] * ratio**k for name, k in zip(start, powers, strict=True)}

    @functools.cache
    def measured(powers: tuple[int, ...]) -> float:
        value = loss(point(powers))
        return value if math.isfinite(value) else math.inf

    best, last = (0,) * len(start), None
    while best != last:
        last = best
        for axis, step in itertools.product(range(len(start)), (1, -1)):
            while True:
                neighbour = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                if not measured(neighbour) < 0.999 * measured(best):
                    break
                best = neighbour
    if measured(best) == math.inf:
        raise ValueError(f"every point tried around {dict(start)} diverged")
    return point(best)
