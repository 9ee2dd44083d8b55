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

Result = TypeVar("Result")

_turn = threading.Lock()
_INTERPRETER = uuid.uuid4().hex


def process() -> str:
    """Name this process. Its id will not do alone: another machine or container may use it too."""
    return f"{_INTERPRETER}-{os.getpid()}"


def results(
    tasks: Sequence[Callable[[], Result]], n_jobs: int | None, generation: object
) -> Generator[Result, None, None]:
    """Yield what each task returns, in any order. Workers are reused within a ``generation``."""
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    if n_jobs in (-1, None) and configured is not None:
        n_jobs = configured
    n_workers = joblib.effective_n_jobs(n_jobs)
    if n_jobs == 1 or (n_workers == 1 and not hasattr(backend, "client")):
        yield from (task() for task in tasks)
        return
    own = backend.backend_kwargs
    options = {
        "initializer": _start,
        "initargs": (generation, own.get("initializer"), own.get("initargs", ())),
        # joblib's own batches grow to a large share of a short sweep, and leave cores idle.
        "batch_size": min(max(len(tasks) // (24 * n_workers), 1), 16),
    }
    if n_workers == 1:  # for which joblib would keep the calls here, and bypass the cluster
        twin = options["backend"] = object.__new__(type(backend))
        vars(twin).update(vars(backend), effective_n_jobs=lambda n_jobs: 2)
    if backend.supports_return_generator:
        options["return_as"] = "generator_unordered"
    else:  # the multiprocessing backend, which also cannot pickle a lambda
        tasks = [joblib.wrap_non_picklable_objects(task, keep_wrapper=False) for task in tasks]
    call, registry = joblib.delayed(_call), environments.packed()
    yield from joblib.Parallel(n_jobs, **options)(call(task, registry, process()) for task in tasks)


def _call(task: Callable[[], Result], registry: tuple[bytes, ...], caller: str) -> Result:
    import joblib

    if process() != caller:
        environments.register(registry)
    with _threads.disabled():  # the other cores have workers of their own
        if threading.current_thread() is threading.main_thread():
            return task()
        # Threads share the global random generators, so they take turns. Work that a call hands
        # to other threads would wait for ever behind those that are waiting for a turn.
        with _turn, joblib.parallel_config(backend="sequential"):
            return task()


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
