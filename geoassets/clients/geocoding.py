"""Geocode with Nominatim or another service. geopy builds the requests and parses the responses."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import requests
from geopy import geocoders
from geopy.adapters import AdapterHTTPError, BaseSyncAdapter
from geopy.exc import ConfigurationError, GeocoderParseError, GeocoderTimedOut, GeocoderUnavailable

from geoassets.clients.http import USER_AGENT, HttpClient
from geoassets.clients.rate_limit import RateLimiter
from geoassets.clients.retries import Backoff, RetryPolicy
from geoassets.common.errors import UserError, format_suggestions
from geoassets.config.inputs import GeocoderSettings

_PUBLIC_NOMINATIM_DOMAIN = "nominatim.openstreetmap.org"
_INTERVAL_SAFETY_FACTOR = 1.1
"""Multiplies the request interval, to allow for varying network latency."""
_TIMEOUT_SECONDS = 20


def get_request_interval(settings: GeocoderSettings) -> float:
    """Return the minimum seconds between two requests to the service of `settings`.

    Nominatim's policy allows a scheduled script four requests a minute, and `geoassets refresh` may be scheduled.
    """
    domain = (settings.domain or _PUBLIC_NOMINATIM_DOMAIN).lower().rstrip("/")
    if str(settings.service).lower() == "nominatim" and domain == _PUBLIC_NOMINATIM_DOMAIN:
        return max(15, settings.delay_seconds)
    return settings.delay_seconds if settings.domain else max(1, settings.delay_seconds)


def geocode_queries(
    settings: GeocoderSettings, queries: Sequence[str], last_request_at: float
) -> Iterator[tuple[str, tuple[float, float] | None]]:
    """Yield each distinct query with its `(lat, lon)`, or None if it has no match. A failure raises `GeopyError`.

    `last_request_at` is the Unix time of the last request that any process has sent to the service.
    """
    if not queries:
        return
    logging.getLogger("geopy").setLevel(logging.ERROR)  # Its debug messages contain the URL, with any API key.
    interval_seconds = _INTERVAL_SAFETY_FACTOR * get_request_interval(settings)
    limiter = RateLimiter({interval_seconds: 1}, previous_calls=[(last_request_at, 1)])
    backoff = Backoff(initial_seconds=2 * interval_seconds, max_seconds=2 * interval_seconds)
    with HttpClient(RetryPolicy(max_retries=2, backoff=backoff)) as http:
        geocoder = _create_geocoder(settings, _GeopyAdapter(http, limiter))
        for query in dict.fromkeys(queries):
            location = geocoder.geocode(query)
            yield query, location and (location.latitude, location.longitude)


class _GeopyAdapter(BaseSyncAdapter):
    """Sends geopy's requests through an `HttpClient`. Its errors omit the URL, which may contain an API key."""

    def __init__(self, http: HttpClient, limiter: RateLimiter) -> None:
        self._http, self._limiter = http, limiter

    def get_text(self, url: str, *, timeout: float, headers: Mapping[str, str]) -> str:
        """Return the body of the response to a GET request."""
        return self._get_response(url, timeout, headers).text

    def get_json(self, url: str, *, timeout: float, headers: Mapping[str, str]) -> Any:
        """Return the decoded JSON body of the response to a GET request."""
        try:
            return self._get_response(url, timeout, headers).json()
        except requests.JSONDecodeError:
            raise GeocoderParseError("The response is not valid JSON.") from None

    def _get_response(self, url: str, timeout: float, headers: Mapping[str, str]) -> requests.Response:
        try:
            response = self._http.get(url, limiter=self._limiter, timeout=timeout, headers=headers)
            response.raise_for_status()
        except requests.Timeout:
            raise GeocoderTimedOut(f"No response within {timeout} s.") from None
        except requests.RequestException as error:
            if error.response is None:
                raise GeocoderUnavailable(type(error).__name__) from None
            raise AdapterHTTPError(
                f"HTTP status {error.response.status_code}",
                status_code=error.response.status_code,
                headers=error.response.headers,
                text=error.response.text,
            ) from None
        return response


def _create_geocoder(settings: GeocoderSettings, adapter: _GeopyAdapter) -> Any:
    service = str(settings.service).lower()
    if service not in geocoders.SERVICE_TO_GEOCODER:
        raise UserError(
            f"city.toml: geopy has no geocoder {service!r}.{format_suggestions(service, geocoders.SERVICE_TO_GEOCODER)}"
        )
    options = {"domain": settings.domain, "api_key": os.environ.get(settings.api_key_variable or "")}
    try:
        return geocoders.get_geocoder_for_service(service)(
            user_agent=USER_AGENT,
            scheme=settings.scheme,
            timeout=_TIMEOUT_SECONDS,
            adapter_factory=lambda **_: adapter,
            **{name: value for name, value in options.items() if value},
        )
    except (TypeError, ConfigurationError) as error:
        raise UserError(f"city.toml: cannot initialize the geocoder {service} ({error}). Check [geocoder].") from None
