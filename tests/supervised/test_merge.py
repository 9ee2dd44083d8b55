"""Merged shards are about as good as one learner, whatever each of them met."""

import numpy as np
import pandas as pd
import pytest
from pairs import assert_close, unchanged, updater

import egd


def table(seed, rows=4000):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=60)
    town, year = rng.zipf(1.5, rows) % 60, rng.integers(1990, 2020, rows)
    y = effects[town] + 0.1 * (year - 2005) + rng.normal(size=rows)
    return pd.DataFrame({"town": town.astype(str), "year": year, "y": y})


def learned(frame):
    model = egd.LinearRegressor(egd.Hashed())
    model.learn_many(frame[["town", "year"]], frame["y"])
    return model


def loss(model):
    frame = table(9, 20_000)
    return np.mean((model.predict_many(frame[["town", "year"]]) - frame["y"]) ** 2)


def test_four_shards_score_as_one_learner_and_go_on_learning():
    frames = [table(seed) for seed in range(1, 5)]
    shards, whole = list(map(learned, frames)), loss(learned(pd.concat(frames)))
    with unchanged(shards[0]):
        merged = egd.merge(iter(shards))
    assert loss(merged) < 1.02 * whole
    more = table(5, 300)
    merged.learn_many(more[["town", "year"]], more["y"])
    assert loss(merged) < 1.02 * whole


@pytest.mark.slow
def test_the_partitions_of_a_dask_frame_are_learned_on_a_cluster():
    import dask.dataframe
    from dask.distributed import Client, LocalCluster

    def learn(frame):  # a local function travels by value
        model = egd.LinearRegressor(egd.Hashed())
        model.learn_many(frame[["town", "year"]], frame["y"])
        return model

    whole = pd.concat([table(seed) for seed in range(1, 5)], ignore_index=True)
    expected, parts = loss(learn(whole)), dask.dataframe.from_pandas(whole, 4).to_delayed()
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        shards = dask.compute(*map(dask.delayed(learn), parts))
    assert len(shards) == 4 and loss(egd.merge(shards)) < 1.02 * expected


@pytest.mark.parametrize("rule", [egd.EG(), updater("eg", 0.2)], ids=repr)
def test_a_feature_that_one_learner_saw_keeps_its_weight(rule):
    rng, shards = np.random.default_rng(0), []
    for columns in [0, 1], [2, 3], []:
        X = np.zeros((100 * len(columns), 4))
        X[:, columns] = rng.uniform(-1, 1, (len(X), len(columns)))
        shards.append(egd.LinearRegressor(4, rule))
        shards[-1].learn_many(X, X @ [1, 2, 3, 4])
    assert_close(egd.merge(shards).coef, shards[0].coef + shards[1].coef)


def test_a_learner_counts_for_what_it_saw():
    X, noise = np.split(np.random.default_rng(0).normal(size=(9000, 2)), 2, axis=1)
    large, small = egd.LinearRegressor(1), egd.LinearRegressor(1)
    large.learn_many(X, X + noise)
    small.learn_many(X[:1000], -X[:1000] + noise[:1000])
    assert egd.merge([small, large]).coef[0] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    "settings",
    [{"outputs": 2}, {"loss": "quantile", "quantile": [0.1, 0.9]}, {"l1": 0.05}, {"l2": 0.5}],
    ids=repr,
)
def test_shards_predict_as_one_learner_under_any_setting(settings):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 0, 0, 1.7e9], 1, (24_000, 4))
    y = (X[:, :2] @ [2, -1] + rng.normal(size=len(X)))[:, None] * [1, 3][
        : settings.get("outputs", 1)
    ]
    whole, *shards = (egd.LinearRegressor(4, **settings) for _ in range(4))
    whole.learn_many(X, y)
    for k, shard in enumerate(shards):
        shard.learn_many(X[k::3], y[k::3])
    merged = egd.merge(shards)
    assert "l1" not in settings or not merged.coef[2:].any()
    for _ in range(2):
        assert np.abs(merged.predict_many(X) - whole.predict_many(X)).mean() < 0.1
        merged.learn_many(X[:500], y[:500])


def test_a_fixed_total_is_kept():
    shards = [egd.LinearRegressor(2, updater("simplex"), fit_intercept=False) for _ in range(2)]
    shards[0].weights.value, shards[1].weights.value = [2, 0], [0.5, 1.5]
    assert_close(egd.merge(shards).coef, [1.25, 0.75])


@pytest.mark.parametrize(
    "met", [["ab", "ba"], ["abc", "cab", "cab"], ["ab", "cab", "cb", "", "b"]], ids=repr
)
def test_classes_are_matched_by_label(met):
    rng, shards = np.random.default_rng(0), []
    centres = {"a": [0, 4], "b": [4, 0], "c": [-3, -3]}
    for classes in met:
        labels = list(classes) * (500 if len(classes) > 1 else 3)
        shards.append(egd.LinearClassifier(2, classes=None))
        X = np.reshape([centres[c] for c in labels], (-1, 2)) + rng.normal(size=(len(labels), 2))
        shards[-1].learn_many(X, labels)
    merged = egd.merge(shards)
    assert set(merged.classes) == set("".join(met))
    assert [merged.predict(centres[c]) for c in merged.classes] == list(merged.classes)
    merged.learn([0, 0], "d")
    assert merged.classes[-1] == "d"


@pytest.mark.parametrize(
    ("other", "name"),
    [
        (lambda: egd.LinearRegressor(egd.Hashed(32)), "features"),
        (lambda: egd.LinearRegressor(egd.Hashed(16, interactions=[("a", "b")])), "features"),
        (lambda: egd.LinearRegressor(egd.Hashed(16), egd.GD()), "updater"),
        (lambda: egd.LinearRegressor(egd.Hashed(16), loss="huber"), "loss"),
        (lambda: egd.LinearClassifier(egd.Hashed(16)), "class"),
    ],
)
def test_learners_that_differ_are_refused(other, name):
    with pytest.raises(ValueError, match=f"number 1 differs in its {name}"):
        egd.merge([egd.LinearRegressor(egd.Hashed(16)), other()])


def test_other_columns_and_other_things_are_refused():
    shards = [egd.LinearRegressor(2) for _ in range(3)]
    for shard, columns in zip(shards[1:], ("ab", "ac"), strict=True):
        shard.learn(pd.Series([1.0, 2.0], list(columns)), 1.0)
    with pytest.raises(ValueError, match="number 2 differs in its column names"):
        egd.merge(shards)
    with pytest.raises(ValueError, match="empty"):
        egd.merge([])
    for wrong in shards[0], [egd.TD(2)]:
        with pytest.raises(TypeError, match="learners must be"):
            egd.merge(wrong)
