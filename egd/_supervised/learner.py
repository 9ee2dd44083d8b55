"""What the supervised learners share: checking examples, and running a model's kernels on them."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._checks import FLOAT
from egd._errors import DivergenceError
from egd._features.batch import Batch, DenseBatch
from egd._features.reader import Reader, VectorReader, is_sparse
from egd._learner import Learner
from egd._pacing import blocks, uninterrupted
from egd._steps.example import Layout
from egd._steps.fixed import FixedStep
from egd._steps.supervised import AutoStep
from egd._supervised.kernels import Kernels
from egd._supervised.losses import Loss
from egd._updaters.base import Updater
from egd._updaters.rule import Stage
from egd._updaters.step_size import rate_and_kind
from egd._updaters.table import Shapes, size_of

_SCRATCH_BYTES = 96  # a weight, for the stage of a dense step and for reading the weights


class Examples(NamedTuple):
    source: Any  # X, as it was given
    batch: Batch
    targets: np.ndarray
    weights: np.ndarray


class Supervised(Learner):
    """Base of `LinearRegressor`, `LinearClassifier` and `Network`."""

    _is_network = False  # a row is then the gradient of the output, not the input
    _layout: Layout
    _loss: Loss
    _kernels: Kernels
    _widest: int  # the longest row that the stage has room for
    _vector_length: int  # of the vectors that can go straight to a kernel, or -1 for none

    def __init__(
        self, reader: Reader, updater: Updater, shapes: Shapes, layout: Layout, loss: Loss
    ) -> None:
        super().__init__(reader, updater, shapes)
        self._layout, self._loss = layout, loss
        self._widest, self._vector_length = 0, -1
        self._admit(updater)
        self._renew_step()

    def _learn(self, x: Any, y: float, weight: Any) -> float:
        """Learn from one example whose first target is ``y``, and return the answer."""
        if type(weight) is not float or not 0.0 <= weight < 1e308:
            weight = _checks.number(weight, "sample_weight", 0)
        with self._lock:
            clean = type(x) is ndarray and x.dtype is FLOAT and x.strides == (8,)
            if clean and len(x) == self._vector_length:
                row, kernels = x, self._kernels
                answer = kernels.learn_vector(kernels.parcel, x, y, weight)
            else:
                row = self._read(x)
                dense = isinstance(row, ndarray)
                self._make_room(len(row if dense else row.indices))
                if dense:
                    self._vector_length = len(row)
                kernels = self._kernels
                learn = kernels.learn_vector if dense else kernels.learn_buffer
                answer = learn(kernels.parcel, row, y, weight)
                if answer == answer:
                    self._reader.remember(x)
        if answer != answer:
            if isinstance(row, ndarray):
                _checks.floats(row, "x")
            raise self._table.diverged()
        return answer

    def _predict(self, x: Any) -> float:
        """Return the answer for one input. The model's outputs are then its own."""
        with self._lock:
            row, kernels = self._read(x), self._kernels
            dense = isinstance(row, ndarray)
            forward = kernels.forward_vector if dense else kernels.forward_buffer
            answer = forward(kernels.parcel, row)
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
        batch = self._reader.batch(X, "X")
        targets = _checks.per_row(y, "y", batch.length, len(self._model.targets))
        _checks.rows_at_least(targets, "y", self._loss.least_target)
        if sample_weight is None or np.ndim(sample_weight) == 0:
            weight = _checks.number(
                1.0 if sample_weight is None else sample_weight, "sample_weight", 0
            )
            return Examples(X, batch, targets, np.full(batch.length, weight))
        weights = _checks.per_row(sample_weight, "sample_weight", batch.length)
        _checks.rows_at_least(weights, "sample_weight", 0)
        return Examples(X, batch, targets, weights.ravel())

    def _learn_all(self, examples: Examples, results: np.ndarray, done: np.ndarray) -> None:
        """Learn from a whole batch, or from none of it if a row is bad. The lock is held."""
        batch = examples.batch
        # The kernel stops at a dense row that is not finite, and the batch is then rolled back.
        # That is quicker than reading a long batch twice.
        if not (isinstance(batch, DenseBatch) and batch.length > 64):
            batch.check()
            return self._learn_until(batch.length, examples, results, done)
        saved = _state.snapshot(self._parts())
        try:
            self._learn_until(batch.length, examples, results, done)
        except DivergenceError:
            try:
                batch.check()
            except ValueError as error:
                with uninterrupted():
                    _state.restore(self._parts(), saved)
                    done[0] = 0
                raise error from None
            raise

    def _learn_until(
        self, end: int, examples: Examples, results: np.ndarray, done: np.ndarray
    ) -> None:
        source, batch, targets, weights = examples
        self._make_room(batch.widest)
        try:
            for start, stop in blocks(end, batch.rows_block, done):
                self._kernels.learn_rows(batch.rows(start, stop), targets, weights, results, done)
                if done.item() < stop:
                    raise self._table.diverged(f" for row {done.item()}")
        finally:
            if done.item():
                self._reader.remember(source)

    def _predict_many(self, X: Any, width: int) -> np.ndarray:
        """Return a column of answers if ``width`` is 1, or else the outputs."""
        with self._lock:
            batch = self._reader.batch(X, "X")
            results, done = np.empty((batch.length, width)), np.zeros(1, np.int64)
            for start, stop in blocks(batch.length, batch.rows_block, done):
                self._kernels.forward_rows(batch.rows(start, stop), results, done)
                if done.item() < stop:
                    batch.check()
                    raise self._overflowed(f"row {done.item()} of X")
        return results

    @property
    def _model(self) -> Any:
        return self._kernels.model

    def _new_model(self, stage: Stage) -> Any:
        """Return the named tuple that kernels take, as `egd._supervised.kernels` describes."""
        raise NotImplementedError

    def _make_room(self, widest: int) -> None:
        if widest > self._widest:
            self._widest = widest
            self._assemble()

    def _n_rows(self) -> int:
        return size_of(self._table.shapes) // self._layout.width

    def _per_weight(self, updater: Updater) -> bool:
        return updater._step_size() == "auto"

    def _new_step(self) -> Any:
        step_size = self.updater._step_size()
        if step_size == "auto":
            return AutoStep.of(
                self._table.rule, self._layout, self._n_rows(), self._loss, self._is_network
            )
        return FixedStep(*rate_and_kind(step_size), self._table.rule.geometry().multiplies)

    def _assemble(self) -> None:
        room = self._step.room(self._n_rows(), self._widest)
        if "_kernels" not in vars(self):
            model = self._new_model(Stage.of(room))
            self._check_memory()
            self._kernels = Kernels(model)
        else:
            stage = self._model.stage if len(self._model.stage.theta) >= room else Stage.of(room)
            self._kernels.refill(self._new_model(stage))

    def _check_memory(self) -> None:
        """Refuse a learner whose state is still untouched zeros, if using it would not fit."""
        size = size_of(self._table.shapes)
        state = sum(array.nbytes for array in _state.export(self._parts()).values())
        # A dense batch keeps a copy of the state to roll back to, and so does a checkpoint.
        _checks.fits_in_memory(size, 2 * state // size + _SCRATCH_BYTES, "the table of weights")

    def _forget_kernels(self) -> None:
        del self._kernels

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"loss": self._loss}
