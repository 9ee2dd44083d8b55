"""How far a weight moves for each unit of its step. This *slope* stands for EG's ``w+ + w-``.

It grows with the weight's size, from a floor that follows the errors and the other weights.
"""

import math
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at, fma
from egd._jit import method, reduction
from egd.features.rows import Row
from egd._state import records
from egd.supervised.steps.base import Task
from egd.supervised.steps.errors import rms
from egd.supervised.steps.layouts import Layout
from egd.supervised.steps.standardizer import FREQUENT, RARE, Standardizer, survey_gap
from egd.updaters.rule import Geometry, Rule

# A name with LINK is for a score that is a log-odds or a logarithm, and one with CLASS is for
# three classes or more. Where a case has no constant of its own, it takes the plain one.
GROWTH = 2.3  # a weight's slope, as a multiple of its size
LINK_GROWTH = 1.5
NETWORK_GROWTH = 0.39
NETWORK_LEAST_SCALE = 0.01  # of a column, in its floor, lest a saturated unit's weights run away
ERROR_SHARE = 0.2  # of the errors' unit, in the floor
WEIGHT_SHARE = 1.0  # of the usual weight, in the floor
OTHER_WEIGHT_SHARE = 0.55  # the same for GD, through a link, or in a network
RARE_FLOOR = 1.5  # times the floor, for a rare column in a row of rare ones
CLASS_RARE_FLOOR = 10.0  # for EG alone: GD's gain cannot fall far enough to undo it
INTERCEPT_SHARE = 0.3  # of the unit and the weights together, as the intercept's slope
CLASS_INTERCEPT_SHARE = 1.0
GAIN_RATE = 0.25  # how fast the gain on the floor follows the errors
LEAST_GAIN, MOST_GAIN = 0.06, 1.6
LEAST_RARE_GAIN = 0.6  # that gain times the rare floor, since rare weights look noisy for long
LEAST_GD_GAIN = 0.55  # since GD has no slope but the floor

STEEPEST = 1e250  # slope, so that no step can overflow


class _Fields(NamedTuple):
    groups: np.ndarray  # a record for each
    growth: float  # this and the next three are the constants for the task
    weight_share: float
    rare_floor: float
    intercept_share: float
    fixed: float  # the slope of a weight at 0, if the user fixed the magnitude, or else 0
    most_inverse: float  # of a column's scale, in its floor
    divides: bool  # a row's columns divide the errors' share between them, as EG's total would


class Slopes(_Fields):
    __slots__ = ()
    saved = by_group = ("groups",)

    @classmethod
    def of(cls, kind: Geometry, task: Task) -> "Slopes":
        link, classes = task.loss.has_link, task.coupled and task.layout.height > 1
        growth = NETWORK_GROWTH if task.is_network else LINK_GROWTH if link else GROWTH
        divides = kind.multiplies and not (link or task.is_network)
        groups = records(
            task.layout.height,
            gain=1,  # on the floor
            floor=0,  # the slope of a weight at 0, for a frequent column whose scale is 1
            rare=0,  # the same for a rare column
            total=0,  # the sum of a usual row's weights, each as a size times its column's scale
            norm=0,  # their norm
            wait=0,  # rows until those two are measured again
            measurements=0,
        )
        return cls(
            groups,
            kind.multiplies * growth,
            WEIGHT_SHARE if divides else OTHER_WEIGHT_SHARE,
            CLASS_RARE_FLOOR if classes and kind.multiplies else RARE_FLOOR,
            CLASS_INTERCEPT_SHARE if classes else INTERCEPT_SHARE,
            2.0 * growth * kind.magnitude,
            1.0 / NETWORK_LEAST_SCALE if task.is_network else math.inf,
            divides,
        )

    @method
    def floors(self, g: int) -> tuple[float, float]:
        return self.groups[g].floor, self.groups[g].rare

    @method
    def of_weight(
        self, weight: float, floors: tuple[float, float], inverse: float, kind: int
    ) -> float:
        """Return the slope of a weight in a column whose scale is ``1 / inverse``.

        A young column has no floor, since its scale may be tiny by chance.
        """
        floor = floors[0] if kind == FREQUENT else floors[1] if kind == RARE else 0.0
        at_zero = fma(floor, min(inverse, self.most_inverse), self.fixed)
        return min(fma(self.growth, abs(weight), at_zero), STEEPEST)

    @method
    def of_intercept(self, g: int, unit: float) -> float:
        return self.intercept_share * (unit + self.groups[g].norm)

    @method
    def restart(self, g: int) -> None:
        self.groups[g].gain, self.groups[g].wait = 1.0, 0.0

    @method
    def is_due(self, g: int, age: float) -> bool:
        """Count a row, and say whether to `measure` it."""
        state = self.groups[g]
        state.wait -= 1.0
        if state.wait >= 0.0:
            return False
        state.wait = survey_gap(age, state.measurements)
        state.measurements += 1.0
        return True

    @reduction
    def measure(
        self, rule: Rule, layout: Layout, columns: Standardizer, row: Row, g: int, span: int
    ) -> None:
        """Measure the weights that a row activates."""
        state, total, squares = self.groups[g], 0.0, 0.0
        for k in range(len(row.values)):
            j = row.column(k)
            inverse = columns.inverse[at(j)]
            if inverse > 0.0 and row.values[k] != columns.centre[at(j)]:
                for r in range(g, g + span):
                    size = min(abs(rule.value(layout.position(r, j))) / inverse, 1e150)
                    total, squares = total + size, squares + size * size
        share = 1.0 / min(state.measurements, columns.sample())
        state.total += (total / span - state.total) * share
        state.norm = rms(state.norm, math.sqrt(squares / span), share)

    @method
    def set_floors(self, g: int, unit: float, columns: Standardizer) -> None:
        state, each = self.groups[g], 1.0 / max(columns.clock[0].active, 1.0)
        root = math.sqrt(each)
        usual = state.total * each if self.growth else state.norm * root
        floor = ERROR_SHARE * unit * (each if self.divides else root) + self.weight_share * usual
        state.floor = 0.0 if self.fixed else state.gain * floor
        rarity = max(1.0 - columns.clock[0].n_frequent * each, 0.0)
        most = 0.0 if self.fixed else max(state.gain * self.rare_floor, LEAST_RARE_GAIN) * floor
        state.rare = state.floor + (most - state.floor) * rarity * rarity

    @method
    def adapt(self, g: int, agreement: float) -> None:
        """Errors that agree with the score show weights that lag; those that oppose it, noise."""
        gain = self.groups[g].gain * (1.0 + GAIN_RATE * agreement)
        least = LEAST_GAIN if self.growth else LEAST_GD_GAIN
        self.groups[g].gain = min(max(gain, least), MOST_GAIN)

    def magnitudes(self, groups: np.ndarray, inverse: np.ndarray) -> np.ndarray | None:
        """Return the magnitudes at which the textbook EG has these slopes at 0."""
        floors = self.groups["floor"][groups, None]
        if not floors.all():
            return None
        units = np.where(inverse > 0, inverse, 1 / len(inverse))
        return np.clip(floors * units / (2 * self.growth), 1e-300, 1e290)
