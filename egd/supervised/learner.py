"""What the supervised learners share: checking examples, and running a model's kernels on them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._checks import FLOAT
from egd._errors import DivergenceError
from egd.features.batch import Batch, DenseBatch
from egd.features.reader import Reader, VectorReader, is_sparse
from egd._base import Learner
from egd._pacing import blocks, uninterrupted
from egd.supervised import kernels
from egd.supervised.kernels import forward_buffer, forward_vector, learn_buffer, learn_vector
from egd.supervised.progress import progress_bar
from egd.supervised.table import ModelTable
from egd.updaters.base import Updater


class Examples(NamedTuple):
    source: Any  # X, as it was given
    batch: Batch
    targets: np.ndarray
    weights: np.ndarray


class Supervised(Learner):
    """Base of `LinearRegressor`, `LinearClassifier` and `Network`."""

    _table: ModelTable
    _vector_length: int  # of the vectors that can go straight to a kernel, or -1 for none

    def __init__(self, reader: Reader, updater: Updater, table: Callable[[], ModelTable]) -> None:
        self._vector_length = -1
        self._start(reader, updater, table)

    @property
    def n_seen(self) -> int:
        """The number of rows learned from. A row whose sample weight is 0 does not count."""
        return int(self._table.seen[0])

    def _learn(self, x: Any, y: float, weight: Any) -> float:
        """Learn from one example whose first target is ``y``, and return the answer."""
        if type(weight) is not float or not 0.0 <= weight < 1e308:
            weight = _checks.number(weight, "sample_weight", 0)
        learn: Callable[..., float]
        with self._lock:
            table = self._table
            clean = type(x) is ndarray and x.dtype is FLOAT and x.strides == (8,)
            if clean and len(x) == self._vector_length:
                row, learn = x, learn_vector
                answer = table.kernels[learn_vector](x, y, weight)
                if answer == answer:
                    return answer
            else:
                row, learn = self._read(x), learn_buffer
                if isinstance(row, ndarray):
                    table.make_room(len(row))
                    self._vector_length, learn = len(row), learn_vector
                elif len(row.indices) > table.widest:
                    table.make_room(len(row.indices))
                answer = table.kernels[learn](row, y, weight)
            while answer != answer and table.grow():
                answer = table.kernels[learn](row, y, weight)
            if answer == answer and weight:
                self._reader.remember(x)
        if answer != answer:
            if isinstance(row, ndarray):
                _checks.floats(row, "x")
            raise self._table.diverged()
        return answer

    def _predict(self, x: Any) -> float:
        """Return the answer for one input. The model's outputs are then its own."""
        with self._lock:
            row = self._read(x)
            dense = isinstance(row, ndarray)
            answer = self._table.kernels[forward_vector if dense else forward_buffer](row)
        if answer != answer:
            if dense:
                _checks.floats(row, "x")
            raise self._overflowed("x")
        return answer

    def _outputs(self, x: Any) -> np.ndarray:
        with self._lock:
            self._predict(x)
            return self._model.outputs.copy()

    def _read(self, x: Any) -> Any:
        """Return a dense vector, which may hold NaN, or else a buffer that holds a sparse row."""
        reader = self._reader
        if type(reader) is VectorReader and (type(x) is ndarray or not is_sparse(x)):
            return reader.vector(x, "x")
        return reader.read(x, "x")

    def _examples(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Examples:
        batch = self._reader.batch_to_learn(X, "X", sample_weight)
        targets = _checks.per_row(y, "y", batch.length, len(self._model.targets))
        _checks.rows_at_least(targets, "y", self._table.parts.loss.least_target)
        if sample_weight is None or np.ndim(sample_weight) == 0:
            weight = _checks.number(
                1.0 if sample_weight is None else sample_weight, "sample_weight", 0
            )
            return Examples(X, batch, targets, np.full(batch.length, weight))
        weights = _checks.per_row(sample_weight, "sample_weight", batch.length)
        _checks.rows_at_least(weights, "sample_weight", 0)
        return Examples(X, batch, targets, weights.ravel())

    @contextlib.contextmanager
    def _learning(
        self, examples: Examples, results: np.ndarray, done: np.ndarray, progress: bool
    ) -> Iterator[Callable[[int], None]]:
        """Yield a function that learns from a batch up to a row. The lock is held."""
        source, batch, targets, weights = examples
        table, shown = self._table, _checks.flag(progress, "progress") if progress else False

        def learn_until(end: int) -> None:
            for start, stop in blocks(end, batch.rows_block, done):
                rows = batch.rows(start, stop)
                table.kernels.run_block(kernels.learn_rows, rows, targets, weights, results, done)
                if done.item() < stop and not table.grow():
                    raise table.diverged(f" for row {done.item()}")
                show(done.item())

        table.make_room(batch.widest)
        with progress_bar(shown, table.parts.loss, results, targets, weights) as show:
            try:
                yield learn_until
            finally:
                if done.item():
                    self._reader.remember_rows(source, batch, done.item())

    def _learn_all(
        self, examples: Examples, results: np.ndarray, done: np.ndarray, progress: bool = False
    ) -> None:
        """Learn from a whole batch, or from none of it if a row is bad. The lock is held."""
        batch = examples.batch
        # The kernel stops at a dense row that is not finite, and the batch is then rolled back.
        # That is quicker than reading a long batch twice.
        late = isinstance(batch, DenseBatch) and batch.length > 64
        saved = None
        if late and not self._table.parts.layout.n_slots:
            saved = _state.snapshot(self._parts())
        else:
            batch.check()
        try:
            with self._learning(examples, results, done, progress) as learn_until:
                learn_until(batch.length)
        except DivergenceError:
            try:
                batch.check()
            except ValueError as error:
                assert saved is not None
                with uninterrupted():
                    _state.restore(self._parts(), saved)
                    done[0] = 0
                raise error from None
            raise

    def _predict_many(self, X: Any, width: int) -> np.ndarray:
        """Return a column of answers if ``width`` is 1, or else the outputs."""
        with self._lock:
            batch = self._reader.batch(X, "X")
            results, done = np.empty((batch.length, width)), np.zeros(1, np.int64)
            for start, stop in blocks(batch.length, batch.rows_block, done):
                self._table.kernels.run_block(
                    kernels.forward_rows, batch.rows(start, stop), results, done
                )
                if done.item() < stop:
                    batch.check()
                    raise self._overflowed(f"row {done.item()} of X")
        return results

    @property
    def _model(self) -> Any:
        """The named tuple that kernels take, as `egd.supervised.kernels` describes."""
        return self._table.kernels.contents

    def _change_updater(self, updater: Updater, switches: bool) -> None:
        (self._table.switch if switches else self._table.retune)(updater)

    def _method(self) -> str:
        return self._table.parts.step.name

    def _parts(self) -> dict[str, Any]:
        return self._table.state() | {"reader": self._reader}
