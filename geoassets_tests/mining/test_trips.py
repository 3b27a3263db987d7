from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoassets.common.geo import compute_distance_km
from geoassets.mining.matching import match_photos
from geoassets_tests.helpers import build_assets

PUBLISHED_COUNTS = {  # photos, users, trajectories and stops
    "toronto": (39_419, 1395, 6057, 7607),
    "edinburgh": (33_944, 1454, 5028, 7853),
    "glasgow": (11_434, 601, 2227, 2749),
    "osaka": (7747, 450, 1115, 1372),
    "melbourne": (23_995, 1000, 5106, 7246),
}


def count_entities(stops):
    return stops["photo_count"].sum(), stops["user_id"].n_unique(), stops["trajectory_id"].n_unique(), stops.height


def build_trip_assets(directory, *assets, **csv_by_stem):
    for stem, csv_text in csv_by_stem.items():
        (directory / f"{stem}.csv").write_text(csv_text)
    return build_assets(directory, "visits", "trajectories", *assets)


@pytest.mark.parametrize("city", PUBLISHED_COUNTS)
def test_chen_format_files_reproduce_published_counts(shared, city):
    assert (
        count_entities(build_assets(shared / "cities" / city, "trajectory_stops").trajectory_stops)
        == PUBLISHED_COUNTS[city]
    )


@pytest.mark.parametrize("city", list(PUBLISHED_COUNTS)[:4])
def test_lim_format_files_without_trip_ids_reproduce_published_counts(shared, tmp_path, city):
    lines = (shared / f"formats/ijcai15/userVisits-{city[:4].title()}.csv").read_text().splitlines()
    stops = build_trip_assets(tmp_path, visits="\n".join(line.rpartition(";")[0] for line in lines)).trajectory_stops
    assert count_entities(stops) == PUBLISHED_COUNTS[city]


def test_kumamoto_reproduces_published_result(shared):
    city = build_assets(shared / "cities/kumamoto", "trajectory_stops")
    photos, stops = (pl.read_csv(shared / f"expected/kumamoto/{name}-Kumamoto.csv") for name in ("userVisits", "traj"))
    assert set(city.photo_pois.select("photo_id", "poi_id").cast(int).rows()) == set(
        photos.select("photoID", "poiID").rows()
    )
    local_time = pl.from_epoch("startTime").dt.convert_time_zone("Asia/Tokyo").dt.replace_time_zone(None)
    expected = stops.group_by("trajID").agg(pl.struct("userID", "poiID", local_time, "#photo"))
    actual = city.trajectory_stops.group_by("trajectory_id").agg(
        pl.struct("user_id", pl.col("poi_id").cast(int), "arrived_at", "photo_count")
    )

    def collect_trips(table):
        return {frozenset(tuple(stop.values()) for stop in trip) for _, trip in table.iter_rows()}

    assert collect_trips(actual) == collect_trips(expected)
    assert len(collect_trips(actual)) == 137


@given(st.integers(0, 10**6), st.sampled_from([13.7, 180]))
def test_matching_equals_brute_force(seed, centre_lon):
    rng = np.random.default_rng(seed)
    lat, lon = 51 + rng.normal(0, 0.003, 210), (centre_lon + rng.normal(0, 0.004, 210) + 180) % 360 - 180
    pois = pl.DataFrame({"lat": lat[:10], "lon": lon[:10], "outline": pl.Series([None] * 10, dtype=pl.String)})
    distances_km = compute_distance_km(lat[:, None], lon[:, None], lat[:10], lon[:10])
    assert (
        match_photos(lat, lon, pois, 200) == np.where(distances_km.min(axis=1) < 0.2, distances_km.argmin(axis=1), -1)
    ).all()


def test_photos_inside_polygon_match_its_poi():
    squares = ["POLYGON((0 0,1 0,1 1,0 1,0 0))", "POLYGON((0 0,.2 0,.2 .2,0 .2,0 0))", None]
    pois = pl.DataFrame({"lat": [0.5, 0.1, 1.0], "lon": [0.5, 0.1, 1.0], "outline": squares})
    lat = np.array([0.9, 0.15, 0.9999, 1.0001, 2])
    assert match_photos(lat, lat, pois, 200).tolist() == [0, 1, 0, 2, -1]


def test_gaps_split_visits_at_six_hours_and_trajectories_at_eight(tmp_path):
    poi_times = [
        ("a", "01 00:00"),
        ("b", "01 01:00"),
        ("a", "01 06:00"),
        ("a", "01 12:01"),
        ("b", "01 20:01"),
        ("a", "02 04:02"),
    ]
    city = build_trip_assets(
        tmp_path, visits="user,poi,time\n" + "".join(f"u,{poi},2020-05-{time}\n" for poi, time in reversed(poi_times))
    )
    assert city.visits.select("poi_id", "photo_count").rows() == [("a", 2), ("b", 1), ("a", 1), ("b", 1), ("a", 1)]
    assert city.visits["visited_at"][0] == datetime(2020, 5, 1, 3)
    stops = city.trajectory_stops.select("trajectory_id", "position", "poi_id", "photo_count")
    assert stops.rows() == [("1", 1, "a", 3), ("1", 2, "b", 2), ("2", 1, "a", 1)]


def test_date_only_input_yields_daily_visits_and_no_trajectories(tmp_path):
    rows = "u,a,2020-05-02\nu,a,2020-05-02\nu,a,2020-05-03\nu,b,\nu,b,\nu,c,1864-01-01\n"
    city = build_trip_assets(tmp_path, "visit_contexts", visits="user,poi,date\n" + rows)
    assert city.visits["poi_id"].to_list() == ["b", "b", "c", "a", "a"]
    assert city.trajectories.is_empty()
    assert (
        city.visit_contexts.select("day_kind", "day_part", "season").rows()
        == [(None,) * 3] * 3 + [("weekend", None, "spring")] * 2
    )


def test_trip_ids_are_scoped_per_user(tmp_path):
    city = build_trip_assets(tmp_path, visits="user,poi,trip_id\nu,b,1\nu,a,1\nv,a,1\n")
    assert city.trajectory_stops.select("trajectory_id", "poi_id").rows() == [("u/1", "b"), ("u/1", "a"), ("v/1", "a")]


def test_checks_warn_only_on_anomalous_data(shared, tmp_path):
    def get_warning_names(city):
        return {name for record in city.records.values() for name, warning in record.warnings.items() if warning}

    assert get_warning_names(build_assets(shared / "cities/kumamoto", "visits", "pois")) == set()
    assert "id 26" in build_assets(shared / "cities/osaka", "pois").records["pois"].warnings["no_outlier"]
    photos = "user,lat,lon,time\n" + "".join(f"u,48.8,2.3,2020-05-{day:02} 03:00\n" for day in range(1, 29))
    assert get_warning_names(build_trip_assets(tmp_path, photos=photos, pois="name,lat,lon\nZoo,48.8,2.3\n")) == {
        "daytime",
        "many_users",
    }
    assert "photos_match" in get_warning_names(build_trip_assets(tmp_path, pois="name,lon,lat\nZoo,48.8,2.3\n"))
