"""``fit``: shuffled passes over a table, as many as lower the loss on rows that are held out."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._errors import DivergenceError
from egd._intrinsics import at
from egd._jit import bind
from egd._pacing import uninterrupted
from egd._types import Floats, Inputs, Integers, Seed
from egd.features.batch import rows_for
from egd.features.names import check_index
from egd.features.rows import Rows
from egd.supervised.blocks import spans
from egd.supervised.learner import Examples, Supervised
from egd.supervised.method import Method

_FOLDS = 10  # a trial holds out one of them
_ENOUGH = 1000  # held-out rows, for which as many folds are tried as it takes
_NARROWER = 10, 100, 1000  # times the usual prior, under which few rows are learned by heart
_MARGIN = 0.02  # of the loss, below which two trials may differ by chance


class Schedule(NamedTuple):
    """How to fit. The trial ends after ``patience`` passes that gain less than the share ``tol``.

    With ``tol=None`` there is no trial, and all of ``max_passes`` are made.
    """

    max_passes: int = 10
    tol: float | None = 1e-2
    patience: int = 1
    shuffle: bool = True
    seed: Seed = 0
    afresh: bool = True  # or else go on from the present state


class Table(NamedTuple):
    """Examples that have been read, and how to go through them."""

    rows: Rows
    targets: Floats
    weights: Floats
    rng: np.random.Generator | None  # to shuffle with
    show: Callable[[], object]  # that a pass has ended


class Trial(NamedTuple):
    passes: int
    stopped: bool  # by the held-out rows, and not by the limit
    loss: Floats  # of each output, on those rows


class Fitted(Supervised):
    """Gives a supervised learner `fit`."""

    _schedule: ClassVar[Schedule] = Schedule()

    def fit(
        self,
        X: Inputs,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        progress: bool = False,
    ) -> Self:
        """Start afresh, and learn a table whose order means nothing.

        It makes shuffled passes, as many as lowered the loss on rows held out in a trial. For
        up to 10,000 rows the trial also chooses how narrow an adaptive model's prior is. The seed
        is fixed. `learn` goes on from the result. If it fails, the learner stays as it was.

        Parameters
        ----------
        X
            A batch, as for ``learn_many``.
        y, sample_weight : array_like
            One for each row.
        progress : bool
            Show a count of the passes.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight, self._schedule, _checks.flag(progress, "progress"))
        return self

    def _fit(
        self,
        X: Inputs,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        schedule: Schedule,
        progress: bool = False,
    ) -> tuple[int, bool]:
        """Return the number of passes, and whether the held-out rows chose it."""
        from tqdm.auto import tqdm

        check_index(X, y=y, sample_weight=sample_weight)
        with self._lock, tqdm(unit="pass", disable=not progress) as bar:
            twin = self._twin(schedule.afresh)
            _, batch, targets, weights = twin._table_examples(X, y, sample_weight)
            batch.check()
            if not len(kept := np.flatnonzero(weights)):
                raise ValueError("fit needs at least one row whose sample_weight is not 0")
            rng = np.random.default_rng(schedule.seed) if schedule.shuffle else None
            table = Table(batch.rows(0, batch.length), targets, weights, rng, bar.update)
            (passes, chosen, _), seen = twin._choose(table, kept, schedule), twin.n_seen
            twin._learn_passes(table, kept, passes)
            twin._reader.remember_rows(X, batch, batch.length)
            twin._table.seen[0] = seen + len(kept)
            with uninterrupted():  # the table stays, since `Weights` refer to it
                vars(self._table).update(vars(twin._table), lock=self._lock)
                vars(self).update(vars(twin), _table=self._table, _lock=self._lock)
        return passes, chosen

    def _table_examples(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None) -> Examples:
        """Read a table, and get ready for all of its targets at once."""
        raise NotImplementedError

    def _twin(self, afresh: bool) -> Self:
        """Return a learner of the same settings, with or without the state."""
        kind, settings = self._built_in(), self._settings()
        twin: Self = kind.__new__(kind)  # type: ignore[assignment]
        if afresh:
            kind.__init__(twin, **{k: v for k, v in settings.items() if not k.startswith("_")})
        else:
            twin._restore(settings, _state.export(self._parts()))
        return twin

    def _choose(self, table: Table, kept: Integers, schedule: Schedule) -> Trial:
        """Return the best trial. With few rows it tries narrower priors, and keeps the best."""
        if schedule.tol is None or schedule.max_passes == 1:
            return Trial(schedule.max_passes, False, np.empty(0))
        if len(kept) < 2:
            return Trial(1, True, np.empty(0))
        model, tol, patience = self._table.model, schedule.tol, schedule.patience
        if len(kept) < _ENOUGH:  # so few rows judge noisily, and passes over them are cheap
            tol, patience = tol / 5, patience + 2
        best = self._trial(table, kept, schedule.max_passes, tol, patience)
        has_penalty = any(self._settings().get(name) for name in ("l1", "l2"))  # which is a prior
        if isinstance(model, Method) and len(kept) <= _FOLDS * _ENOUGH and not has_penalty:
            chosen = 1
            for factor in _NARROWER:
                model.narrow(factor)
                trial = self._trial(table, kept, schedule.max_passes, tol, patience)
                if np.mean(trial.loss / best.loss) < 1 - _MARGIN:
                    best, chosen = trial, factor
            model.narrow(chosen)
        return best

    def _trial(self, table: Table, kept: Integers, most: int, tol: float, patience: int) -> Trial:
        rng = np.random.default_rng(0)  # so that trials differ in nothing but their prior
        table = table._replace(rng=table.rng and rng)
        folds = np.array_split(rng.permutation(kept), min(_FOLDS, len(kept)))
        folds = folds[: math.ceil(_ENOUGH / len(folds[0]))]
        runs = [self._twin(afresh=False)._held_out(table, kept, held) for held in folds]
        best, least = 0, np.empty(0)
        for passes in range(1, most + 1):
            loss = np.sum([next(run) for run in runs], axis=0) + np.finfo(float).tiny
            if not best or np.mean(loss / least) < 1 - tol:  # each output has its own scale
                best, least = passes, loss
            elif passes - best >= patience:
                # Few passes over a small table depend on the shuffle, so a tie goes to more.
                is_tie = len(kept) < _ENOUGH and np.mean(loss / least) < 1 + _MARGIN - tol
                return Trial(passes if is_tie else best, True, least)
        return Trial(best, False, least)

    def _held_out(self, table: Table, kept: Integers, held: Integers) -> Iterator[Floats]:
        """Learn from the other rows, and yield the loss of each output on these after each pass."""
        rows, others = _taken(table.rows, held), np.setdiff1d(kept, held, assume_unique=True)
        for _ in self._passes(table, others):
            scores = self._learn_picks(table, rows, held, np.zeros(len(held)))
            with np.errstate(all="ignore"):
                losses = self._loss.summary(self._outputs(scores), table.targets[held])[1]
            yield table.weights[held] @ losses

    def _learn_passes(self, table: Table, picks: Integers, count: int) -> None:
        model = self._table.model
        average = model.average if isinstance(model, Method) else False
        next(itertools.islice(self._passes(table, picks), count - 1, None))
        if isinstance(model, Method):
            model.average, model.understudy = average, True
            model.settle()

    def _passes(self, table: Table, picks: Integers) -> Iterator[None]:
        """Learn from some rows again and again, and yield after each pass."""
        if isinstance(model := self._table.model, Method):
            model.average, model.understudy = True, False  # nothing changes in shuffled rows
        while True:
            order = table.rng.permutation(picks) if table.rng else picks
            for start, stop in spans(0, len(order), rows_for(_checks.BLOCK, table.rows.bounds)):
                part = order[start:stop]
                self._learn_picks(table, _taken(table.rows, part), part, table.weights[part])
            table.show()
            yield

    def _learn_picks(self, table: Table, rows: Rows, picks: Integers, weights: Floats) -> Floats:
        try:
            return self._learn_rows(rows, table.targets[picks], weights, done := np.array([0]))
        except DivergenceError:  # it has counted the rows in their shuffled order
            raise self._table.diverged(f" for row {picks[done.item()]}") from None


def _taken(rows: Rows, picks: Integers) -> Rows:
    """Return a copy of some rows, in the order of ``picks``."""
    bounds = np.append(0, np.cumsum(rows.bounds[picks + 1] - rows.bounds[picks]))
    indices, values, numbers = (np.empty(bounds[-1] * (len(a) > 0), a.dtype) for a in rows[1:4])
    copy = Rows(bounds, indices, values, numbers, rows.is_dense)
    bind(_copy_rows, rows, picks, copy)(rows, picks, copy)
    return copy


def _copy_rows(rows: Rows, picks: Integers, copy: Rows) -> None:
    for t in range(len(picks)):
        start, shift = copy.bounds[t], rows.bounds[picks[t]] - copy.bounds[t]
        for k in range(start, copy.bounds[t + 1]):
            copy.values[at(k)] = rows.values[at(k + shift)]
            if len(rows.indices):
                copy.indices[at(k)] = rows.indices[at(k + shift)]
            if len(rows.numbers):
                copy.numbers[at(k)] = rows.numbers[at(k + shift)]
