"""Pseudonyms, withheld counts, attribution and formula escaping in exports."""

import csv
import json
import shutil

import geopandas
import polars as pl
import pytest

import geoassets
from geoassets.common.credit import NOMINATIM_CREDIT
from geoassets.exchange.export import EXPORT_FORMATS
from geoassets.server import jobs
from geoassets.storage.data_directory import DataDirectory
from geoassets_tests.helpers import add_small_city, run_cli, run_mock_server, run_query, run_refresh

ALL_FORMAT_FLAGS = [f"--format={name}" for name in EXPORT_FORMATS]
HIDDEN_ID, FORMULA_ID = "3", "=cmd()"


@pytest.fixture(scope="module")
def town_data_directory(tmp_path_factory):
    """A data directory with a hidden POI, a POI geocoded by Nominatim, and ids and names that parse as formulas."""
    data_directory = tmp_path_factory.mktemp("exported")
    directory = add_small_city(data_directory, "town", user_count=60)
    pois, visits = (pl.read_csv(directory / f"{name}.csv", infer_schema=False) for name in ("pois", "visits"))
    renamed_poi_id = pl.col("poi_id").replace("1", FORMULA_ID)
    visits.with_columns(renamed_poi_id, user_id="@" + pl.col("user_id")).write_csv(directory / "visits.csv")
    coordinates = pl.when(pl.col("poi_id") != "2").then(pl.col("lat", "lon"))
    pois.with_columns(renamed_poi_id, coordinates, pl.col("name", "category").str.replace("^", "+")).write_csv(
        directory / "pois.csv"
    )
    (directory / "place_edits.csv").write_text(f"poi_id,hidden\n{HIDDEN_ID},true\n")
    with run_mock_server() as geocoder_server:
        geocoder_server.get_response = lambda *_: (
            200,
            json.dumps([{"lat": pois["lat"][1], "lon": pois["lon"][1], "display_name": "A"}]),
        )
        (directory / "city.toml").write_text(
            f'[geocoder]\nservice = "nominatim"\nscheme = "http"\ndomain = "{geocoder_server.host}"\ndelay_seconds = 0'
        )
        run_refresh(data_directory)
    return data_directory


def run_export(data_directory, output_directory, *options):
    result = run_cli("export", "town", *options, "--out", output_directory, "--data", data_directory)
    assert result.code == 0, result.err
    return output_directory / "town"


def read_stops(directory):
    return pl.read_csv(directory / "chen/traj-town.csv")


def test_manifest_counts_withheld_rows_and_option_includes_them(town_data_directory, tmp_path):
    [(total_count, withheld_count)] = run_query(
        town_data_directory, "SELECT count(*), count_if(poi_id = ?) FROM trajectory_stops", HIDDEN_ID
    )
    for options, stop_count in (((), total_count - withheld_count), (("--include-withheld",), total_count)):
        directory = run_export(town_data_directory, tmp_path, "-f", "chen", "-f", "geojson", *options)
        manifest, stops = json.loads((directory / "manifest.json").read_text()), read_stops(directory)
        assert manifest["withheld"] == {"places": 1, "stops": withheld_count, "included": bool(options)}
        assert stops.height == stop_count
        assert stops.select(pl.col("trajLen") == pl.len().over("trajID")).to_series().all()
        trajectories = geopandas.read_file(directory / "geojson/trajectories.geojson")
        assert trajectories["stop_count"].sum() == trajectories.geometry.count_coordinates().sum() == stop_count
    assert withheld_count > 0


def test_pseudonyms_are_stable_and_depend_on_secret_key(town_data_directory, tmp_path):
    first_stops, second_stops = (
        read_stops(run_export(town_data_directory, tmp_path / name, "-f", "chen")) for name in ("first", "again")
    )
    assert first_stops.equals(second_stops)
    assert (town_data_directory / ".geoassets/secret.key").stat().st_mode & 0o077 == 0
    directory_without_key = shutil.copytree(
        town_data_directory, tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns("secret.key")
    )
    other_key_stops = read_stops(run_export(directory_without_key, tmp_path / "other", "-f", "chen"))
    assert set(first_stops["userID"]).isdisjoint(other_key_stops["userID"])

    original_stops = read_stops(
        run_export(town_data_directory, tmp_path / "real", "-f", "chen", "--keep-ids")
    ).with_row_index("row")
    pairs = original_stops.join(first_stops.with_row_index("row"), on=["startTime", "poiID"]).unique(
        "userID", maintain_order=True
    )
    assert pairs.height == first_stops["userID"].n_unique() > 50
    for column in ("row", "trajID", "userID"):
        correlation = pairs.select(pl.corr(pl.col("userID").rank(), pl.col(f"{column}_right").rank())).item()
        assert abs(correlation) < 0.8, f"the order of {column} correlates with the original ids"


def test_csv_formulas_are_escaped(town_data_directory, tmp_path):
    files = list(run_export(town_data_directory, tmp_path, *ALL_FORMAT_FLAGS, "--keep-ids").rglob("*.csv"))
    assert {"poi_ids.csv", "pois.csv", "train.csv", "users.csv", "queries.csv"} <= {file.name for file in files}
    for file in files:
        rows = csv.reader(lines := file.read_text().splitlines(), delimiter=";" if ";" in lines[0] else ",")
        assert [cell for row in rows for cell in row if cell.startswith(("=", "+", "@"))] == [], file


@pytest.mark.parametrize("options", [(), ("--keep-ids",), ("--include-withheld",)], ids=str)
def test_predictions_for_exported_splits_are_scored(town_data_directory, tmp_path, options):
    data_directory = shutil.copytree(town_data_directory, tmp_path / "data", symlinks=True)
    splits_directory = run_export(data_directory, tmp_path, "--splits", *options) / "splits"
    users, places, stops, queries = (
        pl.read_csv(splits_directory / f"{name}.csv", infer_schema=False)
        for name in ("warm-0-0/users", "warm-0-0/candidates", "trajectories", "queries")
    )
    users.join(places.with_row_index("rank"), how="cross").write_csv(tmp_path / "lists.csv")
    stops.join(queries, on="trajectory_id", how="semi").write_csv(tmp_path / "oracle.csv")
    rankings_result, routes_result = (
        run_cli("score", "town", tmp_path / f"{name}.csv", "--data", data_directory) for name in ("lists", "oracle")
    )
    assert (rankings_result.code, routes_result.code) == (0, 0), rankings_result.err + routes_result.err
    assert "1 withheld places are scored too" in rankings_result.err
    assert ("no withheld stop were scored" in routes_result.err) == ("--include-withheld" not in options)
    assert run_query(data_directory, "SELECT f1, queries FROM benchmark_itineraries") == [(1, queries.height)]


def test_nominatim_positions_are_attributed(town_data_directory, tmp_path):
    directory = run_export(town_data_directory, tmp_path, *ALL_FORMAT_FLAGS)
    assert json.loads((directory / "manifest.json").read_text())["attribution"] == NOMINATIM_CREDIT
    assert json.loads((directory / "geojson/places.geojson").read_text())["attribution"] == NOMINATIM_CREDIT
    assert geopandas.read_parquet(directory / "geoparquet/places.parquet").attrs == {"attribution": NOMINATIM_CREDIT}
    assert NOMINATIM_CREDIT.encode() in (directory / "geopackage/town.gpkg").read_bytes()
    assert all(NOMINATIM_CREDIT in (directory / name / "ATTRIBUTION.txt").read_text() for name in EXPORT_FORMATS)

    run_cli("report", "town", "--out", tmp_path / "report.html", "--data", town_data_directory)
    assert NOMINATIM_CREDIT in (tmp_path / "report.html").read_text().partition("<footer>")[2].partition("</footer>")[0]
    body = jobs.build_places_body(DataDirectory.from_path(town_data_directory), "town")
    assert body.credit == NOMINATIM_CREDIT
    assert {row["poi_id"]: row["credit"] for row in json.loads(body.content) if row["credit"]} == {"2": body.credit}
    assert geoassets.open(town_data_directory).city("town").plan("2", hours=3).credit == NOMINATIM_CREDIT
