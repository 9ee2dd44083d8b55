"""The `Updater` base class."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._updaters.bare_step import apply_step, flat_gradient
from egd._updaters.custom import CustomRule
from egd._updaters.rule import Rule
from egd._updaters.step_size import Relative, StepSize, checked_step_size
from egd._updaters.table import Shapes, Table
from egd._updaters.weights import Weights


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

    def update(
        self, value: np.ndarray, gradient: np.ndarray, state: dict[str, np.ndarray]
    ) -> np.ndarray:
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
        weights = Weights(Table(self, (tuple(_checks.integer(n, "shape", 1) for n in axes),)))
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
        the gradients so far: the 2-norm for `GD`, and the largest entry for the EG rules.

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
        flat, positions = flat_gradient(weights, gradient, indices)
        with table.lock:
            updater._step_table(table, flat, positions)

    def _step_table(self, table: Table, gradient: np.ndarray, indices: np.ndarray | None) -> None:
        table.rule.follow(self)
        try:
            apply_step(table, -gradient, indices)
        finally:
            table.rule.follow(table.updater)

    def _rule(self, shapes: Shapes, per_weight: bool) -> Rule:
        if type(self).update is Updater.update:
            raise TypeError(f"the updater {type(self).__name__} must implement update")
        return CustomRule(self, shapes)

    def _step_size(self) -> StepSize:
        """Return the step size that learners apply. A user's ``update`` applies its own."""
        return 1.0

    def _with_step_size(self, step_size: Any) -> Self:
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


class BuiltIn(Updater):
    """An updater that is a frozen dataclass of settings, with a compiled rule."""

    step_size: StepSize

    def __post_init__(self) -> None:
        if type(self).update is not Updater.update:
            raise TypeError("a compiled rule never calls update: subclass egd.Updater instead")
        object.__setattr__(self, "step_size", checked_step_size(self.step_size))

    def _step_table(self, table: Table, gradient: np.ndarray, indices: np.ndarray | None) -> None:
        norm = table.gradient_norm[0]
        with np.errstate(all="ignore"):
            if isinstance(self.step_size, float):
                theta = -self.step_size * gradient
            else:
                largest = np.abs(gradient).max(initial=0.0)
                if largest == 0:
                    return
                multiplies = table.rule.geometry().multiplies
                spread = 1.0 if multiplies else np.linalg.norm(gradient / largest)
                norm = np.hypot(norm, largest * spread)
                theta = -gradient / norm
        apply_step(table, theta, indices)
        table.gradient_norm[0] = norm

    def _step_size(self) -> StepSize:
        return self.step_size

    def _with_step_size(self, step_size: Any) -> Self:
        return dataclasses.replace(self, step_size=step_size)  # type: ignore[type-var]

    def _same_rule(self, other: Updater) -> bool:
        ignored = {"step_size": None}
        return super()._same_rule(other) and vars(self) | ignored == vars(other) | ignored
