"""An actor, which steps a policy along its traced scores.

Its weights are a table under `GD`, with a row for each output and the critic's lazy traces.
``docs/methods/actor-critic.md`` has the equations. No statistic depends on the rewards' scale.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd import _state
from egd._checks import LIMIT
from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._types import Integers, Record, Records
from egd.rl import policies
from egd.rl.critic import Critic
from egd.rl.greedy import AUTO
from egd.rl.policies import Policy
from egd.rl.steps import optimism
from egd.rl.steps.auto import gain
from egd.rl.traces import single
from egd.rl.traces.single import Row, Traces
from egd.updaters import kernels as rules
from egd.updaters.rule import Rule

STEP_SIZE = 0.3  # how far a usual TD error moves the outputs, times their scores
LAM = 0.5  # the actor's trace decay
PULL = 0.04  # the part of an output's excess that a visit takes back
LEAK = 3e-4  # the part of a whole output that it does, so that a policy without evidence fades
SLOW_RATE, LOCAL_RATE = 0.001, 0.03  # of the running means over all steps, and over a feature's

# These only guard the arithmetic.
_OUTLIER = 100.0  # a larger squared length of the features, over the usual one, counts as this
_LEAST_ERRORS = 1e-8
_LARGEST = 1e100  # textbook mark or step: their products cannot overflow, however many are added up

_STATISTICS = (
    "steps",
    "usual_error",  # the root mean square of the TD errors
    "usual_length",  # the mean squared length of the features
)


class Actor(NamedTuple):
    policy: Policy
    rule: Rule
    traces: Traces
    state: Records  # one record
    # Each feature's mean squared TD error, in usual errors; and a share for each active feature.
    features: Records

    @classmethod
    def of(cls, policy: Policy, rule: Rule, traces: Traces) -> Self:
        state = _state.records(1, np.float64, step_size=AUTO, **dict.fromkeys(_STATISTICS, 0))
        features = _state.records(len(rule.cells) // len(policy.outputs), error=1, share=0)
        return cls(policy, rule, traces, state, features)

    def parts(self) -> _state.Parts:
        parts = {"rule": self.rule, "traces": self.traces, "errors": self.features["error"]}
        parts |= {f"state.{name}": self.state[name] for name in _STATISTICS}
        return {f"actor.{name}": part for name, part in parts.items()}


@inlined
def choose(actor: Actor, row: Row, explore: bool, rng: Integers) -> tuple[bool, int]:
    """Leave an action in the policy. Return whether the outputs are finite, and its number."""
    policy, traces = actor.policy, actor.traces
    for p in range(len(policy.outputs)):
        value = single.read(traces, traces.clocks[0], actor.rule, row, p * len(actor.features), 0.0)
        if not abs(value) < np.inf:
            return False, 0
        policy.outputs[p].value = value
    policies.draw(policy, actor.state[0].step_size == AUTO, explore, rng)
    return True, 0 if policy.is_gaussian else int(policy.action[0])


@kernel
def prepare(actor: Actor, critic: Critic, row: Row, action: int) -> bool:
    """Decay the traces and score the policy's action. Say whether the step can be taken safely."""
    now, outputs, traces = critic.predictions[0], actor.policy.outputs, actor.traces
    step_size = actor.state[0].step_size
    decay = now.continues * now.gamma * (LAM if step_size == AUTO else now.lam)
    for p in range(len(outputs)):
        start = p * len(actor.features)
        outputs[p].value = single.touch(
            traces, traces.clocks[0], actor.rule, row, start, decay, 0.0
        )
        decay = 1.0  # all the outputs share one clock
    policies.score(actor.policy, step_size == AUTO)
    safe, longest = True, 0.0
    if step_size != AUTO:
        safe = abs(step_size * now.td_error) < _LARGEST
        for x in row[1]:
            longest = max(longest, abs(x))
    for p in range(len(outputs)):
        safe &= abs(outputs[p].value) < np.inf and abs(outputs[p].score) * longest < _LARGEST
    return safe


@kernel
def learn(actor: Actor, critic: Critic, row: Row, rate_before: float) -> None:
    """Mark the traces and step the weights, after the critic has."""
    now, state, outputs = critic.predictions[0], actor.state[0], actor.policy.outputs
    traces, clock, (indices, x) = actor.traces, actor.traces.clocks[0], row
    auto, step, scale = state.step_size == AUTO, state.step_size * now.td_error, 1.0
    if auto:
        error = _relative(state, now.td_error)
        scale, usual = _share_out(actor, critic, row, error)
        step = STEP_SIZE * error / usual
    for p in range(len(outputs)):
        back = PULL * outputs[p].excess + LEAK * outputs[p].value if auto else 0.0
        score = scale * outputs[p].score
        for k in range(len(x)):
            i = p * len(actor.features) + indices[k]
            share = actor.features[k].share if auto else x[k]
            actor.rule.cells[at(i)] -= back * share
            single.set_trace(traces, clock, i, single.trace(traces, clock, i) + score * share)
    single.push(traces, clock, actor.rule, step)
    if auto and now.average_reward:
        optimism.anchor(now, rate_before)


@inlined
def _relative(state: Record, td_error: float) -> float:
    """Count a step, and return its TD error over the usual one. No reward is squared."""
    state.steps += 1.0
    unit = max(state.usual_error, abs(td_error))
    if unit < 1 / LIMIT:
        return 0.0
    old, new = state.usual_error / unit, td_error / unit
    root = math.sqrt(old * old + max(1.0 / state.steps, SLOW_RATE) * (new * new - old * old))
    state.usual_error = unit * root
    return new / root


@inlined
def _share_out(actor: Actor, critic: Critic, row: Row, error: float) -> tuple[float, float]:
    """Find the shares: the changes of the active weights that would move an output by 1.

    A feature's share follows its step size in the critic. Return the factor by which the critic's
    gains anneal the marks, and the one by which this state's errors shrink the step.
    """
    state, features, (indices, x), largest = actor.state[0], actor.features, row, 1 / LIMIT
    for k in range(len(x)):
        i = indices[k] + 0  # as an int64, so that its callees compile once
        features[k].share = gain(critic.gains, i) * rules.slope(critic.rule, i)
        largest = max(largest, features[k].share)
    per_largest, length, energy, gains, errors = 1.0 / largest, 0.0, 0.0, 0.0, 0.0
    for k in range(len(x)):
        i, size = indices[k] + 0, features[k].share * per_largest
        features[at(i)].error += LOCAL_RATE * (error * error - features[at(i)].error)
        features[k].share = share = size * math.sqrt(size) * x[k]
        length, energy = length + x[k] * x[k], energy + share * x[k]
        gains += share * x[k] * gain(critic.gains, i)
        errors += share * x[k] * features[at(i)].error
    usable = energy > 1 / LIMIT and length < LIMIT
    if usable:
        capped = min(length, _OUTLIER * state.usual_length) if state.usual_length else length
        rate = max(1.0 / state.steps, SLOW_RATE) if state.usual_length else 1.0
        state.usual_length += rate * (capped - state.usual_length)
    # A state with unusually short features must not move the weights all the further.
    factor = length / max(length, state.usual_length) / energy if usable else 0.0
    for k in range(len(x)):
        features[k].share *= factor
    if not usable:
        return 0.0, 1.0
    return math.sqrt(gains / energy), math.sqrt(math.sqrt(max(errors / energy, _LEAST_ERRORS)))
