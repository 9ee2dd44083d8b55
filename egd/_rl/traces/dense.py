"""Traces as the textbook keeps them, for steps that move every weight anyway."""

from typing import NamedTuple

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import method
from egd._features.rows import SparseRow
from egd._state import aligned_zeros
from egd._updaters.rule import Rule, Stage

_FADED = 1e-200  # smaller traces would soon be denormal, which is slow.


class _State(NamedTuple):
    traces: np.ndarray  # one lane after another
    n_lanes: int
    n_features: int


class DenseTraces(_State):
    __slots__ = ()
    saved = ("traces",)

    @classmethod
    def of(cls, lanes: int, n_features: int) -> "DenseTraces":
        return cls(aligned_zeros(lanes * n_features), lanes, n_features)

    @method
    def lanes(self) -> int:
        return self.n_lanes

    @method
    def position(self, feature: int, lane: int) -> int:
        return lane * self.n_features + feature

    @method
    def touch(
        self, rule: Rule, row: SparseRow, start: int, now: np.ndarray, values: np.ndarray
    ) -> None:
        for lane in range(len(now)):
            decay = now[lane].continues * now[lane].decay
            least = _FADED if decay != 0.0 else np.inf
            for feature in range(self.n_features):
                i = at(self.position(feature, lane))
                self.traces[i] = decay * self.traces[i] if abs(self.traces[i]) > least else 0.0
        self.read(rule, row, start, values)

    @method
    def read(self, rule: Rule, row: SparseRow, start: int, values: np.ndarray) -> None:
        for lane in range(self.lanes()):
            value = values[lane]
            for k in range(len(row.indices)):
                value += rule.value(self.position(row.indices[k], lane)) * row.values[k]
            values[lane] = value

    @method
    def trace(self, i: int) -> float:
        return self.traces[at(i)]

    @method
    def set_trace(self, i: int, lane: int, trace: float) -> None:
        self.traces[at(i)] = trace

    @method
    def clear(self, rule: Rule, row: SparseRow, start: int) -> None:
        for feature in row.indices:
            self.traces[start + feature] = 0.0

    def largest(self, lane: int) -> float:
        return np.abs(self.traces.reshape(self.n_lanes, -1)[lane]).max()

    @method
    def push(self, rule: Rule, stage: Stage, now: np.ndarray) -> bool:
        for lane in range(len(now)):
            step = now[lane].step
            for feature in range(self.n_features):
                i = at(self.position(feature, lane))
                stage.theta[i] = step * self.traces[i]
        return rule.apply(stage.theta, stage.undo)

    @method
    def set_magnitude(self, rule: Rule, lane: int, magnitude: float) -> None:
        for feature in range(self.n_features):
            rule.set_unit(self.position(feature, lane), magnitude)

    @method
    def prefetch(self, rule: Rule, near: SparseRow, far: SparseRow) -> None:
        pass

    def paid_copy(self, rule: Rule) -> Rule:
        return rule

    def pay(self, rule: Rule) -> None:
        pass
