"""Logistic and softmax regression."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._pacing import counting, uninterrupted
from egd._types import Arrays, Floats, Input, Inputs, Integers, Label, Settings
from egd.features.base_reader import Features
from egd.features.names import check_index
from egd.features.rows import Rows
from egd.supervised.classes import Classes, plain_label
from egd.supervised.learner import Examples
from egd.supervised.linear import Linear
from egd.supervised.losses import LOGISTIC, Loss
from egd.supervised.method import Average, Method
from egd.supervised.textbook.model import Textbook
from egd.updaters.bare_step import BareAuto
from egd.updaters.base import Updater
from egd.updaters.built_in import EG
from egd.updaters.rule import SIMPLEX, UNSIGNED
from egd.updaters.shapes import size_of

_OUTPUTS = "label", "proba"


class LinearClassifier(Linear):
    r"""Online logistic regression, or softmax regression beyond two classes.

    It hands the updater the gradient of the log loss, :math:`-(y - p) x`. With two classes there
    is one row of weights, which scores the second; beyond that, one for each class.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors; or a coder, such as `Hashed`, or features of your own,
        which turn a raw input into one.
    updater : Updater
        The update rule.
    classes : sequence or None
        The labels, such as numbers or strings, in the order of the probabilities. With None, each
        label becomes a class when it first comes, in its sorted place if the labels can be sorted.
        Until then its probability is 0, and while there is no class the predicted label is None.
    fit_intercept : bool
        Add a last weight whose input is always 1.
    l1, l2 : float
        Add ``l1*sum(|w|) + l2/2*sum(w*w)``, without the intercept, to the mean loss. ``l1`` gives
        weights of exactly 0. They need `GD` or a signed `EG`, and cost O(non-zeros) for a row.
    average : bool or "auto"
        ``"auto"`` is safe whenever a prediction is used: on the next row, a day later, or frozen.
        False follows the last rows, and True stands for the whole stream. With a numeric step
        size, ``"auto"`` is False, and True is the mean of the weights after each row.

    Examples
    --------
    >>> import egd
    >>> model = egd.LinearClassifier(2, classes=("ham", "spam"))
    >>> _ = model.learn_many([[1, 0], [0, 1]] * 10, ["ham", "spam"] * 10)
    >>> model.predict([0, 1])
    'spam'
    """

    _classes: Classes
    _quiet = frozenset({"l1", "l2", "average"})

    def __init__(
        self,
        features: Features,
        updater: Updater = EG(),
        *,
        classes: Iterable[Label] | None = (0, 1),
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        average: Average = "auto",
    ) -> None:
        self._classes = Classes.given(classes)
        loss = Loss.of(LOGISTIC, _n_scores(len(self._classes)))
        options = {"fit_intercept": fit_intercept, "l1": l1, "l2": l2, "average": average}
        super().__init__(features, updater, loss, options, n_targets=1, is_flat=True)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels, in the order of the probabilities."""
        return tuple(self._classes.labels)

    def learn(
        self,
        x: Input,
        y: Label,
        *,
        sample_weight: float = 1.0,
        output: Literal["label", "proba"] = "label",
    ) -> Any:  # noqa: ANN401
        """Learn from one example.

        Parameters
        ----------
        x
            A feature vector (dense, `Sparse` or a SciPy sparse row), or a state for ``features``.
        y
            Its label, one of ``classes``.
        sample_weight : float
            Multiplies the gradient. With 0, nothing is learned.
        output : {"label", "proba"}
            What to return.

        Returns
        -------
        label or ndarray
            The label predicted before learning, or the probability that each class had.
        """
        if output != "label":
            _checks.choice(output, "output", _OUTPUTS)
        with self._lock:
            classes = self._classes
            try:
                place = classes.index[y]
            except (KeyError, TypeError):
                if classes.arrivals([y := plain_label(y)], self.n_seen, batch=False):
                    return self._learn_arrival(x, y, sample_weight, output)
                place = classes.index[y]
            self._row_targets[0, 0] = classes.own[place]
            self._learn(x, sample_weight)
            return self._label() if output == "label" else self._chances(self._row_scores)[0]

    def learn_many(
        self,
        X: Inputs,
        y: ArrayLike | Iterable[Label],
        *,
        sample_weight: ArrayLike | None = None,
        output: Literal["label", "proba"] = "label",
        progress: bool = False,
    ) -> np.ndarray:
        """Learn from examples in order, as a loop over `learn` would, in compiled code.

        A batch with a bad row is refused whole, and leaves the learner as it was.

        Parameters
        ----------
        X
            An array, a SciPy sparse matrix, a list of `Sparse`, or states for ``features``.
        y, sample_weight : array_like
            One for each row.
        output : {"label", "proba"}
            What to return.
        progress : bool
            Show a progress bar, with the error rate so far, or the log loss for ``"proba"``.

        Returns
        -------
        ndarray
            The label predicted for each row before learning from it, or a row of probabilities.
        """
        proba = _checks.choice(output, "output", _OUTPUTS) == "proba"
        check_index(X, y=y, sample_weight=sample_weight)
        with counting() as done, self._lock:
            final, positions = self._classes.read(y, self.n_seen)
            examples, arrivals = self._examples(X, positions, sample_weight), []
            if final is not self._classes:  # a new class cannot be rolled back
                examples.batch.check()
                self._check_room(len(final))
                met, firsts = np.unique(positions, return_index=True)
                arrivals = firsts[~np.isin(met, self._classes.places_in(final))].tolist()
            results = np.zeros((len(positions), max(len(final), 2) if proba else 1))

            def learn_block(rows: Rows, start: int) -> None:
                stop = start + rows.length
                cuts = {t + after for t in arrivals if start <= t < stop for after in (0, 1)}
                for last in sorted((cuts | {stop}) - {start}):
                    part = rows.part(done.item() - start, last - start) if cuts else rows
                    self._learn_part(part, examples, final, results, done)

            self._learn_all(examples, learn_block, results, done, progress)
            return results[:, : len(final)] if proba else final.at(results)

    def predict(self, x: Input) -> Any:  # noqa: ANN401
        """Return the likeliest label for one input. A tie goes to the earlier class."""
        with self._lock:
            self._peek(x)
            return self._label()

    def predict_many(self, X: Inputs) -> np.ndarray:
        """Return the likeliest label for each row of a batch."""
        with self._lock:
            return self._classes.at(self._predict_many(X, lambda scores, _: self._best(scores)))

    def predict_proba(self, x: Input) -> Floats:
        """Return the probability of each class, for one input."""
        with self._lock:
            self._peek(x)
            return self._chances(self._row_scores)[0]

    def predict_proba_many(self, X: Inputs) -> Floats:
        """Return one row of probabilities for each row of a batch."""
        with self._lock:
            return self._predict_many(X, lambda scores, _: self._chances(scores))

    # The model scores two classes even before both have come, so these three look at their number.

    def _label(self) -> Label:
        """Return the likeliest label for the row that was just scored."""
        labels, scores = self._classes.labels, self._arranged(self._row_scores)
        if len(labels) < 2:
            return labels[0] if labels else None
        return labels[scores.item() > 0 if len(labels) == 2 else scores.argmax()]

    def _best(self, scores: Floats) -> Integers:
        """Return a column with the position of the likeliest class, or -1 while there is none."""
        known, scores = len(self._classes), self._arranged(scores)
        if known < 2:
            return np.full(scores.shape, known - 1)
        return 1 * (scores > 0) if known == 2 else scores.argmax(axis=1, keepdims=True)

    def _chances(self, scores: Floats) -> Floats:
        known = len(self._classes.labels)
        return self._outputs(scores) if known > 1 else np.ones((len(scores), known))

    def _learn_arrival(self, x: Input, y: Label, weight: float, output: str) -> object:
        """Learn from an example whose class is new. It is predicted before that class exists."""
        weight = _checks.number(weight, "sample_weight", 0)
        self._peek(x)
        label, before = self._label(), self._chances(self._row_scores)[0]
        self._add_class(y)
        LinearClassifier.learn(self, x, y, sample_weight=weight)
        return label if output == "label" else np.insert(before, self._classes.index[y], 0.0)

    def _learn_part(
        self, rows: Rows, examples: Examples, final: Classes, results: Floats, done: Integers
    ) -> None:
        """Learn from rows of known classes, or from one of a new class, and write their results.

        Those and the targets are positions among the ``final`` classes.
        """
        own = slice(done.item(), done.item() + rows.length)
        label = final.labels[int(examples.targets[own.start, 0])]
        if is_new := label not in self._classes.index:
            if self._table.model.peek(rows, self._row_scores):
                raise self._table.diverged(f" for row {own.start}")
            self._write(self._row_scores, final, results[own])
            self._add_class(label)
        targets = examples.targets[own]
        if len(self._classes) < len(final):
            targets = np.searchsorted(self._classes.places_in(final), targets).astype(float)
        scores = self._learn_rows(rows, targets, examples.weights[own], done)
        if not is_new:
            self._write(scores, final, results[own])

    def _write(self, scores: Floats, final: Classes, results: Floats) -> None:
        places = self._classes.places_in(final)
        if results.shape[1] == 1:
            results[:] = np.append(places, -1)[self._best(scores)]
        else:
            columns = slice(len(final)) if len(places) == len(final) else places  # it is quicker
            results[:, columns] = self._chances(scores)

    def _table_examples(self, X: Inputs, y: ArrayLike, sample_weight: ArrayLike | None) -> Examples:
        final, _ = self._classes.read(y, self.n_seen)
        self._check_room(len(final))
        for label in final.labels:
            if label not in self._classes.index:
                self._add_class(label)
        return self._examples(X, self._classes.read(y, self.n_seen)[1], sample_weight)

    def _check_room(self, n_classes: int) -> None:
        """Refuse at once more classes than could ever fit."""
        columns = 256 if self._is_sparse else self._reader.n_features
        _checks.fits_in_memory(n_classes * columns, 112, "the table of weights", self._advice)

    def _add_class(self, label: Label) -> None:
        classes, table = self._classes.joined([label]), self._table
        model = table.model
        if classes.own == [1, 0] and table.rule.kind in (UNSIGNED, SIMPLEX):
            # Its weights cannot be negated, and one class alone has taught them nothing.
            classes, model = Classes(classes.labels, True), self._new_model(self.updater, 1)
        self._take(classes, model, grows=len(classes) > 2)

    def _take(self, classes: Classes, model: Method | Textbook, grows: bool = False) -> None:
        """Go on with other classes. Whatever can fail does so before anything has changed."""
        table, n_scores = self._table, _n_scores(len(classes))
        shapes, scores, order = (self._shape(n_scores),), np.zeros((1, n_scores)), classes.order()
        bare = BareAuto(size_of(shapes))
        with uninterrupted():
            if grows:
                model.add_class()
            table.model, table.shapes, table.arranged, table.bare = model, shapes, order, bare
            self._classes, self._row_scores = classes, scores

    def _settings(self) -> Settings:
        return super()._settings() | self._classes.settings()

    def _parts(self) -> _state.Parts:
        own = {"own": np.array(self._classes.own, np.int64)} if self._classes.is_open else {}
        return {**super()._parts(), **own}

    def _restore(self, arguments: Settings, arrays: Arrays) -> None:
        settings = dict(arguments)
        found = settings.pop("_found", ())
        LinearClassifier.__init__(self, **settings)
        if self._classes.is_open:
            _state.fill(own := np.zeros(len(found), np.int64), arrays, "own")
            if not np.array_equal(np.sort(own), np.arange(len(found))):
                raise ValueError("its classes do not match its rows of weights")
            self._take(Classes(found, True, own.tolist()), self._table.model)
        self._restore_parts(arrays)


def _n_scores(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1
