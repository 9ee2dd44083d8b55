"""Lazy traces for one prediction, whose step costs O(active features) whatever lambda is.

The clock holds ``decay``, the product of the decays so far, and ``total``, the running sum of
``step * decay``. A traced weight stores ``scaled = trace / decay``, and the total up to which it
has ``paid``. It owes the step ``scaled * (total - paid)``, which it pays when it is next touched;
steps add for EG as for GD. A weight that is close to overflow is stepped at once.

Several predictions can lie one after another in these arrays, each with a clock of its own.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import bind, inlined, kernel
from egd._sums import add_exactly
from egd._types import Arrays, Floats, Integers, Record, Records
from egd.updaters import kernels as rules
from egd.updaters.rule import Rule

Row = tuple[Integers, Floats]  # the distinct indices of a state's non-zero features, and those

# An epoch ends when the clock's decay falls this low. A trace left unmarked for a whole epoch has
# shrunk by as much and is dropped. The total has 32 digits, so dividing by it costs no accuracy.
_LEAST_DECAY = 1e-14
_MOST_DECAY = 1e4  # importance ratios can raise it, which would use up those digits
_SAVED = "decay", "total", "total_error", "largest", "budget", "peak"


class Traces(NamedTuple):
    slots: Integers  # for each weight: 0, or 1 + its place in the next two arrays
    owners: Integers
    entries: Records
    clocks: Records

    @classmethod
    def of(cls, size: int, count: int = 1) -> Self:
        """Return no traces for ``size`` weights, which ``count`` predictions share equally."""
        # `epochs` is the number of epochs' ends that a trace outlives, unless it is marked again.
        entries = _state.records(size, scaled=0, paid=0, paid_error=0, epochs=0)
        clocks = _state.records(
            count,
            decay=1,
            total=0,
            total_error=0,
            largest=0,  # a bound on every scaled trace,
            budget=0,  # on every unpaid step,
            peak=0,  # and on every weight that owes one
            first=0,  # the places from here to `stop` are in use
            stop=0,
        )
        clocks["first"] = clocks["stop"] = np.arange(count) * (size // count)
        return cls(_state.zeros(size, np.int32), _state.zeros(size, np.int32), entries, clocks)

    @property
    def largest(self) -> Floats:
        """A bound on each prediction's traces."""
        return self.clocks["largest"] * self.clocks["decay"]

    def copy(self) -> Self:
        """Return traces that can `pay` in place of these."""
        live = self.entries[: int(self.clocks[0].stop)]
        return self._replace(entries=live.copy(), clocks=self.clocks.copy())

    def pay(self, rule: Rule) -> None:
        """Take the steps that are owed, because the weights are about to be read or changed."""
        if self.clocks["budget"].any():  # several predictions never owe any
            bind(settle_all, self, self.clocks[0], rule)(self, self.clocks[0], rule)
        self.clocks["peak"] = np.inf  # unknown, until the next step measures it

    def export(self) -> Arrays:
        places = self._places()
        live = {"owners": self.owners[places], "entries": self.entries[places]}
        return _state.export(live | self._clock_parts())

    def restore(self, arrays: Arrays) -> None:
        owners = np.zeros(np.size(arrays.get("owners", ())), np.int32)
        entries = np.zeros(len(owners), self.entries.dtype)
        _state.restore({"owners": owners, "entries": entries} | self._clock_parts(), arrays)
        check_owners(owners, len(self.slots))
        predictions = owners // (len(self.slots) // len(self.clocks))
        counts = np.bincount(predictions, minlength=len(self.clocks))
        self.slots[self.owners[self._places()]] = 0
        self.clocks["stop"] = self.clocks["first"] + counts
        places, order = self._places(), np.argsort(predictions, kind="stable")
        self.owners[places], self.entries[places] = owners[order], entries[order]
        self.slots[owners[order]] = places + 1

    def _places(self) -> Integers:
        spans = zip(self.clocks["first"], self.clocks["stop"], strict=True)
        return np.concatenate([np.arange(int(first), int(stop)) for first, stop in spans])

    def _clock_parts(self) -> Arrays:
        return {f"clocks.{name}": self.clocks[name] for name in _SAVED}


def check_owners(owners: Integers, count: int) -> None:
    if len(np.unique(owners[(owners >= 0) & (owners < count)])) != len(owners):
        raise ValueError("the traces name weights that do not exist, or one weight twice")


@inlined
def _owed(entry: Record, clock: Record) -> float:
    gap = (clock.total - entry.paid) + (clock.total_error - entry.paid_error)
    return entry.scaled * gap if gap != 0.0 else 0.0


@inlined
def _settle(entry: Record, clock: Record, rule: Rule, i: int) -> None:
    theta = _owed(entry, clock)
    if theta != 0.0:
        rule.cells[at(i)] = rules.next_cell(rule, i, theta)
    entry.paid, entry.paid_error = clock.total, clock.total_error


@kernel
def settle_all(traces: Traces, clock: Record, rule: Rule) -> None:
    """Bring every weight up to date, in O(live traces)."""
    peak = 0.0
    for place in range(int(clock.first), int(clock.stop)):
        i: int = np.int64(traces.owners[at(place)])  # type: ignore[assignment]
        _settle(traces.entries[at(place)], clock, rule, i)
        peak = max(peak, abs(rules.value(rule, i)))
    clock.budget, clock.peak = 0.0, peak


@kernel
def end_epoch(traces: Traces, clock: Record, rule: Rule, decay: float) -> None:
    """Bring every weight up to date, and restart the clock. A ``decay`` of 0 clears the traces."""
    settle_all(traces, clock, rule)
    kept, largest = int(clock.first), 0.0
    # Traces that have grown take longer to fade.
    change = math.log(decay) / -math.log(_LEAST_DECAY) + 1.0 if decay > 1.0 else -1.0
    for place in range(kept, int(clock.stop)):
        i, entry = traces.owners[at(place)], traces.entries[at(place)]
        trace, epochs = entry.scaled * decay, entry.epochs + change
        traces.slots[at(i)] = 0
        if epochs >= 0.0 and abs(trace) > 0.0:
            entry = traces.entries[at(kept)]
            entry.scaled, entry.paid, entry.paid_error, entry.epochs = trace, 0.0, 0.0, epochs
            traces.owners[at(kept)], traces.slots[at(i)] = i, kept + 1
            kept, largest = kept + 1, max(largest, abs(trace))
    clock.decay, clock.total, clock.total_error = 1.0, 0.0, 0.0
    clock.largest, clock.stop = largest, kept


@inlined
def touch(
    traces: Traces, clock: Record, rule: Rule, row: Row, start: int, decay: float, value: float
) -> float:
    """Decay all the traces, bring a row's weights up to date, and add their product to ``value``.

    Feature ``f`` has the weight ``start + f``.
    """
    clock.decay *= decay
    if not _LEAST_DECAY <= clock.decay <= _MOST_DECAY:
        end_epoch(traces, clock, rule, clock.decay)
    (indices, x), peak = row, clock.peak
    for k in range(len(x)):
        i = start + indices[k]
        slot = traces.slots[at(i)]
        if slot:
            entry = traces.entries[at(slot - 1)]
            _settle(entry, clock, rule, i)
            entry.epochs = max(entry.epochs, 1.0)
        else:
            place = int(clock.stop)
            traces.owners[at(place)], traces.slots[at(i)], clock.stop = i, place + 1, place + 1
            entry = traces.entries[at(place)]
            entry.scaled, entry.epochs = 0.0, 1.0
            entry.paid, entry.paid_error = clock.total, clock.total_error
        weight = rules.value(rule, i)
        value, peak = value + weight * x[k], max(peak, abs(weight))
    clock.peak = peak
    return value


@inlined
def read(traces: Traces, clock: Record, rule: Rule, row: Row, start: int, value: float) -> float:
    """Add the product of a row with its weights to ``value``. Nothing changes."""
    indices, x = row
    for k in range(len(x)):
        i = start + indices[k]
        slot = traces.slots[at(i)]
        theta = _owed(traces.entries[at(slot - 1)], clock) if slot else 0.0
        if theta != 0.0:
            value += rules.weight_of(rule, rules.next_cell(rule, i, theta)) * x[k]
        else:
            value += rules.value(rule, i) * x[k]
    return value


@inlined
def trace(traces: Traces, clock: Record, i: int) -> float:
    """Return the trace of a weight that was just touched."""
    return traces.entries[at(traces.slots[at(i)] - 1)].scaled * clock.decay


@inlined
def set_trace(traces: Traces, clock: Record, i: int, value: float) -> None:
    """Set the trace of a weight that was just touched."""
    scaled = value * (1.0 / clock.decay)
    traces.entries[at(traces.slots[at(i)] - 1)].scaled = scaled
    clock.largest = max(clock.largest, abs(scaled))


@kernel
def clear(traces: Traces, clock: Record, rule: Rule, row: Row, start: int) -> None:
    """Clear the traces of a row's weights, which need not have been touched."""
    for feature in row[0]:
        slot = traces.slots[at(start + feature)]
        if slot:
            _settle(traces.entries[at(slot - 1)], clock, rule, start + feature)
            traces.entries[at(slot - 1)].scaled = 0.0


@inlined
def push(traces: Traces, clock: Record, rule: Rule, step: float) -> bool:
    """Step each weight by ``step`` times its trace. On overflow, step none and return false.

    The rule's steps must add, as those of `GD` and `EG` do.
    """
    term = step * clock.decay
    budget = clock.budget + abs(term) * clock.largest
    if not (abs(clock.total + term) < LIMIT and rules.can_defer(rule, clock.peak, budget)):
        return _push_now(traces, clock, rule, term)
    clock.total, clock.total_error = add_exactly(clock.total, clock.total_error, term)
    clock.budget = budget
    return True


@kernel
def _push_now(traces: Traces, clock: Record, rule: Rule, term: float) -> bool:
    settle_all(traces, clock, rule)
    for commits in range(2):  # the first round only looks
        for place in range(int(clock.first), int(clock.stop)):
            i: int = np.int64(traces.owners[at(place)])  # type: ignore[assignment]
            cell = rules.next_cell(rule, i, term * traces.entries[at(place)].scaled)
            size = abs(rules.weight_of(rule, cell))
            if not (size < LIMIT and cell > -LIMIT):
                return False
            if commits:
                rule.cells[at(i)], clock.peak = cell, max(clock.peak, size)
    return abs(term) < np.inf
