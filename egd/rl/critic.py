"""Value learning: one step of TD(lambda).

A critic knows no policy and no action. Its caller describes a transition in a prediction's record,
calls `touch`, fills in ``next_value``, and calls `learn`. That record is called ``now``.

Several value functions can lie in one table, ``n_features`` apart: one for each action, which share
a prediction, or one for each prediction. ``i`` is the flat position of a weight.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at, flush_denormals, restore_denormals
from egd._jit import inlined, spliced
from egd._types import Floats, Record, Records
from egd.features.rows import Rows
from egd.features.rows import row as row_of
from egd.rl import eager as eagerly
from egd.rl.eager import Eager
from egd.rl.steps import auto, fixed, optimism
from egd.rl.traces import single
from egd.rl.traces.single import Row
from egd.updaters import kernels as rules
from egd.updaters.rule import Rule

CONTINUING, TRUNCATED, TERMINATED = range(3)  # how a transition ends
OWN_GAMMA = -1.0  # in place of a discount for one step

# The reward rate starts as a plain mean, and then forgets this much a step.
_LEAST_RATE_STEP = 0.001

# The fields of a prediction's record, with their first values. Flags are 0 or 1.
SETTINGS = {"gamma": 1, "lam": 0, "initial_value": 0} | dict.fromkeys(
    ("accumulating", "dutch", "emphatic", "tdrc", "average_reward", "auto", "adapts_magnitude"), 0
)
GIVEN = {"reward": 0, "given_gamma": OWN_GAMMA, "rho": 1, "ending": CONTINUING, "next_value": 0}
FOUND = {
    "decay": 0,  # of the traces: rho * gamma * lam, or 0 where they are cleared
    "scale": 0,  # of the marks: rho times the emphasis
    "value": 0,
    "discount": 0,
    "td_error": 0,
    "step": 0,  # what each weight moves by, for each unit of its trace
    "undone": 0,  # under dutch traces: what it moves back by, for each unit of its gain and input
}
CARRIED = {  # from one step to the next
    "continues": 0,  # 0 clears the traces, when the next step comes
    "last_gamma": OWN_GAMMA,  # the last step's discount, which decays the traces in the next
    "last_next_value": 0,  # the value that the last step bootstrapped from
    "follow_on": 0,  # emphatic TD's F, times rho
    "reward_rate": 0,
    "rate_weight": 0,  # the sum of the ratios behind the reward rate
    "step_size": 0,  # the last step's
}
WATCHED = {  # for the warnings, in the first prediction. A loaded learner starts watching afresh.
    "watches_path": 1,
    "marked": 0,  # whether the last step left a trace
    "expected": 0,  # the checksum of its next state
    "off_path": 0,  # whether a step did not start there, while the traces were alive
    "states_to_watch": 0,
    "replaces_all": 0,  # whether one of those replaced nearly every trace
}


def new_predictions(count: int) -> Records:
    """Return a record for each prediction. One array holds them all, so that calls are cheap."""
    methods = fixed.FIELDS | auto.FIELDS | optimism.FIELDS | optimism.ANCHOR
    fields = SETTINGS | GIVEN | FOUND | CARRIED | methods | WATCHED
    return _state.records(count, np.float64, **fields)


Store: TypeAlias = Any  # `single.Traces`, or in a horde `shared.SharedTraces`


class Critic(NamedTuple):
    rule: Rule
    predictions: Records
    gains: Floats  # `auto.WEIGHT_FIELDS` for each weight under "auto", or else none
    traces: Store
    eager: Eager | None  # unless steps can be put off
    n_features: int


@spliced
def read(critic: Critic, row: Row, function: int) -> float:
    """Return a state's value for an action, or for a prediction. Nothing changes."""
    p = min(function, len(critic.predictions) - 1)
    clock, value = critic.traces.clocks[at(p)], critic.predictions[at(p)].initial_value
    return single.read(critic.traces, clock, critic.rule, row, function * critic.n_features, value)


def read_values(critic: Critic, rows: Rows, values: Floats) -> bool:
    """Write every value of each row, one row after another. Say whether all are finite."""
    width, finite, mode = len(critic.rule.cells) // critic.n_features, True, flush_denormals()
    for t in range(len(rows.bounds) - 1):
        for function in range(width):
            values[t * width + function] = value = read(critic, row_of(rows, t), function)
            finite &= abs(value) < np.inf
    restore_denormals(mode)
    return finite


@spliced
def touch(critic: Critic, row: Row, action: int) -> None:
    """Begin a step: decay the traces, and find the state's ``value``."""
    traces = critic.traces
    for p in range(len(critic.predictions)):
        now, start = critic.predictions[p], (action + p) * critic.n_features
        clock, decay = traces.clocks[p], begin(now)
        if not now.continues:  # apart from the decay, since rounding decides an agent's ties
            single.end_epoch(traces, clock, critic.rule, 0.0)
        now.value = single.touch(traces, clock, critic.rule, row, start, decay, now.initial_value)


@inlined
def begin(now: Record) -> float:
    """Find a step's ``decay`` and ``scale``. Return the decay of traces that were not cleared."""
    gamma = now.gamma if now.last_gamma < 0.0 else now.last_gamma
    decay = now.lam * gamma * now.rho
    now.decay, now.scale = now.continues * decay, now.rho
    if now.emphatic:
        follow_on = 1.0 + (gamma * now.follow_on if now.continues else 0.0)
        now.scale = now.rho * (now.lam + (1.0 - now.lam) * follow_on)
        now.follow_on = now.rho * follow_on if now.rho * follow_on < np.inf else 0.0
    return decay


@inlined
def find_error(now: Record) -> bool:
    """Find the ``td_error``, and say whether a step can be taken on it."""
    target, now.discount = now.reward - now.reward_rate, 0.0
    if now.ending != TERMINATED:
        now.discount = now.gamma if now.given_gamma < 0.0 else now.given_gamma
        target += now.discount * now.next_value
    now.td_error = target - now.value
    now.step = now.td_error * now.scale
    return abs(now.step) < np.inf


@inlined
def learn(critic: Critic, eager: Eager | None, row: Row, action: int, next_row: Row) -> bool:
    """Finish a step whose errors are finite. On overflow, move no weight and return false.

    The marks and the step are lines 3 and 5 of the paper's Figure 6. ``eager`` is the critic's: as
    an argument that is None, it keeps its branch from being compiled.
    """
    rule, gains, traces, (indices, x) = critic.rule, critic.gains, critic.traces, row
    for p in range(len(critic.predictions)):
        now, clock = critic.predictions[p], traces.clocks[p]
        start, inputs, overlap = (action + p) * critic.n_features, 0.0, 0.0
        for k in range(len(x) if now.auto or now.dutch else 0):
            inputs += abs(x[k])
            overlap += single.trace(traces, clock, start + indices[k]) * x[k] if now.dutch else 0.0
        if now.auto:
            now.step_size = _adapt(critic, p, row, start, inputs)
        else:
            now.step_size = fixed.step_size(now, rule, row, start, 1)
        size, adds = plan(now, inputs, overlap), now.accumulating + now.dutch != 0.0
        for k in range(len(x)):
            i = start + indices[k]
            mark = size * x[k] * (1.0 if now.tdrc else auto.gain(gains, i))
            mark += single.trace(traces, clock, i) if adds else 0.0
            single.set_trace(traces, clock, i, mark)
    if eager is not None:
        return eagerly.step(eager, critic.predictions, gains, traces, rule, row, next_row)
    now = critic.predictions[0]
    if not single.push(traces, traces.clocks[0], rule, now.step):
        return False
    for k in range(len(x) if now.dutch else 0):  # last, so that an overflow leaves nothing behind
        i = action * critic.n_features + indices[k]
        rule.cells[at(i)] -= now.undone * auto.gain(gains, i) * x[k]
    return True


@spliced
def _adapt(critic: Critic, p: int, row: Row, start: int, inputs: float) -> float:
    """Adapt the gains of a prediction's active weights, and return their shared step size."""
    rule, gains, traces, (indices, x) = critic.rule, critic.gains, critic.traces, row
    now, clock = critic.predictions[at(p)], traces.clocks[at(p)]
    if auto.observe(now, inputs):
        single.settle_all(traces, clock, rule)
        auto.set_magnitude(now, rule, row, start, 1, len(critic.predictions))
    limits, steps, scale = auto.limits_of(now), now.steps, now.scale
    agreement = energy = marked = earlier = largest = 0.0
    for k in range(len(x)):
        i = start + indices[k]
        value, reach = rules.value(rule, i), rules.slope(rule, i) * x[k]
        agreement += auto.adapt(gains, auto.WIDTH * i, 1, value, reach * x[k], steps, limits)
        gain, trace = gains[at(auto.WIDTH * i)], single.trace(traces, clock, i)
        trace *= gain if now.tdrc else 1.0  # which applies the gains to its whole direction
        energy, marked = energy + reach * x[k], marked + reach * x[k] * gain
        earlier += reach * trace
        largest = max(largest, abs(scale * gain * x[k] + trace * now.accumulating))
    return auto.step_size(now, rule.kind, agreement, energy, marked, earlier, largest)


@inlined
def plan(now: Record, inputs: float, overlap: float) -> float:
    """Find the ``step``, and return the size of the marks, for each unit of gain and input.

    Dutch traces, of true online TD, need the sums of ``|x|`` and of ``trace * x``. They carry the
    step size, so that they stay exact when it varies.
    """
    if not now.dutch:
        now.step = now.step_size * now.td_error
        return now.scale
    drift = now.value - now.last_next_value if now.continues else 0.0  # by the last step
    now.undone = drift * now.step_size * now.scale
    now.step = now.td_error + drift if abs(now.undone * inputs) < LIMIT else np.inf
    return (1.0 - overlap) * now.step_size * now.scale


@inlined
def finish(now: Record, good: bool) -> None:
    """Note what the next step needs. One that was not ``good`` clears the traces."""
    now.continues, now.last_gamma = 0.0, OWN_GAMMA
    if good and now.ending == CONTINUING:
        now.continues, now.last_gamma, now.last_next_value = 1.0, now.given_gamma, now.next_value
    if good and now.average_reward and now.rho > 0.0:
        now.rate_weight += now.rho
        share = min(now.rho * max(1.0 / now.rate_weight, _LEAST_RATE_STEP), 1.0)
        now.reward_rate += share * now.td_error
