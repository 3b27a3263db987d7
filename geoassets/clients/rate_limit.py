"""Limit the rate of calls to a service, across threads or across processes."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, override

from filelock import FileLock

from geoassets.clients.retries import Backoff
from geoassets.common.files import read_json, write_text_atomically

type Call = tuple[float, float]
"""A call's timestamp in seconds, and its weight."""

_WINDOW_MARGIN_SECONDS = 1
"""Added to each window of a limiter with a `log_path`, because a service counts a call slightly after it is sent."""
_PAUSE_BACKOFF = Backoff(1, 120)
_INTERVAL_BACKOFF = Backoff(0.1, 2)
_MAX_CONSECUTIVE_PAUSES = 4


class RateLimitError(Exception):
    """A call would have to wait longer than the limiter's `max_wait_seconds`."""


class RateLimiter:
    """A sliding-window limit on the total weight of calls."""

    def __init__(
        self,
        limits: Mapping[Any, float],
        *,
        log_path: Path | None = None,
        previous_calls: Iterable[Call] = (),
        max_wait_seconds: float = math.inf,
        on_wait: Callable[[float], None] | None = None,
    ) -> None:
        """Allow the weight `limits[seconds]` within any window of that many seconds.

        With `log_path`, the calls are logged in that JSON file, and all processes that use it share the limits.
        Otherwise they are logged in memory, after `previous_calls`. `on_wait` receives the seconds of each wait.
        """
        self._limits, self._log_path, self._calls = limits, log_path, sorted(previous_calls)
        self._max_wait_seconds, self._on_wait = max_wait_seconds, on_wait
        self._margin_seconds = _WINDOW_MARGIN_SECONDS if log_path else 0
        self._lock: AbstractContextManager[Any] = (
            FileLock(log_path.with_suffix(".lock")) if log_path else threading.Lock()
        )

    def acquire(self, weight: float = 1) -> float:
        """Wait until a call of `weight` is allowed, log it, and return its timestamp.

        Raises `RateLimitError` if a wait would exceed `max_wait_seconds`.
        """
        while True:
            with self._lock:
                now = self._get_time()
                calls = self._load_calls(now)
                wait_seconds = self._compute_wait(calls, weight, now)
                if wait_seconds <= 0:
                    self._save_calls([*calls, (now, weight)])
                    return now
            if wait_seconds > self._max_wait_seconds:
                raise RateLimitError(f"The rate limit allows the next call in {wait_seconds:.0f} s.")
            if self._on_wait:
                self._on_wait(wait_seconds)
            time.sleep(wait_seconds)

    def get_remaining_weight(self) -> float:
        """Return the weight that all windows still allow now; it is negative if a limit has been exceeded."""
        with self._lock:
            now = self._get_time()
            calls = self._load_calls(now)
        remaining_weight = math.inf
        for window_seconds, limit in self._limits.items():
            window_start = now - window_seconds - self._margin_seconds
            used_weight = sum(weight for timestamp, weight in calls if timestamp > window_start)
            remaining_weight = min(remaining_weight, limit - used_weight)
        return remaining_weight

    def record_success(self) -> None:
        """Record that the server accepted a call. Only `AdaptiveRateLimiter` uses this."""

    def record_failure(self, sent_at: float, retry_after_seconds: float) -> None:
        """Record a retryable failure of the call with the timestamp `sent_at`. Only `AdaptiveRateLimiter` uses this."""

    def _get_time(self) -> float:
        return time.time()

    def _load_calls(self, now: float) -> list[Call]:
        """Return the calls within the longest window, oldest first."""
        calls = (read_json(self._log_path) or []) if self._log_path else self._calls
        window_start = now - max(self._limits, default=0) - self._margin_seconds
        return [call for call in calls if call[0] > window_start]

    def _save_calls(self, calls: list[Call]) -> None:
        if self._log_path:
            write_text_atomically(self._log_path, json.dumps(calls))
        else:
            self._calls = calls

    def _compute_wait(self, calls: list[Call], weight: float, now: float) -> float:
        """Return the seconds until enough of `calls` have left each window for a call of `weight` to fit."""
        wait_seconds = 0.0
        for window_seconds, limit in self._limits.items():
            total_weight = weight
            for timestamp, call_weight in reversed(calls):
                total_weight += call_weight
                if total_weight > limit:
                    wait_seconds = max(wait_seconds, timestamp + window_seconds + self._margin_seconds - now)
                    break
        return wait_seconds


class AdaptiveRateLimiter(RateLimiter):
    """A limiter for a host with unknown limits, which imposes none until a call fails with a retryable error.

    Each such failure pauses all threads and lengthens the interval between later calls. After more than
    `_MAX_CONSECUTIVE_PAUSES`, or a `Retry-After` above `_PAUSE_BACKOFF.max_seconds`, `acquire` always raises
    `RateLimitError`.
    """

    def __init__(self) -> None:
        super().__init__({})
        self._paused_at = self._paused_until = -math.inf
        self._pause_count = self._consecutive_pause_count = 0
        self._is_blocked = False

    @override
    def record_success(self) -> None:
        with self._lock:
            self._consecutive_pause_count = 0

    @override
    def record_failure(self, sent_at: float, retry_after_seconds: float) -> None:
        with self._lock:
            if sent_at < self._paused_at:
                return  # The call was in flight when the last pause began.
            pause_seconds = max(retry_after_seconds, _PAUSE_BACKOFF.compute_delay(self._consecutive_pause_count))
            self._limits = {_INTERVAL_BACKOFF.compute_delay(self._pause_count): 1}
            if max(self._limits) < _INTERVAL_BACKOFF.max_seconds:
                self._pause_count += 1
            self._consecutive_pause_count += 1
            if self._consecutive_pause_count > _MAX_CONSECUTIVE_PAUSES or pause_seconds > _PAUSE_BACKOFF.max_seconds:
                self._is_blocked = True
            self._paused_at = self._get_time()
            self._paused_until = self._paused_at + pause_seconds

    @override
    def _get_time(self) -> float:
        return time.monotonic()

    @override
    def _compute_wait(self, calls: list[Call], weight: float, now: float) -> float:
        if self._is_blocked:
            raise RateLimitError("The host keeps rejecting requests, or its Retry-After is too long.")
        return max(self._paused_until - now, super()._compute_wait(calls, weight, now))
