"""Download of a limited number of photos per place."""

import io
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import requests
import urllib3
from PIL import Image, UnidentifiedImageError

from geoassets.clients.http import HttpClient
from geoassets.clients.rate_limit import AdaptiveRateLimiter, RateLimiter, RateLimitError
from geoassets.clients.retries import Backoff, RetryPolicy
from geoassets.common.files import write_atomically
from geoassets.common.parallelism import map_in_threads
from geoassets.inputs.file_groups import get_download_path
from geoassets.inputs.formats.images import InvalidPictureError, open_picture
from geoassets.inputs.tables.excluded_users import NO_EXCLUSIONS, ExcludedUserFilter
from geoassets.pictures.placeholders import is_placeholder, is_placeholder_url
from geoassets.pictures.selection import order_photos_round_robin

MAX_DOWNLOAD_BYTES = 25 << 20
_DOWNLOAD_TIMEOUT_SECONDS = 120
_MAX_CONNECTIONS = 6
_MAX_URL_ATTEMPTS_PER_PICTURE = 10
_OVERLOAD_STATUSES = 429, 502, 503, 504
_RETRY_POLICY = RetryPolicy(
    max_retries=5,
    statuses=_OVERLOAD_STATUSES,
    retry_network_errors=False,
    # The host's limiter does the waiting, so that a pause applies to all threads.
    backoff=Backoff(0, 0),
    max_retry_after_seconds=0,
)
DEFERRED_OUTCOME = "left for later"
_TOO_LARGE_OUTCOME = "too large"
_OUTCOME_BY_ERROR_TYPE: dict[type[Exception], str] = {
    RateLimitError: DEFERRED_OUTCOME,
    **dict.fromkeys((TimeoutError, requests.Timeout, urllib3.exceptions.TimeoutError), "timed out"),
    requests.TooManyRedirects: "redirected too often",
    requests.exceptions.SSLError: "failed TLS",
    requests.ConnectionError: "unreachable",
    ValueError: "invalid URL",
    **dict.fromkeys((requests.RequestException, urllib3.exceptions.HTTPError), "interrupted"),
}
"""The outcome of a request that raises an error. The first matching type applies."""
_OUTCOME_BY_DECODING_ERROR_TYPE: dict[type, str] = {
    UnidentifiedImageError: "no picture",
    Image.DecompressionBombError: _TOO_LARGE_OUTCOME,
}
_OUTCOME_BY_STATUS = {404: "dead", 410: "dead", **dict.fromkeys(_OVERLOAD_STATUSES, DEFERRED_OUTCOME)}


def download_pictures(
    city_directory: Path,
    photos: pl.LazyFrame,
    photo_pois: pl.LazyFrame,
    max_per_place: int,
    on_url_processed: Callable[[], None],
    excluded_users: ExcludedUserFilter = NO_EXCLUSIONS,
) -> Counter[str]:
    """Download up to `max_per_place` pictures per place to `downloads/`, and return the URL count per outcome.

    Existing files are kept, and count towards the limit. `on_url_processed` is called after each URL.
    """
    photos_by_poi = order_photos_round_robin(photos, photo_pois, pl.col("url").is_not_null())
    limiters_by_host: dict[str | None, RateLimiter] = {}

    def download_place_pictures(place_photos: pl.DataFrame) -> Counter[str]:
        outcome_counts: Counter[str] = Counter()
        allowed_photos = place_photos.filter(~excluded_users.contains(place_photos["user_id"]))
        candidates = allowed_photos.unique("url", keep="first", maintain_order=True).select("url", "user_id")
        with HttpClient(_RETRY_POLICY) as http:
            for url, user_id in candidates.head(max_per_place * _MAX_URL_ATTEMPTS_PER_PICTURE).iter_rows():
                target_path = city_directory / get_download_path(url)
                if target_path.exists() and not is_placeholder(target_path, url, user_id):
                    outcome = "already there"
                else:
                    outcome = _download_picture(http, url, user_id, target_path, limiters_by_host)
                outcome_counts[outcome] += 1
                on_url_processed()
                # A deferred picture counts towards `max_per_place`, so that no substitute is downloaded for it.
                if (
                    outcome_counts["downloaded"] + outcome_counts["already there"] + outcome_counts[DEFERRED_OUTCOME]
                    == max_per_place
                ):
                    break
        return outcome_counts

    return sum(map_in_threads(download_place_pictures, photos_by_poi.values(), _MAX_CONNECTIONS), Counter())


def _download_picture(
    http: HttpClient, url: str, user_id: str, target_path: Path, limiters_by_host: dict[str | None, RateLimiter]
) -> str:
    """Download `url` to `target_path` if it is a valid picture, and return the outcome's label."""
    try:
        if (parsed_url := urlsplit(url)).scheme not in ("http", "https"):
            return "not http or https"
        limiter = limiters_by_host.setdefault(parsed_url.hostname, AdaptiveRateLimiter())
        with http.get(url, limiter=limiter, stream=True) as response:
            response.raise_for_status()
            response_body = _read_limited_body(response)
    except requests.HTTPError as error:
        assert error.response is not None
        status = error.response.status_code
        return _OUTCOME_BY_STATUS.get(status, f"answered with HTTP {status}")
    except tuple(_OUTCOME_BY_ERROR_TYPE) as error:
        return next(outcome for error_type, outcome in _OUTCOME_BY_ERROR_TYPE.items() if isinstance(error, error_type))
    if response_body.tell() > MAX_DOWNLOAD_BYTES:
        return _TOO_LARGE_OUTCOME
    try:
        if is_placeholder_url(response.url) or is_placeholder(response_body, url, user_id):
            return "unavailable on Flickr"
        with open_picture(response_body) as picture:
            picture.draft("L", (1, 1))
            picture.load()
    except InvalidPictureError as error:
        return _OUTCOME_BY_DECODING_ERROR_TYPE.get(type(error.__context__), "damaged")
    with write_atomically(target_path) as temporary_path:
        temporary_path.write_bytes(response_body.getvalue())
    return "downloaded"


def _read_limited_body(response: requests.Response) -> io.BytesIO:
    """Read `response` until it ends or exceeds `MAX_DOWNLOAD_BYTES`. Raise `TimeoutError` if that takes too long."""
    response_body = io.BytesIO()
    deadline = time.monotonic() + _DOWNLOAD_TIMEOUT_SECONDS
    # Unlike `iter_content`, `read1` does not wait for a full chunk, so a slow server cannot overrun the deadline.
    while response_body.tell() <= MAX_DOWNLOAD_BYTES and (chunk := response.raw.read1(1 << 16, decode_content=True)):
        if time.monotonic() > deadline:
            raise TimeoutError
        response_body.write(chunk)
    return response_body
