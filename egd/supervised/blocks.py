"""A batch in blocks of rows: short enough for Ctrl-C to be heard, and on two cores if they pay."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from egd import _threads
from egd._checks import BLOCK
from egd._pacing import blocks
from egd._types import Integers
from egd.features.batch import Batch, CompressedBatch
from egd.features.hashed.reader import KeyedBatch
from egd.features.rows import Rows

_LONG = 4 * BLOCK  # entries, that take far longer than a thread takes to start


def spans(start: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
    """Yield the bounds of one block after another."""
    cursor = np.array([start])
    for first, last in blocks(stop, most, cursor):
        cursor[0] = last
        yield first, last


def in_order(batch: Batch) -> contextlib.AbstractContextManager[Iterator[Rows]]:
    """Give a batch's blocks. If reading one takes work, a second thread reads the next."""
    bounds = spans(0, batch.length, batch.rows_block)
    is_read = isinstance(batch, KeyedBatch | CompressedBatch) or batch.rows_block >= batch.length
    if is_read or batch.length * batch.widest < _LONG:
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


def taken(rows: Rows, picks: Integers) -> Rows:
    """Return a copy of some rows, in the order of ``picks``."""
    if rows.is_dense:
        return Rows.dense(rows.values.reshape(rows.length, -1)[picks])
    starts = rows.bounds[picks]
    lengths = rows.bounds[picks + 1] - starts
    bounds = np.append(0, lengths.cumsum())
    entries = np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])
    numbers = rows.numbers.take(entries) if len(rows.numbers) else rows.numbers
    return Rows.compressed(bounds, rows.indices.take(entries), rows.values.take(entries), numbers)
