import pytest
import requests

from geoassets.clients.http import HttpClient
from geoassets.clients.rate_limit import RateLimiter
from geoassets.clients.retries import RetryPolicy


@pytest.mark.parametrize(
    ("retry_after", "expected_sleeps"),
    [("0", [0.5, 1, 2]), ("1", [1, 1, 2]), ("9999", [120] * 3), ("invalid", [0.5, 1, 2])],
)
def test_retry_waits_for_the_longer_of_backoff_and_retry_after(server, fake_clock, retry_after, expected_sleeps):
    server.get_response = lambda *_: (503, "", ("Retry-After", retry_after))
    limiter = RateLimiter({3600: 10})
    with HttpClient(RetryPolicy(max_retries=3)) as http, pytest.raises(requests.HTTPError):
        http.get(server.url, limiter=limiter)
    assert fake_clock.sleeps == expected_sleeps
    assert (len(server.requests), limiter.get_remaining_weight()) == (4, 6), "each attempt counts against the limit"


def test_non_retryable_status_is_returned_without_retry(server):
    server.get_response = lambda *_: (404, "")
    with HttpClient(RetryPolicy(max_retries=3)) as http:
        assert http.get(server.url).status_code == 404
    assert len(server.requests) == 1
