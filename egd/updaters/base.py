"""The `Updater` base class."""

import copy
from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike

from egd import _checks
from egd._types import Arrays, Floats
from egd.updaters.custom import CustomState
from egd.updaters.rule import CUSTOM, Rule
from egd.updaters.shapes import Shapes
from egd.updaters.step_size import Relative, StepSize
from egd.updaters.weight_table import WeightTable
from egd.updaters.weights import Weights


class Updater:
    """The settings of an update rule. All state lives in the `Weights` that it creates.

    To add a rule of your own, subclass this and write `update`. It then works in every learner,
    uncompiled. If it has a ``step_size`` attribute, schedules can set that too.

    Examples
    --------
    >>> import egd
    >>> import numpy as np
    >>> class SignDescent(egd.Updater):
    ...     def update(self, value, gradient, state):
    ...         return value - 0.1 * np.sign(gradient)
    >>> model = egd.LinearRegressor(2, SignDescent())
    >>> _ = model.learn([5.0, -3.0], 1.0)
    >>> model.coef
    array([ 0.1, -0.1])
    """

    def update(self, value: Floats, gradient: Floats, state: Arrays) -> ArrayLike:
        """Return the weights after one step. A subclass of your own implements this.

        Parameters
        ----------
        value, gradient : ndarray
            The weights and their gradient, both dense and of the weights' shape.
        state : dict of ndarray
            Yours to fill and change. It starts empty, and is kept and saved with the weights.

        Returns
        -------
        ndarray
            The new weights.
        """
        raise NotImplementedError(f"{type(self).__name__} does not implement update")

    def init(self, shape: int | Sequence[int], value: ArrayLike | None = None) -> Weights:
        """Create weights for this updater.

        Parameters
        ----------
        shape : int or tuple of int
            The shape of the weights.
        value : array_like, optional
            Their starting value, in place of the rule's own.

        Returns
        -------
        Weights
            The new weights.
        """
        axes = shape if isinstance(shape, tuple | list) else (shape,)
        if not axes:
            raise ValueError("shape must have at least one axis, got ()")
        checked = tuple(_checks.integer(n, "shape", 1) for n in axes)
        weights = Weights(WeightTable(self, (checked,), advice="use a smaller shape"))
        if value is not None:
            weights.value = value
        return weights

    def step(
        self,
        weights: Weights,
        gradient: ArrayLike,
        *,
        indices: ArrayLike | None = None,
        step_size: StepSize | None = None,
    ) -> None:
        """Take one step against a gradient, in place.

        With no learner to watch, ``"auto"`` divides by the root of the summed squared norms of
        the gradients so far: the 2-norm for `GD`, and the largest entry for the EG rules. `GD`
        also multiplies by the farthest that the weights have moved, or 1 if that is more.

        Parameters
        ----------
        weights : Weights
            From `init`, of this updater or of one that differs only in its step size.
        gradient : array_like
            Of the weights' shape, or one entry for each of ``indices``.
        indices : array_like of int, optional
            Flat positions, in C order. Duplicates add. The cost is O(len(indices)).
        step_size : float, optional
            Replaces the updater's own, for this step.

        Raises
        ------
        DivergenceError
            If a weight would overflow. Nothing is changed.
        """
        if not isinstance(weights, Weights):
            raise TypeError(f"weights must come from init, got a {type(weights).__name__}")
        updater = self if step_size is None else self._with_step_size(step_size)
        table = weights._table
        if not self._same_rule(table.updater):
            raise ValueError(f"weights belong to {table.updater!r}, so {self!r} cannot step them")
        if isinstance(updater._step_size(), Relative):
            raise ValueError("a Relative step_size needs a learner; give step a number or 'auto'")
        table.step(updater, *weights._flat_gradient(gradient, indices))

    def _rule(self, shapes: Shapes, per_weight: bool = False) -> Rule:
        """Return fresh weights. ``per_weight`` asks for a magnitude for each of them."""
        if type(self).update is Updater.update:
            raise TypeError(f"the updater {type(self).__name__} must implement update")
        return Rule.of(CUSTOM, shapes)._replace(own=CustomState(self, shapes))

    def _step_size(self) -> StepSize:
        """Return the step size that learners apply. A user's ``update`` applies its own."""
        return 1.0

    @property
    def _adapts(self) -> bool:
        """Whether the step size names a method, as opposed to being a number or a `Relative`."""
        return isinstance(self._step_size(), str)

    @property
    def _method_name(self) -> str:
        """The name that a checkpoint gives to the step-size method."""
        step_size = self._step_size()
        return step_size if isinstance(step_size, str) else "fixed"

    @property
    def _adapts_magnitude(self) -> bool:
        """Whether the rule has a magnitude that is the library's to choose."""
        return False

    def _with_step_size(self, step_size: StepSize) -> Self:
        if not hasattr(self, "step_size"):
            raise TypeError(f"{type(self).__name__} has no step_size attribute to set")
        changed = copy.copy(self)
        object.__setattr__(changed, "step_size", _checks.number(step_size, "step_size", 0))
        return changed

    def _same_rule(self, other: "Updater") -> bool:
        return type(other) is type(self)

    def _advice(self) -> str:
        return "lower step_size, or scale the data down"

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"
