import re

import numpy as np
import polars as pl
import pytest
import shapely

from geoassets.maps.extract import read_map_objects
from geoassets.streets.graph import encode_points
from geoassets.streets.network import build_walking_network
from geoassets.streets.squares import build_crossings
from geoassets.streets.travel import TravelModel, Waypoint
from geoassets_tests.osm import (
    WORLD_BOX,
    build_map_objects,
    build_osm_xml,
    make_square_way,
    make_way,
    metres_to_lon_lat,
    read_real_map,
)
from geoassets_tests.streets.test_router import build_router


def find_route(objects, start, end):
    """Return the route between two points in metres, after checking it against the matrix."""
    model = TravelModel(pl.DataFrame(schema=["from_id", "to_id", "travel_time"]), build_walking_network(objects).arrays)
    waypoints = [Waypoint(lat, lon) for lon, lat in metres_to_lon_lat(start, end)]
    route = model.find_route(*waypoints, 4, 60)
    assert model.compute_minutes_matrix(waypoints, 4, 60)[0, 1] == pytest.approx(route.minutes)
    return route


@pytest.mark.parametrize("seed", range(10))
def test_crossings_stay_inside_concave_square_with_hole(seed):
    corners = np.random.default_rng(seed).uniform(60, 200, 300) * np.exp(2j * np.pi * np.arange(300) / 300)
    hole = metres_to_lon_lat(*make_square_way(0, 0, 20)[0])
    square = shapely.Polygon(metres_to_lon_lat(*zip(corners.real, corners.imag, strict=True)), [hole])
    segments, _ = build_crossings(np.array([square]), encode_points(hole))
    assert 0 < len(segments) < 600
    assert shapely.covers(square.buffer(5e-7), shapely.linestrings(segments)).all()


def test_walk_crosses_multipolygon_round_its_hole(tmp_path):
    rings = make_square_way(0, 0, 150, source="outer"), make_square_way(0, 0, 30, building="yes")
    square = ((1, 2), {"type": "multipolygon", "highway": "pedestrian"})
    router = build_router(build_map_objects(tmp_path, *rings, relations=[square]))
    walk = router.find_walk(metres_to_lon_lat((-150, -150), (150, 150)))
    assert 1 <= walk.metres_on_foot / (2 * np.hypot(120, 180)) + 1e-3 < 1.05


@pytest.mark.parametrize("has_detour", [True, False])
def test_gap_in_way_is_estimated_and_is_no_ride(tmp_path, has_detour):
    ways = [make_way((0, 0), (0, -50), (150, -900), (300, -50), (300, 0))]
    ways += [make_way((x, 0), (x, 700)) for x in (0, 300)] + [make_way((0, 700), (300, 700))] * has_detour
    (tmp_path / "map.osm").write_text(re.sub('<node id="-3".*?</node>', "", build_osm_xml(*ways)))
    objects = read_map_objects({"": tmp_path / "map.osm"}, WORLD_BOX)
    assert shapely.from_wkb(objects["geometry"][0]).geom_type == "MultiLineString"
    route = find_route(objects, (0, 0), (300, 0))
    assert (route.source, route.by, route.km) == ("map_edge_estimate", "walk", pytest.approx(0.1 + 1.3 * 0.3, abs=0.01))


def test_dead_ends_on_edge_explain_only_nearby_detour(tmp_path):
    # A railway at x = 950 is bridged only at y = 1500, and the streets run out of the map at y = -50.
    columns = [make_way((x, -50), *((x, y) for y in range(0, 2001, 100))) for x in range(0, 2001, 100)]
    blocks = [(x, y) for x in range(0, 2000, 100) for y in range(0, 2001, 100) if x != 900 or y == 1500]
    objects = build_map_objects(tmp_path, *columns, *(make_way((x, y), (x + 100, y)) for x, y in blocks))
    assert find_route(objects, (900, 0), (1000, 0)).source == "map_edge_estimate"
    interior_route = find_route(objects, (900, 1000), (1000, 1000))
    assert (interior_route.source, interior_route.km) == ("streets", pytest.approx(1.1, abs=0.01))


def test_whole_island_has_no_estimated_edges(shared):
    assert "estimate" not in build_walking_network(read_real_map(shared, "malta")).table["access"]
