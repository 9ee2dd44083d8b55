"""Keeping a greedy agent's values from ruling out actions that it has no grounds to rule out.

With features that generalise, a step moves an action's value in every state. A value that is too
high gets tried and corrected, and one that is too low never does, so such errors only build up.
Values below any that the data could support give this away. The cure is to scale all the
weights down: that changes no choice at the time, and makes the agent optimistic again.

Values and rewards here are measured from ``initial_value``.
"""

from egd._checks import LIMIT
from egd._intrinsics import one_by_one
from egd._jit import inlined, kernel
from egd._types import Floats, Record
from egd.rl.steps import auto
from egd.rl.traces import single
from egd.rl.traces.single import Traces
from egd.updaters.rule import Rule

CHECK_EVERY = 32  # steps, since a check reads the value of every action
MARGIN = 0.3  # of the lowest target, by which values on sparse features may overshoot it
FINDINGS = 16.0  # of values that are too low, before the weights are scaled
KEPT = 0.5  # the factor by which they are
TOLERANCE = 0.01  # values that differ by less than this part of the lowest target count as equal
HORIZON = 100.0  # the rate falls by 1 only as the values fall by this, as under a discount of 0.99

FIELDS = {
    "reviews": 0,  # the steps that have been reviewed
    "lowest": 0,  # the lowest TD target, scaled whenever the weights are
    "worst": 0,  # the return of the worst reward, repeated for ever
    "trusted": 0,  # checks left that take the values as they are, if weights were given
    "findings": 0,  # checks that found a value below `lowest`, since the agent last explored
    "stalls": 0,  # those that found one at either bound, since then or an episode's end
    "stall_limit": 0,  # how many more of those it takes, after scaling has not helped
}
ANCHOR = {
    "last_rate": LIMIT,  # as `anchor` left it; any other is a new start, which the user assigned
    "start_rate": 0,  # the reward rate at that start
    "start_value": 0,  # the value of the action that was taken then
}


@inlined
def anchor(now: Record, before: float) -> None:
    """Tie the reward rate to the level of the values, given what it was before a step.

    Left alone, the rate soon equals what the first poor policy earns. TD errors then average 0, no
    value sinks below an untried one, and the agent stops exploring. The rate also lags behind each
    improvement, which lifts the values of tried actions without bound.
    """
    value = now.value - now.initial_value
    if before != now.last_rate:
        now.start_rate, now.start_value = before, value
    least = now.start_rate + (value - now.start_value) / HORIZON
    now.last_rate = now.reward_rate = max(now.reward_rate, least)


@inlined
def observe(now: Record, terminated: bool) -> bool:
    """Take note of a finished step, and say whether it is time to `check` the values."""
    value = now.value - now.initial_value
    reward = now.reward - (1.0 - now.discount) * now.initial_value
    if now.reviews == 0.0 and value != 0.0:
        now.trusted = FINDINGS
    now.reviews += 1.0
    now.lowest = max(min(now.lowest, value + now.td_error), -LIMIT)
    if reward < 0.0:
        forever = reward / (1.0 - now.discount) if now.discount < 1.0 else -LIMIT
        now.worst = max(min(now.worst, forever), -LIMIT)
    if terminated:
        now.stalls = now.stall_limit = 0.0
    return int(now.reviews) % CHECK_EVERY == 0


@kernel
def check(
    now: Record, gains: Floats, traces: Traces, rule: Rule, least: float, most: float, dense: bool
) -> None:
    """Scale the weights down if need be, given the least and the most of a state's values."""
    if now.trusted > 0.0:
        now.lowest, now.trusted = max(min(now.lowest, least), -LIMIT), now.trusted - 1.0
    if now.value - now.initial_value < most + TOLERANCE * now.lowest:
        now.findings = now.stalls = 0.0  # an agent that explores corrects such values
    # Sparse features win a scaling back one state at a time, and dense ones all at once.
    now.findings += least < (1.0 + (TOLERANCE if dense else MARGIN)) * now.lowest < 0.0
    now.stalls += least < (1.0 - TOLERANCE) * max(now.lowest, now.worst) < 0.0
    if now.stalls >= FINDINGS + now.stall_limit:
        now.stall_limit += now.stalls  # the worst return may be the only one that there is
    elif now.findings < FINDINGS:
        return
    single.settle_all(traces, traces.clocks[0], rule)
    for i in range(len(rule.cells)):
        if rule.cells[one_by_one(i)] != 0.0:  # memory that is never written to costs nothing
            rule.cells[i] *= KEPT
            gains[auto.WIDTH * i + 1] *= KEPT  # the last value, so that no gain sees a move
    now.findings = now.stalls = now.continues = 0.0  # the last clears the traces
    now.lowest *= KEPT  # or else one bad episode would excuse low values for ever
