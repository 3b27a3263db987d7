"""Parsing of a plan's start, daily hours and lunch, all in the city's local time."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from geoassets.catalog.datetimes import Clock, parse_datetime
from geoassets.catalog.day_schedule import MINUTES_PER_DAY
from geoassets.catalog.place_hours import get_minute_of_day
from geoassets.common.errors import UserError
from geoassets.options.plan import MAX_HOURS
from geoassets.options.types import DayHours

_MAX_LUNCH_MINUTES = 240


class Lunch(NamedTuple):
    """The time window in which lunch starts, and its duration, in minutes."""

    earliest_start: float
    latest_start: float
    """The latest start."""
    duration_minutes: float


def parse_start_time(at: datetime | str | None, clock: Clock) -> datetime | None:
    """Return `at` as a naive datetime. Raise `UserError` if it has no time of day."""
    start = parse_datetime(at, clock)
    if start is not None and not isinstance(start, datetime):
        raise UserError(f"at requires a time of day for a plan, such as {start} 09:30.")
    return start


def resolve_day_schedule(
    first_day: date | str | None,
    day_hours: DayHours | None,
    clock: Clock,
    at: datetime | str | None = None,
    hours: float | None = None,
) -> tuple[datetime, float]:
    """Return the start of the first day and the duration of each day in hours. A day may end after midnight.

    `at` and `hours`, the options of a single route, are alternatives to `first_day` and `day_hours`.
    """
    start = parse_datetime(at, clock)
    if (first_day and at) or (day_hours and (isinstance(start, datetime) or hours is not None)):
        raise UserError("Give first_day and day_hours, or at and hours; not both.")
    if hours is not None and not 0 < hours <= MAX_HOURS:
        raise UserError(f"With days, hours is per day and must be > 0 and <= {MAX_HOURS}, got {hours:g}.")
    start_hour = get_minute_of_day(start) / 60 if isinstance(start, datetime) else 9
    day_hours = day_hours or (start_hour, (start_hour + hours) % 24 if hours else min(max(18, start_hour + 4), 24))
    first_day = first_day or start
    day = parse_datetime(first_day or "tomorrow", clock, "first_day")
    start_and_end = re.split(r"[-–]", day_hours) if isinstance(day_hours, str) else day_hours
    if not isinstance(day, date) or not isinstance(start_and_end, Sequence) or len(start_and_end) != 2:
        raise UserError(
            f"Invalid first_day={first_day!r} or day_hours={day_hours!r}: "
            "expected a date such as 2026-05-16 and a range such as 09:00-18:00."
        )
    start_minute, end_minute = map(_parse_minute_of_day, start_and_end)
    if isinstance(day, datetime) and day.time() != time() and get_minute_of_day(day) != start_minute:
        raise UserError(f"first_day must be a date without a time. To start at {day:%H:%M}, give day_hours.")
    duration_minutes = (end_minute - start_minute) % MINUTES_PER_DAY or MINUTES_PER_DAY
    return datetime.combine(day, time()) + timedelta(minutes=start_minute), duration_minutes / 60


def parse_lunch(text: str) -> Lunch:
    """Parse "12:30/60", or "12:00-13:30/60" for a start window, into a `Lunch` in minutes since midnight."""
    match = re.fullmatch(r"([^-–/]+)(?:[-–]([^-–/]+))?(?:/\s*(\d+)\s*)?", text)
    try:
        lunch = match and Lunch(
            _parse_minute_of_day(match[1]), _parse_minute_of_day(match[2] or match[1]), float(match[3] or 60)
        )
    except UserError:
        lunch = None
    if not lunch:
        raise UserError(f"Invalid lunch={text!r}: expected HH:MM[-HH:MM][/MINUTES].")
    if lunch.latest_start < lunch.earliest_start:
        raise UserError(f"Invalid lunch={text!r}: the time window ends before it starts.")
    if not 0 < lunch.duration_minutes <= _MAX_LUNCH_MINUTES:
        raise UserError(f"Invalid lunch={text!r}: expected 1 to {_MAX_LUNCH_MINUTES} minutes.")
    return lunch


def _parse_minute_of_day(time_of_day: str | float | time) -> float:
    match = re.fullmatch(r"\s*(\d\d?)(?:[:.h]([0-5]\d)(?::00)?)?\s*", str(time_of_day))
    if isinstance(time_of_day, int | float) and 0 <= time_of_day <= 24:
        return round(60 * time_of_day)
    if not match or (minute := 60 * int(match[1]) + int(match[2] or 0)) > MINUTES_PER_DAY:
        raise UserError(f"Invalid time of day {time_of_day!r}: expected HH:MM, such as 9:30.")
    return minute
