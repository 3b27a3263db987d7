"""A missing input file or directory must not erase or expose data."""

import re
import shlex
import shutil

import polars as pl
import pytest
import requests

from geoassets_tests.helpers import add_small_city, get_published_cities, run_cli, run_query, run_refresh, run_server
from geoassets_tests.storage.test_erasure import find_files_containing

pytestmark = pytest.mark.recorded
COUNTS_SQL = "SELECT (SELECT count(*) FROM visits), (SELECT count(*) FROM places WHERE withheld_reason IS NOT NULL)"


@pytest.fixture(scope="module")
def town_data_directory(tmp_path_factory):
    """One city, with its visits in three files, its photos in one, a hidden place and an excluded user."""
    data_directory = tmp_path_factory.mktemp("removed")
    directory = add_small_city(data_directory, "town")
    visits, pois = pl.read_csv(directory / "visits.csv"), pl.read_csv(directory / "pois.csv")
    (directory / "visits.csv").unlink()
    (directory / "visits").mkdir()
    user_rank = pl.col("user_id").rank("dense")
    file_stem = (
        pl.when(user_rank == 1).then(pl.lit("one")).when(user_rank <= 12).then(pl.lit("many")).otherwise(pl.lit("more"))
    )
    for (name,), rows in visits.group_by(file_stem.alias("part")):
        rows.select(visits.columns).write_csv(directory / f"visits/{name}.csv")
    pois.select("lat", "lon", user_id="telling-" + pl.col("poi_id").cast(pl.String)).write_csv(directory / "photos.csv")
    (directory / "place_edits.csv").write_text("poi_id,hidden\n2,true\n")
    (directory / "excluded_users.csv").write_text("user_id\ntelling-1\n")
    run_refresh(data_directory)
    return data_directory


@pytest.fixture
def data_directory(town_data_directory, tmp_path):
    return shutil.copytree(town_data_directory, tmp_path / "data", symlinks=True)


@pytest.mark.parametrize(
    "input_name", ["photos.csv", "visits", "visits/many.csv", "pois.csv", "place_edits.csv", "excluded_users.csv"]
)
def test_missing_input_fails_refresh_until_restored(data_directory, tmp_path, input_name):
    counts_before, input_path = run_query(data_directory, COUNTS_SQL), data_directory / "cities/town" / input_name
    input_path.rename(tmp_path / "away")
    result = run_cli("refresh", "--data", data_directory)
    assert result.code == 1
    assert "`geoassets refresh town --accept-removal`" in result.err
    assert run_query(data_directory, COUNTS_SQL) == counts_before
    assert not (data_directory / ".geoassets/cities/town/erased_at.json").exists()
    (tmp_path / "away").rename(input_path)
    assert run_refresh(data_directory) == {"town": set()}


def test_confirmed_removal_is_published_and_erased(data_directory):
    (data_directory / "cities/town/photos.csv").unlink()
    assert run_cli("refresh", "town", "--accept-removal", "--data", data_directory).code == 0
    assert find_files_containing(data_directory, "telling-") == []
    assert run_refresh(data_directory) == {"town": set()}


def test_renamed_file_or_single_user_file_removal_needs_no_confirmation(data_directory):
    directory, user_count_sql = data_directory / "cities/town", "SELECT count(DISTINCT user_id) FROM check_ins"
    [(user_count_before,)] = run_query(data_directory, user_count_sql)
    (directory / "photos.csv").rename(directory / "photos_2027.csv")
    (directory / "visits/one.csv").unlink()
    run_refresh(data_directory)
    assert run_query(data_directory, user_count_sql) == [(user_count_before - 1,)]


def test_suggested_erase_command_erases_last_city(data_directory, tmp_path):
    assert "first, or the next refresh" in run_cli("erase", "town", "--data", data_directory).err
    with run_server(data_directory, tmp_path / "log") as base_url:
        url = f"{base_url}/cities/town/recommendations?user_id=telling-3"
        assert requests.get(url).ok
        shutil.rmtree(data_directory / "cities/town")
        message = run_cli("refresh", "--data", data_directory).err
        assert get_published_cities(data_directory) == {"town"}
        assert "Did you mean 'town'" in run_cli("erase", "twon", "--data", data_directory).err
        result = run_cli(*shlex.split(re.search(r"`geoassets (erase .*)`", message)[1]))
        assert result.code == 0, result.err
        assert requests.get(url).status_code == 404
        assert requests.get(f"{base_url}/cities").json() == []
    assert get_published_cities(data_directory) == set()
    assert find_files_containing(data_directory, "telling-") == []
    assert not [name for name in find_files_containing(data_directory, "town") if "snapshots" not in name], (
        "snapshots are skipped because a column comment contains 'town'"
    )


def test_removed_city_stays_stored_if_publication_fails(data_directory):
    (data_directory / "cities/town").rename(data_directory / "away")
    (data_directory / "geoassets.duckdb.wal").touch()
    assert run_cli("erase", "town", "--data", data_directory).code == 1
    assert (data_directory / ".geoassets/cities/town/manifest.json").exists()
