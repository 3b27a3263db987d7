import json
import subprocess
import sys

import pytest

from geoassets.clients.rate_limit import AdaptiveRateLimiter, RateLimiter, RateLimitError


def test_every_window_limits_the_total_weight(fake_clock):
    limiter, start = RateLimiter({10: 4, 100: 6}), fake_clock.now
    assert [limiter.acquire(weight) - start for weight in (3, 1, 2, 1)] == [0, 0, 10, 100]


def test_wait_above_max_wait_seconds_raises_and_logs_no_call(fake_clock):
    limiter = RateLimiter(
        {100: 5}, previous_calls=[(fake_clock.now - 100, 5), (fake_clock.now, 3)], max_wait_seconds=99
    )
    with pytest.raises(RateLimitError):
        limiter.acquire(3)
    assert limiter.get_remaining_weight() == 2
    assert not fake_clock.sleeps


def test_logged_calls_count_against_limit_with_one_second_margin(tmp_path, fake_clock):
    log_path = tmp_path / "calls.json"
    log_path.write_text(json.dumps([[fake_clock.now - 20, 1]]))
    reported_wait_seconds = []
    RateLimiter({60: 1}, log_path=log_path, on_wait=reported_wait_seconds.append).acquire()
    assert reported_wait_seconds == fake_clock.sleeps == [41]


def test_concurrent_processes_share_one_limit(tmp_path):
    script = """
import pathlib, sys
from geoassets.clients.rate_limit import RateLimiter, RateLimitError
limiter = RateLimiter({3600: 30}, log_path=pathlib.Path(sys.argv[1]), max_wait_seconds=0)
for _ in range(20):
    try:
        print(limiter.acquire())
    except RateLimitError:
        break
"""
    command = [sys.executable, "-c", script, tmp_path / "calls.json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert sum(len(process.communicate()[0].splitlines()) for process in processes) == 30


def test_adaptive_limiter_waits_only_after_a_refusal(fake_clock):
    limiter = AdaptiveRateLimiter()
    timestamps = [limiter.acquire() for _ in range(6)]
    assert not fake_clock.sleeps
    fake_clock.now += 1
    for sent_at in timestamps:
        limiter.record_failure(sent_at, retry_after_seconds=0)
    limiter.acquire()
    limiter.acquire()
    assert fake_clock.sleeps == pytest.approx([1, 0.1], abs=1e-6), "concurrent refusals cause one pause"


def test_adaptive_limiter_blocks_after_consecutive_refusals(fake_clock):
    limiter = AdaptiveRateLimiter()
    limiter.record_failure(limiter.acquire(), 0)
    limiter.record_success()
    for _ in range(5):
        limiter.record_failure(limiter.acquire(), 0)
    with pytest.raises(RateLimitError):
        limiter.acquire()
    assert fake_clock.sleeps == [1, 1, 2, 4, 8]
