"""Resolve the city's time zone, and parse the zones and UTC offsets that files declare."""

import re
from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.geo import compute_median_position
from geoassets.inputs.parsing.units import IGNORED_UNIT_WORDS, ZONE_ABBREVIATIONS, extract_unit_words

TimezoneResolver = Callable[[], str]
"""Returns the city's IANA time zone. It is called lazily, because many cities have no times to convert."""

_UTC_OFFSET_PATTERN = re.compile(r"(?i)(?:utc|gmt|^)\s*([+−-])(\d\d?)(?::(\d\d)|(?<=\d\d)(00|30|45))?$")
_NON_ZONE_WORD_PATTERN = re.compile(
    r"[ymdhstj]+|iso|8601|iso8601|unix\w*|epoch|\w*seconds|millis|local|lst|time|date|24h?|am|pm|format"
)


def build_timezone_resolver(configured_timezone: str | None, positions: pl.DataFrame) -> TimezoneResolver:
    """Return a function that gives `configured_timezone`, or else the time zone at the centre of `positions`.

    `positions` has the columns `lat` and `lon`. The function raises `UserError` if there is neither a zone nor a
    position.
    """

    def get_timezone() -> str:
        if configured_timezone:
            return configured_timezone
        centre_position = compute_median_position(positions["lat"].to_numpy(), positions["lon"].to_numpy())
        if centre_position is None:
            raise UserError(
                "The times are in UTC, and there are no coordinates to infer the city's time zone from. "
                'Set it in city.toml, such as timezone = "Europe/Paris".'
            )
        from tzfpy import get_tz

        return get_tz(centre_position[1], centre_position[0])

    return get_timezone


def convert_to_local_time(utc_times: pl.Expr, timezone: str) -> pl.Expr:
    """Return the naive `utc_times` as naive local times in the IANA zone `timezone`."""
    return utc_times.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)


def is_repeated_local_time(utc_times: pl.Expr, timezone: str) -> pl.Expr:
    """Return whether the clocks of `timezone` showed the same time once before each of the naive `utc_times`."""
    first_occurrence = convert_to_local_time(utc_times, timezone).dt.replace_time_zone(
        timezone, ambiguous="earliest", non_existent="null"
    )
    return first_occurrence.dt.epoch() < utc_times.dt.epoch()


def parse_declared_offset(declaration: str, times: pl.Expr, get_timezone: TimezoneResolver) -> pl.Expr | None:
    """Return the UTC offset in seconds that `declaration` gives to `times`, or None if it is not recognised.

    The expression is null if the times are already in the city's local time.
    """
    declaration = declaration.strip()
    null_offset = pl.lit(None, pl.Int64)
    zone_words = [
        word
        for word in extract_unit_words(declaration)
        if word not in IGNORED_UNIT_WORDS and not _NON_ZONE_WORD_PATTERN.fullmatch(word)
    ]
    if number_match := re.fullmatch(r"([+-]?\d+(?:\.\d+)?)( s)?", declaration):
        magnitude = abs(float(number_match[1]))
        # The magnitude implies the unit: -4 is hours, -240 minutes and -14400 seconds. But -0400 is HHMM.
        if number_match[2] or not re.fullmatch(r"[+-](0\d|1[0-4])(00|30|45)", declaration):
            if number_match[2] or magnitude > 840:
                seconds_per_unit = 1
            elif magnitude > 14:
                seconds_per_unit = 60
            else:
                seconds_per_unit = 3600
            return pl.lit(round(float(number_match[1]) * seconds_per_unit))
    if offset_match := _UTC_OFFSET_PATTERN.search(declaration):
        sign = 1 if offset_match[1] == "+" else -1
        return pl.lit(sign * (3600 * int(offset_match[2]) + 60 * int(offset_match[3] or offset_match[4] or 0)))
    for zone_name in set(re.findall(r"[A-Za-z]+(?:/[\w+-]+)+", declaration)) & available_timezones():
        aware_times = times.dt.replace_time_zone(zone_name, ambiguous="earliest", non_existent="null")
        return (aware_times.dt.base_utc_offset() + aware_times.dt.dst_offset()).dt.total_seconds()
    if set(zone_words) <= {"utc", "gmt", "z", "zulu"}:
        return pl.lit(0) if zone_words else null_offset
    # Abbreviations are ambiguous, so only those of the city's time zone are accepted.
    if len(zone_words) == 1 and zone_words[0] in ZONE_ABBREVIATIONS:
        city_abbreviations = {
            str(datetime(2020, month, 1, tzinfo=ZoneInfo(get_timezone())).tzname()).lower() for month in (1, 7)
        }
        return null_offset if zone_words[0] in city_abbreviations else None
    return None
