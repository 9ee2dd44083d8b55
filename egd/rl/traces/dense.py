"""Traces as the textbook keeps them, for steps that move every weight anyway."""

from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import method
from egd.features.rows import SparseRow
from egd._state import aligned_zeros
from egd.updaters.rule import Rule, Stage

_FADED = 1e-200  # smaller traces would soon be denormal, which is slow.


class _State(NamedTuple):
    traces: np.ndarray  # one prediction after another
    height: int  # the number of predictions
    n_features: int


class DenseTraces(_State):
    __slots__ = ()
    saved = ("traces",)

    @classmethod
    def of(cls, count: int, n_features: int) -> "DenseTraces":
        return cls(aligned_zeros(count * n_features), count, n_features)

    @method
    def n_predictions(self) -> int:
        return self.height

    @method
    def position(self, feature: int, p: int) -> int:
        return p * self.n_features + feature

    @method
    def touch(
        self, rule: Rule, row: SparseRow, start: int, now: np.ndarray, values: np.ndarray
    ) -> None:
        for p in range(len(now)):
            decay = now[p].continues * now[p].decay
            least = _FADED if decay != 0.0 else np.inf
            for feature in range(self.n_features):
                i = at(self.position(feature, p))
                self.traces[i] = decay * self.traces[i] if abs(self.traces[i]) > least else 0.0
        self.read(rule, row, start, values)

    @method
    def read(self, rule: Rule, row: SparseRow, start: int, values: np.ndarray) -> None:
        for p in range(self.n_predictions()):
            value = values[p]
            for k in range(len(row.indices)):
                value += rule.value(self.position(row.indices[k], p)) * row.values[k]
            values[p] = value

    @method
    def trace(self, i: int) -> float:
        return self.traces[at(i)]

    @method
    def set_trace(self, i: int, p: int, trace: float) -> None:
        self.traces[at(i)] = trace

    @method
    def clear(self, rule: Rule, row: SparseRow, start: int) -> None:
        for feature in row.indices:
            self.traces[start + feature] = 0.0

    def largest(self, p: int) -> float:
        return np.abs(self.traces.reshape(self.height, -1)[p]).max()

    @method
    def push(self, rule: Rule, stage: Stage, now: np.ndarray) -> bool:
        for p in range(len(now)):
            step = now[p].step
            for feature in range(self.n_features):
                i = at(self.position(feature, p))
                stage.theta[i] = step * self.traces[i]
        return rule.apply(stage.theta, stage.undo)

    @method
    def settle_all(self, rule: Rule) -> None:
        pass

    @method
    def set_magnitude(self, rule: Rule, p: int, magnitude: float) -> None:
        for feature in range(self.n_features):
            rule.set_unit(self.position(feature, p), magnitude)

    @method
    def prefetch(self, rule: Rule, near: SparseRow, far: SparseRow) -> None:
        pass

    def paid_copy(self, rule: Rule) -> Rule:
        return rule

    def pay(self, rule: Rule) -> None:
        pass
