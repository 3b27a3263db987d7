"""Parsing of public export formats, using synthetic rows, and of custom formats configured through settings."""

import gzip

import pytest

from geoassets import UserError
from geoassets_tests.helpers import build_assets
from geoassets_tests.inputs.cities import build_asset_from_files, make_jpeg

LOCAL_NOON, LAT_LON = "2014-07-01 12:00", (40.75, -73.98)
SWARM_VENUE = {
    "id": "v1",
    "name": "Café Uno",
    "location": {"lat": 40.75, "lng": -73.98},
    "categories": [{"name": "Café"}],
}
SWARM_CHECK_IN = {
    "id": "c",
    "createdAt": 1404230400,
    "timeZoneOffset": -240,
    "venue": SWARM_VENUE,
    "photos": {"items": [{"id": 1}, {"id": 2}]},
}
CHECK_IN_FILES = {
    "loc-brightkite_totalCheckins.txt.gz": gzip.compress(b"7\t2014-07-01T16:00:00Z\t40.75\t-73.98\tv1\n"),
    "dataset_TSMC2014_NYC.txt": "7\tv1\tc9\tCafé\t40.75\t-73.98\t-240\tTue Jul 01 16:00:00 +0000 2014\n".encode(
        "latin-1"
    ),
    "visits.csv": "userId,venueId,venueCategoryId,venueCategory,latitude,longitude,timezoneOffset,utcTimestamp\n"
    "7,v1,c9,Café,40.75,-73.98,-240,Tue Jul 01 16:00:00 +0000 2014\n",
    "visits.json": [{"meta": {"code": 200}, "response": {"checkins": {"count": 1, "items": [SWARM_CHECK_IN]}}}],
    "checkins1.json": {
        "count": 1,
        "items": [
            SWARM_CHECK_IN
            | {"createdAt": "2014-07-01 16:00:00.000000", "venue": {"id": "v1"}, "lat": 40.75, "lng": -73.98}
        ],
    },
}


@pytest.mark.parametrize("file_name", CHECK_IN_FILES)
def test_check_in_export_is_parsed(tmp_path, file_name):
    [row] = build_asset_from_files(tmp_path, "check_ins", {file_name: CHECK_IN_FILES[file_name]}).to_dicts()
    assert (row["poi_id"], row["arrived_at"], row["lat"], row["lon"]) == ("v1", LOCAL_NOON, *LAT_LON)
    assert row["user_id"] == ("me" if "json" in file_name else "7")
    assert row["category"] == (None if "heckins" in file_name else "Café")


def test_swarm_venues_keep_their_names_and_are_withheld(tmp_path):
    pois = build_asset_from_files(tmp_path, "pois", {"visits.json": [SWARM_CHECK_IN]})
    assert pois["name"].to_list() == ["Café Uno"]
    assert pois["withheld_reason"].to_list() == ["few_people"]


def test_lim_theme_park_files_are_parsed(tmp_path):
    files = {
        "userVisits-park.csv": '"id";"nsid";"takenUnix";"poiID";"poiTheme";"poiFreq";"rideDuration";"seqID"\n'
        '5;"1@N01";1404180000;3;"Ride";9;300;2\n',
        "POI-park.csv": "poiID;poiName;lat;long;rideDuration;theme\n3;Big_Drop;28.4;-81.5;5;Ride\n",
    }
    assert build_asset_from_files(tmp_path, "check_ins", files).select(
        "user_id", "photo_id", "arrived_at", "trajectory_id"
    ).rows() == [("1@N01", "5", LOCAL_NOON, "2")]


def make_feature_collection(**fields):
    geometry = {"type": "Point", "coordinates": LAT_LON[::-1]}
    return {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": geometry, **fields}]}


OSM_TAGS = {"name": "Hall", "name:en": "The Hall", "tourism": "museum"}
POI_FILES = [
    ("pois.geojson", make_feature_collection(id=0, properties=OSM_TAGS), "0"),
    (
        "pois.geojson",
        make_feature_collection(id="way/8", properties=OSM_TAGS | {"@id": "way/8", "opening_hours": "sunup till late"}),
        "way/8",
    ),
    (
        "pois.json",
        {
            "version": 0.6,
            "elements": [
                {
                    "type": "way",
                    "id": 8,
                    "center": dict(zip(("lat", "lon"), LAT_LON, strict=True)),
                    "nodes": [1, 2],
                    "tags": OSM_TAGS,
                }
            ],
        },
        "8",
    ),
    ("pois.csv", "@id\t@lat\t@lon\tname\tamenity\ttourism\n8\t40.75\t-73.98\tHall\t\tmuseum\n", "8"),
    ("pois.csv", "fsq_place_id,name,latitude,longitude,category\nf8,Hall,40.75,-73.98,museum\n", "f8"),
    ("pois.csv", "business_id,id,name,lat,lon,type\nb1,8,Hall,40.75,-73.98,museum\n", "8"),
    ("pois.csv", "the_geom,NAME,TYPE\nPOINT (-73.98 40.75),Hall,museum\n", "Hall"),
    ("pois.csv", "item,itemLabel,type,coord\nQ8,Hall,museum,Point(-73.98 40.75)\n", "Q8"),
    ("pois.csv", "Name;Type;Geo Point\nHall;museum;40.75, -73.98\n", "Hall"),
]


@pytest.mark.parametrize(("file_name", "file_content", "poi_id"), POI_FILES)
def test_poi_export_is_parsed(tmp_path, file_name, file_content, poi_id):
    table = build_asset_from_files(tmp_path, "listed_pois", {file_name: file_content})
    assert table.select("poi_id", "name", "category", "lat", "lon").rows() == [(poi_id, "Hall", "museum", *LAT_LON)]


@pytest.mark.parametrize(
    ("file_name", "file_content", "settings"),
    [
        (
            "photos.csv",
            "SourceFile,GPSLatitude,GPSLongitude,DateTimeOriginal,CreateDate\na,40.75,-73.98,,2014:07:01 12:00:00\n",
            "",
        ),
        (
            "photos.csv",
            "observed_on,time_observed_at,time_zone,user_id,created_at,latitude,longitude\n"
            "2014-07-01,2014-07-01 16:00:00 UTC,Eastern Time (US & Canada),me,2015-01-01 09:00:00 UTC,40.75,-73.98\n",
            "",
        ),
        ("photos.csv", f"file,lat,lon,date\na.jpg,40.75,-73.98,{LOCAL_NOON}\n", ""),
        (
            "photos.txt",
            f"Export\n40.75;-73.98;x;{LOCAL_NOON}\n",
            'header = ["lat", "lon", "", "taken_at"]\nuser = "me"',
        ),
        (
            "photos.json",
            {"data": [{"by": {"id": "me"}, "geo": {"coordinates": LAT_LON[::-1]}, "time": LOCAL_NOON}]},
            'columns = {user_id = "by.id", lat = "geo.coordinates.1", lon = "geo.coordinates.0"}',
        ),
    ],
)
def test_photo_export_is_parsed(tmp_path, file_name, file_content, settings):
    table = build_asset_from_files(tmp_path, "photos", {file_name: file_content, "city.toml": f"[photos]\n{settings}"})
    assert table.select("user_id", "taken_at", "lat", "lon").rows() == [("me", LOCAL_NOON, *LAT_LON)]


def test_unrecognised_user_column_raises(tmp_path):
    with pytest.raises(UserError, match="no column for user_id"):
        build_asset_from_files(tmp_path, "photos", {"photos.csv": "file,who,lat,lon\na.jpg,ann,1,2\n"})


def test_flickr_photos_get_the_preferred_url_and_unescaped_tags(tmp_path):
    url_fields = [{"url_sq": "tiny", "url_s": "small"}, {"url_s": "small", "url_o": "huge", "url_l": "large"}]
    photos = [
        {"id": index, "owner": "1@N01", "latitude": 1, "longitude": 2, "tags": "r&amp;b live"} | urls
        for index, urls in enumerate(url_fields)
    ]
    response_files = {
        f"photos/{index}.json": {"photos": {"page": index, "photo": page_photos}, "stat": "ok"}
        for index, page_photos in enumerate([photos, []])
    }
    assert build_asset_from_files(tmp_path, "photos", response_files).select("url", "tags").rows() == [
        (url, ["r&b", "live"]) for url in ("small", "large")
    ]


def test_shift_jis_setting_decodes_cp932(tmp_path):
    files = {
        "pois.csv": "name,lat,lon\n髙島屋②,35,139\n".encode("cp932"),
        "city.toml": '[pois]\nencoding = "Shift-JIS"',
    }
    assert build_asset_from_files(tmp_path, "listed_pois", files)["name"].to_list() == ["髙島屋②"]


def test_takeout_photos_are_deduplicated_and_completed_from_sidecars(tmp_path):
    def make_sidecar(title, offset_seconds):
        return {
            "title": title,
            "photoTakenTime": {"timestamp": str(1404230400 + offset_seconds)},
            "geoData": {"latitude": 40.75, "longitude": -73.98},
        }

    gps_tags = {1: "N", 2: (40.0, 45.0, 0.0), 3: "W", 4: (73.98, 0.0, 0.0)}
    year_directory, album_directory = "photos/Photos from 2014", "photos/Holiday"
    files = {
        f"{year_directory}/a.jpg": make_jpeg(0),
        f"{year_directory}/a.jpg.supplemental-metadata.json": make_sidecar("a.jpg", 0),
        f"{year_directory}/a(1).jpg": make_jpeg(50, "2014:07:01 13:00:00"),
        f"{year_directory}/a.jpg.supplemental-me(1).json": make_sidecar("a.jpg", 0),
        f"{year_directory}/b.jpg": make_jpeg(100, "2014:07:01 20:00:00", "+02:00", gps_tags),
        f"{year_directory}/b-edited.jpg": make_jpeg(150, "2014:07:01 20:00:00", "+02:00", gps_tags),
        f"{year_directory}/c.mp4": "",
        f"{year_directory}/c.mp4.json": make_sidecar("c.mp4", 3 * 3600),
        f"{album_directory}/a.jpg": make_jpeg(0),
        f"{album_directory}/a.jpg.json": make_sidecar("a.jpg", 0),
        f"{album_directory}/metadata.json": {"title": "Holiday"},
        "photos/print-subscriptions.json": [],
        "photos/archive_browser.html": "<html>",
    }
    table = build_asset_from_files(tmp_path, "photos", files).sort("taken_at")
    expected = [("me", f"2014-07-01 {hour}:00", *LAT_LON, hour == 15) for hour in (12, 13, 14, 15)]
    assert table.select("user_id", "taken_at", "lat", "lon", "is_video").rows() == expected


EXPECTED_COLUMN_BY_CASE = {  # A directory in shared/data/cases: (asset, column, expected values)
    "compact-datetime": ("photos", "taken_at", ["2019-05-13 10:00", "2019-05-14 11:30"]),
    "exif-offset": ("photos", "taken_at", [f"2023-05-06 {hour}:00" for hour in range(10, 15)]),
    "takeout": ("photos", "taken_at", [f"2023-05-06 {hour}:00" for hour in range(10, 15)]),
    "tagmaps": ("photos", "taken_at", [f"2011-04-0{day} 00:00" for day in range(1, 7)]),
    "toml-case": ("photos", "taken_at", ["2019-05-13 19:00"]),
    "overpass-body-skel": ("visits", "poi_id", ["900"] * 8),
    "massive-steps": ("trajectories", "trajectory_id", [f"2018_{number}" for number in range(6)]),
    "yelp-reviews": ("pois", "hidden", [False, False, True]),
    "data-row-as-header": ("pois", "name", ["Mint", "Lion Fountain", "Hill Terrace"]),
    "daily-files": ("rejected_rows", "file", ["visits/2027-01-06.csv"]),
    "clocks-go-back": ("trajectory_stops", "poi_id", ["3", "1", "2"]),
    "google-saved-places": ("pois", "name", ["Copper Hall", "Elm Green"]),
    "mapillary": ("photos", "user_id", ["501", "502"]),
    "recbole-atomic": ("visits", "poi_id", ["1", "2"] * 3),
    "r5r-percentiles": ("travel_times", "travel_time", [6]),
    "gps-ref": ("photos", "lon", [-70.65]),
    "exiftool-no-user": ("photos", "user_id", ["me"] * 5),
    "row-number-ids": ("photos", "user_id", list("abcd")),
    "ignored-files": ("photos", "user_id", ["u0"] * 3),
    "tags-one-semicolon": ("photos", "tags", [["paris", "eiffel", "tower"], ["paris", "louvre"], ["r&b", "night"]]),
    "utc-header": ("check_ins", "arrived_at", ["2012-04-03 12:00", "2012-04-03 13:00"]),
    "lim-sigir17": (
        "check_ins",
        "arrived_at",
        [f"2015-06-0{day} {hour}:00" for day in (3, 4) for hour in (10, 12, 14)],
    ),
    "gowalla-headerless": ("check_ins", "arrived_at", [f"2010-06-01 {hour}:00" for hour in range(12, 18)]),
    "tsmc2014-txt": ("check_ins", "category", ["Park", "Park", "Café", "Park", "Park", "Park"]),
    "swarm": ("pois", "name", [f"Cafe {number}" for number in range(5)]),
    "overnight-visit": ("check_ins", "left_at", ["2019-05-14 01:00", "2019-05-13 11:00"]),
    "visits-old": ("check_ins", "user_id", ["u"]),
    "na-ids": ("trajectories", "user_id", ["a", "a"]),
    "geojson-feature-id": ("check_ins", "poi_id", ["101", "102", "103", "104", "105", "101"]),
    "same-name-places": ("pois", "name", ["Starbucks"] * 2),
    "fsq-id": ("pois", "poi_id", [f"f{number}" for number in range(5)]),
    "overpass-id": ("pois", "poi_id", [f"node/7{number}" for number in range(5)]),
    "overpass-hours": ("pois", "opening_hours", ["Mo-Su 10:00-17:00"] * 4 + [None]),
    "socrata-the-geom": ("pois", "lon", [-73.99] * 5),
    "excel-shift-jis": ("listed_pois", "name", ["熊本城①髙"]),
    "open-meteo-gmt-csv": ("visit_contexts", "sky", ["rainy"] * 6),
    "open-meteo-gmt-json": ("visit_contexts", "temperature", ["hot"] * 6),
    "open-meteo-units": ("weather", "precipitation_mm", [22.86, 12.7]),
    "weather-fahrenheit": ("weather", "temperature_c", [1.666667, 12.777778]),
    "noaa-inches": ("weather", "sky", ["rainy", None, "rainy", "rainy", "rainy", None]),
}


@pytest.mark.parametrize("case", EXPECTED_COLUMN_BY_CASE)
def test_shared_case_yields_the_expected_column(shared, case):
    asset, column, expected = EXPECTED_COLUMN_BY_CASE[case]
    assert build_asset_from_files(shared / "cases" / case, asset, {})[column].to_list() == expected


@pytest.mark.parametrize(("case", "message"), [("yy-mm-dd", "date_order"), ("xlsx-stray-cell", "sparse cells")])
def test_invalid_shared_case_raises(shared, case, message):
    with pytest.raises(UserError, match=message):
        build_assets(shared / "cases" / case, "photos")
