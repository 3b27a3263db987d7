import json
import shutil
from unittest import mock

import pytest

from geoassets.assets.graph import SCHEMAS
from geoassets.inputs.tables.check_ins import read_check_ins
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.publish import publish_snapshot
from geoassets.storage.published import PublishedCity
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import (
    ALL_ASSET_NAMES,
    add_small_city,
    append_text,
    create_city_directory,
    find_downstream_assets,
    generate_photo_cluster,
    get_published_cities,
    read_all_tables,
    run_cli,
    run_query,
    run_refresh,
)


def get_status(data_directory, city):
    return json.loads(run_cli("status", city, "--data", data_directory, "--json").out)[city]


def test_second_refresh_computes_nothing_after_move_or_touch(data_directory):
    (data_directory / "cities/harbour/pois.csv").touch()
    (data_directory / "cities/harbour/notes.txt").write_text("not an input")
    result = run_cli("refresh", "--data", data_directory, "--json")
    assert json.loads(result.out) == {
        city: {"computed": [], "reused": ALL_ASSET_NAMES} for city in ("harbour", "hills")
    }
    assert "is up to date" in result.err


def test_changed_city_does_not_recompute_other_cities(data_directory):
    add_small_city(data_directory, "town")
    assert run_refresh(data_directory) == {"harbour": set(), "hills": set(), "town": set(ALL_ASSET_NAMES)}
    append_text(data_directory / "cities/town/visits.csv", "newcomer,1,1700000000\n")
    assert get_status(data_directory, "town")["stale"]["check_ins"] == "its files changed"
    computed_by_city = run_refresh(data_directory)
    assert computed_by_city["harbour"] == computed_by_city["hills"] == set()
    assert {"check_ins", "visits", "recommendations"} <= computed_by_city["town"] <= find_downstream_assets("check_ins")
    assert run_query(data_directory, "SELECT count(*) FROM recommendations WHERE user_id = 'newcomer'") == [(7,)]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("[lists]\nlength = 3", {"recommendations", "new_poi_recommendations"}),
        ("[trajectories]\ngap_hours = 0.5", find_downstream_assets("trajectory_stops", "recommender_models")),
        ("[visit_merging]\ngap_hours = 6.001", {"visits"}),
        ("[trajectories]\ngap_hours = 8  # the default", set()),
    ],
)
def test_setting_recomputes_only_affected_assets(data_directory, setting, expected):
    append_text(data_directory / "cities/hills/city.toml", setting)
    assert run_refresh(data_directory)["hills"] == expected


def test_failed_run_keeps_last_publication_and_next_run_resumes(data_directory):
    tables_before = read_all_tables(data_directory)
    append_text(data_directory / "cities/hills/city.toml", "[trajectories]\ngap_hours = 0.5")
    with mock.patch("geoassets.evaluation.itineraries.summarise_predictions", side_effect=RuntimeError("out of luck")):
        result = run_cli("refresh", "--data", data_directory)
    assert (result.code, result.err.strip()) == (1, "hills failed: RuntimeError: out of luck")
    assert read_all_tables(data_directory) == tables_before
    assert get_status(data_directory, "hills")["error"] == "itinerary_metrics: RuntimeError: out of luck"
    assert run_refresh(data_directory)["hills"] - find_downstream_assets("recommender_models") == {
        "itinerary_metrics",
        "itineraries",
    }
    assert get_status(data_directory, "hills")["state"] == "fresh"
    assert read_all_tables(data_directory) != tables_before


def test_invalid_city_fails_in_isolation_with_one_line_error(data_directory):
    add_small_city(data_directory, "town")
    (data_directory / "cities/hills/photos.csv").write_text("user,lat,lon\nann,0,0\n")
    result = run_cli("refresh", "--data", data_directory)
    assert result.code == 1
    assert result.err.startswith("hills failed: photos.csv has no valid rows")
    assert result.err.count("\n") == 1
    assert get_published_cities(data_directory) == {"harbour", "hills", "town"}


def test_deleted_stored_file_is_rebuilt(data_directory):
    store = CityStore(DataDirectory.from_path(data_directory), "hills")
    (store.object_directory / store.read_records("built")["trajectories"].parts["table"]).unlink()
    assert run_refresh(data_directory)["hills"] == {"trajectories"}


def test_file_modified_during_read_is_read_again(tmp_path):
    visits_path = add_small_city(tmp_path, "town") / "visits.csv"

    def read_then_append_row(*arguments):
        output = read_check_ins(*arguments)
        if "latecomer" not in visits_path.read_text():
            append_text(visits_path, "latecomer,1,1700000000\n")
        return output

    with mock.patch("geoassets.inputs.tables.check_ins.read_check_ins", read_then_append_row):
        run_refresh(tmp_path)
    assert run_query(tmp_path, "SELECT count(*) FROM visits WHERE user_id = 'latecomer'") == [(1,)]


def test_removed_city_is_unpublished_unless_cities_directory_is_empty(data_directory):
    (data_directory / "cities").rename(data_directory / "away")
    (data_directory / "cities").mkdir()
    assert run_cli("refresh", "--data", data_directory).code == 1
    publish_snapshot(DataDirectory.from_path(data_directory), SCHEMAS)
    assert get_published_cities(data_directory) == {"harbour", "hills"}
    shutil.move(data_directory / "away/harbour", data_directory / "cities")
    assert run_refresh(data_directory) == {"harbour": set()}
    assert get_published_cities(data_directory) == {"harbour"}


def test_discovered_ids_are_stable_when_photos_are_added(data_directory):
    pois_before = run_query(data_directory, "SELECT poi_id, name FROM pois WHERE city = 'hills'")
    photo_rows = generate_photo_cluster(-42.05, 146.4, "pier")
    append_text(data_directory / "cities/hills/photos.csv", photo_rows)
    run_refresh(data_directory)
    assert set(run_query(data_directory, "SELECT poi_id, name FROM pois WHERE city = 'hills'")) == {
        *pois_before,
        ("9", "Pier"),
    }


EDGE_CASE_CITIES = {
    "a city with no match": {"photos": "user,lat,lon\na,1,2\nb,1,2\n", "pois": "name,lat,lon\nZoo,40,40\n"},
    "São Paulo": {"photos": "user,lat,lon,time,tags\na,-23.5,-46.6,2020-01-01 10:00,praça\n"},
    "L'Aquila [old]*": {"visits": "user,poi\na,x\nb,x\n", "new_pois": "name,lat,lon\nNew,1,2\n"},
    "everywhere": {
        "visits": "user,poi,time\n"
        + "".join(f"{user},{poi},2020-01-01 1{poi}:00\n" for user in "acd" for poi in range(6))
        + "b,1,\n"
    },
    "scattered": {
        "photos": "user,lat,lon\n" + "".join(f"u{n},{n},{n}\n" for n in range(1, 20)),
        "new_pois": "name,lat,lon\nNew,1,2\n",
    },
}


def test_edge_case_cities_are_published_starting_with_empty_one(tmp_path):
    for name, files in EDGE_CASE_CITIES.items():
        for stem, csv_text in files.items():
            (create_city_directory(tmp_path, name) / f"{stem}.csv").write_text(csv_text)
        run_refresh(tmp_path, name)
        assert run_cli("report", name, "--data", tmp_path).code == run_cli("export", name, "--data", tmp_path).code == 0
    assert get_published_cities(tmp_path) == set(EDGE_CASE_CITIES)
    assert run_query(
        tmp_path, "SELECT user_id, count(*) FROM recommendations WHERE city = 'everywhere' GROUP BY 1"
    ) == [("b", 5)]
    assert run_query(tmp_path, "SELECT name FROM pois WHERE city = 'São Paulo'") == [("Place 1",)], (
        "a single user's tags must not name a place"
    )
    assert run_query(tmp_path, "SELECT DISTINCT method FROM recommender_models") == [("popularity",)]
    assert run_query(tmp_path, "FROM cnnmf_factors WHERE list_bool_or([isnan(x) FOR x IN factors])") == []
    assert "topics" in get_status(tmp_path, "everywhere")["would_fill"]["tags in the photos"]
    assert "too few to beat popularity" in " ".join(get_status(tmp_path, "everywhere")["warnings"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("[discovery]\nmin_user = 3", "unknown setting discovery.min_user. Did you mean 'min_users'?"),
        ("prest = 'paper'", "Did you mean 'preset'"),
        ("radius_m = 50", "It belongs under [matching]"),
        ("timezone = 'Europe/Pariss'", "Did you mean 'Europe/Paris'"),
        ("[matching]\nradius_m = -1", "matching.radius_m: Input should be greater than 0"),
        ("name = Lyon", "city.toml: Invalid value"),
    ],
)
def test_invalid_setting_reports_error_with_hint(data_directory, setting, message):
    append_text(data_directory / "cities/hills/city.toml", setting)
    result = run_cli("refresh", "--data", data_directory)
    assert result.code == 1
    assert message in result.err


def test_newer_store_format_is_rejected(data_directory):
    (data_directory / ".geoassets/format.json").write_text('{"version": 99}')
    assert "has format version 99" in run_cli("refresh", "--data", data_directory).err


def test_status_lists_problems_first(data_directory):
    assert run_cli("status", "--data", data_directory).out.startswith("Nothing needs attention.")
    append_text(add_small_city(data_directory, "town") / "pois.csv", "99,Far away,park,10,10\n")
    run_refresh(data_directory)
    append_text(data_directory / "cities/hills/city.toml", "prest = 'paper'")
    append_text(data_directory / "cities/harbour/city.toml", "\n[lists]\nlength = 1")
    lines = run_cli("status", "--data", data_directory).out.splitlines()
    assert lines[0].startswith("hills: failed. city.toml: unknown setting prest.")
    assert lines[1].startswith(
        "harbour: stale. Run `geoassets refresh`. Cause: recommendations, "
        "new_poi_recommendations (the lists setting changed)"
    )
    assert lines[2].startswith("town: Far from the other places")
    assert len(lines) < 12
    assert "empty without a photos file: photos" in run_cli("status", "town", "--data", data_directory).out


def test_recommender_trips_use_configured_gap(data_directory):
    def read_same_trip_totals():
        store = CityStore(DataDirectory.from_path(data_directory), "hills")
        return PublishedCity(store).read_output("recommender_models").arrays["statistics/links/totals"][:, 1]

    totals_before = read_same_trip_totals()
    append_text(data_directory / "cities/hills/city.toml", "[trajectories]\ngap_hours = 0.01")
    run_refresh(data_directory)
    assert abs(read_same_trip_totals() - totals_before).max() > 0.05
