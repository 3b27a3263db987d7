"""Every column is used or named, and one that changes a row's meaning is applied or raises a question."""

import json

import pytest

from geoassets import UserError
from geoassets_tests.helpers import build_assets, create_city_directory, run_cli
from geoassets_tests.inputs.cities import build_asset_from_files, write_files


def get_messages(directory, asset, files):
    record = build_assets(write_files(directory, files), asset).records[asset]
    return " ".join(record.notes), " ".join(record.details)


def test_refresh_and_status_name_unused_columns(tmp_path):
    files = {
        "pois.csv": "id,label_en,category,lat,lon\n1,Zoo,zoo,1,2\n",
        "visits.csv": ",user,poi_id,trip_id,mood,\n0,ann,1,1,glad,\n",
    }
    write_files(create_city_directory(tmp_path, "town"), files)
    for command in ("refresh", "status"):
        result = run_cli(command, "--data", tmp_path)
        text = " ".join((result.out + result.err).split())
        assert "Columns not used in pois.csv: label_en. No column gives name." in text
        assert "Columns not used in visits.csv: column 1, mood." in text
    status = json.loads(run_cli("status", "--json", "--data", tmp_path).out)["town"]
    assert [warning for warning in status["warnings"] if "mood" in warning] == []
    assert any("label_en" in warning for warning in status["warnings"])


@pytest.mark.parametrize(
    ("asset", "file_name", "text", "missing_column"),
    [
        ("listed_pois", "pois.csv", "name,type,lat,lon,odd\nZoo,zoo,1,2,7\n", "poi_id"),
        ("listed_pois", "pois.csv", "id,name,lat,lon,odd\n1,Zoo,1,2,zoo\n", "category"),
        ("check_ins", "visits.csv", "user,poi_id,place_name,category,odd\na,1,Zoo,zoo,7\n", "trajectory_id"),
        ("photos", "photos.csv", "user,lat,lon,odd\na,1,2,7\n", "photo_id"),
        ("weather", "weather.csv", "date,temp,odd\n2020-01-01,5,wet\n", "sky"),
    ],
)
def test_unused_column_needs_attention_until_the_missing_one_is_mapped(
    tmp_path, asset, file_name, text, missing_column
):
    files = {"visits.csv": "user,poi_id\na,1\n"} | {file_name: text}
    assert f"{file_name}: odd. No column gives {missing_column}." in get_messages(tmp_path, asset, files)[0]
    settings = {"city.toml": f'[{file_name.partition(".")[0]}.columns]\n{missing_column} = ""'}
    assert get_messages(tmp_path, asset, settings) == ("", f"Columns not used in {file_name}: odd.")


def test_nested_fields_are_named_once(tmp_path):
    record = {"id": 1, "name": "Zoo", "type": "zoo", "at": [2, 1], "extra": dict.fromkeys("abcd", 1), "x": 2, "y": 1}
    assert get_messages(tmp_path, "listed_pois", {"pois.json": [record]})[1].endswith("pois.json: at, extra.*.")


@pytest.mark.parametrize(
    ("header", "open_value", "closed_value"),
    [
        ("is_open", "1", "0"),
        ("Active", "TRUE", "FALSE"),
        ("permanently_closed", "", "yes"),
        ("business_status", "OPERATIONAL", "CLOSED_TEMPORARILY"),
        ("Status", "Open", "Permanently closed"),
        ("date_closed", "", "2021-03-04"),
        ("Closed on", "0000-00-00", "4 March 2021"),
        ("year_closed", "9999", "1998"),
        ("permanently_closed,temporarily_closed", "no,no", "no,yes"),
    ],
)
def test_closed_place_is_hidden(tmp_path, header, open_value, closed_value):
    files = {"pois.csv": f"name,lat,lon,{header}\nZoo,1,2,{open_value}\nMill,1,3,{closed_value}\n"}
    assert build_asset_from_files(tmp_path, "pois", files)["withheld_reason"].to_list() == [None, "hidden"]


def test_edit_shows_a_closed_place_and_names_it_unknown(tmp_path):
    files = {
        "pois.csv": "id,name,lat,lon,is_open\n1,Zoo,1,2,0\n2,Mill,1,3,0\n",
        "place_edits.csv": "poi_id,name,hidden\n1,Unknown,no\n2,NA,NA\n",
    }
    table = build_asset_from_files(tmp_path, "pois", files)
    assert table.select("name", "hidden").rows() == [("Unknown", False), ("Mill", True)]


@pytest.mark.parametrize(("header", "value"), [("status", "Grade II"), ("closed", "Mondays"), ("open", "09:00")])
def test_generic_header_with_another_meaning_is_named_as_unused(tmp_path, header, value):
    files = {"pois.csv": f"id,name,type,lat,lon,{header}\n1,Zoo,zoo,1,2,{value}\n"}
    assert get_messages(tmp_path, "listed_pois", files) == ("", f"Columns not used in pois.csv: {header}.")


@pytest.mark.parametrize(
    ("header", "values", "settings"),
    [
        ("event_type", ["visit", "dismiss"], ""),
        ("Action", ["CHECK_IN", "impression"], ""),
        ("status", ["completed", "no-show"], ""),
        ("visited", ["true", "false"], ""),
        ("is_deleted", ["0", "1"], ""),
        ("event_type", ["scan", "visit"], 'visit_types = ["Scan"]'),
        ("rating", ["4/5", "1/5"], "min_rating = 3"),
    ],
)
def test_row_that_is_no_visit_is_rejected(tmp_path, header, values, settings):
    files = {"visits.csv": f"user,poi_id,{header}\na,1,{values[0]}\na,2,{values[1]}\n"}
    files["city.toml"] = f"[visits]\n{settings}"
    assert build_asset_from_files(tmp_path, "check_ins", files)["poi_id"].to_list() == ["1"]


@pytest.mark.parametrize(
    ("asset", "file_name", "text", "column", "message"),
    [
        ("check_ins", "visits.csv", "user,poi_id,stars\na,1,5\na,2,1\n", "rating", "min_rating = 3"),
        ("check_ins", "visits.csv", "user,poi_id,rating\na,1,good\na,2,bad\n", "rating", "'good' is a rating"),
        ("check_ins", "visits.csv", "user,poi_id,event_type\na,1,1\na,2,2\n", "event_type", "line 2.*visit_types"),
        ("listed_pois", "pois.csv", "name,x,y,status\nA,1,2,open\nB,1,3,soon\n", "status", "line 3: 'soon'.*closed"),
        ("photos", "photos.csv", "user,x,y,geoprivacy\na,1,2,open\na,1,3,2\n", "is_obscured", "line 3.*obscured"),
    ],
)
def test_unclear_meaning_raises_a_question_that_a_setting_answers(tmp_path, asset, file_name, text, column, message):
    with pytest.raises(UserError, match=message) as error:
        build_asset_from_files(tmp_path, asset, {file_name: text})
    section = f"[{file_name.partition('.')[0]}.columns]"
    assert f'{column} = "" under {section}' in str(error.value)
    assert build_asset_from_files(tmp_path, asset, {"city.toml": f'{section}\n{column} = ""'}).height == 2


def test_dates_under_the_header_visited_are_times(tmp_path):
    files = {"visits.csv": "user,poi_id,visited\na,1,2020-05-04 10:00\n"}
    assert build_asset_from_files(tmp_path, "check_ins", files)["arrived_at"].to_list() == ["2020-05-04 10:00"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nr,titel,art,lat,lon\n1,Mint,museum,43.7,11.2\n2,Well,attraction,43.8,11.2\n", r"poi_id \(it has: nr, titel"),
        ("titel,art,ort\nMint,museum,Centre\nWell,attraction,Centre\n", r"poi_id \(it has: titel, art"),
        ("1,Well,attraction,43.8,11.2\n2,Mint,museum,43.7,11.2\n", "no header row"),
        ("name,breite,lon\nMint,43.7,11.2\n", r"no column for lat \(not used: breite\)"),
        ("name,lat,lon\nMint,,\n", "line 2: place 'Mint' has no position"),
    ],
    ids=["numbers", "only text", "no header", "unknown header", "empty coordinates"],
)
def test_data_row_is_not_the_header_and_the_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        build_asset_from_files(tmp_path, "listed_pois", {"pois.csv": text})


def test_rows_under_an_unknown_header_are_not_taken_for_a_headerless_export(tmp_path):
    files = {"visits.tsv": "wer\twann\tost\tnord\two\n7\t2014-07-01T16:00:00Z\t13.4\t52.5\tv1\n"}
    with pytest.raises(UserError, match="it has: wer, wann"):
        build_asset_from_files(tmp_path, "check_ins", files)


def test_header_below_a_group_row_and_beside_year_columns_is_found(tmp_path):
    text = "Place,Position,Position,Tickets,Tickets\nname,lat,lon,2019,2020\nZoo,1,2,30,40\n"
    assert build_asset_from_files(tmp_path, "listed_pois", {"pois.csv": text})["name"].to_list() == ["Zoo"]


def test_visits_to_unlisted_ids_point_to_the_missed_id_column(tmp_path):
    files = {"pois.csv": "nr,name,lat,lon\n7,Zoo,1,2\n", "visits.csv": "user,poi_id\na,7\n"}
    with pytest.raises(UserError, match=r"poi_id = .* under \[pois\.columns\]"):
        build_asset_from_files(tmp_path, "check_ins", files)
