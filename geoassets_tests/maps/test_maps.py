import os
import shutil

import osmium
import pytest
import shapely

from geoassets.clients.overpass import OverpassUnavailableError
from geoassets.common.errors import UserError
from geoassets.maps.area import BoundingBox
from geoassets.maps.extract import read_map_objects
from geoassets.maps.kinds import KINDS, infer_kind, infer_kind_from_affix, resolve_place_kind
from geoassets.maps.layers import build_base_map
from geoassets.maps.overpass import fetch_extract
from geoassets.maps.sights import extract_sights
from geoassets_tests.helpers import build_assets
from geoassets_tests.osm import (
    build_map_objects,
    build_osm_xml,
    make_square_way,
    make_way,
    metres_to_lon_lat,
    read_real_map,
)

CITY_BOX = BoundingBox(47.95, 10.95, 48.05, 11.05)
MUSEUM = make_square_way(0, 0, 30, tourism="museum", name="The Old Mint", opening_hours="Tu-Su 10:00-17:00")


def write_city(directory, *places):
    """Write one visit and `places`, each `(name, (x, y) in metres, "category,opening_hours")`; return `directory`."""
    rows = [
        f"{name},{lat},{lon},{other_columns}"
        for name, point, other_columns in places
        for lon, lat in metres_to_lon_lat(point)
    ]
    (directory / "pois.csv").write_text("\n".join(["name,lat,lon,category,opening_hours", *rows]))
    (directory / "visits.csv").write_text(f"user_id,poi_id\nann,{places[0][0]}")
    return directory


def test_map_fills_only_missing_fields_of_name_matched_places(tmp_path):
    cafe = make_way((300, 0), amenity="cafe", name="Mint Café", opening_hours="when we feel like it")
    bus_stop = make_way((600, 0), highway="bus_stop", public_transport="platform", name="Town Hall")
    church = make_square_way(900, 0, 20, building="church", name="St Anne", opening_hours="24/7", wikidata="Q1")
    (tmp_path / "City.OSM").write_text(
        build_osm_xml(MUSEUM, cafe, bus_stop, church, make_way((90_000, 0), tourism="zoo", name="Far"))
    )
    places = [("old mint", (50, 0), ","), ("Mint Cafe", (300, 0), ","), ("Town Hall", (600, 0), ",")]
    places += [
        ("St. Anne", (900, 0), "Concert hall,Su 10:00-12:00"),
        ("Armoury", (0, 0), ","),
        ("St Anne", (2000, 0), ","),
    ]
    city = build_assets(write_city(tmp_path, *places), "pois")
    assert city.pois.select("category", "kind", "opening_hours").rows() == [
        ("museum", "museum", "Tu-Su 10:00-17:00"),
        ("food", "food", None),
        (None, "building", None),
        ("Concert hall", "theatre", "Su 10:00-12:00"),
        (None, None, None),
        (None, None, None),
    ]
    assert "Far" not in city.sights["name"], "the map must be clipped to the city box"


@pytest.mark.parametrize(
    ("file_name", "file_bytes"),
    [
        ("map.osm.pbf", b""),
        ("map.osm.pbf", b"<html>Not found</html>"),
        ("map.osm", build_osm_xml(MUSEUM).encode()[:-40]),
        ("map.osm.pbf", None),
    ],
)
def test_corrupt_extract_error_names_file(tmp_path, shared, file_name, file_bytes):
    (tmp_path / file_name).write_bytes(
        (shared / "maps/monaco.osm.pbf").read_bytes()[:-9000] if file_bytes is None else file_bytes
    )
    with pytest.raises(UserError, match=f"^{file_name} cannot be read as an OpenStreetMap extract"):
        build_assets(write_city(tmp_path, ("Mint", (0, 0), ",")), "map_objects")


def test_non_overlapping_map_warns_and_is_ignored(tmp_path, shared):
    (tmp_path / "Monaco #1! 100%?.OSM.PBF").symlink_to(shared / "maps/monaco.osm.pbf")
    city = build_assets(write_city(tmp_path, ("Mint", (0, 0), ",")), "pois", "streets", "map_layers")
    assert "has no data around the city's places" in city.records["map_objects"].warnings["map_covers"]
    assert (city.pois.height, city.streets.height) == (1, 0)


def test_regular_grid_is_read_and_clipped_to_box(tmp_path):
    with osmium.SimpleWriter(tmp_path / "grid.osm.pbf") as writer:
        for node_index in range(10_000):
            writer.add_node(
                osmium.osm.mutable.Node(
                    id=node_index + 1, location=(11 + node_index % 100 / 1e3, 48 + node_index // 100 / 1e3)
                )
            )
        for row in range(100):
            node_ids = list(range(100 * row + 1, 100 * row + 101))
            writer.add_way(osmium.osm.mutable.Way(id=row + 1, nodes=node_ids, tags={"highway": "residential"}))
    assert read_map_objects({"grid": tmp_path / "grid.osm.pbf"}, CITY_BOX._replace(north=48.0295)).height == 30


@pytest.mark.parametrize("node_id_sign", [1, -1])
def test_unsorted_extract_is_read_completely(tmp_path, node_id_sign):
    with osmium.SimpleWriter(tmp_path / "map.osm.pbf") as writer:
        for row in (2, 0, 1):
            node_ids = [node_id_sign * (2 * row + end) for end in (2, 1)]
            writer.add_way(osmium.osm.mutable.Way(id=row + 1, nodes=node_ids, tags={"highway": "residential"}))
            for node_id in node_ids:
                writer.add_node(osmium.osm.mutable.Node(id=node_id, location=(11 + node_id / 1e3, 48)))
    assert read_map_objects({"map": tmp_path / "map.osm.pbf"}, CITY_BOX)["osm_id"].to_list() == [
        "way/1",
        "way/2",
        "way/3",
    ]


def test_sea_is_right_of_coastline_and_excludes_islands(tmp_path, shared):
    def build_sea_polygon(objects, box):
        return shapely.union_all(shapely.from_wkt(build_base_map(objects, box).filter(layer="sea")["shape"].to_numpy()))

    coast = [make_way((-9000, 0), (0, 50), natural="coastline"), make_way((0, 50), (9000, 0), natural="coastline")]
    sea_polygon = build_sea_polygon(
        build_map_objects(
            tmp_path, *coast, make_square_way(0, -2000, 200, natural="coastline", place="islet"), box=CITY_BOX
        ),
        CITY_BOX,
    )
    assert shapely.contains_xy(sea_polygon, *metres_to_lon_lat((0, -500), (0, 500), (0, -2000)).T).tolist() == [
        True,
        False,
        False,
    ]
    malta_sea_polygon = build_sea_polygon(read_real_map(shared, "malta"), BoundingBox(35.7, 14.1, 36.2, 14.7))
    channel, mdina, victoria = (14.31, 35.99), (14.403, 35.886), (14.24, 36.044)
    assert [malta_sea_polygon.contains(shapely.Point(point)) for point in (channel, mdina, victoria)] == [
        True,
        False,
        False,
    ]


def test_real_extract_populates_layers_and_kinds(shared):
    objects, box = read_real_map(shared, "monaco"), BoundingBox(43.72, 7.41, 43.74, 7.43)
    layers = build_base_map(objects, box)
    assert layers["layer"].unique(maintain_order=True).to_list() == ["sea", "parks", "water", "streets", "districts"]
    assert shapely.covered_by(shapely.from_wkt(layers["shape"].to_numpy()), shapely.box(*box.bounds)).all()
    assert {"museum", "church", "park", "hotel"} <= set(extract_sights(objects)["kind"]) <= {*KINDS, None}


@pytest.mark.parametrize(
    ("category", "name", "map_kind", "expected_kind"),
    [
        ("Structure", "Balmoral Hotel", None, "hotel"),
        ("Cultural", "St Giles' Cathedral", None, "church"),
        ("Cultural", "Casa Loma", "castle", "castle"),
        ("Cultural", "Casa Loma", "building", "museum"),
        ("Park", "Osaka Castle", None, "castle"),
        ("Park", "Castle Park", None, "park"),
        ("Museum", "Hotel de Sully", None, "museum"),
        ("Pub", "The Castle", None, "food"),
        (None, "Old Building", None, "building"),
    ],
)
def test_name_or_map_kind_overrides_only_broad_category(category, name, map_kind, expected_kind):
    assert resolve_place_kind(category, name, map_kind) == expected_kind


def test_kind_in_tag_ignores_coincidental_suffix():
    assert [infer_kind_from_affix(tag) for tag in ("unionstation", "manifestation")] == ["station", None]


def test_categories_map_to_kinds():
    expected = {
        "Museum": "museum",
        "Art Gallery": "museum",
        "Public galleries": "museum",
        "Religion": "church",
        "Parks and spaces": "park",
        "Car park": "parking",
        "Theme Park": "amusement",
        "Train Station": "station",
        "Gas Station / Garage": None,
        "Coffee Shop": "food",
        "Frauenkirche": "church",
        "Église": "church",
        "Plaza": "square",
        "Burrito Place": None,
        "Barracks": None,
        "Home (private)": "home",
        "Furniture / Home Store": "shopping",
        "Hôtel de Ville": "building",
        "ruin": "ruin",
    }
    assert {category: infer_kind(category) for category in expected} == expected
    assert [infer_kind(kind) for kind in KINDS] == list(KINDS)


def test_overpass_is_queried_once_for_city_box(tmp_path, server):
    server.get_response = lambda *_: (200, build_osm_xml(MUSEUM))
    (tmp_path / "city.toml").write_text(f'[map]\nsource = "overpass"\nurl = "{server.url}"')
    assert build_assets(write_city(tmp_path, ("Old Mint", (0, 0), ",")), "pois").pois["category"].item() == "museum"
    [(_, form_fields)] = server.requests
    assert "[bbox:47.95,10.95,48.05,11.05]" in form_fields["data"]
    assert server.last_user_agent.startswith("geoassets/")
    paths = {fetch_extract(box, server.url, tmp_path) for box in (CITY_BOX, CITY_BOX, CITY_BOX._replace(north=48.0))}
    assert (len(paths), len(server.requests)) == (1, 2)
    with pytest.raises(UserError, match="Put an extract"):
        fetch_extract(BoundingBox(40, 0, 50, 10), server.url, tmp_path)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (429, "", "status 429"),
        (
            200,
            build_osm_xml(MUSEUM).replace("</osm>", "<remark> runtime error: Query timed out </remark></osm>"),
            "timed out",
        ),
        (200, build_osm_xml(MUSEUM)[:-30], "incomplete extract"),
    ],
)
def test_failed_fetch_is_not_cached_or_retried_immediately(tmp_path, server, status, body, message):
    server.get_response = lambda *_: (status, body)
    for _ in range(2):
        with pytest.raises(OverpassUnavailableError, match=message):
            fetch_extract(CITY_BOX, server.url, tmp_path)
    assert len(server.requests) == 1
    (tmp_path / "town").mkdir()
    (tmp_path / "town/city.toml").write_text(f'[map]\nsource = "overpass"\nurl = "{server.url}"')
    assert (
        message
        in build_assets(write_city(tmp_path / "town", ("Mint", (0, 0), ",")), "pois").records["map_objects"].retry
    )
    os.utime(next(tmp_path.glob("overpass/*/failed")), (0, 0))
    server.get_response = lambda *_: (200, build_osm_xml(MUSEUM))
    assert fetch_extract(CITY_BOX, server.url, tmp_path).path.read_text() == build_osm_xml(MUSEUM)


def test_coastline_with_missing_nodes_still_separates_sea_from_land(shared, tmp_path):
    shutil.copy(shared / "maps/helsinki.osm.pbf", tmp_path)
    (tmp_path / "pois.csv").write_text("name,lat,lon\nCathedral,60.1704,24.9522\n")
    layers = build_assets(tmp_path, "map_layers").map_layers
    sea = shapely.union_all(shapely.from_wkt(layers.filter(layer="sea")["shape"].to_list()))
    assert not sea.is_empty
    land_points = [(24.9522, 60.1704), (24.9415, 60.1713), (24.9476, 60.1675)]  # Cathedral, station and Esplanadi.
    assert not shapely.contains_xy(sea, land_points).any()
