"""The storage behind `Weights`: one flat rule for all of a learner's layers."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from egd import _checks, _state
from egd._errors import DivergenceError
from egd._jit import bind
from egd._types import Floats, Integers
from egd.storage import archive, old_pickles
from egd.storage.pickles import Packed
from egd.updaters import eg_normalized, kernels
from egd.updaters.bare_step import BareAuto
from egd.updaters.rule import NORMALIZED, SIMPLEX, UNSIGNED, Rule
from egd.updaters.shapes import Shapes, size_of, spans_of

if TYPE_CHECKING:
    from egd.updaters.base import Updater

_BYTES_A_WEIGHT = 32  # with the least that a learner keeps beside it


class WeightTable:
    """A rule, its updater and its layout.

    A learner that puts steps off, or keeps its weights in another form, overrides `current` and
    `editing`. It holds ``lock`` around every kernel: they have no bounds checks, so two at once
    could corrupt memory.
    """

    def __init__(
        self,
        updater: "Updater",
        shapes: Shapes,
        per_weight: bool = False,
        order: Literal["C", "F"] = "C",
        advice: str = _checks.FEWER_FEATURES,
    ) -> None:
        _checks.fits_in_memory(size_of(shapes), _BYTES_A_WEIGHT, "the table of weights", advice)
        self.updater = updater
        self.shapes = shapes
        self.order = order  # "F" lays out the one layer of a rule without a total by columns
        self.rule = updater._rule(shapes, per_weight)
        self.bare = BareAuto(size_of(shapes))
        self.lock = threading.RLock()

    def current(self) -> Rule:
        """Return an up-to-date rule for all the weights, to read from. Nothing changes."""
        return self.rule

    @contextlib.contextmanager
    def editing(self) -> Iterator[Rule]:
        """Yield a rule for all the weights, whose changes count if the block ends well."""
        yield self.rule

    def parts(self) -> _state.Parts:
        return {"rule": self.rule, "bare": self.bare}

    def assign(self, layer: int, value: Floats) -> None:
        """Set the weights of one layer."""
        span, cells = spans_of(self.shapes)[layer], _cells_for(self.rule, value)
        with self.editing() as rule:
            rule.cells[span] = cells.ravel(self.order)
            for first in range(span.start, span.stop if rule.total else 0, value.shape[-1]):
                bind(eg_normalized.refresh, rule, first)(rule, first)

    def step(self, updater: "Updater", gradient: Floats, indices: Integers) -> None:
        """Take one step of an updater that differs from the table's in its step size at most."""
        step_size, multiplies = updater._step_size(), self.rule.multiplies
        if not isinstance(step_size, float) and not gradient.any():
            return
        with self.lock, np.errstate(all="ignore"):
            if isinstance(step_size, float):
                theta = -step_size * gradient
            else:
                theta = self.bare.theta(gradient, multiplies)
            with self.editing() as rule, _following(rule, updater):
                arguments = rule, indices, theta, np.empty_like(theta)
                if not bind(kernels.step_at, *arguments)(*arguments):
                    raise self.diverged()
            if not isinstance(step_size, float):
                self.bare.record(gradient, indices, multiplies)

    def retune(self, updater: "Updater") -> None:
        """Take on an updater that differs only in its step size."""
        self.updater = updater
        if self.rule.own:
            self.rule.own.updater = updater

    def diverged(self, where: str = "") -> DivergenceError:
        return DivergenceError(f"the step{where} would overflow: {self.updater._advice()}")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the weights alone, as a plain table, whatever a learner keeps behind them."""
        with self.lock:
            rule = self.current()
            arrays = Packed(_state.snapshot({"rule": rule, "bare": self.bare}))
        layout = self.updater, self.shapes, len(rule.magnitudes) > 1, self.order
        return object.__new__, (WeightTable,), (*layout, arrays, archive.VERSION)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *layout, arrays = old_pickles.table(state)
        WeightTable.__init__(self, *layout)
        _state.restore(self.parts(), arrays)


@contextlib.contextmanager
def _following(rule: Rule, updater: "Updater") -> Iterator[None]:
    """Let a user's rule take its steps from another updater for a while."""
    if rule.own is None:
        yield
        return
    usual, rule.own.updater = rule.own.updater, updater
    try:
        yield
    finally:
        rule.own.updater = usual


def _cells_for(rule: Rule, value: Floats) -> Floats:
    """Return the cells that stand for one layer's weights, or raise if the rule has none."""
    unsigned = rule.kind in (UNSIGNED, SIMPLEX)
    if unsigned and (value < 0).any():
        raise ValueError(f"value must not be negative with signed=False, got {value.min()}")
    if rule.total:
        value = value / rule.total
        used = np.abs(value).sum(axis=-1, keepdims=True)
        misfit = np.abs(used - 1) > 1e-6 if unsigned else used - 1 > 1e-12
        if misfit.any():
            raise ValueError(
                f"value does not fit in total={rule.total}: its sizes must sum to "
                f"{'exactly' if unsigned else 'at most'} that along the last axis, "
                f"got {used[misfit][0] * rule.total}"
            )
    if rule.kind == NORMALIZED:
        return eg_normalized.signed_logs(value.reshape(-1, value.shape[-1]))
    # Zero becomes tiny, so that it can grow again.
    return np.log(np.maximum(value, np.finfo(np.float64).tiny)) if unsigned else value
