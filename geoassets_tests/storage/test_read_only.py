"""Read-only disks and missing permissions."""

import errno
import os
import shutil
import subprocess

import dagster as dg
import duckdb
import polars as pl
import pytest

import geoassets
from geoassets.common.errors import UserError, format_error
from geoassets.definitions import build
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.records import RefreshAttempt
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import GEOASSETS_COMMAND, append_text, mount_tmpfs, run_cli


@pytest.fixture(scope="module")
def read_only_directory(published, tmp_path_factory):
    """A copy of `published` on a read-only disk, in which the last refresh of harbour was interrupted."""
    with mount_tmpfs(tmp_path_factory.mktemp("read_only") / "disk") as mount_point:
        data_directory = shutil.copytree(published, mount_point / "data", symlinks=True)
        append_text(data_directory / "cities/harbour/visits.csv", "new,1,2022-01-01 10:00:00\n")
        CityStore(DataDirectory(data_directory), "harbour").write_attempt(RefreshAttempt(asset="visits"))
        subprocess.run(["mount", "-o", "remount,ro", mount_point], check=True)
        yield data_directory


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sql", "FROM cities"], "harbour"),
        (["status"], "harbour: interrupted"),
        (["recommend", "harbour"], "rank"),
        (["plan", "harbour", "--start", "1", "--hours", "6"], "on foot"),
        (["travel", "harbour", "1", "2"], "minutes"),
    ],
)
def test_reading_command_works_on_read_only_disk(read_only_directory, arguments, expected):
    result = run_cli(*arguments, "--data", read_only_directory)
    assert (result.code, result.err) == (0, "")
    assert expected in result.out


def test_large_query_spills_outside_read_only_disk(read_only_directory):
    query = "SET memory_limit = '30MB'; SET threads = 1; CREATE TEMP TABLE t AS SELECT hash(range) FROM range(6000000)"
    assert run_cli("sql", query, "--data", read_only_directory).err == ""


@pytest.mark.parametrize("arguments", [["refresh"], ["report", "hills"], ["export", "hills", "-f", "chen"]])
def test_writing_command_names_read_only_path_and_remedy(read_only_directory, arguments):
    result = run_cli(*arguments, "--data", read_only_directory)
    [line] = result.err.splitlines()
    assert (result.code, result.out) == (1, "")
    assert line.startswith(f"Error: The disk is read-only at {read_only_directory}")
    assert "Mount it for writing" in line


def test_saving_plan_to_read_only_disk_raises_user_error(read_only_directory):
    itinerary = geoassets.open(read_only_directory).city("harbour").plan("1", hours=6)
    with pytest.raises(UserError, match=f"^The disk is read-only at {read_only_directory}. "):
        itinerary.save(read_only_directory / "plan.gpx")


def test_dagster_step_names_read_only_path(read_only_directory):
    definitions, instance = build(data=read_only_directory), dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("city", ["hills"])
    result = definitions.resolve_job_def("refresh").execute_in_process(
        instance=instance, partition_key="hills", asset_selection=[dg.AssetKey("photos")], raise_on_error=False
    )
    [event] = result.get_step_failure_events()
    assert f"The disk is read-only at {read_only_directory}" in event.step_failure_data.error.message


@pytest.mark.parametrize("write", [pl.DataFrame({"a": [1]}).write_parquet, duckdb.connect], ids=["polars", "DuckDB"])
def test_library_error_without_errno_is_classified(read_only_directory, write):
    with pytest.raises((OSError, duckdb.Error)) as error:
        write(read_only_directory / "file")
    assert format_error(error.value).startswith(f"The disk is read-only at {read_only_directory}. ")


@pytest.mark.parametrize(("mode", "access"), [(0o555, "write to"), (0o000, "read")])
def test_missing_permission_is_named(tmp_path, mode, access):
    (tmp_path / "cities/town").mkdir(parents=True)
    (store_directory := tmp_path / ".geoassets").mkdir(mode)
    # Without these capabilities, permissions bind root too.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    result = subprocess.run(
        [*prefix, *GEOASSETS_COMMAND, "refresh", "--data", tmp_path], capture_output=True, text=True
    )
    store_directory.chmod(0o755)
    [line] = result.stderr.splitlines()
    assert line.startswith(f"Error: This user has no permission to {access} {store_directory}. Grant")


@pytest.mark.parametrize("error_type", [UserError, KeyError, pl.exceptions.ComputeError])
def test_quoted_error_text_is_no_disk_error(error_type):
    assert "Unknown place" in format_error(error_type(f"Unknown place {os.strerror(errno.ENOSPC)!r}."))


def test_is_locked_detects_the_file_lock(tmp_path):
    store = CityStore(DataDirectory(tmp_path), "town")
    assert not store.is_locked()
    with store.create_lock():
        assert store.is_locked()
    assert not store.is_locked()
