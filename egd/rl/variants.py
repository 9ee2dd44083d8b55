"""The critics whose step is more than the TD error times the trace."""

import numpy as np

from egd._intrinsics import at
from egd._jit import method
from egd.features.rows import SparseRow
from egd.rl.critic import Critic
from egd.updaters.rule import LIMIT


class TrueOnlineCritic(Critic):
    """Dutch traces. They carry the step size, so that they stay exact when it varies.

    The drift is how far the last step moved the value of the current state.
    """

    __slots__ = ()

    @method
    def update(self, row: SparseRow, start: int, next_row: SparseRow) -> bool:
        traces = self.traces
        for p in range(traces.n_predictions()):
            now, drift, overlap = self.now[p], self.drift(p), 0.0
            step_size = self.carried[p].step_size * self.scales[p]
            for k in range(len(row.indices)):
                overlap += traces.trace(traces.position(start + row.indices[k], p)) * row.values[k]
            for k in range(len(row.indices)):
                i = traces.position(start + row.indices[k], p)
                scaled = step_size * self.step.gain(i) * row.values[k]
                trace = traces.trace(i) + (1.0 - overlap) * scaled
                if not (abs(drift * scaled) < LIMIT and abs(trace) < LIMIT):
                    now.step = np.inf
                    return False
                traces.set_trace(i, p, trace)
            now.step = now.td_error + drift
        if not traces.push(self.rule, self.stage, self.now):
            return False
        for p in range(traces.n_predictions()):  # last, so that an overflow leaves nothing behind
            drift = self.drift(p)
            step_size = self.carried[p].step_size * self.scales[p]
            for k in range(len(row.indices)):
                i = traces.position(start + row.indices[k], p)
                self.rule.move(i, -drift * (step_size * self.step.gain(i) * row.values[k]))
        return True

    @method
    def drift(self, p: int) -> float:
        carried = self.carried[p]
        return self.values[p] - carried.next_value if carried.continues else 0.0


class GradientCritic(Critic):
    """TDRC (Ghiassian and others, 2020), on `DenseTraces`.

    With second weights ``h``, the weights' direction is ``error*e - gamma*(1 - lam)*(h@e)*next_x``,
    and that of ``h`` is ``error*e - (h@x)*x - h``.
    """

    __slots__ = ()

    @method
    def update(self, row: SparseRow, start: int, next_row: SparseRow) -> bool:
        self.mark(row, start, False)
        traces, second, theta = self.traces, self.second, self.stage.theta
        for p in range(traces.n_predictions()):
            now, first = self.now[p], traces.position(0, p)
            step_size, error = self.carried[p].step_size, now.td_error
            rate = self.step.second_rate(row, step_size)
            value = widest = 0.0
            for k in range(len(row.indices)):
                value += second[first + row.indices[k]] * row.values[k]
                widest = max(widest, abs(row.values[k]))
            now.second_rate, now.second_value = rate, value

            traced = peak = largest = 0.0
            for i in range(first, traces.position(0, p + 1)):
                traced += second[at(i)] * traces.trace(i)
                peak, largest = max(peak, abs(second[at(i)])), max(largest, abs(traces.trace(i)))
                theta[at(i)] = step_size * self.step.gain(i) * error * traces.trace(i)
            if now.discount != 0.0:
                correction = now.discount * (1.0 - self.settings[p].lam) * traced
                for k in range(len(next_row.indices)):
                    i = first + next_row.indices[k]
                    theta[i] -= step_size * self.step.gain(i) * correction * next_row.values[k]
            longest = abs(error) * largest + abs(value) * widest + peak
            if not peak + max(rate, 1.0) * longest < LIMIT:
                now.step = np.inf
                return False
        if not self.rule.apply(theta, self.stage.undo):
            return False
        for p in range(traces.n_predictions()):
            now, first = self.now[p], traces.position(0, p)
            rate, error = now.second_rate, now.td_error
            for i in range(first, traces.position(0, p + 1)):
                own_rate = self.step.second_step_size(self.rule, i, rate)
                second[at(i)] += own_rate * (error * traces.trace(i) - second[at(i)])
            for k in range(len(row.indices)):
                i = first + row.indices[k]
                own_rate = self.step.second_step_size(self.rule, i, rate)
                second[at(i)] -= own_rate * now.second_value * row.values[k]
        return True
