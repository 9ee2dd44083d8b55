"""Exponentiated gradient, without normalisation."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from egd import _checks
from egd._compile.intrinsics import at, fma, pick
from egd._compile.jit import kernel, method
from egd._state import aligned_zeros
from egd._storage.registry import register
from egd._updaters.base import BuiltIn
from egd._updaters.elementwise import Elementwise
from egd._updaters.rule import (
    LEAST_SLOPE,
    LIMIT,
    ROOMY,
    SAFE_NATS,
    Geometry,
    Rule,
    Span,
    logarithm,
    refuse_negative,
)
from egd._updaters.step_size import StepSize
from egd._updaters.table import Shapes, size_of

_LOG_LIMIT = math.log(LIMIT)
_SHORT_SERIES_REACH = 0.12


@kernel
def _hyperbolic(t: float, short: bool) -> tuple[float, float]:
    """Return ``cosh(t) - 1`` and ``sinh(t)``, to rounding for ``|t| <= 0.5``, or less if ``short``.

    Taylor polynomials vectorise, which a call to ``exp`` does not.
    """
    s = t * t
    even, odd = 1 / 40320, 1 / 362880
    if not short:
        even = fma(fma(fma(1 / 87178291200, s, 1 / 479001600), s, 1 / 3628800), s, even)
        odd = fma(fma(1 / 6227020800, s, 1 / 39916800), s, odd)
    even = fma(fma(fma(even, s, 1 / 720), s, 1 / 24), s, 1 / 2)
    odd = fma(fma(fma(odd, s, 1 / 5040), s, 1 / 120), s, 1 / 6)
    return even * s, fma(odd * s, t, t)


class _SignedState(NamedTuple):
    cells: np.ndarray  # w = w+ - w-
    level: np.ndarray  # one number; a weight's magnitude is level * unit
    unit: Any  # a number, or one for each weight
    adapts: bool  # whether the magnitude is the library's to choose


class SignedRule(_SignedState, Elementwise):
    """EG keeps ``w+ * w- = m*m``, so ``w`` and the magnitude ``m`` determine both halves.

    Storing ``w`` alone halves the memory traffic, lets ``m`` change without moving a weight, and
    leaves no small half that could underflow and stick at zero.
    """

    __slots__ = ()
    saved = ("cells", "level", "unit")

    @method
    def magnitude(self, i: int) -> float:
        return self.level[0] * pick(self.unit, i)

    @method
    def exact_step(self, i: int, cell: float, theta: float) -> float:
        m = self.magnitude(i)
        sign = 1.0 if cell >= 0.0 else -1.0
        larger = (np.hypot(cell, 2.0 * m) + abs(cell)) / 2.0
        root = np.exp(sign * theta / 2.0)  # applied twice, so that only the result can overflow
        return sign * (larger * root * root - m / root * (m / larger / root))

    @method
    def series_step(self, i: int, cell: float, theta: float, short: bool) -> float:
        """Return ``w*cosh(theta) + (w+ + w-)*sinh(theta)``, which is the same step."""
        m = 2.0 * self.magnitude(i)
        cosh_less_one, sinh = _hyperbolic(theta, short)
        return cell + fma(math.sqrt(fma(cell, cell, m * m)), sinh, cell * cosh_less_one)

    @method
    def short_series_applies(self, scale: float, direction: np.ndarray) -> bool:
        bound, short = _SHORT_SERIES_REACH / (abs(scale) + 1e-300), 0
        for k in range(len(direction)):
            short += abs(direction[k]) <= bound
        return short == len(direction)

    @method
    def series_applies(self, i: int, cell: float, theta: float) -> bool:
        m = 2.0 * self.magnitude(i)
        square = fma(cell, cell, m * m)
        return (theta * theta <= 0.25) & (m * m > 1e-290) & (square < np.inf)

    @method
    def slope(self, i: int) -> float:
        w, m = self.value(i), 2.0 * self.magnitude(i)
        # The bounds hold anyway, and take over where a square overflows or underflows.
        return min(max(math.sqrt(fma(w, w, m * m)), m), abs(w) + m)

    @method
    def set_magnitude(self, level: float) -> None:
        if self.adapts:
            self.level[0] = level

    @method
    def set_unit(self, i: int, unit: float) -> None:
        self.unit[at(i)] = unit

    @method
    def overwrite(self, i: int, value: float) -> None:
        self.cells[at(i)] = value

    @method
    def shrunk(self, i: int, l1: float, l2: float) -> float:
        """The larger half, as a multiple ``z`` of ``m``, has ``dz/dt = -l1*z - m*l2*(z*z - 1)``."""
        w, m = self.value(i), self.magnitude(i)
        speed = math.hypot(l1, 2.0 * m * l2)
        if speed == 0.0:
            return w
        rest = m * (2.0 * m * l2 / (l1 + speed))  # where that half would settle
        gap = (math.hypot(w, 2.0 * m) + abs(w)) / 2.0 - rest
        larger = rest + gap * math.exp(-speed) / (1.0 - l2 * gap * (math.expm1(-speed) / speed))
        return math.copysign(larger - m * (m / larger), w) if larger > m else 0.0

    @method
    def can_defer(self, peak: float, budget: float) -> bool:
        return peak + self.level[0] < ROOMY and budget < SAFE_NATS

    def geometry(self) -> Geometry:
        magnitude = 0.0 if self.adapts else float(self.magnitude(0))
        return Geometry(free=True, adapts_magnitude=self.adapts, magnitude=magnitude)

    def values(self, span: Span) -> np.ndarray:
        return self.cells[span].copy()

    def halves(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        w = self.cells[span]
        m = self.level[0] * np.broadcast_to(self.unit, self.cells.shape)[span]
        smaller = m * (m / ((np.hypot(w, 2 * m) + np.abs(w)) / 2))
        return smaller + np.maximum(w, 0), smaller + np.maximum(-w, 0)

    def assign(self, span: Span, value: np.ndarray) -> None:
        self.cells[span] = value.ravel()


class _UnsignedState(NamedTuple):
    cells: np.ndarray  # log(w+), which can come back from any depth


class UnsignedRule(_UnsignedState, Elementwise):
    __slots__ = ()

    @method
    def exact_step(self, i: int, cell: float, theta: float) -> float:
        return cell + theta

    @method
    def weight_of(self, cell: float) -> float:
        return np.exp(cell)

    @method
    def in_range(self, cell: float) -> bool:
        return (cell < _LOG_LIMIT) & (cell > -LIMIT)

    @method
    def slope(self, i: int) -> float:
        return max(self.value(i), LEAST_SLOPE)

    @method
    def overwrite(self, i: int, value: float) -> None:
        if value != self.value(i):  # the logarithm of an exponential can be off in its last digit
            self.cells[at(i)] = math.log(max(value, 1 / LIMIT))

    @method
    def can_defer(self, peak: float, budget: float) -> bool:
        return peak < ROOMY and budget < SAFE_NATS

    def halves(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        positive = np.exp(self.cells[span])
        return positive, np.zeros_like(positive)

    def admit(self, value: np.ndarray) -> None:
        refuse_negative(value)

    def assign(self, span: Span, value: np.ndarray) -> None:
        self.cells[span] = logarithm(value).ravel()


@register
@dataclass(frozen=True)
class EG(BuiltIn):
    r"""Exponentiated gradient, which multiplies a positive and a negative half of each weight.

    .. math:: w^+ \leftarrow w^+ e^{-a g}, \quad w^- \leftarrow w^- e^{a g}, \quad w = w^+ - w^-

    Parameters
    ----------
    step_size : float, Relative, "auto" or "adagrad"
        The step size :math:`a`. A number gives the textbook rule. In a supervised learner,
        ``"auto"`` is a committee of three methods, and ``"adagrad"`` the quickest of them alone.
    magnitude : float or "auto"
        Where both halves start. The smaller it is, the more EG favours a few large weights.
        ``"auto"`` adapts in a learner whose step size adapts too. Otherwise it is ``1/n``, for
        ``n`` weights along the last axis.
    signed : bool
        If false, keep only :math:`w^+`, so that weights start at ``magnitude`` and stay positive.

    References
    ----------
    Precup and Sutton (1996), Technical Report 96-70, section 2.

    Examples
    --------
    >>> import egd
    >>> updater = egd.EG(0.5, magnitude=1.0)
    >>> weights = updater.init(2)
    >>> updater.step(weights, [-2.0, 0.0])
    >>> weights.positive.round(3), weights.negative.round(3)
    (array([2.718, 1.   ]), array([0.368, 1.   ]))
    """

    step_size: StepSize = "auto"
    magnitude: float | Literal["auto"] = field(default="auto", kw_only=True)
    signed: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "signed", _checks.flag(self.signed, "signed"))
        if not isinstance(self.magnitude, str):
            _checks.positive(self.magnitude, "magnitude")
            magnitude = _checks.number(self.magnitude, "magnitude", 1 / LIMIT, LIMIT / 10)
            object.__setattr__(self, "magnitude", magnitude)
        elif self.magnitude != "auto":
            raise ValueError(f"magnitude must be a number or 'auto', got {self.magnitude!r}")

    def _rule(self, shapes: Shapes, per_weight: bool) -> Rule:
        starts = [1 / s[-1] if self.magnitude == "auto" else self.magnitude for s in shapes]
        sizes = [math.prod(shape) for shape in shapes]
        if not self.signed:
            return UnsignedRule(np.repeat(np.log(starts), sizes))
        cells = aligned_zeros(size_of(shapes))
        adapts = isinstance(self.magnitude, str) and isinstance(self.step_size, str)
        if per_weight:
            return SignedRule(cells, np.ones(1), np.repeat(starts, sizes), adapts)
        return SignedRule(cells, np.array(starts), 1.0, adapts)

    def _advice(self) -> str:
        return "lower step_size or magnitude, scale the data down, or use step_size='auto'"
