"""An actor's two kinds of policy, as functions of its linear outputs.

An action has one or more dimensions. Under a softmax, each has a run of outputs, which are logits.
Under a Gaussian, the outputs are each dimension's mean, and then the logarithm of each standard
deviation. Their unit is half a dimension's range, and 0 is its middle. A draw is clipped to it.

An output's *score* is the gradient of the action's log-probability. Its *excess* is how far it is
beyond the range in which the policy still explores.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd import _state
from egd._jit import inlined, kernel
from egd._random import uniform
from egd._types import Floats, Integers, Record, Records
from egd.rl import greedy
from egd.rl.actions import ROUNDING, Actions, ContinuousActions, n_outputs

# These apply only to actor_step_size="auto".
LOGIT_RANGE = 4.0  # below the largest logit, plus the logarithm of the number of actions
LEAST_LOG_SIGMA = math.log(0.1)  # the largest is 0
SIGMA_RATE = 0.1  # how fast the spread learns, beside the mean
LONGEST_DRAW = 5.0  # in standard deviations: an action further out was not this policy's own


class Policy(NamedTuple):
    outputs: Records
    dimensions: Records
    action: Floats  # the one that was just drawn, or is about to be scored
    is_gaussian: bool

    @classmethod
    def of(cls, actions: Actions) -> Self:
        # `described` is a probability, or a mean or standard deviation in the action's own units.
        outputs = _state.records(
            n_outputs(actions), value=0, allowed=1, described=0, score=0, excess=0
        )
        if isinstance(actions, ContinuousActions):
            low, high, single = actions.low, actions.high, actions.dtype == np.float32
        else:
            high = np.cumsum(actions.counts)
            low, single = high - np.array(actions.counts), False
        # The bounds are those of the action, or of the run of outputs.
        dimensions = _state.records(len(low), low=0, high=0, is_float32=single)
        dimensions["low"], dimensions["high"] = low, high
        return cls(outputs, dimensions, np.zeros(len(low)), isinstance(actions, ContinuousActions))


@inlined
def draw(policy: Policy, auto: bool, explore: bool, rng: Integers) -> None:
    """Choose an ``action``: the most likely one, or one that is drawn from what is described."""
    count = len(policy.dimensions)
    for d in range(count):
        dimension = policy.dimensions[d]
        if policy.is_gaussian:
            mean, spread = policy.outputs[d], policy.outputs[count + d]
            (middle, unit), sigma = _frame(dimension), _sigma(spread, auto)
            mean.described, spread.described = middle + unit * mean.value, unit * sigma
            drawn = mean.value + sigma * _normal(rng) if explore else mean.value
            action = min(max(middle + unit * drawn, dimension.low), dimension.high)
            policy.action[d] = np.float64(np.float32(action)) if dimension.is_float32 else action
            continue
        logits = policy.outputs[int(dimension.low) : int(dimension.high)]
        if not explore:
            policy.action[d] = greedy.draw(logits, 0.0, rng)
            continue
        _softmax(logits)
        left = uniform(rng, 0.0, 1.0)
        for a in range(len(logits)):
            if left >= 0.0 and logits[a].described > 0.0:
                left, policy.action[d] = left - logits[a].described, a


@inlined
def score(policy: Policy, auto: bool) -> None:
    """Find each output's ``score`` for the ``action``, and its ``excess``."""
    count = len(policy.dimensions)
    for d in range(count):
        dimension, action = policy.dimensions[d], policy.action[d]
        if policy.is_gaussian:
            _score_gaussian(policy.outputs[d], policy.outputs[count + d], dimension, action, auto)
            continue
        logits = policy.outputs[int(dimension.low) : int(dimension.high)]
        least = _softmax(logits) - LOGIT_RANGE - math.log(len(logits))
        for a in range(len(logits)):
            logits[a].score = (1.0 if a == action else 0.0) - logits[a].described
            logits[a].excess = min(logits[a].value - least, 0.0) if logits[a].allowed else 0.0


@kernel
def _softmax(logits: Records) -> float:
    """Describe each action's probability, and return the largest logit of those allowed."""
    largest, total = -np.inf, 0.0
    for a in range(len(logits)):
        largest = max(largest, logits[a].value if logits[a].allowed else -np.inf)
    for a in range(len(logits)):
        logits[a].described = np.exp(logits[a].value - largest) if logits[a].allowed else 0.0
        total += logits[a].described
    for a in range(len(logits)):
        logits[a].described /= total
    return largest


@inlined
def _frame(dimension: Record) -> tuple[float, float]:
    """Return the middle of a dimension, and half its range."""
    return 0.5 * (dimension.low + dimension.high), 0.5 * (dimension.high - dimension.low)


@inlined
def _sigma(spread: Record, auto: bool) -> float:
    return np.exp(min(max(spread.value, LEAST_LOG_SIGMA), 0.0) if auto else spread.value)


@inlined
def _score_gaussian(
    mean: Record, spread: Record, dimension: Record, action: float, auto: bool
) -> None:
    (middle, unit), sigma = _frame(dimension), _sigma(spread, auto)
    if unit == 0.0:  # there is nothing to choose, so its scores stay 0
        return
    taken = (action - middle) / unit
    n = (taken - mean.value) / sigma
    n = min(max(n, -LONGEST_DRAW), LONGEST_DRAW) if auto else n
    first, second = n, n * n - 1.0
    if abs(taken) >= 1.0 - ROUNDING:  # its probability is that of the whole tail
        side = math.copysign(1.0, taken)
        first = side * _tail_mean(side * n)
        second = n * first
    mean.score = first * math.sqrt(sigma) if auto else first / sigma
    spread.score = second * SIGMA_RATE if auto else second
    mean.excess = mean.value - min(max(mean.value, -1.0), 1.0)
    spread.excess = spread.value - min(max(spread.value, LEAST_LOG_SIGMA), 0.0)


@kernel
def _normal(rng: Integers) -> float:
    """Draw from the standard normal distribution, by Marsaglia's polar method."""
    while True:
        u, v = uniform(rng, -1.0, 1.0), uniform(rng, -1.0, 1.0)
        square = u * u + v * v
        if 0.0 < square < 1.0 and u != 0.0:
            return u * math.sqrt(-2.0 * math.log(square) / square)


@kernel
def _tail_mean(start: float) -> float:
    """Return the mean of the standard normal distribution's tail beyond ``start``."""
    if start > 35.0:  # where its probability would underflow
        return start + 1.0 / (start + 2.0 / (start + 3.0 / start))
    density = np.exp(-0.5 * start * start) * math.sqrt(2.0 / math.pi)
    return density / math.erfc(start * math.sqrt(0.5))
