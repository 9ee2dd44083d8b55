"""A supervised learner's table: its weights, all that lies behind them, and its kernels."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from egd import _checks, _state
from egd._compile.kernels import Kernels
from egd._pacing import uninterrupted
from egd._steps import choose
from egd.supervised.steps.average import Average
from egd.supervised.steps.base import StepMethod, Task
from egd.supervised.steps.layouts import Layout
from egd.supervised.losses import Loss
from egd.supervised.penalty import PenaltyState
from egd.updaters.base import Updater
from egd.updaters.rule import Rule, Stage
from egd.updaters.table import Shapes, Table

_SCRATCH_BYTES = 96  # a weight, for the stage of a dense step and for reading the weights


class Parts(NamedTuple):
    """All of a model's state, for one layout. It is replaced whole, or not at all."""

    layout: Layout
    rule: Rule
    step: StepMethod
    loss: Loss
    average: Average | None = None  # for a method that has none of its own
    penalty: PenaltyState | None = None


class ModelTable(Table):
    """Base of the tables of a network and of a linear model.

    ``assemble`` makes the parts into the named tuple that `egd.supervised.kernels` describes.
    """

    parts: Parts
    kernels: Kernels[Any]

    def __init__(
        self, updater: Updater, shapes: Shapes, per_weight: bool, task: Task, advice: str
    ) -> None:
        super().__init__(updater, shapes, per_weight, advice)
        self.task, self.advice = task, advice
        self.seen = np.zeros(1, np.int64)  # rows learned from
        self.widest = 0  # the longest row that the stage has room for
        self.outputs = 1  # rows of weights in use

    def assemble(self, parts: Parts, outputs: int, stage: Callable[[int], Stage]) -> Any:
        raise NotImplementedError

    def fresh_parts(self, updater: Updater, rule: Rule, layout: Layout) -> Parts:
        task: Any = self.task
        loss = task.loss.fresh(layout.height, choose.adapts(updater))
        task = task._replace(layout=layout, loss=loss)
        step = choose.supervised_method(updater, rule, task).of(updater, rule, task)
        return Parts(layout, rule, step, loss)

    def check_memory(self, parts: Parts, n_weights: int) -> None:
        """Refuse parts like these, with so many weights, if using them would not fit."""
        state = sum(array.nbytes for array in _state.export(parts._asdict()).values())
        # A dense batch keeps a copy of the state to roll back to, and so does a checkpoint.
        self.check_size(n_weights, 2 * state // parts.layout.n_weights())

    def check_size(self, n_weights: int, bytes_each: int = 16) -> None:
        bytes_each += _SCRATCH_BYTES
        _checks.fits_in_memory(n_weights, bytes_each, "the table of weights", self.advice)

    def install(self, parts: Parts, outputs: int, same_types: bool, **attributes: Any) -> None:
        """Go on with other parts. Whatever can fail does so before anything has changed."""

        def stage(room: int) -> Stage:
            old = self.kernels.contents.stage if same_types else None
            return old if old is not None and len(old.theta) >= room else Stage.of(room)

        model = self.assemble(parts, outputs, stage)
        with uninterrupted():  # a kernel must never meet parts of the wrong types
            if same_types:
                self.kernels.refill(model)
            else:
                self.kernels = Kernels(model)
            self.parts, self.rule, self.outputs = parts, parts.rule, outputs
            self.debts = None if parts.penalty is None else model.rule
            vars(self).update(attributes)

    @contextlib.contextmanager
    def undoable(self) -> Iterator[None]:
        """Put everything back if a block that changes the state in place fails."""
        attributes, model, arrays = vars(self).copy(), self.kernels.contents, self.state()
        saved = _state.snapshot(arrays)
        with uninterrupted():
            try:
                yield
            except BaseException:
                vars(self).update(attributes)
                self.kernels.refill(model)
                _state.restore(arrays, saved)
                raise

    def make_room(self, widest: int) -> None:
        if widest > self.widest:
            before, self.widest, targets = self.widest, widest, self.kernels.contents.targets
            try:
                self.install(self.parts, self.outputs, same_types=True)
            except BaseException:
                self.widest = before
                raise
            self.kernels.contents.targets[:] = targets

    def grow(self) -> bool:
        """Make room for more columns if that is what a step lacked, and say whether it was."""
        return False

    def retune(self, updater: Updater) -> None:
        parts = self.parts
        step = type(parts.step).of(updater, parts.rule, self.task)
        self.install(parts._replace(step=step), self.outputs, same_types=True, updater=updater)
        parts.rule.follow(updater)

    def switch(self, updater: Updater, per_weight: bool = False) -> None:
        old, rule = self.parts, self.rule_for(updater)
        choose.supervised_method(updater, rule, self.task)  # which may refuse
        self.settled()
        weights = {
            name: getattr(old.rule, name) for name in ("cells", "sums") if hasattr(rule, name)
        }
        parts = self.fresh_parts(updater, rule._replace(**weights), old.layout)  # type: ignore[attr-defined]
        _state.restore({"loss": parts.loss}, _state.export({"loss": old.loss}))
        self.install(parts._replace(penalty=old.penalty), self.outputs, False, updater=updater)

    def rule_for(self, updater: Updater) -> Rule:
        """Return a rule whose settings are an updater's, to take over the present weights."""
        return updater._rule(self.shapes, self.per_weight)

    def current(self) -> Rule:
        return self.with_magnitudes(super().current())

    def with_magnitudes(self, rule: Any) -> Rule:
        """Return a rule for all the weights, whose halves show what the method has chosen."""
        if rule.geometry().adapts_magnitude:
            magnitudes = self.parts.step.magnitudes(self.outputs)
            if magnitudes is not None:
                return rule._replace(level=np.ones(1), unit=magnitudes.ravel())
        return rule

    def state(self) -> dict[str, Any]:
        return self.parts._asdict() | {"gradient_norm": self.gradient_norm, "seen": self.seen}
