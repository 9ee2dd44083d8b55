"""The epsilon-greedy policy."""

import numpy as np

from egd._compile.jit import kernel
from egd._random import below, uniform


@kernel
def epsilon_greedy(values: np.ndarray, epsilon: float, rng: np.ndarray) -> int:
    """Draw an action, breaking ties uniformly."""
    if len(values) > 1 and epsilon > 0.0 and uniform(rng, 0.0, 1.0) < epsilon:
        return below(rng, len(values))
    best, ties = 0, 1
    for action in range(1, len(values)):
        if values[action] > values[best]:
            best, ties = action, 1
        elif values[action] == values[best]:
            ties += 1
            if below(rng, ties) == 0:
                best = action
    return best


@kernel
def expected(values: np.ndarray, epsilon: float) -> float:
    """Return the policy's mean value, which for an epsilon of 0 is the largest."""
    best, total = -np.inf, 0.0
    for action in range(len(values)):
        best = max(best, values[action])
        total += values[action]
    return (1.0 - epsilon) * best + epsilon * (total / len(values))
