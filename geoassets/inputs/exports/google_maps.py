"""Describe the saved places and lists that Google Takeout exports from Google Maps."""

from collections.abc import Mapping
from urllib.parse import unquote_plus

import polars as pl

from geoassets.inputs.exports.export_format import PLACE_INPUTS, ExportFormat

_URL_HEADERS = ("google_maps_url", "url")
_URL_POSITION_PATTERN = r"(?:[?&]q=|/search/|!3d)(-?\d+\.\d+)(?:,|%2C|!4d)\+?(-?\d+\.\d+)"


def _get_url(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    return cells["googlemapsurl" if "googlemapsurl" in cells else "url"]


def _convert_name(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    """Return the name or address. A dropped pin has neither, and gets the query of its URL."""
    names = [cell for header, cell in cells.items() if not header.endswith("url")]
    query = _get_url(cells).str.extract(r"[?&]q=([^&]+)").map_elements(unquote_plus, pl.String)
    return pl.coalesce(*names, query)


def _convert_geometry(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    """Return the point as WKT. Google writes (0, 0) for a dropped pin, whose position is in its URL."""
    point = cells.get("outline", pl.lit(None, pl.String))
    lat_lon = _get_url(cells).str.extract_groups(_URL_POSITION_PATTERN).struct
    return pl.coalesce(pl.when(point != "POINT (0 0)").then(point), pl.format("POINT ({} {})", lat_lon[1], lat_lon[0]))


_SETTINGS = {
    "columns": {
        "poi_id": "",
        "name": ["location.name", "Location.Business Name", "Title", "location.address", *_URL_HEADERS],
        "category": "",
        "address": "location.address",
        "outline": ["outline", *_URL_HEADERS],
    }
}
_CONVERTERS = {"name": _convert_name, "outline": _convert_geometry}

GOOGLE_MAPS_FORMATS = {
    "Google's Saved Places": ExportFormat(
        PLACE_INPUTS, _SETTINGS, "googlemapsurl outline date|published", converters=_CONVERTERS
    ),
    "Google's saved lists": ExportFormat(
        PLACE_INPUTS, _SETTINGS, pattern=r"title\tnote\turl(\t(tags|comment))*", converters=_CONVERTERS
    ),
}
