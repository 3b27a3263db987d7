import json
from datetime import datetime, time

import geopandas
import gpxpy
import icalendar
import polars as pl
import pytest

import geoassets
from geoassets import UserError
from geoassets.itineraries.registry import PLANNERS
from geoassets_tests.helpers import run_cli, run_query

MONDAY, SATURDAY = datetime(2026, 5, 18, 9, 30), datetime(2026, 5, 16, 9)


@pytest.fixture(scope="module")
def city(published):
    return geoassets.open(published).city("harbour")


@pytest.mark.parametrize("method", [name for name, planner in PLANNERS.items() if planner.supports_requests])
def test_every_method_respects_endpoints_length_and_filters(city, method):
    plan = city.plan(
        start="4", end="O'Brien", stops=5, include=["9"], exclude=["1", "3"], method=method, user_id="u001"
    )
    assert (plan.poi_ids[0], plan.poi_ids[-1], len(set(plan.poi_ids))) == ("4", "2", 5)
    assert "9" in plan.poi_ids
    assert not {"1", "3"} & set(plan.poi_ids)
    assert plan.is_optimal
    assert 2 < len(city.plan("4", "2", hours=4, method=method).poi_ids) < 10


def test_open_ended_route_and_round_trip(city):
    open_ended_ids, round_trip_ids = city.plan("4", stops=4).poi_ids, city.plan("4", "4", stops=4).poi_ids
    assert len(open_ended_ids) == len(set(open_ended_ids)) == 4
    assert (round_trip_ids[0], round_trip_ids[-1], len(round_trip_ids), len(set(round_trip_ids))) == ("4", "4", 4, 3)


def test_plan_fills_time_budget_without_exceeding_it(city):
    slow_plan, fast_plan = (city.plan("4", "2", hours=6, speed_kmh=speed) for speed in (2, 20))
    for plan in (slow_plan, fast_plan):
        assert 310 < plan.duration_minutes <= 360
        assert plan.duration_minutes == pytest.approx(
            plan.stops.select(pl.sum_horizontal("^(walk|wait|stay)_minutes$").sum()).item()
        )
    assert len(fast_plan.poi_ids) > len(slow_plan.poi_ids)


def test_plan_respects_opening_hours(city):
    categories = city.table("pois").select("poi_id", "category")
    monday_stops = city.plan("4", hours=8, at=MONDAY).stops.join(categories, on="poi_id")
    assert "museum" not in monday_stops["category"]
    saturday_stops = city.plan("4", stops=2, at=SATURDAY.replace(hour=8), include=["3"]).stops
    assert saturday_stops["arrives_at"][1].time() == time(10)
    assert saturday_stops["wait_minutes"][1] > 0


def test_k_best_routes_have_distinct_poi_sets(city):
    plans = city.plans(4, "4", "2", 4)
    assert plans[0].poi_ids == city.plan("4", "2", 4).poi_ids
    assert len({frozenset(plan.poi_ids) for plan in plans}) == 4
    assert [plan.score for plan in plans] == sorted((plan.score for plan in plans), reverse=True)


def test_new_pois_are_candidates_only_on_request(city):
    assert "new-1" not in city.plan("4", "2", 15).poi_ids
    assert "new-1" in city.plan("4", "2", 16, new_places=True).poi_ids
    assert city.plan("Lantern Garden", "2", 3).poi_ids[0] == "new-1"


def test_visited_pois_bias_route_towards_their_category(city):
    pois = city.table("pois")

    def count_garden_stops(category):
        visited = pois.filter(category=category)["poi_id"].to_list()[:2]
        stops = [stop for start in pois["poi_id"] for stop in city.plan(start, stops=3, visited=visited).poi_ids[1:]]
        return sum(stop in pois.filter(category="garden")["poi_id"] for stop in stops)

    assert count_garden_stops("garden") > count_garden_stops("castle")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "stops, hours or both"),
        ({"stops": 40}, "At most 15 stops"),
        ({"stops": 3, "include": ["5", "6"]}, "require 4 stops"),
        ({"stops": 4, "include": ["5"], "exclude": ["5"]}, "is in exclude and also in start, end or include"),
        ({"hours": 0.2}, "direct route takes"),
        ({"hours": 2, "stops": 9}, "fits within 2 hours|possible within 2 hours"),
        ({"stops": 3, "include": ["3"], "at": MONDAY}, "is closed at the planned time"),
        ({"stops": 3, "include": ["Lantren Garden"]}, "Did you mean 'Lantern Garden'"),
        ({"stops": 3, "method": "markov_pth"}, "Did you mean 'markov_path'"),
        ({"stops": 3, "user_id": "nobody"}, "no trips by user"),
        ({"hours": 72}, "hours must be <= 18, got 72.*--days"),
        ({"hours": 8, "like": ["musuem"]}, "Did you mean 'museum'"),
        ({"hours": 8, "lunch": "12:30/60"}, "requires a start time"),
        ({"hours": 8, "lunch": "noon", "at": MONDAY}, "Invalid lunch='noon': expected HH:MM"),
        ({"hours": 8, "lunch": "13:00-12:00", "at": MONDAY}, "ends before it starts"),
        ({"hours": 8, "lunch": "12:30/241", "at": MONDAY}, "1 to 240 minutes"),
        ({"hours": 2, "lunch": "12:30/60", "at": MONDAY}, "not within the plan"),
        ({"hours": 8, "round_trip": True}, "not both"),
    ],
)
def test_invalid_request_raises_descriptive_error(city, arguments, message):
    with pytest.raises(UserError, match=message):
        city.plan("4", "2", **arguments)


def test_saved_plan_is_valid_gpx_and_geojson(published, tmp_path):
    arguments = [
        "plan",
        "harbour",
        "--start",
        "1",
        "--stops",
        4,
        "--at",
        SATURDAY,
        "--data",
        published,
        "--json",
        "--save",
    ]
    [plan] = json.loads(run_cli(*arguments, tmp_path / "a.gpx").out)
    run_cli(*arguments, tmp_path / "a.geojson")
    names = [stop["name"] for stop in plan["stops"]]
    assert [point.name for point in gpxpy.parse((tmp_path / "a.gpx").read_text()).routes[0].points] == names
    assert geopandas.read_file(tmp_path / "a.geojson")["name"].dropna().tolist() == names


def test_pois_resolve_from_comma_list_or_unambiguous_substring(city):
    assert {"1", "2"} <= set(city.plan("4", "5", 5, include=["1,2"]).poi_ids)
    assert "12" in city.plan("4", "5", 5, exclude="1, 2", include=[12]).poi_ids
    assert city.plan("lantern", "2", 3).poi_ids[0] == "new-1"
    for poi_query, message in (
        ("1 2", "no place"),
        ("1.2", "no place"),
        ("-1", "no place"),
        ("Garden", "Several places"),
    ):
        with pytest.raises(UserError, match=message):
            city.plan(poi_query, stops=3)


def test_visited_pois_are_excluded_unless_requested(city):
    for request in ({"hours": 8}, {"stops": 5}):
        visited_ids = city.plan("4", **request).poi_ids[1:]
        assert not set(city.plan("4", **request, visited=visited_ids).poi_ids) & set(visited_ids)
        assert visited_ids[0] in city.plan("4", **request, visited=visited_ids, include=visited_ids[:1]).poi_ids
        assert set(city.plan("4", **request, visited=visited_ids, revisit=True).poi_ids) & set(visited_ids)
    user_poi_ids = set(city.table("visits").filter(user_id="u001")["poi_id"])
    assert not user_poi_ids & {poi_id for day in city.plan_days("4", 2, user_id="u001") for poi_id in day.poi_ids}


def test_coordinate_start_yields_base_stops_without_poi_id(city):
    base_lat_lon = city.table("pois").select("lat", "lon").mean().row(0)
    plan = city.plan(base_lat_lon, stops=5, round_trip=True)
    assert plan.stops["kind"].to_list() == ["base", "place", "place", "place", "base"]
    assert plan.poi_ids == plan.stops["poi_id"].drop_nulls().to_list()
    with pytest.raises(UserError, match=r"the order is \(latitude, longitude\)"):
        city.plan(base_lat_lon[::-1], hours=4)


def test_k_best_day_plans_have_distinct_poi_sets(city):
    plans = city.plans(4, "4", hours=6)
    assert plans[0].poi_ids == city.plan("4", hours=6).poi_ids
    assert len({frozenset(plan.poi_ids) for plan in plans}) == 4
    assert [plan.score for plan in plans] == sorted((plan.score for plan in plans), reverse=True)


def test_multi_day_plan_is_printed_and_saved_as_calendar(published, city, tmp_path):
    arguments = ("plan", "harbour", "--start=54.2,-4.6", "--days=2", "--data", published)
    output = run_cli(
        *arguments, "--at=2026-05-16 9:30", "--hours=8", "--lunch=12:30/45", "--save", tmp_path / "a.ics"
    ).out
    assert all(text in output for text in ("Day 2: Sunday 17 May 2026", "09:30", "12:30", "check hours"))
    assert "optimal" not in output
    days = city.plan_days((54.2, -4.6), 2, "2026-05-16", day_hours="9:30-17:30", lunch="12:30/45")
    non_base_stops = pl.concat(day.stops for day in days).filter(pl.col("kind") != "base")
    events = icalendar.Calendar.from_ical((tmp_path / "a.ics").read_bytes()).events
    assert [(event["summary"], event.start.replace(tzinfo=None), event.duration.seconds / 60) for event in events] == (
        non_base_stops.select("name", "arrives_at", "stay_minutes").rows()
    )
    assert events[0].start.utcoffset().seconds == 3600
    days.save(tmp_path / "a.gpx")
    assert len(gpxpy.parse((tmp_path / "a.gpx").read_text()).routes) == 2
    with pytest.raises(UserError, match="calendar requires a start time"):
        city.plan("4", hours=3).save(tmp_path / "b.ics")


def test_precomputed_day_plans_are_published(published):
    rows = run_query(
        published,
        "SELECT days, count(DISTINCT day), count(poi_id) - count(DISTINCT poi_id), min(arrives_at), "
        "count(*) FILTER (kind = 'lunch') FROM day_plans WHERE city = 'harbour' GROUP BY days ORDER BY days",
    )
    assert rows == [(days, days, 0, time(9), days) for days in (1, 2, 3)]


def test_custom_planner_plugin_is_used(city, tmp_path):
    (tmp_path / "my.py").write_text(
        "import numpy as np\nfrom geoassets.itineraries.method import Planner\n"
        "class Last(Planner):\n    def gains(self, query): return np.arange(self.trips.place_count) + 1.0\n"
        "class Fixed(Last):\n    def predict(self, query): return [query.start, 6, query.end], False\n"
    )
    last_poi_id = city.table("pois")["poi_id"][-1]
    assert city.plan("1", "2", 3, method=f"{tmp_path}/my.py:Last").poi_ids == ["1", last_poi_id, "2"]
    assert city.plan("1", "2", 3, method=f"{tmp_path}/my.py:Fixed").poi_ids == ["1", "7", "2"]
