"""Input that cannot be learned, or is not what was learned, is named once. Other input never is."""

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pytest
from pairs import reloaded, unchanged

import egd
from egd import Hashed

pytestmark = pytest.mark.filterwarnings("error")

GD = pairs.updater("gd", 1e-9)
STEADY = pd.DataFrame({"age": np.arange(20.0), "town": "Cork", "day": pd.Timestamp("2024-01-01")})
ROW = STEADY.to_dict("records")[3]
FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
}


def learned(X, features=None):
    model = egd.LinearRegressor(features or Hashed(2**12), GD)
    model.learn_many(X, np.ones(len(X)))
    return model


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([ROW | {"age": "31"}], r"'age' was learned as numbers, but row 0.*categorical=\['age'\]"),
        (STEADY.astype({"age": "category"}), "'age' was learned as numbers"),
        (
            pd.concat([STEADY] * 60).astype({"age": int}).astype({"age": str}),
            "'age' was learned as numbers, but row 0",
        ),
        ([ROW | {"town": 7}], "'town' was learned as text"),
        ([ROW | {"day": "2024-01-01"}], "'day' was learned as dates"),
        ([ROW | {"day": 1704067200}], "'day' was learned as dates, but row 0 of X has numbers"),
        ([{"Age": 3, "town": "Cork", "day": None}], "lacks 'age' and has 'Age'. Rename"),
        ([{"years": 3, "town": "Cork", "day": None}], "lacks 'age' and has 'years'"),
        (STEADY.drop(columns="town"), "lacks 'town'. Rename"),
        (STEADY.rename(columns={"age": "Age"}).assign(a=1), "lacks 'age' and has 'Age'"),
    ],
)
def test_a_mismatch_is_named_once(X, message):
    model = learned(STEADY)
    with unchanged(model), pytest.warns(UserWarning, match=message) as caught:
        model.predict_many(X), model.predict_many(X)
    assert [warning.filename for warning in caught] == [__file__]
    model.learn_many(X, np.ones(len(X)))


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ([0.5, 2], [1, 2, 3], "vector of length 2, but x has a vector of length 3"),
        ([0.5, 2], [1], "length 2, but x has a vector of length 1"),
        (["1", "2"], [1, 2], r"as tokens, but x has a vector.*categorical=\['k'\]"),
        ([1, 2], {"a": 1}, "but x has tokens"),
    ],
)
def test_a_list_that_changes_its_form_is_named(first, later, message):
    model = reloaded(learned([{"k": []}, {"k": first}, {"k": None}] * 9))
    with pytest.warns(UserWarning, match=message) as caught:
        model.predict({"k": later}), model.predict({"k": later})
    assert len(caught) == 1
    learned([{"k": first}, {"k": later}], Hashed(categorical=["k"]))


def test_a_renamed_column_is_named_though_it_has_many_gaps_or_a_number():
    frame = pd.DataFrame({"lag1": [1.5, None, None] * 9, "other": 2.0})
    learned(frame).predict({"other": 2.0})
    with pytest.warns(UserWarning, match="lacks 'lag1' and has 'lag0'"):
        learned(frame).predict_many(frame.rename(columns={"lag1": "lag0"}))


def test_integers_are_codes_under_a_key_that_had_them_as_text():
    model = learned([{"zip": "10115"}, {"zip": "-3"}])
    with pytest.warns(UserWarning, match="'zip' was learned as text"):
        assert model.predict({"zip": 10115}) == model.predict({"zip": "10115"}) > model.intercept
    assert model.predict({"zip": -3.0}) == model.predict({"zip": "-3"})
    assert set(model.predict_many(pd.DataFrame({"zip": [-3] * 2000}))) == {
        model.predict({"zip": -3})
    }


def amounts(length=1000):
    return np.random.default_rng(0).integers(20_000, 120_000, length).tolist()


UNLEARNABLE = {
    "thousands": "{:,}".format,
    "money": "${:.2f}".format,
    "percent": lambda n: f"{n / 1000}%",
    "decimal comma": lambda n: f"{n / 100}".replace(".", ","),
    "one question mark": lambda n: str(n) if n % 500 else "?",
    "dates": lambda n: str(pd.Timestamp(n * 10**13)),
    "sentences": "I have waited {} days for my parcel".format,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("spell", UNLEARNABLE.values(), ids=UNLEARNABLE)
def test_text_that_never_repeats_is_named_with_two_values_and_the_cure(spell, form):
    values = [*map(spell, amounts())]
    X = form({"town": ["a", "b"] * 500, "pay": values})
    with pytest.warns(UserWarning, match=r"of 'pay'.*from text.*text=\['pay'\]") as caught:
        learned(X).learn_many(X, np.ones(1000))
    assert len(caught) == 1
    assert f"such as {values[0]!r} and {values[1]!r}" in str(caught[0].message)
    learned(X, Hashed(categorical=["pay"]))


def test_decimals_as_text_are_named_though_they_repeat():
    prices = pd.DataFrame({"price": ["n/a", *map(str, np.arange(30) / 4)] * 9})
    with pytest.warns(
        UserWarning, match=r"'price' holds numbers as text, such as '0\.0'"
    ) as caught:
        learned(prices)
    assert len(caught) == 1
    learned(prices, Hashed(categorical=["price"]))


def test_single_rows_bring_that_warning_too():
    model = egd.LinearRegressor(Hashed(), GD)
    with pytest.warns(UserWarning, match="values of 'pay'") as caught:
        for amount in amounts(600):
            model.learn({"pay": f"{amount:,}"}, 1.0)
    assert len(caught) == 1


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("respell", [str.upper, lambda code: code.lstrip("0")])
@pytest.mark.parametrize("categorical", [[], ["code"]])
def test_a_batch_whose_categories_are_spelled_otherwise_is_named(form, respell, categorical):
    codes = [f"0{amount % 30}a" for amount in amounts(300)]
    model = reloaded(learned(form({"code": codes}), Hashed(categorical=categorical)))
    model.predict_many(form({"code": codes[:50] + [f"new {n}" for n in range(150)]}))
    X = form({"code": [*map(respell, codes)]})
    with unchanged(model), pytest.warns(UserWarning, match="'code'.*case.*zeros") as caught:
        model.predict_many(X), model.predict_many(X)
    assert len(caught) == 1
    assert repr(respell(codes[0])) in str(caught[0].message)


@pytest.mark.parametrize("population", [300, 3000])
@pytest.mark.parametrize("chunk", [100, 5000])
def test_identifiers_that_repeat_bring_no_warning(population, chunk):
    for seed in range(5):
        users = np.random.default_rng(seed).integers(population, size=5000).astype(str)
        rows, model = [{"user": user} for user in users.tolist()], learned([])
        for start in range(0, len(rows), chunk):
            model.learn_many(rows[start : start + chunk], np.ones(chunk))
        assert model.predict_many(rows).all()


@pytest.mark.parametrize("code", [lambda t: t // 25, lambda t: (t // 400, t % 40)])
def test_a_column_whose_values_come_in_waves_brings_no_warning(code):
    rows = [{"code": str(code(t))} for t in range(2400)]
    assert learned(rows[:1600]).predict_many(rows[1600:]).all()


@pytest.mark.parametrize(
    "setting", [{"interactions": [("age", "twon")]}, {"categorical": ["twon"]}, {"text": ["twon"]}]
)
def test_a_key_that_never_comes(setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))} names 'twon'"):
        learned(STEADY, Hashed(**setting))
    model = egd.LinearRegressor(Hashed(**setting), GD)
    with pytest.warns(UserWarning, match="'twon'") as caught:
        for _ in range(600):
            model.learn({"age": 3}, 1.0)
    assert len(caught) == 1
    learned([{"age": 3}] * 50 + [{"age": 3, "twon": None}] * 300, Hashed(**setting))


def test_shards_that_disagree_about_a_key():
    with pytest.warns(UserWarning, match="'k' was numbers to some"):
        egd.merge([learned([{"k": 7}]), learned([{"k": "7"}])])


def test_a_merged_model_knows_the_values_of_each_shard():
    shards = [[{"code": f"{letter}{n % 30}"} for n in range(300)] for letter in "abc"]
    merged = egd.merge([learned(shards[0]), learned(shards[1])])
    merged.predict_many(shards[1])
    with pytest.warns(UserWarning, match="'c0' and 'c1'"):
        merged.predict_many(shards[2])


RIGHT = {
    "new words": lambda t: {"length": t % 7, f"w{t}": 1, f"w{t * t % 50}": 2},
    "a numbered series": lambda t: {"base": 1.5, f"sensor{t // 300}": t % 9 + 0.5},
    "tokens": lambda t: {"words": list("abcde"[: t % 5]), "counts": {f"w{t}": 2}, "v": [t, None]},
    "flags": lambda t: {"abcdefg"[t // 300]: 1},
    "optional keys": lambda t: {"a": 2.5} if t % 50 else {},
}


@pytest.mark.parametrize("row", RIGHT.values(), ids=RIGHT)
def test_keys_that_rightly_change_bring_no_warning(row):
    rows = [*map(row, range(2000))]
    assert learned(rows).predict_many(rows).all()
