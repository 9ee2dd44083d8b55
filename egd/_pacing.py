"""Long work in short calls, so that Ctrl-C is heard and the caller learns how far it got."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from egd._errors import DivergenceError

_CALL_SECONDS = 0.02


def portions() -> Iterator[int]:
    """Yield amounts of work for ever, adapted so that each takes the caller a few milliseconds."""
    amount = 16
    while True:
        started = time.perf_counter()
        yield amount
        elapsed = time.perf_counter() - started
        if elapsed < _CALL_SECONDS / 8:
            amount = min(8 * amount, 2**20)
        elif elapsed > _CALL_SECONDS:
            amount = max(1, int(amount * _CALL_SECONDS / elapsed))


@contextlib.contextmanager
def reporting(**progress: Callable[[], Any]) -> Iterator[None]:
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

    def hold(*arguments: Any) -> None:
        held.append(arguments)
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
