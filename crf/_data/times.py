"""Dates, times and durations as seconds, and the calendar of a date.

A column's *clock* says what its seconds count. It is `DURATION` for lengths of time and times of
day. For dates, which count from 1970, it is `LOCAL` or else the name of their time zone.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

DURATION, LOCAL = "duration", "local"
NAMELESS = (
    "nameless"  # a zone whose rules could not be stored, so that only later tables may have it
)
# The parts of a date. The day of the year follows the seasons, and month by day finds holidays.
CALENDAR = ("hour", "weekday", "month", "day", "day_of_year")
DAY = 86_400
CYCLES = DAY * np.array([1, 7, 365, 31, 365])  # of those parts, in seconds
# A span must hold a cycle so many times, or its parts would only stand in for the time itself.
# More would lose the seasons of more tables, and fewer would tell them from a trend by fewer rows.
FEWEST_CYCLES = 1.1
_IN_A_SECOND = {unit: 1000**at for at, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}
_PYTHONS_DATES = np.array([-62_135_596_800, 253_402_300_799])  # the years 1 to 9999
_IN_ANY_ZONE = _PYTHONS_DATES + np.array([16, -16]) * 3600

Seconds = NDArray[np.float64]


def is_time_type(kind: type) -> bool:
    types = date, time, timedelta, np.datetime64, np.timedelta64
    return issubclass(kind, types) or kind.__name__ == "Period"


class UnreadableError(ValueError):
    """Its message says what a column holds, and follows that column's name."""


def seconds_of_array(values: Any) -> Seconds:
    """Whole seconds and their fraction are taken apart, so that every unit rounds alike."""
    unit, count = np.datetime_data(values.dtype)
    if values.dtype.kind == "m" and unit in ("M", "Y") and not np.isnat(values).all():
        raise UnreadableError("holds months or years, whose length varies. Convert them to numbers")
    if unit not in _IN_A_SECOND:
        values, unit, count = values.astype(f"{values.dtype.kind}8[s]"), "s", 1
    # In integers, since NumPy's own conversion wraps round at the earliest date of a unit.
    whole, rest = np.divmod(values.astype(np.int64) * count, _IN_A_SECOND[unit])
    return np.where(np.isnat(values), np.nan, whole + rest / _IN_A_SECOND[unit])


def read_cell(cell: Any) -> tuple[float, str]:
    """One cell's seconds, and its clock."""
    cell = getattr(cell, "start_time", cell)  # of a pandas Period
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return float(seconds_of_array(cell)), LOCAL if cell.dtype.kind == "M" else DURATION
    if isinstance(cell, timedelta):
        length, clock = cell, DURATION
    elif isinstance(cell, time):
        length, clock = datetime.combine(date.min, cell, None) - datetime.min, DURATION
    elif not isinstance(cell, datetime):
        length, clock = cell - date(1970, 1, 1), LOCAL
    elif cell.tzinfo is None:
        length, clock = cell - datetime(1970, 1, 1), LOCAL
    else:
        length, clock = cell - datetime(1970, 1, 1, tzinfo=UTC), clock_of(cell.tzinfo)
    nanoseconds = 1000 * length.microseconds + getattr(length, "nanoseconds", 0)
    return length.days * DAY + length.seconds + nanoseconds / 1e9, clock


def clock_of(zone: Any) -> str:
    """A time zone's name, or else its offset if that never changes. Arrow's zones are strings."""
    name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
    if name:
        return str(name).replace(":", "")
    offset = zone.utcoffset(None)
    return NAMELESS if offset is None else datetime.now(timezone(offset)).strftime("%z")


def describe(clock: str) -> str:
    kinds = {DURATION: "durations or times of day", LOCAL: "dates with no time zone"}
    return kinds.get(clock, "dates with a time zone")


def as_cell(seconds: float, clock: str) -> datetime | timedelta | None:
    if np.isnan(seconds):
        return None
    if clock == DURATION:
        return timedelta(seconds=seconds)
    if clock == LOCAL:
        return datetime(1970, 1, 1) + timedelta(0, float(np.clip(seconds, *_PYTHONS_DATES)))
    return _in_zone(float(np.clip(seconds, *_IN_ANY_ZONE)), clock)


def _in_zone(seconds: float, clock: str) -> datetime:
    zone = datetime.strptime(clock, "%z").tzinfo if clock[0] in "+-" else ZoneInfo(clock)
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(0, seconds)).astimezone(zone)


def wall_clock(seconds: Seconds, clock: str) -> Seconds:
    """The seconds as the clocks of the zone show them."""
    if clock in (LOCAL, DURATION):
        return seconds
    known = np.nan_to_num(seconds)

    def offsets(moments: Seconds) -> Seconds:
        cells = (_in_zone(each, clock) for each in moments.clip(*_IN_ANY_ZONE).tolist())
        return np.array([each.utcoffset() for each in cells], "m8[s]").astype(float)

    # The zone is asked once for each day, and for each row only on a day that changes the clocks.
    days, at = np.unique(known // DAY * DAY, return_inverse=True)
    found, at_the_end = offsets(days)[at], offsets(days + DAY)[at]
    found[found != at_the_end] = offsets(known[found != at_the_end])
    return seconds + found


def calendar(seconds: Seconds, clock: str) -> Seconds:
    """Of shape (rows, parts). The hour has its fraction, Monday is 0, and the rest count from 1."""
    days, rest = np.divmod(np.nan_to_num(wall_clock(seconds, clock)), DAY)
    dates = days.astype(np.int64).astype("M8[D]")
    months, years = dates.astype("M8[M]"), dates.astype("M8[Y]")
    counts = [each.astype(int) + 1 for each in (months - years, dates - months, dates - years)]
    parts = np.column_stack([rest / 3600, (days + 3) % 7, *counts])  # 1970 began on a Thursday
    return np.where(np.isnan(seconds)[:, None], np.nan, parts)


def varying_parts(values: Seconds) -> NDArray[np.int32]:
    """The places of the parts that differ among the rows of a `calendar`."""
    known = values[~np.isnan(values[:, 0])]
    return np.flatnonzero(np.any(known != known[:1], axis=0)).astype(np.int32)


def part_name(date_name: str | int, part: int) -> str:
    return f"{date_name} ({CALENDAR[part]})"
