"""What the supervised learners share: checking examples, and running a model's kernels on them.

A model is a named tuple with arrays ``targets`` and ``outputs``, and these methods:
``forward(row)`` fills ``outputs``, and ``fit(stage, row, weight)`` does so and then learns from
``targets``; both return false on overflow. ``answer(k)`` is what the user is told was predicted,
and ``prefetch(row)`` hints at the next row.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._compile.jit import bind
from egd._compile.parcel import Parcel, opened
from egd._features.batch import Batch, DenseBatch
from egd._features.coder import as_vector
from egd._features.reader import Reader, VectorReader, is_sparse
from egd._features.rows import DenseRow, RowBuffer
from egd._learner import Learner
from egd._pacing import counting, portions, uninterrupted
from egd._supervised.auto import AutoStep
from egd._supervised.step_size import FixedStep, Layout
from egd._updaters.base import Updater
from egd._updaters.rule import Stage
from egd._updaters.step_size import rate_and_kind
from egd._updaters.table import Shapes, size_of


class Supervised(Learner):
    """Base of `LinearRegressor`, `LinearClassifier` and `Network`."""

    _model: Any
    _layout: Layout
    _stage: Stage
    _widest: int  # the longest row that the stage has room for
    _takes_vectors: bool

    def __init__(self, reader: Reader, updater: Updater, shapes: Shapes, layout: Layout) -> None:
        super().__init__(reader, updater, shapes)
        self._layout = layout
        self._step = self._new_step()
        self._stage, self._widest = Stage.of(0), -1
        self._takes_vectors = isinstance(reader, VectorReader)

    def _learn(self, x: Any, y: float, weight: Any) -> float:
        """Learn from one example whose first target is ``y``, and return the first answer."""
        if type(weight) is not float or not 0.0 <= weight < 1e308:
            weight = _checks.number(weight, "sample_weight", 0)
        with self._lock:
            if self._takes_vectors and (type(x) is ndarray or not is_sparse(x)):
                x = as_vector(x, "x", self._reader.n_features)
                if len(x) > self._widest:
                    self._make_room(len(x))
                answer = self._learn_vector(self._parcel, x, y, weight)
                if answer != answer:
                    _checks.floats(x, "x")
            else:
                buffer = self._reader.read(x, "x")
                if len(buffer.indices) > self._widest:
                    self._make_room(len(buffer.indices))
                answer = self._learn_buffer(self._parcel, buffer, y, weight)
        if answer != answer:
            raise self._table.diverged()
        return answer

    def _outputs(self, x: Any) -> np.ndarray:
        with self._lock:
            if self._takes_vectors and not is_sparse(x):
                x = as_vector(x, "x", self._reader.n_features)
                finite = self._forward_vector(self._model, x)
                if not finite:
                    _checks.floats(x, "x")
            else:
                finite = self._forward_buffer(self._model, self._reader.read(x, "x"))
            if not finite:
                raise self._overflowed("x")
            return self._model.outputs.copy()

    def _learn_many(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> np.ndarray:
        """Learn from a batch, and return one row of answers for each example."""
        with counting() as done:
            return self._learn_batch(X, y, sample_weight, done)

    def _learn_batch(self, X: Any, y: Any, sample_weight: Any, done: np.ndarray) -> np.ndarray:
        batch = self._reader.batch(X, "X")
        targets = _checks.per_row(y, "y", batch.length, len(self._model.targets))
        weights = _sample_weights(sample_weight, batch.length)
        answers = np.empty(targets.shape)
        # The kernel stops at a dense row that is not finite, and the batch is then rolled back.
        # That is quicker than reading a long batch twice.
        optimistic = isinstance(batch, DenseBatch) and batch.length > 16
        if not optimistic:
            batch.check()
        with self._lock:
            saved = _state.snapshot(self._parts()) if optimistic else {}
            self._make_room(batch.widest)
            learn = None
            for rows, stop in _blocks(batch, done):
                arguments = self._model, self._stage, rows, targets, weights, answers, done
                learn = learn or bind(_learn_rows, *arguments, release_gil=True)
                learn(*arguments)
                if done.item() < stop:
                    try:
                        batch.check()
                    except ValueError:
                        with uninterrupted():
                            _state.restore(self._parts(), saved)
                            done[0] = 0
                        raise
                    raise self._table.diverged(f" for row {done.item()}")
        return answers

    def _many_outputs(self, X: Any) -> np.ndarray:
        batch = self._reader.batch(X, "X")
        outputs, done = np.empty((batch.length, len(self._model.outputs))), np.zeros(1, np.int64)
        forward = None
        with self._lock:
            for rows, stop in _blocks(batch, done):
                arguments = self._model, rows, outputs, done
                forward = forward or bind(_forward_rows, *arguments, release_gil=True)
                forward(*arguments)
                if done.item() < stop:
                    batch.check()
                    raise self._overflowed(f"row {done.item()} of X")
        return outputs

    def _make_room(self, widest: int) -> None:
        if widest > self._widest:
            self._stage = Stage.of(self._steps_for(widest))
            if "_parcel" in vars(self):
                self._parcel.refill((self._model, self._stage))
            self._widest = widest

    def _steps_for(self, widest: int) -> int:
        """Return how many weights one example of ``widest`` entries can step."""
        if isinstance(self._step, AutoStep):
            return self._step.room(widest)
        return self._n_rows() * (widest + 1)

    def _n_rows(self) -> int:
        return size_of(self._table.shapes) // self._layout.width

    @functools.cached_property
    def _parcel(self) -> Parcel:
        """The model and the stage, as of the last `_make_room`."""
        return Parcel.of((self._model, self._stage))

    @functools.cached_property
    def _learn_vector(self) -> Callable[..., float]:
        return bind(_learn_vector, self._parcel, np.empty(1), 0.0, 0.0)

    @functools.cached_property
    def _learn_buffer(self) -> Callable[..., float]:
        return bind(_learn_buffer, self._parcel, self._reader.buffers[0], 0.0, 0.0)

    @functools.cached_property
    def _forward_vector(self) -> Callable[..., bool]:
        return bind(_forward_vector, self._model, np.empty(1))

    @functools.cached_property
    def _forward_buffer(self) -> Callable[..., bool]:
        return bind(_forward_buffer, self._model, self._reader.buffers[0])

    def _per_weight(self, updater: Updater) -> bool:
        return updater._step_size() == "auto"

    def _new_step(self) -> Any:
        step_size = self.updater._step_size()
        if step_size == "auto":
            return AutoStep.of(self._table.rule, self._layout, self._n_rows())
        return FixedStep(*rate_and_kind(step_size))

    def _assemble(self) -> None:
        self._model = self._model._replace(rule=self._table.rule, step=self._step)
        self._widest = -1  # the new policy may need a larger stage


def _sample_weights(sample_weight: ArrayLike | None, length: int) -> np.ndarray:
    if sample_weight is None or np.ndim(sample_weight) == 0:
        weight = 1.0 if sample_weight is None else _checks.number(sample_weight, "sample_weight", 0)
        return np.full(length, weight)
    weights = _checks.per_row(sample_weight, "sample_weight", length).ravel()
    if (weights < 0).any():
        row = np.argmax(weights < 0)
        raise ValueError(f"sample_weight must be at least 0, got {weights[row]} in row {row}")
    return weights


def _blocks(batch: Batch, done: np.ndarray) -> Any:
    """Yield the next block of rows and where it stops, until a kernel has counted all as done."""
    amounts = portions()
    while (start := done.item()) < batch.length:
        stop = min(start + min(next(amounts), batch.block), batch.length)
        yield batch.rows(start, stop), stop


def _learn_vector(learner: Parcel, x: np.ndarray, y: float, weight: float) -> float:
    model, stage = opened(learner)
    model.targets[0] = y
    return model.answer(0) if model.fit(stage, DenseRow(x), weight) else np.nan


def _learn_buffer(learner: Parcel, x: RowBuffer, y: float, weight: float) -> float:
    model, stage = opened(learner)
    model.targets[0] = y
    return model.answer(0) if model.fit(stage, x.held(), weight) else np.nan


def _learn_rows(
    model: Any,
    stage: Stage,
    rows: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    answers: np.ndarray,
    done: np.ndarray,
) -> None:
    for t in range(rows.n_rows()):
        n = done[0]
        if t + 1 < rows.n_rows():
            model.prefetch(rows.row(t + 1))
        for k in range(targets.shape[1]):
            model.targets[k] = targets[n, k]
        if not model.fit(stage, rows.row(t), weights[n]):
            return
        for k in range(targets.shape[1]):
            answers[n, k] = model.answer(k)
        done[0] += 1


def _forward_vector(model: Any, x: np.ndarray) -> bool:
    return model.forward(DenseRow(x))


def _forward_buffer(model: Any, x: RowBuffer) -> bool:
    return model.forward(x.held())


def _forward_rows(model: Any, rows: Any, outputs: np.ndarray, done: np.ndarray) -> None:
    for t in range(rows.n_rows()):
        if not model.forward(rows.row(t)):
            return
        for k in range(outputs.shape[1]):
            outputs[done[0], k] = model.outputs[k]
        done[0] += 1
