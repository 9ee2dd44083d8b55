"""``step_size="auto"`` and ``magnitude="auto"`` for TD learning, put together from their parts.

A weight's step size is a shared one times its own gain, which goes into the mark on its trace.
``docs/auto-control.md`` has the equations. Every statistic is a ratio or scales with the data, and
none squares a reward.
"""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd.features.rows import SparseRow
from egd.rl.steps import gains, optimism, shared
from egd.rl.steps.base import Choice, Marks, Record, TDMethod, TraceView, Visit
from egd.rl.steps.gains import Gains
from egd.rl.steps.magnitude import Magnitude
from egd.rl.steps.optimism import Optimism
from egd.rl.steps.reward_rate import RateAnchor
from egd.rl.steps.shared import SharedStep
from egd.rl.steps.sizes import Sizes
from egd.updaters.base import Updater
from egd.updaters.rule import Rule

# What one pass over the active weights reads and sums, for a group of predictions. Fields at fixed
# distances let the compiler see that they do not overlap, without which it would not vectorise.
_GROUP = 24  # few enough for the next feature's gains to be fetched meanwhile
_SUMS = (*gains.WORK, *shared.WORK, "overlap")  # of the inputs with their traces, at a gain of 1
_WORK = np.dtype((np.record, [(name, np.float64, _GROUP) for name in _SUMS]))


class _Fields(NamedTuple):
    sizes: Sizes
    magnitude: Magnitude
    gains: Gains
    shared: SharedStep
    optimism: Optimism
    anchor: RateAnchor
    work: np.ndarray  # a record for each group of predictions


class AutoRate(_Fields, TDMethod):
    __slots__ = ()
    name = "auto"
    saved = ("sizes", "magnitude", "gains", "shared", "optimism", "anchor")

    @classmethod
    def of(cls, updater: Updater, rule: Rule, n_predictions: int, n_weights: int) -> Self:
        geometry = rule.geometry()
        return cls(
            Sizes.of(n_predictions),
            Magnitude.of(n_predictions, geometry.adapts_magnitude),
            Gains.of(n_predictions, n_weights),
            SharedStep.of(n_predictions, geometry.multiplies),
            Optimism.of(geometry.free),
            RateAnchor.of(),
            np.zeros(-(-n_predictions // _GROUP), _WORK),
        )

    @method
    def gain(self, i: int) -> float:
        return self.gains.gain(i)

    def all_gains(self) -> np.ndarray:
        return self.gains.all_gains()

    @method
    def prefetch(self, i: int) -> None:
        self.gains.prefetch(i)

    @method
    def observe(self, rule: Rule, traces: TraceView, visit: Visit) -> None:
        p = visit.prediction
        sizes, work, j = self.sizes.state[p], self.work[p // _GROUP], p % _GROUP
        if self.sizes.observe(visit) and self.magnitude.adapts:
            growth = self.magnitude.fit(rule, traces, visit, sizes)
            if growth != 1.0:
                self.gains.rescale(p, growth)
                self.shared.rescale(p, growth)
        self.gains.begin(p, sizes, work, j)
        self.shared.begin(visit, work, j)
        work.overlap[j] = 0.0

    @method
    def adapt(
        self, rule: Rule, traces: TraceView, row: SparseRow, start: int, marks: Marks
    ) -> None:
        steps, count = self.sizes.state[0].steps, traces.n_predictions()
        for k in range(len(row.values)):
            feature, x = start + row.indices[k], row.values[k]
            following = start + row.indices[min(k + 1, len(row.values) - 1)]
            for first in range(0, count, _GROUP):
                work = self.work[first // _GROUP]
                for j in range(0, _GROUP if count > 1 else 0, 3):  # a hint covers about three
                    self.gains.prefetch(traces.position(following, first + j))
                for j in range(min(_GROUP, count - first)):
                    i = traces.position(feature, first + j)
                    trace, reach = traces.trace(i), rule.slope(i) * x
                    gain, per_gain = self.gains.adapt(i, rule.value(i), x, reach, steps, work, j)
                    self.shared.add(x, reach, gain, trace, marks, work, j)
                    work.overlap[j] += x * trace * (per_gain if marks.gained else 1.0)

    @method
    def choose(self, rule: Rule, traces: TraceView, visit: Visit) -> float:
        p = visit.prediction
        steps, work, j = self.sizes.state[p].steps, self.work[p // _GROUP], p % _GROUP
        active = work.marked[j] > 0.0
        if active:
            self.sizes.measure_turnover(visit, work.earlier[j] if visit.dutch else work.overlap[j])
        self.gains.finish(p, steps, active, work, j)
        return self.shared.choose(visit, steps, work.energy[j], work, j)

    @method
    def review(self, rule: Rule, traces: TraceView, choice: Choice, carried: Record) -> None:
        if choice.average_reward:
            rate = carried.reward_rate
            carried.reward_rate = self.anchor.corrected(choice.reward_rate, rate, choice.value)
        elif self.optimism.is_spent(rule, traces, choice):
            traces.settle_all(rule)
            for i in range(len(choice.values) * choice.n_features):
                self.gains.scale_weight(rule, i, optimism.KEPT)
            carried.continues = 0.0  # which clears the traces
