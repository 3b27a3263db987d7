"""Read the `photos` input."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from geoassets.common.encoding import encode_strings, hash_integer_rows, hash_strings
from geoassets.common.output import StepOutput
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import PhotoFileSettings
from geoassets.inputs.exports.flickr import IS_FLICKR_USER, clear_imprecise_dates
from geoassets.inputs.exports.takeout import read_sidecars
from geoassets.inputs.file_groups import is_picture
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.flags import reject_deleted_rows
from geoassets.inputs.parsing.positions import IS_POSITION_MISSING, convert_positions, reject_invalid_positions
from geoassets.inputs.parsing.rows import FileRows, build_rejects, collect_rejects, require_valid_rows
from geoassets.inputs.parsing.times import convert_times
from geoassets.inputs.parsing.timezones import build_timezone_resolver
from geoassets.inputs.parsing.values import clean_ids, decode_owner_names
from geoassets.inputs.tables.excluded_users import NO_EXCLUSIONS, ExcludedUserFilter
from geoassets.inputs.tables.files import (
    convert_dated_files,
    describe_unusable_files,
    find_cross_file_duplicates,
    read_files,
    split_tag_columns,
)
from geoassets.inputs.tables.inferred_users import ORIGIN_SCHEMA, infer_users
from geoassets.inputs.tables.layouts import PHOTOS_LAYOUT
from geoassets.inputs.tables.position_accuracy import (
    convert_uncertainty,
    reject_coarse_positions,
    split_accuracy_columns,
)
from geoassets.inputs.tables.unused_columns import add_unused_columns
from geoassets.schemas.sources import Photos


def read_photos(
    city_directory: Path,
    file_names: Iterable[str],
    settings: PhotoFileSettings,
    timezone: str | None = None,
    excluded_users: ExcludedUserFilter = NO_EXCLUSIONS,
) -> StepOutput:
    """Return the `photos` table from the tables and pictures in `file_names`, with its rejected rows.

    Each row is either kept or rejected, unless its user is in `excluded_users`. `timezone` defaults to the zone of
    the positions.
    """
    file_names = list(file_names)
    sidecars = read_sidecars(city_directory, file_names)
    table_file_names = [name for name in file_names if not is_picture(name) and name not in sidecars.handled_paths]
    files, unread_file_rejects = read_files(
        "photos",
        table_file_names,
        lambda name: read_rows(city_directory, name, PHOTOS_LAYOUT, settings),
        has_other_sources=len(table_file_names) < len(file_names),
    )
    split_accuracy_columns(files)
    convert_dated_files(files, lambda rows: _clean_photos(rows, settings, timezone, excluded_users))
    split_tag_columns(files)
    table_files = list(files)
    notes = describe_unusable_files(files)
    picture_names = _find_unreferenced_pictures(
        [name for name in file_names if is_picture(name) and "/" in name], files
    )
    if picture_names or sidecars.by_picture:
        from geoassets.inputs.tables.picture_files import read_picture_rows, reject_invalid_pictures

        files.append(read_picture_rows(city_directory, picture_names, sidecars))
        notes += infer_users(files, settings, excluded_users)
        reject_invalid_pictures(files[-1], timezone)
    else:
        notes += infer_users(files, settings, excluded_users)
    misplaced_picture_rejects = build_rejects(
        (name, None, ReasonCode.FILE_NOT_READ, "pictures belong in photos/")
        for name in file_names
        if is_picture(name) and "/" not in name
    )
    require_valid_rows(files)
    _reject_duplicates(files)
    table = pl.concat([Photos.create_empty_frame(), *(rows.frame.select(Photos.column_names()) for rows in files)])
    rejects = collect_rejects(files, unread_file_rejects, misplaced_picture_rejects)
    return add_unused_columns(StepOutput(table, rejects=rejects, notes=notes), table_files, ["photo_id"])


def _find_unreferenced_pictures(picture_names: list[str], tables: list[FileRows]) -> list[str]:
    """Return the `picture_names` that no row of `tables`, even an excluded one, refers to."""
    frames = [frame for rows in tables for frame in (rows.frame, *rows.excluded_frames)] if picture_names else []
    referenced_paths = {path for frame in frames for path in frame["picture"].drop_nulls()}
    return [name for name in picture_names if not {name, name.partition("/")[2]} & referenced_paths]


def _clean_photos(
    rows: FileRows, settings: PhotoFileSettings, timezone: str | None, excluded_users: ExcludedUserFilter
) -> None:
    clean_ids(rows, "user_id")
    rows.set_columns(picture=pl.col("picture").str.replace_all("\\", "/", literal=True).str.strip_prefix("./"))
    excluded_users.drop_rows(rows)
    reject_deleted_rows(rows)
    convert_uncertainty(rows)
    convert_positions(rows)
    rows.reject_rows(IS_POSITION_MISSING, ReasonCode.MISSING_POSITION, "no position")
    reject_invalid_positions(rows)
    rows.reject_rows(pl.col("user_id").is_null(), ReasonCode.MISSING_USER, "no user id")
    clean_ids(rows, "photo_id")
    reject_coarse_positions(rows, settings.min_accuracy)
    clear_imprecise_dates(rows)
    convert_times(rows, ["taken_at"], build_timezone_resolver(timezone, rows.frame.select("lat", "lon")))
    rows.set_columns(is_video=pl.col("media").str.to_lowercase().is_in(["1", "video", "true"]).fill_null(False))
    decode_owner_names(rows)
    if rows.frame["photo_id"].has_nulls():
        rows.set_columns(photo_id=pl.col("photo_id").fill_null(_derive_photo_ids(rows.frame)))
    origin_columns = ["is_user_inferred", *ORIGIN_SCHEMA] if "is_user_inferred" in rows.frame else []
    rows.frame = rows.frame.select("line", *Photos.column_names(), cs.by_name(origin_columns, require_all=False))


def _derive_photo_ids(photos: pl.DataFrame) -> pl.Series:
    """Return ids hashed from user, time and position, which are stable when rows are added or reordered."""
    user_indices, user_ids = encode_strings(photos["user_id"])
    content_hashes = hash_integer_rows(
        hash_strings(user_ids)[user_indices],
        photos["taken_at"].cast(pl.Int64).fill_null(0).to_numpy(),
        *(np.rint(photos[column].to_numpy() * 1e6).astype(np.int64) for column in ("lat", "lon")),
    )
    occurrence_indices = (
        pl.DataFrame({"content": content_hashes}).select(pl.int_range(pl.len()).over("content")).to_series().to_numpy()
    )
    return pl.Series(hash_integer_rows(content_hashes, occurrence_indices) >> np.uint64(1)).cast(pl.String)


def _reject_duplicates(files: list[FileRows]) -> None:
    """Reject duplicate photos, and prefix the file name to any remaining `photo_id` that an earlier file also uses.

    Each file may number its rows independently, so a duplicate across files must also have the same user and, unless
    that is a Flickr user, the same time (or position, if it has no time).
    """
    for rows in files:
        if rows.frame["photo_id"].hash().n_unique() < rows.frame.height:
            rows.reject_rows(~pl.col("photo_id").is_first_distinct(), ReasonCode.DUPLICATE, "repeated photo id")
    if len(files) > 1:
        has_local_id = ~IS_FLICKR_USER
        position = pl.when(has_local_id & pl.col("taken_at").is_null()).then(pl.struct("lat", "lon")).alias("position")
        for rows, is_duplicate in zip(
            files,
            find_cross_file_duplicates(files, "photo_id", "user_id", pl.when(has_local_id).then("taken_at"), position),
            strict=True,
        ):
            rows.reject_rows(is_duplicate, ReasonCode.DUPLICATE, "repeated photo id")
        for rows, is_id_collision in zip(files, find_cross_file_duplicates(files, "photo_id"), strict=True):
            rows.set_columns(
                photo_id=pl.when(is_id_collision).then(f"{rows.file}#" + pl.col("photo_id")).otherwise("photo_id")
            )
