"""Units, time zones and hemispheres declared in a file are applied, or raise an error that names them."""

import pytest

from geoassets import UserError
from geoassets_tests.inputs.cities import PARIS_LAT_LON, build_asset_from_files

VISIT_FILES = {"visits.csv": f"user,poi_id,lat,lon,time\na,1,{PARIS_LAT_LON},2020-07-01 12:00\n"}


@pytest.mark.parametrize(
    ("header", "value", "column", "expected"),
    [
        ("Temperature (Fahrenheit)", "50", "temperature_c", 10),
        ("temp_f", "50", "temperature_c", 10),
        ("TemperatureF", "50", "temperature_c", 10),
        ("Mean Temp [°F]", "50", "temperature_c", 10),
        ("Temperature in K", "283.15", "temperature_c", 10),
        ("Temperature (2 m)", "10", "temperature_c", 10),
        ("temperature_c", "50 °F", "temperature_c", 10),
        ("Max Temp (℉),Min Temp (℉)", "59,41", "temperature_c", 10),
        ("Precipitation (in)", "0.5", "precipitation_mm", 12.7),
        ("precip_in", "0.5", "precipitation_mm", 12.7),
        ("Rain (in cm)", "0.5", "precipitation_mm", 5),
        ("Precipitation (mm/h)", "T", "precipitation_mm", 0),
        ("Precipitation (0.1 mm)", "8", "precipitation_mm", 0.8),
        ("Temperature (tenths of °F)", "500", "temperature_c", 10),
        ("Rainfall amount (millimetres)", "4", "precipitation_mm", 4),
        ("snowfall_mm", "30", "snowfall_cm", 3),
        ("Cloud cover (oktas)", "4", "cloud_cover_pct", 50),
        ("temperature", "3.5-", "temperature_c", -3.5),
        ("temperature\n,°F", "50", "temperature_c", 10),
        ("temp,unit", "50,F", "temperature_c", 10),
        ("temp,rain", "-9999,1", "temperature_c", None),
        ("STATION,PRCP,TMAX,TMIN", "US1,0.50,59,41", "precipitation_mm", 12.7),
        ("STATION,PRCP,TMAX,TMIN", "US1,0.5,15.0,5.0", "temperature_c", 10),
    ],
)
def test_weather_units_are_converted(tmp_path, header, value, column, expected):
    table = build_asset_from_files(
        tmp_path, "weather", VISIT_FILES | {"weather.csv": f"date,{header}\n2020-07-01,{value}\n"}
    )
    assert table[column].to_list() == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("header", "value", "message"),
    [
        ("Temperature (Réaumur)", "8", "unknown unit 'Réaumur'"),
        ("Precipitation (points)", "8", "unknown unit 'points'"),
        ("temperature", "77", r"'77.0' is out of range for temperature_c in Celsius.*\[weather.units\]"),
        ("temp_f,rain", "50,0.4", "uses Fahrenheit but declares no unit for precipitation_mm"),
        ("STATION,PRCP", "US1,1", "whether its units are metric or imperial"),
    ],
)
def test_ambiguous_unit_raises_until_a_setting_resolves_it(tmp_path, header, value, message):
    with pytest.raises(UserError, match=message):
        build_asset_from_files(
            tmp_path, "weather", VISIT_FILES | {"weather.csv": f"date,{header}\n2020-07-01,{value}\n"}
        )
    settings_files = {"city.toml": '[weather.units]\ntemperature_c = "F"\nprecipitation_mm = "inch"'}
    assert build_asset_from_files(tmp_path, "weather", settings_files).height == 1


def test_stay_and_travel_time_units_are_converted(tmp_path):
    files = {
        "pois.csv": "id,lat,lon,Stay (hours)\n1,48,2,1.5\n2,48,3,45 min\n",
        "travel_times.csv": "from,to,travel_time_s\n1,2,90\n",
    }
    assert build_asset_from_files(tmp_path, "listed_pois", VISIT_FILES | files)["stay_minutes"].to_list() == [90, 45]
    assert build_asset_from_files(tmp_path, "travel_times", {})["travel_time"].to_list() == [1.5]
    with pytest.raises(UserError, match="'5400' exceeds 24 hours"):
        build_asset_from_files(tmp_path, "listed_pois", {"pois.csv": "id,lat,lon,stay\n1,48,2,5400\n"})


def test_open_meteo_utc_offset_and_units_are_applied(tmp_path):
    hours = ["2020-07-01T03:00", "2020-07-01T04:00"]
    response = {
        "utc_offset_seconds": -3600,
        "hourly_units": {"temperature_2m": "°F"},
        "hourly": {"time": hours, "temperature_2m": [50, 59]},
    }
    csv_text = f"latitude,utc_offset_seconds\n48.9,-3600\n\ntime,temperature_2m (°F)\n{hours[0]},50\n{hours[1]},59\n"
    for file_name, content in (("weather.json", response), ("weather.csv", csv_text)):
        weather = build_asset_from_files(tmp_path / file_name, "weather", VISIT_FILES | {file_name: content})
        assert weather.select("time", "temperature_c").rows() == [("2020-07-01 06:00", 10), ("2020-07-01 07:00", 15)]


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("utc_timestamp", "2020-07-01 10:00"),
        ("created_at_utc", "2020-07-01 10:00"),
        ("Time (GMT)", "2020-07-01 10:00"),
        ("Date,Time (UTC)", "2020-07-01,10:00"),
        ("Taken (UTC-4)", "2020-07-01 06:00"),
        ("Taken [America/New_York]", "2020-07-01 06:00"),
        ("Taken (CEST)", "2020-07-01 12:00"),
        ("Taken (local time)", "2020-07-01 12:00"),
        ("Taken (MM/DD/YYYY hh:mm)", "07/01/2020 12:00"),
        ("taken,timezone", "2020-07-01 19:00,Asia/Tokyo"),
        ("DateTimeOriginal,OffsetTimeOriginal", "2020:07:01 15:30:00,+05:30"),
        ("utcTimestamp,timezoneOffset", "2020-07-01 10:00,120"),
        ("GPSDateStamp,GPSTimeStamp", "2020:07:01,10:00:00"),
        ("taken_UTC+9", "2020-07-01 19:00"),
        ("taken", "2020-07-01 12:00:00 CEST"),
        ("taken,utc_offset", "2020-07-01 06:00,-240"),
    ],
)
def test_declared_time_zone_is_applied(tmp_path, header, value):
    table = build_asset_from_files(
        tmp_path, "photos", {"photos.csv": f"user,lat,lon,{header}\na,{PARIS_LAT_LON},{value}\n"}
    )
    assert table["taken_at"].to_list() == ["2020-07-01 12:00"]


@pytest.mark.parametrize(
    ("title_line", "header", "expected_hour"),
    [
        ("All times are in UTC", "taken", 12),
        ("# Time zone: America/New_York", "taken", 16),
        ("Timestamps: GMT+1", "taken", 11),
        ("All times are in UTC", "taken (local)", 10),
        ("Dates of photos, exported 2021-01-01 09:00 UTC", "taken", 10),
        ("Times are local, not UTC", "taken", 10),
        ("Times in CEST", "taken", 10),
    ],
)
def test_time_zone_in_title_line_is_applied(tmp_path, title_line, header, expected_hour):
    table = build_asset_from_files(
        tmp_path, "photos", {"photos.csv": f"{title_line}\nuser,lat,lon,{header}\na,{PARIS_LAT_LON},2020-07-01 10:00\n"}
    )
    assert table["taken_at"].to_list() == [f"2020-07-01 {expected_hour}:00"]


def test_ambiguous_title_time_zone_raises_and_data_rows_are_not_titles(tmp_path):
    with pytest.raises(UserError, match="unknown time zone 'EST'"):
        build_asset_from_files(
            tmp_path,
            "photos",
            {"photos.csv": f"Times in EST\nuser,lat,lon,taken\na,{PARIS_LAT_LON},2020-07-01 10:00\n"},
        )
    files = {
        "photos.csv": f"a,{PARIS_LAT_LON},2020-07-01 10:00,times in UTC\n" * 2,
        "city.toml": '[photos]\nheader = ["user_id", "lat", "lon", "taken_at", "tags"]',
    }
    assert set(build_asset_from_files(tmp_path, "photos", files)["taken_at"]) == {"2020-07-01 10:00"}


@pytest.mark.parametrize(
    ("title_line", "expected"),
    [("Temperatures in ℉, rain in inches", (5, 12.7)), ("# units: imperial", (5, 12.7)), ("Imperial Beach", (41, 0.5))],
)
def test_units_in_title_line_are_applied(tmp_path, title_line, expected):
    table = build_asset_from_files(
        tmp_path, "weather", VISIT_FILES | {"weather.csv": f"{title_line}\ndate,temp,rain\n2020-07-01,41,0.5\n"}
    )
    assert table.select("temperature_c", "precipitation_mm").row(0) == pytest.approx(expected)


@pytest.mark.parametrize("header", ["Taken (EST)", "Taken (ship's clock)", "time_pst"])
def test_ambiguous_time_zone_raises_until_a_setting_resolves_it(tmp_path, header):
    with pytest.raises(UserError, match=r"unknown time zone.*\[photos.units\]"):
        build_asset_from_files(
            tmp_path, "photos", {"photos.csv": f"user,lat,lon,{header}\na,{PARIS_LAT_LON},2020-07-01 06:00\n"}
        )
    table = build_asset_from_files(tmp_path, "photos", {"city.toml": '[photos.units]\ntaken_at = "America/New_York"'})
    assert table["taken_at"].to_list() == ["2020-07-01 12:00"]


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef", "33.5,South,70.25,W"),
        ("lat,N/S,lon,E/W", "-33.5,S,70.25,w"),
        ("lat,lat_dir,lng,Longitude Hemisphere", "33.5,S,70.25,W"),
        ("lat,lon", '"33,30.0S","70,15.0W"'),
        ("Latitude (°S),Longitude (deg W)", "33.5,70.25"),
        ("latitudeE7,longitudeE7", "-335000000,-702500000"),
        ("GPSPosition", '"33 deg 30\' 0.00"" S, 70 deg 15\' 0.00"" W"'),
        ("Location 1", '"1 Main St (-33.5, -70.25)"'),
        ("location", "POINT (-70.25 -33.5)"),
    ],
)
def test_coordinate_notations_are_parsed(tmp_path, header, value):
    table = build_asset_from_files(tmp_path, "photos", {"photos.csv": f"user,{header}\na,{value}\n"})
    assert table.select("lat", "lon").row(0) == pytest.approx((-33.5, -70.25))


def test_projected_coordinates_raise(tmp_path):
    with pytest.raises(UserError, match="unknown unit 'EPSG:27700'"):
        build_asset_from_files(tmp_path, "photos", {"photos.csv": "user,X (EPSG:27700),Y (EPSG:27700)\na,53,18\n"})


@pytest.mark.parametrize(
    ("header", "user", "accuracies", "expected_row_count"),
    [
        ("accuracy", "ann", [5, 10, 5], 3),
        ("Accuracy (m)", "ann", [16, 16, 5], 3),
        ("accuracy", "12@N01", [5, 10, 15], 1),
        ("accuracy (level)", "ann", [5, 10, 15], 1),
    ],
)
def test_accuracy_in_metres_is_not_treated_as_a_flickr_level(tmp_path, header, user, accuracies, expected_row_count):
    rows = "".join(f"{user},{PARIS_LAT_LON},{value}\n" for value in accuracies)
    assert (
        build_asset_from_files(tmp_path, "photos", {"photos.csv": f"user,lat,lon,{header}\n{rows}"}).height
        == expected_row_count
    )
