"""Decide which failed requests are retried, and after what delay."""

from collections.abc import Container
from dataclasses import dataclass

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry


class TransientError(requests.RequestException):
    """A response's body reports a failure that a retry may resolve."""


@dataclass(frozen=True)
class Backoff:
    """Exponential backoff: each delay is `multiplier` times the previous one, up to `max_seconds`."""

    initial_seconds: float
    max_seconds: float
    multiplier: float = 2

    def compute_delay(self, retry_index: int) -> float:
        """Return the seconds to wait before the retry with the zero-based `retry_index`."""
        return min(self.initial_seconds * self.multiplier**retry_index, self.max_seconds)


@dataclass(frozen=True)
class RetryPolicy:
    """The failures after which a request is sent again, at most `max_retries` times."""

    max_retries: int
    backoff: Backoff = Backoff(0.5, 120)
    statuses: Container[int] = (429, 500, 502, 503, 504)
    """The HTTP status codes that are retried."""
    max_retry_after_seconds: float = 120
    retry_network_errors: bool = True

    def is_retryable(self, error: requests.RequestException) -> bool:
        """Return whether a request that failed with `error` may be sent again."""
        if isinstance(error, requests.HTTPError):
            return error.response is not None and error.response.status_code in self.statuses
        if isinstance(error, requests.ConnectionError | requests.Timeout | requests.exceptions.ChunkedEncodingError):
            return self.retry_network_errors
        return isinstance(error, TransientError)

    def compute_delay(self, retry_index: int, retry_after_seconds: float) -> float:
        """Return the seconds to wait before a retry: the backoff, or the capped `Retry-After` if that is longer."""
        return max(self.backoff.compute_delay(retry_index), min(retry_after_seconds, self.max_retry_after_seconds))


NO_RETRIES = RetryPolicy(max_retries=0, statuses=())


def parse_retry_after(response: requests.Response | None) -> float:
    """Return the `Retry-After` header of `response` in seconds, or 0 if it is missing or invalid."""
    if response is None:
        return 0
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0
