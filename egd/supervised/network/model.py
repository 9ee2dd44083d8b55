"""A network's weights and steps, as its learner sees them."""

import numpy as np

from egd import _state
from egd._types import Arrays, Integers
from egd.supervised.model import Compiled
from egd.supervised.network import kernels
from egd.supervised.network.kernels import Scratch, State
from egd.supervised.network.steps import Adagrad
from egd.supervised.step_sizes import paces, step_of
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
        adagrad = Adagrad.of(size, floor) if adapts and not rule.total else None
        own_paces = paces(1) if adapts and rule.total else None
        self.state = State(*step_of(updater), sizes, kinds, rule, adagrad, own_paces)
        self._spare = int(sizes.sum())
        self._scratch = Scratch(np.zeros((2, sizes.sum())), np.zeros((2, size)), np.arange(size))

    def retune(self, updater: Updater) -> None:
        """Go on with another number or `Relative`."""
        self.state = State(*step_of(updater), *self.state[2:])
        if self.state.rule.own:
            self.state.rule.own.updater = updater

    def export(self) -> Arrays:
        return _state.export(_state.fields(self.state))

    def restore(self, arrays: Arrays) -> None:
        _state.restore(_state.fields(self.state), arrays)
