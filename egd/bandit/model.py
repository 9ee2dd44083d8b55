"""The model of the rewards, as a bandit sees it."""

from collections.abc import Callable

import numpy as np

from egd import _checks, _state
from egd._errors import DivergenceError
from egd._jit import bind
from egd._pacing import uninterrupted
from egd._types import Arrays, Floats, Records
from egd.bandit import kernels
from egd.bandit.entries import Actions, Entries
from egd.bandit.linear import Linear
from egd.bandit.policy import CHANCES, REWARDS, SCORES, WIDTHS
from egd.updaters.base import Updater
from egd.updaters.built_in import GD

HANDOVER = 5000  # the most rewards over which the weights of an older checkpoint give way


class Model:
    """The filters, and perhaps a `Linear` that predicts in their place and takes their widths."""

    def __init__(self, updater: Updater, n_features: int, n_actions: int, has_zeros: bool) -> None:
        self.state = kernels.State.of(n_features, n_actions, has_zeros)
        self.linear = None if updater._adapts else Linear(updater, n_features)
        self.is_fixed, self._rewards = not updater._adapts, self.state.rewards[0]
        self._cells = _cells(n_features * has_zeros)
        self._bound: dict[object, Callable[..., None]] = {}

    @property
    def n_seen(self) -> int:
        return int(self._rewards.seen + self._rewards.earlier)

    def judge(self, context: Entries, offer: Actions) -> Floats:
        """Return the actions' scores, widths and expected rewards, with room for their chances."""
        found, rewards = np.empty((CHANCES + 1, len(offer.labels))), self._rewards
        self._run(kernels.predict, context, offer, self.linear is not None, found)
        if self.linear:
            share = np.where(offer.labels < rewards.old, self._handed_over(), 1.0)
            own, found[WIDTHS] = (
                share * (not self.is_fixed),
                found[WIDTHS] * share.clip(1 / HANDOVER),
            )
            found[REWARDS] = own * found[REWARDS] + (1 - own) * self.linear.predict(context, offer)
            with np.errstate(over="ignore"):
                scores = (found[REWARDS] - rewards.centre) / (kernels.unit(rewards) or np.inf)
            found[SCORES] = np.clip(scores, -_checks.LIMIT, _checks.LIMIT)
        return found

    def learn(self, contexts: Entries, actions: Actions, y: Floats, first: int | None) -> None:
        """Learn from a block that begins at row ``first`` of a batch, or from a row alone."""
        if not (self.linear and self.is_fixed):
            self._run(kernels.learn, contexts, actions, y)
            if self.linear and self._handed_over() == 1:
                self.linear = None
            return
        with uninterrupted():
            for t, reward in enumerate(y.tolist()):
                if not self.linear.learn(contexts.row(t), actions.row(t), reward):
                    where = "" if first is None else f" for row {first + t}"
                    advice = self.linear.updater._advice()
                    raise DivergenceError(f"the step{where} would overflow: {advice}")
                self._run(kernels.learn, contexts.row(t), actions.row(t), y[t : t + 1])

    def _handed_over(self) -> float:
        return min(self._rewards.seen / min(self._rewards.earlier + 1, HANDOVER), 1.0)

    def _run(
        self, step: Callable[..., None], contexts: Entries, actions: Actions, *rest: object
    ) -> None:
        entries = max(len(contexts.values), len(actions.features.values))
        if 2 * entries + 2 > self._cells.shape[1]:
            self._cells = _cells(2 * entries)
        arguments = self.state, self._cells, contexts, actions, *rest
        if step not in self._bound:
            self._bound[step] = bind(step, *arguments, release_gil=step is kernels.learn)
        self._bound[step](*arguments)

    def export(self) -> Arrays:
        return _state.export(_state.fields(self.state) | {"linear": self.linear})

    def restore(self, arrays: Arrays) -> None:
        if "linear.slots" in arrays and not self.linear:
            self.linear = Linear(GD(1.0), self.state.n_features)
        _state.restore({"linear": self.linear}, arrays)
        if "start" in arrays:  # an older checkpoint has no filters, but knows of its rewards
            rewards = self._rewards
            rewards.earlier, rewards.old, rewards.centre, rewards.scale = arrays["start"]
            rewards.rows, rewards.gap = min(rewards.earlier, HANDOVER), rewards.scale
        else:
            _state.restore(_state.fields(self.state), arrays)
        for name, array in _state.export(_state.fields(self.state)).items():
            _checks.floats(array, f"the array {name!r}")


def _cells(entries: int) -> Records:
    """Return scratch space, which takes no memory until it is used. An entry may give two cells."""
    return _state.records((int(kernels.SPARE) + 1, 2 * entries + 2), id=0, key=0, value=0, clock=0)
