"""Value learning: one step of TD(lambda), for one prediction or for many side by side.

A critic knows no policy and no action. Its caller describes a transition in ``now``, calls `touch`,
fills ``next_values``, and calls `learn`. Several value functions can share a table, each from its
own ``start``. ``p`` is the index of a prediction, and ``i`` the flat position of a weight.
"""

from typing import NamedTuple

import numpy as np

from egd._jit import method
from egd.features.rows import SparseRow
from egd.rl.path import Path
from egd.rl.traces import Traces
from egd._state import aligned_zeros, records
from egd.rl.steps.base import Marks, TDMethod, Visit
from egd.updaters.rule import Rule, Stage

CONTINUING, TRUNCATED, TERMINATED = range(3)
OWN_GAMMA = -1.0  # in place of a discount for one step

# The reward rate starts as a plain mean, and then forgets this much a step.
_LEAST_RATE_STEP = 0.001


class Options(NamedTuple):
    accumulating: bool
    dutch: bool
    emphatic: bool
    average_reward: bool


class Parts(NamedTuple):
    rule: Rule
    step: TDMethod
    traces: Traces
    options: Options
    second: np.ndarray  # TDRC's second weights, or nothing
    stage: Stage
    path: Path
    # The rest has one entry for each prediction.
    settings: np.ndarray
    carried: np.ndarray  # from one step to the next
    now: np.ndarray
    values: np.ndarray
    next_values: np.ndarray
    scales: np.ndarray  # of the marks


class Critic(Parts):
    """Semi-gradient TD(lambda). A subclass in ``variants.py`` replaces `update`."""

    __slots__ = ()

    @classmethod
    def of(
        cls, rule: Rule, step: TDMethod, traces: Traces, options: Options, size: int, second: bool
    ) -> "Critic":
        count = traces.n_predictions()
        carried = records(
            count,
            continues=0,  # 0 clears the traces, when the next step comes
            gamma=OWN_GAMMA,  # the last step's discount, which decays the traces in the next
            next_value=0,  # the value that the last step bootstrapped from
            follow_on=0,  # emphatic TD's F, times rho
            reward_rate=0,
            rate_weight=0,  # the sum of the ratios behind the reward rate
            step_size=0,  # the last step's
        )
        given = {"reward": 0, "gamma": OWN_GAMMA, "rho": 1, "ending": CONTINUING}
        found = ("continues", "decay", "follow_on", "discount", "td_error", "step")
        tdrc = ("second_rate", "second_value")
        return cls(
            *(rule, step, traces, options, aligned_zeros(size * second), Stage.of(size), Path.of()),
            records(count, gamma=1, lam=0, initial_value=0),
            carried,
            records(count, **given, **dict.fromkeys(found + tdrc, 0)),
            *(aligned_zeros(count) for _ in range(3)),
        )

    @method
    def read(self, row: SparseRow, start: int, values: np.ndarray) -> None:
        """Write each prediction's value of a state. Nothing changes."""
        for p in range(self.traces.n_predictions()):
            values[p] = self.settings[p].initial_value
        self.traces.read(self.rule, row, start, values)

    @method
    def read_all(self, row: SparseRow, n_features: int, values: np.ndarray) -> bool:
        """Like `read`, for every value function in the table. Say whether all are finite."""
        for action in range(len(values) // self.traces.n_predictions()):
            self.read(row, action * n_features, values[action:])
        finite = True
        for value in values:
            finite &= abs(value) < np.inf
        return finite

    @method
    def touch(self, row: SparseRow, start: int) -> None:
        """Begin a step: decay the traces, and find the state's ``values``."""
        for p in range(self.traces.n_predictions()):
            settings, carried, now = self.settings[p], self.carried[p], self.now[p]
            gamma = settings.gamma if carried.gamma < 0.0 else carried.gamma
            now.continues, now.decay = carried.continues, settings.lam * gamma * now.rho
            emphasis = 1.0
            if self.options.emphatic:
                now.follow_on = 1.0 + (gamma * carried.follow_on if carried.continues else 0.0)
                emphasis = settings.lam + (1.0 - settings.lam) * now.follow_on
            self.scales[p] = now.rho * emphasis
            self.values[p] = self.settings[p].initial_value
        self.traces.touch(self.rule, row, start, self.now, self.values)

    @method
    def find_errors(self) -> bool:
        """Put the TD errors in ``now``, and say whether all are finite. Nothing else changes."""
        good = True
        for p in range(self.traces.n_predictions()):
            carried, now = self.carried[p], self.now[p]
            target, now.discount = now.reward - carried.reward_rate, 0.0
            if now.ending != TERMINATED:
                now.discount = self.settings[p].gamma if now.gamma < 0.0 else now.gamma
                target += now.discount * self.next_values[p]
            now.td_error = target - self.values[p]
            now.step = now.td_error * self.scales[p]
            good &= abs(now.step) < np.inf
        return good

    @method
    def learn(self, row: SparseRow, start: int, next_row: SparseRow) -> bool:
        """Finish a step. On overflow, move no weight, clear the traces and return false.

        The TD error, marking and the step are lines 3 and 5 of the paper's Figure 6.
        """
        good = self.find_errors()
        if good:
            for p in range(self.traces.n_predictions()):
                self.step.observe(self.rule, self.traces, self.visit(row, start, p))
            marks = Marks(self.options.accumulating, len(self.second) == 0)
            self.step.adapt(self.rule, self.traces, row, start, marks)
            for p in range(self.traces.n_predictions()):
                step_size = self.step.choose(self.rule, self.traces, self.visit(row, start, p))
                self.carried[p].step_size = step_size
                self.now[p].step = step_size * self.now[p].td_error
            good = self.update(row, start, next_row)
        for p in range(self.traces.n_predictions()):
            carried, now = self.carried[p], self.now[p]
            if good and now.ending == CONTINUING:
                carried.continues, carried.gamma = 1.0, now.gamma
                carried.next_value = self.next_values[p]
                carried.follow_on = now.rho * now.follow_on
            else:
                carried.continues, carried.gamma = 0.0, OWN_GAMMA
            if self.options.average_reward and good and now.rho > 0.0:
                carried.rate_weight += now.rho
                share = min(now.rho * max(1.0 / carried.rate_weight, _LEAST_RATE_STEP), 1.0)
                carried.reward_rate += share * now.td_error
        return good

    @method
    def visit(self, row: SparseRow, start: int, p: int) -> Visit:
        options, now, first = self.options, self.now[p], self.traces.position(start, p)
        initial_value = self.settings[p].initial_value
        return Visit(
            row,
            first,
            self.traces.position(start + 1, p) - first,
            p,
            options.accumulating,
            options.dutch,
            now.continues * now.decay,
            now.rho,
            self.scales[p],
            now.reward - self.carried[p].reward_rate - (1.0 - now.discount) * initial_value,
            self.values[p] - initial_value,
            now.td_error,
        )

    @method
    def update(self, row: SparseRow, start: int, next_row: SparseRow) -> bool:
        """Mark the traces and step the weights, all of them or none."""
        self.mark(row, start, True)
        return self.traces.push(self.rule, self.stage, self.now)

    @method
    def mark(self, row: SparseRow, start: int, gained: bool) -> None:
        """Mark the active traces. If ``gained``, a mark carries its weight's share of the step."""
        traces, accumulating = self.traces, self.options.accumulating
        for k in range(len(row.indices)):
            feature, x = start + row.indices[k], row.values[k]
            for p in range(traces.n_predictions()):
                i = traces.position(feature, p)
                mark = self.scales[p] * x * (self.step.gain(i) if gained else 1.0)
                traces.set_trace(i, p, mark + traces.trace(i) if accumulating else mark)

    @method
    def learn_state_values(self, row: SparseRow, next_row: SparseRow) -> bool:
        """Take the whole step that ``now`` describes, for the values of states."""
        self.touch(row, 0)
        ended = True
        for p in range(self.traces.n_predictions()):
            ended &= self.now[p].ending == TERMINATED
        if not ended:
            self.read(next_row, 0, self.next_values)
        return self.learn(row, 0, next_row)

    def forget(self) -> None:
        """Clear the traces."""
        self.carried["continues"], self.carried["gamma"] = 0.0, OWN_GAMMA

    def furthest(self) -> int:
        """Return the prediction that a refused step would have moved furthest."""
        bounds = [self.traces.largest(p) for p in range(len(self.now))]
        with np.errstate(all="ignore"):
            return int(np.argmax(np.abs(self.now["step"]) * np.maximum(bounds, 1 / 1e300)))
