"""A supervised learner's model, shown as the table of weights that `Weights` reads and writes."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from egd import _state
from egd._types import Floats, Integers
from egd.supervised.method import Coefficients
from egd.supervised.model import LinearModel, Model
from egd.supervised.textbook.model import Textbook
from egd.updaters.bare_step import BareAuto
from egd.updaters.base import Updater
from egd.updaters.rule import Rule
from egd.updaters.shapes import Shapes, size_of
from egd.updaters.weight_table import WeightTable

Held = TypeVar("Held", bound=Model)


class Order(NamedTuple):
    """Makes score ``k`` of ``signs[k]`` times score ``sources[k]``."""

    sources: Integers
    signs: Floats

    def of_scores(self, scores: Floats) -> Floats:
        return np.take(scores, self.sources, axis=1) * self.signs

    def of_weights(self, given: Coefficients) -> Coefficients:
        rows = {name: a[self.sources] for name, a in given._asdict().items() if np.ndim(a) == 2}
        for name in "weights", "presence":
            rows[name] *= self.signs[:, None]
        return given._replace(**rows, intercept=given.intercept[self.sources] * self.signs)

    def inverse(self) -> "Order":
        return Order(np.argsort(self.sources), self.signs)


class ModelTable(WeightTable, Generic[Held]):
    """A learner keeps its table for life, so `Weights` stay valid when the model is replaced."""

    arranged: Order | None = None  # how the learner's scores come from the model's, if they differ

    def __init__(self, updater: Updater, model: Held, rule: Rule, shapes: Shapes) -> None:
        self.updater, self.model, self.rule, self.shapes = updater, model, rule, shapes
        self.order, self.bare, self.lock = "C", BareAuto(size_of(shapes)), threading.RLock()
        self.seen = np.zeros(1, np.int64)  # rows learned from

    def parts(self) -> _state.Parts:
        return {"model": self.model, "bare": self.bare, "seen": self.seen}


class LinearTable(ModelTable[LinearModel]):
    """It has a row of weights for each score. Its ``rule`` holds none, and only tells the kind."""

    def __init__(
        self, updater: Updater, model: LinearModel, shape: tuple[int, ...], n_features: int
    ) -> None:
        super().__init__(updater, model, updater._rule(((1,),)), (shape,))
        self.n_features = n_features

    def coefficients(self, features: Integers | None = None) -> Coefficients:
        """Return the weights of some sorted features, or of all but those whose weights are 0."""
        if features is None and not self.rule.free:
            features = np.arange(self.n_features)
        found = self.model.coefficients(features)
        return self.arranged.of_weights(found) if self.arranged else found

    def start(self, given: Coefficients) -> None:
        self.model.start(self.arranged.inverse().of_weights(given) if self.arranged else given)

    def values(self) -> Floats:
        """Return a new array of all the weights."""
        own = self._own_rule()
        return own.values().reshape(self.shapes[0]) if own else self._spread(self.coefficients())

    def current(self) -> Rule:
        if own := self._own_rule():
            return own
        found, rule = self.coefficients(), self.updater._rule(self.shapes)
        if not rule.free:
            return self._laid_out(self._spread(found))
        rule = rule._replace(cells=self._spread(found).ravel())
        if not self.updater._adapts_magnitude:
            return rule
        width = self.shapes[0][-1]
        columns = np.append(found.features, np.arange(self.n_features, width))
        magnitudes = np.full((len(found.weights), width), rule.magnitudes[0])
        magnitudes[:, columns] = found.magnitudes[:, : len(columns)]
        return rule._replace(magnitudes=magnitudes.ravel())

    @contextlib.contextmanager
    def editing(self) -> Iterator[Rule]:
        yield (rule := self.current())
        if not self._own_rule():
            values = rule.values().reshape(-1, self.shapes[0][-1])
            weights, intercept = values[:, : self.n_features], values[:, self.n_features :].sum(1)
            features = np.flatnonzero(weights.any(axis=0) | (not rule.free))
            self.start(Coefficients.of(features, weights[:, features], intercept))

    def _own_rule(self) -> Rule | None:
        """Return the model's rule, if that holds the weights just as they are shown."""
        model = self.model
        is_plain = isinstance(model, Textbook) and model.is_plain and not self.arranged
        return model.state.rule if is_plain else None  # type: ignore[attr-defined]

    def _spread(self, found: Coefficients) -> Floats:
        found, values = plain(found), _state.zeros((len(found.weights), self.shapes[0][-1]))
        values[:, found.features] = found.weights
        values[:, self.n_features :] = found.intercept[:, None]
        return values.reshape(self.shapes[0])

    def _laid_out(self, values: Floats) -> Rule:
        table = WeightTable(self.updater, self.shapes)
        table.assign(0, values)
        return table.rule


def is_column(given: Coefficients) -> Floats:
    """Mark the weights of named numbers that are in most rows, and are no mere flag."""
    return given.numbers & (given.share > 0.5) & ((given.spread > 0) | (given.usual == 0))


def plain(given: Coefficients) -> Coefficients:
    """Return the nearest model in which being present has no weight of its own.

    A column's goes to the intercept. That of a rarer number, such as a word's count, goes to its
    weight, by least squares through the origin.
    """
    if not given.presence.any():
        return given
    column, size = is_column(given), np.hypot(given.usual, given.spread)
    size = np.where(column | (size == 0), np.inf, size)
    return given._replace(
        weights=given.weights + given.presence / size * (given.usual / size),
        intercept=given.intercept + (given.presence * column).sum(axis=1),
        presence=np.zeros(given.presence.shape),
    )
