"""Fetch hourly weather from Open-Meteo's historical API."""

from datetime import date, timedelta
from pathlib import Path

import polars as pl

from geoassets.clients.http import HttpClient
from geoassets.clients.rate_limit import RateLimiter
from geoassets.clients.retries import RetryPolicy

RETRY_POLICY = RetryPolicy(max_retries=3)
ARCHIVE_DELAY = timedelta(days=6)
MAX_DAYS_PER_REQUEST = 366
# The free service's maximum call count by window length in seconds. A request counts as one call per `DAYS_PER_CALL`
# days of `_VARIABLES_PER_CALL` variables, and as at least one call.
_LIMITS = {60: 600, 3600: 5000, 86_400: 10_000}
DAYS_PER_CALL, _VARIABLES_PER_CALL = 14, 10
_MAX_WAIT_SECONDS = 65
_API_VARIABLE_BY_COLUMN = {
    "temperature_c": "temperature_2m",
    "precipitation_mm": "precipitation",
    "snowfall_cm": "snowfall",
    "cloud_cover_pct": "cloud_cover",
    "weather_code": "weather_code",
}


class OpenMeteoClient:
    """The API at `url`. Clients with the same `cache_directory` share its rate limits."""

    def __init__(self, http: HttpClient, url: str, cache_directory: Path) -> None:
        self._http, self._url = http, url
        self._limiter = RateLimiter(
            _LIMITS, log_path=cache_directory / "calls.json", max_wait_seconds=_MAX_WAIT_SECONDS
        )

    def fetch_hourly_weather(self, lat: float, lon: float, first_day: date, last_day: date) -> pl.DataFrame:
        """Return a row per hour from `first_day` through `last_day`, with its `time` in UTC and the measurements.

        Raises `RateLimitError` if the hourly or daily limit is reached.
        """
        query = {"latitude": lat, "longitude": lon, "start_date": first_day, "end_date": last_day, "timezone": "GMT"}
        day_count = (last_day - first_day).days + 1
        response = self._http.get(
            self._url,
            params={name: str(value) for name, value in query.items()}
            | {"hourly": ",".join(_API_VARIABLE_BY_COLUMN.values())},
            limiter=self._limiter,
            weight=max(1, day_count / DAYS_PER_CALL * len(_API_VARIABLE_BY_COLUMN) / _VARIABLES_PER_CALL),
        )
        response.raise_for_status()
        response_body = response.json()
        hourly = response_body["hourly"]
        times = pl.Series(hourly["time"], dtype=pl.String).str.to_datetime("%Y-%m-%dT%H:%M", time_unit="us")
        return pl.DataFrame(
            {"time": times - timedelta(seconds=response_body["utc_offset_seconds"])}
            | {
                name: pl.Series(hourly.get(variable, [None] * len(times)), dtype=pl.Float64, strict=False)
                for name, variable in _API_VARIABLE_BY_COLUMN.items()
            }
        )
