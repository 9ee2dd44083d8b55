"""The features of dates and times, for one value and for a column, alike to the bit."""

import datetime
import zoneinfo

import numpy as np

from egd._types import Floats, Integers

# A trend counts decades, so that it is near 1 in size and does not upset a numeric step size.
_ORIGIN, _DECADE = datetime.datetime(2020, 1, 1), 3652.5 * 86_400
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_TICK = datetime.timedelta(microseconds=1)
_HOUR, _DAY = 3600 * 10**6, 86_400 * 10**6

LAST_PYTZ_YEAR = 2036  # after which its zones soon lose their summer time
UNITS = {"weekday": range(7), "month": range(1, 13), "hour": range(24)}


def zone_name(zone: datetime.tzinfo | None) -> str | None:
    """Return the name of a zone of zoneinfo or pytz, or of UTC. A bare offset has none."""
    return "UTC" if zone == datetime.UTC else getattr(zone, "key", getattr(zone, "zone", None))


def zone_of(zone: datetime.tzinfo | str | None) -> datetime.tzinfo | None:
    """Return a zone, which polars and Arrow give by its name or as an offset. Avoid pytz's."""
    name = zone if isinstance(zone, str) else zone_name(zone)
    if name and name[0] in "+-":
        return datetime.datetime.strptime(name, "%z").tzinfo
    return datetime.UTC if name == "UTC" else zoneinfo.ZoneInfo(name) if name else zone  # type: ignore[return-value]


def local(moment: datetime.datetime, zone: str) -> datetime.datetime:
    """Return an instant as the clocks of a zone show it."""
    return (_EPOCH + datetime.datetime.__sub__(moment, _EPOCH)).astimezone(zone_of(zone))


def local_times(instants: np.ndarray, zone: datetime.tzinfo | None) -> np.ndarray:
    """Do the same for times in UTC. The frame libraries' own rules for zones run out in time."""

    def offsets(ticks: Integers) -> Integers:
        moments = ((_EPOCH + tick * _TICK).astimezone(zone) for tick in ticks.tolist())
        return np.array([(own.utcoffset() or 0 * _TICK) // _TICK for own in moments], np.int64)

    if zone is None:
        return instants
    if (fixed := zone.utcoffset(None)) is not None:
        return instants + np.timedelta64(fixed)
    ticks = np.where(np.isnat(instants), 0, instants.view(np.int64))
    days, day = np.unique(ticks // _DAY, return_inverse=True)
    before, after = offsets(days * _DAY), offsets((days + 1) * _DAY)
    shifts, changing = before[day], (before != after)[day]
    shifts[changing] = offsets(ticks[changing])
    return instants + shifts.view("m8[us]")


def trend_of(moment: datetime.date, stepped: bool) -> float:
    """Return the trend of a date, by its own clock. A ``stepped`` one is that of its mid-year."""
    if stepped:
        return (moment.year - _ORIGIN.year + 0.5) / 10
    clock = moment.time() if isinstance(moment, datetime.datetime) else datetime.time()
    return (datetime.datetime.combine(moment, clock) - _ORIGIN).total_seconds() / _DECADE


def features_of(times: np.ndarray, stepped: bool) -> tuple[Floats, list[Integers]]:
    """Return the trend of each of some local times, and its place in each of the `UNITS`."""
    hours, months = times.view(np.int64) // _HOUR, times.astype("M8[M]").view(np.int64)
    places: list[Integers] = [(hours // 24 + 3) % 7, months % 12, hours % 24]  # from a Thursday
    if stepped:
        return (months // 12 + _EPOCH.year - _ORIGIN.year + 0.5) / 10, places
    return (times - np.datetime64(_ORIGIN)).view(np.int64) / 1e6 / _DECADE, places
