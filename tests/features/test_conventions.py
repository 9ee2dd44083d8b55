"""What every coder has."""

import inspect

import numpy as np
import pytest
from gymnasium import spaces

import egd

GRID = egd.OneHot(3)
POINTS, ROWS = [[0.2, 1.0], [0.9, 2.0]], [{"a": 1, "b": "x"}, {"a": 2}]
CODERS = {
    egd.TileCoder: ({"low": [0, 0], "high": [1, 2], "tiles": 3, "size": 9, "seed": 1}, POINTS),
    egd.Fourier: ({"low": [0, 0], "high": [1, 2], "order": 2}, POINTS),
    egd.OneHot: ({"n": 4, "start": 1}, [1, 4]),
    egd.Hashed: ({"size": 99, "interactions": (("a", "b"),), "categorical": ("a",)}, ROWS),
    egd.Stack: ({"parts": ((GRID, "a"),)}, ROWS),
}


@pytest.mark.parametrize("kind", CODERS)
def test_arguments_can_be_read_back_and_transform_is_a_call_for_each_row(kind):
    given, X = CODERS[kind]
    coder = kind(**given)
    for name, parameter in inspect.signature(kind).parameters.items():
        assert getattr(coder, name) == given.get(name, parameter.default)
        with pytest.raises(AttributeError):
            setattr(coder, name, 5)
    assert [*map(repr, coder.transform(X))] == [repr(coder(x)) for x in X]


def test_a_subclass_may_keep_its_own_attribute_of_such_a_name():
    class Own(egd.OneHot):
        def __init__(self, n):
            self.n = "mine"
            super().__init__(n)

    assert Own(3).n == "mine" and egd.TD(Own(3))._reader.n_inputs == 1


def test_one_grid_over_many_dimensions_points_to_the_alternatives():
    space = spaces.Box(0, 1, (8,))
    with pytest.warns(UserWarning, match=r"344,373,768 tiles.*Stack.*size=.*RandomTiles"):
        egd.TileCoder.from_space(space)


@pytest.mark.parametrize("key", [10**10, [10**10], range(10**10), slice(10**10), [np.int64(2**62)]])
def test_an_absurd_key_of_a_stack_is_refused_at_once(key):
    with pytest.raises(ValueError, match="a position in the state"):
        egd.Stack([(GRID, key)])
