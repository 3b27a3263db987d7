"""Call Flickr's API. Each URL contains the API key, so errors omit URLs and the messages of library exceptions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import requests
from urllib3.exceptions import LocationValueError

from geoassets.clients.http import HttpClient
from geoassets.clients.rate_limit import RateLimiter
from geoassets.clients.retries import Backoff, RetryPolicy, TransientError
from geoassets.common.errors import UserError

API_URL = "https://api.flickr.com/services/rest/"
API_KEY_ENV_VARIABLE = "FLICKR_API_KEY"
MAX_CALLS_PER_HOUR = 3600
MAX_RESULTS_PER_SEARCH = 4000
PAGE_SIZE = 250
"""The maximum page size of a search by area."""
SIZE_URL_FIELDS = ("url_z", "url_c", "url_l", "url_m", "url_o", "url_n", "url_s")
"""The fields of a search result that hold the URL of each picture size."""
_EXTRA_FIELDS = ",".join(
    ("date_upload", "date_taken", "geo", "tags", "media", "license", "owner_name", *SIZE_URL_FIELDS)
)
_TRANSIENT_ERROR_CODES = (0, 10, 105, 106, 201)
"""Flickr's codes for a service that is temporarily unavailable."""
_INVALID_KEY_CODE = 100
_PHOTO_NOT_FOUND_CODE = 1
"""The code of `flickr.photos.getInfo` for a photo that is deleted, or that the caller may not see."""
RETRY_POLICY = RetryPolicy(
    max_retries=5, backoff=Backoff(1, 60, multiplier=3), statuses=range(400, 600), max_retry_after_seconds=3600
)

Photo = dict[str, Any]


class SearchBounds(NamedTuple):
    """A search's bounding box in degrees, and its upload and capture time ranges in Unix seconds; all inclusive."""

    west: float
    south: float
    east: float
    north: float
    first_upload: int
    last_upload: int
    first_taken: int | None = None
    last_taken: int | None = None


class SearchPage(NamedTuple):
    """One page of search results, with the total numbers of results and pages."""

    photos: list[Photo]
    total_photo_count: int
    page_count: int


class _ApiError(UserError):
    def __init__(self, code: int, message: str) -> None:
        hint = f" Check {API_KEY_ENV_VARIABLE}." if code == _INVALID_KEY_CODE else ""
        super().__init__(f"Flickr rejected the request: {message}.{hint}")
        self.code = code


@dataclass
class FlickrClient:
    """The API at `url`. Clients with the same `cache_directory` share `MAX_CALLS_PER_HOUR`."""

    http: HttpClient
    url: str
    key: str
    cache_directory: Path
    on_wait: Callable[[float], None] | None
    """Called with the seconds of each wait for the rate limit. If None, `RateLimitError` is raised instead."""

    def search_photos(self, search: SearchBounds, page: int = 1, sort: str = "date-posted-asc") -> SearchPage:
        """Return the results of `search` on the one-based `page`, in the order `sort`."""
        date_taken_bounds = {"min_taken_date": search.first_taken, "max_taken_date": search.last_taken}
        query = {
            "method": "flickr.photos.search",
            "bbox": ",".join(f"{degrees:.6f}" for degrees in search[:4]),
            # By default, a `bbox` search returns only the last 12 hours of uploads, and only accuracy level 16.
            "min_upload_date": search.first_upload,
            "max_upload_date": search.last_upload,
            "accuracy": 1,
            **{
                name: datetime(1970, 1, 1) + timedelta(seconds=seconds)
                for name, seconds in date_taken_bounds.items()
                if seconds is not None
            },
            "has_geo": 1,
            "extras": _EXTRA_FIELDS,
            "sort": sort,
            "per_page": PAGE_SIZE,
            "page": page,
        }
        return self._call_api(query, _parse_page)

    def get_public_photo(self, photo_id: str) -> Photo | None:
        """Return a photo's licence, owner's name and position, with the field names of `search_photos` results.

        Return None unless the photo and its position are public.
        """
        try:
            return self._call_api({"method": "flickr.photos.getInfo", "photo_id": photo_id}, _parse_photo_info)
        except _ApiError as error:
            if error.code == _PHOTO_NOT_FOUND_CODE:
                return None
            raise

    def _call_api[T](self, query: dict[str, Any], parse: Callable[[Any], T]) -> T:
        """Return `parse` of the decoded response, after retrying any transient failure."""
        parameters = {name: str(value) for name, value in query.items()}
        parameters |= {"format": "json", "nojsoncallback": "1", "api_key": self.key}
        limiter = RateLimiter(
            {3600: MAX_CALLS_PER_HOUR},
            log_path=self.cache_directory / "flickr" / "calls.json",
            max_wait_seconds=math.inf if self.on_wait else 0,
            on_wait=self.on_wait,
        )
        try:
            return self.http.send(
                "GET",
                self.url,
                lambda response: self._parse_response(response, parse),
                params=parameters,
                limiter=limiter,
            )
        except TransientError as error:
            cause = str(error)
        except (requests.RequestException, LocationValueError) as error:
            response = getattr(error, "response", None)
            cause = type(error).__name__ if response is None else f"status {response.status_code}"
        # Raised outside the handlers, so that the error has no `__context__` that contains the API key.
        raise UserError(f"Flickr is unavailable ({cause}). Run the command again later to resume.")

    def _parse_response[T](self, response: requests.Response, parse: Callable[[Any], T]) -> T:
        """Return `parse` of a successful response's JSON. A malformed body counts as a transient failure."""
        try:
            response_body = response.json()
            if response_body["stat"] == "ok":
                return parse(response_body)
            code, message = int(response_body["code"]), str(response_body["message"]).replace(self.key, "the key")
        except (KeyError, TypeError, ValueError) as error:
            raise TransientError(type(error).__name__) from None
        if code in _TRANSIENT_ERROR_CODES:
            raise TransientError(message)
        raise _ApiError(code, message)


def _parse_page(response_body: Any) -> SearchPage:
    results = response_body["photos"]
    return SearchPage(results["photo"], int(results["total"] or 0), int(results["pages"] or 0))


def _parse_photo_info(response_body: Any) -> Photo | None:
    photo_info = response_body["photo"]
    if not int(photo_info["visibility"]["ispublic"]) or "location" not in photo_info:
        return None
    position = {name: photo_info["location"][name] for name in ("latitude", "longitude", "accuracy")}
    return {"license": photo_info["license"], "ownername": photo_info["owner"]["username"], **position}
