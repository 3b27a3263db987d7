"""Read the `pois` and `new_pois` inputs, which list points of interest (POIs)."""

import html
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.output import StepOutput
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import FileSettings
from geoassets.inputs.formats.geo_files import (
    GEO_SIDECAR_SUFFIXES,
    fill_positions_from_outlines,
    is_geo_file,
    read_geo_file,
)
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.columns import InputLayout
from geoassets.inputs.parsing.opening_hours import correct_opening_hours, list_invalid_hours
from geoassets.inputs.parsing.positions import IS_POSITION_MISSING, convert_positions, reject_invalid_positions
from geoassets.inputs.parsing.rows import FileRows, collect_rejects, require_valid_rows
from geoassets.inputs.parsing.values import clean_ids, convert_measurement, map_distinct
from geoassets.inputs.tables.closed_places import find_closed_places
from geoassets.inputs.tables.files import check_duplicate_stems, describe_unusable_files, read_files, split_tag_columns
from geoassets.inputs.tables.unused_columns import add_unused_columns, format_headers, list_unused_headers
from geoassets.schemas.sources import ListedPois

ID_SUFFIX_PATTERN = r" \(\d+\)$"
"""Matches the suffix, such as " (2)", that is appended to a POI id that an earlier POI already has."""
_POSITION_TOLERANCE_DEGREES = 1e-4
_MAX_COMPARISONS_PER_ID = 500
_GEOCODER_HINT = 'set geocoder = "nominatim" in city.toml to geocode the places'
_NAME_DECODERS: dict[str, Callable[[str], str]] = {
    "wikipedia": lambda name: unquote(name).replace("_", " "),
    "html": html.unescape,
}


class GeocodingService(NamedTuple):
    """The name of a geocoding service, and the function that queries it."""

    service: str
    locate: Callable[[Sequence[str]], tuple[dict[str, tuple[float, float]], str | None]]
    """Geocodes names or addresses. Returns `(lat, lon)` by query, and the reason if some requests failed."""


def read_places(
    city_directory: Path,
    file_names: Iterable[str],
    layout: InputLayout,
    settings: FileSettings,
    geocoding_service: GeocodingService | None = None,
    existing_ids: Iterable[str] = (),
) -> StepOutput:
    """Return the table of POIs in `file_names`, with its rejected rows.

    `geocoding_service` geocodes the POIs without a position. A POI whose id is in `existing_ids` is rejected. In the
    `pois` input, a POI without a position is both in the table and among the rejects, because its visits may supply
    one later.
    """

    def read_file(file_name: str) -> FileRows:
        reader = read_geo_file if is_geo_file(city_directory / file_name) else read_rows
        return _clean_pois(reader(city_directory, file_name, layout, settings))

    files, unread_file_rejects = read_files(
        layout.section,
        (file_name for file_name in file_names if not file_name.lower().endswith(GEO_SIDECAR_SUFFIXES)),
        read_file,
    )
    check_duplicate_stems(files)
    retry_reason = None
    reserved_ids = list(existing_ids)
    pois_by_id = dict[str, list[_ListedPoi]]()
    for rows in files:
        retry_reason = _geocode_missing_positions(rows, geocoding_service) or retry_reason
    # A `new_pois` file may be empty, for example after its last row was moved to `pois`.
    if layout.section == "pois" or any(rows.frame.height or rows.rejects for rows in files):
        _require_positions(files, retry_reason)
    split_tag_columns(files)
    notes = describe_unusable_files(files)
    for rows in files:
        _disambiguate_poi_ids(rows, pois_by_id)
        pois_without_position = rows.frame.filter(IS_POSITION_MISSING).with_columns(pl.col("lat", "lon") * None)
        rows.reject_rows(IS_POSITION_MISSING, ReasonCode.MISSING_POSITION, format_no_position_reason())
        rows.reject_rows(pl.col("poi_id").is_in(reserved_ids), ReasonCode.DUPLICATE, "is a known place already")
        if layout.section == "pois":
            rows.frame = pl.concat([rows.frame, pois_without_position]).sort("line", maintain_order=True)
    frames = [rows.frame.select(ListedPois.column_names()) for rows in files]
    table = pl.concat([ListedPois.create_empty_frame(), *frames])
    closed_count = table["hidden"].sum()
    output = StepOutput(
        table,
        rejects=collect_rejects(files, unread_file_rejects),
        notes=notes,
        details=(f"Hidden, because the {layout.section} input marks them as closed: {closed_count:,} of its places.",)
        if closed_count
        else (),
        retry_reason=retry_reason,
    )
    return add_unused_columns(output, files, ["poi_id", "name", "category"])


def _require_positions(files: Sequence[FileRows], retry_reason: str | None) -> None:
    """Raise `UserError` if no row of `files` has a position. `retry_reason` is the geocoder's failure, if any."""
    if not files or any(rows.frame.remove(IS_POSITION_MISSING).height for rows in files):
        return
    if retry_reason:
        raise UserError(f"{files[0].file}: {retry_reason}")
    for rows in files:
        rows.reject_rows(
            IS_POSITION_MISSING, ReasonCode.MISSING_POSITION, pl.format("place '{}' has no position", "poi_id")
        )
    require_valid_rows(files, f"Fix the file, or {_GEOCODER_HINT}.")


class _ListedPoi(NamedTuple):
    file: str
    name: str
    lat: float | None
    lon: float | None


def _disambiguate_poi_ids(rows: FileRows, pois_by_id: dict[str, list[_ListedPoi]]) -> None:
    """Reject duplicate POIs, and append a number to the id of a distinct POI that collides with an earlier one.

    Ids collide when names serve as ids, or when files number their rows independently. `pois_by_id` accumulates the
    POIs across files.
    """
    ids: list[str | None] = []
    for poi_id, has_id, *values in rows.frame.select("poi_id", "has_id", "name", "lat", "lon").iter_rows():
        poi = _ListedPoi(rows.file, *values)
        same_id_pois = pois_by_id.setdefault(poi_id, [])
        is_duplicate = any(
            _is_same_position(poi, other) or (poi.name == other.name != poi_id) or (poi.file == other.file and has_id)
            for other in same_id_pois[:_MAX_COMPARISONS_PER_ID]
        )
        if is_duplicate:
            ids.append(None)
        else:
            same_id_pois.append(poi)
            ids.append(poi_id if len(same_id_pois) == 1 else f"{poi_id} ({len(same_id_pois)})")
    rows.set_columns(poi_id=pl.Series(ids, dtype=pl.String))
    rows.reject_rows(
        pl.col("poi_id").is_null() | ~pl.col("poi_id").is_first_distinct(), ReasonCode.DUPLICATE, "repeated place id"
    )


def _is_same_position(first: _ListedPoi, second: _ListedPoi) -> bool:
    """Return whether the two positions agree within `_POSITION_TOLERANCE_DEGREES`, or either is unknown."""
    if first.lat is None or first.lon is None or second.lat is None or second.lon is None:
        return True
    return abs(first.lat - second.lat) + abs(first.lon - second.lon) < _POSITION_TOLERANCE_DEGREES


def format_no_position_reason() -> pl.Expr:
    """Return the rejection reason for a POI that has neither a position nor a visit."""
    return pl.format("place '{}' has no position and no visit", "poi_id")


def _clean_pois(rows: FileRows) -> FileRows:
    if decode := _NAME_DECODERS.get(rows.units.get("name", "")):
        rows.set_columns(name=map_distinct(rows.frame["name"], decode))
    clean_ids(rows, "poi_id")
    rows.set_columns(
        has_id=pl.col("poi_id").is_not_null(), poi_id=pl.coalesce("poi_id", "name"), name=pl.coalesce("name", "poi_id")
    )
    rows.reject_rows(pl.col("poi_id").is_null(), ReasonCode.UNKNOWN_PLACE, "no id and no name")
    convert_positions(rows)
    if rows.has_values("outline"):
        fill_positions_from_outlines(rows)
    reject_invalid_positions(rows)
    rows.set_columns(hidden=find_closed_places(rows))
    convert_stay_and_opening_hours(rows)
    return rows


def convert_stay_and_opening_hours(rows: FileRows) -> None:
    """Convert `stay_minutes` and validate `opening_hours` in place, setting invalid values to null.

    For a POI without opening hours, an itinerary assumes the default hours and advises checking the actual hours.
    """
    convert_measurement(rows, "stay_minutes")
    rows.drop_values(pl.col("stay_minutes") < 0, "stay_minutes", "is negative")
    if not rows.has_values("opening_hours"):
        return
    rows.set_columns(opening_hours=correct_opening_hours(pl.col("opening_hours")))
    invalid_hours = list_invalid_hours(rows.frame["opening_hours"])
    problem = "is not in OpenStreetMap's syntax, such as Tu-Su 09:00-17:00"
    rows.drop_values(pl.col("opening_hours").is_in(invalid_hours), "opening_hours", problem)


def _geocode_missing_positions(rows: FileRows, geocoding_service: GeocodingService | None) -> str | None:
    """Fill null positions with `geocoding_service`, and return the reason to retry if a request failed."""
    retry_reason = None
    query = pl.coalesce("address", "name")
    rows.set_columns(geocoder=pl.lit(None, pl.String))
    if geocoding_service:
        positions_by_query, retry_reason = geocoding_service.locate(
            rows.frame.filter(IS_POSITION_MISSING).select(query).to_series().to_list()
        )
        resolved_queries = pl.Series(list(positions_by_query), dtype=pl.String)
        positions = pl.DataFrame(
            list(positions_by_query.values()), {"lat": pl.Float64, "lon": pl.Float64}, orient="row"
        )
        coordinates = {axis.name: query.replace_strict(resolved_queries, axis, default=None) for axis in positions}
        rows.set_columns(
            geocoder=pl.when(IS_POSITION_MISSING, query.is_in(resolved_queries.implode())).then(
                pl.lit(geocoding_service.service)
            )
        )
        rows.set_columns(
            **{name: pl.when(IS_POSITION_MISSING).then(value).otherwise(name) for name, value in coordinates.items()}
        )
    else:
        _require_position_columns(rows)
    return retry_reason


def _require_position_columns(rows: FileRows) -> None:
    """Raise `UserError` if the file has rows, but no columns that could hold their positions."""
    missing_axes = [axis for axis in ("lat", "lon") if axis not in rows.source_headers]
    if rows.frame.height and missing_axes and not rows.source_headers.keys() & {"position", "outline"}:
        unused_headers = format_headers(list_unused_headers(rows)) or "none"
        raise UserError(
            f"{rows.file} has no column for {' or '.join(missing_axes)} (not used: {unused_headers}). Add the "
            f"coordinates, map them under [{rows.section}.columns], or {_GEOCODER_HINT}."
        )
