import shutil
import subprocess
import sys

import duckdb
import polars as pl
import pytest

import geoassets
from geoassets.assets.graph import SCHEMAS
from geoassets.common.hashes import hash_file
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.publish import publish_snapshot
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import append_text, run_cli, run_query, run_refresh

CLIENT_SCRIPT = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
for line in sys.stdin:
    print(connection.execute(line).fetchall(), flush=True)
"""


def publish_version(data_directory, version):
    (data_directory / "sql").mkdir(exist_ok=True)
    (data_directory / "sql/version.sql").write_text(f"CREATE TABLE version AS SELECT {version} AS number")
    return run_cli("refresh", "--data", data_directory)


@pytest.mark.parametrize("read_only", [True, False])
def test_open_connection_reads_consistent_snapshot_during_publication(data_directory, read_only):
    command = [sys.executable, "-c", CLIENT_SCRIPT, data_directory / "geoassets.duckdb", str(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:

        def query_client():
            print("SELECT count(*), max(rank) FROM recommendations WHERE city = 'hills'", file=client.stdin, flush=True)
            return client.stdout.readline()

        initial_result = query_client()
        append_text(data_directory / "cities/hills/city.toml", "[lists]\nlength = 2")
        for version in range(3):
            assert publish_version(data_directory, version).code == 0
            assert query_client() == initial_result
        client.stdin.close()
    assert run_query(data_directory, "SELECT max(rank) FROM recommendations WHERE city = 'hills'") == [(2,)]


def test_snapshot_with_user_table_is_never_deleted(data_directory):
    with duckdb.connect(data_directory / "geoassets.duckdb") as connection:
        connection.execute("CREATE TABLE mine AS SELECT 42")
    modified_snapshot = (data_directory / "geoassets.duckdb").resolve()
    for version in range(4):
        assert f"{modified_snapshot} was kept" in publish_version(data_directory, version).err
    assert duckdb.connect(modified_snapshot).sql("FROM mine").fetchall() == [(42,)]
    assert len(list((data_directory / ".geoassets/snapshots").iterdir())) == 2


def test_copy_without_symlink_is_republished_and_keeps_user_table(published, tmp_path):
    data_directory = shutil.copytree(published, tmp_path / "copy")
    with duckdb.connect(data_directory / "geoassets.duckdb") as connection:
        connection.execute("CREATE TABLE mine AS SELECT 42")
    assert "was kept" in run_cli("refresh", "--data", data_directory).err
    assert (data_directory / "geoassets.duckdb").is_symlink()


def test_symlink_is_not_replaced_while_write_ahead_log_exists(data_directory):
    (data_directory / "geoassets.duckdb.wal").touch()
    original_snapshot = (data_directory / "geoassets.duckdb").resolve()
    assert "uncheckpointed changes" in publish_version(data_directory, 1).err
    assert (data_directory / "geoassets.duckdb").resolve() == original_snapshot


def test_user_sql_runs_in_any_order_and_skips_invalid_script(data_directory):
    (data_directory / "sql").mkdir()
    (data_directory / "targets.csv").write_text("city,target\nhills,5\n")
    (data_directory / "sql/a.sql").write_text("CREATE VIEW needs_later AS FROM later;", encoding="utf-16")
    (data_directory / "sql/b.sql").write_text("CREATE TABLE half AS SELECT 1; SELECT nonsense FROM visits;")
    (data_directory / "sql/c.sql").write_text(
        "BEGIN; CREATE TABLE later AS FROM 'targets.csv' JOIN cities USING (city); COMMIT;"
    )
    for _ in range(2):
        result = run_cli("refresh", "--data", data_directory)
        assert result.code == 0
        assert result.err.startswith("sql/b.sql was skipped: Binder Error")
    assert run_query(data_directory, "SELECT city, target FROM needs_later") == [("hills", 5)]
    assert run_query(data_directory, "FROM duckdb_tables() WHERE table_name = 'half'") == []


def test_city_with_outdated_columns_is_published(data_directory):
    store = CityStore(DataDirectory.from_path(data_directory), "hills")
    records = store.read_records("manifest")
    store.read_asset(records["cities"]).drop("lat").with_columns(dropped=pl.lit(1)).write_parquet(
        outdated_path := store.object_directory / "old"
    )
    records["cities"].parts["table"] = outdated_path.rename(
        outdated_path.with_name(f"{hash_file(outdated_path)}.parquet")
    ).name
    store.write_records("manifest", records)
    publish_snapshot(store.data_directory, SCHEMAS)
    assert run_query(data_directory, "SELECT name, lat IS NULL FROM cities ORDER BY 1") == [
        ("harbour", False),
        ("hills", True),
    ]


def test_open_city_survives_pruning_of_its_version(data_directory):
    city = geoassets.open(data_directory).city("hills")
    for list_length in (1, 2, 3):
        (data_directory / "cities/hills/city.toml").write_text(f"[lists]\nlength = {list_length}")
        run_refresh(data_directory)
    assert city.table("recommendations")["rank"].max() == 3


@pytest.mark.parametrize("refresh_count", [7, pytest.param(100, marks=pytest.mark.soak)])
def test_disk_usage_is_bounded(data_directory, refresh_count, monkeypatch):
    monkeypatch.setattr("geoassets.defs.run_retention.RUNS_KEPT_PER_CITY", 2)

    def measure_disk_usage():
        files = [
            path for path in data_directory.rglob("*") if path.is_file() and not path.name.endswith(("-wal", "-shm"))
        ]
        return len(files), sum(path.stat().st_size for path in files)

    for version in range(refresh_count):
        (data_directory / "cities/hills/city.toml").write_text(f'name = "Hills {version}"')
        run_refresh(data_directory)
        if version == 4:
            file_count, total_bytes = measure_disk_usage()
    assert measure_disk_usage()[0] == file_count
    assert measure_disk_usage()[1] < 1.1 * total_bytes
