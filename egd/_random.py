"""A random stream (SplitMix64) that lives in an array, so kernels and checkpoints can hold it."""

import numpy as np
from numba.extending import register_jitable

from egd._jit import kernel
from egd._types import Seed

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def generator(seed: Seed) -> np.random.Generator:
    """Return NumPy's generator for a user's ``seed``."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(f"seed must be None or an integer >= 0, got {seed!r}") from error


def stream(seed: Seed, purpose: int = 0) -> np.ndarray:
    """Start a stream. Those of different purposes are unrelated, even from one seed."""
    return generator(seed).integers(2**64, size=purpose + 1, dtype=np.uint64)[purpose:].copy()


@kernel
@register_jitable
def scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
@register_jitable  # for a user's own compiled functions
def uniform(rng: np.ndarray, low: float, high: float) -> float:
    """Draw a number uniformly from ``[low, high)``, inside a `CompiledEnv`'s functions.

    Parameters
    ----------
    rng : ndarray
        The random state that the function was given. It advances.
    low, high : float
        The range.

    Returns
    -------
    float
        The draw.
    """
    rng[0] += GOLDEN
    return low + (high - low) * (float(scramble(rng[0]) >> np.uint64(11)) * 2.0**-53)


@kernel
def below(rng: np.ndarray, count: int) -> int:
    """Draw an integer uniformly from ``range(count)``."""
    return int(uniform(rng, 0.0, 1.0) * count)


def plain(seed: Seed) -> int | None:
    """Return a seed as a setting to show and to save. What was drawn from it is saved as well."""
    return int(seed) if isinstance(seed, int | np.integer) else None
