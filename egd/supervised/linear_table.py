"""The table of a linear model, which can take more outputs and more columns."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from egd import _state
from egd.supervised.steps.averaged import Averaged, plain_mean
from egd.supervised.steps.base import StepMethod, Task
from egd.supervised.steps.fixed import FixedStep
from egd.supervised.steps.layouts import ByFeature, ByOutput, Layout
from egd.supervised.carrying import Carrier, columns_in_use, lengthened, longer
from egd.supervised.linear_model import LinearModel
from egd.supervised.penalty import Penalized, PenalizedStep, PenaltyState
from egd.supervised.table import ModelTable, Parts
from egd.updaters.base import Updater
from egd.updaters.elementwise import Elementwise
from egd.updaters.rule import Rule, Stage

_FIRST_SLOTS = 256
_WIDE = 2**14  # inputs, beyond which rows are taken to be sparse


class LinearTable(ModelTable):
    """To `Weights`, it has a row of ``width`` weights for each output, whatever its layout.

    ``task.layout`` gives the width, the intercept and the first number of outputs. With ``sparse``
    rows, several outputs are stored side by side. ``flat`` shows a single output as a vector, and
    ``one_target`` says that all the outputs learn from the same number.
    """

    def __init__(
        self, updater: Updater, task: Task, advice: str, sparse: bool, flat: bool, one_target: bool
    ) -> None:
        width, outputs = task.layout.width, task.layout.height
        super().__init__(updater, ((1, width),), False, task, advice)
        self.flat, self.one_target = flat, one_target
        # A rule that keeps one cell for each weight, and nothing else, can lie in any order.
        others = _state.export({"rule": self.rule}).items()
        self.movable = isinstance(self.rule, Elementwise) and all(
            array.size == 1 for name, array in others if name != "rule.cells"
        )
        self.side_by_side = self.movable and (sparse or width > _WIDE)
        self.arrange(outputs, outputs, _FIRST_SLOTS if self.side_by_side and outputs > 1 else 0)

    def arrange(self, outputs: int, height: int, n_slots: int) -> None:
        """Start afresh, with room for so many outputs and columns. No slots means all columns."""
        if not (outputs <= height and (self.movable or (height, n_slots) == (outputs, 0))):
            raise ValueError(f"a table of height {height} cannot hold these {outputs} outputs")
        parts = self._blank(height, n_slots)
        self.install(parts, outputs, same_types=False, shapes=self._shapes(outputs))

    def rearrange(self, sources: Sequence[int | None]) -> None:
        """Give each output the row of weights that ``sources`` names, or a fresh one for None."""
        old, outputs = self.parts, len(sources)
        appends = [*sources] == [*range(self.outputs), *[None] * (outputs - self.outputs)]
        if appends and outputs <= old.layout.height:
            return self.install(old, outputs, same_types=True, shapes=self._shapes(outputs))
        if self.task.coupled and old.layout.height == 1 and old.step.averages:
            with self.undoable():
                self.consolidate()  # a committee has other members for more classes
                return self._move(sources)
        self._move(sources)

    def _move(self, sources: Sequence[int | None]) -> None:
        old, outputs = self.parts, len(sources)
        height = max(outputs, old.layout.height)
        if self.movable and outputs > old.layout.height > 2:  # so that more are cheap, amortised
            height = max(outputs, 4 * math.ceil(3 * old.layout.height / 8))
        columns, n_slots = old.layout.columns(), old.layout.n_slots
        if not n_slots and self.side_by_side and outputs > 1:
            columns = columns_in_use(old, self.rule_for(self.updater))
            n_slots = 2 * len(columns) + _FIRST_SLOTS
        fresh = self._blank(height, n_slots)
        if isinstance(fresh.layout, ByFeature):
            fresh.layout.reserve(columns)
        carrier = Carrier(old.layout, fresh.layout, columns, sources, self.task.coupled)
        if self.movable:
            carrier.weights(old.rule.cells, fresh.rule.cells)  # type: ignore[attr-defined]
        else:
            fresh.rule.copy_rows(old.rule, self.outputs, sources)
        others = "step", "loss", "average", "penalty"
        parts = fresh._replace(
            **{n: carrier.part(getattr(old, n), getattr(fresh, n)) for n in others}
        )
        same_types = type(old.layout) is type(parts.layout) and old.layout.height > 1
        self.install(parts, outputs, same_types, shapes=self._shapes(outputs))

    def check_outputs(self, outputs: int) -> None:
        """Raise if the table could not take so many outputs."""
        layout = self.parts.layout
        columns = layout.n_slots or (_FIRST_SLOTS if self.side_by_side else layout.width)
        self.check_size(outputs * columns)

    def grow(self) -> bool:
        layout, targets = self.parts.layout, self.kernels.contents.targets
        if isinstance(layout, ByFeature) and layout.used[0] == layout.n_slots <= layout.width:
            self._add_slots(layout, min(2 * layout.n_slots, layout.width + 1))
            self.kernels.contents.targets[:] = targets
            return True
        return False

    def reserve(self, columns: np.ndarray) -> None:
        """Give these distinct columns weights of their own."""
        layout = self.parts.layout
        if isinstance(layout, ByFeature):
            needed = int(layout.used[0] + np.count_nonzero(layout.slots[columns] == 0))
            (self._add_slots(layout, needed) if needed > layout.n_slots else layout).reserve(
                columns
            )

    def _add_slots(self, layout: ByFeature, n_slots: int) -> ByFeature:
        size, rule = layout.height * n_slots, self.parts.rule
        assert isinstance(rule, Elementwise)
        self.check_memory(self.parts, size)
        layout = layout._replace(features=np.pad(layout.features, (0, n_slots - layout.n_slots)))
        rule = rule._replace(cells=longer(rule.cells, size))  # type: ignore[attr-defined]
        parts = Parts(layout, rule, *(lengthened(part, size) for part in self.parts[2:]))
        self.install(parts, self.outputs, same_types=True)
        return layout

    def _shapes(self, outputs: int) -> tuple[tuple[int, ...]]:
        width = self.task.layout.width
        return ((width,) if self.flat and outputs == 1 else (outputs, width),)

    def _blank(self, height: int, n_slots: int) -> Parts:
        width, intercept = self.task.layout[:2]
        n_slots = min(n_slots, width + 1)
        size = height * (n_slots or width)
        self.check_size(size)
        layout: Layout = ByOutput(width, intercept, height)
        if n_slots:
            layout = ByFeature.of(width, intercept, height, n_slots)
        rule: Any = self.rule_for(self.updater, height)
        if self.movable:
            cells = _state.aligned_zeros(size)
            if rule.cells[0]:
                cells[:] = rule.cells[0]
            rule = rule._replace(cells=cells)
        parts = self.fresh_parts(self.updater, rule, layout)
        self.check_memory(parts, size)
        return parts

    def rule_for(self, updater: Updater, height: int = 0) -> Rule:
        return updater._rule(self._shapes(1 if self.movable else height or self.outputs), False)

    def fresh_parts(self, updater: Updater, rule: Rule, layout: Layout) -> Parts:
        parts, task = super().fresh_parts(updater, rule, layout), self.task._replace(layout=layout)
        average = plain_mean(rule, task) if task.average and not parts.step.averages else None
        penalty = PenaltyState.of(layout) if task.l1 or task.l2 else None
        return parts._replace(average=average, penalty=penalty)

    def publisher(self, parts: Parts) -> StepMethod:
        """Return the method that the scores come from."""
        if parts.average is None:
            return parts.step
        return Averaged.around(parts.step, parts.average, parts.layout.height)

    def assemble(self, parts: Parts, outputs: int, stage: Callable[[int], Stage]) -> LinearModel:
        rule: Any = parts.rule
        step: Any = self.publisher(parts)
        layout, task = parts.layout, self.task
        room = step.room(layout.height, self.widest)
        if parts.penalty is not None:
            step_size = parts.step.step_size if isinstance(parts.step, FixedStep) else -1.0
            rule = Penalized(rule, step, parts.penalty, layout, task.l1, task.l2, step_size)
            step = PenalizedStep(step, np.empty(outputs * self.widest))
        predicted = max(outputs, 2 * task.coupled)
        sizes = 1 if self.one_target else outputs, predicted, predicted, *[outputs] * 3
        state = rule, step, stage(room), layout, parts.loss, self.seen
        return LinearModel(*state, *map(np.zeros, sizes))

    def switch(self, updater: Updater, per_weight: bool = False) -> None:
        with self.undoable():
            if self._publishes():
                self.consolidate()
            super().switch(updater)
            self._adopt(self.parts.layout.positions(self.outputs, self.parts.layout.columns()))

    def consolidate(self) -> None:
        """Make the published weights the rule's own."""
        columns = self.parts.layout.columns()
        self.write(self.read(columns), columns)

    def read(self, columns: np.ndarray, published: bool = True) -> np.ndarray:
        """Return some columns' weights, published or the rule's own, with a row for each output."""
        positions = self.parts.layout.positions(self.outputs, columns)
        rule = self.rule if self.debts is None else self.debts.paid_copy(self.rule)
        values = rule.values(positions)
        return self.publisher(self.parts).published(values, positions) if published else values

    def write(self, values: np.ndarray, columns: np.ndarray) -> None:
        """Set the weights and all behind them. ``columns`` has all that have weights already."""
        self.reserve(columns)
        positions = self.parts.layout.positions(self.outputs, columns)
        span: Any = positions.ravel() if self.movable else slice(0, values.size)
        self.settled().assign(span, values)
        self._adopt(positions)

    def _adopt(self, positions: np.ndarray) -> None:
        self.publisher(self.parts).adopt(self.rule.values(positions), positions)

    def _publishes(self) -> bool:
        return self.parts.average is not None or self.parts.step.averages

    def _is_plain(self) -> bool:
        """Say whether the rule holds the published weights, and no others, in the public order."""
        layout = self.parts.layout
        return not (self._publishes() or layout.n_slots or layout.height > self.outputs)

    def _start(self) -> float:
        """Return the weight of a column that has no slot."""
        return float(self.rule.values(slice(1))[0]) if self.parts.layout.n_slots else 0.0

    def values(self, layer: int) -> np.ndarray:
        columns = self.parts.layout.columns()
        values = self.read(columns)
        if self.parts.layout.n_slots:
            values, own = np.zeros((self.outputs, self.task.layout.width)), values
            if self._start():
                values[:] = self._start()
            values[:, columns] = own
        return values.ravel()

    def current(self) -> Rule:
        if self._is_plain():
            return super().current()
        rule, values = self.updater._rule(self.shapes, False), self.values(0)
        rule.assign(slice(0, len(values)), values.reshape(self.outputs, -1))
        return self.with_magnitudes(rule)

    def assign(self, layer: int, value: np.ndarray) -> None:
        self.rule.admit(value)
        values, columns = value.reshape(self.outputs, -1), self.parts.layout.columns()
        if self.parts.layout.n_slots:
            columns = np.union1d(columns, np.flatnonzero((values != self._start()).any(axis=0)))
        with self.undoable():
            self.write(values[:, columns], columns)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Rule]:
        if self._is_plain():
            yield self.with_magnitudes(self.settled())
        else:
            yield (rule := self.current())
            self.assign(0, rule.values(slice(None)).reshape(self.outputs, -1))

    def state(self) -> dict[str, Any]:
        layout = self.parts.layout
        return super().state() | {"room": np.array([layout.height, layout.n_slots], np.int64)}
