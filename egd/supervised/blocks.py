"""A batch in blocks of rows: short enough for Ctrl-C to be heard, and on two cores if they pay."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from egd import _threads
from egd._checks import BLOCK
from egd._pacing import blocks
from egd.features.batch import Batch
from egd.features.rows import Rows

_LONG = 4 * BLOCK  # entries, that take far longer than a thread takes to start


def spans(start: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
    """Yield the bounds of one block after another."""
    cursor = np.array([start])
    for first, last in blocks(stop, most, cursor):
        cursor[0] = last
        yield first, last


def in_order(batch: Batch) -> contextlib.AbstractContextManager[Iterator[Rows]]:
    """Give a batch's blocks. In a long batch, a second thread reads the next one meanwhile."""
    bounds = spans(0, batch.length, batch.rows_block)
    if batch.rows_block >= batch.length or batch.length * batch.widest < _LONG:
        return contextlib.nullcontext(batch.rows(*span) for span in bounds)
    return _threads.read_ahead(lambda span: batch.rows(*span), bounds)


def each(batch: Batch, work: Callable[[Rows, int], None]) -> None:
    """Call ``work`` with each block and its first row. After the first, two may run at once."""

    def run(start: int, stop: int) -> None:
        for first, last in spans(start, stop, batch.rows_block):
            work(batch.rows(first, last), first)

    for start, stop in spans(0, batch.length, batch.length):
        if start and (stop - start) * batch.widest >= _LONG:
            _threads.halved(run, start, stop)
        else:
            run(start, stop)
