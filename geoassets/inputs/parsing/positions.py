"""Parse latitudes and longitudes in decimal, degree-minute-second and well-known text (WKT) notation."""

import polars as pl

from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import get_declared_conversion, parse_number

POSITION_COLUMNS = ("lat", "lon", "lat_ref", "lon_ref", "position")
IS_POSITION_MISSING = pl.col("lat").is_null() | pl.col("lon").is_null()
IS_NULL_ISLAND = (pl.col("lat") == 0) & (pl.col("lon") == 0)
"""Selects the position (0, 0), a common placeholder for a missing position."""
IS_OUT_OF_RANGE = (pl.col("lat").abs() > 90) | (pl.col("lon").abs() > 180)

_ANGLE_PATTERN = (
    r"^(?<before>[NSEW])?\s*(?<sign>-)?(?<degrees>\d+(?:\.\d+)?)\s*(?:°|º|DEG)?\s*"
    r"(?:(?<minutes>\d+(?:\.\d+)?)\s*['′’]\s*)?(?:(?<seconds>\d+(?:\.\d+)?)\s*(?:\"|″|”|'')\s*)?"
    r"(?:(?<after>[NSEW])(?:ORTH|OUTH|AST|EST)?)?$"
)
_LAT_LON_PATTERN = r"(?:^|\()\s*(-?\d[^,;()]*[.°g][^,;()]*?)\s*[,;]\s*(-?\d[^,;()]*?)\s*\)?$"
"""A latitude and then a longitude, optionally in parentheses after an address."""
_WKT_POINT_PATTERN = r"(?i)^POINT\s*\(\s*(\S+)\s+([^\s)]+)"
_HEMISPHERE_PATTERNS = {"lat": ("n|north|\\+", "s|south"), "lon": ("e|east|\\+", "w|west")}


def convert_positions(rows: FileRows, is_optional: bool = False) -> None:
    """Convert `lat` and `lon` in place to signed decimal degrees, falling back to the column `position`.

    A row with an unparsable coordinate is rejected. If `is_optional`, the coordinate is set to null instead.
    """
    if rows.has_values("position") or not {"lat", "lon"} <= set(rows.frame.columns):
        lat_lon_groups, wkt_point_groups = (
            pl.col("position").str.extract_groups(pattern).struct for pattern in (_LAT_LON_PATTERN, _WKT_POINT_PATTERN)
        )
        existing_columns = {axis: [axis] if axis in rows.frame.columns else [] for axis in _HEMISPHERE_PATTERNS}
        rows.set_columns(
            lat=pl.coalesce(*existing_columns["lat"], lat_lon_groups[0], wkt_point_groups[1]),
            lon=pl.coalesce(*existing_columns["lon"], lat_lon_groups[1], wkt_point_groups[0]),
        )
    for axis, (positive_pattern, negative_pattern) in _HEMISPHERE_PATTERNS.items():
        rows.set_columns(degrees=pl.col(axis).cast(pl.Float64, strict=False))
        if rows.frame["degrees"].is_finite().sum() < rows.frame[axis].count():
            rows.set_columns(degrees=pl.coalesce(parse_number(axis), _parse_angle(axis)))
            is_unparsable = pl.col("degrees").is_null() & pl.col(axis).is_not_null()
            if is_optional:
                rows.drop_values(is_unparsable, axis, "is not a position")
            else:
                rows.reject_rows(
                    is_unparsable,
                    ReasonCode.INVALID_POSITION,
                    pl.format("unreadable position '{}'", pl.col(axis).str.head(40)),
                )
        degrees = pl.col("degrees") * get_declared_conversion(rows, axis)[0]
        if rows.has_values(hemisphere_column := f"{axis}_ref"):
            rows.raise_if_any_row(
                ~pl.col(hemisphere_column).str.contains(f"(?i)^({positive_pattern}|{negative_pattern})$"),
                hemisphere_column,
                f"is not a valid hemisphere: expected {positive_pattern[0].upper()} or {negative_pattern[0].upper()}.",
            )
            degrees = (
                pl.when(pl.col(hemisphere_column).str.contains(f"(?i)^({negative_pattern})$"))
                .then(-degrees.abs())
                .otherwise(degrees)
            )
        rows.frame = rows.frame.with_columns(degrees.alias(axis)).drop("degrees")


def _parse_angle(column: str) -> pl.Expr:
    """Return `column` in signed decimal degrees, parsed from text with a compass letter or minutes and seconds."""
    # XMP writes a comma between the degrees and the minutes.
    text = pl.col(column).str.to_uppercase().str.replace(r"^(\d+),(\d+\.\d+)([NSEW])$", "$1°$2'$3")
    parts = text.str.replace_all(",", ".", literal=True).str.extract_groups(_ANGLE_PATTERN).struct
    degrees, minutes, seconds = (parts.field(name).cast(pl.Float64) for name in ("degrees", "minutes", "seconds"))
    hemisphere = pl.coalesce(parts.field("before"), parts.field("after"))
    is_negative = parts.field("sign").is_not_null() | hemisphere.is_in(["S", "W"])
    magnitude = degrees + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600
    return pl.when(is_negative).then(-magnitude).otherwise(magnitude)


def reject_invalid_positions(rows: FileRows) -> None:
    """Reject the rows whose position is (0, 0) or out of range."""
    rows.reject_rows(IS_NULL_ISLAND, ReasonCode.INVALID_POSITION, "position is (0, 0)")
    rows.reject_rows(IS_OUT_OF_RANGE, ReasonCode.INVALID_POSITION, "position is out of range")
