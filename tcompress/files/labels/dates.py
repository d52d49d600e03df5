"""Dates as tuples of (year, month, day, hour, minute, second, microsecond), which sort alike in every calendar."""

import re
from datetime import timedelta
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.sources.conventions import text
from tcompress.sources.model import Attrs

Date = tuple[int, ...]  # a partial date lacks the later fields
DATE = r"(-?\d+)(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d)(?:\.(\d+))?)?)?Z?)?)?)?"
FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")
DAY_FIELDS = 3
_VALID = (range(1, 13), range(1, 32), range(24), range(60), range(60))
_ROUND_SECONDS = (3600, 60, 1)


def parse_date(label: Any) -> Date | None:
    """Read a date, in ISO 8601's order, or as any library's object prints it.

    >>> parse_date("2030-02"), parse_date(np.datetime64("2030-02-01T06:30")), parse_date("2030-13")
    ((2030, 2), (2030, 2, 1, 6, 30), None)
    """
    if not (match := re.fullmatch(DATE, str(label).strip())):
        return None
    *whole, fraction = match.groups()
    date = tuple(int(field) for field in whole if field is not None)
    if not all(field in valid for field, valid in zip(date[1:], _VALID)):
        return None
    return (*date, int(fraction[:6].ljust(6, "0"))) if fraction else date


def date_text(date: Date) -> str:
    """
    >>> date_text((2030, 2, 1, 0, 0, 0, 0)), date_text((2030, 2, 1, 6, 0, 0, 0))
    ('2030-02-01', '2030-02-01T06:00:00')
    """
    day, time = "{:04}-{:02}-{:02}".format(*date), "T{:02}:{:02}:{:02}".format(*date[DAY_FIELDS:])
    return day + time * any(date[DAY_FIELDS:]) + f".{date[-1]:06}" * bool(date[-1])


def dates_of(values: Array, attrs: Attrs) -> list[Date] | None:
    """Return the dates of a coordinate that has no missing values, if it is one of dates."""
    import cftime

    units, calendar = text(attrs, "units"), text(attrs, "calendar").lower() or "standard"
    if values.dtype.kind == "M":
        values = values.astype("M8[us]").astype(np.int64)
        units, calendar = "microseconds since 1970-01-01", "proleptic_gregorian"
    if units.startswith("nanoseconds since"):  # which xarray writes, and cftime does not know
        values, units = values // 1000, units.replace("nano", "micro", 1)
    try:
        zero, one = cftime.num2date([0, 1], units, calendar)
        moments = cftime.num2date(values, units, calendar)
    except (ValueError, OverflowError, TypeError):
        return None
    if values.dtype.kind == "f":
        # cftime converts in double precision, and rounds to microseconds.
        doubts = np.spacing(np.abs(values)).astype(float) / 2 * (one - zero).total_seconds() + 1e-6
        moments = map(_rounded, moments, doubts.tolist())
    return [tuple(getattr(moment, field) for field in FIELDS) for moment in moments]


def _rounded(moment: Any, doubt: float) -> Any:
    """Move a time to the hour, minute or second that it misses only by the rounding of its stored number."""
    seconds = moment.minute * 60 + moment.second + moment.microsecond / 1e6
    for unit in _ROUND_SECONDS:
        if abs(shift := round(seconds / unit) * unit - seconds) <= doubt:
            return moment + timedelta(seconds=shift) if shift else moment
    return moment
