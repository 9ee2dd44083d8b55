"""A second thread for long calls. It ends with the call, so that ``fork`` stays safe."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from egd._pacing import uninterrupted

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed = contextvars.ContextVar("allowed", default=True)


def enabled() -> bool:
    """Say whether a call may use a second core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _allowed.get() and (cores or 1) > 1 and os.environ.get("OMP_NUM_THREADS") != "1"


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Keep this thread's calls to one core, as a sweep's worker must."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)


@contextlib.contextmanager
def _helper() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(1, "egd")
    try:
        yield pool
    finally:
        with uninterrupted():  # its kernel may still be using the learner's arrays
            pool.shutdown(cancel_futures=True)


def halved(work: Callable[[int, int], Result], start: int, stop: int) -> list[Result]:
    """Return ``work(start, stop)`` in a list, or the results for the two halves, done at once.

    A thread takes about 0.1 ms to start, so the work should be far longer, and release the GIL.
    """
    if stop - start < 2 or not enabled():
        return [work(start, stop)]
    middle = (start + stop) // 2
    with _helper() as pool:
        second = pool.submit(work, middle, stop)
        return [work(start, middle), second.result()]


@contextlib.contextmanager
def read_ahead(read: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Iterator[Result]]:
    """Yield ``map(read, items)``, which reads the next result while the caller uses this one.

    Two results are alive at once, so ``read`` must not reuse its buffers. An error in ``read`` is
    raised when its result is due. A single item starts no thread.
    """

    def results(pool: ThreadPoolExecutor) -> Iterator[Result]:
        remaining = iter(items)
        for first in remaining:
            current = read(first)
            for item in remaining:
                following = pool.submit(read, item)
                yield current
                current = following.result()
            yield current

    if not enabled():
        yield map(read, items)
        return
    with _helper() as pool:
        yield results(pool)
