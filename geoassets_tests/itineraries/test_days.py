"""Tests of time-budgeted day plans."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise, permutations

import numpy as np
import polars as pl
import pytest
from opening_hours import OpeningHours

from geoassets import UserError
from geoassets.catalog.default_hours import DEFAULT_HOURS
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.stays import STAY_MINUTES_BY_KIND
from geoassets.maps.kinds import KINDS
from geoassets.streets.network import build_walking_network
from geoassets.streets.travel import TravelModel, Waypoint
from geoassets_tests.helpers import build_assets
from geoassets_tests.itineraries.cities import build_service, build_service_for_pois, make_poi
from geoassets_tests.osm import build_map_objects, make_way, metres_to_lon_lat

FRIDAY_MORNING = datetime(2027, 5, 14, 9)
BASE_LAT_LON = tuple(metres_to_lon_lat((0, 0))[0, ::-1])
OPENING_HOURS_CHOICES = [
    None,
    None,
    "24/7",
    "Tu-Su 10:00-17:00",
    "09:00-12:30,15:00-19:00",
    "Sa,Su 11:00-16:00",
    "18:00-02:00",
]


def plan_poi_ids(service, start=BASE_LAT_LON, **request_options):
    return [poi_id for day in service.plan_itineraries(Request(start, **request_options)) for poi_id in day.poi_ids]


def build_random_city(rng, poi_count):
    """Return POIs and their service; half the cities get travel times that may be asymmetric and non-metric."""
    pois = [
        make_poi(
            *rng.normal(0, 1500, 2),
            visitor_count=rng.integers(1, 40),
            kind=rng.choice(["museum", "square", "park", "church", "castle"]),
            opening_hours=rng.choice(OPENING_HOURS_CHOICES),
            stay_minutes=rng.choice([None, None, 5, 45, 130]),
        )
        for _ in range(poi_count)
    ]
    pairs = np.unique(rng.integers(poi_count, size=(3 * poi_count * rng.integers(2), 2)), axis=0).astype(str)
    travel_times = pl.DataFrame(pairs, ["from_id", "to_id"], orient="row").with_columns(
        travel_time=rng.uniform(1, 60, len(pairs))
    )
    return pois, build_service_for_pois(*pois, travel=TravelModel(travel_times, {}))


@pytest.mark.parametrize("seeds", np.arange(120).reshape(4, -1).tolist())
def test_plans_satisfy_all_request_constraints(seeds):
    feasible_count = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        pois, service = build_random_city(rng, rng.integers(8, 40))
        day_count, start = [(None, "0"), (None, BASE_LAT_LON), (int(rng.integers(1, 6)), BASE_LAT_LON)][seed % 3]
        request = Request(
            start,
            start if day_count else [None, start, "1"][rng.integers(3)],
            hours=float(rng.integers(6, 13)),
            at=FRIDAY_MORNING + timedelta(days=int(rng.integers(7)), minutes=int(rng.integers(-90, 150))),
            days=day_count,
            lunch=rng.choice(["12:30/60", "12:00-14:00/45", "none"]),
            max_walk_minutes=rng.choice([5, 30, 60]),
            include=["2", "3"][: rng.integers(3)],
            exclude=["4"],
            visited=["5"],
            avoid=["park"][: rng.integers(2)],
        )
        try:
            plan = service.plan_itineraries(request)
        except UserError:
            assert request.include or request.start == "0" or request.end == "1"
            continue
        feasible_count += 1
        assert plan == service.plan_itineraries(request)
        assert len(plan) == (day_count or 1)
        planned_ids = [poi_id for day in plan for poi_id in day.poi_ids[: -1 if request.end == "0" else None]]
        assert len(planned_ids) == len(set(planned_ids))
        assert set(request.include) <= set(planned_ids) <= set(map(str, range(len(pois)))) - {"4", "5"}
        optional_ids = set(planned_ids) - {request.start, request.end, *request.include}
        assert not any(pois[int(poi_id)]["kind"] in request.avoid for poi_id in optional_ids)
        for day_index, day in enumerate(plan):
            assert_day_satisfies_request(
                day, request, request.at + timedelta(days=day_index), pois, optional_ids, service.city.travel
            )
    assert feasible_count > len(seeds) / 2


def assert_day_satisfies_request(day, request, start_time, pois, optional_ids, travel):
    stops = day.stops.to_dicts()
    assert 0 <= stops[0]["arrival_minutes"] <= day.duration_minutes <= request.budget_minutes + 1e-6
    assert stops[0]["arrives_at"] >= start_time == day.starts_at
    for previous_stop, stop in pairwise(stops):
        assert (
            stop["arrival_minutes"]
            >= previous_stop["arrival_minutes"] + previous_stop["stay_minutes"] + stop["walk_minutes"] - 1e-6
        )
    for previous_stop, stop in pairwise(row for row in stops if row["kind"] != "lunch"):
        walk = travel.find_route(*(Waypoint(row["lat"], row["lon"], row["poi_id"]) for row in (previous_stop, stop)), 4)
        if stop["by"] == "walk":
            assert stop["walk_minutes"] == pytest.approx(walk.minutes)
            assert walk.minutes <= request.max_walk_minutes
    lunches = [(f"{row['arrives_at']:%H:%M}", row["stay_minutes"]) for row in stops if row["kind"] == "lunch"]
    if request.lunch == "12:00-14:00/45":
        [(lunch_time, minutes)] = lunches
        assert ("12:00" <= lunch_time <= "14:00", minutes) == (True, 45)
    else:
        assert lunches == ([] if request.lunch == "none" else [("12:30", 60)])
    for stop in (row for row in stops if row["kind"] == "place" and row["stay_minutes"]):
        poi = pois[int(stop["poi_id"])]
        assert stop["stay_minutes"] == (poi["stay_minutes"] or stop["stay_minutes"])
        opening_hours = OpeningHours(
            poi["opening_hours"] or (DEFAULT_HOURS[poi["kind"]].usual if stop["poi_id"] in optional_ids else "24/7")
        )
        minute_offsets = np.linspace(0.05, stop["stay_minutes"] - 0.05, 12)
        assert all(opening_hours.is_open(stop["arrives_at"] + timedelta(minutes=minute)) for minute in minute_offsets)


@pytest.mark.parametrize("seed", range(6))
def test_search_is_within_3_percent_of_brute_force(seed):
    _, service = build_random_city(np.random.default_rng(seed), 7)
    request = Request(BASE_LAT_LON, BASE_LAT_LON, hours=7, at=FRIDAY_MORNING, lunch="12:30/60")
    formulation = service.formulate_problem(request)
    problem, best_utility = formulation.problem, 0
    node_utilities = problem.gains[0] + formulation.day_parameters.minute_cost * problem.travel_minutes[0]
    for route in (order for stop_count in range(1, 8) for order in permutations(range(1, problem.end), stop_count)):
        for lunch_position in range(len(route) + 2):
            departure_time, current_node = 0, 0
            for position, node in enumerate([*route, problem.end, problem.end]):
                if position == lunch_position:
                    departure_time = 270 if departure_time <= 210 else np.inf
                departure_time, stay_minutes, current_node = (
                    departure_time + problem.travel_minutes[current_node, node],
                    problem.stay_minutes[node],
                    node,
                )
                windows = formulation.nodes.openings[node][0].windows
                departure_time = min(
                    (
                        max(departure_time, opens_at) + stay_minutes
                        for opens_at, closes_at in windows
                        if max(departure_time, opens_at) + stay_minutes <= closes_at
                    ),
                    default=np.inf,
                )
                if departure_time > 420:
                    break
            else:
                best_utility = max(best_utility, node_utilities[list(route)].sum())
    is_planned = np.isin(formulation.nodes.poi_indices, list(map(int, service.plan_itineraries(request)[0].poi_ids)))
    assert node_utilities[is_planned].sum() >= 0.97 * best_utility > 0, (
        "the search may trade up to 3% of utility for less travel or waiting"
    )


def test_distance_does_not_reduce_utility():
    service = build_service_for_pois(*(make_poi(100 * index, 0, 10) for index in range(20)), make_poi(6000, 0, 100))
    assert "20" in plan_poi_ids(service, hours=3)


def test_long_stay_at_top_poi_is_preferred_to_short_stays():
    service = build_service_for_pois(
        make_poi(0, 0, 100, "castle"), *(make_poi(30 * index, 50, 45) for index in range(20))
    )
    assert "0" in plan_poi_ids(service, hours=4)


def test_like_boosts_and_avoid_excludes_pois():
    service = build_service_for_pois(
        *(make_poi(50 * index, 0, 40) for index in range(8)),
        make_poi(0, 90, 8, "museum", category="Art Gallery"),
        make_poi(0, 180, 8, tags=["fountains"]),
    )
    assert not {"8", "9"} & set(plan_poi_ids(service, hours=3))
    for like, expected_id in ((["museums"], "8"), ("art gallery", "8"), (["Fountain"], "9")):
        assert expected_id in plan_poi_ids(service, hours=3, like=like)
    assert plan_poi_ids(service, hours=3, avoid=["square"]) == ["8"]


def test_candidates_are_limited_to_sights_within_city():
    service = build_service_for_pois(
        *(make_poi(100 * index, 0, 20, photos_per_visit=index) for index in range(1, 7)),
        *(make_poi(0, 50, 60, kind) for kind in ("hotel", "station", "office", "parking")),
        make_poi(0, 80, 20, "station", photos_per_visit=5),
        make_poi(60_000, 0, 60),
        make_poi(0, 20, 2, source="discovered"),
    )
    assert set(plan_poi_ids(service, hours=18)) == {*"012345", "10"}
    assert "6" in plan_poi_ids(service, hours=18, like=["hotel"])


def test_stay_minutes_are_from_pois_file_or_kind_default_adjusted_by_visits():
    service = build_service_for_pois(
        make_poi(0, 0, 40, "museum", stay_minutes=7),
        make_poi(0, 0, 40, "museum", visit_minutes=3),
        make_poi(0, 0, 40, "museum", visit_minutes=100),
        make_poi(0, 0, 40, "hotel", visit_minutes=300),
        make_poi(0, 0, 10, "amusement", visit_minutes=400),
    )
    listed_stay, short_stay, long_stay, hotel_stay, theme_park_stay = service.city.stay_minutes
    assert STAY_MINUTES_BY_KIND.keys() == DEFAULT_HOURS.keys() == {*KINDS, None}
    assert (listed_stay, theme_park_stay) == (7, 240)
    assert hotel_stay <= 15 < 60 <= short_stay < long_stay <= 150


def test_estimated_stay_shrinks_to_fit_budget_and_closing_time():
    service = build_service_for_pois(make_poi(0, 0, 50, "castle", opening_hours="09:00-10:00"), make_poi(100, 0))
    assert plan_poi_ids(service, "0", hours=1.5) == plan_poi_ids(service, "0", hours=6, at=FRIDAY_MORNING) == ["0", "1"]


def test_day_that_ends_before_noon_does_not_wait_for_default_lunch():
    service = build_service_for_pois(make_poi(0, 0), make_poi(100, 0))
    [day] = service.plan_itineraries(Request(BASE_LAT_LON, BASE_LAT_LON, hours=8, at=FRIDAY_MORNING))
    assert day.stops["kind"].to_list() == ["base", "place", "place", "base"]
    assert day.stops["wait_minutes"].sum() == 0


def test_city_without_visitors_plans_its_sights():
    service = build_service_for_pois(make_poi(0, 0, 0, "museum"), make_poi(90, 0, 0), make_poi(0, 90, 1, "hotel"))
    assert sorted(plan_poi_ids(service, BASE_LAT_LON, hours=5, at=FRIDAY_MORNING)) == ["0", "1"]


def test_long_stay_includes_lunch():
    [day] = build_service_for_pois(make_poi(0, 0, 50, "zoo", stay_minutes=400), make_poi(100, 0)).plan_itineraries(
        Request(BASE_LAT_LON, BASE_LAT_LON, hours=9, at=FRIDAY_MORNING)
    )
    assert day.stops.filter(poi_id="0")["note"].item() == "check hours, lunch there"


def test_unknown_hours_use_kind_defaults_and_are_flagged():
    service = build_service_for_pois(
        make_poi(0, 0, kind="museum", opening_hours="24/7"),
        make_poi(50, 0, kind="museum"),
        make_poi(90, 0, kind="museum", opening_hours='"by appointment"'),
        make_poi(0, 50, kind="museum", opening_hours='24/7 open "ring the bell"'),
        make_poi(0, 90, kind="park"),
    )
    [day] = service.plan_itineraries(Request("0", hours=12, at=FRIDAY_MORNING, lunch=None))
    assert dict(day.stops["poi_id", "note"].rows()) == dict.fromkeys("124", "check hours") | dict.fromkeys("03")
    assert plan_poi_ids(service, "0", hours=8, at=FRIDAY_MORNING.replace(hour=22)) == ["0", "3"]


@pytest.mark.parametrize("start_time", ["03:30", "23:50"])
def test_always_open_poi_needs_no_wait_at_night(start_time):
    service = build_service_for_pois(
        *(make_poi(50 * index, 0, kind="museum", opening_hours="24/7") for index in range(5))
    )
    [day] = service.plan_itineraries(
        Request(BASE_LAT_LON, stops=6, at=datetime.fromisoformat(f"2027-05-14 {start_time}"))
    )
    assert day.stops["wait_minutes"].sum() == 0


def test_long_leg_is_ride_with_configured_or_estimated_time():
    pois = make_poi(0, 0), make_poi(5000, 0), make_poi(0, 1000)

    def get_last_legs(service, **options):
        plans = (
            service.plan_itineraries(
                Request("0", end, hours=1.2 if end == "2" else 4, exclude=[excluded_id], **options)
            )
            for end, excluded_id in ("12", "21")
        )
        return [plan[0].stops["by", "travel_source", "walk_minutes"].row(-1) for plan in plans]

    estimated_ride, walk = (
        ("ride", "ride_estimate", pytest.approx(20 + 6.5 * 2.5)),
        ("walk", "straight_line", pytest.approx(19.5, abs=0.01)),
    )
    assert get_last_legs(build_service_for_pois(*pois)) == [estimated_ride, walk]
    assert [mode for mode, *_ in get_last_legs(build_service_for_pois(*pois), max_walk_minutes=10)] == ["ride", "ride"]
    assert [mode for mode, *_ in get_last_legs(build_service_for_pois(*pois), max_walk_minutes=120)] == ["walk", "walk"]
    travel_times = pl.DataFrame({"from_id": ["0"], "to_id": ["1"], "travel_time": [12.0]})
    assert get_last_legs(build_service_for_pois(*pois, travel=TravelModel(travel_times, {}))) == [
        ("ride", "travel_times", 12),
        walk,
    ]


def test_leg_to_island_is_ride(tmp_path):
    shore_streets = [make_way((-500, y), (500, y)) for y in (0, 700)]
    for ferries in ([], [make_way((500, 0), (500, 700), route="ferry")]):
        travel = TravelModel(
            pl.DataFrame(), build_walking_network(build_map_objects(tmp_path, *shore_streets, *ferries)).arrays
        )
        [day] = build_service_for_pois(make_poi(400, 0), make_poi(400, 700), travel=travel).plan_itineraries(
            Request("0", "1", hours=3)
        )
        assert day.stops["by", "travel_source"].row(1) == ("ride", "streets" if ferries else "ride_estimate")


def test_days_are_clustered_balanced_and_respect_weekday_hours():
    district_centres = [(2500, 0), (-1200, 2200), (-1200, -2200)]
    pois = [
        make_poi(x + 80 * poi_index, y, 10 + poi_index + 5 * district_index)
        for district_index, (x, y) in enumerate(district_centres)
        for poi_index in range(6)
    ]
    pois[0]["opening_hours"], pois[6]["opening_hours"] = "Su 09:00-18:00", "Fr 09:00-18:00"
    request = Request(BASE_LAT_LON, BASE_LAT_LON, hours=9, at=FRIDAY_MORNING, days=3)
    assert [
        sorted({int(poi_id) // 6 for poi_id in day.poi_ids})
        for day in build_service_for_pois(*pois).plan_itineraries(request)
    ] == [
        [1],
        [2],
        [0],
    ]
    single_district_plan = build_service_for_pois(
        *(make_poi(60 * poi_index, 0) for poi_index in range(12))
    ).plan_itineraries(replace(request, days=4))
    assert [len(day.poi_ids) for day in single_district_plan] == [3] * 4


def test_no_day_is_empty_when_enough_pois_exist():
    service = build_service_for_pois(*(make_poi(3000 + 40 * poi_index, 0) for poi_index in range(14)))
    assert [
        len(day.poi_ids)
        for day in service.plan_itineraries(Request(BASE_LAT_LON, BASE_LAT_LON, hours=9, at=FRIDAY_MORNING, days=14))
    ] == [1] * 14


def test_evening_plan_ends_at_closing_time():
    [evening_plan] = build_service_for_pois(*(make_poi(40 * poi_index, 0) for poi_index in range(30))).plan_itineraries(
        Request(BASE_LAT_LON, hours=18, at=FRIDAY_MORNING.replace(hour=19))
    )
    assert evening_plan.duration_minutes <= 180


def build_real_city_service(shared, name):
    tables = build_assets(shared / "cities" / name, "pois", "visits")
    return build_service(tables.pois, tables.visits)


def plan_stops(service, *endpoints, **request_options):
    return service.plan_itineraries(Request(*endpoints, hours=8, **request_options))[0].stops


def test_rome_plan_includes_top_sights(shared):
    stops = plan_stops(build_real_city_service(shared, "rome"), "Fontana di Trevi")
    assert {"Colosseo", "Foro Romano", "Piazza Navona"} <= set(stops["name"])


def test_edinburgh_plan_includes_castle_and_excludes_hotel(shared):
    service = build_real_city_service(shared, "edinburgh")
    for start_time in (None, FRIDAY_MORNING):
        assert "Edinburgh Castle" in plan_stops(service, "Balmoral", "Balmoral", at=start_time)["name"]
    stops = plan_stops(service, "Edinburgh Castle", include=["Scottish National Gallery", "St Andrew's House"])
    stay_minutes_by_name = dict(stops["name", "stay_minutes"].rows())
    assert "Balmoral Hotel" not in stay_minutes_by_name
    assert stay_minutes_by_name["St Andrew's House"] <= 20 < 60 <= stay_minutes_by_name["Scottish National Gallery"]


def test_osaka_aquarium_and_toronto_islands_require_rides(shared):
    osaka = build_real_city_service(shared, "osaka")
    assert "Osaka Castle" in plan_stops(osaka, "Namba")["name"]
    for stops in (
        plan_stops(osaka, "Namba", "Aquarium"),
        plan_stops(build_real_city_service(shared, "toronto"), "Union Station", "Toronto Islands"),
    ):
        assert "ride" in stops["by"]
        assert stops.filter(by="walk")["walk_minutes"].max() <= 30
