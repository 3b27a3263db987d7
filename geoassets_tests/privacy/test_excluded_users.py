import pytest

from geoassets import UserError
from geoassets_tests.helpers import build_assets, run_cli
from geoassets_tests.inputs.cities import PARIS_LAT_LON, write_files
from geoassets_tests.privacy.test_user_inference import save_picture

EXCLUSION_FILES = {"excluded_users.csv": "user_id\nbob\n"}


def test_excluded_user_is_absent_from_tables_and_rejected_rows(tmp_path):
    files = {
        "photos.csv": f"user,lat,lon,picture\nann,{PARIS_LAT_LON},\n"
        f"bob,{PARIS_LAT_LON},photos/described.jpg\nbob,nowhere,,\n",
        "photos_bob.csv": f"user,lat,lon\nbob,{PARIS_LAT_LON}\n",
        "visits.csv": "user,poi_id,time\nann,1,2020-01-01\nbob,2,2020-01-01\nbob,1,bob's birthday\n",
    }
    for name in ("described.jpg", "bob/a.jpg", "cy/a.jpg"):
        save_picture(tmp_path / "photos" / name)
    (tmp_path / "photos/bob/broken.jpg").touch()
    city = build_assets(write_files(tmp_path, files | EXCLUSION_FILES), "visits", "rejected_rows")
    assert city.photos["user_id"].to_list() == ["ann", "cy"]
    assert city.check_ins["user_id"].to_list() == ["ann"]
    assert [name for name in city.records if "bob" in str(getattr(city, name).rows())] == []


@pytest.mark.parametrize("excluded_alias", ["Oslo", "Rome", "Bob"])
def test_any_user_alias_excludes_all_their_pictures(tmp_path, excluded_alias):
    for directory, artist in (("Oslo", "Bob"), ("Rome", "Bob"), ("ann", "Ann")):
        save_picture(tmp_path / "photos" / directory / "a.jpg", artist)
    city = build_assets(write_files(tmp_path, {"excluded_users.csv": f"user\n{excluded_alias}"}), "photos")
    assert city.photos["user_id"].to_list() == ["ann"]


@pytest.mark.parametrize(
    "files",
    [
        {"Excluded_Users.CSV": "\ufeffRequests to be forgotten\n\nUser ID;Date\r\n BOB ;2026-01-01\r\n;\r\n"},
        {"excluded_users.json": [{"owner": "bob"}]},
        {"excluded_users.csv": "user_id\n", "excluded_users_old.csv": "user_id\nbob\nbob\n"},
    ],
    ids=["csv with title and padding", "json", "multiple files"],
)
def test_exclusion_list_format_variants(tmp_path, files):
    city = build_assets(write_files(tmp_path, {"visits.csv": "user,poi_id\nann,1\nbob,1\n", **files}), "check_ins")
    assert city.check_ins["user_id"].to_list() == ["ann"]


def test_exclusion_matches_id_without_leading_zeros(tmp_path):
    files = {"visits.csv": "user,poi_id\n007,1\n070,1\n", "excluded_users.csv": "user_id\n7\n"}
    assert build_assets(write_files(tmp_path, files), "check_ins").check_ins["user_id"].to_list() == ["070"]


def test_unreadable_exclusion_list_fails_build(tmp_path):
    write_files(tmp_path, {"visits.csv": "user,poi_id\nann,1\n", "excluded_users_2.txt": "ann\n", **EXCLUSION_FILES})
    with pytest.raises(UserError, match=r"excluded_users_2\.txt has no column for user_id"):
        build_assets(tmp_path, "check_ins")


def test_extract_omits_excluded_users_and_escapes_formulas(tmp_path):
    dump_csv = f"user,lat,lon,tags\nbob,{PARIS_LAT_LON},a\n=ann(),{PARIS_LAT_LON},-b\n"
    write_files(
        tmp_path, {"dump.csv": dump_csv, "cities/paris/excluded_users.csv": EXCLUSION_FILES["excluded_users.csv"]}
    )
    assert run_cli("extract", tmp_path / "dump.csv", "--box", "paris=2,48,3,49", "--data", tmp_path).code == 0
    assert (tmp_path / "cities/paris/photos.csv").read_text().splitlines()[1:] == [f"'=ann(),{PARIS_LAT_LON},'-b"]
    assert build_assets(tmp_path / "cities/paris", "photos").photos.select("user_id", "tags").rows() == [
        ("=ann()", ["-b"])
    ]
