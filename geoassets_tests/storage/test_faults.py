import gzip
import os
import random
import resource
import shutil
import subprocess
import time

import pytest

from geoassets.demo.cities import write_city_with_pois
from geoassets.demo.town import Town
from geoassets_tests.helpers import (
    GEOASSETS_COMMAND,
    add_small_city,
    append_text,
    create_city_directory,
    kill_process_tree,
    mount_tmpfs,
    read_all_tables,
    run_process,
    run_refresh,
)


def filter_by_city(tables, city):
    return {name: [row for row in rows if row[0] == city] for name, rows in tables.items()}


@pytest.fixture(scope="module")
def stale_project(tmp_path_factory):
    """A data directory with changed inputs, its tables before and after a refresh, and the refresh time in seconds."""
    base_directory = tmp_path_factory.mktemp("change")
    stale_directory = base_directory / "stale"
    directories = [add_small_city(stale_directory, city, seed) for seed, city in enumerate("ab")]
    run_refresh(stale_directory)
    for directory in directories:
        append_text(directory / "visits.csv", "".join(f"new,{poi},{1_700_000_000 + 999 * poi}\n" for poi in (1, 2, 3)))
    refreshed_directory, start_time = (
        shutil.copytree(stale_directory, base_directory / "clean", symlinks=True),
        time.monotonic(),
    )
    subprocess.run([*GEOASSETS_COMMAND, "refresh", "--data", refreshed_directory], check=True)
    return (
        stale_directory,
        read_all_tables(stale_directory),
        read_all_tables(refreshed_directory),
        time.monotonic() - start_time,
    )


def assert_consistent_and_recoverable(data_directory, tables_before, tables_after):
    tables = read_all_tables(data_directory)
    for city in "ab":
        assert filter_by_city(tables, city) in (filter_by_city(tables_before, city), filter_by_city(tables_after, city))
    run_refresh(data_directory)
    assert read_all_tables(data_directory) == tables_after


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(3, 53))])
def test_refresh_recovers_from_sigkill(stale_project, tmp_path, seed):
    stale_directory, tables_before, tables_after, refresh_seconds = stale_project
    data_directory = shutil.copytree(stale_directory, tmp_path / "data", symlinks=True)
    with run_process([*GEOASSETS_COMMAND, "refresh", "--data", data_directory], tmp_path / "log") as process:
        time.sleep(random.Random(seed).uniform(0.2, 1) * refresh_seconds)
        kill_process_tree(process)
    assert_consistent_and_recoverable(data_directory, tables_before, tables_after)


@pytest.mark.parametrize(
    "free_fraction",
    [0.02, 0.65, *(pytest.param(free_fraction / 10, marks=pytest.mark.soak) for free_fraction in range(10))],
)
def test_refresh_recovers_from_full_disk(stale_project, tmp_path, free_fraction):
    stale_directory, tables_before, tables_after, _ = stale_project
    with mount_tmpfs(tmp_path / "disk") as mount_point:
        data_directory = shutil.copytree(stale_directory, mount_point / "data", symlinks=True)
        (mount_point / "filler").write_bytes(
            bytes(
                shutil.disk_usage(mount_point).free
                - int(free_fraction * (data_directory / "geoassets.duckdb").stat().st_size)
            )
        )
        result = subprocess.run(
            [*GEOASSETS_COMMAND, "refresh", "--data", data_directory], capture_output=True, text=True
        )
        assert result.returncode == 1
        assert "The disk is full" in result.stderr
        (mount_point / "filler").unlink()
        assert_consistent_and_recoverable(data_directory, tables_before, tables_after)


@pytest.mark.parametrize(
    "repetition", [0, *(pytest.param(repetition, marks=pytest.mark.soak) for repetition in range(1, 6))]
)
def test_concurrent_refreshes_of_same_and_different_cities(stale_project, tmp_path, repetition):
    stale_directory, _, tables_after, _ = stale_project
    data_directory = shutil.copytree(stale_directory, tmp_path / "data", symlinks=True)
    shutil.rmtree(data_directory / ".geoassets/dagster")
    processes = [
        subprocess.Popen(
            [*GEOASSETS_COMMAND, "refresh", city, "--data", data_directory], stderr=subprocess.PIPE, text=True
        )
        for city in "aab"
    ]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert read_all_tables(data_directory) == tables_after


def test_tables_are_independent_of_time_zone_and_thread_count(tmp_path):
    directories = [tmp_path / name for name in ("one", "other")]
    for data_directory in directories:
        write_city_with_pois(create_city_directory(data_directory, "town"), Town(5, 12, 80), with_pictures=False)
    run_refresh(directories[0])
    environment = {
        "TZ": "Pacific/Chatham",
        "LC_ALL": "C",
        "PYTHONHASHSEED": "7",
        "POLARS_MAX_THREADS": "5",
        "OPENBLAS_NUM_THREADS": "2",
    }
    subprocess.run([*GEOASSETS_COMMAND, "refresh", "--data", directories[1]], env=os.environ | environment, check=True)
    tables = read_all_tables(directories[0])
    assert tables["topics"]
    assert tables == read_all_tables(directories[1])


def test_decompression_bomb_is_rejected_within_memory_limit(tmp_path):
    (create_city_directory(tmp_path, "town") / "photos.csv.gz").write_bytes(
        gzip.compress(b"user,lat,lon\n") + gzip.compress(b"a" * (16 << 20)) * 500
    )
    result = subprocess.run(
        [*GEOASSETS_COMMAND, "refresh", "--data", tmp_path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30)),
    )
    assert "photos.csv.gz has a row that exceeds the limit of 4 MB" in result.stderr
