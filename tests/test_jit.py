"""The kernel machinery, as the rest of a user's program meets it."""

import collections

import numba
import numpy as np
from pairs import needs_jit

import egd
from egd._compile import jit

Cell = collections.namedtuple("Cell", "value row")
Everything = collections.namedtuple("Everything", "value slope apply prefetch encode forward")


@needs_jit
def test_a_users_named_tuple_may_have_fields_named_like_kernel_methods():
    egd.LinearRegressor(1, egd.GD(0.1)).learn([1.0], 1.0)

    @numba.njit
    def total(cell):
        return cell.value + cell.row + Cell(1, 2).row

    assert total(Cell(0.5, 3)) == 5.5  # of mixed types
    assert total(Cell(4, 3)) == 9  # of one type
    read = numba.njit(eval(f"lambda t: (t.{', t.'.join(Everything._fields)})"))
    numbers = tuple(range(len(Everything._fields)))
    assert read(Everything(*numbers)) == numbers


def test_a_read_only_array_shares_the_build_of_a_writable_one():
    frozen = np.frombuffer(bytes(16))
    writable = numba.typeof((np.zeros(2), Cell(np.zeros(2), 1.0)))
    assert jit.type_of((frozen, Cell(frozen, 1.0))) == writable
