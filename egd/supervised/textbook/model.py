"""A textbook linear model, as a learner sees it."""

import math

import numpy as np

from egd import _checks, _state
from egd._jit import bind
from egd._pacing import uninterrupted
from egd._types import Arrays, Floats, Integers
from egd.supervised import losses
from egd.supervised.losses import Loss
from egd.supervised.method import Coefficients
from egd.supervised.model import Stepped
from egd.supervised.step_sizes import paces, step_of
from egd.supervised.textbook import kernels
from egd.supervised.textbook.penalty import Penalty, read_paid
from egd.supervised.textbook.state import EAGER_MEAN, LAZY_MEAN, NO_MEAN, Layout, Scratch, State
from egd.updaters.base import Updater
from egd.updaters.rule import UNSIGNED
from egd.updaters.weight_table import WeightTable

_FIRST_SLOTS = 256
_BYTES_A_WEIGHT = 144  # with the scratch space of a dense step, and a copy to roll back to


class Textbook(Stepped):
    """Serves a number, a `Relative`, a user's updater, and any step size under a fixed total.

    With ``average``, it predicts with the plain mean of its weights after each row. If its rows
    are ``sparse``, the weights of several scores are stored only for the columns that have come.
    ``flat`` shows a user's updater the weights of one score as a vector.
    """

    state: State
    scratch: Scratch

    def __init__(
        self,
        n_features: int,
        loss: Loss,
        updater: Updater,
        *,
        fit_intercept: bool,
        l1: float,
        l2: float,
        average: bool,
        sparse: bool,
        flat: bool,
        advice: str,
    ) -> None:
        self.updater, self._n_features, self._intercept = updater, n_features, fit_intercept
        self._penalties, self._flat, self._advice = (l1, l2), flat, advice
        # A rule that keeps one cell for each weight, and nothing else, can lie in any order.
        self._movable = updater._rule(((1,),)).kind <= UNSIGNED
        self._slotted = self._movable and sparse
        lazy = self._movable and not (l1 or l2)
        self._mean = (LAZY_MEAN if lazy else EAGER_MEAN) if average else NO_MEAN
        slots = _FIRST_SLOTS if self._slotted and loss.n_scores > 1 else 0
        state = self._blank(loss, loss.n_scores, slots)
        super().__init__(kernels.run, state, Scratch.of(loss.n_scores, 0))

    @property
    def is_plain(self) -> bool:
        """Whether the rule holds the published weights, and no others, a score at a time."""
        state = self.state
        whole = not state.layout.n_slots and state.layout.height == state.loss.n_scores
        return whole and not (state.mean or state.penalty)

    def retune(self, updater: Updater) -> None:
        super().retune(updater)
        self.updater = updater

    def coefficients(self, features: Integers | None = None) -> Coefficients:
        """Return the weights of these sorted features, or of all that have any."""
        state, layout = self.state, self.state.layout
        if features is None:
            features = (columns := layout.columns())[columns < self._n_features]
        values = self._published(self._positions(layout, features))
        intercept = values[:, -1] if layout.intercept else np.zeros(len(values))
        found = Coefficients.of(features, values[:, : len(features)], intercept)
        # Under `l1` a weight of 0 says something, and unequal shares could break a fixed total.
        if self._penalties[0] or not state.rule.free:
            return found._replace(evidence=np.ones(found.weights.shape))
        return found

    def start(self, given: Coefficients) -> None:
        """Set the weights. Those of other features go back to where they began."""
        old, scores = self.state, self.state.loss.n_scores
        features = np.union1d(self.coefficients().features, given.features)
        values = np.full((scores, len(features) + self._intercept), self._first_weight())
        values[:, np.searchsorted(features, given.features)] = given.weights
        values[:, len(features) :] = given.intercept[:, None]
        laid_out = WeightTable(self.updater, (values.shape,), advice=self._advice)
        laid_out.assign(0, values)
        n_slots = old.layout.n_slots and max(old.layout.n_slots, len(features) + 2)
        state = self._moved(old.loss, old.layout.height, n_slots, features)
        positions = self._positions(state.layout, features).ravel()
        if state.rule.total:
            state = state._replace(rule=laid_out.rule)
        state.rule.cells[positions] = laid_out.rule.cells
        if len(state.means):
            state.means[positions] = values.ravel() * (state.mean == EAGER_MEAN)
        if state.penalty:
            times = state.penalty.weights["time"]
            times[positions] = np.maximum(times[positions], state.penalty.clock["time"])
        self._install(state)

    def add_class(self) -> None:
        """Append a class, to two or more. The others keep their odds."""
        old = self.state
        scores, height = max(old.loss.n_scores, 2) + 1, old.layout.height
        loss = Loss.of(losses.LOGISTIC, scores)
        if scores <= height:
            return self._install(old._replace(loss=loss))
        # Spare room makes the next classes cheap.
        height = max(scores, math.ceil(1.5 * height)) if self._movable and height > 2 else scores
        n_slots, used = old.layout.n_slots, None
        if self._slotted and not n_slots:
            used = self._features_in_use()
            n_slots = 2 * len(used) + _FIRST_SLOTS
        self._install(self._moved(loss, height, n_slots, used))

    def export(self) -> Arrays:
        layout = self.state.layout
        room = np.array([self.state.loss.n_scores, layout.height, layout.n_slots], np.int64)
        return super().export() | {"room": room}

    def restore(self, arrays: Arrays) -> None:
        _state.fill(room := np.zeros(3, np.int64), arrays, "room")
        (scores, height, n_slots), loss = room.tolist(), self.state.loss
        width, held = self.state.layout.width, np.size(arrays.get("rule.cells", ()))
        allowed = 0 < scores <= height and (n_slots == 0 or 1 < n_slots <= width + 1)
        allowed &= self._movable or (height, n_slots) == (scores, 0)
        if not allowed or height * (n_slots or width) != held:
            raise ValueError(f"its {held:,} weights do not fill the table that it declares")
        if loss.kind == losses.LOGISTIC:
            loss = Loss.of(loss.kind, scores)
        state = self._blank(loss, height, n_slots)
        _state.restore(_state.fields(state), arrays)
        self._install(state)

    def _make_room(self, length: int) -> None:
        layout, loss = self.state.layout, self.state.loss
        if loss.n_scores * (length + 1) > len(self.scratch.positions):
            room = min(2 * length, layout.width) + 1
            self.scratch = Scratch.of(layout.height, layout.height * room)
        else:
            self._install(self._moved(loss, layout.height, 2 * layout.n_slots))

    def _install(self, state: State) -> None:
        scratch = Scratch.of(state.layout.height, 0)
        with uninterrupted():  # a kernel must never meet too little scratch space
            self.state, self.scratch = state, scratch

    def _blank(self, loss: Loss, height: int, n_slots: int) -> State:
        """Return fresh state, with room for so many scores and columns. No slots means all."""
        width, intercept = self._n_features + self._intercept, self._intercept
        n_slots = min(n_slots, width + 1)
        size = height * (n_slots or width)
        _checks.fits_in_memory(size, _BYTES_A_WEIGHT, "the table of weights", self._advice)
        slots = _state.zeros(width if n_slots else 0, np.int32)
        slots[width - intercept :] = 1
        used = np.array([1 + (intercept and n_slots > 0)], np.int64)
        layout = Layout(width, intercept, height, n_slots, slots, used)
        flat = self._movable or (height == 1 and self._flat)
        rule = self.updater._rule(((width,) if flat else (height, width),))
        if self._movable:
            first, rule = rule.cells[0], rule._replace(cells=_state.zeros(size))
            np.copyto(rule.cells, first, where=first != 0)
        intercepts = layout.positions(np.arange(height), np.arange(width - intercept, width))
        penalty = Penalty.of(*self._penalties, size, intercepts) if any(self._penalties) else None
        means = _state.zeros(size if self._mean else 0)
        if self._mean == EAGER_MEAN and not rule.free:
            means[:] = rule.values()
        own_paces = paces(height) if self.updater._adapts else None
        loss = loss._replace(errors=_state.records(len(loss.errors), seen=0, median=0))
        (step, rate), rows = step_of(self.updater), np.zeros(1)
        return State(step, rate, self._mean, layout, rule, loss, penalty, own_paces, means, rows)

    def _moved(
        self, loss: Loss, height: int, n_slots: int, features: Integers | None = None
    ) -> State:
        """Return a copy in other room, with slots for ``features``."""
        old, new = self.state, self._blank(loss, height, n_slots)
        layout, before = new.layout, old.layout
        if before.n_slots:
            layout.slots[:], layout.used[:] = before.slots, before.used
        if n_slots and features is not None:
            fresh = features[layout.slots[features] == 0]
            layout.slots[fresh] = layout.used + np.arange(len(fresh))
            layout.used[0] += len(fresh)
        # The one score of two classes becomes that of the second: they were (0, w.x).
        scores = np.arange(before.height) + (before.height == 1 < height)
        places: Integers
        if before.n_slots:
            places = (np.arange(before.n_slots)[:, None] * height + scores).ravel()
        else:  # columns that get no slot are fresh, as slot 0 is
            places = layout.positions(scores, np.arange(layout.width)).ravel()
        _state.carry(old._replace(layout=layout), new, weight=places, output=scores)
        if new.rule.own and old.rule.own:
            new.rule.own.take_over(old.rule.own, places)
        return new

    def _positions(self, layout: Layout, features: Integers) -> Integers:
        """Return where each score's weights for some features lie, and then its intercept."""
        columns = np.append(features, np.arange(self._n_features, layout.width))
        return layout.positions(np.arange(self.state.loss.n_scores), columns)

    def _published(self, positions: Integers) -> Floats:
        state = self.state
        if state.mean == EAGER_MEAN:
            return state.means[positions]
        values = state.rule.values(positions)
        if state.penalty:
            arguments = state.penalty, state.rule, positions.ravel(), values.reshape(-1)
            bind(read_paid, *arguments)(*arguments)
        return values - state.means[positions] / max(state.rows[0], 1) if state.mean else values

    def _first_weight(self) -> float:
        """Return the weight of a column that has no slot."""
        return float(self.state.rule.values(slice(1))[0]) if self.state.layout.n_slots else 0.0

    def _features_in_use(self) -> Integers:
        """Return the features that anything was learned of, where there is one score."""
        state = self.state
        used = state.rule.cells != self.updater._rule(((state.layout.width,),)).cells[0]
        for array in state.means, state.penalty.weights["rows"] if state.penalty else state.means:
            used[: len(array)] |= array != 0
        return np.flatnonzero(used[: self._n_features])
