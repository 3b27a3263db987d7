import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from geoassets.common.geo import compute_distance_km
from geoassets.streets.contraction import build_hierarchy
from geoassets.streets.hierarchy import compute_all_pairs_weights, search_upward
from geoassets.streets.network import build_walking_network
from geoassets.streets.router import Router
from geoassets_tests.osm import build_map_objects, make_square_way, make_way, metres_to_lon_lat, read_real_map

RIVERSIDE_STREETS = [make_way((0, y), (500, y), (1000, y)) for y in (0, 300)]
FAR_BRIDGE = make_way((1000, 0), (1000, 300), highway="footway", bridge="yes")


def build_router(objects):
    return Router(build_walking_network(objects).arrays)


def measure_line_metres(walk):
    return 1000 * compute_distance_km(*walk.points[:-1, ::-1].T, *walk.points[1:, ::-1].T).sum()


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 90))
def test_hierarchy_matches_scipy_with_loops_parallel_edges_and_components(seed, node_count, edge_count):
    rng = np.random.default_rng(seed)
    edges = np.unique(rng.integers(node_count, size=(edge_count, 2)), return_inverse=True)[1]
    lengths = rng.integers(1, 100, edge_count).astype(np.float32)
    adjacency = np.full((edges.max() + 1,) * 2, np.inf)
    np.minimum.at(adjacency, tuple(edges.T), lengths)
    hierarchy = build_hierarchy(edges, np.stack([lengths, 2 * lengths, 0 * lengths], axis=1))
    endpoint_costs = np.stack([np.zeros((edge_count, 3)), lengths[:, None] * [1, 2, 0]], axis=1)
    path_costs = compute_all_pairs_weights(search_upward(hierarchy, edges.astype(np.int32), endpoint_costs))
    expected = shortest_path(adjacency, directed=False)[np.ix_(edges[:, 0], edges[:, 0])]
    assert np.array_equal(path_costs[:2], [expected, 2 * expected])


@pytest.mark.parametrize(
    ("crossing_tags", "expected_metres"),
    [
        ({"highway": "footway"}, 500),
        ({"highway": "cycleway"}, 500),
        ({"highway": "service", "access": "private", "foot": "yes"}, 500),
        ({"highway": "motorway"}, 1500),
        ({"highway": "construction"}, 1500),
        ({"highway": "cycleway", "foot": "no"}, 1500),
        ({"highway": "service", "access": "private"}, 1500),
        ({"highway": "path", "access": "no"}, 1500),
    ],
)
def test_route_uses_crossing_only_with_pedestrian_access(tmp_path, crossing_tags, expected_metres):
    router = build_router(
        build_map_objects(tmp_path, *RIVERSIDE_STREETS, FAR_BRIDGE, make_way((500, 0), (500, 300), **crossing_tags))
    )
    walk = router.find_walk(metres_to_lon_lat((400, 0), (400, 300)))
    assert (walk.metres_on_foot, measure_line_metres(walk)) == pytest.approx((expected_metres, expected_metres), abs=1)


@pytest.mark.parametrize(
    ("extra_objects", "start", "end", "expected_metres"),
    [
        ([], (100, 10), (300, -20), 230),
        (
            [make_way((500, 0), (500, 150), (500, 300)), make_way((500, 150), barrier="gate", locked="yes")],
            (400, 0),
            (400, 300),
            1500,
        ),
        ([make_way((0, 300), (0, 40), (90, 40), highway="footway", tunnel="yes")], (50, 40), (500, 0), 490),
        ([make_way((40, 60), (60, 60))], (50, 60), (500, 0), 510),
        ([make_way((500, 0), (500, -400), (0, -400), highway="service", access="private")], (0, -400), (1000, 0), 1400),
        ([make_square_way(650, 150, 150, highway="pedestrian", area="yes")], (400, 0), (400, 300), 500),
    ],
    ids=["same edge", "locked gate", "above tunnel", "near disconnected way", "private road", "pedestrian area"],
)
def test_endpoints_snap_to_accessible_streets(tmp_path, extra_objects, start, end, expected_metres):
    router = build_router(build_map_objects(tmp_path, *RIVERSIDE_STREETS, FAR_BRIDGE, *extra_objects))
    endpoints = metres_to_lon_lat(start, end)
    walk = router.find_walk(endpoints)
    assert (walk.metres_on_foot, measure_line_metres(walk)) == pytest.approx((expected_metres, expected_metres), abs=1)
    assert np.array_equal(walk.points[[0, -1]], endpoints)


def test_island_is_routable_and_connected_only_by_ferry(tmp_path):
    island = make_way((0, 5000), (500, 5000), (1000, 5000))
    router = build_router(build_map_objects(tmp_path, *RIVERSIDE_STREETS, FAR_BRIDGE, island))
    assert router.find_walk(metres_to_lon_lat((0, 5000), (800, 5000))).metres_on_foot == pytest.approx(800, abs=1)
    assert router.find_walk(metres_to_lon_lat((0, 5000), (0, 0))).metres_on_foot == np.inf
    assert router.find_walk(metres_to_lon_lat((0, -300), (0, 0))) is None, "too far from any street"
    ferry = make_way((500, 300), (500, 5000), route="ferry", duration="00:25")
    walk = build_router(build_map_objects(tmp_path, *RIVERSIDE_STREETS, FAR_BRIDGE, island, ferry)).find_walk(
        metres_to_lon_lat((0, 300), (0, 5000))
    )
    assert walk[:2] == pytest.approx((1000, 25 + 15), abs=1)


def test_incomplete_street_data_yields_empty_network(tmp_path, shared):
    roads = [make_way((0, y), (1000, y), highway="primary") for y in (0, 300)]
    for objects in (
        build_map_objects(tmp_path, *roads),
        read_real_map(shared, "dresden"),
        read_real_map(shared, "lyon"),
    ):
        assert build_walking_network(objects).table.is_empty()


def compute_osrm_errors(shared, objects):
    """Return endpoint pairs and relative distance errors against the Open Source Routing Machine (OSRM).

    OSRM follows the outline of a square, so the tags that make a square crossable are renamed.
    """
    objects = objects.with_columns(pl.col("osm_tags").str.replace_all('"(area|man_made|place|type)":', '"former_$1":'))
    router, walks = build_router(objects), pl.read_csv(shared / "expected/helsinki-walks.csv")
    pairs = walks.select("from_lon", "from_lat", "to_lon", "to_lat").to_numpy().reshape(-1, 2, 2)
    return pairs, np.abs(
        np.array([router.find_walk(pair).metres_on_foot for pair in pairs]) / walks["metres"].to_numpy() - 1
    )


def test_helsinki_distances_match_osrm(shared):
    endpoint_pairs, relative_errors = compute_osrm_errors(shared, read_real_map(shared, "helsinki"))
    assert np.median(relative_errors) < 0.02
    # OSRM starts from Senate Square and Kolmensepänaukio in a service tunnel four floors down.
    is_above_ground = ~np.isin(endpoint_pairs[:, :, 1], (60.168669, 60.169506)).any(axis=1)
    assert np.quantile(relative_errors[is_above_ground], 0.9) < 0.06


def test_all_helsinki_distances_match_osrm_when_snapping_to_tunnels(shared):
    tags_without_tunnels = pl.col("osm_tags").str.replace('"tunnel":"yes"', '"tunnel":"no"')
    _, relative_errors = compute_osrm_errors(
        shared, read_real_map(shared, "helsinki").with_columns(tags_without_tunnels)
    )
    assert (np.quantile(relative_errors, [0.5, 0.9]) < [0.02, 0.06]).all()


def test_gozo_route_uses_ferry_and_edinburgh_castle_route_uses_gate(shared):
    valletta_to_gozo = build_router(read_real_map(shared, "malta")).find_walk(
        np.array([(14.5146, 35.8989), (14.2397, 36.0443)])
    )
    assert 25 < valletta_to_gozo.ferry_minutes < 60
    assert 28_000 < valletta_to_gozo.metres_on_foot < 36_000
    to_grassmarket = build_router(read_real_map(shared, "edinburgh")).find_walk(
        np.array([(-3.1999, 55.9486), (-3.196, 55.9475)])
    )
    assert shapely.LineString(to_grassmarket.points).distance(shapely.Point(-3.1975, 55.9487)) < 2e-4, (
        "the route must cross the esplanade"
    )


def test_distance_matrix_matches_single_routes_and_line_lengths(shared):
    network = build_walking_network(read_real_map(shared, "monaco")).arrays
    router, rng = Router(network), np.random.default_rng(0)
    points = rng.choice(network["points"], 25) / 1e7 + rng.normal(0, 1e-4, (25, 2))
    distances_metres, _ = router.compute_walk_matrices(points)
    assert np.isfinite(distances_metres).mean() > 0.8
    for origin, destination in np.argwhere(np.isfinite(distances_metres)):
        walk = router.find_walk(points[[origin, destination]])
        assert walk.metres_on_foot == pytest.approx(distances_metres[origin, destination])
        if not walk.ferry_minutes and not walk.is_estimate:
            assert measure_line_metres(walk) == pytest.approx(walk.metres_on_foot, rel=2e-3, abs=0.5)
