"""Lazy traces for one prediction, whose step costs O(active features) whatever lambda is.

The clock holds ``decay``, the product of the decays so far, and ``total``, the running sum of
``step * decay``. A traced weight stores ``scaled = trace / decay``, and the total up to which it
has ``paid``. It owes the step ``scaled * (total - paid)``, which it pays when it is next touched;
steps add for EG as for GD. A rule that cannot defer, or is close to overflow, is stepped at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egd import _state
from egd._intrinsics import at, prefetch
from egd._jit import bind, method
from egd.features.rows import SparseRow
from egd._sums import add_exactly
from egd.updaters.rule import LIMIT, Rule, Stage

# An epoch ends when the clock's decay falls this low. A trace left unmarked for a whole epoch has
# shrunk by as much and is dropped. The total has 32 digits, so dividing by it costs no accuracy.
_LEAST_DECAY = 1e-14
_MOST_DECAY = 1e4  # importance ratios can raise it, which would use up those digits


class SingleTraces(NamedTuple):
    slots: np.ndarray  # for each weight: 0, or 1 + its place in the next two arrays
    owners: np.ndarray
    records: np.ndarray
    live: np.ndarray  # one number: the places in use
    clock: np.ndarray

    @classmethod
    def of(cls, size: int) -> "SingleTraces":
        # `epochs` is the number of epochs' ends that a trace outlives, unless it is marked again.
        records = _state.records(size, scaled=0, paid=0, paid_error=0, epochs=0)
        # `largest` bounds every scaled trace, `budget` every unpaid step, `peak` every debtor.
        clock = _state.records(1, decay=1, total=0, total_error=0, largest=0, budget=0, peak=0)
        slots, owners = np.zeros(size, np.int32), np.zeros(size, np.int64)
        return cls(slots, owners, records, np.zeros(1, np.int64), clock)

    @method
    def n_predictions(self) -> int:
        return 1

    @method
    def position(self, feature: int, p: int) -> int:
        return feature

    @method
    def owed(self, place: int) -> float:
        record, clock = self.records[at(place)], self.clock[0]
        gap = (clock.total - record.paid) + (clock.total_error - record.paid_error)
        return record.scaled * gap if gap != 0.0 else 0.0

    @method
    def settle(self, rule: Rule, place: int, i: int) -> None:
        theta = self.owed(place)
        if theta != 0.0:
            rule.move(i, theta)
        record, clock = self.records[at(place)], self.clock[0]
        record.paid, record.paid_error = clock.total, clock.total_error

    @method
    def settle_all(self, rule: Rule) -> None:
        """Bring every weight up to date, in O(live traces)."""
        peak = 0.0
        for place in range(self.live[0]):
            self.settle(rule, place, self.owners[place])
            peak = max(peak, abs(rule.value(self.owners[place])))
        self.clock[0].budget, self.clock[0].peak = 0.0, peak

    @method
    def touch(
        self, rule: Rule, row: SparseRow, start: int, now: np.ndarray, values: np.ndarray
    ) -> None:
        clock = self.clock[0]
        for factor in (now[0].continues, now[0].decay):
            clock.decay *= factor
            if not _LEAST_DECAY <= clock.decay <= _MOST_DECAY:
                self.end_epoch(rule)
        value, peak = values[0], clock.peak
        for k in range(len(row.indices)):
            i = start + row.indices[k]
            place = self.slots[at(i)] - 1
            if place < 0:
                place = self.live[0]
                self.live[0] = self.slots[at(i)] = place + 1
                self.owners[at(place)] = i
                record = self.records[at(place)]
                record.scaled, record.epochs = 0.0, 1.0
                record.paid, record.paid_error = clock.total, clock.total_error
            else:
                self.settle(rule, place, i)
                self.records[at(place)].epochs = max(self.records[at(place)].epochs, 1.0)
            weight = rule.value(i)
            value += weight * row.values[k]
            peak = max(peak, abs(weight))
        values[0], clock.peak = value, peak

    @method
    def end_epoch(self, rule: Rule) -> None:
        """Bring every weight up to date, drop the traces that have faded, and restart the clock."""
        clock = self.clock[0]
        decay, kept, largest, peak = clock.decay, 0, 0.0, 0.0
        # Traces that have grown take longer to fade.
        change = math.log(decay) / -math.log(_LEAST_DECAY) + 1.0 if decay > 1.0 else -1.0
        for place in range(self.live[0]):
            i, record = self.owners[place], self.records[place]
            self.settle(rule, place, i)
            trace, epochs = record.scaled * decay, record.epochs + change
            if epochs >= 0.0 and abs(trace) > 0.0:
                self.owners[at(kept)] = i
                record = self.records[at(kept)]
                record.scaled, record.paid, record.paid_error = trace, 0.0, 0.0
                record.epochs = epochs
                kept += 1
                self.slots[at(i)] = kept
                largest, peak = max(largest, abs(trace)), max(peak, abs(rule.value(i)))
            else:
                self.slots[at(i)] = 0
        self.live[0] = kept
        clock.decay, clock.total, clock.total_error = 1.0, 0.0, 0.0
        clock.largest, clock.budget, clock.peak = largest, 0.0, peak

    @method
    def read(self, rule: Rule, row: SparseRow, start: int, values: np.ndarray) -> None:
        value = values[0]
        for k in range(len(row.indices)):
            i = start + row.indices[k]
            slot = self.slots[at(i)]
            theta = self.owed(slot - 1) if slot else 0.0
            weight = rule.value_after(i, theta) if theta != 0.0 else rule.value(i)
            value += weight * row.values[k]
        values[0] = value

    @method
    def trace(self, i: int) -> float:
        return self.records[at(self.slots[at(i)] - 1)].scaled * self.clock[0].decay

    @method
    def set_trace(self, i: int, p: int, trace: float) -> None:
        clock = self.clock[0]
        scaled = trace * (1.0 / clock.decay)
        self.records[at(self.slots[at(i)] - 1)].scaled = scaled
        clock.largest = max(clock.largest, abs(scaled))

    @method
    def clear(self, rule: Rule, row: SparseRow, start: int) -> None:
        """Clear the traces of a row's weights, which need not have been touched."""
        for feature in row.indices:
            place = self.slots[at(start + feature)] - 1
            if place >= 0:
                self.settle(rule, place, start + feature)
                self.records[at(place)].scaled = 0.0

    def largest(self, p: int) -> float:
        return self.clock[0].largest * self.clock[0].decay

    @method
    def push(self, rule: Rule, stage: Stage, now: np.ndarray) -> bool:
        clock = self.clock[0]
        term = now[0].step * clock.decay
        budget = clock.budget + abs(term) * clock.largest
        if abs(clock.total + term) < LIMIT and rule.can_defer(clock.peak, budget):
            clock.total, clock.total_error = add_exactly(clock.total, clock.total_error, term)
            clock.budget = budget
            return True
        if clock.budget != 0.0:
            self.settle_all(rule)
        live, peak, scaled = self.live[0], 0.0, self.records["scaled"]
        for place in range(live):
            stage.theta[place] = term * scaled[place]
        if not (
            abs(term) < np.inf and rule.apply_at(self.owners[:live], stage.theta[:live], stage.undo)
        ):
            return False
        for place in range(live if rule.can_defer(0.0, 0.0) else 0):
            peak = max(peak, abs(rule.value(self.owners[place])))
        clock.peak = peak
        return True

    @method
    def set_magnitude(self, rule: Rule, p: int, magnitude: float) -> None:
        self.settle_all(rule)
        rule.set_magnitude(magnitude)

    @method
    def prefetch(self, rule: Rule, near: SparseRow, far: SparseRow) -> None:
        for i in far.indices:
            rule.prefetch(i)
            prefetch(self.slots, i)
        for i in near.indices:  # by now their slots have arrived
            prefetch(self.records, self.slots[at(i)] - 1)

    def paid_copy(self, rule: Any) -> Rule:
        if self.clock[0].budget == 0:
            return rule
        copy = rule._replace(cells=rule.cells.copy())
        bind(_pay_into, self, copy)(self, copy)
        return copy

    def pay(self, rule: Rule) -> None:
        if self.live[0]:
            bind(_settle_all, self, rule)(self, rule)
            self.clock[0].peak = np.inf  # unknown, until the next step measures it

    def export(self) -> _state.Arrays:
        return _state.export(self._parts())

    def restore(self, arrays: _state.Arrays) -> None:
        self.live[0] = live = min(np.size(arrays.get("owners", ())), len(self.slots))
        _state.restore(self._parts(), arrays)
        check_owners(self.owners[:live], len(self.slots))
        self.slots[self.owners[:live]] = np.arange(1, live + 1)

    def _parts(self) -> _state.Arrays:
        live = self.live[0]
        return {"owners": self.owners[:live], "records": self.records[:live], "clock": self.clock}


def check_owners(owners: np.ndarray, count: int) -> None:
    if len(np.unique(owners[(owners >= 0) & (owners < count)])) != len(owners):
        raise ValueError("the traces name weights that do not exist, or one weight twice")


def _settle_all(traces: SingleTraces, rule: Rule) -> None:
    traces.settle_all(rule)


def _pay_into(traces: SingleTraces, copy: Rule) -> None:
    for place in range(traces.live[0]):
        theta = traces.owed(place)
        if theta != 0.0:
            copy.move(traces.owners[place], theta)
