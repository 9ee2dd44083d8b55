"""A supervised learner's model, shown as the table of weights that `Weights` reads and writes."""

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egd import _state
from egd._types import Flags, Floats, Integers
from egd.supervised.method import Coefficients, Method
from egd.supervised.model import Model
from egd.supervised.textbook.model import Textbook
from egd.updaters.bare_step import BareAuto
from egd.updaters.base import Updater
from egd.updaters.rule import Rule
from egd.updaters.shapes import Shapes, size_of
from egd.updaters.weight_table import WeightTable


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

    def of_targets(self, positions: Floats) -> Floats:
        """Return the positions that classes have in the source. One score stands for two."""
        return 1.0 * self.sources[positions.astype(int)] if len(self.signs) > 1 else 1 - positions

    def inverse(self) -> "Order":
        return Order(np.argsort(self.sources), self.signs)


class ModelTable(WeightTable):
    """A learner keeps its table for life, so `Weights` stay valid when the model is replaced."""

    arranged: Order | None = None  # how the learner's scores come from the model's, if they differ

    def __init__(self, updater: Updater, model: Model, rule: Rule, shapes: Shapes) -> None:
        self.updater, self.model, self.rule, self.shapes = updater, model, rule, shapes
        self.order, self.bare, self.lock = "C", BareAuto(size_of(shapes)), threading.RLock()
        self.seen = np.zeros(1, np.int64)  # rows learned from

    def parts(self) -> _state.Parts:
        return {"model": self.model, "bare": self.bare, "seen": self.seen}


class LinearTable(ModelTable):
    """It has a row of weights for each score. Its ``rule`` holds none, and only tells the kind."""

    model: Method | Textbook

    def __init__(
        self, updater: Updater, model: Method | Textbook, shape: tuple[int, ...], n_features: int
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
        if own := self._own_rule():
            return own.values().reshape(self.shapes[0])
        found = plain(self.coefficients())
        values = _state.zeros((len(found.weights), self.shapes[0][-1]))
        values[:, found.features] = found.weights
        values[:, self.n_features :] = found.intercept[:, None]
        return values.reshape(self.shapes[0])

    def current(self) -> Rule:
        if own := self._own_rule():
            return own
        table = WeightTable(self.updater, self.shapes)
        table.assign(0, self.values())
        if not self.updater._adapts_magnitude:
            return table.rule
        sizes = np.abs(table.rule.cells)  # beside a larger magnitude, a weight would round away
        return table.rule._replace(magnitudes=np.where(sizes > 0, sizes, table.rule.magnitudes))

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
        if isinstance(self.model, Textbook) and self.model.is_plain and not self.arranged:
            return self.model.state.rule
        return None


def is_column(given: Coefficients) -> Flags:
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
