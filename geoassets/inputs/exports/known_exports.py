"""Define the known export formats: how to recognise each, and the settings that are needed to read it."""

from collections.abc import Sequence
from typing import Any

from geoassets.inputs.exports.export_format import (
    DEFAULT_USER_ID,
    FIELD_PATTERN,
    GENERIC_FORMAT,
    NUMBER_PATTERN,
    PLACE_INPUTS,
    ExportFormat,
)
from geoassets.inputs.exports.flickr import check_response_status
from geoassets.inputs.exports.google_maps import GOOGLE_MAPS_FORMATS
from geoassets.inputs.exports.meteostat import METEOSTAT_FORMATS
from geoassets.inputs.exports.open_meteo import convert_open_meteo_to_records
from geoassets.inputs.exports.overpass import OVERPASS_FORMATS, convert_overpass_to_records
from geoassets.inputs.exports.r5r import R5R_FORMATS
from geoassets.inputs.exports.yelp import YELP_FORMATS
from geoassets.inputs.parsing.columns import normalize_header
from geoassets.inputs.parsing.units import TEMPERATURE_COLUMNS

BENCHMARK_TIMEZONE = "Australia/Melbourne"
"""The zone in which the benchmark datasets of Lim and of Chen encode local times as Unix seconds, in every city."""
FOURSQUARE_POI_ALIASES = "fsqid fsqplaceid"
YFCC_FIELDS = (
    "photo_id user_id owner_name taken_at uploaded device title description tags machine_tags lon lat accuracy page "
    "url licence_title licence server farm secret original_secret extension media"
).split()
"""The columns of the Yahoo Flickr Creative Commons 100M (YFCC100M) dataset, which has no header row."""

_TWITTER_TIME_PATTERN = r"\w{3} \w{3} \d\d [\d:]{8} \+0000 \d{4}"
_PICTURE_LIST_HEADER_PATTERN = (
    r"path|file(name|path)?|(gps|lat|lon|lng|alt|date|time|taken)\w*|make|model|tags|accuracy"
)
_YFCC_UNITS = {"tags": "url-encoded", "owner_name": "url-encoded", "accuracy": "level"}

_ATOMIC_TYPE_PATTERN = r":(token|float)(_seq)? *"


def _list_feature_fields(*names: str) -> list[str]:
    """Return `names`, and the same fields among the properties of a GeoJSON feature."""
    return [f"{prefix}{name}" for name in names for prefix in ("", "properties.")]


EXPORT_FORMATS = {
    "RecBole's atomic files": ExportFormat(
        f"visits {PLACE_INPUTS}",
        pattern=rf".*{_ATOMIC_TYPE_PATTERN}(\t.*)?",
        header_suffix_pattern=f"{_ATOMIC_TYPE_PATTERN}$",
    ),
    "YFCC100M": ExportFormat(
        "photos", {"header": YFCC_FIELDS, "units": _YFCC_UNITS}, pattern=rf"\d+(\t{FIELD_PATTERN}){{22}}"
    ),
    "YFCC100M, later releases": ExportFormat(
        "photos",
        {"header": ["line_number", "photo_id", "hash", *YFCC_FIELDS[1:]], "units": _YFCC_UNITS},
        pattern=rf"\d+(\t{FIELD_PATTERN}){{24}}",
    ),
    "Flickr's API": ExportFormat("photos", {"units": {"accuracy": "level"}}, "owner|uid datetaken|secret accuracy"),
    "Flickr's API, without accuracy": ExportFormat("photos", {}, "owner secret server"),
    "Mapillary": ExportFormat(
        "photos",
        {
            "columns": {
                "photo_id": _list_feature_fields("id"),
                "user_id": _list_feature_fields("creator_id", "creator.username"),
                "taken_at": _list_feature_fields("captured_at"),
                # The computed geometry is the device's position, corrected from the pictures.
                "lat": ["computed_geometry.coordinates.1", "geometry.coordinates.1"],
                "lon": ["computed_geometry.coordinates.0", "geometry.coordinates.0"],
                "url": _list_feature_fields(*(f"thumb_{size}_url" for size in (1024, 2048, "original", 256))),
            }
        },
        "capturedat|propertiescapturedat creatorid|creatorusername|propertiescreatorid",
    ),
    "exiftool": ExportFormat(
        "photos",
        {
            "columns": {"picture": "SourceFile", "taken_at": ["DateTimeOriginal", "CreateDate"]},
            "user": DEFAULT_USER_ID,
        },
        "sourcefile",
    ),
    "iNaturalist": ExportFormat(
        "photos",
        {
            "columns": {
                "taken_at": ["time_observed_at", "observed_on"],
                "url": "image_url",
                "tags": "tag_list",
                "licence": "",  # This column holds the observation's licence, which can differ from the photo's.
            }
        },
        "observedon timeobservedat",
    ),
    # The pattern matches only headers without a possible user column.
    "A list of one's own pictures": ExportFormat(
        "photos", {"user": DEFAULT_USER_ID}, pattern=rf"(?=.*(path|file))(({_PICTURE_LIST_HEADER_PATTERN})(\t|$))+"
    ),
    "Gowalla and Brightkite": ExportFormat(
        "visits",
        {"header": ["user_id", "arrived_at", "lat", "lon", "poi_id"]},
        pattern=rf"\d+\t[\d-]{{10}}T[\d:]{{8}}Z\t{NUMBER_PATTERN}\t{NUMBER_PATTERN}\t\w+",
    ),
    "Foursquare, TSMC 2014": ExportFormat(
        "visits",
        {"header": ["user_id", "poi_id", "", "category", "lat", "lon", "", "arrived_at"], "encoding": "latin-1"},
        pattern=rf"\d+\t\w+\t\w+\t{FIELD_PATTERN}(\t{NUMBER_PATTERN}){{3}}\t{_TWITTER_TIME_PATTERN}",
    ),
    "Foursquare, TIST 2015": ExportFormat(
        "visits",
        {"header": ["user_id", "poi_id", "arrived_at", ""]},
        pattern=rf"\d+\t\w+\t{_TWITTER_TIME_PATTERN}\t-?\d+",
    ),
    "Foursquare's venues, TIST 2015": ExportFormat(
        "pois",
        {"header": ["poi_id", "lat", "lon", "category", ""]},
        pattern=rf"[\da-f]{{24}}\t{NUMBER_PATTERN}\t{NUMBER_PATTERN}\t{FIELD_PATTERN}\t\w\w",
    ),
    "Swarm": ExportFormat(
        "visits",
        {
            "columns": {
                "category": "venue.categories.0.name",
                "lat": ["venue.location.lat", "lat"],
                "lon": ["venue.location.lng", "lng"],
                "photo_count": "",
                "trajectory_id": "",
                "event_type": "",
            },
            "units": {"arrived_at": "unix or UTC"},
            "user": DEFAULT_USER_ID,
        },
        "createdat venueid timezoneoffset",
    ),
    "Massive-STEPS": ExportFormat("visits", {"columns": {"place_name": "name"}}, "trailid venueid venuecategory"),
    "Lim's visits": ExportFormat(
        "visits",
        {"columns": {"photo_id": ["photoID", "id"]}, "units": {"arrived_at": "unix"}, "epoch_zone": BENCHMARK_TIMEZONE},
        "datetaken|takenunix poiid poitheme|poifreq|seqid",
    ),
    "Chen's visits": ExportFormat(
        "visits",
        {"units": {"arrived_at": "unix", "left_at": "unix"}, "epoch_zone": BENCHMARK_TIMEZONE},
        "starttime poiid trajlen|poiduration|trajid",
    ),
    "Lim's places": ExportFormat(PLACE_INPUTS, {"units": {"name": "wikipedia"}}, "poiname long theme"),
    "Otaki's places": ExportFormat(PLACE_INPUTS, {"units": {"name": "html"}}, "name poicat poilat"),
    "Overture's places": ExportFormat(
        PLACE_INPUTS,
        {
            "columns": {
                "name": "names.primary",
                "category": ["categories.primary", "categories.main", "taxonomy.primary", "basic_category"],
                "address": "addresses.0.freeform",
                # In Parquet without geospatial metadata, the geometry is opaque, and the box gives the point.
                "lat": "bbox.ymin",
                "lon": "bbox.xmin",
            }
        },
        "id namesprimary",
    ),
    **OVERPASS_FORMATS,
    **YELP_FORMATS,
    **GOOGLE_MAPS_FORMATS,
    **METEOSTAT_FORMATS,
    **R5R_FORMATS,
    "Wikidata's query service": ExportFormat(
        PLACE_INPUTS,
        {"columns": {"poi_id": "item", "name": "itemLabel", "position": ["coord", "coords", "coordinates"]}},
        "item itemlabel",
    ),
    "NOAA's daily summaries": ExportFormat(
        "weather",
        {
            "columns": {"snowfall_cm": "SNOW"},
            "units": dict.fromkeys((*TEMPERATURE_COLUMNS, "precipitation_mm", "snowfall_cm"), "noaa"),
        },
        "station date prcp|tavg|tmax|snow",
    ),
}


def find_export_format(input_name: str, row: Sequence[str]) -> ExportFormat:
    """Return the first format of the input `input_name` whose files begin with `row`, or else `GENERIC_FORMAT`."""
    normalized_cells = set(map(normalize_header, row))
    matches = (export for export in EXPORT_FORMATS.values() if export.matches_row(input_name, row, normalized_cells))
    return next(matches, GENERIC_FORMAT)


def convert_response_to_records(file_name: str, response: Any) -> list[dict[str, Any]] | None:
    """Return the records of a service's JSON `response` if they must be assembled from its parts, and otherwise None.

    Raise `UserError` if the response reports an error.
    """
    check_response_status(file_name, response)
    return convert_open_meteo_to_records(response) or convert_overpass_to_records(file_name, response)
