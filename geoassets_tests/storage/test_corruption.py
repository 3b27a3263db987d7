import shutil

import pytest

from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import (
    add_small_city,
    append_text,
    generate_photo_cluster,
    read_all_tables,
    run_cli,
    run_query,
    run_refresh,
)

pytestmark = pytest.mark.recorded


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_bit(path):
    file_bytes = bytearray(path.read_bytes())
    file_bytes[len(file_bytes) // 2] ^= 1
    path.write_bytes(file_bytes)


def get_object_path(data_directory, asset, part="table", manifest_kind="manifest"):
    store = CityStore(DataDirectory.from_path(data_directory), "hills")
    return store.object_directory / store.read_records(manifest_kind)[asset].parts[part]


@pytest.mark.parametrize(
    ("asset", "part", "corrupt_file"),
    [("visits", "table", truncate_file), ("recommender_models", "arrays", truncate_file), ("pois", "table", flip_bit)],
)
def test_corrupt_file_is_reported_and_rebuilt(data_directory, asset, part, corrupt_file):
    rows_before = read_all_tables(data_directory)
    corrupt_file(get_object_path(data_directory, asset, part))
    assert "is damaged. `geoassets refresh` rebuilds it" in run_cli("recommend", "hills", "--data", data_directory).err
    assert "its stored file is missing or damaged" in run_cli("status", "--data", data_directory).out.splitlines()[0]
    assert run_refresh(data_directory) == {"harbour": set(), "hills": {asset}}
    assert run_cli("recommend", "hills", "--data", data_directory).code == 0
    assert read_all_tables(data_directory) == rows_before


@pytest.mark.parametrize(
    "glob_pattern",
    [
        "cities/hills/manifest.json",
        "cities/hills/built.json",
        "**/*.json",
        "snapshots/*/*.duckdb",
        "dagster/history/*.db",
    ],
)
def test_corrupt_manifests_snapshots_and_history_are_repaired_silently(data_directory, glob_pattern):
    rows_before = read_all_tables(data_directory)
    paths = list((data_directory / ".geoassets").glob(glob_pattern))
    assert paths, f"no file matches {glob_pattern}"
    for path in paths:
        truncate_file(path)
    if "duckdb" in glob_pattern:
        assert "is damaged. `geoassets refresh`" in run_cli("sql", "FROM visits", "--data", data_directory).err
    if "dagster" in glob_pattern:
        append_text(data_directory / "cities/hills/city.toml", 'name = "hills"')
    assert run_cli("status", "--data", data_directory).code == 0
    result = run_cli("refresh", "--data", data_directory)
    assert (result.code, result.err) == (0, "")
    assert read_all_tables(data_directory) == rows_before
    assert run_cli("plan", "hills", "--start=1", "--stops=3", "--data", data_directory).code == 0
    assert len(list((data_directory / ".geoassets/snapshots").iterdir())) == 1


def test_corrupt_city_stays_published_and_does_not_block_others(data_directory):
    visits_sql = "FROM visits WHERE city = 'hills' ORDER BY ALL"
    rows_before = run_query(data_directory, visits_sql)
    truncate_file(get_object_path(data_directory, "visits"))
    truncate_file(data_directory / ".geoassets/cities/harbour/manifest.json")
    add_small_city(data_directory, "town")
    result = run_cli("refresh", "town", "--data", data_directory)
    assert result.code == 0
    assert "stored files of hills are damaged" in result.err
    assert run_query(data_directory, "SELECT city FROM cities ORDER BY 1") == [("harbour",), ("hills",), ("town",)]
    assert run_query(data_directory, visits_sql) == rows_before


def test_ids_and_scores_are_recovered_from_snapshot(data_directory):
    photo_rows = generate_photo_cluster(-42.05, 146.4, "pier")
    append_text(data_directory / "cities/hills/photos.csv", photo_rows)
    run_cli("benchmark", "hills", "--method=popularity", "--protocol=warm", "--seeds=1", "--data", data_directory)
    queries = "SELECT poi_id, name FROM pois ORDER BY ALL", "FROM benchmark_user_scores ORDER BY ALL"
    rows_before = [run_query(data_directory, sql) for sql in queries]
    assert ("9", "Pier") in rows_before[0], "a clean build would assign id 1 to the most visited POI"
    for path in [
        *data_directory.glob(".geoassets/*/hills/**/*.parquet"),
        data_directory / ".geoassets/cities/hills/benchmark.json",
    ]:
        truncate_file(path)
    run_refresh(data_directory)
    assert [run_query(data_directory, sql) for sql in queries] == rows_before
    shutil.rmtree(data_directory / ".geoassets/history")
    append_text(data_directory / "cities/hills/photos.csv", "y,v1,2022-01-01 10:00:00,-42.05,146.4,pier\n")
    run_refresh(data_directory)
    assert [run_query(data_directory, sql) for sql in queries] == rows_before
