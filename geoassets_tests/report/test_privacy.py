"""Recompute every count in the report's data from the distinct users in the source rows."""

import base64
import json
import random
import re
from datetime import datetime, time, timedelta

import polars as pl
import pytest

import geoassets
from geoassets.charts.city import render_city_charts
from geoassets.report.page import build_page_data
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import create_city_directory, run_refresh

SEEDS = range(8)
HOME_POSITION = 48.91234, 2.41234


def write_city(directory, seed):
    """Write a city with few users and dates, plus one user who dominates the visit counts and has a private home."""
    rng, rows = random.Random(seed), []
    places = [(f"p{n}", 48.85 + n / 300, 2.35 + n % 3 / 200) for n in range(rng.randint(3, 7))]
    for user in range(rng.choice([1, 2, 5, 9, 14, 25])):
        for _ in range(rng.choice([1, 1, 2, 6])):
            start = datetime(2019 + 2 * rng.randint(0, 1), rng.randint(1, 3), 7, rng.choice([0, 10, 11]))
            first_index = rng.randrange(2)
            for stop_index, place in enumerate(places[first_index : first_index + rng.randint(1, 5)]):
                rows.append((f"user{user}", *place, "Cafe", start + timedelta(hours=stop_index), f"common,user{user}s"))
    for day in range(25):
        for hour, place in ((4, (*places[0], "Cafe")), (5, ("secret", *HOME_POSITION, "Home (private)"))):
            rows.append(("loner", *place, datetime(2023, 6, 1 + day, hour), "diary"))
    table = pl.DataFrame(rows, ["user_id", "poi_id", "lat", "lon", "category", "time", "tags"], orient="row")
    table = [table, table, table.with_columns(pl.col("time").dt.date()), table.drop("time")][seed % 4]
    if seed % 3:
        table.drop("tags").write_csv(directory / "visits.csv")
    else:
        table.select("poi_id", "lat", "lon", "category").unique(maintain_order=True).write_csv(directory / "pois.csv")
        table.drop("poi_id", "category").write_csv(directory / "photos.csv")


@pytest.fixture(scope="module")
def cities_data_directory(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("privacy")
    for seed in SEEDS:
        write_city(create_city_directory(data_directory, f"city{seed}"), seed)
    run_refresh(data_directory)
    return data_directory


def find_users(rows, **filters):
    return {row["user_id"] for row in rows if all(row[name] == value for name, value in filters.items())}


def find_route_users(stops, poi_ids):
    user_ids = set()
    for trip in stops.partition_by("trajectory_id"):
        trip_poi_ids = [row["poi_id"] if row["arrived_at"].time() != time() else None for row in trip.to_dicts()]
        if any(trip_poi_ids[start : start + len(poi_ids)] == list(poi_ids) for start in range(len(trip_poi_ids))):
            user_ids.add(trip["user_id"][0])
    return user_ids


def iter_counts_with_users(page_data, project):
    """Yield each count with its set of users. Keys are popped from `page_data`, so that unchecked keys are detected."""
    city, visited_at = project.city(page_data["city"]), pl.col("visited_at")
    user_kinds = project.sql("SELECT user_id, user_kind FROM users WHERE city = ?", [page_data["city"]])
    has_time_of_day = pl.col("has_time") & (pl.col("arrived_at").dt.time() != time())
    time_bin_expressions = {
        "hours": pl.when(has_time_of_day).then(visited_at.dt.hour()),
        "weekdays": visited_at.dt.weekday() - 1,
        "months": visited_at.dt.month() - 1,
    }
    visits = city.table("visits").join(user_kinds, on="user_id")
    visits = visits.with_columns(
        **time_bin_expressions, month=visited_at.dt.strftime("%Y-%m"), day=visited_at.dt.date()
    ).to_dicts()
    stops, photos = city.table("trajectory_stops"), city.table("photos")

    def find_flow_users(from_poi_id, to_poi_id):
        if stops.height:
            return find_route_users(stops, [from_poi_id, to_poi_id])
        user_days = [
            {(row["user_id"], row["day"]) for row in visits if row["poi_id"] == poi_id}
            for poi_id in (from_poi_id, to_poi_id)
        ]
        return {user for user, _ in user_days[0] & user_days[1]}

    def iter_user_kind_counts(counts, **place_filter):
        if "people" in counts:
            yield counts.pop("people"), find_users(visits, **place_filter)
        counts_by_kind = {kind: counts.pop(f"{kind}s") for kind in ("visitor", "resident") if f"{kind}s" in counts}
        yield from (
            (count, find_users(visits, user_kind=kind, **place_filter))
            for kind, count in counts_by_kind.items()
            if count
        )
        assert not counts_by_kind or sum(counts_by_kind.values()) == len(find_users(visits, **place_filter)), (
            "a suppressed count can be derived by subtraction"
        )

    yield from iter_user_kind_counts(page_data["totals"])
    assert page_data.pop("totals").keys() <= ({"places", "visits", "photos"} if len(find_users(visits)) >= 3 else set())
    for place in page_data.pop("places"):
        poi_id = place.pop("id")
        assert "people" in place
        yield from iter_user_kind_counts(place, poi_id=poi_id)
        for time_unit in time_bin_expressions:
            yield from (
                (count, find_users(visits, poi_id=poi_id, **{time_unit: bin_index}))
                for bin_index, count in place.pop(time_unit, [])
            )
        yield from ((count, find_flow_users(other_poi_id, poi_id)) for other_poi_id, count in place.pop("from", []))
        yield from ((count, find_flow_users(poi_id, other_poi_id)) for other_poi_id, count in place.pop("to", []))
        assert place.keys() <= {"name", "category", "kind", "lat", "lon", "alike", "tags"}
    yield from ((count, find_flow_users(start, end)) for start, end, count in page_data.pop("flows"))
    yield from (
        (route["people"], find_route_users(stops, route["poi_ids"]))
        for route in page_data.pop("routes")
        if route["people"]
    )
    yield from (
        (count, find_users(visits, month=month)) for month, count in page_data.pop("months") if count is not None
    )
    for time_unit, counts in page_data.pop("busy").items():
        yield from ((count, find_users(visits, **{time_unit: bin_index})) for bin_index, count in counts)
    for lon, lat, count in page_data.pop("density")["cells"]:
        yield count, set(photos.filter((pl.col("lat") - lat).abs() + (pl.col("lon") - lon).abs() < 1e-3)["user_id"])


@pytest.mark.parametrize("seed", SEEDS)
def test_page_and_chart_counts_cover_at_least_three_users(cities_data_directory, seed):
    city = PublishedCity(CityStore(DataDirectory.from_path(cities_data_directory), f"city{seed}"))
    page_json = json.dumps(build_page_data(city))
    page_data = json.loads(page_json)
    has_reportable_place = (
        city.read_table("visits").group_by("poi_id").agg(pl.col("user_id").n_unique())["user_id"] >= 3
    ).any()
    counts_with_users = list(iter_counts_with_users(page_data, geoassets.open(cities_data_directory)))
    assert counts_with_users or not has_reportable_place
    assert [count for count, _ in counts_with_users] == [len(user_ids) for _, user_ids in counts_with_users]
    assert all(count >= 3 for count, _ in counts_with_users)
    assert page_data.pop("scores") == {}
    assert page_data.keys() == {
        "city",
        "name",
        "period",
        "findings",
        "flow_basis",
        "omissions",
        "base_map",
        "tiles",
        "map_credits",
        "more_credits",
    }

    chart_svgs = b"".join(
        base64.b64decode(re.search(r"base64,(.*)\)", markdown)[1])
        for markdown in render_city_charts(city.scan_table).values()
    )
    for output in (page_json, chart_svgs.decode()):
        assert not re.search(r"secret|loner|user\d|diary|48\.912|2\.412|2023", output)
