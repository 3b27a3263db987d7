"""The files of one input are one table, and its visits are ordered by instant."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from geoassets import UserError
from geoassets_tests.helpers import build_assets
from geoassets_tests.inputs.cities import PARIS_LAT_LON, build_asset_from_files, write_files

HEADERS_AND_ROWS = {  # The asset, and its header, a valid row and an invalid row, by input.
    "photos": ("photos", "user,lat,lon,taken", f"a,{PARIS_LAT_LON},2020-05-04 10:00", "b,north,2,2020-05-05 10:00"),
    "visits": ("check_ins", "user,poi_id,time", "a,1,2020-05-04T10:00:00Z", "b,1,noon"),
    "pois": ("listed_pois", "id,name,lat,lon", f"1,Zoo,{PARIS_LAT_LON}", "2,Mill,0,0"),
    "weather": ("weather", "date,temp", "2020-05-04,12", "May,12"),
    "travel_times": ("travel_times", "from_id,to_id,travel_time", "1,1,0", "1,9,5"),
}


@pytest.mark.parametrize("input_name", HEADERS_AND_ROWS)
def test_empty_and_invalid_files_do_not_fail_an_input_that_has_a_valid_row(tmp_path, input_name):
    asset, header, valid_row, invalid_row = HEADERS_AND_ROWS[input_name]
    files = {} if input_name == "pois" else {"pois.csv": f"id,lat,lon\n1,{PARIS_LAT_LON}\n"}
    files |= {f"{input_name}/{day}.csv": text for day, text in enumerate([header, f"{header}\n{invalid_row}", ""])}
    with pytest.raises(UserError, match=rf"{input_name}/1\.csv has no valid rows"):
        build_asset_from_files(tmp_path, asset, files)
    files = {f"{input_name}/3.csv": f"{header}\n{valid_row}", f"{input_name}.csv": ""}
    city = build_assets(write_files(tmp_path, files), asset)
    assert getattr(city, asset).height == 1
    assert f"{input_name}/1.csv has no valid rows" in city.records[asset].notes[0]


@pytest.mark.parametrize("seed", range(4))
def test_table_does_not_depend_on_how_its_rows_are_split_into_files(tmp_path, seed):
    generator = random.Random(seed)
    date_format = generator.choice(["%d/%m/%Y", "%m/%d/%Y"])
    tags = generator.choice([["old town", "old town; bridge", "pier; sea"], ["old town", "bridge", "a b", "a b; c"]])
    rows = [
        f"{day},u,{PARIS_LAT_LON},{datetime(2020, 5, day):{date_format}} 10:00,{tags[day % len(tags)]},{accuracy}\n"
        for day, accuracy in enumerate([16, 16, 3, 16, 11, 16, 16, 14, 16, 16, 16, 9, 16, 16], 1)
    ]
    header = "id,user,lat,lon,taken,tags,accuracy\n"
    cuts = [0, *sorted(generator.sample(range(1, len(rows)), 8)), len(rows)]
    parts = {f"photos/{index}.csv": header + "".join(rows[cuts[index] : cuts[index + 1]]) for index in range(9)}
    expected = build_asset_from_files(tmp_path / "whole", "photos", {"photos.csv": header + "".join(rows)})
    assert expected.height == 11
    assert build_asset_from_files(tmp_path / "split", "photos", parts).equals(expected)


def test_ambiguous_dates_raise_if_the_other_files_disagree(tmp_path):
    dates = ["13/05/2020", "05/14/2020", "05/06/2020"]
    files = {f"visits/{index}.csv": f"user,poi_id,date\na,1,{date}\n" for index, date in enumerate(dates)}
    with pytest.raises(UserError, match=r"visits/2\.csv: dates such as 05/06/2020 are ambiguous"):
        build_asset_from_files(tmp_path, "check_ins", files)


def test_weather_with_a_file_per_hour_is_hourly(tmp_path):
    files = {f"weather/{hour}.csv": f"time,temp\n2020-05-04 {hour}:00,{hour}\n" for hour in (10, 11)}
    files["pois.csv"] = f"id,lat,lon\n1,{PARIS_LAT_LON}\n"
    assert build_asset_from_files(tmp_path, "weather", files)["is_hourly"].to_list() == [True, True]


@pytest.mark.parametrize(
    ("zone", "transition"),
    [
        ("Europe/Paris", "2018-10-28 01:00"),
        ("America/Havana", "2018-11-04 05:00"),
        ("Australia/Lord_Howe", "2019-04-06 15:00"),
    ],
)
@pytest.mark.parametrize("input_name", ["photos", "visits"])
def test_visits_and_stops_are_in_order_of_instant_when_clocks_go_back(tmp_path, zone, transition, input_name):
    generator = random.Random(0)
    minutes = generator.sample(range(-100, 100), 30)
    start = datetime.fromisoformat(transition).replace(tzinfo=UTC)
    rows = (
        f"a,{minute},{10 + minute / 100},2,{(start + timedelta(minutes=minute)).isoformat()}\n" for minute in minutes
    )
    files = {
        "city.toml": f'timezone = "{zone}"',
        "pois.csv": "id,lat,lon\n" + "".join(f"{minute},{10 + minute / 100},2\n" for minute in minutes),
        f"{input_name}.csv": "user,poi_id,lat,lon,time\n" + "".join(rows),
    }
    city = build_assets(write_files(tmp_path, files), "visits", "trajectory_stops")
    expected = [str(minute) for minute in sorted(minutes)]
    assert not city.visits["arrived_at"].is_sorted()
    assert city.visits["poi_id"].to_list() == city.trajectory_stops["poi_id"].to_list() == expected
