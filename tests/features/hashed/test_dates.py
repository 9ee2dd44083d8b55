"""One instant gets one prediction, and a date's trend is learned only from years of rows."""

import datetime
import zoneinfo

import numpy as np
import pairs
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pairs import reloaded

import egd
from egd import Hashed

pytestmark = pytest.mark.filterwarnings("error")

NEW_YORK = "America/New_York"
FORMS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "dicts": lambda frame: frame.to_dict("records"),
    "Arrow's dicts": lambda frame: pa.Table.from_pandas(frame).to_pylist(),
}


def hours(start, count, zone=None):
    return pd.DataFrame({"when": pd.date_range(start, periods=count, freq="h", tz=zone)})


def in_zone(frame, zone):
    return frame.assign(when=frame["when"].dt.tz_convert(zone))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_instant_is_read_in_the_zone_that_was_learned(form):
    frame = hours("2024-02-20", 24 * 40, NEW_YORK)  # the clocks change on 10 March
    y = 100.0 * (frame["when"].dt.hour == 9)
    model = egd.LinearRegressor(Hashed(), pairs.updater("gd", 0.2))
    model.learn_many(form(frame), y)
    model, wanted = reloaded(model), model.predict_many(frame)
    assert np.abs(wanted - y).max() < 10
    for zone in "UTC", "Asia/Kolkata", datetime.timezone(datetime.timedelta(hours=2)):
        served = in_zone(frame, zone)
        named = isinstance(zone, str)  # polars takes no offsets
        assert np.array_equal(model.predict_many(form(served) if named else served), wanted)
    assert model.predict({"when": datetime.datetime(2024, 3, 20, 13, tzinfo=datetime.UTC)}) > 90


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("length", [3, 400])
def test_summer_time_goes_on_after_2037(form, length):
    frame = hours("2050-03-05", length, "UTC") if length > 3 else hours("2050-07-01", 3, "UTC")
    clocks = [own.to_pydatetime().astimezone(zoneinfo.ZoneInfo(NEW_YORK)) for own in frame["when"]]
    wanted = Hashed().transform([{"when": own.replace(tzinfo=None)} for own in clocks])
    assert repr(Hashed().transform(form(in_zone(frame, NEW_YORK)))) == repr(wanted)


def test_shards_in_different_zones_are_not_merged():
    models = [egd.LinearRegressor(Hashed(), pairs.updater("gd")) for _ in range(2)]
    for model, zone in zip(models, ("UTC", NEW_YORK), strict=True):
        model.learn_many(hours("2024-01-01", 3, zone), np.ones(3))
    with pytest.raises(ValueError, match="'when' in different time zones"):
        egd.merge(models)


@pytest.mark.parametrize("start", ["2024-03-04", "2024-12-31", "2024-12-30 12:00"])
@pytest.mark.parametrize("method", ["learn_many", "fit"])
def test_two_days_do_not_make_a_trend(start, method):
    frame = pd.DataFrame({"when": pd.date_range(start, periods=576, freq="5min")})
    y = 100 + 20 * np.sin(2 * np.pi * frame["when"].dt.hour / 24)
    model = egd.LinearRegressor(Hashed())
    getattr(model, method)(frame, y + np.random.default_rng(0).normal(size=576))
    for weeks in 4, 40:
        later = model.predict_many(frame + pd.Timedelta(weeks=weeks))
        assert later.mean() == pytest.approx(100, rel=0.1)


def test_years_of_rows_do_make_one():
    days = pd.DataFrame({"when": pd.date_range("2010-01-01", "2019-12-31")})
    y = 100 + 10 * np.arange(len(days)) / 365.25
    model = egd.LinearRegressor(Hashed()).fit(days[:-730], y[:-730])
    assert np.abs(model.predict_many(days[-730:]) - y[-730:]).max() < 2.5
