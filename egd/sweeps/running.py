"""Run a function at every point of a grid, for every seed."""

import contextlib
import copy
import itertools
import numbers
import operator
import os
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping, Set
from dataclasses import dataclass

import numpy as np

from egd._errors import DivergenceError
from egd.rl.history import History
from egd.sweeps import sources, workers
from egd.sweeps.cache import Cache, Entry
from egd.sweeps.grids import Grid, Outcome, describe, point_at
from egd.sweeps.result import SweepResult, tabulate
from egd.sweeps.sources import Versions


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

    _check_options(function, n_jobs, cache)
    axes, seed_list = _check_grid(grid), _check_seeds(seeds)
    outcomes: dict[int, Outcome] = {}
    with contextlib.ExitStack() as stack:
        store = None
        if cache is not None:
            store = stack.enter_context(contextlib.closing(Cache(cache, function, axes)))
        runs = _plan(function, axes, seed_list, store)
        for run in runs:
            with contextlib.suppress(KeyError):
                if run.entry:
                    outcomes[run.number] = run.entry.load()
        pending = [run for run in runs if run.number not in outcomes]
        if store and pending:
            store.recompile()
        bar = tqdm(total=len(runs), initial=len(outcomes), unit="run", disable=not progress)
        stored = [(runs[number], outcome) for number, outcome in outcomes.items()]
        made = stack.enter_context(contextlib.closing(_outcomes(pending, n_jobs)))
        stack.enter_context(bar)
        first, n_diverged = None, 0
        for run, outcome in itertools.chain(stored, made):
            if outcome is None:
                n_diverged += 1
            else:
                first = first or (run, outcome)
                _check_alike(run, outcome, *first)
            outcomes[run.number] = outcome
            bar.set_postfix_str(f"{n_diverged} diverged", refresh=False)
            bar.update(len(outcomes) - bar.n)
    return tabulate(axes, seed_list, [outcomes[run.number] for run in runs])


@dataclass(frozen=True)
class _Run:
    """One call of the function, with all that a worker needs to make it."""

    number: int
    function: Callable[..., object]
    point: dict[str, object]
    seed: int
    entry: Entry | None
    caller: str

    def __str__(self) -> str:
        return describe({**self.point, "seed": self.seed})

    def compute(self) -> Outcome:
        try:
            # Without a copy, one run's changes would reach the next only if they share a process.
            return _check_output(self.function(**copy.deepcopy(self.point), seed=self.seed))
        except DivergenceError:
            return None
        except Exception as error:
            note = f"in the sweep's run with {self}"
            if workers.process() != self.caller and not _can_travel(error):
                raise RuntimeError(f"{error!r} {note}") from error
            error.add_note(note)
            raise


def _check_alike(run: _Run, outcome: Outcome, first: _Run, example: Outcome) -> None:
    """Raise unless two runs returned arrays of one shape, or both a history."""
    found, wanted = (getattr(each, "shape", "a History") for each in (outcome, example))
    if found != wanted:
        raise ValueError(
            f"function must return one shape from every run, but gave {found} with {run} and "
            f"{wanted} with {first}: pad or summarise it"
        )


def _plan(
    function: Callable[..., object], axes: Grid, seeds: tuple[int, ...], cache: Cache | None
) -> list[_Run]:
    runs: list[_Run] = []
    for index in np.ndindex(*map(len, axes.values())):
        point = point_at(axes, index)
        entries = cache.entries(index, seeds) if cache else [None] * len(seeds)
        for seed, entry in zip(seeds, entries, strict=True):
            runs.append(_Run(len(runs), function, point, seed, entry, workers.process()))
    return runs


def _outcomes(runs: list[_Run], n_jobs: int | None) -> Generator[tuple[_Run, Outcome], None, None]:
    """Yield the runs as they finish, and see that each is in the cache."""
    if not runs:
        return
    waiting = {run.number: run for run in runs}
    # Workers keep the modules that they imported, which a cached run must not depend on.
    generation = uuid.uuid4() if runs[0].entry else sources.last_edit()
    failures: list[OSError] = []

    def store(run: _Run, outcome: Outcome, unstored: Versions | None) -> tuple[_Run, Outcome]:
        try:
            if run.entry and unstored is not None:
                run.entry.store(outcome, unstored)
        except OSError as error:
            failures.append(error)
        return run, outcome

    with contextlib.closing(workers.results(_work, runs, n_jobs, generation)) as replies:
        for number, outcome, unstored in filter(None, replies):
            yield store(waiting.pop(number), outcome, unstored)
    if waiting:
        warnings.warn(
            f"{len(waiting)} runs are made in this process, one at a time, because the workers see "
            "other code or values in your modules than it does. Restart Python after editing a "
            "module, and pass settings as arguments instead of assigning them to a module.",
            RuntimeWarning,
            stacklevel=3,
        )
    for run in waiting.values():
        yield store(run, *_compute_and_store(run))
    if failures:
        warnings.warn(
            f"{len(failures)} runs could not be stored in the cache, and a later sweep will make "
            f"them again: {failures[0]}",
            RuntimeWarning,
            stacklevel=3,
        )


def _work(run: _Run) -> tuple[int, Outcome, Versions | None] | None:
    """Make a run in a worker, or decline if its result would be filed under the wrong code."""
    if run.entry and workers.process() != run.caller and not run.entry.caller.agrees():
        return None
    return run.number, *_compute_and_store(run)


def _compute_and_store(run: _Run) -> tuple[Outcome, Versions | None]:
    """Return the outcome, and the versions of the code if the caller has to store them."""
    outcome = run.compute()
    if run.entry is None:
        return outcome, None
    versions = sources.modules() | run.entry.caller.main
    try:  # now, since replies travel in batches, which a kill loses
        run.entry.store(outcome, versions)
    except OSError:  # as on another machine, or while another process has the file open on Windows
        return outcome, versions
    return outcome, None


def _can_travel(error: Exception) -> bool:
    """Tell whether an error can be rebuilt; one that cannot would break the pool of workers."""
    try:
        copy.deepcopy(error)
    except Exception:
        return False
    return True


def _check_output(output: object) -> Outcome:
    if isinstance(output, History):
        return copy.deepcopy(output)
    array = np.asarray(output)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"function must return a real number, an array of them or a History, got {output!r}"
        )
    return array.astype(np.float64)


def _check_options(function: object, n_jobs: object, cache: object) -> None:
    if not callable(function):
        raise TypeError(f"function must be callable, got {function!r}")
    if n_jobs is not None and not isinstance(n_jobs, numbers.Integral):
        raise TypeError(f"n_jobs must be an integer, got {n_jobs!r}")
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: pass a number of processes, or -1 for all cores")
    if cache is not None and not isinstance(cache, str | os.PathLike):
        raise TypeError(f"cache must be the path of a folder, or None, got {cache!r}")
    if cache is not None and os.path.isfile(cache):
        raise ValueError(f"cache must be a folder, but {os.fspath(cache)!r} is a file")


def _check_grid(grid: Mapping[str, Iterable[object]]) -> Grid:
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must be a dict of lists, got {grid!r}")
    axes = {}
    for name, values in grid.items():
        if not isinstance(name, str):
            raise TypeError(f"grid's keys must be the names of arguments, got {name!r}")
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
        listed = seeds if np.iterable(seeds) else range(seeds)  # type: ignore[arg-type]
        checked = tuple(map(operator.index, listed))
    except TypeError:
        raise TypeError(f"seeds must be a count or a sequence of integers, got {seeds!r}") from None
    if not checked:
        raise ValueError(f"seeds must give at least one seed, got {seeds!r}")
    return checked
