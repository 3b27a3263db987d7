"""Wall-clock timings of steps."""

import time
from typing import NamedTuple, Self


class Timing(NamedTuple):
    """When a computation started, in seconds since the epoch, and how long it took."""

    started_at: float
    duration_seconds: float

    @classmethod
    def measure_since(cls, started_at: float) -> Self:
        """Return the timing of a computation that started at `started_at` and has just ended."""
        return cls(started_at, time.time() - started_at)
