"""Helpers that write a city's input files and build an asset from them."""

import io
import json

from PIL import ExifTags, Image

from geoassets_tests.helpers import build_assets

PARIS_LAT_LON = "48.85,2.35"  # The lat and lon fields of a CSV row.


def make_jpeg(gray_level, taken_at=None, utc_offset=None, gps_tags=None):
    """Return a JPEG with the given EXIF values. Pictures differ in content if they differ in `gray_level`."""
    exif = Image.Exif()
    time_tags = {ExifTags.Base.DateTimeOriginal: taken_at, ExifTags.Base.OffsetTimeOriginal: utc_offset}
    exif[ExifTags.IFD.Exif] = {tag: text for tag, text in time_tags.items() if text}
    if gps_tags:
        exif[ExifTags.IFD.GPSInfo] = gps_tags
    buffer = io.BytesIO()
    Image.new("L", (8, 8), gray_level).save(buffer, "JPEG", exif=exif)
    return buffer.getvalue()


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict | list) else content
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def build_asset_from_files(directory, asset, files):
    """Write `files` to `directory` and return the table of `asset`, with temporal columns formatted as strings."""
    table = getattr(build_assets(write_files(directory, files), asset), asset)
    return table.with_columns(column.dt.strftime("%Y-%m-%d %H:%M") for column in table if column.dtype.is_temporal())
