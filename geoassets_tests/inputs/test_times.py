"""Detection and parsing of time columns, including ambiguous, missing and invalid values."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoassets import UserError
from geoassets.config.inputs import PhotoFileSettings
from geoassets.inputs.tables.photos import read_photos
from geoassets_tests.inputs.cities import PARIS_LAT_LON, build_asset_from_files, write_files


def make_photo_files(header, *values):
    return {"photos.csv": f"user,lat,lon,{header}\n" + "".join(f"a,{PARIS_LAT_LON},{value}\n" for value in values)}


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Aufnahme", "25.06.2019 14:30"),
        ("shot_ts,views", "1561465800,1561465801"),
        ("upload_date,shot", "2020-01-01,2019-06-25 14:30"),
        ("Datum,Uhrzeit,duration", "25.06.2019,14:30,01:10"),
        ("day", "2019-06-25 14:30"),
        ("taken_at,shot", ",2019-06-25 14:30"),
        ("date,time", "43641,14:30"),
        ("date,time", "2019-06-25,1430"),
        ("date,time", "20190625,2.30 pm"),
        ("date,time", "2019-06-25,0.604166667"),
        ("date,time", "2019-06-25,2019-06-25 14:30:00"),
        ("date,hour,minute", "2019-06-25,14,30"),
        ("date_taken_minute,date_taken_hour,date_taken_day,date_taken_month,date_taken_year", "30,14,25,6,2019"),
        ("taken", "201906251430"),
        ("taken", "25062019143000"),
        ("taken", "20190625_1430"),
    ],
)
def test_time_column_is_detected_and_parsed(tmp_path, header, value):
    assert build_asset_from_files(tmp_path, "photos", make_photo_files(header, value)).select(
        "taken_at", "has_time"
    ).rows() == [("2019-06-25 14:30", True)]


@pytest.mark.parametrize(
    ("header", "values", "message", "setting", "expected_first_time"),
    [
        (
            "begun,done",
            ["2019-06-25,2019-06-26"],
            "'begun' and 'done'",
            'columns.taken_at = "done"',
            "2019-06-26 00:00",
        ),
        (
            "created_at,seen",
            ["2020-01-01,2019-06-25"],
            "'seen' and 'created_at'",
            'columns.taken_at = "seen"',
            "2019-06-25 00:00",
        ),
        ("dateupload", ["1561465800"], "'dateupload'", 'columns.taken_at = ""', None),
        ("taken", ["21/04/15", "21/04/16"], "day or the year could be first", 'date_order = "ymd"', "2021-04-15 00:00"),
        ("taken", ["210415", "210416"], "date_order", 'date_order = "dmy"', "2015-04-21 00:00"),
        ("taken", ["3042019", "5062019"], "day or the month could be first", 'date_order = "mdy"', "2019-03-04 00:00"),
        (
            "taken",
            ["1504151030", "1504161030", "1504171030"],
            "or Unix times",
            'date_order = "ymd"',
            "2015-04-15 10:30",
        ),
        ("taken", ["1904151030"], "or Unix times", 'units.taken_at = "unix"', "2030-05-04 20:50"),
    ],
)
def test_ambiguous_time_raises_until_a_setting_resolves_it(
    tmp_path, header, values, message, setting, expected_first_time
):
    with pytest.raises(UserError, match=message):
        build_asset_from_files(tmp_path, "photos", make_photo_files(header, *values))
    assert (
        build_asset_from_files(tmp_path, "photos", {"city.toml": f"[photos]\n{setting}"})["taken_at"][0]
        == expected_first_time
    )


def test_missing_and_invalid_times_get_no_default(tmp_path):
    table = build_asset_from_files(
        tmp_path, "photos", make_photo_files("taken", *(f"2019-06-2{day}T00:00:00Z" for day in range(3)))
    )
    assert table.select("taken_at", "has_time").row(0) == ("2019-06-20 00:00", False)
    with pytest.raises(UserError, match="unreadable date '201913'"):
        build_asset_from_files(tmp_path, "photos", make_photo_files("taken", "201913"))
    assert build_asset_from_files(tmp_path, "photos", make_photo_files("serial,version", "1561465800,1.2.3"))[
        "taken_at"
    ].to_list() == [None]
    epoch_photos = build_asset_from_files(tmp_path, "photos", make_photo_files("timestamp", "0", "-1", "1561465800"))
    assert epoch_photos["taken_at"].to_list() == [None, None, "2019-06-25 14:30"]
    rejected_rows = build_asset_from_files(
        tmp_path, "rejected_rows", make_photo_files("date,time", "2019-06-25,morning")
    )
    assert rejected_rows["reason"].to_list() == [
        "time_of_day 'morning' is not a time of day; the row is kept without it"
    ]


@pytest.mark.parametrize(
    "time_columns_csv", ["date,start_time,end_time\n2019-12-31,23:00,1:30", "start,end\n2019-12-31 23:00,1:30 AM"]
)
def test_visit_can_end_after_midnight(tmp_path, time_columns_csv):
    header, row = time_columns_csv.split("\n")
    table = build_asset_from_files(tmp_path, "check_ins", {"visits.csv": f"user,poi_id,{header}\na,1,{row}\n"})
    assert table.select("arrived_at", "left_at").rows() == [("2019-12-31 23:00", "2020-01-01 01:30")]


TIME_FORMATS = [
    "%Y%m%d%H%M",
    "%Y%m%d%H%M%S",
    "%d/%m/%y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%y-%m-%d %H:%M",
    "%d%m%Y%H%M",
    "%d %b %Y %H:%M",
]


@settings(max_examples=60)
@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2030, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(TIME_FORMATS),
)
def test_formatted_times_round_trip_or_require_date_order(tmp_path_factory, times, time_format):
    directory = write_files(
        tmp_path_factory.getbasetemp(), make_photo_files("taken", *(time.strftime(time_format) for time in times))
    )
    try:
        actual = (
            read_photos(directory, ["photos.csv"], PhotoFileSettings()).table["taken_at"].dt.truncate("1m").to_list()
        )
    except UserError as error:
        assert "date_order" in str(error)
    else:
        assert actual == [time.replace(second=0, microsecond=0) for time in times]
