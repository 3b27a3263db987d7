"""Send HTTP requests with rate limits and retries, and keep credentials out of urllib3's log."""

import logging
import re
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Self

import requests

from geoassets.clients.rate_limit import RateLimiter
from geoassets.clients.retries import NO_RETRIES, RetryPolicy, parse_retry_after
from geoassets.common.urls import redact_urls

USER_AGENT = f"geoassets/{version('geoassets')}"
TIMEOUT_SECONDS = 30


def _redact_log_record(record: logging.LogRecord) -> bool:
    message_without_paths = re.sub(r"(?<=[\s'])/[^\s']*", "/", record.getMessage())
    record.msg, record.args = redact_urls(message_without_paths), None
    return True


# urllib3 logs the path and query of each request that it sends, retries or redirects.
for _logger_name in ("urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "urllib3.util.retry"):
    logging.getLogger(_logger_name).addFilter(_redact_log_record)


class HttpClient:
    """A connection pool with a retry policy. Use it as a context manager, in one thread."""

    def __init__(self, retry_policy: RetryPolicy = NO_RETRIES) -> None:
        self._retry_policy = retry_policy
        self._session = requests.Session()
        self._session.headers["User-Agent"] = USER_AGENT

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def get(self, url: str, **options: Any) -> requests.Response:
        """Send a GET request with the `options` of `send`, and return the response."""
        return self.send("GET", url, lambda response: response, **options)

    def send[T](
        self,
        method: str,
        url: str,
        parse: Callable[[requests.Response], T],
        *,
        limiter: RateLimiter | None = None,
        weight: float = 1,
        timeout: float | tuple[float, float] = TIMEOUT_SECONDS,
        **options: Any,
    ) -> T:
        """Send a request with the `options` of `requests.request`, and return `parse(response)`.

        Each attempt counts as `weight` against `limiter`, which may raise `RateLimitError`. A status that the policy
        retries is an `HTTPError`; any other status reaches `parse`, which may raise `TransientError` for a retry.
        The last attempt's error is raised, and its message may contain the credentials in `url`.
        """
        policy, limiter, retry_index = self._retry_policy, limiter or RateLimiter({}), 0
        while True:
            sent_at = limiter.acquire(weight)
            try:
                response = self._session.request(method, url, timeout=timeout, **options)
                if response.status_code in policy.statuses:
                    response.close()
                    response.raise_for_status()
                limiter.record_success()
                return parse(response)
            except requests.RequestException as error:
                if not policy.is_retryable(error):
                    raise
                retry_after_seconds = parse_retry_after(error.response)
                limiter.record_failure(sent_at, retry_after_seconds)
                if retry_index == policy.max_retries:
                    raise
            time.sleep(policy.compute_delay(retry_index, retry_after_seconds))
            retry_index += 1
