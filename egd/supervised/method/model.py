"""The method as a learner sees it."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from egd._jit import Status
from egd._types import Arrays, Floats, Integers
from egd.features.rows import Rows
from egd.supervised.losses import Loss
from egd.supervised.method.coefficients import Coefficients

Average: TypeAlias = bool | Literal["auto"]


class Method:
    """A linear model that learns with no step size. The caller holds a lock around every call.

    Parameters
    ----------
    n_features : int
    loss : Loss
        It also gives the number of scores.
    fit_intercept, l1, l2, average
        As the learners take them. ``average`` may be assigned at any time.
    multiplies : bool
        True for EG, whose prior grows with each weight, and False for GD.
    signed : bool
        With False, no weight is negative.
    magnitude : float
        EG's, or 0 to let the method choose.
    alone : bool
        Run one filter, with no tracker, least squares or blends.
    understudy : bool
        Whether a fresh learner may take over. It may be assigned at any time.
    """

    def __init__(
        self,
        n_features: int,
        loss: Loss,
        *,
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        average: Average = "auto",
        multiplies: bool = True,
        signed: bool = True,
        magnitude: float = 0.0,
        alone: bool = False,
        understudy: bool = True,
    ) -> None:
        raise NotImplementedError

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Learn a block in order, and write the scores that each row had before it was learned.

        ``targets`` has one column, or one for each score. ``done[0]`` grows by 1 with each row, so
        it is right after Ctrl-C too. Unless the status is OK, the next row has changed nothing.
        """
        raise NotImplementedError

    def peek(self, rows: Rows, scores: Floats) -> Status:
        """Write the scores of a row or two, with the very bits that `learn` would give."""
        raise NotImplementedError

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        """Write the scores of a block from the folded weights. They are `peek`'s, to rounding."""
        raise NotImplementedError

    def coefficients(self, features: Integers | None = None) -> Coefficients:
        """Return the folded weights of these sorted features, or of all that have come."""
        raise NotImplementedError

    def start(self, given: Coefficients, largest: float | None = None) -> None:
        """Forget everything, and go on from given weights, which it then predicts exactly.

        ``largest`` is the largest count so far, if the Poisson loss already limits the rates.
        """
        raise NotImplementedError

    def reclass(self, sources: Sequence[int | None]) -> None:
        """Make class ``k`` of what was class ``sources[k]``, or a new one for None."""
        raise NotImplementedError

    def export(self) -> Arrays:
        raise NotImplementedError

    def restore(self, arrays: Arrays) -> None:
        """Take on what `export` returned, whatever its number of classes was."""
        raise NotImplementedError
