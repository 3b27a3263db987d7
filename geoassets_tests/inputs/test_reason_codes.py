"""Rejected rows are classified by `reason_code`, independently of the text of `reason`."""

from geoassets.report.omissions import _describe_rejected_rows
from geoassets_tests.helpers import build_assets, run_cli
from geoassets_tests.inputs.cities import PARIS_LAT_LON, write_files


def test_reason_code_is_independent_of_the_rejected_value(tmp_path):
    files = {
        "pois.csv": f"poi_id,lat,lon,opening_hours\n1,{PARIS_LAT_LON},duplicate selfie\n1,{PARIS_LAT_LON},\n2,0,0,\n",
        "visits.csv": (
            "user,poi_id,time\na,1,2020-01-01\n,1,2020-01-01\na,user's position,2020-01-01\na,1,copy\na,1,2,3\n"
        ),
        "visits_old.csv": "",
    }
    city = build_assets(write_files(tmp_path, files), "rejected_rows")
    assert city.rejected_rows.select("file", "line", "reason_code").rows() == [
        ("pois.csv", 2, "value_dropped"),
        ("pois.csv", 3, "duplicate"),
        ("pois.csv", 4, "invalid_position"),
        ("visits.csv", 3, "missing_user"),
        ("visits.csv", 4, "unknown_place"),
        ("visits.csv", 5, "invalid_time"),
        ("visits.csv", 6, "malformed_row"),
        ("visits_old.csv", None, "file_not_read"),
    ]
    assert "visits_old.csv" in city.records["rejected_rows"].warnings["files_read"]
    assert list(_describe_rejected_rows(city.rejected_rows)) == [
        "Rejected from the pois input: duplicates (1), no usable position (1), single values (1).",
        "Rejected from the visits input: no known place (1), no usable time (1), no user (1), other faults (1), "
        "whole files (1).",
    ]


def test_dump_error_suggests_no_setting_and_preserves_periods_in_the_file_name(tmp_path):
    dump_path = tmp_path / "St. Denis.csv"
    dump_path.write_text("user,lat\na,1\n")
    stderr = run_cli("extract", dump_path, "--box", "paris=2,48,3,49", "--data", tmp_path).err
    assert stderr == "Error: St. Denis.csv has no column for lon (it has: user, lat). Fix the dump.\n"
