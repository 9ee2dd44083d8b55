"""``fit``: shuffled passes over a table, as many as lower the loss on rows that are held out."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from egd._checks import BLOCK
from egd._types import Floats, Integers, Seed
from egd.features.batch import Batch, rows_for
from egd.features.rows import Rows
from egd.supervised.blocks import in_order, taken
from egd.supervised.model import Model

_FOLDS = 10  # a trial holds out one of them
_ENOUGH = 500  # held-out rows, for which as many folds are tried as it takes


class Schedule(NamedTuple):
    """How to fit. The trial ends after ``patience`` passes that gain less than the share ``tol``.

    With ``tol=None`` there is no trial, and all of ``max_passes`` are made.
    """

    max_passes: int = 10
    tol: float | None = 1e-3
    patience: int = 1
    shuffle: bool = True
    seed: Seed = 0
    afresh: bool = True  # or else go on from the present state


class Picked(Batch):
    """Some of a table's rows, in any order."""

    def __init__(self, table: Rows, picks: Integers) -> None:
        self.table, self.picks = table, picks
        self.length, self.block = len(picks), rows_for(BLOCK, table.bounds)
        self.widest = BLOCK // self.block  # it only says whether a second thread would pay

    def rows(self, start: int, stop: int) -> Rows:
        return taken(self.table, self.picks[start:stop])


class Fitting(NamedTuple):
    """A table at rest, and what a learner does with one."""

    table: Rows
    kept: Integers  # the rows whose weight is not 0
    weights: Floats
    new_model: Callable[[], Model]
    learn: Callable[[Model, Rows, Integers], None]  # from these rows, which are those of the table
    losses: Callable[[Model, Rows, Integers], Floats]  # of each such row and output
    show: Callable[[], object]  # that a pass has ended

    def run(self, schedule: Schedule) -> tuple[Model, int, bool]:
        """Return the model, its passes, and whether the held-out rows chose their number."""
        rng = np.random.default_rng(schedule.seed)
        passes, stopped = schedule.max_passes, False
        if schedule.tol is not None:
            passes, stopped = self._trial(schedule, schedule.tol, rng)
        models = self._passes(self.kept, schedule.shuffle, rng)
        return next(itertools.islice(models, passes - 1, None)), passes, stopped

    def _trial(self, schedule: Schedule, tol: float, rng: np.random.Generator) -> tuple[int, bool]:
        if len(self.kept) < 2 or schedule.max_passes == 1:
            return 1, len(self.kept) < 2
        # Unshuffled passes must be repeatable without a seed.
        order = (rng if schedule.shuffle else np.random.default_rng(0)).permutation(self.kept)
        folds = np.array_split(order, min(_FOLDS, len(order)))
        folds = folds[: math.ceil(_ENOUGH / len(folds[0]))]
        trials = [self._held_out(fold, schedule.shuffle, rng) for fold in folds]
        best, least = 0, np.empty(0)
        for passes in range(1, schedule.max_passes + 1):
            loss = sum(map(next, trials), np.finfo(float).tiny)
            if not best or np.mean(loss / least) < 1 - tol:  # each output has its own scale
                best, least = passes, loss
            elif passes - best >= schedule.patience:
                return best, True
        return best, False

    def _held_out(
        self, held: Integers, shuffle: bool, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Learn from the other rows, and yield the loss of each output on these after each pass."""
        rows, others = taken(self.table, held), np.setdiff1d(self.kept, held, assume_unique=True)
        for model in self._passes(others, shuffle, rng):
            yield self.weights[held] @ self.losses(model, rows, held)

    def _passes(self, picks: Integers, shuffle: bool, rng: np.random.Generator) -> Iterator[Model]:
        model = self.new_model()
        while True:
            order, start = rng.permutation(picks) if shuffle else picks, 0
            with in_order(Picked(self.table, order)) as blocks:
                for rows in blocks:
                    self.learn(model, rows, order[start : start + rows.length])
                    start += rows.length
            self.show()
            yield model
