"""Gradient descent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import method
from egd._state import aligned_zeros
from egd._storage.registry import register
from egd._updaters.base import BuiltIn
from egd._updaters.elementwise import Elementwise
from egd._updaters.rule import LIMIT, Geometry, Rule, Span, shrunk_linearly, split
from egd._updaters.step_size import StepSize
from egd._updaters.table import Shapes, size_of


class _State(NamedTuple):
    cells: np.ndarray  # the weights


class GDRule(_State, Elementwise):
    __slots__ = ()

    @method
    def exact_step(self, i: int, cell: float, theta: float) -> float:
        return cell + theta

    @method
    def slope(self, i: int) -> float:
        return 1.0

    @method
    def overwrite(self, i: int, value: float) -> None:
        self.cells[at(i)] = value

    @method
    def shrunk(self, i: int, l1: float, l2: float) -> float:
        return shrunk_linearly(self.value(i), l1, l2)

    @method
    def can_defer(self, peak: float, budget: float) -> bool:
        return peak + budget < LIMIT

    def geometry(self) -> Geometry:
        return Geometry(multiplies=False, free=True)

    def halves(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        return split(self.cells[span])

    def assign(self, span: Span, value: np.ndarray) -> None:
        self.cells[span] = value.ravel()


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

    def _rule(self, shapes: Shapes, per_weight: bool) -> Rule:
        return GDRule(aligned_zeros(size_of(shapes)))
