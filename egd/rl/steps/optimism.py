"""Keeping a greedy agent's values from ruling out actions that it has no grounds to rule out.

With features that generalise, a step moves an action's value in every state. A value that is too
high gets tried and corrected, and one that is too low never does, so such errors only build up.
Values below any that the data could support give this away. The cure is to scale all the
weights down: that changes no choice at the time, and makes the agent optimistic again.

Values and rewards here are measured from ``initial_value``.
"""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd._state import records
from egd.rl.steps.base import Choice, TraceView
from egd.updaters.rule import LIMIT, Rule

CHECK_EVERY = 32.0  # steps, since a check reads the value of every action
MARGIN = 0.3  # of the lowest target, by which values on sparse features may overshoot it
FINDINGS = 16.0  # of values that are too low, before the weights are scaled
KEPT = 0.5  # the factor by which they are
TOLERANCE = 0.01  # values that differ by less than this part of the lowest target count as equal


class _Fields(NamedTuple):
    state: np.ndarray  # one record
    possible: bool  # whether the rule lets weights be scaled


class Optimism(_Fields):
    __slots__ = ()
    saved = ("state",)

    @classmethod
    def of(cls, possible: bool) -> Self:
        state = records(
            1,
            steps=0,  # that have been reviewed
            lowest=0,  # the lowest TD target, scaled whenever the weights are
            worst=0,  # the return of the worst reward, repeated for ever
            trusted=0,  # checks left that take the values as they are, if weights were given
            findings=0,  # checks that found a value below `lowest`, since the agent last explored
            stalls=0,  # those that found one at either bound, since then or an episode's end
            stall_limit=0,  # how many more of those it takes, after scaling has not helped
        )
        return cls(state, possible)

    @method
    def is_spent(self, rule: Rule, traces: TraceView, choice: Choice) -> bool:
        """Take note of a step, and say whether to scale the weights by `KEPT` now."""
        state = self.state[0]
        if state.steps == 0.0 and choice.value != 0.0:
            state.trusted = FINDINGS
        state.steps += 1.0
        state.lowest = max(min(state.lowest, choice.value + choice.td_error), -LIMIT)
        if choice.reward < 0.0:
            forever = choice.reward / (1.0 - choice.discount) if choice.discount < 1.0 else -LIMIT
            state.worst = max(min(state.worst, forever), -LIMIT)
        if choice.terminated:
            state.stalls = state.stall_limit = 0.0
        due = int(state.steps) % int(CHECK_EVERY) == 0
        if not (due and self.possible and len(choice.row.indices) > 1):  # a table is exempt
            return False
        self.inspect(rule, traces, choice)
        if state.stalls >= FINDINGS + state.stall_limit:
            state.stall_limit += state.stalls  # the worst return may be the only one that there is
        elif state.findings < FINDINGS:
            return False
        state.findings = state.stalls = 0.0
        state.lowest *= KEPT  # or else one bad episode would excuse low values for ever
        return True

    @method
    def inspect(self, rule: Rule, traces: TraceView, choice: Choice) -> None:
        state, values = self.state[0], choice.values
        least = most = choice.value
        for action in range(len(values)):
            if action != choice.action:
                values[action] = 0.0
                traces.read(rule, choice.row, action * choice.n_features, values[action:])
                least, most = min(least, values[action]), max(most, values[action])
        if state.trusted > 0.0:
            state.lowest, state.trusted = max(min(state.lowest, least), -LIMIT), state.trusted - 1.0
        if choice.value < most + TOLERANCE * state.lowest:
            state.findings = state.stalls = 0.0  # an agent that explores corrects such values
        # Sparse features win a scaling back one state at a time, and dense ones all at once.
        margin = TOLERANCE if 2 * len(choice.row.indices) > choice.n_features else MARGIN
        state.findings += least < (1.0 + margin) * state.lowest < 0.0
        state.stalls += least < (1.0 - TOLERANCE) * max(state.lowest, state.worst) < 0.0
