"""Evaluate the conditions of OpenStreetMap's conditional restrictions at the times at which visitors walk."""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache

import numpy as np
from opening_hours import OpeningHours, validate

_SAMPLE_DAY_OFFSETS = range(0, 364, 13)
_SAMPLE_TIMES = [time(hour, 15) for hour in range(10, 17)]
SAMPLE_COUNT = len(_SAMPLE_DAY_OFFSETS) * len(_SAMPLE_TIMES)
"""The number of sampled times: hourly from 10:15 to 16:15, on days that cover a year and each weekday evenly."""
YEAR_PATTERN = r"\b20\d\d\b"
"""Matches a dated condition, such as a closure for building works. Only those depend on the day of the refresh."""
_UNDATED_FIRST_DAY = date(2025, 1, 1)
_HOURS_BY_ALIAS = {"winter": "Dec-Feb", "summer": "Jun-Aug", "daylight": "sunrise-sunset", "night": "sunset-sunrise"}
"""Only the share of the samples is used, so the seasons hold for both hemispheres."""
_RESTRICTION_PATTERN = re.compile(r"([^@]+?)\s*@\s*((?:\((?:[^()]|\([^()]*\))*\)|[^;])+);?\s*")


def parse_restrictions(text: str) -> list[tuple[str, np.ndarray]]:
    """Return the value of each `value @ condition` in `text`, and whether it applies at each sampled time.

    A condition that is not a time, such as `wet` or `weight>7.5`, never applies.
    """
    restrictions = []
    for value, condition in _RESTRICTION_PATTERN.findall(text):
        terms = [sample_hours(term.strip("() ")) for term in re.split(r"(?i)\s+and\s+", condition)]
        if all(term is not None for term in terms):
            restrictions.append((value, np.all(np.array(terms), axis=0)))
    return restrictions


def sample_hours(text: str) -> np.ndarray | None:
    """Return whether each sampled time lies within the opening hours `text`, or None if `text` is invalid."""
    first_day = date.today() if re.search(YEAR_PATTERN, text) else _UNDATED_FIRST_DAY
    return _sample_hours_from(_HOURS_BY_ALIAS.get(text.lower(), text), first_day)


@lru_cache(1000)
def _sample_hours_from(text: str, first_day: date) -> np.ndarray | None:
    if not validate(text):
        return None
    schedule = OpeningHours(text)
    days = (first_day + timedelta(days=offset) for offset in _SAMPLE_DAY_OFFSETS)
    return np.array(
        [not schedule.is_closed(datetime.combine(day, clock_time)) for day in days for clock_time in _SAMPLE_TIMES]
    )
