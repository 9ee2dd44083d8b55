"""The usual size of a group's errors: how much of each to believe, and when to start afresh."""

import math
from typing import NamedTuple

import numpy as np

from egd._jit import kernel, method
from egd._state import records
from egd.supervised.steps.base import LossView, Outcome

LINK_UNIT = 3.0  # stands for the size of the errors, for a score that has no units
ERROR_MEMORY = 300_000.0  # rows that the usual size is taken over
FIRST_CLIP = 8.0  # usual sizes, to which an error is cut. Each cut doubles the limit ...
CLIP_SHARE = 0.42  # ... until one error would be this share of the root of all their squares
ROBUST_CLIP = 3.0  # usual sizes, that a residual counts for under Huber's or the quantile loss
SURGE = 1.6  # recent errors of this many usual sizes restart the age
SURGE_ROWS = 64.0  # that count as recent
SURGE_CLIP = 8.0  # usual sizes, that one error counts for among the recent ones
CALM = 8.0  # errors that all stay this far below the usual size restart it too ...
CALM_SHARE = 0.5  # ... after this share of the age ...
LEAST_CALM_ROWS, MOST_CALM_ROWS = 32.0, 4096.0  # ... kept within these bounds


@kernel
def rms(old: float, new: float, share: float) -> float:
    """Return a running root mean square, kept where its square is an ordinary number."""
    new = min(new, 1e150)
    square = old * old + (new * new - old * old) * share
    return math.sqrt(square) if square > 1e-300 else 0.0


class _Fields(NamedTuple):
    groups: np.ndarray  # a record for each
    has_link: bool  # this and the next are the loss's
    is_smooth: bool


class Errors(_Fields):
    __slots__ = ()
    saved = by_group = ("groups",)

    @classmethod
    def of(cls, height: int, loss: LossView) -> "Errors":
        groups = records(
            height,
            age=0,  # rows since the last restart
            usual=0,  # the root mean square of the residuals, as they were believed
            gradient=0,  # that of the errors, times their sample weights
            believed=0,  # the share of the latest errors that was believed
            surge=0,  # the mean of the recent residuals, in usual sizes
            calm=0,  # how many in a row were far below the usual size
            calmed=0,  # 1 if that has just restarted the age
            target=0,  # the last one
            clips=0,  # the limit is now FIRST_CLIP times 1 more than this
        )
        return cls(groups, loss.has_link, loss.is_smooth)

    @method
    def unit(self, g: int) -> float:
        """Return the size of a change in the score that matters."""
        return LINK_UNIT if self.has_link else self.groups[g].usual

    @method
    def recent(self, g: int) -> float:
        """Return the mean of the recent residuals. After a restart, usual ones fill it out."""
        state = self.groups[g]
        return state.usual * (state.surge + max(1.0 - state.age / SURGE_ROWS, 0.0))

    @method
    def observe(self, g: int, span: int, outcome: Outcome) -> None:
        """Take note of the errors of the ``span`` outputs from ``g`` on."""
        state, target, error = self.groups[g], outcome.target(g), 0.0
        for r in range(g, g + span):
            error = max(error, abs(outcome.errors[r]))
        size, ordinary = error, 1.0 * self.has_link  # a probability's error is never an outlier
        if error and not self.has_link and outcome.curvatures[g] != 1.0:  # a robust loss
            size = abs(target - outcome.scores[g])
            size = min(size, ROBUST_CLIP * state.usual) if state.usual else size
        self.watch(g, size, target)
        state.believed = 1.0
        if size > FIRST_CLIP * state.usual:
            limit = FIRST_CLIP * (1.0 + state.clips)
            most = max(FIRST_CLIP, CLIP_SHARE * math.sqrt(state.age))
            allowed = max(min(limit, most) * state.usual, ordinary)
            if size > allowed > 0.0:
                state.believed = allowed / size
                state.clips = 2.0 * state.clips + 1.0 if limit < most else state.clips
        error = max(state.believed * error, ordinary / 2.0 if state.age == 1.0 else 0.0)
        state.usual = rms(state.usual, state.believed * size, 1.0 / state.age)
        state.gradient = rms(state.gradient, outcome.weight * error, 1.0 / state.age)

    @method
    def watch(self, g: int, size: float, target: float) -> None:
        """Advance the age. Errors that stay far above or below the usual make the past useless."""
        state = self.groups[g]
        relative = min(size / state.usual, SURGE_CLIP) if state.usual else 0.0
        state.surge += (relative - state.surge) * (1.0 / SURGE_ROWS)
        if CALM * max(size, 1.0 * self.has_link) >= state.usual:
            state.calm = 0.0
        elif self.has_link or target != state.target:  # not the lull between rare events
            state.calm += 1.0
        state.target = target
        patience = min(max(CALM_SHARE * state.age, LEAST_CALM_ROWS), MOST_CALM_ROWS)
        state.calmed = state.calm > patience
        if state.surge > SURGE or state.calmed:
            state.age = state.surge = state.calm = state.clips = 0.0
        state.age = min(state.age + 1.0, ERROR_MEMORY)
