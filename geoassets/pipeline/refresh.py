"""Refreshing cities in parallel."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import partial

from geoassets.common.errors import UserError, format_error
from geoassets.common.parallelism import get_cpu_count, get_max_concurrent_cities
from geoassets.common.processes import exit_with_parent
from geoassets.pipeline.build import CityBuild
from geoassets.pipeline.staleness import CityState
from geoassets.pipeline.step import Step
from geoassets.pipeline.timing import Timing
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore

_MAX_BUILD_ATTEMPTS = 3
_MAX_CONCURRENT_STEPS = 2


@dataclass
class CityResult:
    """The outcome of one city's refresh: the names of its computed and reused steps, and its error, if any."""

    city: str
    computed_steps: list[str] = field(default_factory=list)
    reused_steps: list[str] = field(default_factory=list)
    error: str | None = None
    has_run: bool = True
    """False if the city was found up to date, with no recorded failure."""
    timings: dict[str, Timing] = field(default_factory=dict)
    """The timing of each step in `computed_steps`, by name."""


def refresh_cities(
    data_directory: DataDirectory, cities: list[str], steps: Sequence[Step], accept_removal: bool = False
) -> Iterator[CityResult]:
    """Yield each city's result as it completes, without publishing. See `CityBuild` for `accept_removal`."""
    stale_cities = []
    for city in cities:
        if _is_fresh(CityStore(data_directory, city), steps):
            yield CityResult(city, reused_steps=[step.name for step in steps], has_run=False)
        else:
            stale_cities.append(city)
    worker_count = min(len(stale_cities), get_max_concurrent_cities()) if len(stale_cities) > 1 else 1
    refresh_one = partial(refresh_city, data_directory, steps=steps, accept_removal=accept_removal)
    if worker_count > 1:
        yield from _refresh_in_parallel(refresh_one, stale_cities, worker_count)
    else:
        yield from map(refresh_one, stale_cities)


def refresh_city(
    data_directory: DataDirectory, city: str, steps: Sequence[Step], accept_removal: bool = False
) -> CityResult:
    """Build the stale assets of `city` and return the result. Retry if its files change during the build."""
    store = CityStore(data_directory, city)
    timings: dict[str, Timing] = {}
    for _ in range(_MAX_BUILD_ATTEMPTS):
        build = CityBuild(store, steps, accept_removal)
        error = None
        try:
            with store.create_lock():
                build.compute_stale_steps(min(_MAX_CONCURRENT_STEPS, get_cpu_count()))
                if not build.commit_unless_stale():
                    break
        except Exception as failure:
            error = format_error(failure)
            if not build.have_files_changed():
                break
        finally:
            timings |= build.timings
    else:
        error = error or "The input files kept changing while they were read. Refresh again when they are complete."
    reused = [] if error else [step.name for step in steps if step.name not in timings]
    return CityResult(city, [step.name for step in steps if step.name in timings], reused, error, timings=timings)


def _is_fresh(store: CityStore, steps: Sequence[Step]) -> bool:
    try:
        state = CityState(store, steps)
        if state.needs_run() or store.read_attempt():
            return False
        store.write_hash_caches(state.files)
    except (UserError, OSError):
        return False  # `refresh_city` reports the error.
    return True


def _refresh_in_parallel(
    refresh_one: Callable[[str], CityResult], cities: list[str], worker_count: int
) -> Iterator[CityResult]:
    interrupted_cities = []
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), initializer=exit_with_parent)
    try:
        futures = {pool.submit(refresh_one, city): city for city in cities}
        for future in as_completed(futures):
            try:
                yield future.result()
            except BrokenProcessPool:
                interrupted_cities.append(futures[future])
    finally:
        pool.shutdown(cancel_futures=True)
    if len(cities) == 1 and interrupted_cities:
        yield CityResult(interrupted_cities[0], error="The worker process was killed, possibly out of memory.")
    else:  # One dead worker breaks the whole pool, so retry each city in a separate process.
        for city in interrupted_cities:
            yield from _refresh_in_parallel(refresh_one, [city], 1)
