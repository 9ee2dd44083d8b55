"""Properties of tile coding."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_identical, seeds

import egd
from egd import TileCoder

axes = st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4)


def same_tile(indices):
    """For each pair of states and each tiling: do they share a tile?"""
    return indices[:, None] == indices[None]


@given(seed=seeds, axes=axes, tilings=st.integers(1, 9))
def test_states_share_a_tile_exactly_when_the_displaced_grids_say_so(seed, axes, tilings):
    rng, (tiles, wrap), d = np.random.default_rng(seed), np.transpose(axes), len(axes)
    low, width = rng.normal(size=d), rng.uniform(0.1, 10, d)
    coder = TileCoder(low, low + width, tiles=tiles, tilings=tilings, wrap=wrap == 1)
    unit = rng.uniform(-0.5, 1.5, (60, d))
    shifts = np.outer(np.arange(tilings), 2 * np.arange(d) + 1) % tilings / tilings
    cells = np.floor(np.where(wrap, unit, unit.clip(0, 1))[:, None] * tiles + shifts)
    cells = np.where(wrap, cells % tiles, cells)

    indices = coder.transform(low + unit * width)
    assert_identical(same_tile(indices), same_tile(cells).all(axis=-1))
    assert coder.n_features == tilings * np.prod(tiles + 1 - wrap)
    assert (indices // (coder.n_features // tilings) == np.arange(tilings)).all()


@given(
    seed=seeds,
    axes=axes,
    offsets=st.sampled_from(["asymmetric", "random"]),
    size=st.sampled_from([None, 1, 7, 4096]),
)
def test_one_state_equals_a_batch_and_every_index_is_in_range(seed, axes, offsets, size):
    rng, (tiles, wrap), d = np.random.default_rng(seed), np.transpose(axes), len(axes)
    low, high = np.full(d, -1.2), np.full(d, 0.5)
    coder = TileCoder(low, high, tiles=tiles, wrap=wrap, offsets=offsets, size=size, seed=seed)
    edges = [-1.2, 0.5, *np.nextafter([-1.2, -1.2, 0.5, 0.5], [-9, 9, -9, 9]), 0, 1e308, -1e308]
    X = rng.choice(edges, (30, d))
    indices = coder.transform(X)
    assert_identical(indices, [coder(x) for x in X])
    assert indices.dtype == np.int64 and indices.shape == (30, 8)
    assert indices.min() >= 0 and indices.max() < coder.n_features == (size or coder.n_features)


@pytest.mark.parametrize("offsets", ["asymmetric", "random"])
def test_inputs_beyond_the_bounds_are_clipped_or_wrapped(offsets):
    clipped, wrapped = (TileCoder(-2, 2, offsets=offsets, wrap=w, seed=0) for w in (False, True))
    assert_identical(clipped.transform([-9, 9]), [clipped(-2), clipped(2)])
    assert_identical(wrapped.transform([2, 4.5, -7.5]), [wrapped(-2), wrapped(0.5), wrapped(0.5)])


def test_integer_and_float_bounds_give_the_same_tiles():
    X = np.random.default_rng(0).uniform(0, 10, (100, 2))
    expected = TileCoder([0.0, 0.0], [10.0, 3.0]).transform(X)
    for low, high in [
        ([0, 0], [10, 3]),
        (0, np.array([10, 3], np.uint8)),
        (0, np.float32([10, 3])),
    ]:
        assert_identical(TileCoder(low, high).transform(X), expected)


def test_random_offsets_follow_the_seed_and_reach_every_tile():
    X = np.linspace(0, 1, 5000)
    first, again, other = (
        TileCoder(0, 1, tiles=10, tilings=10, offsets="random", seed=s).transform(X)
        for s in (0, 0, 1)
    )
    assert_identical(first, again)
    assert (first != other).any()
    assert_identical(np.unique(first), np.arange(110))


def test_hashing_keeps_the_tiles_and_spreads_them_evenly():
    X = np.random.default_rng(0).random((20_000, 3))
    plain, hashed = (TileCoder([0] * 3, 1, size=size).transform(X).ravel() for size in (None, 4096))
    tiles = len(np.unique(plain))
    assert len(np.unique(plain * 4096 + hashed)) == tiles
    assert len(np.unique(hashed)) == pytest.approx(4096 * (1 - np.exp(-tiles / 4096)), rel=0.03)


def test_a_table_too_large_for_memory_points_to_hashing():
    with pytest.raises(ValueError, match=r"size=.*RandomTiles"):
        TileCoder(np.zeros(40), np.ones(40))
    assert TileCoder(np.zeros(40), np.ones(40), size=100)(np.ones(40)).max() < 100


def test_from_space_takes_the_bounds_and_names_unbounded_dimensions():
    largest = np.finfo(np.float32).max
    space = spaces.Box(np.float32([0, -np.inf, -1, -largest]), np.float32([1, 5, 1, largest]))
    with pytest.raises(ValueError, match=r"\[1, 3\].*RandomTiles.from_env.*low=.*high="):
        TileCoder.from_space(space)
    with pytest.raises(ValueError, match=r"\[3\]"):
        TileCoder.from_space(space, low=-1)
    replaced = TileCoder.from_space(space, low=-1, high=[1, 2, 3, 4], tiles=2)
    assert repr(replaced) == repr(TileCoder(-1, [1, 2, 3, 4], tiles=2))
    assert repr(TileCoder.from_space(spaces.Box(0, 255, (2,), np.uint8))) == repr(
        TileCoder(0, [255] * 2)
    )
    with pytest.raises(TypeError, match="Box"):
        TileCoder.from_space(spaces.Discrete(3))


def test_the_repr_rebuilds_the_coder():
    coder = TileCoder(
        [0, 1], [1, 3], tiles=[2, 5], wrap=[True, False], offsets="random", size=99, seed=4
    )
    X = np.random.default_rng(0).uniform(0, 3, (50, 2))
    assert_identical(eval(repr(coder), vars(egd).copy()).transform(X), coder.transform(X))


def test_a_coder_keeps_no_link_to_the_callers_arrays():
    low, high, tiles = np.zeros(2), np.ones(2), np.array([3, 3])
    coder = TileCoder(low, high, tiles=tiles)
    first = coder([0.5, 0.5])
    expected = first.copy()
    low[:], high[:], tiles[:] = -9, 9, 50
    coder([0.1, 0.9])
    assert_identical([first, coder([0.5, 0.5])], [expected, expected])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"low": [0, 1]}, ValueError, "low.*high.*dimension 1"),
        ({"low": [2, 0]}, ValueError, "low.*high.*dimension 0"),
        ({"low": [0, np.nan]}, ValueError, "low"),
        ({"high": [1, np.inf]}, ValueError, "high"),
        ({"high": [1, 1, 1]}, ValueError, "low|high"),
        ({"tiles": 0}, ValueError, "tiles"),
        ({"tiles": 2.5}, TypeError, "tiles"),
        ({"tiles": [2, 2, 2]}, ValueError, "tiles"),
        ({"tilings": 0}, ValueError, "tilings"),
        ({"tilings": 10**12, "size": 10}, ValueError, "tilings must be at most"),
        ({"offsets": "even"}, ValueError, "offsets"),
        ({"wrap": [True] * 3}, ValueError, "wrap"),
        ({"size": 0}, ValueError, "size"),
        ({"seed": -1}, ValueError, "seed"),
    ],
)
def test_bad_settings_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        TileCoder(**{"low": [0, 0], "high": [1, 1]} | options)


@pytest.mark.parametrize("bad", [[0, np.nan], [np.inf, 0], [0], [0, 0, 0]])
def test_bad_states_are_refused(bad):
    coder = TileCoder([0, 0], [1, 1])
    with pytest.raises(ValueError, match=r"^x "):
        coder(bad)
    with pytest.raises(ValueError, match=r"^X .*row 2"):
        coder.transform([[0, 0], [0, 0], bad])
