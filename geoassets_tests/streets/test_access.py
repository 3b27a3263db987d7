import polars as pl
import pytest

from geoassets.streets.access import Access, get_barrier_access, get_ferry_access, get_way_access
from geoassets.streets.ferries import parse_duration_minutes
from geoassets_tests.osm import build_map_objects, make_way, metres_to_lon_lat
from geoassets_tests.streets.test_router import FAR_BRIDGE, RIVERSIDE_STREETS, build_router

PUBLIC, PART_TIME, PRIVATE, FORBIDDEN = Access


@pytest.mark.parametrize(
    ("tags", "expected_access"),
    [
        ({"access": "no", "foot": "permissive"}, PUBLIC),
        ({"access": "yes", "foot": "private"}, PRIVATE),
        ({"access": "agricultural; forestry"}, PRIVATE),
        ({"access": "private", "foot": "unknown"}, PRIVATE),
        ({"highway": "motorway", "access": "yes"}, FORBIDDEN),
        ({"highway": "trunk", "motorroad": "yes", "foot": "yes"}, PUBLIC),
        ({"highway": "via_ferrata", "foot": "yes"}, FORBIDDEN),
        ({"sac_scale": "alpine_hiking", "foot": "designated"}, FORBIDDEN),
        ({"sac_scale": "mountain_hiking"}, PUBLIC),
        ({"disused": "yes"}, FORBIDDEN),
        ({"access:conditional": "no @ (22:00-06:00)"}, PUBLIC),
        ({"access:conditional": "no @ (sunset-sunrise); no @ wet"}, PUBLIC),
        ({"foot:conditional": "no @ (2015 May 22-2015 Oct 07)"}, PUBLIC),
        ({"foot:conditional": "no @ (Mo-Su 08:00-20:00)"}, FORBIDDEN),
        ({"foot:conditional": "no @ (Mo-Fr 07:00-19:00; Sa 07:00-12:00)"}, PART_TIME),
        ({"foot:conditional": "no @ winter"}, PART_TIME),
        ({"foot": "no", "foot:conditional": "yes @ (Su)"}, PART_TIME),
        ({"foot": "yes", "access:conditional": "no @ (08:00-20:00)"}, PUBLIC),
        ({"access": "private", "access:conditional": "yes @ 08:00-20:00"}, PUBLIC),
        ({"opening_hours": "Su 10:00-12:00"}, PART_TIME),
        ({"opening_hours": "Su 10:00-12:00", "amenity": "marketplace"}, PUBLIC),
    ],
)
def test_way_access_follows_tags(tags, expected_access):
    assert get_way_access({"highway": "path"} | tags) == expected_access


def test_barrier_and_ferry_access_follow_tags():
    barriers = [{"barrier": "lift_gate"}, {"barrier": "kissing_gate", "access": "private"}, {"barrier": "wall"}]
    barriers += [{"barrier": "fence", "foot": "yes"}, {"barrier": "gate", "foot": "yes", "locked": "yes"}]
    assert list(map(get_barrier_access, barriers)) == [PUBLIC, PRIVATE, FORBIDDEN, PUBLIC, FORBIDDEN]
    ferries = [{"access": "customers"}, {"access": "private"}, {"foot": "no"}, {"disused": "yes"}]
    assert list(map(get_ferry_access, ferries)) == [PUBLIC, FORBIDDEN, FORBIDDEN, FORBIDDEN]


def test_duration_is_parsed_in_every_form():
    texts = ["90", "1:30", "01:29:60", "PT1H30M", "PT90M", "PT1.5H", "P0DT5400S", "PT013000", "90 min", "1 h 30 min"]
    assert list(map(parse_duration_minutes, texts)) == pytest.approx([90] * len(texts))
    assert list(map(parse_duration_minutes, ["", "00:00", "soon", "P1M"])) == [None] * 4


@pytest.mark.parametrize(("access", "expected_metres"), [("private", 300), ("no", float("inf"))])
def test_only_private_barrier_is_passed_as_last_resort(tmp_path, access, expected_metres):
    crossing, gate = make_way((500, 0), (500, 150), (500, 300)), make_way((500, 150), barrier="gate", access=access)
    router = build_router(build_map_objects(tmp_path, *RIVERSIDE_STREETS, crossing, gate))
    assert router.find_walk(metres_to_lon_lat((500, 0), (500, 300)))[0] == pytest.approx(expected_metres, abs=1)
    router = build_router(build_map_objects(tmp_path, *RIVERSIDE_STREETS, FAR_BRIDGE, crossing, gate))
    assert router.find_walk(metres_to_lon_lat((500, 140), (500, 300)))[0] == pytest.approx(1440, abs=1)


@pytest.mark.parametrize(("tag", "expected_minutes"), [("fee=yes", 90 + 15), ("access=private", 0)])
def test_ferry_takes_duration_and_access_from_relation_and_waits_once(tmp_path, tag, expected_minutes):
    ferries = [make_way((0, 0), (0, 2000), route="ferry", duration="10"), make_way((0, 2000), (0, 5000), route="ferry")]
    tags = dict([("type", "route"), ("route", "ferry"), ("duration", "01:30"), tag.split("=")])
    streets = [make_way((0, y), (500, y)) for y in (0, 2000, 5000)]
    objects = build_map_objects(tmp_path, *ferries, *streets, relations=[((1, 2), tags)])
    assert objects.filter(pl.col("osm_id") == "relation/1")["way_ids"].to_list() == [["way/1", "way/2"]]
    walk = build_router(objects).find_walk(metres_to_lon_lat((100, 0), (100, 5000)))
    assert walk.ferry_minutes == pytest.approx(expected_minutes, abs=0.1)
