"""A few fingerprints of the rows that were learned, by which their log is recognised.

A fingerprint covers the last 64 runs of equal rows. The table keeps the latest ones, and ever
fewer of the older ones, so that it knows any log that is a sizeable part of what came since.
"""

from typing import Annotated, NamedTuple

import numpy as np

from egd._jit import inlined, kernel
from egd._random import GOLDEN, scramble
from egd._state import Saved, zeros
from egd._types import Floats, Integers
from egd.bandit.entries import Entries

_LEVELS, _SLOTS = 24, 64  # each level takes half as many fingerprints as the last
_FINGERPRINT, _ROW, _RUN = range(3)
_ONE = np.uint64(1)


class Trail(NamedTuple):
    marks: Annotated[Integers, Saved()]
    latest: Annotated[Integers, Saved()]  # the fingerprint, the last row's hash, and its repeats

    @classmethod
    def of(cls) -> "Trail":
        return cls(zeros(_LEVELS * _SLOTS, np.uint64), zeros(3, np.uint64))

    def follower(self) -> "Trail":
        """Return a trail to `count_marks` with. Its odd start takes 64 runs to shift out."""
        return self._replace(latest=np.array([1, 0, 0], np.uint64))


@inlined
def _hash(number: int, value: float) -> np.uint64:
    return scramble(np.float64(value + 0.0).view(np.uint64) + np.uint64(number) * GOLDEN)


@kernel
def _advance(latest: Integers, contexts: Entries, t: int, label: int, reward: float) -> int:
    """Add a row to the fingerprint, and return the place for its mark."""
    row = scramble(_hash(label + 1, reward))
    for k in range(contexts.bounds[t], contexts.bounds[t + 1]):
        row += _hash(np.int64(contexts.indices[k]) + 1, contexts.values[k])
    latest[_RUN] += _ONE
    if row != latest[_ROW]:
        latest[_FINGERPRINT] = (latest[_FINGERPRINT] << _ONE) + scramble(row + latest[_RUN])
        latest[_ROW], latest[_RUN] = row, 0
    bits, level = np.int64(scramble(latest[_FINGERPRINT]) >> _ONE), 0
    while level < _LEVELS - 1 and (bits // _SLOTS >> level) & 1:
        level += 1
    return level * _SLOTS + bits % _SLOTS


@inlined
def leave_mark(trail: Trail, contexts: Entries, t: int, label: int, reward: float) -> None:
    place = _advance(trail.latest, contexts, t, label, reward)
    trail.marks[place] = trail.latest[_FINGERPRINT]


def count_marks(trail: Trail, contexts: Entries, labels: Integers, rewards: Floats) -> int:
    """Count the rows of a block whose fingerprints were left by learning."""
    count = 0
    for t in range(len(rewards)):
        place = _advance(trail.latest, contexts, t, labels[t], rewards[t])
        count += trail.marks[place] == trail.latest[_FINGERPRINT]
    return count
