"""Read photo metadata from picture files and their sidecars."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from tzfpy import get_tz

from geoassets.common.parallelism import map_in_threads
from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.exports.takeout import EDITED_SUFFIX_PATTERN, Sidecars
from geoassets.inputs.file_groups import PICTURE_SUFFIXES, get_top_directory
from geoassets.inputs.formats.exif import read_picture_metadata
from geoassets.inputs.parsing.positions import IS_NULL_ISLAND, IS_OUT_OF_RANGE, IS_POSITION_MISSING
from geoassets.inputs.parsing.rows import FileRows, build_rejects
from geoassets.inputs.parsing.times import convert_times
from geoassets.inputs.parsing.timezones import build_timezone_resolver
from geoassets.inputs.tables.inferred_users import ORIGIN_SCHEMA

_PICTURE_RECORD_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("photo_id", "picture", "taken_at", "content_hash", "error_message"), pl.String()),
        **dict.fromkeys(("lat", "lon"), pl.Float64()),
        "tags": pl.List(pl.String),
        **ORIGIN_SCHEMA,
    }
)
_COPY_SUFFIX_PATTERN = rf"(?i)(?:{EDITED_SUFFIX_PATTERN}|[-_ ]+(?:copy|kopie)| ?\(\d+\))*\.\w+$"


def read_picture_rows(city_directory: Path, file_names: Sequence[str], sidecars: Sidecars) -> FileRows:
    """Return one row per picture, with its path as `photo_id`. Sidecars supply values, and rows for videos.

    The rows have the columns that `infer_users` reads, but no `user_id`. `reject_invalid_pictures` finalizes them.
    """
    all_names = list(dict.fromkeys([*file_names, *sidecars.by_picture]))
    trashed_names = set(filter(sidecars.is_trashed, all_names)) if sidecars.album_directories else set()
    file_names = [name for name in file_names if name not in trashed_names]
    metadata = map_in_threads(lambda file_name: read_picture_metadata(city_directory / file_name), file_names)
    metadata_by_file = dict(zip(file_names, metadata, strict=True))
    records = [
        _build_record(file_name, metadata_by_file.get(file_name), sidecars)
        for file_name in all_names
        if file_name not in trashed_names
    ]
    frame = pl.DataFrame(records, _PICTURE_RECORD_SCHEMA).with_columns(
        user_id=pl.lit(None, pl.String), is_user_inferred=True
    )
    rejects = build_rejects((name, None, ReasonCode.DELETED, "is in the trash") for name in sorted(trashed_names))
    return FileRows("photos/", frame, rejects=[rejects])


def reject_invalid_pictures(rows: FileRows, timezone: str | None) -> None:
    """Reject corrupt and duplicate pictures and those without a valid position, and convert the others' times."""
    # Of a picture and its copies, the one with the shortest name is kept.
    frame = rows.frame.with_row_index().sort(pl.col("photo_id").str.len_chars(), "index")
    capture_key = ("user_id", "taken_at", "lat", "lon")
    base_name = pl.col("photo_id").str.extract("([^/]*)$")
    is_edited_copy = (
        ~pl.struct(*capture_key, base_name.str.replace(_COPY_SUFFIX_PATTERN, "")).is_first_distinct()
        & pl.col("taken_at").is_not_null()
    )
    is_copy = is_edited_copy | ~pl.struct(*capture_key, pl.coalesce("content_hash", "photo_id")).is_first_distinct()
    is_not_finite = ~(pl.col("lat") + pl.col("lon")).is_finite()
    rejection_rules = [
        (pl.col("error_message").is_not_null(), ReasonCode.UNUSABLE_PICTURE, pl.col("error_message")),
        (IS_POSITION_MISSING, ReasonCode.MISSING_POSITION, pl.lit("no position")),
        (is_not_finite, ReasonCode.INVALID_POSITION, pl.lit("EXIF position is not a number (0/0)")),
        (IS_NULL_ISLAND, ReasonCode.INVALID_POSITION, pl.lit("position is (0, 0)")),
        (IS_OUT_OF_RANGE, ReasonCode.INVALID_POSITION, pl.lit("position is out of range")),
        (is_copy, ReasonCode.DUPLICATE, pl.lit("is a copy of another picture")),
    ]
    frame = frame.with_columns(
        error_message=pl.coalesce(pl.when(condition).then(reason) for condition, _, reason in rejection_rules),
        reason_code=pl.coalesce(pl.when(condition).then(pl.lit(code.value)) for condition, code, _ in rejection_rules),
    ).sort("index")
    rejects = build_rejects(
        frame.drop_nulls("error_message").select("photo_id", None, "reason_code", "error_message").iter_rows()
    )
    valid_pictures = frame.filter(pl.col("error_message").is_null()).with_columns(
        pl.col("tags").fill_null([]),
        line=pl.lit(None, pl.Int64),
        accuracy=pl.lit(None, pl.Int8),
        **dict.fromkeys(("url", "licence", "owner_name", "page_url"), pl.lit(None, pl.String)),
        is_video=~pl.col("photo_id").str.contains(f"(?i)({'|'.join(PICTURE_SUFFIXES)})$"),
    )
    rows.frame = _convert_to_local_times(valid_pictures, timezone)
    rows.rejects.append(rejects)


def _build_record(file_name: str, metadata: dict[str, Any] | None, sidecars: Sidecars) -> dict[str, Any]:
    record: dict[str, Any] = {**(metadata or {}), "photo_id": file_name, "picture": metadata and file_name}
    return sidecars.merge_into_record(file_name, record) | {"top_directory": get_top_directory(file_name)}


def _convert_to_local_times(frame: pl.DataFrame, timezone: str | None) -> pl.DataFrame:
    """Return `frame` with `taken_at` in `timezone`, or else in the time zone at each picture's position."""
    zones = [timezone or get_tz(lon, lat) for lat, lon in frame.select("lat", "lon").iter_rows()]
    zone_frames = []
    for zone in dict.fromkeys(zones) or ["UTC"]:
        rows = FileRows("photos/", frame.filter(pl.Series(zones, dtype=pl.String) == zone), units={"taken_at": "unix"})
        convert_times(rows, ["taken_at"], build_timezone_resolver(zone, frame))
        zone_frames.append(rows.frame)
    return pl.concat(zone_frames).sort("index")
