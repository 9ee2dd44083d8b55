"""How scores become probabilities, and a choice."""

import numpy as np

from egd import _random
from egd._types import Floats, Integers

BONUS = 1.75  # widths that are added to a score
GREED = 2000.0  # how fast a probability falls with its gap, in widths
FLOOR = 0.01  # the share of the choices that go to all the poor actions, so that a log has them
SCORES, WIDTHS, REWARDS, CHANCES = range(4)  # the rows of what is found for each action on offer


def draw(found: Floats, epsilon: float, rng: Integers) -> int:
    """Fill in the chances of the actions that were judged, and draw one.

    The rule is inverse gap weighting of optimistic scores. A score of minus infinity is left out.
    """
    count, best, left, total = found.shape[1], -np.inf, 0, 0.0
    for a in range(count):
        best = max(best, found[SCORES, a] + BONUS * found[WIDTHS, a])
        left += found[SCORES, a] > -np.inf
    for a in range(count):
        gap = best - (found[SCORES, a] + BONUS * found[WIDTHS, a])
        odds = min(GREED * gap / found[WIDTHS, a], 1.0 / FLOOR) if gap else 0.0
        found[CHANCES, a] = 1.0 / (1.0 + left * odds) if gap < np.inf else 0.0
        total += found[CHANCES, a]
    point, chosen = _random.uniform(rng, 0.0, 1.0), 0
    for a in range(count):
        if found[CHANCES, a]:
            found[CHANCES, a] = (1.0 - epsilon) * found[CHANCES, a] / total + epsilon / left
            if point >= 0.0:
                point, chosen = point - found[CHANCES, a], a
    return chosen
