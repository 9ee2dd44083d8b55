"""Exponentiated gradient with a fixed total weight."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import bind, method
from egd._state import records
from egd._storage.registry import register
from egd._sums import add_exactly
from egd._updaters.base import BuiltIn
from egd._updaters.rule import LEAST_SLOPE, LIMIT, Geometry, Rule, Span, logarithm, refuse_negative
from egd._updaters.step_size import StepSize
from egd._updaters.table import Shapes


class _State(NamedTuple):
    cells: np.ndarray  # for each weight: log, upper = exp(log - shift), lower = exp(-log - shift)
    sums: np.ndarray  # for each row: their mass, its mass_error and peak, shift, share = 1/sum
    row_of: np.ndarray
    bounds: np.ndarray  # where each row starts
    total: float
    signed: bool


class NormalizedRule(_State, Rule):
    """Log-weights with a running sum for each row, so that a sparse step touches no others."""

    __slots__ = ()
    saved = ("cells", "sums")

    @method
    def value(self, i: int) -> float:
        return self.normalized(i, self.cells[at(i)].upper - self.cells[at(i)].lower)

    @method
    def slope(self, i: int) -> float:
        mass = self.cells[at(i)].upper + self.cells[at(i)].lower
        return max(self.normalized(i, mass), LEAST_SLOPE)

    @method
    def row_at(self, i: int) -> Any:
        return np.int64(self.row_of[at(i)])

    @method
    def normalized(self, i: int, mass: float) -> float:
        return mass * self.sums[at(self.row_at(i))].share * self.total

    @method
    def prefetch(self, i: int) -> None:
        prefetch(self.cells, i)
        prefetch(self.row_of, i)

    @method
    def tally(self, i: int, row: int, sign: float) -> None:
        """Add a weight's mass to its row's sum, or take it out."""
        mass = sign * (self.cells[i].upper + self.cells[i].lower)
        sums = self.sums[row]
        sums.mass, sums.mass_error = add_exactly(sums.mass, sums.mass_error, mass)

    @method
    def exponentiate(self, i: int, row: int) -> None:
        log, shift = self.cells[i].log, self.sums[row].shift
        self.cells[i].upper = np.exp(log - shift)
        self.cells[i].lower = np.exp(-log - shift) if self.signed else 0.0
        self.tally(i, row, 1.0)

    @method
    def refresh(self, row: int) -> None:
        """Sum a row afresh, shifted so that its largest exponential is 1."""
        start, stop = self.bounds[row], self.bounds[row + 1]
        largest = -np.inf
        for i in range(start, stop):
            largest = max(largest, abs(self.cells[i].log) if self.signed else self.cells[i].log)
        sums = self.sums[row]
        sums.mass = sums.mass_error = 0.0
        sums.shift = largest if self.signed else 0.0
        for i in range(start, stop):
            if not self.signed:  # only differences count, and small logs keep more digits
                self.cells[i].log -= largest
            self.exponentiate(i, row)
        sums.peak = sums.mass
        sums.share = 1.0 / sums.mass

    @method
    def apply(self, theta: np.ndarray, undo: np.ndarray) -> bool:
        for i in range(len(theta)):
            if not abs(self.cells[i].log + theta[i]) < LIMIT:
                return False
        for i in range(len(theta)):
            self.cells[i].log += theta[i]
        for row in range(len(self.sums)):
            self.refresh(row)
        return True

    @method
    def apply_at(self, indices: np.ndarray, theta: np.ndarray, undo: np.ndarray) -> bool:
        for k in range(len(theta)):
            if not abs(self.cells[indices[k]].log + theta[k]) < LIMIT:
                return False
        for k in range(len(theta)):
            i = indices[k]
            row = self.row_at(i)
            self.tally(i, row, -1.0)
            self.cells[i].log += theta[k]
            self.exponentiate(i, row)
        for k in range(len(theta)):
            row = self.row_at(indices[k])
            sums = self.sums[row]
            # The sum has 32 digits, so it may fall far below its peak before they run short.
            if 1e-12 * sums.peak < sums.mass < 1e100:
                sums.peak = max(sums.peak, sums.mass)
                sums.share = 1.0 / sums.mass
            else:
                self.refresh(row)
        return True

    def geometry(self) -> Geometry:
        return Geometry(total=self.total, simplex=not self.signed)

    def halves(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        share = self.sums["share"][self.row_of[span]]
        upper, lower = self.cells["upper"][span], self.cells["lower"][span]
        return upper * share * self.total, lower * share * self.total

    def admit(self, value: np.ndarray) -> None:
        if not self.signed:
            refuse_negative(value)
        used = np.abs(value.reshape(-1, value.shape[-1]) / self.total).sum(axis=1)
        misfit = used - 1 > 1e-12 if self.signed else np.abs(used - 1) > 1e-6
        if misfit.any():
            wanted = "at most" if self.signed else "exactly"
            raise ValueError(
                f"value does not fit in total={self.total}: its sizes must sum to {wanted} that "
                f"along the last axis, got {used[misfit][0] * self.total}"
            )

    def assign(self, span: slice, value: np.ndarray) -> None:
        shares = value.reshape(-1, value.shape[-1]) / self.total
        self.cells["log"][span] = (
            _signed_logs(shares) if self.signed else logarithm(shares)
        ).ravel()
        first, last = int(self.row_of[span.start]), int(self.row_of[span.stop - 1])
        bind(_refresh_rows, self, 0, 0)(self, first, last + 1)


def _refresh_rows(rule: NormalizedRule, start: int, stop: int) -> None:
    for row in range(start, stop):
        rule.refresh(row)


def _signed_logs(shares: np.ndarray) -> np.ndarray:
    """Find each row's common ``2m`` with ``sum(w+ + w-) == 1``, by Newton's method from above."""
    twice_m = np.full((len(shares), 1), 1 / shares.shape[1])
    for _ in range(100):
        mass = np.hypot(shares, twice_m)
        excess = mass.sum(axis=1, keepdims=True) - 1
        if (excess < 1e-15).all():
            break
        step = excess / (twice_m / mass).sum(axis=1, keepdims=True)
        twice_m = np.clip(twice_m - step, twice_m / 16, twice_m)
    return np.arcsinh(shares / twice_m)


@register
@dataclass(frozen=True)
class EGNormalized(BuiltIn):
    r"""Exponentiated gradient that rescales the weights to a fixed total after each step.

    .. math:: w^\pm \leftarrow w^\pm e^{\mp a g} \, \frac{\text{total}}
              {\sum (w^+ e^{-a g} + w^- e^{a g})}

    The sum runs along the last axis, the intercept included, so each action, class or unit has
    a total of its own. The weights start equal.

    Parameters
    ----------
    step_size : float, Relative, "auto" or "adagrad"
        The step size :math:`a`. A number gives the textbook rule.
    total : float, optional
        A bound on the sum of the weights' sizes. It is required if ``signed``, and 1 otherwise.
    signed : bool
        If false, keep only :math:`w^+`. That is the simplex update: Hedge, or the EG portfolio.

    Examples
    --------
    >>> import egd
    >>> hedge = egd.EGNormalized(1.0, signed=False)
    >>> weights = hedge.init(3)
    >>> hedge.step(weights, [0.0, 1.0, 1.0])
    >>> weights.value.round(3)
    array([0.576, 0.212, 0.212])
    """

    step_size: StepSize = "auto"
    total: float | None = field(default=None, kw_only=True)
    signed: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "signed", _checks.flag(self.signed, "signed"))
        if self.total is None and self.signed:
            raise ValueError(
                "a signed EGNormalized needs total, a bound on the sum of the weights' sizes"
            )
        total = 1.0 if self.total is None else _checks.positive(self.total, "total")
        object.__setattr__(self, "total", total)

    def _rule(self, shapes: Shapes, per_weight: bool) -> Rule:
        assert self.total is not None
        lengths = np.concatenate([np.full(s[:-1], s[-1]).ravel() for s in shapes])
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        cells = records(bounds[-1], log=0, upper=1, lower=self.signed)
        sums = records(len(lengths), mass=0, mass_error=0, peak=0, shift=0, share=0)
        sums["mass"] = sums["peak"] = lengths * (1 + self.signed)
        sums["share"] = 1 / sums["mass"]
        row_of = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return NormalizedRule(cells, sums, row_of, bounds, self.total, self.signed)
