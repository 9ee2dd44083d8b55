"""Lazy traces for many predictions, with a feature's numbers for all of them side by side.

Each prediction has its own decays, and a ratio of 0 may clear it on any step, so they cannot share
the epochs of `single.Traces`. They share instead the moment at which a feature was last touched.
For each recent moment and prediction, ``decays`` is the product of the decays since, and ``steps``
the sum of the steps since, each times the product before it. A weight owes ``trace * steps``.

Only the moments of the newest block are kept current. Older ones are kept up to that block's first
moment, which gives the rest. When the moments run out, every weight is brought up to date.

Every inner loop runs over the predictions, without a branch or a call, so that it vectorises.
"""

from typing import NamedTuple, Self

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at, prefetch
from egd._jit import bind, inlined, kernel
from egd._types import Arrays, Floats, Integers, Records
from egd.rl.traces.single import Row, check_owners
from egd.updaters import eg
from egd.updaters import kernels as rules
from egd.updaters.rule import SIGNED, UNSIGNED, Rule

_BLOCK = 16
_MOMENTS = 512  # one more row stands for no time at all
_FADED = 1e-30  # smaller shares are dropped: they would soon be denormal, which is slow
_MOST_GROWTH = 1e100  # of a product of decays, which importance ratios can raise


class Scratch(NamedTuple):
    """An entry for each prediction. A thread that reads has its own."""

    magnitudes: Floats  # from `load_magnitudes`
    theta: Floats
    stepped: Floats

    @classmethod
    def of(cls, count: int) -> Self:
        return cls(*np.empty((3, count)))


class SharedTraces(NamedTuple):
    traces: Floats  # a row for each feature, as it was when that was last touched
    moments: Integers  # for each feature: 0, or 1 + that moment
    owners: Integers  # the features that have one
    steps: Floats
    decays: Floats
    largest: Floats  # a bound on each prediction's traces,
    peaks: Floats  # on its traced weights,
    budgets: Floats  # and on its unpaid steps
    clock: Records
    scratch: Scratch

    @classmethod
    def of(cls, count: int, n_features: int) -> Self:
        moments, owners = (_state.zeros(n_features, np.int64) for _ in range(2))
        steps, decays = (_state.zeros((_MOMENTS + 1, count)) for _ in range(2))
        decays[0] = decays[_MOMENTS] = 1.0
        bounds = _state.zeros(count), _state.zeros(count), _state.zeros(count)
        traces = _state.zeros((n_features, count))
        clock = _state.records(1, now=0, live=0, growth=1)
        return cls(traces, moments, owners, steps, decays, *bounds, clock, Scratch.of(count))

    def copy(self) -> Self:
        """Return traces that can `pay` in place of these."""
        return self._replace(**{name: getattr(self, name).copy() for name in self._fields[:-1]})

    def pay(self, rule: Rule) -> None:
        """Take the steps that are owed, because the weights are about to be read or changed."""
        bind(settle_all, self, rule)(self, rule)
        self.peaks[:] = np.inf  # unknown, until the next step measures them

    def export(self) -> Arrays:
        return _state.export(self._parts())

    def restore(self, arrays: Arrays) -> None:
        _state.restore({"clock": self.clock}, arrays)
        now, live = self.clock[0].now, self.clock[0].live
        if now not in range(_MOMENTS) or not 0 <= live <= len(self.owners):
            raise ValueError("the clock of the traces is out of range")
        _state.restore(self._parts(), arrays)
        owners = self.owners[: int(live)]
        check_owners(owners, len(self.owners))
        timely = (self.moments >= 0) & (self.moments <= now + 1)
        if not (timely.all() and np.array_equal(np.flatnonzero(self.moments), np.sort(owners))):
            raise ValueError("the moments of the traces do not fit their clock and their owners")

    def _parts(self) -> Arrays:
        moments, live = int(self.clock[0].now) + 1, int(self.clock[0].live)
        whole = ("traces", "moments", "largest", "peaks", "budgets", "clock")
        return {name: getattr(self, name) for name in whole} | {
            "owners": self.owners[:live],
            "steps": self.steps[:moments],
            "decays": self.decays[:moments],
        }


@inlined
def load_magnitudes(rule: Rule, scratch: Scratch) -> None:
    """Note each prediction's magnitude, which is that of its weight for the first feature."""
    for p in range(len(scratch.magnitudes) if rule.kind == SIGNED else 0):
        scratch.magnitudes[p] = rules.magnitude(rule, p)


@inlined
def fetch(array: Floats, row: Row, k: int, width: int) -> None:
    """Hint that the ``width`` entries of the feature after a row's ``k``-th are needed soon."""
    for i in range(0, width if k + 1 < len(row[0]) else 0, 8):  # a cache line at a time
        prefetch(array, row[0][k + 1] * width + i)


@inlined
def _history(shared: SharedTraces, feature: int) -> tuple[int, int]:
    """Return the two moments that together span the time since a feature was touched."""
    moment, first = shared.moments[at(feature)] - 1, int(shared.clock[0].now) // _BLOCK * _BLOCK
    return moment, first if moment < first else _MOMENTS


@kernel
def _step_row(rule: Rule, feature: int, scratch: Scratch) -> None:
    """Write to ``stepped`` what a feature's cells would be after the steps in ``theta``."""
    (m, theta, stepped), applied = scratch, 0
    cells = rule.cells[feature * len(m) :]
    if rule.kind != SIGNED:
        for p in range(len(m)):
            stepped[p] = cells[p] + theta[p]
        return
    for p in range(len(m)):
        applied += eg.series_applies(cells[p], m[p], theta[p])
        stepped[p] = eg.series_step(cells[p], m[p], theta[p])
    for p in range(len(m) if applied < len(m) else 0):
        if not eg.series_applies(cells[p], m[p], theta[p]):
            stepped[p] = eg.exact_step(cells[p], m[p], theta[p])


@inlined
def _look_ahead(shared: SharedTraces, rule: Rule, feature: int, scratch: Scratch) -> None:
    """Write to ``stepped`` what a feature's cells would be, once they are up to date."""
    count = len(scratch.theta)
    if not shared.moments[at(feature)]:
        for p in range(count):
            scratch.stepped[p] = rule.cells[at(feature * count + p)]
        return
    (old, new), traces = _history(shared, feature), shared.traces[at(feature)]
    steps, decays, later = shared.steps[at(old)], shared.decays[at(old)], shared.steps[at(new)]
    for p in range(count):
        step, trace = steps[p] + decays[p] * later[p], traces[p]
        scratch.theta[p] = trace * step if step != 0.0 else 0.0
    _step_row(rule, feature, scratch)


@inlined
def _to_weights(rule: Rule, cells: Floats) -> None:
    for p in range(len(cells) if rule.kind == UNSIGNED else 0):
        cells[p] = np.exp(cells[p])


@kernel
def _settle(shared: SharedTraces, rule: Rule, feature: int) -> None:
    """Bring a feature up to date, except for its moment, and leave its weights in ``stepped``."""
    stepped, peaks = shared.scratch.stepped, shared.peaks
    _look_ahead(shared, rule, feature, shared.scratch)
    if shared.moments[at(feature)]:
        (old, new), traces = _history(shared, feature), shared.traces[at(feature)]
        decays, later = shared.decays[at(old)], shared.decays[at(new)]
        for p in range(len(peaks)):
            decay, trace = decays[p] * later[p], traces[p]
            traces[p] = trace * decay if decay != 0.0 else 0.0
            rule.cells[at(feature * len(peaks) + p)] = stepped[p]
    _to_weights(rule, stepped)
    for p in range(len(peaks)):
        peaks[p] = max(peaks[p], abs(stepped[p]))


@kernel
def settle_all(shared: SharedTraces, rule: Rule) -> None:
    """Bring every weight up to date, drop the traces that have faded, and restart the clock."""
    clock, largest, kept = shared.clock[0], shared.largest, 0
    load_magnitudes(rule, shared.scratch)
    for p in range(len(largest)):
        largest[p] = shared.peaks[p] = shared.budgets[p] = 0.0
    for feature in shared.owners[: int(clock.live)]:
        _settle(shared, rule, feature)
        traces = shared.traces[at(feature)]
        for p in range(len(largest)):
            largest[p] = max(largest[p], abs(traces[p]))
    for feature in shared.owners[: int(clock.live)]:
        traces, alive = shared.traces[at(feature)], 0
        for p in range(len(largest)):
            faded = abs(traces[p]) <= _FADED * min(largest[p], LIMIT)
            traces[p] = 0.0 if faded else traces[p]
            alive += not faded
        shared.moments[at(feature)], shared.owners[at(kept)] = alive > 0, feature
        kept += alive > 0
    for p in range(len(largest)):
        shared.steps[0, p], shared.decays[0, p] = 0.0, 1.0
    clock.now, clock.live, clock.growth = 0.0, kept, 1.0


@kernel
def decay(shared: SharedTraces, rule: Rule, factors: Floats) -> None:
    """Decay every trace, and begin the next moment."""
    clock, most = shared.clock[0], 0.0
    for factor in factors:
        most = max(most, factor)
    if clock.now == _MOMENTS - 1 or clock.growth * most > _MOST_GROWTH:
        settle_all(shared, rule)
    now = int(clock.now) + 1
    first = (now - 1) // _BLOCK * _BLOCK
    for old in range(first, now):
        decays = shared.decays[at(old)]
        for p in range(len(factors)):
            product = decays[p] * factors[p]
            decays[p] = product if product > _FADED else 0.0
    later_steps, later_decays = shared.steps[at(first)], shared.decays[at(first)]
    for old in range(first if now % _BLOCK == 0 else 0):
        steps, decays = shared.steps[old], shared.decays[old]
        for p in range(len(factors)):
            steps[p] += decays[p] * later_steps[p]
            product = decays[p] * later_decays[p]
            decays[p] = product if product > _FADED else 0.0
    for p in range(len(factors)):
        shared.largest[p] = factors[p] * shared.largest[p] if factors[p] != 0.0 else 0.0
        shared.steps[at(now), p], shared.decays[at(now), p] = 0.0, 1.0
    clock.now, clock.growth = now, max(clock.growth * most, 1.0)


@inlined
def touch(shared: SharedTraces, rule: Rule, row: Row, values: Floats) -> None:
    """Bring a row's weights up to date, and add each prediction's product to ``values``."""
    clock, weights = shared.clock[0], shared.scratch.stepped
    for k in range(len(row[0])):
        feature: int = np.int64(row[0][k])  # type: ignore[assignment]
        x = row[1][k]
        _settle(shared, rule, feature)
        if not shared.moments[at(feature)]:
            shared.owners[int(clock.live)] = feature
            clock.live += 1.0
        shared.moments[at(feature)] = int(clock.now) + 1
        for p in range(len(values)):
            values[p] += weights[p] * x


@kernel
def read(shared: SharedTraces, rule: Rule, row: Row, values: Floats, scratch: Scratch) -> None:
    """Add each prediction's product with a row to ``values``. Nothing changes."""
    for k in range(len(row[0])):
        feature: int = np.int64(row[0][k])  # type: ignore[assignment]
        x = row[1][k]
        fetch(rule.cells, row, k, len(values))
        fetch(shared.traces, row, k, len(values))
        _look_ahead(shared, rule, feature, scratch)
        _to_weights(rule, scratch.stepped)
        for p in range(len(values)):
            values[p] += scratch.stepped[p] * x


@kernel
def push(shared: SharedTraces, rule: Rule, step: Floats) -> bool:
    """Step each weight by its ``step`` times its trace. On overflow, step none and say so."""
    clock, deferrable = shared.clock[0], True
    for p in range(len(step)):
        shared.budgets[p] += abs(step[p]) * shared.largest[p]
        deferrable &= abs(step[p]) * clock.growth < LIMIT
        deferrable &= rules.can_defer(rule, shared.peaks[p], shared.budgets[p])
    if deferrable:
        for old in range(int(clock.now) // _BLOCK * _BLOCK, int(clock.now) + 1):
            steps, decays = shared.steps[at(old)], shared.decays[at(old)]
            for p in range(len(step)):
                steps[p] += step[p] * decays[p]
        return True
    settle_all(shared, rule)
    scratch = shared.scratch
    for commits in range(2):  # the first round only looks
        for feature in shared.owners[: int(clock.live)]:
            cells = rule.cells[feature * len(step) :]
            for p in range(len(step)):
                scratch.theta[p] = step[p] * shared.traces[at(feature), p]
            _step_row(rule, feature, scratch)
            for p in range(len(step)):
                size = abs(rules.weight_of(rule, scratch.stepped[p]))
                if not (size < LIMIT and scratch.stepped[p] > -LIMIT):
                    return False
                if commits:
                    cells[p], shared.peaks[p] = scratch.stepped[p], max(shared.peaks[p], size)
    return True


@kernel
def settle_prediction(shared: SharedTraces, rule: Rule, p: int) -> None:
    """Bring one prediction's weights and traces up to date."""
    for feature in shared.owners[: int(shared.clock[0].live)]:
        (old, new), i = _history(shared, feature), feature * len(shared.peaks) + p
        trace = shared.traces[feature, p]
        step = shared.steps[old, p] + shared.decays[old, p] * shared.steps[new, p]
        if step != 0.0:
            rule.cells[i] = rules.next_cell(rule, i, trace * step)
        decay = shared.decays[old, p] * shared.decays[new, p]
        shared.traces[feature, p] = trace * decay if decay != 0.0 else 0.0
    for old in range(int(shared.clock[0].now) + 1):
        shared.steps[old, p], shared.decays[old, p] = 0.0, 1.0
