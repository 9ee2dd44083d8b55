"""A regressor with an output for each action, of which one learns from a row."""

import numpy as np

from egd._checks import BLOCK
from egd.features.batch import Batch
from egd._pacing import blocks
from egd.supervised import kernels
from egd.supervised.regressor import LinearRegressor


def widen(model: LinearRegressor, outputs: int) -> None:
    """Add fresh outputs, until there are so many."""
    table = model._table
    if outputs > table.outputs:
        table.rearrange([*range(table.outputs), *[None] * (outputs - table.outputs)])


def learn_rows(
    model: LinearRegressor, batch: Batch, outputs: np.ndarray, y: np.ndarray, done: np.ndarray
) -> None:
    """Teach each row of a checked batch to one output. A target of NaN leaves the others out."""
    table = model._table
    table.make_room(batch.widest)
    for start, stop in blocks(
        batch.length, min(batch.rows_block, BLOCK // table.outputs + 1), done
    ):
        n, learned = stop - start, np.zeros(1, np.int64)
        targets = np.full((n, table.outputs), np.nan)
        targets[np.arange(n), outputs[start:stop]] = y[start:stop]
        arguments = batch.rows(start, stop), targets, np.ones(n), np.empty((n, 1)), learned
        try:
            table.kernels.run_block(kernels.learn_rows, *arguments)
        finally:
            done += learned
        if done.item() < stop and not table.grow():
            raise table.diverged(f" for row {done.item()}")
