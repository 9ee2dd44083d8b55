"""Where eligibility traces are kept. A store holds numbers; the equations are the critic's."""

from typing import Any, Protocol

import numpy as np

from egd.features.rows import SparseRow
from egd.rl.steps.base import TraceView
from egd.updaters.rule import Stage
from egd.updaters.table import Debts


class Traces(TraceView, Debts, Protocol):
    """A store for one or more predictions. ``rule`` is of whichever kind the store needs."""

    def touch(
        self, rule: Any, row: SparseRow, start: int, now: np.ndarray, values: np.ndarray
    ) -> None:
        """Decay the traces, bring the active weights up to date, and add their ``values``."""

    def set_trace(self, i: int, p: int, trace: float) -> None:
        """Set the trace of a weight that was just touched."""

    def push(self, rule: Any, stage: Stage, now: np.ndarray) -> bool:
        """Step each weight by ``step`` times its trace. On overflow, step none and say so."""

    def prefetch(self, rule: Any, near: SparseRow, far: SparseRow) -> None:
        """Hint that two rows come next."""

    def largest(self, p: int) -> float:
        """Return a bound on a prediction's traces. It is not compiled."""
