"""The settings of the three built-in rules. Their equations are in the files named after them."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from egd import _checks
from egd._checks import LIMIT
from egd.storage.registry import register
from egd.updaters.base import Updater
from egd.updaters.rule import ADDITIVE, NORMALIZED, SIGNED, SIMPLEX, UNSIGNED, Rule
from egd.updaters.shapes import Shapes
from egd.updaters.step_size import StepSize, checked_step_size


class BuiltIn(Updater):
    """An updater that is a frozen dataclass of settings, with a compiled rule."""

    step_size: StepSize

    def __post_init__(self) -> None:
        if type(self).update is not Updater.update:
            raise TypeError("a compiled rule never calls update: subclass egd.Updater instead")
        object.__setattr__(self, "step_size", checked_step_size(self.step_size))

    def _step_size(self) -> StepSize:
        return self.step_size

    def _with_step_size(self, step_size: StepSize) -> Self:
        return dataclasses.replace(self, step_size=step_size)  # type: ignore[type-var]

    def _same_rule(self, other: Updater) -> bool:
        ignored = {"step_size": None}
        return super()._same_rule(other) and vars(self) | ignored == vars(other) | ignored


@register
@dataclass(frozen=True)
class GD(BuiltIn):
    r"""Gradient descent, which starts at zero and adds to each weight.

    .. math:: w \leftarrow w - a g

    Parameters
    ----------
    step_size : float, Relative, "auto" or "adagrad"
        The step size :math:`a`. A number gives the textbook rule. The names are as for `EG`.

    Examples
    --------
    >>> import egd
    >>> updater = egd.GD(0.1)
    >>> weights = updater.init(2)
    >>> updater.step(weights, [1.0, -2.0])
    >>> weights.value
    array([-0.1,  0.2])
    """

    step_size: StepSize = "auto"

    def _rule(self, shapes: Shapes, per_weight: bool = False) -> Rule:
        return Rule.of(ADDITIVE, shapes)


@register
@dataclass(frozen=True)
class EG(BuiltIn):
    r"""Exponentiated gradient, which multiplies a positive and a negative half of each weight.

    .. math:: w^+ \leftarrow w^+ e^{-a g}, \quad w^- \leftarrow w^- e^{a g}, \quad w = w^+ - w^-

    Parameters
    ----------
    step_size : float, Relative, "auto" or "adagrad"
        The step size :math:`a`. A number gives the textbook rule. In a supervised learner,
        ``"auto"`` blends several methods, and ``"adagrad"`` is the quickest of them alone.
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

    def _rule(self, shapes: Shapes, per_weight: bool = False) -> Rule:
        starts = [1 / s[-1] if self.magnitude == "auto" else self.magnitude for s in shapes]
        sizes = [math.prod(shape) for shape in shapes]
        rule = Rule.of(SIGNED if self.signed else UNSIGNED, shapes)
        if not self.signed:
            rule.cells[:] = np.repeat(np.log(starts), sizes)
            return rule
        several = per_weight or len(shapes) > 1
        return rule._replace(magnitudes=np.repeat(starts, sizes) if several else np.array(starts))

    @property
    def _adapts_magnitude(self) -> bool:
        return self.signed and isinstance(self.magnitude, str) and self._adapts

    def _advice(self) -> str:
        return "lower step_size or magnitude, scale the data down, or use step_size='auto'"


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

    def _rule(self, shapes: Shapes, per_weight: bool = False) -> Rule:
        assert self.total is not None
        return Rule.of(NORMALIZED if self.signed else SIMPLEX, shapes, self.total)
