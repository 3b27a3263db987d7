import shutil

import duckdb
import polars as pl
import pytest

from geoassets_tests.helpers import append_text, generate_photo_cluster, run_cli, run_query, run_refresh

MARKER_USER_ID, MARKER_PHOTO_ID_PREFIX = "aaa-forget-me", "secret-photo"
SCORED_USER_SQL = """SELECT user_id FROM visits WHERE city = 'hills' GROUP BY 1 HAVING count(*) = count(DISTINCT poi_id)
    ORDER BY count(*) DESC, 1"""

pytestmark = pytest.mark.recorded


def find_files_containing(data_directory, *markers):
    """Return the files under .geoassets that contain any of `markers`, including in compressed tables."""

    def decode_tables(path):
        if path.suffix == ".parquet":
            return str(pl.read_parquet(path).rows())
        if path.suffix == ".duckdb":
            with duckdb.connect(path, read_only=True) as connection:
                tables = connection.sql("SELECT table_name FROM duckdb_tables()").fetchall()
                return str([connection.sql(f"FROM {name}").fetchall() for (name,) in tables])
        return ""

    files = [path for path in (data_directory / ".geoassets").rglob("*") if path.is_file()]
    texts = {
        str(path.relative_to(data_directory)): decode_tables(path) + path.read_bytes().decode("latin-1")
        for path in files
    }
    return [name for name, text in texts.items() if any(marker in text for marker in markers)]


@pytest.fixture(scope="module")
def directory_with_marked_user(published, tmp_path_factory):
    """A data directory where a user of "hills" and their photos have marker ids, also in benchmarks and snapshots."""
    data_directory = shutil.copytree(published, tmp_path_factory.mktemp("person") / "data", symlinks=True)
    photos = pl.read_csv(photos_path := data_directory / "cities/hills/photos.csv", infer_schema=False)
    photo_column, user_column = photos.columns[:2]
    is_marked_user = pl.col(user_column) == run_query(data_directory, SCORED_USER_SQL)[0][0]
    photos = photos.with_columns(
        pl.when(is_marked_user)
        .then(MARKER_PHOTO_ID_PREFIX + pl.col(photo_column))
        .otherwise(photo_column)
        .alias(photo_column),
        pl.when(is_marked_user).then(pl.lit(MARKER_USER_ID)).otherwise(user_column).alias(user_column),
    )
    photos.sort(~pl.col(user_column).eq(MARKER_USER_ID), maintain_order=True).write_csv(photos_path)
    run_cli("benchmark", "hills", "--method=popularity", "--protocol=warm", "--seeds=1", "--data", data_directory)
    with duckdb.connect(data_directory / "geoassets.duckdb") as connection:
        connection.execute("CREATE TABLE mine AS SELECT 42")
    assert run_query(data_directory, "FROM benchmark_user_scores WHERE user_id = ?", MARKER_USER_ID)
    assert {
        name.split("/")[1] for name in find_files_containing(data_directory, MARKER_USER_ID, MARKER_PHOTO_ID_PREFIX)
    } == {
        "cities",
        "history",
        "snapshots",
    }
    return data_directory


@pytest.fixture
def data_directory(directory_with_marked_user, tmp_path):
    return shutil.copytree(directory_with_marked_user, tmp_path / "data", symlinks=True)


def read_user_created_table(data_directory):
    [retained_snapshot] = set(data_directory.glob(".geoassets/snapshots/*/*.duckdb")) - {
        (data_directory / "geoassets.duckdb").resolve()
    }
    with duckdb.connect(retained_snapshot, read_only=True) as connection:
        return connection.sql("FROM mine, (SELECT count(*) > 0 FROM visit_details)").fetchall()


@pytest.mark.parametrize("is_excluded", [False, True], ids=["rows removed", "in excluded_users.csv"])
def test_removed_user_is_erased_and_other_data_is_preserved(data_directory, is_excluded):
    queries = "SELECT poi_id, name FROM pois ORDER BY ALL", "FROM benchmark_recommendations ORDER BY ALL"
    rows_before = [run_query(data_directory, sql) for sql in queries]
    photos_path = data_directory / "cities/hills/photos.csv"
    if is_excluded:
        photos_path.with_name("excluded_users.csv").write_text(f"user_id\n{MARKER_USER_ID}\n")
    else:
        photos_path.write_text(
            "".join(line for line in photos_path.read_text().splitlines(True) if MARKER_USER_ID not in line)
        )
    run_refresh(data_directory)
    assert find_files_containing(data_directory, MARKER_USER_ID, MARKER_PHOTO_ID_PREFIX) == []
    assert [run_query(data_directory, sql) for sql in queries] == rows_before
    routes_sql = (
        "SELECT list(poi_id ORDER BY position) FROM trajectory_stops WHERE city = 'hills' GROUP BY trajectory_id"
    )
    assert run_query(data_directory, f"SELECT bool_and(actual IN ({routes_sql})) FROM benchmark_query_scores") == [
        (True,)
    ]
    assert read_user_created_table(data_directory) == [(42, True)]


def test_removed_city_is_erased_from_dagster(data_directory):
    append_text(data_directory / "cities/hills/city.toml", 'name = "Telling Name"')
    run_refresh(data_directory)
    assert any("dagster" in name for name in find_files_containing(data_directory, "Telling Name"))
    shutil.rmtree(data_directory / "cities/hills")
    run_refresh(data_directory)
    assert find_files_containing(data_directory, MARKER_USER_ID, MARKER_PHOTO_ID_PREFIX, "Telling Name") == []
    assert not [*data_directory.glob(".geoassets/*/hills")]
    assert read_user_created_table(data_directory) == [(42, True)]


def test_renamed_city_keeps_ids_and_scores_after_failed_refresh(data_directory):
    photo_rows = generate_photo_cluster(-42.05, 146.4, "pier")
    queries = "SELECT poi_id, name FROM pois WHERE city != 'harbour'", "SELECT user_id, ndcg FROM benchmark_user_scores"
    places, scores = (set(map(str, run_query(data_directory, sql))) for sql in queries)
    photos_path = (data_directory / "cities/hills").rename(data_directory / "cities/uplands") / "photos.csv"
    original_csv = photos_path.read_text()
    photos_path.write_text("nonsense")
    assert "may be the same city under a new name" in run_cli("refresh", "--data", data_directory).err
    assert run_query(data_directory, "SELECT city FROM cities") == [("harbour",)]
    photos_path.write_text(original_csv + photo_rows)
    run_refresh(data_directory)
    assert [set(map(str, run_query(data_directory, sql))) for sql in queries] == [{*places, str(("9", "Pier"))}, scores]
    assert not [*data_directory.glob(".geoassets/*/hills")]


def test_different_city_inherits_nothing_from_removed_city(data_directory):
    photos_path = (data_directory / "cities/hills").rename(data_directory / "cities/elsewhere") / "photos.csv"
    photos_path.write_text(photos_path.read_text().replace(",-42.", ",-41."))
    run_refresh(data_directory)
    assert run_query(data_directory, "FROM benchmark_user_scores") == []


def test_poi_id_is_restored_when_photos_return(data_directory):
    places_sql = "SELECT poi_id, lat, lon FROM pois ORDER BY ALL"
    rows_before, photos_path = run_query(data_directory, places_sql), data_directory / "cities/hills/photos.csv"
    photos = pl.read_csv(photos_path)
    photos.filter(pl.nth(3) > pl.nth(3).median()).write_csv(photos_path)
    run_refresh(data_directory)
    assert len(run_query(data_directory, places_sql)) < len(rows_before)
    photos.write_csv(photos_path)
    run_refresh(data_directory)
    assert run_query(data_directory, places_sql) == rows_before
