"""When each of a city's places is open, for plans and for recommendations."""

from datetime import date, datetime, timedelta
from functools import cache, cached_property, lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from geoassets.catalog.city_calendar import CityCalendar
from geoassets.catalog.day_schedule import MINUTES_PER_DAY, DaySchedule, HoursEvaluator
from geoassets.catalog.default_hours import ALWAYS_OPEN, DEFAULT_HOURS, DefaultHours
from geoassets.catalog.hours_syntax import SOLAR_EVENT_PATTERN

type Window = tuple[float, float]

CHECK_HOURS_NOTE = "check hours"
"""The note on a stop or a recommendation whose place is only assumed to be open."""
_TOLERANCE_MINUTES = 1e-6


class OpeningWindows(NamedTuple):
    """The time windows in which a place is open, in minutes from a start time."""

    windows: list[Window]
    uncertain_windows: list[Window]
    """The parts of `windows` for which the traveller should check the hours."""

    def is_uncertain(self, arrival_minutes: float, stay_minutes: float) -> bool:
        """Return whether any part of a stay is in `uncertain_windows`."""
        return any(
            opens + _TOLERANCE_MINUTES < arrival_minutes + stay_minutes
            and arrival_minutes + _TOLERANCE_MINUTES < closes
            for opens, closes in self.uncertain_windows
        )


class PlaceHours:
    """The opening hours of places. Each distinct expression is evaluated on demand, and once per day and kind."""

    def __init__(self, places: pl.DataFrame, timezone: str | None = None, region: str | None = None) -> None:
        """`places` has the columns `opening_hours`, `kind`, `lat` and `lon`. See `CityCalendar` for the others."""
        self.calendar = CityCalendar(places, timezone, region)
        self._places = places
        self._get_group_key = cache(lambda place_index: self._group_keys.row(place_index))
        self._compute_cached_schedule = lru_cache(maxsize=50_000)(HoursEvaluator.compute_schedule)
        self._compute_cached_windows = lru_cache(maxsize=20_000)(self._compute_windows)

    @cached_property
    def _group_keys(self) -> pl.DataFrame:
        """All that the hours of each place depend on. The position, to 0.1°, matters only for solar events."""
        has_solar_event = pl.col("opening_hours").str.contains(f"(?i){SOLAR_EVENT_PATTERN.pattern}")
        return self._places.select(
            "opening_hours", "kind", pl.when(has_solar_event).then(pl.col("lat", "lon").round(1))
        )

    @cached_property
    def _group_indices(self) -> np.ndarray:
        """For each place, the index of the first place that has the same `_group_keys`."""
        keys = self._group_keys
        return keys.with_row_index().select(pl.first("index").over(keys.columns)).to_series().to_numpy()

    def get_expression(self, place_index: int) -> str | None:
        """Return the OpenStreetMap `opening_hours` expression of a place, or None."""
        return self._places["opening_hours"][int(place_index)]

    def compute_windows(
        self, place_index: int, start: datetime, horizon_minutes: float, assume_default_hours: bool = True
    ) -> OpeningWindows:
        """Return the opening windows of `place_index` within `horizon_minutes` of `start`.

        Where its hours are unknown, it has the usual ones of its kind if `assume_default_hours`, and is otherwise open.
        """
        return self._compute_cached_windows(
            int(self._group_indices[place_index]), start, horizon_minutes, assume_default_hours
        )

    def _compute_windows(
        self, place_index: int, start: datetime, horizon_minutes: float, assume_default_hours: bool
    ) -> OpeningWindows:
        start_minute = get_minute_of_day(start)
        usual_hours = self._get_default_hours(place_index).usual
        default_expression = usual_hours if assume_default_hours else ALWAYS_OPEN
        possible_mask = certain_mask = 0
        for day_offset in range(ceil((start_minute + horizon_minutes) / MINUTES_PER_DAY)):
            day = start.date() + timedelta(days=day_offset)
            schedule = self._compute_schedule(place_index, default_expression, day)
            possible_mask |= schedule.possible_mask << day_offset * MINUTES_PER_DAY
            certain_mask |= schedule.certain_mask << day_offset * MINUTES_PER_DAY
        return OpeningWindows(
            _list_windows(possible_mask, start_minute, horizon_minutes),
            _list_windows(possible_mask & ~certain_mask, start_minute, horizon_minutes),
        )

    def find_closed_places(self, place_indices: np.ndarray, at: date) -> np.ndarray:
        """Return a mask over all places of the `place_indices` that are closed `at`, and of those with the same hours.

        A date without a time asks whether a place is closed all that day.
        """
        is_closed_group = np.zeros(self._places.height, dtype=np.bool_)
        for place_index in np.unique(self._group_indices[place_indices]).tolist():
            is_closed_group[place_index] = not self._compute_schedule_at(place_index, at).possible_mask
        return is_closed_group[self._group_indices]

    def is_certainly_open(self, place_index: int, at: date) -> bool:
        """Return whether the place is open at the time `at`, or at some time of that date, without any assumption."""
        return bool(self._compute_schedule_at(int(self._group_indices[place_index]), at).certain_mask)

    def _get_default_hours(self, place_index: int) -> DefaultHours:
        _, kind, *_ = self._get_group_key(place_index)
        return DEFAULT_HOURS[kind]

    def _compute_schedule_at(self, place_index: int, at: date) -> DaySchedule:
        """Return the schedule of the date `at` or of the minute of a datetime, under the widest default hours."""
        default_hours = self._get_default_hours(place_index)
        default_expression = default_hours.widest or default_hours.usual
        if not isinstance(at, datetime):
            return self._compute_schedule(place_index, default_expression, at, includes_previous_night=False)
        schedule = self._compute_schedule(place_index, default_expression, at.date())
        minute_mask = 1 << int(get_minute_of_day(at))
        return DaySchedule(schedule.certain_mask & minute_mask, schedule.possible_mask & minute_mask)

    def _compute_schedule(
        self, place_index: int, default_expression: str, day: date, includes_previous_night: bool = True
    ) -> DaySchedule:
        expression, kind, lat, lon = self._get_group_key(place_index)
        evaluator = HoursEvaluator(expression, default_expression, None if lat is None else (lat, lon), self.calendar)
        schedule = self._compute_cached_schedule(evaluator, day, includes_previous_night)
        if expression is None and not DEFAULT_HOURS[kind].has_entrance:  # There are no hours to check.
            return schedule._replace(certain_mask=schedule.possible_mask)
        return schedule


def get_minute_of_day(timestamp: datetime) -> float:
    """Return the time of day of `timestamp` in minutes since midnight."""
    return 60 * timestamp.hour + timestamp.minute + timestamp.second / 60


def _list_windows(mask: int, start_minute: float, horizon_minutes: float) -> list[Window]:
    """Return the runs of set bits of `mask`, in minutes from `start_minute`, clipped to [0, `horizon_minutes`]."""
    windows = []
    while mask:
        lowest_bit = mask & -mask
        carried_mask = mask + lowest_bit  # The carry clears the lowest run, and sets the bit after it.
        opens = max(lowest_bit.bit_length() - 1 - start_minute, 0.0)
        closes = min((carried_mask & -carried_mask).bit_length() - 1 - start_minute, horizon_minutes)
        if opens < closes:
            windows.append((opens, closes))
        mask &= carried_mask
    return windows
