"""User inference for pictures and personal exports that have no user id."""

import json
import shutil

import pytest
from PIL import ExifTags, Image

from geoassets.config.inputs import PhotoFileSettings
from geoassets.inputs.tables.photos import read_photos
from geoassets_tests.helpers import build_assets, create_city_directory, run_cli, run_query, run_refresh, skip_embedding
from geoassets_tests.inputs.cities import write_files
from geoassets_tests.osm import build_osm_xml, make_square_way, metres_to_lon_lat


def save_picture(path, artist=None, camera_model=None, serial_number=None):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (48.0, 30.0, 0.0), 3: "E", 4: (2.0, 0.0, 0.0)}
    exif.update(
        {tag: text for tag, text in ((ExifTags.Base.Artist, artist), (ExifTags.Base.Model, camera_model)) if text}
    )
    if serial_number:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.BodySerialNumber: serial_number}
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.effect_noise((32, 32), 60).save(path, exif=exif)


def infer_user_ids(directory, pictures, **settings):
    """Write `pictures`, each `(subdirectory[, artist, camera_model, serial_number])`; return user ids and notes."""
    picture_paths = [
        f"photos/{subdirectory}/{index}.jpg".replace("//", "/") for index, (subdirectory, *_) in enumerate(pictures)
    ]
    for picture_path, (_, *exif_values) in zip(picture_paths, pictures, strict=True):
        save_picture(directory / picture_path, *exif_values)
    files = sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())
    output = read_photos(directory, files, PhotoFileSettings(**settings))
    user_by_photo_id = dict(output.table.select("photo_id", "user_id").rows())
    return [user_by_photo_id[picture_path] for picture_path in picture_paths], output.notes


INFERENCE_CASES = {
    "user directories": ([("ann/2019",), ("bob",), ("anna1990",)], ["ann", "bob", "anna1990"]),
    "year directories": ([("2019", None, "A"), ("2020", None, "B"), ("2021", None, "C")], ["me"] * 3),
    "dated and undated albums": ([("2019-05-13 Rome",), ("Garden",), ("Kids",)], ["me"] * 3),
    "camera directories": ([("100CANON",), ("DCIM",), ("iPhone",)], ["me"] * 3),
    "shared artist": (
        [("Rome", "Ann Lee", "A"), ("Oslo", "(c) 2019 LEE, Ann", "B"), ("bob",)],
        ["Oslo", "Oslo", "bob"],
    ),
    "shared camera model": ([("Rome", None, "A"), ("Oslo", "Ann", "A"), ("bob", None, "B")], ["Oslo", "Oslo", "bob"]),
    "transitively shared camera models": (
        [("a", None, "A"), ("b", None, "A"), ("b", None, "B"), ("c", None, "B")],
        ["a"] * 4,
    ),
    "shared camera model, two artists": ([("ann", "Ann", "A"), ("bob", "Bob", "A")], ["ann", "bob"]),
    "shared camera model, two serial numbers": ([("ann", None, "A", "1"), ("bob", None, "A", "2")], ["ann", "bob"]),
    "shared serial number": ([("ann", "Ann", "A", "1"), ("bob", "Bob", "A", "1")], ["ann", "ann"]),
    "no directories, three cameras": ([("", None, "A"), ("", None, "B"), ("", None, "C")], ["me"] * 3),
    "no directories, two artists": ([("", "Ann"), ("", "Ann"), ("", "Bob"), ("",)], ["Ann", "Ann", "Bob", "Ann"]),
    "year directories, two artists": (
        [("2019", "Ann", "A"), ("2019", "Bob", "B"), ("2020", "Ann", "A")],
        ["Ann", "Bob", "Ann"],
    ),
    "numeric user directories": ([(str(n),) for n in (*range(1, 21), 2019)], [*map(str, range(1, 21)), "me"]),
}


@pytest.mark.parametrize(("pictures", "expected"), INFERENCE_CASES.values(), ids=INFERENCE_CASES)
def test_user_ids_are_inferred_from_directory_names_and_exif(tmp_path, pictures, expected):
    assert infer_user_ids(tmp_path, pictures)[0] == expected


def test_inference_note_names_folders_setting(tmp_path):
    pictures = [("2019", "Ann", "A"), ("2020", "Ann", "A"), ("2021", "Bob", "B")]
    [note] = infer_user_ids(tmp_path, pictures)[1]
    assert "3 folders in photos/ are grouped into 2 users" in note
    assert 'folders = "users"' in note
    assert infer_user_ids(tmp_path, pictures, folders="users") == (["2019", "2020", "2021"], ())
    assert infer_user_ids(tmp_path, pictures, folders="albums", user="cy") == (["cy"] * 3, ())


def test_german_google_takeout_export_is_one_user(tmp_path):
    albums = ["Fotos von 2019", "Hochzeit", "Garten", "Ohne Titel"]
    sidecar = {"photoTakenTime": {"timestamp": "1557741600"}}
    write_files(
        tmp_path, {f"photos/{name}/{n}.jpg.json": sidecar | {"title": f"{n}.jpg"} for n, name in enumerate(albums)}
    )
    write_files(
        tmp_path, {"photos/Hochzeit/Metadaten.json": {"title": "Hochzeit", "description": "", "access": "protected"}}
    )
    pictures = [(name, f"Guest {name}", f"Camera {name}") for name in albums]
    assert infer_user_ids(tmp_path, pictures)[0] == ["me"] * 4
    assert build_assets(tmp_path, "rejected_rows").rejected_rows.is_empty()


def test_personal_exports_use_same_user_inference(tmp_path):
    exiftool_csv_template = "SourceFile,Model,GPSLatitude,GPSLongitude\n{}.jpg,{},48.5,2.3\n"
    swarm_check_in = {
        "createdAt": 1462348800,
        "timeZoneOffset": 0,
        "venue": {"id": "v", "location": {"lat": 48, "lng": 2}},
    }
    files = {
        f"photos/{name}/list.csv": exiftool_csv_template.format(name, camera_model)
        for name, camera_model in zip("abc", "XXY", strict=True)
    }
    files |= {
        f"visits/{year}/list.json": json.dumps([swarm_check_in | {"createdAt": year * 10**6}]) for year in (2019, 2020)
    }
    city = build_assets(write_files(tmp_path, files), "photos", "check_ins")
    assert city.photos["user_id"].to_list() == ["a", "a", "c"]
    assert city.check_ins["user_id"].to_list() == ["me", "me"]


def test_single_user_year_directories_add_no_place_to_report(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "cases/year-folders/photos", create_city_directory(tmp_path, "years") / "photos")
    monkeypatch.setattr("geoassets.pictures.features.embed_pictures", skip_embedding)
    run_refresh(tmp_path)
    assert run_query(tmp_path, "SELECT count(DISTINCT user_id) FROM photos") == [(1,)]
    run_cli("report", "years", "--data", tmp_path)
    assert '"places":[]' in (tmp_path / "reports/years.html").read_text()


def test_sight_near_home_uses_map_position(tmp_path):
    [(lon, lat)], [(sight_lon, sight_lat)] = metres_to_lon_lat((45, 0)), metres_to_lon_lat((0, 0))
    rows = "".join(f"ann,{lat},{lon},2020-01-{day:02} 20:00\n" for day in range(1, 20))
    sight = make_square_way(0, 0, 20, building="church", name="St Anne")
    pois = build_assets(
        write_files(tmp_path, {"photos.csv": f"user,lat,lon,time\n{rows}", "map.osm": build_osm_xml(sight)}), "pois"
    ).pois
    assert pois.select("name", "withheld_reason").rows() == [("St Anne", None)]
    assert pois.select("lat", "lon").row(0) == pytest.approx((sight_lat, sight_lon), abs=1e-5)
    assert f"{lon:.4f}" not in pois["outline"][0]
