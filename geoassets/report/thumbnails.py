"""Encode the pictures that may be republished as thumbnails to embed in the page."""

import base64
import io
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from geoassets.inputs.file_groups import is_download
from geoassets.inputs.formats.images import InvalidPictureError
from geoassets.pictures.decoding import load_rgb_image
from geoassets.privacy.pictures import (
    OWNER_LICENCE,
    Licence,
    LicensedPicture,
    find_republication_licence,
    limit_credited_pictures,
)
from geoassets.storage.published import PublishedCity

_MAX_SIZE_PIXELS = (300, 200)
_MAX_PICTURES_PER_PLACE = 3
_MAX_PICTURES_PER_PAGE = 500


def build_thumbnails(city: PublishedCity, poi_ids: list[str], non_commercial: bool) -> dict[str, list[dict[str, Any]]]:
    """Return by place each thumbnail's data URL as `src`, with its `credit` unless it has `OWNER_LICENCE`.

    Every place gets its first picture, in the order of `poi_ids`, before any gets a second.
    """
    pictures = pl.concat([city.read_table("new_poi_pictures"), city.read_table("pictures")], how="diagonal")
    licensed_pictures_by_place: dict[str, list[LicensedPicture]] = {poi_id: [] for poi_id in poi_ids}
    for row in pictures.filter(pl.col("poi_id").is_in(poi_ids)).iter_rows(named=True):
        if licence := find_republication_licence(row, is_download(row["file"]), non_commercial):
            licensed_pictures_by_place[row["poi_id"]].append((row, licence))
    thumbnails: dict[str, list[dict[str, Any]]] = {}
    selected_pictures = limit_credited_pictures(
        filter(None, licensed_pictures_by_place.values()), _MAX_PICTURES_PER_PLACE
    )
    for picture, licence in islice(selected_pictures, _MAX_PICTURES_PER_PAGE):
        if data_url := _encode_thumbnail(city.store.input_directory / picture["file"]):
            credit = {} if licence is OWNER_LICENCE else {"credit": _build_credit(picture, licence)}
            thumbnails.setdefault(picture["poi_id"], []).append({"src": data_url, **credit})
    return thumbnails


def _build_credit(picture: Mapping[str, Any], licence: Licence) -> list[tuple[str, str | None]]:
    """Return the parts of the credit, each as its text and any link."""
    return [(picture["owner_name"] or "Source", picture["page_url"]), (licence.name, licence.url)]


def _encode_thumbnail(file: Path) -> str | None:
    """Return a data URL without the file's EXIF metadata; None if the file was removed after the refresh."""
    try:
        picture = load_rgb_image(file, max(_MAX_SIZE_PIXELS))
    except InvalidPictureError:
        return None
    picture.thumbnail(_MAX_SIZE_PIXELS)
    picture.info.clear()
    picture.save(jpeg_buffer := io.BytesIO(), "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg_buffer.getvalue()).decode()}"
