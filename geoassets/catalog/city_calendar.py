"""A city's local time and public holidays."""

from datetime import date, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import polars as pl

from geoassets.common.geo import compute_median_position


class CityCalendar:
    """The time zone and the public holidays of a city. Each is looked up on first use, which takes 0.2 s and 1 s."""

    def __init__(self, places: pl.DataFrame, timezone: str | None = None, region: str | None = None) -> None:
        """`timezone` and `region` default to those at the median `lat` and `lon` of `places`."""
        self._places = places
        self._timezone = timezone
        self._region = region

    @cached_property
    def centre(self) -> tuple[float, float] | None:
        """The median (latitude, longitude) of the places, or None if none has a position."""
        return compute_median_position(self._places["lat"].to_numpy(), self._places["lon"].to_numpy())

    @cached_property
    def timezone(self) -> str | None:
        """The IANA time zone, or None if the city has neither a configured one nor a position."""
        if self._timezone or self.centre is None:
            return self._timezone
        from tzfpy import get_tz

        return get_tz(self.centre[1], self.centre[0])

    def get_local_time(self) -> datetime:
        """Return the city's current time, naive and in whole minutes; the machine's if `timezone` is None."""
        return datetime.now(self._get_zone()).replace(tzinfo=None, second=0, microsecond=0)

    def get_utc_offset_minutes(self, day: date) -> float:
        """Return the city's UTC offset at noon on `day`, or 0 if `timezone` is None."""
        offset = datetime.combine(day, time(12), self._get_zone()).utcoffset()
        return (offset or timedelta()) / timedelta(minutes=1)

    def is_public_holiday(self, day: date) -> bool:
        """Return whether `day` is a public holiday in the city's region."""
        from geoassets.catalog.public_holidays import find_region_code, get_public_holidays

        return day in get_public_holidays(self._region or (find_region_code(*self.centre) if self.centre else None))

    def _get_zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None
