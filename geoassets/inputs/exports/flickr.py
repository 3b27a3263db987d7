"""Handle the special cases of Flickr's API responses and of the tables made from them."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.flickr import USER_ID_PATTERN
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import get_declared_conversion, parse_number

IS_FLICKR_USER = pl.col("user_id").str.contains(USER_ID_PATTERN)
PICTURE_URL_ALIASES = "urlz urlc urll urlm urlh urlk urlo urlw urln urls urlq urlt urlsq"
"""The normalized headers of the picture sizes: 500 to 1,024 pixels first, then the larger, then the smaller."""
_JSONP_PREFIX = "jsonFlickrApi("
_MAX_ACCURACY_LEVEL = 16


def strip_jsonp_callback(document: str) -> str:
    """Return `document` without the callback that the API wraps around JSON by default."""
    if document.startswith(_JSONP_PREFIX):
        return document.removeprefix(_JSONP_PREFIX).rstrip(");")
    return document


def check_response_status(file_name: str, response: Any) -> None:
    """Raise `UserError` if the decoded JSON `response` is an error of the API."""
    if isinstance(response, dict) and response.get("stat") == "fail":
        raise UserError(f"{file_name} is a Flickr API error response ({response.get('message')}). Fetch it again.")


def clear_imprecise_dates(rows: FileRows) -> None:
    """Set `taken_at` to null where Flickr wrote a full date but knows only the month, the year or nothing."""
    if rows.has_values("date_granularity") or rows.has_values("date_unknown"):
        is_imprecise = (parse_number("date_granularity") > 0) | (parse_number("date_unknown") > 0)
        rows.set_columns(taken_at=pl.when(is_imprecise).then(None).otherwise("taken_at"))


def has_accuracy_levels(files: Sequence[FileRows]) -> bool:
    """Return whether the column `accuracy` of `files`, which have the same units, holds Flickr's levels from 1 to 16.

    Phones write metres under the same header. Levels are recognised by the declared unit, or else by a Flickr
    user id, a median of at least 12, or at least 25% of values equal to `_MAX_ACCURACY_LEVEL`.
    """
    frame = pl.concat(rows.frame.select("user_id", "accuracy") for rows in files)
    levels = pl.when(parse_number("accuracy") > 0).then(parse_number("accuracy"))
    if "accuracy" in files[0].units:
        has_levels = not get_declared_conversion(files[0], "accuracy")[0]
    else:
        has_high_values = (levels.median() >= 12) | ((levels == _MAX_ACCURACY_LEVEL).mean() >= 0.25)
        has_levels = frame.select(IS_FLICKR_USER.any() | has_high_values).item()
    has_valid_values = (levels <= _MAX_ACCURACY_LEVEL).all() & (levels == levels.round()).all()
    return bool(has_levels and frame.select(has_valid_values).item())
