"""Read the EXIF metadata of a picture file."""

import math
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import ExifTags

from geoassets.common.hashes import hash_file
from geoassets.inputs.formats.images import InvalidPictureError, open_picture

_UTC_OFFSET_PATTERN = r"[+-]\d\d:\d\d|Z"


def read_picture_metadata(path: Path) -> dict[str, Any]:
    """Return the picture's artist, camera, time, tags, content hash and any position; or only `error_message`."""
    try:
        with open_picture(path) as picture:
            exif = picture.getexif()
            gps_ifd, exif_ifd = exif.get_ifd(ExifTags.IFD.GPSInfo), exif.get_ifd(ExifTags.IFD.Exif)
            picture.draft("L", (1, 1))
            picture.load()  # Only decoding shows that a file is truncated.
    except InvalidPictureError as error:
        return {"error_message": str(error)}
    exif_tag = ExifTags.Base
    keyword_bytes = exif.get(ExifTags.Base.XPKeywords)
    keyword_list = (
        _clean_text(keyword_bytes.decode("utf-16-le", "ignore")).lower().split(";")
        if isinstance(keyword_bytes, bytes)
        else []
    )
    record: dict[str, Any] = {
        "artist": _clean_text(exif.get(exif_tag.Artist)) or None,
        "camera_model": _clean_text(exif.get(exif_tag.Model)) or _clean_text(exif.get(exif_tag.Make)) or None,
        "camera_serial": _clean_text(exif_ifd.get(exif_tag.BodySerialNumber)) or None,
        "taken_at": _parse_time(exif_ifd, exif_tag.DateTimeOriginal, exif_tag.OffsetTimeOriginal)
        or _parse_time(exif_ifd, exif_tag.DateTimeDigitized, exif_tag.OffsetTimeDigitized),
        "tags": [keyword.strip() for keyword in keyword_list if keyword.strip()],
        "content_hash": hash_file(path),
    }
    if ExifTags.GPS.GPSLatitude in gps_ifd and ExifTags.GPS.GPSLongitude in gps_ifd:
        record["lat"] = _parse_degrees(gps_ifd[ExifTags.GPS.GPSLatitude], gps_ifd.get(ExifTags.GPS.GPSLatitudeRef))
        record["lon"] = _parse_degrees(gps_ifd[ExifTags.GPS.GPSLongitude], gps_ifd.get(ExifTags.GPS.GPSLongitudeRef))
    return record


def _clean_text(value: object) -> str:
    return value.replace("\0", "").strip() if isinstance(value, str) else ""


def _parse_degrees(parts: Any, hemisphere: object) -> float:
    """Return signed decimal degrees from the degrees, minutes and seconds in `parts`, or NaN if they are invalid."""
    try:
        degrees = sum(
            float(part) / 60**power for power, part in enumerate(parts if isinstance(parts, tuple) else [parts])
        )
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
    return -abs(degrees) if _clean_text(hemisphere).upper()[:1] in ("S", "W") else degrees


def _parse_time(exif_ifd: dict[int, Any], time_tag: int, offset_tag: int) -> str | None:
    """Return the time in `time_tag` as text, with its UTC offset if `offset_tag` has one; None if it is invalid."""
    time_text = _clean_text(exif_ifd.get(time_tag))[:19].replace("-", ":").replace("T", " ")
    offset = _clean_text(exif_ifd.get(offset_tag))
    if not re.fullmatch(_UTC_OFFSET_PATTERN, offset):
        offset = ""
    try:
        return f"{datetime.strptime(time_text, '%Y:%m:%d %H:%M:%S')}{offset}"
    except ValueError:
        return None
