"""The step size that a prediction's weights share: it corrects part of an error, and no more.

A *curvature* is how far a step of size 1 moves a value, for a TD error of 1.
"""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd._state import records
from egd.rl.steps.base import Marks, Record, Visit
from egd.rl.steps.sizes import TINY, follow
from egd.updaters.rule import LIMIT

FRACTION = 0.5  # of the TD error, that a visit to new features corrects at a gain of 1
LEAST_NOVELTY = 0.1  # so features that stay active raise the step size at most tenfold

# The fields of a step's scratch space, with one entry for each prediction.
WORK = (
    "scale",  # of the marks
    "marked",  # the curvature of the marks, at a scale of 1
    "earlier",  # the curvature of the traces before marking
    "largest",  # the largest trace after marking
)


class _Fields(NamedTuple):
    state: np.ndarray  # a record for each prediction
    multiplies: bool  # whether the rule steps in log space


class SharedStep(_Fields):
    __slots__ = ()
    saved = ("state",)

    @classmethod
    def of(cls, n_predictions: int, multiplies: bool) -> Self:
        state = records(
            n_predictions,
            peak=0,  # the largest curvature, decayed as a trace is
            curvature=0,  # the mean, at a gain of 1
            largest_trace=0,  # a bound on the traces
            recent_error=0,  # the sum of the TD errors, each decayed as a trace is
        )
        return cls(state, multiplies)

    @method
    def rescale(self, p: int, growth: float) -> None:
        """Take note that a prediction's slopes have grown."""
        state = self.state[p]
        state.peak = min(growth * state.peak, LIMIT)
        state.curvature = min(growth * state.curvature, LIMIT)

    @method
    def begin(self, visit: Visit, work: Record, j: int) -> None:
        """Prepare entry ``j`` of the scratch space for a prediction's step."""
        work.scale[j] = visit.scale
        work.largest[j] = visit.decay * self.state[visit.prediction].largest_trace
        work.marked[j] = work.earlier[j] = 0.0

    @method
    def add(
        self, x: float, reach: float, gain: float, trace: float, marks: Marks, work: Record, j: int
    ) -> None:
        """Count one active weight, whose ``reach`` is its slope times ``x``."""
        before = trace * (1.0 if marks.gained else gain)
        mark = work.scale[j] * gain * x + (before if marks.accumulating else 0.0)
        work.marked[j] += reach * x * gain
        work.earlier[j] += reach * before
        work.largest[j] = max(work.largest[j], abs(mark))

    @method
    def choose(self, visit: Visit, steps: float, energy: float, work: Record, j: int) -> float:
        """Return the step size. ``energy`` is the curvature that the marks have at a gain of 1."""
        state, marked, earlier = self.state[visit.prediction], work.marked[j], work.earlier[j]
        state.largest_trace = min(work.largest[j], LIMIT)
        added = visit.scale * marked
        traced = added + max(earlier, 0.0) if visit.accumulating else added
        peak = max(traced, marked, visit.decay * state.peak)
        state.peak = peak if peak < LIMIT and traced < LIMIT else LIMIT
        if marked > 0.0:
            novelty = 1.0  # a replacing trace gives less credit to a feature that stays active
            if visit.dutch:  # its traces hold their step sizes
                novelty -= earlier
            elif added > 0.0 and not visit.accumulating:
                novelty -= earlier / added
            novelty = max(novelty, LEAST_NOVELTY) if novelty < 1.0 else 1.0
            # Weighting by rho makes room for the steps with large ratios, which carry the signal.
            curvature = visit.rho * novelty * traced * (energy / marked)
            state.curvature = follow(state.curvature, curvature, steps)

        bound = max(state.peak, state.curvature / FRACTION)
        if self.multiplies:
            # Slopes hold for short steps only, and a traced weight takes many before it is seen.
            errors = visit.decay * state.recent_error + visit.td_error
            state.recent_error = errors if abs(errors) < LIMIT else 0.0
            longest = state.largest_trace * max(abs(visit.td_error), abs(state.recent_error))
            bound = max(bound, longest)
        return 1.0 / bound if bound > TINY and state.peak < LIMIT else 0.0
