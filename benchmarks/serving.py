"""Load tests of `geoassets serve` over loopback, with the client on the same cores, and timings of a large report."""

import asyncio
import gzip
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

import geoassets
from benchmarks.check_in_city import write_check_in_city
from benchmarks.measurement import (
    create_city_directory,
    create_temporary_directory,
    measure_command,
    measure_seconds,
    print_table,
)

_CITY, _LOAD_SECONDS, _REQUESTS_PER_SECOND = "petaling-jaya", 10, 200
_LONG_PLAN_BODY = json.dumps({"start": [3.12, 101.62], "days": 14, "first_day": "2027-05-14"})


@contextmanager
def _run_server(data_directory: Path) -> Iterator[int]:
    """Run `geoassets serve` on a free port, and yield that port."""
    process = subprocess.Popen(
        [sys.executable, "-u", "-m", "geoassets", "serve", "--port=0", "--data", data_directory], stdout=subprocess.PIPE
    )
    try:
        yield int(re.search(rb":(\d+)/", process.stdout.readline())[1])
    finally:
        process.terminate()
        process.wait()


class _Client:
    """A raw keep-alive HTTP client, because a client library would use as much CPU as the server."""

    def __init__(self, port: int, queries: list[str]) -> None:
        self.port = port
        self.queries = cycle(queries)
        self.idle_connections = []
        self.latencies = []
        self.failure_count = 0

    async def send_request(self, path: str, body: str = "") -> None:
        reader, writer = (
            self.idle_connections.pop()
            if self.idle_connections
            else await asyncio.open_connection("127.0.0.1", self.port)
        )
        headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(f"{'POST' if body else 'GET'} /cities/{_CITY}/{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        response_headers = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", response_headers)[1]))
        if not response_headers.startswith(b"HTTP/1.1 200"):
            self.failure_count += 1
        self.idle_connections.append((reader, writer))

    async def request_recommendations(self, scheduled_time: float) -> None:
        await self.send_request(f"recommendations?{next(self.queries)}")
        self.latencies.append(time.perf_counter() - scheduled_time)

    async def send_at_fixed_rate(self, should_stop: Callable[[], bool]) -> None:
        """Send an open-loop load: latency counts from the scheduled time, even if earlier requests are pending."""
        scheduled_time = time.perf_counter()
        async with asyncio.TaskGroup() as requests:
            while not should_stop():
                requests.create_task(self.request_recommendations(scheduled_time))
                await asyncio.sleep((scheduled_time := scheduled_time + 1 / _REQUESTS_PER_SECOND) - time.perf_counter())

    async def send_sequentially(self, should_stop: Callable[[], bool], body: str = "") -> None:
        while not should_stop():
            await (self.send_request("plans", body) if body else self.request_recommendations(time.perf_counter()))


def _create_timeout_check(timeout_seconds: float) -> Callable[[], bool]:
    deadline = time.perf_counter() + timeout_seconds
    return lambda: time.perf_counter() > deadline


def measure_recommendations(real_data_directory: Path) -> None:
    """Print the throughput and latency of recommendation requests under four loads."""
    with create_temporary_directory() as data_directory:
        city_directory = shutil.copytree(
            real_data_directory / "cities" / _CITY, data_directory / "cities" / _CITY, copy_function=shutil.copyfile
        )
        measure_command("refresh", "--data", data_directory)
        visits = geoassets.open(data_directory).city(_CITY).table("visits").sample(3000, seed=0)
        # Users are sampled by visit count, so long histories are common. A third are cold-start users with two POIs.
        query_strings = [
            f"user_id={user_id}" if row_index % 3 else f"visited={poi_id}&visited={visits['poi_id'][row_index - 1]}"
            for row_index, (user_id, poi_id) in enumerate(visits.select("user_id", "poi_id").iter_rows())
        ]

        async def run_max_load(client: _Client) -> None:
            await asyncio.gather(*[client.send_sequentially(_create_timeout_check(_LOAD_SECONDS)) for _ in range(4)])

        async def run_with_long_plans(client: _Client) -> None:
            await asyncio.gather(
                client.send_at_fixed_rate(_create_timeout_check(_LOAD_SECONDS)),
                client.send_sequentially(_create_timeout_check(_LOAD_SECONDS), _LONG_PLAN_BODY),
            )

        async def run_during_refresh(client: _Client) -> None:
            with gzip.open(city_directory / "visits.csv.gz", "at") as file:
                file.write("newcomer,119,2018-01-01T12:00:00+08:00\n")
            refresh_task = asyncio.create_task(asyncio.to_thread(measure_command, "refresh", "--data", data_directory))
            await client.send_at_fixed_rate(refresh_task.done)
            await refresh_task
            await client.send_request("recommendations?user_id=newcomer")

        load_runners: dict[str, Callable[[_Client], Coroutine[Any, Any, None]]] = {
            "four clients, each asking again at once": run_max_load,
            f"{_REQUESTS_PER_SECOND} a second": lambda client: client.send_at_fixed_rate(
                _create_timeout_check(_LOAD_SECONDS)
            ),
            "the same, beside one 14-day plan after another": run_with_long_plans,
            "the same, through a refresh that retrains everything": run_during_refresh,
        }
        rows = []
        with _run_server(data_directory) as port:
            for body in ("", _LONG_PLAN_BODY):
                asyncio.run(_Client(port, query_strings).send_sequentially(_create_timeout_check(3), body))
            for name, run_load in load_runners.items():
                client = _Client(port, query_strings)
                duration = measure_seconds(lambda run_load=run_load, client=client: asyncio.run(run_load(client)))
                quantiles = 1e3 * np.quantile(client.latencies, [0.5, 0.95, 1])
                rows.append(
                    (name, len(client.latencies), len(client.latencies) / duration, *quantiles, client.failure_count)
                )
    print_table(["load", "requests", "a second", "median, ms", "95%, ms", "longest, ms", "failed"], rows)


def measure_large_page(_: Path) -> None:
    """Print the size of a large city's report, and the seconds to write, open, search and pan it."""
    from playwright.sync_api import sync_playwright

    with create_temporary_directory() as data_directory, sync_playwright() as playwright:
        write_check_in_city(create_city_directory(data_directory, "large"), 45_000, 1_000_000)
        measure_command("refresh", "--data", data_directory)
        report_seconds, _ = measure_command("report", "large", "--data", data_directory)
        report_path, page = (
            data_directory / "reports/large.html",
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
        )

        def measure_until_rendered(action: Callable[[], object]) -> float:
            return measure_seconds(
                lambda: (action(), page.wait_for_function("cityMap.loaded() && !cityMap.isMoving()"))
            )

        interaction_seconds = [
            measure_until_rendered(lambda: page.goto(report_path.as_uri())),
            measure_seconds(lambda: page.fill("#search", "12")),
            measure_until_rendered(lambda: page.keyboard.press("Enter")),
        ]
        place_count_and_megabytes = page.evaluate("pageData.places.length"), report_path.stat().st_size / 2**20
        print_table(
            ["places shown", "MB", "written, s", "opened, s", "searched, s", "moved to a place, s"],
            [(*place_count_and_megabytes, report_seconds, *interaction_seconds)],
        )


BENCHMARK_FUNCTIONS = (measure_recommendations, measure_large_page)
