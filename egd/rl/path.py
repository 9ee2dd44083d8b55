"""Noticing transitions that are not one path, so that a trace credits an unrelated state."""

from typing import NamedTuple, Self

import numpy as np

from egd._jit import method, reduction
from egd.features.names import warn
from egd.features.rows import SparseRow
from egd._state import records

_ROUNDING = 1e-6  # so that a state equals its copy in float32


class Path(NamedTuple):
    state: np.ndarray  # one record, which is not saved: a loaded learner starts watching afresh

    @classmethod
    def of(cls) -> Self:
        state = records(
            1,
            watched=1,  # until the warning has been given
            marked=0,  # whether the last step left a trace
            expected=0,  # the checksum of its next state
            breaks=0,  # the steps that did not start there, while the traces were alive
        )
        return cls(state)

    @method
    def follow(self, row: SparseRow, next_row: SparseRow, now: np.ndarray) -> bool:
        """Take note of a critic's finished step, and say whether it broke the path."""
        state = self.state[0]
        if not state.watched:
            return False
        alive = marked = False
        for p in range(len(now)):
            alive |= now[p].continues * now[p].decay != 0.0
            marked |= now[p].rho != 0.0
        total, size = _checksum(row)
        broken = alive and state.marked != 0.0 and abs(total - state.expected) > _ROUNDING * size
        state.expected, state.marked = _checksum(next_row)[0], marked
        state.breaks += broken
        return broken

    def warn(self) -> None:
        """Warn if the path has been broken, and then stop watching."""
        if self.state[0].watched and self.state[0].breaks:
            self.state[0].watched = 0.0
            warn(
                "a state is not the last next_state, so the traces carry credit between unrelated "
                "transitions: use lam=0 for shuffled or interleaved ones, and pass terminated or "
                "truncated, or call reset_traces(), where a path ends"
            )


@reduction
def _checksum(row: SparseRow) -> tuple[float, float]:
    """Return a sum that nearly always differs between states, and the size of its terms."""
    total = size = 0.0
    for k in range(len(row.values)):
        term = row.values[k] * (row.indices[k] + 1.0)
        total += term
        size += abs(term)
    return total, size
