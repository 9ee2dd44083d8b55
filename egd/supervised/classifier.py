"""Logistic and softmax regression."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._pacing import counting, uninterrupted
from egd._types import Arrays
from egd.supervised import kernels
from egd.supervised.labels import Labels
from egd.supervised.learner import Examples
from egd.supervised.linear import Linear
from egd.supervised.losses.log_loss import LogLoss
from egd.updaters.base import Updater
from egd.updaters.eg import EG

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
        label becomes a class when it first comes. Until then its probability is 0, and while
        there is no class at all the predicted label is None.
    fit_intercept : bool
        Add a last weight whose input is always 1.
    l1, l2 : float
        Add ``l1*sum(|w|) + l2/2*sum(w*w)``, without the intercept, to the mean loss. ``l1`` gives
        weights of exactly 0. They need `GD` or a signed `EG`, and cost O(non-zeros) for a row.
    average : bool
        Predict with weights that do not follow the last rows: for a model that will be frozen, or
        whose labels come late. With a numeric step size they are the mean of those after each row.

    Examples
    --------
    >>> import egd
    >>> model = egd.LinearClassifier(2, classes=("ham", "spam"))
    >>> _ = model.learn_many([[1, 0], [0, 1]] * 10, ["ham", "spam"] * 10)
    >>> model.predict([0, 1])
    'spam'
    """

    _labels: Labels

    def __init__(
        self,
        features: Any,
        updater: Updater = EG(),
        *,
        classes: Iterable[Hashable] | None = (0, 1),
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        average: bool = False,
    ) -> None:
        self._labels = Labels((), is_open=True) if classes is None else Labels.declared(classes)
        outputs = len(self.classes) if len(self.classes) > 2 else None  # one row serves two classes
        settings = {"fit_intercept": fit_intercept, "l1": l1, "l2": l2, "average": average}
        super().__init__(
            features, updater, LogLoss(), outputs, coupled=True, one_target=True, **settings
        )

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels, in the order of the probabilities."""
        return self._labels.classes

    def learn(
        self,
        x: Any,
        y: Hashable,
        *,
        sample_weight: float = 1.0,
        output: Literal["label", "proba"] = "label",
    ) -> Any:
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
            labels = self._labels
            try:
                index = labels.index_of[y]
            except (KeyError, TypeError):
                index = labels.index_of.get(y := labels.checked(y), -1.0)
            if index < 0 or len(labels.classes) < 2:
                return self._learn_label_of_few(x, y, index < 0, sample_weight, output)
            answer = self._learn(x, index, sample_weight)
            return labels.classes[int(answer)] if output == "label" else self._model.outputs.copy()

    def learn_many(
        self,
        X: Any,
        y: Any,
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
        with counting() as done, self._lock:
            indices, arrivals = self._labels.indices(y)
            self._labels.check_arrivals(arrivals.values(), self.n_seen + len(indices))
            examples = self._examples(X, indices, sample_weight)
            width = max(len(self.classes) + len(arrivals), 2) if proba else 1
            results = np.zeros((len(indices), width))
            if arrivals or len(self.classes) < 2:
                self._learn_with_arrivals(examples, arrivals, results, done, progress)
            else:
                self._learn_all(examples, results, done, progress)
            return results[:, : len(self.classes)] if proba else self._labels.at(results)

    def predict(self, x: Any) -> Any:
        """Return the likeliest label for one input. A tie goes to the earlier class."""
        with self._lock:
            index, classes = int(self._predict(x)), self.classes
        return classes[index] if len(classes) > 1 else next(iter(classes), None)

    def predict_many(self, X: Any) -> np.ndarray:
        """Return the likeliest label for each row of a batch."""
        with self._lock:
            return self._labels.at(self._among_known(self._predict_many(X, 1)))

    def predict_proba(self, x: Any) -> np.ndarray:
        """Return the probability of each class, for one input."""
        with self._lock:
            outputs, known = self._outputs(x), len(self.classes)
        return outputs if known > 1 else np.ones(known)

    def predict_proba_many(self, X: Any) -> np.ndarray:
        """Return one row of probabilities for each row of a batch."""
        with self._lock:
            results = self._among_known(self._predict_many(X, len(self._model.outputs)))
            return results[:, : len(self.classes)]

    def _among_known(self, results: np.ndarray) -> np.ndarray:
        """Correct results in place: the model scores two classes even before both have come."""
        known = len(self.classes)
        if known < 2:
            results[:] = known - 1 if results.shape[1] == 1 else np.arange(results.shape[1]) < known
        return results

    def _learn_label_of_few(self, x: Any, y: Any, is_new: bool, weight: Any, output: str) -> Any:
        """Learn from an example whose class is new, or the only one so far."""
        weight, before = _checks.number(weight, "sample_weight", 0), self.predict_proba(x)
        label = self.classes[before.argmax()] if len(before) else None
        if is_new:
            self._labels.check_arrivals([y], self.n_seen + 1)
            self._add_class(y)
        self._learn(x, self._labels.index_of[y], weight)
        return label if output == "label" else np.pad(before, (0, int(is_new)))

    def _learn_with_arrivals(
        self,
        examples: Examples,
        arrivals: dict[int, Any],
        results: np.ndarray,
        done: np.ndarray,
        progress: bool,
    ) -> None:
        batch = examples.batch
        batch.check()
        self._table.check_outputs(len(self.classes) + len(arrivals))
        with self._learning(examples, results, done, progress) as learn_until:
            for row in [*arrivals, batch.length]:
                start = done.item()
                learn_until(row)
                self._among_known(results[start:row])
                if row in arrivals:  # it is predicted before its class exists
                    before, one = np.zeros((1, results.shape[1])), batch.rows(row, row + 1)
                    self._table.kernels.run_block(
                        kernels.forward_rows, one, before, np.zeros(1, np.int64)
                    )
                    self._among_known(before)
                    self._add_class(arrivals[row])
                    learn_until(row + 1)
                    results[row] = before

    def _add_class(self, label: Any) -> None:
        known, labels = len(self.classes), Labels((*self.classes, label), is_open=True)
        with uninterrupted():
            if known >= 2:  # scores of (0, w.x) are those of the two that one row stood for
                self._table.rearrange([None, 0, None] if known == 2 else [*range(known), None])
            self._labels = labels

    def _adopt_classes(self, classes: tuple[Any, ...]) -> None:
        """Take on classes that include the present ones, in any order, keeping their odds."""
        own, table = self.classes, self._table
        if len(classes) > 2:
            rows = {label: row if len(own) > 2 else 0 for row, label in enumerate(own)}
            table.rearrange([*map(rows.get, classes)])
        # One row was the difference of two.
        if len(own) <= 2 and (len(classes) > 2 or (own and own[0] != classes[0])):
            columns = table.parts.layout.columns()
            halves = dict(zip(own, (-0.5, 0.5), strict=False))
            factors = [[halves.get(label, 0.0)] for label in classes] if len(classes) > 2 else -1.0
            table.write(table.read(columns) * factors, columns)
        self._labels = Labels(classes, is_open=True)

    def _settings(self) -> dict[str, Any]:
        labels = self._labels
        found = {"classes": None, "_found": labels.classes}
        return super()._settings() | (found if labels.is_open else {"classes": labels.classes})

    def _restore(self, arguments: dict[str, Any], arrays: Arrays) -> None:
        settings = dict(arguments)
        found = settings.pop("_found", None)
        if found is not None and len(found) > 2:
            settings["classes"] = found
        super()._restore(settings, arrays)
        if found is not None:
            self._labels = Labels(found, is_open=True)
