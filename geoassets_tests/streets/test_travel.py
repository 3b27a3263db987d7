import json

import gpxpy
import numpy as np
import pytest

import geoassets
from geoassets.common.errors import UserError
from geoassets.common.geo import compute_distance_km
from geoassets.demo.town import Town
from geoassets.demo.town_map import write_map
from geoassets_tests.helpers import (
    add_small_city,
    build_assets,
    find_downstream_assets,
    run_cli,
    run_query,
    run_refresh,
)

ATTRIBUTION = "© OpenStreetMap contributors"
TRAINED_ASSETS = {
    "wmf_factors",
    "cnn_models",
    "recommender_models",
    "itinerary_models",
    "topics",
    "recommendation_metrics",
}


@pytest.fixture(scope="module")
def mapped_city(tmp_path_factory):
    """Add a map and travel times to a refreshed city; return the data directory and the rematerialized assets."""
    data_directory = tmp_path_factory.mktemp("mapped")
    city_directory = add_small_city(data_directory, "town", user_count=60)
    run_refresh(data_directory)
    write_map(Town(0, 8), city_directory / "map.osm")
    (city_directory / "travel_times.csv").write_text("from_id,to_id,travel_time\n1,2,3\n2,1,4\n1,3,2.5\n1,4,\n1,99,5\n")
    return data_directory, run_refresh(data_directory)["town"]


def test_adding_map_provides_hours_and_streets_without_retraining(mapped_city):
    data_directory, computed_assets = mapped_city
    assert {"streets", "sights", "map_layers", "pois", "itineraries"} <= computed_assets
    assert not computed_assets & {*TRAINED_ASSETS, "visits"}
    assert run_query(
        data_directory, "SELECT category, kind, opening_hours, osm_id LIKE 'way/%' FROM pois WHERE poi_id IN ('2', '3')"
    ) == [
        ("garden", "park", None, True),
        ("museum", "museum", "Tu-Su 10:00-17:00", True),
    ]
    assert run_query(data_directory, "SELECT input, line FROM rejected_rows") == [("travel_times", 6)]
    assert not find_downstream_assets("streets", "map_layers", "travel_times") & TRAINED_ASSETS


def test_source_precedence_is_travel_times_then_streets_then_straight_line(mapped_city):
    city = geoassets.open(mapped_city[0]).city("town")
    pois = city.table("pois")
    (lat, lon), name = pois.select("lat", "lon").row(0), pois["name"][1]
    table_legs = [city.travel(*endpoints) for endpoints in (("1", name), (2, 1), ("3", "1"))]
    assert [(leg.minutes, leg.source) for leg in table_legs] == [
        (3, "travel_times"),
        (4, "travel_times"),
        (2.5, "travel_times"),
    ]
    walk = city.travel("1", "4", speed_kmh=5)
    assert (walk.source, walk.credit, walk.minutes) == ("streets", ATTRIBUTION, pytest.approx(walk.km * 12, rel=1e-3))
    assert walk.line.coords[0] == (lon, lat)
    assert city.travel((lat, lon), "2").source == "streets"
    assert city.travel(*[tuple(walk.line.coords[2])[::-1]] * 2).km == 0
    off_network_leg = city.travel("1", (lat + 0.1, lon))
    assert (off_network_leg.source, off_network_leg.credit) == ("straight_line", None)
    assert off_network_leg.km == pytest.approx(1.3 * compute_distance_km(lat, lon, lat + 0.1, lon))
    for point in ((95, 0), (1, 2, 3), (np.nan, 0), None):
        with pytest.raises(UserError, match="Invalid point"):
            city.travel("1", point)
    result = run_cli("travel", "town", "-33.9,18.4", "-33.8,18.4", "--data", mapped_city[0], "--json")
    assert json.loads(result.out)["km"] == pytest.approx(1.3 * 11.12, abs=0.01)


def test_timed_plan_uses_travel_times_and_exports_street_geometry(mapped_city, tmp_path):
    city = geoassets.open(mapped_city[0]).city("town")
    plan = city.plan("1", hours=3.5, at="2026-05-16 10:00")
    legs = [city.travel(*endpoints) for endpoints in zip(plan.poi_ids, plan.poi_ids[1:], strict=False)]
    assert plan.stops["walk_minutes"][1:].to_list() == pytest.approx([leg.minutes for leg in legs])
    assert plan.stops["travel_source"].to_list() == [None, *(leg.source for leg in legs)]
    assert plan.duration_minutes <= 210
    for suffix in ("geojson", "gpx"):
        plan.save(tmp_path / f"plan.{suffix}")
    geojson = json.loads((tmp_path / "plan.geojson").read_text())
    line = np.array(geojson["features"][0]["geometry"]["coordinates"])
    assert compute_distance_km(*line[:-1, ::-1].T, *line[1:, ::-1].T).sum() == pytest.approx(plan.distance_km)
    assert geojson["attribution"] == ATTRIBUTION
    track = gpxpy.parse((tmp_path / "plan.gpx").read_text())
    assert track.length_2d() == pytest.approx(1000 * plan.distance_km, rel=0.01)
    assert track.copyright_author in ATTRIBUTION


def test_outputs_with_map_data_include_attribution(mapped_city, tmp_path):
    data_directory = mapped_city[0]
    for command in (("plan", "town", "--start=1", "--stops=3"), ("recommend", "town"), ("travel", "town", "2", "5")):
        assert ATTRIBUTION in " ".join(run_cli(*command, "--data", data_directory).out.split())
    assert run_cli("report", "town", "--out", tmp_path / "a.html", "--data", data_directory).code == 0
    assert ATTRIBUTION in (tmp_path / "a.html").read_text()
    assert run_cli("export", "town", "--format=geojson", "--out", tmp_path / "out", "--data", data_directory).code == 0
    assert json.loads(next(tmp_path.glob("out/**/places.geojson")).read_text())["attribution"] == ATTRIBUTION


@pytest.mark.parametrize(
    ("csv_text", "message"),
    [
        ("from_id,to_id,travel_time\n1,2,-4", "line 2.*negative"),
        ("from_id,to_id,travel_time\n1,2,soon", "line 2.*not a number"),
        ("from_id,to_id,travel_time (bells)\n1,2,4", "unknown unit 'bells'"),
        ("from_id,to_id,travel_time\na,b,4", "no place has the id 'a'"),
    ],
)
def test_invalid_travel_times_are_rejected(tmp_path, csv_text, message):
    (add_small_city(tmp_path, "town") / "travel_times.csv").write_text(csv_text)
    with pytest.raises(UserError, match=message):
        build_assets(tmp_path / "cities/town", "travel_times")
