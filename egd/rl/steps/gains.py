"""A gain for each weight, which rises while the weight's moves agree, and falls under noise.

A gain changes only when its feature is active, so traces stay lazy. A weight's *move* is its change
since then, divided by its gain. Its *slope* is its change for each unit of a step.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd._intrinsics import at, prefetch
from egd._jit import method
from egd._state import records
from egd.rl.steps.base import Record
from egd.rl.steps.sizes import TINY, follow
from egd.updaters.rule import LIMIT, Rule

# How a gain moves.
META_RATE = 0.25  # how strongly a move that agrees with the trend raises it
TREND_RATE = 0.04  # of the running mean of a weight's moves
PATIENCE = 16.0  # under pure noise, a table's gain is about this over the number of visits
RARE = 12.0  # the steps between visits at which a feature's rarity is 1
LEAST_RARITY = 0.25  # the share of `META_RATE` for a feature that is always active
LARGEST_FACTOR = 2.0  # by which one visit may raise or lower it

# Its bounds.
MOST_GAIN = 4.0  # for a rare feature that comes and goes; any other has at most 1
LEAST_COMMON_GAIN = 0.006  # for a feature that is always active, since such features overlap
YOUNG_VISITS = 16.0  # it is at least this over the number of visits,
YOUNG_GAIN = 0.3  # or this, if that is less

# A change of the task, which the agreement over all the weights shows, raises every floor.
AGREEMENT_RATE = 0.004  # of the running mean of the agreement
AGREEMENT_SCALE_RATE = 0.0002  # of the running mean of its square
CHANGE = 0.55  # the floor is the agreement less this,
RESTART_GAIN = 0.3  # up to this

# The spread, which is the usual size of a weight's move.
SPREAD_RATE = 0.004  # of its running mean
FIRST_MOVES = 4.0  # that may be of any size, since the usual one is not known yet
LARGEST_MOVE = 20.0  # in spreads; a larger one counts as this
SLIGHT_MOVE = 0.01  # in spreads; a smaller one shows that the spread is left over from a burst
SHRINKING = 0.02  # of such a spread, in one visit
NEGLIGIBLE = 1e-7  # a move this small beside a typical weight may be rounding

# The fields of a step's scratch space, with one entry for each prediction.
WORK = (
    "negligible",  # the size of such a move
    "per_negligible",  # 1 over that
    "annealing",  # the part of its gain that a weight loses, for each unit of its energy
    "least",  # the floor that a change of the task puts under the gains
    "most",  # the ceiling of a rare feature's gain
    "agreement",  # the sum of move * trend
    "energy",  # the sum of slope * x**2: how far a unit step moves the value, at a gain of 1
)


class _Fields(NamedTuple):
    weights: np.ndarray  # a record for each weight, all 0 until its first visit
    state: np.ndarray  # a record for each prediction


class Gains(_Fields):
    __slots__ = ()
    saved = ("weights", "state")

    @classmethod
    def of(cls, n_predictions: int, n_weights: int) -> Self:
        weights = records(
            n_weights,
            gain=0,  # where 0 stands for 1
            last_value=0,  # the weight at its last visit
            spread=0,  # the usual size of a move
            trend=0,  # the mean move, in spreads
            visits=0,  # that found it moved
        )
        state = records(
            n_predictions,
            agreement=0,  # of moves with trends: a mean, in units of its root mean square
            agreement_square=0,  # the mean of its square
            energy=0,  # the mean of slope * x**2, summed over the features
        )
        return cls(weights, state)

    @method
    def gain(self, i: int) -> float:
        gain = self.weights[at(i)].gain
        return gain if gain > 0.0 else 1.0

    def all_gains(self) -> np.ndarray:
        return np.where(self.weights["gain"] > 0.0, self.weights["gain"], 1.0)

    @method
    def prefetch(self, i: int) -> None:
        prefetch(self.weights, i)
        prefetch(self.weights, i + 1)  # a record may straddle two cache lines

    @method
    def rescale(self, p: int, growth: float) -> None:
        """Take note that a prediction's slopes have grown."""
        self.state[p].energy = min(growth * self.state[p].energy, LIMIT)

    @method
    def scale_weight(self, rule: Rule, i: int, factor: float) -> None:
        """Multiply a weight, in such a way that its gain sees no move."""
        if rule.value(i) != 0.0:  # memory that is never written to costs nothing
            rule.overwrite(i, factor * rule.value(i))
            self.weights[i].last_value *= factor

    @method
    def begin(self, p: int, sizes: Record, work: Record, j: int) -> None:
        """Prepare entry ``j`` of the scratch space for a prediction's step."""
        state = self.state[p]
        negligible = NEGLIGIBLE * sizes.target / sizes.inputs if sizes.inputs > 0.0 else 0.0
        work.negligible[j] = min(max(negligible, TINY), LIMIT)
        work.per_negligible[j] = 1.0 / work.negligible[j]
        # A state that lingers is one piece of evidence, however many steps it lasts.
        energy = state.energy if state.energy > TINY else np.inf
        work.annealing[j] = sizes.turnover / (PATIENCE * energy)
        work.most[j] = MOST_GAIN * sizes.turnover
        work.least[j] = min(state.agreement - CHANGE, RESTART_GAIN)
        work.energy[j] = work.agreement[j] = 0.0

    @method
    def adapt(
        self, i: int, value: float, x: float, reach: float, steps: float, work: Record, j: int
    ) -> tuple[float, float]:
        """Update one gain, without a branch. Return it, and 1 over what it was.

        ``reach`` is the weight's slope times ``x``. Each product takes its slowest factor last,
        since the length of this chain of operations is what limits a horde's speed.
        """
        own = self.weights[i]
        gain, visits, trend = self.gain(i), own.visits, own.trend
        both = 1.0 / (gain * (visits + 1.0))  # one division, for two reciprocals
        newest, per_gain = both * gain, both * (visits + 1.0)
        change = (value - own.last_value) * (own.spread > 0.0)
        moved = min(abs(change) * work.per_negligible[j] * per_gain, 1.0)
        unit = gain * max(own.spread, work.negligible[j])
        unit = max(unit, abs(change) * (1.0 - visits / FIRST_MOVES))
        move = min(max(change / unit, -LARGEST_MOVE), LARGEST_MOVE)

        # Moves far below the spread follow a burst. They are no noise, and the spread is stale.
        usual = min(abs(move) * (1.0 / SLIGHT_MOVE), 1.0)
        spread = unit * per_gain * (1.0 - SHRINKING * moved * (1.0 - usual))

        rarity = steps / RARE * newest
        factor = 1.0 + META_RATE * min(max(rarity, LEAST_RARITY), 1.0) * trend * move
        factor -= work.annealing[j] * gain * x * reach * moved * usual
        least_factor = 1.0 / LARGEST_FACTOR
        factor = min(factor, LARGEST_FACTOR) if factor > least_factor else least_factor
        floor = max(min(YOUNG_VISITS * newest, YOUNG_GAIN), work.least[j])
        floor = max(floor, LEAST_COMMON_GAIN / steps * visits)
        gain = min(max(gain * factor, floor), max(min(rarity, work.most[j]), 1.0))

        own.gain, own.last_value, own.visits = gain, value, visits + moved
        own.spread = spread * (1.0 + 0.5 * max(newest, SPREAD_RATE) * (move * move - 1.0))
        own.trend = trend + TREND_RATE * (move - trend)
        work.agreement[j] += move * trend
        work.energy[j] += reach * x
        return gain, per_gain

    @method
    def finish(self, p: int, steps: float, active: bool, work: Record, j: int) -> None:
        """Take a step's sums into the means. It is ``active`` if it can move the value."""
        state, agreement = self.state[p], work.agreement[j]
        square = state.agreement_square
        square += max(1.0 / steps, AGREEMENT_SCALE_RATE) * (agreement * agreement - square)
        state.agreement_square = square
        agreement /= math.sqrt(square + TINY)
        state.agreement += AGREEMENT_RATE * (agreement - state.agreement)
        if active:
            state.energy = follow(state.energy, work.energy[j], steps)
