import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unicodedata
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import dagster  # noqa: F401  If it is imported, commands record their runs in-process, which is faster.
import duckdb
import polars as pl
import psutil
import pytest

from geoassets.assets.graph import STEPS
from geoassets.cli import main
from geoassets.common.output import StepOutput
from geoassets.demo.town import Town
from geoassets.pipeline.build import CityBuild
from geoassets.pipeline.step import select_with_ancestors
from geoassets.schemas.pictures import PictureFeatures
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore

ALL_ASSET_NAMES = [step.name for step in STEPS]
GEOASSETS_COMMAND = [sys.executable, "-m", "geoassets"]


def require_dependency(is_available, dependency):
    """Skip the test unless `is_available`. In CI, which installs every dependency, fail it."""
    if not is_available:
        if os.environ.get("CI"):
            pytest.fail(f"needs {dependency}")
        pytest.skip(f"needs {dependency}")


def run_cli(*arguments):
    """Run a CLI command in this process, one city at a time; return its exit `code`, stdout `out` and stderr `err`."""
    stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["geoassets", *map(str, arguments)]),
        mock.patch.dict(os.environ),
        mock.patch("geoassets.pipeline.refresh.get_max_concurrent_cities", lambda: 1),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as system_exit:
            exit_code = system_exit.code
    assert "The Dagster UI may not show this" not in stderr.getvalue(), stderr.getvalue()
    return SimpleNamespace(code=exit_code, out=stdout.getvalue(), err=stderr.getvalue())


def run_refresh(data_directory, *cities):
    """Run a refresh, assert that it succeeds, and return the names of the computed assets by city."""
    result = run_cli("refresh", *cities, "--data", data_directory, "--json")
    assert result.code == 0, result.err
    return {city: set(report["computed"]) for city, report in json.loads(result.out).items()}


def find_downstream_assets(*names):
    """Return the asset `names` and the names of all assets downstream of them."""
    asset_names = set(names)
    for step in STEPS:
        if asset_names & set(step.upstream):
            asset_names.add(step.name)
    return asset_names


def create_city_directory(data_directory, name):
    (directory := data_directory / "cities" / name).mkdir(parents=True, exist_ok=True)
    return directory


def add_small_city(data_directory, name, seed=0, user_count=25):
    """Write a city with only check-ins and POIs, which is fast to build, and return its directory."""
    town, directory = Town(seed, 8, user_count), create_city_directory(data_directory, name)
    town.places.select("poi_id", "name", "category", "lat", "lon").write_csv(directory / "pois.csv")
    visits = town.stops.select(
        user_id="user", poi_id=pl.col("place") + 1, arrived_at=1_599_955_200 + 60 * pl.col("minute")
    )
    visits.write_csv(directory / "visits.csv")
    return directory


def generate_photo_cluster(lat, lon, tag=""):
    """Return rows for a demo city's photos.csv: 300 new users within about 20 m of (`lat`, `lon`)."""
    positions = ((lat + number % 23 * 1e-5, lon + number % 19 * 1e-5) for number in range(300))
    return "".join(f"x{n},v{n},2022-01-01 10:00:00,{lat},{lon},{tag}\n" for n, (lat, lon) in enumerate(positions))


def skip_embedding(*_):
    """Stub `embed_pictures` for tests that need no pretrained weights."""
    return StepOutput(PictureFeatures.create_empty_frame())


def append_text(path, text):
    path.write_text((path.read_text() if path.exists() else "") + text)


def build_assets(city_directory, *asset_names):
    """Build `asset_names` and their dependencies from `city_directory`, without Dagster, in a temporary store.

    Return a namespace with each asset's table under its name, and the materialization records under `records`.
    """
    data_directory = Path(tempfile.mkdtemp(dir=_get_temporary_directory().name))
    (data_directory / "cities").mkdir()
    (data_directory / "cities" / city_directory.name).symlink_to(city_directory)
    builder = CityBuild(CityStore(DataDirectory.from_path(data_directory), city_directory.name), STEPS)
    records = {step.name: builder.compute_step_if_stale(step) for step in select_with_ancestors(STEPS, asset_names)}
    return SimpleNamespace(
        records=records, **{name: builder.store.read_asset(record) for name, record in records.items()}
    )


@cache
def _get_temporary_directory():
    return tempfile.TemporaryDirectory()


def open_database(data_directory):
    """Return a read-only connection to the published database."""
    database_link = data_directory / "geoassets.duckdb"
    while True:
        try:
            return duckdb.connect(snapshot := database_link.resolve(), read_only=True)
        except duckdb.IOException:
            if snapshot == database_link.resolve():  # Otherwise a publication has just replaced and deleted it.
                raise


def run_query(data_directory, sql, *parameters):
    with open_database(data_directory) as connection:
        return connection.execute(sql, parameters).fetchall()


def read_all_tables(data_directory):
    with open_database(data_directory) as connection:
        return {name: connection.execute(f"FROM {name} ORDER BY ALL").fetchall() for name in ALL_ASSET_NAMES}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while True:
        cpu_seconds_before = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "timed out"
        # A condition that opens a database would otherwise take a core from the processes that it waits for.
        time.sleep(0.1 + min(10 * (time.thread_time() - cpu_seconds_before), 1))


def get_published_cities(data_directory):
    return (
        {city for (city,) in run_query(data_directory, "SELECT city FROM cities")}
        if (data_directory / "geoassets.duckdb").exists()
        else set()
    )


@contextmanager
def run_process(command, log_path, **popen_options):
    """Start `command` in a new session, and kill its process tree on exit."""
    with log_path.open("ab") as log_file:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log_file, stderr=log_file, start_new_session=True, **popen_options
        )
    try:
        yield process
    finally:
        kill_process_tree(process)


@contextmanager
def run_server(data_directory, log_path, **environment):
    """Run `geoassets serve` in a subprocess, and yield its base URL."""
    with run_process(
        [*GEOASSETS_COMMAND, "serve", "--port=0", "--data", data_directory], log_path, env=os.environ | environment
    ):
        yield wait_until(lambda: re.search(r"http://127.0.0.1:\d+", log_path.read_text()))[0]
    assert "Traceback" not in log_path.read_text()


@contextmanager
def run_mock_server():
    """Run a loopback HTTP server that appends each request to its `requests`, as `(path, query)`.

    Set its `get_response` to a function `(path, query) -> (status, body, *headers)`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.do_GET(self.rfile.read(int(self.headers["Content-Length"])).decode())

        def do_GET(self, form_body=""):
            url = urlsplit(self.path)
            mock_server.last_user_agent = self.headers["User-Agent"]
            mock_server.requests.append((url.path, query_parameters := dict(parse_qsl(form_body or url.query))))
            status, body, *headers = mock_server.get_response(url.path, query_parameters)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Access-Control-Allow-Origin", "*")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else body.encode())

        def log_message(self, *_):
            pass

    mock_server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    mock_server.requests, mock_server.host = [], f"127.0.0.1:{mock_server.server_port}"
    mock_server.url = f"http://{mock_server.host}"
    threading.Thread(target=mock_server.serve_forever, args=(0.02,), daemon=True).start()
    yield mock_server
    mock_server.shutdown()
    mock_server.server_close()


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def find_forbidden_code_points(text):
    """Return the surrogates, the last two code points of each plane, and the controls in `text` but tab, CR and LF."""
    return {
        character
        for character in set(text) - set("\t\r\n")
        if unicodedata.category(character) in ("Cc", "Cs") or ord(character) & 0xFFFE == 0xFFFE
    }


@contextmanager
def mount_tmpfs(mount_point):
    """Mount a file system of 100 MB at the new directory `mount_point`, or skip the test if that is not permitted."""
    mount_point.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", mount_point]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("needs permission to mount a tmpfs")
    try:
        yield mount_point
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)
