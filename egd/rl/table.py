"""Weights that may owe steps to their traces."""

import contextlib
from collections.abc import Iterator

from egd import _checks, _state
from egd.rl.traces.shared import SharedTraces
from egd.rl.traces.single import Traces
from egd.updaters.base import Updater
from egd.updaters.rule import UNSIGNED, Rule
from egd.updaters.shapes import Shapes
from egd.updaters.weight_table import WeightTable


class LazyTable(WeightTable):
    """A table with traces for ``count`` predictions.

    With ``side_by_side``, and a rule whose steps add, a feature's weights for all the predictions
    lie together, so that loops over them vectorise.
    """

    traces: Traces | SharedTraces

    def __init__(
        self,
        updater: Updater,
        shapes: Shapes,
        count: int = 1,
        side_by_side: bool = False,
        advice: str = _checks.FEWER_FEATURES,
    ) -> None:
        super().__init__(updater, shapes, count > 1 and updater._adapts, advice=advice)
        self.count = count
        if side_by_side and self.rule.kind <= UNSIGNED:
            self.order = "F"  # every weight starts alike, so none has to move
            self.traces = SharedTraces.of(count, shapes[0][-1])
        else:
            self.traces = Traces.of(len(self.rule.cells), count)

    def current(self) -> Rule:
        rule = self.rule._replace(cells=self.rule.cells.copy())
        self.traces.copy().pay(rule)
        return rule

    @contextlib.contextmanager
    def editing(self) -> Iterator[Rule]:
        self.traces.pay(self.rule)
        yield self.rule

    def parts(self) -> _state.Parts:
        return {**super().parts(), "traces": self.traces}

    def switch(self, updater: Updater) -> None:
        """Go on under another kind of step size, from the magnitude that it starts with."""
        magnitudes = updater._rule(self.shapes, self.count > 1 and updater._adapts).magnitudes
        with self.editing() as rule:
            self.updater, self.rule = updater, rule._replace(magnitudes=magnitudes)
