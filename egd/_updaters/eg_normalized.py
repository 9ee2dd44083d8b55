"""Exponentiated gradient with a fixed total weight."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import bind, method
from egd._sums import add_exactly
from egd._updaters.base import BuiltIn
from egd._updaters.rule import LEAST_SLOPE, LIMIT, Geometry, Rule, logarithm, refuse_negative
from egd._updaters.step_size import StepSize
from egd._updaters.table import Shapes

_LOG, _UPPER, _LOWER = range(3)
_SUM, _SUM_ERROR, _PEAK, _SHIFT, _SHARE = range(5)


class _State(NamedTuple):
    cells: np.ndarray  # for each weight: its log, exp(log - shift) and exp(-log - shift)
    sums: np.ndarray  # for each row: the exponentials' sum, its error and peak; shift; 1/sum
    row_of: np.ndarray
    bounds: np.ndarray  # where each row starts
    total: float
    signed: bool


class NormalizedRule(_State, Rule):
    """Log-weights with a running sum for each row, so that a sparse step touches no others."""

    __slots__ = ()
    derived = ("row_of", "bounds")

    @method
    def value(self, i: int) -> float:
        return self.normalized(i, self.cells[at(i), _UPPER] - self.cells[at(i), _LOWER])

    @method
    def slope(self, i: int) -> float:
        mass = self.cells[at(i), _UPPER] + self.cells[at(i), _LOWER]
        return max(self.normalized(i, mass), LEAST_SLOPE)

    @method
    def row_at(self, i: int) -> Any:
        return np.int64(self.row_of[at(i)])

    @method
    def normalized(self, i: int, mass: float) -> float:
        return mass * self.sums[at(self.row_at(i)), _SHARE] * self.total

    @method
    def fixed_total(self) -> float:
        return self.total

    @method
    def is_simplex(self) -> bool:
        return not self.signed

    @method
    def prefetch(self, i: int) -> None:
        prefetch(self.cells, 3 * i)
        prefetch(self.row_of, i)

    @method
    def tally(self, i: int, row: int, sign: float) -> None:
        """Add a weight's mass to its row's sum, or take it out."""
        mass = sign * (self.cells[i, _UPPER] + self.cells[i, _LOWER])
        sums = self.sums[row]
        sums[_SUM], sums[_SUM_ERROR] = add_exactly(sums[_SUM], sums[_SUM_ERROR], mass)

    @method
    def exponentiate(self, i: int, row: int) -> None:
        log, shift = self.cells[i, _LOG], self.sums[row, _SHIFT]
        self.cells[i, _UPPER] = np.exp(log - shift)
        self.cells[i, _LOWER] = np.exp(-log - shift) if self.signed else 0.0
        self.tally(i, row, 1.0)

    @method
    def refresh(self, row: int) -> None:
        """Sum a row afresh, shifted so that its largest exponential is 1."""
        start, stop = self.bounds[row], self.bounds[row + 1]
        largest = -np.inf
        for i in range(start, stop):
            largest = max(largest, abs(self.cells[i, _LOG]) if self.signed else self.cells[i, _LOG])
        sums = self.sums[row]
        sums[_SUM] = sums[_SUM_ERROR] = 0.0
        sums[_SHIFT] = largest if self.signed else 0.0
        for i in range(start, stop):
            if not self.signed:  # only differences count, and small logs keep more digits
                self.cells[i, _LOG] -= largest
            self.exponentiate(i, row)
        sums[_PEAK] = sums[_SUM]
        sums[_SHARE] = 1.0 / sums[_SUM]

    @method
    def apply(self, theta: np.ndarray, undo: np.ndarray) -> bool:
        for i in range(len(theta)):
            if not abs(self.cells[i, _LOG] + theta[i]) < LIMIT:
                return False
        for i in range(len(theta)):
            self.cells[i, _LOG] += theta[i]
        for row in range(len(self.sums)):
            self.refresh(row)
        return True

    @method
    def apply_at(self, indices: np.ndarray, theta: np.ndarray, undo: np.ndarray) -> bool:
        for k in range(len(theta)):
            if not abs(self.cells[indices[k], _LOG] + theta[k]) < LIMIT:
                return False
        for k in range(len(theta)):
            i = indices[k]
            row = self.row_at(i)
            self.tally(i, row, -1.0)
            self.cells[i, _LOG] += theta[k]
            self.exponentiate(i, row)
        for k in range(len(theta)):
            row = self.row_at(indices[k])
            sums = self.sums[row]
            # The sum has 32 digits, so it may fall far below its peak before they run short.
            if 1e-12 * sums[_PEAK] < sums[_SUM] < 1e100:
                sums[_PEAK] = max(sums[_PEAK], sums[_SUM])
                sums[_SHARE] = 1.0 / sums[_SUM]
            else:
                self.refresh(row)
        return True

    def geometry(self) -> Geometry:
        return Geometry(total=self.total, simplex=not self.signed)

    def halves(self, span: slice) -> tuple[np.ndarray, np.ndarray]:
        share = self.sums[self.row_of[span], _SHARE]
        upper, lower = self.cells[span, _UPPER], self.cells[span, _LOWER]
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
        self.cells[span, _LOG] = (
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


@dataclass(frozen=True)
class EGNormalized(BuiltIn):
    r"""Exponentiated gradient that rescales the weights to a fixed total after each step.

    .. math:: w^\pm \leftarrow w^\pm e^{\mp a g} \, \frac{\text{total}}
              {\sum (w^+ e^{-a g} + w^- e^{a g})}

    The sum runs along the last axis, the intercept included, so each action, class or unit has
    a total of its own. The weights start equal.

    Parameters
    ----------
    step_size : float, Relative or "auto"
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
        cells = np.zeros((bounds[-1], 3))
        cells[:, _UPPER], cells[:, _LOWER] = 1.0, float(self.signed)
        sums = np.zeros((len(lengths), 5))
        sums[:, _SUM] = sums[:, _PEAK] = lengths * (1 + self.signed)
        sums[:, _SHARE] = 1 / sums[:, _SUM]
        row_of = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return NormalizedRule(cells, sums, row_of, bounds, self.total, self.signed)
