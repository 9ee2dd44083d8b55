"""What the supervised learners share: checking examples, and running a model on them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._base import Learner
from egd._checks import BLOCK, FLOAT
from egd._errors import DivergenceError
from egd._jit import bind
from egd._pacing import uninterrupted
from egd._types import Floats, Input, Inputs, Integers
from egd.features.batch import Batch, DenseBatch
from egd.features.names import warn
from egd.features.reader import Reader, VectorReader, is_sparse
from egd.features.rows import NO_FLAGS, NO_INDICES, Rows
from egd.supervised import blocks, losses, watching
from egd.supervised.losses import Loss
from egd.supervised.table import ModelTable
from egd.updaters.base import Updater

_new_tuple = tuple.__new__  # a named tuple's own constructor takes three times as long


class Examples(NamedTuple):
    source: Inputs  # X, as it was given
    batch: Batch
    targets: Floats  # with a column for each; a class goes by its position
    weights: Floats


class Supervised(Learner):
    """Base of `LinearRegressor`, `LinearClassifier` and `Network`. Its callers hold the lock."""

    _table: ModelTable
    _reader: Reader
    _loss: Loss
    _warned: bool = False  # of a batch's order
    # What a model takes for one row.
    _bounds: Integers  # of a dense one
    _vector_length: int  # of an array that needs no reading, or -1
    _row_targets: Floats
    _row_weight: Floats
    _row_scores: Floats

    def __init__(self, reader: Reader, table: ModelTable, loss: Loss, n_targets: int) -> None:
        self._reader, self._table, self._loss = reader, table, loss
        self._bounds = np.array([0, reader.n_features], np.int64)
        self._vector_length = reader.n_features if type(reader) is VectorReader else -1
        self._row_targets, self._row_weight = np.zeros((1, n_targets)), np.ones(1)
        self._row_scores = np.zeros((1, loss.n_scores))
        self._lock = table.lock

    @property
    def n_seen(self) -> int:
        """The number of rows learned from. A row whose sample weight is 0 does not count."""
        return int(self._table.seen[0])

    def _learn(self, x: Input, weight: float) -> None:
        """Learn from an input and ``_row_targets``, and leave its scores in ``_row_scores``."""
        if type(weight) is not float or not 0.0 <= weight < 1e308:
            weight = _checks.number(weight, "sample_weight", 0)
        table, row, self._row_weight[0] = self._table, self._row(x), weight
        counter = table.seen if weight else np.zeros(1, np.int64)
        if table.model.learn(row, self._row_targets, self._row_weight, self._row_scores, counter):
            _checks.floats(row.part(0, 1).values, "x")
            raise table.diverged()
        if type(x) is not ndarray or not row.is_dense:
            self._reader.remember(x)

    def _peek(self, x: Input) -> None:
        if self._table.model.peek(row := self._row(x), self._row_scores):
            _checks.floats(row.part(0, 1).values, "x")
            raise self._overflowed("x")

    def _row(self, x: Input) -> Rows:
        """Read one input. A dense one may still hold NaN, which the model meets."""
        length = self._vector_length
        if not (type(x) is ndarray and x.dtype is FLOAT and x.strides == (8,) and len(x) == length):
            if length < 0 or is_sparse(x):
                return self._reader.read(x, "x")
            x = self._reader.vector(x, "x")  # type: ignore[attr-defined]
        return _new_tuple(Rows, (self._bounds, NO_INDICES, x, NO_FLAGS, True))

    def _arranged(self, scores: Floats) -> Floats:
        """Return the model's scores as the learner shows them."""
        return self._table.arranged.of_scores(scores) if self._table.arranged else scores

    def _outputs(self, scores: Floats, first_row: int | None = None) -> Floats:
        """Return a new array of the predictions, or probabilities, for the model's scores."""
        loss, scores = self._loss, self._arranged(scores)
        if loss.kind < losses.POISSON and len(loss.order) == 1:
            return scores.copy()
        outputs = np.empty((len(scores), max(scores.shape[1], 2 * (loss.kind == losses.LOGISTIC))))
        if (t := self._link_rows(loss, scores, outputs)) < len(scores):
            raise self._overflowed("x" if first_row is None else f"row {first_row + t} of X")
        return outputs

    @functools.cached_property
    def _link_rows(self) -> Callable[[Loss, Floats, Floats], int]:
        return bind(_link_rows, self._loss, self._row_scores, self._row_scores)

    def _examples(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None) -> Examples:
        batch = self._reader.batch_to_learn(X, "X")
        targets = _checks.per_row(y, "y", batch.length, self._row_targets.size)
        _checks.rows_at_least(targets, "y", self._loss.least_target)
        if sample_weight is None or np.ndim(sample_weight) == 0:
            given = 1.0 if sample_weight is None else sample_weight
            weight = _checks.number(given, "sample_weight", 0)
            return Examples(X, batch, targets, np.full(batch.length, weight))
        weights = _checks.per_row(sample_weight, "sample_weight", batch.length)
        _checks.rows_at_least(weights, "sample_weight", 0)
        return Examples(X, batch, targets, weights.ravel())

    def _learn_all(
        self,
        examples: Examples,
        learn_block: Callable[[Rows, int], None],
        results: Floats,
        done: Integers,
        progress: bool,
    ) -> None:
        """Learn from a whole batch, or from none of it if a row is bad.

        ``learn_block`` takes some rows and the number of the first, and fills in their results.
        """
        source, batch, targets, weights = examples
        shown = _checks.flag(progress, "progress") if progress else False
        # A model stops at a dense row that is not finite, and the batch is then rolled back.
        # That is quicker than reading a long batch twice.
        is_long = batch.length > max(64 * self._row_scores.size, BLOCK // max(batch.widest, 1))
        if isinstance(batch, DenseBatch) and is_long:
            saved = _state.snapshot(self._table.parts())
        else:
            batch.check()
        try:
            with (
                watching.progress_bar(shown, self._loss, results, targets, weights) as show,
                blocks.in_order(batch) as read,
            ):
                for rows in read:
                    learn_block(rows, done.item())
                    show(done.item())
        except DivergenceError:
            try:
                batch.check()
            except ValueError as error:
                with uninterrupted():
                    _state.restore(self._table.parts(), saved)
                    done[0] = 0
                raise error from None
            raise
        finally:
            if done.item():
                self._reader.remember_rows(source, batch, done.item())
        if batch.length >= watching.LONG_BATCH and self.updater._adapts and not self._warned:
            self._check_order(examples)

    def _learn_rows(self, rows: Rows, targets: Floats, weights: Floats, done: Integers) -> Floats:
        """Learn from a block, and return the model's scores."""
        table, first = self._table, done.item()
        scores = np.empty((len(weights), self._row_scores.size))
        targets = table.arranged.of_targets(targets) if table.arranged else targets
        try:
            status = table.model.learn(rows, targets, weights, scores, done)
        finally:
            table.seen[0] += np.count_nonzero(weights[: done.item() - first])
        if status:
            raise table.diverged(f" for row {done.item()}")
        return scores

    def _check_order(self, examples: Examples) -> None:
        """Warn if a batch has left a model that is worse than a constant on its own rows."""

        def predict(start: int, stop: int) -> Floats:
            # Rows of no weight change nothing, and the default needs no second kernel for them.
            rows, none = examples.batch.rows(start, stop), np.zeros(stop - start)
            scores = self._learn_rows(rows, examples.targets[start:stop], none, np.array([start]))
            return self._outputs(scores, start)

        if watching.loses_to_a_constant(self._loss, predict, examples.targets, examples.weights):
            self._warned = True
            warn(
                "after learn_many, the model is worse than a constant on that batch's own rows. "
                "It follows the last rows, as suits a stream that changes. If their order "
                "means nothing, as in a sorted export, use fit"
            )

    def _predict_many(self, X: Inputs, finish: Callable[[Floats, int], ndarray]) -> Floats:
        """Return what ``finish`` makes of the scores of each block, given its first row."""
        batch, width = self._reader.batch(X, "X"), self._row_scores.size
        results = np.empty((batch.length, finish(np.empty((0, width)), 0).shape[1]))

        def predict(rows: Rows, start: int) -> None:
            scores, done = np.empty((rows.length, width)), np.array([start])
            if self._table.model.predict(rows, scores, done):
                batch.check()
                raise self._overflowed(f"row {done.item()} of X")
            results[start : start + len(scores)] = finish(scores, start)

        blocks.each(batch, predict)
        return results

    def _scores(self, X: Inputs) -> Floats:
        """Take the lock, and return the scores of a batch, before any link."""
        with self._lock:
            return self._predict_many(X, lambda scores, _: self._arranged(scores))

    def _retune(self, updater: Updater) -> None:
        with uninterrupted():
            self._table.model.retune(updater)  # type: ignore[union-attr]
            self._table.updater = updater

    def _parts(self) -> _state.Parts:
        return {**self._table.parts(), "reader": self._reader}


def _link_rows(loss: Loss, scores: Floats, outputs: Floats) -> int:
    """Return the number of rows before the first whose outputs overflow."""
    for t in range(len(scores)):
        if not losses.link(loss, scores[t], outputs[t]):
            return t
        losses.uncross(loss, outputs[t])
    return len(scores)
