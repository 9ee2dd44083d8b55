"""Long work in short calls, so that Ctrl-C is heard and the caller learns how far it got."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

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
        for name, read in progress.items():
            setattr(error, name, read())
        raise
