"""Lists of places as Overpass, Yelp, Overture, Google, GPX and KML files hold them, with invented rows."""

import json
import zipfile
from datetime import datetime

import geopandas
import polars as pl
import pytest
import shapely
from opening_hours import OpeningHours

from geoassets import UserError
from geoassets_tests.helpers import build_assets
from geoassets_tests.inputs.cities import build_asset_from_files, write_files


def read_listed_pois(directory, files):
    return build_asset_from_files(directory, "listed_pois", files)


def make_ring(first_id, west, south, size):
    corners = [(west, south), (west + size, south), (west + size, south + size), (west, south + size)]
    return [
        {"type": "node", "id": first_id + index, "lon": lon, "lat": lat} for index, (lon, lat) in enumerate(corners)
    ]


@pytest.mark.parametrize("output_mode", ["body; >; skel", "geom"])
def test_overpass_ways_and_relations_get_outlines_and_their_parts_are_not_places(tmp_path, output_mode):
    nodes = [*make_ring(10, 9, 45, 0.04), *make_ring(20, 9.01, 45.01, 0.02), *make_ring(30, 9.1, 45, 0.01)]
    nodes[8]["tags"] = {"entrance": "main"}
    ways = [
        {"type": "way", "id": 1, "nodes": [10, 11, 12]},
        {"type": "way", "id": 2, "nodes": [10, 13, 12]},
        {"type": "way", "id": 3, "nodes": [20, 21, 22, 23, 20]},
    ]
    members = [{"type": "way", "ref": way["id"], "role": "inner" if way["id"] == 3 else "outer"} for way in ways]
    places = [
        {"type": "node", "id": 7, "lat": 45.2, "lon": 9.2, "tags": {"name": "Well", "amenity": "fountain"}},
        {"type": "way", "id": 7, "nodes": [30, 31, 32, 33, 30], "tags": {"name": "Hall", "tourism": "museum"}},
        {"type": "way", "id": 8, "nodes": [10, 11, 12, 13, 10], "tags": {"name": "Wall", "barrier": "city_wall"}},
        {"type": "relation", "id": 9, "members": members, "tags": {"name": "Park", "type": "multipolygon"}},
    ]
    if output_mode == "geom":
        positions = {node["id"]: {"lat": node["lat"], "lon": node["lon"]} for node in nodes}
        for target, way in zip([*places[1:3], *members], [*places[1:3], *ways], strict=True):
            target["geometry"] = [positions[node_id] for node_id in way["nodes"]]
    parts = [] if output_mode == "geom" else [*nodes, *ways, {"type": "node", "id": 7, "lat": 45.2, "lon": 9.2}]
    table = read_listed_pois(tmp_path, {"pois.json": {"version": 0.6, "elements": places + parts}})
    assert table.select("poi_id", "name", "category").rows() == [
        ("node/7", "Well", "fountain"),
        ("way/7", "Hall", "museum"),
        ("8", "Wall", None),
        ("9", "Park", None),
    ]
    _, hall, wall, park = shapely.from_wkt(table["outline"].to_list())
    assert hall.equals(shapely.box(9.1, 45, 9.11, 45.01))
    assert wall is None
    assert park.equals(shapely.box(9, 45, 9.04, 45.04) - shapely.box(9.01, 45.01, 9.03, 45.03))
    assert park.contains(shapely.Point(table["lon"][3], table["lat"][3]))


def test_overpass_way_with_missing_nodes_gets_no_outline(tmp_path):
    way = {"type": "way", "id": 1, "nodes": [10, 11, 12, 13, 10], "tags": {"name": "Hall"}}
    table = read_listed_pois(tmp_path, {"pois.json": {"elements": [way, *make_ring(10, 9, 45, 0.01)[:3]]}})
    assert table.select(pl.col("lat").round(1), "outline").rows() == [(45, None)]


def test_aborted_overpass_answer_raises(tmp_path):
    well = {"type": "node", "id": 7, "lat": 45, "lon": 9, "tags": {"name": "Well"}}
    with pytest.raises(UserError, match="incomplete Overpass answer"):
        read_listed_pois(tmp_path, {"pois.json": {"elements": [well], "remark": "runtime error: Query timed out"}})


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_yelp_businesses_have_categories_and_hours_and_reviews_are_visits(tmp_path, suffix):
    common_fields = {"latitude": 32.2, "longitude": -110.9, "stars": 2.5, "review_count": 9}
    hours = {"Friday": "18:30-2:0", "Saturday": "9:0-0:0", "Sunday": "0:0-0:0"}
    businesses = [
        {"business_id": "a", "name": "Sol", "is_open": 1, "categories": "Mexican, Restaurants", "hours": hours},
        {"business_id": "b", "name": "Sol", "is_open": 0, "categories": "Tours, Boating", "hours": None},
    ]
    businesses = [business | common_fields for business in businesses]
    as_csv = pl.DataFrame([row | {"hours": row["hours"] and str(row["hours"])} for row in businesses]).write_csv()
    reviews = [
        {"review_id": stars, "user_id": "u", "business_id": "a", "stars": stars, "date": f"2018-07-0{stars} 23:10:00"}
        for stars in (1, 3, 5)
    ]
    files = {
        f"yelp_academic_dataset_business.{suffix}": as_csv if suffix == "csv" else format_json_lines(businesses),
        "yelp_academic_dataset_review.json": format_json_lines(reviews),
    }
    city = build_assets(write_files(tmp_path, files), "rejected_rows")
    assert city.pois.select("poi_id", "category", "tags", "withheld_reason").rows() == [
        ("a", "Restaurants", ["mexican", "restaurants"], None),
        ("b", "Tours", ["tours", "boating"], "hidden"),
    ]
    assert city.pois["opening_hours"][1] is None
    opening_hours = OpeningHours(city.pois["opening_hours"][0])
    is_open_by_time = {"14 18:00": False, "15 01:30": True, "15 05:00": False, "15 23:30": True, "16 04:00": True}
    for time, is_open in (is_open_by_time | {"17 12:00": False}).items():  # 14 May 2027 is a Friday.
        assert opening_hours.is_open(datetime.fromisoformat(f"2027-05-{time}")) == is_open, time
    assert city.check_ins.select(pl.col("arrived_at").dt.day(), "has_time").rows() == [(3, False), (5, False)]
    assert city.rejected_rows["reason_code"].to_list() == ["low_rating"]


@pytest.mark.parametrize("file_format", ["geojson", "geojsonseq", "geoparquet", "parquet"])
def test_overture_places_are_read_from_nested_fields(tmp_path, file_format):
    records = [
        {
            "id": f"08f{index}",
            "names": {"primary": name},
            "categories": {"primary": "art_museum", "alternate": ["gallery"]},
            "addresses": [{"freeform": "1 Elm St"}],
            "sources": [{"dataset": "meta"}],
            "operating_status": status,
        }
        for index, (name, status) in enumerate({"Hall": "open", "Mill": "permanently_closed"}.items())
    ]
    point = shapely.Point(4.25, 52.5)
    features = [{"type": "Feature", "geometry": point.__geo_interface__, "properties": record} for record in records]
    files = {}
    if file_format == "geojson":
        files["pois.geojson"] = {"type": "FeatureCollection", "features": features}
    elif file_format == "geojsonseq":
        files["pois.geojsonseq"] = format_json_lines(features)
    elif file_format == "geoparquet":
        geopandas.GeoDataFrame(records, geometry=[point] * 2, crs=4326).to_parquet(tmp_path / "pois.parquet")
    else:
        geometry_fields = {"geometry": point.wkb, "bbox": {"xmin": 4.25, "ymin": 52.5}}
        pl.DataFrame([record | geometry_fields for record in records]).write_parquet(tmp_path / "pois.parquet")
    assert read_listed_pois(tmp_path, files).select("poi_id", "name", "category", "lat", "lon", "hidden").rows() == [
        ("08f0", "Hall", "art_museum", 52.5, 4.25, False),
        ("08f1", "Mill", "art_museum", 52.5, 4.25, True),
    ]


def make_feature_collection(*points_and_properties):
    features = [
        {"geometry": {"coordinates": point, "type": "Point"}, "properties": properties, "type": "Feature"}
        for point, properties in points_and_properties
    ]
    return {"features": features, "type": "FeatureCollection"}


MAPS_URL = "http://maps.google.com/"
SAVED_AT = "2020-04-01T01:31:34Z"
GPX = """<gpx version="1.1" creator="test" xmlns="http://www.topografix.com/GPX/1/1">{}
<trk><name>Walk</name><trkseg><trkpt lat="1" lon="2"/><trkpt lat="1" lon="3"/></trkseg></trk></gpx>"""
KML = """<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Trip</name>
<Folder><name>Day 1</name><Placemark><name>Hall</name><Point><coordinates>4.25,52.5,0</coordinates></Point></Placemark>
</Folder><Folder><name>Empty</name></Folder><Folder><name>Day 2</name><Placemark><name>Old Mill</name><Polygon>
<outerBoundaryIs><LinearRing><coordinates>4,52 5,52 5,53 4,53 4,52</coordinates></LinearRing></outerBoundaryIs>
</Polygon></Placemark></Folder></Document></kml>"""
PLACE_LISTS = {
    "Saved Places.json": make_feature_collection(
        ([4.25, 52.5], {"date": SAVED_AT, "google_maps_url": f"{MAPS_URL}?cid=1", "location": {"name": "Hall"}}),
        ([4.5, 52.5], {"date": SAVED_AT, "google_maps_url": f"{MAPS_URL}?q=Old+Mill&ftid=0x1"}),
    ),
    "pois.json": make_feature_collection(
        *(
            (point, {"Google Maps URL": MAPS_URL, "Location": {"Address": "Elm"}, "Published": SAVED_AT, "Title": name})
            for name, point in {"Hall": [4.25, 52.5], "Old Mill": [4.5, 52.5]}.items()
        )
    ),
    "pois.csv": f'Title,Note,URL,Tags,Comment\n,,,,\nHall,,"{MAPS_URL}maps/search/52.5,4.25",,\n'
    f"Old Mill,,{MAPS_URL}maps/place/Mill/data=!3d52.5!4d4.5,,\n",
    "pois.gpx": GPX.format(
        '<wpt lat="52.5" lon="4.25"><name>Hall</name></wpt><wpt lat="52.5" lon="4.5"><name>Old Mill</name></wpt>'
    ),
    "pois.kml": KML,
    "pois.kmz": None,
    "gowalla.item": "item_id:token\titem_name:token_seq\tlatitude:float\tlongitude:float\n"
    "1\tHall\t52.5\t4.25\n2\tOld Mill\t52.5\t4.5\n",
}


@pytest.mark.parametrize("file_name", PLACE_LISTS)
def test_place_list_has_names_and_positions(tmp_path, file_name):
    if file_name.endswith(".kmz"):
        with zipfile.ZipFile(tmp_path / file_name, "w") as archive:
            archive.writestr("doc.kml", KML)
    table = read_listed_pois(tmp_path, {file_name: PLACE_LISTS[file_name]} if PLACE_LISTS[file_name] else {})
    assert table.select("name", "lat", "lon").rows() == [("Hall", 52.5, 4.25), ("Old Mill", 52.5, 4.5)]


def test_dropped_pin_takes_its_position_from_its_url(tmp_path):
    pins = [([0, 0], {"date": SAVED_AT, "google_maps_url": f"{MAPS_URL}?q={query}"}) for query in ("-3.5,7.25", "Elm")]
    table = read_listed_pois(tmp_path, {"pois.json": make_feature_collection(*pins)})
    assert table.select("name", "lat", "lon").rows() == [("-3.5,7.25", -3.5, 7.25), ("Elm", None, None)]


def test_geometry_that_is_not_finite_gives_no_position(tmp_path):
    files = {"pois.csv": "name,wkt\nHall,POINT (4 52)\nMill,POINT (NaN 52)\n"}
    assert read_listed_pois(tmp_path, files)["lat"].to_list() == [52, None]


def test_gpx_with_only_a_track_raises(tmp_path):
    with pytest.raises(UserError, match=r"pois\.gpx has no waypoints"):
        read_listed_pois(tmp_path, {"pois.gpx": GPX.format("")})
