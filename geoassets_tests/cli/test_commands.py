import csv
import io
import json
import subprocess
import sys

import pytest

import geoassets
from geoassets_tests.helpers import ALL_ASSET_NAMES, add_small_city, run_cli

NAMES_QUERY = "SELECT name, -1 AS number FROM pois WHERE city = 'harbour' LIMIT 3"
UNSAFE_NAMES = ["<script>alert(1)</script>", "O'Brien", "=1+1"]


def test_sql_outputs_unsafe_strings_as_text_in_every_format(published):
    def run_sql(*options):
        return run_cli("sql", NAMES_QUERY, "--data", published, *options).out

    assert all(name in run_sql() for name in UNSAFE_NAMES)
    assert [row["name"] for row in json.loads(run_sql("--format", "json"))] == UNSAFE_NAMES
    assert list(csv.reader(io.StringIO(run_sql("--format", "csv"))))[1:] == [
        [name, "-1"] for name in (*UNSAFE_NAMES[:2], "'=1+1")
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "DROP TABLE visits"], "read-only"),
        (["sql", "FROM visitz"], 'Did you mean "visits"'),
        (["refresh", "harbor"], "Did you mean 'harbour'"),
        (["recommend", "harbor"], "Did you mean 'harbour'"),
        (["plan", "harbour", "--start", "1"], "Give stops, hours or both"),
        (["export", "-f", "shape"], "Unknown format 'shape'"),
        (["datasets", "osakka"], "Did you mean 'osaka'"),
        (["extract", "dump", "--box", "../x=1,2,3,4"], "Invalid city name '../x': expected a directory name"),
    ],
)
def test_user_error_prints_one_line(published, arguments, message):
    result = run_cli("--data", published, *arguments)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert message in result.err


def test_empty_data_directory_error_suggests_the_next_command(tmp_path):
    assert "geoassets demo" in run_cli("refresh", "--data", tmp_path).err
    assert "geoassets refresh" in run_cli("sql", "SELECT 1", "--data", tmp_path).err


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--help"], "polars numpy numba pydantic"),
        (["sql", "FROM city_overview"], "polars"),
        (["refresh"], "numba duckdb"),
    ],
)
def test_commands_do_not_import_unneeded_modules(published, arguments, forbidden_modules):
    command = [sys.executable, "-X", "importtime", "-m", "geoassets", "--data", published, *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported_modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported_modules
    assert not imported_modules & {"torch", "dagster", *forbidden_modules.split()}


def test_refresh_without_images_does_not_import_torch(tmp_path):
    add_small_city(tmp_path, "town")
    command = [sys.executable, "-X", "importtime", "-m", "geoassets", "refresh", "--json", "--data", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout) == {"town": {"computed": ALL_ASSET_NAMES, "reused": []}}
    assert not [line for line in result.stderr.splitlines() if line.endswith("| torch")]


def test_python_api_returns_tables_and_geodataframes(published):
    project = geoassets.open(published)
    city = project.city("hills")
    assert project.cities() == ["harbour", "hills"]
    assert project.table("visits").filter(city="hills").drop("city").equals(city.table("visits"))
    places = city.places()
    assert places.crs.to_epsg() == 4326
    assert places["outline"].contains(places.geometry).all()
    assert len(city.trajectories()) == city.table("trajectories").height
