"""What a TD step-size method sees, and what it offers.

A critic learns one prediction, or a horde of them. Here and in the critic, ``p`` is the index of a
prediction, and ``i`` the flat position of a weight.
"""

from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from egd._jit import method
from egd.features.rows import SparseRow
from egd.updaters.base import Updater
from egd.updaters.rule import Rule

Record: TypeAlias = Any  # one entry of `egd._state.records`, whose fields no type checker can see


class TraceView(Protocol):
    """The part of a store of traces that a method may use."""

    def n_predictions(self) -> int:
        """Return the number of predictions."""

    def position(self, feature: int, p: int) -> int:
        """Return the flat position of a prediction's weight for a feature."""

    def trace(self, i: int) -> float:
        """Return the trace of a weight that was just touched."""

    def read(self, rule: Any, row: SparseRow, start: int, values: np.ndarray) -> None:
        """Add each prediction's value of any state to ``values``, and change nothing."""

    def settle_all(self, rule: Any) -> None:
        """Bring every weight up to date."""

    def set_magnitude(self, rule: Any, p: int, magnitude: float) -> None:
        """Change EG's magnitude for a prediction, after the steps taken under the old one."""


class Marks(NamedTuple):
    """How the active traces are about to be marked."""

    accumulating: bool
    gained: bool  # whether they hold the gains; TDRC applies those to its whole direction


class Visit(NamedTuple):
    """One prediction's step, whose active weights are up to date and about to be marked.

    Feature ``f`` has the weight ``i = start + f * stride``. Its mark is ``scale * gain(i) * x``.
    """

    row: SparseRow
    start: int
    stride: int
    prediction: int
    accumulating: bool
    dutch: bool
    decay: float  # rho * gamma * lam, or 0 on an episode's first step
    rho: float
    scale: float  # rho times the emphasis
    reward: float  # less the reward rate, and less the reward that would earn `initial_value`
    value: float  # less `initial_value`
    td_error: float


class Choice(NamedTuple):
    """A control learner's finished step. ``reward`` and ``value`` are as in `Visit`."""

    row: SparseRow
    action: int
    n_features: int  # the weights of action ``a`` begin at ``a * n_features``
    values: np.ndarray  # scratch space, with an entry for each action
    reward: float
    discount: float
    terminated: bool
    value: float
    td_error: float
    average_reward: bool
    reward_rate: float  # before the step


class TDMethod:
    """Base of the methods, each of which is also a named tuple of its state.

    In a step, each prediction is observed, `adapt` runs once, and then each prediction chooses.
    The defaults suit a method with one step size for all weights, and no state.
    """

    __slots__ = ()
    name: ClassVar[str]
    saved: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, updater: Updater, rule: Rule, n_predictions: int, n_weights: int) -> Self:
        """Return a fresh method."""
        raise NotImplementedError

    @method
    def observe(self, rule: Rule, traces: TraceView, visit: Visit) -> None:
        """Begin one prediction's step."""

    @method
    def adapt(
        self, rule: Rule, traces: TraceView, row: SparseRow, start: int, marks: Marks
    ) -> None:
        """Update the state of the active weights, in every prediction."""

    def choose(self, rule: Rule, traces: TraceView, visit: Visit) -> float:
        """Return the step size: each weight then steps by it, times the TD error and its trace."""
        raise NotImplementedError

    @method
    def review(self, rule: Rule, traces: TraceView, choice: Choice, carried: Record) -> None:
        """End a control learner's step. ``carried`` is what its critic takes to the next."""

    @method
    def gain(self, i: int) -> float:
        """Return what one weight's step size is, as a multiple of the chosen one."""
        return 1.0

    def all_gains(self) -> np.ndarray | float:
        """Return `gain` for every weight, as a flat array or as one number. It is not compiled."""
        return 1.0

    @method
    def prefetch(self, i: int) -> None:
        """Hint that the state of weight ``i`` is needed soon."""

    @method
    def second_rate(self, row: SparseRow, step_size: float) -> float:
        """Return what the step sizes of TDRC's second weights have in common."""
        return step_size

    @method
    def second_step_size(self, rule: Rule, i: int, rate: float) -> float:
        """Let a second weight move as fast as its first, yet never decay past zero."""
        speed = rate * self.gain(i) * rule.slope(i)
        return speed / (1.0 + speed)
