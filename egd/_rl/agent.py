"""One step of TD(lambda), for every learner: prediction is control with a single action."""

from typing import Any, NamedTuple

import numpy as np

from egd._compile.jit import method
from egd._features.rows import SparseRow
from egd._rl import policy
from egd._rl.step_size import Visit
from egd._rl.traces import Traces
from egd._updaters.rule import LIMIT, Rule, Stage

TRACES = ("replacing", "accumulating", "dutch")
REPLACING, ACCUMULATING, DUTCH = range(3)
SAMPLED, GREEDY, EXPECTED = range(3)  # what a step bootstraps from
CONTINUING, TRUNCATED, TERMINATED = range(3)


class Settings(NamedTuple):
    n_features: int
    gamma: float
    lam: float
    epsilon: float
    initial_value: float
    trace: int
    bootstrap: int
    clear_other_actions: bool


class Agent(NamedTuple):
    rule: Rule
    step: Any
    traces: Traces
    settings: Settings
    stage: Stage
    values: np.ndarray  # scratch, one for each action
    old_values: np.ndarray  # of the current state before the last step, for dutch traces
    last_gamma: np.ndarray  # one number: the gamma given to the last step, or -1 for none

    @method
    def action_value(self, row: SparseRow, action: int) -> float:
        start = action * self.settings.n_features
        value = self.settings.initial_value
        for k in range(len(row.indices)):
            value += self.traces.weight(self.rule, start + row.indices[k]) * row.values[k]
        return value

    @method
    def appraise(self, row: SparseRow) -> bool:
        """Fill ``values`` for a state, and say whether they are finite."""
        finite = True
        for action in range(len(self.values)):
            self.values[action] = self.action_value(row, action)
            finite &= abs(self.values[action]) < np.inf
        return finite

    @method
    def act(self, row: SparseRow, epsilon: float, rng: np.ndarray) -> int:
        """Return an action, or -1 if a value overflows."""
        return policy.epsilon_greedy(self.values, epsilon, rng) if self.appraise(row) else -1

    @method
    def next_value(self, row: SparseRow, action: int) -> float:
        """Return the value to bootstrap from, and leave in ``values`` those that it used."""
        settings, values = self.settings, self.values
        sampled = settings.bootstrap == SAMPLED
        for other in range(len(values)):
            if other == action or not sampled or settings.trace == DUTCH:
                values[other] = self.action_value(row, other)
        if sampled:
            return values[action]
        return policy.expected(values, settings.epsilon if settings.bootstrap == EXPECTED else 0.0)

    @method
    def transition(
        self,
        row: SparseRow,
        action: int,
        reward: float,
        next_row: SparseRow,
        next_action: int,
        ending: int,
        gamma: float,
    ) -> float:
        """Learn from one transition. Return the TD error, or NaN on overflow.

        ``gamma`` is -1 for the learner's own. Marking, the TD error and the step are lines 3 and 5
        of the paper's Figure 6.
        """
        rule, traces, settings = self.rule, self.traces, self.settings
        start = action * settings.n_features
        fresh = traces.live[0] == 0
        decay = settings.lam * (settings.gamma if self.last_gamma[0] < 0.0 else self.last_gamma[0])
        traces.decay(rule, decay)

        before = self.stage.undo[: len(row.indices)]
        value = settings.initial_value
        for k in range(len(row.indices)):
            before[k] = traces.touch(rule, start + row.indices[k])
            value += rule.value(start + row.indices[k]) * row.values[k]
        target, off_policy = reward, False
        if ending != TERMINATED:
            next_value = self.next_value(next_row, next_action)
            target += (settings.gamma if gamma < 0.0 else gamma) * next_value
            off_policy = settings.bootstrap == GREEDY and self.values[next_action] < next_value
        td_error = target - value

        good = abs(td_error) < np.inf
        if good:
            accumulating, dutch = settings.trace == ACCUMULATING, settings.trace == DUTCH
            decay = 0.0 if fresh else decay
            initial = settings.initial_value
            visit = Visit(
                row, start, before, accumulating, dutch, decay, reward, initial, value, td_error
            )
            step_size = self.step.choose(rule, traces, visit)
            if settings.clear_other_actions:
                self.clear_others(row, action)
            drift = value - self.old_values[action] if dutch and not fresh else 0.0
            if dutch:
                good = self.mark_dutch(visit, step_size, drift)
                step = td_error + drift
            else:
                for k in range(len(row.indices)):
                    traces.mark(start + row.indices[k], visit.marked(k))
                step = step_size * td_error
            good = good and traces.push(rule, self.stage, step)
            if good and dutch:  # last, so that a step that overflows leaves nothing behind
                for k in range(len(row.indices)):
                    rule.move(start + row.indices[k], -drift * (step_size * row.values[k]))

        self.last_gamma[0] = gamma
        if ending != CONTINUING or off_policy or not good:
            self.forget()
        return td_error if good else np.nan

    @method
    def clear_others(self, row: SparseRow, action: int) -> None:
        for other in range(len(self.values)):
            if other != action:
                for k in range(len(row.indices)):
                    self.traces.unmark(self.rule, other * self.settings.n_features + row.indices[k])

    @method
    def mark_dutch(self, visit: Visit, step_size: float, drift: float) -> bool:
        """Mark true online TD's traces, and say whether its correction for ``drift`` is finite.

        The trace carries the step size, so that it stays exact when the step size varies.
        ``drift`` is how far the last step moved the current value.
        """
        row, finite = visit.row, True
        length = len(row.indices)
        overlap = 0.0
        for k in range(length):
            overlap += visit.before[k] * row.values[k]
        for k in range(length):
            i, scaled = visit.start + row.indices[k], step_size * row.values[k]
            self.traces.mark(i, visit.before[k] + (1.0 - overlap) * scaled)
            finite &= abs(drift * scaled) < LIMIT
        for action in range(len(self.values)):
            self.old_values[action] = (
                self.values[action] if abs(self.values[action]) < np.inf else 0.0
            )
        return finite

    @method
    def forget(self) -> None:
        """Clear the traces."""
        self.traces.decay(self.rule, 0.0)
        self.last_gamma[0] = -1.0
        for action in range(len(self.values)):
            self.old_values[action] = 0.0
