"""Run a function at every point of a grid, for every seed."""

import contextlib
import copy
import itertools
import operator
import os
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from egd import _checks
from egd._errors import DivergenceError
from egd.rl.history import History
from egd.sweeps import sources, workers
from egd.sweeps.cache import Cache, is_shared, store
from egd.sweeps.grids import Grid, Outcome, describe, points_of
from egd.sweeps.result import SweepResult, tabulate


def sweep(
    function: Callable[..., object],
    grid: Mapping[str, Iterable[object]],
    *,
    seeds: int | Iterable[int],
    n_jobs: int | None = -1,
    cache: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> SweepResult:
    """Call ``function(**point, seed=seed)`` for every point of a grid and every seed, in parallel.

    Every point gets the same seeds, so comparisons between points are paired. A run that raises
    `DivergenceError` is recorded as diverged. Any other error stops the sweep, and is raised with
    a note of its point and seed.

    Parameters
    ----------
    function : callable
        Returns a number, an array of the same shape from every run, or a `History`. It should
        take all its randomness from ``seed``. Each run gets its own copy of the point's values.
    grid : dict of lists
        The values to try for each argument. All combinations are run.
    seeds : int or sequence of int
        The seeds, or a count ``n`` for ``range(n)``.
    n_jobs : int, default -1
        The number of processes: 1 for the calling process alone, and -1 for all cores, or for
        the ``n_jobs`` of an enclosing ``joblib.parallel_config``. Inside
        ``joblib.parallel_config(backend="dask")`` the runs go to the Dask cluster.
    cache : path, optional
        A folder that keeps each finished run, so that a sweep that is made again does only the
        missing ones. Runs are reused only while your code, the values that the function reaches
        and the installed packages are unchanged. Files that it reads are not watched.
    progress : bool, default False
        Show a progress bar, with the count of diverged runs.

    Returns
    -------
    SweepResult

    Examples
    --------
    >>> import egd
    >>> def loss(rate, seed):
    ...     if rate > 1:
    ...         raise egd.DivergenceError
    ...     return (rate - 0.5) ** 2 + seed
    >>> result = egd.sweep(loss, {"rate": [0.0, 0.5, 2.0]}, seeds=2, n_jobs=1)
    >>> result.values
    array([[0.25, 1.25],
           [0.  , 1.  ],
           [ nan,  nan]])
    >>> result.best()
    {'rate': 0.5}
    """
    from tqdm.auto import tqdm

    if not callable(function):
        raise TypeError(f"function must be callable, got {function!r}")
    if n_jobs is not None and _checks.integer(n_jobs, "n_jobs") == 0:
        raise ValueError("n_jobs must not be 0: pass a number of processes, or -1 for all cores")
    if cache is not None and not isinstance(cache, str | os.PathLike):
        raise TypeError(f"cache must be the path of a folder, or None, got {cache!r}")
    if cache is not None and os.path.isfile(cache):
        raise ValueError(f"cache must be a folder, but {os.fspath(cache)!r} is a file")
    axes, seeds = _check_grid(grid), _check_seeds(seeds)
    pairs = itertools.product(points := points_of(axes), seeds)
    runs = [_Run(number, function, *pair) for number, pair in enumerate(pairs)]
    stored: dict[int, Outcome] = {}
    with contextlib.ExitStack() as stack:
        if cache is not None:
            folder = stack.enter_context(contextlib.closing(Cache(cache, function, points)))
            for run in runs:
                run.path = Path(f"{folder.stems[run.number // len(seeds)]}-{run.seed}.npy")
                run.view, run.main = folder.view, folder.main
                with contextlib.suppress(KeyError):
                    stored[run.number] = folder.load(run.path)
        pending = {run.number: run for run in runs if run.number not in stored}
        made = stack.enter_context(contextlib.closing(_outcomes(pending, n_jobs)))
        bar = tqdm(total=len(runs), initial=len(stored), unit="run", disable=not progress)
        stack.enter_context(bar)
        outcomes: list[Outcome] = [None] * len(runs)
        shapes: dict[object, _Run] = {}
        n_diverged = 0
        for number, outcome in itertools.chain(stored.items(), made):
            outcomes[number] = outcome
            if outcome is not None:
                shapes.setdefault(getattr(outcome, "shape", "a History"), runs[number])
            if len(shapes) > 1:
                found = " and ".join(
                    f"{shape} with {run}" for shape, run in reversed(shapes.items())
                )
                raise ValueError(
                    f"function must return one shape from every run, but gave {found}: "
                    "pad or summarise it"
                )
            n_diverged += outcome is None
            bar.set_postfix_str(f"{n_diverged} diverged", refresh=False)
            bar.update(number not in stored)
    return tabulate(axes, seeds, outcomes)


@dataclass
class _Run:
    """One call of the function, with all that a worker needs to make it."""

    number: int
    function: Callable[..., object]
    point: dict[str, object]
    seed: int
    path: Path | None = None  # in the cache
    view: tuple = ()  # the cache's, of the user's modules
    main: sources.Versions = field(default_factory=dict)  # the caller's script or notebook
    caller: str = field(default_factory=workers.process)

    def __str__(self) -> str:
        return describe({**self.point, "seed": self.seed})

    def __call__(self) -> tuple[int, Outcome, sources.Versions | None] | None:
        """Return the number, the outcome, and the code's versions if the caller has to store it."""
        if self.path and workers.process() != self.caller and not is_shared(*self.view):
            return None  # the outcome would be filed under other code or values than made it
        outcome = self._outcome()
        if self.path:
            try:  # now, since replies travel in batches, which a kill loses
                store(self.path, outcome, versions := sources.modules() | self.main)
            except OSError:  # as on another machine
                return self.number, outcome, versions
        return self.number, outcome, None

    def _outcome(self) -> Outcome:
        try:
            # Without a copy, one run's changes would reach the next only if they share a process.
            return _check_output(self.function(**copy.deepcopy(self.point), seed=self.seed))
        except DivergenceError:
            return None
        except Exception as error:
            error.add_note(note := f"in the sweep's run with {self}")
            try:
                if workers.process() != self.caller:
                    copy.deepcopy(error)
            except Exception:  # an error that cannot be rebuilt would break the pool of workers
                raise RuntimeError(f"{error!r} {note}") from error
            raise


def _outcomes(
    waiting: dict[int, _Run], n_jobs: int | None
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield the runs' numbers and outcomes as they finish, and see that each is in the cache."""
    if not (runs := list(waiting.values())):
        return
    # Workers keep the modules that they imported, which a cached run must not depend on.
    generation = uuid.uuid4() if runs[0].path else list(map(sources.on_disk, sources.modules()))
    failures: list[OSError] = []

    def declined() -> Generator[_Run, None, None]:
        if waiting:
            warnings.warn(
                f"{len(waiting)} runs are made in this process, one at a time, because the workers "
                "see other code or values in your modules than it does. Restart Python after "
                "editing a module, and pass settings as arguments instead of assigning them",
                RuntimeWarning,
                stacklevel=5,
            )
        yield from list(waiting.values())

    with contextlib.closing(workers.results(runs, n_jobs, generation)) as replies:
        all_replies = itertools.chain(replies, (run() for run in declined()))
        for number, outcome, unstored in filter(None, all_replies):
            try:
                if (path := waiting.pop(number).path) and unstored is not None:
                    store(path, outcome, unstored)
            except OSError as error:
                failures.append(error)
            yield number, outcome
    if failures:
        warnings.warn(
            f"{len(failures)} runs could not be stored in the cache, and a later sweep will make "
            f"them again: {failures[0]}",
            RuntimeWarning,
            stacklevel=3,
        )


def _check_output(output: object) -> Outcome:
    if isinstance(output, History):
        return copy.deepcopy(output)
    array = np.asarray(output)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"function must return a real number, an array of them or a History, got {output!r}"
        )
    return array.astype(np.float64)


def _check_grid(grid: Mapping[str, Iterable[object]]) -> Grid:
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise TypeError(f"grid must be a dict from the names of arguments to lists, got {grid!r}")
    axes = {}
    for name, values in grid.items():
        if name == "seed":
            raise ValueError("grid must not have the key 'seed': pass its values as seeds=")
        if isinstance(values, str | bytes | Set | Mapping) or not np.iterable(values):
            raise TypeError(
                f"grid[{name!r}] must be a list of values, got {values!r}: write [value] for one"
            )
        if isinstance(values, np.ndarray) and values.ndim == 1:
            values = values.tolist()
        axes[name] = list(values)
        if not axes[name]:
            raise ValueError(f"grid[{name!r}] is empty: give it at least one value")
    return axes


def _check_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    try:
        listed = seeds if np.iterable(seeds) else range(seeds)
        checked = tuple(map(operator.index, listed))
    except TypeError:
        raise TypeError(f"seeds must be a count or a sequence of integers, got {seeds!r}") from None
    if not checked:
        raise ValueError(f"seeds must give at least one seed, got {seeds!r}")
    return checked
