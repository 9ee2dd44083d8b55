"""The members' shares of the committee's score, learned by EG on the simplex."""

import math
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import method, reduction
from egd._state import records
from egd.supervised.steps.base import Outcome
from egd.supervised.steps.errors import Errors

TRACKER, AVERAGE, LEAST_SQUARES = range(3)
N_MEMBERS = 3

MIXING_RATE = 1.0  # the step, over the root of the recent squared gradients
SETTLED_RATE = 0.25  # the same with ``average=True``, whose shares must not chase the last rows
MIXING_MEMORY = 10_000.0  # rows that count as recent
LEAST_SHARE = 0.001  # of a member that is near the others, so that it can come back
GRADIENT_CLIP = 10.0  # in the units of the errors, so that one wild row does not freeze the shares
CAUTION = 0.25  # of the tracker's lead over its average, which is taken to be passing ...
MOST_LEAD = 2.5  # ... until it changes the errors by this squared share of their usual size
OUT = 0.01  # a member is out if its share is below this ...
OUT_OF_TRACKER = 0.36  # ... plus this much of the tracker's

_LEAST_VARIANCE = 1e-6  # so that rounding steers nothing


class _Fields(NamedTuple):
    values: np.ndarray  # for each group and member
    out: np.ndarray  # likewise: for how many rows it has been out, if it has had a chance
    groups: np.ndarray  # a record for each
    seats: np.ndarray  # for each member: 1 if it may have a share. The committee keeps it so
    gradients: np.ndarray  # this and the next are scratch, for each member
    floors: np.ndarray


class Shares(_Fields):
    __slots__ = ()
    saved = by_group = _Fields._fields[:3]

    @classmethod
    def of(cls, height: int, seated: list[bool]) -> "Shares":
        seats = np.array(seated, float)
        groups = records(height, variance=0)  # the recent sum of squared gradients
        values = np.tile(seats / seats.sum(), height)
        gradients, floors = np.zeros((2, N_MEMBERS))
        return cls(values, np.zeros(values.shape), groups, seats, gradients, floors)

    @method
    def mix(self, g: int, solves: bool) -> tuple[float, float, float]:
        """Return a group's shares. Once least squares has left, the average stands in for it."""
        a, b, c = (
            self.values[N_MEMBERS * g],
            self.values[N_MEMBERS * g + 1],
            self.values[N_MEMBERS * g + 2],
        )
        return (a, b, c) if solves else (a, b + c, 0.0)

    @reduction
    def learn(
        self,
        g: int,
        span: int,
        members: tuple[np.ndarray, ...],
        outcome: Outcome,
        errors: Errors,
    ) -> None:
        """Learn from the members' scores."""
        shares = self.values[N_MEMBERS * g :]
        shares[0], shares[1], shares[2] = self.mix(g, self.seats[LEAST_SQUARES] > 0.0)
        per_unit, per_scale = 1.0 / errors.unit(g), outcome.weight / errors.groups[g].gradient
        per_usual, variance, lead, moved = 1.0 / max(errors.groups[g].usual, 1e-150), 0.0, 0.0, 0.0
        for r in range(g, g + span):
            apart = min(abs(members[TRACKER][at(r)] - members[AVERAGE][at(r)]), 1e150)
            change = min(outcome.curvatures[at(r)] * apart, 1e150)  # in the error, between the two
            lead += change * min(apart * per_unit, 1e150)
            change = min(change * per_usual, 1e150)
            moved += change * change
        lead *= MOST_LEAD / max(moved, MOST_LEAD)
        # Only a loss that has a curvature can tell what the tracker's lead is worth.
        handicap = CAUTION * lead * per_scale if errors.is_smooth else 0.0
        for m in range(N_MEMBERS):
            gradient = distance = 0.0
            for r in range(g, g + span):
                apart = (members[m][at(r)] - outcome.scores[at(r)]) * per_unit
                gradient += outcome.errors[at(r)] * apart
                distance += apart * apart
            gradient = gradient * per_scale + handicap * (shares[TRACKER] - (m == TRACKER))
            gradient = min(max(gradient, -GRADIENT_CLIP), GRADIENT_CLIP)
            self.gradients[m] = gradient if abs(gradient) > 1e-50 else 0.0
            self.floors[m] = LEAST_SHARE * span / (span + distance) if distance < 1e100 else 0.0
            variance += shares[m] * self.gradients[m] * self.gradients[m]
        state = self.groups[g]
        state.variance += variance + (_LEAST_VARIANCE - state.variance) / MIXING_MEMORY
        rate = MIXING_RATE if self.seats[TRACKER] else SETTLED_RATE
        rate /= math.sqrt(state.variance + _LEAST_VARIANCE)
        for m in range(N_MEMBERS):
            step = min(max(rate * self.gradients[m], -1.0), 1.0)
            shares[m] = max(shares[m] * (1.0 + step + 0.5 * step * step), self.floors[m])
        self.normalize(g)
        out, least = self.out[N_MEMBERS * g :], OUT + OUT_OF_TRACKER * shares[TRACKER]
        for m in range(N_MEMBERS):
            out[m] = out[m] + 1.0 if shares[m] < least else 0.0

    @method
    def normalize(self, g: int) -> None:
        shares, total = self.values[N_MEMBERS * g :], 0.0
        shares[AVERAGE] += 1e-100  # which always has a seat
        for m in range(N_MEMBERS):
            total += shares[m] * self.seats[m]
        for m in range(N_MEMBERS):
            shares[m] *= self.seats[m] / total

    def restart(self) -> None:
        """Share evenly between the members that follow the rule's own weights."""
        start = self.seats * (np.arange(N_MEMBERS) != LEAST_SQUARES)
        self.values[:] = np.tile(start / start.sum(), len(self.groups))
        self.out[:] = 0.0
