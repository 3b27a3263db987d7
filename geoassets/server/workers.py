"""Process pools for slow requests. In threads, slow requests would hold Python's interpreter lock and block others."""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from fastapi import HTTPException

from geoassets.common.processes import exit_with_parent

_WORKER_NICE_INCREMENT = 10


class WorkerPool:
    """A pool of up to `process_count` processes, started on demand, with at most `max_queued` waiting requests."""

    def __init__(self, process_count: int, max_queued: int) -> None:
        self._process_count = process_count
        self._request_slots = asyncio.Semaphore(process_count + max_queued)
        self._pool = self._create_pool()

    def _create_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self._process_count, multiprocessing.get_context("spawn"), _initialize_worker)

    async def run_job[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)` from a worker. Raise a 503 error if the queue is full or the worker dies."""
        if self._request_slots.locked():
            raise _build_unavailable_error("The request queue is full.")
        async with self._request_slots:
            pool = self._pool
            try:
                return await asyncio.wrap_future(pool.submit(function, *arguments))
            except BrokenExecutor:
                if self._pool is pool:  # Otherwise another request has already replaced the broken pool.
                    self._pool = self._create_pool()
                raise _build_unavailable_error("A worker process terminated, possibly out of memory.") from None

    def close(self) -> None:
        """Cancel the queued requests and shut down the processes."""
        self._pool.shutdown(cancel_futures=True)


def _build_unavailable_error(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause} Try again in a moment.", {"Retry-After": "1"})


def _initialize_worker() -> None:
    """Lower the worker's priority, ignore Ctrl+C (the server handles it), and exit when the server exits."""
    os.nice(_WORKER_NICE_INCREMENT)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent()
