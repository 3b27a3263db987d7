"""Parsing of user-supplied dates and times, all in the city's local time."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from geoassets.common.errors import UserError

type Clock = Callable[[], datetime]
"""Returns the city's current local time. It is called only for a relative date, since it may look up the time zone."""

_MIN_YEAR, _MAX_YEAR = 1901, 2999
_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY_INDEX_BY_NAME = {key: index for index, name in enumerate(_WEEKDAY_NAMES) for key in (name, name[:3])}


def parse_datetime(value: object, clock: Clock, option_name: str = "at") -> datetime | date | None:
    """Return `value` as a naive datetime, a date or None. Raise `UserError`, naming `option_name`, if it is invalid.

    Text is "now", or a day, a time of day, or both. A day is an ISO date, "today", "tomorrow" or a weekday's name,
    which means the first such day from today on. A time without a day means today.
    """
    if value is None:
        return None
    try:
        parsed = _parse_text(str(value), clock) if isinstance(value, str | time) else value
    except ValueError:
        parsed = None
    if not isinstance(parsed, date):
        raise UserError(
            f"Invalid date or time {value!r}: expected a value such as 2026-05-16 09:30, tomorrow 9:30, saturday or now"
            f" for {option_name}, in the years {_MIN_YEAR} to {_MAX_YEAR}."
        )
    if isinstance(parsed, datetime) and parsed.tzinfo:
        raise UserError(f"Invalid time '{parsed}': expected the city's local time, without a time zone.")
    if not _MIN_YEAR <= parsed.year <= _MAX_YEAR:
        raise UserError(f"The year of {option_name} must be {_MIN_YEAR} to {_MAX_YEAR}, got {parsed.year}.")
    return parsed


def _parse_text(text: str, clock: Clock) -> datetime | date:
    text = re.sub(r"(^|[ T])(\d:\d\d)", r"\g<1>0\2", " ".join(text.split()))
    if text.lower() == "now":
        return clock()
    day_text, _, time_text = (f"today {text}" if re.match(r"\d\d:", text) else text).partition(" ")
    iso_text = f"{_resolve_relative_day(day_text.lower(), clock) or day_text} {time_text}".strip()
    return date.fromisoformat(iso_text) if len(iso_text) <= 10 else datetime.fromisoformat(iso_text)


def _resolve_relative_day(name: str, clock: Clock) -> date | None:
    """Return the date that the lower-case `name` refers to, or None if it is not the name of a day."""
    if name in ("today", "tomorrow"):
        return clock().date() + timedelta(days=1 if name == "tomorrow" else 0)
    if name in _WEEKDAY_INDEX_BY_NAME:
        today = clock().date()
        return today + timedelta(days=(_WEEKDAY_INDEX_BY_NAME[name] - today.weekday()) % 7)
    return None
