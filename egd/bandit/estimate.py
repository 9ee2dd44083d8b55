"""A policy's mean reward, from another policy's log."""

import math

import numpy as np

from egd._jit import inlined, kernel
from egd._random import GOLDEN, scramble
from egd._types import Floats, Integers
from egd.bandit.entries import Entries
from egd.features.names import warn

_Z_95 = 1.96
_FEWEST_ROWS = 50  # effective ones, below which the interval is too often wrong
MARKS, _SPACING = 4096, 16  # fingerprints that are kept, and the rows between two of them
_MOST_UNSEEN = 0.05  # share of the policy's choices that the log may lack without a warning
_POOR = (
    "the log says little about this policy: {}, so the interval may well be wrong. "
    "Use a longer log, or one from a policy that explores more"
)


def doubly_robust(
    expected: Floats, weights: Floats, predicted: Floats, rewards: Floats
) -> tuple[float, float, float]:
    """Return the estimate of Dudík, Langford and Li (2011), and its 95% interval.

    For each row: the reward that the model expects of the policy; the policy's probability of the
    logged action over the log's; the model's prediction for that action; and its reward.
    """
    n, terms = len(weights), expected + weights * (rewards - predicted)
    relative = weights / (weights.max() or 1.0)
    effective = relative.sum() ** 2 / max(relative @ relative, 1.0)
    # The weights have a mean of 1, less the share of the policy's choices that the log never makes.
    unseen = 1 - weights.mean()
    if effective < _FEWEST_ROWS:
        warn(_POOR.format(f"its {n:,} rows count for only {effective:.0f}"))
    elif unseen > max(_MOST_UNSEEN, 4 * weights.std() / weights.mean() / math.sqrt(n)):
        warn(_POOR.format(f"it lacks the actions of about {unseen:.0%} of the policy's choices"))
    value = float(terms.mean())
    margin = _Z_95 * float(terms.std(ddof=1)) / math.sqrt(n) if n > 1 else math.inf
    # A heavy row may have missed a rare reward by chance, and its spread then hides that. As in
    # Wilson's interval, each side allows for about two more such rows.
    reach = np.array([value - min(rewards.min(), value), max(rewards.max(), value) - value])
    jumps = _Z_95**2 / (2 * n) * weights.max() * reach
    below, above = (jumps + np.hypot(jumps, margin)).tolist()
    return value, value - below, value + above


@inlined
def _hash(number: int, value: float) -> np.uint64:
    return scramble(np.float64(value + 0.0).view(np.uint64) + np.uint64(number + 1) * GOLDEN)


@kernel
def follow(trail: Integers, contexts: Entries, t: int, label: int, reward: float) -> int:
    """Add a row to the fingerprint by which a log is recognised, and return its place in the marks.

    ``trail`` holds that fingerprint, which covers 64 runs of equal rows, and the last run's hash
    and length. Most fingerprints get the spare place `MARKS`, so that the others last longer.
    """
    row, one = scramble(_hash(label, reward)), np.uint64(1)
    for k in range(contexts.bounds[t], contexts.bounds[t + 1]):
        row += _hash(int(np.int64(contexts.indices[k])), contexts.values[k])
    trail[2] += one
    if row != trail[1]:
        trail[0], trail[1], trail[2] = (trail[0] << one) + scramble(row + trail[2]), row, 0
    return min(int(np.int64(scramble(trail[0]) % np.uint64(_SPACING * MARKS))), MARKS)
