import shutil
import struct
import zlib
from datetime import datetime

import polars as pl
import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from geoassets.config.inputs import PhotoFileSettings
from geoassets.inputs.tables.photos import read_photos


def read_photos_in_directory(directory):
    relative_paths = sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())
    return read_photos(directory, relative_paths, PhotoFileSettings())


def save_image(path, lat=(48.0, 30.0, 0.0), artist=None, camera_model=None):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: lat, 3: "E", 4: (0.0, 0.0, 0.0)}
    exif.update(
        {tag: text for tag, text in ((ExifTags.Base.Artist, artist), (ExifTags.Base.Model, camera_model)) if text}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.effect_noise((200, 200), 60).save(path, exif=exif)


def test_exif_coordinates_and_times_match_reference_values(shared, tmp_path):
    shutil.copytree(shared / "formats/exif", tmp_path / "photos")
    photos_by_id = {row["photo_id"]: row for row in read_photos_in_directory(tmp_path).table.iter_rows(named=True)}
    for file, lat, lon, taken_at in pl.read_csv(shared / "expected/exif.csv").iter_rows():
        photo = photos_by_id[f"photos/{file}"]
        assert (photo["lat"], photo["lon"]) == pytest.approx((lat, lon), abs=1e-6)
        assert photo["taken_at"] == datetime.strptime(taken_at, "%Y:%m:%d %H:%M:%S")


def test_user_id_is_the_directory_name_or_the_exif_artist(tmp_path):
    save_image(tmp_path / "photos/ann/trip/a.jpg", artist="Ann", camera_model="X1")
    save_image(tmp_path / "photos/b.jpg", artist="Bo", camera_model="X1")
    save_image(tmp_path / "photos/c.JPG", camera_model="X2")
    table = read_photos_in_directory(tmp_path).table
    assert table.select("user_id", "taken_at", "lat", "lon").rows() == [
        (user, None, -48.5, 0) for user in ("ann", "Bo", "Bo")
    ]


def test_invalid_images_are_rejected_with_file_and_reason(tmp_path):
    directory = tmp_path / "photos"
    save_image(directory / "good.jpg")
    save_image(directory / "fractions.jpg", lat=(IFDRational(0, 0),) * 3)
    (directory / "empty.jpg").touch()
    (directory / "truncated.jpg").write_bytes((directory / "good.jpg").read_bytes()[:3000])
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0)
    chunks = [
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in (header, b"IDAT")
    ]
    (directory / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert dict(read_photos_in_directory(tmp_path).rejects.select("file", "reason").iter_rows()) == {
        "photos/empty.jpg": "file is empty or no picture",
        "photos/fractions.jpg": "EXIF position is not a number (0/0)",
        "photos/huge.png": "picture has over 210 million pixels",
        "photos/truncated.jpg": "picture is truncated or damaged",
    }


def test_image_referenced_by_a_row_is_not_duplicated(tmp_path):
    save_image(tmp_path / "photos/a.jpg")
    (tmp_path / "photos.csv").write_text("user,lat,lon,picture\nann,1,2,photos\\a.jpg\n")
    assert read_photos_in_directory(tmp_path).table.select("user_id", "picture").rows() == [("ann", "photos/a.jpg")]
