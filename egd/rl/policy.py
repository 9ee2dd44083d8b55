"""The epsilon-greedy policy, over the actions that are allowed. At least one is."""

import numpy as np

from egd._jit import kernel
from egd._random import below, uniform


@kernel
def epsilon_greedy(values: np.ndarray, allowed: np.ndarray, epsilon: float, rng: np.ndarray) -> int:
    """Draw an action, breaking ties uniformly."""
    if len(values) > 1 and epsilon > 0.0 and uniform(rng, 0.0, 1.0) < epsilon:
        count = 0
        for action in range(len(values)):
            count += allowed[action]
        skipped = below(rng, count)
        for action in range(len(values)):
            skipped -= allowed[action]
            if skipped < 0:
                return action
    best, ties = -1, 1
    for action in range(len(values)):
        if not allowed[action]:
            continue
        if best < 0 or values[action] > values[best]:
            best, ties = action, 1
        elif values[action] == values[best]:
            ties += 1
            if below(rng, ties) == 0:
                best = action
    return best


@kernel
def expected(values: np.ndarray, allowed: np.ndarray, epsilon: float) -> float:
    """Return the policy's mean value, which for an epsilon of 0 is the largest."""
    best, total, count = -np.inf, 0.0, 0
    for action in range(len(values)):
        if allowed[action]:
            best = max(best, values[action])
            total += values[action]
            count += 1
    return (1.0 - epsilon) * best + epsilon * (total / count)
