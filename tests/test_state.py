"""Named state is saved, grown and rolled back by its marks alone."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest

from egd import _state
from egd._state import Saved


class Counts(NamedTuple):
    table: Annotated[np.ndarray, Saved("output", "weight")]
    totals: Annotated[np.ndarray, Saved("output")]
    scratch: np.ndarray

    @classmethod
    def of(cls, outputs, weights):
        totals = _state.records(outputs, gain=1, seen=0)
        return cls(_state.zeros((outputs, weights)), totals, np.zeros(2))


@pytest.fixture
def counts():
    counts = Counts.of(2, 2)
    counts.table[:], counts.totals["gain"], counts.scratch[:] = [[1, 2], [3, 4]], [5, 6], 7
    return counts


def test_only_the_marked_fields_are_saved(counts):
    arrays, twin = _state.snapshot({"counts": counts}), Counts.of(2, 2)
    assert set(arrays) == {"counts.table", "counts.totals.gain", "counts.totals.seen"}
    _state.restore({"counts": twin}, arrays)
    assert (twin.table.tolist(), twin.totals["gain"].tolist()) == ([[1, 2], [3, 4]], [5, 6])
    assert not twin.scratch.any()
    with pytest.raises(ValueError, match=r"'counts.table' should be float64 of shape \(3, 2\)"):
        _state.restore({"counts": Counts.of(3, 2)}, arrays)


def test_state_grows_along_its_named_axes(counts):
    _state.carry(counts, appended := Counts.of(3, 3))
    assert appended.table.tolist() == [[1, 2, 0], [3, 4, 0], [0, 0, 0]]
    _state.carry(counts, inserted := Counts.of(3, 3), output=np.array([0, 2]))
    assert inserted.table.tolist() == [[1, 2, 0], [0, 0, 0], [3, 4, 0]]
    assert inserted.totals["gain"].tolist() == [5, 1, 6]


def test_a_block_that_fails_is_rolled_back(counts):
    with pytest.raises(ZeroDivisionError), _state.all_or_nothing({"counts": counts}):
        counts.table[0, 0] = counts.totals["seen"] = 9
        raise ZeroDivisionError
    assert (counts.table[0, 0], counts.totals["seen"].sum()) == (1, 0)


def test_an_array_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="10,000,000,000,000 entries"):
        _state.zeros((10**6, 10**7))
