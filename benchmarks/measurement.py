"""Shared helpers that measure duration and peak memory, and print Markdown tables."""

import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median duration in seconds of `repeat_count` calls of `function`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def get_peak_megabytes() -> float:
    """Return the peak resident memory of this process in megabytes (Linux only).

    Unlike `getrusage`, `VmHWM` does not inherit the parent's peak.
    """
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def run_in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Return `function(*arguments)`, computed in a newly spawned process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_command(*arguments: object) -> tuple[float, float]:
    """Run a geoassets command; return its duration in seconds and the peak megabytes of its process tree."""
    start_time, peak_bytes = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([sys.executable, "-m", "geoassets", *map(str, arguments)], stdout=log, stderr=log)
        while True:
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes,
                    sum(tree_process.memory_info().rss for tree_process in (process, *process.children(True))),
                )
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                if process.wait(0.02):
                    log.seek(0)
                    raise RuntimeError(log.read().decode())
                return time.perf_counter() - start_time, peak_bytes / 2**20


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield the path of a temporary directory that is deleted on exit."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def create_city_directory(data_directory: Path, name: str) -> Path:
    """Create and return the input directory of city `name` in `data_directory`."""
    (directory := data_directory / "cities" / name).mkdir(parents=True)
    return directory


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows` as a Markdown table."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(_format_cell, row)) + " |", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
