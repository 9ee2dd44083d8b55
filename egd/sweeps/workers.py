"""Calls spread over joblib's workers, which behave as the calling process would on any backend."""

import multiprocessing
import os
import threading
import time
import uuid
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from egd import _threads
from egd.sweeps import environments

Item = TypeVar("Item")
Result = TypeVar("Result")

_turn = threading.Lock()
_INTERPRETER = uuid.uuid4().hex


def process() -> str:
    """Name this process. Its id will not do alone: another machine or container may use it too."""
    return f"{_INTERPRETER}-{os.getpid()}"


def results(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    generation: object,
) -> Generator[Result, None, None]:
    """Yield ``function(item)`` for each item, in any order.

    joblib's worker processes are reused for as long as ``generation`` stays the same.
    """
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    if n_jobs in (-1, None) and configured is not None:
        n_jobs = configured
    n_workers = joblib.effective_n_jobs(n_jobs)
    if n_jobs == 1 or (n_workers == 1 and not hasattr(backend, "client")):
        yield from map(function, items)
        return
    own = backend.backend_kwargs
    options = {
        "initializer": _start,
        "initargs": (generation, own.get("initializer"), own.get("initargs", ())),
        # joblib's own batches grow to a large share of a short sweep, and leave cores idle.
        "batch_size": min(max(len(items) // (24 * n_workers), 1), 16),
    }
    if n_workers == 1:  # for which joblib would keep the calls here, and bypass the cluster
        twin = options["backend"] = object.__new__(type(backend))
        vars(twin).update(vars(backend), effective_n_jobs=lambda n_jobs: 2)
    registry = environments.packed()
    call = joblib.delayed(_call)
    if backend.supports_return_generator:
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", **options)
        yield from parallel(call(function, item, registry, process()) for item in items)
        return
    # The multiprocessing backend answers only with whole lists, and cannot pickle a lambda.
    wrapped = [joblib.wrap_non_picklable_objects(item, keep_wrapper=False) for item in items]
    size = max(len(items) // 10, 16 * n_workers)
    with joblib.Parallel(n_jobs, **options) as parallel:
        for start in range(0, len(items), size):
            part = wrapped[start : start + size]
            yield from parallel(call(function, item, registry, process()) for item in part)


def _call(
    function: Callable[[Item], Result], item: Item, registry: tuple[bytes, ...], caller: str
) -> Result:
    import joblib

    if process() != caller:
        environments.register(registry)
    with _threads.disabled():  # the other cores have workers of their own
        if threading.current_thread() is threading.main_thread():
            return function(item)
        # Threads share the global random generators, so they take turns. Work that a call hands
        # to other threads would wait for ever behind those that are waiting for a turn.
        with _turn, joblib.parallel_config(backend="sequential"):
            return function(item)


def _start(
    generation: object, initializer: Callable[..., object] | None, arguments: Sequence[object]
) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if initializer is not None:
        initializer(*arguments)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if parent.sentinel is not None:
        parent.join()
    else:  # loky gives none on POSIX, where an orphan gets another parent
        while os.getppid() == parent.pid:
            time.sleep(0.2)
    os._exit(1)
