import json
import time
from datetime import datetime

import geopandas
import pytest
import shapely

from geoassets import UserError
from geoassets.clients.geocoding import get_request_interval
from geoassets.config.inputs import GeocoderSettings, PoiFileSettings, VisitFileSettings
from geoassets.inputs.tables.check_ins import read_check_ins
from geoassets.inputs.tables.geocoder import build_cached_geocoder
from geoassets.inputs.tables.layouts import POIS_LAYOUT
from geoassets.inputs.tables.places import read_places


def read_poi_file(directory, csv_text, file_name="pois.csv", geocode=None):
    if csv_text is not None:
        (directory / file_name).write_text(csv_text)
    return read_places(directory, [file_name], POIS_LAYOUT, PoiFileSettings(), geocode)


def test_names_and_coordinates_are_the_only_required_columns(tmp_path):
    csv_text = "Our sights\nName;Latitude;Longitude;Stay (minutes)\nZoo;1,5;2;90 min\nZoo;1,5;2;\nZoo;3;4;\nLost;;;\n"
    output = read_poi_file(tmp_path, csv_text)
    assert output.table.select("poi_id", "name", "lat", "stay_minutes").rows() == [
        ("Zoo", "Zoo", 1.5, 90),
        ("Zoo (2)", "Zoo", 3, None),
        ("Lost", "Lost", None, None),
    ]
    assert output.rejects.select("line", "reason").rows() == [
        (4, "repeated place id"),
        (6, "place 'Lost' has no position and no visit"),
    ]


@pytest.mark.parametrize("suffix", ["geojson", "json", "gpkg", "parquet"])
def test_geospatial_files_are_reprojected_to_wgs84(tmp_path, suffix):
    shapes = [shapely.Point(13.74, 51.05), shapely.box(13.7, 51.0, 13.72, 51.02)]
    features = geopandas.GeoDataFrame({"name": ["Church", "Park"]}, geometry=shapes, crs=4326).to_crs(25833)
    path = tmp_path / f"pois.{suffix}"
    if suffix == "parquet":
        features.to_parquet(path)
    else:
        features.to_file(path, driver="GeoJSON" if "json" in suffix else None)
    table = read_poi_file(tmp_path, None, path.name).table
    assert table["lat"].to_list() == pytest.approx([51.05, 51.01], abs=1e-6)
    assert table["lon"].to_list() == pytest.approx([13.74, 13.71], abs=1e-6)
    assert table["outline"].is_null().to_list() == [True, False]


def test_invalid_optional_value_is_dropped_and_its_row_kept(tmp_path):
    output = read_poi_file(
        tmp_path, "name,lat,lon,opening_hours,stay\nZoo,1,2,most mornings,1 h 30\nPier,1,3,24/7,a while\n"
    )
    assert output.table.select("opening_hours", "stay_minutes").rows() == [(None, 90), ("24/7", None)]
    assert [(line, reason.split("' ")[0]) for line, reason in output.rejects["line", "reason"].rows()] == [
        (2, "opening_hours 'most mornings"),
        (3, "stay_minutes 'a while"),
    ]


@pytest.mark.parametrize("separator", ["\n", ";\n", ","])
def test_slips_in_opening_hours_are_corrected(tmp_path, separator):
    table = read_poi_file(tmp_path, f'name,lat,lon,hours\nZoo,1,2,"Mo 10:00–12:00{separator}Fr 09:00-11:00;"\n').table
    assert table["opening_hours"][0].replace(",", ";") == "Mo 10:00-12:00; Fr 09:00-11:00"


def test_outline_across_the_antimeridian_stays_small(tmp_path):
    ring = "179.99 -16, -179.98 -16, -179.98 -16.01, 179.99 -16.01, 179.99 -16"
    [(lon, outline)] = read_poi_file(tmp_path, f'name,wkt\nReef,"POLYGON (({ring}))"\n').table["lon", "outline"].rows()
    assert abs(lon) > 179.9
    assert shapely.from_wkt(outline).area == pytest.approx(0.03 * 0.01)


def test_public_poi_files_are_read_with_correct_columns_and_names(shared):
    def read_table(directory, file_name):
        return read_poi_file(shared / "formats" / directory, None, file_name).table

    assert read_table("ijcai15", "POI-Edin.csv").select("name", "category", "lat").row(0) == (
        "Edinburgh Castle",
        "Historical",
        55.948611,
    )
    assert (
        read_table("cikm16", "poi-Melb.csv")["lat"].max() < -37 < 55 < read_table("cikm16", "poi-Edin.csv")["lat"].min()
    )
    assert read_table("japan-pois", "POI-naha.csv")["name"][1] == "Okinawa Prefectural Museum & Art Museum"


def test_geocoder_requests_are_cached_and_rate_limited(tmp_path, server):
    def handle_request(_, query):
        request_times.append(time.monotonic())
        return 200, json.dumps([{"lat": "1.5", "lon": "2.5", "display_name": "Zoo"}] if "Zoo" in query["q"] else [])

    request_times = []
    server.get_response = handle_request
    settings = GeocoderSettings(service="nominatim", domain=server.host, scheme="http", delay_seconds=0.2)
    for _ in range(2):
        output = read_poi_file(
            tmp_path,
            "name,lat,lon\nZoo,,\nAtlantis,,\nPier,5,6\n",
            geocode=build_cached_geocoder(settings, "Town", tmp_path),
        )
        assert output.table.select("name", "lat", "lon").rows() == [
            ("Zoo", 1.5, 2.5),
            ("Atlantis", None, None),
            ("Pier", 5, 6),
        ]
        assert output.rejects["line"].to_list() == [3]
    assert [query["q"] for _, query in server.requests] == ["Zoo, Town", "Atlantis, Town"]
    assert request_times[1] - request_times[0] >= 0.2


@pytest.mark.parametrize("domain", [None, "Nominatim.OpenStreetMap.org"])
def test_public_nominatim_is_limited_to_four_requests_per_minute(domain):
    assert get_request_interval(GeocoderSettings(service="Nominatim", domain=domain, delay_seconds=0)) == 15


def test_geocoder_http_429_marks_the_output_for_retry(tmp_path, server):
    server.get_response = lambda *_: (429, "")
    geocode = build_cached_geocoder(
        GeocoderSettings(service="nominatim", domain=server.host, scheme="http", delay_seconds=0), "Town", tmp_path
    )
    assert (
        "geocoder request failed"
        in read_poi_file(tmp_path, "name,lat,lon\nZoo,,\nPier,5,6\n", geocode=geocode).retry_reason
    )


def test_check_ins_resolve_poi_names_and_use_melbourne_time_only_for_benchmark_headers(tmp_path):
    pois = read_poi_file(tmp_path, "id,name,lat,lon\n1,Zoo,48.85,2.35\n").table

    def read_visits_csv(csv_text):
        (tmp_path / "visits.csv").write_text(csv_text)
        return read_check_ins(tmp_path, ["visits.csv"], pois, VisitFileSettings())

    output = read_visits_csv("user_id,poi_id,start_time\na,zoo,1332580500\nb,2,1332580500\n")
    assert output.table.select("poi_id", "arrived_at").rows() == [("1", datetime(2012, 3, 24, 10, 15))]
    assert output.rejects["reason"].to_list() == ["place '2' is not in the pois file"]
    benchmark_output = read_visits_csv("userID,trajID,poiID,startTime\na,1,1,1332580500\n")
    assert benchmark_output.table["arrived_at"][0] == datetime(2012, 3, 24, 20, 15)


def test_same_table_in_two_formats_raises(tmp_path):
    read_poi_file(tmp_path, "name,lat,lon\nZoo,1,2\n").table.drop("tags").write_parquet(tmp_path / "pois.parquet")
    with pytest.raises(UserError, match="may be the same table"):
        read_places(tmp_path, ["pois.csv", "pois.parquet"], POIS_LAYOUT, PoiFileSettings())
