"""The two policies, as functions of an actor's linear ``outputs``.

`draw` chooses an action. `score` writes the gradient of an action's log-probability with respect
to the outputs. `excess` writes how far each output is beyond the range in which the policy still
explores. ``docs/actor-critic.md`` has the equations.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd._jit import kernel, method
from egd._random import uniform
from egd.rl.actions import ROUNDING, ContinuousActions
from egd.rl.policy import epsilon_greedy

# These apply only to actor_step_size="auto".
LOGIT_RANGE = 4.0  # below the largest logit, plus the logarithm of the number of actions
LEAST_LOG_SIGMA = math.log(0.1)  # the largest is 0; the unit is half the range of the actions
SIGMA_RATE = 0.1  # how fast the spread learns, beside the mean
LONGEST_DRAW = 5.0  # in standard deviations: an action further out was not this policy's own


class Softmax(NamedTuple):
    """An output is an action's logit."""

    allowed: np.ndarray  # all true, except during a call with a mask
    chances: np.ndarray  # scratch

    @classmethod
    def of(cls, n_actions: int) -> Self:
        return cls(np.ones(n_actions, bool), np.zeros(n_actions))

    @method
    def largest(self, outputs: np.ndarray) -> float:
        largest = -np.inf
        for a in range(len(outputs)):
            largest = max(largest, outputs[a] if self.allowed[a] else -np.inf)
        return largest

    @method
    def describe(self, outputs: np.ndarray, auto: bool, chances: np.ndarray) -> None:
        """Write the probability of each action."""
        largest, total = self.largest(outputs), 0.0
        for a in range(len(outputs)):
            chances[a] = np.exp(outputs[a] - largest) if self.allowed[a] else 0.0
            total += chances[a]
        for a in range(len(outputs)):
            chances[a] /= total

    @method
    def draw(self, outputs: np.ndarray, auto: bool, explore: bool, rng: np.ndarray) -> int:
        if not explore:
            return epsilon_greedy(outputs, self.allowed, 0.0, rng)
        self.describe(outputs, auto, self.chances)
        left, action = uniform(rng, 0.0, 1.0), 0
        for a in range(len(outputs)):
            if left >= 0.0 and self.chances[a] > 0.0:
                left, action = left - self.chances[a], a
        return action

    @method
    def recall(self, action: np.ndarray) -> bool:
        return True

    @method
    def score(self, outputs: np.ndarray, action: int, auto: bool, scores: np.ndarray) -> None:
        self.describe(outputs, auto, scores)
        for a in range(len(outputs)):
            scores[a] = (1.0 if a == action else 0.0) - scores[a]

    @method
    def excess(self, outputs: np.ndarray, excesses: np.ndarray) -> None:
        least = self.largest(outputs) - LOGIT_RANGE - math.log(len(outputs))
        for a in range(len(outputs)):
            excesses[a] = min(outputs[a] - least, 0.0) if self.allowed[a] else 0.0


class Gaussian(NamedTuple):
    """The outputs are each dimension's mean, and then the logarithm of each standard deviation.

    Their unit is half a dimension's range, and 0 is its middle. A draw is clipped to the bounds.
    """

    low: np.ndarray
    high: np.ndarray
    action: np.ndarray  # the one that was just drawn, or that is about to be scored
    single: bool  # whether an action is rounded to float32

    @classmethod
    def of(cls, actions: ContinuousActions) -> Self:
        return cls(actions.low, actions.high, actions.low.copy(), actions.dtype == np.float32)

    @method
    def frame(self, d: int) -> tuple[float, float]:
        """Return the middle of a dimension, and half its range."""
        return 0.5 * (self.low[d] + self.high[d]), 0.5 * (self.high[d] - self.low[d])

    @method
    def sigma(self, outputs: np.ndarray, d: int, auto: bool) -> float:
        log_sigma = outputs[len(self.low) + d]
        return np.exp(min(max(log_sigma, LEAST_LOG_SIGMA), 0.0) if auto else log_sigma)

    @method
    def describe(self, outputs: np.ndarray, auto: bool, moments: np.ndarray) -> None:
        """Write the means and then the standard deviations, in the actions' own units."""
        for d in range(len(self.low)):
            middle, unit = self.frame(d)
            moments[d] = middle + unit * outputs[d]
            moments[len(self.low) + d] = unit * self.sigma(outputs, d, auto)

    @method
    def draw(self, outputs: np.ndarray, auto: bool, explore: bool, rng: np.ndarray) -> int:
        for d in range(len(self.low)):
            (middle, unit), drawn = self.frame(d), outputs[d]
            if explore:
                drawn += self.sigma(outputs, d, auto) * _normal(rng)
            action = min(max(middle + unit * drawn, self.low[d]), self.high[d])
            self.action[d] = np.float64(np.float32(action)) if self.single else action
        return 0

    @method
    def recall(self, action: np.ndarray) -> bool:
        """Take the action to score from outside, and say whether it is within the bounds."""
        inside = True
        for d in range(len(self.low)):
            self.action[d], slack = action[d], ROUNDING * self.frame(d)[1]
            inside &= self.low[d] - slack <= action[d] <= self.high[d] + slack
        return inside

    @method
    def score(self, outputs: np.ndarray, action: int, auto: bool, scores: np.ndarray) -> None:
        for d in range(len(self.low)):
            (middle, unit), sigma = self.frame(d), self.sigma(outputs, d, auto)
            taken = (self.action[d] - middle) / unit
            n = (taken - outputs[d]) / sigma
            n = min(max(n, -LONGEST_DRAW), LONGEST_DRAW) if auto else n
            first, second = n, n * n - 1.0
            if abs(taken) >= 1.0 - ROUNDING:  # its probability is that of the whole tail
                side = math.copysign(1.0, taken)
                first = side * _tail_mean(side * n)
                second = n * first
            scores[d] = first * math.sqrt(sigma) if auto else first / sigma
            scores[len(self.low) + d] = second * SIGMA_RATE if auto else second

    @method
    def excess(self, outputs: np.ndarray, excesses: np.ndarray) -> None:
        for d in range(len(self.low)):
            mean, log_sigma = outputs[d], outputs[len(self.low) + d]
            excesses[d] = mean - min(max(mean, -1.0), 1.0)
            excesses[len(self.low) + d] = log_sigma - min(max(log_sigma, LEAST_LOG_SIGMA), 0.0)


@kernel
def _normal(rng: np.ndarray) -> float:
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
