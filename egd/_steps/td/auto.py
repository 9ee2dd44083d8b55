"""``step_size="auto"`` and ``magnitude="auto"`` for TD learning.

A weight's step size is a shared one times its own gain. The gain goes into the mark on its trace
and changes only when its feature is active, so traces stay lazy. ``docs/auto-control.md`` has the
equations. Every statistic is a ratio or scales with the data, and none squares a reward.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import kernel, method
from egd._features.rows import SparseRow
from egd._state import records
from egd._steps.td.fixed import Marks, Visit
from egd._updaters.rule import LIMIT, Geometry, Rule

_FRACTION = 0.5  # of the TD error, that a visit to new features corrects at a gain of 1
_META_RATE = 0.25  # how strongly a move that agrees with the trend raises the gain
_PATIENCE = 16.0  # under pure noise, a table's gain is about this over the number of visits
_LEAST_GAIN, _RESTART_GAIN, _MOST_GAIN = 0.0005, 0.3, 4.0
_LEAST_COMMON_GAIN = 0.006  # for a feature that is always active, since such features overlap
_RARE = 12.0  # steps between visits, beyond which a gain adapts at the full rate and may pass 1
_LEAST_RARITY = 0.25  # the share of that rate for a feature that is always active
_CHANGE = 0.55  # the agreement, over all weights, that shows that the task has changed
_TREND, _FAST, _SLOW = 0.04, 0.004, 0.0002  # the rates of the running means

# These only guard the arithmetic.
_OUTLIER = 20.0  # a larger move, in units of a weight's usual one, counts as this
_SLIGHT, _SHRINKING = 0.01, 0.02  # a move this far below the usual one shrinks that by this much
_FIRST_MOVES = 4.0  # that may be of any size, since the usual one is not known yet
_LEAST_NOVELTY = 0.1
_LEAST_SQUARE = 1e-4  # of the agreement
_NEGLIGIBLE = 1e-7  # a move this small beside a typical weight may be rounding
_TINY = 1 / LIMIT


# What `adapt` reads and sums, for a group of predictions. Fields at fixed distances let the
# compiler see that they do not overlap, without which it would not vectorise.
_GROUP = 120
_READ = "negligible", "per_negligible", "annealing", "least", "most", "scale"
# How far a unit step moves the value: `energy` at a gain of 1, and by the marks and the old traces.
_SUMMED = "agreement", "energy", "marked", "earlier", "overlap", "largest"
_WORK = np.dtype((np.record, [(name, np.float64, _GROUP) for name in _READ + _SUMMED]))


class _Fields(NamedTuple):
    weights: np.ndarray  # a record for each weight, all 0 until its first visit
    shared: np.ndarray  # a record for each prediction
    work: np.ndarray
    multiplies: bool
    adapts_magnitude: bool


class AutoRate(_Fields):
    __slots__ = ()
    name = "auto"
    saved = ("weights", "shared")

    @classmethod
    def of(cls, geometry: Geometry, lanes: int, size: int) -> "AutoRate":
        weights = records(
            size,
            gain=0,
            last_value=0,
            spread=0,  # the usual size of a move between visits, at a gain of 1
            trend=0,  # the mean move, in spreads
            visits=0,  # that found it moved
        )
        shared = records(
            lanes,
            steps=0,
            agreement=0,  # of moves with trends, in units of its own root mean square
            agreement_square=0,
            peak=0,  # the largest curvature along the traces
            curvature=0,  # the mean, at a gain of 1
            energy=0,  # the mean of slope * x**2, summed over the features
            largest_trace=0,
            recent_error=0,
            turnover=1,  # the part of the last step's active traces that was new
            inputs=0,  # the mean of |x|, summed over the features, times the turnover
            target=0,  # the mean size of the TD target
            recent_return=0,
            largest_return=0,
            magnitude=0,
        )
        work = np.zeros(-(-lanes // _GROUP), _WORK)
        return cls(weights, shared, work, geometry.multiplies, geometry.adapts_magnitude)

    @method
    def gain(self, i: int) -> float:
        gain = self.weights[at(i)].gain
        return gain if gain > 0.0 else 1.0

    def gains(self) -> np.ndarray:
        return np.where(self.weights["gain"] > 0.0, self.weights["gain"], 1.0)

    @method
    def prefetch(self, i: int) -> None:
        prefetch(self.weights, i)
        prefetch(self.weights, i + 1)  # a record may straddle two cache lines

    @method
    def second_rate(self, row: SparseRow, step_size: float) -> float:
        return step_size

    @method
    def second_step_size(self, rule: Rule, i: int, rate: float) -> float:
        """Let TDRC's second weight keep pace with its first, yet never decay past zero."""
        pace = rate * self.gain(i) * rule.slope(i)
        return pace / (1.0 + pace)

    @method
    def observe(self, rule: Rule, traces: Any, visit: Visit) -> None:
        """Follow the sizes of one prediction's inputs and targets, and prepare for `adapt`."""
        shared, row = self.shared[visit.lane], visit.row
        shared.steps += 1.0
        rate = max(1.0 / shared.steps, _FAST)  # running means start as plain means
        inputs = 0.0
        for x in row.values:
            inputs += abs(x)
        inputs = inputs if inputs * inputs > _TINY else 0.0  # too small to learn from
        shared.inputs = _follow(shared.inputs, shared.turnover * inputs, rate)
        shared.target = _follow(shared.target, abs(visit.value + visit.td_error), rate)
        if self.adapts_magnitude and inputs > 0.0:
            self.fit_magnitude(rule, traces, visit)

        work, lane = self.work[visit.lane // _GROUP], visit.lane % _GROUP
        negligible = _NEGLIGIBLE * shared.target / shared.inputs if shared.inputs > 0.0 else 0.0
        work.negligible[lane] = min(max(negligible, _TINY), LIMIT)
        work.per_negligible[lane] = 1.0 / work.negligible[lane]
        # A state that lingers is one piece of evidence, however many steps it lasts.
        energy = shared.energy if shared.energy > _TINY else np.inf
        work.annealing[lane] = shared.turnover / (_PATIENCE * energy)
        work.most[lane] = _MOST_GAIN * shared.turnover
        work.least[lane] = min(max(shared.agreement - _CHANGE, _LEAST_GAIN), _RESTART_GAIN)
        work.scale[lane], work.largest[lane] = visit.scale, visit.decay * shared.largest_trace
        work.energy[lane] = work.marked[lane] = work.earlier[lane] = 0.0
        work.overlap[lane] = work.agreement[lane] = 0.0

    @method
    def adapt(self, rule: Rule, traces: Any, row: SparseRow, start: int, marks: Marks) -> None:
        """Update the gains of the active weights."""
        steps = self.shared[0].steps
        for k in range(len(row.values)):
            feature, x = start + row.indices[k], row.values[k]
            for first in range(0, traces.lanes(), _GROUP):
                work = self.work[first // _GROUP]
                for lane in range(min(_GROUP, traces.lanes() - first)):
                    i = traces.position(feature, first + lane)
                    self.adapt_one(rule, i, x, traces.trace(i), steps, marks, work, lane)

    @method
    def adapt_one(
        self,
        rule: Rule,
        i: int,
        x: float,
        trace: float,
        steps: float,
        marks: Marks,
        work: Any,
        lane: int,
    ) -> None:
        """Update one gain, without a branch, and add to the sums of its prediction."""
        own, value, reach = self.weights[i], rule.value(i), rule.slope(i) * x
        gain, visits, trend = self.gain(i), own.visits, own.trend
        both = 1.0 / (gain * (visits + 1.0))  # one division, for two reciprocals
        newest, per_gain = both * gain, both * (visits + 1.0)
        change = value - own.last_value
        move = (change if own.spread > 0.0 else 0.0) * per_gain
        moved = min(abs(move) * work.per_negligible[lane], 1.0)
        spread = max(own.spread, abs(move) * (1.0 - visits / _FIRST_MOVES), work.negligible[lane])
        move = min(max(move / spread, -_OUTLIER), _OUTLIER)

        # Moves far below the spread follow a burst. They are no noise, and the spread is stale.
        usual = min(abs(move) * (1.0 / _SLIGHT), 1.0)
        spread *= 1.0 - _SHRINKING * moved * (1.0 - usual)

        rarity = steps / _RARE * newest
        factor = 1.0 + _META_RATE * min(max(rarity, _LEAST_RARITY), 1.0) * move * trend
        factor -= moved * usual * work.annealing[lane] * gain * reach * x
        factor = min(factor, 2.0) if factor > 0.5 else 0.5
        floor = max(min(_PATIENCE * newest, _RESTART_GAIN), work.least[lane])
        floor = max(floor, _LEAST_COMMON_GAIN / steps * visits)
        gain = min(max(gain * factor, floor), max(min(rarity, work.most[lane]), 1.0))

        own.gain, own.last_value, own.visits = gain, value, visits + moved
        own.spread = spread * (1.0 + 0.5 * max(newest, _FAST) * (move * move - 1.0))
        own.trend = trend + _TREND * (move - trend)
        before = trace * (1.0 if marks.gained else gain)
        mark = work.scale[lane] * gain * x + (before if marks.accumulating else 0.0)
        work.agreement[lane] += move * trend
        work.energy[lane] += reach * x
        work.marked[lane] += reach * x * gain
        work.earlier[lane] += reach * before
        work.overlap[lane] += x * trace * (per_gain if marks.gained else 1.0)
        work.largest[lane] = max(work.largest[lane], abs(mark))

    @method
    def choose(self, rule: Rule, traces: Any, visit: Visit) -> float:
        """Return the step size that corrects `_FRACTION` of a usual error, and overshoots none."""
        shared = self.shared[visit.lane]
        work, lane = self.work[visit.lane // _GROUP], visit.lane % _GROUP
        energy, marked, earlier = work.energy[lane], work.marked[lane], work.earlier[lane]
        agreement, rate = work.agreement[lane], max(1.0 / shared.steps, _FAST)
        shared.largest_trace = min(work.largest[lane], LIMIT)
        square = shared.agreement_square
        square += max(1.0 / shared.steps, _SLOW) * (agreement * agreement - square)
        shared.agreement_square = square
        shared.agreement += _FAST * (
            agreement / math.sqrt(square + _LEAST_SQUARE) - shared.agreement
        )

        added = visit.scale * marked
        traced = added + max(earlier, 0.0) if visit.accumulating else added
        peak = max(traced, marked, visit.decay * shared.peak)
        shared.peak = peak if peak < LIMIT and traced < LIMIT else LIMIT
        if marked > 0.0:
            novelty = 1.0
            if visit.dutch:  # its traces hold their step sizes
                novelty -= earlier
            elif added > 0.0 and not visit.accumulating:
                novelty -= earlier / added
            novelty = max(novelty, _LEAST_NOVELTY) if novelty < 1.0 else 1.0
            shared.turnover = novelty if visit.dutch else self.turnover(visit, work.overlap[lane])
            # Weighting by rho makes room for the steps with large ratios, which carry the signal.
            curvature = visit.rho * novelty * traced * (energy / marked)
            shared.curvature = _follow(shared.curvature, curvature, rate)
            shared.energy = _follow(shared.energy, energy, rate)

        bound = max(shared.peak, shared.curvature / _FRACTION)
        if self.multiplies:
            # Slopes hold for short steps only, and a traced weight takes many before it is seen.
            errors = visit.decay * shared.recent_error + visit.td_error
            shared.recent_error = errors if abs(errors) < LIMIT else 0.0
            longest = shared.largest_trace * max(abs(visit.td_error), abs(shared.recent_error))
            bound = max(bound, longest)
        return 1.0 / bound if bound > _TINY and shared.peak < LIMIT else 0.0

    @method
    def turnover(self, visit: Visit, overlap: float) -> float:
        """Return the part of the active traces that is new, whatever their gains and slopes."""
        added = 0.0
        for x in visit.row.values:
            added += visit.scale * x * x
        if not (added > 0.0 and overlap > 0.0):
            return 1.0
        new = added / (added + overlap) if visit.accumulating else 1.0 - overlap / added
        return new if new > _LEAST_NOVELTY else _LEAST_NOVELTY

    @method
    def fit_magnitude(self, rule: Rule, traces: Any, visit: Visit) -> None:
        """Keep EG's magnitude at what each weight would need, if all inputs shared the value."""
        shared, row = self.shared[visit.lane], visit.row
        returned = visit.decay * shared.recent_return + visit.reward
        shared.recent_return = returned if abs(returned) < LIMIT else 0.0
        shared.largest_return = max(
            (1.0 - _SLOW) * shared.largest_return,
            abs(shared.recent_return),
            abs(visit.initial_value),
        )
        magnitude = (shared.largest_return + 2.0 * shared.target) / max(shared.inputs, _TINY)
        # A change settles every trace, so it waits until it is worth that.
        if 0.5 * magnitude <= shared.magnitude <= 2.0 * magnitude or not 1e-290 < magnitude < 1e290:
            return
        before = after = 0.0
        for k in range(len(row.values)):
            before += rule.slope(visit.start + row.indices[k] * visit.stride)
        traces.set_magnitude(rule, visit.lane, magnitude)
        for k in range(len(row.values)):
            after += rule.slope(visit.start + row.indices[k] * visit.stride)
        growth = min(after / before, LIMIT)  # of what is remembered as a sum of slopes
        shared.magnitude, shared.peak = magnitude, min(growth * shared.peak, LIMIT)
        shared.curvature = min(growth * shared.curvature, LIMIT)
        shared.energy = min(growth * shared.energy, LIMIT)


@kernel
def _follow(mean: float, sample: float, rate: float) -> float:
    """Return a running mean of sizes, which a wild sample raises little, and not for long."""
    if not sample < LIMIT:
        return mean
    if 0.0 < sample < mean / _OUTLIER**4:
        rate = max(rate, _SHRINKING)
    return mean + rate * (min(sample, _OUTLIER**2 * mean) - mean) if mean > 0.0 else sample
