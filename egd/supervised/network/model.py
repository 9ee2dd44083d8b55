"""A network's weights and steps, as its learner sees them."""

import numpy as np

from egd import _state
from egd._types import Arrays, Floats, Integers
from egd.supervised import normalized
from egd.supervised.model import Compiled, step_of
from egd.supervised.network import kernels
from egd.supervised.network.kernels import Scratch, State
from egd.supervised.network.steps import Adagrad
from egd.updaters.base import Updater
from egd.updaters.rule import Rule


class Layers(Compiled):
    """A `Model` that steps the weights of ``rule``, which it shares with the learner's table."""

    state: State

    def __init__(self, updater: Updater, rule: Rule, sizes: Integers, kinds: Integers) -> None:
        super().__init__(kernels.learn, kernels.predict)
        size, adapts = len(rule.cells), updater._adapts
        magnitude = getattr(updater, "magnitude", None)
        floor = 2 * magnitude if isinstance(magnitude, float) and adapts and rule.free else 0.0
        adagrad = Adagrad.of(size if adapts and not rule.total else 0, floor)
        paces = normalized.paces(int(adapts and rule.total > 0))
        self.state = State(*step_of(updater), sizes, kinds, rule, adagrad, paces)
        self._scratch = Scratch(np.zeros((2, sizes.sum())), np.zeros((2, size)), np.arange(size))

    def retune(self, updater: Updater) -> None:
        """Go on with another number or `Relative`."""
        self.state = State(*step_of(updater), *self.state[2:])
        if self.state.rule.own:
            self.state.rule.own.updater = updater

    def export(self) -> Arrays:
        return _state.export(self._parts())

    def restore(self, arrays: Arrays) -> None:
        _state.restore(self._parts(), arrays)

    def _parts(self) -> _state.Parts:
        return _state.fields(self.state)

    def _spare(self) -> Floats:
        return np.empty(self.state.sizes.sum())
