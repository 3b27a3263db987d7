"""Id handling, deduplication of rows, and reporting of unread input files."""

import json
import subprocess
import sys
import zipfile
from contextlib import nullcontext

import pytest
import xlsxwriter

from geoassets import UserError
from geoassets_tests.helpers import create_city_directory, run_cli, run_query
from geoassets_tests.inputs.cities import PARIS_LAT_LON, build_asset_from_files, write_files

PHOTO_HEADER = "user,lat,lon,taken\n"


@pytest.mark.parametrize("null_marker", ["NA", "N/A", "null", "NaN", "\\N", "None", "-", "#N/A", "0" * 32])
def test_null_marker_is_not_an_id(tmp_path, null_marker):
    rows = f"Nan,1,{null_marker},{null_marker}\n{null_marker},1,7,Cafe\nbo,{null_marker},8,Cafe\n"
    table = build_asset_from_files(tmp_path, "check_ins", {"visits.csv": f"user,poi_id,trip_id,category\n{rows}"})
    assert table.select("user_id", "poi_id", "trajectory_id", "category").rows() == [("Nan", "1", None, None)]


def test_photo_poi_and_trip_ids_are_scoped_to_their_file(tmp_path):
    files = {
        **{
            f"photos/{year}.csv": f"id,{PHOTO_HEADER}1,ann,{PARIS_LAT_LON},{year}-05-01 10:00\n"
            for year in (2018, 2019)
        },
        "pois/north.csv": "id,name,lat,lon\n1,Zoo,49,2\n2,Pier,49.1,2\n",
        "pois/south.csv": "id,name,lat,lon\n1,Mill,48,2\n2,Pier,49.11,2\n",
        "visits_a.csv": "user,poi_id,trip_id,time\nann,Zoo,1,2018-05-01 23:00\n",
        "visits_b.csv": "user,poi_id,trip_id,time\nann,Pier,1,2018-05-02 01:00\n",
        "visits_c.csv": "user,poi_id,trip_id,time\nann,Mill,1,2019-05-01 10:00\n",
    }
    assert build_asset_from_files(tmp_path, "photos", files)["photo_id"].to_list() == ["1", "photos/2019.csv#1"]
    assert build_asset_from_files(tmp_path, "listed_pois", {}).select("poi_id", "name").rows() == [
        ("1", "Zoo"),
        ("2", "Pier"),
        ("1 (2)", "Mill"),
    ]
    assert build_asset_from_files(tmp_path, "trajectories", {})["stop_count"].to_list() == [2, 1]


def test_ambiguous_poi_name_is_resolved_by_coordinates_or_rejected(tmp_path):
    files = {
        "pois.csv": "name,lat,lon\nCafe,48.80,2.3\nCafe,48.90,2.3\n",
        "visits.csv": "user,place,lat,lon\na,cafe,48.899,2.3\nb,Cafe,48.801,2.3\nc,Cafe,,\nd,Cafe (2),,\n",
    }
    assert build_asset_from_files(tmp_path, "check_ins", files)["poi_id"].to_list() == ["Cafe (2)", "Cafe", "Cafe (2)"]
    assert build_asset_from_files(tmp_path, "rejected_rows", {}).select("line", "reason").rows() == [
        (4, "several places are called 'Cafe', and no position tells which")
    ]


def test_each_file_is_read_once_or_reported_as_unread(tmp_path):
    first_row, second_row = (f"ann,{PARIS_LAT_LON},2019-05-0{day} 10:00\n" for day in (1, 2))
    visits_csv = "user,poi_id,time\nbo,1,2019-05-01 10:00\n"
    unread_files = {
        "photos_old.csv": f"{PHOTO_HEADER}gone,{PARIS_LAT_LON},\n",
        "photos/notes.txt": "Taken in May",
        "photos/clip.mp4": "",
        "visits.csv.bak": visits_csv,
        "userVisits-Paris.csv": visits_csv,
        "fotos.csv": PHOTO_HEADER,
        "extra/IMG_1.jpg": "",
        "vgg.pth": "",
    }
    files = {
        "photos.csv": PHOTO_HEADER + first_row * 2,
        "Photos (1).csv": PHOTO_HEADER + first_row + second_row,
        "visits.csv": visits_csv,
        "visits 2.csv": visits_csv,
    }
    write_files(create_city_directory(tmp_path, "town"), files | unread_files | {"CITY.TOML": 'name = "Town"'})
    for command in ("refresh", "refresh", "status"):
        result = run_cli(command, "--data", tmp_path)
        warning_text = "".join(line for line in (result.out + result.err).splitlines() if "Not read" in line)
        assert [name for name in unread_files if name not in warning_text] == []
        assert "(1)" not in warning_text
        assert "TOML" not in warning_text
    assert run_query(tmp_path, "SELECT name, photos_kept, (SELECT count(*) FROM check_ins) FROM city_overview") == [
        ("Town", 3, 1)
    ]


def test_unreadable_sole_input_file_raises_with_the_cause(tmp_path):
    with pytest.raises(UserError, match=r"visits_2020\.csv has no column for user_id"):
        build_asset_from_files(tmp_path, "check_ins", {"visits_2020.csv": "wer,poi_id\na,1\n"})


def test_city_with_only_pois_is_published(tmp_path):
    write_files(create_city_directory(tmp_path, "town"), {"pois.csv": f"name,lat,lon\nZoo,{PARIS_LAT_LON}\n"})
    for command in (["refresh"], ["report", "town"], ["export", "-f", "geopackage"]):
        assert run_cli(*command, "--data", tmp_path).code == 0
    assert run_query(tmp_path, "SELECT name FROM places") == [("Zoo",)]


@pytest.mark.parametrize("cell_reference", ["XFD1048576", "BZ900000"])
def test_xlsx_with_outlying_cell_raises_within_the_memory_limit(tmp_path, cell_reference):
    with xlsxwriter.Workbook(tmp_path / "photos.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["user", "lat", "lon"])
        sheet.write(cell_reference, "stray")
    script = (
        "import pathlib, resource; from geoassets.inputs.tables.photos import *;"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2);"
        f"read_photos(pathlib.Path({json.dumps(str(tmp_path))}), ['photos.xlsx'], PhotoFileSettings())"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "UserError: photos.xlsx has sparse cells" in result.stderr


@pytest.mark.parametrize("empty_row_count", [1, 1_000_000])
def test_ods_is_read_unless_it_has_an_outlying_cell(tmp_path, empty_row_count):
    def format_row(*texts, prefix=""):
        cells = (
            f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>' for text in texts
        )
        return f"<table:table-row>{prefix}{''.join(cells)}</table:table-row>"

    rows = (
        format_row("user", "lat", "lon")
        + format_row("ann", 1, 2)
        + f'<table:table-row table:number-rows-repeated="{empty_row_count}"></table:table-row>'
    )
    rows += format_row("stray", prefix='<table:table-cell table:number-columns-repeated="9"/>')
    with zipfile.ZipFile(tmp_path / "photos.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest/>")
        workbook.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>'
        )
    expectation = (
        pytest.raises(UserError, match="row 1,000,003 and column 10") if empty_row_count > 1 else nullcontext()
    )
    with expectation:
        assert build_asset_from_files(tmp_path, "photos", {})["user_id"].to_list() == ["ann"]
