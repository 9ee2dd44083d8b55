"""`Fourier` and `Stack`."""

import copy
import itertools
import pickle

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, seeds, unchanged

import egd
from egd import Fourier, Hashed, OneHot, Stack, TileCoder
from egd.envs import MountainCar
from egd.features.reader import reader_for
from egd.features.rows import row

GD = pairs.updater("gd", 0.01)


def dense(coder, x):
    active = coder(x)
    active = active if isinstance(active, egd.Sparse) else egd.Sparse(np.atleast_1d(active))
    return np.bincount(active.indices, active.values, coder.n_features)


def read(coder, X):
    batch = reader_for(coder).batch(X, "X")
    rows = batch.sparse(0, batch.length)
    return [np.bincount(*row(rows, t), coder.n_features) for t in range(batch.length)]


@given(seeds, st.integers(1, 3), st.integers(0, 4))
def test_fourier_is_its_definition(seed, d, order):
    rng = np.random.default_rng(seed)
    low, width, unit = rng.normal(size=d), rng.uniform(0.1, 9, d), rng.uniform(-0.3, 1.3, (5, d))
    coder, states = Fourier(low, low + width, order), low + width * unit
    frequencies = np.array(list(itertools.product(range(order + 1), repeat=d)))
    expected = np.cos(np.pi * unit.clip(0, 1) @ frequencies.T)
    assert_close([dense(coder, state) for state in states], expected)
    assert_close(read(coder, states), expected)


def test_cosines_get_accumulating_traces_unless_told_otherwise():
    cosines, table = Fourier(0, 1), OneHot(2)
    assert egd.TD(cosines, GD).trace == egd.Sarsa(cosines, 2).trace == "accumulating"
    assert egd.TD(Stack([(table, [0]), (cosines, [1])]), GD).trace == "accumulating"
    assert egd.TD(cosines, trace="replacing").trace == egd.TD(table, GD).trace == "replacing"


class Square:
    """A user's own coder."""

    n_features = 2

    def __call__(self, x):
        return egd.Sparse([1], [np.sum(x) ** 2])


class TooSmall(Square):
    n_features = 1


GRID = TileCoder([0, 0], [1, 1], tiles=2, tilings=2, offsets="random")
HASHED_GRID = TileCoder(0, 1, tilings=5, size=3, wrap=True)
INNER = Stack([(HASHED_GRID, [1]), (GRID, [1, 0])])
RANDOM = egd.RandomTiles(np.eye(3), tilings=8, size=200, categorical=[2])
STACKS = {
    "tiles": [(GRID, [0, 1]), (HASHED_GRID, 3), (INNER, (3, 0))],
    "mixed": [
        (Fourier([0, 0], [1, 1], 2), [3, 0]),
        (OneHot(3), [2]),
        (INNER, range(2)),
        (OneHot(4), 2),
    ],
    "random": [(GRID, [0, 1]), (RANDOM, [4, 0, 2]), (RANDOM, [1, 3, 2]), (OneHot(3), 2)],
    "own": [(Square(), [0, 1]), (OneHot(3), 2), (Stack([(Square(), 0)]), [3])],
}


@pytest.mark.parametrize("parts", STACKS.values(), ids=STACKS)
def test_each_coder_sees_its_part_of_a_vector(parts):
    states, stack = np.random.default_rng(0).random((6, 5)), Stack(parts)
    states[:, 2] = np.arange(6) % 3
    expected = [
        np.concatenate([dense(coder, state[np.array(key)]) for coder, key in parts])
        for state in states
    ]
    for X in states, states.tolist(), pd.DataFrame(states, columns=list("abcde")):
        assert_identical(read(stack, X), expected)
    for form in np.array, tuple, pd.Series:
        assert_identical(dense(pickle.loads(pickle.dumps(stack)), form(states[1])), expected[1])


def test_names_pick_from_mappings_and_frames():
    parts = [(GRID, ["y", "x"]), (HASHED_GRID, "z")]
    columns = {"z": [0.1, 0.9], "text": ["a", "b"], "x": [0.2, 0.8], "y": [0.9, 0.4]}
    rows = pd.DataFrame(columns).to_dict("records")
    expected = [np.r_[dense(GRID, [r["y"], r["x"]]), dense(HASHED_GRID, r["z"])] for r in rows]
    words = [dense(Hashed(7), {"text": row["text"]}) for row in rows]
    for X in rows, pd.DataFrame(columns), pl.DataFrame(columns):
        assert_identical(read(Stack(parts), X), expected)
        assert_identical(read(Stack([*parts, (Hashed(7), ["text"])]), X), np.c_[expected, words])
    cells = pd.DataFrame({"pair": [np.array([0.9, 0.2])], "z": [0.1]})
    assert_identical(read(Stack([(GRID, "pair"), (HASHED_GRID, "z")]), cells), expected[:1])


@pytest.mark.parametrize("key", [1, [1]])
def test_positions_pick_from_a_mixed_tuple(key):
    stack, state = Stack([(HASHED_GRID, 0), (GRID, key)]), (0.3, np.float32([0.25, 0.75]))
    expected = np.r_[dense(HASHED_GRID, 0.3), dense(GRID, state[1])]
    assert_identical([dense(stack, state), *read(stack, [state])], [expected] * 2)


def test_from_space_codes_every_part_of_a_nested_observation():
    box, wide = spaces.Box(-1, 1, (2,)), spaces.Box(0, 1, (5,))
    inner = spaces.Tuple([spaces.Discrete(3, start=1), box, spaces.MultiBinary(2)])
    space = spaces.Dict({"a": inner, "b": wide, "c": spaces.MultiDiscrete([2, 3])}, seed=0)
    stack, x = Stack.from_space(space, tiles=2), space.sample()
    parts = [
        (OneHot(3, start=1), x["a"][0]),
        (TileCoder.from_space(box, tiles=2), x["a"][1]),
        *((OneHot(2), bit) for bit in x["a"][2]),
        *((TileCoder(0, 1, tiles=2), number) for number in x["b"]),
        *zip((OneHot(2), OneHot(3)), x["c"], strict=True),
    ]
    assert_identical(dense(stack, x), np.concatenate([dense(*part) for part in parts]))


def test_from_space_takes_bounds_for_a_box_of_many_dimensions():
    stack = Stack.from_space(spaces.Box(-np.inf, np.inf, (5,)), low=0, high=range(1, 6))
    assert repr(stack) == repr(Stack([(TileCoder(0, d + 1), [d]) for d in range(5)]))


class Called:
    """Hides a coder from the compiler."""

    def __init__(self, coder):
        self.n_features, self.coder = coder.n_features, coder

    def __call__(self, x):
        return self.coder(x)


@pytest.mark.slow
@pytest.mark.parametrize("stacked", [False, True])
def test_train_stays_compiled(stacked, monkeypatch):
    env = MountainCar()
    coder = Fourier(env.low, env.high)
    if stacked:  # which leaves the last dimension unread
        coder = Stack([(TileCoder(env.low[0], env.high[0], tilings=n), [0]) for n in (1, 3)])
    fast, slow = (egd.Sarsa(f, 3, GD, trace="accumulating", seed=0) for f in (coder, Called(coder)))
    egd.train(slow, env, 2, max_episode_steps=40, seed=0)
    monkeypatch.setattr(fast._reader, "prepare", None)
    egd.train(fast, env, 2, max_episode_steps=40, seed=0)
    assert fast.weights.value.any()
    assert_close(fast.weights.value, slow.weights.value)


def test_checkpoints_hold_every_coder(tmp_path):
    inner = Stack([(INNER, ["x", "y"]), (Fourier(0, 2, 1), "y"), (OneHot(3), "k")])
    coder = Stack([(inner, "own"), (Hashed(9, interactions=[("a", "b")]), "tags")])
    egd.TD(coder, GD).save(tmp_path / "td.npz")
    loaded = egd.load(tmp_path / "td.npz")._reader.features
    assert repr(loaded) == repr(coder)
    state = {"own": {"x": 0.3, "y": 0.6, "k": 2}, "tags": {"a": "u", "b": 2.0}}
    assert_identical(dense(loaded, state), dense(coder, state))


def test_the_deepest_stack_allowed_can_be_saved_and_copied():
    coder = OneHot(3)
    for _ in range(32):
        coder = Stack([(coder, [0])])
    with pytest.raises(ValueError, match="at most 32 deep"):
        Stack([(GRID, [0, 1]), (coder, [0])])
    model = egd.LinearRegressor(coder, GD)
    model.learn([2], 1.0)
    for again in pairs.reloaded(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert again.predict([2]) == model.predict([2]) > again.predict([1])


def test_a_stack_with_a_coder_of_ones_own_is_handed_back_to_load(tmp_path):
    coder = Stack([(Square(), [0]), (OneHot(2), [1])])
    egd.TD(coder, GD).save(tmp_path / "td.npz")
    with pytest.raises(ValueError, match="features="):
        egd.load(tmp_path / "td.npz")
    assert egd.load(tmp_path / "td.npz", features=coder).predict([1.0, 1]) == 0


@pytest.mark.parametrize(
    ("parts", "state", "error", "message"),
    [
        ([(GRID, [0, 2])], [0.0, 0.0], ValueError, "x"),
        ([(GRID, [0, 2])], np.zeros(2), ValueError, r"x must have shape \(3,\)"),
        ([(GRID, [0, 1])], [0.0, np.nan], ValueError, r"x\[\[0, 1\]\] must be finite"),
        ([(GRID, [0])], [0.0, 0.0], ValueError, r"shape \(2,\)"),
        ([(GRID, "a")], {"b": 1}, KeyError, "no part 'a'"),
        ([(GRID, "a")], np.zeros(2), ValueError, "no part 'a'"),
        ([(Square(), 0), (OneHot(2), 1)], [0, 2], IndexError, r"x\[1\] must be in \[0, 2\)"),
        ([(TooSmall(), 0)], [1], IndexError, r"\[0, 1\)"),
    ],
)
def test_a_bad_state_is_refused(parts, state, error, message):
    with pytest.raises(error, match=message):
        Stack(parts)(state)
    model = egd.LinearRegressor(Stack(parts), GD)
    with unchanged(model), pytest.raises(error, match="X"):
        model.learn_many([state], [1.0])


ONE_OF = spaces.OneOf([spaces.Discrete(2), spaces.Discrete(3)])


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Fourier(0, 1, -1), ValueError, "order"),
        (lambda: Fourier(1, 0), ValueError, "low"),
        (lambda: Fourier(np.zeros(400), 1), ValueError, "Stack"),
        (lambda: Fourier(0, 1)(np.inf), ValueError, "finite"),
        (lambda: Fourier.from_space(spaces.Box(-np.inf, 0, (2,))), ValueError, "unbounded"),
        (lambda: Stack([]), ValueError, "at least one"),
        (lambda: Stack([GRID]), TypeError, "pairs"),
        (lambda: Stack([([0, 1], GRID)]), TypeError, "pairs"),
        (lambda: Stack([(GRID, [0, 1, 2])])(np.zeros(3)), ValueError, r"shape \(2,\)"),
        (lambda: Stack([(GRID, [])]), ValueError, "key of part 0"),
        (lambda: Stack([(GRID, [0.5, 1])]), TypeError, "key of part 0"),
        (lambda: Stack.from_space(spaces.Dict(a=spaces.Box(0, np.inf))), ValueError, "'a'"),
        (lambda: Stack.from_space(ONE_OF), TypeError, "OneOf"),
        (lambda: OneHot.from_space(ONE_OF), TypeError, "OneOf"),
    ],
)
def test_bad_arguments_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("coder", [TileCoder, Fourier])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_an_integer_box_must_be_bounded(coder, dtype):
    space = spaces.Box(0, np.inf, (2,), dtype)
    with pytest.raises(ValueError, match=r"unbounded in dimensions \[0, 1\]"):
        coder.from_space(space)
    assert repr(coder.from_space(space, high=9)) == repr(coder([0, 0], [9, 9]))
    assert repr(coder.from_space(spaces.Box(0, 255, (1,), np.uint8))) == repr(coder(0, 255))
