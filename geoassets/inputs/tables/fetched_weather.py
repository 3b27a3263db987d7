"""Fetch hourly weather from Open-Meteo's historical API for the dates that have visits."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import requests
from filelock import FileLock

from geoassets.clients.http import HttpClient
from geoassets.clients.open_meteo import (
    ARCHIVE_DELAY,
    DAYS_PER_CALL,
    MAX_DAYS_PER_REQUEST,
    RETRY_POLICY,
    OpenMeteoClient,
)
from geoassets.clients.rate_limit import RateLimitError
from geoassets.common.files import write_atomically
from geoassets.common.geo import compute_median_position
from geoassets.common.output import StepOutput
from geoassets.inputs.parsing.timezones import TimezoneResolver, convert_to_local_time
from geoassets.inputs.tables.weather import MEASUREMENT_COLUMNS, classify_sky
from geoassets.schemas.sources import Weather

_CACHE_SCHEMA = pl.Schema([("time", pl.Datetime("us")), *((name, pl.Float64()) for name in MEASUREMENT_COLUMNS)])


def fetch_weather(
    visits: pl.DataFrame, pois: pl.DataFrame, url: str, get_timezone: TimezoneResolver, cache_directory: Path
) -> StepOutput:
    """Return the hourly `weather` table at the centre of `pois` for the dates of `visits`.

    Only the days that are not in `cache_directory` are requested from `url`. If some are unavailable, the output's
    `retry` gives the reason.
    """
    centre_position = compute_median_position(pois["lat"].to_numpy(), pois["lon"].to_numpy())
    visit_days = visits.filter("has_valid_date")["visited_at"].dt.date().unique()
    if centre_position is None or visit_days.is_empty():
        return StepOutput(Weather.create_empty_frame())
    lat, lon = (round(degrees, 1) for degrees in centre_position)
    timezone = get_timezone()
    # The service applies one UTC offset to a whole response, so hours are requested in UTC and converted here.
    local_midnights = visit_days.cast(pl.Datetime("us")).dt.replace_time_zone(
        timezone, ambiguous="earliest", non_existent="null"
    )
    required_days = set(visit_days) | {
        day
        for shift in ("0h", "23h")
        for day in local_midnights.dt.offset_by(shift).dt.convert_time_zone("UTC").dt.date()
        if day
    }
    today = datetime.now(UTC).date()
    available_days = {day for day in required_days if day <= today - ARCHIVE_DELAY}
    retry_reason = (
        "Open-Meteo's archive has no weather for the most recent days yet."
        if any(day <= today for day in required_days - available_days)
        else None
    )

    service_directory = cache_directory / "open-meteo" / hashlib.sha256(url.encode()).hexdigest()[:16]
    path = service_directory / f"{lat}_{lon}.parquet"
    with FileLock(service_directory / "lock"), HttpClient(RETRY_POLICY) as http:
        client = OpenMeteoClient(http, url, service_directory)
        hourly_weather = _read_cached_hours(path)
        try:
            for first_day, last_day in _compute_request_ranges(
                available_days, set(hourly_weather["time"].dt.date().unique())
            ):
                hourly_weather = pl.concat([hourly_weather, client.fetch_hourly_weather(lat, lon, first_day, last_day)])
                with write_atomically(path) as temporary_path:
                    hourly_weather.write_parquet(temporary_path)
        except RateLimitError:
            retry_reason = "Open-Meteo's usage limit is reached, so some days have no weather yet."
        except (requests.RequestException, KeyError, pl.exceptions.PolarsError) as error:
            retry_reason = f"The Open-Meteo request failed ({type(error).__name__}), so some days have no weather yet."
    local_weather = (
        hourly_weather.sort("time")
        .with_columns(time=convert_to_local_time(pl.col("time"), timezone), is_hourly=True, sky=pl.lit(None, pl.String))
        .filter(pl.col("time").dt.date().is_in(visit_days.implode()) & pl.col("time").is_first_distinct())
    )
    return StepOutput(classify_sky(local_weather), retry_reason=retry_reason)


def _read_cached_hours(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, glob=False)
    except (FileNotFoundError, pl.exceptions.PolarsError):  # A corrupt cache is fetched again.
        return pl.DataFrame(schema=_CACHE_SCHEMA)


def _compute_request_ranges(required_days: set[date], cached_days: set[date]) -> Iterator[tuple[date, date]]:
    """Yield inclusive date ranges that cover the uncached days, including uncached gaps up to `DAYS_PER_CALL`."""
    missing_days = sorted(required_days - cached_days)
    first_day = None
    for day, next_day in zip(missing_days, [*missing_days[1:], None], strict=False):
        first_day = first_day or day
        if (
            next_day is None
            or (next_day - day).days > DAYS_PER_CALL
            or (next_day - first_day).days >= MAX_DAYS_PER_REQUEST
            or any(day + timedelta(days=offset_days) in cached_days for offset_days in range(1, (next_day - day).days))
        ):
            yield first_day, day
            first_day = None
