"""The storage behind `Weights`: one flat rule for all of a learner's layers."""

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np

from egd import _checks, _state
from egd._errors import DivergenceError
from egd._storage import archive, old_pickles
from egd._storage.pickles import Packed
from egd._updaters.rule import Rule

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
BYTES_A_WEIGHT = 32


def size_of(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes)


def spans_of(shapes: Shapes) -> list[slice]:
    ends = [0, *itertools.accumulate(math.prod(shape) for shape in shapes)]
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


class Debts(Protocol):
    """Steps that a learner has taken, but not yet applied to the rule."""

    def paid_copy(self, rule: Rule) -> Rule:
        """Return a rule with the steps applied, changing nothing."""

    def pay(self, rule: Rule) -> None:
        """Apply the steps, because the weights are about to be changed from outside."""


class Table:
    """A rule, its updater and its layout.

    ``lock`` is held around every kernel that uses the rule: kernels have no bounds checks, so two
    at once could corrupt memory. ``per_weight`` asks for a magnitude for each weight.
    """

    def __init__(
        self,
        updater: Any,
        shapes: Shapes,
        per_weight: bool = False,
        advice: str = "use a smaller shape",
    ) -> None:
        _checks.fits_in_memory(size_of(shapes), BYTES_A_WEIGHT, "the table of weights", advice)
        self.updater = updater
        self.shapes = shapes
        self.per_weight = per_weight
        self.rule: Rule = updater._rule(shapes, per_weight)
        self.order: Any = "C"  # "F" lays out the one layer of an elementwise rule by columns
        self.debts: Debts | None = None
        self.gradient_norm = np.zeros(1)  # of all gradients so far, for a bare "auto" step
        self.lock = threading.RLock()

    def current(self) -> Rule:
        """Return an up-to-date rule to read from."""
        return self.rule if self.debts is None else self.debts.paid_copy(self.rule)

    def settled(self) -> Rule:
        """Return the rule, up to date and ready to be written to."""
        if self.debts is not None:
            self.debts.pay(self.rule)
        return self.rule

    def values(self, layer: int) -> np.ndarray:
        """Return a layer's weights, in the order in which they lie."""
        # Not `Rule.values`: users get `positive - negative`, to the last bit.
        return np.subtract(*self.current().halves(spans_of(self.shapes)[layer]))

    def assign(self, layer: int, value: np.ndarray) -> None:
        self.rule.admit(value)  # before any pending step is applied
        self.settled().assign(spans_of(self.shapes)[layer], value.T if self.order == "F" else value)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Rule]:
        """Yield a rule for all the weights, whose changes count if the block ends well."""
        yield self.settled()

    def retune(self, updater: Any) -> None:
        """Take on an updater that differs only in its step size."""
        self.updater = updater
        self.rule.follow(updater)

    def switch(self, updater: Any, per_weight: bool) -> None:
        """Carry the weights over to an updater that differs in its kind of step size."""
        old: Any = self.settled()
        new = updater._rule(self.shapes, per_weight)
        weights = {name: getattr(old, name) for name in ("cells", "sums") if hasattr(old, name)}
        self.updater, self.per_weight, self.rule = updater, per_weight, new._replace(**weights)

    def diverged(self, where: str = "") -> DivergenceError:
        return DivergenceError(f"the step{where} would overflow: {self.updater._advice()}")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the weights alone, as a plain table, whatever a learner keeps behind them."""
        with self.lock:
            rule = self.current()
            arrays = _state.snapshot({"rule": rule, "norm": self.gradient_norm})
        per_weight = np.ndim(getattr(rule, "unit", 1.0)) > 0
        state = self.updater, self.shapes, per_weight, self.order, Packed(arrays), archive.VERSION
        return object.__new__, (Table,), state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        state = old_pickles.table(state)
        Table.__init__(self, *state[:3])
        self.order = state[3]
        _state.restore({"rule": self.rule, "norm": self.gradient_norm}, state[-1])
