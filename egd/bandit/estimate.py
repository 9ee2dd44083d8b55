"""A policy's mean reward, from another policy's log."""

import math

import numpy as np

from egd.features.names import warn

_Z_95 = 1.96
_FEWEST_ROWS = 50  # effective ones, below which the interval is too often wrong
_MOST_UNSEEN = 0.05  # share of the policy's choices that the log may lack without a warning


def doubly_robust(
    expected: np.ndarray, weights: np.ndarray, surprises: np.ndarray
) -> tuple[float, float, float]:
    """Return the estimate of Dudík, Langford and Li (2011), and its 95% interval.

    For each row: the reward that the model expects of the policy; the policy's probability of the
    logged action over the log's; and the logged reward less the model's prediction of it.
    """
    n, terms = len(weights), expected + weights * surprises
    relative = weights / (weights.max() or 1.0)
    effective = relative.sum() ** 2 / max(relative @ relative, 1.0)
    # The weights have a mean of 1, less the share of the policy's choices that the log never makes.
    unseen = 1 - weights.mean()
    if effective < _FEWEST_ROWS:
        _warn(f"its {n:,} rows count for only {effective:.0f}")
    elif unseen > max(_MOST_UNSEEN, 4 * weights.std() / weights.mean() / math.sqrt(n)):
        _warn(f"it lacks the actions of about {unseen:.0%} of the policy's choices")
    value = float(terms.mean())
    margin = _Z_95 * float(terms.std(ddof=1)) / math.sqrt(n) if n > 1 else math.inf
    return value, value - margin, value + margin


def _warn(reason: str) -> None:
    warn(
        f"the log says little about this policy: {reason}, so the interval may well be wrong. "
        "Use a longer log, or one from a policy that explores more"
    )
