"""Lazy traces for many predictions, with a feature's numbers for all of them side by side.

Each prediction has its own decays, and a ratio of 0 may clear it on any step, so they cannot share
the epochs of `SingleTraces`. They share instead the moment at which a feature was last touched. For
each recent moment and prediction, ``decays`` is the product of the decays since, and ``steps`` the
sum of the steps since, each times the product before it. A weight owes ``trace * steps``.

Only the moments of the newest block are kept current. Older ones are kept up to that block's first
moment, which gives the rest. When the moments run out, every weight is brought up to date.
"""

from typing import Any, NamedTuple

import numpy as np

from egd import _state
from egd._intrinsics import at
from egd._jit import bind, method
from egd.features.rows import SparseRow
from egd.rl.traces.single import check_owners
from egd.updaters.elementwise import Elementwise
from egd.updaters.rule import LIMIT, Stage

_BLOCK = 16
_MOMENTS = 512  # one more row stands for no time at all
BYTES_A_PREDICTION = 16 * _MOMENTS + 1000
_FADED = 1e-30  # smaller shares are dropped: they would soon be denormal, which is slow
_MOST_GROWTH = 1e100  # of a product of decays, which importance ratios can raise


class SharedTraces(NamedTuple):
    traces: np.ndarray  # as they were when their feature was last touched
    moments: np.ndarray  # for each feature: 0, or 1 + that moment
    owners: np.ndarray  # the features that have one
    steps: np.ndarray
    decays: np.ndarray
    bounds: np.ndarray  # on each prediction's traces
    peaks: np.ndarray  # on each prediction's traced weights
    budgets: np.ndarray  # on each prediction's unpaid steps
    clock: np.ndarray
    theta: np.ndarray  # scratch, one for each prediction

    @classmethod
    def of(cls, count: int, n_features: int) -> "SharedTraces":
        moments, owners = np.zeros(n_features, np.int64), np.zeros(n_features, np.int64)
        steps, decays = (_state.aligned_zeros((_MOMENTS + 1) * count) for _ in range(2))
        steps, decays = steps.reshape(-1, count), decays.reshape(-1, count)
        decays[0] = decays[_MOMENTS] = 1.0
        bounds, peaks, budgets, theta = (_state.aligned_zeros(count) for _ in range(4))
        clock = _state.records(1, moment=0, live=0, growth=1)
        traces = _state.aligned_zeros(count * n_features)
        return cls(traces, moments, owners, steps, decays, bounds, peaks, budgets, clock, theta)

    @method
    def n_predictions(self) -> int:
        return len(self.theta)

    @method
    def position(self, feature: int, p: int) -> int:
        return feature * len(self.theta) + p

    @method
    def history(self, feature: int) -> tuple[int, int]:
        """Return the two moments that together span the time since a feature was touched."""
        moment = self.moments[at(feature)] - 1
        first = int(self.clock[0].moment) // _BLOCK * _BLOCK
        return moment, first if moment < first else _MOMENTS

    @method
    def find_owed(self, feature: int) -> None:
        """Fill ``theta`` with the steps that a traced feature's weights owe."""
        old, new = self.history(feature)
        steps, decays, later = self.steps[old], self.decays[old], self.steps[new]
        traces = self.traces[self.position(feature, 0) :]
        for p in range(self.n_predictions()):
            step = steps[p] + decays[p] * later[p]
            self.theta[p] = traces[p] * step if step != 0.0 else 0.0

    @method
    def settle(self, rule: Elementwise, feature: int) -> None:
        """Bring a traced feature's weights and traces up to date, but not its moment."""
        self.find_owed(feature)
        rule.move_span(self.position(feature, 0), self.theta)
        old, new = self.history(feature)
        decays, later = self.decays[old], self.decays[new]
        traces = self.traces[self.position(feature, 0) :]
        for p in range(self.n_predictions()):
            decay = decays[p] * later[p]
            traces[p] = traces[p] * decay if decay != 0.0 else 0.0

    @method
    def settle_all(self, rule: Elementwise) -> None:
        """Bring every weight up to date, drop the traces that have faded, and restart the clock."""
        clock, kept = self.clock[0], 0
        for p in range(self.n_predictions()):
            self.bounds[p] = self.peaks[p] = self.budgets[p] = 0.0
        for feature in self.owners[: int(clock.live)]:
            self.settle(rule, feature)
            for p in range(self.n_predictions()):
                i = self.position(feature, p)
                self.bounds[p] = max(self.bounds[p], abs(self.traces[i]))
                self.peaks[p] = max(self.peaks[p], abs(rule.value(i)))
        for feature in self.owners[: int(clock.live)]:
            alive = 0
            for p in range(self.n_predictions()):
                i = at(self.position(feature, p))
                faded = abs(self.traces[i]) <= _FADED * min(self.bounds[p], LIMIT)
                self.traces[i] = 0.0 if faded else self.traces[i]
                alive += not faded
            self.moments[feature], self.owners[kept] = min(alive, 1), feature
            kept += alive > 0
        for p in range(self.n_predictions()):
            self.steps[0, p], self.decays[0, p] = 0.0, 1.0
        clock.moment, clock.live, clock.growth = 0.0, kept, 1.0

    @method
    def decay(self, rule: Elementwise, now: np.ndarray) -> None:
        """Decay every trace, and begin the next moment."""
        clock, factors, most = self.clock[0], self.theta, 0.0
        for p in range(len(now)):
            most = max(most, now[p].decay)
        if clock.moment == _MOMENTS - 1 or clock.growth * most > _MOST_GROWTH:
            self.settle_all(rule)
        for p in range(len(now)):
            factors[p] = factor = now[p].continues * now[p].decay
            self.bounds[p] = factor * self.bounds[p] if factor != 0.0 else 0.0
        moment = int(clock.moment) + 1
        first = (moment - 1) // _BLOCK * _BLOCK
        for old in range(first, moment):
            decays = self.decays[old]
            for p in range(len(now)):
                decay = decays[p] * factors[p]
                decays[p] = decay if decay > _FADED else 0.0
        if moment % _BLOCK == 0:
            later_steps, later_decays = self.steps[first], self.decays[first]
            for old in range(first):
                steps, decays = self.steps[old], self.decays[old]
                for p in range(len(now)):
                    steps[p] += decays[p] * later_steps[p]
                    decay = decays[p] * later_decays[p]
                    decays[p] = decay if decay > _FADED else 0.0
        for p in range(len(now)):
            self.steps[at(moment), p], self.decays[at(moment), p] = 0.0, 1.0
        clock.moment, clock.growth = moment, max(clock.growth * most, 1.0)

    @method
    def touch(
        self, rule: Elementwise, row: SparseRow, start: int, now: np.ndarray, values: np.ndarray
    ) -> None:
        self.decay(rule, now)
        clock = self.clock[0]
        for k in range(len(row.indices)):
            feature, x = row.indices[k], row.values[k]
            if self.moments[feature]:
                self.settle(rule, feature)
            else:
                self.owners[int(clock.live)] = feature
                clock.live += 1.0
            self.moments[feature] = int(clock.moment) + 1
            for p in range(self.n_predictions()):
                weight = rule.value(self.position(feature, p))
                values[p] += weight * x
                self.peaks[p] = max(self.peaks[p], abs(weight))

    @method
    def read(self, rule: Elementwise, row: SparseRow, start: int, values: np.ndarray) -> None:
        for k in range(len(row.indices)):
            feature, x = row.indices[k], row.values[k]
            if self.moments[feature]:
                self.find_owed(feature)
                rule.values_after(self.position(feature, 0), self.theta)
                for p in range(self.n_predictions()):
                    values[p] += self.theta[p] * x
            else:
                for p in range(self.n_predictions()):
                    values[p] += rule.value(self.position(feature, p)) * x

    @method
    def trace(self, i: int) -> float:
        return self.traces[at(i)]

    @method
    def set_trace(self, i: int, p: int, trace: float) -> None:
        self.traces[at(i)] = trace
        self.bounds[p] = max(self.bounds[p], abs(trace))

    def largest(self, p: int) -> float:
        return self.bounds[p]

    @method
    def push(self, rule: Elementwise, stage: Stage, now: np.ndarray) -> bool:
        clock, count, deferred = self.clock[0], self.n_predictions(), 0
        for p in range(count):
            self.theta[p] = step = now[p].step
            self.budgets[p] += abs(step) * self.bounds[p]
            summable = abs(step) * clock.growth < LIMIT
            deferred += summable and rule.can_defer(self.peaks[p], self.budgets[p])
        if deferred == count:
            moment = int(clock.moment)
            for old in range(moment // _BLOCK * _BLOCK, moment + 1):
                steps, decays = self.steps[old], self.decays[old]
                for p in range(count):
                    steps[p] += self.theta[p] * decays[p]
            return True
        self.settle_all(rule)
        total = int(clock.live) * count
        for k in range(total):
            stage.indices[k] = i = self.position(self.owners[k // count], k % count)
            stage.theta[k] = now[k % count].step * self.traces[i]
        if not rule.apply_at(stage.indices[:total], stage.theta[:total], stage.undo):
            return False
        for k in range(total):
            self.peaks[k % count] = max(self.peaks[k % count], abs(rule.value(stage.indices[k])))
        return True

    @method
    def set_magnitude(self, rule: Elementwise, p: int, magnitude: float) -> None:
        for feature in self.owners[: int(self.clock[0].live)]:
            (old, new), i = self.history(feature), self.position(feature, p)
            step = self.steps[old, p] + self.decays[old, p] * self.steps[new, p]
            if step != 0.0:
                rule.move(i, self.traces[i] * step)
            decay = self.decays[old, p] * self.decays[new, p]
            self.traces[i] = self.traces[i] * decay if decay != 0.0 else 0.0
        for old in range(int(self.clock[0].moment) + 1):
            self.steps[old, p], self.decays[old, p] = 0.0, 1.0
        for feature in range(len(self.moments)):
            rule.set_unit(self.position(feature, p), magnitude)

    @method
    def prefetch(self, rule: Elementwise, near: SparseRow, far: SparseRow) -> None:
        pass

    def paid_copy(self, rule: Any) -> Elementwise:
        copy = rule._replace(cells=rule.cells.copy())
        bind(_pay_into, self, copy)(self, copy)
        return copy

    def pay(self, rule: Any) -> None:
        bind(_settle_all, self, rule)(self, rule)
        self.peaks[:] = np.inf  # unknown, until the next step measures them

    def export(self) -> _state.Arrays:
        return _state.export(self._parts())

    def restore(self, arrays: _state.Arrays) -> None:
        _state.restore({"clock": self.clock}, arrays)
        moment, live = self.clock[0].moment, self.clock[0].live
        if moment not in range(_MOMENTS) or not 0 <= live <= len(self.owners):
            raise ValueError("the clock of the traces is out of range")
        _state.restore(self._parts(), arrays)
        owners = self.owners[: int(live)]
        check_owners(owners, len(self.owners))
        timely = (self.moments >= 0) & (self.moments <= moment + 1)
        if not (timely.all() and np.array_equal(np.flatnonzero(self.moments), np.sort(owners))):
            raise ValueError("the moments of the traces do not fit their clock and their owners")

    def _parts(self) -> _state.Arrays:
        moments, live = int(self.clock[0].moment) + 1, int(self.clock[0].live)
        whole = ("traces", "moments", "bounds", "peaks", "budgets", "clock")
        return {name: getattr(self, name) for name in whole} | {
            "owners": self.owners[:live],
            "steps": self.steps[:moments],
            "decays": self.decays[:moments],
        }


def _settle_all(traces: SharedTraces, rule: Elementwise) -> None:
    traces.settle_all(rule)


def _pay_into(traces: SharedTraces, copy: Elementwise) -> None:
    for feature in traces.owners[: int(traces.clock[0].live)]:
        traces.find_owed(feature)
        copy.move_span(traces.position(feature, 0), traces.theta)
