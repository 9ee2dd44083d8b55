"""Lazy eligibility traces, whose step costs O(active features) whatever lambda is.

``phi`` is the product of the decays so far, and ``S`` the running sum of ``step * phi``. A traced
weight stores ``z = trace / phi``, and the ``S`` at which it was last brought up to date. It owes
the step ``z * (S - S_then)``, which it pays when it is next touched; steps add for EG as for GD.
A rule that cannot defer, or that is close to overflow, is stepped at once instead.
"""

from typing import Any, NamedTuple

import numpy as np

from egd import _state
from egd._compile.intrinsics import at, prefetch
from egd._compile.jit import bind, method
from egd._sums import add_exactly
from egd._updaters.rule import LIMIT, Rule, Stage

# An epoch ends when phi falls this low. A trace left unmarked for a whole epoch has shrunk by as
# much and is dropped. S is kept to 32 digits, so dividing by so small a phi costs no accuracy.
_EPOCH = 1e-14

_Z, _THEN, _THEN_ERROR, _MARKED = range(4)
# LARGEST bounds every |z|, BUDGET every unpaid step, and PEAK every weight that owes one.
_PHI, _SUM, _SUM_ERROR, _LARGEST, _BUDGET, _PEAK = range(6)


class Traces(NamedTuple):
    slots: np.ndarray  # for each weight: 0, or 1 + its place in the next two arrays
    owners: np.ndarray
    records: np.ndarray
    live: np.ndarray  # one number: the places in use
    clock: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Traces":
        clock = np.zeros(6)
        clock[_PHI] = 1.0
        slots, owners = np.zeros(size, np.int32), np.zeros(size, np.int64)
        records = _state.aligned_zeros(4 * size).reshape(size, 4)
        return cls(slots, owners, records, np.zeros(1, np.int64), clock)

    @method
    def owed(self, place: int) -> float:
        record = self.records[at(place)]
        gap = (self.clock[_SUM] - record[_THEN]) + (self.clock[_SUM_ERROR] - record[_THEN_ERROR])
        return record[_Z] * gap if gap != 0.0 else 0.0

    @method
    def weight(self, rule: Rule, i: int) -> float:
        """Return a weight, with what it owes. Nothing changes."""
        slot = self.slots[at(i)]
        theta = self.owed(slot - 1) if slot else 0.0
        return rule.value_after(i, theta) if theta != 0.0 else rule.value(i)

    @method
    def settle(self, rule: Rule, place: int, i: int) -> None:
        theta = self.owed(place)
        if theta != 0.0:
            rule.move(i, theta)
        self.records[at(place), _THEN] = self.clock[_SUM]
        self.records[at(place), _THEN_ERROR] = self.clock[_SUM_ERROR]

    @method
    def settle_all(self, rule: Rule) -> None:
        """Bring every weight up to date, in O(live traces)."""
        peak = 0.0
        for place in range(self.live[0]):
            self.settle(rule, place, self.owners[place])
            peak = max(peak, abs(rule.value(self.owners[place])))
        self.clock[_BUDGET], self.clock[_PEAK] = 0.0, peak

    @method
    def touch(self, rule: Rule, i: int) -> float:
        """Bring a weight up to date, so that its trace may be marked. Return the trace."""
        place = self.slots[at(i)] - 1
        if place < 0:
            place = self.live[0]
            self.live[0] = self.slots[at(i)] = place + 1
            self.owners[at(place)] = i
            self.records[at(place), _Z] = 0.0
            self.records[at(place), _THEN] = self.clock[_SUM]
            self.records[at(place), _THEN_ERROR] = self.clock[_SUM_ERROR]
        else:
            self.settle(rule, place, i)
        self.records[at(place), _MARKED] = 1.0
        self.clock[_PEAK] = max(self.clock[_PEAK], abs(rule.value(i)))
        return self.records[at(place), _Z] * self.clock[_PHI]

    @method
    def mark(self, i: int, trace: float) -> None:
        """Set the trace of a weight that was just touched."""
        z = trace * (1.0 / self.clock[_PHI])
        self.records[at(self.slots[at(i)] - 1), _Z] = z
        self.clock[_LARGEST] = max(self.clock[_LARGEST], abs(z))

    @method
    def unmark(self, rule: Rule, i: int) -> None:
        place = self.slots[at(i)] - 1
        if place >= 0:
            self.settle(rule, place, i)
            self.records[at(place), _Z] = 0.0

    @method
    def largest(self) -> float:
        """Return a bound on the size of every trace."""
        return self.clock[_LARGEST] * self.clock[_PHI]

    @method
    def prefetch(self, rule: Rule, i: int) -> None:
        """Hint that a weight and its trace are needed soon."""
        rule.prefetch(i)
        prefetch(self.slots, i)

    @method
    def prefetch_record(self, i: int) -> None:
        """Follow up on `prefetch`, once the weight's slot has had time to arrive."""
        prefetch(self.records, 4 * (self.slots[at(i)] - 1))

    @method
    def decay(self, rule: Rule, factor: float) -> None:
        """Multiply every trace by ``factor``. A factor of 0 clears them."""
        self.clock[_PHI] *= factor
        phi = self.clock[_PHI]
        if phi >= _EPOCH:
            return
        kept, largest, peak = 0, 0.0, 0.0
        for place in range(self.live[0]):
            i, z = self.owners[place], self.records[place, _Z] * phi
            self.settle(rule, place, i)
            if self.records[place, _MARKED] != 0.0 and phi != 0.0 and z != 0.0:
                self.owners[at(kept)] = i
                record = self.records[at(kept)]
                record[_Z], record[_THEN], record[_THEN_ERROR], record[_MARKED] = z, 0.0, 0.0, 0.0
                kept += 1
                self.slots[at(i)] = kept
                largest, peak = max(largest, abs(z)), max(peak, abs(rule.value(i)))
            else:
                self.slots[at(i)] = 0
        self.live[0] = kept
        clock = self.clock
        clock[_PHI], clock[_SUM], clock[_SUM_ERROR] = 1.0, 0.0, 0.0
        clock[_LARGEST], clock[_BUDGET], clock[_PEAK] = largest, 0.0, peak

    @method
    def push(self, rule: Rule, stage: Stage, step: float) -> bool:
        """Step each weight by ``step * trace``. On overflow, change none and return false."""
        clock = self.clock
        term = step * clock[_PHI]
        budget = clock[_BUDGET] + abs(term) * clock[_LARGEST]
        if abs(clock[_SUM] + term) < LIMIT and rule.can_defer(clock[_PEAK], budget):
            clock[_SUM], clock[_SUM_ERROR] = add_exactly(clock[_SUM], clock[_SUM_ERROR], term)
            clock[_BUDGET] = budget
            return True
        self.settle_all(rule)
        live = self.live[0]
        for place in range(live):
            stage.theta[place] = term * self.records[place, _Z]
        if not (
            abs(term) < np.inf and rule.apply_at(self.owners[:live], stage.theta[:live], stage.undo)
        ):
            return False
        for place in range(live):
            clock[_PEAK] = max(clock[_PEAK], abs(rule.value(self.owners[place])))
        return True

    def paid_copy(self, rule: Any) -> Rule:
        if self.clock[_BUDGET] == 0:
            return rule
        copy = rule._replace(cells=rule.cells.copy())
        bind(_pay_into, self, copy)(self, copy)
        return copy

    def pay(self, rule: Rule) -> None:
        if self.live[0]:
            bind(_settle_all, self, rule)(self, rule)
            self.clock[_PEAK] = np.inf  # unknown, until the next step measures it

    def export(self) -> _state.Arrays:
        live = self.live[0]
        return {"owners": self.owners[:live], "records": self.records[:live], "clock": self.clock}

    def restore(self, arrays: _state.Arrays) -> None:
        live = min(np.size(arrays.get("owners", ())), len(self.slots))
        self.live[0] = live
        for name, target in self.export().items():
            _state.fill(target, arrays, name)
        owners = self.owners[:live]
        if len(np.unique(owners[(owners >= 0) & (owners < len(self.slots))])) != live:
            raise ValueError("the traces name weights that do not exist, or one weight twice")
        self.slots[owners] = np.arange(1, live + 1)


def _settle_all(traces: Traces, rule: Rule) -> None:
    traces.settle_all(rule)


def _pay_into(traces: Traces, copy: Rule) -> None:
    for place in range(traces.live[0]):
        theta = traces.owed(place)
        if theta != 0.0:
            copy.move(traces.owners[place], theta)
