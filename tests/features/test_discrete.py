"""`OneHot` and `Sparse`."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces
from pairs import assert_identical

from egd import OneHot, Sparse


@pytest.mark.parametrize(
    ("coder", "ranges"),
    [
        (OneHot(4), [range(4)]),
        (OneHot((2, 3)), [range(2), range(3)]),
        (OneHot.from_space(spaces.Discrete(3, start=-1)), [range(-1, 2)]),
        (OneHot.from_space(spaces.MultiDiscrete([2, 3], start=[5, 0])), [range(5, 7), range(3)]),
        (
            OneHot.from_space(spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=1)])),
            [range(2), range(1, 3)],
        ),
    ],
    ids=repr,
)
def test_each_state_has_a_feature_of_its_own(coder, ranges):
    states = list(itertools.product(*ranges))
    expected = np.arange(coder.n_features)[:, None]
    assert_identical([coder(state) for state in states], expected)
    assert_identical(eval(repr(coder)).transform(states), expected)


@pytest.mark.parametrize(
    ("state", "error"),
    [(4, IndexError), (-1, IndexError), (1.5, TypeError), (np.nan, ValueError), ("1", TypeError)],
)
def test_a_bad_state_is_refused(state, error):
    with pytest.raises(error, match=r"^x "):
        OneHot(4)(state)
    with pytest.raises(error, match="X"):
        OneHot(4).transform([0, state])


def test_a_sparse_row_holds_its_own_copies():
    indices, values = np.array([3, 1]), np.array([0.5, 2.0])
    row = Sparse(indices, values)
    indices[0] = values[0] = 0
    assert repr(row) == "Sparse([3, 1], [0.5, 2.0])"
    assert_identical(Sparse([3, 1]).values, [1, 1])


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: OneHot(0), ValueError, "^n "),
        (lambda: OneHot(2.5), TypeError, "^n "),
        (lambda: OneHot((2, 2), start=[0, 0, 0]), ValueError, "start"),
        (lambda: OneHot.from_space(spaces.Box(0, 1)), TypeError, "TileCoder"),
        (lambda: Sparse([0.5]), TypeError, "indices"),
        (lambda: Sparse([True, False]), TypeError, "indices"),
        (lambda: Sparse([[0]]), ValueError, "indices"),
        (lambda: Sparse([0, 1], [1.0]), ValueError, "values"),
        (lambda: Sparse([0], [np.inf]), ValueError, "values"),
    ],
)
def test_bad_arguments_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()
