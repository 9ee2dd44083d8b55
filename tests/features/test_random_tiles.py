"""`RandomTiles`."""

import collections
import copy
import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pairs
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, seeds, unchanged

import egd
from egd import RandomTiles

GD = pairs.updater("gd", 0.002)


def listed(rows):
    return [sorted(zip(row.indices.tolist(), row.values.tolist(), strict=True)) for row in rows]


def tiles(coder, X):
    """Each row's tile in each tiling. Tiles have the highest indices."""
    return np.array([np.sort(row.indices)[-coder.tilings :] for row in coder.transform(X)])


def shared(cells):
    """For each pair of rows and each tiling: do they share a tile?"""
    return cells[:, None] == cells[None]


def places(sample, cells):
    """A column's places on its axis, from the method's page."""
    present = sample[~np.isnan(sample)]
    centre = np.quantile(present, 0.5, method="lower")
    scale = np.quantile(abs(present - centre)[present != centre], 0.5, method="lower")
    return np.arcsinh((cells - centre) / scale), (cells - centre) / scale


def table(length=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, length),
            "plan": rng.choice(["free", "pro", None], length),
            "income": np.where(rng.random(length) < 0.2, np.nan, rng.lognormal(10, 1, length)),
            "joined": pd.Timestamp("2021") + pd.to_timedelta(rng.integers(10**4, size=length), "h"),
        }
    )
    return frame, np.sin(frame["age"].to_numpy() / 8) * np.where(frame["plan"] == "pro", 2, -1)


@given(seeds, st.integers(1, 6), st.booleans())
def test_rows_share_a_tile_exactly_when_the_definition_says_so(seed, d, named):
    rng = np.random.default_rng(seed)
    sample, X = rng.standard_t(2, (2, 30, d)) * rng.lognormal(0, 3, d) + rng.normal(0, 9, d)
    sample[rng.random(sample.shape) < 0.1] = X[rng.random(X.shape) < 0.2] = np.nan
    form = pd.DataFrame if named else np.array
    coder = RandomTiles(form(sample), tilings=20, size=2**31 - 1, seed=seed)
    u, z = np.transpose([places(sample[:, c], X[:, c]) for c in range(d)], (1, 2, 0))
    expected, orders = np.ones((30, 30, 20), bool), collections.Counter()
    for column, tiling, resolution, offset, _ in coder._saved()["cuts"]:
        cells = np.nan_to_num(np.floor(resolution * u[:, int(column)] + offset), nan=0.5)
        expected[..., int(tiling)] &= shared(cells)
        orders[tiling] += 1
        assert resolution in (0.5, 1, 2, 4) and 0 <= offset < 1
    assert [orders[g] for g in range(20)] == [min(g % 4 + 1, d) for g in range(20)]
    assert_identical(shared(tiles(coder, form(X))), expected)
    for row, standardised in zip(listed(coder.transform(form(X))), z, strict=True):
        present = np.flatnonzero(~np.isnan(standardised))
        assert_close(np.reshape(row[:-20], (-1, 2)), np.c_[present, standardised[present]])


@pytest.mark.parametrize("factor", [1e-200, 3.7, 1e200])
@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_the_units_of_a_column_change_nothing(factor, form):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=200), rng.integers(3, size=200), np.full(200, 0.1), rng.random(200)]
    y, moved = X[:, 0] ** 2, (X + np.array([5, -70, 3, 0])) * factor
    first, second = RandomTiles(form(X), y), RandomTiles(form(moved), 1e150 * y - 4e150)
    assert_close(listed(second.transform(form(moved))), listed(first.transform(form(X))))


def test_every_form_of_a_table_gives_the_same_coder_and_features():
    frame, y = table()
    coder = RandomTiles(frame, y)
    expected, rows = listed(coder.transform(frame)), frame.to_dict("records")
    for X in rows, frame.iloc[:, ::-1], pl.from_pandas(frame), pa.Table.from_pandas(frame):
        assert listed(coder.transform(X)) == expected
        assert RandomTiles(X, list(y))._saved() == coder._saved()
    assert RandomTiles(iter(rows), pd.Series(y))._saved() == coder._saved()
    assert listed(map(coder, rows)) == expected
    assert listed(coder({k: v for k, v in x.items() if not pd.isna(v)}) for x in rows) == expected


def test_every_form_of_an_array_gives_the_same_coder_and_features():
    X = np.random.default_rng(0).integers(-3, 4, (40, 3))
    expected = listed(RandomTiles(X * 1.0).transform(X * 1.0))
    for form in (
        X,
        X.tolist(),
        X.astype(np.float32),
        np.asfortranarray(X),
        scipy.sparse.csr_array(X),
    ):
        assert listed(RandomTiles(form).transform(form)) == expected
    assert listed(map(RandomTiles(X), X)) == expected
    assert listed([RandomTiles(X[:, 0])(2)]) == listed([RandomTiles(X[:, :1])([2.0])])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize("length", [1, 2, 50])
def test_columns_that_showed_nothing_in_the_sample_are_still_learned(form, length):
    rng = np.random.default_rng(0)
    sample = np.c_[np.full(length, 7.0), np.full(length, np.nan), rng.random(length)]
    X = np.c_[rng.choice([6, 7, 9], 3000), rng.choice([np.nan, 1], 3000), rng.random(3000)]
    y = (X[:, 0] == 7) * np.isnan(X[:, 1]) * 1.0
    model = egd.LinearRegressor(RandomTiles(form(sample), np.ones(length)))
    assert abs(model.learn_many(form(X), y) - y)[-500:].mean() < 0.05


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_value_far_outside_the_sample_has_finite_distinct_features(form):
    coder = RandomTiles(form(np.random.default_rng(0).random((50, 2)) * 1e-9), size=500)
    for row in coder.transform(form([[1.7e308, -1.7e308], [1e9, 0.0]])):
        assert len(set(row.indices)) == 130 and np.isfinite(row.values).all()
        assert row.indices.min() >= 0 and row.indices.max() < coder.n_features == 500


def test_each_category_has_tiles_of_its_own_though_the_sample_lacked_it():
    named = RandomTiles(pd.DataFrame({"code": pd.Categorical([5])}), size=2**30)
    cells = tiles(named, [{"code": value} for value in ("a", "b", "7", None, 7, 7.0)])
    assert_identical(shared(cells).mean(axis=-1), shared(np.array([0, 1, 2, 3, 2, 2])))
    vectors = RandomTiles([[1], [900]], categorical=[0], size=2**30)
    cells = tiles(vectors, [1, 1.25, 2, np.nan, 0.0, -0.0])
    assert_identical(shared(cells).mean(axis=-1), shared(np.array([0, 1, 2, 3, 4, 4])))


def test_words_lists_and_new_keys_are_plain_features_in_no_tiling():
    rows = [{"x": k, "note": "Good day", "tags": ["a", "b"], "v": [k, 2.0 * k]} for k in range(9)]
    coder = RandomTiles(rows, text=["note"])
    other = rows[3] | {"note": "bad bad", "tags": ["c"], "new": 2.5}
    assert_identical(*tiles(coder, [rows[3], other]))
    assert sorted(value for _, value in listed([coder(other)])[0][3:-128]) == [1, 2, 2.5]
    assert not np.array_equal(*tiles(coder, [rows[3], rows[3] | {"v": [3, 90.0]}]))
    assert RandomTiles([{"note": "a b"}], text=["note"])({"note": "c c"}).values.tolist() == [2]


def test_a_key_of_numbers_and_text_is_cut_both_ways_and_a_rare_key_in_neither():
    rows = [{"v": "?" if k % 5 == 0 else k, "w": None} for k in range(200)] + [{"rare": 1.0}]
    coder = RandomTiles(rows, size=2**30)
    kinds = [column[:2] for column in coder._saved()["columns"]]
    assert kinds == [("v", "category"), ("v", "number"), ("w", "number")]
    cells = tiles(coder, [{"v": "?"}, {"v": "!"}, {"v": 1}, {"v": 199}, {}, {"rare": 5}])
    assert_identical(shared(cells).all(axis=-1), shared(np.array([0, 1, 2, 3, 4, 4])))


def test_a_sparse_frame_gives_the_tiles_of_its_rows():
    frame = pd.DataFrame({"a": np.arange(9.0), "b": pd.arrays.SparseArray([0, 2, 0] * 3)})
    coder = RandomTiles(frame)
    assert_identical(tiles(coder, frame), tiles(coder, frame.to_dict("records")))


def test_tiles_collide_no_more_often_than_by_chance():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    small, large = (tiles(RandomTiles(X, size=size), X) for size in (2**20, 2**31 - 1))
    counts = np.array([len(np.unique(own)) for own in large.T])
    expected = (8191 * (1 - np.exp(-counts / 8191))).sum()
    assert len(np.unique(small)) == pytest.approx(expected, rel=0.03)


def test_a_supervised_learner_saves_only_the_tiles_that_it_has_met():
    frame, y = table(50)
    sizes = []
    for size in 2**20, 2**24:
        model = egd.LinearRegressor(RandomTiles(frame, size=size))
        model.learn_many(frame, y)
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.1 * sizes[0] < 10**6


def test_the_parts_of_a_date_interact_though_the_sample_held_one_day():
    start = datetime.datetime(2024, 1, 1)
    times = [start + datetime.timedelta(hours=k) for k in range(6000)]
    y = np.array([(t.weekday() < 5) == (9 <= t.hour < 17) for t in times]) * 1.0
    frame = pd.DataFrame({"when": times})
    model = egd.LinearRegressor(RandomTiles(frame[:20]))
    model.learn_many(frame[:-168], y[:-168])
    assert abs(model.predict_many(frame[-168:]) - y[-168:]).max() < 0.35
    assert list(model.importance(frame)) == ["when"]


@pytest.mark.parametrize("kind", ["numbers", "outputs", "codes", "labels"])
def test_columns_that_say_more_about_the_target_are_in_more_tilings(kind):
    X = np.random.default_rng(0).normal(size=(2000, 40))
    codes = np.where(X[:, 7] < 0, 1, 2 * (X[:, 0] > 0))  # their mean says nothing of column 7
    outputs = np.c_[X[:, 0], 1e-6 * X[:, 7] ** 2]
    targets = {"numbers": X[:, 0] + X[:, 7] ** 2, "outputs": outputs, "codes": codes}
    y = targets.get(kind, np.array(["a", "b", "c"])[codes])
    counts = np.bincount(np.array(RandomTiles(X, y)._saved()["cuts"], int)[:, 0], minlength=40)
    assert min(counts[[0, 7]]) > 40 > 5 * np.median(counts) > 0


def test_a_column_that_matters_only_with_another_is_in_many_tilings():
    X = np.random.default_rng(0).normal(size=(2000, 20))
    y = X[:, :6].sum(axis=1) + X[:, 0] * (1 + 2 * np.sign(X[:, 9]))
    counts = np.bincount(np.array(RandomTiles(X, y)._saved()["cuts"], int)[:, 0], minlength=20)
    assert counts[9] > 25 > 5 * np.median(counts[10:])


def test_the_seed_decides_the_tilings_and_the_sample_is_not_kept():
    X = np.random.default_rng(0).random((50, 5))
    first, again, other = (RandomTiles(X, seed=seed) for seed in (0, 0, 1))
    expected = listed(first.transform(X))
    assert listed(again.transform(X)) == expected != listed(other.transform(X))
    given, X[:] = X.copy(), 0
    assert listed(first.transform(given)) == expected
    assert (first.tilings, first.categorical, first.seed) == (128, (), 0)


def test_a_learner_finds_an_interaction_and_names_its_columns():
    frame, y = table(4000)
    model = egd.LinearRegressor(RandomTiles(frame, y)).fit(frame[:3500], y[:3500])
    assert np.std(model.predict_many(frame[3500:]) - y[3500:]) < 0.2 * y.std()
    spreads = model.importance(frame)
    assert spreads["age*plan"] > 5 * max(
        v for k, v in spreads.items() if "age" not in k and k != "plan"
    )
    x = frame.iloc[0].to_dict() | {"plan": "pro"}
    shares = model.explain(x)
    assert sum(shares.values()) == pytest.approx(model.predict(x))
    columns = {part.partition("=")[0] for name in shares for part in name.split("*")}
    assert columns == {*frame.columns, "intercept"}


def test_the_columns_of_a_vector_go_by_their_positions_or_a_frames_labels():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = egd.LinearRegressor(RandomTiles(X)).fit(X, X[:, 0] * X[:, 1])
    assert list(model.importance(X))[:1] == ["0*1"]
    assert set(model.explain(X[0])) == {0, 1, "0*1", "intercept"}
    assert set(model.importance(pd.DataFrame(X, columns=["a", "b"]))) == {"a", "b", "a*b"}


def test_an_array_learns_as_well_as_its_frame():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(1500, 4)) + 2000
    y = X @ [1, 2, 0, 0] + np.sin(X[:, 2]) + rng.normal(size=1500)
    X[::7, 3] = np.nan
    array, frame = (
        egd.LinearRegressor(RandomTiles(X, size=2**24)).learn_many(X, y)
        for X in (X, pd.DataFrame(X))
    )
    assert np.std(array - frame) < 0.02


def test_threads_may_share_a_coder():
    frame, _ = table(1000)
    coder = RandomTiles(frame)
    parts = [frame[k::4] for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda part: listed(coder.transform(part)), parts))
    assert found == [listed(coder.transform(part)) for part in parts]


class Sampled(gym.Env):
    """Observes random points of a space, and allows one action."""

    action_space = spaces.Discrete(3, start=5)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {"action_mask": np.int8([0, 1, 0])}

    def step(self, action):
        assert action == 6
        observation, info = self.reset()
        return observation, 1.0, False, False, info


NESTED = spaces.Dict(
    arm=spaces.Tuple([spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,))]),
    bits=spaces.MultiBinary(2),
)
SPACES = [
    spaces.Box(-np.inf, np.inf, (3,)),
    spaces.Box(0, 255, (2, 3), np.uint8),
    spaces.Box(0, 1, ()),
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.Tuple([spaces.Discrete(5), spaces.Discrete(2)]),
    NESTED,
]


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_from_env_codes_any_space_by_tiles_alone(space):
    env = Sampled(space)
    coder = RandomTiles.from_env(env, steps=50, size=2**16)
    assert coder._saved() == RandomTiles.from_env(env, steps=50, size=2**16)._saved()
    states = [space.sample() for _ in range(20)]
    rows = coder.transform(states)
    assert all(row.values.tolist() == [1] * 128 for row in rows)
    flat = np.array([spaces.flatten(space, state) for state in states])
    assert shared(tiles(coder, states)).all(axis=-1)[shared(flat).all(axis=-1)].all()
    assert len(np.unique(tiles(coder, states), axis=0)) > 0.8 * len(np.unique(flat, axis=0))
    agent = egd.Sarsa(coder, 3, GD, seed=0)
    egd.train(agent, env, steps=20, action_masks=True)
    assert agent.weights.value.any()
    td = egd.TD(coder, GD)
    td.learn(states[0], 1.0, states[1])
    assert_identical(pairs.reloaded(td).predict_many(states), [td.predict(x) for x in states])


def test_the_parts_of_an_observation_are_named_and_checked():
    coder = RandomTiles.from_env(Sampled(NESTED), steps=9, size=999)
    states = [NESTED.sample() for _ in range(9)]
    model = egd.LinearRegressor(coder, GD)
    model.learn_many(states, np.arange(9))
    names = {part for name in model.importance(states) for part in name.split("*")}
    assert names == {"arm.0", "arm.1[0]", "arm.1[1]", "bits[0]", "bits[1]"}
    for bad, message in [
        ({"bits": [0, 1]}, r"no part \['arm', 0\]"),
        ({"arm": (1, [0.5]), "bits": [0, 1]}, r"x\['arm'\]\[1\] must have shape \(2,\)"),
        ({"arm": (1, [0.5, np.nan]), "bits": [0, 1]}, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            coder(bad)


class Called:
    """Hides a coder from the compiler."""

    def __init__(self, coder):
        self.n_features, self.coder = coder.n_features, coder

    def __call__(self, x):
        return self.coder(x)


def test_train_stays_compiled(monkeypatch):
    env = egd.envs.MountainCar()
    coder = RandomTiles.from_env(env, steps=100, size=2**14)
    fast, slow = (egd.Sarsa(features, 3, GD, seed=0) for features in (coder, Called(coder)))
    egd.train(slow, env, 2, max_episode_steps=40, seed=0)
    monkeypatch.setattr(fast._reader, "prepare", None)
    egd.train(fast, env, 2, max_episode_steps=40, seed=0)
    assert fast.weights.value.any()
    assert_close(fast.weights.value, slow.weights.value)


@pytest.mark.slow
def test_cart_pole_is_learned_with_no_setting():
    env = gym.make("CartPole-v1")
    agent = egd.ActorCritic(RandomTiles.from_env(env), env.action_space, seed=0)
    egd.train(agent, env, steps=20_000, seed=0)
    assert egd.evaluate(agent, env, 5, seed=1).returns.mean() > 300


@pytest.mark.parametrize("named", [False, True])
def test_it_is_saved_with_its_learner(named):
    frame, y = table()
    X = frame.assign(note="a b") if named else frame[["age", "income"]].round().to_numpy()
    settings = {"text": ["note"]} if named else {"categorical": [0]}
    coder = RandomTiles(X, y, seed=None, size=2**14, **settings)
    model = egd.LinearRegressor(coder)
    model.learn_many(X, y)
    for again in pairs.reloaded(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert_identical(again.predict_many(X), model.predict_many(X))
        assert repr(again.features) == repr(coder)


@pytest.mark.parametrize(
    "damage",
    [
        {"cuts": [[2, 0, 1, 0.5, 1]]},
        {"cuts": [[0, -1, 1, 0.5, 1]]},
        {"cuts": [[0, 0, np.nan, 0.5, 1]]},
        {"columns": [(0, "number", np.inf, 1.0)] * 2},
        {"pieces": [((), 1, "number")]},
        {"size": 100},
    ],
    ids=str,
)
def test_a_damaged_description_is_refused(damage):
    with pytest.raises(ValueError, match=r"its |size"):
        RandomTiles._from_saved(RandomTiles(np.eye(2))._saved() | damage)


EYE, ROWS = np.eye(3), [{"a": 1.0}, {"a": 2.0}]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: RandomTiles([]), ValueError, "X is empty"),
        (lambda: RandomTiles(EYE[:0]), ValueError, "X is empty"),
        (lambda: RandomTiles(pd.DataFrame(ROWS)[:0]), ValueError, "X is empty"),
        (lambda: RandomTiles(EYE[:, :0]), ValueError, "shape"),
        (lambda: RandomTiles([{}]), ValueError, "no columns"),
        (lambda: RandomTiles(EYE[None]), ValueError, "shape"),
        (lambda: RandomTiles(ROWS[0]), TypeError, "sequence of mappings"),
        (lambda: RandomTiles(4), TypeError, "an array"),
        (lambda: RandomTiles(egd.envs.MountainCar()), TypeError, "from_env"),
        (lambda: RandomTiles([["a", 1]]), TypeError, "real numbers"),
        (lambda: RandomTiles([[0, 0], [0, np.inf]]), ValueError, "column 1 of X.*inf in row 1"),
        (lambda: RandomTiles([*ROWS, {"a": np.inf}]), ValueError, "'a' in row 2"),
        (lambda: RandomTiles(EYE, [1, 2]), ValueError, "y has length 2"),
        (lambda: RandomTiles(ROWS, [1, 2, 3]), ValueError, "y has length 3"),
        (lambda: RandomTiles(EYE, [1, 2, np.inf]), ValueError, "y must be finite"),
        (lambda: RandomTiles(pd.DataFrame(EYE), pd.Series(0, [2, 1, 0])), ValueError, "order"),
        (lambda: RandomTiles(EYE, 128), ValueError, "^y "),
        (lambda: RandomTiles(EYE, tilings=0), ValueError, "tilings"),
        (lambda: RandomTiles(EYE, size=130), ValueError, "size=130 is too small"),
        (lambda: RandomTiles(EYE, categorical=[3]), ValueError, "categorical"),
        (lambda: RandomTiles(EYE, text=["a"]), ValueError, "text"),
        (lambda: RandomTiles(EYE, seed=-1), ValueError, "seed"),
        (lambda: RandomTiles.from_env(EYE), TypeError, "reset and step"),
        (lambda: RandomTiles.from_env(Sampled(NESTED), steps=0), ValueError, "steps"),
        (lambda: RandomTiles.from_env(Sampled(spaces.Text(3))), TypeError, "Text"),
    ],
)
def test_a_bad_sample_or_setting_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize(
    ("sample", "bad", "error", "message"),
    [
        (EYE, [0, np.nan, np.inf], ValueError, "finite.*inf"),
        (EYE, [0, 1], ValueError, r"shape \(3,\)|3 columns"),
        (ROWS, {"a": -np.inf}, ValueError, "'a'.*finite"),
        (ROWS, [1.0], TypeError, "mapping"),
    ],
)
def test_a_bad_input_is_refused_and_nothing_is_learned(sample, bad, error, message):
    model = egd.LinearRegressor(coder := RandomTiles(sample, size=999))
    for call in (
        coder,
        lambda x: model.learn(x, 1),
        lambda x: model.learn_many([sample[0], x], [1, 1]),
    ):
        with unchanged(model), pytest.raises(error, match=message):
            call(bad)
