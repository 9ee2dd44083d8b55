"""Long work in short calls, so that Ctrl-C is heard and the caller learns how far it got."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

import numpy as np

from egd._errors import DivergenceError

# Each return to Python may wait 5 ms for a busy thread, so a call must be far longer than that.
_CALL_SECONDS = 0.1
_GIL_WAIT = 0.004


def portions() -> Iterator[int]:
    """Yield amounts of work for ever, adapted so that each takes some hundredths of a second.

    The clock is the thread's own, since waiting for the GIL is not work.
    """
    amount = 256
    while True:
        started = time.thread_time()
        yield amount
        elapsed = time.thread_time() - started
        amount = max(1, int(amount * min(_CALL_SECONDS / max(elapsed, 1e-6), 64)))
        amount = min(amount, 2**22)


def blocks(length: int, most: int, done: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the bounds of the next block of up to ``most`` rows, until all are ``done``.

    ``most`` suits the processor's cache. Beside a busy thread, blocks grow beyond it.
    """
    amounts, stretch, waits = portions(), 1, 0
    while (start := done.item()) < length:
        idle = time.perf_counter() - time.thread_time()
        yield start, min(start + min(next(amounts), most * stretch), length)
        waits = waits + 1 if time.perf_counter() - time.thread_time() - idle > _GIL_WAIT else 0
        if waits > 1:  # a single wait may be the system's doing
            stretch = min(8 * stretch, 128)


@contextlib.contextmanager
def reporting(**progress: Callable[[], object]) -> Iterator[None]:
    """Attach the progress so far to a divergence or an interrupt on its way out."""
    try:
        yield
    except (DivergenceError, KeyboardInterrupt) as error:
        error.history = None  # type: ignore[union-attr]
        for name, read in progress.items():
            setattr(error, name, read())
        raise


@contextlib.contextmanager
def counting() -> Iterator[np.ndarray]:
    """Yield a counter for a batch's finished rows, which is reported as ``completed``."""
    done = np.zeros(1, np.int64)
    with reporting(completed=done.item):
        yield done


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, as compiled code does. A second one is not held."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # no interrupt can be raised here
        return
    held = []

    def hold(number: int, frame: FrameType | None) -> None:
        held.append((number, frame))
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
