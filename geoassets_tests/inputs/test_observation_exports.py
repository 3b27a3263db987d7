"""Photos, visits, weather and travel times as public services export them, with invented rows."""

import pytest

from geoassets_tests.helpers import build_assets
from geoassets_tests.inputs.cities import build_asset_from_files, make_jpeg, write_files

POIS = {"pois.csv": "poi_id,name,lat,lon\n1,Mint,35.68,139.76\n2,Pier,35.69,139.77\n"}  # In Tokyo, UTC+9.
NOON_IN_TOKYO = 1_404_183_600  # On 2014-07-01.


def test_massive_steps_has_names_and_trails(tmp_path):
    header = "trail_id,user_id,venue_id,latitude,longitude,name,venue_category,venue_city_latitude,timestamp\n"
    rows = "".join(f"t{hour},7,{hour},35.6,139.7,Hall {hour},Museum,1,2017-10-03 {hour}:00:00\n" for hour in (10, 11))
    city = build_assets(write_files(tmp_path, {"tokyo_checkins.csv": header + rows}), "trajectories")
    assert city.pois.select("name", "category", "lat").rows() == [(f"Hall {hour}", "Museum", 35.6) for hour in (10, 11)]
    assert city.trajectories["trajectory_id"].to_list() == ["t10", "t11"]


def test_recbole_interactions_are_visits(tmp_path):
    files = POIS | {"tokyo.inter": f"user_id:token\titem_id:token\ttimestamp:float\n0\t2\t{NOON_IN_TOKYO}.0\n"}
    table = build_asset_from_files(tmp_path, "check_ins", files)
    assert table.select("user_id", "poi_id", "arrived_at").rows() == [("0", "2", "2014-07-01 12:00")]


MAPILLARY_FIELDS = {"id": "9", "captured_at": NOON_IN_TOKYO * 1000, "compass_angle": 12.5}
MAPILLARY_POINT = {"type": "Point", "coordinates": [139.76, 35.68]}
MAPILLARY_FILES = {
    "photos.csv": f"id,captured_at,creator_id,sequence_id,lon,lat\n9,{NOON_IN_TOKYO}000,5,s,139.76,35.68\n",
    "photos.json": {
        "data": [
            MAPILLARY_FIELDS
            | {"creator": {"id": "5", "username": "x"}, "computed_geometry": MAPILLARY_POINT}
            | {"geometry": {"type": "Point", "coordinates": [139.7601, 35.68]}}
        ]
    },
    "photos.geojson": {
        "type": "FeatureCollection",
        "features": [
            {"type": "Feature", "geometry": MAPILLARY_POINT, "properties": MAPILLARY_FIELDS | {"creator_id": 5}}
        ],
    },
}


@pytest.mark.parametrize("file_name", MAPILLARY_FILES)
def test_mapillary_images_are_photos(tmp_path, file_name):
    table = build_asset_from_files(tmp_path, "photos", {file_name: MAPILLARY_FILES[file_name]})
    expected = [("9", "5", "2014-07-01 12:00", 35.68, 139.76)]
    assert table.select("photo_id", "user_id", "taken_at", "lat", "lon").rows() == expected


METEOSTAT_HOURS = "2020-01-01{0}0{1},4.5,1,80,0,30,90,5,,1010,,2\n2020-01-01{0}1{1},5.5,1,80,0,30,90,5,,1010,,8\n"
METEOSTAT_DAYS = "2020-01-01,4.5,1,8,0,30,90,5,,1010,\n2020-01-02,5.5,1,8,7.5,30,90,5,,1010,\n"
EXPECTED_HOURS = [("2020-01-01 09:00", 4.5, "sunny"), ("2020-01-01 10:00", 5.5, "rainy")]
EXPECTED_DAYS = [("2020-01-01 00:00", 4.5, None), ("2020-01-02 00:00", 5.5, "rainy")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (METEOSTAT_HOURS.format(",", ""), EXPECTED_HOURS),
        (
            "time,temp,dwpt,rhum,prcp,snow,wdir,wspd,wpgt,pres,tsun,coco\n" + METEOSTAT_HOURS.format(" 0", ":00:00"),
            EXPECTED_HOURS,
        ),
        (
            "year,month,day,hour,temp,temp_source,cldc,cldc_source,coco,coco_source\n"
            "2020,1,1,0,4.5,metar,3,metar,,\n2020,1,1,1,5.5,metar,8,metar,17,metar\n",
            EXPECTED_HOURS,
        ),
        (METEOSTAT_DAYS, EXPECTED_DAYS),
        ("date,tavg,tmin,tmax,prcp,snow,wdir,wspd,wpgt,pres,tsun\n" + METEOSTAT_DAYS, EXPECTED_DAYS),
        (
            "year,month,day,temp,temp_source,tmin,tmin_source,tmax,prcp,snwd,cldc\n2020,1,1,4.5,x,1,x,8,0,30,7\n",
            [("2020-01-01 00:00", 4.5, "cloudy")],
        ),
    ],
    ids=["hours", "hours with header", "hours with sources", "days", "days with header", "days with sources"],
)
def test_meteostat_is_in_utc_with_its_own_codes_and_snow_depth_is_not_snowfall(tmp_path, text, expected):
    table = build_asset_from_files(tmp_path, "weather", POIS | {"weather.csv": text})
    assert table.select("time", "temperature_c", "sky").rows() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fromId,toId,travel_time_p025,travel_time_p050,travel_time_p075\n1,2,4,6,9\n2,1,4,NA,NA\n", [6, None]),
        ("from_id,to_id,travel_time_p05,travel_time_p40,travel_time_p95\n1,2,1,6,20\n", [6]),
        (
            "from_id,to_id,departure_time,draw_number,routes,total_time\n"
            + "".join(f"1,2,14:0{index}:00,1,T1,{time}\n" for index, time in enumerate([9, 2, "NA", 6, 5])),
            [6],
        ),
    ],
    ids=["median", "nearest percentile", "expanded"],
)
def test_r5r_matrix_gives_the_median_time(tmp_path, text, expected):
    table = build_asset_from_files(tmp_path, "travel_times", POIS | {"travel_times.csv": text})
    assert table["travel_time"].to_list() == expected


def test_obscured_and_kilometre_wide_positions_place_no_photo(tmp_path):
    header = "id,observed_on,time_observed_at,user_id,latitude,longitude,positional_accuracy,"
    header += "public_positional_accuracy,geoprivacy,taxon_geoprivacy,coordinates_obscured\n"
    position_fields = ["8,8,,,false", ",,open,open,", "8,28000,,,", "2000,,,,false", ",,open,obscured,", "8,8,,,true"]
    rows = "".join(f"{index},2014-07-01,,5,35.68,139.76,{fields}\n" for index, fields in enumerate(position_fields))
    city = build_assets(write_files(tmp_path, {"photos.csv": header + rows}), "rejected_rows")
    assert city.photos["photo_id"].to_list() == ["0", "1"]
    assert city.rejected_rows["reason_code"].to_list() == ["coarse_position"] * 4


@pytest.mark.parametrize(
    "header", ["accuracy", "Accuracy (ft)", "coordinateUncertaintyInMeters", "GPSHPositioningError"]
)
def test_large_uncertainty_is_rejected_under_any_header(tmp_path, header):
    files = {"photos.csv": f'user,lat,lon,{header}\nann,1,2,30\nbo,1,2,3000\ncy,1.5,2,"3,000"\n'}
    assert build_asset_from_files(tmp_path, "photos", files)["user_id"].to_list() == ["ann"]


def test_invalid_first_row_of_a_headerless_export_is_reported(tmp_path):
    rows = "7\tnever\t35.68\t139.76\t1\n7\t2014-07-01T16:00:00Z\t35.68\t139.76\t1\n"
    rejects = build_asset_from_files(tmp_path, "rejected_rows", POIS | {"visits.txt": rows})
    assert rejects.select("line", "reason_code").rows() == [(1, "invalid_time")]


def test_takeout_corrections_outrank_exif_and_its_trash_is_not_read(tmp_path):
    sidecar = {"photoTakenTime": {"timestamp": str(NOON_IN_TOKYO)}, "geoData": {"latitude": 35.68, "longitude": 139.76}}
    pictures = {
        "Trip/moved": ("2014:07:01 09:00:00", True, sidecar),
        "Trip/moved-edited": ("2014:07:01 09:00:00", True, None),
        "Trip/scanned": ("2001:01:01 00:00:00", False, sidecar),
        "Trip/zone_guessed": ("2014:07:01 05:00:00", False, sidecar),
        "Trip/deleted": ("2014:07:01 12:00:00", True, sidecar | {"trashed": True}),
        "Trip/deleted-edited": ("2014:07:01 12:00:00", True, None),
        "Bin/binned": ("2014:07:01 12:00:00", True, sidecar),
    }
    gps_tags = {1: "N", 2: (35.5, 0.0, 0.0), 3: "E", 4: (139.5, 0.0, 0.0)}
    files = {}
    for index, (name, (taken_at, has_position, document)) in enumerate(pictures.items()):
        files[f"photos/{name}.jpg"] = make_jpeg(30 * index, taken_at, gps_tags=gps_tags if has_position else None)
        if document:
            files[f"photos/{name}.jpg.json"] = document
    assert build_asset_from_files(tmp_path, "photos", files).select("photo_id", "taken_at", "lat").rows() == [
        ("photos/Trip/moved.jpg", "2014-07-01 12:00", 35.68),
        ("photos/Trip/scanned.jpg", "2014-07-01 12:00", 35.68),
        ("photos/Trip/zone_guessed.jpg", "2014-07-01 05:00", 35.68),
    ]
